//! What the analyser offers a caller that has only frames: no tag, no senders, and no trusted clock.

use trafspec_ir::program::PortId;
use trafspec_ir::trial::StreamId;
use trafspec_wire::signature::TrialTag;

use super::count::tracker::Tracker;
use super::identify::by_signature::signatures;
use super::{Analyser, Arrival, Identity};

impl Analyser<'_> {
    /// Gives the trial this tag for the frames that follow.
    pub(crate) fn retag(&mut self, tag: TrialTag) {
        self.tag = tag;
        self.salvager.tag_is_unknown = false;
        self.empty_tcp.retag(tag);
        if let Some(answers) = &mut self.answers {
            answers.retag(tag);
        }
    }

    /// Says that no frame has shown the trial's tag, until [`Self::retag`] gives it.
    pub(crate) fn forget_tag(&mut self) {
        self.salvager.tag_is_unknown = true;
    }

    /// Returns the tag under which this would be a sound frame of the trial.
    pub(crate) fn tag_of(&mut self, arrival: Arrival<'_>) -> Option<TrialTag> {
        let signed = self.signed_tag(arrival, |tracker, identity| tracker.is_sound(arrival, identity));
        signed.or_else(|| self.empty_tcp.tag_of(arrival.bytes)).or_else(|| self.tag_of_request(arrival, false))
    }

    /// Returns the tag under which this would be a frame of the trial that is damaged outside its signature.
    pub(crate) fn tag_of_damaged(&mut self, arrival: Arrival<'_>) -> Option<TrialTag> {
        self.signed_tag(arrival, |tracker, identity| {
            tracker.resembles(&arrival.bytes[..identity.end]) && !tracker.is_quoted_in(arrival.bytes, identity)
        })
    }

    /// Returns the tag of a signature that names a frame of the trial, if the arrival `fits` that frame.
    fn signed_tag(
        &mut self,
        arrival: Arrival<'_>,
        fits: impl Fn(&mut Tracker<'_>, Identity) -> bool,
    ) -> Option<TrialTag> {
        for (signature, end) in signatures(arrival.bytes) {
            let Some(tracker) = self.trackers.get_mut(usize::from(signature.stream)) else { continue };
            let Some(index) = tracker.index_of(signature.index, arrival.time) else { continue };
            if fits(tracker, Identity::signed(index, signature.departure, end)) {
                return Some(signature.trial);
            }
        }
        None
    }

    /// Returns the index that should arrive next on this port, and the latency of the last frame that did.
    pub(crate) fn progress(&self, stream: StreamId, port: PortId) -> (u64, Option<u64>) {
        self.trackers[stream.index()].progress(port)
    }

    /// Returns whether a frame was identified that could also have been another of this stream, and forgets it.
    pub(crate) fn take_ambiguity(&mut self, stream: StreamId) -> bool {
        std::mem::take(&mut self.trackers[stream.index()].ambiguous)
    }

    /// Returns whether this frame should still arrive on this port.
    #[inline]
    pub(crate) fn awaits(&self, stream: StreamId, index: u64, port: PortId) -> bool {
        self.trackers[stream.index()].awaits(index, port)
    }

    /// Counts a frame that the link itself shows to be damaged, as a wrong FCS does.
    pub(crate) fn count_corrupted(&mut self, stream: StreamId, index: u64, port: PortId) {
        self.trackers[stream.index()].count_corrupted(index, port);
    }
}
