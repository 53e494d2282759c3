//! The lab file's taps: kernel interfaces through which another program is the device's neighbour on a test port.
//!
//! ```text
//! receive queue ─ analyser ─▶ TapInbox ─ TapFilter ─▶ interface ─ TapFilter ─▶ first transmit queue
//! ```
//!
//! One thread does the filtering and the system calls of all taps, so that those who send and receive never wait.

mod interface;
mod relay;
mod serving;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use trafspec_ir::lab::LabPort;
use trafspec_ir::program::{Port, PortId};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_wire::signature::TrialTag;

pub(super) use self::interface::check;
use self::relay::{LONGEST_FRAME, Relay};
pub(super) use self::serving::serve_until;
use super::open_ports::{OpenPort, of_port};
use super::port_queues::{PortQueues, TxPath};
use crate::analyser::{TapFilter, TapInbox};
use crate::results::Remark;

/// This many frames of each tap may wait for the sender.
const WAITING_FRAMES: usize = 256;
const PAUSE: Duration = Duration::from_millis(1);

/// The taps of a run. Their interfaces go when this is dropped.
pub(super) struct Taps {
    pub inbox: Arc<TapInbox>,
    /// The threads that send and receive never take this lock.
    filter: Arc<Mutex<TapFilter>>,
    /// The thread ends when the sender is dropped.
    thread: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Taps {
    /// Makes the interfaces, and joins each to the first transmit queue of its port. Returns `None` if there is none.
    pub fn open(
        sections: &[&LabPort],
        ports: &[Port],
        open_ports: &[OpenPort],
        tx_paths: &mut [Vec<TxPath>],
    ) -> Result<Option<Self>, Problem> {
        if sections.iter().all(|section| section.tap.is_none()) {
            return Ok(None);
        }
        let (inbox, queues) = TapInbox::new(sections.iter().map(|section| section.tap.is_some()));
        let mut relays = Vec::new();
        for (at, arrived) in queues.into_iter().enumerate() {
            let (Some(name), Some(arrived)) = (&sections[at].tap, arrived) else { continue };
            let mtu = open_ports[at].capabilities.mtu;
            let interface = interface::create(name, ports[at].mac, mtu).map_err(of_port(&ports[at].name))?;
            let (to_send, from_tap) = sync_channel(WAITING_FRAMES);
            tx_paths[at][0].from_tap = Some(from_tap);
            relays.push(Relay { interface, mtu, arrived, to_send, waiting: None });
        }
        let inbox = Arc::new(inbox);
        let filter = Arc::new(Mutex::new(TapFilter::new(inbox.clone())));
        let threads_filter = filter.clone();
        let (running, stop) = mpsc::channel();
        let thread = thread::spawn(move || relay_until(&stop, relays, &threads_filter));
        Ok(Some(Self { inbox, filter, thread: Some((running, thread)) }))
    }

    /// From now on, the trial's frames are kept from the taps.
    pub fn note_trial(&self, trial: &Trial, tag: TrialTag) {
        self.filter.lock().unwrap_or_else(PoisonError::into_inner).note_trial(trial, tag);
    }
}

impl PortQueues {
    /// Reports the frames that were lost between a port and its tap since the last call.
    pub fn take_tap_losses(&mut self, ports: &[OpenPort]) -> Vec<Remark> {
        let Some(taps) = &self.taps else { return Vec::new() };
        let mut remarks = Vec::new();
        for (at, port) in ports.iter().enumerate() {
            let unsent = std::mem::take(&mut self.tx_paths[at][0].unsent_tap_frames);
            let frames = taps.inbox.take_dropped(PortId(at)) + unsent;
            if frames > 0 {
                remarks.push(Remark::TapDropped { frames, port: port.with_device() });
            }
        }
        remarks
    }
}

fn relay_until(stop: &Receiver<()>, mut relays: Vec<Relay>, filter: &Mutex<TapFilter>) {
    let mut buffer = vec![0; LONGEST_FRAME];
    while stop.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
        let filter = filter.lock().unwrap_or_else(PoisonError::into_inner);
        for relay in &mut relays {
            relay.pass_to_interface(&filter);
            relay.pass_to_port(&filter, &mut buffer);
        }
    }
}

impl Drop for Taps {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.thread.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}
