//! Keeps the taps' frames moving in those parts of a trial in which its workers do not run.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;

use super::PAUSE;
use crate::analyser::TapInbox;
use crate::backends::live::clock::Clock;
use crate::backends::live::port_queues::{DRAIN_POLLS, PortQueues, RxPath, TxPath};

/// Passes on what arrives and what the taps send, until the other end of `stop` is dropped.
pub(in crate::backends::live) fn serve_until(
    stop: &Receiver<()>,
    inbox: &TapInbox,
    mut tx_paths: Vec<&mut TxPath>,
    mut rx_paths: Vec<&mut RxPath>,
) {
    let clock = Clock::starting_now();
    while stop.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
        for rx_path in &mut rx_paths {
            for _ in 0..DRAIN_POLLS {
                let (frames, arrival) = rx_path.poll(&clock);
                (0..frames).map(arrival).for_each(|arrival| inbox.offer(arrival.port, arrival.bytes));
                if frames == 0 {
                    break;
                }
            }
        }
        for tx_path in &mut tx_paths {
            while tx_path.answer() {}
        }
    }
}

impl PortQueues {
    /// Does work that needs no queue and may take long. If there are taps, another thread serves the queues meanwhile.
    pub fn serve_taps_during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let Some(taps) = &self.taps else { return work() };
        let inbox = &*taps.inbox;
        let tx_paths = self.tx_paths.iter_mut().flatten().collect();
        let rx_paths = self.rx_paths.iter_mut().flatten().collect();
        thread::scope(|scope| {
            let (_working, stop) = mpsc::channel();
            scope.spawn(move || serve_until(&stop, inbox, tx_paths, rx_paths));
            work()
        })
    }
}
