//! A measure as library/procedures.tcl takes it: its streams, and the rates from which its trials are scaled.

use trafspec_ir::program::{Action, Measure, Metric, Preparation, Procedure, RateSpec, Step, TrafficId};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{MeasureTraffic, Stream, Trial};
use trafspec_ir::units::{Exact, Time};

use super::TestJob;
use super::instrumentation::Instrumentation;
use super::streams::Streams;
use super::tcl::{self, Dictionary};
use crate::export::tester::{Blueprint, Findings};

pub(super) struct PlannedMeasure<'a> {
    step: usize,
    measure: &'a Measure,
    traffic: MeasureTraffic<'a>,
    /// The rates at which the search of `at` would end if the device took all. Without `at`, the spec's own rates.
    basis: Vec<Exact>,
    /// No trial of the procedure sends more of any stream, so each sends a part of this one's frames.
    longest: Trial,
    /// The trial for each piece of traffic in `before`.
    preparations: Vec<Trial>,
}

impl<'a> PlannedMeasure<'a> {
    pub fn new(job: &TestJob<'a>, step: usize, measure: &'a Measure) -> Result<Self, Vec<Problem>> {
        let traffic = MeasureTraffic::new(job.program, job.ports, measure)?;
        let mut basis = traffic.declared_rates();
        if let Some(Step::Measure(search)) = measure.at.and_then(|at| job.test.steps.get(at)) {
            // The bit rates that the search found are kept, though the frames may have another size.
            let searched = MeasureTraffic::new(job.program, job.ports, search)?;
            for (found, rate) in searched.members.iter().zip(searched.first_rates()) {
                if let Some(at) = traffic.members.iter().position(|member| member.id == found.id) {
                    basis[at] = rate * found.bits_per_frame / traffic.members[at].bits_per_frame;
                }
            }
        }
        let first_rates = traffic.first_rates();
        let longest = match measure.procedure {
            Procedure::Latency { .. } => {
                let share = headroom(&traffic, &basis, false).min(Exact::ONE);
                traffic.tagged_trial(&basis.iter().map(|&rate| rate * share).collect::<Vec<_>>())?
            }
            Procedure::FrameLoss { .. } => {
                let [own, of_basis] = [&first_rates, &basis].map(|rates| traffic.scaled_to_line_rate(rates, true));
                traffic.trial(&own.into_iter().zip(of_basis).map(|(one, other)| one.max(other)).collect::<Vec<_>>())?
            }
            Procedure::BackToBack { .. } => {
                let counts: Vec<u64> =
                    first_rates.iter().map(|&rate| (rate * measure.duration().0).floor_u64()).collect();
                traffic.counted_trial(&first_rates, &counts)?
            }
            _ => traffic.trial(&first_rates)?,
        };
        let preparations = traffic.preparations().collect::<Result<_, _>>()?;
        Ok(Self { step, measure, traffic, basis, longest, preparations })
    }

