//! Ctrl-C, `kill`, and a terminal that hangs up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::{io, mem, ptr};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

use crate::failure::{Exit, Failure, Result};

/// From now on a signal sets the returned flag instead of ending the process. A second Ctrl-C ends it at once.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    exit_on_second_ctrl_c().and_then(|()| register(&stop)).map_err(cannot_catch)?;
    Ok(stop)
}

static PENDING: OnceLock<Arc<AtomicBool>> = OnceLock::new();

/// For a command that has temporary files to remove: from now on no number of signals ends the process. The command
/// must ask [`is_pending`] often, and stop by itself.
pub fn defer() -> Result<()> {
    let pending = Arc::new(AtomicBool::new(false));
    if PENDING.set(pending.clone()).is_ok() {
        register(&pending).map_err(cannot_catch)?;
    }
    Ok(())
}

pub fn is_pending() -> bool {
    PENDING.get().is_some_and(|pending| pending.load(Ordering::Relaxed))
}

fn cannot_catch(cause: io::Error) -> Failure {
    Failure::new(format!("cannot catch signals: {cause}"), "try again").invalid()
}

fn exit_on_second_ctrl_c() -> io::Result<()> {
    // Only a person repeats a signal on purpose. A hang-up comes from both the kernel and the shell, and `timeout`
    // sends SIGTERM twice, so a second one of those must not cut `finally` and the reports short.
    let had_ctrl_c = Arc::new(AtomicBool::new(false));
    flag::register_conditional_shutdown(SIGINT, Exit::Invalid as i32, had_ctrl_c.clone())?;
    flag::register(SIGINT, had_ctrl_c)?;
    Ok(())
}

fn register(stop: &Arc<AtomicBool>) -> io::Result<()> {
    flag::register(SIGINT, stop.clone())?;
    flag::register(SIGTERM, stop.clone())?;
    // `nohup` ignores this signal so that the run outlives its terminal.
    if !is_ignored(SIGHUP) {
        flag::register(SIGHUP, stop.clone())?;
    }
    // With this one caught, passing `ulimit -f` is a write error like a full disk, and is cleaned up like one.
    flag::register(SIGXFSZ, Arc::default())?;
    Ok(())
}

#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with a null action the call only reads the current one into it.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
