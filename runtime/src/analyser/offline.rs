//! What the analyser offers a caller that has only frames: no tag, no senders, and no trusted clock.

use trafspec_ir::program::PortId;
use trafspec_ir::trial::StreamId;
use trafspec_wire::signature::TrialTag;

use super::count::tracker::{Identity, SendTime};
use super::{Analyser, Arrival, signatures};

impl Analyser<'_> {
    /// From now on the trial has this tag.
    pub(crate) fn retag(&mut self, tag: TrialTag) {
        self.tag = tag;
        self.empty_tcp.retag(tag);
    }

    /// The tag under which this would be a sound frame of the trial.
    pub(crate) fn tag_of(&mut self, arrival: Arrival<'_>) -> Option<TrialTag> {
        let signed = signatures(arrival.bytes).find(|&(signature, end)| {
            self.trackers.get_mut(usize::from(signature.stream)).is_some_and(|tracker| {
                let identity =
                    |index| Identity { index, left: SendTime::Signed(signature.departure), end, is_damaged: false };
                tracker
                    .index_of(signature.index, arrival.time)
                    .is_some_and(|at| tracker.is_sound(arrival, identity(at)))
            })
        });
        signed.map(|(signature, _)| signature.trial).or_else(|| self.empty_tcp.tag_of(arrival.bytes))
    }

    /// The index that should arrive next on this port, and the latency of the last frame that did.
    pub(crate) fn progress(&self, stream: StreamId, port: PortId) -> (u64, Option<u64>) {
        self.trackers[stream.index()].progress(port)
    }

    /// Whether a frame was identified that could also have been another of this stream. Forgets it.
    pub(crate) fn take_ambiguity(&mut self, stream: StreamId) -> bool {
        std::mem::take(&mut self.trackers[stream.index()].ambiguous)
    }

    #[inline]
    pub(crate) fn awaits(&self, stream: StreamId, index: u64, port: PortId) -> bool {
        self.trackers[stream.index()].awaits(index, port)
    }

    /// For a frame that the link itself shows to be damaged.
    pub(crate) fn count_corrupted(&mut self, stream: StreamId, index: u64, port: PortId) {
        self.trackers[stream.index()].count_corrupted(index, port);
    }
}
