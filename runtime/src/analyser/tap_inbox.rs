//! Takes the frames that may be meant for a port's tap off the threads that receive them.
//!
//! Nothing here waits, locks or grows, so a flood at a tap holds up no receiver.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use foldhash::fast::RandomState;
use trafspec_ir::program::PortId;
use trafspec_ir::trial::Trial;
use trafspec_wire::Protocol;
use trafspec_wire::signature::{Signature, TrialTag};

use super::salvage::packet::{Packet, UnknownFrame};
use super::{Analyser, Arrival};

/// This many frames may wait for each tap.
const WAITING_FRAMES: usize = 1024;
const CONVERSATION_SLOTS: usize = 1 << 16;
const TAGS: usize = 1 << 10;

#[derive(PartialEq)]
enum Echo {
    Request,
    Reply,
}

fn echo_of(packet: &Packet<'_>) -> Option<Echo> {
    let [kind, _] = packet.ports?;
    match (packet.transport?, kind) {
        (Protocol::Icmp, 8) | (Protocol::Icmpv6, 128) => Some(Echo::Request),
        (Protocol::Icmp, 0) | (Protocol::Icmpv6, 129) => Some(Echo::Reply),
        _ => None,
    }
}

struct Queue {
    frames: SyncSender<Vec<u8>>,
    dropped: AtomicU64,
}

/// What the receivers share with the thread that serves the taps of a run.
pub(crate) struct TapInbox {
    /// There is an entry for each port, which is `None` unless the port has a tap.
    queues: Vec<Option<Queue>>,
    /// By trial tag, this is the number of streams that have been sent under it.
    streams_by_tag: Vec<AtomicU32>,
    /// These are the hashes of the conversations in which a tap has spoken. A newer one may take an older one's slot.
    conversations: Vec<AtomicU64>,
    hasher: RandomState,
}

impl TapInbox {
    /// Also returns the other end of each port's queue.
    pub fn new(has_tap: impl Iterator<Item = bool>) -> (Self, Vec<Option<Receiver<Vec<u8>>>>) {
        let queue = |has_tap: bool| {
            let ends = has_tap.then(|| sync_channel(WAITING_FRAMES));
            ends.map(|(frames, receiver)| (Queue { frames, dropped: AtomicU64::new(0) }, receiver)).unzip()
        };
        let (queues, receivers) = has_tap.map(queue).unzip();
        let inbox = Self {
            queues,
            streams_by_tag: (0..TAGS).map(|_| AtomicU32::new(0)).collect(),
            conversations: (0..CONVERSATION_SLOTS).map(|_| AtomicU64::new(0)).collect(),
            hasher: RandomState::default(),
        };
        (inbox, receivers)
    }

