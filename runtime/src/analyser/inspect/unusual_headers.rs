//! Tells the odd headers that a spec sends on purpose from those that a device has broken.
//!
//! A field that the spec sets excuses only the value that the frame left with, in the header that it left in:
//!
//! | The spec sends | What arrives | It is |
//! |---|---|---|
//! | `udp(length = 9)` | A UDP length of 9 | As sent |
//! | `udp(length = 9)` | An IPv4 length of 900, in a frame of 128B | Broken |
//! | `ipv4(mf = cycle([0, 1]))` | Frame 0, with "more fragments" set | Broken |
//! | `ipv4(proto = 17)`, and no UDP header | Protocol 17, and no UDP header | As sent |
//! | `ipv4() / udp()` | Protocol 17, and no UDP header | Broken |

use std::sync::Arc;

use trafspec_ir::program::{Expected, Layer};
use trafspec_ir::trial::Stream;
use trafspec_ir::values::{Shuffle, Values};
use trafspec_wire::dissect::HeaderSpan;
use trafspec_wire::{Protocol, bits};

use super::expected_headers::{ExpectedHeaders, IPV6_HEADER, Part};
use super::malformed::{Segments, has_wrong_flags};

/// These are the fields whose values can make a frame look broken.
const ODD_FIELDS: [&str; 11] = [
    "length",
    "mf",
    "offset",
    "proto",
    "next_header",
    "protocol",
    "next_protocol",
    "type",
    "left",
    "last_entry",
    "bos",
];

/// The values that a spec gives to one field, frame by frame.
pub(super) struct SentValues {
    values: Values,
    shuffle: Shuffle,
    is_constant: bool,
}

/// A field of a frame that is excused because it has the value that was sent.
pub(super) struct Excused {
    /// This is the bit of the frame at which the field starts.
    pub offset: usize,
    pub width: u32,
    sent: Arc<SentValues>,
}

impl Excused {
    pub fn is_constant(&self) -> bool {
        self.sent.is_constant
    }

    /// Returns whether the field has the value with which the frame of this index left.
    #[inline]
    pub fn holds(&self, frame: &[u8], index: u64) -> bool {
        bits::read(frame, self.offset, self.width) == self.sent.values.at(index, self.sent.shuffle.at(index))
    }
}

struct SetField {
    /// This many bytes lie between the end of the field's header and the payload.
    distance: usize,
    protocol: Protocol,
    name: &'static str,
    sent: Arc<SentValues>,
}

/// The fields that a stream sets, among those that can make a frame look broken.
pub(super) struct SetFields(Vec<SetField>);

impl SetFields {
    pub fn of(stream: &Stream) -> Self {
        let mut fields = Vec::new();
        for (start, layer) in stream.packet.placed() {
            let Some(protocol) = layer.protocol() else { continue };
            let distance = stream.packet.header_len() - start - layer.size();
            for name in ODD_FIELDS {
                let Some(generator) = layer.get(name) else { continue };
                let sent = SentValues {
                    values: Values::new(generator),
                    shuffle: stream.shuffled_order(),
                    is_constant: generator.constant().is_some(),
                };
                fields.push(SetField { distance, protocol, name, sent: Arc::new(sent) });
            }
        }
        Self(fields)
    }
}

/// Returns whether `arrives` asks for this value in a field of this name, so that the device is meant to put it there.
pub(super) fn is_asked_for(stream: &Stream, name: &str, value: u128) -> bool {
    let layers = stream.arrives.iter().flat_map(|arrives| &arrives.layers);
    let includes = |(least, most): (u128, u128)| (least..=most).contains(&value);
    layers.filter_map(|layer| layer.get(name)).any(|expected| match expected {
        Expected::Value(generator) => generator.bounds().is_some_and(includes),
        Expected::AnyOf(ranges) => ranges.iter().copied().any(includes),
    })
}

/// Returns whether the spec says what follows this header. A UDP port does not count, since any data may go to it.
pub(super) fn sets_next_protocol<V>(layer: &Layer<V>) -> bool {
    let selector = layer.protocol().filter(|&protocol| protocol != Protocol::Udp).and_then(Protocol::selector);
    selector.is_some_and(|name| layer.get(name).is_some())
}

/// Returns whether [`UnusualHeaders::is_number_meant`] judges what this header says of its content.
pub(super) fn has_checked_number(protocol: Protocol) -> bool {
    matches!(protocol, Protocol::Pppoe | Protocol::Snap | Protocol::VxlanGpe) || protocol.is_ipv6_extension()
}

/// Returns whether [`UnusualHeaders::is_announcement_meant`] judges what this header says of its content.
pub(super) fn announces_content(protocol: Protocol) -> bool {
    matches!(protocol, Protocol::Ipv4 | Protocol::Ipv6 | Protocol::Gre | Protocol::Geneve | Protocol::Mpls)
}

