//! The table of headers, with one entry for each protocol.

pub(crate) mod layout;
pub mod membership;

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::layout::{Arguments, GRE_CHECKSUM, GRE_KEY, GRE_SEQUENCE, Holder};
use self::membership::MessagePart::{Group, Record, Source, Timers};
use crate::{MacAddr, OptionFormat};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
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
    HopByHop,
    DestOptions,
    Ipv6Fragment,
    Srh,
    Igmp,
    Mld,
    Esp,
    Sctp,
    Bth,
    Pppoe,
    Snap,
    ControlWord,
    VxlanGpe,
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
    /// Bits from the start of `holder`. Negative only for `vlan.tpid` and `snap.length`, each of which is the type
    /// field of the header before.
    pub offset: i32,
    pub width: u32,
    pub kind: FieldKind,
    pub holder: Holder,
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

struct Entry {
    name: &'static str,
    /// The header with nothing set: versions, fixed lengths and defaults.
    blank: &'static [u8],
    /// Every such header has these.
    fields: &'static [FieldLayout],
    /// A header has these only if its arguments ask for them.
    optional: &'static [FieldLayout],
    /// The field that says what comes next.
    selector: Option<&'static str>,
    /// How many bytes from the header's start its `length` field leaves out, if it has one.
    length_excludes: Option<usize>,
    options: Option<OptionFormat>,
    /// Adds to the blank header the parts that its arguments ask for, other than options.
    extend: Option<fn(&mut Vec<u8>, &dyn Arguments)>,
}

const PLAIN: Entry = Entry {
    name: "",
    blank: &[],
    fields: &[],
    optional: &[],
    selector: None,
    length_excludes: None,
    options: None,
    extend: None,
};

/// Each field is its name, offset, width and kind, and then its holder if it is optional.
macro_rules! fields {
    ($($name:literal $offset:literal $width:literal $kind:ident $(in $holder:expr)?),*) => {
        &[$(FieldLayout {
            name: $name,
            offset: $offset,
            width: $width,
            kind: FieldKind::$kind,
            holder: [$($holder,)? Holder::Header][0],
        }),*]
    };
}

/// An entry is a name, a length, the bytes that are not 0, the fields, and after a `;` any other members of [`Entry`].
macro_rules! entry {
    ($name:literal, $length:literal, [$($at:literal => $byte:literal),*],
     $($field:literal $offset:literal $width:literal $kind:ident),* $(; $($member:ident: $value:expr),*)?) => {
        &const {
            Entry {
                name: $name,
                blank: &const {
                    #[allow(unused_mut)]
                    let mut blank = [0; $length];
                    $(blank[$at] = $byte;)*
                    blank
                },
                fields: fields![$($field $offset $width $kind),*],
                $($($member: $value,)*)?
                ..PLAIN
            }
        }
    };
}

macro_rules! segments {
    ($($number:literal)*) => {
        &[$(FieldLayout {
            name: concat!("segment", $number),
            offset: 0,
            width: 128,
            kind: FieldKind::Ipv6,
            holder: Holder::Segment($number),
        }),*]
    };
}

const IPV4_OPTION: Holder = Holder::Option(OptionFormat::Ipv4);
const IPV6_OPTION: Holder = Holder::Option(OptionFormat::Ipv6);
const TCP_OPTION: Holder = Holder::Option(OptionFormat::Tcp);

/// What selects each protocol inside another: EtherType, IP protocol and UDP port.
#[rustfmt::skip]
const ETHER_TYPES: [(Protocol, u16); 9] = [
    (Protocol::Ipv4, 0x0800), (Protocol::Ipv6, 0x86dd), (Protocol::Vlan, 0x8100), (Protocol::Mpls, 0x8847),
    (Protocol::Arp, 0x0806), (Protocol::Eth, 0x6558), (Protocol::Pause, 0x8808), (Protocol::Pfc, 0x8808),
    (Protocol::Pppoe, 0x8864),
];
#[rustfmt::skip]
const IP_PROTOCOLS: [(Protocol, u16); 13] = [
    (Protocol::Udp, 17), (Protocol::Tcp, 6), (Protocol::Icmp, 1), (Protocol::Icmpv6, 58), (Protocol::Gre, 47),
    (Protocol::Ipv4, 4), (Protocol::Ipv6, 41), (Protocol::Mpls, 137), (Protocol::Eth, 143),
    (Protocol::Igmp, 2), (Protocol::Mld, 58), (Protocol::Esp, 50), (Protocol::Sctp, 132),
];
const IPV6_EXTENSIONS: [(Protocol, u16); 4] =
    [(Protocol::HopByHop, 0), (Protocol::Srh, 43), (Protocol::Ipv6Fragment, 44), (Protocol::DestOptions, 60)];
