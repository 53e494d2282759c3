//! What the kernel says of its interfaces, addresses and routes, in this thread's network namespace. Read-only.

use std::io;
use std::iter;
use std::mem::offset_of;
use std::net::IpAddr;
use std::os::fd::AsRawFd;

use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};

// The fixed parts of messages, from linux/rtnetlink.h.
const MESSAGE_HEADER: usize = 16;
const LINK_HEADER: usize = 16;
const ADDRESS_HEADER: usize = 8;
const ROUTE_HEADER: usize = 12;
const NEXT_HOP_HEADER: usize = 8;

/// The start of `rtnl_link_stats64`.
#[repr(C)]
struct Statistics {
    packets_and_bytes: [u64; 4],
    rx_errors: u64,
    tx_errors: u64,
    rx_dropped: u64,
    tx_dropped: u64,
    multicast_collisions_length: [u64; 3],
    rx_over_errors: u64,
    rx_crc_errors: u64,
    rx_frame_errors: u64,
    rx_fifo_errors: u64,
    rx_missed_errors: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Interface {
    pub index: u32,
    pub name: String,
    pub ethernet: bool,
    pub enabled: bool,
    pub carrier: bool,
    pub mtu: u32,
    /// The bridge or bond that it belongs to.
    pub master: Option<u32>,
    /// The interface of this namespace that it is stacked on, as a VLAN is.
    pub lower: Option<u32>,
    pub carrier_changes: u64,
    /// Frames that the kernel dropped on the way in, or had no protocol for.
    pub rx_dropped: u64,
    /// Frames for which the NIC had no room.
    pub rx_missed: u64,
    pub rx_errors: u64,
    #[cfg_attr(not(feature = "dpdk"), expect(dead_code, reason = "our own ring shows what the kernel refused"))]
    pub tx_dropped: u64,
}

/// An address or a route, with the interface that it uses.
#[derive(Clone, Debug)]
pub(crate) struct Network {
    pub interface: u32,
    /// `None` for a default route.
    pub address: Option<IpAddr>,
    pub length: u8,
}

fn bytes<const N: usize>(data: &[u8], at: usize) -> [u8; N] {
    data.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}

fn word(data: &[u8], at: usize) -> u32 {
    u32::from_ne_bytes(bytes(data, at))
}

fn half_word(data: &[u8], at: usize) -> u16 {
    u16::from_ne_bytes(bytes(data, at))
}

/// Splits records that each begin with their length, and are aligned to four bytes.
fn records(mut data: &[u8], header: usize, length: fn(&[u8]) -> usize) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let record = data.get(..length(data)).filter(|record| record.len() >= header)?;
        data = data.get(record.len().next_multiple_of(4)..).unwrap_or_default();
        Some(record)
    })
}

fn attribute(attributes: &[u8], kind: u16) -> Option<&[u8]> {
    records(attributes, 4, |data| half_word(data, 0).into())
        .find(|record| half_word(record, 2) & libc::NLA_TYPE_MASK as u16 == kind)
        .map(|record| &record[4..])
}

fn ip_address(data: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(data).map(IpAddr::from).or(<[u8; 16]>::try_from(data).map(IpAddr::from)).ok()
}

/// Asks for a whole table, and visits the fixed part and the attributes of each entry.
fn dump(request: u16, header: usize, mut visit: impl FnMut(&[u8], &[u8])) -> io::Result<()> {
    let socket = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)?;
    let mut message = vec![0; MESSAGE_HEADER + header];
    message[..4].copy_from_slice(&((MESSAGE_HEADER + header) as u32).to_ne_bytes());
    message[4..6].copy_from_slice(&request.to_ne_bytes());
    message[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    send(socket.as_raw_fd(), &message, MsgFlags::empty())?;
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = recv(socket.as_raw_fd(), &mut buffer, MsgFlags::empty())?;
        for message in records(&buffer[..length], MESSAGE_HEADER, |data| word(data, 0) as usize) {
            let body = &message[MESSAGE_HEADER..];
            if matches!(half_word(message, 4).into(), libc::NLMSG_DONE | libc::NLMSG_ERROR) {
                let error = -i32::from_ne_bytes(bytes(body, 0));
                return if error == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(error)) };
            }
            if let Some((fixed, attributes)) = body.split_at_checked(header) {
                visit(fixed, attributes);
            }
        }
    }
}