/// Weighs what is odd about the headers of one frame.
pub(super) struct UnusualHeaders<'a> {
    expected: &'a ExpectedHeaders<'a>,
    /// This is all of the frame before its payload.
    head: &'a [u8],
    index: u64,
    /// The judgement holds for another frame only if these fields of it are as sent too.
    pub excused: Vec<Excused>,
}

impl<'a> UnusualHeaders<'a> {
    pub fn new(expected: &'a ExpectedHeaders<'a>, head: &'a [u8], index: u64) -> Self {
        Self { expected, head, index, excused: Vec::new() }
    }

    /// Returns whether the spec sets this field of this header, and it has the value that was sent.
    pub fn excuses(&mut self, found: &HeaderSpan, name: &str) -> bool {
        let distance = self.head.len() - found.end();
        let is_it = |set: &&SetField| set.distance == distance && set.protocol == found.protocol && set.name == name;
        let Some(set) = self.expected.set_fields.0.iter().find(is_it) else { return false };
        let Some(field) = found.protocol.field(name) else { return false };
        let Some(offset) = found.locate(self.head, field) else { return false };
        let excused = Excused { offset, width: field.width, sent: Arc::clone(&set.sent) };
        let holds = excused.holds(self.head, self.index);
        if holds {
            self.excused.push(excused);
        }
        holds
    }

