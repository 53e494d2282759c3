//! Counts a packet socket's drops, whether the socket is ours or DPDK's.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use trafspec_ir::frames::SLACK;
use trafspec_wire::MAX_FRAME;

use super::ring::take_drops;
use crate::backends::live::drivers::device::{Capabilities, Monitor, Status};
use crate::backends::live::host::{Interface, ethtool, qdisc_drops};
use crate::backends::neighbour::is_unclaimed;
use crate::results::Remark;

/// The buffer for a frame of this MTU, with its Ethernet header, two tags, and what the frame builder writes beyond.
pub(crate) fn room(mtu: usize) -> usize {
    mtu + 22 + SLACK
}

pub(crate) fn capabilities(interface: &Interface) -> Capabilities {
    let name = &interface.name;
    let pauses = Remark::PauseFramesOn { interface: name.clone() };
    Capabilities {
        name: name.clone(),
        mtu: MAX_FRAME.min(interface.mtu as usize),
        mtu_help: format!("raise it with `ip link set dev {name} mtu BYTES`, and on the device too"),
        timestamps: true,
        node: None,
        knows_drops: true,
        merges_tcp: ethtool::merges(name),
        alters_arrivals: false,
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
    /// Reading the socket's count resets it.
    socket_drops: u64,
    tally: Arc<ReceiverCounts>,
}

impl Watch {
    pub fn new(interface: &Interface, socket: OwnedFd) -> Self {
        Self { interface: interface.clone(), mbps: None, socket, socket_drops: 0, tally: Arc::default() }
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
        self.socket_drops += take_drops(self.socket.as_fd())?;
        let mut status = self.interface.status();
        status.mbps = self.mbps;
        status.qdisc_drops = qdisc_drops(self.interface.index)?;
        status.rx_drops += self.socket_drops + self.tally.truncated.load(Relaxed);
        status.unclaimed = self.tally.unclaimed.load(Relaxed);
        Ok(status)
    }
}
