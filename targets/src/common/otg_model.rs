//! Where the fields of OTG's headers lie on the wire. Export and import both read this.

use trafspec_wire::{FieldKind, Protocol};

/// What a tester sends in a field that a config leaves out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unset {
    Value(u128),
    /// The tester chooses.
    Auto,
    /// The model has no `auto` for it, and a default that no frame could use.
    Implied,
    Checksum,
}

#[derive(Clone, Copy)]
pub(crate) struct Member {
    /// Keys from the header's object down, joined by dots. Each but the last names an object.
    pub path: &'static str,
    /// In bits from the header's start.
    pub offset: usize,
    pub width: u32,
    pub unset: Unset,
}

macro_rules! members {
    ($($path:literal $offset:literal $width:literal $unset:expr),*) => {
        &[$(Member { path: $path, offset: $offset, width: $width, unset: $unset }),*]
    };
}

/// The header's `choice` and its fields. `pause` and `pfc` are the part of OTG's header that follows Ethernet's.
#[rustfmt::skip]
pub(crate) fn header(protocol: Protocol) -> Option<(&'static str, &'static [Member])> {
    use Unset::{Auto, Checksum, Implied, Value};
    const ZERO: Unset = Value(0);
    Some(match protocol {
        Protocol::Eth => ("ethernet", members!["dst" 0 48 Auto, "src" 48 48 ZERO, "ether_type" 96 16 Auto]),
        Protocol::Vlan => ("vlan", members!["priority" 0 3 ZERO, "cfi" 3 1 ZERO, "id" 4 12 ZERO, "tpid" 16 16 Implied]),
        Protocol::Mpls => ("mpls", members![
            "label" 0 20 Auto, "traffic_class" 20 3 ZERO, "bottom_of_stack" 23 1 Auto, "time_to_live" 24 8 Value(64)]),
        Protocol::Ipv4 => ("ipv4", members![
            "version" 0 4 Value(4), "header_length" 4 4 Value(5), "priority.dscp.phb" 8 6 ZERO,
            "priority.dscp.ecn" 14 2 ZERO, "total_length" 16 16 Auto, "identification" 32 16 ZERO, "reserved" 48 1 ZERO,
            "dont_fragment" 49 1 ZERO, "more_fragments" 50 1 ZERO, "fragment_offset" 51 13 ZERO,
            "time_to_live" 64 8 Value(64), "protocol" 72 8 Auto, "header_checksum" 80 16 Checksum, "src" 96 32 ZERO,
            "dst" 128 32 ZERO]),
        Protocol::Ipv6 => ("ipv6", members![
            "version" 0 4 Value(6), "traffic_class" 4 8 ZERO, "flow_label" 12 20 ZERO, "payload_length" 32 16 Auto,
            "next_header" 48 8 Auto, "hop_limit" 56 8 Value(64), "src" 64 128 ZERO, "dst" 192 128 ZERO]),
        Protocol::Udp => ("udp", members![
            "src_port" 0 16 ZERO, "dst_port" 16 16 Implied, "length" 32 16 Implied, "checksum" 48 16 Checksum]),
        Protocol::Tcp => ("tcp", members![
            "src_port" 0 16 ZERO, "dst_port" 16 16 ZERO, "seq_num" 32 32 ZERO, "ack_num" 64 32 ZERO,
            "data_offset" 96 4 Implied, "ecn_ns" 103 1 ZERO, "ecn_cwr" 104 1 ZERO, "ecn_echo" 105 1 ZERO,
            "ctl_urg" 106 1 ZERO, "ctl_ack" 107 1 ZERO, "ctl_psh" 108 1 ZERO, "ctl_rst" 109 1 ZERO,
            "ctl_syn" 110 1 ZERO, "ctl_fin" 111 1 ZERO, "window" 112 16 ZERO, "checksum" 128 16 Checksum]),
        Protocol::Icmp => ("icmp", members![
            "echo.type" 0 8 Value(8), "echo.code" 8 8 ZERO, "echo.checksum" 16 16 Checksum,
            "echo.identifier" 32 16 ZERO, "echo.sequence_number" 48 16 ZERO]),
        Protocol::Icmpv6 => ("icmpv6", members![
            "echo.type" 0 8 Value(128), "echo.code" 8 8 ZERO, "echo.checksum" 16 16 Checksum,
            "echo.identifier" 32 16 ZERO, "echo.sequence_number" 48 16 ZERO]),
        Protocol::Arp => ("arp", members![
            "hardware_type" 0 16 Value(1), "protocol_type" 16 16 Value(0x0800), "hardware_length" 32 8 Value(6),
            "protocol_length" 40 8 Value(4), "operation" 48 16 Value(1), "sender_hardware_addr" 64 48 ZERO,
            "sender_protocol_addr" 112 32 ZERO, "target_hardware_addr" 144 48 ZERO,
            "target_protocol_addr" 192 32 ZERO]),
        Protocol::Vxlan => ("vxlan", members![
            "flags" 0 8 Value(8), "reserved0" 8 24 ZERO, "vni" 32 24 Auto, "reserved1" 56 8 ZERO]),
        Protocol::Gre => ("gre", members![
            "checksum_present" 0 1 ZERO, "reserved0" 1 12 ZERO, "version" 13 3 ZERO, "protocol" 16 16 Auto]),
        Protocol::Gtpu => ("gtpv1", members![
            "version" 0 3 Value(1), "protocol_type" 3 1 Value(1), "reserved" 4 1 ZERO, "e_flag" 5 1 ZERO,
            "s_flag" 6 1 ZERO, "pn_flag" 7 1 ZERO, "message_type" 8 8 Implied, "message_length" 16 16 Implied,
            "teid" 32 32 ZERO]),
        Protocol::Pause => ("ethernetpause", members!["control_op_code" 0 16 Value(1), "time" 16 16 ZERO]),
        Protocol::Pfc => ("pfcpause", members![
            "control_op_code" 0 16 Value(0x0101), "class_enable_vector" 16 16 ZERO, "pause_class_0" 32 16 ZERO,
            "pause_class_1" 48 16 ZERO, "pause_class_2" 64 16 ZERO, "pause_class_3" 80 16 ZERO,
            "pause_class_4" 96 16 ZERO, "pause_class_5" 112 16 ZERO, "pause_class_6" 128 16 ZERO,
            "pause_class_7" 144 16 ZERO]),
        _ => return None,
    })
}

