//! Tells the receiver when frames without a signature left.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::trial::StreamId;
use crate::units::Nanos;

/// Entries that wait for a receiver that hears nothing. Beyond this the oldest go.
const CAPACITY: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Departed {
    pub stream: StreamId,
    pub index: u64,
    pub at: Nanos,
}

/// Shared by a trial's senders and its analyser. A frame is logged before it is sent.
#[derive(Clone, Debug, Default)]
pub struct DepartureLog(Arc<Mutex<VecDeque<Departed>>>);

impl DepartureLog {
    fn entries(&self) -> MutexGuard<'_, VecDeque<Departed>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, departed: impl IntoIterator<Item = Departed>) {
        let mut entries = self.entries();
        entries.extend(departed);
        let excess = entries.len().saturating_sub(CAPACITY);
        entries.drain(..excess);
    }

    /// Moves every waiting entry to the end of `into`.
    pub fn take(&self, into: &mut VecDeque<Departed>) {
        into.append(&mut self.entries());
    }
}
