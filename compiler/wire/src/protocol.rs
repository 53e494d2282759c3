//! One layout table for each protocol.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::MacAddr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Eth,
    Vlan,
    Mpls,
    Ipv4,
    Ipv6,
    Udp,
    Tcp,
    Icmp,
    Icmpv6,
    Arp,
    Vxlan,
    Geneve,
    Gre,
    Gtpu,
    Pause,
    Pfc,
}

/// What a field holds, which decides what a spec may put there and how it is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldKind {
    Number,
    /// One bit: `true`, `false`, 0 or 1.
    Flag,
    Mac,
    Ipv4,
    Ipv6,
    Dscp,
    TcpFlags,
    EtherType,
    Checksum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldLayout {
    pub name: &'static str,
    /// Bits from the header's start. Negative only for `vlan.tpid`, which is the type field of the header before.
    pub offset: i32,
    pub width: u32,
    pub kind: FieldKind,
}

#[rustfmt::skip]
pub const DSCP_NAMES: [(&str, u8); 22] = [
    ("be", 0), ("ef", 46),
    ("cs0", 0), ("cs1", 8), ("cs2", 16), ("cs3", 24), ("cs4", 32), ("cs5", 40), ("cs6", 48), ("cs7", 56),
    ("af11", 10), ("af12", 12), ("af13", 14), ("af21", 18), ("af22", 20), ("af23", 22),
    ("af31", 26), ("af32", 28), ("af33", 30), ("af41", 34), ("af42", 36), ("af43", 38),
];

pub mod tcp_flags {
    pub const FIN: u8 = 1;
    pub const SYN: u8 = 2;
    pub const RST: u8 = 4;
    pub const ACK: u8 = 16;
}

pub const TCP_FLAGS: [(&str, u8); 8] =
    [("fin", 1), ("syn", 2), ("rst", 4), ("psh", 8), ("ack", 16), ("urg", 32), ("ece", 64), ("cwr", 128)];

struct Layout {
    name: &'static str,
    /// The header with nothing set: versions, fixed lengths and defaults.
    blank: &'static [u8],
    fields: &'static [FieldLayout],
}

macro_rules! layout {
    ($name:literal, $length:literal, [$($at:literal => $byte:literal),*],
     $($field:literal $offset:literal $width:literal $kind:ident),*) => {
        &Layout {
            name: $name,
            blank: &const {
                #[allow(unused_mut)]
                let mut blank = [0; $length];
                $(blank[$at] = $byte;)*
                blank
            },
            fields: &[$(FieldLayout { name: $field, offset: $offset, width: $width, kind: FieldKind::$kind }),*],
        }
    };
}

/// What selects each protocol inside another: EtherType, IP protocol and UDP port.
#[rustfmt::skip]
const ETHER_TYPES: [(Protocol, u16); 8] = [
    (Protocol::Ipv4, 0x0800), (Protocol::Ipv6, 0x86dd), (Protocol::Vlan, 0x8100), (Protocol::Mpls, 0x8847),
    (Protocol::Arp, 0x0806), (Protocol::Eth, 0x6558), (Protocol::Pause, 0x8808), (Protocol::Pfc, 0x8808),
];
#[rustfmt::skip]
const IP_PROTOCOLS: [(Protocol, u16); 9] = [
    (Protocol::Udp, 17), (Protocol::Tcp, 6), (Protocol::Icmp, 1), (Protocol::Icmpv6, 58), (Protocol::Gre, 47),
    (Protocol::Ipv4, 4), (Protocol::Ipv6, 41), (Protocol::Mpls, 137), (Protocol::Eth, 143),
];
#[rustfmt::skip]
const UDP_PORTS: [(Protocol, u16); 5] = [
    (Protocol::Vxlan, 4789), (Protocol::Geneve, 6081), (Protocol::Gtpu, 2152), (Protocol::Gre, 4754),
    (Protocol::Mpls, 6635),
];
/// Numbers set aside for experiments (IEEE 802, RFC 3692): they announce content that has no number of its own.
const EXPERIMENTAL_ETHER_TYPE: u16 = 0x88b5;
const EXPERIMENTAL_IP_PROTOCOL: u16 = 253;

