//! Sends a burst with one `sendmmsg`.
//!
//! A transmit ring lends its pages to the kernel, which must then copy each frame to a new page before anything on
//! this host may receive it. Copying at once is cheaper. The qdisc is not bypassed, which would save little, so that a
//! capture on the interface shows what was sent.
#![allow(unsafe_code)]

use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{array, mem, slice};

use nix::errno::Errno;

use super::ring::{bind, packet_socket};
use crate::backends::live::drivers::device::{BURST, Transmit};

pub(super) struct Transmitter {
    socket: OwnedFd,
    /// Those that the kernel has not taken come first.
    frames: [Vec<u8>; BURST],
    /// Meaningful only during a borrow from `buffers`, which rewrites them.
    lent: [IoSliceMut<'static>; BURST],
    /// The times that a qdisc, a filter or the driver refused a frame.
    refusals: Arc<AtomicU64>,
}

impl Transmitter {
    /// `room` is the size of each buffer.
    pub fn open(interface: u32, room: usize, refusals: Arc<AtomicU64>) -> io::Result<Self> {
        let socket = packet_socket()?;
        bind(socket.as_fd(), interface, 0)?;
        Ok(Self { refusals, ..Self::on(socket, room) })
    }

    fn on(socket: OwnedFd, room: usize) -> Self {
        Self {
            socket,
            frames: array::from_fn(|_| vec![0; room]),
            lent: array::from_fn(|_| IoSliceMut::new(&mut [])),
            refusals: Arc::default(),
        }
    }
}

impl Transmit for Transmitter {
    fn buffers(&mut self) -> &mut [IoSliceMut<'_>] {
        // SAFETY: the cast only shortens the lifetime, and whatever is left in the array is never read.
        let lent: &mut [IoSliceMut<'_>] = unsafe { slice::from_raw_parts_mut(self.lent.as_mut_ptr().cast(), BURST) };
        for (buffer, frame) in lent.iter_mut().zip(&mut self.frames) {
            *buffer = IoSliceMut::new(frame);
        }
        lent
    }

    fn send(&mut self, lengths: &[u16]) -> io::Result<usize> {
        // SAFETY: both hold only integers and pointers, for which zero is a value.
        let (mut messages, mut parts): ([libc::mmsghdr; BURST], [libc::iovec; BURST]) = unsafe { mem::zeroed() };
        let frames = self.frames[..lengths.len()].iter_mut().zip(lengths);
        for ((message, part), (frame, &length)) in messages.iter_mut().zip(&mut parts).zip(frames) {
            let frame = &mut frame[..length.into()];
            *part = libc::iovec { iov_base: frame.as_mut_ptr().cast(), iov_len: frame.len() };
            (message.msg_hdr.msg_iov, message.msg_hdr.msg_iovlen) = (part, 1);
        }
        // SAFETY: that many messages each point to one part, and each part to a frame, all of which outlive the call.
        let result = unsafe {
            libc::sendmmsg(self.socket.as_raw_fd(), messages.as_mut_ptr(), lengths.len() as _, libc::MSG_DONTWAIT as _)
        };
        // The kernel stops at the first frame that it cannot send. A lasting error comes again on the next call.
        let taken = match Errno::result(result) {
            Ok(taken) => taken as usize,
            Err(Errno::EAGAIN | Errno::EINTR) => 0,
            Err(Errno::ENOBUFS) => {
                self.refusals.fetch_add(1, Relaxed);
                0
            }
            Err(error) => return Err(error.into()),
        };
        self.frames[..lengths.len()].rotate_left(taken);
        Ok(taken)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixDatagram;

    use super::*;

    #[test]
    fn frames_that_a_full_socket_left_go_next_in_order() {
        const LENGTH: u16 = 30_000;
        let (near, far) = UnixDatagram::pair().unwrap();
        nix::sys::socket::setsockopt(&near, nix::sys::socket::sockopt::SndBuf, &100_000).unwrap();
        let mut transmitter = Transmitter::on(near.into(), LENGTH.into());
        transmitter.buffers().iter_mut().zip(0..).for_each(|(buffer, number)| buffer.fill(number));
        let mut heard = Vec::new();
        while heard.len() < BURST {
            let taken = transmitter.send(&[LENGTH; BURST][heard.len()..]).unwrap();
            assert!((1..BURST).contains(&taken));
            for _ in 0..taken {
                let mut first = [0];
                far.recv(&mut first).unwrap();
                heard.extend(first);
            }
        }
        assert!(heard.into_iter().eq(0..BURST as u8));
    }
}
