//! What this host lacks for live traffic, and how to mend it. Nothing here changes the host.

use std::collections::BTreeSet;
use std::path::Path;

use nix::unistd::{AccessFlags, access};

use super::pci::{Nic, VFIO, names, nics, value};

const CAP_NET_ADMIN: u32 = 12;
const CAP_NET_RAW: u32 = 13;
const CAP_IPC_LOCK: u32 = 14;
const CAP_BPF: u32 = 39;
/// Room for the pools of a few ports.
const MEMORY_MIB: u64 = 1024;
/// What two ports take, with one queue each and the standard MTU.
const LEAST_HUGEPAGES_MIB: u64 = 64;
pub(crate) const RAISE_MEMLOCK: &str =
    "run as root, or add `USER - memlock unlimited` to /etc/security/limits.conf and log in again";
/// Drivers that VFIO allows on the other devices of an IOMMU group.
const HARMLESS_DRIVERS: [&str; 3] = [VFIO, "pci-stub", "pcieport"];

const LINUX: &str = "the `linux` driver";
const XDP: &str = "the `xdp` driver";
const DPDK: &str = "the `dpdk` driver";
const NIC: &str = "DPDK on a physical NIC";
const PACING: &str = "even pacing and full speed";

/// Something that the host lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct MissingPrerequisite {
    /// Such as `DPDK on a physical NIC`.
    pub needed_for: &'static str,
    pub what: String,
    pub remedy: String,
}

/// Checks this build, this process's rights, and the machine's memory, IOMMU and CPUs.
pub fn missing_prerequisites() -> Vec<MissingPrerequisite> {
    lacks(Path::new("/"), cfg!(feature = "dpdk"))
}

/// How much memory this process may lock, or `None` if there is no limit.
#[cfg(feature = "dpdk")]
pub(crate) fn lockable_bytes() -> Option<u64> {
    HostCheck { root: Path::new("/"), nics: &[], lacks: Vec::new() }.lockable_bytes()
}

fn lacks(root: &Path, has_dpdk: bool) -> Vec<MissingPrerequisite> {
    let nics = nics(root);
    let mut check_host = HostCheck { root, nics: &nics, lacks: Vec::new() };
    if !check_host.is_capable(CAP_NET_RAW) {
        let remedy = "run as root, or run `setcap cap_net_raw+ep` on trafspec; the example labs need neither";
        check_host.lack(LINUX, "this process lacks CAP_NET_RAW", remedy);
    }
    check_host.xdp_capabilities();
    if !has_dpdk {
        check_host.lack(
            DPDK,
            "this build has no DPDK",
            "install libdpdk-dev and dpdk, and build with `--features dpdk`",
        );
    }
    check_host.hugepages();
    check_host.vfio();
    check_host.locked_memory();
    check_host.cpus();
    check_host.lacks
}

/// The members of a list such as `2-5,8`.
fn cpu_list(text: &str) -> BTreeSet<u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    text.split(',').filter_map(range).flatten().collect()
}

struct HostCheck<'a> {
    root: &'a Path,
    nics: &'a [Nic],
    lacks: Vec<MissingPrerequisite>,
}

impl<'a> HostCheck<'a> {
    fn lack(&mut self, needed_for: &'static str, what: impl Into<String>, remedy: impl Into<String>) {
        self.lacks.push(MissingPrerequisite { needed_for, what: what.into(), remedy: remedy.into() });
    }

    fn value(&self, path: &str) -> String {
        value(self.root.join(path))
    }

    /// The first word after a label.
    fn field(&self, path: &str, label: &str) -> Option<String> {
        self.value(path).lines().find_map(|line| Some(line.strip_prefix(label)?.split_whitespace().next()?.to_owned()))
    }

    fn is_capable(&self, capability: u32) -> bool {
        let held = self.field("proc/self/status", "CapEff:").and_then(|bits| u64::from_str_radix(&bits, 16).ok());
        held.is_some_and(|bits| bits >> capability & 1 == 1)
    }

    fn may_write(&self, path: &str) -> bool {
        access(&self.root.join(path.trim_start_matches('/')), AccessFlags::W_OK).is_ok()
    }

    /// The NICs that DPDK could open as they are bound now.
    fn bound(&self) -> impl Iterator<Item = &'a Nic> + use<'a> {
        self.nics.iter().filter(|nic| nic.is_handed_over() || nic.is_shared())
    }

    fn nodes_of_nics(&self) -> BTreeSet<u32> {
        self.bound().filter_map(|nic| nic.node).collect()
    }

    /// The folder has one for each size of page, with a name such as `hugepages-2048kB`.
    fn free_hugepages_mib(&self, folder: &str) -> u64 {
        let free_kib = |size: &String| {
            let page_kib: u64 = size.strip_prefix("hugepages-")?.strip_suffix("kB")?.parse().ok()?;
            let pages: u64 = self.value(&format!("{folder}/{size}/free_hugepages")).parse().ok()?;
            Some(page_kib * pages)
        };
        names(self.root.join(folder)).iter().filter_map(free_kib).sum::<u64>() >> 10
    }

    fn xdp_capabilities(&mut self) {
        let needed = [
            (CAP_NET_RAW, "CAP_NET_RAW"),
            (CAP_NET_ADMIN, "CAP_NET_ADMIN"),
            (CAP_BPF, "CAP_BPF"),
            (CAP_IPC_LOCK, "CAP_IPC_LOCK"),
        ];
        let missing: Vec<&str> =
            needed.iter().filter(|(bit, _)| !self.is_capable(*bit)).map(|&(_, name)| name).collect();
        if !missing.is_empty() {
            let remedy = "run as root, or run `setcap cap_net_raw,cap_net_admin,cap_bpf,cap_ipc_lock+ep` on trafspec";
            self.lack(XDP, format!("this process lacks {}", missing.join(", ")), remedy);
        }
    }

