//! The links that a spec allows to be down: watches them, carries out `link` statements, and puts them back.

mod gate;
mod watched;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use trafspec_ir::program::{PlannedLinkChange, PortId, Program};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Time;

use self::gate::Gated;
use self::watched::WatchedLink;
use super::clock::Clock;
use super::drivers::device::{Monitor, QueuePair, Status};
use super::drivers::link_guard::LinkGuard;
use super::host::{Host, Interface, KernelLink};
use super::open_ports::LINK_WAIT;
use crate::results::{LinkHistory, Remark};

const POLL: Duration = Duration::from_millis(1);

struct PortLink {
    name: String,
    interface: Option<Interface>,
    watched: WatchedLink,
    /// Until then, a link that is down may only be negotiating after its port was opened.
    negotiated_by: Option<Instant>,
}

/// It is empty, and does nothing, for a program without `allow` and `link`.
pub(super) struct Links {
    /// The ports that any trial of the program allows to be down.
    wanted: BTreeSet<PortId>,
    ports: BTreeMap<PortId, PortLink>,
    guard: Option<LinkGuard>,
}

impl Links {
    /// Call this before any port is opened.
    pub fn new(program: &Program) -> Result<Self, Problem> {
        let mut plans = Vec::new();
        program.visit_tests_and_rounds(|test| plans.extend(test.trials().map(|(_, trial)| trial.links.clone())));
        let changes_links = plans.iter().any(|plan| !plan.changes.is_empty());
        let guard = changes_links.then(|| LinkGuard::start(program.ports.len())).transpose().map_err(|error| {
            Problem::error(format!("cannot start the process that would restore the links: {error}"))
                .help("raise the limit on processes, or take the `link` statements out")
        })?;
        let wanted = plans.iter().flat_map(|plan| plan.ports()).collect();
        Ok(Self { wanted, ports: BTreeMap::new(), guard })
    }

    /// Takes in a port that has been opened. Returns its queues, behind a gate if it may ever be down.
    pub fn add(
        &mut self,
        port: PortId,
        name: &str,
        monitor: &dyn Monitor,
        queues: Vec<QueuePair>,
    ) -> Result<Vec<QueuePair>, Problem> {
        if !self.wanted.contains(&port) {
            return Ok(queues);
        }
        let watched = WatchedLink::new(port, monitor.link().map_err(|error| unreadable(name, &error))?);
        let gated = queues.into_iter().map(|(transmit, receive)| -> QueuePair {
            (Box::new(Gated { transmit, gate: watched.gate.clone() }), receive)
        });
        let gated = gated.collect();
        let interface = monitor.interface().cloned();
        // The kernel's interfaces were up before the run began.
        let negotiated_by = interface.is_none().then(|| Instant::now() + LINK_WAIT);
        self.ports.insert(port, PortLink { name: name.to_owned(), interface, watched, negotiated_by });
        Ok(gated)
    }

    /// The trial's `link` statements that must not or cannot be carried out.
    pub fn refusals(&self, trial: &Trial) -> Vec<Problem> {
        let mut changes = trial.links.changes.clone();
        changes.sort_by_key(|change| change.port);
        changes.dedup_by_key(|change| change.port);
        let refusal = |change: &PlannedLinkChange| {
            let port = self.ports.get(&change.port)?;
            let (why, help) = why_unchangeable(port.interface.as_ref()?)?;
            let problem = Problem::error(format!("`link` cannot change port `{}`: {why}", port.name));
            Some(problem.at(change.span, "here").help(help))
        };
        changes.iter().filter_map(refusal).collect()
    }

