//! The live back end: real frames through kernel interfaces and DPDK ports, in any mix.

mod clock;
mod cores;
mod counter_delta;
mod drivers;
mod gateways;
mod host;
mod limits;
mod links;
mod mailbox;
mod open_ports;
mod own_drops;
mod own_reordering;
mod port_queues;
mod queue_assignment;
mod send;
pub mod shards;
mod supervisor;
mod taps;
mod trial;
mod unopened;
mod workers;

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};

pub use host::{HostPort, MissingPrerequisite, host_ports, missing_prerequisites};
use trafspec_ir::lab::{Driver, Lab, Tolerance};
use trafspec_ir::program::{Port, Program};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{BitRate, Exact};
use trafspec_wire::signature::TrialTag;

#[cfg(feature = "dpdk")]
pub use self::drivers::dpdk::KeptPorts;
use self::gateways::Resolver;
use self::open_ports::OpenPorts;
pub use self::unopened::unopened;
use crate::backend::{Backend, BackendError, Control, Link};
use crate::results::{Provided, TrialResults};

struct Live {
    name: String,
    ports: Vec<Port>,
    open_ports: OpenPorts,
    resolver: Resolver,
    tolerance: Tolerance,
    tag: TrialTag,
    /// The device has asked for these hosts, which no port has.
    unanswered: BTreeSet<IpAddr>,
}

/// So many unanswered hosts are remembered in a run.
const MOST_UNANSWERED: usize = 1024;

/// Opens the lab's device for each of the program's ports. They answer for their addresses until this is dropped.
pub fn open(lab: &Lab, program: &Program) -> Result<Box<dyn Backend>, BackendError> {
    let sections = open_ports::sections(lab, program).map_err(BackendError::Refused)?;
    let drivers = sections.iter().map(|port| match port.driver {
        Driver::Linux { .. } => "linux",
        Driver::Xdp { .. } => "xdp",
        Driver::Dpdk { .. } => "dpdk",
        Driver::Tester(_) => "tester",
    });
    let name = Vec::from_iter(drivers.collect::<BTreeSet<_>>()).join("+");
    let mut ports = program.ports.clone();
    lab.bind(&mut ports);
    let open_ports = OpenPorts::open(lab, &sections, program, &ports)?;
    // Frames of the run before this one may still be in the device.
    let tag = TrialTag::new(RandomState::new().hash_one(()));
    Ok(Box::new(Live {
        name,
        ports,
        open_ports,
        resolver: Resolver::default(),
        tolerance: lab.tolerance,
        tag,
        unanswered: BTreeSet::new(),
    }))
}

impl Backend for Live {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn ports(&self) -> &[Port] {
        &self.ports
    }

    fn provides(&self, _: &Trial) -> Provided {
        Provided::by_analyser()
    }

    fn runs_commands(&self) -> bool {
        true
    }

    fn listens(&self) -> bool {
        true
    }

    fn changes_links(&self) -> bool {
        true
    }

    fn end_test(&mut self) -> Vec<Problem> {
        self.open_ports.links.restore()
    }

    fn refusals(&self, trial: &Trial) -> Vec<Problem> {
        let of_streams = trial.streams.iter().filter_map(|stream| limits::refusal(stream, &self.open_ports.ports));
        let unaddressed = trial.streams.iter().filter_map(|stream| limits::unaddressed_request(trial, stream));
        let fragments = trial.streams.iter().filter_map(|stream| limits::fragments_beside_reflection(trial, stream));
        of_streams.chain(unaddressed).chain(fragments).chain(self.open_ports.links.refusals(trial)).collect()
    }

    fn links(&mut self, stop: &AtomicBool) -> Result<Vec<Link>, BackendError> {
        let mut links = Vec::new();
        for (open, port) in self.open_ports.ports.iter_mut().zip(&self.ports) {
            open.await_link(port, || stop.load(Ordering::Relaxed)).map_err(BackendError::Failed)?;
            let mbps = open.status().map_err(BackendError::Failed)?.mbps.filter(|&mbps| mbps > 0);
            let speed = mbps.map(|mbps| BitRate(Exact::from(u64::from(mbps) * 1_000_000)));
            links.push(Link { device: open.capabilities.name.clone(), speed, mtu: open.capabilities.mtu });
        }
        Ok(links)
    }

    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        if let Some(problem) = self.refusals(trial).into_iter().next() {
            return Err(BackendError::Refused(problem));
        }
        self.tag = trial.free_tag(self.tag.next());
        // `verify` takes this tag to mean an export, whose frames leave exactly on time.
        if self.tag == trial.free_tag(TrialTag::default()) {
            self.tag = trial.free_tag(self.tag.next());
        }
        let OpenPorts { ports, responder, cores, links, .. } = &mut self.open_ports;
        let run =
            trial::Run { ports, cores, links, resolver: &mut self.resolver, tolerance: self.tolerance, tag: self.tag };
        let ended = responder.pause(|port_queues| run.run(port_queues, trial.clone(), control));
        let mut results = ended.map_err(BackendError::Failed)?;
        let device = &mut results.clues.device;
        device.asked_earlier.clone_from(&self.unanswered);
        let hosts = device.questions.values().flat_map(|questions| &questions.targets.values);
        self.unanswered.extend(hosts.take(MOST_UNANSWERED - self.unanswered.len()));
        Ok(results)
    }
}
