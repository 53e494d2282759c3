//! The one pass over all captured frames, which tells the frames that leave a port from those that arrive at it.
//!
//! A capture may hold both directions of a cable, and may have been taken at either end of it, so the direction flags
//! in a file are no guide. Instead, a frame of a port's own streams is leaving the first time that it is seen there.
//!
//! For example, port `a` sends frames 0 and 1 to `b`, and the capture of `a` has 0, 1 and then 0 again. The first two are
//! leaving. The third has come back, and is counted as misdirected.
//!
//! Three analysers each remember which frames they have seen: one for arrivals, one for the departures in transmit
//! captures, and one for the departures in receive captures.

mod fragments;
mod listening;
mod tag;
mod waiting;

use std::collections::{BTreeMap, VecDeque};

use trafspec_ir::program::{Direction, PortId, Program};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::TrialTag;
use trafspec_wire::{capture, dissect};

use self::listening::Listening;
use self::waiting::{Waiting, WaitingArrival};
use super::Tap;
use super::analyser::{CaptureAnalyser, Identified};
use super::conformance::Conformance;
use super::delays::Delay;
use super::frame::{Frame, Origin, Role};
use super::observed::Observed;
use super::send_times::SendTimes;
use crate::analyser::{Reassembly, Timing};

/// A first frame that takes more nanoseconds than this, and longer than the trial settles, shows that two clocks differ.
const LONGEST_LATENCY: u64 = 10_000_000_000;

/// The last frames may wait for their link, or leave late, so a run may settle this much later than planned.
const LATE_END: Nanos = Nanos(100_000_000);

pub(super) struct Pass<'a> {
    pub trial: &'a Trial,
    pub arrivals: CaptureAnalyser<'a>,
    /// This one sees the departures in transmit captures.
    transmitted: CaptureAnalyser<'a>,
    /// This one sees the departures in receive captures.
    leaving: CaptureAnalyser<'a>,
    pub send_times: SendTimes,
    pub conformance: Conformance<'a>,
    /// One entry for each stream.
    pub observed: Vec<Observed>,
    /// For each port: whether it sends anything in this trial.
    is_sender: Vec<bool>,
    /// For each port: whether a receive capture of it has no Ethernet headers.
    pub lacks_ethernet: Vec<bool>,
    /// The tag that an export of this trial has.
    pub export_tag: TrialTag,
    /// The tag of the trial in the captures, once it is known.
    pub tag: Option<TrialTag>,
    tag_was_given: bool,
    /// For each other tag: how many frames would fit the trial if they did not have it.
    pub other_tags: BTreeMap<u16, u64>,
    /// Unknown frames that are kept until the tag is found, because they may be damaged frames of the trial.
    held_for_tag: VecDeque<(Frame, Role)>,
    waiting: Waiting,
    /// This is `None` unless a stream has `reassemble = true`.
    reassembly: Option<Box<Reassembly<'a>>>,
    last_fragment: Frame,
    pub listening: Listening,
    longest_latency: i64,
    /// When a run would stop receiving, on the trial's clock.
    settled_at: u64,
    /// How many frames first arrived after that.
    pub after_settling: u64,
    /// How many frames of the trial arrived, in whatever state.
    pub arrived: u64,
    /// How many frames arrived that are no part of the trial.
    pub foreign: u64,
    /// How many frames a transmit capture holds more than once.
    pub transmitted_twice: u64,
}

/// Whether a frame is an IP fragment that the device made, and not one that the stream sends itself.
fn is_fragment_of_signed_frame(frame: &Frame, stream: &Stream) -> bool {
    stream.signed && !stream.packet.names_fragments() && dissect::headers(&frame.bytes).any(|header| header.fragment)
}

