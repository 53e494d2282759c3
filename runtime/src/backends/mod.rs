//! The things that can send or judge a trial. No back end uses another.

mod burst_timer;
pub mod captures;
#[cfg(target_os = "linux")]
pub mod live;
mod neighbour;
pub mod otg;
mod remote;
pub mod simulator;
pub mod trex;