    /// Returns whether every fragment, and all that is missing or malformed among these headers, is as the spec means.
    pub fn are_all_meant(&mut self, parts: &[Part<'_>]) -> bool {
        let is_ip = |part: &Part<'_>| part.known().is_some_and(|found| found.protocol.is_ip());
        let inner_ip = parts.iter().rposition(is_ip);
        for (number, part) in parts.iter().enumerate() {
            let Some(found) = part.known() else { continue };
            // The last fragment of a frame can hold all of its payload.
            if found.fragment && !self.is_fragment_meant(&found, Some(number) == inner_ip) {
                return false;
            }
            if has_wrong_flags(self.head, &found) {
                return false;
            }
            for header in std::iter::once(found).chain(found.extensions(self.head).flatten()) {
                if !self.are_options_meant(&header) || !self.are_segments_meant(&header) {
                    return false;
                }
            }
            let following = parts.get(number + 1).and_then(Part::known).map(|next| next.protocol.dissected_as());
            let last = found.extensions(self.head).last().flatten().unwrap_or(found);
            if !self.is_announcement_meant(&found, following) || !self.is_number_meant(&last, following) {
                return false;
            }
        }
        true
    }

    fn value(&self, found: &HeaderSpan, name: &str) -> u128 {
        found.protocol.field(name).and_then(|field| found.read(self.head, field)).unwrap_or(0)
    }

    fn is_sent_or_asked_for(&mut self, found: &HeaderSpan, name: &str) -> bool {
        self.excuses(found, name) || is_asked_for(self.expected.stream, name, self.value(found, name))
    }

    /// Returns false if the header has a malformed option, other than one that it left with or that `arrives` asks for.
    fn are_options_meant(&self, found: &HeaderSpan) -> bool {
        let Some(format) = found.protocol.option_format() else { return true };
        let Some(malformed) = format.malformed(&self.head[found.start..found.end()]) else { return true };
        let has_it = |protocol: Option<Protocol>, header: Vec<u8>| {
            protocol == Some(found.protocol) && format.malformed(&header) == Some(malformed)
        };
        let sent = self.expected.sent_before(self.head.len() - found.end());
        let mut asked_for = self.expected.stream.arrives.iter().flat_map(|arrives| &arrives.layers);
        sent.is_some_and(|layer| has_it(layer.protocol(), layer.blank()))
            || asked_for.any(|layer| has_it(layer.protocol(), layer.blank()))
    }

    /// Returns false for a segment routing header that points beyond its segments, unless the spec means it to.
    fn are_segments_meant(&mut self, found: &HeaderSpan) -> bool {
        let Some(segments) = Segments::of(self.head, found) else { return true };
        if segments.lists_too_many() && !self.is_sent_or_asked_for(found, "last_entry") {
            return false;
        }
        !segments.has_too_many_left()
            || self.is_sent_or_asked_for(found, "left")
            || (segments.left < segments.room && self.is_sent_or_asked_for(found, "last_entry"))
    }

    fn is_fragment_meant(&mut self, ip: &HeaderSpan, is_innermost: bool) -> bool {
        // A translator between IPv4 and IPv6 writes a fragment's fields in another form.
        let is_translated = is_innermost && self.expected.inner_ip().is_some_and(|(_, sent)| sent != ip.protocol);
        if is_translated && self.expected.stream.packet.names_fragments() {
            return true;
        }
        if ip.protocol == Protocol::Ipv6 {
            let mut headers =
                ip.extensions(self.head).flatten().filter(|it| it.protocol == Protocol::Ipv6Fragment).peekable();
            let is_declared = headers.peek().is_some() && headers.all(|header| self.has_meant_fragment_fields(&header));
            return is_declared || self.is_sent_or_asked_for(ip, "next_header");
        }
        self.has_meant_fragment_fields(ip)
    }

    fn has_meant_fragment_fields(&mut self, found: &HeaderSpan) -> bool {
        ["mf", "offset"].iter().all(|name| self.value(found, name) == 0 || self.is_sent_or_asked_for(found, name))
    }

    /// Returns whether a header whose number for its content no checksum covers still has the right one.
    fn is_number_meant(&mut self, found: &HeaderSpan, following: Option<Protocol>) -> bool {
        let distance = self.head.len() - found.end();
        let sent_content = self.expected.sent_at(distance).and_then(Layer::protocol);
        // An extension header that can no longer be read is not in the span of its IPv6 header.
        let has_lost_extension =
            found.protocol == Protocol::Ipv6 && sent_content.is_some_and(Protocol::is_ipv6_extension);
        let is_checked = has_checked_number(found.protocol) || has_lost_extension;
        let Some(name) = found.protocol.selector().filter(|_| is_checked) else { return true };
        if (following.is_some() && found.next == following) || self.is_sent_or_asked_for(found, name) {
            return true;
        }
        match self.expected.sent_before(distance).filter(|sent| sent.protocol() == Some(found.protocol)) {
            Some(sent) => {
                let is_as_sent = self.value(found, name) == found.protocol.selector_for(sent_content).into();
                is_as_sent && sent.get(name).is_none() && following == sent_content.map(Protocol::dissected_as)
            }
            // The device has added it, and may have added something unknown behind it too.
            None => !sent_content.is_some_and(Protocol::is_ip) || self.expected.is_declared_in_arrives(distance),
        }
    }

    /// Returns whether an IP header, a tunnel or a label announces what follows it, or else does as the spec means.
    fn is_announcement_meant(&mut self, found: &HeaderSpan, following: Option<Protocol>) -> bool {
        if found.protocol == Protocol::Mpls {
            return self.is_bottom_of_stack_meant(found, following);
        }
        if !announces_content(found.protocol) && found.protocol != Protocol::Vxlan {
            return true;
        }
        let distance = self.head.len() - found.end();
        let is_missing = found.next.is_some() && found.next != following;
        let Some(sent) = self.expected.sent_before(distance) else {
            return !is_missing || self.expected.is_declared_in_arrives(distance);
        };
        let is_in_place = sent.protocol() == Some(found.protocol);
        // Behind extension headers that the device added, the protocol number is no longer where the spec put it.
        let has_own_number = found.protocol != Protocol::Ipv6 || found.len == IPV6_HEADER;
        if let Some(name) = found.protocol.selector().filter(|_| is_in_place && has_own_number) {
            if found.protocol.is_ip() && (is_missing || sets_next_protocol(sent)) {
                return self.is_sent_or_asked_for(found, name);
            }
            return self.is_sent_or_asked_for(found, name)
                || (following.is_some() && found.next == following)
                || (!sets_next_protocol(sent) && self.has_usual_number(found, name))
                || (!is_missing && self.expected.is_declared_in_arrives(distance));
        }
        let was_missing = sets_next_protocol(sent) && (distance == 0 || self.expected.has_hint(distance));
        !is_missing || was_missing || is_in_place || self.expected.is_declared_in_arrives(distance)
    }

    /// Returns whether the field `name` has the number that the sender writes for what it sent behind this header.
    fn has_usual_number(&self, found: &HeaderSpan, name: &str) -> bool {
        let content = self.expected.sent_at(self.head.len() - found.end());
        // These two write a field of their own in that place.
        if content.is_some_and(|layer| layer.get("tpid").is_some() || layer.protocol() == Some(Protocol::Snap)) {
            return true;
        }
        self.value(found, name) == found.protocol.selector_for(content.and_then(Layer::protocol)).into()
    }

    /// Returns false for a label that says that it is the last and is not, or the other way round.
    fn is_bottom_of_stack_meant(&mut self, label: &HeaderSpan, following: Option<Protocol>) -> bool {
        let announces_label = label.next == Some(Protocol::Mpls);
        announces_label == (following == Some(Protocol::Mpls)) || self.is_sent_or_asked_for(label, "bos")
    }
}
