//! One live trial, from waiting for the links to the tester's report on its own work.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use trafspec_ir::frames::{ReflectingSender, SendLog, Sender};
use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::PortId;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{StreamId, Trial};
use trafspec_ir::units::Nanos;
use trafspec_wire::signature::TrialTag;
use trafspec_wire::vectors::Vectors;

use super::clock::Clock;
use super::cores::Cores;
use super::counter_delta::CounterDelta;
use super::drivers::device::Status;
use super::gateways::Resolver;
use super::links::Links;
use super::open_ports::OpenPort;
use super::port_queues::PortQueues;
use super::queue_assignment::QueueAssignment;
use super::send::link_budget::LinkBudget;
use super::send::overdue::{Overdue, ThreadProgress};
use super::send::pacer::Pacer;
use super::send::reply_order::ReplyOrder;
use super::send::source::Source;
use super::shards::Shard;
use super::supervisor::supervise;
use super::workers::{Receiving, Sending, Shared};
use super::{limits, own_drops, own_reordering, taps};
use crate::backend::{Control, Progress};
use crate::backends::burst_timer::stretched_send;
use crate::evidence::Recorder;
use crate::reflection::Conversations;
use crate::results::{Remark, Stalls, TesterReport, TrialResults};

pub(super) struct Run<'a> {
    pub ports: &'a mut [OpenPort],
    pub cores: &'a Cores,
    pub links: &'a mut Links,
    pub resolver: &'a mut Resolver,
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
        let down_at_start = port_queues.serve_taps_during(|| self.links.down_at_start(&trial, stopped))?;
        for (at, (open, port)) in self.ports.iter_mut().zip(trial.ports.iter()).enumerate() {
            if !down_at_start.contains(&PortId(at)) {
                port_queues.serve_taps_during(|| open.await_link(port, stopped))?;
            }
        }
        let gateway_remarks = self.resolver.resolve(port_queues, &mut trial, &down_at_start, stop)?;

        let timestamps = self.ports.iter().all(|port| port.capabilities.timestamps);
        let (sender_count, receiver_count) = self.cores.senders_and_receivers();
        let counts: Vec<usize> = port_queues.tx_paths.iter().map(Vec::len).collect();
        let assignment = QueueAssignment::new(&trial, &counts, sender_count, receiver_count);
        let mut shards =
            port_queues.serve_taps_during(|| Shard::for_threads(&trial, self.tag, receiver_count, &assignment.owners));
        let tap_inbox = port_queues.taps.as_ref().map(|taps| taps.inbox.clone());
        if let Some(taps) = &port_queues.taps {
            taps.note_trial(&trial, self.tag);
            Shard::pass_foreign_frames_to(&mut shards, &taps.inbox);
        }
        if let Some(limit) = control.observer.capture_limit() {
            Shard::record(&mut shards, Recorder::new(&trial, self.tag, limit));
        }
        let reflection = Shard::reflect(&mut shards).map(|conversations| {
            let queues = assignment.queues.iter().flatten().filter(|queue| reflects(&trial, &queue.streams)).count();
            // If no step has an answer, nothing ever waits, and the receivers may sleep as long as they like.
            let turn = conversations.shortest_turn().unwrap_or(Nanos(1_000_000_000));
            (conversations, ThreadProgress::new(turn, queues, receiver_count))
        });
        let pacers = port_queues
            .serve_taps_during(|| self.pacers(&trial, &assignment, &Shard::send_log(&shards), reflection.as_ref()));
        port_queues.serve(&Clock::starting_now(), |_, _| {});
        let mut links = self.links.begin_trial(&trial, self.tolerance.lateness)?;
        let before: Vec<Status> = self.ports.iter_mut().map(OpenPort::status).collect::<Result<_, _>>()?;

        for tx_path in port_queues.tx_paths.iter_mut().flatten() {
            tx_path.neighbour_frames = 0;
        }
        // What the taps lost before the trial says nothing about it.
        port_queues.take_tap_losses(self.ports);

        let shared = Shared::new(trial.settle.nanos(), sender_count, receiver_count);
        let reply_orders = ReplyOrder::for_senders(&trial, &assignment.senders_in_turn(&trial, sender_count));
        let mut senders: Vec<_> = (0..).zip(reply_orders).map(|(number, order)| Sending::new(number, order)).collect();
        let mut receivers: Vec<_> =
            shards.into_iter().enumerate().map(|(number, shard)| Receiving::new(number, timestamps, shard)).collect();
        for receiving in &mut receivers {
            receiving.progress = reflection.as_ref().map(|(_, progress)| progress.clone());
        }
        let tx_paths = port_queues.tx_paths.iter_mut().flatten();
        for ((queue, pacer), tx_path) in assignment.queues.iter().flatten().zip(pacers).zip(tx_paths) {
            senders[queue.sender].queues.push((tx_path, pacer));
        }
        for (queues, rx_paths) in assignment.queues.iter().zip(&mut port_queues.rx_paths) {
            // A port may receive on more queues than it sends on.
            for (queue, rx_path) in queues.iter().cycle().zip(rx_paths) {
                receivers[queue.receiver].rx_paths.push(rx_path);
            }
        }
        let may_be_down = trial.links.ports();
        let mut seen_down = None;
        let check_links = |now: Nanos| {
            let [sent, received] = shared.sent_and_received();
            control.observer.progress(&Progress { elapsed: Duration::from_nanos(now.0), sent, received });
            seen_down = self.ports.iter_mut().enumerate().position(|(at, port)| {
                !port.status().is_ok_and(|status| status.up || may_be_down.contains(&PortId(at)))
            });
            seen_down.is_some()
        };
        let now = || shared.clock.get().map(Clock::now);
        let action_results = thread::scope(|scope| {
            let (_acting, actions_ended) = mpsc::channel();
            let (senders, receivers) = (&mut senders, &mut receivers);
            control.commands.run_during(&trial, self.tolerance.lateness, stop, now, || {
                let (senders, receivers) = (senders, receivers);
                let watch_links = |time| links.watch_for(time, || shared.clock.get());
                supervise(self.cores, &shared, senders, receivers, stopped, check_links, watch_links);
                // An action may outlast the traffic, and may be waiting for what a tap carries.
                if let Some(inbox) = &tap_inbox {
                    let tx_paths =
                        senders.iter_mut().flat_map(|it| &mut it.queues).map(|(path, _)| &mut **path).collect();
                    let rx_paths =
                        receivers.iter_mut().flat_map(|it| &mut it.rx_paths).map(|path| &mut **path).collect();
                    scope.spawn(move || taps::serve_until(&actions_ended, inbox, tx_paths, rx_paths));
                }
            })
        });
        let after: Vec<Result<Status, Problem>> = self.ports.iter_mut().map(OpenPort::status).collect();
        if let Some(clock) = shared.clock.get() {
            links.poll(clock);
        }
        let failure = senders.iter_mut().find_map(|sending| sending.failure.take());
        let mut sent_by_port = vec![0; self.ports.len()];
        for (tx_path, pacer) in senders.iter().flat_map(|sending| &sending.queues) {
            sent_by_port[tx_path.port.0] += tx_path.neighbour_frames + pacer.as_ref().map_or(0, |pacer| pacer.frames);
        }
        let queues = senders.into_iter().flat_map(|sending| sending.queues);
        let mut pacers: Vec<(PortId, Pacer)> =
            queues.filter_map(|(tx_path, pacer)| Some((tx_path.port, pacer?))).collect();
        pacers.iter_mut().for_each(|(_, pacer)| pacer.stop());
        let longest_gap = receivers.iter().map(|receiving| receiving.longest_gap).max();
        let mut stalls = Stalls::of_threads(pacers.iter().map(|(_, pacer)| pacer.stalls));
        if self.ports.iter().any(|port| !port.capabilities.timestamps) {
            stalls = stalls.then(Stalls::of_threads(receivers.iter().map(|receiving| receiving.stalls)));
        }
        let mut shards: Vec<_> = receivers.into_iter().map(|receiving| receiving.shard).collect();
        let mut recorder = Shard::take_recorder(&mut shards);

        let max_lateness = pacers.iter().map(|(_, pacer)| pacer.lateness).max().unwrap_or_default();
        let mut tester = TesterReport {
            remarks: limits::caveats(&trial, self.ports),
            max_lateness,
            late: max_lateness > self.tolerance.lateness.nanos(),
            late_until: pacers.iter().filter_map(|(_, pacer)| pacer.late_until).max(),
            dropped: Some(0),
            longest_poll_gap: longest_gap.filter(|_| !timestamps),
            stalls,
        };
        tester.remarks.extend(gateway_remarks);
        tester.remarks.extend(pacers.iter().find_map(|(_, pacer)| pacer.burst_timer.as_ref()?.remark(&trial)));
        tester.remarks.extend(pacers.iter().find_map(|(port, pacer)| eased_load(&trial, *port, pacer, self.tolerance)));
        tester.remarks.extend(port_queues.take_tap_losses(self.ports));
        for &port in &assignment.unspread {
            tester.add(Remark::OneTxQueue { name: trial.port(port).name.clone() });
        }
        if stopped() {
            tester.add(Remark::Interrupted);
        }

        let at_end: Vec<Option<Status>> = after.iter().map(|status| status.as_ref().ok().copied()).collect();
        let mut discarded = vec![0; self.ports.len()];
        for (at, (port, after)) in self.ports.iter_mut().zip(after).enumerate() {
            let mut sent = sent_by_port[at];
            let counters = after.and_then(|mut after| {
                port.await_counters(&before[at], &mut after, sent)?;
                links.excuse(PortId(at), &before[at], &mut after, &mut sent);
                Ok(CounterDelta::between(&before[at], &after, sent))
            });
            match counters {
                Ok(mut counters) => {
                    counters.lost_link |= seen_down == Some(at);
                    if let Some(recorder) = &mut recorder {
                        recorder.dropped(PortId(at), counters.rx_drops);
                    }
                    discarded[at] = counters.discarded();
                    report(port, &counters, &mut tester);
                }
                Err(problem) => tester.add(Remark::PortUnreadable { why: problem.message }),
            }
        }
        let (link_histories, link_remarks) = links.finish(stopped() || seen_down.is_some() || failure.is_some());
        tester.remarks.extend(link_remarks);
        if let Some((port, error)) = &failure {
            tester.add(Remark::SendFailed { name: trial.port(*port).name.clone(), error: error.to_string() });
        }
        if self.ports.iter().any(|port| port.capabilities.timestamps)
            && shared.clock.get().is_some_and(Clock::was_stepped)
        {
            tester.add(Remark::ClockStepped);
        }
        let offered = pacers.iter().flat_map(|(_, pacer)| pacer.sender.offered());
        let mut results = port_queues.serve_taps_during(|| Shard::finish(shards, offered, tester));
        if own_drops::frames_are_missing(&results) && !results.tester.has_faults() {
            let serve = || port_queues.serve(&Clock::starting_now(), |_, _| {});
            own_drops::await_late_counts(self.ports, &at_end, &mut results.tester, serve, stopped);
        }
        own_drops::add_doubts(&trial, self.ports, &mut results);
        own_drops::doubt_discarded_frames(&trial, &discarded, &mut results);
        limits::doubt_hidden_tags(&trial, self.ports, &mut results);
        if let Err(problem) = own_reordering::mark_unmeasured(&trial, self.ports, &mut results) {
            results.tester.add(Remark::PortUnreadable { why: problem.message });
        }
        action_results.add_to(&mut results);
        results.events.links = link_histories;
        if let Some(recorder) = recorder {
            control.observer.captured(recorder.finish(&trial, &results));
        }
        Ok(results)
    }

    /// For each queue of each port in turn; `None` for one that sends nothing.
    fn pacers(
        &self,
        trial: &Trial,
        assignment: &QueueAssignment,
        log: &SendLog,
        reflection: Option<&(Arc<Conversations>, Arc<ThreadProgress>)>,
    ) -> Vec<Option<Pacer>> {
        let mut reflecting_queues = 0;
        let mut pacers = Vec::new();
        for (port, queues) in assignment.queues.iter().enumerate() {
            let mut links = LinkBudget::shared_by(queues.iter().filter(|queue| !queue.streams.is_empty()).count());
            pacers.extend(queues.iter().map(|queue| {
                let link = queue.streams.first().and_then(|_| links.next())?;
                if let Some((conversations, progress)) = reflection
                    && reflects(trial, &queue.streams)
                {
                    let sender = ReflectingSender::new(trial, &queue.streams, queue.share, self.tag, log.clone());
                    let overdue = Overdue::new(progress.clone(), reflecting_queues);
                    reflecting_queues += 1;
                    let source = Source::reflecting(sender, conversations.clone(), overdue);
                    return Some(Pacer::new(source, link, trial, PortId(port), self.tolerance));
                }
                let sender = Sender::of_streams(
                    trial,
                    &queue.streams,
                    queue.share,
                    self.tag,
                    Some(log.clone()),
                    Vectors::detect(),
                );
                Some(Pacer::new(Source::Planned(sender), link, trial, PortId(port), self.tolerance))
            }));
        }
        pacers
    }
}

/// Says so if a queue sent all its frames, but for some time more slowly than planned.
fn eased_load(trial: &Trial, port: PortId, pacer: &Pacer, tolerance: Tolerance) -> Option<Remark> {
    let by = pacer.backlog.longest.time();
    if by > tolerance.lateness {
        return Some(Remark::PortHeldBack { name: trial.port(port).name.clone(), by });
    }
    pacer.sender.offered().find_map(|sent| stretched_send(trial.stream(sent.stream), sent.lateness, tolerance.lateness))
}

fn reflects(trial: &Trial, streams: &[StreamId]) -> bool {
    streams.iter().any(|&id| trial.stream(id).is_reflected())
}

fn report(port: &OpenPort, counters: &CounterDelta, tester: &mut TesterReport) {
    let name = port.with_device();
    tester.remarks.extend(counters.remarks(&name, &port.capabilities.name));
    if counters.kernel_refused {
        tester.add(Remark::KernelRefused { port: name });
    }
    tester.dropped = tester.dropped.filter(|_| port.capabilities.knows_drops).map(|total| total + counters.rx_drops);
}
