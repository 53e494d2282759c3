//! Checks of a trial's conversations against their own tuples, and against the `dut`.
//!
//! What only the `dut` objects to is a warning, since finding a device's limits means passing them.

use std::collections::HashMap;

use super::unsatisfiable::greatest_backlog;
use crate::predict::{Connections, Forecast, Holding, lives};
use crate::program::{ConnectionTable, Dut, Generator, Measure, PortId, Program, Side};
use crate::source::Problem;
use crate::trial::{Peak, Stream, Trial};
use crate::units::{Exact, Quantity, Time, Unit};

pub(super) fn check(program: &Program, dut: &Dut, trial: &Trial) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut latencies = None;
    for steps in trial.by_send().filter(|steps| steps[0].step.is_some()) {
        let flow = SentFlow { name: &program.traffic(steps[0].traffic).name, steps, dut };
        problems.extend(flow.tuples());
        problems.extend(flow.keepalive());
        problems.extend(flow.overtaken(latencies.get_or_insert_with(|| Latencies::new(dut, trial))));
    }
    if let Some(table) = &dut.connections {
        let connections = Connections::new(dut, trial);
        problems.extend(table_size(table, &connections));
        problems.extend(table_rate(table, &connections));
    }
    problems
}

/// Each trial of a connection procedure must start with an empty table.
pub(super) fn check_measure(program: &Program, dut: &Dut, measure: &Measure) -> Option<Problem> {
    if !measure.procedure.is_of_flows() || measure.has_action_before() || dut.aging().is_some() {
        return None;
    }
    let mut traffic = measure.traffic.iter().filter_map(|id| program.traffic.get(id.0));
    let open = traffic.find(|traffic| traffic.flow.as_ref().is_some_and(|flow| !flow.closes()))?;
    let problem = Problem::warning(format!("nothing empties the table between the trials of `{}`", measure.name))
        .at(measure.span, "each trial would meet the entries of the last")
        .at(open.span, format!("`{}` never closes its conversations", open.name));
    Some(problem.help("name an action that flushes the table in `before`, or give the `dut`'s table its `aging`"))
}

fn cps(rate: Exact) -> Quantity {
    Quantity::new(rate, Unit::ConnectionRate)
}

struct SentFlow<'a> {
    name: &'a str,
    steps: &'a [Stream],
    dut: &'a Dut,
}

