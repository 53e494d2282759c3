//! Opens a lab's ports. Every port passes the guard before any device is touched.

use std::io;
use std::thread;
use std::time::{Duration, Instant};

use trafspec_ir::lab::{Driver, Lab, LabPort};
use trafspec_ir::program::{Port, Program};
use trafspec_ir::source::Problem;

use super::cores::Cores;
use super::drivers::device::{Capabilities, Device, Monitor, Status};
use super::drivers::linux;
use super::host::{Host, Interface};
use super::port_queues::{IdleResponder, PortQueues};
use crate::backend::BackendError::{self, Failed, Refused};
use crate::backends::neighbour::Neighbour;

/// Copper links may take 9s to negotiate.
const LINK_WAIT: Duration = Duration::from_secs(10);
const LINK_POLL: Duration = Duration::from_millis(20);

/// The part of an open port that the supervising thread keeps. Its queues go to the workers.
pub(super) struct OpenPort {
    pub name: String,
    pub capabilities: Capabilities,
    monitor: Box<dyn Monitor>,
}

impl OpenPort {
    pub fn status(&mut self) -> Result<Status, Problem> {
        self.monitor.status().map_err(|error| {
            Problem::error(format!("cannot read the state of port `{}`: {error}", self.name))
                .help("see `trafspec ports`")
        })
    }

    /// Waits for the link, and checks that it is as fast as the spec says.
    pub fn await_link(&mut self, port: &Port, stopped: impl Fn() -> bool) -> Result<(), Problem> {
        let started = Instant::now();
        let mut status = self.status()?;
        while !status.up && !stopped() {
            if started.elapsed() > LINK_WAIT {
                return Err(Problem::error(format!("port `{}` ({}) has no link", self.name, self.capabilities.name))
                    .help("check the cable, and that the device's port is up"));
            }
            thread::sleep(LINK_POLL);
            status = self.status()?;
        }
        match status.mbps {
            Some(mbps) if status.up && f64::from(mbps) * 1e6 < port.speed.0.to_f64() => Err(Problem::error(format!(
                "the link of port `{}` ({}) runs at {mbps}Mbps",
                self.name, self.capabilities.name
            ))
            .at(port.span, format!("this needs {}", port.speed))
            .help("mend the link, or lower the port's `speed`")),
            _ => Ok(()),
        }
    }
}

/// The open ports of a lab, by `PortId`.
pub(super) struct OpenPorts {
    pub ports: Vec<OpenPort>,
    pub responder: IdleResponder,
    pub cores: Cores,
}

enum Checked<'a> {
    Linux(&'a Interface),
    #[cfg(feature = "dpdk")]
    Dpdk(super::drivers::dpdk::Checked<'a>),
}

impl Checked<'_> {
    fn interface(&self) -> Option<&Interface> {
        match self {
            Self::Linux(interface) => Some(interface),
            #[cfg(feature = "dpdk")]
            Self::Dpdk(device) => device.interface,
        }
    }
}

fn check<'a>(host: &'a Host, port: &'a LabPort) -> Result<Checked<'a>, Problem> {
    match &port.driver {
        Driver::Tester(tester) => Err(Problem::error(format!("`run` cannot use the `{}` driver here", tester.kind))
            .help("`ixexplorer`, `trex` and `xena` are for `export`; `otg` must be the driver of every port")),
        Driver::Linux { interface } => host.usable(interface, port.allow_host_interface).map(Checked::Linux),
        #[cfg(feature = "dpdk")]
        Driver::Dpdk { device, queues } => {
            super::drivers::dpdk::check(host, device, *queues, port.allow_host_interface).map(Checked::Dpdk)
        }
        #[cfg(not(feature = "dpdk"))]
        Driver::Dpdk { .. } => Err(Problem::error("this trafspec was built without DPDK")
            .help("install libdpdk-dev and build with `--features dpdk`, or use `driver = \"linux\"`")),
    }
}

pub(super) fn cannot_open(interface: &Interface, error: &io::Error) -> Problem {
    let help = match error.kind() {
        io::ErrorKind::PermissionDenied => "run as root, or allow it once: `setcap cap_net_raw+ep $(which trafspec)`",
        _ => "the `linux` driver needs Linux 4.20 or later, and 36MiB of memory for each port",
    };
    Problem::error(format!("cannot open {}: {error}", interface.name)).help(help)
}

fn of_port(name: &str) -> impl Fn(Problem) -> Problem {
    move |problem| Problem { message: format!("port `{name}`: {}", problem.message), ..problem }
}

/// The lab's section for each port. One that only listens is needed too, or it would seem to have heard nothing.
pub(super) fn sections<'a>(lab: &'a Lab, program: &Program) -> Result<Vec<&'a LabPort>, Problem> {
    let section = |port: &Port| {
        lab.port(&port.name).ok_or_else(|| {
            let key = if port.name.contains('[') { format!("\"{}\"", port.name) } else { port.name.clone() };
            Problem::error(format!("the lab file has no port `{}`", port.name))
                .at(port.span, "declared here")
                .help(format!("add a section [ports.{key}] with its `driver`"))
        })
    };
    program.ports.iter().map(section).collect()
}

impl OpenPorts {
    #[cfg_attr(not(feature = "dpdk"), expect(unused_variables, reason = "only DPDK sizes its ports for the program"))]
    pub fn open(lab: &Lab, sections: &[&LabPort], program: &Program, bound: &[Port]) -> Result<Self, BackendError> {
        let host = Host::read()
            .map_err(|error| {
                Problem::error(format!("cannot list the host's interfaces: {error}")).help("allow netlink sockets")
            })
            .map_err(Failed)?;
        let checked = sections.iter().map(|port| check(&host, port).map_err(of_port(&port.name)));
        let checked: Vec<Checked<'_>> = checked.collect::<Result<_, _>>().map_err(Refused)?;
        for (checked, port) in checked.iter().zip(sections) {
            checked.interface().map_or(Ok(()), Interface::require_up).map_err(of_port(&port.name)).map_err(Failed)?;
        }

        let mut cores = Cores::default();
        if sections.iter().any(|port| matches!(port.driver, Driver::Dpdk { .. })) {
            cores.choose(&lab.dpdk).map_err(Refused)?;
        }
        #[cfg(feature = "dpdk")]
        let mut dpdk = super::drivers::dpdk::Runtime::new(
            &lab.dpdk,
            program,
            checked.iter().filter_map(|checked| match checked {
                Checked::Dpdk(device) => Some(device),
                Checked::Linux(_) => None,
            }),
        );

        let (mut ports, mut port_queues) = (Vec::new(), PortQueues::default());
        for (checked, port) in checked.iter().zip(bound) {
            let device = match checked {
                Checked::Linux(interface) => linux::open(interface).map_err(|error| cannot_open(interface, &error)),
                #[cfg(feature = "dpdk")]
                Checked::Dpdk(device) => dpdk.open(device),
            };
            let Device { queues, monitor, mut capabilities } = device.map_err(of_port(&port.name)).map_err(Failed)?;
            capabilities.caveats.extend(cores.distance_from(&capabilities));
            port_queues.add(queues, &Neighbour::new(port, bound));
            ports.push(OpenPort { name: port.name.clone(), capabilities, monitor });
        }
        #[cfg(feature = "dpdk")]
        {
            cores.eal = dpdk.eal;
        }
        Ok(Self { ports, responder: IdleResponder::start(port_queues), cores })
    }
}
