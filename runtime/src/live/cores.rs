//! Where a trial's threads run.

use std::thread;

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use trafspec_ir::Problem;

#[derive(Default)]
pub(super) struct Cores {
    /// Empty leaves the choice to the kernel.
    cpus: Vec<usize>,
    #[cfg(feature = "dpdk")]
    pub eal: Option<trafspec_dpdk_sys::Eal>,
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Send,
    Receive,
}

fn pin(cpu: usize) -> nix::Result<()> {
    let mut only = CpuSet::new();
    only.set(cpu)?;
    sched_setaffinity(Pid::from_raw(0), &only)
}

impl Cores {
    pub fn choose(&mut self, cpus: &[usize]) -> Result<(), Problem> {
        for &cpu in cpus {
            // Only trying tells: an isolated CPU is usable, though it is outside this thread's own set.
            if !matches!(thread::spawn(move || pin(cpu)).join(), Ok(Ok(()))) {
                return Err(Problem::error(format!("there is no CPU {cpu} to run on"))
                    .help("choose `cores` from those that `lscpu` lists; they count from 0"));
            }
        }
        self.cpus = cpus.to_vec();
        Ok(())
    }

    pub fn is_single(&self) -> bool {
        self.cpus.len() == 1
    }

    /// Does the work on this thread's CPU. Failing to get it or a buffer cache costs only speed, which is measured.
    pub fn run_as<T>(&self, role: Role, work: impl FnOnce() -> T) -> T {
        if let Some(&cpu) = self.cpus.get(role as usize).or(self.cpus.first()) {
            let _ = pin(cpu);
        }
        #[cfg(feature = "dpdk")]
        let _registration = self.eal.map(trafspec_dpdk_sys::Eal::register_thread);
        work()
    }
}