    /// The ports that are down, and with which this trial may start nonetheless.
    pub fn down_at_start(&mut self, trial: &Trial, stopped: impl Fn() -> bool) -> Result<Vec<PortId>, Problem> {
        let mut down = Vec::new();
        for (&id, port) in &mut self.ports {
            // A link that the tester is to take down must be up first, or the trial would test nothing.
            let is_allowed = trial.links.allowed.iter().any(|allowed| allowed.port == id);
            let will_be_cut = trial.links.changes.iter().any(|change| change.port == id);
            if port.watched.is_held_down {
                down.push(id);
            } else if is_allowed && !will_be_cut {
                let deadline = port.negotiated_by.take().unwrap_or_else(Instant::now);
                if !port.comes_up_by(deadline, &stopped)? {
                    down.push(id);
                }
            } else if will_be_cut {
                port.comes_up_by(Instant::now() + LINK_WAIT, &stopped)?;
            }
        }
        Ok(down)
    }

    pub fn begin_trial<'a>(&'a mut self, trial: &Trial, lateness: Time) -> Result<LinkWatch<'a>, Problem> {
        let watched = trial.links.ports();
        let mut ports = BTreeMap::new();
        for (&id, port) in self.ports.iter_mut().filter(|(id, _)| watched.contains(id)) {
            port.watched.begin_trial().map_err(|error| unreadable(&port.name, &error))?;
            ports.insert(id, port);
        }
        Ok(LinkWatch {
            ports,
            guard: self.guard.as_mut(),
            planned: trial.links.changes.iter().copied().collect(),
            traffic_ends: if watched.is_empty() { Time::ZERO } else { trial.end() },
            lateness,
            remarks: Vec::new(),
        })
    }

    /// Brings up the links that the tester has down, and waits for them, so that what follows finds them working.
    pub fn restore(&mut self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut restored = Vec::new();
        for (&id, port) in self.ports.iter_mut().filter(|(_, port)| port.watched.is_held_down) {
            match port.set_up(id, true, Time::ZERO, self.guard.as_mut()) {
                Ok(()) => restored.push(port),
                Err(error) => problems.push(
                    Problem::error(format!("cannot bring the link of port `{}` back up: {error}", port.name))
                        .help("bring it up by hand, as in `ip link set dev NAME up`"),
                ),
            }
        }
        let deadline = Instant::now() + LINK_WAIT;
        for port in restored {
            // The next trial reports a link that has not come back.
            problems.extend(port.comes_up_by(deadline, || false).err());
        }
        problems
    }
}

impl PortLink {
    fn comes_up_by(&mut self, deadline: Instant, stopped: impl Fn() -> bool) -> Result<bool, Problem> {
        loop {
            let up = self.watched.link.state().map_err(|error| unreadable(&self.name, &error))?.up;
            if up || stopped() || Instant::now() >= deadline {
                return Ok(up);
            }
            thread::sleep(10 * POLL);
        }
    }

    /// The guard knows of an interface for all the time that it is down.
    fn set_up(&mut self, id: PortId, up: bool, now: Time, guard: Option<&mut LinkGuard>) -> io::Result<()> {
        let (Some(guard), Some(interface)) = (guard, &self.interface) else { return self.watched.set_up(up, now) };
        if up {
            self.watched.set_up(true, now)?;
            guard.hold(id, None)
        } else {
            guard.hold(id, Some(interface.index))?;
            self.watched.set_up(false, now)
        }
    }
}

fn unreadable(port: &str, error: &io::Error) -> Problem {
    Problem::error(format!("cannot watch the link of port `{port}`: {error}")).help("see `trafspec ports`")
}

/// Why the tester must not or cannot take an interface down, and what to do about it.
fn why_unchangeable(interface: &Interface) -> Option<(String, &'static str)> {
    // An interface that goes down loses its routes, and bringing it up does not put them back.
    if let Ok(host) = Host::read()
        && let Err(problem) = host.usable(&interface.name, false)
    {
        return Some((
            problem.message,
            "use an interface that the host does not, or have an action change the device's port",
        ));
    }
    let error = KernelLink::open(interface.index).and_then(|link| link.check_rights()).err()?;
    let help = "run as root, or allow it once: `setcap cap_net_raw,cap_net_admin+ep $(which trafspec)`";
    Some((format!("{}: {error}", interface.name), help))
}

