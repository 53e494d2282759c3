//! What any tester needs that is known only by polling its counters. This is no back end: the back ends use it.
//!
//! Such a tester's word is checked before it is believed. It must keep the planned pace, the polls must show that it
//! did, and its figures must be possible.

mod clock;
mod counted_stream;
mod counters;
mod pace;
mod recovery;
mod unmarked;

use std::time::Duration;

pub(crate) use clock::{Moment, TrialClock};
pub(crate) use counted_stream::{CountedStream, check_actions, check_port_speeds};
pub(crate) use counters::{Counters, Latency, PortCounters};
pub(crate) use unmarked::Unmarked;

/// Copper links may take 9s to negotiate.
pub(crate) const LINK_WAIT: Duration = Duration::from_secs(10);
