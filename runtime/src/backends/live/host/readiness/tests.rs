use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;

const PORT: &str = "sys/bus/pci/devices/0000:3b:00.0";
const SIBLING: &str = "sys/bus/pci/devices/0000:3b:00.1";
const FREE: &str = "sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages";
const FREE_ON_NODE: &str = "sys/devices/system/node/node1/hugepages/hugepages-2048kB/free_hugepages";

struct Machine(TempDir);

impl Machine {
    /// Has all that it needs: one port of a card on node 1 is bound to vfio-pci, and the other to nothing.
    fn ready() -> Self {
        let mut machine = Self(TempDir::new().unwrap());
        for port in [PORT, SIBLING] {
            machine = machine
                .with(&format!("{port}/class"), "0x020000")
                .with(&format!("{port}/numa_node"), "1")
                .with(&format!("sys/kernel/iommu_groups/7/devices/{}", port.rsplit('/').next().unwrap()), "")
                .linking(&format!("{port}/iommu_group"), "sys/kernel/iommu_groups/7");
        }
        machine
            .binding(PORT, VFIO)
            .with("sys/bus/pci/drivers/vfio-pci/bind", "")
            .with("dev/vfio/7", "")
            .with(FREE, "512")
            .with(FREE_ON_NODE, "512")
            .with("dev/hugepages/file", "")
            .with("proc/mounts", "proc /proc proc rw 0 0\nnodev /dev/hugepages hugetlbfs rw,pagesize=2M 0 0")
            .with("proc/self/status", "CapPrm:\t0000000000000000\nCapEff:\t0000008000007000")
            .with("proc/self/limits", "Max locked memory         8388608              8388608              bytes")
            .with("sys/devices/system/node/node1/cpulist", "8-15,24-31")
            .with("sys/devices/system/cpu/isolated", "2,30-31")
    }

    fn with(self, path: &str, text: &str) -> Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
        self
    }

    fn without(self, path: &str) -> Self {
        let path = self.0.path().join(path);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        self
    }

    fn linking(self, path: &str, target: &str) -> Self {
        let path = self.0.path().join(path);
        let _ = fs::remove_file(&path);
        symlink(self.0.path().join(target), path).unwrap();
        self
    }

    fn binding(self, port: &str, driver: &str) -> Self {
        self.linking(&format!("{port}/driver"), &format!("sys/bus/pci/drivers/{driver}"))
    }

    fn without_iommu(self) -> Self {
        self.without(&format!("{PORT}/iommu_group")).without(&format!("{SIBLING}/iommu_group"))
    }

    /// Each lack is given as a part of what it says, and a part of its remedy.
    #[track_caller]
    fn lacks(&self, expected: &[(&str, &str)]) {
        let found = lacks(self.0.path(), true);
        let agree = found.iter().zip(expected).all(|(lack, (a, b))| lack.what.contains(a) && lack.remedy.contains(b));
        assert!(agree && found.len() == expected.len(), "{found:#?}");
    }
}

#[test]
fn a_ready_machine_lacks_only_what_the_build_does() {
    let machine = Machine::ready();
    machine.lacks(&[]);
    assert!(matches!(&lacks(machine.0.path(), false)[..], [lack] if lack.remedy.contains("--features dpdk")));
}

#[test]
fn hugepages_must_be_free_mounted_and_near_the_nic() {
    Machine::ready().with(FREE, "0").lacks(&[("no hugepages", "--setup")]);
    Machine::ready().with(FREE, "8").lacks(&[("only 16MiB", "--setup")]);
    Machine::ready().with("proc/mounts", "proc /proc proc rw 0 0").lacks(&[("hugetlbfs", "--mount")]);
    Machine::ready().with(FREE_ON_NODE, "0").lacks(&[("node 1", "--node 1")]);
}

#[test]
fn vfio_needs_an_iommu_its_module_and_the_whole_group() {
    Machine::ready().without_iommu().lacks(&[("IOMMU is off", "intel_iommu=on")]);
    Machine::ready().without_iommu().lacks(&[("IOMMU is off", "uio_pci_generic")]);
    Machine::ready().without_iommu().with("sys/module/vfio/parameters/enable_unsafe_noiommu_mode", "Y").lacks(&[]);
    let untouched = Machine::ready().binding(PORT, "ixgbe").without("sys/bus/pci/drivers/vfio-pci");
    untouched.lacks(&[("not loaded", "modprobe"), ("no NIC is bound", "--bind=vfio-pci")]);
    Machine::ready().binding(SIBLING, "ixgbe").lacks(&[("which ixgbe holds", "--unbind 0000:3b:00.1")]);
    Machine::ready().without("sys/bus/pci").lacks(&[("no PCI Ethernet", "fit one")]);
}

#[test]
fn a_nic_that_shares_its_kernel_driver_needs_no_vfio() {
    let machine = Machine::ready().binding(PORT, "mlx5_core").binding(SIBLING, "mlx5_core");
    machine.without_iommu().without("sys/bus/pci/drivers/vfio-pci").lacks(&[]);
}

#[test]
fn a_virtual_function_is_known_on_its_host_and_by_nvidias_numbers() {
    let is_one = |machine: Machine| Nic::read(machine.0.path(), "0000:3b:00.0").is_virtual_function();
    let nvidia =
        |device| Machine::ready().with(&format!("{PORT}/vendor"), "0x15b3").with(&format!("{PORT}/device"), device);
    assert!(is_one(Machine::ready().linking(&format!("{PORT}/physfn"), SIBLING)));
    assert!(is_one(nvidia("0x1018")));
    assert!(!is_one(nvidia("0x1017")));
    assert!(!is_one(Machine::ready()));
}

#[test]
fn a_plain_user_is_told_each_right_that_is_missing() {
    let machine = Machine::ready().with("proc/self/status", "CapEff:\t0000000000000000").without("dev/vfio/7");
    let (raw, group) = (("CAP_NET_RAW", "setcap"), ("/dev/vfio/7", "chown"));
    let xdp = ("CAP_NET_ADMIN, CAP_BPF, CAP_IPC_LOCK", "cap_bpf");
    machine.lacks(&[raw, xdp, group, ("8192KiB", "memlock")]);
    machine.with("proc/self/limits", "Max locked memory  unlimited  unlimited  bytes").lacks(&[raw, xdp, group]);
}

#[test]
fn isolated_cpus_must_be_near_the_nic() {
    let far = ("(8-15,24-31)", "isolcpus");
    Machine::ready().with("sys/devices/system/cpu/isolated", "").lacks(&[("no CPU is isolated", "isolcpus"), far]);
    Machine::ready().with("sys/devices/system/cpu/isolated", "2-7,16").lacks(&[far]);
}
