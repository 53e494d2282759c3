//! One pass over a capture, which gives the frames that a replay sends of it.

use std::collections::VecDeque;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use trafspec_wire::capture::{Direction, LinkType, Reader};
use trafspec_wire::{MacAddr, Protocol, dissect};

use super::chunk::{self, Chunk, Entry, Marking, Position};
use super::clock::Clock;
use super::macs;
use super::prepare::{Preparation, Preparer};
use super::share::pair_hash;
use super::sides::{SideFinder, Sides};
use crate::program::{Cut, Side, Split};
use crate::units::Nanos;

/// Which frames of which file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Selection {
    pub file: PathBuf,
    pub side: Option<(Split, Side)>,
    pub cut: Cut,
    pub max_gap: Option<Nanos>,
    pub preparation: Preparation,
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
    longest_gap: u64,
    pub preparer: Preparer,
    /// The preparer has made these frames of the last record, and no chunk has had room for them yet.
    ready: VecDeque<Vec<u8>>,
    origin: Origin,
    clock: Clock,
    /// The time of the last frame, and the frames and bytes up to its end.
    pub reached: Position,
    pub chunks_read: usize,
    pub anomalies: Anomalies,
}

/// The record that a frame comes from.
#[derive(Clone, Copy, Default)]
struct Origin {
    /// This counts from 1.
    number: u64,
    made_header: bool,
    /// The record has no destination MAC, but is known to have been a broadcast.
    is_broadcast: bool,
}

fn marking(frame: &[u8]) -> Option<Marking> {
    let ip = dissect::headers(frame).find(|header| header.protocol.is_ip())?;
    let is_ipv6 = ip.protocol == Protocol::Ipv6;
    let first = u16::from_be_bytes([frame[ip.start], frame[ip.start + 1]]);
    Some(Marking { is_ipv6, dscp: (first >> if is_ipv6 { 6 } else { 2 }) as u8 & 63 })
}

/// Reads the whole file to find the side of each of its hosts.
pub(super) fn find_sides(selection: &Selection, split: &Split) -> Result<Sides, String> {
    // Frames that are not sent still show who the clients are.
    let preparation = Preparation { mtu: selection.preparation.mtu, ..Preparation::default() };
    let mut cursor = Cursor::open(&Selection { preparation, ..selection.clone() }, None)?;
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
            longest_gap: selection.max_gap.map_or(u64::MAX, |gap| gap.0),
            preparer: Preparer::new(&selection.preparation),
            ready: VecDeque::new(),
            origin: Origin::default(),
            clock: Clock::default(),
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

    /// Takes one frame or one record. Returns false at the end of the file.
    fn read_into(&mut self, chunk: &mut Chunk) -> Result<bool, String> {
        if let Some(frame) = self.ready.pop_front() {
            add(chunk, &frame, frame.len(), self.origin, &mut self.reached, self.side.as_ref());
            return Ok(true);
        }
        let Some(record) = self.reader.next_record().map_err(|cause| cause.to_string())? else {
            self.anomalies.cut_short = self.reader.cut_short();
            return Ok(false);
        };
        self.origin.number += 1;
        let Some(frame) = record.ethernet(&mut self.scratch) else {
            self.anomalies.not_ethernet.get_or_insert((0, record.link)).0 += 1;
            return Ok(true);
        };
        if !self.preparer.chooses(frame.bytes) {
            return Ok(true);
        }
        let len = frame.len.max(frame.bytes.len());
        if frame.bytes.len() < Protocol::Eth.blank().len() || len > self.preparer.longest() {
            self.anomalies.impossible_size += 1;
            return Ok(true);
        }
        if frame.bytes.len() < len {
            self.anomalies.cut += 1;
            if self.cut == Cut::Skip {
                return Ok(true);
            }
        }
        if self.preparer.changes_frames() {
            let mut whole = frame.bytes.to_vec();
            whole.resize(len, 0);
            self.preparer.prepare(whole, &mut self.ready);
            if self.ready.is_empty() {
                return Ok(true);
            }
        }
        if let Some(time) = record.time {
            let gap = self.clock.gap_before(time, &mut self.anomalies).min(self.longest_gap);
            self.reached.nanos = self.reached.nanos.saturating_add(gap);
        }
        // A cooked header has no destination MAC. It does say that a frame came by broadcast, but not that one left so.
        let left_as_arp_request = || record.direction == Some(Direction::Outbound) && macs::is_arp_request(frame.bytes);
        self.origin.made_header = frame.made_header;
        self.origin.is_broadcast = frame.made_header && (record.came_by_broadcast() || left_as_arp_request());
        if self.ready.is_empty() {
            add(chunk, frame.bytes, len, self.origin, &mut self.reached, self.side.as_ref());
        }
        Ok(true)
    }
}

/// Counts a frame, which is `bytes` and then zeros up to `len`, and adds it to the chunk if it is of this `side`.
#[inline]
fn add(
    chunk: &mut Chunk,
    bytes: &[u8],
    len: usize,
    origin: Origin,
    reached: &mut Position,
    side: Option<&(Arc<Sides>, Side)>,
) {
    let start = chunk.bytes.len();
    let skipped_before = i128::from(origin.number - 1) - i128::from(reached.frames);
    let mut entry = Entry {
        position: *reached,
        start: start as u32,
        skipped_before: skipped_before.clamp(i32::MIN.into(), i32::MAX.into()) as i32,
        len: len as u16,
        marking: marking(bytes),
        made_header: origin.made_header,
        is_ip_to_group: false,
        pair_hash: pair_hash(bytes),
    };
    reached.frames += 1;
    reached.bytes += u64::from(entry.size());
    chunk.bytes.extend(bytes);
    chunk.bytes.resize(start + len, 0);
    if origin.is_broadcast {
        chunk.bytes[start..start + 6].copy_from_slice(&MacAddr::BROADCAST.0);
    }
    entry.is_ip_to_group = macs::is_ip_to_group(chunk.frame(&entry));
    if side.is_none_or(|(sides, wanted)| sides.of(chunk.frame(&entry)) == *wanted) {
        chunk.entries.push(entry);
    } else {
        chunk.bytes.truncate(start);
    }
}
