//! Recognises frames that have no signature, by building what was sent and comparing hashes.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use trafspec_ir::{Departed, FrameBuilder, PortId, StreamId, Trial};
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::{Protocol, dissect};

use super::Arrival;
use super::tracker::{Identity, Left, Tracker};

/// How many of the most recent frames are remembered.
const REMEMBERED: usize = 1 << 18;

pub(super) struct Matcher {
    builders: HashMap<StreamId, (FrameBuilder, Vec<PortId>)>,
    hasher: RandomState,
    /// Logged, but not yet built.
    pending: VecDeque<Departed>,
    /// Each frame under both its hashes, oldest first.
    remembered: VecDeque<([u64; 2], Departed)>,
    latest: HashMap<u64, Departed>,
    awaited: HashMap<(u64, PortId), VecDeque<Departed>>,
}

impl Matcher {
    pub fn new(trial: &Trial) -> Self {
        let unsigned = trial.numbered().filter(|(_, stream)| !stream.signed && !stream.is_bare());
        Self {
            builders: unsigned.map(|(id, s)| (id, (FrameBuilder::new(id, s), s.to.ports().to_vec()))).collect(),
            hasher: RandomState::new(),
            pending: VecDeque::new(),
            remembered: VecDeque::new(),
            latest: HashMap::new(),
            awaited: HashMap::new(),
        }
    }

    pub fn departed(&mut self, frames: impl Iterator<Item = Departed>) {
        self.pending.extend(frames);
        // While only other frames arrive, nothing is taken from here.
        self.pending.drain(..self.pending.len().saturating_sub(4 * REMEMBERED));
    }

    /// Hashes of the whole frame and of what a router leaves alone, and where the latter ends.
    fn hashes(&self, frame: &[u8]) -> ([u64; 2], usize) {
        let exact = self.hasher.hash_one(frame);
        let inner = dissect::headers(frame).fold(None, |inner: Option<dissect::Found>, found| match found.protocol {
            Protocol::Eth | Protocol::Vlan | Protocol::Mpls | Protocol::Ipv4 | Protocol::Ipv6 => Some(found),
            _ => inner,
        });
        let Some(inner) = inner else { return ([exact; 2], frame.len()) };
        let end = inner.declared_end.map_or(frame.len(), |end| end.clamp(inner.end(), frame.len()));
        let (header, mut content) = (&frame[inner.start..inner.end()], &frame[inner.end()..end]);
        let marks = match inner.protocol {
            Protocol::Ipv4 => &header[4..8],
            Protocol::Ipv6 => &header[40..],
            _ => {
                // Without a length, padding cannot be told from content.
                content = &content[..content.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
                &header[header.len() - 2..]
            }
        };
        ([exact, self.hasher.hash_one((&header[inner.protocol.addresses()], marks, content))], end)
    }

    fn remember(&mut self, departed: Departed) {
        let Some((builder, ports)) = self.builders.get(&departed.stream) else { return };
        let (hashes, _) = self.hashes(&builder.frame(departed.index, Stamp::new(TrialTag::default(), 0)));
        for hash in hashes {
            self.latest.insert(hash, departed);
            ports.iter().for_each(|&port| self.awaited.entry((hash, port)).or_default().push_back(departed));
        }
        self.remembered.push_back((hashes, departed));
        if self.remembered.len() > REMEMBERED {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        let Some((hashes, oldest)) = self.remembered.pop_front() else { return };
        for hash in hashes {
            if self.latest.get(&hash) == Some(&oldest) {
                self.latest.remove(&hash);
            }
            for &port in &self.builders[&oldest.stream].1 {
                if let Some(queue) = self.awaited.get_mut(&(hash, port)) {
                    queue.pop_front_if(|front| *front == oldest);
                    if queue.is_empty() {
                        self.awaited.remove(&(hash, port));
                    }
                }
            }
        }
    }

    /// Of several frames with the same bytes, an arrival is taken for the oldest that is still awaited.
    pub fn identify(&mut self, arrival: Arrival<'_>, trackers: &mut [Tracker<'_>]) -> Option<(StreamId, Identity)> {
        if self.builders.is_empty() {
            return None;
        }
        let (hashes, routed_end) = self.hashes(arrival.bytes);
        self.catch_up(arrival);
        let hash = hashes.into_iter().find(|hash| self.latest.contains_key(hash))?;
        let oldest = self.awaited.get_mut(&(hash, arrival.port)).and_then(|queue| {
            while queue.pop_front_if(|sent| !trackers[sent.stream.index()].awaits(sent.index, arrival.port)).is_some() {
            }
            let oldest = *queue.front().filter(|sent| sent.at <= arrival.time)?;
            trackers[oldest.stream.index()].ambiguous |= queue.get(1).is_some_and(|twin| twin.at <= arrival.time);
            Some(oldest)
        });
        let sent = oldest.unwrap_or(self.latest[&hash]);
        let end = if hash == hashes[0] { arrival.bytes.len() } else { routed_end };
        Some((sent.stream, Identity { index: sent.index, left: Left::Logged(sent.at), end }))
    }

    /// Remembers the frames that had left when this one arrived.
    fn catch_up(&mut self, arrival: Arrival<'_>) {
        // Ports take turns to log, so an earlier departure may stand behind a few later ones.
        const DISORDER: usize = 256;
        while let Some(at) = self.pending.iter().take(DISORDER).position(|sent| sent.at <= arrival.time) {
            self.pending.remove(at).into_iter().for_each(|departed| self.remember(departed));
        }
    }
}
