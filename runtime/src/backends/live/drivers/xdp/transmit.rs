//! Sends a burst with one system call. Frames are built in the socket's own memory, and bypass the qdisc.
#![allow(unsafe_code)]

use std::io::{self, IoSliceMut};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{array, slice};

use nix::errno::Errno;

use super::socket::Socket;
use crate::backends::live::drivers::device::{BURST, Transmit};

/// A kernel that copies may stop after 32 frames, and then gives the same answer as for a busy NIC.
const CALLS_FOR_A_BURST: usize = BURST / 32;

pub(super) struct Transmitter {
    socket: Arc<Socket>,
    /// The chunks that nobody uses. The last was freed last, so it is the likeliest to be in the cache.
    free: Vec<u64>,
    /// The chunks that `buffers` gives out, in order.
    next: Vec<u64>,
    /// Meaningful only during a borrow from `buffers`, which rewrites them.
    lent: [IoSliceMut<'static>; BURST],
    /// Frames that the kernel took from the ring, and then dropped.
    pub drops: Arc<AtomicU64>,
}

impl Transmitter {
    pub fn new(socket: Arc<Socket>) -> Self {
        Self {
            free: socket.chunks.for_sending().collect(),
            next: Vec::with_capacity(BURST),
            lent: array::from_fn(|_| IoSliceMut::new(&mut [])),
            drops: Arc::default(),
            socket,
        }
    }

    /// Has the kernel send what is on the ring, as far as the NIC has room.
    fn wake_kernel(&self) -> io::Result<()> {
        let mut calls = 0;
        while calls < CALLS_FOR_A_BURST {
            match self.socket.wake() {
                Ok(()) => break,
                // The kernel has dropped one frame, and has not looked at those behind it.
                Err(Errno::EBUSY) if !self.socket.is_zero_copy => _ = self.drops.fetch_add(1, Relaxed),
                Err(Errno::EAGAIN | Errno::EBUSY | Errno::ENOBUFS | Errno::EINTR) => calls += 1,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

impl Transmit for Transmitter {
    fn buffers(&mut self) -> &mut [IoSliceMut<'_>] {
        self.socket.completion.pop(u32::MAX, |chunk| self.free.push(chunk));
        let kept = self.free.len().saturating_sub(BURST - self.next.len());
        self.next.extend(self.free.drain(kept..));
        if self.next.is_empty() {
            // Some NICs' drivers give chunks back only when they are woken.
            let _ = self.wake_kernel();
        }
        // SAFETY: the cast only shortens the lifetime, and whatever is left in the array is never read.
        let lent: &mut [IoSliceMut<'_>] =
            unsafe { slice::from_raw_parts_mut(self.lent.as_mut_ptr().cast(), self.next.len()) };
        let bytes = self.socket.chunks.bytes as usize;
        for (buffer, &chunk) in lent.iter_mut().zip(&self.next) {
            // SAFETY: the chunk lies in the socket's memory, and is on no ring.
            *buffer = IoSliceMut::new(unsafe { slice::from_raw_parts_mut(self.socket.memory.at(chunk), bytes) });
        }
        lent
    }

    fn send(&mut self, lengths: &[u16]) -> io::Result<usize> {
        // A frame cannot be taken off the ring again. So none joins those that wait for a busy NIC, and the pacer sees
        // the delay. With zero-copy the ring is the NIC's own queue, which empties by itself.
        if !self.socket.is_zero_copy && !self.socket.tx.is_empty() {
            self.wake_kernel()?;
            return Ok(0);
        }
        let count = lengths.len().min(self.next.len());
        let frames = self.next.drain(..count).zip(lengths);
        self.socket.tx.push(frames.map(|(addr, &length)| libc::xdp_desc { addr, len: length.into(), options: 0 }));
        self.wake_kernel()?;
        Ok(count)
    }

    fn flush(&mut self) {
        // Frames that never leave are missing from the port's count, so an error needs no report of its own.
        if !self.socket.tx.is_empty() {
            let _ = self.wake_kernel();
        }
    }
}
