//! The two open ports. Each trial is written as a small spec, and goes the way of any other.

use std::sync::atomic::AtomicBool;

use trafspec_compiler::{Input, compile};
use trafspec_ir::lab::{Driver, Lab, Tolerance};
use trafspec_ir::program::{Metric, PortId, Program, Subject};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{BitRate, Exact, Time};
use trafspec_runtime::actions::Commands;
use trafspec_runtime::backend::{Backend, BackendError, Control, Link};
use trafspec_runtime::results::{Remark, Summary, TrialResults};

use super::LARGEST_STANDARD;

/// The Ethernet header and the FCS, which an MTU leaves out.
const BEYOND_MTU: u32 = 18;
/// A virtual link has no speed, so the search starts from one that no core reaches with small frames.
const VIRTUAL_SPEED: BitRate = BitRate(Exact::whole(100_000_000_000));
/// No link is slower, so a port of this speed can be opened before its link is known.
const SLOWEST_SPEED: BitRate = BitRate(Exact::whole(10_000_000));
/// At most this many frames a second make a light load.
const LIGHT_RATE: u64 = 2000;
/// A light trial that the tester spoils is sent this many times in all, since a stall of the host may not recur.
const TRIES: usize = 3;
pub const UDP: &str = "ipv4(src = 198.18.0.2, dst = 198.19.0.2) / udp(src = inc(1024, count = 256), dst = 9)";

/// What each of the two ports sends to the other.
pub struct Traffic<'a> {
    pub packet: &'a str,
    pub arrives: Option<&'a str>,
    pub size: u32,
    /// Frames a second, from each port.
    pub rate: u64,
    pub duration: Time,
}

/// The ports as they were found, and what the back end said of them.
pub struct Setup {
    pub backend: String,
    pub names: Vec<String>,
    pub links: Vec<Link>,
    /// The most that each port is asked to send.
    pub speed: BitRate,
    /// The first note of each kind that would stand in the report of any run.
    pub notes: Vec<Remark>,
}

pub struct Cable<'a> {
    backend: Box<dyn Backend>,
    lab: Lab,
    stop: &'a AtomicBool,
    settle: Time,
    setup: Setup,
}

impl<'a> Cable<'a> {
    /// `lab` has two ports. They are opened for frames of up to `largest` bytes, and `time` is for the whole selftest.
    pub fn open(
        mut lab: Lab,
        largest: u32,
        speed: Option<BitRate>,
        time: Time,
        stop: &'a AtomicBool,
    ) -> Result<Self, BackendError> {
        // No router stands on the cable to answer for a gateway.
        for port in &mut lab.ports {
            port.gateway = None;
            port.addresses = None;
        }
        // A trial that is too fast for the host runs on for its tolerance, so a generous one would add minutes.
        lab.tolerance.rate = lab.tolerance.rate.min(Tolerance::default().rate);
        lab.tolerance.lateness = lab.tolerance.lateness.min(Time::millis(250));
        let settle = (time * Exact::ratio(1, 600)).clamp(Time::millis(50), Time::millis(500));

        let packet = format!("eth() / {UDP}");
        let traffic = Traffic { packet: &packet, arrives: None, size: largest, rate: 1, duration: Time::millis(1000) };
        let program = program(&lab, SLOWEST_SPEED, settle, &traffic).map_err(BackendError::Refused)?;
        let mut backend = open_backend(&lab, &program)?;
        let links = backend.links(stop)?;
        let link_speed = links.iter().filter_map(|link| link.speed).min();
        let speed = speed.into_iter().chain(link_speed).min().unwrap_or(VIRTUAL_SPEED);
        let names = lab.ports.iter().map(|port| port.name.clone()).collect();
        let setup = Setup { backend: backend.name(), names, links, speed, notes: Vec::new() };
        Ok(Self { backend, lab, stop, settle, setup })
    }

    pub fn close(self) -> Setup {
        self.setup
    }

