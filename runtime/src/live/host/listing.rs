//! The ports that this host could give to a lab. Nothing here changes or opens a device.

use std::path::Path;
use std::{fs, io};

use super::{Host, Interface, ethtool};

const PCI_DEVICES: &str = "/sys/bus/pci/devices";
const ETHERNET_CLASS: &str = "0x0200";
/// Kernel drivers that hand a device over to DPDK.
const DPDK_DRIVERS: [&str; 3] = ["vfio-pci", "uio_pci_generic", "igb_uio"];
/// Kernel drivers that share their device with DPDK.
const SHARED_DRIVERS: [&str; 3] = ["mlx4_core", "mlx5_core", "mana"];

/// A kernel interface or a PCI NIC.
#[derive(Clone, Debug, PartialEq)]
pub struct HostPort {
    /// The `interface` or `device` of a lab file.
    pub name: String,
    /// The `driver` of a lab file: `linux` or `dpdk`.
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
    // A machine may have no PCI bus at all.
    let mut devices: Vec<_> =
        fs::read_dir(PCI_DEVICES).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    devices.sort();
    ports.extend(devices.iter().filter_map(|device| pci_port(&host, device)));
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
        lab_driver: "linux",
        kernel_driver: ethtool::driver(&interface.name).map(|(driver, _)| driver),
        state: format!("{link}, {speed}MTU {}", interface.mtu),
        unusable,
    }
}

fn last_part(path: &Path) -> Option<String> {
    Some(path.file_name()?.to_string_lossy().into_owned())
}

fn pci_driver(address: &str) -> Option<String> {
    last_part(&fs::read_link(Path::new(PCI_DEVICES).join(address).join("driver")).ok()?)
}

impl Host {
    /// The kernel's interfaces on a PCI device.
    fn on_pci_device(&self, address: &str) -> impl Iterator<Item = &Interface> {
        let is_on_it = move |name: &str| ethtool::driver(name).is_some_and(|(_, bus)| bus == address);
        self.interfaces.iter().filter(move |interface| is_on_it(&interface.name))
    }

    /// How the host uses a PCI NIC, which DPDK may be able to take all the same.
    pub fn use_of_pci(&self, address: &str) -> Option<String> {
        if self.on_pci_device(address).next().is_none() {
            let driver = pci_driver(address).filter(|driver| !DPDK_DRIVERS.contains(&driver.as_str()))?;
            return Some(format!("{driver} holds it, and its interface is not in this network namespace"));
        }
        self.on_pci_device(address)
            .find_map(|interface| Some(format!("{} {}", interface.name, self.use_of(interface)?)))
    }
}

fn pci_port(host: &Host, device: &Path) -> Option<HostPort> {
    fs::read_to_string(device.join("class")).ok().filter(|class| class.starts_with(ETHERNET_CLASS))?;
    let name = last_part(device)?;
    let kernel_driver = pci_driver(&name);
    let interfaces: Vec<_> = host.on_pci_device(&name).collect();
    let is_one_of = |drivers: &[&str]| kernel_driver.as_deref().is_some_and(|driver| drivers.contains(&driver));
    let state = match interfaces.first() {
        Some(interface) => format!("is {}", interface.name),
        None if is_one_of(&DPDK_DRIVERS) => "bound for DPDK".to_owned(),
        None => "no interface here".to_owned(),
    };
    let unusable = match host.use_of_pci(&name) {
        Some(how) => Some(format!("in use by the host: {how}")),
        None if !cfg!(feature = "dpdk") => Some("this build has no DPDK: build with `--features dpdk`".to_owned()),
        None if is_one_of(&DPDK_DRIVERS) || is_one_of(&SHARED_DRIVERS) => None,
        None => Some(format!("not bound for DPDK: run `dpdk-devbind.py --bind=vfio-pci {name}`")),
    };
    Some(HostPort { name, lab_driver: "dpdk", kernel_driver, state, unusable })
}
