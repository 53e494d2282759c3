//! An AF_XDP socket, which serves one queue of an interface. Its frames lie in chunks of a memory of its own, the UMEM.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use nix::errno::Errno;

use super::ring::{Mapping, Ring};
use crate::backends::live::drivers::device::BURST;

/// From linux/if_xdp.h, since Linux 6.17.
const XDP_MAX_TX_SKB_BUDGET: libc::c_int = 9;
/// The kernel frees a queue some time after its last socket has closed.
const RELEASE_WAIT: Duration = Duration::from_secs(2);
const RELEASE_POLL: Duration = Duration::from_millis(10);

/// How a socket's memory is divided. Each count is a power of two, or 0.
#[derive(Clone, Copy)]
pub(super) struct Chunks {
    pub bytes: u32,
    pub receiving: u32,
    pub sending: u32,
}

impl Chunks {
    fn addresses(self, first: u32, count: u32) -> impl Iterator<Item = u64> {
        (first..first + count).map(move |number| u64::from(number) * u64::from(self.bytes))
    }

    pub fn for_sending(self) -> impl Iterator<Item = u64> {
        self.addresses(self.receiving, self.sending)
    }
}

/// One thread uses `fill` and `rx`, and one uses `tx` and `completion`.
pub(super) struct Socket {
    /// Empty chunks for the kernel to receive into.
    pub fill: Ring<u64>,
    pub rx: Ring<libc::xdp_desc>,
    pub tx: Ring<libc::xdp_desc>,
    /// Chunks that the kernel has finished sending.
    pub completion: Ring<u64>,
    fd: OwnedFd,
    pub memory: Mapping,
    pub chunks: Chunks,
    pub is_zero_copy: bool,
}

fn set_option<T>(socket: BorrowedFd<'_>, option: libc::c_int, value: &T) -> io::Result<()> {
    let (value, size) = (ptr::from_ref(value).cast(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel reads `size` bytes of the value.
    Errno::result(unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_XDP, option, value, size) })?;
    Ok(())
}

/// # Safety
/// `T` must hold only integers.
unsafe fn option<T>(socket: BorrowedFd<'_>, option: libc::c_int) -> io::Result<T> {
    let mut size = size_of::<T>() as libc::socklen_t;
    // SAFETY: any bytes are a `T`, and the kernel writes at most `size` of them.
    let (result, value) = unsafe {
        let mut value: T = mem::zeroed();
        (libc::getsockopt(socket.as_raw_fd(), libc::SOL_XDP, option, (&raw mut value).cast(), &mut size), value)
    };
    Errno::result(result)?;
    // An old kernel gives a shorter form, which lacks some of the counts of drops.
    if size as usize != size_of::<T>() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    Ok(value)
}

fn bind(socket: BorrowedFd<'_>, interface: u32, queue: u32, flags: u16) -> io::Result<()> {
    let address = libc::sockaddr_xdp {
        sxdp_family: libc::AF_XDP as _,
        sxdp_flags: flags,
        sxdp_ifindex: interface,
        sxdp_queue_id: queue,
        sxdp_shared_umem_fd: 0,
    };
    let deadline = Instant::now() + RELEASE_WAIT;
    loop {
        // SAFETY: the address is a whole `sockaddr_xdp`.
        let result = unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as _) };
        match Errno::result(result) {
            Ok(_) => return Ok(()),
            Err(Errno::EBUSY) if Instant::now() < deadline => thread::sleep(RELEASE_POLL),
            Err(error) => return Err(error.into()),
        }
    }
}

impl Socket {
    /// With `try_zero_copy`, the kernel copies frames only if the NIC's driver cannot do without.
    pub fn open(interface: u32, queue: u32, chunks: Chunks, try_zero_copy: bool) -> io::Result<Self> {
        // SAFETY: a result that is not an error is a new descriptor, which nothing else owns.
        let owned = unsafe {
            OwnedFd::from_raw_fd(Errno::result(libc::socket(libc::AF_XDP, libc::SOCK_RAW | libc::SOCK_CLOEXEC, 0))?)
        };
        let fd = owned.as_fd();
        let bytes = (chunks.receiving + chunks.sending) as usize * chunks.bytes as usize;
        let memory = Mapping::anonymous(bytes)?;
        // SAFETY: it holds only integers.
        let mut umem: libc::xdp_umem_reg = unsafe { mem::zeroed() };
        umem.addr = memory.at(0) as u64;
        umem.len = bytes as u64;
        umem.chunk_size = chunks.bytes;
        set_option(fd, libc::XDP_UMEM_REG, &umem)?;

        let rx_size = chunks.receiving.max(1);
        let tx_size = chunks.sending.max(1);
        set_option(fd, libc::XDP_UMEM_FILL_RING, &rx_size)?;
        set_option(fd, libc::XDP_RX_RING, &rx_size)?;
        set_option(fd, libc::XDP_TX_RING, &tx_size)?;
        set_option(fd, libc::XDP_UMEM_COMPLETION_RING, &tx_size)?;
        // SAFETY: it holds only integers.
        let layout: libc::xdp_mmap_offsets = unsafe { option(fd, libc::XDP_MMAP_OFFSETS)? };
        let fill = Ring::map(fd, libc::XDP_UMEM_PGOFF_FILL_RING, layout.fr, rx_size)?;
        let rx = Ring::map(fd, libc::XDP_PGOFF_RX_RING as u64, layout.rx, rx_size)?;
        let tx = Ring::map(fd, libc::XDP_PGOFF_TX_RING as u64, layout.tx, tx_size)?;
        let completion = Ring::map(fd, libc::XDP_UMEM_PGOFF_COMPLETION_RING, layout.cr, tx_size)?;
        fill.push(chunks.addresses(0, chunks.receiving));

        // Without `XDP_USE_NEED_WAKEUP` the NIC's driver refills its ring unasked, so receiving takes no system call.
        bind(fd, interface, queue, if try_zero_copy { 0 } else { libc::XDP_COPY })?;
        // A kernel that lacks this option copies 32 frames for each call.
        let _ = set_option(fd, XDP_MAX_TX_SKB_BUDGET, &(BURST as u32));
        // SAFETY: it holds only integers.
        let options: libc::xdp_options = unsafe { option(fd, libc::XDP_OPTIONS)? };
        let is_zero_copy = options.flags & libc::XDP_OPTIONS_ZEROCOPY != 0;
        Ok(Self { fill, rx, tx, completion, fd: owned, memory, chunks, is_zero_copy })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    /// Asks the kernel to send what is on the `tx` ring. Never waits.
    #[inline]
    pub fn wake(&self) -> nix::Result<()> {
        // SAFETY: there is no buffer and no address.
        let result = unsafe { libc::sendto(self.fd.as_raw_fd(), ptr::null(), 0, libc::MSG_DONTWAIT, ptr::null(), 0) };
        Errno::result(result).map(drop)
    }

    pub fn statistics(&self) -> io::Result<libc::xdp_statistics> {
        // SAFETY: it holds only integers.
        unsafe { option(self.fd(), libc::XDP_STATISTICS) }
    }
}
