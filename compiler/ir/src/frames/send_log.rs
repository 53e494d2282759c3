//! Tells the receiver when frames without a signature left.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::trial::StreamId;
use crate::units::Nanos;

/// Entries that wait for a receiver that hears nothing. Beyond this the oldest go.
const CAPACITY: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SentFrame {
    pub stream: StreamId,
    pub index: u64,
    pub at: Nanos,
}

/// Shared by a trial's senders and its analyser. A frame is logged before it is sent.
#[derive(Clone, Debug, Default)]
pub struct SendLog(Arc<Mutex<VecDeque<SentFrame>>>);

impl SendLog {
    fn entries(&self) -> MutexGuard<'_, VecDeque<SentFrame>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, sent_frame: impl IntoIterator<Item = SentFrame>) {
        let mut entries = self.entries();
        entries.extend(sent_frame);
        let excess = entries.len().saturating_sub(CAPACITY);
        entries.drain(..excess);
    }

    /// Moves every waiting entry to the end of `into`.
    pub fn take(&self, into: &mut VecDeque<SentFrame>) {
        into.append(&mut self.entries());
    }
}
