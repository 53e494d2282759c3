//! The results of one subject: a stream, a family, a class, a port or the whole trial.

use trafspec_ir::program::{Destination, Direction, Metric, PortId, Subject};
use trafspec_ir::units::{Exact, Quantity, Time};
use trafspec_wire::FRAME_OVERHEAD;

use super::{ClassResults, Histogram, StreamResults, Tally, TrialResults};

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Value(Quantity),
    /// The device's doing, so a criterion that needs this fails.
    NothingArrived,
    /// The tester's limit, so a criterion that needs this is invalid. Holds the reason.
    Unmeasured(String),
}

impl Reading {
    pub fn value(&self) -> Option<Quantity> {
        match self {
            Self::Value(value) => Some(*value),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// Each copy counts.
    sent: u64,
    sent_bytes: u64,
    lost: u64,
    arrived: Tally,
    /// The time during which any of it was being sent.
    window: Time,
    /// Where all of it is steps of flows, how long one step was sent for. The steps overlap only in part.
    step_window: Option<Time>,
    checks_arrival: bool,
    /// Some stream that should have arrived did not at all.
    silent_stream: bool,
    unmeasured: Vec<(Metric, String)>,
    started: u64,
    /// Each with the time during which they were begun. `None` where there is no flow, or no request and response.
    completed: Option<(u64, Time)>,
    transactions: Option<(u64, Time)>,
}

/// The time that these cover between them.
fn covered<'a>(streams: impl Iterator<Item = &'a StreamResults>) -> Time {
    let mut windows: Vec<_> = streams.map(|stream| (stream.start, stream.start + stream.window)).collect();
    windows.sort_unstable();
    let (total, _) = windows.into_iter().fold((Time::ZERO, Time::ZERO), |(total, until), (start, end)| {
        (total + (end.max(until) - start.max(until)), until.max(end))
    });
    total
}

fn counted(streams: &[&StreamResults], count: fn(&StreamResults) -> Option<u64>) -> Option<(u64, Time)> {
    let having = || streams.iter().copied().filter(|stream| count(stream).is_some());
    having().next().map(|_| (having().filter_map(count).sum(), covered(having())))
}

impl TrialResults {
    pub fn summary(&self, subject: &Subject, at: Option<PortId>) -> Summary {
        let streams: Vec<&StreamResults> = match subject {
            Subject::Traffic(ids) => {
                let numbers = ids.iter().filter_map(|id| self.by_traffic.get(id)).flatten();
                numbers.collect::<std::collections::BTreeSet<_>>().into_iter().map(|&at| &self.streams[at]).collect()
            }
            Subject::Step(flow, number) => {
                let steps = self.by_traffic.get(flow).into_iter().flatten().map(|&at| &self.streams[at]);
                steps.filter(|stream| stream.step.as_ref().is_some_and(|step| step.number == *number)).collect()
            }
            _ => self.streams.iter().collect(),
        };
        let port = if let Subject::Port(port) = subject { Some(*port) } else { at };
        let mut summary = Summary { unmeasured: self.unmeasurable.clone(), ..Summary::default() };
        let mut sending = Vec::new();
        for &stream in &streams {
            if let (Subject::Class(code), Some(pooled)) = (subject, &stream.pooled_classes)
                && pooled.contains(code)
            {
                summary.mark_unmeasured(|_| true, "a stream has several classes, which this tester counts together");
            }
            for class in &stream.classes {
                let chosen = !matches!(subject, Subject::Class(code) if class.dscp != Some(*code));
                if chosen && summary.add(stream, class, port) {
                    sending.push(stream);
                }
            }
        }
        let steps = sending.iter().map(|stream| stream.step.as_ref().map(|_| stream.window));
        summary.step_window = steps.collect::<Option<Vec<_>>>().and_then(|windows| windows.into_iter().max());
        summary.window = covered(sending.into_iter());
        if port.is_none() && matches!(subject, Subject::Traffic(_) | Subject::All) {
            let firsts = streams.iter().filter(|stream| stream.completed.is_some());
            summary.started = firsts.flat_map(|stream| &stream.classes).map(|class| class.frames).sum();
            summary.completed = counted(&streams, |stream| stream.completed);
            summary.transactions = counted(&streams, |stream| stream.transactions);
        }
        summary
    }
}

impl Summary {
    /// Returns whether any of these frames were meant for `port`.
    fn add(&mut self, stream: &StreamResults, class: &ClassResults, port: Option<PortId>) -> bool {
        let (mut received, mut corrupted, mut ports_used) = (0, 0, 0);
        for (_, tally) in class.arrivals.iter().filter(|(on, _)| port.is_none_or(|port| port == *on)) {
            self.arrived.merge(tally);
            received += tally.received();
            corrupted += tally.corrupted;
            ports_used += usize::from(tally.received() > 0);
        }
        if port.is_some_and(|port| !stream.to.ports().contains(&port)) {
            return false;
        }
        let copies = if port.is_some() { 1 } else { stream.to.copies() };
        let shared = matches!(stream.to, Destination::Any(_));
        let lost = (class.frames * copies).saturating_sub(received);
        self.sent += class.frames * copies.max(1);
        self.sent_bytes += class.bytes * copies.max(1);
        self.lost += lost;
        self.checks_arrival |= stream.checks_arrival;
        self.silent_stream |= received == 0 && lost > 0 && !(shared && port.is_some());

        use Metric::{Bps, Corrupted, Jitter, L2Bps, Latency, Loss, Lost, Misdirected, Outage, Pps, Reordered, Sent};
        let offered = |metric| matches!(metric, Sent | Pps(Direction::Tx) | Bps(Direction::Tx) | L2Bps(Direction::Tx));
        stream
            .unmeasured
            .iter()
            .for_each(|&(metric_left_out, why)| self.mark_unmeasured(|metric| metric == metric_left_out, why));
        if shared && port.is_some() {
            let which = |metric| offered(metric) || matches!(metric, Lost | Loss | Outage);
            self.mark_unmeasured(which, "the device chooses how many frames go to each port of `any`");
        }
        if shared && ports_used > 1 {
            let why = "order between several ports cannot be seen; ask for one port with `.at(port)`";
            self.mark_unmeasured(|metric| matches!(metric, Reordered | Jitter(_)), why);
        }
        if stream.beyond_window > 0 {
            let why = "a frame arrived more than 2^20 frames late, where a duplicate cannot be told from a late frame";
            self.mark_unmeasured(|metric| !offered(metric) && !matches!(metric, Misdirected | Corrupted), why);
        }
        if !stream.signed && lost > corrupted {
            self.mark_unmeasured(
                |metric| metric == Corrupted,
                "a damaged frame without a signature cannot be told from a lost one",
            );
        }
        if stream.ambiguous && lost > 0 {
            let why = "unsigned frames with the same bytes were lost, and it is not known which";
            self.mark_unmeasured(|metric| matches!(metric, Latency(_) | Jitter(_) | Reordered), why);
        }
        true
    }

