//! What the kernel says of its interfaces, addresses and routes, in this thread's network namespace.

mod link;

use std::io;
use std::iter;
use std::mem::offset_of;
use std::net::IpAddr;
use std::os::fd::AsRawFd;

pub(crate) use link::KernelLink;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};

// The fixed parts of messages, from linux/rtnetlink.h.
const MESSAGE_HEADER: usize = 16;
const LINK_HEADER: usize = 16;
const ADDRESS_HEADER: usize = 8;
const ROUTE_HEADER: usize = 12;
const NEXT_HOP_HEADER: usize = 8;
const TC_HEADER: usize = 20;

// From linux/if_link.h and linux/pkt_sched.h.
const IFLA_XDP_ATTACHED: u16 = 2;
const TCA_FQ_FLOW_MAX_RATE: u16 = 7;
const ROOT_FILTERS: u32 = 0;
const CLSACT_EGRESS_FILTERS: u32 = 0xffff_fff3;

/// The start of `rtnl_link_stats64`.
#[repr(C)]
struct Statistics {
    rx_packets: u64,
    tx_packets: u64,
    bytes: [u64; 2],
    rx_errors: u64,
    tx_errors: u64,
    rx_dropped: u64,
    tx_dropped: u64,
    multicast_collisions: [u64; 2],
    rx_length_errors: u64,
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
    /// The type of a virtual interface, such as `veth`. It is empty for a NIC.
    pub kind: String,
    pub ethernet: bool,
    pub enabled: bool,
    pub carrier: bool,
    pub mtu: u32,
    pub mac: [u8; 6],
    /// The bridge or bond that it belongs to.
    pub master: Option<u32>,
    /// The interface of this namespace that it is stacked on, as a VLAN is.
    pub lower: Option<u32>,
    /// The other end of a veth, if that is in this namespace.
    pub peer: Option<u32>,
    pub carrier_changes: u64,
    /// Frames that the kernel dropped on the way in, or had no protocol for.
    pub rx_dropped: u64,
    /// Frames for which the NIC had no room.
    pub rx_missed: u64,
    pub rx_errors: u64,
    /// Frames that were too long or, seldom, too short.
    pub rx_length_errors: u64,
    pub rx_packets: u64,
    pub tx_packets: u64,
    pub tx_dropped: u64,
    pub tx_errors: u64,
    pub has_xdp: bool,
}

