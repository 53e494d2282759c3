//! For one frame size: the latency that the tester adds, and the most that it sends and receives without loss.

use trafspec_ir::program::{Metric, Statistic, Subject};
use trafspec_ir::source::Problem;
use trafspec_ir::units::{Exact, FrameRate, Quantity, Time};
use trafspec_runtime::results::{Remark, TrialResults};

use super::cable::{Cable, Traffic, UDP, count, suspected_cause};
use super::frame_kinds::{Outcome, Verdict};

/// A size usually takes one trial at a light load, one at line rate, and six of the search.
const TRIALS_OF_A_SIZE: usize = 8;
/// A search takes more than six trials if the rate is far below what the host can send.
const MOST_SEARCH_TRIALS: usize = 12;
/// A search ends when it knows the rate to one part in this many.
const RESOLUTION: u64 = 20;
/// Besides sending and settling, a trial takes about this long for its threads and counters.
const OVERHEAD_MS: u64 = 25;
const SHORTEST_TRIAL_MS: u64 = 20;

const LOSS_AT_LIGHT_LOAD: &str = "try another cable or transceiver, and look at the counters of `ethtool -S NAME`";
const DAMAGE: &str = "no load should do this: try another cable, driver or firmware\n\
    if `--jumbo none` mends it, the driver mishandles jumbo frames";
const DEFECTS: [Metric; 3] = [Metric::Corrupted, Metric::Duplicates, Metric::Misdirected];

pub const LATENCIES: [(&str, Statistic); 4] = [
    ("min", Statistic::Min),
    ("p50", Statistic::PerMille(500)),
    ("p99", Statistic::PerMille(990)),
    ("max", Statistic::Max),
];

/// The figures of [`LATENCIES`].
pub type Latency = [Option<Quantity>; LATENCIES.len()];

pub struct SizeResult {
    pub size: u32,
    /// This is of the light load, unless a faster trial damaged frames.
    pub outcome: Outcome,
    pub latency: Latency,
    /// This is `None` unless the size passed.
    pub lossless: Option<Lossless>,
}

/// The fastest trial in which every frame arrived.
pub struct Lossless {
    /// Frames a second from each port, while the other sends as many.
    pub rate: u64,
    pub latency: Latency,
    pub limit: Limit,
}

/// What went wrong in the slowest trial that failed.
pub enum Limit {
    /// No trial failed, up to the most that was to be tried.
    Speed,
    Sender,
    Receiver,
    /// Frames were lost, and no counter of the tester says where.
    Loss,
    /// The tester reported another fault of its own, or suspects one. This holds its words.
    Host(String),
}

impl Limit {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Speed => "speed",
            Self::Sender => "sender",
            Self::Receiver => "receiver",
            Self::Loss => "loss",
            Self::Host(_) => "host",
        }
    }

    pub fn advice(&self) -> Option<&str> {
        match self {
            Self::Speed => None,
            Self::Sender => Some(
                "the host could not send faster\n\
                 give it idle CPUs; for more, use the `dpdk` driver, with more `queues` and `cores`",
            ),
            Self::Receiver => Some(
                "the host dropped frames that had arrived\n\
                 give it idle CPUs, enlarge the receive ring (`ethtool -G NAME rx 4096`), or add `queues` and `cores`",
            ),
            Self::Loss => Some(
                "faster trials lost frames, and no counter of the tester shows where\n\
                 stay below this rate, or a test could blame the device; look for the loss with `ethtool -S NAME`",
            ),
            Self::Host(fault) => Some(fault),
        }
    }
}

/// How long each trial may send, for the whole selftest to take about `time`.
pub fn trial_duration(time: Time, settle: Time, checks: usize, sizes: usize) -> Time {
    let trials = (sizes * TRIALS_OF_A_SIZE) as u64;
    let millis = |time: Time| time.nanos().0 / 1_000_000;
    let waiting = (trials + checks as u64) * (millis(settle) + OVERHEAD_MS);
    Time::millis((millis(time).saturating_sub(waiting) / trials).max(SHORTEST_TRIAL_MS))
}

fn latency(results: &TrialResults) -> Latency {
    let summary = results.summary(&Subject::All, None);
    LATENCIES.map(|(_, statistic)| summary.get(Metric::Latency(statistic)).value())
}