    /// Queues an arrival for its port's tap, or drops it if the queue is full.
    pub fn offer(&self, port: PortId, frame: &[u8]) {
        let Some(queue) = &self.queues[port.0] else { return };
        // What is left of an earlier trial may come at line rate, and must not fill the queue.
        if Signature::at_end(frame).is_some_and(|signature| self.is_of_this_run(signature)) {
            return;
        }
        if queue.frames.try_send(frame.to_vec()).is_err() {
            queue.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Returns how many frames found the port's queue full since the last call.
    pub fn take_dropped(&self, port: PortId) -> u64 {
        self.queues[port.0].as_ref().map_or(0, |queue| queue.dropped.swap(0, Relaxed))
    }

    pub(super) fn note_trial(&self, trial: &Trial, tag: TrialTag) {
        self.streams_by_tag[usize::from(tag.number())].fetch_max(trial.streams.len() as u32, Relaxed);
    }

    pub(super) fn is_of_this_run(&self, signature: Signature) -> bool {
        u32::from(signature.stream) < self.streams_by_tag[usize::from(signature.trial.number())].load(Relaxed)
    }

    /// Notes the conversation of a frame that a tap is sending.
    pub(super) fn note_conversation(&self, frame: &UnknownFrame<'_>) {
        // A kernel also refuses what was never meant for it.
        let is_reset = frame.packets.iter().any(|packet| packet.is_reset);
        let is_echo_reply = frame.packets.last().is_some_and(|packet| echo_of(packet) == Some(Echo::Reply));
        if !is_reset
            && !is_echo_reply
            && let Some((slot, hash)) = self.conversation(frame)
        {
            slot.store(hash, Relaxed);
        }
    }

    /// Returns whether a tap has sent a packet between the same addresses and ports, in either direction.
    pub(super) fn is_in_conversation(&self, frame: &UnknownFrame<'_>) -> bool {
        let is_ping = frame.packets.last().is_some_and(|packet| echo_of(packet) == Some(Echo::Request));
        !is_ping && self.conversation(frame).is_some_and(|(slot, hash)| slot.load(Relaxed) == hash)
    }

    /// The innermost packet decides, because a tap's tunnel may carry test traffic too.
    fn conversation(&self, frame: &UnknownFrame<'_>) -> Option<(&AtomicU64, u64)> {
        if frame.is_icmp_error || frame.is_mangled {
            return None;
        }
        let packet = frame.packets.iter().rfind(|packet| !packet.is_in_unknown_header)?;
        let has_ports = matches!(packet.transport, Some(Protocol::Tcp | Protocol::Udp));
        let ports = if has_ports { packet.ports? } else { [0; 2] };
        let (source, destination) = packet.addresses.split_at(packet.addresses.len() / 2);
        let mut ends = [(source, ports[0]), (destination, ports[1])];
        ends.sort_unstable();
        // Pings have no ports, but a reply repeats the data of its request.
        let echoed = echo_of(packet).map(|_| packet.payload);
        let hash = self.hasher.hash_one((ends, packet.transport, echoed));
        Some((&self.conversations[hash as usize % CONVERSATION_SLOTS], hash))
    }
}

impl Analyser<'_> {
    /// From now on, frames that do not have the headers of this trial's streams are offered to the taps.
    pub(crate) fn pass_foreign_frames_to(&mut self, inbox: Arc<TapInbox>) {
        self.tap_inbox = Some(inbox);
    }

    /// Offers a frame to its port's tap. Returns whether it belongs to a tap's own conversation, so that a faint
    /// resemblance to a stream is no reason for doubt.
    pub(super) fn offer_to_tap(&self, arrival: Arrival<'_>, frame: &UnknownFrame<'_>) -> bool {
        let Some(inbox) = &self.tap_inbox else { return false };
        inbox.offer(arrival.port, arrival.bytes);
        inbox.is_in_conversation(frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taps_ping_makes_only_its_own_reply_a_conversation() {
        let ping = |kind: u8, data: u8, [source, destination]: [u8; 2]| {
            let mut ip = [0x45, 0, 0, 29, 0, 0, 0, 0, 64, 1, 0, 0, 10, 0, 0, source, 10, 0, 0, destination];
            let checksum = !trafspec_wire::checksum::sum(&ip);
            ip[10..12].copy_from_slice(&checksum.to_be_bytes());
            [&[2; 12][..], &[8, 0], &ip, &[kind, 0, 0, 0, 0, 1, 0, 1, data]].concat()
        };
        fn read(bytes: &[u8]) -> UnknownFrame<'_> {
            let arrival = Arrival { port: PortId(0), bytes, time: Default::default(), checksum_pending: true };
            UnknownFrame::read(arrival, false)
        }
        let (inbox, _) = TapInbox::new([true].into_iter());
        inbox.note_conversation(&read(&ping(8, 7, [2, 1])));
        let arrivals = [ping(0, 7, [1, 2]), ping(0, 9, [1, 2]), ping(8, 7, [1, 2])];
        assert_eq!(arrivals.map(|bytes| inbox.is_in_conversation(&read(&bytes))), [true, false, false]);
    }

    #[test]
    fn a_flood_is_dropped_and_counted_once_the_queue_is_full() {
        let (inbox, queues) = TapInbox::new([false, true].into_iter());
        for _ in 0..WAITING_FRAMES + 7 {
            inbox.offer(PortId(0), &[0; 60]);
            inbox.offer(PortId(1), &[0; 60]);
        }
        assert_eq!(queues[1].as_ref().unwrap().try_iter().count(), WAITING_FRAMES);
        assert_eq!([0, 1, 1].map(|port| inbox.take_dropped(PortId(port))), [0, 7, 0]);
    }
}