impl SentFlow<'_> {
    fn tuples(&self) -> Option<Problem> {
        let (name, first, last) = (self.name, self.steps.first()?, self.steps.last()?);
        let (tuple, rate) = (first.tuple()?, first.frame_rate().0);
        let ends = lives(self.steps, self.dut.aging()).last().and_then(|life| life.ends);
        let lifetime = ends.unwrap_or(last.start).max(last.start) - first.start;
        let at_once = (rate * lifetime.0).ceil().floor_u64();
        let (needs, has) = (at_once.min(first.count), tuple.distinct());
        let [needed, tuples] = [needs, has].map(Quantity::number);
        if needs <= has {
            return self.chance_meetings(needs, has, tuple.fields.iter().any(|field| field.period().is_none()));
        }
        let mut arithmetic = format!("{} * {lifetime} = {}", cps(rate), Quantity::number(at_once));
        if lifetime > last.start - first.start {
            arithmetic += ", with the `aging` after the last step";
        }
        if needs < at_once {
            arithmetic += &format!(", of which {needed} are sent");
        }
        let [addresses, others @ ..] = tuple.fields.map(values);
        let each = others.into_iter().fold(1, u64::saturating_mul);
        let fix = match needs.div_ceil(each) {
            enough if enough > addresses => format!("{} client addresses would do", Quantity::number(enough)),
            _ => "its generators come round together, so nest one in another with `every`".to_owned(),
        };
        let problem = Problem::error(format!("`{name}` needs {needed} tuples, has {tuples}; {fix}"))
            .at(first.spans.rate, arithmetic)
            .at(first.spans.packet, format!("repeats after {tuples} conversations"));
        Some(problem.help(
            "a tuple cannot be used again while its connection is open. Generators move together: to get every \
             pair, give one the other's `count` as its `every`",
        ))
    }

    /// Tuples that are drawn, or shuffled over more than their own period, can recur at any moment.
    fn chance_meetings(&self, open: u64, tuples: u64, drawn: bool) -> Option<Problem> {
        let first = &self.steps[0];
        let expected = Exact::from(first.count) * open.saturating_sub(1).into() / tuples.into();
        let by_chance = drawn || first.shuffle.is_some_and(|round| round > tuples);
        (by_chance && expected >= Exact::ONE).then(|| {
            let [sent, open, tuples, expected] =
                [first.count, open, tuples, expected.floor_u64()].map(Quantity::number);
            let fix = match drawn {
                true => "use `inc` with `order = shuffled` in place of `random`",
                false => "use `order = sequential`, or give the other generators counts that divide the tuples'",
            };
            Problem::warning(format!("some conversations of `{}` will get a tuple that is still open", self.name))
                .at(first.spans.packet, format!("up to about {sent} sent * {open} open / {tuples} tuples = {expected}"))
                .help(fix)
        })
    }

    fn keepalive(&self) -> Option<Problem> {
        let (table, aging) = (self.dut.connections?, self.dut.aging()?);
        let [before, after] = lives(self.steps, Some(aging)).into_iter().find_map(|life| life.cut)?;
        let silence = after.start - before.start;
        let fate = if after.tcp_flags().is_some() { "is dropped" } else { "needs a new entry" };
        let problem = Problem::warning(format!("`{}` is silent for {silence}, and ages out after {aging}", self.name))
            .at(after.spans.name, format!("step {} comes {} late, and {fate}", describe(after), silence - aging))
            .at(table.span, "this table");
        Some(problem.help(format!("send a keepalive more often than every {aging}, or raise `aging` above {silence}")))
    }

    /// A side that answers before it can have heard puts the steps out of order.
    fn overtaken(&self, latencies: &Latencies<'_>) -> Option<Problem> {
        let side = |stream: &Stream| stream.step.as_ref().map(|step| step.side == Side::Client);
        let turns = self.steps.windows(2).filter(|pair| side(&pair[0]) != side(&pair[1]));
        let late = turns.filter_map(|pair| Some((latencies.of(&pair[0])?, pair[1].start - pair[0].start, &pair[0])));
        let ([wire, device, queued], gap, step) =
            late.filter(|(terms, gap, _)| terms.iter().copied().sum::<Time>() > *gap).max_by_key(|late| late.0)?;
        let total = wire + device + queued;
        let message = format!("`{}` has a predicted latency of {total}, and answers after {gap}", self.name);
        let label = format!(
            "step {}: {wire} on the links + {device} in the device + {queued} behind other frames",
            describe(step)
        );
        let help = format!("steps do not wait for each other; raise `step_delay`, and any `wait`, above {total}");
        Some(Problem::warning(message).at(step.spans.name, label).help(help))
    }
}

fn describe(stream: &Stream) -> String {
    stream.step.as_ref().map(|step| format!("{} ({})", step.number + 1, step.label)).unwrap_or_default()
}

/// How many values a field takes, at most.
fn values(field: &Generator) -> u64 {
    match field {
        _ if field.constant().is_some() => 1,
        Generator::Counter { count, .. } => *count,
        Generator::Cycle { values, .. } | Generator::Mix { values, .. } => values.len() as u64,
        _ => {
            field.bounds().map_or(1, |(least, most)| u64::try_from(most - least).unwrap_or(u64::MAX).saturating_add(1))
        }
    }
}

