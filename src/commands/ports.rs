use crate::failure::{Failure, Result};

#[cfg(target_os = "linux")]
pub fn execute() -> Result {
    use crate::terminal;

    let ports = trafspec_runtime::backends::live::host_ports().map_err(|cause| {
        Failure::new(format!("cannot list this host's ports: {cause}"), "check that `ip link` works here").invalid()
    })?;
    let mut table = trafspec_runtime::report::Table::new(&["port", "driver", "kernel driver", "state", "usable"], 5);
    for port in &ports {
        let usable = port.unusable.as_ref().map_or_else(|| "yes".to_owned(), |why| format!("no, {why}"));
        let kernel_driver = port.kernel_driver.clone().unwrap_or_else(|| "-".to_owned());
        table.row([port.name.clone(), port.lab_driver.to_owned(), kernel_driver, port.state.clone(), usable]);
    }
    terminal::print(table)?;
    for lack in trafspec_runtime::backends::live::missing_prerequisites() {
        terminal::print(format!("\nFor {}: {}\n  help: {}\n", lack.needed_for, lack.what, lack.remedy))?;
    }
    if ports.iter().all(|port| port.unusable.is_some()) {
        terminal::note(
            "No port is free for a lab. The simulator needs none, and specs/labs/router.sh makes its own.\n",
        );
    }
    Ok(crate::failure::Exit::Done)
}

#[cfg(not(target_os = "linux"))]
pub fn execute() -> Result {
    Err(Failure::new("the drivers of a lab need Linux", "the simulator and the exports work here").invalid())
}
