//! A started port, with as many queues each way.

use std::ffi::{CStr, c_void};
use std::io::{IoSlice, IoSliceMut};
use std::slice;
use std::sync::Arc;

use crate::{Counters, Eal, Error, ffi};

/// The most frames in one call; `TS_BURST` in the shim. Vector drivers need a multiple of 8, and 32 or more.
pub const BURST: usize = 64;

/// What a device says of itself before it is started.
pub struct PortInfo {
    /// Such as `net_ixgbe_vf`.
    pub driver: String,
    /// The longest frame that it can receive, with the FCS.
    pub most_frame: usize,
    pub most_mtu: usize,
    /// Each way.
    pub most_queues: u16,
}

#[derive(Clone, PartialEq)]
pub struct PortConfig {
    /// `None` keeps the device's own.
    pub mtu: Option<u16>,
    /// The bytes in each buffer, and so in the longest frame.
    pub room: u16,
    /// Descriptors to ask for; the driver may choose other numbers.
    pub rx_ring: u16,
    pub tx_ring: u16,
    /// Each way, at least one. Arrivals are spread over them by RSS, where the device has it.
    pub queues: u16,
    /// How many rings of `rx_ring` descriptors the driver fills for each queue.
    pub rings_per_rx_queue: u16,
    /// The MTU of the kernel interface that shares the device, which gets it back when the port closes.
    pub host_mtu: Option<u16>,
    pub promiscuous: bool,
    /// Whether to count the link's losses by interrupt, where the driver can.
    pub link_interrupts: bool,
    /// Only the CPU touches the buffers, so they may cross pages.
    pub copies_frames: bool,
}

pub struct Link {
    pub up: bool,
    pub mbps: Option<u32>,
}

/// Stays started until it and all its queues are dropped: some drivers cannot be started twice.
pub struct Port {
    opened: ffi::Opened,
    /// The bytes in each buffer.
    room: u16,
}

// SAFETY: the queues' state is reached only through `TxQueue` and `RxQueue`, of which each queue has one,
// and the port's own methods only read, and read nothing of a queue but its atomic counters.
unsafe impl Send for Port {}
// SAFETY: as above.
unsafe impl Sync for Port {}

/// Each transmit queue, with the receive queue of its number.
pub type Queues = Vec<(TxQueue, RxQueue)>;

impl Port {
    /// `None` if DPDK has no such device.
    pub fn describe(_: Eal, name: &str) -> Option<PortInfo> {
        let name = Error::c_string(name).ok()?;
        let mut info = ffi::Info::default();
        // SAFETY: DPDK has started and the name is terminated.
        if unsafe { ffi::ts_port_describe(name.as_ptr(), &mut info) } < 0 {
            return None;
        }
        Some(PortInfo {
            // SAFETY: a port has a driver, whose name is terminated and lasts as long as DPDK does.
            driver: unsafe { CStr::from_ptr(info.driver) }.to_string_lossy().into_owned(),
            most_frame: info.most_frame as usize,
            most_mtu: info.most_mtu.into(),
            most_queues: info.most_queues,
        })
    }

    /// Configures and starts the device of this name, such as `0000:3b:00.1` or `net_null0`.
    pub fn open(_: Eal, name: &str, config: &PortConfig) -> Result<(Arc<Port>, Queues), Error> {
        let name = Error::c_string(name)?;
        let &PortConfig { room, queues, .. } = config;
        let config = ffi::Config {
            mtu: config.mtu.map_or(0, u32::from),
            room: room.into(),
            rx_ring: config.rx_ring,
            tx_ring: config.tx_ring,
            queues,
            rings_per_rx_queue: config.rings_per_rx_queue,
            host_mtu: config.host_mtu.unwrap_or(0),
            promiscuous: config.promiscuous,
            link_interrupts: config.link_interrupts,
            copies_frames: config.copies_frames,
        };
        let mut opened = ffi::Opened::default();
        // SAFETY: DPDK has started and the pointers are valid. A port that is already started refuses a second
        // configuration, so no queue gets two owners.
        let result = unsafe { ffi::ts_port_open(name.as_ptr(), &config, &mut opened) };
        // SAFETY: the shim always sets `step` to a string literal.
        Error::check(result, &unsafe { CStr::from_ptr(opened.step) }.to_string_lossy())?;
        let port = Arc::new(Port { opened, room });
        // SAFETY: the port is new, so it has no queues yet.
        let queues = unsafe { port.queues() };
        Ok((port, queues))
    }

    /// The queues of a port whose earlier ones are gone. `None` if anything else still holds the port.
    pub fn queues_again(port: &mut Arc<Port>) -> Option<Queues> {
        Arc::get_mut(port)?;
        // SAFETY: each queue holds its port, and nothing else holds this one.
        Some(unsafe { port.queues() })
    }

