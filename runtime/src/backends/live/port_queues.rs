//! The transmit and receive queues of every port. Through them a port acts as a host on its link: it answers ARP and
//! neighbour solicitations at all times, and asks for the MAC of its gateway.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use trafspec_ir::program::PortId;
use trafspec_ir::units::Nanos;

use super::clock::Clock;
use super::drivers::device::{QueuePair, Receive, Transmit};
use super::gateways::GatewayMacs;
use super::taps::Taps;
use crate::analyser::Arrival;
use crate::backends::neighbour::{Message, Neighbour};

/// Answers that may wait for the sender. Beyond this they are dropped, and the neighbour asks again.
const WAITING_ANSWERS: usize = 4096;
/// Enough bursts to empty any ring, and few enough to end on a port that never falls silent.
pub(super) const DRAIN_POLLS: usize = 1024;
const IDLE_SLEEP: Duration = Duration::from_millis(1);

/// A transmit queue.
pub(super) struct TxPath {
    pub port: PortId,
    pub transmit: Box<dyn Transmit>,
    /// This is set for a trial in which the gateway's MAC must be chosen for each frame.
    pub gateway_macs: Option<GatewayMacs>,
    /// How many frames of ARP, of neighbour discovery and of the port's tap the driver has taken in this trial.
    pub neighbour_frames: u64,
    /// The answers to neighbours that wait to be sent. Only a port's first queue sends them.
    answers: Option<Receiver<Vec<u8>>>,
    /// The frames of the port's tap that wait to be sent, likewise.
    pub from_tap: Option<Receiver<Vec<u8>>>,
    /// How many of those the driver would not take.
    pub unsent_tap_frames: u64,
}

impl TxPath {
    /// Sends an answer or a frame of the tap, if one waits. One that cannot be sent is dropped, as on any link.
    #[inline]
    pub fn answer(&mut self) -> bool {
        // This is called often, in a trial and outside one, even when nothing more is to be sent.
        self.transmit.flush();
        if let Some(frame) = self.answers.as_ref().and_then(|answers| answers.try_recv().ok()) {
            self.send(&frame);
            return true;
        }
        let Some(frame) = self.from_tap.as_ref().and_then(|frames| frames.try_recv().ok()) else { return false };
        let before = self.neighbour_frames;
        self.send(&frame);
        self.unsent_tap_frames += u64::from(self.neighbour_frames == before);
        true
    }

    fn send(&mut self, frame: &[u8]) {
        if let Some(buffer) = self.transmit.buffers().first_mut().and_then(|buffer| buffer.get_mut(..frame.len())) {
            buffer.copy_from_slice(frame);
            self.neighbour_frames += self.transmit.send(&[frame.len() as u16]).unwrap_or(0) as u64;
        }
    }
}

/// A receive queue.
pub(super) struct RxPath {
    port: PortId,
    pub queue: u16,
    pub is_only_queue: bool,
    receive: Box<dyn Receive>,
    neighbour: Neighbour,
    answers: SyncSender<Vec<u8>>,
}

impl RxPath {
    /// Takes a burst of frames. Returns how many there are, and gives each by its number.
    #[inline]
    pub fn poll<'a>(&'a mut self, clock: &'a Clock) -> (usize, impl Fn(usize) -> Arrival<'a>) {
        let (port, arrivals) = (self.port, self.receive.receive());
        // Read after the poll, so that no frame seems to arrive before it left.
        let polled = if arrivals.stamps.len() < arrivals.frames.len() { clock.now() } else { Nanos(0) };
        for message in arrivals.frames.iter().filter_map(|frame| Message::read(frame)) {
            if let Some(answer) = self.neighbour.answer(message) {
                let _ = self.answers.try_send(answer);
            }
        }
        let count = arrivals.frames.len();
        let arrival = move |at: usize| {
            let (time, checksum_pending) = match arrivals.stamps.get(at) {
                Some(stamp) => (clock.of_stamp(stamp.time_of_day), stamp.checksum_pending),
                None => (polled, false),
            };
            Arrival { port, bytes: &arrivals.frames[at], time, checksum_pending }
        };
        (count, arrival)
    }
}

