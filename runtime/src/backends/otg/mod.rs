//! The back end for testers behind an Open Traffic Generator controller, which counts frames and knows none by name.

mod controller;
mod counters;
mod flows;
mod http;
mod port_totals;
mod setup;
mod tls;
mod trial;

use std::path::Path;
use std::sync::atomic::AtomicBool;

use trafspec_ir::lab::{Driver, Lab, LabPort};
use trafspec_ir::program::{Need, Payload, Port, Program};
use trafspec_ir::source::{Problem, Source};
use trafspec_ir::trial::Trial;
use trafspec_targets::export::otg::{Config, Ports};
use trafspec_targets::export::tester::{Findings, Tester};

use self::controller::Controller;
use self::flows::Flow;
use crate::backend::{Backend, BackendError, Control};
use crate::results::{Provided, Remark, TesterReport, TrialResults};

struct Otg {
    controller: Controller,
    lab: Lab,
    ports: Vec<Port>,
    sources: Vec<Source>,
    approximate: bool,
    /// Whether the ports have been told to answer ARP, which they then do until the run ends.
    protocols_started: bool,
}

/// A trial as the controller is to get it.
struct Prepared<'a> {
    config: Config,
    flows: Vec<Flow<'a>>,
    notes: Vec<Remark>,
}

/// Whether the lab puts any of the program's ports behind a controller.
pub fn is_used(lab: &Lab, program: &Program) -> bool {
    program.ports.iter().filter_map(|port| lab.port(&port.name)).any(is_otg)
}

fn is_otg(port: &LabPort) -> bool {
    matches!(&port.driver, Driver::Tester(tester) if tester.kind == "otg")
}

/// `folder` is the lab file's. The controller hears nothing until the first trial.
pub fn open(lab: &Lab, folder: &Path, program: &Program, approximate: bool) -> Result<Box<dyn Backend>, BackendError> {
    for port in &program.ports {
        let lack = match lab.port(&port.name).filter(|section| is_otg(section)).map(|section| &section.driver) {
            Some(Driver::Tester(tester)) if tester.location.is_some() => continue,
            Some(_) => "has no `location` in the lab file",
            None => "does not have the `otg` driver, as other ports do",
        };
        let problem = Problem::error(format!("port `{}` {lack}", port.name)).at(port.span, "declared here");
        return Err(BackendError::Refused(problem.help("give every port `driver = \"otg\"` and a `location`")));
    }
    let settings = lab.otg.as_ref().ok_or_else(|| {
        let help = "add a section [otg] with a line like `url = \"https://controller:8443\"`";
        BackendError::Refused(Problem::error("the lab file does not say where the OTG controller is").help(help))
    })?;
    let controller = Controller::new(settings, folder).map_err(BackendError::Refused)?;
    let mut ports = program.ports.clone();
    lab.bind(&mut ports);
    let sources = program.sources.clone();
    Ok(Box::new(Otg { controller, lab: lab.clone(), ports, sources, approximate, protocols_started: false }))
}

impl Otg {
    fn prepare<'a>(&self, trial: &'a Trial) -> Result<Prepared<'a>, Vec<Problem>> {
        let mut findings = Findings::new(Tester::Otg, self.approximate);
        if findings.refuses_outright(trial) {
            return Err(findings.problems());
        }
        let config = trafspec_targets::export::otg::config(trial, Some(&self.lab), Ports::All, &mut findings);
        let errors: Vec<_> = findings.problems().into_iter().filter(Problem::is_error).collect();
        if !errors.is_empty() {
            return Err(errors);
        }
        let flows = Flow::all(trial)?;
        let mut notes = vec![Remark::CountsOnly, Remark::Polled];
        notes.extend(findings.notes(&self.sources).into_iter().map(|what| Remark::Approximated { what }));
        Ok(Prepared { config, flows, notes })
    }

    /// Leaves the tester ready to start. Gives the controller's warnings.
    fn load(&mut self, trial: &Trial, config: Config, stop: &AtomicBool) -> Result<Vec<Remark>, Problem> {
        if trial.streams.iter().any(|stream| stream.payload != Payload::Zeros) {
            setup::check_payload_support(&self.controller, stop)?;
        }
        let has_devices = config.has_devices();
        let mut warnings = self.controller.configure(config.json, stop)?;
        if has_devices {
            self.protocols_started = true;
            warnings.extend(self.controller.start_protocols(stop)?);
            let timeout = self.lab.otg.as_ref().map(|settings| settings.timeout.duration()).unwrap_or_default();
            setup::await_gateways(&self.controller, trial, config.gateways, timeout, stop)?;
        }
        Ok(warnings)
    }
}

impl Drop for Otg {
    fn drop(&mut self) {
        if self.protocols_started {
            self.controller.stop_protocols();
        }
    }
}

impl Backend for Otg {
    fn name(&self) -> String {
        "otg".to_owned()
    }

    fn ports(&self) -> &[Port] {
        &self.ports
    }

    fn provides(&self, _: &Trial) -> Provided {
        let counters = [
            Need::Sent,
            Need::Duration,
            Need::Arrivals,
            Need::Counts,
            Need::Sizes,
            Need::Timestamps,
            Need::SharedClock,
        ];
        let anonymous = "OTG counts frames without telling them apart";
        let unseen = "OTG does not say what arrived, only how much";
        Provided::only(&counters)
            .without(Need::FrameTimes, "OTG gives only the least, mean and greatest latency")
            .without(Need::Identity, anonymous)
            .without(Need::Order, anonymous)
            .without(Need::Strays, "OTG counts a stream only on the port that should receive it")
            .without(Need::Content, unseen)
            .without(Need::Headers, unseen)
            .without(Need::Conversations, "OTG counts the frames of each step, not conversations")
    }

    fn runs_commands(&self) -> bool {
        true
    }

    fn refusals(&self, trial: &Trial) -> Vec<Problem> {
        self.prepare(trial).err().unwrap_or_default()
    }

    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        let Prepared { config, flows, notes } =
            self.prepare(trial).map_err(|mut problems| BackendError::Refused(problems.swap_remove(0)))?;
        let mut tester = TesterReport { remarks: notes, ..TesterReport::default() };
        if flows.is_empty() && trial.actions.is_empty() && trial.watches.is_empty() {
            return Ok(TrialResults::new(Vec::new(), tester, 0));
        }
        tester.remarks.extend(self.load(trial, config, control.stop).map_err(BackendError::Failed)?);
        if control.stopped() {
            return Err(BackendError::Failed(Problem::error("interrupted")));
        }
        trial::run(&self.controller, trial, flows, tester, self.lab.tolerance, control).map_err(BackendError::Failed)
    }
}
