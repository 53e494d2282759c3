//! Streams frames from the ports' senders into a file, in order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};

use trafspec_ir::{Burst, Departure, Nanos, Picos, SLACK, Sender};
use trafspec_wire::capture::Encoder;
use trafspec_wire::signature::TrialTag;

use super::Capture;

const FRAMES_AT_ONCE: u64 = 256;
/// Enough to make system calls rare, and little enough to stay in the cache.
const BYTES_AT_ONCE: usize = 192 << 10;

struct Records<E> {
    encoder: E,
    interface: u32,
}

impl<E: Encoder> Burst for Records<E> {
    #[inline]
    fn departure_time(&self, planned: Picos) -> Nanos {
        planned.nanos()
    }

    #[inline(always)]
    fn push(&mut self, departure: Departure, len: usize) -> &mut [u8] {
        self.encoder.push(self.interface, departure.start.nanos().0, len, SLACK)
    }
}

impl Capture<'_> {
    pub(super) fn encode(
        &self,
        encoder: impl Encoder,
        out: &mut dyn Write,
        progress: &mut dyn FnMut(u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let sender =
            |&port| (Sender::new(self.trial, port, self.trial.free_tag(TrialTag::default()), None), self.limit());
        let mut senders: Vec<_> = self.ports.iter().map(sender).collect();
        let mut turns: BinaryHeap<_> =
            senders.iter().enumerate().map(|(at, (sender, _))| Reverse((sender.next_start(), at))).collect();
        let mut records = Records { encoder, interface: 0 };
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
                records.encoder.drain(out)?;
                progress(std::mem::take(&mut unreported))?;
            }
        }
        self.trial.replay_failure().map_or_else(|| out.flush(), |cause| Err(io::Error::other(cause)))
    }
}
