//! A packet socket that receives into a ring shared with the kernel (`TPACKET_V2`; see packet(7)).
#![allow(unsafe_code)]

use std::io;
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

/// Room in each slot for the kernel's header, its alignment, and a VLAN tag to be put back.
pub(crate) const SLOT_OVERHEAD: usize = 96;

fn set_option<T>(socket: BorrowedFd<'_>, option: libc::c_int, value: &T) -> io::Result<()> {
    let (value, size) = (std::ptr::from_ref(value).cast(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel reads `size` bytes of the value.
    Errno::result(unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_PACKET, option, value, size) })?;
    Ok(())
}

/// Makes the interface pass every frame up, for as long as the socket is open.
pub(crate) fn join_promiscuous(socket: BorrowedFd<'_>, interface: u32) -> io::Result<()> {
    [libc::PACKET_MR_PROMISC, libc::PACKET_MR_ALLMULTI].iter().try_for_each(|&kind| {
        let request =
            libc::packet_mreq { mr_ifindex: interface as _, mr_type: kind as _, mr_alen: 0, mr_address: [0; 8] };
        set_option(socket, libc::PACKET_ADD_MEMBERSHIP, &request)
    })
}

/// The frames that reached the socket since the last call, and how many of them found its ring full.
pub(crate) fn take_statistics(socket: BorrowedFd<'_>) -> io::Result<libc::tpacket_stats> {
    let mut statistics = libc::tpacket_stats { tp_packets: 0, tp_drops: 0 };
    let mut size = size_of_val(&statistics) as libc::socklen_t;
    let value = (&raw mut statistics).cast();
    // SAFETY: the kernel writes at most `size` bytes.
    Errno::result(unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_PACKET, libc::PACKET_STATISTICS, value, &mut size)
    })?;
    Ok(statistics)
}

/// With no protocol until it is bound, the socket never hears other interfaces.
pub(crate) fn packet_socket() -> io::Result<OwnedFd> {
    Ok(socket(AddressFamily::Packet, SockType::Raw, SockFlag::SOCK_CLOEXEC, None)?)
}

/// With a protocol of 0, the socket hears nothing.
pub(super) fn bind(socket: BorrowedFd<'_>, interface: u32, protocol: u16) -> io::Result<()> {
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as _,
        sll_protocol: protocol.to_be(),
        sll_ifindex: interface as _,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    // SAFETY: the address is a whole `sockaddr_ll`.
    Errno::result(unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as _) })?;
    Ok(())
}

/// A socket without a ring that hears every arrival, and keeps the interface promiscuous.
pub(crate) fn listen(interface: u32) -> io::Result<OwnedFd> {
    let socket = packet_socket()?;
    set_option(socket.as_fd(), libc::PACKET_IGNORE_OUTGOING, &1)?;
    join_promiscuous(socket.as_fd(), interface)?;
    bind(socket.as_fd(), interface, libc::ETH_P_ALL as u16)?;
    Ok(socket)
}

pub(super) struct Ring {
    socket: OwnedFd,
    memory: NonNull<libc::c_void>,
    slot_size: usize,
    slots: usize,
}

// SAFETY: the mapping belongs to this value alone, and is tied to no thread.
unsafe impl Send for Ring {}

impl Ring {
    /// `bytes` is the ring's size, a power of two, and `room` the longest frame.
    pub fn open(interface: u32, bytes: NonZeroUsize, room: usize) -> io::Result<Ring> {
        let socket = packet_socket()?;
        let fd = socket.as_fd();
        set_option(fd, libc::PACKET_VERSION, &(libc::tpacket_versions::TPACKET_V2 as libc::c_int))?;
        set_option(fd, libc::PACKET_IGNORE_OUTGOING, &1)?;
        set_option(fd, libc::PACKET_RESERVE, &4)?;
        join_promiscuous(fd, interface)?;
        // Powers of two leave no gap at the end of a block, so that slots lie evenly spaced.
        let slot_size = (room + SLOT_OVERHEAD).next_power_of_two();
        let (block_size, slots) = (slot_size.max(1 << 16), bytes.get() / slot_size);
        let request = libc::tpacket_req {
            tp_block_size: block_size as _,
            tp_block_nr: (bytes.get() / block_size) as _,
            tp_frame_size: slot_size as _,
            tp_frame_nr: slots as _,
        };
        set_option(fd, libc::PACKET_RX_RING, &request)?;
        bind(fd, interface, libc::ETH_P_ALL as u16)?;
        // SAFETY: a new mapping, of the size of the ring.
        let memory =
            unsafe { mmap(None, bytes, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED, fd, 0)? };
        Ok(Ring { socket, memory, slot_size, slots })
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    pub fn slot_size(&self) -> usize {
        self.slot_size
    }

    /// The start of a slot, where its `tpacket2_hdr` lies. Positions wrap round the ring.
    pub fn slot(&self, position: usize) -> *mut u8 {
        self.memory.as_ptr().cast::<u8>().wrapping_add((position & (self.slots - 1)) * self.slot_size)
    }

    /// The word that says whether a slot is ours or the kernel's.
    pub fn status(&self, position: usize) -> &AtomicU32 {
        // SAFETY: the slot is mapped and aligned, and begins with this word, which both sides access atomically.
        unsafe { AtomicU32::from_ptr(self.slot(position).cast()) }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: every borrow of a slot has ended. A failure would only leave the memory mapped.
        let _ = unsafe { munmap(self.memory, self.slots * self.slot_size) };
    }
}