    /// # Safety
    /// No other queue of this port may exist.
    unsafe fn queues(self: &Arc<Self>) -> Queues {
        let pair = |queue| {
            // SAFETY: the port is open, with this queue.
            let (tx, rx) = unsafe { (ffi::ts_port_tx(&self.opened, queue), ffi::ts_port_rx(&self.opened, queue)) };
            let buffers = std::array::from_fn(|_| IoSliceMut::new(&mut []));
            (
                TxQueue { queue: Queue { state: tx, _port: self.clone() }, room: self.room, held: 0, buffers },
                RxQueue { queue: Queue { state: rx, _port: self.clone() }, frames: [IoSlice::new(&[]); BURST] },
            )
        };
        (0..self.opened.queues).map(pair).collect()
    }

    /// Its NUMA node, which also holds its buffers.
    pub fn node(&self) -> Option<u32> {
        self.opened.node.try_into().ok()
    }

    /// The device's own MAC address.
    pub fn mac(&self) -> [u8; 6] {
        self.opened.mac
    }

    pub fn is_promiscuous(&self) -> bool {
        self.opened.promiscuous
    }

    pub fn pause_may_be_on(&self) -> bool {
        self.opened.pause_may_be_on
    }

    /// Does not wait for the link.
    pub fn link(&self) -> Link {
        let mut mbps = 0;
        // SAFETY: the port is open.
        let up = unsafe { ffi::ts_port_link(self.opened.id, &mut mbps) };
        Link { up, mbps: (mbps != 0).then_some(mbps) }
    }

    /// Does not wait for the link to follow. Many drivers cannot do this.
    pub fn set_link(&self, up: bool) -> Result<(), Error> {
        // SAFETY: the port is open.
        Error::check(unsafe { ffi::ts_port_set_link(self.opened.id, up) }, "change the port's link")
    }

    pub fn counters(&self) -> Result<Counters, Error> {
        let mut counters = Counters::default();
        // SAFETY: the port is open.
        Error::check(unsafe { ffi::ts_port_counters(&self.opened, &mut counters) }, "read the port's counters")?;
        Ok(counters)
    }

    /// One of the driver's extended statistics, or `None` if it has none of this name.
    pub fn xstat(&self, name: &CStr) -> Option<u64> {
        let mut value = 0;
        // SAFETY: the port is open and the name is terminated.
        unsafe { ffi::ts_port_xstat(self.opened.id, name.as_ptr(), &mut value) }.then_some(value)
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        // SAFETY: the queues hold the port, so they are gone.
        unsafe { ffi::ts_port_close(&self.opened) }
    }
}

/// The shim's state of one queue, which lasts as long as the port.
struct Queue {
    state: *mut c_void,
    _port: Arc<Port>,
}

// SAFETY: a queue may be used from any thread, by one at a time.
unsafe impl Send for Queue {}

#[repr(align(128))]
pub struct TxQueue {
    queue: Queue,
    room: u16,
    held: usize,
    /// Meaningful only during a borrow from `buffers`, which rewrites them.
    buffers: [IoSliceMut<'static>; BURST],
}

impl TxQueue {
    /// Buffers to write frames in. Those that the last `send` left come first, with their bytes.
    #[inline]
    pub fn buffers(&mut self) -> &mut [IoSliceMut<'_>] {
        // SAFETY: this is the queue's only user, and the array has room for a burst. The shim describes distinct
        // buffers, which stay ours until `send`, and that needs the borrow to have ended.
        unsafe {
            self.held = ffi::ts_tx_reserve(self.queue.state, self.buffers.as_mut_ptr()).into();
            slice::from_raw_parts_mut(self.buffers.as_mut_ptr().cast(), self.held)
        }
    }

    /// Offers the first buffers, with these lengths, and returns how many the driver took.
    ///
    /// # Panics
    /// If there are more lengths than buffers, or one is longer than its buffer.
    #[inline]
    pub fn send(&mut self, lengths: &[u16]) -> usize {
        let longest = lengths.iter().fold(0, |longest, &length| length.max(longest));
        assert!(lengths.len() <= self.held && longest <= self.room);
        // SAFETY: this is the queue's only user, and it holds that many buffers of that size.
        let taken = usize::from(unsafe { ffi::ts_tx_send(self.queue.state, lengths.as_ptr(), lengths.len() as u16) });
        self.held -= taken;
        taken
    }
}

#[repr(align(128))]
pub struct RxQueue {
    queue: Queue,
    /// Meaningful only during a borrow from `receive`, which rewrites them.
    frames: [IoSlice<'static>; BURST],
}

impl RxQueue {
    /// The frames that have arrived, without FCS and with any stripped VLAN tag put back.
    #[inline]
    pub fn receive(&mut self) -> &[IoSlice<'_>] {
        // SAFETY: this is the queue's only user, and the array has room for a burst. The frames are freed by the
        // next call, which needs the borrow to have ended.
        let count = unsafe { ffi::ts_rx_burst(self.queue.state, self.frames.as_mut_ptr()) };
        &self.frames[..count.into()]
    }
}
