//! Counts what the host drops or holds up around a packet socket, whether the socket is ours or DPDK's.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};
use trafspec_ir::frames::buffer_len;
use trafspec_wire::{MAX_FRAME, MacAddr};

use super::ring::take_statistics;
use crate::backends::live::drivers::device::{Capabilities, Link, LinkState, Monitor, Status};
use crate::backends::live::host::{Interface, KernelLink, Nic, QdiscWatch, ethtool};
use crate::backends::neighbour::is_unclaimed;
use crate::results::Remark;

/// Some NICs' drivers fetch their counters only every 2s.
const NIC_COUNTER_LAG: Duration = Duration::from_millis(2500);
/// A veth whose peer polls counts a frame when the peer has taken it.
const VIRTUAL_COUNTER_LAG: Duration = Duration::from_millis(50);

/// The kernel's drivers of NICs whose host or physical function may drop arrivals and not count them.
const UNCOUNTED_DROPS: [&str; 8] = ["virtio_net", "hv_netvsc", "vif", "ena", "gve", "mana", "igbvf", "ixgbevf"];
/// Its drivers of NICs that accept promiscuous mode, and may go on filtering by MAC all the same.
const MAC_FILTERS: [&str; 10] =
    ["hv_netvsc", "ena", "gve", "mana", "igbvf", "ixgbevf", "iavf", "i40evf", "macvlan", "ipvlan"];

/// The buffer for a frame of this MTU, with its Ethernet header, two tags, and what the frame builder writes beyond.
pub(crate) const fn room(mtu: usize) -> usize {
    buffer_len(mtu + 22)
}

pub(crate) fn capabilities(interface: &Interface) -> Capabilities {
    let name = &interface.name;
    let pauses = Remark::PauseFramesOn { interface: name.clone() };
    let features = ethtool::active_features(name).unwrap_or_default();
    let is_on = |feature: &str| features.iter().any(|active| active == feature);
    let tcp_offloads = [("rx-gro", "gro"), ("rx-lro", "lro"), ("rx-gro-hw", "rx-gro-hw")];
    let mut merges_udp = vec!["rx-udp-gro-forwarding", "rx-gro-list"];
    merges_udp.retain(|feature| is_on(feature) && is_on("rx-gro"));
    let (driver, address) = ethtool::driver(name).unwrap_or_default();
    let knows_drops = !UNCOUNTED_DROPS.contains(&driver.as_str());
    let filters = MAC_FILTERS.contains(&driver.as_str()) || Nic::read(Path::new("/"), &address).is_virtual_function();
    Capabilities {
        name: name.clone(),
        mtu: MAX_FRAME.min(interface.mtu as usize),
        mtu_help: format!("raise it with `ip link set dev {name} mtu BYTES`, and on the device too"),
        timestamps: true,
        node: None,
        knows_drops,
        drop_counter_lag: if interface.is_physical() && knows_drops { NIC_COUNTER_LAG } else { Duration::ZERO },
        filters_by_mac: filters.then_some(MacAddr(interface.mac)),
        counter_lag: if interface.is_physical() { NIC_COUNTER_LAG } else { VIRTUAL_COUNTER_LAG },
        merges_tcp: tcp_offloads.into_iter().filter(|(feature, _)| is_on(feature)).map(|(_, flag)| flag).collect(),
        merges_udp,
        alters_arrivals: false,
        carries_runts: driver == "veth",
        caveats: ethtool::pauses(name).then_some(pauses).into_iter().collect(),
    }
}

/// What only the receiver sees.
#[derive(Default)]
pub(crate) struct ReceiverCounts {
    pub truncated: AtomicU64,
    unclaimed: AtomicU64,
}

impl ReceiverCounts {
    #[inline]
    pub fn note(&self, frame: &[u8]) {
        if is_unclaimed(frame) {
            self.unclaimed.fetch_add(1, Relaxed);
        }
    }
}

pub(crate) struct Watch {
    pub interface: Interface,
    mbps: Option<u32>,
    socket: OwnedFd,
    /// Reading the socket's counts resets them.
    socket_frames: u64,
    socket_drops: Arc<AtomicU64>,
    is_read: bool,
    qdiscs: QdiscWatch,
    /// The `linux` driver's sender counts here the times that the kernel refused a frame.
    pub tx_refusals: Arc<AtomicU64>,
    tally: Arc<ReceiverCounts>,
}

impl Watch {
    pub fn new(interface: &Interface, socket: OwnedFd) -> Self {
        Self {
            interface: interface.clone(),
            mbps: None,
            socket,
            socket_frames: 0,
            socket_drops: Arc::default(),
            is_read: true,
            qdiscs: QdiscWatch::default(),
            tx_refusals: Arc::default(),
            tally: Arc::default(),
        }
    }

    /// For a socket that nobody reads, so that every frame which reaches it is lost.
    pub fn of_unread(interface: &Interface, socket: OwnedFd) -> Self {
        Self { is_read: false, ..Self::new(interface, socket) }
    }

    pub fn tally(&self) -> Arc<ReceiverCounts> {
        self.tally.clone()
    }
}

impl Monitor for Watch {
    fn status(&mut self) -> io::Result<Status> {
        let before = self.interface.carrier_changes;
        self.interface = self.interface.again()?;
        if self.mbps.is_none() || before != self.interface.carrier_changes {
            self.mbps = self.interface.physical_mbps();
        }
        // An interface that went down leaves an error on its sockets, which would fail the next frame that one sends.
        getsockopt(&self.socket, sockopt::SocketError)?;
        let statistics = take_statistics(self.socket.as_fd())?;
        self.socket_frames += u64::from(statistics.tp_packets);
        let dropped = if self.is_read { statistics.tp_drops } else { statistics.tp_packets };
        self.socket_drops.fetch_add(dropped.into(), Relaxed);
        let mut status = self.interface.status();
        status.mbps = self.mbps;
        status.qdiscs = self.qdiscs.read(&self.interface)?;
        status.tx_refusals = self.tx_refusals.load(Relaxed);
        status.rx_seen = self.socket_frames;
        status.rx_drops += self.socket_drops.load(Relaxed) + self.tally.truncated.load(Relaxed);
        status.unclaimed = self.tally.unclaimed.load(Relaxed);
        Ok(status)
    }

    fn interface(&self) -> Option<&Interface> {
        Some(&self.interface)
    }

    fn link(&self) -> io::Result<Box<dyn Link>> {
        let link = KernelLink::open(self.interface.index)?;
        if self.is_read {
            return Ok(Box::new(link));
        }
        Ok(Box::new(UnreadLink { link, socket: self.socket.try_clone()?, socket_drops: self.socket_drops.clone() }))
    }
}

/// An interface that goes down stops its XDP program first, so its last frames reach the socket that nobody reads.
struct UnreadLink {
    link: KernelLink,
    socket: OwnedFd,
    socket_drops: Arc<AtomicU64>,
}

impl Link for UnreadLink {
    fn state(&mut self) -> io::Result<LinkState> {
        let state = self.link.state()?;
        self.socket_drops.fetch_add(take_statistics(self.socket.as_fd())?.tp_packets.into(), Relaxed);
        Ok(LinkState { rx_drops: self.socket_drops.load(Relaxed), ..state })
    }

    fn set_up(&mut self, up: bool) -> io::Result<()> {
        self.link.set_up(up)
    }
}
