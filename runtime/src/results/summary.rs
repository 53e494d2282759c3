//! The results of one subject: a stream, a family, a class, a port or the whole trial.

mod evidence;
mod open_outages;
mod outage;
mod part;

use std::collections::BTreeSet;

use trafspec_ir::program::{Destination, Direction, Metric, Need, PortId, Statistic, Subject, TrafficId};
use trafspec_ir::units::{Exact, Quantity, Time, Unit};
use trafspec_wire::FRAME_OVERHEAD;

pub(crate) use self::evidence::MissingEvidence;
use self::evidence::Silence;
use self::outage::Outage;
pub(crate) use self::part::PartFigures;
use super::{ClassResults, Histogram, Provided, StreamResults, Tally, TrialResults, is_endless};

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Value(Quantity),
    /// There is no value because of what the device did, so a criterion that needs this fails.
    NothingArrived,
    /// There is no value because of a limit of the tester, so a criterion that needs this is invalid. Holds the reason.
    Unmeasured(String),
}

impl Reading {
    pub fn value(&self) -> Option<Quantity> {
        match self {
            Self::Value(value) => Some(*value),
            _ => None,
        }
    }

    /// An outage that never ended has a value for the judge, which exceeds every bound, but none to report.
    pub(crate) fn of_criterion(value: Quantity) -> Self {
        if value.unit == Unit::Time && is_endless(value.value) { Self::NothingArrived } else { Self::Value(value) }
    }

    fn unmeasured(why: &str) -> Self {
        Self::Unmeasured(why.to_owned())
    }
}

/// The counters of every stream, class and port that a subject covers, added up.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// A frame that is sent to several ports counts once for each.
    sent: u64,
    sent_bytes: u64,
    /// The frames sent that should arrive, which are all but those with `to = none`.
    due: u64,
    /// The subject's frames, whichever port they were sent to.
    sent_anywhere: u64,
    lost: u64,
    /// These lost frames were due while a link that they needed was down, so the device may have forwarded them.
    unheard: u64,
    arrived: Tally,
    /// The time during which any of the frames were being sent.
    window: Time,
    /// The same for the frames that should arrive.
    due_window: Time,
    /// Whether any of the streams has an `arrives`.
    checks_arrival: bool,
    /// The frames that were received and compared with an `arrives`.
    compared: u64,
    silence: Silence,
    outage: Outage,
    /// What was observed of every one of the streams.
    provided: Provided,
    started: u64,
    repeated_tuples: u64,
    /// This is `None` if the subject has no flow.
    completed: Option<Conversations>,
    /// This is `None` if the subject has no flow with a request and a response.
    transactions: Option<Conversations>,
    part: Option<Box<PartFigures>>,
}

/// A count of conversations or of transactions.
#[derive(Clone, Copy, Debug)]
struct Conversations {
    count: u64,
    /// The time during which they were begun.
    window: Time,
}

impl Conversations {
    /// Adds up one counter over the streams that have it.
    fn total(streams: &[&StreamResults], counter: fn(&StreamResults) -> Option<u64>) -> Option<Self> {
        let counted: Vec<&StreamResults> = streams.iter().copied().filter(|stream| counter(stream).is_some()).collect();
        if counted.is_empty() {
            return None;
        }
        let count = counted.iter().filter_map(|stream| counter(stream)).sum();
        Some(Self { count, window: time_covered(&counted) })
    }
}

/// The time during which at least one of the streams was being sent.
///
/// Streams sent from 0s to 2s, from 1s to 3s and from 5s to 6s cover 4s. The overlap counts once, and the pause does
/// not count.
fn time_covered(streams: &[&StreamResults]) -> Time {
    time_within(streams.iter().map(|stream| (stream.start, stream.start + stream.window)).collect())
}

/// The time that lies within at least one of these, each of which is a start and an end.
pub(crate) fn time_within(mut windows: Vec<(Time, Time)>) -> Time {
    windows.sort_unstable();
    let mut total = Time::ZERO;
    let mut counted_until = Time::ZERO;
    for (start, end) in windows {
        if end > counted_until {
            total = total + (end - start.max(counted_until));
            counted_until = end;
        }
    }
    total
}

/// The one port that a result is about, as in `b.received` or `s.at(b).received`.
pub(crate) fn port_asked_about(subject: &Subject, at: Option<PortId>) -> Option<PortId> {
    if let Subject::Port(port) = subject { Some(*port) } else { at }
}

