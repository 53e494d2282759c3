//! One trial on a controller: load, start, poll, settle, stop.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::PortId;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Time;

use super::controller::Controller;
use super::flows::Flow;
use super::port_totals::{PortTotals, allow_for_no_totals};
use crate::backend::{Control, Observer, Progress};
use crate::backends::remote::{CountedStream, TrialClock, check_actions, check_port_speeds};
use crate::results::{Remark, TesterReport, TrialResults};

const STOP_POLL: Duration = Duration::from_millis(10);

struct Poller<'a, 't> {
    controller: &'a Controller,
    trial: &'t Trial,
    /// Each flow has its stream at the same index.
    flows: Vec<Flow<'t>>,
    streams: Vec<CountedStream<'t>>,
    tolerance: Tolerance,
    stop: &'a AtomicBool,
    observer: &'a mut dyn Observer,
    port_fault: Option<Remark>,
}

/// The controller must have been given the trial's config.
pub(super) fn run(
    controller: &Controller,
    trial: &Trial,
    flows: Vec<Flow<'_>>,
    mut tester: TesterReport,
    tolerance: Tolerance,
    control: &mut Control<'_>,
) -> Result<TrialResults, Problem> {
    let stop = control.stop;
    let streams = CountedStream::all(trial, tolerance);
    let observer = &mut *control.observer;
    let mut poller = Poller { controller, trial, flows, streams, tolerance, stop, observer, port_fault: None };

    let before = PortTotals::read_with_links_up(controller, trial, stop)?;
    if stop.load(Relaxed) {
        return Err(Problem::error("interrupted"));
    }
    let mut after = Err(Problem::error("the trial did not run"));
    let running: OnceLock<TrialClock> = OnceLock::new();
    let now = || running.get().map(|clock| clock.trial_time().nanos());
    let commanded = control.commands.run_during(trial, tolerance.lateness, stop, now, || {
        let (clock, (mut transmission, started)) = TrialClock::start(|| controller.start(stop));
        let followed = started.and_then(|warnings| {
            tester.remarks.extend(warnings);
            poller.follow(running.get_or_init(|| clock))
        });
        after = match (followed, transmission.stop()) {
            (Ok(()), Ok(())) => {
                poller.poll(&clock).and_then(|()| if before.is_some() { poller.port_totals() } else { Ok(None) })
            }
            (Err(first), Err(stop)) => Err(Problem { message: format!("{}; {}", first.message, stop.message), ..stop }),
            (Err(problem), Ok(())) | (Ok(()), Err(problem)) => Err(problem),
        };
    });
    let after = after?;
    if stop.load(Relaxed) {
        tester.add(Remark::Interrupted);
    }
    if let Some(port) = after.as_ref().and_then(|totals| totals.port_without_link(trial)) {
        tester.add(Remark::LinkLost { port: format!("port `{}`", port.name) });
    }
    tester.remarks.extend(poller.port_fault);
    tester.remarks.extend(check_actions(trial, &poller.streams, tolerance));
    let in_flows = |port| poller.streams.iter().map(|stream| stream.arrived_on(port)).sum();
    let in_flows: Vec<u64> = (0..trial.ports.len()).map(PortId).map(in_flows).collect();
    let streams = poller.streams.into_iter().map(|stream| stream.finish(&mut tester)).collect();
    let mut results = TrialResults::new(streams, tester, 0);
    match (before, after) {
        (Some(before), Some(after)) => after.add_to(&before, &in_flows, trial, &mut results),
        (None, _) => allow_for_no_totals(&mut results),
        (Some(_), None) => {}
    }
    commanded.add_to(&mut results);
    Ok(results)
}

impl Poller<'_, '_> {
    /// Does nothing once the run is stopped, so that an unanswered call cannot hold up its end.
    fn poll(&mut self, clock: &TrialClock) -> Result<(), Problem> {
        let (moment, rows) = clock.poll(|| self.controller.metrics(self.stop));
        if self.stop.load(Relaxed) {
            return Ok(());
        }
        let rows = rows?;
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for row in &rows {
            by_name.entry(row.name.as_str()).or_default().push(row);
        }
        let mut progress = Progress { elapsed: moment.trial_time().duration(), ..Progress::default() };
        for (flow, stream) in self.flows.iter().zip(&mut self.streams) {
            stream.observe(flow.counters(&by_name)?, moment);
            progress.sent = progress.sent.saturating_add(stream.sent());
            progress.received = progress.received.saturating_add(stream.received().0);
        }
        if self.port_fault.is_none() {
            self.port_fault = check_port_speeds(self.trial, &self.streams, self.tolerance);
        }
        self.observer.progress(&progress);
        Ok(())
    }

    /// `None` once the run is stopped, which makes the trial invalid anyway.
    fn port_totals(&self) -> Result<Option<PortTotals>, Problem> {
        let totals = PortTotals::read(self.controller, self.trial, self.stop);
        if self.stop.load(Relaxed) { Ok(None) } else { totals.map(Some) }
    }

    /// Sleeps until `until`, or until the run is stopped.
    fn sleep(&self, clock: &TrialClock, until: Time) {
        while !self.stop.load(Relaxed) {
            let left = until - clock.now();
            if left <= Time::ZERO {
                return;
            }
            thread::sleep(left.duration().min(STOP_POLL));
        }
    }

    /// Polls until the trial has settled, is stopped, or is known to be invalid.
    ///
    /// A stream that is overdue has failed, so this ends by our own clock whatever the controller says.
    fn follow(&mut self, clock: &TrialClock) -> Result<(), Problem> {
        let mut settled = None;
        loop {
            self.poll(clock)?;
            if self.stop.load(Relaxed) || self.streams.iter().any(CountedStream::has_failed) {
                return Ok(());
            }
            let now = clock.now();
            if settled.is_none() && self.streams.iter().all(|stream| stream.pace.has_sent_all()) {
                settled = Some(now + self.trial.settle);
            }
            let pause = self.streams.iter().map(|stream| stream.pause(now)).min();
            let next_poll = pause.map(|pause| now + pause);
            match settled {
                Some(settled) if next_poll.is_none_or(|next_poll| settled <= next_poll) => {
                    self.sleep(clock, settled);
                    return Ok(());
                }
                _ => self.sleep(clock, next_poll.unwrap_or(now)),
            }
        }
    }
}
