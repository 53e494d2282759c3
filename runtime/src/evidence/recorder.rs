//! Gathers arrivals in memory while a trial runs. All that takes time waits until it has ended.

use std::collections::BTreeMap;
use std::ops::Range;

use trafspec_ir::program::PortId;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Nanos;
use trafspec_wire::capture::{Encoder, PcapngEncoder};
use trafspec_wire::signature::TrialTag;

use super::explain::Explainer;
use super::{Counts, Evidence, checksums, lost};
use crate::analyser::{Analyser, Arrival, Flawed};
use crate::results::TrialResults;

/// Frames annotated for each stream and kind of flaw, so that a common fault does not hide a rare one.
pub(super) const EXAMPLES: u8 = 10;
/// Frames annotated in a trial.
pub(super) const MOST_EXAMPLES: usize = 1000;

pub(super) struct Record {
    pub time: Nanos,
    start: usize,
    len: u32,
    pub port: u32,
    queue: u16,
    /// Its place among the annotated frames.
    pub flaw: Option<u16>,
    checksum_pending: bool,
}

impl Record {
    pub fn place(&self) -> Range<usize> {
        self.start..self.start + self.len as usize
    }
}

pub(crate) struct Recorder {
    tag: TrialTag,
    /// Bytes of the file that are left. After one frame has not fitted none does, so that what is kept has no holes.
    room: usize,
    bytes: Vec<u8>,
    records: Vec<Record>,
    counts: Vec<Counts>,
    /// A flaw of a reassembled frame comes with that frame, since the capture has only its fragments.
    flaws: Vec<(Flawed, Option<Vec<u8>>)>,
    /// By stream and kind of flaw.
    examples: Vec<[u8; 3]>,
    end: Nanos,
}

impl Recorder {
    pub fn new(trial: &Trial, tag: TrialTag, limit: usize) -> Self {
        let arrivals = |stream: &trafspec_ir::trial::Stream| stream.count.saturating_mul(stream.to.copies());
        let sizes = trial.streams.iter().map(|stream| arrivals(stream).saturating_mul(stream.sizes.max().into()));
        let planned = sizes.fold(0, u64::saturating_add).min(limit as u64) as usize;
        // Written once now, so that the receiver does not stall on the first touch of each page.
        let mut bytes = vec![u8::MAX; planned];
        bytes.clear();
        Self {
            tag,
            room: limit,
            bytes,
            records: Vec::with_capacity(planned / trafspec_wire::MIN_FRAME),
            counts: vec![Counts::default(); trial.ports.len()],
            flaws: Vec::new(),
            examples: vec![[0; 3]; trial.streams.len()],
            end: Nanos(0),
        }
    }

    /// Has the analyser count a frame, and keeps the frame if there is room or it is among the first with its flaw.
    pub fn frame(&mut self, analyser: &mut Analyser<'_>, arrival: Arrival<'_>) {
        self.frame_of_queue(analyser, 0, arrival);
    }

    #[inline(never)]
    pub fn frame_of_queue(&mut self, analyser: &mut Analyser<'_>, queue: u16, arrival: Arrival<'_>) {
        analyser.frame(arrival);
        let flaw = match analyser.take_flawed_reassembly() {
            Some((flawed, whole)) => self.annotate(flawed, Some(whole)),
            None => analyser.take_flaw().and_then(|flawed| self.annotate(flawed, None)),
        };
        let Arrival { port, bytes, time, checksum_pending } = arrival;
        let left = self.room.checked_sub(bytes.len() + PcapngEncoder::RECORD_OVERHEAD);
        (self.room, self.end) = (left.unwrap_or(0), self.end.max(time));
        let counts = &mut self.counts[port.0];
        counts.arrived += 1;
        if left.is_none() && flaw.is_none() {
            counts.left_out += 1;
            return;
        }
        let (start, len, port) = (self.bytes.len(), bytes.len() as u32, port.0 as u32);
        self.records.push(Record { time, start, len, port, queue, flaw, checksum_pending });
        self.bytes.extend_from_slice(bytes);
    }

    fn annotate(&mut self, flawed: Flawed, whole: Option<Vec<u8>>) -> Option<u16> {
        let examples = &mut self.examples[flawed.stream.index()][flawed.flaw as usize];
        (*examples < EXAMPLES && self.flaws.len() < MOST_EXAMPLES).then(|| {
            *examples += 1;
            self.flaws.push((flawed, whole));
            self.flaws.len() as u16 - 1
        })
    }

    /// Notes frames that reached a port and that the tester itself dropped.
    #[cfg(target_os = "linux")]
    pub fn dropped(&mut self, port: PortId, frames: u64) {
        self.counts[port.0].dropped += frames;
    }

    pub fn finish(self, trial: &Trial, results: &TrialResults) -> Evidence {
        let tester = &results.tester;
        let Self { tag, mut bytes, mut records, counts, flaws, end, .. } = self;
        let (mut explainer, mut comments) = (Explainer::new(trial, tag), Vec::new());
        let mut latest = BTreeMap::new();
        let mut turns = Vec::with_capacity(records.len());
        for record in &records {
            let (frame, port) = (&mut bytes[record.place()], record.port as usize);
            if record.checksum_pending {
                checksums::finish_outermost(frame);
            }
            if let Some((flawed, whole)) = record.flaw.map(|number| &flaws[usize::from(number)]) {
                comments.push(explainer.comment(flawed, PortId(port), whole.as_deref().unwrap_or(frame)));
            }
            // Queues are polled in turn, and so need merging; but no queue's own order may change.
            let latest = latest.entry((port, record.queue)).or_insert(record.time);
            *latest = record.time.max(*latest);
            turns.push(*latest);
        }
        if !turns.is_sorted() {
            let mut merged: Vec<_> = turns.into_iter().zip(records).collect();
            merged.sort_by_key(|&(turn, _)| turn);
            records = merged.into_iter().map(|(_, record)| record).collect();
        }
        let ports = trial.ports.to_vec();
        let faults = tester.faults().map(ToString::to_string).collect();
        let doubt = tester.doubts().next().map(ToString::to_string);
        let lost = lost::first_lost(trial, results);
        let digest = super::digest_of(trial);
        Evidence {
            ports,
            counts,
            bytes,
            records,
            comments,
            lost,
            faults,
            doubt,
            digest,
            end: end.max(trial.end().nanos()),
        }
    }
}
