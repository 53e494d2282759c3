//! A PCI NIC under DPDK: what the host must provide for it, how it is set up, and what its counters say.

use std::ffi::CStr;
use std::io;
use std::path::Path;
use std::sync::Arc;

use trafspec_dpdk_sys::{Eal, Port, PortConfig, PortInfo};
use trafspec_ir::source::Problem;
use trafspec_wire::MacAddr;

use super::link::PortLink;
use super::nic_rules::{DropCount, NicRules};
use super::{Checked, FLUSH, TX_RING, boxed, buffer_size, open_port, pause_caveats, status_of};
use crate::backends::live::drivers::device::{Capabilities, Device, Link, Monitor, Status};
use crate::backends::live::drivers::linux::watch::room;
use crate::backends::live::host::{Nic, RAISE_MEMLOCK, lockable_bytes};

/// About the least that a NIC's queue takes, with its two pools.
const LEAST_QUEUE_BYTES: u64 = 16 << 20;

fn nics(devices: &[&Checked<'_>]) -> Vec<Nic> {
    let on_pci = devices.iter().filter(|checked| checked.device.is_pci());
    on_pci.map(|checked| Nic::read(Path::new("/"), checked.device.name())).collect()
}

/// Finds before DPDK starts what it would pass over in silence.
pub(super) fn check_host(devices: &[&Checked<'_>]) -> Result<(), Problem> {
    for nic in nics(devices) {
        if let Some((lack, remedy)) = nic.lack_of_binding() {
            return Err(Problem::error(format!("{} is {lack}", nic.address)).help(remedy));
        }
    }
    let queues = devices.iter().filter(|checked| checked.device.is_pci()).map(|checked| u64::from(checked.queues));
    check_locked_memory(devices, queues.sum::<u64>() * LEAST_QUEUE_BYTES)
}

/// A NIC reaches only the memory that the kernel has locked for it, and DPDK goes on when the kernel refuses.
pub(super) fn check_locked_memory(devices: &[&Checked<'_>], bytes: u64) -> Result<(), Problem> {
    let Some(limit) = lockable_bytes().filter(|&limit| limit < bytes) else { return Ok(()) };
    // The UIO drivers lock nothing.
    if !nics(devices).iter().any(|nic| nic.is_bound_to(&["vfio-pci"]) || nic.is_shared()) {
        return Ok(());
    }
    let (limit_kib, mib) = (limit >> 10, bytes.div_ceil(1 << 20));
    let message = format!("this process may lock only {limit_kib}KiB of memory, and the NICs need at least {mib}MiB");
    Err(Problem::error(message).help(RAISE_MEMLOCK))
}

/// If the NIC cannot have the `needed_mtu`, it gets its largest, and only the streams that need more are refused.
pub(super) fn open(eal: Eal, checked: &Checked<'_>, info: &PortInfo, needed_mtu: usize) -> Result<Device, Problem> {
    let device = checked.device;
    let mut rules = NicRules::of(&info.driver);
    rules.is_virtual_function |= Nic::read(Path::new("/"), device.name()).is_virtual_function();
    let mtu = rules.mtu(info, needed_mtu);
    let config = PortConfig {
        mtu: Some(mtu as u16),
        room: buffer_size(room(mtu)),
        rx_ring: rules.rx_ring,
        tx_ring: TX_RING,
        queues: checked.queues,
        rings_per_rx_queue: rules.rings_per_rx_queue,
        host_mtu: checked.host_mtu,
        promiscuous: true,
        link_interrupts: true,
        copies_frames: false,
    };
    let (port, queues) = open_port(eal, device, &config)?;
    let filters = rules.is_virtual_function || !port.is_promiscuous();
    let capabilities = Capabilities {
        name: device.name().to_owned(),
        mtu: mtu.min(needed_mtu),
        mtu_help: "this NIC can carry no more, so send smaller frames".to_owned(),
        knows_drops: rules.drop_count != DropCount::Partial,
        drop_counter_lag: rules.drop_counter_lag,
        filters_by_mac: filters.then(|| MacAddr(port.mac())),
        counter_lag: FLUSH,
        node: port.node(),
        caveats: pause_caveats(&port, device),
        ..Capabilities::default()
    };
    Ok(Device {
        queues: boxed(queues),
        receive_only: Vec::new(),
        monitor: Box::new(NicCounters { port, rules }),
        capabilities,
    })
}

struct NicCounters {
    port: Arc<Port>,
    rules: NicRules,
}

impl Monitor for NicCounters {
    fn link(&self) -> io::Result<Box<dyn Link>> {
        Ok(Box::new(PortLink(self.port.clone())))
    }

    fn status(&mut self) -> io::Result<Status> {
        let link = self.port.link();
        let counters = self.port.counters().map_err(io::Error::other)?;
        let status = nic_status(&counters, &self.rules, |name| self.port.xstat(name));
        Ok(Status { up: link.up, mbps: link.mbps, ..status })
    }
}

fn nic_status(
    counters: &trafspec_dpdk_sys::Counters,
    rules: &NicRules,
    xstat: impl Fn(&CStr) -> Option<u64>,
) -> Status {
    let total = |names: &[&CStr]| names.iter().filter_map(|name| xstat(name)).sum::<u64>();
    let mut status = status_of(counters);
    status.rx_drops += total(rules.rx_drop_xstats);
    status.tx_drops += total(rules.tx_drop_xstats);
    status.rx_oversize += total(rules.oversize_xstats);
    status.transmitted = counters.has_statistics.then_some(counters.sent);
    // A busy receiver may go long without emptying its ring, so that is no sign of loss where the count is whole.
    if rules.drop_count != DropCount::Whole {
        status.ring_fills = counters.ring_fills;
    }
    status
}

#[cfg(test)]
mod tests {
    use trafspec_dpdk_sys::Counters;

    use super::*;

    /// The status of a NIC that missed one frame, and has 10 in every extended statistic.
    fn status(driver: &str, has_statistics: bool) -> Status {
        let counters = Counters { missed: 1, sent: 7, ring_fills: 2, has_statistics, ..Counters::default() };
        nic_status(&counters, &NicRules::of(driver), |_| Some(10))
    }

    #[test]
    fn each_driver_adds_its_own_statistics() {
        let drops = |driver| {
            let status = status(driver, true);
            [status.rx_drops, status.tx_drops, status.rx_oversize, status.ring_fills]
        };
        assert_eq!(drops("net_ixgbe"), [1, 0, 10, 0]);
        assert_eq!(drops("mlx5_pci"), [11, 0, 0, 0]);
        assert_eq!(drops("net_ena"), [31, 10, 0, 2]);
        assert_eq!(drops("net_e1000_em"), [1, 0, 0, 2]);
    }

    #[test]
    fn a_driver_without_statistics_is_not_taken_to_have_sent_nothing() {
        assert_eq!(status("net_gve", false).transmitted, None);
        assert_eq!(status("net_gve", true).transmitted, Some(7));
    }
}