/// One qdisc, at any depth, with its counters.
#[derive(Clone, Debug, Default)]
pub(super) struct Qdisc {
    pub interface: u32,
    pub handle: u32,
    pub parent: u32,
    pub kind: String,
    pub packets: u32,
    pub drops: u32,
    pub overlimits: u32,
    /// The frames that it holds.
    pub backlog: u32,
    /// Whether it is an `fq` that limits the rate of each flow.
    pub has_max_rate: bool,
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

fn text(data: &[u8]) -> String {
    String::from_utf8_lossy(data).trim_end_matches('\0').to_owned()
}

fn ip_address(data: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(data).map(IpAddr::from).or(<[u8; 16]>::try_from(data).map(IpAddr::from)).ok()
}

/// Asks for a whole table, and visits the fixed part and the attributes of each entry.
fn dump(request: u16, header: usize, visit: impl FnMut(&[u8], &[u8])) -> io::Result<()> {
    dump_matching(request, &vec![0; header], visit)
}

/// As [`dump`], for the entries that match the fixed part of the request.
fn dump_matching(request: u16, fixed: &[u8], mut visit: impl FnMut(&[u8], &[u8])) -> io::Result<()> {
    let header = fixed.len();
    let socket = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)?;
    let mut message = vec![0; MESSAGE_HEADER + header];
    message[..4].copy_from_slice(&((MESSAGE_HEADER + header) as u32).to_ne_bytes());
    message[4..6].copy_from_slice(&request.to_ne_bytes());
    message[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    message[MESSAGE_HEADER..].copy_from_slice(fixed);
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
        let counter = |at| u64::from_ne_bytes(bytes(get(libc::IFLA_STATS64).unwrap_or_default(), at));
        let kind = get(libc::IFLA_LINKINFO).and_then(|info| attribute(info, libc::IFLA_INFO_KIND)).map(text);
        // A veth names its peer here, and a link may lie in another namespace.
        let is_veth = kind.as_deref() == Some("veth");
        let link = number(libc::IFLA_LINK).filter(|_| get(libc::IFLA_LINK_NETNSID).is_none());
        let xdp_mode = get(libc::IFLA_XDP).and_then(|xdp| attribute(xdp, IFLA_XDP_ATTACHED));
        all.push(Interface {
            index: word(fixed, 4),
            name: get(libc::IFLA_IFNAME).map(text).unwrap_or_default(),
            kind: kind.unwrap_or_default(),
            ethernet: half_word(fixed, 2) == libc::ARPHRD_ETHER,
            enabled: word(fixed, 8) & libc::IFF_UP as u32 != 0,
            carrier: word(fixed, 8) & libc::IFF_LOWER_UP as u32 != 0,
            mtu: number(libc::IFLA_MTU).unwrap_or_default(),
            mac: bytes(get(libc::IFLA_ADDRESS).unwrap_or_default(), 0),
            master: number(libc::IFLA_MASTER),
            lower: link.filter(|_| !is_veth),
            peer: link.filter(|_| is_veth),
            carrier_changes: number(libc::IFLA_CARRIER_CHANGES).unwrap_or_default().into(),
            rx_dropped: counter(offset_of!(Statistics, rx_dropped)),
            rx_missed: counter(offset_of!(Statistics, rx_missed_errors))
                .max(counter(offset_of!(Statistics, rx_fifo_errors)))
                .max(counter(offset_of!(Statistics, rx_over_errors))),
            rx_errors: counter(offset_of!(Statistics, rx_errors)),
            rx_length_errors: counter(offset_of!(Statistics, rx_length_errors)),
            rx_packets: counter(offset_of!(Statistics, rx_packets)),
            tx_packets: counter(offset_of!(Statistics, tx_packets)),
            tx_dropped: counter(offset_of!(Statistics, tx_dropped)),
            tx_errors: counter(offset_of!(Statistics, tx_errors)),
            has_xdp: xdp_mode.is_some_and(|mode| mode != [0]),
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

/// The qdiscs of every interface.
pub(super) fn qdiscs() -> io::Result<Vec<Qdisc>> {
    let mut all = Vec::new();
    dump(libc::RTM_GETQDISC, TC_HEADER, |fixed, attributes| {
        let kind = attribute(attributes, libc::TCA_KIND).map(text).unwrap_or_default();
        let options = attribute(attributes, libc::TCA_OPTIONS).unwrap_or_default();
        let has_max_rate =
            kind == "fq" && attribute(options, TCA_FQ_FLOW_MAX_RATE).is_some_and(|rate| word(rate, 0) != u32::MAX);
        // The offsets are those of `tcmsg` and `tc_stats`.
        let statistics = attribute(attributes, libc::TCA_STATS).unwrap_or_default();
        all.push(Qdisc {
            interface: word(fixed, 4),
            handle: word(fixed, 8),
            parent: word(fixed, 12),
            kind,
            packets: word(statistics, 8),
            drops: word(statistics, 12),
            overlimits: word(statistics, 16),
            backlog: word(statistics, 28),
            has_max_rate,
        });
    })?;
    Ok(all)
}

/// Whether `tc` has any filter for the frames that leave this interface.
pub(super) fn has_egress_filters(interface: u32) -> io::Result<bool> {
    let mut found = false;
    for parent in [ROOT_FILTERS, CLSACT_EGRESS_FILTERS] {
        let mut request = [0; TC_HEADER];
        request[4..8].copy_from_slice(&interface.to_ne_bytes());
        request[12..16].copy_from_slice(&parent.to_ne_bytes());
        dump_matching(libc::RTM_GETTFILTER, &request, |_, _| found = true)?;
    }
    Ok(found)
}
