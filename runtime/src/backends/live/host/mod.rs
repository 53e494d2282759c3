//! The host's own interfaces: which of them it uses, and which a lab could.

pub(super) mod ethtool;
mod listing;
mod lock;
mod netlink;
mod pci;
mod qdisc;
mod readiness;
mod steering;

use std::io;

pub use listing::{HostPort, host_ports};
pub(super) use lock::Locks;
use netlink::Network;
pub(super) use netlink::{Interface, KernelLink};
pub(super) use pci::Nic;
pub(super) use qdisc::{QdiscCounters, QdiscWatch};
pub use readiness::{MissingPrerequisite, missing_prerequisites};
#[cfg(feature = "dpdk")]
pub(super) use readiness::{RAISE_MEMLOCK, lockable_bytes};
pub(super) use steering::Steering;
use trafspec_ir::source::Problem;

use super::drivers::device::Status;

/// A snapshot of this network namespace.
pub(super) struct Host {
    interfaces: Vec<Interface>,
    addresses: Vec<Network>,
    routes: Vec<Network>,
}

/// Refuses what the host uses, since test traffic would flood its network.
pub(super) fn guard(name: &str, host_use: Option<String>, allow_host_interface: bool) -> Result<(), Problem> {
    match host_use {
        Some(how) if !allow_host_interface => Err(Problem::error(format!("the host is using {name}: {how}"))
            .help("choose another from `trafspec ports`, or give this port `allow_host_interface = true`")),
        _ => Ok(()),
    }
}

impl Host {
    pub fn read() -> io::Result<Self> {
        Ok(Self { interfaces: netlink::interfaces()?, addresses: netlink::addresses()?, routes: netlink::routes()? })
    }

    pub fn find(&self, name: &str) -> Option<&Interface> {
        self.interfaces.iter().find(|interface| interface.name == name)
    }

    pub fn peer_of(&self, veth: &Interface) -> Option<&Interface> {
        self.interfaces.iter().find(|other| veth.peer == Some(other.index))
    }

    /// How the host uses this interface, itself or through a bridge, bond or VLAN above it.
    fn use_of(&self, interface: &Interface) -> Option<String> {
        let mut stack = vec![interface];
        let mut next = 0;
        while let Some(&current) = stack.get(next) {
            let on_it = |network: &&Network| network.interface == current.index;
            let show = |network: &Network| network.address.map(|address| format!("{address}/{}", network.length));
            let address =
                self.addresses.iter().find(on_it).and_then(show).map(|address| format!("the address {address}"));
            let route = self.routes.iter().find(on_it).map(show);
            let route = route.map(|to| to.map_or("a default route".to_owned(), |to| format!("a route to {to}")));
            match address.or(route) {
                Some(what) if next == 0 => return Some(format!("holds {what}")),
                Some(what) => return Some(format!("carries {}, which holds {what}", current.name)),
                None => next += 1,
            }
            for above in &self.interfaces {
                let stacked = current.master == Some(above.index) || above.lower == Some(current.index);
                if stacked && stack.iter().all(|seen| seen.index != above.index) {
                    stack.push(above);
                }
            }
        }
        None
    }

    /// The interface of this name, if frames may be sent on it.
    pub fn usable(&self, name: &str, allow_host_interface: bool) -> Result<&Interface, Problem> {
        let interface = self.find(name).ok_or_else(|| {
            Problem::error(format!("there is no interface `{name}`"))
                .help("`trafspec ports` lists them; an example lab's exist only under its script")
        })?;
        guard(name, self.use_of(interface).map(|how| format!("it {how}")), allow_host_interface)?;
        if !interface.ethernet {
            return Err(Problem::error(format!("{name} is not an Ethernet interface")).help("see `trafspec ports`"));
        }
        Ok(interface)
    }
}

impl Interface {
    pub fn require_up(&self) -> Result<(), Problem> {
        let name = &self.name;
        let down = || Problem::error(format!("{name} is down")).help(format!("run `ip link set dev {name} up`"));
        self.enabled.then_some(()).ok_or_else(down)
    }

    pub fn with_index(index: u32) -> io::Result<Option<Interface>> {
        Ok(netlink::interfaces()?.into_iter().find(|interface| interface.index == index))
    }

    /// The same interface, as it is now.
    pub fn again(&self) -> io::Result<Interface> {
        Self::with_index(self.index)?.ok_or_else(|| io::Error::other(format!("{} has been removed", self.name)))
    }

    /// This interface, and those that carry its frames: the trunk of a VLAN or macvlan, and the members of a bond.
    fn with_those_beneath(&self, all: &[Interface]) -> Vec<Interface> {
        let mut stack = vec![self.clone()];
        let mut next = 0;
        while let Some(upper) = stack.get(next).cloned() {
            for other in all {
                // The ports of a bridge are left out, because the bridge may be the device under test.
                let is_member = other.master == Some(upper.index) && matches!(upper.kind.as_str(), "bond" | "team");
                let is_beneath = is_member || upper.lower == Some(other.index);
                if is_beneath && stack.iter().all(|seen| seen.index != other.index) {
                    stack.push(other.clone());
                }
            }
            next += 1;
        }
        stack
    }

    /// Whether it is a NIC, real or emulated. Only an interface that software made has a kind.
    pub fn is_physical(&self) -> bool {
        self.kind.is_empty()
    }

    pub(super) fn status(&self) -> Status {
        let is_nic = self.is_physical();
        Status {
            // A tap counts a frame only once the device has read it, so a shortfall there is the device's.
            transmitted: (self.kind != "tun").then_some(self.tx_packets),
            // A virtual interface also counts the frames that it refused, which the `linux` driver sends again.
            tx_drops: if is_nic { self.tx_dropped + self.tx_errors } else { 0 },
            has_xdp: self.has_xdp,
            // Many NICs leave out of this count the frames that XDP took.
            rx_packets: (!is_nic).then_some(self.rx_packets),
            up: self.enabled && self.carrier,
            link_changes: self.carrier_changes,
            rx_drops: self.rx_missed,
            kernel_drops: self.rx_dropped,
            rx_errors: self.rx_errors,
            rx_oversize: self.rx_length_errors,
            ..Status::default()
        }
    }

    /// The link's speed. That of a virtual interface is made up, so it has none.
    pub fn physical_mbps(&self) -> Option<u32> {
        let (_, bus) = ethtool::driver(&self.name)?;
        ethtool::mbps(&self.name).filter(|_| bus.contains(':') || bus.starts_with("usb"))
    }
}
