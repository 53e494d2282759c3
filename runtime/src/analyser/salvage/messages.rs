//! Notes what foreign frames say about the trial's traffic: ICMP errors, TCP resets, unanswered ARP, and VLANs.
//!
//! Only the kinds of message are kept, each with a count and a few examples, so a flood takes no more memory.

use std::net::IpAddr;

use trafspec_ir::program::TrafficId;
use trafspec_ir::trial::StreamId;
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{MacAddr, Protocol};

use super::packet::{Packet, UnknownFrame};
use crate::analyser::identify::by_signature::signatures;
use crate::analyser::inspect::icmp_error::is_error_header;
use crate::analyser::{Analyser, Arrival, vlan_of};
use crate::results::{Rejection, RejectionKind};

/// Once this many kinds of rejection, or of question, have been heard, new kinds are left out.
pub(super) const MOST_KINDS: usize = 4096;
/// A message that fits more streams and flows than this says nothing about any one of them.
const MOST_SUSPECTS: usize = 16;
const ARP_REQUEST: [u8; 2] = [0, 1];
const NEIGHBOUR_SOLICITATION: u8 = 135;

/// Reads an IPv4 or an IPv6 address.
fn address(bytes: &[u8]) -> Option<IpAddr> {
    match <[u8; 4]>::try_from(bytes) {
        Ok(ipv4) => Some(ipv4.into()),
        Err(_) => <[u8; 16]>::try_from(bytes).ok().map(IpAddr::from),
    }
}

fn source_of<'a>(frame: &'a [u8], ip: &HeaderSpan) -> &'a [u8] {
    let addresses = &frame[ip.start..][ip.protocol.addresses()];
    &addresses[..addresses.len() / 2]
}

/// An ICMP or ICMPv6 error.
struct IcmpError<'a> {
    kind: RejectionKind,
    sender: IpAddr,
    mtu: Option<u32>,
    quoted: Packet<'a>,
}

impl<'a> IcmpError<'a> {
    fn read(frame: &'a [u8]) -> Option<Self> {
        let mut pairs = dissect::headers(frame).zip(dissect::headers(frame).skip(1));
        let (ip, icmp) = pairs.find(|(ip, icmp)| ip.protocol.is_ip() && is_error_header(frame, icmp))?;
        let &[kind, code, _, _, a, b, c, d] = frame[icmp.start..].first_chunk()?;
        let kind = RejectionKind::of_icmp(icmp.protocol, kind, code);
        let mtu = match kind {
            // A router from before RFC 1191 leaves the field 0.
            RejectionKind::Icmp { kind: 3, code: 4 } if [c, d] != [0, 0] => Some(u16::from_be_bytes([c, d]).into()),
            RejectionKind::Icmpv6 { kind: 2, .. } => Some(u32::from_be_bytes([a, b, c, d])),
            _ => None,
        };
        let quoted_ip = dissect::header(frame, icmp.end(), ip.protocol)?;
        Some(Self { kind, sender: address(source_of(frame, &ip))?, mtu, quoted: Packet::read(frame, &quoted_ip, true) })
    }
}

/// Returns the address that asks and the address that it asks for, if the frame is such a question.
fn read_question(frame: &[u8]) -> Option<[&[u8]; 2]> {
    let mut headers = dissect::headers(frame).skip(1).skip_while(|header| header.protocol == Protocol::Vlan);
    let first = headers.next()?;
    if first.protocol == Protocol::Arp {
        let arp = &frame[first.start..first.end()];
        return (arp[6..8] == ARP_REQUEST).then(|| [&arp[14..18], &arp[24..28]]);
    }
    let icmp = headers.next().filter(|icmp| icmp.protocol == Protocol::Icmpv6 && first.protocol == Protocol::Ipv6)?;
    let target = frame.get(icmp.end()..icmp.end() + 16)?;
    (frame[icmp.start] == NEIGHBOUR_SOLICITATION).then(|| [source_of(frame, &first), target])
}

