//! `do … after` and `watch`, each on a thread of its own, so that a slow command holds up nothing else.

use std::panic::resume_unwind;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use trafspec_ir::program::{TimedAction, Watch};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Exact, Nanos, Time};

use super::{Commands, child};
use crate::results::{ActionRun, ProbeSamples, Remark, TrialResults};

const LONGEST_SLEEP_MILLIS: u64 = 10;

/// A trial's clock, as a command's thread sees it.
struct Timeline<'a> {
    /// `None` until the trial starts.
    now: &'a (dyn Fn() -> Option<Nanos> + Sync),
    over: AtomicBool,
    stop: &'a AtomicBool,
}

impl Timeline<'_> {
    fn now(&self) -> Option<Time> {
        (self.now)().map(Nanos::time)
    }

    /// Waits until `due` and gives the time then, unless the trial is over first.
    fn reach(&self, due: Time) -> Option<Time> {
        while !self.over.load(Relaxed) && !self.stop.load(Relaxed) {
            let left = match self.now() {
                Some(now) if now >= due => return Some(now),
                Some(now) => due - now,
                None => Time::millis(1),
            };
            thread::sleep(left.min(Time::millis(LONGEST_SLEEP_MILLIS)).duration());
        }
        None
    }
}

/// Ends the timeline even if the traffic panics.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// What a trial's commands gave.
#[derive(Default)]
pub(crate) struct ActionResults {
    probes: Vec<ProbeSamples>,
    runs: Vec<ActionRun>,
    outlasting_action: Option<String>,
    remarks: Vec<Remark>,
}

impl ActionResults {
    pub fn add_to(self, results: &mut TrialResults) {
        results.probes.extend(self.probes);
        results.events.actions = self.runs;
        results.events.outlasting_action = self.outlasting_action;
        results.tester.remarks.extend(self.remarks);
    }
}

impl Commands {
    /// Runs the trial's actions and probes while `traffic` sends it and lets it settle.
    ///
    /// Their threads and children inherit the caller's CPUs, so the caller must not be pinned.
    pub(crate) fn run_during(
        &self,
        trial: &Trial,
        lateness: Time,
        stop: &AtomicBool,
        now: impl Fn() -> Option<Nanos> + Sync,
        traffic: impl FnOnce(),
    ) -> ActionResults {
        let timeline = &Timeline { now: &now, over: AtomicBool::new(false), stop };
        // The probes go on for as long as any action does.
        let probe_timeline = &Timeline { now: &now, over: AtomicBool::new(false), stop };
        let (end, mut found) = (trial.end(), ActionResults::default());
        let actions = if self.skip_actions { &[] } else { &trial.actions[..] };
        let (acted, watched, settled) = thread::scope(|scope| {
            let probe_ending = Ending(&probe_timeline.over);
            let ending = Ending(&timeline.over);
            let acting = actions.iter().map(|timed| {
                scope.spawn(move || {
                    let mut runs = Vec::new();
                    let ended = self.act(timed, end, lateness, timeline, &mut runs);
                    (runs, ended)
                })
            });
            let watching = trial.watches.iter().map(|watch| scope.spawn(move || self.watch(watch, probe_timeline)));
            let (acting, watching): (Vec<_>, Vec<_>) = (acting.collect(), watching.collect());
            traffic();
            let settled = timeline.now();
            drop(ending);
            let acted = join(acting);
            drop(probe_ending);
            (acted, join(watching), settled)
        });
        for (runs, ended) in acted {
            found.runs.extend(runs);
            found.remarks.extend(ended.err());
        }
        found.runs.sort_by_key(|run| run.start);
        let outlasting = found.runs.iter().find(|run| settled.is_some_and(|settled| run.end > settled));
        found.outlasting_action = outlasting.map(|run| run.name.clone());
        for timed in actions.iter().filter(|timed| timed.after >= end) {
            found.remarks.push(Remark::ActionAfterTraffic { action: timed.action.name.clone() });
        }
        for (watch, samples) in trial.watches.iter().zip(watched) {
            // The last sample follows the actions too, however long they took.
            let last = |mut samples: ProbeSamples| {
                if !stop.load(Relaxed) {
                    self.add_sample(watch, timeline.now().unwrap_or(end), &mut samples)?;
                }
                Ok(samples)
            };
            match samples.and_then(last) {
                Ok(samples) => found.probes.push(samples),
                Err(why) => found.remarks.push(Remark::ProbeFailed { probe: watch.probe.clone(), why }),
            }
        }
        found
    }

