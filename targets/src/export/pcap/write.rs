//! Streams frames from the ports' senders into a file, in order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};
use std::sync::mpsc;
use std::thread;

use trafspec_ir::frames::{Burst, ScheduledFrame, Sender, buffer_len};
use trafspec_ir::trial::StreamId;
use trafspec_ir::units::{Nanos, Picos};
use trafspec_wire::capture::Encoder;
use trafspec_wire::signature::TrialTag;

use super::Capture;

const FRAMES_AT_ONCE: u64 = 256;
/// Enough to make system calls rare, and little enough to stay in the cache.
const BYTES_AT_ONCE: usize = 192 << 10;
const BATCHES_AHEAD: usize = 8;

struct Records<E> {
    encoder: E,
    interface: u32,
    /// The streams that have `fcs = bad`, in order.
    bad_fcs: Vec<StreamId>,
}

impl<E: Encoder> Burst for Records<E> {
    #[inline]
    fn departure_time(&self, planned: Picos) -> Nanos {
        planned.nanos()
    }

    #[inline(always)]
    fn push(&mut self, departure: ScheduledFrame, len: usize) -> &mut [u8] {
        if !self.bad_fcs.is_empty() && self.bad_fcs.binary_search(&departure.stream).is_ok() {
            self.encoder.spoil_next_fcs();
        }
        self.encoder.push(self.interface, departure.start.nanos().0, len, buffer_len(len) - len)
    }
}

impl Capture<'_> {
    pub(super) fn encode<E: Encoder + Send>(
        &self,
        encoder: E,
        out: &mut dyn Write,
        progress: &mut dyn FnMut(u64) -> io::Result<()>,
    ) -> io::Result<()> {
        if thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1) {
            self.build_beside(encoder, |bytes, frames| out.write_all(bytes).and_then(|()| progress(frames)))?;
        } else {
            self.build(encoder, |encoder, frames| encoder.drain(out).and_then(|()| progress(frames)))?;
        }
        self.trial.replay_failure().map_or_else(|| out.flush(), |cause| Err(io::Error::other(cause)))
    }

    /// Builds on another thread, since the kernel takes longer to store frames than we take to make them.
    fn build_beside<E: Encoder + Send>(
        &self,
        encoder: E,
        mut store: impl FnMut(&[u8], u64) -> io::Result<()>,
    ) -> io::Result<()> {
        thread::scope(|scope| {
            let ((filled, to_store), (emptied, to_fill)) = (mpsc::sync_channel(BATCHES_AHEAD), mpsc::channel());
            let builder = scope.spawn(move || {
                self.build(encoder, |encoder, frames| {
                    let mut bytes: Vec<u8> = to_fill.try_recv().unwrap_or_default();
                    bytes.clear();
                    encoder.drain(&mut bytes)?;
                    filled.send((bytes, frames)).map_err(io::Error::other)
                })
            });
            // Leaving early closes the channel, which ends the builder.
            for (bytes, frames) in to_store {
                store(&bytes, frames)?;
                let _ = emptied.send(bytes);
            }
            builder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// `drain` is given the encoder whenever it has enough, with the frames added since the last time.
    fn build<E: Encoder>(&self, encoder: E, mut drain: impl FnMut(&mut E, u64) -> io::Result<()>) -> io::Result<()> {
        let sender =
            |&port| (Sender::new(self.trial, port, self.trial.free_tag(TrialTag::default()), None), self.limit());
        let mut senders: Vec<_> = self.ports.iter().map(sender).collect();
        let mut turns: BinaryHeap<_> =
            senders.iter().enumerate().map(|(at, (sender, _))| Reverse((sender.next_start(), at))).collect();
        let bad_fcs = self.trial.numbered().filter(|(_, stream)| stream.bad_fcs).map(|(id, _)| id).collect();
        let mut records = Records { encoder, interface: 0, bad_fcs };
        let mut unreported = 0;
        while let Some(Reverse((_, at))) = turns.pop() {
            // Of frames that start together, the one on the port declared first comes first.
            let until =
                turns.peek().map_or(Picos::NEVER, |&Reverse((start, rival))| Picos(start.0 - u64::from(rival < at)));
            let (sender, left) = &mut senders[at];
            records.interface = self.ports[at].0 as u32;
            let frames = sender.fill(until, FRAMES_AT_ONCE.min(*left) as usize, &mut records).frames as u64;
            *left -= frames;
            unreported += frames;
            if *left > 0 && sender.next_start() != Picos::NEVER {
                turns.push(Reverse((sender.next_start(), at)));
            }
            if records.encoder.buffered() >= BYTES_AT_ONCE || turns.is_empty() {
                drain(&mut records.encoder, std::mem::take(&mut unreported))?;
            }
        }
        Ok(())
    }
}
