//! What a trial measured.

mod clues;
mod conversations;
mod denied;
mod events;
mod flows;
mod histogram;
mod listens;
mod lost_frames;
mod margin;
mod parts;
mod provided;
mod reflected;
mod remark;
mod smoothing;
mod stalls;
mod summary;
mod tally;
mod tester;
mod timeline;
mod timing;
mod uncertain;
mod why;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use trafspec_ir::program::{Destination, Figure, Metric, Need, PortId, TrafficId};
use trafspec_ir::units::{Exact, Nanos, Quantity, Time};

pub(crate) use clues::{
    Clues, DeviceMessages, Example, FirstFew, HarmedFrames, NonAnswer, NonAnswers, Questions, Rejection, RejectionKind,
    StreamClues,
};
pub(crate) use conversations::{Missing, count_conversations};
pub use events::{ActionRun, Events, LinkChange, LinkHistory};
pub use histogram::Histogram;
pub(crate) use listens::{Heard, HeardFrames, ListenResults};
pub(crate) use lost_frames::LostFrames;
pub(crate) use margin::Margin;
pub(crate) use parts::{
    ENDLESS, OpenOutage, PartCounts, PartList, PartOutage, PortCounters, SelectionResults, is_endless,
};
pub use provided::Provided;
pub(crate) use reflected::{Misaddressed, ReflectedResults, Refusal, RefusedSteps};
pub use remark::{Remark, RemarkKind, Severity};
pub use stalls::Stalls;
pub(crate) use summary::{MissingEvidence, PartFigures, port_asked_about, time_within};
pub use summary::{Reading, Summary};
pub(crate) use tally::Tally;
pub use tester::TesterReport;
pub(crate) use timeline::{Cadence, FEWEST_FRAMES_OF_OUTAGE, Interval, Timeline};
pub(crate) use uncertain::{Doubt, Uncertainty};
pub use why::{Why, WhyCode};

#[derive(Clone, Debug)]
pub struct TrialResults {
    pub(crate) streams: Vec<StreamResults>,
    by_traffic: HashMap<TrafficId, Vec<usize>>,
    /// What the back end observed of this trial.
    pub(crate) provided: Provided,
    pub(crate) margins: Vec<Margin>,
    /// The analyser could not tell what these frames were.
    pub(crate) uncertain: Vec<Uncertainty>,
    /// Why any of the lost frames may have gone to a wrong port without showing even as a frame in doubt.
    pub(crate) unseen_strays: Option<&'static str>,
    /// The tester listened for this long after the last frame.
    pub(crate) settle: Time,
    /// These replays send IP frames. Their other frames, such as ARP, need not arrive for them to have results.
    pub(crate) replays_with_ip: Vec<TrafficId>,
    /// For each flow, the conversations that began on a tuple that was still open. Counted only if a criterion needs it.
    pub(crate) repeated_tuples: HashMap<TrafficId, u64>,
    /// There is an entry for each stream, if the analyser counted the trial.
    pub(crate) reflected: Vec<ReflectedResults>,
    /// The analyser keeps these, and they are dropped once `why` has been made from them.
    pub(crate) clues: Clues,
    pub why: Vec<Why>,
    pub tester: TesterReport,
    /// Frames that arrived and were no part of this trial.
    pub foreign: u64,
    /// What each `watch` read.
    pub probes: Vec<ProbeSamples>,
    pub events: Events,
    /// What the `listen`s heard. It is empty on a back end that does not see the device's own frames.
    pub(crate) listens: Vec<ListenResults>,
}

#[derive(Clone, Debug)]
pub struct ProbeSamples {
    pub name: String,
    /// On the trial's clock. The last was taken after it settled.
    pub samples: Vec<(Time, Exact)>,
    /// How long each sample's command took. This is empty if reading the probe takes no time.
    pub durations: Vec<Time>,
    /// How often a sample was due.
    pub every: Time,
}

