//! What one stream of requests asks of its host.

use std::ops::RangeInclusive;

use trafspec_ir::frames::{FrameBuilder, SentFrame};
use trafspec_ir::matching::PatternMatcher;
use trafspec_ir::trial::{Answer, Stream, StreamId};
use trafspec_wire::signature::{self, Signature, Stamp, TrialTag};
use trafspec_wire::{MacAddr, Protocol, dissect};

use super::dns;
use super::message::{Message, MessageKind, RequestId, broken_header, hash};
use super::requests::Request;
use crate::analyser::Arrival;
use crate::analyser::inspect::host_link::HostLink;
use crate::results::Misaddressed;

pub(super) struct Host<'a> {
    pub stream: &'a Stream,
    pub answer: &'a Answer,
    pub builder: FrameBuilder,
    pattern: PatternMatcher,
    /// This is how the clients that the tester plays are reached.
    pub link: HostLink,
    asks_for_resets: bool,
    asks_for_errors: bool,
    /// The innermost IP header of a request starts here.
    ip_start: usize,
    clients: RangeInclusive<u128>,
    hosts: RangeInclusive<u128>,
    /// These are the host's ports. A ping has any.
    ports: RangeInclusive<u128>,
    /// So many answers were received that may be copies of the answers to identical requests.
    pub in_doubt: u64,
    /// This is set once one of its requests has been forgotten, and counts those that had no answer by then.
    pub forgotten_unanswered: Option<u64>,
    /// So many replies came since then that belong to no request which is remembered.
    pub maybe_late: u64,
    /// So many replies to its clients are as the spec asks, but come from an address or a port that was not asked.
    pub from_others: u64,
}

/// Reads an IP address.
fn number(bytes: &[u8]) -> u128 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u128::from(byte))
}

impl<'a> Host<'a> {
    pub fn of(id: StreamId, stream: &'a Stream, tag: TrialTag) -> Option<Self> {
        let answer = stream.answer.as_deref()?;
        let (ip_start, ip) = stream.packet.placed().nth(answer.request.ip_layer)?;
        let transport = &stream.packet.layers[answer.request.layer];
        let range = |bounds: Option<(u128, u128)>| bounds.map_or(0..=0, |(least, most)| least..=most);
        let is_ping = matches!(answer.request.transport, Protocol::Icmp | Protocol::Icmpv6);
        // `icmp()` alone asks for the reply to a ping, and for an error in reply to anything else.
        let asks_for_errors = |icmp| if is_ping { answer.pattern.sets(icmp, "type") } else { answer.pattern.has(icmp) };
        let mut link = HostLink::of(stream);
        link.leave_to_pattern(&answer.pattern);
        Some(Self {
            link,
            stream,
            answer,
            builder: FrameBuilder::in_trial(id, stream, tag),
            pattern: PatternMatcher::new(&answer.pattern),
            asks_for_resets: answer.pattern.sets(Protocol::Tcp, "flags"),
            asks_for_errors: asks_for_errors(Protocol::Icmp) || asks_for_errors(Protocol::Icmpv6),
            ip_start,
            clients: range(ip.get("src").and_then(|it| it.bounds())),
            hosts: range(ip.get("dst").and_then(|it| it.bounds())),
            ports: if is_ping { 0..=u128::MAX } else { range(transport.get("dst").and_then(|it| it.bounds())) },
            in_doubt: 0,
            forgotten_unanswered: None,
            maybe_late: 0,
            from_others: 0,
        })
    }

    /// Builds a request that has left, to find what its replies will keep of it.
    pub fn request(&self, sent: SentFrame, buffer: &mut [u8]) -> Option<Request> {
        let SentFrame { stream, index, at } = sent;
        let len = self.builder.len(index);
        self.builder.write(index, len, Stamp::new(TrialTag::default(), 0), buffer);
        let frame = &buffer[..len];
        let message = Message::request(frame, &dissect::header(frame, self.ip_start, self.answer.request.ip)?)?;
        let mut payload = 0;
        if self.is_pinged() {
            payload = self.hash_of_payload(message.payload);
        } else if message.id.is_of_dns() {
            payload = dns::hash_of_question(self.without_signature(message.payload)).unwrap_or(0);
        }
        let key = hash(message.id);
        Some(Request { stream, index, at, key, payload, follows_identical: false, next_identical: None })
    }

