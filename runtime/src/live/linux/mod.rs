//! The `linux` driver: a kernel interface, through a packet socket each way.
#![allow(unsafe_code)]

mod ring;
pub(super) mod watch;

use std::io::{self, IoSlice, IoSliceMut};
use std::num::NonZeroUsize;
use std::os::fd::AsRawFd;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, send};
use ring::{Direction, Ring};
#[cfg(feature = "dpdk")]
pub(super) use ring::{SLOT_OVERHEAD, join_promiscuous};
use watch::{Tally, Watch};

use super::device::{Arrivals, BURST, Device, KernelStamp, Receive, Transmit};
use super::host::Interface;

/// With an MTU of 1500 this holds 16,384 frames: a stall of 16ms at 1Mpps.
const RX_RING: NonZeroUsize = NonZeroUsize::new(32 << 20).unwrap();
/// Two bursts of the largest frames.
const TX_RING: NonZeroUsize = NonZeroUsize::new(4 << 20).unwrap();
/// The bytes of a slot that its header takes. A frame to send follows at once.
const HEADER: usize = libc::TPACKET2_HDRLEN - size_of::<libc::sockaddr_ll>();
const TAG: usize = 4;
const ADDRESSES: usize = 12;

pub(super) fn open(interface: &Interface) -> io::Result<Device> {
    let traits = watch::traits(interface);
    let room = watch::room(traits.mtu);
    let tx = Ring::open(interface.index, Direction::Transmit, TX_RING, room)?;
    let rx = Ring::open(interface.index, Direction::Receive, RX_RING, room)?;
    let watch = Watch::new(interface, rx.socket().try_clone_to_owned()?);
    let buffers = std::array::from_fn(|_| IoSliceMut::new(&mut []));
    let frames = [IoSlice::new(&[]); BURST];
    Ok(Device {
        queues: vec![(
            Box::new(TxRing { ring: tx, head: 0, free: 0, buffers }),
            Box::new(RxRing {
                ring: rx,
                head: 0,
                held: 0,
                frames,
                stamps: [KernelStamp::default(); BURST],
                tally: watch.tally(),
            }),
        )],
        monitor: Box::new(watch),
        traits,
    })
}

struct TxRing {
    ring: Ring,
    /// The slot that the kernel will look at next.
    head: usize,
    free: usize,
    /// Meaningful only during a borrow from `buffers`, which rewrites them.
    buffers: [IoSliceMut<'static>; BURST],
}

impl Transmit for TxRing {
    fn buffers(&mut self) -> &mut [IoSliceMut<'_>] {
        let is_free = |at: &usize| self.ring.status(self.head + at).load(Acquire) == libc::TP_STATUS_AVAILABLE;
        self.free = (0..BURST).take_while(is_free).count();
        // SAFETY: the slots are distinct, and ours until `send`, which needs this borrow to have ended. The cast
        // only shortens the lifetime, and whatever the caller leaves in the array is never read.
        unsafe {
            for (at, buffer) in self.buffers[..self.free].iter_mut().enumerate() {
                let frame = self.ring.slot(self.head + at).add(HEADER);
                *buffer = IoSliceMut::new(slice::from_raw_parts_mut(frame, self.ring.slot_size() - HEADER));
            }
            slice::from_raw_parts_mut(self.buffers.as_mut_ptr().cast(), self.free)
        }
    }

    fn send(&mut self, lengths: &[u16]) -> io::Result<usize> {
        assert!(lengths.len() <= self.free);
        for (at, &length) in lengths.iter().enumerate() {
            // SAFETY: the slot is ours and begins with this header. The kernel checks the length.
            unsafe { (*self.ring.slot(self.head + at).cast::<libc::tpacket2_hdr>()).tp_len = length.into() };
            self.ring.status(self.head + at).store(libc::TP_STATUS_SEND_REQUEST, Release);
        }
        let result = send(self.ring.socket().as_raw_fd(), &[], MsgFlags::MSG_DONTWAIT);
        // The kernel stops at the first frame that it cannot send, and reads the ring only during the call.
        let refused = libc::TP_STATUS_SEND_REQUEST | libc::TP_STATUS_WRONG_FORMAT;
        let is_taken = |at: &usize| self.ring.status(self.head + at).load(Acquire) & refused == 0;
        let taken = (0..lengths.len()).take_while(is_taken).count();
        for at in taken..lengths.len() {
            self.ring.status(self.head + at).store(libc::TP_STATUS_AVAILABLE, Release);
        }
        self.head = self.head.wrapping_add(taken);
        self.free -= taken;
        match result {
            Ok(_) | Err(Errno::EAGAIN | Errno::ENOBUFS | Errno::EINTR) => Ok(taken),
            // A lasting error comes again on the next call.
            Err(_) if taken > 0 => Ok(taken),
            Err(error) => Err(error.into()),
        }
    }
}

struct RxRing {
    ring: Ring,
    head: usize,
    /// Slots from `head` on that the last burst borrowed.
    held: usize,
    /// Meaningful only during a borrow from `receive`, which rewrites them.
    frames: [IoSlice<'static>; BURST],
    stamps: [KernelStamp; BURST],
    tally: Arc<Tally>,
}

impl Receive for RxRing {
    fn receive(&mut self) -> Arrivals<'_> {
        for _ in 0..std::mem::take(&mut self.held) {
            self.ring.status(self.head).store(libc::TP_STATUS_KERNEL, Release);
            self.head = self.head.wrapping_add(1);
        }
        let mut count = 0;
        while self.held < BURST && self.ring.status(self.head + self.held).load(Acquire) & libc::TP_STATUS_USER != 0 {
            let slot = self.ring.slot(self.head + self.held);
            self.held += 1;
            // SAFETY: the kernel has filled the slot, and leaves it alone until the next call hands it back.
            let (header, slot) = unsafe {
                let rest = slice::from_raw_parts_mut(slot.add(HEADER), self.ring.slot_size() - HEADER);
                (slot.cast::<libc::tpacket2_hdr>().read(), rest)
            };
            if header.tp_snaplen < header.tp_len {
                self.tally.truncated.fetch_add(1, Relaxed);
                continue;
            }
            let mut start = usize::from(header.tp_mac) - HEADER;
            let end = start + header.tp_snaplen as usize;
            // The kernel always lifts the outer tag out of the frame. A tag of all zeros is legal, hence the flag.
            if header.tp_status & libc::TP_STATUS_VLAN_VALID != 0 {
                slot.copy_within(start..start + ADDRESSES, start - TAG);
                start -= TAG;
                let tag = u32::from(header.tp_vlan_tpid) << 16 | u32::from(header.tp_vlan_tci);
                slot[start + ADDRESSES..][..TAG].copy_from_slice(&tag.to_be_bytes());
                self.tally.note(&slot[start..end]);
            }
            self.frames[count] = IoSlice::new(&slot[start..end]);
            self.stamps[count] = KernelStamp {
                time_of_day: u64::from(header.tp_sec) * 1_000_000_000 + u64::from(header.tp_nsec),
                checksum_pending: header.tp_status & libc::TP_STATUS_CSUMNOTREADY != 0,
            };
            count += 1;
        }
        Arrivals { frames: &self.frames[..count], stamps: &self.stamps[..count] }
    }
}
