//! The line on a terminal that shows a trial as it runs.

use std::time::Duration;

use indicatif::{HumanCount, ProgressBar};
use trafspec_ir::Trial;
use trafspec_runtime::{Observer, Progress};

use crate::terminal;

pub struct LiveRates {
    simulated: bool,
    bar: ProgressBar,
    sending_ends: Duration,
    previous: Progress,
}

impl LiveRates {
    pub fn new(simulated: bool) -> Self {
        Self { simulated, bar: ProgressBar::hidden(), sending_ends: Duration::ZERO, previous: Progress::default() }
    }
}

impl Observer for LiveRates {
    fn trial_started(&mut self, label: &str, trial: &Trial) {
        self.sending_ends = trial.end().duration();
        self.previous = Progress::default();
        self.bar = terminal::progress_bar(trial.frames(), "{prefix} [{bar:20}] {wide_msg}");
        self.bar.set_prefix(if self.simulated { format!("{label} (simulated)") } else { label.to_owned() });
    }

    fn progress(&mut self, now: &Progress) {
        let interval = now.elapsed.saturating_sub(self.previous.elapsed).as_secs_f64();
        if interval == 0.0 {
            return;
        }
        let rate = |now: u64, before: u64| HumanCount((now.saturating_sub(before) as f64 / interval).round() as u64);
        let (tx, rx) = (rate(now.sent, self.previous.sent), rate(now.received, self.previous.received));
        let phase = if now.elapsed > self.sending_ends { ", settling" } else { "" };
        self.bar.set_position(now.sent);
        self.bar.set_message(format!("{:.1}s  tx {tx}pps  rx {rx}pps{phase}", now.elapsed.as_secs_f64()));
        self.previous = *now;
    }

    fn trial_ended(&mut self) {
        self.bar.finish_and_clear();
    }
}
