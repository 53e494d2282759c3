//! Moves frames between one tap's interface and the queues of its port.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, SyncSender, TrySendError};

use trafspec_wire::coverage::{Coverage, State};
use trafspec_wire::{FCS_LEN, MIN_FRAME, dissect};

use crate::analyser::TapFilter;
use crate::backends::neighbour::split;

/// One turn moves at most this many frames each way, so that a flood takes little of the CPU and of the link.
const FRAMES_IN_A_TURN: usize = 64;
/// No interface has an MTU that makes a longer frame.
pub(super) const LONGEST_FRAME: usize = 1 << 17;

pub(super) struct Relay {
    pub interface: File,
    pub mtu: usize,
    pub arrived: Receiver<Vec<u8>>,
    pub to_send: SyncSender<Vec<u8>>,
    /// This frame found `to_send` full. Those behind it wait in the kernel.
    pub waiting: Option<Vec<u8>>,
}

impl Relay {
    pub fn pass_to_interface(&mut self, filter: &TapFilter) {
        for mut frame in self.arrived.try_iter().take(FRAMES_IN_A_TURN) {
            finish_checksum(&mut frame);
            if filter.lets_in(&frame) {
                // This fails while the user has the interface down, and then nobody wants the frame.
                let _ = self.interface.write(&frame);
            }
        }
    }

    pub fn pass_to_port(&mut self, filter: &TapFilter, buffer: &mut [u8]) {
        for _ in 0..FRAMES_IN_A_TURN {
            if let Some(frame) = self.waiting.take()
                && let Err(TrySendError::Full(frame)) = self.to_send.try_send(frame)
            {
                self.waiting = Some(frame);
                return;
            }
            let Ok(len) = self.interface.read(buffer) else { return };
            let mut frame = buffer[..len].to_vec();
            // The user may have raised the interface's MTU, and a driver counts a frame that is too long as its drop.
            let fits = split(&frame).is_some_and(|(_, _, content)| content.len() <= self.mtu);
            frame.resize(len.max(MIN_FRAME - FCS_LEN), 0);
            if fits && filter.lets_out(&frame) {
                self.waiting = Some(frame);
            }
        }
    }
}

/// Completes a TCP or UDP checksum that a virtual link has left for hardware.
///
/// Such a field holds only the sum of the pseudo-header. That is the one sign of it, since DPDK passes on no flag.
fn finish_checksum(frame: &mut [u8]) -> Option<()> {
    let ip = dissect::headers(frame).find(|header| header.protocol.is_ip() && !header.fragment)?;
    let coverage = Coverage::of_content(frame, &ip)?;
    if coverage.state(frame) == State::Unfinished {
        coverage.write(frame);
    }
    Some(())
}
