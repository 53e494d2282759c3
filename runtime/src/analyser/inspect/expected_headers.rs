//! Finds the headers of a stream's frame on arrival, with the help of what the spec says about them.
//!
//! The length of the payload is known, so each header that was sent is recognised by its distance from the payload,
//! however the device has changed the headers outside it. For example, `eth / ipv4 / udp` is sent, and the device adds
//! a VLAN tag and an NSH header, which the dissector does not know:
//!
//! | Header | eth | vlan | NSH | ipv4 | udp | payload |
//! |---|---|---|---|---|---|---|
//! | Distance when sent | 42 | | | 28 | 8 | 0 |
//! | Distance on arrival | 54 | 40 | 36 | 28 | 8 | 0 |
//!
//! The walk reads `eth` and `vlan`, meets bytes that it does not know, and goes on with the IPv4 header at distance 28.

use trafspec_ir::program::{Ending, Expected, FieldValue, Generator, Header, Layer, Packet};
use trafspec_ir::trial::Stream;
use trafspec_wire::Protocol;
use trafspec_wire::dissect::{self, HeaderSpan};

use super::unusual_headers::{SetFields, sets_next_protocol};

pub(super) const IPV6_HEADER: usize = 40;

/// One of the headers of a frame that arrived.
#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Known(HeaderSpan),
    /// This is a `raw` header or one that the user declared, and where it starts.
    Opaque(&'a Header, usize),
    /// These are bytes that neither the dissector nor the spec explains.
    Unknown,
}

impl Part<'_> {
    pub fn known(&self) -> Option<HeaderSpan> {
        if let Self::Known(found) = self { Some(*found) } else { None }
    }

    /// `arrives` may stop short of the transport header, but not of a tunnel or a tag.
    pub fn may_be_left_out(&self) -> bool {
        match self {
            Self::Known(found) if matches!(found.protocol, Protocol::Sctp | Protocol::Bth | Protocol::Esp) => true,
            Self::Known(found) => {
                !matches!(found.protocol, Protocol::Ipv4 | Protocol::Gre) && found.protocol.field("checksum").is_some()
            }
            Self::Opaque(..) => true,
            Self::Unknown => false,
        }
    }
}

/// A header that a dissector would not find, because the header before it does not announce it.
#[derive(Clone, Copy)]
struct Hint<'a> {
    distance: usize,
    header: &'a Header,
    size: usize,
    is_from_arrives: bool,
}

/// What the spec says about a stream's headers.
pub(crate) struct ExpectedHeaders<'a> {
    pub(super) stream: &'a Stream,
    /// The hints of `arrives` come first, and then those of `packet`.
    hints: Vec<Hint<'a>>,
    ending: Ending,
    pub(super) set_fields: SetFields,
}

/// Returns each layer with the distance from its start to the payload.
fn by_distance<V: FieldValue>(packet: &Packet<V>) -> impl Iterator<Item = (usize, &Layer<V>)> {
    let head_len = packet.header_len();
    packet.placed().map(move |(start, layer)| (head_len - start, layer))
}

fn has_extension<V>(packet: &Packet<V>) -> bool {
    packet.layers.iter().any(Layer::is_ipv6_extension)
}

fn sets_next_header<V>(packet: &Packet<V>) -> bool {
    packet.layers.iter().any(|layer| layer.get("next_header").is_some())
}

/// Returns whether a dissector that has read `outer` would know that `inner` comes next, if the spec set no field.
fn is_usual(outer: Protocol, inner: Protocol) -> bool {
    match outer {
        Protocol::Vxlan => inner == Protocol::Eth,
        Protocol::Eth | Protocol::Vlan if inner == Protocol::Snap => true,
        _ if inner.is_ipv6_extension() => outer == Protocol::Ipv6 || outer.is_ipv6_extension(),
        Protocol::ControlWord => inner == Protocol::Eth,
        Protocol::Mpls if inner == Protocol::Mpls => true,
        Protocol::Mpls | Protocol::Gtpu => inner.is_ip(),
        _ => outer.next_protocol(outer.selector_for(Some(inner))) == Some(inner) || inner == Protocol::Pfc,
    }
}

