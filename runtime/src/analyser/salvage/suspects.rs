//! Weighs the evidence that an unknown frame is one of ours, stream by stream.
//!
//! For example, a stream sends UDP from 10.0.0.1 port 5 to 10.0.1.1 port 23, and one of these arrives:
//!
//! | Frame | Evidence |
//! |---|---|
//! | Those addresses and ports, but shorter than its IP header says | Certain |
//! | Those addresses and ports, and a sound packet with other content | Headers |
//! | Another source, but to 10.0.1.1 port 23, as a NAT would leave it | Weak |
//! | Those addresses, but another IP protocol | Weak |
//! | Any unicast packet that is cut, or a fragment that cannot be reassembled | Weak |
//! | ARP, neighbour discovery, LLDP, or an ICMP error that quotes the stream | None |

use trafspec_ir::trial::{Stream, StreamId};
use trafspec_wire::Protocol;
use trafspec_wire::signature::Signature;

use super::packet::UnknownFrame;
use super::pattern::Evidence;
use crate::analyser::inspect::icmp_error::is_error_type;
use crate::analyser::{Analyser, Arrival};

/// The streams for which the evidence is strongest.
#[derive(Default)]
pub(super) struct Suspects {
    pub evidence: Evidence,
    pub streams: Vec<StreamId>,
}

impl Suspects {
    fn add(&mut self, stream: StreamId, evidence: Evidence) {
        if evidence > self.evidence {
            self.evidence = evidence;
            self.streams.clear();
        }
        if evidence == self.evidence && evidence != Evidence::None {
            self.streams.push(stream);
        }
    }

    /// Keeps the streams that pass a test, unless none does.
    fn narrow(&mut self, passes: impl Fn(StreamId) -> bool) {
        if self.streams.iter().any(|&stream| passes(stream)) {
            self.streams.retain(|&stream| passes(stream));
        }
    }
}

/// Returns whether a stream has an ICMP header whose type may be that of an error.
fn may_send_icmp_errors(stream: &Stream) -> bool {
    stream.packet.layers.iter().any(|layer| {
        let Some((protocol, kind)) = layer.protocol().zip(layer.get("type")) else { return false };
        let is_icmp = matches!(protocol, Protocol::Icmp | Protocol::Icmpv6);
        is_icmp && kind.constant().is_none_or(|kind| is_error_type(protocol, kind as u8))
    })
}