impl TrialResults {
    /// With `at`, only the frames that were sent to that port, or arrived on it, are counted.
    pub fn summary(&self, subject: &Subject, at: Option<PortId>) -> Summary {
        let streams = self.streams_of(subject);
        let port = port_asked_about(subject, at);
        let dscp = if let Subject::Class(dscp) = subject { Some(*dscp) } else { None };

        let mut summary = Summary { provided: self.provided.clone(), ..Summary::default() };
        let mut sending = Vec::new();
        for &stream in &streams {
            let is_pooled =
                dscp.zip(stream.pooled_classes.as_ref()).is_some_and(|(dscp, pooled)| pooled.contains(&dscp));
            if is_pooled {
                let why = "a stream has several classes, which this tester counts together";
                for need in [Need::Sent, Need::Arrivals, Need::Strays] {
                    summary.provided.remove(need, why);
                }
            }
            for class in &stream.classes {
                if dscp.is_some() && class.dscp != dscp && !is_pooled {
                    continue;
                }
                summary.sent_anywhere += class.frames;
                let arrivals = summary.add_arrivals(class, port);
                if port.is_none_or(|port| stream.to.ports().contains(&port)) {
                    summary.add_sent(stream, class, port, &arrivals);
                    let received = class.arrivals.iter().map(|(port, tally)| (*port, tally.received()));
                    let window = (stream.start, stream.start + stream.window);
                    summary.unheard += stream.unheard(class.frames, received, port, window);
                    // No router forwards the ARP that a capture happens to hold.
                    let is_incidental = class.dscp.is_none() && self.replays_with_ip.contains(&stream.traffic);
                    if !is_incidental {
                        summary.note_silence(stream, class, port, &arrivals);
                    }
                    sending.push(stream);
                }
            }
        }
        summary.window = time_covered(&sending);
        sending.retain(|stream| stream.to != Destination::None);
        summary.due_window = time_covered(&sending);
        // A stream is listed once for each of its classes.
        sending.dedup_by(|one, other| std::ptr::eq(*one, *other));
        summary.outage = Outage::worst(&sending, port, dscp);
        // A conversation has no one port, class or step.
        if port.is_none() && matches!(subject, Subject::Traffic(_) | Subject::All) {
            let first_steps = streams.iter().filter(|stream| stream.completed.is_some());
            for stream in first_steps {
                summary.started += stream.classes.iter().map(|class| class.frames).sum::<u64>();
                summary.repeated_tuples += self.repeated_tuples.get(&stream.traffic).unwrap_or(&0);
            }
            summary.completed = Conversations::total(&streams, |stream| stream.completed);
            summary.transactions = Conversations::total(&streams, |stream| stream.transactions);
        }
        summary
    }

    /// The streams that may have frames of this subject, each once and in the order of `send`.
    pub(super) fn streams_of(&self, subject: &Subject) -> Vec<&StreamResults> {
        let indices_of = |id: &TrafficId| self.by_traffic.get(id).into_iter().flatten().copied();
        match subject {
            Subject::Traffic(ids) => {
                let indices: BTreeSet<usize> = ids.iter().flat_map(indices_of).collect();
                indices.into_iter().map(|index| &self.streams[index]).collect()
            }
            Subject::Step(flow, number) => {
                let steps = indices_of(flow).map(|index| &self.streams[index]);
                steps.filter(|stream| stream.step.as_ref().is_some_and(|step| step.number == *number)).collect()
            }
            Subject::Class(_) | Subject::Port(_) | Subject::All | Subject::Probe(_) => self.streams.iter().collect(),
            Subject::Action(_) | Subject::Link(_) | Subject::Listen(_) => Vec::new(),
        }
    }
}

/// What arrived of one class of one stream, on the ports that were asked about.
#[derive(Default)]
struct ClassArrivals {
    received: u64,
    corrupted: u64,
    /// How many ports received any of it.
    ports_used: u64,
}

impl Summary {
    fn add_arrivals(&mut self, class: &ClassResults, port: Option<PortId>) -> ClassArrivals {
        let mut arrivals = ClassArrivals::default();
        for (arrived_on, tally) in &class.arrivals {
            if port.is_none_or(|port| port == *arrived_on) {
                self.arrived.merge(tally);
                arrivals.received += tally.received();
                arrivals.corrupted += tally.corrupted;
                arrivals.ports_used += u64::from(tally.received() > 0);
            }
        }
        arrivals
    }