impl Analyser<'_> {
    /// Notes a frame that is not counted as ours.
    pub(super) fn note_foreign(&mut self, arrival: Arrival<'_>, frame: &UnknownFrame<'_>) {
        if frame.is_icmp_error {
            self.note_icmp_error(arrival, None);
        } else if let Some(reset) = frame.packets.last().filter(|packet| packet.is_reset && !packet.is_broken()) {
            self.note_reset(arrival, reset);
        } else if let Some(packet) = frame.packets.last().filter(|packet| packet.ports.is_some()) {
            self.note_reply(arrival, packet);
        }
        if let Some(packet) = frame.packets.last().filter(|packet| packet.closes && !packet.is_broken())
            && !frame.is_icmp_error
        {
            self.note_closing(packet);
        }
        // A switch floods the tester's own questions to its other ports.
        let source_mac = frame.macs.and_then(|macs| macs.last_chunk().copied().map(MacAddr));
        if self.trial.ports.iter().any(|port| Some(port.mac) == source_mac) {
            return;
        }
        if let Some([asker, target]) = read_question(arrival.bytes) {
            self.note_question(arrival, asker, target);
        }
        if let Some(vlan) = vlan_of(arrival.bytes) {
            self.salvager.messages.vlans.entry(arrival.port).or_default().add(vlan);
        }
    }

    /// `known` is the stream whose frame it quotes, if the quote was enough to identify that frame.
    #[cold]
    pub(in crate::analyser) fn note_icmp_error(&mut self, arrival: Arrival<'_>, known: Option<StreamId>) {
        let Some(error) = IcmpError::read(arrival.bytes) else { return };
        let streams = match known {
            Some(stream) => vec![stream],
            None => self.streams_quoted_in(arrival, &error.quoted),
        };
        self.note_rejection(arrival, &streams, error.kind, error.sender, error.mtu);
    }

    fn streams_quoted_in(&mut self, arrival: Arrival<'_>, quoted: &Packet<'_>) -> Vec<StreamId> {
        let mut streams = self.senders_of(quoted);
        let is_replay = |id: &StreamId| self.trial.stream(*id).replay.is_some();
        if !self.salvager.tag_is_unknown && self.has_other_signature(arrival.bytes) {
            // The error is about an earlier trial, unless a replayed capture holds that signature.
            streams.retain(is_replay);
        }
        let mut signed = signatures(arrival.bytes).map(|(signature, _)| StreamId(signature.stream));
        if let Some(stream) = signed.find(|stream| streams.contains(stream) && !is_replay(stream)) {
            return vec![stream];
        }
        // Streams with the same addresses and ports often differ in size.
        let patterns = &self.salvager.patterns;
        let has_length = |id: &StreamId| patterns[id.index()].as_ref().is_none_or(|it| it.sends_length_of(quoted));
        if streams.iter().any(has_length) {
            streams.retain(has_length);
        }
        streams
    }

    /// Notes a reset that is known to refuse a request of this stream.
    pub(in crate::analyser) fn note_reset_of(&mut self, arrival: Arrival<'_>, stream: StreamId) {
        let ip = dissect::headers(arrival.bytes).filter(|header| header.protocol.is_ip()).last();
        if let Some(sender) = ip.and_then(|ip| address(source_of(arrival.bytes, &ip))) {
            self.note_rejection(arrival, &[stream], RejectionKind::TcpReset, sender, None);
        }
    }

    fn note_reset(&mut self, arrival: Arrival<'_>, reset: &Packet<'_>) {
        let streams = self.answered_by(reset);
        if let Some(sender) = address(&reset.addresses[..reset.addresses.len() / 2]) {
            self.note_rejection(arrival, &streams, RejectionKind::TcpReset, sender, None);
        }
    }

    /// Returns the streams that send packets with this one's addresses and ports the other way round.
    pub(super) fn answered_by(&mut self, packet: &Packet<'_>) -> Vec<StreamId> {
        let (source, destination) = packet.addresses.split_at(packet.addresses.len() / 2);
        let addresses = [destination, source].concat();
        let ports = packet.ports.map(|[source, destination]| [destination, source]);
        self.senders_of(&Packet { addresses: &addresses, ports, ..*packet })
    }

    /// Returns the streams that send packets with this one's addresses and ports. A replay is known by its addresses.
    pub(super) fn senders_of(&mut self, packet: &Packet<'_>) -> Vec<StreamId> {
        let mut streams = Vec::new();
        for (id, _) in self.trial.numbered() {
            let is_sender = match &self.salvager.patterns[id.index()] {
                Some(pattern) => pattern.sends(packet),
                None => self.by_content.has_sent_between(id, packet.addresses),
            };
            if is_sender {
                streams.push(id);
            }
        }
        streams
    }

    fn note_rejection(
        &mut self,
        arrival: Arrival<'_>,
        streams: &[StreamId],
        kind: RejectionKind,
        sender: IpAddr,
        mtu: Option<u32>,
    ) {
        let traffic = self.traffic_of(streams.iter().copied());
        if traffic.is_empty() || traffic.len() > MOST_SUSPECTS {
            return;
        }
        let key = Rejection { traffic, port: arrival.port, kind };
        let rejections = &mut self.salvager.messages.rejections;
        if rejections.len() >= MOST_KINDS && !rejections.contains_key(&key) {
            return;
        }
        let heard = rejections.entry(key).or_default();
        heard.frames += 1;
        heard.senders.add(sender);
        if let Some(mtu) = mtu {
            heard.add_mtu(mtu);
        }
    }

    fn note_question(&mut self, arrival: Arrival<'_>, asker: &[u8], target_bytes: &[u8]) {
        let (Some(asker), Some(target)) = (address(asker), address(target_bytes)) else { return };
        // A probe or an announcement expects no answer.
        if asker.is_unspecified() || asker == target {
            return;
        }
        let is_answered = self.trial.port(arrival.port).addresses.iter().any(|prefix| prefix.contains(target));
        let is_sent_there = |id: &StreamId| {
            self.salvager.patterns[id.index()].as_ref().is_some_and(|pattern| pattern.is_sent_to(target_bytes))
        };
        let senders = self.trial.numbered().map(|(id, _)| id).filter(is_sent_there);
        if is_answered {
            // A question to one MAC only refreshes what the device knows.
            let is_first_contact = arrival.bytes[0] & 1 == 1;
            if is_first_contact && self.salvager.denied.iter().any(is_sent_there) {
                let senders: Vec<StreamId> = senders.collect();
                self.note_lookup(&senders);
            }
            return;
        }
        let mut traffic = self.traffic_of(senders);
        traffic.truncate(MOST_SUSPECTS);
        let key = (arrival.port, traffic);
        let questions = &mut self.salvager.messages.questions;
        if questions.len() >= MOST_KINDS && !questions.contains_key(&key) {
            return;
        }
        let heard = questions.entry(key).or_default();
        heard.askers.add(asker);
        heard.targets.add(target);
    }

    /// Notes that the device looked up a host to which these streams are sent, unless it had to for permitted traffic.
    fn note_lookup(&mut self, senders: &[StreamId]) {
        if senders.iter().all(|&id| self.trial.stream(id).to.ports().is_empty()) {
            for &id in senders {
                *self.salvager.messages.lookups.entry(id).or_default() += 1;
            }
        }
    }

    pub(super) fn traffic_of(&self, streams: impl Iterator<Item = StreamId>) -> Vec<TrafficId> {
        let mut traffic: Vec<TrafficId> = streams.map(|id| self.trial.stream(id).traffic).collect();
        traffic.sort_unstable();
        traffic.dedup();
        traffic
    }
}
