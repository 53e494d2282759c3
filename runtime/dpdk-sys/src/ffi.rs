//! The declarations of shim.c. `IoSlice` and `IoSliceMut` are guaranteed the layout of `struct iovec`.

use std::ffi::{c_char, c_int, c_void};
use std::io::{IoSlice, IoSliceMut};

/// A port's totals since it started. A driver leaves at zero those that it does not keep.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// Frames dropped at a full receive ring.
    pub missed: u64,
    /// Failed allocations of receive buffers; not a number of frames.
    pub no_buffer: u64,
    /// Frames with a bad FCS or length.
    pub rx_errors: u64,
    pub sent: u64,
    pub tx_errors: u64,
    /// Frames that came in several buffers, and were dropped because they would not fit in one.
    pub oversize: u64,
    /// The times that so many frames were taken in a row that a receive ring may have been full.
    pub ring_fills: u64,
    /// The times that an interrupt found the link down.
    pub link_downs: u64,
    /// Whether the driver keeps any of the first five.
    pub has_statistics: bool,
}

#[repr(C)]
#[derive(Default)]
pub(crate) struct Info {
    pub driver: *const c_char,
    pub most_frame: u32,
    pub most_mtu: u16,
    pub most_queues: u16,
}

#[repr(C)]
pub(crate) struct Config {
    pub mtu: u32,
    pub room: u32,
    pub rx_ring: u16,
    pub tx_ring: u16,
    pub queues: u16,
    pub rings_per_rx_queue: u16,
    pub host_mtu: u16,
    pub promiscuous: bool,
    pub link_interrupts: bool,
    pub copies_frames: bool,
}

#[repr(C)]
#[derive(Default)]
pub(crate) struct Opened {
    pub pairs: *mut c_void,
    pub step: *const c_char,
    pub node: c_int,
    pub id: u16,
    pub queues: u16,
    pub host_mtu: u16,
    pub mac: [u8; 6],
    pub promiscuous: bool,
    pub pause_may_be_on: bool,
}

unsafe extern "C" {
    pub(crate) fn ts_eal_init(argc: c_int, argv: *mut *mut c_char) -> c_int;
    pub(crate) fn ts_device_add(arguments: *const c_char) -> c_int;
    pub(crate) safe fn ts_strerror(error: c_int) -> *const c_char;
    pub(crate) fn ts_memory_in_use() -> u64;
    pub(crate) fn ts_thread_register() -> c_int;
    pub(crate) fn ts_thread_unregister();
    pub(crate) fn ts_port_open(name: *const c_char, config: *const Config, out: *mut Opened) -> c_int;
    pub(crate) fn ts_port_describe(name: *const c_char, out: *mut Info) -> c_int;
    pub(crate) fn ts_port_tx(port: *const Opened, queue: u16) -> *mut c_void;
    pub(crate) fn ts_port_rx(port: *const Opened, queue: u16) -> *mut c_void;
    pub(crate) fn ts_port_close(port: *const Opened);
    pub(crate) fn ts_port_link(port: u16, mbps: *mut u32) -> bool;
    pub(crate) fn ts_port_set_link(port: u16, up: bool) -> c_int;
    pub(crate) fn ts_port_counters(port: *const Opened, out: *mut Counters) -> c_int;
    pub(crate) fn ts_port_xstat(port: u16, name: *const c_char, value: *mut u64) -> bool;
    pub(crate) fn ts_tx_reserve(tx: *mut c_void, buffers: *mut IoSliceMut<'_>) -> u16;
    pub(crate) fn ts_tx_send(tx: *mut c_void, lengths: *const u16, count: u16) -> u16;
    pub(crate) fn ts_rx_burst(rx: *mut c_void, frames: *mut IoSlice<'_>) -> u16;
}