impl<'a> Pass<'a> {
    /// `looped_back` is the trial with each stream sent to its own port, so that an analyser can count departures.
    pub fn new(
        program: &Program,
        trial: &'a Trial,
        looped_back: &'a Trial,
        taps: &[Tap],
        given_tag: Option<TrialTag>,
    ) -> Self {
        let export_tag = trial.free_tag(TrialTag::default());
        let has_transmit_capture = |port| taps.iter().any(|tap| tap.port == port && tap.direction == Direction::Tx);
        let senders = trial.sending_ports();
        let mut pass = Self {
            trial,
            arrivals: CaptureAnalyser::new(trial, export_tag),
            transmitted: CaptureAnalyser::for_departures(looped_back, export_tag),
            leaving: CaptureAnalyser::for_departures(looped_back, export_tag),
            send_times: SendTimes::new(trial, has_transmit_capture),
            conformance: Conformance::new(program, trial),
            observed: trial.streams.iter().map(Observed::new).collect(),
            is_sender: (0..trial.ports.len()).map(|port| senders.contains(&PortId(port))).collect(),
            lacks_ethernet: vec![false; trial.ports.len()],
            export_tag,
            tag: None,
            tag_was_given: given_tag.is_some(),
            other_tags: BTreeMap::new(),
            held_for_tag: VecDeque::new(),
            waiting: Waiting::default(),
            reassembly: Reassembly::of(trial),
            last_fragment: Frame::default(),
            listening: Listening::new(if trial.listens.is_empty() { 0 } else { trial.ports.len() }),
            longest_latency: trial.settle.nanos().0.max(LONGEST_LATENCY) as i64,
            settled_at: (trial.end() + trial.settle).nanos().0 + LATE_END.0,
            after_settling: 0,
            arrived: 0,
            foreign: 0,
            transmitted_twice: 0,
        };
        let frames_carry_tag = trial.streams.iter().any(Stream::carries_tag);
        if !frames_carry_tag {
            pass.set_tag(export_tag);
        } else if let Some(tag) = given_tag {
            pass.set_tag(tag);
        }
        pass
    }

    /// Takes the next frame of the captures, for one of the ports that saw it.
    #[inline]
    pub fn see(&mut self, frame: &Frame, role: Role) {
        self.lacks_ethernet[role.port.0] |= frame.made_header && role.receives;
        if frame.cut {
            return;
        }
        if self.is_sender[role.port.0] {
            let is_done =
                if role.sends { self.see_transmitted(frame, role) } else { self.see_leaving(frame, role.port) };
            if is_done {
                return;
            }
        }
        let identified = if role.receives { self.arrivals.identify(frame, role.port) } else { None };
        if self.reassembly.is_some() && self.hold_fragment(frame, role, identified) {
            return;
        }
        match identified {
            Some(identified) => self.see_arrival(frame, role, identified),
            None => {
                self.conformance.see_unknown(frame, self.tag);
                self.see_unknown(frame, role);
            }
        }
    }

    /// Counts whatever still waits. Call it after the last frame.
    pub fn flush(&mut self) {
        self.see_held_fragments();
        self.count_waiting_arrivals(0);
        self.give_up_on_tag();
        self.hear_held_frames();
    }

    /// Takes a frame of a transmit capture. Returns whether nothing more is to be done with it.
    ///
    /// If the same file is also the port's receive capture, then any frame that is not a departure is an arrival.
    fn see_transmitted(&mut self, frame: &Frame, role: Role) -> bool {
        // The device's NIC discards such a frame, so it does not show what the device does with the stream.
        if frame.bad_fcs {
            return !role.receives;
        }
        let port = role.port;
        let Some(identified) = self.transmitted.identify(frame, port) else { return false };
        if self.trial.stream(identified.stream).from != port {
            return !role.receives;
        }
        let was_awaited = self.transmitted.awaits(identified, port);
        let is_ours = self.transmitted.count_untimed(frame, port, identified);
        if is_ours && was_awaited {
            self.conformance.see_transmitted(frame, identified, self.tag.unwrap_or(self.export_tag));
        }
        // A corrupted frame is still awaited after it has been counted, and so is no departure.
        let is_first_sound_copy = was_awaited && !self.transmitted.awaits(identified, port);
        if is_first_sound_copy {
            if role.receives {
                self.listening.tie_clock(frame, port, identified.sent_at, true);
            }
            self.send_times.record(port, identified.stream, identified.identity.index, frame);
            self.count_waiting_arrivals(waiting::MOST_BYTES);
            return true;
        }
        if role.receives {
            return false;
        }
        if is_ours && !was_awaited && self.observed[identified.stream.index()].may_have_own_source_mac(frame) {
            self.transmitted_twice += 1;
        }
        true
    }