/// Returns whether a value that the spec sends may keep a dissector from finding `layer` behind `previous`.
fn is_hidden_as_sent(previous: &Layer, layer: &Layer) -> bool {
    let Some(outer) = previous.protocol() else { return true };
    let announces_layer = |number: u128| {
        number == outer.selector_for(layer.protocol()).into() || outer.next_protocol(number as u16) == layer.protocol()
    };
    let selector = outer.selector().and_then(|name| previous.get(name));
    // A device may translate a port, so even the usual one does not show a tunnel on arrival.
    let hides = |value: &Generator| outer == Protocol::Udp || !value.constant().is_some_and(announces_layer);
    let is_later_fragment = previous.get("offset").is_some_and(|offset| offset.constant() != Some(0));
    let has_other_numbers = previous.get("oui").is_some_and(|oui| oui.constant() != Some(0));
    let has_odd_length = layer.protocol() == Some(Protocol::Snap) && layer.get("length").is_some();
    is_later_fragment
        || has_other_numbers
        || has_odd_length
        || selector.is_some_and(hides)
        || layer.get("tpid").is_some_and(hides)
}

/// A value in `arrives` is only compared, except that a UDP port there says where a tunnel is to be found.
fn is_hidden_on_arrival(previous: &Layer<Expected>, _: &Layer<Expected>) -> bool {
    previous.protocol() == Some(Protocol::Udp) && previous.get("dst").is_some()
}

fn hints<V: FieldValue>(
    packet: &Packet<V>,
    is_hidden: fn(&Layer<V>, &Layer<V>) -> bool,
    is_from_arrives: bool,
) -> Vec<Hint<'_>> {
    let mut hints = Vec::new();
    let mut previous: Option<&Layer<V>> = None;
    for (distance, layer) in by_distance(packet) {
        let is_announced = match (previous, layer.protocol()) {
            (_, None) => false,
            (None, Some(_)) => true,
            (Some(previous), Some(inner)) => {
                previous.protocol().is_some_and(|outer| is_usual(outer, inner)) && !is_hidden(previous, layer)
            }
        };
        if layer.size() > 0 && !is_announced {
            hints.push(Hint { distance, header: &layer.header, size: layer.size(), is_from_arrives });
        }
        previous = Some(layer);
    }
    hints
}

impl<'a> ExpectedHeaders<'a> {
    pub fn new(stream: &'a Stream) -> Self {
        let mut all_hints = Vec::new();
        if let Some(arrives) = &stream.arrives {
            all_hints = hints(arrives, is_hidden_on_arrival, true);
        }
        all_hints.extend(hints(&stream.packet, is_hidden_as_sent, false));
        Self { stream, hints: all_hints, ending: stream.packet.ending(), set_fields: SetFields::of(stream) }
    }

    /// Returns the bytes of trailers that belong to a header which starts this far from the payload.
    pub(super) fn trailers_within(&self, distance: usize) -> usize {
        if self.ending.trailers.is_empty() {
            return 0;
        }
        let outer_headers = by_distance(&self.stream.packet).take_while(|&(start, _)| start > distance).count();
        self.ending.trailers_within(outer_headers)
    }

    pub(super) fn has_hint(&self, distance: usize) -> bool {
        self.hint(distance).is_some()
    }

    /// Returns whether `arrives` has a header this far from the payload that a dissector would not find.
    pub(super) fn is_declared_in_arrives(&self, distance: usize) -> bool {
        self.hint(distance).is_some_and(|hint| hint.is_from_arrives)
    }

