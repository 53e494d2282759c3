//! The `linux` driver: a kernel interface, through a packet socket each way.
#![allow(unsafe_code)]

mod ring;
mod transmit;
pub(crate) mod watch;

use std::io::{self, IoSlice};
use std::num::NonZeroUsize;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ring::Ring;
pub(super) use ring::listen;
#[cfg(feature = "dpdk")]
pub(crate) use ring::{SLOT_OVERHEAD, join_promiscuous, packet_socket};
use transmit::Transmitter;
use watch::{ReceiverCounts, Watch};

use super::device::{Arrivals, BURST, Device, KernelStamp, Receive};
use crate::backends::live::host::Interface;

/// With an MTU of 1500 this holds 16,384 frames: a stall of 16ms at 1Mpps.
const RX_RING: NonZeroUsize = NonZeroUsize::new(32 << 20).unwrap();
/// The bytes of a slot that its header takes.
const HEADER: usize = libc::TPACKET2_HDRLEN - size_of::<libc::sockaddr_ll>();
const TAG: usize = 4;
const ADDRESSES: usize = 12;

pub(crate) fn open(interface: &Interface) -> io::Result<Device> {
    let capabilities = watch::capabilities(interface);
    let room = watch::room(capabilities.mtu);
    let rx = Ring::open(interface.index, RX_RING, room)?;
    let watch = Watch::new(interface, rx.socket().try_clone_to_owned()?);
    let tx = Transmitter::open(interface.index, room, watch.tx_refusals.clone())?;
    let frames = [IoSlice::new(&[]); BURST];
    Ok(Device {
        queues: vec![(
            Box::new(tx),
            Box::new(RxRing {
                ring: rx,
                head: 0,
                held: 0,
                frames,
                stamps: [KernelStamp::default(); BURST],
                tally: watch.tally(),
            }),
        )],
        receive_only: Vec::new(),
        monitor: Box::new(watch),
        capabilities,
    })
}

struct RxRing {
    ring: Ring,
    head: usize,
    /// Slots from `head` on that the last burst borrowed.
    held: usize,
    /// Meaningful only during a borrow from `receive`, which rewrites them.
    frames: [IoSlice<'static>; BURST],
    stamps: [KernelStamp; BURST],
    tally: Arc<ReceiverCounts>,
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
