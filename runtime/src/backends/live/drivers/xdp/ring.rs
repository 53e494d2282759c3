//! The memory that an AF_XDP socket shares with the kernel: its frames, and the rings that pass them to and fro.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use nix::sys::mman::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

const READ_WRITE: ProtFlags = ProtFlags::PROT_READ.union(ProtFlags::PROT_WRITE);

pub(super) struct Mapping {
    start: NonNull<libc::c_void>,
    bytes: usize,
}

// SAFETY: a mapping is tied to no thread, and gives out only raw pointers.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

fn length(bytes: usize) -> io::Result<NonZeroUsize> {
    NonZeroUsize::new(bytes).ok_or_else(|| io::ErrorKind::InvalidInput.into())
}

impl Mapping {
    /// It is shared, so that starting an action's process cannot move the pages from under the NIC.
    pub fn anonymous(bytes: usize) -> io::Result<Self> {
        // SAFETY: a new mapping, at an address that the kernel chooses.
        let start = unsafe { mmap_anonymous(None, length(bytes)?, READ_WRITE, MapFlags::MAP_SHARED)? };
        Ok(Self { start, bytes })
    }

    fn of_socket(socket: BorrowedFd<'_>, offset: u64, bytes: usize) -> io::Result<Self> {
        let flags = MapFlags::MAP_SHARED | MapFlags::MAP_POPULATE;
        // SAFETY: a new mapping, at an address that the kernel chooses.
        let start = unsafe { mmap(None, length(bytes)?, READ_WRITE, flags, socket, offset as _)? };
        Ok(Self { start, bytes })
    }

    #[inline]
    pub fn at(&self, offset: u64) -> *mut u8 {
        self.start.as_ptr().cast::<u8>().wrapping_add(offset as usize)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every borrow of the memory has ended. A failure would only leave it mapped.
        let _ = unsafe { munmap(self.start, self.bytes) };
    }
}

/// A queue between the kernel and one thread. Its two positions only rise, and wrap round at 2^32.
pub(super) struct Ring<T> {
    memory: Mapping,
    layout: libc::xdp_ring_offset,
    size: u32,
    entries: PhantomData<T>,
}

impl<T> Ring<T> {
    /// `size` is a power of two, and `offset` says which of the socket's rings this is.
    pub fn map(socket: BorrowedFd<'_>, offset: u64, layout: libc::xdp_ring_offset, size: u32) -> io::Result<Self> {
        let bytes = layout.desc as usize + size as usize * size_of::<T>();
        Ok(Self { memory: Mapping::of_socket(socket, offset, bytes)?, layout, size, entries: PhantomData })
    }

    fn position(&self, offset: u64) -> &AtomicU32 {
        // SAFETY: the kernel says that a word lies here, which both sides access atomically.
        unsafe { AtomicU32::from_ptr(self.memory.at(offset).cast()) }
    }

    fn entry(&self, position: u32) -> *mut T {
        self.memory.at(self.layout.desc).cast::<T>().wrapping_add((position & (self.size - 1)) as usize)
    }

    /// How many entries have ever been added.
    pub fn produced(&self) -> u32 {
        self.position(self.layout.producer).load(Acquire)
    }

    pub fn is_empty(&self) -> bool {
        self.position(self.layout.consumer).load(Acquire) == self.produced()
    }

    /// Hands entries to the kernel. There is always room, since a ring has a place for each chunk that can be on it.
    #[inline]
    pub fn push(&self, entries: impl Iterator<Item = T>) {
        let producer = self.position(self.layout.producer);
        let mut next = producer.load(Relaxed);
        for entry in entries {
            // SAFETY: the place is inside the ring, and the kernel does not read it before the store below.
            unsafe { self.entry(next).write(entry) };
            next = next.wrapping_add(1);
        }
        producer.store(next, Release);
    }

    /// Takes up to `most` entries from the kernel.
    #[inline]
    pub fn pop(&self, most: u32, mut take: impl FnMut(T)) {
        let consumer = self.position(self.layout.consumer);
        let first = consumer.load(Relaxed);
        let count = self.produced().wrapping_sub(first).min(most);
        if count == 0 {
            return;
        }
        for step in 0..count {
            // SAFETY: the kernel has written the entry, and leaves it alone until the store below.
            take(unsafe { self.entry(first.wrapping_add(step)).read() });
        }
        consumer.store(first.wrapping_add(count), Release);
    }
}
