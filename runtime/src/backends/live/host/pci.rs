//! The PCI NICs, as sysfs shows them. `root` is `/`, except in tests.

use std::fs;
use std::path::{Path, PathBuf};

const DEVICES: &str = "sys/bus/pci/devices";
const ETHERNET_CLASS: &str = "0x0200";
pub(super) const VFIO: &str = "vfio-pci";
/// Kernel drivers that hand a device over to DPDK.
const DPDK_DRIVERS: [&str; 3] = [VFIO, "uio_pci_generic", "igb_uio"];
/// Kernel drivers that share their device with DPDK.
const SHARED_DRIVERS: [&str; 3] = ["mlx4_core", "mlx5_core", "mana"];

const NVIDIA: &str = "0x15b3";
/// The virtual functions of ConnectX-3 and later, which have the same drivers as the cards themselves.
const NVIDIA_VIRTUAL_FUNCTIONS: [&str; 8] =
    ["0x1004", "0x1014", "0x1016", "0x1018", "0x101a", "0x101c", "0x101e", "0xa2d3"];

pub(crate) struct Nic {
    pub address: String,
    pub driver: Option<String>,
    /// `None` on a machine without NUMA.
    pub node: Option<u32>,
    pub iommu_group: Option<String>,
    pub folder: PathBuf,
}

/// A file's one value; empty if there is no such file.
pub(super) fn value(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

/// The names in a folder, in order; none if there is no such folder.
pub(super) fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

pub(super) fn nics(root: &Path) -> Vec<Nic> {
    let devices = names(root.join(DEVICES)).into_iter().map(|address| Nic::read(root, &address));
    devices.filter(|device| value(device.folder.join("class")).starts_with(ETHERNET_CLASS)).collect()
}

impl Nic {
    pub fn read(root: &Path, address: &str) -> Self {
        let folder = root.join(DEVICES).join(address);
        let linked = |name| Some(fs::read_link(folder.join(name)).ok()?.file_name()?.to_string_lossy().into_owned());
        Self {
            address: address.to_owned(),
            driver: linked("driver"),
            node: value(folder.join("numa_node")).parse().ok(),
            iommu_group: linked("iommu_group"),
            folder,
        }
    }

    pub fn is_bound_to(&self, drivers: &[&str]) -> bool {
        self.driver.as_deref().is_some_and(|driver| drivers.contains(&driver))
    }

    pub fn is_handed_over(&self) -> bool {
        self.is_bound_to(&DPDK_DRIVERS)
    }

    pub fn is_shared(&self) -> bool {
        self.is_bound_to(&SHARED_DRIVERS)
    }

    /// Why DPDK cannot take it as it is bound now, and what to do.
    pub fn lack_of_binding(&self) -> Option<(&'static str, String)> {
        if !self.folder.exists() {
            return Some(("not in this machine", "`trafspec ports` lists its NICs".to_owned()));
        }
        if self.is_handed_over() || self.is_shared() {
            return None;
        }
        Some(("not bound for DPDK", format!("run `dpdk-devbind.py --bind=vfio-pci {}`", self.address)))
    }

    /// Whether sysfs shows it to be one. A guest sees no `physfn`, so there only the driver's name tells for most NICs.
    pub fn is_virtual_function(&self) -> bool {
        let is_nvidia = value(self.folder.join("vendor")) == NVIDIA;
        let device = value(self.folder.join("device"));
        self.folder.join("physfn").exists() || is_nvidia && NVIDIA_VIRTUAL_FUNCTIONS.contains(&device.as_str())
    }
}
