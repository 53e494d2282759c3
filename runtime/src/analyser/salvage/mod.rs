//! Finds frames of ours among those that could not be identified: cut, fragmented or damaged ones.
//!
//! Such a frame has arrived, and a criterion about leaks must see it. It counts as corrupted at a destination of its
//! stream, and as misdirected anywhere else. A frame that only may be ours counts as foreign, and is kept among the
//! trial's uncertainties, so that no verdict which it could overturn stands.

pub(super) mod fragments;
mod messages;
pub(super) mod packet;
pub(super) mod pattern;
mod replies;
mod suspects;
mod tunnel;

use foldhash::{HashMap, HashMapExt};
use trafspec_ir::program::PortId;
use trafspec_ir::trial::{StreamId, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::Signature;

use self::fragments::{Datagram, Reassembler};
use self::packet::UnknownFrame;
use self::pattern::{Evidence, StreamPattern};
use self::suspects::Suspects;
use super::identify::by_signature::signatures;
use super::{Analyser, Arrival, Flawed};
use crate::results::{DeviceMessages, Doubt, Uncertainty};

/// With more different uncertainties than this, further ones are about every stream, which bounds their memory.
const MOST_UNCERTAINTIES: usize = 1024;

pub(super) struct Salvager {
    /// There is an entry for each stream. A replay has no pattern, because its headers are not in the spec.
    patterns: Vec<Option<StreamPattern>>,
    /// These streams have `to = none` and no `answer`.
    denied: Vec<StreamId>,
    reassembler: Reassembler,
    /// This counts the frames that leave each doubt, by their port and the streams that they may belong to.
    uncertain: HashMap<(PortId, Doubt, Vec<StreamId>), u64>,
    pub messages: DeviceMessages,
    /// This is the latest time for which a frame was looked up. A reassembled frame is looked up for the same.
    pub now: Nanos,
    /// The trial's tag is not known yet, so no signature can show that a frame is another trial's.
    pub tag_is_unknown: bool,
    /// Whether a frame has been left in doubt since this was last cleared.
    pub last_was_in_doubt: bool,
}

impl Salvager {
    pub fn new(trial: &Trial) -> Self {
        let denied = trial.numbered().filter(|(_, stream)| stream.to.ports().is_empty() && stream.answer.is_none());
        Self {
            denied: denied.map(|(id, _)| id).collect(),
            patterns: trial.streams.iter().map(StreamPattern::of).collect(),
            reassembler: Reassembler::default(),
            uncertain: HashMap::new(),
            messages: DeviceMessages::default(),
            now: Nanos(0),
            tag_is_unknown: false,
            last_was_in_doubt: false,
        }
    }

    fn add_doubt(&mut self, port: PortId, doubt: Doubt, streams: Vec<StreamId>, frames: u64) {
        self.last_was_in_doubt = true;
        let mut key = (port, doubt, streams);
        if self.uncertain.len() >= MOST_UNCERTAINTIES && !self.uncertain.contains_key(&key) {
            key.2 = (0..self.patterns.len()).map(|stream| StreamId(stream as u16)).collect();
        }
        *self.uncertain.entry(key).or_default() += frames;
    }

    /// Returns the uncertainties in a fixed order, so that every run gives the same reason first.
    pub fn take_uncertainties(&mut self) -> Vec<Uncertainty> {
        let mut all: Vec<_> = self.uncertain.drain().collect();
        all.sort_unstable();
        let uncertainty = |((port, doubt, streams), frames)| Uncertainty { port: Some(port), doubt, streams, frames };
        all.into_iter().map(uncertainty).collect()
    }
}

impl Analyser<'_> {
    /// Counts a frame that was not identified, if it is ours. Returns whether it was counted.
    ///
    /// The fragments of one frame count once: when the last of them arrives, or when it is clear that it will not.
    #[inline(never)]
    pub(crate) fn salvage(&mut self, arrival: Arrival<'_>) -> bool {
        if self.answers.is_some()
            && let Some(is_ours) = self.take_non_answer(arrival)
        {
            return is_ours;
        }
        self.salvage_frame(arrival, false)
    }

    fn salvage_frame(&mut self, arrival: Arrival<'_>, was_fragmented: bool) -> bool {
        if self.salvager.reassembler.add(arrival, false) {
            self.salvage_finished_datagrams()
        } else {
            self.salvage_by_headers(arrival, was_fragmented)
        }
    }

    /// Notes a flawed frame that has been counted. If it is a fragment, the others of its frame will not count again.
    #[cold]
    pub(super) fn note_counted(&mut self, arrival: Arrival<'_>) {
        if self.salvager.reassembler.add(arrival, true) {
            // The caller may still ask what was wrong with the frame that it gave.
            let flawed = self.take_flaw();
            self.salvage_finished_datagrams();
            self.take_flaw();
            if let Some(Flawed { stream, index, flaw }) = flawed {
                self.last = (stream, index);
                self.trackers[stream.index()].flaw = Some(flaw);
            }
        }
    }

    /// Notes a frame that another analyser will count, since this one may hold other fragments of it.
    #[inline]
    pub(crate) fn note_handed_over(&mut self, arrival: Arrival<'_>) {
        if !self.salvager.reassembler.is_empty() {
            self.note_counted(arrival);
        }
    }

    /// Counts the frames of which only some fragments have arrived. Returns whether any was ours.
    pub(crate) fn salvage_remaining_fragments(&mut self) -> bool {
        let mut found_any = false;
        // A reassembled frame may itself be a fragment, which starts another datagram.
        while !self.salvager.reassembler.is_empty() {
            self.salvager.reassembler.give_up();
            found_any |= self.salvage_finished_datagrams();
        }
        found_any
    }

    /// Takes in what another analyser of the same trial could not settle, once it has seen its last frame.
    pub(crate) fn take_uncertainties_of(&mut self, other: &mut Self) {
        other.salvage_remaining_fragments();
        self.salvager.messages.merge(std::mem::take(&mut other.salvager.messages));
        for ((port, doubt, streams), frames) in other.salvager.uncertain.drain() {
            self.salvager.add_doubt(port, doubt, streams, frames);
        }
    }

    fn salvage_finished_datagrams(&mut self) -> bool {
        let mut found_any = false;
        while let Some(datagram) = self.salvager.reassembler.pop_finished() {
            found_any |= self.salvage_datagram(&datagram);
        }
        found_any
    }

    fn salvage_datagram(&mut self, datagram: &Datagram) -> bool {
        let port = datagram.port;
        let time = self.salvager.now;
        let Some(whole) = datagram.reassemble() else {
            let first = Arrival { port, bytes: datagram.first_fragment(), time, checksum_pending: false };
            return !datagram.is_counted && self.salvage_by_headers(first, true);
        };
        let arrival = Arrival { port, bytes: &whole, time, checksum_pending: false };
        if datagram.is_counted {
            self.note_counted(arrival);
            return false;
        }
        let Some((stream, identity)) = self.identify(arrival) else { return self.salvage_frame(arrival, true) };
        // The pieces of two segments with one IP identification can make up a third, with another flow's numbers.
        if self.trial.stream(stream).is_empty_tcp()
            && UnknownFrame::read(arrival, false).packets.last().is_some_and(|packet| packet.has_wrong_checksum)
        {
            return self.salvage_frame(arrival, true);
        }
        let tracker = &mut self.trackers[stream.index()];
        if tracker.is_quoted_in(&whole, identity) {
            return false;
        }
        tracker.count_corrupted(identity.index, port);
        tracker.count_fragmented(identity.index, port);
        tracker.note_damaged(None, arrival, true);
        self.last = (stream, None);
        self.note_counted(arrival);
        true
    }

    fn salvage_by_headers(&mut self, arrival: Arrival<'_>, was_fragmented: bool) -> bool {
        let frame = UnknownFrame::read(arrival, was_fragmented);
        let Suspects { evidence, streams } = self.suspects(arrival, &frame);
        if evidence <= Evidence::Weak && self.offer_to_tap(arrival, &frame) {
            return false;
        }
        if evidence != Evidence::Certain {
            self.note_foreign(arrival, &frame);
        }
        match evidence {
            Evidence::None => false,
            Evidence::Weak => {
                self.salvager.add_doubt(arrival.port, Doubt::Resembles, streams, 1);
                false
            }
            Evidence::Headers => {
                self.salvager.add_doubt(arrival.port, Doubt::SameHeaders, streams, 1);
                false
            }
            Evidence::Certain => {
                self.count_as_one_of(streams, arrival, frame.outer_dscp, was_fragmented);
                true
            }
        }
    }

    /// Counts a frame that is surely of one of these streams. If there are several, the device gets the benefit of the
    /// doubt in the count, and the doubt is kept.
    fn count_as_one_of(
        &mut self,
        streams: Vec<StreamId>,
        arrival: Arrival<'_>,
        dscp: Option<u8>,
        was_fragmented: bool,
    ) {
        let port = arrival.port;
        let expected_here = streams.iter().find(|stream| self.trackers[stream.index()].expects(port));
        let stream = *expected_here.unwrap_or(&streams[0]);
        let tracker = &mut self.trackers[stream.index()];
        let dscp = tracker.count_unnumbered(dscp, port, was_fragmented);
        tracker.note_damaged(None, arrival, was_fragmented);
        self.last = (stream, None);
        if streams.len() > 1 || tracker.has_several_classes() {
            self.salvager.add_doubt(port, Doubt::CountedAs { stream, dscp }, streams, 1);
        }
    }

    /// Returns whether a frame has a whole signature that some other trial wrote, or may have if the tag is unknown.
    fn has_other_signature(&self, bytes: &[u8]) -> bool {
        let is_others = |signature: Signature| self.salvager.tag_is_unknown || signature.trial != self.tag;
        // Other bytes pass for a signature once in 2^18 places, so one that does not end the frame needs more proof.
        let is_plausible = |signature: Signature, end: usize| {
            end == bytes.len() || self.trial.streams.get(usize::from(signature.stream)).is_some_and(|it| it.signed)
        };
        signatures(bytes).any(|(signature, end)| is_others(signature) && is_plausible(signature, end))
    }
}