#[rustfmt::skip]
const UDP_PORTS: [(Protocol, u16); 7] = [
    (Protocol::Vxlan, 4789), (Protocol::Geneve, 6081), (Protocol::Gtpu, 2152), (Protocol::Gre, 4754),
    (Protocol::Mpls, 6635), (Protocol::Bth, 4791), (Protocol::VxlanGpe, 4790),
];
const PPP_PROTOCOLS: [(Protocol, u16); 3] =
    [(Protocol::Ipv4, 0x0021), (Protocol::Ipv6, 0x0057), (Protocol::Mpls, 0x0281)];
const GPE_PROTOCOLS: [(Protocol, u16); 4] =
    [(Protocol::Ipv4, 1), (Protocol::Ipv6, 2), (Protocol::Eth, 3), (Protocol::Mpls, 5)];
/// Numbers set aside for experiments (IEEE 802, RFC 3692): they announce content that has no number of its own.
const EXPERIMENTAL_ETHER_TYPE: u16 = 0x88b5;
const EXPERIMENTAL_IP_PROTOCOL: u16 = 253;
const EXPERIMENTAL_GPE_PROTOCOL: u16 = 0x7e;
/// PPP has no such number, so unknown content goes as its padding protocol.
const PPP_PADDING: u16 = 1;

impl Protocol {
    #[rustfmt::skip]
    pub const ALL: [Self; 29] = [
        Self::Eth, Self::Vlan, Self::Mpls, Self::Ipv4, Self::Ipv6, Self::Udp, Self::Tcp, Self::Icmp, Self::Icmpv6,
        Self::Arp, Self::Vxlan, Self::Geneve, Self::Gre, Self::Gtpu, Self::Pause, Self::Pfc, Self::HopByHop,
        Self::DestOptions, Self::Ipv6Fragment, Self::Srh,
        Self::Igmp, Self::Mld, Self::Esp, Self::Sctp, Self::Bth,
        Self::Pppoe, Self::Snap, Self::ControlWord, Self::VxlanGpe,
    ];