    /// Returns the header that was sent which ends this far from the payload.
    pub(super) fn sent_before(&self, distance: usize) -> Option<&'a Layer> {
        by_distance(&self.stream.packet).find(|(start, layer)| start - layer.size() == distance).map(|(_, layer)| layer)
    }

    /// Returns the header that was sent which starts this far from the payload.
    pub(super) fn sent_at(&self, distance: usize) -> Option<&'a Layer> {
        by_distance(&self.stream.packet).find(|(start, _)| *start == distance).map(|(_, layer)| layer)
    }

    /// Returns the header that was sent in the place of one that arrived, if it is of the same protocol.
    pub(super) fn sent_as(&self, found: &HeaderSpan, head_len: usize) -> Option<&'a Layer> {
        let (_, layer) = by_distance(&self.stream.packet).find(|(distance, layer)| {
            *distance == head_len - found.start && layer.protocol() == Some(found.protocol)
        })?;
        Some(layer)
    }

    fn hint(&self, distance: usize) -> Option<Hint<'a>> {
        self.hints.iter().find(|hint| hint.distance == distance).copied()
    }

    /// Returns the distance and the version of the innermost IP header that was sent.
    pub(super) fn inner_ip(&self) -> Option<(usize, Protocol)> {
        let known =
            by_distance(&self.stream.packet).filter_map(|(distance, layer)| Some((distance, layer.protocol()?)));
        known.filter(|(_, protocol)| protocol.is_ip()).last()
    }

    /// Returns whether the stream has IP headers, and the spec sets no field that could make one unreadable.
    fn sends_readable_ip(&self) -> bool {
        let is_odd = |layer: &Layer| {
            layer.protocol().is_some_and(Protocol::is_ip)
                && ["version", "ihl"].iter().any(|name| layer.get(name).is_some())
        };
        self.inner_ip().is_some() && !self.stream.packet.layers.iter().any(is_odd)
    }

    /// Divides `head`, which is all of a frame before its payload, into headers. Returns `None` if they are broken.
    pub fn walk(&self, head: &[u8]) -> Option<Vec<Part<'a>>> {
        let mut parts = Vec::new();
        let mut at = 0;
        let mut next = Some(Protocol::Eth);
        let mut has_skipped = false;
        while at < head.len() {
            let distance = head.len() - at;
            if let Some(hint) = self.hint(distance) {
                match hint.header.protocol() {
                    // Every frame starts with an Ethernet header, whatever was sent at this distance.
                    Some(_) if at == 0 => {}
                    // The device has taken the control word out, and a label has moved up to its place.
                    Some(Protocol::ControlWord) if next == Some(Protocol::Mpls) => {}
                    Some(protocol) => next = Some(protocol),
                    None => {
                        parts.push(Part::Opaque(hint.header, at));
                        at += hint.size;
                        next = None;
                        continue;
                    }
                }
            }
            if let Some(mut found) = next.and_then(|protocol| dissect::header(head, at, protocol)) {
                // The dissector takes in extension headers, but the spec may have declared them as headers of its own.
                if found.protocol == Protocol::Ipv6 {
                    let mut ends =
                        [at + IPV6_HEADER].into_iter().chain(found.extensions(head).flatten().map(|it| it.end()));
                    found.len = ends.find(|end| self.has_hint(head.len() - end)).unwrap_or(found.end()) - at;
                }
                parts.push(Part::Known(found));
                at = found.end();
                next = found.next;
                continue;
            }
            // No host reads on if an IP header is announced and is not there. Behind a label, IP is only a guess.
            let previous = parts.last().and_then(Part::known).map(|found| found.protocol);
            let is_guess = matches!(previous, None | Some(Protocol::Mpls | Protocol::Gtpu));
            if next.is_some_and(Protocol::is_ip) && !is_guess && self.sends_readable_ip() {
                return None;
            }
            // These are announced too, so one that cannot be read is broken, and is not some unknown wrapping.
            if matches!(
                (previous, next),
                (Some(Protocol::Mpls), Some(Protocol::ControlWord)) | (Some(Protocol::Udp), Some(_))
            ) {
                return None;
            }
            let has_added_nothing = self.is_all_as_long_as_sent(&parts, head.len());
            parts.push(Part::Unknown);
            if has_added_nothing {
                // A new port or message type hides the tunnel that was sent, which must still be sound.
                if next.is_some() || !matches!(previous, Some(Protocol::Udp | Protocol::Gtpu)) {
                    return None;
                }
                next = Some(self.sent_at(distance)?.protocol()?);
                continue;
            }
            // The device may have wrapped the frame in something unknown. The IP header that was sent must still follow.
            let Some((ip_distance, ip)) = self.tunnel_within(head, distance).or(self.inner_ip()) else { break };
            if has_skipped || ip_distance > distance {
                return None;
            }
            has_skipped = true;
            at = head.len() - ip_distance;
            next = Some(ip);
        }
        Some(parts)
    }

    /// Returns the distance and the version of the outermost IP header that was sent, is no further than `limit` from
    /// the payload, and is still in its place. The device may have taken the others off.
    fn tunnel_within(&self, head: &[u8], limit: usize) -> Option<(usize, Protocol)> {
        by_distance(&self.stream.packet).filter(|&(distance, _)| distance <= limit).find_map(|(distance, layer)| {
            let version = layer.protocol().filter(|protocol| protocol.is_ip())?;
            let found = dissect::header(head, head.len() - distance, version)?;
            let content = self.sent_at(head.len() - found.end())?.protocol();
            (content.is_some() && found.next == content).then_some((distance, version))
        })
    }

    /// Returns whether an IP header among `parts`, or a label that ends them, is as far from the payload as when it
    /// was sent. Then the bytes that follow are the spec's own headers, and none that the device added.
    fn is_all_as_long_as_sent(&self, parts: &[Part<'_>], head_len: usize) -> bool {
        let ip_headers = parts.iter().filter_map(Part::known).filter(|found| found.protocol.is_ip());
        let label = parts.last().and_then(Part::known).filter(|found| found.protocol == Protocol::Mpls);
        ip_headers.chain(label).any(|found| self.sent_as(&found, head_len).is_some())
    }

    /// Makes each IPv6 extension header a part of its own, which is how `arrives` counts them.
    pub fn with_extensions(&self, parts: &[Part<'a>], head: &[u8]) -> Vec<Part<'a>> {
        let sent = &self.stream.packet;
        let arrives = self.stream.arrives.as_ref();
        // A spec that names no extension header may speak of them by their number.
        let names_one = has_extension(sent) || arrives.is_some_and(has_extension);
        if !names_one && (sets_next_header(sent) || arrives.is_some_and(sets_next_header)) {
            return parts.to_vec();
        }
        let mut all = Vec::new();
        for part in parts {
            all.push(*part);
            let extensions = part.known().into_iter().flat_map(|found| found.extensions(head));
            all.extend(extensions.map(|extension| extension.map_or(Part::Unknown, Part::Known)));
        }
        all
    }

    /// Returns false if these headers cannot be a whole frame of the stream, though each could be read.
    pub(super) fn allows(&self, parts: &[Part<'_>]) -> bool {
        let known = || parts.iter().filter_map(Part::known);
        // A garbled EtherType can make an IP packet read as ARP, or as a stack of labels.
        let has_opaque = parts.iter().any(|part| matches!(part, Part::Opaque(..)));
        if self.inner_ip().is_some() && !has_opaque && !known().any(|found| found.protocol.is_ip()) {
            return false;
        }
        let ip = known().map(|found| found.protocol).rfind(|protocol| protocol.is_ip());
        if known().next_back().is_some_and(|innermost| self.has_replaced_transport(innermost.protocol, ip)) {
            return false;
        }
        // No host takes a packet of another protocol for a step of its conversation.
        let Some(sent) = self.stream.step.as_ref().and_then(|_| self.stream.tuple()) else { return true };
        known().next_back().is_some_and(|innermost| innermost.protocol == sent.transport)
    }

    /// Returns whether the stream ends in a transport header, and `innermost` has come in its place unasked.
    /// `ip` is the version of the innermost IP header that arrived.
    fn has_replaced_transport(&self, innermost: Protocol, ip: Option<Protocol>) -> bool {
        let sent =
            self.stream.packet.layers.iter().rev().find_map(Layer::protocol).filter(|_| self.inner_ip().is_some());
        let is_kept = match sent {
            Some(Protocol::Udp | Protocol::Tcp | Protocol::Sctp | Protocol::Esp) => sent == Some(innermost),
            // A translator between IPv4 and IPv6 must turn one into the other.
            Some(Protocol::Icmp | Protocol::Icmpv6) if ip != self.inner_ip().map(|(_, version)| version) => {
                innermost == if ip == Some(Protocol::Ipv4) { Protocol::Icmp } else { Protocol::Icmpv6 }
            }
            Some(Protocol::Icmp | Protocol::Icmpv6) => sent == Some(innermost),
            _ => true,
        };
        let expected = self.stream.arrives.as_ref().map_or(&[][..], |arrives| &arrives.layers);
        // An `arrives` that ends in a bare IP header has only left the transport header out.
        let leaves_it_out = innermost.is_ip()
            && expected.last().is_some_and(|last| last.protocol() == Some(innermost) && !sets_next_protocol(last));
        let is_asked_for = expected.iter().rev().find_map(Layer::protocol) == Some(innermost) && !leaves_it_out;
        !is_kept && !is_asked_for
    }
}