    pub fn settle(&self) -> Time {
        self.settle
    }

    /// The largest untagged frame that the MTUs of both ports allow.
    pub fn largest_frame(&self) -> u32 {
        self.setup.links.iter().map(|link| link.mtu as u32 + BEYOND_MTU).min().unwrap_or(LARGEST_STANDARD)
    }

    /// In frames a second.
    pub fn line_rate(&self, size: u32) -> u64 {
        self.setup.speed.line_rate(size).0.floor_u64()
    }

    /// A rate at which frames do not wait for each other, in the tester or on the link.
    pub fn light_rate(&self, size: u32) -> u64 {
        (self.line_rate(size) / 10).clamp(1, LIGHT_RATE)
    }

    /// Why the ports cannot send this, and what to change.
    pub fn refusal(&self, traffic: &Traffic<'_>) -> Result<Option<String>, Problem> {
        let refusal = self.backend.refusals(&self.trial(traffic)?).into_iter().next();
        Ok(refusal.map(|problem| format!("{}\n{}", problem.message, problem.help.unwrap_or_default())))
    }

    pub fn send(&mut self, traffic: &Traffic<'_>) -> Result<TrialResults, Problem> {
        let trial = self.trial(traffic)?;
        let mut control = Control { stop: self.stop, observer: &mut (), commands: &Commands::default() };
        let results = self.backend.run(&trial, &mut control);
        if control.stopped() {
            return Err(Problem::error("the selftest was interrupted"));
        }
        // The places in a problem are of a spec that the user never sees.
        let results = results.map_err(|error| Problem { labels: Vec::new(), ..error.problem().clone() })?;
        for note in results.tester.notes() {
            let is_of_this_traffic = matches!(note, Remark::AfPacketAlters { .. } | Remark::OneTxQueue { .. });
            // Notes with a count differ in every trial.
            let has_count = matches!(note, Remark::RxErrors { .. });
            let is_repeat = |seen: &Remark| seen == note || (has_count && seen.code() == note.code());
            if !is_of_this_traffic && !self.setup.notes.iter().any(is_repeat) {
                self.setup.notes.push(note.clone());
            }
        }
        Ok(results)
    }

    /// Sends a light load, and again if the tester was at fault.
    pub fn send_with_retries(&mut self, traffic: &Traffic<'_>) -> Result<TrialResults, Problem> {
        let mut results = self.send(traffic)?;
        for _ in 1..TRIES {
            if !results.tester.has_faults() {
                break;
            }
            results = self.send(traffic)?;
        }
        Ok(results)
    }

    /// What went wrong on the way to each port, in words. It is empty only if frames were sent each way, and every one
    /// of them arrived once and unchanged.
    pub fn harm(&self, results: &TrialResults) -> Vec<String> {
        let names = &self.setup.names;
        let mut harm = Vec::new();
        for (from, to) in [(0, 1), (1, 0)] {
            let summary = results.summary(&Subject::All, Some(PortId(to)));
            let read = |metric| frames(&summary, metric);
            let sent = read(Metric::Sent);
            let received = read(Metric::Received);
            let mut found = Vec::new();
            if received == 0 || received != sent {
                found.push(format!("{received} of {sent} arrived"));
            }
            for (metric, what) in [
                (Metric::Corrupted, "were damaged"),
                (Metric::Altered, "had other headers"),
                (Metric::Duplicates, "came twice"),
                (Metric::Misdirected, "of the other direction came back"),
            ] {
                if read(metric) > 0 {
                    found.push(format!("{} {what}", read(metric)));
                }
            }
            if !found.is_empty() {
                harm.push(format!("from `{}` to `{}`, {}", names[from], names[to], found.join(", ")));
            }
        }
        harm
    }

