//! A lab of TRex ports as `check` sees it, without asking any server.

use trafspec_ir::lab::Lab;
use trafspec_ir::program::{Port, Program};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_wire::signature::TrialTag;

use super::abilities::Abilities;
use super::method::Planner;
use crate::backend::{Backend, BackendError, Control};
use crate::results::{Provided, TrialResults};

struct Unopened {
    ports: Vec<Port>,
    planner: Planner,
}

/// A back end that refuses what no TRex server could do, even with `--approximate`, and that sends nothing.
pub fn unopened(lab: &Lab, program: &Program) -> Result<Box<dyn Backend>, BackendError> {
    let locations = super::locations(lab, program).map_err(BackendError::Refused)?;
    let mut ports = program.ports.clone();
    lab.bind(&mut ports);
    Ok(Box::new(Unopened { ports, planner: Planner::new(lab, program, Abilities::at_best(locations), true) }))
}

impl Backend for Unopened {
    fn name(&self) -> String {
        "trex".to_owned()
    }

    fn ports(&self) -> &[Port] {
        &self.ports
    }

    fn provides(&self, trial: &Trial) -> Provided {
        self.planner.provides(trial, TrialTag::default())
    }

    fn runs_commands(&self) -> bool {
        true
    }

    fn refusals(&self, trial: &Trial) -> Vec<Problem> {
        self.planner.refusals(trial)
    }

    fn run(&mut self, _trial: &Trial, _control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        Err(BackendError::Refused(Problem::error("the lab's TRex ports have not been acquired")))
    }
}