pub(crate) fn interfaces() -> io::Result<Vec<Interface>> {
    let mut all = Vec::new();
    dump(libc::RTM_GETLINK, LINK_HEADER, |fixed, attributes| {
        let get = |kind| attribute(attributes, kind);
        let number = |kind| get(kind).map(|data| word(data, 0));
        let text = |data| String::from_utf8_lossy(data).trim_end_matches('\0').to_owned();
        let counter = |at| u64::from_ne_bytes(bytes(get(libc::IFLA_STATS64).unwrap_or_default(), at));
        let kind = get(libc::IFLA_LINKINFO).and_then(|info| attribute(info, libc::IFLA_INFO_KIND)).map(text);
        // A veth names its peer here, and a link may lie in another namespace.
        let stacked = kind.as_deref() != Some("veth") && get(libc::IFLA_LINK_NETNSID).is_none();
        all.push(Interface {
            index: word(fixed, 4),
            name: get(libc::IFLA_IFNAME).map(text).unwrap_or_default(),
            ethernet: half_word(fixed, 2) == libc::ARPHRD_ETHER,
            enabled: word(fixed, 8) & libc::IFF_UP as u32 != 0,
            carrier: word(fixed, 8) & libc::IFF_LOWER_UP as u32 != 0,
            mtu: number(libc::IFLA_MTU).unwrap_or_default(),
            master: number(libc::IFLA_MASTER),
            lower: number(libc::IFLA_LINK).filter(|_| stacked),
            carrier_changes: number(libc::IFLA_CARRIER_CHANGES).unwrap_or_default().into(),
            rx_dropped: counter(offset_of!(Statistics, rx_dropped)),
            rx_missed: counter(offset_of!(Statistics, rx_missed_errors))
                .max(counter(offset_of!(Statistics, rx_fifo_errors)))
                .max(counter(offset_of!(Statistics, rx_over_errors))),
            rx_errors: counter(offset_of!(Statistics, rx_errors)),
            tx_dropped: counter(offset_of!(Statistics, tx_dropped)),
        });
    })?;
    Ok(all)
}

/// Whether the kernel gives this to any interface that is up, so that it shows no use by the host.
fn is_automatic(address: Option<IpAddr>) -> bool {
    matches!(address, Some(IpAddr::V6(address)) if address.is_unicast_link_local() || address.is_multicast())
}

/// The host's addresses, IPv6 link-local ones aside.
pub(crate) fn addresses() -> io::Result<Vec<Network>> {
    let mut all = Vec::new();
    dump(libc::RTM_GETADDR, ADDRESS_HEADER, |fixed, attributes| {
        let address = [libc::IFA_LOCAL, libc::IFA_ADDRESS].iter().find_map(|&kind| attribute(attributes, kind));
        let address = address.and_then(ip_address);
        if address.is_some() && !is_automatic(address) {
            all.push(Network { interface: word(fixed, 4), address, length: fixed[1] });
        }
    })?;
    Ok(all)
}

/// The host's routes in every table, one for each next hop, IPv6 link-local and multicast ones aside.
pub(crate) fn routes() -> io::Result<Vec<Network>> {
    let mut all = Vec::new();
    dump(libc::RTM_GETROUTE, ROUTE_HEADER, |fixed, attributes| {
        let address = attribute(attributes, libc::RTA_DST).and_then(ip_address);
        if !is_automatic(address) {
            let hops = attribute(attributes, libc::RTA_MULTIPATH).unwrap_or_default();
            let hops = records(hops, NEXT_HOP_HEADER, |data| half_word(data, 0).into()).map(|hop| word(hop, 4));
            let single = attribute(attributes, libc::RTA_OIF).map(|data| word(data, 0));
            all.extend(hops.chain(single).map(|interface| Network { interface, address, length: fixed[1] }));
        }
    })?;
    Ok(all)
}

/// The frames that an interface's root qdisc has dropped or refused.
pub(crate) fn qdisc_drops(interface: u32) -> io::Result<u64> {
    const QDISC_HEADER: usize = 20;
    const ROOT: u32 = u32::MAX;
    let mut drops = 0;
    dump(libc::RTM_GETQDISC, QDISC_HEADER, |fixed, attributes| {
        if (word(fixed, 4), word(fixed, 12)) == (interface, ROOT) {
            drops = attribute(attributes, libc::TCA_STATS).map_or(0, |statistics| word(statistics, 12));
        }
    })?;
    Ok(drops.into())
}