pub fn measure(cable: &mut Cable<'_>, size: u32, duration: Time) -> Result<SizeResult, Problem> {
    let packet = format!("eth() / {UDP}");
    let light = Traffic { packet: &packet, arrives: None, size, rate: cable.light_rate(size), duration };
    if let Some(why) = cable.refusal(&light)? {
        let outcome = Outcome::not_sent(Verdict::Invalid, why);
        return Ok(SizeResult { size, outcome, latency: Latency::default(), lossless: None });
    }
    let results = cable.send_with_retries(&light)?;
    let outcome = Outcome::of(cable, &results, LOSS_AT_LIGHT_LOAD);
    if outcome.verdict != Verdict::Pass {
        return Ok(SizeResult { size, outcome, latency: Latency::default(), lossless: None });
    }
    let best = Lossless { rate: rate_kept(&light, &results), latency: latency(&results), limit: Limit::Speed };
    let mut search = RateSearch { cable, traffic: light, best, damage: None };
    search.run()?;
    let latency = latency(&results);
    match search.damage {
        Some(outcome) => Ok(SizeResult { size, outcome, latency, lossless: None }),
        None => Ok(SizeResult { size, outcome, latency, lossless: Some(search.best) }),
    }
}

/// The rate that a trial is sure to have kept. One that left over 1% of its length late is taken to have lasted that
/// much longer, so that no tolerance makes the host seem faster than it is.
fn rate_kept(traffic: &Traffic<'_>, results: &TrialResults) -> u64 {
    let lateness = results.tester.max_lateness.time().0;
    let planned = traffic.duration.0;
    if lateness <= planned / 100.into() {
        return traffic.rate;
    }
    (Exact::from(traffic.rate) * planned / (planned + lateness)).floor_u64()
}

struct RateSearch<'a, 'b> {
    cable: &'a mut Cable<'b>,
    traffic: Traffic<'a>,
    best: Lossless,
    /// Too fast a trial may lose frames, but one that damages or copies them has found a defect. It ends the search.
    damage: Option<Outcome>,
}

impl RateSearch<'_, '_> {
    /// Tries line rate, and then bisects between the light load and what the host managed to send.
    fn run(&mut self) -> Result<(), Problem> {
        let mut passed = self.traffic.rate;
        let line_rate = self.cable.line_rate(self.traffic.size);
        // A trial that ran late did not fill the link, although it lost nothing.
        let (has_passed, results) = self.attempt(line_rate, line_rate)?;
        if has_passed {
            return Ok(());
        }
        // A host may reach a hundredth of line rate, so a search from there would spend its trials on the way down.
        let sent_by_each = Exact::from(count(&results, Metric::Sent) / 2);
        let took = sent_by_each / line_rate.into() + results.tester.max_lateness.time().0;
        let mut failed = if took.is_zero() { line_rate } else { (sent_by_each / took).floor_u64() };
        for _ in 0..MOST_SEARCH_TRIALS {
            if self.damage.is_some() || failed <= passed + (passed / RESOLUTION).max(1) {
                break;
            }
            let rate = passed.midpoint(failed);
            // One stall of the host should not end the search at half the rate, so a little lateness is let through.
            let (has_passed, _) = self.attempt(rate, rate - rate / 10)?;
            if has_passed {
                passed = rate;
            } else {
                failed = rate;
            }
        }
        Ok(())
    }

    /// Sends at `rate`. The trial passes if it lost nothing, and the sender kept a rate of at least `needed`.
    fn attempt(&mut self, rate: u64, needed: u64) -> Result<(bool, TrialResults), Problem> {
        self.traffic.rate = rate;
        let results = self.cable.send(&self.traffic)?;
        let harm = self.cable.harm(&results);
        if DEFECTS.iter().any(|&metric| count(&results, metric) > 0) {
            let reason = format!("at {}, {}\n{DAMAGE}", FrameRate(rate.into()), harm.join("; "));
            self.damage = Some(Outcome::counted(Verdict::Fail, &results, Some(reason)));
        }
        let kept = rate_kept(&self.traffic, &results);
        let mut limit = limit_of(&results, harm.is_empty());
        if limit.is_none() && kept > self.best.rate {
            self.best.rate = kept;
            self.best.latency = latency(&results);
        }
        if limit.is_none() && kept < needed {
            limit = Some(Limit::Sender);
        }
        let Some(limit) = limit else { return Ok((true, results)) };
        // Each trial that fails is slower than the one that failed before it.
        self.best.limit = limit;
        Ok((false, results))
    }
}

/// Why a trial shows no rate, or `None` if every frame was sent and came through.
fn limit_of(results: &TrialResults, is_unharmed: bool) -> Option<Limit> {
    let tester = &results.tester;
    if tester.faults().any(|fault| matches!(fault, Remark::RxDropped { .. } | Remark::RxStarved { .. })) {
        Some(Limit::Receiver)
    } else if let Some(fault) = tester.faults().find(|fault| !matches!(fault, Remark::TooFewSent { .. })) {
        Some(Limit::Host(fault.to_string()))
    } else if !is_unharmed && count(results, Metric::Sent) > 0 {
        Some(suspected_cause(results).map_or(Limit::Loss, Limit::Host))
    } else if !is_unharmed || tester.has_faults() {
        Some(Limit::Sender)
    } else {
        None
    }
}
