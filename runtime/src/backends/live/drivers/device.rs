//! The one interface, a burst at a time, behind which the drivers stand.

use std::io::{self, IoSlice, IoSliceMut};
use std::time::Duration;

use trafspec_wire::MacAddr;

use crate::backends::live::host::{Interface, KernelLink, QdiscCounters};
use crate::results::Remark;

/// The most frames that one call moves.
pub(crate) const BURST: usize = 64;

/// An open port. Its parts may be used from different threads. Frames never include the FCS.
pub(crate) struct Device {
    /// At least one.
    pub queues: Vec<QueuePair>,
    /// The receive queues that have no transmit queue beside them.
    pub receive_only: Vec<Box<dyn Receive>>,
    pub monitor: Box<dyn Monitor>,
    pub capabilities: Capabilities,
}

pub(crate) type QueuePair = (Box<dyn Transmit>, Box<dyn Receive>);

pub(crate) trait Transmit: Send {
    /// Up to a burst of buffers to write frames in. Those that `send` left come first, with their bytes.
    fn buffers(&mut self) -> &mut [IoSliceMut<'_>];

    /// Offers the first buffers, with these lengths, and returns how many were taken. Never waits.
    fn send(&mut self, lengths: &[u16]) -> io::Result<usize>;

    /// Moves on the frames that `send` took and that cannot leave by themselves. Never waits.
    fn flush(&mut self) {}
}

pub(crate) struct Arrivals<'a> {
    pub frames: &'a [IoSlice<'a>],
    /// One for each frame, or none if the driver does not get them.
    pub stamps: &'a [KernelStamp],
}

/// What the kernel says of a frame.
#[derive(Clone, Copy, Default)]
pub(crate) struct KernelStamp {
    /// In nanoseconds.
    pub time_of_day: u64,
    pub checksum_pending: bool,
}

pub(crate) trait Receive: Send {
    /// Up to a burst of frames, as they were on the link. Never waits.
    fn receive(&mut self) -> Arrivals<'_>;
}

pub(crate) trait Monitor: Send {
    fn status(&mut self) -> io::Result<Status>;

    /// The kernel interface through which the port's frames pass, if there is one.
    fn interface(&self) -> Option<&Interface> {
        None
    }

    /// A handle on the port's link. It is used only on the thread that calls `status`.
    fn link(&self) -> io::Result<Box<dyn Link>> {
        let interface = self.interface().ok_or(io::ErrorKind::Unsupported)?;
        Ok(Box::new(KernelLink::open(interface.index)?))
    }
}

/// A port's link, for `allow` and `link`.
pub(crate) trait Link: Send {
    fn state(&mut self) -> io::Result<LinkState>;

    /// Does not wait for the link to follow.
    fn set_up(&mut self, up: bool) -> io::Result<()>;
}

/// Its totals are those of [`Status`] with the same meaning.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LinkState {
    pub up: bool,
    pub changes: u64,
    pub kernel_drops: u64,
    /// Only those that a change of the link can cause.
    pub rx_drops: u64,
}

/// A port's state, and its totals since some time before it was opened.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Status {
    pub up: bool,
    /// Only of a physical link.
    pub mbps: Option<u32>,
    pub link_changes: u64,
    /// Frames that reached the port, and that the tester dropped or cut short.
    pub rx_drops: u64,
    /// The times that the NIC found no buffer to receive into, after which it may have dropped frames.
    pub rx_starved: u64,
    /// Frames that the kernel dropped, or that it says it dropped: see `unclaimed`.
    pub kernel_drops: u64,
    /// How many of `kernel_drops` were in fact received, or are among `rx_drops` too.
    pub unclaimed: u64,
    /// IPv4 fragments that the kernel kept from the tester, to put them together.
    pub reassembled: u64,
    /// Frames with a bad FCS or length.
    pub rx_errors: u64,
    /// Frames that were too long for the port's MTU or buffers.
    pub rx_oversize: u64,
    /// The times that a receive ring may have been full, on a NIC that may not count what it then drops.
    pub ring_fills: u64,
    /// Frames that the driver took and did not send.
    pub tx_drops: u64,
    /// The times that the kernel would not take a frame, which was then offered again.
    pub tx_refusals: u64,
    pub qdiscs: QdiscCounters,
    /// Frames that the NIC or interface says that it has sent.
    pub transmitted: Option<u64>,
    /// Whether an XDP program gets the arrivals before the tester does.
    pub has_xdp: bool,
    /// Frames that reached the interface, if it counts them before XDP.
    pub rx_packets: Option<u64>,
    /// Frames that reached the tester's socket.
    pub rx_seen: u64,
}

/// What a port can do, and what it hides.
#[derive(Clone, Debug, Default)]
pub(crate) struct Capabilities {
    /// The interface or device, for messages.
    pub name: String,
    pub mtu: usize,
    /// How to raise the MTU.
    pub mtu_help: String,
    /// Arrivals are timed by the kernel, so the receiver may sleep.
    pub timestamps: bool,
    /// The NUMA node of a NIC that DPDK drives.
    pub node: Option<u32>,
    pub knows_drops: bool,
    /// How long after the NIC dropped an arrival its counters may still lack it.
    pub drop_counter_lag: Duration,
    /// The NIC's own MAC, if it may silently drop the frames that are from or to any other.
    pub filters_by_mac: Option<MacAddr>,
    /// How long after a frame was sent `Status::transmitted` may still lack it.
    pub counter_lag: Duration,
    /// The offloads that may merge arriving segments, by the names that `ethtool -K` takes.
    pub merges_tcp: Vec<&'static str>,
    pub merges_udp: Vec<&'static str>,
    /// An outer 802.1ad tag arrives as 802.1Q, and IPv4 fragments arrive reassembled.
    pub alters_arrivals: bool,
    /// Frames under 64B leave without padding, and are received. A NIC pads and discards them.
    pub carries_runts: bool,
    /// What the reader of any result should know.
    pub caveats: Vec<Remark>,
}
