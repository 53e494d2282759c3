//! Opens a lab's ports. Every port passes the guard before any device is touched.

use std::io;
use std::thread;
use std::time::{Duration, Instant};

use trafspec_ir::lab::{Driver, Lab, LabPort};
use trafspec_ir::program::{Port, PortId, Program};
use trafspec_ir::source::Problem;

use super::cores::Cores;
use super::counter_delta::missing_frames;
use super::drivers::device::{Capabilities, Device, Monitor, Status};
use super::drivers::{linux, xdp};
use super::host::{Host, Interface, Locks, Steering};
use super::links::Links;
use super::port_queues::{IdleResponder, PortQueues};
use super::taps::{self, Taps};
use crate::backend::BackendError::{self, Failed, Refused};
use crate::backends::neighbour::Neighbour;

/// Copper links may take 9s to negotiate.
pub(super) const LINK_WAIT: Duration = Duration::from_secs(10);
const LINK_POLL: Duration = Duration::from_millis(20);
const COUNTER_POLL: Duration = Duration::from_millis(5);

/// The part of an open port that the supervising thread keeps. Its queues go to the workers.
pub(super) struct OpenPort {
    pub name: String,
    pub capabilities: Capabilities,
    pub monitor: Box<dyn Monitor>,
}

impl OpenPort {
    /// As in "port `a` (eth0)".
    pub fn with_device(&self) -> String {
        format!("port `{}` ({})", self.name, self.capabilities.name)
    }

    pub fn status(&mut self) -> Result<Status, Problem> {
        self.monitor.status().map_err(|error| self.unreadable(&error))
    }

    fn unreadable(&self, error: &io::Error) -> Problem {
        Problem::error(format!("cannot read the state of port `{}`: {error}", self.name)).help("see `trafspec ports`")
    }

    /// Brings the transmit counters of `after` up to date, if they do not yet show all the `sent` frames.
    /// The rest stays as it was when the trial ended, so that frames which leave a qdisc later do not count as in time.
    pub fn await_counters(&mut self, before: &Status, after: &mut Status, sent: u64) -> Result<(), Problem> {
        let deadline = Instant::now() + self.capabilities.counter_lag;
        while missing_frames(before, after, sent) > 0 && after.qdiscs.backlog == 0 && Instant::now() < deadline {
            thread::sleep(COUNTER_POLL);
            let later = self.status()?;
            after.transmitted = later.transmitted;
            after.tx_drops = later.tx_drops;
        }
        Ok(())
    }