impl Analyser<'_> {
    pub(super) fn suspects(&mut self, arrival: Arrival<'_>, frame: &UnknownFrame<'_>) -> Suspects {
        let has_other_signature = self.has_other_signature(arrival.bytes);
        let is_of_another_trial = has_other_signature && !self.salvager.tag_is_unknown;
        let mut suspects = Suspects::default();
        for (id, stream) in self.trial.numbered() {
            let evidence = match &self.salvager.patterns[id.index()] {
                Some(_) if is_of_another_trial => continue,
                Some(pattern) => pattern.evidence(frame),
                // A capture that is replayed may hold old signatures.
                None => self.evidence_of_replay(id, stream.from == arrival.port, frame),
            };
            let may_be_changed = !is_of_another_trial && self.may_be_changed_beyond_knowing(id, stream, arrival, frame);
            let is_in_doubt = may_be_changed || self.may_be_in_unknown_tunnel(id, stream, arrival.bytes);
            suspects.add(id, evidence.max(if is_in_doubt { Evidence::Weak } else { Evidence::None }));
        }
        if is_of_another_trial {
            return suspects;
        }
        if has_other_signature && !frame.packets.iter().any(|packet| packet.is_mangled) {
            // It is no sound frame of this trial, but it may be a sound frame of another.
            suspects.evidence = suspects.evidence.min(Evidence::Headers);
            return suspects;
        }

        let mut named = self.named_by_damaged_signature(arrival.bytes, frame);
        if suspects.evidence >= Evidence::Headers {
            // Damage can turn one stream's number into another's, so the headers count for more.
            named.retain(|stream| suspects.streams.contains(stream));
        }
        if !named.is_empty() {
            suspects = Suspects { evidence: Evidence::Certain, streams: named };
        } else if suspects.evidence == Evidence::Certain {
            self.add_unsigned_neighbours(&mut suspects, frame);
        }
        if suspects.evidence == Evidence::Certain {
            let patterns = &self.salvager.patterns;
            suspects.narrow(|id| patterns[id.index()].as_ref().is_none_or(|pattern| pattern.has_length_of(frame)));
        }
        suspects
    }

    /// Damage to a port can give a frame the headers of another stream, and without a signature nothing belies them.
    fn add_unsigned_neighbours(&self, suspects: &mut Suspects, frame: &UnknownFrame<'_>) {
        for (id, stream) in self.trial.numbered() {
            if let Some(pattern) = &self.salvager.patterns[id.index()]
                && !stream.signed
                && !stream.is_empty_tcp()
                && pattern.could_be_damaged_into(frame)
                && pattern.evidence(frame) != Evidence::Certain
            {
                suspects.streams.push(id);
            }
        }
    }

    /// Returns the streams that a damaged signature at the end of the frame may have named, the likeliest first.
    fn named_by_damaged_signature(&self, bytes: &[u8], frame: &UnknownFrame<'_>) -> Vec<StreamId> {
        if frame.is_icmp_error {
            return Vec::new();
        }
        let resembles = |&stream: &u16| self.trackers.get(usize::from(stream)).is_some_and(|it| it.resembles(bytes));
        let mut named: Vec<_> = Signature::salvage(bytes, self.tag).filter(resembles).map(StreamId).collect();
        named.dedup();
        named
    }

    fn evidence_of_replay(&mut self, stream: StreamId, is_at_sender: bool, frame: &UnknownFrame<'_>) -> Evidence {
        let mut evidence = Evidence::None;
        for packet in &frame.packets {
            if self.by_content.has_sent_between(stream, packet.addresses) {
                let is_certain = packet.is_broken() && !packet.is_in_unknown_header && !packet.is_reset;
                evidence = evidence.max(if is_certain { Evidence::Certain } else { Evidence::Headers });
            }
            // Address translation changes one end, and leaves the other. A device's answers go back to the sender.
            let is_devices_own = is_at_sender || packet.is_reset || packet.is_control_traffic();
            if !is_devices_own && self.by_content.has_sent_from_or_to(stream, packet.addresses) {
                evidence = evidence.max(Evidence::Weak);
            }
        }
        if frame.macs.is_some_and(|macs| self.by_content.has_sent_between(stream, macs)) {
            evidence = evidence.max(Evidence::Headers);
        }
        evidence
    }

    /// Returns whether the frame holds, behind other headers, the MACs of one of this stream's that is not IP.
    fn may_be_in_unknown_tunnel(&mut self, id: StreamId, stream: &Stream, bytes: &[u8]) -> bool {
        const BOTH_MACS: usize = 12;
        const LONGEST_TUNNEL: usize = 128;
        let mut places = bytes.windows(BOTH_MACS).skip(1).take(LONGEST_TUNNEL);
        match &self.salvager.patterns[id.index()] {
            Some(pattern) => stream.packet.outer_ip().is_none() && places.any(|macs| pattern.is_known_only_by(macs)),
            None => places.any(|macs| self.by_content.has_sent_between(id, macs)),
        }
    }

    /// Returns whether the frame could be this stream's though none of its headers says so.
    fn may_be_changed_beyond_knowing(
        &self,
        id: StreamId,
        stream: &Stream,
        arrival: Arrival<'_>,
        frame: &UnknownFrame<'_>,
    ) -> bool {
        // A device's own errors go back to the sender, so one on another port may be an error that the stream sent.
        if frame.is_icmp_error && stream.from != arrival.port && may_send_icmp_errors(stream) {
            return true;
        }
        // What a device sends of its own accord is whole, and is multicast or has no ports.
        if frame.is_multicast() {
            return frame.ends_within_headers;
        }
        if frame.is_mangled {
            return true;
        }
        // A whole frame that is signed would have been identified, and a device's refusals go back to the sender.
        if stream.signed || stream.from == arrival.port {
            return false;
        }
        let pattern = self.salvager.patterns[id.index()].as_ref();
        frame.packets.iter().any(|packet| {
            let has_ports = matches!(packet.transport, Some(Protocol::Tcp | Protocol::Udp));
            // Any bytes may pass for an IP header in a search, but not for a whole packet with the right checksums.
            let is_real = !packet.is_in_unknown_header || !packet.is_broken();
            has_ports && is_real && pattern.is_none_or(|pattern| pattern.could_become(packet))
        })
    }
}