    /// Counts the frames of a class that were sent to `port`, or with no `port` all of them.
    fn add_sent(
        &mut self,
        stream: &StreamResults,
        class: &ClassResults,
        port: Option<PortId>,
        arrivals: &ClassArrivals,
    ) {
        // With `to = none`, no copy should arrive, and yet one is sent.
        let copies_due = if port.is_some() { 1 } else { stream.to.copies() };
        let copies_sent = copies_due.max(1);
        let lost = (class.frames * copies_due).saturating_sub(arrivals.received);
        self.sent += class.frames * copies_sent;
        self.sent_bytes += class.bytes * copies_sent;
        self.due += class.frames * copies_due;
        self.lost += lost;
        if stream.checks_arrival {
            self.checks_arrival = true;
            self.compared += arrivals.received;
        }

        let device_chooses_port = matches!(stream.to, Destination::Any(_));
        for &(need, why) in &stream.unmeasured {
            self.provided.remove(need, why);
        }
        if device_chooses_port && port.is_some() {
            self.provided.remove(Need::Sent, "the device chooses how many frames go to each port of `any`");
        }
        if device_chooses_port && arrivals.ports_used > 1 {
            let why = "order between several ports cannot be seen; ask for one port with `.at(port)`";
            self.provided.remove(Need::Order, why);
        }
        if stream.beyond_window > 0 {
            let why = "a frame arrived more than 2^20 frames late, where a duplicate cannot be told from a late frame";
            self.provided.remove(Need::Counts, why);
        }
        if !stream.signed && lost > arrivals.corrupted {
            self.provided.remove(Need::Content, "a damaged frame without a signature cannot be told from a lost one");
        }
        if stream.ambiguous && lost > 0 {
            let why = "unsigned frames with the same bytes were lost, and it is not known which";
            self.provided.remove(Need::Timestamps, why);
            self.provided.remove(Need::Order, why);
        }
    }

    /// Records whether a class that should have arrived left no evidence.
    fn note_silence(
        &mut self,
        stream: &StreamResults,
        class: &ClassResults,
        port: Option<PortId>,
        arrivals: &ClassArrivals,
    ) {
        if class.frames == 0 {
            return;
        }
        let mut note = |received: u64, corrupted: u64| {
            if received == 0 {
                self.silence.merge(Silence {
                    unreceived: Some(stream.traffic),
                    uncompared: stream.checks_arrival.then_some(stream.traffic),
                    uninspected: (corrupted == 0).then_some(stream.traffic),
                    unpaired: None,
                });
            } else if received == 1 && class.frames > 1 {
                self.silence.merge(Silence { unpaired: Some(stream.traffic), ..Silence::default() });
            }
        };
        match &stream.to {
            Destination::Each(ports) if port.is_none() && ports.len() > 1 => {
                for copy_to in ports {
                    match class.arrivals.iter().find(|(arrived_on, _)| arrived_on == copy_to) {
                        Some((_, tally)) => note(tally.received(), tally.corrupted),
                        None => note(0, 0),
                    }
                }
            }
            // The device may rightly have sent all of it to another port.
            Destination::Any(_) if port.is_some() => {}
            Destination::Each(_) | Destination::Any(_) => note(arrivals.received, arrivals.corrupted),
            Destination::None => {}
        }
    }

    /// Takes in other traffic of the same trials.
    pub(crate) fn add_beside(&mut self, other: &Self) {
        self.window = self.window.max(other.window);
        self.due_window = self.due_window.max(other.due_window);
        self.outage.length = self.outage.length.max(other.outage.length);
        self.add_counts(other);
    }

    /// Takes in another trial of the same traffic.
    pub(crate) fn add_after(&mut self, other: &Self) {
        self.window = self.window + other.window;
        self.due_window = self.due_window + other.due_window;
        self.outage.length = self.outage.length + other.outage.length;
        self.add_counts(other);
    }

    /// Takes in only those frames of other traffic that arrived where, or as, they should not have.
    pub(crate) fn add_harm_to(&mut self, other: &Self) {
        self.arrived.misdirected += other.arrived.misdirected;
        self.arrived.corrupted += other.arrived.corrupted;
        self.arrived.duplicates += other.arrived.duplicates;
        self.arrived.altered += other.arrived.altered;
    }

    /// Lets the frames that arrived in some trials be the evidence for all, as for a stream of only two frames.
    pub(crate) fn pool_evidence(&mut self) {
        if self.arrived.received() > 0 {
            self.silence = Silence::default();
        }
    }

    fn add_counts(&mut self, other: &Self) {
        self.sent += other.sent;
        self.sent_bytes += other.sent_bytes;
        self.lost += other.lost;
        self.unheard += other.unheard;
        self.arrived.merge(&other.arrived);
        self.checks_arrival |= other.checks_arrival;
        self.due += other.due;
        self.sent_anywhere += other.sent_anywhere;
        self.compared += other.compared;
        self.outage.is_unfinished |= other.outage.is_unfinished;
        self.outage.pauses = self.outage.pauses.max(other.outage.pauses);
        self.silence.merge(other.silence);
        self.provided.intersect(&other.provided);
    }