    pub fn steering(&self) -> Result<Steering, Problem> {
        match self.monitor.interface() {
            Some(interface) => Steering::of(interface).map_err(|error| self.unreadable(&error)),
            None => Ok(Steering::default()),
        }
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
    pub links: Links,
    /// This comes last, so that it is dropped after the ports have closed.
    _locks: Locks,
}

enum Checked<'a> {
    Linux(&'a Interface),
    Xdp(xdp::Checked<'a>),
    #[cfg(feature = "dpdk")]
    Dpdk(super::drivers::dpdk::Checked<'a>),
}

impl Checked<'_> {
    fn interface(&self) -> Option<&Interface> {
        match self {
            Self::Linux(interface) => Some(interface),
            Self::Xdp(checked) => Some(checked.interface),
            #[cfg(feature = "dpdk")]
            Self::Dpdk(device) => device.interface,
        }
    }
}

/// Refuses a section that is wrong on any host.
fn check_driver(port: &LabPort) -> Result<(), Problem> {
    match &port.driver {
        Driver::Linux { .. } | Driver::Xdp { .. } => Ok(()),
        #[cfg(feature = "dpdk")]
        Driver::Dpdk { device, .. } => super::drivers::dpdk::check_options(device),
        other => Err(unusable(other)),
    }
}

/// Why this build cannot open a port with this driver.
fn unusable(driver: &Driver) -> Problem {
    if let Driver::Tester(tester) = driver {
        return Problem::error(format!("`run` cannot use the `{}` driver here", tester.kind))
            .help("`ixexplorer` and `xena` are for `export`; `otg` or `trex` must be the driver of every port");
    }
    Problem::error("this trafspec was built without DPDK")
        .help("install libdpdk-dev and build with `--features dpdk`, or use `driver = \"linux\"`")
}

/// Refuses a port that the host or another run is using, and otherwise locks it.
fn check<'a>(host: &'a Host, locks: &mut Locks, port: &'a LabPort) -> Result<Checked<'a>, Problem> {
    match &port.driver {
        Driver::Linux { interface } => {
            let interface = host.usable(interface, port.allow_host_interface)?;
            locks.take_interface(host, interface)?;
            Ok(Checked::Linux(interface))
        }
        Driver::Xdp { interface } => {
            let interface = host.usable(interface, port.allow_host_interface)?;
            locks.take_interface(host, interface)?;
            xdp::check(host, interface).map(Checked::Xdp)
        }
        #[cfg(feature = "dpdk")]
        Driver::Dpdk { device, queues } => {
            super::drivers::dpdk::check(host, locks, device, *queues, port.allow_host_interface).map(Checked::Dpdk)
        }
        other => Err(unusable(other)),
    }
}

pub(super) fn cannot_open(interface: &Interface, error: &io::Error) -> Problem {
    let help = match error.kind() {
        io::ErrorKind::PermissionDenied => "run as root, or allow it once: `setcap cap_net_raw+ep $(which trafspec)`",
        _ => "the `linux` driver needs Linux 4.20 or later, and 36MiB of memory for each port",
    };
    Problem::error(format!("cannot open {}: {error}", interface.name)).help(help)
}

pub(super) fn of_port(name: &str) -> impl Fn(Problem) -> Problem {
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
    let sections: Vec<&LabPort> = program.ports.iter().map(section).collect::<Result<_, _>>()?;
    for section in &sections {
        check_driver(section).map_err(of_port(&section.name))?;
    }
    Ok(sections)
}

impl OpenPorts {
    pub fn open(lab: &Lab, sections: &[&LabPort], program: &Program, bound: &[Port]) -> Result<Self, BackendError> {
        let host = Host::read()
            .map_err(|error| {
                Problem::error(format!("cannot list the host's interfaces: {error}")).help("allow netlink sockets")
            })
            .map_err(Failed)?;
        let mut links = Links::new(program).map_err(Failed)?;
        let mut locks = Locks::default();
        let checked = sections.iter().map(|port| check(&host, &mut locks, port).map_err(of_port(&port.name)));
        let checked: Vec<Checked<'_>> = checked.collect::<Result<_, _>>().map_err(Refused)?;
        for (checked, port) in checked.iter().zip(sections) {
            checked.interface().map_or(Ok(()), Interface::require_up).map_err(of_port(&port.name)).map_err(Failed)?;
            if let Some(tap) = &port.tap {
                taps::check(&host, tap, checked.interface()).map_err(of_port(&port.name)).map_err(Refused)?;
            }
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
                Checked::Linux(_) | Checked::Xdp(_) => None,
            }),
        );

        let (mut ports, mut port_queues) = (Vec::new(), PortQueues::default());
        for (checked, port) in checked.iter().zip(bound) {
            let device = match checked {
                Checked::Linux(interface) => linux::open(interface).map_err(|error| cannot_open(interface, &error)),
                Checked::Xdp(checked) => xdp::open(checked),
                #[cfg(feature = "dpdk")]
                Checked::Dpdk(device) => dpdk.open(device),
            };
            let Device { queues, receive_only, monitor, mut capabilities } =
                device.map_err(of_port(&port.name)).map_err(Failed)?;
            capabilities.caveats.extend(cores.distance_from(&capabilities));
            let queues = links.add(PortId(ports.len()), &port.name, &*monitor, queues).map_err(Failed)?;
            port_queues.add(queues, receive_only, &Neighbour::new(port, bound));
            ports.push(OpenPort { name: port.name.clone(), capabilities, monitor });
        }
        #[cfg(feature = "dpdk")]
        {
            cores.eal = dpdk.eal;
        }
        port_queues.taps = Taps::open(sections, bound, &ports, &mut port_queues.tx_paths).map_err(Failed)?;
        Ok(Self { ports, responder: IdleResponder::start(port_queues), cores, links, _locks: locks })
    }
}
