//! The line on a terminal that shows a trial, or a procedure's many trials, as it runs.

use std::time::{Duration, Instant};

use indicatif::{FormattedDuration, HumanCount, ProgressBar};
use trafspec_ir::trial::Trial;
use trafspec_runtime::backend::{Observer, Progress};

use super::missing_frames::MissingFrames;
use super::time_left::TestUnderWay;
use crate::terminal;

const STEPS: u64 = 1000;

pub struct LiveRates {
    simulated: bool,
    bar: ProgressBar,
    frames: u64,
    sending_ends: Duration,
    settled: Duration,
    previous: Progress,
    missing: MissingFrames,
    procedure: Option<Procedure>,
    test: Option<TestUnderWay>,
}

struct Procedure {
    started: Instant,
    done: u32,
    expected: u32,
}

impl Procedure {
    /// The share of it that is done, when this share of the current trial is.
    fn share(&self, of_trial: f64) -> f64 {
        (f64::from(self.done) + of_trial.min(1.0)) / f64::from(self.expected)
    }

    /// Going by the time taken so far counts rests, actions and retries, and suits the simulator too.
    fn status(&self, share: f64, elapsed: Duration) -> String {
        let left = Duration::try_from_secs_f64((elapsed.as_secs_f64() * (1.0 - share) / share).ceil());
        let left = left.map(|left| format!(", {} left", FormattedDuration(left))).unwrap_or_default();
        format!("trial {}/{}{left}", self.done + 1, self.expected)
    }
}

impl LiveRates {
    pub fn new(simulated: bool) -> Self {
        let (frames, sending_ends, settled, previous, missing, procedure, test) = Default::default();
        Self {
            simulated,
            bar: ProgressBar::hidden(),
            frames,
            sending_ends,
            settled,
            previous,
            missing,
            procedure,
            test,
        }
    }

    pub fn test_started(&mut self, test: TestUnderWay) {
        self.test = Some(test);
    }

    fn open(&mut self, label: &str) {
        self.bar = terminal::progress_bar(STEPS, "{prefix} [{bar:12}] {wide_msg}");
        let label = &*trafspec_ir::source::printable(label);
        self.bar.set_prefix(if self.simulated { format!("{label} (simulated)") } else { label.to_owned() });
    }

    fn show(&self, share: f64, message: String) {
        self.bar.set_position((share * STEPS as f64) as u64);
        // It comes first, since the end of the line is cut off on a narrow terminal.
        let of_the_run = self.test.as_ref().map(TestUnderWay::status).filter(|status| !status.is_empty());
        self.bar.set_message(of_the_run.map(|status| status + "; ").unwrap_or_default() + &message);
    }
}

impl Observer for LiveRates {
    fn trial_started(&mut self, label: &str, trial: &Trial) {
        // A live port counts each fragment as it leaves, but only whole packets as they arrive.
        let counts_fragments = !self.simulated && trial.streams.iter().any(|stream| stream.fragmentation.is_some());
        self.frames = if counts_fragments { trial.frames_on_links() } else { trial.frames() };
        self.sending_ends = trial.end().duration();
        self.settled = self.sending_ends + if self.simulated { Duration::ZERO } else { trial.settle.duration() };
        self.previous = Progress::default();
        if self.procedure.is_none() {
            self.open(label);
        }
        if counts_fragments {
            self.missing = MissingFrames::default();
        } else if !self.bar.is_hidden() {
            self.missing = MissingFrames::new(trial);
        }
    }

    fn progress(&mut self, now: &Progress) {
        let interval = now.elapsed.saturating_sub(self.previous.elapsed).as_secs_f64();
        if interval == 0.0 {
            return;
        }
        let rate = |now: u64, before: u64| HumanCount((now.saturating_sub(before) as f64 / interval).round() as u64);
        let (tx, rx) = (rate(now.sent, self.previous.sent), rate(now.received, self.previous.received));
        let phase = if now.elapsed > self.sending_ends { ", settling" } else { "" };
        let (share, status) = match &self.procedure {
            Some(procedure) => {
                let share = procedure.share(now.elapsed.div_duration_f64(self.settled));
                (share, procedure.status(share, procedure.started.elapsed()))
            }
            None => (now.sent as f64 / self.frames as f64, format!("{:.1}s", now.elapsed.as_secs_f64())),
        };
        let missing = self.missing.update(now).map(|frames| format!("  missing {}", HumanCount(frames)));
        self.show(share, format!("{status}{}  tx {tx}pps  rx {rx}pps{phase}", missing.unwrap_or_default()));
        self.previous = *now;
    }

    fn trial_ended(&mut self) {
        if self.procedure.is_none() {
            self.bar.finish_and_clear();
        }
    }

    fn procedure_progress(&mut self, label: &str, done: u32, expected: u32) {
        if self.procedure.is_none() {
            self.open(label);
        }
        let started = self.procedure.as_ref().map_or_else(Instant::now, |procedure| procedure.started);
        let procedure = Procedure { started, done, expected };
        let share = procedure.share(0.0);
        self.show(share, procedure.status(share, started.elapsed()));
        self.procedure = Some(procedure);
    }

    fn procedure_ended(&mut self) {
        self.procedure = None;
        self.bar.finish_and_clear();
    }
}
