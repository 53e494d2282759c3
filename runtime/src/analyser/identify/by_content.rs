//! Recognises frames that have no signature, by building what was sent and comparing fingerprints.
//!
//! Several frames may be identical, as in the loops of a replay. Order and time tell those apart.

use std::collections::VecDeque;

use foldhash::HashSet;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use trafspec_ir::frames::{FrameBuilder, SLACK, SentFrame};
use trafspec_ir::program::Layer;
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::{MAX_FRAME, Protocol};

use super::fingerprint::{EXACT, Fingerprint, ROUTED, hash_of_addresses, hashes_of_ends};
use super::sent_frames::{NEVER, Sent, SentFrames};
use crate::analyser::count::tracker::Tracker;
use crate::analyser::{Arrival, Identity, SendTime};

/// This many of the most recent frames are remembered.
const REMEMBERED: usize = 1 << 18;
/// Ports take turns to write the send log, so an earlier frame may stand behind this many later ones.
const LOG_DISORDER: usize = 256;
/// A damaged frame is looked for this far either side of the next that should arrive.
const NEARBY: u64 = 64;

pub(crate) struct ContentMatcher {
    /// There is an entry for each of the trial's streams, which is `None` unless the stream is known by its content.
    streams: Vec<Option<Box<UnsignedStream>>>,
    replays: Vec<StreamId>,
    is_needed: bool,
    /// No two streams can differ only in a UDP checksum, so a frame is still known if a device sets that to 0.
    may_restore_checksums: bool,
    /// These frames have been logged, but not yet built.
    pending: VecDeque<SentFrame>,
    /// These are the send times of the frames that have been built, and left after the last arrival.
    built_ahead: VecDeque<Nanos>,
    /// This is the stream of each remembered frame, oldest first.
    remembered: VecDeque<StreamId>,
    /// For each kind of key, this finds every stream's latest frame with a given key.
    latest: [HashTable<Latest>; 2],
    buffer: Vec<u8>,
}

struct UnsignedStream {
    builder: FrameBuilder,
    sent: SentFrames,
    /// These are the hashes of the addresses of its frames. They are gathered only when an unknown frame arrives.
    addresses: HashSet<u64>,
    /// The addresses of the frames before this one have been gathered.
    gathered_until: u64,
}

/// A stream's latest frame with one key.
#[derive(Clone, Copy, PartialEq)]
struct Latest {
    key: u64,
    stream: StreamId,
    index: u64,
}

fn is_known_by_content(stream: &Stream) -> bool {
    !stream.signed && !stream.is_empty_tcp() && stream.answer.is_none()
}

fn may_send_wrong_checksums(stream: &Stream) -> bool {
    // A header of the user's may be a UDP header that is written out byte by byte.
    let may_be_wrong = |layer: &Layer| layer.protocol().is_none() || layer.get("checksum").is_some();
    let ends_in_ip = stream.packet.layers.last().and_then(Layer::protocol).is_some_and(Protocol::is_ip);
    stream.replay.is_some() || ends_in_ip || stream.packet.layers.iter().any(may_be_wrong)
}

impl ContentMatcher {
    pub fn new(trial: &Trial) -> Self {
        let mut streams = Vec::new();
        let mut frames = 0u64;
        for (id, stream) in trial.numbered() {
            if !is_known_by_content(stream) {
                streams.push(None);
                continue;
            }
            let builder = FrameBuilder::new(id, stream);
            streams.push(Some(Box::new(UnsignedStream {
                builder,
                sent: SentFrames::default(),
                addresses: HashSet::default(),
                gathered_until: 0,
            })));
            frames = frames.saturating_add(stream.count);
        }
        let unsigned = || trial.streams.iter().filter(|stream| is_known_by_content(stream));
        let may_restore_checksums = unsigned().count() == 1 || !unsigned().any(may_send_wrong_checksums);
        // A table that is over half full grows as keys come and go, so it starts at its final size.
        let capacity = 2 * frames.min(REMEMBERED as u64) as usize;
        Self {
            streams,
            replays: trial.numbered().filter(|(_, stream)| stream.replay.is_some()).map(|(id, _)| id).collect(),
            is_needed: frames > 0,
            may_restore_checksums,
            pending: VecDeque::new(),
            built_ahead: VecDeque::new(),
            remembered: VecDeque::new(),
            latest: [HashTable::with_capacity(capacity), HashTable::with_capacity(capacity)],
            buffer: vec![0; MAX_FRAME + SLACK],
        }
    }

