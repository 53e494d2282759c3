//! Wraps the analyser for frames whose timestamps may not be on the trial's clock.

use trafspec_ir::program::PortId;
use trafspec_ir::trial::{StreamId, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::{TIME_BITS, TrialTag};

use super::frame::Frame;
use super::lookahead::Lookahead;
use crate::analyser::{Analyser, Identity, SendTime};

/// Says which frame of the trial a captured frame is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Identified {
    pub stream: StreamId,
    pub identity: Identity,
    /// When it left, on the trial's clock: by its signature, or else by the plan.
    pub sent_at: u64,
}

pub(super) struct CaptureAnalyser<'a> {
    trial: &'a Trial,
    pub analyser: Analyser<'a>,
    pub lookahead: Lookahead<'a>,
    /// Until the trial's tag is known, only frames that do not depend on it can be identified.
    tag_is_known: bool,
    /// One entry for each stream.
    paces: Vec<MeanPace>,
    /// No frame so far has contradicted that the capture's clock is the trial's.
    on_trial_clock: bool,
    /// For each stream: whether one of its frames could also have been another that has the same bytes.
    pub ambiguous: Vec<bool>,
}

/// A stream's timing as a straight line, in nanoseconds. It is rough, but much cheaper than the exact due time.
#[derive(Clone, Copy)]
struct MeanPace {
    start: f64,
    spacing: f64,
}

impl<'a> CaptureAnalyser<'a> {
    pub fn new(trial: &'a Trial, tag: TrialTag) -> Self {
        let mut analyser = Analyser::new(trial, tag);
        analyser.match_captured_answers();
        let lookahead = Lookahead::new(trial, analyser.send_log());
        let paces = trial.streams.iter().map(|stream| MeanPace {
            start: stream.start.nanos().0 as f64,
            spacing: 1e9 / stream.frame_rate().0.to_f64(),
        });
        Self {
            trial,
            analyser,
            lookahead,
            tag_is_known: false,
            paces: paces.collect(),
            on_trial_clock: true,
            ambiguous: vec![false; trial.streams.len()],
        }
    }

    /// `looped_back` is the trial with each stream sent to its own port.
    pub fn for_departures(looped_back: &'a Trial, tag: TrialTag) -> Self {
        let mut departures = Self::new(looped_back, tag);
        departures.analyser.match_requests();
        departures
    }

    pub fn set_tag(&mut self, tag: TrialTag) {
        self.analyser.retag(tag);
        self.tag_is_known = true;
    }

    /// Finds which frame of the trial this is, without counting it.
    #[inline]
    pub fn identify(&mut self, frame: &Frame, port: PortId) -> Option<Identified> {
        let horizon = self.lookahead.advance(frame.time);
        let mut found = self.analyser.identify(frame.arrival(port, horizon))?;
        if !self.trial.stream(found.0).signed && self.trial.stream(found.0).answer.is_none() {
            found = self.choose_among_identical(frame, port, found);
        }
        let (id, identity) = found;
        let stream = self.trial.stream(id);
        if !self.tag_is_known && stream.carries_tag() {
            return None;
        }
        let sent_at = match identity.left {
            SendTime::Logged(Nanos(planned_at)) => planned_at,
            SendTime::Signed(low_bits) => self.whole_send_time(id, identity.index, low_bits),
        };
        // An unsigned stray is taken for the newest frame with its bytes, which may be far ahead in the plan.
        let is_stray = !stream.to.ports().is_empty() && !stream.to.ports().contains(&port);
        if stream.signed || !is_stray {
            self.lookahead.saw(frame.time, sent_at);
        }
        Some(Identified { stream: id, identity, sent_at })
    }

    /// Restores a send time of which the signature holds only the low 36 bits, so that it wraps every 68.7s.
    ///
    /// Of all the times with those bits, the one nearest to the plan is taken. If a frame is due at 100s and its
    /// signature says 31.3s, then it left at 31.3s + 68.7s = 100s.
    #[inline]
    fn whole_send_time(&self, stream: StreamId, index: u64, low_bits: u64) -> u64 {
        const WRAP: u64 = 1 << TIME_BITS;

        let pace = self.paces[stream.index()];
        let stream = self.trial.stream(stream);
        let burst = stream.burst;
        // Most streams have no bursts, and are spared the division.
        let first_of_burst = if burst == 1 { index } else { index - index % burst };
        let roughly_due = match stream.burst_pace {
            None => (pace.start + first_of_burst as f64 * pace.spacing) as u64,
            Some(_) => stream.due(index).nanos().0,
        };
        let earliest = roughly_due.saturating_sub(WRAP / 2);
        earliest + low_bits.wrapping_sub(earliest) % WRAP
    }

