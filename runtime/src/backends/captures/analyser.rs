//! An analyser for frames whose times are not on the trial's clock.

use trafspec_ir::program::PortId;
use trafspec_ir::trial::{StreamId, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::{TIME_BITS, TrialTag};

use super::lookahead::Lookahead;
use super::source::Frame;
use crate::analyser::{Analyser, Arrival, Identity, SendTime};

/// A frame of the trial.
#[derive(Clone, Copy, Debug)]
pub(super) struct Known {
    pub stream: StreamId,
    pub identity: Identity,
    /// On the trial's clock: when its signature says that it left, or else when it was planned to.
    pub left: u64,
}

pub(super) struct CaptureAnalyser<'a> {
    trial: &'a Trial,
    pub analyser: Analyser<'a>,
    lookahead: Lookahead<'a>,
    /// Until it is, only frames that do not depend on it are known.
    tag_is_known: bool,
    /// For each signed stream, its start and the mean time between its frames, in nanoseconds.
    paces: Vec<(f64, f64)>,
    /// No frame so far contradicts that the capture's clock is the trial's.
    on_trial_clock: bool,
    /// By stream: a frame could also have been another with the same bytes.
    pub ambiguous: Vec<bool>,
}

pub(super) fn arrival(frame: &Frame, port: PortId, time: Nanos) -> Arrival<'_> {
    Arrival { port, bytes: &frame.bytes, time, checksum_pending: false }
}

impl<'a> CaptureAnalyser<'a> {
    pub fn new(trial: &'a Trial, tag: TrialTag) -> Self {
        let analyser = Analyser::new(trial, tag);
        let lookahead = Lookahead::new(trial, analyser.send_log());
        let paces = trial.streams.iter().map(|s| (s.start.nanos().0 as f64, 1e9 / s.frame_rate().0.to_f64())).collect();
        let ambiguous = vec![false; trial.streams.len()];
        Self { trial, analyser, lookahead, tag_is_known: false, paces, on_trial_clock: true, ambiguous }
    }

    pub fn adopt(&mut self, tag: TrialTag) {
        self.analyser.retag(tag);
        self.tag_is_known = true;
    }

    #[inline]
    pub fn identify(&mut self, frame: &Frame, port: PortId) -> Option<Known> {
        let horizon = self.lookahead.advance(frame.time);
        let found = self.analyser.identify(arrival(frame, port, horizon))?;
        let (stream, identity) =
            if self.trial.stream(found.0).signed { found } else { self.among_identical(frame, port, found) };
        let sent = self.trial.stream(stream);
        if !self.tag_is_known && (sent.signed || sent.is_empty_tcp()) {
            return None;
        }
        let left = match identity.left {
            SendTime::Logged(Nanos(planned)) => planned,
            // A signature holds the low bits of the time. The rest are those that bring it nearest to the plan.
            SendTime::Signed(low) => {
                let (start, spacing) = self.paces[stream.index()];
                let first_of_burst = identity.index - if sent.burst == 1 { 0 } else { identity.index % sent.burst };
                let earliest = ((start + first_of_burst as f64 * spacing) as u64).saturating_sub(1 << (TIME_BITS - 1));
                earliest + low.wrapping_sub(earliest) % (1 << TIME_BITS)
            }
        };
        self.lookahead.saw(frame.time, left);
        Some(Known { stream, identity, left })
    }

    /// Of several frames with the same bytes, `first` is the first that is still to come. But one that is out of turn
    /// may be an earlier twin that is late or repeated, and the time of its capture decides.
    fn among_identical(&mut self, frame: &Frame, port: PortId, first: (StreamId, Identity)) -> (StreamId, Identity) {
        let (stream, identity) = first;
        let planned = |identity: Identity| if let SendTime::Logged(Nanos(at)) = identity.left { at } else { 0 };
        let has_identical_frames = self.analyser.take_ambiguity(stream);
        if self.trial.stream(stream).is_empty_tcp() || !self.analyser.awaits(stream, identity.index, port) {
            self.ambiguous[stream.index()] |= has_identical_frames;
            return first;
        }
        let (next, latency) = self.analyser.progress(stream, port);
        let in_turn = identity.index == next;
        self.on_trial_clock &= frame.is_on_trial_clock() && !(in_turn && frame.time < planned(identity) as i64);
        self.ambiguous[stream.index()] |= has_identical_frames && !self.on_trial_clock;
        if in_turn && !(has_identical_frames && self.on_trial_clock) {
            return first;
        }
        let estimate = self.lookahead.estimate(frame.time);
        let now =
            if self.on_trial_clock { frame.time.max(0) as u64 } else { estimate.saturating_add(latency.unwrap_or(0)) };
        let Some(by_time) = self.analyser.identify(arrival(frame, port, Nanos(now))) else { return first };
        self.ambiguous[by_time.0.index()] |= self.analyser.take_ambiguity(by_time.0);
        let misfit = |identity| planned(identity).abs_diff(estimate);
        match planned(by_time.1) <= now && (self.on_trial_clock || misfit(by_time.1) < misfit(identity)) {
            true => by_time,
            false => first,
        }
    }

    #[inline]
    pub fn awaits(&self, known: Known, port: PortId) -> bool {
        self.analyser.awaits(known.stream, known.identity.index, port)
    }

    /// `time` is on the trial's clock. Returns false if the frame turns out not to be the trial's after all.
    #[inline]
    pub fn count(&mut self, frame: &Frame, port: PortId, known: Known, time: u64, latency: u64) -> bool {
        let identity = Identity { left: SendTime::Logged(Nanos(time.wrapping_sub(latency))), ..known.identity };
        self.analyser.count(known.stream, arrival(frame, port, Nanos(time)), identity)
    }
}
