//! Gives the `listen`s their frames from captures, which hold both directions and may outlast the trial.
//!
//! A capture's clock is tied to the trial's by the first frame of ours in it. For example, a frame that was sent at 5ms
//! is captured leaving at 12:00:00.005. The trial then began at 12:00:00, and a hello at 11:59:59 is no part of it.

use trafspec_ir::program::PortId;
use trafspec_ir::units::Nanos;

use super::Pass;
use crate::analyser::Standing;
use crate::backends::captures::frame::Frame;
use crate::results::TrialResults;

/// At most this many frames are held until their capture's clock is known.
const MOST_HELD: usize = 1 << 16;

const OUTSIDE: &str = "frames that match were captured before the trial or after it had settled, or cannot be placed in \
                       it; cut the capture to the trial";
const UNTIMED: &str = "the port's capture is not on the trial's clock, and has none of the frames that the port sent";
const NO_ETHERNET: &str = "the port's capture has no Ethernet headers, which tell the device's frames from the port's; \
                           capture on the interface itself";

#[derive(Clone, Copy)]
struct CaptureClock {
    /// The capture's time at the start of the trial.
    zero: i64,
    /// A frame that arrives gives a zero that is late by its latency.
    is_exact: bool,
}

#[derive(Default)]
pub(in crate::backends::captures) struct Listening {
    /// One entry for each port, or none in a trial without a `listen`.
    clocks: Vec<Option<CaptureClock>>,
    held: Vec<(Frame, PortId, Standing)>,
    /// The ports on which a frame was counted without its exact time.
    untimed: Vec<PortId>,
}

impl Listening {
    pub fn new(ports: usize) -> Self {
        Self { clocks: vec![None; ports], ..Self::default() }
    }

    /// Takes a frame of ours from a port's receive capture.
    #[inline]
    pub fn tie_clock(&mut self, frame: &Frame, port: PortId, sent_at: u64, is_leaving: bool) {
        if let Some(clock) = self.clocks.get_mut(port.0)
            && frame.has_timestamp
            && clock.is_none_or(|clock| is_leaving && !clock.is_exact)
        {
            *clock = Some(CaptureClock { zero: frame.time.saturating_sub_unsigned(sent_at), is_exact: is_leaving });
        }
    }

    /// `lacks_ethernet` has an entry for each port.
    pub fn mark_unmeasured(&self, lacks_ethernet: &[bool], results: &mut TrialResults) {
        for (port, heard) in results.listens.iter_mut().flat_map(|listen| &mut listen.by_port) {
            if self.untimed.contains(port) {
                heard.untimed = Some(UNTIMED);
            }
            if lacks_ethernet[port.0] {
                heard.unmeasured = Some(NO_ETHERNET);
            }
        }
    }
}

impl Pass<'_> {
    /// Takes a frame that the analyser has just counted, or found not to be ours.
    #[inline]
    pub(super) fn offer_to_listeners(&mut self, frame: &Frame, port: PortId, is_ours: bool) {
        if self.arrivals.analyser.listeners.is_some() {
            self.hold_or_hear(frame, port, is_ours);
        }
    }

    #[inline(never)]
    fn hold_or_hear(&mut self, frame: &Frame, port: PortId, is_ours: bool) {
        let arrival = frame.arrival(port, Nanos(0));
        let Some(standing) = self.arrivals.analyser.standing(arrival, is_ours) else { return };
        // The port's own answers to ARP are in its capture too.
        let has_ports_mac = frame.bytes.get(6..12) == Some(&self.trial.port(port).mac.0[..]);
        let is_leaving = has_ports_mac && !frame.is_arrival;
        if is_leaving || !self.arrivals.analyser.listeners.as_ref().is_some_and(|it| it.is_wanted(arrival)) {
            return;
        }
        let standing = if frame.bad_fcs { Standing::Damaged } else { standing };
        if frame.is_on_trial_clock() || self.listening.clocks[port.0].is_some() {
            self.hear(frame, port, standing);
        } else if self.listening.held.len() < MOST_HELD {
            self.listening.held.push((frame.clone(), port, standing));
        } else {
            self.hear(frame, port, Standing::InDoubt(OUTSIDE));
        }
    }

    pub(super) fn hear_held_frames(&mut self) {
        for (frame, port, standing) in std::mem::take(&mut self.listening.held) {
            self.hear(&frame, port, standing);
        }
    }

    /// A capture that has no frame of ours is taken to be of the trial from its start to its end.
    fn hear(&mut self, frame: &Frame, port: PortId, mut standing: Standing) {
        let on_trial_clock = frame.is_on_trial_clock().then_some(CaptureClock { zero: 0, is_exact: true });
        let clock = on_trial_clock.or(self.listening.clocks[port.0]);
        let time = clock.map_or(0, |clock| frame.time.saturating_sub(clock.zero));
        if !frame.is_arrival && !(0..=self.settled_at as i64).contains(&time) {
            standing = Standing::InDoubt(OUTSIDE);
        }
        if !clock.is_some_and(|clock| clock.is_exact) && !self.listening.untimed.contains(&port) {
            self.listening.untimed.push(port);
        }
        if let Some(listeners) = &mut self.arrivals.analyser.listeners {
            listeners.hear(frame.arrival(port, Nanos(time.max(0) as u64)), standing);
        }
    }
}
