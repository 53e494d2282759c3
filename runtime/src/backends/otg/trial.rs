//! One trial on a controller: load, start, poll, settle, stop.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use trafspec_ir::lab::Tolerance;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Nanos, Time};

use super::Prepared;
use super::controller::Controller;
use super::flows::{Flow, Moment};
use crate::backend::{Control, Observer, Progress};
use crate::results::{Remark, TesterReport, TrialResults};

const POLL_MILLIS: u64 = 200;
const STOP_POLL: Duration = Duration::from_millis(10);

fn since(instant: Instant) -> Nanos {
    Nanos(instant.elapsed().as_nanos() as u64)
}

struct Poller<'a, 't> {
    controller: &'a Controller,
    flows: Vec<Flow<'t>>,
    tolerance: Tolerance,
    stop: &'a AtomicBool,
    observer: &'a mut dyn Observer,
    /// The traffic began between these two.
    asked: Instant,
    started: Instant,
}

pub(super) fn run(
    controller: &Controller,
    trial: &Trial,
    Prepared { config, flows, notes }: Prepared<'_>,
    tolerance: Tolerance,
    control: &mut Control<'_>,
) -> Result<TrialResults, Problem> {
    let mut tester = TesterReport { remarks: notes, ..TesterReport::default() };
    if flows.is_empty() {
        return Ok(TrialResults::new(Vec::new(), tester, 0));
    }
    let as_remark = |warning| Remark::ControllerWarning { warning };
    tester.remarks.extend(controller.configure(&config)?.into_iter().map(as_remark));
    if control.stopped() {
        return Err(Problem::error("interrupted"));
    }

    let (stop, asked, clock) = (control.stop, Instant::now(), OnceLock::new());
    let mut poller = Poller { controller, flows, tolerance, stop, observer: control.observer, asked, started: asked };
    let mut ended = Ok(());
    let now = || clock.get().copied().map(since);
    let commanded = control.commands.run_during(trial, tolerance.lateness, stop, now, || {
        let (mut transmission, started) = controller.start();
        let followed = started.and_then(|warnings| {
            tester.remarks.extend(warnings.into_iter().map(as_remark));
            poller.started = *clock.get_or_init(Instant::now);
            poller.follow(trial.settle)
        });
        ended = match (followed, transmission.stop()) {
            (Err(first), Err(stop)) => Err(Problem { message: format!("{}; {}", first.message, stop.message), ..stop }),
            (followed, stopped) => followed.and(stopped).and_then(|()| poller.poll().map(drop)),
        };
    });
    if stop.load(Relaxed) {
        tester.add(Remark::Interrupted);
    }
    ended?;
    let streams = poller.flows.into_iter().map(|flow| flow.finish(&mut tester)).collect();
    tester.late = tester.max_lateness > tolerance.lateness.nanos();
    if tester.late {
        tester.add(Remark::StillSending { by: tester.max_lateness.time() });
    }
    let mut results = TrialResults::new(streams, tester, 0);
    commanded.add_to(&mut results);
    Ok(results)
}

impl Poller<'_, '_> {
    fn now(&self) -> Time {
        since(self.started).time()
    }

    /// Gives the time at which it asked.
    fn poll(&mut self) -> Result<Time, Problem> {
        let earliest = self.now();
        let rows = self.controller.metrics()?;
        let moment = Moment { earliest, latest: since(self.asked).time() };
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        rows.iter().for_each(|row| by_name.entry(row.name.as_str()).or_default().push(row));
        let mut progress = Progress { elapsed: earliest.duration(), ..Progress::default() };
        for flow in &mut self.flows {
            flow.read(&by_name, moment, self.tolerance)?;
            progress.sent += flow.latest.frames_tx;
            progress.received += flow.latest.frames_rx;
        }
        self.observer.progress(&progress);
        Ok(earliest)
    }

    /// Sleeps until the next poll is due, or until `limit`. False if the run is stopped.
    fn pause(&self, limit: Time) -> bool {
        let until = limit.min(self.now() + Time::millis(POLL_MILLIS));
        while !self.stop.load(Relaxed) {
            let left = until - self.now();
            if left <= Time::ZERO {
                return true;
            }
            thread::sleep(left.duration().min(STOP_POLL));
        }
        false
    }

    /// Ends by our own clock, whatever the controller says: a flow that misses its deadline has spoilt the trial.
    fn follow(&mut self, settle: Time) -> Result<(), Problem> {
        let mut polled = Time::ZERO;
        while let Some(deadline) =
            self.flows.iter().filter(|flow| !flow.has_sent_all()).map(|flow| flow.deadline(self.tolerance)).min()
        {
            if polled >= deadline || !self.pause(deadline) {
                return Ok(());
            }
            polled = self.poll()?;
        }
        let settled = self.now() + settle;
        while self.pause(settled) && self.now() < settled {
            self.poll()?;
        }
        Ok(())
    }
}