    /// Decides which of several unsigned frames with the same bytes was captured.
    ///
    /// The analyser was asked as if the whole lookahead had been sent, so `first` is the first such frame that is still
    /// to come. That is right for a frame that arrives in turn. One that is out of turn may instead be an earlier frame
    /// that is late or repeated, and then the time of its capture decides.
    ///
    /// For example, a replay loops over 20 frames that are 1ms apart, so frames 5, 25 and 45 have the same bytes. Frame
    /// 27 has just arrived, and those bytes are captured at 27.5ms. `first` is frame 45, but that is not planned to leave
    /// until 45ms. Asked again as of 27.5ms, the analyser answers frame 25, which is 2.5ms late.
    fn choose_among_identical(
        &mut self,
        frame: &Frame,
        port: PortId,
        first: (StreamId, Identity),
    ) -> (StreamId, Identity) {
        let (stream, identity) = first;
        let has_identical_frames = self.analyser.take_ambiguity(stream);
        if self.trial.stream(stream).is_empty_tcp() || !self.analyser.awaits(stream, identity.index, port) {
            self.ambiguous[stream.index()] |= has_identical_frames;
            return first;
        }

        let (next_index, last_latency) = self.analyser.progress(stream, port);
        let is_in_turn = identity.index == next_index;
        let came_before_it_left = is_in_turn && frame.time < planned_at(identity) as i64;
        if !frame.is_on_trial_clock() || came_before_it_left {
            self.on_trial_clock = false;
        }
        // Only the trial's own clock can tell which of the identical frames had left by now.
        if has_identical_frames && !self.on_trial_clock {
            self.ambiguous[stream.index()] = true;
        }
        let clock_can_decide = has_identical_frames && self.on_trial_clock;
        if is_in_turn && !clock_can_decide {
            return first;
        }

        let estimated_send_time = self.lookahead.estimate(frame.time);
        let now = if self.on_trial_clock {
            frame.time.max(0) as u64
        } else {
            estimated_send_time.saturating_add(last_latency.unwrap_or(0))
        };
        let Some((stream_by_time, by_time)) = self.analyser.identify(frame.arrival(port, Nanos(now))) else {
            return first;
        };
        self.ambiguous[stream_by_time.index()] |= self.analyser.take_ambiguity(stream_by_time);
        let distance = |candidate| planned_at(candidate).abs_diff(estimated_send_time);
        let has_left = planned_at(by_time) <= now;
        let is_more_likely = self.on_trial_clock || distance(by_time) < distance(identity);
        if has_left && is_more_likely { (stream_by_time, by_time) } else { first }
    }

    /// Whether this frame should arrive on this port, and has not yet.
    #[inline]
    pub fn awaits(&self, identified: Identified, port: PortId) -> bool {
        self.analyser.awaits(identified.stream, identified.identity.index, port)
    }

    /// Counts a frame that arrived at `time`, which is on the trial's clock.
    ///
    /// Returns false if the frame turns out not to be the trial's after all.
    #[inline]
    pub fn count(&mut self, frame: &Frame, port: PortId, identified: Identified, time: u64, latency: u64) -> bool {
        // The analyser takes a latency to be the arrival less the send time, so it is given a send time that fits.
        let left = SendTime::Logged(Nanos(time.wrapping_sub(latency)));
        let identity = Identity { left, ..identified.identity };
        self.analyser.count(identified.stream, frame.arrival(port, Nanos(time)), identity)
    }

    /// Counts a frame whose time does not matter, because the caller only asks whether it has been seen before.
    #[inline]
    pub fn count_untimed(&mut self, frame: &Frame, port: PortId, identified: Identified) -> bool {
        self.count(frame, port, identified, 0, 0)
    }
}

/// The time at which the plan sends a frame without a signature.
fn planned_at(identity: Identity) -> u64 {
    match identity.left {
        SendTime::Logged(Nanos(at)) => at,
        SendTime::Signed(_) => 0,
    }
}
