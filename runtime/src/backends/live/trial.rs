//! One live trial, from waiting for the links to the tester's report on its own work.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use trafspec_ir::frames::{SendLog, Sender};
use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::PortId;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::TrialTag;

use super::clock::Clock;
use super::cores::Cores;
use super::counter_delta::CounterDelta;
use super::drivers::device::Status;
use super::limits;
use super::open_ports::OpenPort;
use super::port_queues::PortQueues;
use super::queue_assignment::QueueAssignment;
use super::send::link_budget::LinkBudget;
use super::send::pacer::Pacer;
use super::send::reply_order::ReplyOrder;
use super::shards::Shard;
use super::supervisor::supervise;
use super::workers::{Receiving, Sending, Shared};
use crate::backend::{Control, Progress};
use crate::evidence::Recorder;
use crate::results::{Remark, TesterReport, TrialResults};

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
        port_queues: &mut PortQueues,
        mut trial: Trial,
        control: &mut Control<'_>,
    ) -> Result<TrialResults, Problem> {
        let stop = control.stop;
        let stopped = || stop.load(Relaxed);
        for (open, port) in self.ports.iter_mut().zip(trial.ports.iter()) {
            open.await_link(port, stopped)?;
        }
        port_queues.resolve(&mut trial, stop)?;

        let timestamps = self.ports.iter().all(|port| port.capabilities.timestamps);
        let (sender_count, receiver_count) = self.cores.senders_and_receivers();
        let counts: Vec<usize> = port_queues.tx_paths.iter().map(Vec::len).collect();
        let assignment = QueueAssignment::new(&trial, &counts, sender_count, receiver_count);
        let mut shards = Shard::for_threads(&trial, self.tag, receiver_count, &assignment.owners);
        if let Some(limit) = control.observer.capture_limit() {
            Shard::record(&mut shards, Recorder::new(&trial, self.tag, limit));
        }
        let pacers = self.pacers(&trial, &assignment, &Shard::send_log(&shards));
        port_queues.serve(&Clock::starting_now(), |_, _| {});
        let before: Vec<Status> = self.ports.iter_mut().map(OpenPort::status).collect::<Result<_, _>>()?;

        let shared = Shared::new(trial.settle.nanos(), sender_count, receiver_count);
        let mut reply_order = ReplyOrder::of(&trial);
        let mut senders: Vec<_> = (0..sender_count).map(|number| Sending::new(number, reply_order.take())).collect();
        let mut receivers: Vec<_> =
            shards.into_iter().enumerate().map(|(number, shard)| Receiving::new(number, timestamps, shard)).collect();
        let halves = port_queues.tx_paths.iter_mut().flatten().zip(port_queues.rx_paths.iter_mut().flatten());
        for ((queue, pacer), (tx_path, rx_path)) in assignment.queues.iter().flatten().zip(pacers).zip(halves) {
            senders[queue.sender].queues.push((tx_path, pacer));
            receivers[queue.receiver].rx_paths.push(rx_path);
        }
        let mut seen_down = None;
        let check_links = |now: Nanos| {
            let [sent, received] = shared.sent_and_received();
            control.observer.progress(&Progress { elapsed: Duration::from_nanos(now.0), sent, received });
            seen_down = self.ports.iter_mut().position(|port| !port.status().is_ok_and(|status| status.up));
            seen_down.is_some()
        };
        let now = || shared.clock.get().map(Clock::now);
        let action_results = control.commands.run_during(&trial, self.tolerance.lateness, stop, now, || {
            supervise(self.cores, &shared, &mut senders, &mut receivers, stopped, check_links);
        });
        let failure = senders.iter_mut().find_map(|sending| sending.failure.take());
        let queues = senders.into_iter().flat_map(|sending| sending.queues);
        let mut pacers: Vec<(PortId, Pacer)> =
            queues.filter_map(|(tx_path, pacer)| Some((tx_path.port, pacer?))).collect();
        pacers.iter_mut().for_each(|(_, pacer)| pacer.stop());
        let longest_gap = receivers.iter().map(|receiving| receiving.longest_gap).max();
        let mut shards: Vec<_> = receivers.into_iter().map(|receiving| receiving.shard).collect();
        let mut recorder = Shard::take_recorder(&mut shards);
        if before.iter().any(|status| status.transmitted.is_some()) {
            thread::sleep(FLUSH);
        }

        let max_lateness = pacers.iter().map(|(_, pacer)| pacer.lateness).max().unwrap_or_default();
        let mut tester = TesterReport {
            remarks: limits::caveats(&trial, self.ports),
            max_lateness,
            late: max_lateness > self.tolerance.lateness.nanos(),
            dropped: Some(0),
            longest_poll_gap: longest_gap.filter(|_| !timestamps),
        };
        for &port in &assignment.unspread {
            tester.add(Remark::OneTxQueue { name: trial.port(port).name.clone() });
        }
        if stopped() {
            tester.add(Remark::Interrupted);
        }
        for (at, (port, before)) in self.ports.iter_mut().zip(&before).enumerate() {
            let sent = pacers.iter().filter(|(port, _)| port.0 == at).map(|(_, pacer)| pacer.frames).sum();
            match port.status() {
                Ok(after) => {
                    let mut counters = CounterDelta::between(before, &after, sent);
                    counters.lost_link |= seen_down == Some(at);
                    if let Some(recorder) = &mut recorder {
                        recorder.dropped(PortId(at), counters.rx_drops);
                    }
                    report(port, &counters, &mut tester);
                }
                Err(problem) => tester.add(Remark::PortUnreadable { why: problem.message }),
            }
        }
        if let Some((port, error)) = &failure {
            tester.add(Remark::SendFailed { name: trial.port(*port).name.clone(), error: error.to_string() });
        }
        if self.ports.iter().any(|port| port.capabilities.timestamps)
            && shared.clock.get().is_some_and(Clock::was_stepped)
        {
            tester.add(Remark::ClockStepped);
        }
        let offered = pacers.iter().flat_map(|(_, pacer)| pacer.sender.offered());
        let mut results = Shard::finish(shards, offered, tester);
        action_results.add_to(&mut results);
        if let Some(recorder) = recorder {
            control.observer.captured(recorder.finish(&trial, &results.tester));
        }
        Ok(results)
    }

    /// For each queue of each port in turn; `None` for one that sends nothing.
    fn pacers(&self, trial: &Trial, assignment: &QueueAssignment, log: &SendLog) -> Vec<Option<Pacer>> {
        let mut pacers = Vec::new();
        for (port, queues) in assignment.queues.iter().enumerate() {
            let mut links = LinkBudget::shared_by(queues.iter().filter(|queue| !queue.streams.is_empty()).count());
            pacers.extend(queues.iter().map(|queue| {
                let link = queue.streams.first().and_then(|_| links.next())?;
                let sender = Sender::of_streams(trial, &queue.streams, self.tag, Some(log.clone()));
                Some(Pacer::new(sender, link, trial, PortId(port), self.tolerance))
            }));
        }
        pacers
    }
}

fn report(port: &OpenPort, counters: &CounterDelta, tester: &mut TesterReport) {
    let name = format!("port `{}` ({})", port.name, port.capabilities.name);
    let &CounterDelta { rx_drops, tx_drops, rx_errors, qdisc_drops, lost_link } = counters;
    if lost_link {
        tester.add(Remark::LinkLost { port: name.clone() });
    }
    if rx_drops > 0 {
        tester.add(Remark::RxDropped { frames: rx_drops, port: name.clone() });
    }
    if tx_drops > 0 {
        tester.add(Remark::TxDropped { frames: tx_drops, port: name.clone() });
    }
    if qdisc_drops > 0 {
        tester.add(Remark::QdiscDropped { frames: qdisc_drops, port: name.clone() });
    }
    if rx_errors > 0 {
        tester.add(Remark::RxErrors { frames: rx_errors, port: name.clone() });
    }
    if !port.capabilities.knows_drops {
        tester.add(Remark::DropsUnknown { port: name });
    }
    tester.dropped = tester.dropped.filter(|_| port.capabilities.knows_drops).map(|total| total + rx_drops);
}