    /// Takes a frame of a receive capture if it is one that the port itself sends, and is seen for the first time.
    fn see_leaving(&mut self, frame: &Frame, port: PortId) -> bool {
        if frame.is_arrival || frame.bad_fcs {
            return false;
        }
        let Some(identified) = self.leaving.identify(frame, port) else { return false };
        let observed = &mut self.observed[identified.stream.index()];
        let stream = self.trial.stream(identified.stream);
        // What arrives of a stream of requests is its answers.
        let should_arrive_here =
            if stream.answer.is_some() { stream.from != port } else { stream.to.ports().contains(&port) };
        if should_arrive_here || !self.leaving.awaits(identified, port) || !observed.may_have_own_source_mac(frame) {
            return false;
        }
        let is_ours = self.leaving.count_untimed(frame, port, identified);
        // A corrupted frame is still awaited after it has been counted, and so is no departure.
        let is_leaving = is_ours && !self.leaving.awaits(identified, port);
        observed.leaving += u64::from(is_leaving);
        if is_leaving {
            self.listening.tie_clock(frame, port, identified.sent_at, true);
        }
        if is_leaving && self.send_times.ports[port.0].is_none() {
            self.conformance.see_leaving(frame, identified, self.tag.unwrap_or(self.export_tag));
        }
        is_leaving
    }

    /// Counts an arrival now, or queues it until a transmit capture has shown when it left.
    #[inline]
    fn see_arrival(&mut self, frame: &Frame, role: Role, identified: Identified) {
        let stream = self.trial.stream(identified.stream);
        if stream.from == role.port && stream.answer.is_none() && !role.sends && !frame.is_on_trial_clock() {
            let observed = &mut self.observed[identified.stream.index()];
            observed.may_be_leaving |=
                stream.to.ports().contains(&role.port) && observed.may_have_own_source_mac(frame);
        }
        let has_transmit_capture = self.send_times.ports[stream.from.0].is_some();
        // A frame also waits behind those that came before it, so that their order is kept.
        // A fragment does not, because the other fragments of its frame are not queued, and they must count as one.
        let may_go_first = || self.waiting.is_empty() || is_fragment_of_signed_frame(frame, stream);
        if has_transmit_capture && !(self.was_seen_to_leave(identified) && may_go_first()) {
            self.waiting.push(WaitingArrival { frame: frame.clone(), port: role.port, identified });
            self.count_waiting_arrivals(waiting::MOST_BYTES);
        } else {
            self.count_arrival(frame, role.port, identified);
        }
    }

    fn was_seen_to_leave(&self, identified: Identified) -> bool {
        self.send_times.have_reached(identified.stream, identified.identity.index)
    }

    /// Counts the waiting arrivals whose departures have been read, and then more until the rest fit in `room` bytes.
    #[inline]
    fn count_waiting_arrivals(&mut self, room: usize) {
        while let Some(oldest) = self.waiting.oldest() {
            let may_wait = self.waiting.bytes() <= room;
            if may_wait && !self.was_seen_to_leave(oldest) {
                return;
            }
            let Some(WaitingArrival { frame, port, .. }) = self.waiting.pop() else { return };
            // It is identified anew, because which of several identical frames it is depends on those counted meanwhile.
            match self.arrivals.identify(&frame, port) {
                Some(identified) if may_wait && !self.was_seen_to_leave(identified) => {
                    self.waiting.put_back(WaitingArrival { frame, port, identified });
                    return;
                }
                Some(identified) => self.count_arrival(&frame, port, identified),
                None => self.add_to_totals(&frame, port, false),
            }
        }
    }

