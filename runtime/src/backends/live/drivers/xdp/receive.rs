//! Takes the arrivals of one queue from its socket, with no system call.
#![allow(unsafe_code)]

use std::io::IoSlice;
use std::slice;
use std::sync::Arc;

use super::socket::Socket;
use crate::backends::live::drivers::device::{Arrivals, BURST, Receive};

pub(super) struct Receiver {
    socket: Arc<Socket>,
    /// The chunks that the last burst borrowed.
    held: Vec<u64>,
    /// Meaningful only during a borrow from `receive`, which rewrites them.
    frames: [IoSlice<'static>; BURST],
}

impl Receiver {
    pub fn new(socket: Arc<Socket>) -> Self {
        Self { socket, held: Vec::with_capacity(BURST), frames: [IoSlice::new(&[]); BURST] }
    }
}

impl Receive for Receiver {
    fn receive(&mut self) -> Arrivals<'_> {
        let socket = &*self.socket;
        if !self.held.is_empty() {
            socket.fill.push(self.held.drain(..));
        }
        socket.rx.pop(BURST as u32, |frame| {
            // SAFETY: the kernel has put the frame there, and leaves it alone until the next call hands its chunk back.
            let bytes = unsafe { slice::from_raw_parts(socket.memory.at(frame.addr), frame.len as usize) };
            self.frames[self.held.len()] = IoSlice::new(bytes);
            self.held.push(frame.addr & !u64::from(socket.chunks.bytes - 1));
        });
        Arrivals { frames: &self.frames[..self.held.len()], stamps: &[] }
    }
}
