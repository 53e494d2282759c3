//! One pass over a capture, which gives the frames that a replay sends of it.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use trafspec_wire::capture::{Direction, LinkType, Reader};
use trafspec_wire::{FCS_LEN, MAX_FRAME, MacAddr, Protocol, dissect};

use super::chunk::{self, Chunk, Entry, Marking, Position};
use super::clock::Clock;
use super::macs;
use super::share::pair_hash;
use super::sides::{SideFinder, Sides};
use crate::program::{Cut, Side, Split};

/// Which frames of which file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Selection {
    pub file: PathBuf,
    pub side: Option<(Split, Side)>,
    pub cut: Cut,
}

/// The records, of either side, that are not sent as the file has them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Anomalies {
    pub cut: u64,
    /// With the link type of the first.
    pub not_ethernet: Option<(u64, LinkType)>,
    pub impossible_size: u64,
    pub steps_back: u64,
    pub jumps: u64,
    /// The offset of a last record that is not whole.
    pub cut_short: Option<u64>,
}

pub(super) struct Cursor {
    reader: Reader,
    scratch: Vec<u8>,
    /// The sides of a split, and the one whose frames are taken.
    side: Option<(Arc<Sides>, Side)>,
    cut: Cut,
    clock: Clock,
    /// The time of the last frame, and the frames and bytes up to its end.
    pub reached: Position,
    records_read: u64,
    pub chunks_read: usize,
    pub anomalies: Anomalies,
}

fn marking(frame: &[u8]) -> Option<Marking> {
    let ip = dissect::headers(frame).find(|header| header.protocol.is_ip())?;
    let is_ipv6 = ip.protocol == Protocol::Ipv6;
    let first = u16::from_be_bytes([frame[ip.start], frame[ip.start + 1]]);
    Some(Marking { is_ipv6, dscp: (first >> if is_ipv6 { 6 } else { 2 }) as u8 & 63 })
}

/// Reads the whole file to find the side of each of its hosts.
pub(super) fn find_sides(selection: &Selection, split: &Split) -> Result<Sides, String> {
    let mut cursor = Cursor::open(selection, None)?;
    let mut finder = SideFinder::default();
    loop {
        let chunk = cursor.next_chunk()?;
        if chunk.entries.is_empty() {
            return Ok(finder.finish(split.clone()));
        }
        for entry in &chunk.entries {
            finder.add(chunk.frame(entry));
        }
    }
}

impl Cursor {
    /// Without `sides`, it takes the frames of both.
    pub fn open(selection: &Selection, sides: Option<Arc<Sides>>) -> Result<Self, String> {
        let file = File::open(&selection.file).map_err(|cause| cause.to_string())?;
        Ok(Self {
            reader: Reader::new(file).map_err(|cause| cause.to_string())?,
            scratch: Vec::new(),
            side: sides.zip(selection.side.as_ref().map(|&(_, side)| side)),
            cut: selection.cut,
            clock: Clock::default(),
            reached: Position::default(),
            records_read: 0,
            chunks_read: 0,
            anomalies: Anomalies::default(),
        })
    }

    /// Only the last chunk is not full, and it may be empty.
    pub fn next_chunk(&mut self) -> Result<Chunk, String> {
        let mut chunk = Chunk::default();
        while (chunk.entries.len() as u64) < chunk::FRAMES && self.read_into(&mut chunk)? {}
        chunk.bytes.shrink_to_fit();
        self.chunks_read += 1;
        Ok(chunk)
    }

    /// Takes one record. Returns false at the end of the file.
    fn read_into(&mut self, chunk: &mut Chunk) -> Result<bool, String> {
        let Some(record) = self.reader.next_record().map_err(|cause| cause.to_string())? else {
            self.anomalies.cut_short = self.reader.cut_short();
            return Ok(false);
        };
        self.records_read += 1;
        let Some(frame) = record.ethernet(&mut self.scratch) else {
            self.anomalies.not_ethernet.get_or_insert((0, record.link)).0 += 1;
            return Ok(true);
        };
        let len = frame.len.max(frame.bytes.len());
        if frame.bytes.len() < Protocol::Eth.blank().len() || len + FCS_LEN > MAX_FRAME {
            self.anomalies.impossible_size += 1;
            return Ok(true);
        }
        if frame.bytes.len() < len {
            self.anomalies.cut += 1;
            if self.cut == Cut::Skip {
                return Ok(true);
            }
        }
        if let Some(time) = record.time {
            let gap = self.clock.gap_before(time, &mut self.anomalies);
            self.reached.nanos = self.reached.nanos.saturating_add(gap);
        }
        let start = chunk.bytes.len();
        let mut entry = Entry {
            position: self.reached,
            start: start as u32,
            skipped_before: u32::try_from(self.records_read - 1 - self.reached.frames).unwrap_or(u32::MAX),
            len: len as u16,
            marking: marking(frame.bytes),
            made_header: frame.made_header,
            is_ip_to_group: false,
            pair_hash: pair_hash(frame.bytes),
        };
        self.reached.frames += 1;
        self.reached.bytes += u64::from(entry.size());
        chunk.bytes.extend(frame.bytes);
        chunk.bytes.resize(start + len, 0);
        // A cooked header has no destination MAC. It does say that a frame came by broadcast, but not that one left so.
        let left_as_arp_request = || record.direction == Some(Direction::Outbound) && macs::is_arp_request(frame.bytes);
        if frame.made_header && (record.came_by_broadcast() || left_as_arp_request()) {
            chunk.bytes[start..start + 6].copy_from_slice(&MacAddr::BROADCAST.0);
        }
        entry.is_ip_to_group = macs::is_ip_to_group(chunk.frame(&entry));
        if self.side.as_ref().is_none_or(|(sides, wanted)| sides.of(chunk.frame(&entry)) == *wanted) {
            chunk.entries.push(entry);
        } else {
            chunk.bytes.truncate(start);
        }
        Ok(true)
    }
}