    pub fn latency(&self) -> &Histogram {
        &self.arrived.latency
    }

    pub fn get(&self, metric: Metric) -> Reading {
        if let Some(why) = self.provided.why_unmeasured(metric) {
            return Reading::Unmeasured(why);
        }
        match self.compute(metric) {
            Ok(value) => Reading::Value(Quantity::new(value, metric.unit())),
            Err(blank) => blank,
        }
    }

    /// Why one of these needs is not met for the frames that it covers, or `None` if all are.
    pub(crate) fn why_lacking(&self, needs: &[Need]) -> Option<String> {
        self.provided.why_lacking(needs)
    }

    /// The error says why the result has no value.
    fn compute(&self, metric: Metric) -> Result<Exact, Reading> {
        let completed = || self.completed.ok_or_else(|| Reading::unmeasured("only flows have conversations"));
        let transactions =
            || self.transactions.ok_or_else(|| Reading::unmeasured("no flow here has a request and a response"));
        let per_second = |conversations: Conversations| divide(conversations.count.into(), conversations.window.0);
        match metric {
            Metric::Sent => Ok(self.sent.into()),
            Metric::Received => Ok(self.arrived.received().into()),
            Metric::Lost => Ok(self.lost.into()),
            Metric::Loss => self.loss(),
            Metric::Duplicates => Ok(self.arrived.duplicates.into()),
            Metric::Reordered => Ok(self.arrived.reordered.into()),
            Metric::Misdirected => Ok(self.arrived.misdirected.into()),
            Metric::Corrupted => Ok(self.arrived.corrupted.into()),
            Metric::Fragmented => Ok(self.arrived.fragmented.into()),
            Metric::Altered if self.checks_arrival => Ok(self.arrived.altered.into()),
            Metric::Altered => Err(Reading::unmeasured("there is no `arrives` to compare with")),
            Metric::Pps(direction) | Metric::Bps(direction) | Metric::L2Bps(direction) => match direction {
                Direction::Tx => rate(metric, self.sent.into(), self.sent_bytes.into(), self.window),
                Direction::Rx => {
                    rate(metric, self.arrived.received().into(), self.arrived.bytes.into(), self.receiving_window())
                }
            },
            Metric::Latency(statistic) => self.time(&self.arrived.latency, statistic),
            Metric::Jitter(statistic) => self.time(&self.arrived.jitter, statistic),
            Metric::Outage => self.loss().map(|_| self.outage.length.0),
            Metric::LongestOutage | Metric::FirstArrival | Metric::LastArrival | Metric::Ports | Metric::Distinct => {
                self.compute_on_request(metric)
            }
            Metric::Started => completed().map(|_| self.started.into()),
            Metric::Completed => Ok(completed()?.count.into()),
            Metric::Cps => per_second(completed()?),
            Metric::Transactions => Ok(transactions()?.count.into()),
            Metric::Tps => per_second(transactions()?),
            Metric::Figure(_) => Err(Reading::unmeasured("a trial's traffic has no such result")),
        }
    }

    /// Frames with `to = none` are never lost, so they are left out. Otherwise a flood of them would hide a real loss.
    fn loss(&self) -> Result<Exact, Reading> {
        let whole = if self.due > 0 { self.due } else { self.sent };
        divide(self.lost.into(), whole.into())
    }

    /// The time by which `rx` rates divide. Frames with `to = none` do not lengthen it, unless they are all there is.
    fn receiving_window(&self) -> Time {
        if self.due > 0 { self.due_window } else { self.window }
    }

    fn time(&self, times: &Histogram, statistic: Statistic) -> Result<Exact, Reading> {
        if self.silence.unreceived.is_some() || self.arrived.received() == 0 {
            return Err(Reading::NothingArrived);
        }
        match times.statistic(statistic) {
            Some(time) => Ok(time.0),
            None => Err(Reading::unmeasured("jitter needs two frames of one stream")),
        }
    }
}

/// The frame rate or bit rate, as `metric` says, of so many frames and bytes in this time.
fn rate(metric: Metric, frames: Exact, bytes: Exact, time: Time) -> Result<Exact, Reading> {
    let amount = match metric {
        Metric::Bps(_) => (bytes + frames * FRAME_OVERHEAD.into()) * 8.into(),
        Metric::L2Bps(_) => bytes * 8.into(),
        _ => frames,
    };
    divide(amount, time.0)
}

/// Divides by a number of frames sent, or by the time that they took.
fn divide(amount: Exact, whole: Exact) -> Result<Exact, Reading> {
    if whole.is_zero() {
        return Err(Reading::unmeasured("nothing was sent"));
    }
    Ok(amount / whole)
}
