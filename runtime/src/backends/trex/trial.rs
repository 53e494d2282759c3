//! One trial on the servers: resolve, load, start, follow, settle, stop.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value as Json, json};
use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::{Need, PortId};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Time;

use super::captured::Captured;
use super::clock::StartClock;
use super::counted::Counted;
use super::method::{Method, Plan};
use super::neighbours::Neighbours;
use super::ports::{PortTotals, Ports, ServiceMode, TRAFFIC};
use crate::backend::{Control, Observer, Progress};
use crate::backends::remote::LINK_WAIT;
use crate::results::{Remark, TesterReport, TrialResults};

/// How often the ports' last totals are read, if frames keep coming.
const LAST_READINGS: usize = 3;
/// How often the neighbours are served, and the run's stop flag is looked at.
pub(super) const SERVE_EVERY: Duration = Duration::from_millis(20);
const STATUS_EVERY_MILLIS: u64 = 100;
/// A server wants to hear of a start at least 100ms before it, and each port is told in turn.
const LEAD: Duration = Duration::from_millis(250);
const LEAD_FOR_A_PORT: Duration = Duration::from_millis(25);
const TOO_SHORT_A_LEAD: &str = "should be at least 100ms";
const STARTS: u32 = 3;
const FILTERED: &str = "a TRex port cannot be made promiscuous, so it does not see frames that go astray to it; \
                        use a port that can, such as a trusted virtual function";

/// One of the two ways to measure a trial.
pub(super) trait Meter {
    fn poll(&mut self, ports: &mut Ports, clock: &StartClock) -> Result<(), Problem>;

    fn next_poll(&self, now: Time) -> Time;

    /// Whether the trial is already invalid, so that there is no reason to go on.
    fn has_failed(&self) -> bool {
        false
    }

    fn sent_and_received(&self) -> (u64, u64);

    /// Reads what remains, after the traffic has stopped.
    fn read_last(&mut self, ports: &mut Ports, clock: &StartClock) -> Result<(), Problem>;

    /// By server: the capture that it has started there, if it uses any.
    fn captures(&self) -> Vec<u64> {
        Vec::new()
    }

    /// `activity` is by `PortId`.
    fn finish(self: Box<Self>, activity: &[PortActivity], tester: TesterReport) -> TrialResults;
}

/// What a port did in a trial, by its card's totals.
pub(super) struct PortActivity {
    /// As remarks name it.
    label: String,
    left: u64,
    pub arrived: u64,
    /// Those of the arrivals that are known to be the device's own.
    pub control_frames: u64,
    /// Only a server in software mode shows the device's own frames while it counts streams.
    pub is_software: bool,
}

impl PortActivity {
    /// A stream's frames are counted and captured before they are handed to the card, which may not take them.
    pub fn check_sent(&self, sent: u64, tester: &mut TesterReport) {
        if self.left < sent {
            tester.add(Remark::TxDropped { frames: sent - self.left, port: self.label.clone() });
        }
    }
}

#[derive(Deserialize)]
struct GlobalTotals {
    m_total_queue_drop: u64,
}

/// The counts of all ports at one time.
struct Totals {
    ports: Vec<PortTotals>,
    /// By server: frames that were dropped because a card's queue was full.
    queue_drops: Vec<u64>,
    control_frames: Vec<u64>,
}

pub(super) struct Run<'a> {
    pub ports: &'a mut Ports,
    pub neighbours: &'a mut Neighbours,
    pub tolerance: Tolerance,
}

