//! One run of traffic, in which everything is a stream with a start, a pace and a count.

mod addressing;
mod answer;
mod bursts;
mod classes;
mod cycle;
mod denied;
mod flow;
mod fragments;
mod instantiate;
mod load;
mod measure;
mod reflection;
mod repeated_tuples;
mod replay;
mod send_rate;
mod sizes;
mod stream;
mod tuple;

pub use answer::{Answer, ChosenField};
pub use classes::Dscps;
pub use denied::Topology;
pub use fragments::Fragmentation;
pub use load::Peak;
pub use measure::{MeasureTraffic, MeasuredStream};
pub use sizes::Sizes;
pub use stream::{PartRequest, Stream, StreamId, StreamSpans, StreamStep};
pub use tuple::Tuple;

use std::sync::Arc;

use trafspec_wire::signature::TrialTag;

use crate::program::{LinkPlan, Listen, ListenQuery, Port, PortId, TimedAction, Watch};
use crate::units::Time;

#[derive(Clone, Debug)]
pub struct Trial {
    /// Every port of the program, as the lab binds it.
    pub ports: Arc<[Port]>,
    /// In the order of `send`.
    pub streams: Vec<Stream>,
    pub settle: Time,
    pub actions: Vec<TimedAction>,
    pub watches: Vec<Watch>,
    pub links: LinkPlan,
    /// What to count of the frames that are no stream's own.
    pub listens: Vec<(Arc<Listen>, ListenQuery)>,
}

impl Trial {
    /// Whether one replay is sent from two ports.
    pub fn has_split_replay(&self) -> bool {
        self.streams.windows(2).any(|pair| pair[0].replay.is_some() && pair[0].traffic == pair[1].traffic)
    }

    pub fn port(&self, id: PortId) -> &Port {
        &self.ports[id.0]
    }

    pub fn stream(&self, id: StreamId) -> &Stream {
        &self.streams[id.index()]
    }

    pub fn numbered(&self) -> impl Iterator<Item = (StreamId, &Stream)> {
        (0..=u16::MAX).map(StreamId).zip(&self.streams)
    }

    pub fn streams_from(&self, port: PortId) -> impl Iterator<Item = (StreamId, &Stream)> {
        self.numbered().filter(move |(_, stream)| stream.from == port)
    }

    /// In order of declaration.
    pub fn sending_ports(&self) -> Vec<PortId> {
        distinct(self.streams.iter().map(|stream| stream.from))
    }

    /// The ports on which frames should arrive, in order of declaration.
    pub fn receiving_ports(&self) -> Vec<PortId> {
        distinct(self.streams.iter().flat_map(|stream| stream.to.ports()).copied())
    }

    /// When the last slot ends. Frames that queue behind a burst may leave later.
    pub fn end(&self) -> Time {
        self.streams.iter().map(Stream::end).max().unwrap_or(Time::ZERO)
    }

    /// The first tag from this one on that no signature inside a replayed capture has.
    pub fn free_tag(&self, from: TrialTag) -> TrialTag {
        let is_free = |tag: &TrialTag| {
            self.streams.iter().flat_map(|stream| &stream.replay).all(|playback| !playback.holds(*tag))
        };
        std::iter::successors(Some(from), |tag| Some(tag.next()).filter(|&next| next != from))
            .find(is_free)
            .unwrap_or(from)
    }

    /// Why a replay stopped short, if its file failed while it was sent.
    pub fn replay_failure(&self) -> Option<&str> {
        self.streams.iter().find_map(|stream| stream.replay.as_ref()?.file.failure())
    }

    /// Frames that leave the tester.
    pub fn frames(&self) -> u64 {
        self.streams.iter().fold(0, |total, stream| total.saturating_add(stream.count))
    }

    /// About the same, with each fragment of a stream that has `fragment` as a frame of its own.
    pub fn frames_on_links(&self) -> u64 {
        let frames = |stream: &Stream| match &stream.fragmentation {
            Some(fragmentation) => (fragmentation.mean_fragments * stream.count.into()).floor_u64(),
            None => stream.count,
        };
        self.streams.iter().map(frames).fold(0, u64::saturating_add)
    }
}

fn distinct(ports: impl Iterator<Item = PortId>) -> Vec<PortId> {
    ports.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