    fn mark_unmeasured(&mut self, which: impl Fn(Metric) -> bool, why: &str) {
        for &(_, metric) in Metric::ALL {
            if which(metric) && self.unmeasured.iter().all(|(known, _)| *known != metric) {
                self.unmeasured.push((metric, why.to_owned()));
            }
        }
    }

    /// Takes in other traffic of the same trials.
    pub(crate) fn add_beside(&mut self, other: &Self) {
        self.window = self.window.max(other.window);
        self.add_counts(other);
    }

    /// Takes in another trial of the same traffic.
    pub(crate) fn add_after(&mut self, other: &Self) {
        self.window = self.window + other.window;
        self.add_counts(other);
    }

    fn add_counts(&mut self, other: &Self) {
        self.sent += other.sent;
        self.sent_bytes += other.sent_bytes;
        self.lost += other.lost;
        self.arrived.merge(&other.arrived);
        self.checks_arrival |= other.checks_arrival;
        self.silent_stream |= other.silent_stream;
        other
            .unmeasured
            .iter()
            .for_each(|(metric_left_out, why)| self.mark_unmeasured(|metric| metric == *metric_left_out, why));
    }

    pub fn latency(&self) -> &Histogram {
        &self.arrived.latency
    }

    pub fn get(&self, metric: Metric) -> Reading {
        if let Some((_, why)) = self.unmeasured.iter().find(|(unmeasured, _)| *unmeasured == metric) {
            return Reading::Unmeasured(why.clone());
        }
        let unmeasured = |why: &str| Reading::Unmeasured(why.to_owned());
        let value = |value: Exact| Reading::Value(Quantity::new(value, metric.unit()));
        let count = |count: u64| value(count.into());
        let over = |amount: Exact, whole: Exact| {
            if whole.is_zero() { unmeasured("nothing was sent") } else { value(amount / whole) }
        };
        let rate = |direction, per_frame: usize, per_byte: usize| {
            let (frames, bytes) = match direction {
                Direction::Tx => (self.sent, self.sent_bytes),
                Direction::Rx => (self.arrived.received(), self.arrived.bytes),
            };
            over(Exact::from(frames) * per_frame.into() + Exact::from(bytes) * per_byte.into(), self.window.0)
        };
        let statistic = |times: &Histogram, statistic| match times.statistic(statistic) {
            _ if self.silent_stream || self.arrived.received() == 0 => Reading::NothingArrived,
            Some(time) => value(time.0),
            None => unmeasured("jitter needs two frames of one stream"),
        };
        match metric {
            Metric::Sent => count(self.sent),
            Metric::Received => count(self.arrived.received()),
            Metric::Lost => count(self.lost),
            Metric::Loss => over(self.lost.into(), self.sent.into()),
            Metric::Duplicates => count(self.arrived.duplicates),
            Metric::Reordered => count(self.arrived.reordered),
            Metric::Misdirected => count(self.arrived.misdirected),
            Metric::Corrupted => count(self.arrived.corrupted),
            Metric::Altered if !self.checks_arrival => unmeasured("there is no `arrives` to compare with"),
            Metric::Altered => count(self.arrived.altered),
            Metric::Pps(direction) => rate(direction, 1, 0),
            Metric::Bps(direction) => rate(direction, 8 * FRAME_OVERHEAD, 8),
            Metric::L2Bps(direction) => rate(direction, 0, 8),
            Metric::Latency(which) => statistic(&self.arrived.latency, which),
            Metric::Jitter(which) => statistic(&self.arrived.jitter, which),
            Metric::Started | Metric::Completed | Metric::Cps => match (self.completed, metric) {
                (None, _) => unmeasured("only flows have conversations"),
                (Some(_), Metric::Started) => count(self.started),
                (Some((completed, _)), Metric::Completed) => count(completed),
                (Some((completed, window)), _) => over(completed.into(), window.0),
            },
            Metric::Transactions | Metric::Tps => match (self.transactions, metric) {
                (None, _) => unmeasured("no flow here has a request and a response"),
                (Some((transactions, _)), Metric::Transactions) => count(transactions),
                (Some((transactions, window)), _) => over(transactions.into(), window.0),
            },
            Metric::Figure(_) => unmeasured("a trial's traffic has no such result"),
            Metric::Outage => over(self.step_window.unwrap_or(self.window).0 * self.lost.into(), self.sent.into()),
        }
    }
}
