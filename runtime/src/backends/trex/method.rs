//! How a trial is measured, and what TRex cannot do with it.
//!
//! A server can capture only a modest load, so only a small trial goes through our analyser. TRex counts a larger one.

use trafspec_ir::lab::Lab;
use trafspec_ir::program::{Need, Program};
use trafspec_ir::source::{Problem, Source};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_targets::export::tester::{Findings, Tester};
use trafspec_targets::export::trex::{Countable, Marking, TrexStream, countable};
use trafspec_wire::signature::TrialTag;

use super::abilities::Abilities;
use super::latency::LatencyReaders;
use crate::results::Provided;

/// One core captures each frame as it leaves and as it arrives. This is well below what a core can do.
const CAPTURED_FRAMES_A_SECOND: f64 = 200_000.0;
/// Capturing would spread out a longer burst.
const CAPTURED_BURST: u64 = 32;
const CAPTURED_BYTES: u64 = 256 << 20;

const TOO_MANY_FRAMES: &str = "TRex only counts this trial, since it has more frames than the lab's \
    `trex.capture_frames`, or more than 256MiB; send fewer, so that they can be captured";
const TOO_FAST: &str = "TRex only counts this trial, since it has more than 200kpps or bursts of more than 32 frames; \
    send less, so that its frames can be captured";
const NOT_EXACT: &str = "TRex only counts this trial, since it cannot send its frames exactly and sign them";
const TWO_CLOCKS: &str = "the frames leave one TRex server and arrive at another, and the two share no clock";

#[derive(Clone, Copy)]
pub(super) enum Method {
    /// Each frame carries our signature, and is captured as it leaves and as it arrives.
    Captured(TrialTag),
    /// Holds the reason why the trial is not captured.
    Counted(&'static str),
}

/// A trial as the servers are to get it.
pub(super) struct Plan {
    pub method: Method,
    /// In the order of the trial's streams.
    pub streams: Vec<TrexStream>,
    /// In a counted trial: the indices of its latency streams, or the reason why it has none.
    pub timed: Result<Vec<usize>, &'static str>,
    /// What is approximated or assumed.
    pub notes: Vec<String>,
}

pub(super) struct Planner {
    abilities: Abilities,
    capture_frames: u64,
    approximate: bool,
    latency_readers: LatencyReaders,
    sources: Vec<Source>,
}

fn compile(trial: &Trial, tag: Option<TrialTag>, findings: &mut Findings) -> Vec<TrexStream> {
    let compile = |(id, stream): (_, &Stream)| {
        let marking = tag.map_or(Marking::None, |tag| Marking::Signature(id, tag));
        TrexStream::new(stream, trial.port(stream.from), marking, findings)
    };
    trial.numbered().map(compile).collect()
}

fn errors(findings: &Findings) -> Vec<Problem> {
    findings.problems().into_iter().filter(Problem::is_error).collect()
}

impl Planner {
    pub fn new(lab: &Lab, program: &Program, abilities: Abilities, approximate: bool) -> Self {
        Self {
            abilities,
            capture_frames: lab.trex.capture_frames,
            approximate,
            latency_readers: LatencyReaders::new(program),
            sources: program.sources.clone(),
        }
    }

    /// Tag 0 stands for any here, since a trial that cannot be signed with its own tag is signed with that one.
    pub fn refusals(&self, trial: &Trial) -> Vec<Problem> {
        self.plan(trial, TrialTag::default()).err().unwrap_or_default()
    }

    pub fn provides(&self, trial: &Trial, tag: TrialTag) -> Provided {
        match self.plan(trial, tag) {
            Ok(plan) => plan.provides(trial, &self.abilities),
            // The trial's refusal says all that there is to say.
            Err(_) => Provided::by_analyser(),
        }
    }

