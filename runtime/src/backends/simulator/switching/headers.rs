//! What a switch reads in a frame. It goes by the bytes, so a replayed frame or a `raw` header serves as well as any.

use std::net::IpAddr;

use trafspec_ir::frames::{FrameBuilder, ScheduledFrame};
use trafspec_ir::trial::{Stream, StreamId};
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::{MacAddr, Protocol, dissect};

/// IEEE 802.1Q table 8-1: no bridge forwards the 16 addresses that begin so.
const RESERVED_MACS: u128 = 0x0180_c200_0000;
const IGMP: u8 = 2;
const HOP_BY_HOP: u8 = 0;
const ICMPV6: u8 = 58;

pub(super) struct Headers {
    pub destination: MacAddr,
    pub source: MacAddr,
    /// The id of the outer tag, or 0.
    pub vlan: u16,
    pub content: Content,
}

pub(super) enum Content {
    /// The frame is for the switch itself, as pause frames and BPDUs are.
    LinkControl,
    /// An IGMP or MLD report or leave.
    Membership(Vec<MembershipChange>),
    /// Data for a group that hosts must join.
    Multicast(IpAddr),
    Other,
}

pub(super) struct MembershipChange {
    pub group: IpAddr,
    pub joins: bool,
}

/// Reads the frames of one stream.
pub(super) struct HeaderReader {
    builder: Box<FrameBuilder>,
    /// Whether all its frames have the same headers, so that only the first is built.
    is_constant: bool,
    latest: Option<Headers>,
}

impl HeaderReader {
    pub fn new(id: StreamId, stream: &Stream) -> Self {
        let is_constant = stream.replay.is_none() && stream.packet.generators().all(|it| it.constant().is_some());
        Self { builder: Box::new(FrameBuilder::new(id, stream)), is_constant, latest: None }
    }

    /// Returns `None` for a frame that is too short to have MACs.
    pub fn read(&mut self, frame: ScheduledFrame) -> Option<&Headers> {
        if !self.is_constant || self.latest.is_none() {
            self.latest = Headers::of(&self.builder.frame(frame.index, Stamp::new(TrialTag::default(), 0)));
        }
        self.latest.as_ref()
    }
}

impl Headers {
    fn of(frame: &[u8]) -> Option<Self> {
        let destination = MacAddr(bytes_at(frame, 0)?);
        let source = MacAddr(bytes_at(frame, 6)?);
        let mut vlan = None;
        let mut content = None;
        for header in dissect::headers(frame).skip(1) {
            if header.protocol == Protocol::Vlan {
                vlan = vlan.or(header.read(frame, header.protocol.field("id")?));
                continue;
            }
            let is_to_group = destination.0[0] & 1 == 1;
            content = match header.protocol {
                Protocol::Ipv4 if is_to_group => ipv4_content(&frame[header.start..]),
                Protocol::Ipv6 if is_to_group => ipv6_content(&frame[header.start..]),
                _ => None,
            };
            break;
        }
        if destination.to_bits() & !0xf == RESERVED_MACS {
            content = Some(Content::LinkControl);
        }
        Some(Self { destination, source, vlan: vlan.unwrap_or(0) as u16, content: content.unwrap_or(Content::Other) })
    }
}

fn bytes_at<const N: usize>(bytes: &[u8], start: usize) -> Option<[u8; N]> {
    bytes.get(start..)?.first_chunk().copied()
}

/// RFC 4541 2.1: queries, and data for 224.0.0.0/24, go to every port.
fn ipv4_content(packet: &[u8]) -> Option<Content> {
    if *packet.get(9)? == IGMP {
        let message = packet.get(usize::from(packet[0] & 0xf) * 4..)?;
        return match message.first()? {
            0x12 | 0x16 => one_change::<4>(message, 4, true),
            0x17 => one_change::<4>(message, 4, false),
            0x22 => group_records::<4>(message),
            _ => None,
        };
    }
    match bytes_at(packet, 16)? {
        [224, 0, 0, _] => None,
        group @ [224..=239, ..] => Some(Content::Multicast(group.into())),
        _ => None,
    }
}

/// RFC 4541 3: queries, and data for all nodes, go to every port.
fn ipv6_content(packet: &[u8]) -> Option<Content> {
    let mut next_header = *packet.get(6)?;
    let mut message = packet.get(40..)?;
    if next_header == HOP_BY_HOP {
        let [after, length] = bytes_at(message, 0)?;
        next_header = after;
        message = message.get(8 + 8 * usize::from(length)..)?;
    }
    if next_header == ICMPV6 {
        match message.first()? {
            130 => return None,
            131 => return one_change::<16>(message, 8, true),
            132 => return one_change::<16>(message, 8, false),
            143 => return group_records::<16>(message),
            _ => {}
        }
    }
    match bytes_at(packet, 24)? {
        [0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1] => None,
        group @ [0xff, ..] => Some(Content::Multicast(group.into())),
        _ => None,
    }
}

fn one_change<const N: usize>(message: &[u8], group_at: usize, joins: bool) -> Option<Content>
where
    IpAddr: From<[u8; N]>,
{
    let group = bytes_at::<N>(message, group_at)?.into();
    Some(Content::Membership(vec![MembershipChange { group, joins }]))
}

/// Reads a report of IGMPv3 or MLDv2 (RFC 3376 4.2, RFC 3810 5.2). To want any source is to want the whole group.
fn group_records<const N: usize>(message: &[u8]) -> Option<Content>
where
    IpAddr: From<[u8; N]>,
{
    let mut changes = Vec::new();
    let mut record = message.get(8..)?;
    for _ in 0..u16::from_be_bytes(bytes_at(message, 6)?) {
        let [kind, extra_words, high, low] = bytes_at(record, 0)?;
        let sources = usize::from(u16::from_be_bytes([high, low]));
        let joins = match kind {
            // These list the sources that are wanted, so an empty list is a leave.
            1 | 3 => Some(sources > 0),
            // These list the sources that are not.
            2 | 4 => Some(true),
            5 if sources > 0 => Some(true),
            _ => None,
        };
        let group = bytes_at::<N>(record, 4)?.into();
        changes.extend(joins.map(|joins| MembershipChange { group, joins }));
        record = record.get(4 + N + sources * N + 4 * usize::from(extra_words)..)?;
    }
    Some(Content::Membership(changes))
}
