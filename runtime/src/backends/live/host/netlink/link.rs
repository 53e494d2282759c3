//! Reads and sets the state of one interface, quickly enough to be done many times in a trial.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};

use super::{LINK_HEADER, MESSAGE_HEADER, Statistics, attribute, bytes, half_word, word};
use crate::backends::live::drivers::device::{Link, LinkState};

/// The kernel drops what is sent until it has marked the interface as running, which comes after the carrier.
const USABLE: u32 = (libc::IFF_UP | libc::IFF_LOWER_UP | libc::IFF_RUNNING) as u32;

/// It allocates no memory, so that a forked process may use it.
pub(crate) struct KernelLink {
    index: u32,
    socket: OwnedFd,
}

impl KernelLink {
    pub fn open(index: u32) -> io::Result<Self> {
        let socket = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)?;
        Ok(Self { index, socket })
    }

    /// Fails if this process may not change the interface. It changes nothing.
    pub fn check_rights(&self) -> io::Result<()> {
        self.ask(libc::RTM_SETLINK, 0, 0, &mut [0; 256]).map(drop)
    }

    /// The frames that the interface has dropped on their way out.
    pub fn tx_dropped(&self) -> io::Result<u64> {
        let mut buffer = [0; 8192];
        let body = self.ask(libc::RTM_GETLINK, 0, 0, &mut buffer)?;
        let statistics = attribute(body.get(LINK_HEADER..).unwrap_or_default(), libc::IFLA_STATS64).unwrap_or_default();
        Ok(u64::from_ne_bytes(bytes(statistics, offset_of!(Statistics, tx_dropped))))
    }

    /// Sends one request, which gives the flags in `mask` the values in `flags`. Returns the body of the answer.
    fn ask<'a>(&self, request: u16, flags: u32, mask: u32, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        const LENGTH: usize = MESSAGE_HEADER + LINK_HEADER;
        let acknowledge = if request == libc::RTM_SETLINK { libc::NLM_F_ACK } else { 0 };
        let mut message = [0; LENGTH];
        message[..4].copy_from_slice(&(LENGTH as u32).to_ne_bytes());
        message[4..6].copy_from_slice(&request.to_ne_bytes());
        message[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | acknowledge) as u16).to_ne_bytes());
        // These are the last three fields of `ifinfomsg`.
        message[MESSAGE_HEADER + 4..][..4].copy_from_slice(&self.index.to_ne_bytes());
        message[MESSAGE_HEADER + 8..][..4].copy_from_slice(&flags.to_ne_bytes());
        message[MESSAGE_HEADER + 12..][..4].copy_from_slice(&mask.to_ne_bytes());
        send(self.socket.as_raw_fd(), &message, MsgFlags::empty())?;

        let length = recv(self.socket.as_raw_fd(), buffer, MsgFlags::empty())?;
        let body = buffer.get(MESSAGE_HEADER..length).unwrap_or_default();
        let error = -i32::from_ne_bytes(bytes(body, 0));
        if i32::from(half_word(buffer, 4)) == libc::NLMSG_ERROR && error != 0 {
            return Err(io::Error::from_raw_os_error(error));
        }
        Ok(body)
    }
}

impl Link for KernelLink {
    fn state(&mut self) -> io::Result<LinkState> {
        let mut buffer = [0; 8192];
        let body = self.ask(libc::RTM_GETLINK, 0, 0, &mut buffer)?;
        let get = |kind| attribute(body.get(LINK_HEADER..).unwrap_or_default(), kind).unwrap_or_default();
        Ok(LinkState {
            up: word(body, 8) & USABLE == USABLE,
            changes: word(get(libc::IFLA_CARRIER_CHANGES), 0).into(),
            kernel_drops: u64::from_ne_bytes(bytes(get(libc::IFLA_STATS64), offset_of!(Statistics, rx_dropped))),
            rx_drops: 0,
        })
    }

    fn set_up(&mut self, up: bool) -> io::Result<()> {
        let flag = libc::IFF_UP as u32;
        self.ask(libc::RTM_SETLINK, if up { flag } else { 0 }, flag, &mut [0; 256]).map(drop)
    }
}
