//! The classic format, which holds one interface.

use std::io::{self, Write};
use std::ops::Range;

use pcap_file::Endianness;
use pcap_file::pcap::{PcapHeader, PcapTsResolution};

use super::{Encoder, Fcs, SNAP_LEN};

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Frames are built where they will be written from. `pcap-file` would copy each one, so it writes only the header.
pub struct PcapEncoder {
    bytes: Vec<u8>,
    used: usize,
    fcs: Fcs,
    /// Of the last frame, which nearly always shares it with the next. This saves a division.
    second: u64,
    second_began: u64,
    /// The last frame, while its FCS is still to be computed, and whether that is to be wrong.
    unsealed: Option<(Range<usize>, bool)>,
    spoils_next: bool,
}

impl PcapEncoder {
    pub fn new(fcs: Fcs) -> io::Result<Self> {
        let header = PcapHeader {
            snaplen: SNAP_LEN,
            ts_resolution: PcapTsResolution::NanoSecond,
            endianness: Endianness::Little,
            ..PcapHeader::default()
        };
        let mut bytes = Vec::new();
        header.write_to(&mut bytes).map_err(io::Error::other)?;
        Ok(Self { used: bytes.len(), bytes, fcs, second: 0, second_began: 0, unsealed: None, spoils_next: false })
    }

    #[inline(never)]
    fn seal(&mut self, next: Option<Range<usize>>) {
        let next = next.map(|frame| (frame, std::mem::take(&mut self.spoils_next)));
        if let Some((frame, is_spoilt)) = std::mem::replace(&mut self.unsealed, next) {
            self.fcs.seal(&mut self.bytes[frame], is_spoilt);
        }
    }

    #[cold]
    fn grow(&mut self, needed: usize) {
        self.bytes.resize(needed.next_power_of_two(), 0);
    }
}

impl Encoder for PcapEncoder {
    const RECORD_OVERHEAD: usize = 16;

    #[inline(always)]
    fn push(&mut self, _interface: u32, nanos: u64, len: usize, slack: usize) -> &mut [u8] {
        let (record, stored) = (self.used, len + self.fcs.bytes());
        let start = record + Self::RECORD_OVERHEAD;
        self.used = start + stored;
        if self.fcs == Fcs::Included {
            self.seal(Some(start..self.used));
        }
        let end = self.used + slack;
        if end > self.bytes.len() {
            self.grow(end);
        }
        let mut fraction = nanos.wrapping_sub(self.second_began);
        if fraction >= NANOS_PER_SECOND {
            (self.second, fraction) = (nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND);
            self.second_began = nanos - fraction;
        }
        let (header, frame) = self.bytes[record..end].split_at_mut(Self::RECORD_OVERHEAD);
        let time = u64::from(self.second as u32) | fraction << 32;
        let lengths = stored as u64 * (1 << 32 | 1);
        header[..8].copy_from_slice(&time.to_le_bytes());
        header[8..].copy_from_slice(&lengths.to_le_bytes());
        frame
    }

    fn spoil_next_fcs(&mut self) {
        self.spoils_next = true;
    }

    fn buffered(&self) -> usize {
        self.used
    }

    fn drain(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.seal(None);
        out.write_all(&self.bytes[..std::mem::take(&mut self.used)])
    }
}
