//! Discards the frames that are due to leave a port while its link is down, so that the sender keeps its pace.

use std::io::{self, IoSliceMut};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, RwLock};

use crate::backends::live::drivers::device::Transmit;

/// What the watcher of a link shares with the senders of its port.
#[derive(Default)]
pub(super) struct Gate {
    /// Whether the running trial allows the port to be down.
    pub may_be_down: AtomicBool,
    pub is_closed: AtomicBool,
    /// The frames that the driver took, and those that it never got.
    pub passed: AtomicU64,
    pub discarded: AtomicU64,
    /// Each sender holds this for reading while it is in the driver.
    in_use: RwLock<()>,
}

impl Gate {
    /// Returns once no sender is in the driver. A frame that met the link going down could stay in a transmit ring,
    /// and leave when the link is back.
    pub fn close_and_wait(&self) {
        self.is_closed.store(true, Relaxed);
        drop(self.in_use.write());
    }
}

pub(super) struct Gated {
    pub transmit: Box<dyn Transmit>,
    pub gate: Arc<Gate>,
}

impl Transmit for Gated {
    fn buffers(&mut self) -> &mut [IoSliceMut<'_>] {
        self.transmit.buffers()
    }

    fn send(&mut self, lengths: &[u16]) -> io::Result<usize> {
        if !self.gate.may_be_down.load(Relaxed) {
            return self.transmit.send(lengths);
        }
        let _in_use = self.gate.in_use.read();
        if !self.gate.is_closed.load(Relaxed) {
            match self.transmit.send(lengths) {
                Ok(taken) => {
                    self.gate.passed.fetch_add(taken as u64, Relaxed);
                    return Ok(taken);
                }
                // The kernel knows before the watcher does.
                Err(error) if error.kind() == io::ErrorKind::NetworkDown => {}
                Err(error) => return Err(error),
            }
        }
        self.gate.discarded.fetch_add(lengths.len() as u64, Relaxed);
        Ok(lengths.len())
    }

    fn flush(&mut self) {
        self.transmit.flush();
    }
}
