//! Puts fragments together ahead of the analyser, in a trial in which a stream has `reassemble = true`.
//!
//! Every fragment is held until its packet is whole, or is given up. A sound packet of such a stream then goes on as
//! one frame. The fragments of any other go on as they came, and are counted as in any trial.

use std::collections::VecDeque;

use trafspec_ir::program::PortId;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::units::Nanos;

use super::identify::by_signature::signatures;
use super::salvage::fragments::Reassembler;
use super::{Analyser, Arrival, Flawed};

pub(crate) struct Reassembly<'a> {
    trial: &'a Trial,
    reassembler: Reassembler,
    ready: VecDeque<Released>,
    /// This is when the last fragment arrived.
    now: Nanos,
    /// This is what was wrong with the frame that the last arrival completed, and that frame's bytes.
    flawed: Option<(Flawed, Vec<u8>)>,
}

/// A frame that is no longer held.
pub(crate) struct Released {
    pub port: PortId,
    pub bytes: Vec<u8>,
    /// It was put together from fragments. Otherwise it is a fragment as it arrived.
    pub is_reassembled: bool,
}

impl<'a> Reassembly<'a> {
    /// Returns `None` if no stream of the trial asks for it.
    pub fn of(trial: &'a Trial) -> Option<Box<Self>> {
        if !trial.streams.iter().any(|stream| stream.reassemble) {
            return None;
        }
        let reassembler = Reassembler::default();
        Some(Box::new(Self { trial, reassembler, ready: VecDeque::new(), now: Nanos(0), flawed: None }))
    }

    /// Keeps an arrival if it is a fragment that a device may have made, and returns whether it did.
    /// `identified` is the stream that the arrival is known to belong to.
    pub fn hold(&mut self, arrival: Arrival<'_>, identified: Option<StreamId>) -> bool {
        if !arrival.is_fragment() {
            return false;
        }
        // Fragments that the tester sent as such are frames in their own right, and must keep their order.
        let is_unsigned = identified.is_some_and(|id| !self.trial.stream(id).signed);
        if is_unsigned || self.is_signed_by(arrival.bytes, |stream| stream.packet.names_fragments()) {
            return false;
        }
        self.now = arrival.time;
        self.reassembler.add(arrival, false)
    }

    /// The trial's tag is not compared, because a capture may show it only in a reassembled frame.
    fn is_signed_by(&self, frame: &[u8], is_wanted: fn(&Stream) -> bool) -> bool {
        signatures(frame)
            .any(|(signature, _)| self.trial.streams.get(usize::from(signature.stream)).is_some_and(is_wanted))
    }

    /// Stops waiting for any more fragments. Returns whether any was waiting.
    pub fn give_up(&mut self) -> bool {
        let was_waiting = !self.reassembler.is_empty();
        self.reassembler.give_up();
        was_waiting
    }

    /// Returns the next frame that is ready to be counted.
    pub fn release(&mut self) -> Option<Released> {
        while self.ready.is_empty() {
            let datagram = self.reassembler.pop_finished()?;
            let port = datagram.port;
            // Only the tester may fragment a packet that forbids it.
            let is_allowed = |whole: &Vec<u8>| {
                !datagram.has_dont_fragment() || self.is_signed_by(whole, |stream| stream.fragmentation.is_some())
            };
            if let Some(bytes) = datagram.reassemble_if_sound().filter(is_allowed) {
                // A packet in a tunnel may have been fragmented before the tunnel's own packet was.
                if self.hold(Arrival { port, bytes: &bytes, time: self.now, checksum_pending: false }, None) {
                    continue;
                }
                if self.is_signed_by(&bytes, |stream| stream.reassemble) {
                    return Some(Released { port, bytes, is_reassembled: true });
                }
            }
            self.ready.extend(datagram.into_frames().map(|bytes| Released { port, bytes, is_reassembled: false }));
        }
        self.ready.pop_front()
    }
}

impl Analyser<'_> {
    /// Counts one frame of a trial that reassembles. Returns whether that completed a frame of the trial.
    #[inline(never)]
    pub(super) fn frame_or_fragment(&mut self, arrival: Arrival<'_>) -> bool {
        let found = self.identify(arrival);
        let Some(reassembly) = &mut self.reassembly else { return false };
        reassembly.flawed = None;
        if reassembly.hold(arrival, found.map(|(stream, _)| stream)) {
            self.count_released(arrival.bytes)
        } else {
            self.count_arrival(arrival, found)
        }
    }

    /// Counts the fragments that are still held when the trial ends.
    pub(super) fn count_held_fragments(&mut self) {
        while self.reassembly.as_mut().is_some_and(|reassembly| reassembly.give_up()) {
            self.count_released(&[]);
        }
    }

    fn count_released(&mut self, last_arrival: &[u8]) -> bool {
        let Some(mut reassembly) = self.reassembly.take() else { return false };
        let mut found_any = false;
        while let Some(Released { port, bytes, is_reassembled }) = reassembly.release() {
            let arrival = Arrival { port, bytes: &bytes, time: reassembly.now, checksum_pending: false };
            let found = self.identify(arrival);
            let is_ours = self.count_arrival(arrival, found);
            if is_ours
                && is_reassembled
                && let Some((stream, identity)) = found
            {
                self.count_reassembled(stream, identity.index, port);
            }
            found_any |= is_ours;
            // The fragments of an earlier packet say nothing about the arrival that made it be given up.
            if let Some(flawed) = self.take_flaw()
                && (is_reassembled || bytes == last_arrival)
            {
                reassembly.flawed = Some((flawed, bytes));
            }
        }
        self.reassembly = Some(reassembly);
        found_any
    }

    /// Notes that a frame which has just been counted came in fragments.
    pub(crate) fn count_reassembled(&mut self, stream: StreamId, index: u64, port: PortId) {
        self.trackers[stream.index()].count_fragmented(index, port);
    }

    /// If the last arrival was a fragment that completed a flawed frame, returns the flaw and that frame.
    pub(crate) fn take_flawed_reassembly(&mut self) -> Option<(Flawed, Vec<u8>)> {
        self.reassembly.as_mut()?.flawed.take()
    }
}