impl Member {
    /// The name of our field that starts where this one does.
    pub fn field(&self, protocol: Protocol) -> Option<&'static str> {
        protocol.fields().iter().find(|field| field.offset == self.offset as i32).map(|field| field.name)
    }

    /// OTG writes addresses as text, and all else as numbers.
    pub fn address_kind(&self, protocol: Protocol) -> Option<FieldKind> {
        let kind = protocol.field(self.field(protocol)?)?.kind;
        matches!(kind, FieldKind::Mac | FieldKind::Ipv4 | FieldKind::Ipv6).then_some(kind)
    }
}

/// `layer1.speed`, in Mbps.
#[rustfmt::skip]
pub(crate) const SPEEDS: [(&str, u64); 13] = [
    ("speed_10_fd_mbps", 10), ("speed_10_hd_mbps", 10), ("speed_100_fd_mbps", 100), ("speed_100_hd_mbps", 100),
    ("speed_1_gbps", 1_000), ("speed_10_gbps", 10_000), ("speed_25_gbps", 25_000), ("speed_40_gbps", 40_000),
    ("speed_50_gbps", 50_000), ("speed_100_gbps", 100_000), ("speed_200_gbps", 200_000), ("speed_400_gbps", 400_000),
    ("speed_800_gbps", 800_000),
];

/// The bytes between frames at line rate, which OTG counts as part of the gap between bursts.
pub(crate) const LEAST_GAP: u32 = 12;
