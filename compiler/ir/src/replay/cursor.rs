//! One pass over a capture, which gives the frames that a replay sends of it.

use std::fs::File;
use std::path::PathBuf;

use trafspec_wire::capture::{LinkType, Reader, Timestamp};
use trafspec_wire::{FCS_LEN, MAX_FRAME, Protocol, dissect};

use super::chunk::{self, Chunk, Entry, Marking, Position};
use super::sides::Sides;
use crate::program::{Cut, Side, Split};

const SECOND: u64 = 1_000_000_000;
/// A longer silence is a clock that was set, or the seam between merged files. It is replayed as a second.
const LONGEST_GAP: i128 = 24 * 3600 * SECOND as i128;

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
    side: Option<(Sides, Side)>,
    cut: Cut,
    clock: Option<Timestamp>,
    /// The time of the last frame, and the frames and bytes up to its end.
    pub reached: Position,
    pub chunks_read: usize,
    pub anomalies: Anomalies,
}

fn marking(frame: &[u8]) -> Option<Marking> {
    let ip = dissect::headers(frame).find(|header| header.protocol.is_ip())?;
    let is_ipv6 = ip.protocol == Protocol::Ipv6;
    let first = u16::from_be_bytes([frame[ip.start], frame[ip.start + 1]]);
    Some(Marking { is_ipv6, dscp: (first >> if is_ipv6 { 6 } else { 2 }) as u8 & 63 })
}

impl Cursor {
    pub fn open(selection: &Selection) -> Result<Self, String> {
        let file = File::open(&selection.file).map_err(|cause| cause.to_string())?;
        Ok(Self {
            reader: Reader::new(file).map_err(|cause| cause.to_string())?,
            scratch: Vec::new(),
            side: selection.side.clone().map(|(split, side)| (Sides::new(split), side)),
            cut: selection.cut,
            clock: None,
            reached: Position::default(),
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
            let gap = time.0.saturating_sub(self.clock.get_or_insert(time).0);
            if gap.unsigned_abs() > LONGEST_GAP as u128 {
                self.anomalies.jumps += 1;
                (self.clock, self.reached.nanos) = (Some(time), self.reached.nanos.saturating_add(SECOND));
            } else if gap < 0 {
                self.anomalies.steps_back += 1;
            } else {
                (self.clock, self.reached.nanos) = (Some(time), self.reached.nanos.saturating_add(gap as u64));
            }
        }
        let start = chunk.bytes.len();
        let entry = Entry {
            position: self.reached,
            start: start as u32,
            len: len as u16,
            marking: marking(frame.bytes),
            made_header: frame.made_header,
        };
        self.reached.frames += 1;
        self.reached.bytes += u64::from(entry.size());
        if self.side.as_mut().is_none_or(|(sides, wanted)| sides.of(frame.bytes) == *wanted) {
            chunk.entries.push(entry);
            chunk.bytes.extend(frame.bytes);
            chunk.bytes.resize(start + len, 0);
        }
        Ok(true)
    }
}
