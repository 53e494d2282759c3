//! Read-only questions to an interface's driver. Each gives `None` where the driver has no answer.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

// From linux/ethtool.h.
const GET_SETTINGS: u32 = 0x01;
const GET_DRIVER: u32 = 0x03;
const GET_RINGS: u32 = 0x10;
const GET_PAUSE: u32 = 0x12;
const GET_STRINGS: u32 = 0x1b;
const GET_FEATURES: u32 = 0x3a;
const GET_CHANNELS: u32 = 0x3c;
const FEATURE_NAMES: u32 = 4;
const NAME_BYTES: usize = 32;
/// The kernel keeps its features in 64 bits. There is room here for four times as many.
const MOST_FEATURES: usize = 256;
/// The longest reply is the list of the features' names, after three words.
const REPLY_WORDS: usize = 3 + MOST_FEATURES * NAME_BYTES / 4;

/// The reply as words, of which the first is the command.
fn ask(interface: &str, command: u32) -> Option<Vec<u32>> {
    ask_with(interface, command, 0)
}

/// As [`ask`], for a command that takes a word after it.
fn ask_with(interface: &str, command: u32, argument: u32) -> Option<Vec<u32>> {
    let socket = UnixDatagram::unbound().ok()?;
    let mut reply = vec![0; REPLY_WORDS];
    reply[0] = command;
    reply[1] = argument;
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_data: reply.as_mut_ptr().cast() },
    };
    for (to, from) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(interface.bytes()) {
        *to = from as libc::c_char;
    }
    // SAFETY: the name is terminated, and there is room for the longest reply to the commands above.
    (unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request) } == 0).then_some(reply)
}

fn reply_bytes(reply: Vec<u32>) -> Vec<u8> {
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

/// How many queues receive: those that only do so, and those that also send.
pub(crate) fn receive_queues(interface: &str) -> Option<u32> {
    let reply = ask(interface, GET_CHANNELS)?;
    Some(reply[5] + reply[8]).filter(|&queues| queues > 0)
}

/// How many buffers the NIC keeps for each receive queue.
pub(crate) fn receive_ring(interface: &str) -> Option<u32> {
    Some(ask(interface, GET_RINGS)?[5])
}

/// Whether the NIC sends or obeys pause frames.
pub(crate) fn pauses(interface: &str) -> bool {
    ask(interface, GET_PAUSE).is_some_and(|reply| reply[2] != 0 || reply[3] != 0)
}

/// The names of the features that are on, as the kernel spells them.
pub(crate) fn active_features(interface: &str) -> Option<Vec<String>> {
    let names = reply_bytes(ask_with(interface, GET_STRINGS, FEATURE_NAMES)?);
    let states = ask_with(interface, GET_FEATURES, (MOST_FEATURES / 32) as u32)?;
    let mut active = Vec::new();
    for (feature, name) in names[12..].chunks_exact(NAME_BYTES).enumerate() {
        // After two words, each 32 features have four: available, requested, active and never changed.
        let active_bits = states[2 + 4 * (feature / 32) + 2];
        if active_bits >> (feature % 32) & 1 == 1 {
            active.push(String::from_utf8_lossy(name).trim_end_matches('\0').to_owned());
        }
    }
    Some(active)
}