    fn trial(&self, traffic: &Traffic<'_>) -> Result<Trial, Problem> {
        let program = program(&self.lab, self.setup.speed, self.settle, traffic)?;
        let mut ports = program.ports.clone();
        self.lab.bind(&mut ports);
        let spec = program.tests.iter().flat_map(|test| test.trials()).next();
        let (_, spec) = spec.ok_or_else(|| own_mistake("it has no trial"))?;
        let mut trial = Trial::new(&program, &ports, spec).map_err(|problems| own_mistake(&problems[0].message))?;
        // The back end's messages name streams, and the user knows of none.
        for stream in &mut trial.streams {
            "selftest".clone_into(&mut stream.name);
        }
        Ok(trial)
    }
}

/// The tester's own guess at why frames were lost, if it has one. Lateness loses none, and unknown drops are a note.
pub fn suspected_cause(results: &TrialResults) -> Option<String> {
    let names_a_cause = |doubt: &&Remark| !matches!(doubt, Remark::Late { .. } | Remark::DropsUnknown { .. });
    results.tester.doubts().find(names_a_cause).map(ToString::to_string)
}

/// A count over both directions, or 0 if it was not measured.
pub fn count(results: &TrialResults, metric: Metric) -> u64 {
    frames(&results.summary(&Subject::All, None), metric)
}

fn frames(summary: &Summary, metric: Metric) -> u64 {
    summary.get(metric).value().map_or(0, |frames| frames.value.floor_u64())
}

fn program(lab: &Lab, speed: BitRate, settle: Time, traffic: &Traffic<'_>) -> Result<Program, Problem> {
    let Traffic { packet, arrives, size, rate, duration } = traffic;
    // A stream for each queue lets every core of the lab take part.
    let queues = lab.ports.iter().map(|port| if let Driver::Dpdk { queues, .. } = port.driver { queues } else { 1 });
    let streams = queues.max().unwrap_or(1);
    let arrives = arrives.map(|headers| format!(", arrives = {headers}")).unwrap_or_default();
    let text = format!(
        "port a {{ speed = {speed}bps }}
         port b {{ speed = {speed}bps }}
         stream there for n in 1..{streams} {{
           from = a, to = b, size = {size}B, rate = {rate}pps / {streams}, payload = incrementing
           packet = {packet}{arrives}
         }}
         stream back for n in 1..{streams} like there[n] {{ from = b, to = a }}
         test selftest {{ send there, back for {duration}ns, settle {settle}ns }}",
        speed = speed.0.floor_u64(),
        // Even the slowest stream then sends a few frames.
        duration = duration.nanos().0.max(4_000_000_000 * u64::from(streams) / rate.max(&1)),
        settle = settle.nanos().0,
    );
    let input = Input { name: "selftest", text: &text, sets: &[], load: &|_| Ok(String::new()), real_path: |_| None };
    let compiled = compile(&input);
    let Some(mut program) = compiled.program else {
        let errors = compiled.diagnostics.iter().filter(|diagnostic| diagnostic.is_error());
        return Err(own_mistake(&Vec::from_iter(errors.map(ToString::to_string)).join("; ")));
    };
    // The lab's names are set afterwards, so that none has to be valid in a spec.
    for (port, section) in program.ports.iter_mut().zip(&lab.ports) {
        port.name.clone_from(&section.name);
    }
    Ok(program)
}

fn own_mistake(why: &str) -> Problem {
    Problem::error(format!("the selftest's own spec is wrong: {why}")).help("try other `--sizes`, and report this bug")
}

#[cfg(target_os = "linux")]
fn open_backend(lab: &Lab, program: &Program) -> Result<Box<dyn Backend>, BackendError> {
    trafspec_runtime::backends::live::open(lab, program)
}

#[cfg(not(target_os = "linux"))]
fn open_backend(_: &Lab, _: &Program) -> Result<Box<dyn Backend>, BackendError> {
    Err(BackendError::Refused(Problem::error("the drivers of a lab need Linux").help("run it on the tester's host")))
}