impl ProbeSamples {
    /// Its `min`, `max` or `last`.
    pub fn figure(&self, metric: Metric) -> Option<Quantity> {
        let mut values = self.samples.iter().map(|&(_, value)| value);
        let value = match metric {
            Metric::Figure(Figure::Min) => values.min(),
            Metric::Figure(Figure::Max) => values.max(),
            Metric::Figure(Figure::Last) => values.next_back(),
            _ => None,
        };
        value.map(Quantity::number)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct StreamResults {
    pub traffic: TrafficId,
    pub to: Destination,
    pub start: Time,
    /// The time for which it was in fact sent.
    pub window: Time,
    /// One for each outer DSCP that it uses.
    pub classes: Vec<ClassResults>,
    /// The outer DSCPs that share its one entry in `classes`, because the tester counts them together.
    pub pooled_classes: Option<RangeInclusive<u8>>,
    /// What the back end usually observes, and did not for this stream, each with the reason.
    pub unmeasured: Vec<(Need, &'static str)>,
    pub checks_arrival: bool,
    /// Its frames say which they are.
    pub signed: bool,
    /// Arrivals too far behind to tell a duplicate from a late frame.
    pub beyond_window: u64,
    /// Unsigned frames with the same bytes were on their way together.
    pub ambiguous: bool,
    /// The latency of the frame that `Stream::tagged` names, and of the next.
    pub tagged: [Option<Nanos>; 2],
    pub cadence: Cadence,
    pub timeline: Timeline,
    pub step: Option<trafspec_ir::trial::StreamStep>,
    /// On a flow's first step: the conversations of which every step arrived.
    pub completed: Option<u64>,
    /// On the first step of a request: the conversations in which it and its response arrived.
    pub transactions: Option<u64>,
    /// One for each chain of selectors that the criteria, or `track`, apply to it.
    pub parts: Vec<Arc<SelectionResults>>,
    /// From the first time to the second its frames could not reach this destination, whose link or the sender's was down.
    pub dead_times: Vec<(PortId, Time, Time)>,
    /// The link of the port that sends it was down at some time, or may have been.
    pub was_sent_on_dead_link: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct ClassResults {
    pub dscp: Option<u8>,
    pub frames: u64,
    pub bytes: u64,
    pub arrivals: Vec<(PortId, Tally)>,
}

impl StreamResults {
    pub fn total(&self, counter: fn(&Tally) -> u64) -> u64 {
        self.classes.iter().flat_map(|class| &class.arrivals).map(|(_, tally)| counter(tally)).sum()
    }

    pub fn lost(&self) -> u64 {
        let sent: u64 = self.classes.iter().map(|class| class.frames).sum();
        (sent * self.to.copies()).saturating_sub(self.total(Tally::received))
    }

    /// Every result with this need is then not measured, for this stream and for whatever includes it.
    pub fn mark_unmeasured(&mut self, need: Need, why: &'static str) {
        self.unmeasured.push((need, why));
    }
}

impl TrialResults {
    pub(crate) fn new(streams: Vec<StreamResults>, tester: TesterReport, foreign: u64) -> Self {
        let mut by_traffic: HashMap<_, Vec<_>> = HashMap::new();
        streams.iter().enumerate().for_each(|(at, stream)| by_traffic.entry(stream.traffic).or_default().push(at));
        let provided = Provided::by_analyser();
        Self {
            streams,
            by_traffic,
            provided,
            margins: Vec::new(),
            uncertain: Vec::new(),
            unseen_strays: None,
            settle: Time::ZERO,
            replays_with_ip: Vec::new(),
            repeated_tuples: HashMap::new(),
            reflected: Vec::new(),
            clues: Clues::default(),
            why: Vec::new(),
            tester,
            foreign,
            probes: Vec::new(),
            events: Events::default(),
            listens: Vec::new(),
        }
    }

    pub(crate) fn has_losses(&self) -> bool {
        self.streams.iter().any(|stream| stream.lost() > 0)
    }

    /// What the trial sent, in the order of `send`.
    pub fn traffic(&self) -> Vec<TrafficId> {
        let firsts = self.streams.iter().enumerate().filter(|(at, stream)| self.by_traffic[&stream.traffic][0] == *at);
        firsts.map(|(_, stream)| stream.traffic).collect()
    }

    /// The label of each step of a flow, for `Subject::Step`. Empty for a stream.
    pub fn steps(&self, traffic: TrafficId) -> Vec<&str> {
        let steps =
            self.by_traffic.get(&traffic).into_iter().flatten().filter_map(|&at| self.streams[at].step.as_ref());
        steps.enumerate().take_while(|(at, step)| *at == step.number).map(|(_, step)| step.label.as_str()).collect()
    }

    pub(crate) fn tagged(&self, traffic: TrafficId) -> [Option<Nanos>; 2] {
        self.by_traffic.get(&traffic).map_or([None; 2], |streams| self.streams[streams[0]].tagged)
    }

    /// The ports that frames were sent to or arrived on, in order of declaration.
    pub fn ports(&self) -> Vec<PortId> {
        let arrivals = self.streams.iter().flat_map(|stream| &stream.classes).flat_map(|class| &class.arrivals);
        arrivals.map(|&(port, _)| port).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}
