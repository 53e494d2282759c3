//! The tester's receiving side.

use trafspec_ir::frames::{FrameBuilder, SLACK, ScheduledFrame};
use trafspec_ir::program::PortId;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::units::{FinePicos, Nanos, Picos};
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::{FCS_LEN, MAX_FRAME};

use super::device::Device;
use super::egress::Sink;
use super::failover::Downtimes;
use super::links::Links;
use super::rewritten::Rewritten;
use crate::analyser::{Analyser, Arrival};
use crate::evidence::Recorder;

/// Queues hold only a frame's number, so its bytes are built on delivery, if anybody reads them.
pub(super) struct Receiver<'a> {
    pub analyser: Analyser<'a>,
    pub recorder: Option<Recorder>,
    /// Set for a trial in which links may be down.
    pub downtimes: Option<Downtimes>,
    /// Set for a trial in which flows are reflected or translated.
    pub rewritten: Option<Box<Rewritten>>,
    tag: TrialTag,
    trial: &'a Trial,
    /// There is an entry for each stream, which is `None` if its bytes are not needed.
    builders: Vec<Option<Box<FrameBuilder>>>,
    buffer: Vec<u8>,
    /// The device's fixed latency.
    latency: FinePicos,
    /// When it stops listening. Until `certain` this is the earliest, for frames behind a burst may leave late.
    deadline: FinePicos,
    certain: bool,
}

impl<'a> Receiver<'a> {
    pub fn new(trial: &'a Trial, device: &Device, capture_limit: Option<usize>) -> Self {
        let tag = trial.free_tag(TrialTag::default());
        let mut analyser = Analyser::new(trial, tag);
        analyser.assume_no_copies();
        let rewritten = Rewritten::new(trial, tag, analyser.reflect(), device.nat.is_some()).map(Box::new);
        analyser.accept_any_link_headers();
        let builder = |(id, stream): (StreamId, &Stream)| {
            // A frame that is flooded, or should have been dropped, arrives on no destination. That takes the full analysis.
            let may_stray = stream.to.ports().is_empty() || device.switch.is_some();
            let is_needed = capture_limit.is_some() || may_stray || analyser.trackers[id.index()].needs_bytes();
            is_needed.then(|| Box::new(FrameBuilder::in_trial(id, stream, tag)))
        };
        let builders = trial.numbered().map(builder).collect();
        Self {
            analyser,
            recorder: capture_limit.map(|limit| Recorder::new(trial, tag, limit)),
            downtimes: None,
            rewritten,
            tag,
            trial,
            builders,
            buffer: vec![0; MAX_FRAME + SLACK],
            latency: device.dut.latency.fine(),
            deadline: trial.end().fine() + trial.settle.fine(),
            certain: false,
        }
    }

    /// Returns when it will stop listening, given when the last frame was sent.
    pub fn sending_ends(&mut self, last: FinePicos) -> FinePicos {
        (self.deadline, self.certain) = (self.deadline.max(last + self.trial.settle.fine()), true);
        self.deadline
    }

    /// Analyses the reflected and translated steps that arrive by this time.
    pub fn hear_until(&mut self, until: Nanos) {
        while let Some((time, port, bytes)) = self.rewritten.as_mut().and_then(|steps| steps.next_arrival(until)) {
            let arrival = Arrival { port, bytes: &bytes, time, checksum_pending: false };
            match &mut self.recorder {
                None => _ = self.analyser.frame(arrival),
                Some(recorder) => recorder.frame(&mut self.analyser, arrival),
            }
        }
    }

    /// Forgets the bytes of a frame that will not arrive, if they were kept.
    pub fn lose(&mut self, frame: ScheduledFrame) {
        if let Some(rewritten) = &mut self.rewritten {
            rewritten.leave(frame, None);
        }
    }

    #[inline(never)]
    fn build_and_analyse(&mut self, frame: ScheduledFrame, port: PortId, time: Nanos) {
        if let Some(rewritten) = self.rewritten.as_mut().filter(|rewritten| rewritten.has(frame.stream)) {
            return rewritten.leave(frame, Some((port, time)));
        }
        let Some(builder) = &self.builders[frame.stream.index()] else { return };
        let len = builder.len_of(frame);
        builder.write(frame.index, len, Stamp::new(self.tag, frame.start.nanos().0), &mut self.buffer);
        // A stream for a gateway is built with the MAC of its first destination, and a router uses that of each.
        let stream = self.trial.stream(frame.stream);
        if stream.next_hop.is_some() && stream.replay.is_none() && stream.to.ports().contains(&port) {
            let mac = self.trial.port(port).mac.0;
            self.buffer[..mac.len()].copy_from_slice(&mac);
        }
        let arrival = Arrival { port, bytes: &self.buffer[..len], time, checksum_pending: false };
        match &mut self.recorder {
            None => _ = self.analyser.frame(arrival),
            Some(recorder) => recorder.frame(&mut self.analyser, arrival),
        }
    }

    /// Looks ahead through the schedule if it must, which takes no memory, unlike holding the doubtful frames.
    #[cold]
    fn too_late(&mut self, at: FinePicos) -> bool {
        if !self.certain {
            let mut links = Links::new(self.trial);
            self.sending_ends(std::iter::from_fn(|| links.next(false)).last().map_or(0, |(_, stored)| stored));
        }
        at > self.deadline
    }
}

impl Sink for Receiver<'_> {
    #[inline]
    fn deliver(&mut self, frame: ScheduledFrame, port: PortId, at: FinePicos) {
        let at = at + self.latency;
        if at > self.deadline && self.too_late(at) {
            return self.lose(frame);
        }
        if self.downtimes.as_ref().is_some_and(|downtimes| downtimes.is_down(port, at)) {
            return self.lose(frame);
        }
        // Rounding the latency, not both ends, keeps it from ever reading higher than it was.
        let left = frame.start.nanos();
        let time = Nanos(left.0 + Picos::from_fine(at - frame.start.fine()).nanos().0);
        if self.builders[frame.stream.index()].is_some() {
            return self.build_and_analyse(frame, port, time);
        }
        let arrival =
            Arrival { port, bytes: &self.buffer[..frame.size as usize - FCS_LEN], time, checksum_pending: false };
        self.analyser.unchanged_frame(frame.stream, frame.index, left, arrival);
    }
}
