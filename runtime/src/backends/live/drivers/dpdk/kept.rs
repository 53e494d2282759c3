//! The DPDK ports that stay open from one spec of a run to the next.
//!
//! A port cannot be closed and opened again. Some drivers do not start twice, and a NIC that DPDK gives up and takes back
//! through VFIO no longer reaches its buffers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use trafspec_dpdk_sys::{Port, PortConfig, Queues};
use trafspec_ir::lab::DpdkDevice;
use trafspec_ir::program::Program;
use trafspec_ir::source::Problem;

use crate::backends::live::limits::largest_mtu;

/// This belongs to the process, as DPDK's own record of its ports does.
static KEPT: Mutex<Option<Kept>> = Mutex::new(None);

struct Kept {
    mtu: usize,
    /// By the name of the device.
    ports: HashMap<String, (Arc<Port>, PortConfig)>,
}

fn kept() -> MutexGuard<'static, Option<Kept>> {
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Until this is dropped, a DPDK port outlives the back end that opened it, and the next back end takes it over.
pub struct KeptPorts(());

impl KeptPorts {
    /// The ports will be set up for the largest frame of any of these programs.
    pub fn for_programs<'a>(programs: impl Iterator<Item = &'a Program>) -> Self {
        *kept() = programs.map(largest_mtu).max().map(|mtu| Kept { mtu, ports: HashMap::new() });
        Self(())
    }
}

impl Drop for KeptPorts {
    fn drop(&mut self) {
        *kept() = None;
    }
}

/// `None` unless ports are kept.
pub(super) fn mtu() -> Option<usize> {
    kept().as_ref().map(|kept| kept.mtu)
}

pub(super) fn keep(device: &DpdkDevice, config: &PortConfig, port: &Arc<Port>) {
    if let Some(kept) = &mut *kept() {
        kept.ports.insert(device.name().to_owned(), (port.clone(), config.clone()));
    }
}

/// `None` unless an earlier spec left this device's port open.
pub(super) fn open_again(device: &DpdkDevice, config: &PortConfig) -> Option<Result<(Arc<Port>, Queues), Problem>> {
    let mut kept = kept();
    let (port, first_config) = kept.as_mut()?.ports.get_mut(device.name())?;
    let refusal = |cause: &str| Problem::error(format!("{} {cause}", device.name())).help("run this spec by itself");
    // A NIC that keeps its kernel interface shows there the MTU that the earlier spec gave it.
    if *first_config != (PortConfig { host_mtu: first_config.host_mtu, ..config.clone() }) {
        return Some(Err(refusal("was set up for an earlier spec, and its interface's MTU has changed since")));
    }
    let queues = Port::queues_again(port).ok_or_else(|| refusal("is still in use by an earlier spec"));
    Some(queues.map(|queues| (port.clone(), queues)))
}