    pub fn plan(&self, trial: &Trial, tag: TrialTag) -> Result<Plan, Vec<Problem>> {
        let mut findings = Findings::new(Tester::Trex, self.approximate);
        if findings.refuses_outright(trial) {
            return Err(findings.problems());
        }
        let too_heavy = self.too_heavy_to_capture(trial);
        if too_heavy.is_none() {
            // A tag moves a flow's sequence numbers, perhaps to where they wrap and TRex cannot follow. Tag 0 does not.
            for tag in [tag, TrialTag::default()] {
                let mut exact = Findings::new(Tester::Trex, false);
                let streams = compile(trial, Some(tag), &mut exact);
                if errors(&exact).is_empty() {
                    let notes = exact.notes(&self.sources);
                    return Ok(Plan { method: Method::Captured(tag), streams, timed: Ok(Vec::new()), notes });
                }
            }
        }
        let why = too_heavy.unwrap_or(NOT_EXACT);
        let mut streams = compile(trial, None, &mut findings);
        let mut problems = errors(&findings);
        if problems.is_empty() {
            problems = counting_refusals(trial, &streams, &self.abilities, why);
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        let timed = self.latency_readers.streams(trial, &self.abilities).map(|timed| {
            let indices = timed.keys().copied().collect();
            for (at, stream) in timed {
                streams[at] = stream;
            }
            indices
        });
        Ok(Plan { method: Method::Counted(why), streams, timed, notes: findings.notes(&self.sources) })
    }

    fn too_heavy_to_capture(&self, trial: &Trial) -> Option<&'static str> {
        let bytes = || trial.streams.iter().map(|stream| stream.sizes.total(stream.count)).sum::<u64>();
        if trial.frames() > self.capture_frames || bytes() > CAPTURED_BYTES {
            return Some(TOO_MANY_FRAMES);
        }
        // A stream of a few frames is no load, whatever its rate.
        let lasting = || trial.streams.iter().filter(|stream| stream.count > CAPTURED_BURST);
        let rate: f64 = lasting().map(|stream| stream.frame_rate().0.to_f64()).sum();
        (rate > CAPTURED_FRAMES_A_SECOND || lasting().any(|stream| stream.burst > CAPTURED_BURST)).then_some(TOO_FAST)
    }
}

fn counting_refusals(trial: &Trial, compiled: &[TrexStream], abilities: &Abilities, why_counted: &str) -> Vec<Problem> {
    let mut problems = Vec::new();
    let counters = abilities.counters;
    for (at, (stream, compiled)) in trial.streams.iter().zip(compiled).enumerate() {
        let why = match countable(stream) {
            Countable::Never(why) => why.to_owned(),
            Countable::InSoftwareMode if !abilities.is_software => {
                "it has several VLAN tags, and the server was not started with `--software`".to_owned()
            }
            _ if at == counters => format!("the ports have counters for only {counters} streams"),
            _ if compiled.frames() != Some(stream.count) => "it cannot send just as many frames as planned".to_owned(),
            _ => continue,
        };
        let message = format!("TRex cannot count `{}`: {why}", stream.name);
        problems.push(Problem::error(message).at(stream.spans.name, "here").help(why_counted));
    }
    problems
}

impl Plan {
    fn provides(&self, trial: &Trial, abilities: &Abilities) -> Provided {
        let why = match self.method {
            Method::Captured(_) if abilities.crosses_servers(trial) => {
                return Provided::by_analyser().without(Need::SharedClock, TWO_CLOCKS);
            }
            Method::Captured(_) => return Provided::by_analyser(),
            Method::Counted(why) => why,
        };
        let counts = [Need::Sent, Need::Duration, Need::Arrivals, Need::Counts, Need::Sizes, Need::Strays];
        let times = [Need::Timestamps, Need::SharedClock, Need::FrameTimes];
        let mut provided = Provided::only(&[&counts[..], &times].concat());
        for need in [Need::Identity, Need::Order, Need::Content, Need::Headers, Need::Conversations] {
            provided = provided.without(need, why);
        }
        if let Err(untimed) = self.timed {
            provided = provided.without(Need::Timestamps, untimed);
        }
        // A histogram gives percentiles, but not the latency of the one frame that a procedure tags.
        if trial.streams.iter().any(|stream| stream.tagged.is_some()) {
            provided = provided.without(Need::FrameTimes, why);
        }
        if !abilities.counts_bytes {
            provided = provided.without(Need::Sizes, "a TRex port's card does not count each stream's bytes");
        }
        provided
    }
}
