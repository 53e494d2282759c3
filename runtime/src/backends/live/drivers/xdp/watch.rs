//! Adds what AF_XDP sockets drop to what the host drops around them.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::program::Mode;
use super::socket::Socket;
use crate::backends::live::drivers::device::{Link, LinkState, Monitor, Status};
use crate::backends::live::host::{Interface, KernelLink};

/// Our program on the interface. Dropping this detaches it.
pub(super) struct Attachment {
    pub mode: Mode,
    pub _link: OwnedFd,
}

pub(super) struct SocketWatch {
    attachment: Option<Attachment>,
    host: Box<dyn Monitor>,
    /// By queue. The first one sends.
    sockets: Vec<Arc<Socket>>,
    tx_drops: Arc<AtomicU64>,
    /// The frames that the NIC has finished sending, with zero-copy.
    completed: u64,
}

impl SocketWatch {
    pub fn new(
        host: Box<dyn Monitor>,
        attachment: Option<Attachment>,
        sockets: Vec<Arc<Socket>>,
        tx_drops: Arc<AtomicU64>,
    ) -> Self {
        Self { attachment, host, sockets, tx_drops, completed: 0 }
    }

    /// In native mode a veth gets a short ring before the program, whose overflow only its far end counts.
    fn drops_of_peer(&self) -> io::Result<u64> {
        match self.interface().and_then(|interface| interface.peer) {
            Some(peer) => Ok(Interface::with_index(peer)?.map_or(0, |peer| peer.tx_dropped)),
            None => Ok(0),
        }
    }
}

impl Monitor for SocketWatch {
    fn status(&mut self) -> io::Result<Status> {
        let mut status = self.host.status()?;
        let mut rx_drops = 0;
        for socket in &self.sockets {
            let statistics = socket.statistics()?;
            rx_drops += statistics.rx_dropped + statistics.rx_ring_full;
            status.tx_drops += statistics.tx_invalid_descs;
            if socket.is_zero_copy {
                status.rx_starved += statistics.rx_fill_ring_empty_descs;
            }
        }
        status.rx_drops += rx_drops;
        if let Some(attachment) = &self.attachment {
            // The program is ours, and no other can join or replace it.
            status.has_xdp = false;
            // A NIC's driver may count the socket's drops among its own, as those of veth and virtio do.
            if attachment.mode == Mode::Native {
                status.unclaimed += rx_drops;
                status.kernel_drops += self.drops_of_peer()?;
            }
        }
        // A NIC's count of drops has these already.
        if !self.interface().is_some_and(Interface::is_physical) {
            status.tx_drops += self.tx_drops.load(Relaxed);
        }
        // Not every NIC's driver counts what it sends with zero-copy, but each gives the chunks back, if it is woken.
        let sender = &self.sockets[0];
        if sender.is_zero_copy {
            let _ = sender.wake();
            self.completed += u64::from(sender.completion.produced().wrapping_sub(self.completed as u32));
            status.transmitted = Some(self.completed);
        }
        Ok(status)
    }

    fn interface(&self) -> Option<&Interface> {
        self.host.interface()
    }

    fn link(&self) -> io::Result<Box<dyn Link>> {
        let link = self.host.link()?;
        let is_native = self.attachment.as_ref().is_some_and(|attachment| attachment.mode == Mode::Native);
        match self.interface().and_then(|interface| interface.peer) {
            Some(peer) if is_native => Ok(Box::new(VethLink { link, peer: KernelLink::open(peer)? })),
            _ => Ok(link),
        }
    }
}

/// The far end of a veth also counts as dropped what it sends while the link is down.
struct VethLink {
    link: Box<dyn Link>,
    peer: KernelLink,
}

impl Link for VethLink {
    fn state(&mut self) -> io::Result<LinkState> {
        let mut state = self.link.state()?;
        state.kernel_drops += self.peer.tx_dropped()?;
        Ok(state)
    }

    fn set_up(&mut self, up: bool) -> io::Result<()> {
        self.link.set_up(up)
    }
}
