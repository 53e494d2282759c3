//! Gives a replayed frame the destination MAC that a host would send it to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{MacAddr, Protocol};

const ARP_REQUEST: u128 = 1;

/// The header that follows the Ethernet header, its tags and any SNAP.
fn network_header(frame: &[u8]) -> Option<HeaderSpan> {
    dissect::headers(frame).find(|header| !matches!(header.protocol, Protocol::Eth | Protocol::Vlan | Protocol::Snap))
}

/// Reads an address field of an IPv4, IPv6 or ARP header.
pub(super) fn address(frame: &[u8], header: &HeaderSpan, field: &str) -> Option<IpAddr> {
    let bits = header.read(frame, header.protocol.field(field)?)?;
    Some(match header.protocol {
        Protocol::Ipv6 => Ipv6Addr::from_bits(bits).into(),
        _ => Ipv4Addr::from_bits(bits as u32).into(),
    })
}

/// The IP destination that decides the frame's MAC. One under an MPLS label does not.
fn ip_destination(frame: &[u8]) -> Option<IpAddr> {
    let ip = network_header(frame).filter(|header| header.protocol.is_ip())?;
    address(frame, &ip, "dst")
}

pub(super) fn has_group_mac(frame: &[u8]) -> bool {
    frame[0] & 1 == 1
}

/// Whether it is an IP packet that goes to several hosts, by its MAC or by its address.
pub(super) fn is_ip_to_group(frame: &[u8]) -> bool {
    ip_destination(frame).is_some_and(|address| has_group_mac(frame) || MacAddr::of_group(address).is_some())
}

pub(super) fn is_arp_request(frame: &[u8]) -> bool {
    let Some(header) = network_header(frame).filter(|header| header.protocol == Protocol::Arp) else { return false };
    header.protocol.field("op").and_then(|op| header.read(frame, op)) == Some(ARP_REQUEST)
}

/// Makes the destination MAC of `sent` fit its IP destination.
///
/// A frame whose MACs and IP destination are as they were captured is left alone. `unicast` is the MAC for a frame
/// that went to a group when it was captured, and has been rewritten to go to one host.
pub(super) fn fit_destination(captured: &[u8], sent: &mut [u8], is_readdressed: bool, unicast: &[u8]) {
    let Some(destination) = ip_destination(sent) else { return };
    let is_rewritten = ip_destination(captured) != Some(destination);
    if !is_rewritten && !is_readdressed {
        return;
    }
    if let Some(group) = MacAddr::of_group(destination) {
        sent[..6].copy_from_slice(&group.0);
    } else if is_rewritten && has_group_mac(sent) {
        sent[..6].copy_from_slice(unicast);
    }
}
