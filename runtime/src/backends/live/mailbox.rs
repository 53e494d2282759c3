//! Carries copies of frames from one thread to another, a batch at a time.

use std::mem::swap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, PoisonError};

use crate::analyser::Arrival;

/// Bytes that may wait for a reader that is held up.
const BACKLOG: usize = 4 << 20;

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    /// Each frame's queue and length, and all of its arrival but the bytes.
    frames: Vec<(u16, u32, Arrival<'static>)>,
}

/// The three batches of a mailbox change places, so nothing is allocated once they have grown.
#[derive(Default)]
#[repr(align(128))]
struct Slot {
    /// Says whose turn it is, so the lock is never waited for.
    is_full: AtomicBool,
    batch: Mutex<Batch>,
}

impl Slot {
    fn trade(&self, batch: &mut Batch) {
        swap(&mut *self.batch.lock().unwrap_or_else(PoisonError::into_inner), batch);
        self.is_full.store(batch.frames.is_empty(), Release);
    }
}

#[repr(align(128))]
pub(super) struct Outbox(Arc<Slot>, Batch);

#[repr(align(128))]
pub(super) struct Inbox(Arc<Slot>, Batch);

pub(super) fn mailbox() -> (Outbox, Inbox) {
    let slot = Arc::new(Slot::default());
    (Outbox(slot.clone(), Batch::default()), Inbox(slot, Batch::default()))
}

impl Outbox {
    #[inline]
    pub fn push(&mut self, queue: u16, Arrival { port, bytes, time, checksum_pending }: Arrival<'_>) {
        self.1.frames.push((queue, bytes.len() as u32, Arrival { port, bytes: &[], time, checksum_pending }));
        self.1.bytes.extend_from_slice(bytes);
    }

    /// Hands over what was pushed, if the reader has taken the batch before. Returns whether there is room for more.
    #[inline]
    pub fn post(&mut self) -> bool {
        if !self.1.frames.is_empty() && !self.0.is_full.load(Acquire) {
            self.0.trade(&mut self.1);
        }
        self.1.bytes.len() < BACKLOG
    }

    /// Returns whether all that was pushed has been handed over.
    pub fn is_empty(&self) -> bool {
        self.1.frames.is_empty()
    }
}

impl Inbox {
    /// Passes on the frames of one batch, each with its queue.
    #[inline]
    pub fn read(&mut self, mut take: impl FnMut(u16, Arrival<'_>)) {
        if !self.0.is_full.load(Acquire) {
            return;
        }
        self.0.trade(&mut self.1);
        let mut rest = &self.1.bytes[..];
        for (queue, len, arrival) in self.1.frames.drain(..) {
            let bytes;
            (bytes, rest) = rest.split_at(len as usize);
            take(queue, Arrival { bytes, ..arrival });
        }
        self.1.bytes.clear();
    }
}