    #[inline]
    fn count_arrival(&mut self, frame: &Frame, port: PortId, identified: Identified) {
        let stream = self.trial.stream(identified.stream);
        let destination = stream.to.ports().iter().position(|&to| to == port);
        if frame.made_header && destination.is_some() {
            let observed = &mut self.observed[identified.stream.index()];
            observed.seen_outbound |= frame.direction == Some(capture::Direction::Outbound);
        }
        if frame.bad_fcs {
            self.arrivals.analyser.count_corrupted(identified.stream, identified.identity.index, port);
            self.arrived += 1;
            return;
        }
        // Duplicates and misdirected frames have no latency.
        let mut delay = Delay::default();
        if let Some(destination) = destination
            && self.arrivals.awaits(identified, port)
        {
            delay = self.measure_delay(frame, identified, destination);
        } else if !stream.parts.is_empty() {
            // When such a frame arrived still bears on `first_arrival` and `last_arrival`.
            let sending = self.send_times.ports[stream.from.0].as_ref();
            let trial_start = sending.and_then(|sending| sending.offsets).map_or(0, |offsets| offsets.least);
            if sending.is_some() || frame.is_on_trial_clock() {
                delay.since_sent = frame.time.saturating_sub(trial_start).saturating_sub(identified.sent_at as i64);
            }
        }
        let arrived_at = identified.sent_at.saturating_add_signed(delay.since_sent);
        let is_ours = self.arrivals.count(frame, port, identified, arrived_at, delay.latency);
        if is_ours && frame.origin == Origin::Reassembled {
            self.arrivals.analyser.count_reassembled(identified.stream, identified.identity.index, port);
        }
        if is_ours && self.send_times.ports[stream.from.0].is_none() {
            self.conformance.see_arrival(frame, identified, self.tag.unwrap_or(self.export_tag));
        }
        if is_ours {
            self.listening.tie_clock(frame, port, identified.sent_at, false);
        }
        self.add_to_totals(frame, port, is_ours);
    }

    /// `destination` is the place of the frame's port among its stream's destinations.
    #[inline]
    fn measure_delay(&mut self, frame: &Frame, identified: Identified, destination: usize) -> Delay {
        let stream = self.trial.stream(identified.stream);
        let sent_at;
        let may_share_a_clock;
        let mut time_error = frame.time_error;
        if let Some(sending) = &self.send_times.ports[stream.from.0] {
            sent_at = self.send_times.time(identified.stream, identified.identity.index);
            may_share_a_clock = true;
            time_error = time_error.max(sending.time_error);
        } else {
            sent_at = Some(identified.sent_at as i64);
            may_share_a_clock = frame.is_on_trial_clock() && self.tag.is_none_or(|tag| tag == self.export_tag);
        }
        let possible_latencies = -(time_error as i64)..=self.longest_latency;
        let is_latency = |offset| may_share_a_clock && possible_latencies.contains(&offset);
        let delays = &mut self.observed[identified.stream.index()].delays[destination];
        let mut delay = delays.add(frame, sent_at, is_latency);
        // A fragment goes ahead of the frames that wait, which says nothing of the order in the file.
        if self.waiting.is_empty() || !is_fragment_of_signed_frame(frame, stream) {
            delays.note_place(frame, identified.identity.index, stream.count);
        }
        self.after_settling += u64::from(identified.sent_at.saturating_add_signed(delay.since_sent) > self.settled_at);
        if !stream.signed {
            if let Some(left) = sent_at
                && frame.has_timestamp
            {
                let port = stream.to.ports()[destination];
                let timing = Timing { left, arrived: frame.time };
                self.arrivals.analyser.note_timing(identified.stream, identified.identity, port, timing);
            }
            // No jitter is kept without a signature, and a latency with no bias helps to tell identical frames apart.
            delay.latency = delay.since_sent.max(0) as u64;
        }
        delay
    }

    #[inline]
    fn add_to_totals(&mut self, frame: &Frame, port: PortId, is_ours: bool) {
        self.offer_to_listeners(frame, port, is_ours);
        if is_ours {
            self.arrived += 1;
        } else {
            self.foreign += 1;
        }
    }
}
