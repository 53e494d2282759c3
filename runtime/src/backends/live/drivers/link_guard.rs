//! A child process that brings interfaces back up if the tester ends while it has them down.
//!
//! No destructor runs after a second Ctrl-C, an abort or `kill -9`. But the kernel then closes the tester's end of a
//! pipe, which the child is reading.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;

use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, setsid};
use trafspec_ir::program::PortId;

use super::device::Link;
use crate::backends::live::host::KernelLink;

/// No interface has this index.
const NO_INTERFACE: u32 = 0;

pub(crate) struct LinkGuard {
    /// This is `None` only while the guard is being dropped.
    pipe: Option<PipeWriter>,
    child: Pid,
}

impl LinkGuard {
    /// Call this before any port is opened, so that the child shares none of a driver's memory.
    pub fn start(ports: usize) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let mut interfaces = vec![NO_INTERFACE; ports];
        // The child keeps this mask, so that the signals which end the tester leave it alive.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: the child makes only system calls. It neither allocates, locks nor returns.
        let forked = unsafe { fork() };
        if let Ok(ForkResult::Child) = forked {
            drop(writer);
            guard(reader, &mut interfaces);
        }
        mask.thread_set_mask()?;
        match forked? {
            ForkResult::Parent { child } => Ok(Self { pipe: Some(writer), child }),
            ForkResult::Child => unreachable!("the child has exited"),
        }
    }

    /// Says which interface to bring up for this port if the tester ends now.
    pub fn hold(&mut self, port: PortId, interface: Option<u32>) -> io::Result<()> {
        let message = [(port.0 as u32).to_ne_bytes(), interface.unwrap_or(NO_INTERFACE).to_ne_bytes()];
        self.pipe.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(message.as_flattened())
    }
}

impl Drop for LinkGuard {
    fn drop(&mut self) {
        self.pipe = None;
        let _ = waitpid(self.child, None);
    }
}

fn guard(mut pipe: PipeReader, interfaces: &mut [u32]) -> ! {
    // A session of its own is out of reach of a `kill` of the tester's process group.
    let _ = setsid();
    // The other ends of the tester's pipes and sockets must see them close when the tester closes them.
    let kept = pipe.as_raw_fd().cast_unsigned();
    for (first, last) in [(0, kept.saturating_sub(1)), (kept + 1, u32::MAX)] {
        // SAFETY: nothing that owns those descriptors is used or dropped in this process again.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
    }
    let mut message = [[0; 4]; 2];
    while pipe.read_exact(message.as_flattened_mut()).is_ok() {
        let [port, interface] = message.map(u32::from_ne_bytes);
        if let Some(held) = interfaces.get_mut(port as usize) {
            *held = interface;
        }
    }
    for &index in interfaces.iter().filter(|&&index| index != NO_INTERFACE) {
        // Nobody is left to hear of a failure.
        let _ = KernelLink::open(index).and_then(|mut link| link.set_up(true));
    }
    // SAFETY: this ends the process at once, without the tester's destructors and exit handlers.
    unsafe { libc::_exit(0) }
}