/// The latency that frames often meet. `worst_latency` has all of a trial's streams collide, which is too rare.
struct Latencies<'a> {
    dut: &'a Dut,
    trial: &'a Trial,
    /// For each port, the longest burst that it sends, and that it is sent.
    bursts: Vec<[Time; 2]>,
    /// The time to drain a queue that overflows.
    backlogs: HashMap<(PortId, usize), Time>,
}

impl<'a> Latencies<'a> {
    fn new(dut: &'a Dut, trial: &'a Trial) -> Self {
        let mut bursts = vec![[Time::ZERO; 2]; trial.ports.len()];
        for stream in &trial.streams {
            let time = |port| trial.port(port).speed.wire_time(stream.sizes.max());
            let sent = time(stream.from) * stream.burst.min(stream.count).into();
            bursts[stream.from.0][0] = bursts[stream.from.0][0].max(sent);
            for &port in stream.to.ports() {
                // A burst piles up only as far as it comes in faster than it leaves.
                let piled = time(port) * stream.burst.min(stream.count).into() - sent;
                bursts[port.0][1] = bursts[port.0][1].max(time(port)).max(piled);
            }
        }
        let full = Forecast::new(dut, trial).queues.into_iter().filter(|queue| {
            queue.loss.is_positive() && queue.delivered.0.is_positive() && dut.queues[queue.queue].limit.is_none()
        });
        let backlogs = full.map(|queue| ((queue.port, queue.queue), queue.delivered.byte_time() * dut.buffer.into()));
        Self { dut, trial, bursts, backlogs: backlogs.collect() }
    }

    /// On the links, in the device, and behind other frames.
    fn of(&self, step: &Stream) -> Option<[Time; 3]> {
        let (to, size) = (*step.to.ports().first()?, step.sizes.max());
        let wire = [step.from, to].map(|port| self.trial.port(port).speed.wire_time(size));
        let fabric = self.dut.fabric.map_or(Time::ZERO, |rate| rate.byte_time() * (2 * size).into());
        let queue = crate::predict::Classifier::new(self.dut, step).queue(0);
        let egress = self.backlogs.get(&(to, queue)).copied().unwrap_or(self.bursts[to.0][1]);
        Some([wire[0] + wire[1], self.dut.latency + fabric, self.bursts[step.from.0][0] + egress])
    }
}

fn table_size(table: &ConnectionTable, connections: &Connections<'_>) -> Option<Problem> {
    let (size, (at, peak)) = (table.size?, connections.peak());
    let full = connections.reaches(size).filter(|_| peak > size)?;
    let [short, size, peak] = [peak - size, size, peak].map(Quantity::number);
    let problem = Problem::warning(format!("the table holds {size} connections, and {peak} are open at {at}"))
        .at(table.span, format!("full after {full}, and {peak} - {size} = {short} too small"));
    Some(problem.help(format!("raise `size` to {peak}, or hold fewer: a flow holds its rate times its lifetime")))
}

fn table_rate(table: &ConnectionTable, connections: &Connections<'_>) -> Option<Problem> {
    const SHOWN: usize = 6;
    let (rate, openings) = (table.rate?, || connections.holdings().iter().map(Holding::opening));
    if greatest_backlog(openings(), rate.0) <= rate.0 * ConnectionTable::bucket_depth(rate).0 {
        return None;
    }
    let peak = Peak::of(openings());
    let running = openings().filter(|&(from, until, _)| from <= peak.at && peak.at < until);
    let mut terms: Vec<String> = running.map(|(.., rate)| cps(rate).to_string()).take(SHOWN + 1).collect();
    if let Some(rest) = terms.get_mut(SHOWN) {
        *rest = "more".to_owned();
    }
    let (asked, rate) = (cps(peak.value), cps(rate.0));
    let problem = Problem::warning(format!("the table opens {rate}, and is asked for {asked}"))
        .at(table.span, format!("at {}, new connections come at {}", peak.at, terms.join(" + ")));
    Some(problem.help(format!("raise its `rate` to {asked}, lower the traffic's, or start some of it later")))
}
