//! One egress port of the simulated device.

use std::collections::VecDeque;

use trafspec_ir::{Departure, FinePicos, PortId, Trial};

use super::{Receiver, wire_time};

const BUFFER: u64 = 512 * 1024;

/// Ports do not affect each other, so each is brought up to date only when a frame comes to it.
pub(super) struct Egress {
    port: PortId,
    byte_time: FinePicos,
    free: FinePicos,
    waiting: VecDeque<Departure>,
    bytes: u64,
}

impl Egress {
    pub fn new(trial: &Trial, port: PortId) -> Self {
        Self { port, byte_time: trial.port(port).speed.byte_time().fine(), free: 0, waiting: VecDeque::new(), bytes: 0 }
    }

    /// Starts every waiting frame whose turn comes by `now`.
    #[inline]
    pub fn send_until(&mut self, now: FinePicos, receiver: &mut Receiver<'_>) {
        while self.free <= now
            && let Some(frame) = self.waiting.pop_front()
        {
            self.bytes -= u64::from(frame.size);
            self.transmit(frame, receiver);
        }
    }

    /// Returns false if the frame is dropped.
    #[inline]
    pub fn offer(&mut self, frame: Departure, now: FinePicos, receiver: &mut Receiver<'_>) -> bool {
        if self.free <= now {
            self.free = now;
            self.transmit(frame, receiver);
        } else if self.bytes + u64::from(frame.size) <= BUFFER {
            self.bytes += u64::from(frame.size);
            self.waiting.push_back(frame);
        } else {
            return false;
        }
        true
    }

    #[inline]
    fn transmit(&mut self, frame: Departure, receiver: &mut Receiver<'_>) {
        self.free += wire_time(self.byte_time, frame.size);
        receiver.deliver(frame, self.port, self.free);
    }
}
