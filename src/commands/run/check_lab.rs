//! What `run` would refuse of a lab, found without touching an interface, a tester or the device.

use trafspec_ir::lab::{Bindings, Driver, Lab};
use trafspec_ir::source::Problem;
use trafspec_runtime::backend::{Backend, BackendError};
use trafspec_runtime::backends::trex;
use trafspec_runtime::runner::reasons_not_to_run;

use crate::failure::Result;
use crate::input::Loaded;

pub fn check_lab(loaded: &Loaded, skip_actions: bool) -> Result<()> {
    let Some(lab) = &loaded.lab else { return Ok(()) };
    let commands = loaded.commands(skip_actions);
    let mut found = Vec::new();
    if lab.ports.is_empty() {
        // A lab without ports or commands may be meant for `verify`, which runs no action.
        if lab.bindings != Bindings::default() && !skip_actions {
            loaded.program.visit_tests_and_rounds(|test| {
                let actions = test.own_actions().filter(|it| !test.dut.switching.is_flushed_by(&it.name));
                found.extend(actions.filter_map(|action| lab.bindings.action(action).err()));
            });
        }
    } else if !is_only_for_export(lab) || trex::names_a_server(lab, &loaded.program) {
        let backend = unopened(loaded, lab).map_err(|error| loaded.failure(std::slice::from_ref(error.problem())))?;
        for test in &loaded.program.tests {
            found.extend(reasons_not_to_run(&loaded.program, test, &*backend, &commands));
        }
    }
    // The members of a family share their mistakes.
    let mut seen = std::collections::HashSet::new();
    found.retain(|problem: &Problem| seen.insert(problem.message.clone()));
    if found.is_empty() { Ok(()) } else { Err(loaded.failure(&found)) }
}

/// Whether the lab only places ports on testers that an export is written for.
fn is_only_for_export(lab: &Lab) -> bool {
    lab.ports.iter().all(|port| matches!(&port.driver, Driver::Tester(tester) if tester.kind != "otg"))
}

pub(super) fn unopened(loaded: &Loaded, lab: &Lab) -> std::result::Result<Box<dyn Backend>, BackendError> {
    if trex::is_used(lab, &loaded.program) {
        return trex::unopened(lab, &loaded.program);
    }
    #[cfg(target_os = "linux")]
    if !trafspec_runtime::backends::otg::is_used(lab, &loaded.program) {
        return trafspec_runtime::backends::live::unopened(lab, &loaded.program);
    }
    // A remote tester hears nothing until the first trial. What `--approximate` would allow is no mistake of the lab.
    super::open(loaded, &loaded.commands(true).folder, true, false)
}