    /// Takes an entry of the send log.
    pub fn note_sent(&mut self, sent: SentFrame) {
        // While only other frames arrive, nothing else empties this queue.
        if self.pending.len() == 4 * REMEMBERED {
            self.pending.pop_front();
        }
        self.pending.push_back(sent);
    }

    /// Builds and remembers the frames that had left by this time, and a few more.
    fn catch_up(&mut self, time: Nanos) {
        loop {
            while self.built_ahead.front().is_some_and(|&at| at <= time) {
                self.built_ahead.pop_front();
            }
            if self.built_ahead.len() >= LOG_DISORDER {
                return;
            }
            let Some(sent) = self.pending.pop_front() else { return };
            self.built_ahead.push_back(sent.at);
            self.remember(sent);
        }
    }

    fn remember(&mut self, SentFrame { stream, index, at }: SentFrame) {
        if self.remembered.len() == REMEMBERED {
            self.forget_oldest();
        }
        let Some(unsigned) = &mut self.streams[stream.index()] else { return };
        if unsigned.sent.frames.back().is_some_and(|last| last.index >= index) {
            return;
        }
        let len = unsigned.builder.len(index);
        unsigned.builder.write(index, len, Stamp::new(TrialTag::default(), 0), &mut self.buffer);
        let (fingerprint, _) = Fingerprint::of(&self.buffer[..len], false);

        // The frame becomes the latest with each of its keys, and is linked to the one that it replaces.
        let mut previous_identical = [index; 2];
        for kind in [EXACT, ROUTED] {
            let key = fingerprint.keys[kind];
            let is_identical = |latest: &Latest| latest.key == key && latest.stream == stream;
            match self.latest[kind].entry(key, is_identical, |latest| latest.key) {
                Entry::Vacant(entry) => {
                    entry.insert(Latest { key, stream, index });
                }
                Entry::Occupied(mut entry) => {
                    previous_identical[kind] = std::mem::replace(&mut entry.get_mut().index, index);
                    if let Some(previous) = unsigned.sent.get_mut(previous_identical[kind]) {
                        previous.next_identical_at[kind] = at;
                    }
                }
            }
        }
        let sent = Sent { index, at, fingerprint, previous_identical, next_identical_at: [NEVER; 2] };
        unsigned.sent.frames.push_back(sent);
        self.remembered.push_back(stream);
    }

    fn forget_oldest(&mut self) {
        let Some(stream) = self.remembered.pop_front() else { return };
        let Some(unsigned) = &mut self.streams[stream.index()] else { return };
        let Some(oldest) = unsigned.sent.frames.pop_front() else { return };
        for kind in [EXACT, ROUTED] {
            // A key that a later frame shares stays in the table.
            if oldest.next_identical_at[kind] != NEVER {
                continue;
            }
            let forgotten = Latest { key: oldest.fingerprint.keys[kind], stream, index: oldest.index };
            if let Ok(entry) = self.latest[kind].find_entry(forgotten.key, |latest| *latest == forgotten) {
                entry.remove();
            }
        }
    }