    #[rustfmt::skip]
    fn entry(self) -> &'static Entry {
        match self {
            Self::Eth => entry!("eth", 14, [], "dst" 0 48 Mac, "src" 48 48 Mac, "type" 96 16 EtherType;
                selector: Some("type")),
            Self::Vlan => entry!("vlan", 4, [],
                "tpid" -16 16 EtherType, "pcp" 0 3 Number, "dei" 3 1 Flag, "id" 4 12 Number, "type" 16 16 EtherType;
                selector: Some("type")),
            Self::Mpls => entry!("mpls", 4, [3 => 64],
                "label" 0 20 Number, "tc" 20 3 Number, "bos" 23 1 Flag, "ttl" 24 8 Number;
                selector: Some("bos")),
            Self::Ipv4 => entry!("ipv4", 20, [0 => 0x45, 8 => 64],
                "dscp" 8 6 Dscp, "ecn" 14 2 Number, "length" 16 16 Number, "id" 32 16 Number, "df" 49 1 Flag,
                "mf" 50 1 Flag, "offset" 51 13 Number, "ttl" 64 8 Number, "proto" 72 8 Number,
                "checksum" 80 16 Checksum, "src" 96 32 Ipv4, "dst" 128 32 Ipv4;
                selector: Some("proto"), length_excludes: Some(0), options: Some(OptionFormat::Ipv4),
                optional: fields!["router_alert" 16 16 Number in IPV4_OPTION]),
            Self::Ipv6 => entry!("ipv6", 40, [0 => 0x60, 7 => 64],
                "dscp" 4 6 Dscp, "ecn" 10 2 Number, "flow_label" 12 20 Number, "length" 32 16 Number,
                "next_header" 48 8 Number, "hop_limit" 56 8 Number, "src" 64 128 Ipv6, "dst" 192 128 Ipv6;
                selector: Some("next_header"), length_excludes: Some(40)),
            Self::Udp => entry!("udp", 8, [],
                "src" 0 16 Number, "dst" 16 16 Number, "length" 32 16 Number, "checksum" 48 16 Checksum;
                selector: Some("dst"), length_excludes: Some(0)),
            Self::Tcp => entry!("tcp", 20, [12 => 0x50, 14 => 0xff, 15 => 0xff],
                "src" 0 16 Number, "dst" 16 16 Number, "seq" 32 32 Number, "ack" 64 32 Number,
                "flags" 104 8 TcpFlags, "window" 112 16 Number, "checksum" 128 16 Checksum;
                options: Some(OptionFormat::Tcp),
                optional: fields!["mss" 16 16 Number in TCP_OPTION, "ts_value" 16 32 Number in TCP_OPTION,
                    "ts_echo" 48 32 Number in TCP_OPTION, "window_scale" 16 8 Number in TCP_OPTION]),
            Self::Icmp => entry!("icmp", 8, [],
                "type" 0 8 Number, "code" 8 8 Number, "checksum" 16 16 Checksum, "id" 32 16 Number, "seq" 48 16 Number),
            Self::Icmpv6 => entry!("icmpv6", 8, [],
                "type" 0 8 Number, "code" 8 8 Number, "checksum" 16 16 Checksum, "id" 32 16 Number, "seq" 48 16 Number),
            Self::Arp => entry!("arp", 28, [1 => 1, 2 => 8, 4 => 6, 5 => 4],
                "op" 48 16 Number, "sender_mac" 64 48 Mac, "sender_ip" 112 32 Ipv4, "target_mac" 144 48 Mac,
                "target_ip" 192 32 Ipv4),
            Self::Vxlan => entry!("vxlan", 8, [0 => 0x08], "vni" 32 24 Number),
            Self::Geneve => entry!("geneve", 8, [], "type" 16 16 EtherType, "vni" 32 24 Number;
                selector: Some("type")),
            Self::Gre => entry!("gre", 4, [], "type" 16 16 EtherType;
                selector: Some("type"), extend: Some(layout::extend_gre),
                optional: fields!["checksum" 0 16 Checksum in Holder::GreWord(GRE_CHECKSUM),
                    "key" 0 32 Number in Holder::GreWord(GRE_KEY), "seq" 0 32 Number in Holder::GreWord(GRE_SEQUENCE)]),
            Self::Gtpu => entry!("gtpu", 8, [0 => 0x30, 1 => 0xff], "length" 16 16 Number, "teid" 32 32 Number;
                length_excludes: Some(8), extend: Some(layout::extend_gtpu),
                optional: fields!["seq" 0 16 Number in Holder::GtpuSequence,
                    "pdu_type" 8 4 Number in Holder::PduSession, "qfi" 18 6 Number in Holder::PduSession]),
            Self::Pause => entry!("pause", 4, [1 => 1], "quanta" 16 16 Number),
            // A spec gives `quanta` as a list of eight. Unset, `enable` names the priorities whose quanta are not 0.
            Self::Pfc => entry!("pfc", 20, [0 => 1, 1 => 1],
                "enable" 24 8 Number, "quanta0" 32 16 Number, "quanta1" 48 16 Number, "quanta2" 64 16 Number,
                "quanta3" 80 16 Number, "quanta4" 96 16 Number, "quanta5" 112 16 Number, "quanta6" 128 16 Number,
                "quanta7" 144 16 Number),
            Self::HopByHop => entry!("hop_by_hop", 8, [], "next_header" 0 8 Number;
                selector: Some("next_header"), options: Some(OptionFormat::Ipv6),
                optional: fields!["router_alert" 16 16 Number in IPV6_OPTION]),
            Self::DestOptions => entry!("dest_options", 8, [], "next_header" 0 8 Number;
                selector: Some("next_header"), options: Some(OptionFormat::Ipv6),
                optional: fields!["router_alert" 16 16 Number in IPV6_OPTION]),
            Self::Ipv6Fragment => entry!("ipv6_fragment", 8, [],
                "next_header" 0 8 Number, "offset" 16 13 Number, "mf" 31 1 Flag, "id" 32 32 Number;
                selector: Some("next_header")),
            // A spec gives the segments as one list.
            Self::Srh => entry!("srh", 8, [2 => 4],
                "next_header" 0 8 Number, "left" 24 8 Number, "last_entry" 32 8 Number, "flags" 40 8 Number,
                "tag" 48 16 Number;
                selector: Some("next_header"), extend: Some(layout::extend_srh),
                optional: segments!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31)),
            Self::Igmp => entry!("igmp", 8, [0 => 0x16], "type" 0 8 Number, "max_response" 8 8 Number, "checksum" 16 16 Checksum;
                extend: Some(membership::extend_igmp),
                optional: fields!["group" 0 32 Ipv4 in Holder::Igmp(Group), "source" 0 32 Ipv4 in Holder::Igmp(Source),
                    "record_type" 0 8 Number in Holder::Igmp(Record), "robustness" 5 3 Number in Holder::Igmp(Timers),
                    "interval" 8 8 Number in Holder::Igmp(Timers)]),
            Self::Mld => entry!("mld", 24, [0 => 131], "type" 0 8 Number, "checksum" 16 16 Checksum, "max_response" 32 16 Number;
                extend: Some(membership::extend_mld),
                optional: fields!["group" 0 128 Ipv6 in Holder::Mld(Group), "source" 0 128 Ipv6 in Holder::Mld(Source),
                    "record_type" 0 8 Number in Holder::Mld(Record), "robustness" 5 3 Number in Holder::Mld(Timers),
                    "interval" 8 8 Number in Holder::Mld(Timers)]),
            // RFC 4303 reserves the SPIs below 256, and numbers packets from 1.
            Self::Esp => entry!("esp", 8, [2 => 1, 7 => 1], "spi" 0 32 Number, "seq" 32 32 Number),
            // The common header is followed by the header of a DATA chunk that holds a whole message.
            Self::Sctp => entry!("sctp", 28, [7 => 1, 13 => 3],
                "src" 0 16 Number, "dst" 16 16 Number, "tag" 32 32 Number, "crc" 64 32 Checksum;
                length_excludes: Some(12),
                optional: fields!["length" 112 16 Number in Holder::SctpData, "tsn" 128 32 Number in Holder::SctpData,
                    "stream_id" 160 16 Number in Holder::SctpData, "seq" 176 16 Number in Holder::SctpData,
                    "ppid" 192 32 Number in Holder::SctpData]),
            // Opcode 4 is a whole message on a reliable connection. Queue pairs 0 and 1 are for management.
            Self::Bth => entry!("bth", 12, [0 => 4, 2 => 0xff, 3 => 0xff, 7 => 2],
                "opcode" 0 8 Number, "solicited" 8 1 Flag, "migrated" 9 1 Flag, "pkey" 16 16 Number, "fecn" 32 1 Flag,
                "becn" 33 1 Flag, "qp" 40 24 Number, "ack_request" 64 1 Flag, "psn" 72 24 Number),
            // The header of a session's data (RFC 2516), and the PPP protocol that follows it.
            Self::Pppoe => entry!("pppoe", 8, [0 => 0x11],
                "session" 16 16 Number, "length" 32 16 Number, "protocol" 48 16 EtherType;
                selector: Some("protocol"), length_excludes: Some(6)),
            // LLC and SNAP together (RFC 1042). They make the type before them the length of an IEEE 802.3 frame.
            Self::Snap => entry!("snap", 8, [0 => 0xaa, 1 => 0xaa, 2 => 3],
                "length" -16 16 Number, "oui" 24 24 Number, "type" 48 16 EtherType;
                selector: Some("type"), length_excludes: Some(0)),
            // That of an Ethernet pseudowire, whose length is always 0 (RFC 4448).
            Self::ControlWord => entry!("control_word", 4, [], "seq" 16 16 Number),
            Self::VxlanGpe => entry!("vxlan_gpe", 8, [0 => 0x0c], "next_protocol" 24 8 Number, "vni" 32 24 Number;
                selector: Some("next_protocol")),
        }
    }

    pub fn name(self) -> &'static str {
        self.entry().name
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|protocol| protocol.name() == name)
    }

    /// The header with nothing set, nothing computed and no optional part. See also [`Self::blank_for`].
    pub fn blank(self) -> &'static [u8] {
        self.entry().blank
    }

    /// The fields that every such header has, in wire order.
    pub fn fields(self) -> &'static [FieldLayout] {
        self.entry().fields
    }

    /// The fields that only some such headers have. Only [`FieldLayout::locate`] can say where one lies.
    pub fn optional_fields(self) -> &'static [FieldLayout] {
        self.entry().optional
    }

    pub fn all_fields(self) -> impl Iterator<Item = &'static FieldLayout> {
        self.fields().iter().chain(self.optional_fields())
    }

    /// The field may be an optional one.
    pub fn field(self, name: &str) -> Option<&'static FieldLayout> {
        self.all_fields().find(|field| field.name == name)
    }

    /// The format of the header's `options`, if it takes any.
    pub fn option_format(self) -> Option<OptionFormat> {
        self.entry().options
    }

    pub fn is_ipv6_extension(self) -> bool {
        IPV6_EXTENSIONS.iter().any(|&(protocol, _)| protocol == self)
    }

    /// The extension header that this number announces, behind an IPv6 header or another extension header.
    pub fn ipv6_extension(number: u16) -> Option<Self> {
        IPV6_EXTENSIONS.iter().find(|&&(_, known)| known == number).map(|&(protocol, _)| protocol)
    }

    /// Whether it is IGMP or MLD, whose messages have no payload.
    pub fn is_membership(self) -> bool {
        matches!(self, Self::Igmp | Self::Mld)
    }

    /// The protocol that a dissector finds in its place. MLD's messages are some of ICMPv6's.
    pub fn dissected_as(self) -> Self {
        if self == Self::Mld { Self::Icmpv6 } else { self }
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
        self.entry().length_excludes
    }

    /// The field that says what comes next.
    pub fn selector(self) -> Option<&'static str> {
        self.entry().selector
    }

    fn numbering(self) -> &'static [(Self, u16)] {
        match self {
            Self::Eth | Self::Vlan | Self::Geneve | Self::Gre | Self::Snap => &ETHER_TYPES,
            Self::Ipv4 | Self::Ipv6 | Self::HopByHop | Self::DestOptions | Self::Ipv6Fragment | Self::Srh => {
                &IP_PROTOCOLS
            }
            Self::Udp => &UDP_PORTS,
            Self::Pppoe => &PPP_PROTOCOLS,
            Self::VxlanGpe => &GPE_PROTOCOLS,
            _ => &[],
        }
    }

    /// The value of [`Self::selector`] when `next` follows; `None` stands for anything that is not a known header.
    pub fn selector_for(self, next: Option<Self>) -> u16 {
        let is_of_ipv6 = self == Self::Ipv6 || self.is_ipv6_extension();
        let extensions: &[_] = if is_of_ipv6 { &IPV6_EXTENSIONS } else { &[] };
        let known = self.numbering().iter().chain(extensions).find(|(protocol, _)| Some(*protocol) == next);
        known.map(|&(_, number)| number).unwrap_or(match self {
            Self::Mpls => u16::from(next != Some(Self::Mpls)),
            _ if self == Self::Ipv4 || is_of_ipv6 => EXPERIMENTAL_IP_PROTOCOL,
            Self::Udp => 0,
            Self::Pppoe => PPP_PADDING,
            Self::VxlanGpe => EXPERIMENTAL_GPE_PROTOCOL,
            // These bytes are then `snap.length`.
            _ if next == Some(Self::Snap) => 0,
            _ => EXPERIMENTAL_ETHER_TYPE,
        })
    }

    /// The protocol that this value of [`Self::selector`] announces, unless that is an IPv6 extension header.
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
