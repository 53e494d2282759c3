//! The back end for ports of TRex servers, on one host or many, driven over their JSON-RPC.

mod abilities;
mod capture;
mod captured;
mod clock;
mod counted;
mod latency;
mod method;
mod neighbours;
mod ports;
mod server;
mod signature;
mod trial;
mod unmarked;
mod unopened;
mod zmq;

use std::hash::{BuildHasher, RandomState};
use std::thread;
use std::time::Instant;

use trafspec_ir::lab::{Driver, Lab, Tolerance, TrexLocation};
use trafspec_ir::program::{Port, Program};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Time;
use trafspec_wire::signature::TrialTag;

use self::abilities::Abilities;
use self::method::{Plan, Planner};
use self::neighbours::Neighbours;
use self::ports::Ports;
use self::trial::{Run, SERVE_EVERY};
pub use self::unopened::unopened;
use crate::backend::{Backend, BackendError, Control};
use crate::results::{Provided, TesterReport, TrialResults};

struct Trex {
    bound_ports: Vec<Port>,
    ports: Ports,
    neighbours: Neighbours,
    planner: Planner,
    tolerance: Tolerance,
    tag: TrialTag,
}

/// The `location` of a port that has the `trex` driver, if it has one.
fn written_location<'a>(lab: &'a Lab, port: &Port) -> Option<Option<&'a str>> {
    match &lab.port(&port.name)?.driver {
        Driver::Tester(tester) if tester.kind == "trex" => Some(tester.location.as_deref()),
        _ => None,
    }
}

/// Whether the lab puts any of the program's ports on a TRex server.
pub fn is_used(lab: &Lab, program: &Program) -> bool {
    program.ports.iter().any(|port| written_location(lab, port).is_some())
}

/// A lab that names no TRex server can serve only for `export`.
pub fn names_a_server(lab: &Lab, program: &Program) -> bool {
    let mut written = program.ports.iter().filter_map(|port| written_location(lab, port).flatten());
    written.any(|text| text.parse::<TrexLocation>().is_ok())
}

/// Where each of the program's ports is. This asks no server.
fn locations(lab: &Lab, program: &Program) -> Result<Vec<TrexLocation>, Problem> {
    let mut locations: Vec<TrexLocation> = Vec::new();
    for port in &program.ports {
        let refusal = |what: String| {
            let help = "give every port `driver = \"trex\"` and a `location` of its own, like \"trex1:4501;0\"";
            Problem::error(format!("port `{}`{what}", port.name)).at(port.span, "declared here").help(help)
        };
        let location: TrexLocation = match written_location(lab, port) {
            Some(Some(text)) => text.parse().map_err(|cause| refusal(format!(": {cause}")))?,
            Some(None) => return Err(refusal(" has no `location` in the lab file".to_owned())),
            None => return Err(refusal(" does not have the `trex` driver, as other ports do".to_owned())),
        };
        if let Some(other) = locations.iter().position(|known| *known == location) {
            return Err(refusal(format!(" has the same `location` as port `{}`", program.ports[other].name)));
        }
        locations.push(location);
    }
    Ok(locations)
}

/// Acquires the program's ports. They are released when the back end is closed or dropped.
pub fn open(lab: &Lab, program: &Program, approximate: bool) -> Result<Box<dyn Backend>, BackendError> {
    let locations = locations(lab, program).map_err(BackendError::Refused)?;
    let mut bound_ports = program.ports.clone();
    lab.bind(&mut bound_ports);
    let ports = Ports::acquire(&bound_ports, &locations, &lab.trex).map_err(BackendError::Failed)?;
    Ok(Box::new(Trex {
        neighbours: Neighbours::new(&bound_ports, ports.servers.len()),
        planner: Planner::new(lab, program, Abilities::of(&ports, locations), approximate),
        tolerance: lab.tolerance,
        // Frames of the run before this one may still be in the device.
        tag: TrialTag::new(RandomState::new().hash_one(())),
        bound_ports,
        ports,
    }))
}

impl Trex {
    fn plan(&self, trial: &Trial) -> Result<Plan, BackendError> {
        let plan = self.planner.plan(trial, self.tag);
        plan.map_err(|mut problems| BackendError::Refused(problems.swap_remove(0)))
    }

    fn running(&mut self) -> Run<'_> {
        Run { ports: &mut self.ports, neighbours: &mut self.neighbours, tolerance: self.tolerance }
    }
}

impl Backend for Trex {
    fn name(&self) -> String {
        "trex".to_owned()
    }

    fn ports(&self) -> &[Port] {
        &self.bound_ports
    }

    fn provides(&self, trial: &Trial) -> Provided {
        self.planner.provides(trial, self.tag)
    }

    fn runs_commands(&self) -> bool {
        true
    }

    fn refusals(&self, trial: &Trial) -> Vec<Problem> {
        self.planner.refusals(trial)
    }

    fn wait(&mut self, time: Time, control: &mut Control<'_>) {
        let end = Instant::now() + time.duration();
        while let Some(left) = end.checked_duration_since(Instant::now()).filter(|_| !control.stopped()) {
            // A server that fails here fails the next trial too, which reports it.
            self.neighbours.serve(&mut self.ports).ok();
            thread::sleep(left.min(SERVE_EVERY));
        }
    }

    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        if trial.streams.is_empty() {
            return Ok(TrialResults::new(Vec::new(), TesterReport::default(), 0));
        }
        self.tag = self.tag.next();
        let method = self.plan(trial)?.method;
        let mut trial = trial.clone();
        self.running().prepare(&mut trial, method, control.stop).map_err(BackendError::Failed)?;
        // The templates are made again, now that they have their gateways' MACs.
        let plan = self.plan(&trial)?;
        self.running().run(&trial, &plan, control).map_err(BackendError::Failed)
    }

    fn close(&mut self) -> Vec<Problem> {
        self.ports.release()
    }
}