impl Protocol {
    #[rustfmt::skip]
    pub const ALL: [Self; 16] = [
        Self::Eth, Self::Vlan, Self::Mpls, Self::Ipv4, Self::Ipv6, Self::Udp, Self::Tcp, Self::Icmp, Self::Icmpv6,
        Self::Arp, Self::Vxlan, Self::Geneve, Self::Gre, Self::Gtpu, Self::Pause, Self::Pfc,
    ];

    #[rustfmt::skip]
    fn layout(self) -> &'static Layout {
        match self {
            Self::Eth => layout!("eth", 14, [], "dst" 0 48 Mac, "src" 48 48 Mac, "type" 96 16 EtherType),
            Self::Vlan => layout!("vlan", 4, [],
                "tpid" -16 16 EtherType, "pcp" 0 3 Number, "dei" 3 1 Flag, "id" 4 12 Number, "type" 16 16 EtherType),
            Self::Mpls => layout!("mpls", 4, [3 => 64],
                "label" 0 20 Number, "tc" 20 3 Number, "bos" 23 1 Flag, "ttl" 24 8 Number),
            Self::Ipv4 => layout!("ipv4", 20, [0 => 0x45, 8 => 64],
                "dscp" 8 6 Dscp, "ecn" 14 2 Number, "length" 16 16 Number, "id" 32 16 Number, "df" 49 1 Flag,
                "mf" 50 1 Flag, "offset" 51 13 Number, "ttl" 64 8 Number, "proto" 72 8 Number,
                "checksum" 80 16 Checksum, "src" 96 32 Ipv4, "dst" 128 32 Ipv4),
            Self::Ipv6 => layout!("ipv6", 40, [0 => 0x60, 7 => 64],
                "dscp" 4 6 Dscp, "ecn" 10 2 Number, "flow_label" 12 20 Number, "length" 32 16 Number,
                "next_header" 48 8 Number, "hop_limit" 56 8 Number, "src" 64 128 Ipv6, "dst" 192 128 Ipv6),
            Self::Udp => layout!("udp", 8, [],
                "src" 0 16 Number, "dst" 16 16 Number, "length" 32 16 Number, "checksum" 48 16 Checksum),
            Self::Tcp => layout!("tcp", 20, [12 => 0x50, 14 => 0xff, 15 => 0xff],
                "src" 0 16 Number, "dst" 16 16 Number, "seq" 32 32 Number, "ack" 64 32 Number,
                "flags" 104 8 TcpFlags, "window" 112 16 Number, "checksum" 128 16 Checksum),
            Self::Icmp => layout!("icmp", 8, [],
                "type" 0 8 Number, "code" 8 8 Number, "checksum" 16 16 Checksum, "id" 32 16 Number, "seq" 48 16 Number),
            Self::Icmpv6 => layout!("icmpv6", 8, [],
                "type" 0 8 Number, "code" 8 8 Number, "checksum" 16 16 Checksum, "id" 32 16 Number, "seq" 48 16 Number),
            Self::Arp => layout!("arp", 28, [1 => 1, 2 => 8, 4 => 6, 5 => 4],
                "op" 48 16 Number, "sender_mac" 64 48 Mac, "sender_ip" 112 32 Ipv4, "target_mac" 144 48 Mac,
                "target_ip" 192 32 Ipv4),
            Self::Vxlan => layout!("vxlan", 8, [0 => 0x08], "vni" 32 24 Number),
            Self::Geneve => layout!("geneve", 8, [], "type" 16 16 EtherType, "vni" 32 24 Number),
            // The key is optional: see `Protocol::GRE_WITH_KEY`.
            Self::Gre => layout!("gre", 4, [], "type" 16 16 EtherType, "key" 32 32 Number),
            Self::Gtpu => layout!("gtpu", 8, [0 => 0x30, 1 => 0xff], "length" 16 16 Number, "teid" 32 32 Number),
            Self::Pause => layout!("pause", 4, [1 => 1], "quanta" 16 16 Number),
            // A spec gives `quanta` as a list of eight. Unset, `enable` names the priorities whose quanta are not 0.
            Self::Pfc => layout!("pfc", 20, [0 => 1, 1 => 1],
                "enable" 24 8 Number, "quanta0" 32 16 Number, "quanta1" 48 16 Number, "quanta2" 64 16 Number,
                "quanta3" 80 16 Number, "quanta4" 96 16 Number, "quanta5" 112 16 Number, "quanta6" 128 16 Number,
                "quanta7" 144 16 Number),
        }
    }

    /// The blank GRE header of a spec that sets `key` (RFC 2890).
    pub const GRE_WITH_KEY: [u8; 8] = [0x20, 0, 0, 0, 0, 0, 0, 0];

    pub fn name(self) -> &'static str {
        self.layout().name
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|protocol| protocol.name() == name)
    }

    /// The header with nothing set and nothing computed.
    pub fn blank(self) -> &'static [u8] {
        self.layout().blank
    }

    /// The fields in wire order.
    pub fn fields(self) -> &'static [FieldLayout] {
        self.layout().fields
    }

    pub fn field(self, name: &str) -> Option<&'static FieldLayout> {
        self.fields().iter().find(|field| field.name == name)
    }

    pub fn is_ip(self) -> bool {
        matches!(self, Self::Ipv4 | Self::Ipv6)
    }

    /// Where an IP header keeps its source and destination; empty for other headers.
    pub fn addresses(self) -> Range<usize> {
        match self {
            Self::Ipv4 => 12..20,
            Self::Ipv6 => 8..40,
            _ => 0..0,
        }
    }

    /// How many bytes from the header's start its `length` field leaves out, if it has one.
    pub fn length_excludes(self) -> Option<usize> {
        match self {
            Self::Ipv4 | Self::Udp => Some(0),
            Self::Ipv6 | Self::Gtpu => Some(self.blank().len()),
            _ => None,
        }
    }

    /// The field that says what comes next.
    pub fn selector(self) -> Option<&'static str> {
        match self {
            Self::Eth | Self::Vlan | Self::Geneve | Self::Gre => Some("type"),
            Self::Ipv4 => Some("proto"),
            Self::Ipv6 => Some("next_header"),
            Self::Udp => Some("dst"),
            Self::Mpls => Some("bos"),
            _ => None,
        }
    }

    fn numbering(self) -> &'static [(Self, u16)] {
        match self {
            Self::Eth | Self::Vlan | Self::Geneve | Self::Gre => &ETHER_TYPES,
            Self::Ipv4 | Self::Ipv6 => &IP_PROTOCOLS,
            Self::Udp => &UDP_PORTS,
            _ => &[],
        }
    }

    /// The value of [`Self::selector`] when `next` follows; `None` stands for anything that is not a known header.
    pub fn selector_for(self, next: Option<Self>) -> u16 {
        let known = self.numbering().iter().find(|(protocol, _)| Some(*protocol) == next);
        known.map(|&(_, number)| number).unwrap_or(match self {
            Self::Mpls => u16::from(next != Some(Self::Mpls)),
            Self::Ipv4 | Self::Ipv6 => EXPERIMENTAL_IP_PROTOCOL,
            Self::Udp => 0,
            _ => EXPERIMENTAL_ETHER_TYPE,
        })
    }

    /// The protocol that this value of [`Self::selector`] announces.
    #[inline]
    pub fn next_protocol(self, number: u16) -> Option<Self> {
        let number = match (self, number) {
            (Self::Eth | Self::Vlan, 0x88a8 | 0x9100) => 0x8100,
            (Self::Eth | Self::Vlan, 0x8848) => 0x8847,
            _ => number,
        };
        self.numbering().iter().find(|&&(_, known)| known == number).map(|&(protocol, _)| protocol)
    }
}

impl FieldKind {
    /// A value as a spec would write it.
    pub fn show(self, value: u128) -> String {
        match self {
            Self::Number | Self::Flag => value.to_string(),
            Self::Mac => MacAddr::from_bits(value).to_string(),
            Self::Ipv4 => Ipv4Addr::from_bits(value as u32).to_string(),
            Self::Ipv6 => Ipv6Addr::from_bits(value).to_string(),
            Self::EtherType | Self::Checksum => format!("{value:#06x}"),
            Self::Dscp => DSCP_NAMES
                .iter()
                .find(|&&(_, code)| u128::from(code) == value)
                .map_or_else(|| value.to_string(), |(name, _)| (*name).to_owned()),
            Self::TcpFlags => {
                let set = TCP_FLAGS.iter().filter(|&&(_, bit)| value & u128::from(bit) != 0);
                format!("[{}]", set.map(|&(name, _)| name).collect::<Vec<_>>().join(", "))
            }
        }
    }
}
