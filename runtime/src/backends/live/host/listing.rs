//! The ports that this host could give to a lab. Nothing here changes or opens a device.

use std::io;
use std::path::Path;

use super::pci::{Nic, nics};
use super::{Host, Interface, ethtool};

/// A kernel interface or a PCI NIC.
#[derive(Clone, Debug, PartialEq)]
pub struct HostPort {
    /// The `interface` or `device` of a lab file.
    pub name: String,
    /// Each `driver` of a lab file that takes it.
    pub lab_driver: &'static str,
    pub kernel_driver: Option<String>,
    /// Such as `up, 10000Mbps, MTU 1500`.
    pub state: String,
    /// Why a lab cannot use it as it is, and what to do; `None` if it can.
    pub unusable: Option<String>,
}

/// Lists this network namespace's Ethernet interfaces, then the machine's PCI NICs.
pub fn host_ports() -> io::Result<Vec<HostPort>> {
    let host = Host::read()?;
    let ethernet = host.interfaces.iter().filter(|interface| interface.ethernet);
    let mut ports: Vec<_> = ethernet.map(|interface| kernel_port(&host, interface)).collect();
    ports.extend(nics(Path::new("/")).into_iter().map(|nic| pci_port(&host, nic)));
    Ok(ports)
}

fn kernel_port(host: &Host, interface: &Interface) -> HostPort {
    let link = match (interface.enabled, interface.carrier) {
        (false, _) => "down",
        (true, false) => "no carrier",
        (true, true) => "up",
    };
    let speed = interface.physical_mbps().map(|mbps| format!("{mbps}Mbps, ")).unwrap_or_default();
    let unusable = match host.use_of(interface) {
        Some(how) => Some(format!("in use by the host: it {how}")),
        None if !interface.enabled => Some(format!("down: run `ip link set dev {} up`", interface.name)),
        None => (!interface.carrier).then(|| "no link: check the cable and the far end".to_owned()),
    };
    HostPort {
        name: interface.name.clone(),
        lab_driver: "linux, xdp",
        kernel_driver: ethtool::driver(&interface.name).map(|(driver, _)| driver),
        state: format!("{link}, {speed}MTU {}", interface.mtu),
        unusable,
    }
}

impl Host {
    /// The kernel's interfaces on a PCI device.
    pub fn on_pci_device(&self, address: &str) -> impl Iterator<Item = &Interface> {
        let is_on_it = move |name: &str| ethtool::driver(name).is_some_and(|(_, bus)| bus == address);
        self.interfaces.iter().filter(move |interface| is_on_it(&interface.name))
    }

    /// How the host uses a PCI NIC, which DPDK may be able to take all the same.
    pub fn use_of_pci(&self, address: &str) -> Option<String> {
        if self.on_pci_device(address).next().is_none() {
            let driver = Some(Nic::read(Path::new("/"), address)).filter(|nic| !nic.is_handed_over())?.driver?;
            return Some(format!("{driver} holds it, and its interface is not in this network namespace"));
        }
        self.on_pci_device(address)
            .find_map(|interface| Some(format!("{} {}", interface.name, self.use_of(interface)?)))
    }
}

fn pci_port(host: &Host, nic: Nic) -> HostPort {
    let name = nic.address.clone();
    let mut state = match host.on_pci_device(&name).next() {
        Some(interface) => format!("is {}", interface.name),
        None if nic.is_handed_over() => "bound for DPDK".to_owned(),
        None => "no interface here".to_owned(),
    };
    state.extend(nic.node.map(|node| format!(", NUMA node {node}")));
    let unusable = match host.use_of_pci(&name) {
        Some(how) => Some(format!("in use by the host: {how}")),
        None if !cfg!(feature = "dpdk") => Some("this build has no DPDK: build with `--features dpdk`".to_owned()),
        None => nic.lack_of_binding().map(|(lack, remedy)| format!("{lack}: {remedy}")),
    };
    HostPort { name, lab_driver: "dpdk", kernel_driver: nic.driver, state, unusable }
}
