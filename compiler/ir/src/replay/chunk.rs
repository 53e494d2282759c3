//! Successive frames of a replay in memory.

use trafspec_wire::size_on_link;

/// A chunk has few enough frames that reading the next chunk does not hold a sender up for long.
pub(super) const FRAMES: u64 = 256;

/// How far into a capture a frame lies, by each measure that can pace it. Both sides of a split count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub nanos: u64,
    pub frames: u64,
    /// The sum of the frames' sizes, with the FCS.
    pub bytes: u64,
}

/// The outer DSCP, and the version of the header that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Marking {
    pub is_ipv6: bool,
    pub dscp: u8,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub position: Position,
    pub start: u32,
    /// So many records before it are not replayed, on either side. Each further piece of a cut segment counts as -1.
    pub skipped_before: i32,
    pub len: u16,
    pub marking: Option<Marking>,
    /// The capture has no MACs for it.
    pub made_header: bool,
    /// It is an IP packet to a multicast group or to everyone.
    pub is_ip_to_group: bool,
    /// This decides which queue sends it, if several share the replay.
    pub pair_hash: u8,
}

impl Entry {
    /// A short frame is sent as it is, and the link pads it.
    #[inline]
    pub fn size(&self) -> u32 {
        size_on_link(self.len.into()) as u32
    }
}

#[derive(Default)]
pub(super) struct Chunk {
    pub entries: Vec<Entry>,
    pub bytes: Vec<u8>,
}

impl Chunk {
    #[inline]
    pub fn frame(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.start as usize..][..entry.len.into()]
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&self.entries[..])
    }

    /// Shows whether the file still holds what it held.
    pub fn fingerprint(&self) -> u64 {
        let layout =
            |print: u64, entry: &Entry| crate::program::scramble(print ^ entry.position.nanos) ^ u64::from(entry.len);
        self.entries.iter().fold(u32::from_le_bytes(trafspec_wire::checksum::fcs(&self.bytes)).into(), layout)
    }
}