    fn is_pinged(&self) -> bool {
        matches!(self.answer.request.transport, Protocol::Icmp | Protocol::Icmpv6)
    }

    /// The signature is left out, because it holds a time that the analyser is not told exactly.
    fn without_signature<'p>(&self, payload: &'p [u8]) -> &'p [u8] {
        let signature_len = if self.answer.is_signed { signature::LEN } else { 0 };
        &payload[..payload.len().saturating_sub(signature_len)]
    }

    fn hash_of_payload(&self, payload: &[u8]) -> u32 {
        hash((payload.len(), self.without_signature(payload))) as u32
    }

    /// Returns why the client could not use an answer, which `reply` was read from. `port_mac` is that of its port.
    pub fn damage(
        &self,
        arrival: Arrival<'_>,
        port_mac: MacAddr,
        reply: &Message<'_>,
        request: &Request,
    ) -> Option<&'static str> {
        if let Some(damage) = broken_header(arrival).or_else(|| self.wrong_content(reply, request)) {
            return Some(damage);
        }
        Some(match self.link.check(arrival, port_mac, reply.ip_start, request.index)? {
            Misaddressed::Mac => "the answer is for another MAC than the port's or the request's",
            Misaddressed::Vlan => "the answer is on another VLAN than its request, and `answer` names none",
            Misaddressed::Tunnel => "the answer is in a tunnel that neither its request nor `answer` has",
            Misaddressed::NoTunnel => "the answer is outside the tunnel of its request",
        })
    }

    fn wrong_content(&self, reply: &Message<'_>, request: &Request) -> Option<&'static str> {
        if reply.form != MessageKind::Reply {
            return None;
        }
        if self.is_pinged() {
            // RFC 792 and RFC 4443 demand the same data.
            let lost_signature = self.answer.is_signed && Signature::at_end(reply.payload).is_none();
            let has_other_data = lost_signature || self.hash_of_payload(reply.payload) != request.payload;
            return has_other_data.then_some("the echo reply has other data than its request");
        }
        if request.payload == 0 { None } else { dns::damage(reply.payload, request.payload) }
    }

    /// Returns whether a reply that belongs to one of the requests is what the spec asks for.
    pub fn accepts(&self, form: MessageKind, frame: &[u8]) -> bool {
        let may_be_answer = match form {
            MessageKind::Request | MessageKind::TurnedAround => false,
            MessageKind::Reply => true,
            MessageKind::Reset => self.asks_for_resets,
            MessageKind::Error => self.asks_for_errors,
        };
        may_be_answer && self.pattern.matches(frame)
    }

    /// Returns whether its requests may have this protocol and these addresses.
    pub fn has_addresses_of(&self, id: &RequestId<'_>) -> bool {
        self.has_client_of(id) && self.hosts.contains(&number(id.host))
    }

    pub fn has_client_of(&self, id: &RequestId<'_>) -> bool {
        id.transport == self.answer.request.transport
            && 2 * id.host.len() == self.answer.request.ip.addresses().len()
            && self.clients.contains(&number(id.client))
    }

    pub fn has_port_of(&self, id: &RequestId<'_>) -> bool {
        self.ports.contains(&id.ports[1].into())
    }

    /// Returns whether every message that names one of its requests shows the trial's whole tag.
    pub fn shows_whole_tag(&self) -> bool {
        self.answer.chosen.is_some_and(|chosen| chosen.holds_whole_tag())
    }

    /// Returns the tag under which a message would name one of its requests, and whether that is the whole tag.
    pub fn tag_of(&self, id: StreamId, message: &Message<'_>, likely: TrialTag) -> Option<(TrialTag, bool)> {
        if !self.has_addresses_of(&message.id) || !self.has_port_of(&message.id) {
            return None;
        }
        if self.answer.is_signed
            && let Some(signature) = Signature::at_end(message.payload).filter(|it| it.stream == id.0)
        {
            return Some((signature.trial, true));
        }
        let chosen = self.answer.chosen?;
        let value = match (message.id.transport, chosen.name) {
            (Protocol::Tcp, _) => message.id.number,
            (_, "seq") => message.id.ports[1].into(),
            _ => message.id.ports[0].into(),
        };
        Some((chosen.tag_of(value, self.stream.count, likely)?, chosen.holds_whole_tag()))
    }
}