/// The links that one trial allows to be down, while it runs.
pub(super) struct LinkWatch<'a> {
    ports: BTreeMap<PortId, &'a mut PortLink>,
    guard: Option<&'a mut LinkGuard>,
    /// The `link` statements that are still to be carried out.
    planned: VecDeque<PlannedLinkChange>,
    traffic_ends: Time,
    lateness: Time,
    remarks: Vec<Remark>,
}

impl LinkWatch<'_> {
    /// Lets this much time pass. `clock` gives nothing until the trial has started.
    pub fn watch_for<'c>(&mut self, time: Duration, clock: impl Fn() -> Option<&'c Clock>) {
        if self.ports.is_empty() {
            return thread::sleep(time);
        }
        let end = Instant::now() + time;
        while Instant::now() < end {
            let mut pause = POLL;
            if let Some(clock) = clock() {
                self.turn(clock);
                if let Some(next) = self.planned.front() {
                    pause = pause.min((next.after - clock.now().time()).max(Time::ZERO).duration());
                }
            }
            thread::sleep(pause);
        }
    }

    fn turn(&mut self, clock: &Clock) {
        self.poll(clock);
        while let Some(&change) = self.planned.front().filter(|change| change.after <= clock.now().time()) {
            self.planned.pop_front();
            self.carry_out(change, clock);
            self.poll(clock);
        }
    }

    /// Reads every link. The trial's last reading must come after its ports' counters have been read.
    pub fn poll(&mut self, clock: &Clock) {
        for port in self.ports.values_mut() {
            if let Err(error) = port.watched.poll(&|| clock.now().time()) {
                let remark = Remark::PortUnreadable { why: unreadable(&port.name, &error).message };
                if !self.remarks.contains(&remark) {
                    self.remarks.push(remark);
                }
            }
        }
    }

    fn carry_out(&mut self, change: PlannedLinkChange, clock: &Clock) {
        let Some(port) = self.ports.get_mut(&change.port) else { return };
        let name = port.name.clone();
        let now = clock.now().time();
        let failed = |why: String| Remark::LinkChangeFailed { name: name.clone(), state: change.state(), why };
        if let Err(error) = port.set_up(change.port, change.up, now, self.guard.as_deref_mut()) {
            self.remarks.push(failed(error.to_string()));
        } else if change.after < self.traffic_ends && now >= self.traffic_ends {
            self.remarks.push(failed("the traffic ended first".to_owned()));
        } else if now - change.after > self.lateness {
            self.remarks.push(Remark::LinkChangeLate { name, by: now - change.after });
        }
    }

    /// See [`WatchedLink::excuse`].
    pub fn excuse(&self, port: PortId, before: &Status, after: &mut Status, sent: &mut u64) {
        if let Some(port) = self.ports.get(&port) {
            port.watched.excuse(before, after, sent);
        }
    }

    /// What each link did, and what the tester got wrong. `was_cut_short` says that the trial has another fault.
    pub fn finish(mut self, was_cut_short: bool) -> (Vec<LinkHistory>, Vec<Remark>) {
        let mut remarks = std::mem::take(&mut self.remarks);
        for (id, port) in self.ports.iter().filter(|_| !was_cut_short) {
            let (state, why) = match self.planned.iter().find(|change| change.port == *id) {
                Some(change) => (change.state(), "the trial ended first"),
                None if port.watched.ignored_a_cut() => {
                    ("down", "its driver was told, but the link was not seen to change")
                }
                None => continue,
            };
            remarks.push(Remark::LinkChangeFailed { name: port.name.clone(), state, why: why.to_owned() });
        }
        (self.ports.values().map(|port| port.watched.history.clone()).collect(), remarks)
    }
}

impl Drop for LinkWatch<'_> {
    fn drop(&mut self) {
        for port in self.ports.values() {
            port.watched.gate.may_be_down.store(false, Relaxed);
        }
    }
}