impl Run<'_> {
    /// Waits for the links, and gives the streams their gateways' MACs.
    pub fn prepare(&mut self, trial: &mut Trial, method: Method, stop: &AtomicBool) -> Result<(), Problem> {
        for id in self.ports.ids() {
            self.await_link(trial, id, stop)?;
        }
        let has_hosts = has_hosts(trial);
        for server in 0..self.ports.servers.len() {
            // Service mode on a card's port keeps the server's other users from counting, so it is used only if needed.
            if has_hosts || matches!(method, Method::Captured(_)) || self.ports.servers[server].info.is_software {
                self.set_service_mode(server, ServiceMode::On)?;
                self.neighbours.listen(self.ports, server)?;
            }
        }
        self.neighbours.expect(trial);
        self.neighbours.announce(self.ports, trial)?;
        self.neighbours.resolve(self.ports, trial, stop)
    }

    fn set_service_mode(&mut self, server: usize, mode: ServiceMode) -> Result<(), Problem> {
        self.ports.on_server(server).into_iter().try_for_each(|id| self.ports.set_service_mode(id, mode))
    }

    fn await_link(&mut self, trial: &Trial, id: PortId, stop: &AtomicBool) -> Result<(), Problem> {
        let port = trial.port(id);
        let started = Instant::now();
        let mut status = self.ports.status(id)?;
        while !status.has_link() && !stop.load(Relaxed) {
            if started.elapsed() > LINK_WAIT {
                let help = "check the cable, and that the device's port is up";
                return Err(Problem::error(format!("{} has no link", self.label(id))).help(help));
            }
            thread::sleep(SERVE_EVERY);
            status = self.ports.status(id)?;
        }
        // The speed of a virtual port is made up.
        match status.gigabits() {
            Some(gigabits) if !self.ports.ports[id.0].info.is_virtual && gigabits * 1.001e9 < port.speed.0.to_f64() => {
                let problem = Problem::error(format!("the link of {} runs at {gigabits}Gbps", self.label(id)));
                Err(problem.at(port.span, format!("this needs {}", port.speed)).help("mend the link, or lower `speed`"))
            }
            _ => Ok(()),
        }
    }

    fn label(&self, id: PortId) -> String {
        let port = &self.ports.ports[id.0];
        format!("port `{}` ({};{})", port.name, self.ports.server_of(id).address, port.info.index)
    }

    /// Whatever goes wrong, the traffic is stopped and the streams are removed.
    pub fn run(&mut self, trial: &Trial, plan: &Plan, control: &mut Control<'_>) -> Result<TrialResults, Problem> {
        let mut lead = LEAD + LEAD_FOR_A_PORT * trial.sending_ports().len() as u32;
        let mut starts = 1;
        loop {
            let mut captures = Vec::new();
            let results = self.attempt(trial, plan, lead, &mut captures, control);
            let mut cleared = self.ports.clear();
            for (server, capture) in self.ports.servers.iter_mut().zip(captures) {
                cleared = cleared.and(server.remove_capture(capture));
            }
            match (results, cleared) {
                (Err(first), Err(then)) => {
                    return Err(Problem { message: format!("{}; {}", first.message, then.message), ..then });
                }
                // This host or a server stalled while the ports were being started.
                (Err(late), Ok(())) if late.message.contains(TOO_SHORT_A_LEAD) && starts < STARTS => {
                    starts += 1;
                    lead *= 3;
                }
                (results, cleared) => return cleared.and(results),
            }
        }
    }

    fn attempt(
        &mut self,
        trial: &Trial,
        plan: &Plan,
        lead: Duration,
        captures: &mut Vec<u64>,
        control: &mut Control<'_>,
    ) -> Result<TrialResults, Problem> {
        let mut tester = TesterReport::default();
        plan.notes.iter().for_each(|note| tester.add(Remark::Approximated { what: note.clone() }));
        let loading = Instant::now();
        let mut meter = self.load(trial, plan, &mut tester)?;
        *captures = meter.captures();
        // The server compiles the streams when it starts them, which takes no longer than reading them did.
        let lead = lead + loading.elapsed().min(lead * 8);
        self.neighbours.serve(self.ports)?;
        let before = self.totals()?;
        if control.stopped() {
            return Err(Problem::error("interrupted"));
        }
        let clock = StartClock::starting_in(lead, self.ports)?;
        for id in trial.sending_ports() {
            self.ports.start(id, TRAFFIC, clock.server_starts[self.ports.ports[id.0].server])?;
        }

        let stop = control.stop;
        let mut after = Err(Problem::error("the trial did not run"));
        let actions = control.commands.run_during(
            trial,
            self.tolerance.lateness,
            stop,
            || clock.elapsed(),
            || {
                let followed = self.follow(trial, &clock, &mut *meter, &mut tester, stop, control.observer);
                // Traffic stops and is counted at once, without waiting for the actions and probes to end.
                let stopped = self.ports.stop_all();
                after = followed.and(stopped).and_then(|()| self.read_last(&clock, &mut *meter));
            },
        );
        let after = after?;
        if stop.load(Relaxed) {
            tester.add(Remark::Interrupted);
        }
        let activity = self.activity(&before, &after, &mut tester);
        let mut results = meter.finish(&activity, tester);
        if self.ports.ports.iter().any(|port| !port.info.is_prom_supported) {
            results.provided.remove(Need::Strays, FILTERED);
            results.unseen_strays = Some(FILTERED);
        }
        actions.add_to(&mut results);
        Ok(results)
    }

    fn load<'t>(
        &mut self,
        trial: &'t Trial,
        plan: &Plan,
        tester: &mut TesterReport,
    ) -> Result<Box<dyn Meter + 't>, Problem> {
        match plan.method {
            Method::Captured(tag) => {
                self.add_streams(trial, plan, |_| json!({ "enabled": false }))?;
                Ok(Box::new(Captured::start(trial, tag, self.tolerance, self.ports)?))
            }
            Method::Counted(_) => {
                for server in 0..self.ports.servers.len() {
                    if self.ports.servers[server].info.is_software {
                        self.set_service_mode(server, ServiceMode::Filtered)?;
                        continue;
                    }
                    // A card counts streams only while no port is in service mode.
                    self.neighbours.stop_listening(self.ports, server)?;
                    self.set_service_mode(server, ServiceMode::Off)?;
                    if has_hosts(trial) && !tester.remarks.contains(&Remark::TrexDeaf) {
                        tester.add(Remark::TrexDeaf);
                    }
                }
                let counted = Counted::new(trial, plan.timed.clone().unwrap_or_default(), self.tolerance, self.ports);
                if self.ports.servers.len() > 1 {
                    counted.align_counters(&plan.streams, self.ports)?;
                }
                self.add_streams(trial, plan, |stream| counted.statistics(stream))?;
                Ok(Box::new(counted))
            }
        }
    }

    fn add_streams(&mut self, trial: &Trial, plan: &Plan, statistics: impl Fn(usize) -> Json) -> Result<(), Problem> {
        for port in trial.sending_ports() {
            let cores = self.ports.server_of(port).info.cores_per_port.max(1);
            let mut number = 0;
            for (at, (id, _)) in trial.streams_from(port).enumerate() {
                for mut request in plan.streams[id.index()].requests() {
                    request["flow_stats"] = statistics(id.index());
                    // A stream that several cores share leaves in another order. A latency stream has one core anyway.
                    if request["flow_stats"]["rule_type"] != "latency" {
                        request["core_id"] = json!(at % cores);
                    }
                    self.ports.add_stream(port, TRAFFIC, number, request)?;
                    number += 1;
                }
            }
        }
        Ok(())
    }

    /// Ends by our own clock, whatever the servers say: a stream that misses its deadline has spoilt the trial.
    fn follow(
        &mut self,
        trial: &Trial,
        clock: &StartClock,
        meter: &mut dyn Meter,
        tester: &mut TesterReport,
        stop: &AtomicBool,
        observer: &mut dyn Observer,
    ) -> Result<(), Problem> {
        let deadline = trial.end() + trial.end() * self.tolerance.rate + self.tolerance.lateness;
        let mut poll_at = Time::ZERO;
        let mut status_at = Time::ZERO;
        let mut settled_at = None;
        while !stop.load(Relaxed) {
            self.neighbours.serve(self.ports)?;
            let now = clock.now();
            let mut is_sending = true;
            if now >= status_at {
                is_sending = self.read_statuses(tester)?;
                status_at = now + Time::millis(STATUS_EVERY_MILLIS);
            }
            let is_overdue = settled_at.is_none() && now > deadline;
            if clock.elapsed().is_some() && (now >= poll_at || is_overdue) {
                meter.poll(self.ports, clock)?;
                poll_at = meter.next_poll(clock.now());
            }
            let (sent, received) = meter.sent_and_received();
            observer.progress(&Progress { elapsed: now.duration(), sent, received });
            let is_spoilt = is_overdue || meter.has_failed();
            if settled_at.is_none() && (sent >= trial.frames() || !is_sending || is_spoilt) {
                // Even a spoilt trial settles, so that its frames are not counted in the next.
                if is_spoilt {
                    self.ports.stop_all()?;
                }
                settled_at = Some(clock.now() + trial.settle);
            }
            if settled_at.is_some_and(|settled| now >= settled) {
                break;
            }
            let wake_at = settled_at.map_or(poll_at, |settled| settled.min(poll_at));
            let until_start = clock.start.saturating_duration_since(Instant::now());
            thread::sleep((until_start + (wake_at - clock.now()).max(Time::ZERO).duration()).min(SERVE_EVERY));
        }
        Ok(())
    }

    /// Returns whether any port is still sending.
    fn read_statuses(&mut self, tester: &mut TesterReport) -> Result<bool, Problem> {
        let mut is_sending = false;
        for id in self.ports.ids() {
            let status = self.ports.status(id)?;
            is_sending |= status.is_sending();
            let lost = Remark::LinkLost { port: self.label(id) };
            if !status.has_link() && !tester.remarks.contains(&lost) {
                tester.add(lost);
            }
        }
        Ok(is_sending)
    }

    fn read_last(&mut self, clock: &StartClock, meter: &mut dyn Meter) -> Result<Totals, Problem> {
        // The totals are read first, so that each arrival in them has been captured or counted when that is read.
        // They are read until they stand still, since a later frame that is set against them would hide a leak.
        let mut totals = self.totals()?;
        for _ in 0..LAST_READINGS {
            thread::sleep(SERVE_EVERY);
            self.neighbours.serve(self.ports)?;
            let earlier = std::mem::replace(&mut totals, self.totals()?);
            if totals.ports.iter().zip(&earlier.ports).all(|(now, before)| now.ipackets == before.ipackets) {
                break;
            }
        }
        thread::sleep(SERVE_EVERY);
        meter.read_last(self.ports, clock)?;
        Ok(totals)
    }

    fn totals(&mut self) -> Result<Totals, Problem> {
        let mut queue_drops = Vec::new();
        for server in &mut self.ports.servers {
            let global: GlobalTotals = server.call("get_global_stats", json!({}))?;
            queue_drops.push(global.m_total_queue_drop);
        }
        Ok(Totals {
            ports: self.ports.ids().map(|id| self.ports.totals(id)).collect::<Result<_, _>>()?,
            queue_drops,
            control_frames: self.neighbours.control_frames.clone(),
        })
    }

    fn activity(&self, before: &Totals, after: &Totals, tester: &mut TesterReport) -> Vec<PortActivity> {
        let mut activity = Vec::new();
        let mut dropped = 0;
        for id @ PortId(at) in self.ports.ids() {
            let label = self.label(id);
            let rise = |count: fn(&PortTotals) -> u64| count(&after.ports[at]).saturating_sub(count(&before.ports[at]));
            let rx_errors = rise(|port| port.ierrors);
            if rx_errors > 0 {
                tester.add(Remark::TrexRxErrors { frames: rx_errors, port: label.clone() });
            }
            dropped += rx_errors;
            let tx_errors = rise(|port| port.oerrors);
            if tx_errors > 0 {
                tester.add(Remark::TxDropped { frames: tx_errors, port: label.clone() });
            }
            if !self.ports.ports[at].info.is_prom_supported {
                tester.add(Remark::TrexNotPromiscuous { port: label.clone() });
            }
            activity.push(PortActivity {
                label,
                left: rise(|port| port.opackets),
                arrived: rise(|port| port.ipackets),
                control_frames: after.control_frames[at] - before.control_frames[at],
                is_software: self.ports.server_of(id).info.is_software,
            });
        }
        for (at, server) in self.ports.servers.iter().enumerate() {
            let frames = after.queue_drops[at].saturating_sub(before.queue_drops[at]);
            if frames > 0 {
                tester.add(Remark::TxDropped { frames, port: format!("the TRex server {}", server.address) });
            }
        }
        tester.dropped = Some(dropped);
        activity
    }
}

/// Whether any port has a gateway to ask for, or addresses to answer for.
fn has_hosts(trial: &Trial) -> bool {
    trial.streams.iter().any(|stream| stream.next_hop.is_some())
        || trial.ports.iter().any(|it| !it.addresses.is_empty())
}
