//! One live trial, from waiting for the links to the tester's account of itself.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use trafspec_ir::lab::Tolerance;
use trafspec_ir::{Nanos, PortId, Problem, Sender, Trial};
use trafspec_wire::signature::TrialTag;

use super::account::Account;
use super::bench::OpenPort;
use super::clock::Clock;
use super::cores::Cores;
use super::device::Status;
use super::limits;
use super::pacer::Pacer;
use super::station::Station;
use super::supervisor::supervise;
use super::turns::Turns;
use super::workers::{Receiving, Sending, Shared};
use crate::evidence::Recorder;
use crate::{Analyser, Control, Progress, TesterReport, TrialResults};

/// Time for a NIC to empty its transmit ring, if the trial did not settle for that long.
const FLUSH: Duration = Duration::from_millis(20);

pub(super) struct Run<'a> {
    pub ports: &'a mut [OpenPort],
    pub cores: &'a Cores,
    pub tolerance: Tolerance,
    pub tag: TrialTag,
}

impl Run<'_> {
    pub fn run(
        self,
        station: &mut Station,
        mut trial: Trial,
        control: &mut Control<'_>,
    ) -> Result<TrialResults, Problem> {
        let stop = control.stop;
        let stopped = || stop.load(Relaxed);
        for (open, port) in self.ports.iter_mut().zip(&trial.ports) {
            open.await_link(port, stopped)?;
        }
        station.resolve(&mut trial, stop)?;

        let analyser = Analyser::new(&trial, self.tag);
        let recorder = control.observer.capture_limit().map(|limit| Recorder::new(&trial, self.tag, limit));
        let pacers = (0..trial.ports.len()).map(PortId).map(|port| {
            let sender = || Sender::new(&trial, port, self.tag, Some(analyser.departure_log()));
            trial.streams_from(port).next().map(|_| Pacer::new(sender(), &trial, port, self.tolerance))
        });
        let pacers = pacers.collect();
        station.serve(&Clock::starting_now(), |_, _| {});
        let before: Vec<Status> = self.ports.iter_mut().map(OpenPort::status).collect::<Result<_, _>>()?;

        let timestamps = self.ports.iter().all(|port| port.traits.timestamps);
        let shared = Shared::new(trial.settle.nanos());
        let mut sending = Sending { outlets: &mut station.outlets, pacers, turns: Turns::of(&trial), failure: None };
        let mut receiving = Receiving::new(&mut station.inlets, timestamps, analyser, recorder);
        let mut seen_down = None;
        let look = |now: Nanos| {
            let (sent, received) = (shared.sent.0.load(Relaxed), shared.received.0.load(Relaxed));
            control.observer.progress(&Progress { elapsed: Duration::from_nanos(now.0), sent, received });
            seen_down = self.ports.iter_mut().position(|port| !port.status().is_ok_and(|status| status.up));
            seen_down.is_some()
        };
        let now = || shared.clock.get().map(Clock::now);
        let commanded = control.commands.beside(&trial, self.tolerance.lateness, stop, now, || {
            supervise(self.cores, &shared, &mut sending, &mut receiving, stopped, look);
        });
        sending.pacers.iter_mut().flatten().for_each(Pacer::stop);
        if before.iter().any(|status| status.transmitted.is_some()) {
            thread::sleep(FLUSH);
        }

        let max_lateness = sending.pacers.iter().flatten().map(|pacer| pacer.lateness).max().unwrap_or_default();
        let mut tester = TesterReport {
            notes: limits::caveats(&trial, self.ports),
            max_lateness,
            late: max_lateness > self.tolerance.lateness.nanos(),
            dropped: Some(0),
            longest_poll_gap: (!timestamps).then_some(receiving.longest_gap),
            ..TesterReport::default()
        };
        if stopped() {
            tester.faults.push("the trial was interrupted".to_owned());
        }
        for (at, (port, before)) in self.ports.iter_mut().zip(&before).enumerate() {
            let sent = sending.pacers[at].as_ref().map_or(0, |pacer| pacer.frames);
            match port.status() {
                Ok(after) => {
                    let mut account = Account::between(before, &after, sent);
                    account.lost_link |= seen_down == Some(at);
                    if let Some(recorder) = &mut receiving.recorder {
                        recorder.dropped(PortId(at), account.rx_drops);
                    }
                    report(port, &account, &mut tester);
                }
                Err(problem) => tester.faults.push(problem.message),
            }
        }
        if let Some((port, error)) = &sending.failure {
            tester.faults.push(format!("port `{}` could not send: {error}", trial.port(*port).name));
        }
        if self.ports.iter().any(|port| port.traits.timestamps) && shared.clock.get().is_some_and(Clock::was_stepped) {
            tester
                .faults
                .push("the time of day was set during the trial, so the kernel's timestamps are wrong".to_owned());
        }
        let offered = sending.pacers.iter().flatten().flat_map(|pacer| pacer.sender.offered());
        let mut results = receiving.analyser.finish(offered, tester);
        commanded.add_to(&mut results);
        if let Some(recorder) = receiving.recorder {
            control.observer.captured(recorder.finish(&trial, &results.tester));
        }
        Ok(results)
    }
}

fn report(port: &OpenPort, account: &Account, tester: &mut TesterReport) {
    let name = format!("port `{}` ({})", port.name, port.traits.name);
    let &Account { rx_drops, tx_drops, rx_errors, lost_link } = account;
    if lost_link {
        tester.faults.push(format!("{name} lost its link"));
    }
    if rx_drops > 0 {
        tester.faults.push(format!("the tester dropped {rx_drops} frames that arrived on {name}"));
    }
    if tx_drops > 0 {
        tester.faults.push(format!("the tester dropped {tx_drops} frames that should have left {name}"));
    }
    if rx_errors > 0 {
        tester.notes.push(format!("{name} discarded {rx_errors} frames with a bad FCS or length"));
    }
    if !port.traits.knows_drops {
        let doubt = format!("{name} does not count its own drops, so loss may be the tester's");
        tester.notes.push(doubt.clone());
        tester.doubts.push(doubt);
    }
    tester.dropped = tester.dropped.filter(|_| port.traits.knows_drops).map(|total| total + rx_drops);
}
