//! What the analyser keeps beside its counters, so that harm can be explained once the trial has ended.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;

use trafspec_ir::frames::Endpoints;
use trafspec_ir::program::{Metric, Need, PortId, TrafficId};
use trafspec_ir::trial::StreamId;
use trafspec_ir::units::Nanos;
use trafspec_wire::Protocol;
use trafspec_wire::signature::TrialTag;

use super::{LostFrames, StreamResults, Tally, TrialResults};

/// A back end that sees no frames leaves this empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clues {
    pub tag: TrialTag,
    /// There is an entry for each stream.
    pub streams: Vec<StreamClues>,
    pub device: DeviceMessages,
    pub non_answers: NonAnswers,
}

/// How many packets of each kind came to a port instead of a stream's answers, and the start of the first.
pub(crate) type NonAnswers = BTreeMap<(StreamId, NonAnswer, PortId), (u64, Vec<u8>)>;

/// What can come instead of an answer, beside a [`Rejection`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NonAnswer {
    /// It belongs to a request, and does not match the pattern.
    Unlike,
    /// It is the request, perhaps with its addresses and ports exchanged.
    OwnRequest,
    /// It has the stream's addresses reversed, and belongs to no request.
    Unrelated,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct StreamClues {
    /// There is an entry for each port that must get a copy. With `to = any(…)` there is one for them all.
    pub lost: Vec<LostFrames>,
    /// This is `None` if every arrival was intact and in order.
    pub harmed: Option<Box<HarmedFrames>>,
}

/// The first frames of a stream that arrived with each kind of harm.
#[derive(Clone, Debug, Default)]
pub(crate) struct HarmedFrames {
    pub misdirected: Option<Example>,
    pub altered: Option<Example>,
    /// This one arrived in one piece.
    pub corrupted: Option<Example>,
    pub first_duplicate: Option<u64>,
    pub first_reordered: Option<u64>,
    /// This is the most by which a frame's index was below the highest that had arrived.
    pub furthest_behind: u64,
    /// So many corrupted frames arrived in fragments.
    pub in_fragments: u64,
}

/// A frame as it arrived.
#[derive(Clone, Debug)]
pub(crate) struct Example {
    /// This is `None` if the frame is too damaged to tell.
    pub index: Option<u64>,
    pub port: PortId,
    pub time: Nanos,
    pub bytes: Vec<u8>,
    pub checksum_pending: bool,
}

/// Frames that were no part of the trial, and that say something about its traffic.
#[derive(Clone, Debug, Default)]
pub(crate) struct DeviceMessages {
    pub rejections: BTreeMap<Rejection, Rejections>,
    /// The key is the port that was asked, and the traffic that is sent to the address in question.
    pub questions: BTreeMap<(PortId, Vec<TrafficId>), Questions>,
    /// The device asked for these in earlier trials, and may wait some time before it asks again.
    pub asked_earlier: BTreeSet<IpAddr>,
    /// How often the device asked for a host that only streams with `to = none` are sent to, and got its answer.
    pub lookups: BTreeMap<StreamId, u64>,
    /// The key is the traffic that the segments may be for, of which some is a flow.
    pub closings: BTreeMap<Vec<TrafficId>, Closings>,
    /// These streams have no `answer`, and something replied to them.
    pub answered: BTreeSet<StreamId>,
    /// These are the outer VLANs of the tagged frames that each port heard.
    pub vlans: BTreeMap<PortId, FirstFew<u16>>,
}

/// Foreign segments with RST or FIN.
#[derive(Clone, Debug, Default)]
pub(crate) struct Closings {
    pub segments: u64,
    /// Those that may refuse denied traffic are also counted by the tuple that they answer.
    pub by_tuple: HashMap<Endpoints, u64>,
}

