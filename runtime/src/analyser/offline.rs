//! What the analyser offers a caller that has only frames: no tag, no senders, and no trusted clock.

use trafspec_ir::program::PortId;
use trafspec_ir::trial::StreamId;
use trafspec_wire::signature::TrialTag;

use super::identify::by_signature::signatures;
use super::{Analyser, Arrival, Identity, SendTime};

impl Analyser<'_> {
    /// Gives the trial this tag for the frames that follow.
    pub(crate) fn retag(&mut self, tag: TrialTag) {
        self.tag = tag;
        self.empty_tcp.retag(tag);
    }

    /// Returns the tag under which this would be a sound frame of the trial.
    pub(crate) fn tag_of(&mut self, arrival: Arrival<'_>) -> Option<TrialTag> {
        for (signature, end) in signatures(arrival.bytes) {
            let Some(tracker) = self.trackers.get_mut(usize::from(signature.stream)) else { continue };
            let Some(index) = tracker.index_of(signature.index, arrival.time) else { continue };
            let identity = Identity { index, left: SendTime::Signed(signature.departure), end, is_damaged: false };
            if tracker.is_sound(arrival, identity) {
                return Some(signature.trial);
            }
        }
        self.empty_tcp.tag_of(arrival.bytes)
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
