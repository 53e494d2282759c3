//! The numbers that announce a header which a device may add, and which the dissector does not read.
//!
//! Any other number before unknown bytes is garbled. For example, a frame has shifted and two bytes of a MAC stand in
//! the place of its EtherType, or a tunnel's IP protocol has become 16.

use trafspec_ir::trial::Stream;
use trafspec_wire::Protocol;
use trafspec_wire::dissect::{self, HeaderSpan};

use super::unusual_headers::is_asked_for;

/// These EtherTypes announce a tag or a tunnel that the dissector does not read.
const ETHER_TYPES: [u16; 15] = [
    0x22f3, // TRILL
    0x4305, // B.A.T.M.A.N.
    0x8899, // Realtek's switch tag
    0x88e5, // MACsec
    0x88e7, // Provider backbone bridging
    0x8903, // FabricPath
    0x8909, // Cisco's metadata, which carries a security group tag
    0x8926, // VN-Tag
    0x892f, // HSR
    0x893f, // The E-tag of IEEE 802.1BR
    0x894f, // NSH
    0x9200, // An outer VLAN tag from before IEEE 802.1ad
    0x9300, // Another such tag
    0xdada, // Marvell's switch tag
    0xf1c1, // The redundancy tag of IEEE 802.1CB
];

/// GRE and Geneve may announce these too.
const TUNNEL_TYPES: [u16; 5] = [
    0x22eb, // ERSPAN, type III
    0x880b, // PPP
    0x883e, // WCCP
    0x8848, // MPLS with a label from upstream
    0x88be, // ERSPAN, types I and II
];

const IP_PROTOCOLS: [u16; 5] = [
    51,  // The authentication header
    97,  // EtherIP
    115, // L2TPv3
    141, // Wrapped ESP
    145, // NSH
];

/// Returns whether a header that unknown bytes follow may be announcing something that the device added.
pub(super) fn may_announce_unknown(stream: &Stream, head: &[u8], found: &HeaderSpan) -> bool {
    // An IPv6 header's last extension header announces its content.
    let Some(last) = found.extensions(head).last().unwrap_or(Some(*found)) else { return true };
    let Some(name) = last.protocol.selector() else { return true };
    let Some(value) = last.protocol.field(name).and_then(|field| last.read(head, field)) else { return true };
    let number = value as u16;
    let is_encapsulation = match found.protocol {
        Protocol::Eth | Protocol::Vlan => ETHER_TYPES.contains(&number) || is_asked_for(stream, "tpid", value),
        Protocol::Gre | Protocol::Geneve => ETHER_TYPES.contains(&number) || TUNNEL_TYPES.contains(&number),
        Protocol::Ipv4 | Protocol::Ipv6 => IP_PROTOCOLS.contains(&number),
        _ => true,
    };
    is_encapsulation || is_asked_for(stream, name, value)
}

/// Returns whether a frame's first header after its VLAN tags is one of those that the dissector does not read.
#[inline]
pub(in crate::analyser) fn is_in_unknown_encapsulation(frame: &[u8]) -> bool {
    const IPV4: [u8; 2] = [0x08, 0x00];
    if frame.get(12..14) == Some(&IPV4) {
        return false;
    }
    let tags = dissect::headers(frame).take_while(|it| matches!(it.protocol, Protocol::Eth | Protocol::Vlan));
    let ether_type = tags.last().and_then(|last| frame[..last.end()].last_chunk().copied());
    ether_type.is_some_and(|bytes| ETHER_TYPES.contains(&u16::from_be_bytes(bytes)))
}