    fn hugepages(&mut self) {
        let reserve = format!("run `dpdk-hugepages.py --pagesize 2M --setup {MEMORY_MIB}M`");
        let free_mib = self.free_hugepages_mib("sys/kernel/mm/hugepages");
        if free_mib == 0 {
            let remedy = format!("{reserve}; virtual devices need none with `eal = [\"--no-huge\", \"-m\", \"512\"]`");
            return self.lack(NIC, "no hugepages are free", remedy);
        }
        if free_mib < LEAST_HUGEPAGES_MIB {
            let what = format!("only {free_mib}MiB of hugepages are free, and two ports need {LEAST_HUGEPAGES_MIB}MiB");
            self.lack(NIC, what, reserve);
        }
        let mounts = self.value("proc/mounts");
        let is_usable = |line: &str| matches!(line.split(' ').collect::<Vec<_>>()[..], [_, folder, "hugetlbfs", ..] if self.may_write(folder));
        if !mounts.lines().any(is_usable) {
            let remedy =
                "run `dpdk-hugepages.py --mount` and run as root, or put `eal = [\"--in-memory\"]` under [dpdk]";
            self.lack(NIC, "no hugetlbfs that this user may write to is mounted", remedy);
        }
        for node in self.nodes_of_nics() {
            let folder = format!("sys/devices/system/node/node{node}/hugepages");
            if self.root.join(&folder).exists() && self.free_hugepages_mib(&folder) == 0 {
                let remedy = format!("run `dpdk-hugepages.py --pagesize 2M --node {node} --reserve {MEMORY_MIB}M`");
                self.lack(PACING, format!("NUMA node {node} has a NIC and no free hugepages"), remedy);
            }
        }
    }

    fn vfio(&mut self) {
        if self.nics.is_empty() {
            return self.lack(NIC, "there is no PCI Ethernet device", "fit one, or pass one through to this guest");
        }
        if self.nics.iter().all(|nic| nic.is_shared() || nic.is_handed_over() && !nic.is_bound_to(&[VFIO])) {
            return;
        }
        let does_without = self.value("sys/module/vfio/parameters/enable_unsafe_noiommu_mode") == "Y";
        if !does_without && self.nics.iter().all(|nic| nic.iommu_group.is_none()) {
            let remedy = "turn on VT-d or AMD-Vi in the firmware, and boot with `iommu=pt`, on Intel with \
                          `intel_iommu=on` too; if there is none, bind the NIC to `uio_pci_generic` and run as root";
            self.lack(NIC, "the IOMMU is off", remedy);
        }
        if !self.root.join("sys/bus/pci/drivers").join(VFIO).exists() {
            self.lack(NIC, "vfio-pci is not loaded", "run `modprobe vfio-pci`");
        }
        if self.bound().next().is_none() {
            let remedy = "choose one that the host does not use, and run `dpdk-devbind.py --bind=vfio-pci ADDRESS`";
            self.lack(NIC, "no NIC is bound for DPDK", remedy);
        }
        for nic in self.bound().filter(|nic| nic.is_bound_to(&[VFIO])) {
            self.iommu_group(nic);
        }
    }

    fn iommu_group(&mut self, nic: &Nic) {
        let Some(group) = &nic.iommu_group else { return };
        let address = &nic.address;
        for other in names(nic.folder.join("iommu_group/devices")) {
            let device = Nic::read(self.root, &other);
            if let Some(driver) = device.driver.as_ref().filter(|_| !device.is_bound_to(&HARMLESS_DRIVERS)) {
                let remedy =
                    format!("if the host can spare it, run `dpdk-devbind.py --unbind {other}`; or use another slot");
                self.lack(
                    NIC,
                    format!("{address} shares IOMMU group {group} with {other}, which {driver} holds"),
                    remedy,
                );
            }
        }
        let file = format!("/dev/vfio/{group}");
        if !self.may_write(&file) && !self.may_write(&format!("/dev/vfio/noiommu-{group}")) {
            let remedy = format!("run as root, or run `chown USER {file}`");
            self.lack(NIC, format!("this user cannot open {file}, for {address}"), remedy);
        }
    }

    fn lockable_bytes(&self) -> Option<u64> {
        if self.is_capable(CAP_IPC_LOCK) {
            return None;
        }
        self.field("proc/self/limits", "Max locked memory")?.parse().ok()
    }

    fn locked_memory(&mut self) {
        if let Some(bytes) = self.lockable_bytes().filter(|&bytes| bytes < MEMORY_MIB << 20) {
            self.lack(NIC, format!("this process may lock only {}KiB of memory", bytes >> 10), RAISE_MEMLOCK);
        }
    }

    fn cpus(&mut self) {
        let isolated = cpu_list(&self.value("sys/devices/system/cpu/isolated"));
        let isolate = "boot with `isolcpus=LIST nohz_full=LIST rcu_nocbs=LIST`, and name those CPUs in `dpdk.cores`";
        if isolated.is_empty() {
            self.lack(PACING, "no CPU is isolated", isolate);
        }
        for node in self.nodes_of_nics() {
            let local = self.value(&format!("sys/devices/system/node/node{node}/cpulist"));
            if !local.is_empty() && cpu_list(&local).is_disjoint(&isolated) {
                let what = format!("NUMA node {node} has a NIC, and none of its CPUs ({local}) is isolated");
                self.lack(PACING, what, isolate);
            }
        }
    }
}

#[cfg(test)]
mod tests;