    /// Takes every turn, late if need be. `end` is that of the traffic.
    fn act(
        &self,
        timed: &TimedAction,
        end: Time,
        lateness: Time,
        timeline: &Timeline<'_>,
        runs: &mut Vec<ActionRun>,
    ) -> Result<(), Remark> {
        let mut next = Some(timed.after);
        while let Some(due) = next {
            let missed = |ended| Remark::ActionMissed { action: timed.action.name.clone(), due, ended };
            match timeline.reach(due) {
                None if timeline.stop.load(Relaxed) => break,
                None => return Err(missed("the trial")),
                // A fault that comes when no frame can meet it would pass any device.
                Some(now) if due < end && now > end.max(due + lateness) => return Err(missed("the traffic")),
                Some(start) => {
                    self.perform(&timed.action).map_err(|problem| Remark::ActionFailed { why: problem.message })?;
                    let name = timed.action.name.clone();
                    let first_due = (due == timed.after).then_some(due);
                    runs.push(ActionRun { name, first_due, start, end: timeline.now().unwrap_or(start) });
                }
            }
            // A command may take effect only as it ends. Later turns repeat what the traffic has already met.
            let is_first_turn = due == timed.after;
            if is_first_turn && due < end && timeline.now().is_some_and(|now| now > end) {
                return Err(missed("its command was slow, and the traffic"));
            }
            next = timed.every.map(|every| due + every).filter(|&due| due < end);
        }
        Ok(())
    }

    /// Leaves out the turns that pass while the probe is running.
    fn watch(&self, watch: &Watch, timeline: &Timeline<'_>) -> Result<ProbeSamples, String> {
        let name = watch.probe.clone();
        let mut probe = ProbeSamples { name, samples: Vec::new(), durations: Vec::new(), every: watch.every };
        let mut due = Time::ZERO;
        while let Some(now) = timeline.reach(due) {
            self.add_sample(watch, now, &mut probe)?;
            due = watch.every * ((timeline.now().unwrap_or(now).0 / watch.every.0).floor() + Exact::ONE);
        }
        if probe.samples.is_empty() && !timeline.stop.load(Relaxed) {
            return Err("the trial ended before it could be read".to_owned());
        }
        Ok(probe)
    }

    fn add_sample(&self, watch: &Watch, now: Time, probe: &mut ProbeSamples) -> Result<(), String> {
        let began = Instant::now();
        probe.samples.push((now, self.sample(watch)?));
        probe.durations.push(Nanos(began.elapsed().as_nanos() as u64).time());
        Ok(())
    }

    fn sample(&self, watch: &Watch) -> Result<Exact, String> {
        let printed = child::run(self.bindings.probe(watch).map_err(|problem| problem.message)?, &self.folder)?;
        if printed.is_cut {
            return Err(format!("it printed over {} bytes, and must print only one number", child::KEPT_BYTES));
        }
        number(printed.text.trim())
            .ok_or_else(|| format!("it did not print one number{}", child::quoted(&printed.text)))
    }
}

fn join<T>(threads: Vec<thread::ScopedJoinHandle<'_, T>>) -> Vec<T> {
    threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
}

/// Tools such as awk print large numbers with an exponent.
fn number(text: &str) -> Option<Exact> {
    let approximate: f64 = text.parse().ok()?;
    Exact::from_decimal(text).or_else(|| Exact::from_decimal(&approximate.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_prints_exactly_one_number() {
        assert_eq!(number("-0.25"), Some(Exact::ratio(-1, 4)));
        assert_eq!(number("1.5e+06"), Some(Exact::whole(1_500_000)));
        assert_eq!(number("18446744073709551615"), Some(u64::MAX.into()));
        for text in ["", "1 2", "1\n2", "12 entries", "1,000", "nan", "inf", "1e300"] {
            assert_eq!(number(text), None, "{text}");
        }
    }
}