/// Every queue, by `PortId` and then by number.
#[derive(Default)]
pub(super) struct PortQueues {
    pub tx_paths: Vec<Vec<TxPath>>,
    pub rx_paths: Vec<Vec<RxPath>>,
    pub taps: Option<Taps>,
}

impl PortQueues {
    pub fn add(&mut self, queues: Vec<QueuePair>, receive_only: Vec<Box<dyn Receive>>, neighbour: &Neighbour) {
        let port = PortId(self.tx_paths.len());
        let (transmits, mut receives): (Vec<_>, Vec<_>) = queues.into_iter().unzip();
        receives.extend(receive_only);
        let is_only_queue = receives.len() == 1;
        let (sender, receiver) = sync_channel(WAITING_ANSWERS);
        let mut receiver = Some(receiver);
        let tx_path = |transmit| TxPath {
            port,
            transmit,
            gateway_macs: None,
            neighbour_frames: 0,
            answers: receiver.take(),
            from_tap: None,
            unsent_tap_frames: 0,
        };
        let rx_path = |(queue, receive)| RxPath {
            port,
            queue,
            is_only_queue,
            receive,
            neighbour: neighbour.clone(),
            answers: sender.clone(),
        };
        let tx_paths = transmits.into_iter().map(tx_path).collect();
        let rx_paths = (0..).zip(receives).map(rx_path).collect();
        self.tx_paths.push(tx_paths);
        self.rx_paths.push(rx_paths);
    }

    /// Empties every port and answers its questions, outside a trial.
    pub fn serve(&mut self, clock: &Clock, mut hear: impl FnMut(PortId, &[u8])) {
        for rx_path in self.rx_paths.iter_mut().flatten() {
            for _ in 0..DRAIN_POLLS {
                let port = rx_path.port;
                let (frames, arrival) = rx_path.poll(clock);
                (0..frames).for_each(|at| hear(port, arrival(at).bytes));
                if let Some(taps) = &self.taps {
                    (0..frames).for_each(|at| taps.inbox.offer(port, arrival(at).bytes));
                }
                while self.tx_paths[port.0][0].answer() {}
                if frames == 0 {
                    break;
                }
            }
        }
    }

    /// Asks once, with these VLAN tags, who has an address.
    pub fn request_mac(&mut self, port: PortId, tags: &[u8], address: IpAddr) {
        self.tx_paths[port.0][0].send(&self.rx_paths[port.0][0].neighbour.ask(tags, address));
    }
}

/// A thread that answers ARP and neighbour solicitations between trials.
pub(super) struct IdleResponder {
    wanted: Arc<AtomicBool>,
    thread: Option<JoinHandle<PortQueues>>,
}

impl IdleResponder {
    pub fn start(mut port_queues: PortQueues) -> Self {
        let wanted = Arc::new(AtomicBool::new(false));
        let flag = wanted.clone();
        let thread = thread::spawn(move || {
            let clock = Clock::starting_now();
            while !flag.load(Relaxed) {
                port_queues.serve(&clock, |_, _| {});
                thread::sleep(IDLE_SLEEP);
            }
            port_queues
        });
        Self { wanted, thread: Some(thread) }
    }

    /// Stops answering while `work` uses the queues, and resumes afterwards.
    pub fn pause<T>(&mut self, work: impl FnOnce(&mut PortQueues) -> T) -> T {
        let mut port_queues = self.finish().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let result = work(&mut port_queues);
        *self = Self::start(port_queues);
        result
    }

    fn finish(&mut self) -> thread::Result<PortQueues> {
        self.wanted.store(true, Relaxed);
        self.thread.take().map_or(Ok(PortQueues::default()), JoinHandle::join)
    }
}

impl Drop for IdleResponder {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
