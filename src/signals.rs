//! Ctrl-C and its kin.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

use crate::failure::{Exit, Failure, Result};

/// From now on a signal sets the returned flag instead of ending the process. A second one ends it at once.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    let register = || {
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(signal, Exit::Invalid as i32, stop.clone())?;
            flag::register(signal, stop.clone())?;
        }
        // With this one caught, passing `ulimit -f` is a write error like a full disk, and is cleaned up like one.
        flag::register(SIGXFSZ, Arc::default())
    };
    register().map_err(|cause| Failure::new(format!("cannot catch signals: {cause}"), "try again").invalid())?;
    Ok(stop)
}