    pub fn trials(&self) -> impl Iterator<Item = &Trial> + Clone {
        std::iter::once(&self.longest).chain(&self.preparations)
    }

    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.measure.before.iter().filter_map(|before| match before {
            Preparation::Do(action) => Some(action),
            Preparation::Send(_) => None,
        })
    }

    /// What a report says of the measure, whether or not the script can run it.
    pub fn description(&self, job: &TestJob<'_>) -> Dictionary {
        let measure = self.measure;
        let names = measure.traffic.iter().map(|&id| tcl::text(&job.program.traffic(id).name));
        let results = measure.procedure.results();
        let figures = results.iter().filter(|metric| matches!(metric, Metric::Figure(_) | Metric::Cps));
        let deviations = (job.deviations)(measure, &job.test.dut);
        let theoretical: Exact =
            self.traffic.scaled_to_line_rate(&self.traffic.declared_rates(), true).into_iter().sum();
        Dictionary::default()
            .with("step", self.step)
            .with("name", tcl::text(&measure.name))
            .with("procedure", measure.procedure.name())
            .with("memberNames", tcl::wrapped(names))
            .with("figures", tcl::list(figures.map(|metric| metric.name())))
            .with("size", self.traffic.members[0].mean_size)
            .with("theoreticalPps", theoretical)
            .with("departures", tcl::wrapped(deviations.iter().map(|deviation| tcl::text(deviation))))
    }

    /// The settings with which the script runs the measure. It cannot if this adds a refusal to `findings`.
    pub fn settings(&self, job: &TestJob<'_>, streams: &mut Streams<'_>, findings: &mut Findings) -> Dictionary {
        let measure = self.measure;
        let mut settings = self.description(job);
        let Some(tagged) = self.put_procedure(job, &mut settings) else {
            let limit = format!("has no `{}` in its script", measure.procedure.name());
            findings.refuse(measure.span, limit, "use `trafspec run` for it");
            return settings;
        };
        for traffic in measure.background.iter().map(|&id| job.program.traffic(id)) {
            if matches!(traffic.rate.value, RateSpec::Fill(_)) {
                findings.refuse(
                    traffic.rate.span,
                    "sends a `background` at one rate",
                    "give it a rate in place of `fill`",
                );
            }
        }

        let is_paced = |stream: &Stream| !measure.background.contains(&stream.traffic);
        let defined = streams.define(&self.longest, is_paced, findings);
        self.check_streams(tagged, &defined.instrumentation, streams, findings);
        let numbered = || self.longest.streams.iter().zip(&defined.numbers);
        let numbers_of = |ids: &[TrafficId]| {
            let of_one = |id: TrafficId| numbered().filter(move |(stream, _)| stream.traffic == id);
            tcl::list(ids.iter().flat_map(|&id| of_one(id)).map(|(_, number)| number))
        };
        settings.put("members", numbers_of(&measure.traffic));
        settings.put("tagged", numbers_of(tagged));
        let background = numbers_of(&measure.background);
        settings.put("trial", defined.settings.with("streams", background).word());

        let mut preparations = self.preparations.iter();
        let mut before = Vec::new();
        for preparation in &measure.before {
            match preparation {
                Preparation::Do(action) => before.push(format!("do {}", tcl::text(&action.name))),
                Preparation::Send(_) => before.extend(
                    preparations
                        .next()
                        .map(|it| format!("send {}", streams.define(it, |_| false, findings).whole().word())),
                ),
            }
        }
        settings
            .with("before", tcl::wrapped(before))
            .with("at", measure.at.map_or(tcl::text(""), |at| at.to_string()))
            .with("hasOwnResolution", u8::from(measure.resolution.is_some()))
            .with("duration", measure.duration().0)
            .with("warmup", measure.warmup.0)
            .with("rest", measure.rest().0)
    }

    /// Adds what is particular to the procedure, and gives its tagged streams. `None` if the script lacks it.
    fn put_procedure(&self, job: &TestJob<'_>, settings: &mut Dictionary) -> Option<&'a [TrafficId]> {
        let traffic = &self.traffic;
        let first_rates = traffic.first_rates();
        let cycles = traffic.members.iter().map(|member| member.cycle.map_or("random".to_owned(), |it| it.to_string()));
        settings.put("cycles", tcl::list(cycles));
        match &self.measure.procedure {
            Procedure::Throughput { loss } => {
                settings.put("most", tcl::list(&first_rates));
                settings.put("loss", loss);
                settings.put("resolution", self.measure.resolution());
                settings.put("receivableShare", headroom(traffic, &first_rates, true));
            }
            Procedure::Latency { trials, tagged } => {
                settings.put("basis", tcl::list(&self.basis));
                settings.put("sendableShare", headroom(traffic, &self.basis, false));
                settings.put("trials", trials);
                settings
                    .put("serialisation", tcl::list(self.measure.traffic.iter().map(|&id| self.serialisation(id).0)));
                return Some(tagged);
            }
            Procedure::FrameLoss { step } => {
                settings.put("most", tcl::list(traffic.scaled_to_line_rate(&first_rates, true)));
                settings.put("mostOfBasis", tcl::list(traffic.scaled_to_line_rate(&self.basis, true)));
                settings.put("loadStep", step);
                settings.put("namedLoads", tcl::list(job.test.named_loads(self.step)));
            }
            Procedure::BackToBack { trials } => {
                // By default the search ends at half a frame, so that rounding down cannot lose the last one.
                let fastest = first_rates.iter().copied().max().unwrap_or_default();
                let half_a_frame = Exact::ratio(1, 2) / (fastest * self.measure.duration().0).max(Exact::ONE);
                settings.put("most", tcl::list(&first_rates));
                settings.put("basis", tcl::list(&self.basis));
                settings.put("resolution", self.measure.resolution.unwrap_or(half_a_frame));
                settings.put("trials", trials);
            }
            _ => return None,
        }
        Some(&[])
    }

    /// A member's own time on the link in and on the link out.
    fn serialisation(&self, id: TrafficId) -> Time {
        let Some(stream) = self.longest.streams.iter().find(|stream| stream.traffic == id) else { return Time::ZERO };
        let ports = std::iter::once(&stream.from).chain(stream.to.ports().first());
        ports.map(|&port| self.longest.port(port).speed.wire_time(stream.mean_size())).sum()
    }

    fn check_streams(
        &self,
        tagged: &[TrafficId],
        added: &Instrumentation,
        streams: &Streams<'_>,
        findings: &mut Findings,
    ) {
        let measure = self.measure;
        let test = streams.job.test.span;
        let size = Instrumentation::roomy_size(&self.longest.streams, streams.mode);
        let is_search = matches!(measure.procedure, Procedure::Throughput { .. } | Procedure::BackToBack { .. });
        if is_search && let Some(stream) = self.longest.streams.iter().find(|stream| stream.arrives.is_some()) {
            let limit = "cannot hold the trials of a search to `arrives`";
            findings.differ(stream.spans.name, limit, "a trial with altered frames is taken for clean");
        }
        for &id in measure.traffic.iter().chain(tagged) {
            let Some(group) = self.longest.streams.iter().position(|stream| stream.traffic == id) else {
                findings.refuse(measure.span, "needs a frame of each stream in a trial", "raise `duration`");
                continue;
            };
            let stream = &self.longest.streams[group];
            if !added.grouped[group] {
                let help = format!("send frames of {size}B or more, with a signature");
                findings.refuse(stream.spans.name, "needs a packet group in each stream that it measures", help);
            } else if !added.timed[group] && matches!(measure.procedure, Procedure::Latency { .. }) {
                let what = format!("has no room for its timestamp in frames of {}B", stream.sizes.min());
                findings.warn(test, what, format!("for a latency, send frames of {size}B or more"));
            }
            if tagged.contains(&id) && (stream.sizes.fixed().is_none() || !Blueprint::new(stream).variations.is_empty())
            {
                let limit = "sends each tagged frame as a stream of its own";
                findings.differ(stream.spans.name, limit, "the second is a copy of the first");
            }
        }
    }
}

/// The multiple of these rates that fills a sending port, or with `either_way` any port.
fn headroom(traffic: &MeasureTraffic<'_>, rates: &[Exact], either_way: bool) -> Exact {
    let full: Exact = traffic.scaled_to_line_rate(rates, either_way).into_iter().sum();
    full / rates.iter().copied().sum()
}
