//! Read-only questions to an interface's driver. Each gives `None` where the driver has no answer.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

// From linux/ethtool.h.
const GET_SETTINGS: u32 = 0x01;
const GET_DRIVER: u32 = 0x03;
const GET_PAUSE: u32 = 0x12;
const GET_FLAGS: u32 = 0x25;
const GET_GRO: u32 = 0x2b;
const FLAG_LRO: u32 = 1 << 15;

/// The reply as words, of which the first is the command.
fn ask(interface: &str, command: u32) -> Option<[u32; 64]> {
    let socket = UnixDatagram::unbound().ok()?;
    let mut reply = [0; 64];
    reply[0] = command;
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_data: reply.as_mut_ptr().cast() },
    };
    for (to, from) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(interface.bytes()) {
        *to = from as libc::c_char;
    }
    // SAFETY: the name is terminated, and the longest reply to the commands above has 196 bytes.
    (unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request) } == 0).then_some(reply)
}

fn reply_bytes(reply: [u32; 64]) -> Vec<u8> {
    reply.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

/// The driver's name and the device's bus address, which is empty for a virtual interface.
pub(crate) fn driver(interface: &str) -> Option<(String, String)> {
    let reply = reply_bytes(ask(interface, GET_DRIVER)?);
    let text = |at: usize| Some(CStr::from_bytes_until_nul(&reply[at..]).ok()?.to_string_lossy().into_owned());
    Some((text(4)?, text(100)?))
}

pub(crate) fn mbps(interface: &str) -> Option<u32> {
    let reply = reply_bytes(ask(interface, GET_SETTINGS)?);
    let half = |at: usize| u32::from(u16::from_ne_bytes([reply[at], reply[at + 1]]));
    Some(half(28) << 16 | half(12)).filter(|&mbps| mbps != 0 && mbps != u32::MAX)
}

/// Whether the NIC sends or obeys pause frames.
pub(crate) fn pauses(interface: &str) -> bool {
    ask(interface, GET_PAUSE).is_some_and(|reply| reply[2] != 0 || reply[3] != 0)
}

/// Whether received TCP segments may be merged before a packet socket sees them.
pub(crate) fn merges(interface: &str) -> bool {
    ask(interface, GET_GRO).is_some_and(|reply| reply[1] != 0)
        || ask(interface, GET_FLAGS).is_some_and(|reply| reply[1] & FLAG_LRO != 0)
}