/// A kind of answer by which a device says that it did not deliver a packet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rejection {
    /// The packet has the headers of each of these.
    pub traffic: Vec<TrafficId>,
    pub port: PortId,
    pub kind: RejectionKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RejectionKind {
    Icmp { kind: u8, code: u8 },
    Icmpv6 { kind: u8, code: u8 },
    TcpReset,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rejections {
    pub frames: u64,
    pub senders: FirstFew<IpAddr>,
    /// These are the least and the greatest MTU that they give.
    pub mtus: Option<RangeInclusive<u32>>,
}

/// ARP requests and neighbour solicitations for addresses that the port does not have.
#[derive(Clone, Debug, Default)]
pub(crate) struct Questions {
    pub askers: FirstFew<IpAddr>,
    pub targets: FirstFew<IpAddr>,
}

/// The first few different values that were seen.
#[derive(Clone, Debug)]
pub(crate) struct FirstFew<T> {
    pub values: Vec<T>,
    pub has_more: bool,
}

impl<T> Default for FirstFew<T> {
    fn default() -> Self {
        Self { values: Vec::new(), has_more: false }
    }
}

impl<T: PartialEq> FirstFew<T> {
    const MOST: usize = 4;

    pub fn add(&mut self, value: T) {
        if self.values.contains(&value) {
            return;
        }
        if self.values.len() < Self::MOST {
            self.values.push(value);
        } else {
            self.has_more = true;
        }
    }

    fn merge(&mut self, other: Self) {
        self.has_more |= other.has_more;
        for value in other.values {
            self.add(value);
        }
    }
}

impl StreamClues {
    /// Each copy of a stream may keep this many runs of lost frames, however many streams there are.
    pub const FEWEST_RUNS: usize = 16;

    /// Returns how many runs of lost frames each of so many streams may keep, which comes to about 16MiB in all.
    pub fn most_runs(streams: usize) -> usize {
        (1 << 20) / streams.max(1)
    }
}

impl RejectionKind {
    pub fn of_icmp(protocol: Protocol, kind: u8, code: u8) -> Self {
        if protocol == Protocol::Icmp { Self::Icmp { kind, code } } else { Self::Icmpv6 { kind, code } }
    }
}

impl Rejections {
    pub fn add_mtu(&mut self, mtu: u32) {
        let known = self.mtus.take().unwrap_or(mtu..=mtu);
        self.mtus = Some(mtu.min(*known.start())..=mtu.max(*known.end()));
    }
}

impl HarmedFrames {
    /// Takes in the damaged frames that another analyser found of a stream which it does not own.
    pub fn add_damaged(&mut self, other: &Self) {
        for (ours, theirs) in [(&mut self.misdirected, &other.misdirected), (&mut self.corrupted, &other.corrupted)] {
            if let Some(theirs) = theirs
                && ours.as_ref().is_none_or(|ours| theirs.time < ours.time)
            {
                *ours = Some(theirs.clone());
            }
        }
        self.in_fragments += other.in_fragments;
    }
}

impl DeviceMessages {
    /// Takes in what another analyser of the same trial heard.
    pub fn merge(&mut self, other: Self) {
        for (key, theirs) in other.rejections {
            let ours = self.rejections.entry(key).or_default();
            ours.frames += theirs.frames;
            ours.senders.merge(theirs.senders);
            if let Some(mtus) = theirs.mtus {
                ours.add_mtu(*mtus.start());
                ours.add_mtu(*mtus.end());
            }
        }
        for (key, theirs) in other.questions {
            let ours = self.questions.entry(key).or_default();
            ours.askers.merge(theirs.askers);
            ours.targets.merge(theirs.targets);
        }
        for (stream, questions) in other.lookups {
            *self.lookups.entry(stream).or_default() += questions;
        }
        for (traffic, theirs) in other.closings {
            let ours = self.closings.entry(traffic).or_default();
            ours.segments += theirs.segments;
            for (tuple, segments) in theirs.by_tuple {
                *ours.by_tuple.entry(tuple).or_default() += segments;
            }
        }
        self.answered.extend(other.answered);
        for (port, theirs) in other.vlans {
            self.vlans.entry(port).or_default().merge(theirs);
        }
    }
}

impl StreamResults {
    /// Copies are not counted.
    pub fn frames_sent(&self) -> u64 {
        self.classes.iter().map(|class| class.frames).sum()
    }

    /// Returns a counter's total on each port on which it is not 0.
    pub fn by_port(&self, counter: fn(&Tally) -> u64) -> Vec<(PortId, u64)> {
        let mut totals = BTreeMap::new();
        for (port, tally) in self.classes.iter().flat_map(|class| &class.arrivals) {
            *totals.entry(*port).or_insert(0) += counter(tally);
        }
        totals.into_iter().filter(|&(_, total)| total > 0).collect()
    }
}

impl TrialResults {
    /// Returns whether the counters of one stream can be trusted for this result.
    pub(crate) fn measures(&self, id: StreamId, metric: Metric) -> bool {
        let stream = &self.streams[id.index()];
        let needs = metric.needs();
        let lacks_counts = stream.beyond_window > 0 && needs.contains(&Need::Counts);
        let lacks_need = stream.unmeasured.iter().any(|(need, _)| needs.contains(need));
        !lacks_counts && !lacks_need && self.provided.why_unmeasured(metric).is_none()
    }

    /// Returns the streams of which an arrival may have been taken for another frame with the same bytes.
    pub(crate) fn muddled_streams(&self) -> HashSet<StreamId> {
        let numbered = (0..=u16::MAX).map(StreamId).zip(&self.streams);
        let mut muddled: HashSet<StreamId> = numbered.filter(|(_, it)| it.ambiguous).map(|(id, _)| id).collect();
        for uncertainty in &self.uncertain {
            if uncertainty.doubt.is_of_identity() {
                muddled.extend(&uncertainty.streams);
            }
        }
        muddled
    }
}
