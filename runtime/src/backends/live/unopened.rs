//! A lab as far as it can be known without looking at the host, for `check`.

use trafspec_ir::lab::Lab;
use trafspec_ir::program::{Port, Program};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;

use super::open_ports;
use crate::backend::{Backend, BackendError, Control};
use crate::results::{Provided, TrialResults};

struct Unopened {
    ports: Vec<Port>,
}

/// Refuses what [`open`](super::open) would refuse on any host. The back end can be asked about tests, but sends nothing.
pub fn unopened(lab: &Lab, program: &Program) -> Result<Box<dyn Backend>, BackendError> {
    open_ports::sections(lab, program).map_err(BackendError::Refused)?;
    let mut ports = program.ports.clone();
    lab.bind(&mut ports);
    Ok(Box::new(Unopened { ports }))
}

impl Backend for Unopened {
    fn name(&self) -> String {
        "lab".to_owned()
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

    fn run(&mut self, _: &Trial, _: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        Err(BackendError::Failed(Problem::error("the lab's ports are not open")))
    }
}