    /// Identifies a frame by all its bytes, or else by those that a router leaves alone, or else as a damaged one.
    pub fn identify(&mut self, arrival: Arrival<'_>, trackers: &mut [Tracker<'_>]) -> Option<(StreamId, Identity)> {
        if !self.is_needed {
            return None;
        }
        self.catch_up(arrival.time);
        let (fingerprint, routed_end) = Fingerprint::of(arrival.bytes, arrival.checksum_pending);
        if let Some(found) = self.identify_by_keys(&fingerprint, routed_end, arrival, trackers) {
            return Some(found);
        }
        if self.may_restore_checksums
            && let Some(restored) = fingerprint.with_udp_checksum(arrival.bytes)
            && let Some(found) = self.identify_by_keys(&restored, routed_end, arrival, trackers)
        {
            return Some(found);
        }
        let (stream, sent) = self.damaged_replay(fingerprint.headers?, arrival, trackers)?;
        let left = SendTime::Logged(sent.at);
        Some((
            stream,
            Identity { index: sent.index, left, end: routed_end, is_damaged: true, content: fingerprint.keys[ROUTED] },
        ))
    }

    /// `routed_end` is where the part of the frame that a router leaves alone ends.
    #[inline(always)]
    fn identify_by_keys(
        &mut self,
        fingerprint: &Fingerprint,
        routed_end: usize,
        arrival: Arrival<'_>,
        trackers: &mut [Tracker<'_>],
    ) -> Option<(StreamId, Identity)> {
        for kind in [EXACT, ROUTED] {
            let key = fingerprint.keys[kind];
            let Some((stream, sent)) = self.best_match(kind, key, arrival, trackers) else { continue };
            self.mark_lookalikes(kind, key, arrival, trackers);
            if trackers[stream.index()].expects(arrival.port) {
                // The frame is taken for this stream's because of its port, so it cannot show that the port is right.
                for rival in self.latest_with(kind, key) {
                    if !trackers[rival.stream.index()].may_claim(arrival.port)
                        && let Some(unsigned) = &self.streams[rival.stream.index()]
                        && let Some(twin) = unsigned.sent.get(rival.index)
                        && !fingerprint.is_marked_as(&sent.fingerprint, &twin.fingerprint)
                    {
                        trackers[stream.index()].may_be_swapped = true;
                        trackers[rival.stream.index()].may_be_swapped = true;
                    }
                }
            }
            if sent.next_identical_at[kind] <= arrival.time {
                let tracker = &mut trackers[stream.index()];
                tracker.ambiguous = true;
                tracker.was_ever_ambiguous = true;
            }
            if !fingerprint.has_dscp_of(&sent.fingerprint) {
                let has_twin =
                    sent.next_identical_at[kind] <= arrival.time || sent.previous_identical[kind] != sent.index;
                trackers[stream.index()].may_be_other_class |= has_twin;
            }
            // What seems to be a duplicate may be the same frame of an earlier loop, overtaken by this loop's.
            let tracker = &mut trackers[stream.index()];
            if !tracker.awaits(sent.index, arrival.port)
                && let Some(unsigned) = &self.streams[stream.index()]
                && unsigned.sent.may_be_earlier_twin(sent, kind, arrival, tracker)
            {
                tracker.ambiguous = true;
                tracker.was_ever_ambiguous = true;
            }
            let identity = Identity {
                index: sent.index,
                left: SendTime::Logged(sent.at),
                end: if kind == EXACT {
                    arrival.bytes.len()
                } else {
                    routed_end - fingerprint.padding_beyond(&sent.fingerprint)
                },
                is_damaged: fingerprint.is_damaged_form_of(&sent.fingerprint),
                content: fingerprint.keys[ROUTED],
            };
            if let Some(unsigned) = &mut self.streams[stream.index()] {
                unsigned.sent.last_arrival = Some((identity.index, arrival.time));
            }
            return Some((stream, identity));
        }
        None
    }

    /// Returns whether a stream has lately sent a frame with these IP addresses or, if it was not IP, these MACs.
    pub fn has_sent_between(&mut self, stream: StreamId, addresses: &[u8]) -> bool {
        self.addresses_of(stream).is_some_and(|sent| sent.contains(&hash_of_addresses(addresses)))
    }

    /// Returns whether a stream has lately sent a packet from the first of these IP addresses, or to the second.
    pub fn has_sent_from_or_to(&mut self, stream: StreamId, addresses: &[u8]) -> bool {
        self.addresses_of(stream).is_some_and(|sent| hashes_of_ends(addresses).iter().any(|end| sent.contains(end)))
    }

    fn addresses_of(&mut self, stream: StreamId) -> Option<&HashSet<u64>> {
        let unsigned = self.streams[stream.index()].as_mut()?;
        // Each frame adds up to three hashes.
        if unsigned.addresses.len() > 6 * REMEMBERED {
            unsigned.addresses.clear();
            unsigned.gathered_until = 0;
        }
        let gathered_until = unsigned.gathered_until;
        for sent in unsigned.sent.frames.iter().rev().take_while(|sent| sent.index >= gathered_until) {
            unsigned.addresses.insert(sent.fingerprint.addresses);
            unsigned.addresses.extend(sent.fingerprint.ends);
            unsigned.gathered_until = unsigned.gathered_until.max(sent.index + 1);
        }
        Some(&unsigned.addresses)
    }

    /// Returns the latest frame with this key of each stream that has sent one.
    fn latest_with(&self, kind: usize, key: u64) -> impl Iterator<Item = &Latest> {
        self.latest[kind].iter_hash(key).filter(move |latest| latest.key == key)
    }

    /// Returns the frame with this key that the arrival is most likely to be, among all streams.
    fn best_match(
        &self,
        kind: usize,
        key: u64,
        arrival: Arrival<'_>,
        trackers: &[Tracker<'_>],
    ) -> Option<(StreamId, &Sent)> {
        let candidates = self.latest_with(kind, key).filter_map(|latest| {
            let unsigned = self.streams[latest.stream.index()].as_ref()?;
            let sent = unsigned.sent.choose(latest.index, kind, arrival, &trackers[latest.stream.index()])?;
            Some((latest.stream, sent))
        });
        candidates.min_by_key(|&(stream, sent)| {
            let tracker = &trackers[stream.index()];
            let has_left = sent.at <= arrival.time;
            let is_awaited = tracker.awaits(sent.index, arrival.port);
            let is_expected = tracker.expects(arrival.port);
            // Each of these matters more than the next, and `false` sorts first.
            (!has_left, !is_awaited, !is_expected, sent.at, stream)
        })
    }

    /// Marks the streams that sent a frame with this key, if more than one of them could claim the arrival.
    fn mark_lookalikes(&self, kind: usize, key: u64, arrival: Arrival<'_>, trackers: &mut [Tracker<'_>]) {
        let claims = self.latest_with(kind, key).filter(|sent| trackers[sent.stream.index()].may_claim(arrival.port));
        if claims.count() < 2 {
            return;
        }
        for latest in self.latest_with(kind, key) {
            let tracker = &mut trackers[latest.stream.index()];
            tracker.has_lookalike |= tracker.may_claim(arrival.port);
        }
    }

    /// Returns the replayed frame that has these headers and should be arriving about now.
    fn damaged_replay(
        &self,
        headers: u64,
        arrival: Arrival<'_>,
        trackers: &[Tracker<'_>],
    ) -> Option<(StreamId, &Sent)> {
        for &stream in &self.replays {
            let Some(unsigned) = &self.streams[stream.index()] else { continue };
            let tracker = &trackers[stream.index()];
            let (next, _) = tracker.progress(arrival.port);
            let nearby = (next..next + NEARBY).chain(next.saturating_sub(NEARBY)..next);
            // After a long loss the frame is not near `next`, but among the last that were sent.
            let newest = unsigned.sent.frames.iter().rev().take(NEARBY as usize);
            for sent in nearby.filter_map(|index| unsigned.sent.get(index)).chain(newest) {
                if sent.fingerprint.headers == Some(headers) && tracker.awaits(sent.index, arrival.port) {
                    return Some((stream, sent));
                }
            }
        }
        None
    }
}
