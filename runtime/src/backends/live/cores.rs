//! Where a trial's threads run.

use std::path::Path;
use std::thread;

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use trafspec_ir::lab::DpdkSettings;
use trafspec_ir::source::Problem;

use super::drivers::device::Capabilities;
use crate::results::Remark;

#[derive(Default)]
pub(super) struct Cores {
    /// Empty leaves the choice to the kernel.
    cpus: Vec<usize>,
    /// Each thread both sends and receives. Otherwise senders and receivers alternate.
    pub run_to_completion: bool,
    #[cfg(feature = "dpdk")]
    pub eal: Option<trafspec_dpdk_sys::Eal>,
}

fn pin(cpu: usize) -> nix::Result<()> {
    let mut only = CpuSet::new();
    only.set(cpu)?;
    sched_setaffinity(Pid::from_raw(0), &only)
}

impl Cores {
    pub fn choose(&mut self, settings: &DpdkSettings) -> Result<(), Problem> {
        let cpus = &settings.cores;
        for &cpu in cpus {
            // Only trying tells: an isolated CPU is usable, though it is outside this thread's own set.
            if !matches!(thread::spawn(move || pin(cpu)).join(), Ok(Ok(()))) {
                return Err(Problem::error(format!("there is no CPU {cpu} to run on"))
                    .help("choose `cores` from those that `lscpu` lists; they count from 0"));
            }
        }
        self.cpus = cpus.clone();
        self.run_to_completion = settings.run_to_completion || cpus.len() == 1;
        Ok(())
    }

    /// How many threads send, and how many receive.
    pub fn senders_and_receivers(&self) -> (usize, usize) {
        match self.cpus.len() {
            0 => (1, 1),
            cpus if self.run_to_completion => (cpus, cpus),
            cpus => (cpus.div_ceil(2), cpus / 2),
        }
    }

    /// A warning, if a CPU is on another NUMA node than this device.
    pub fn distance_from(&self, device: &Capabilities) -> Option<Remark> {
        let node = device.node?;
        let is_far = |cpu: &&usize| !Path::new(&format!("/sys/devices/system/node/node{node}/cpu{cpu}")).exists();
        let cpu = self.cpus.iter().find(is_far)?;
        Some(Remark::RemoteNumaNode { cpu: *cpu, node, device: device.name.clone() })
    }

    /// Does the work on this thread's CPU. Failing to get it or a buffer cache costs only speed, which is measured.
    pub fn run_as<T>(&self, thread: usize, work: impl FnOnce() -> T) -> T {
        if let Some(&cpu) = self.cpus.get(thread) {
            let _ = pin(cpu);
        }
        #[cfg(feature = "dpdk")]
        let _registration = self.eal.map(trafspec_dpdk_sys::Eal::register_thread);
        work()
    }
}
