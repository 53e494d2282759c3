//! Finds the fields and bytes that `arrives` names among the headers of a frame.

use trafspec_ir::matching::LayoutTest;
use trafspec_ir::program::{Expected, FieldValue, Header, Layer, Packet};
use trafspec_wire::Protocol;
use trafspec_wire::dissect::HeaderSpan;

use super::ether_type;
use super::expected_headers::{ExpectedHeaders, Part};
use super::malformed::Segments;

/// Where the things that `arrives` names lie in the frame.
#[derive(Debug, Default)]
pub(super) struct NamedFields {
    /// These are the bit offset and the width of each field, in the order of `arrives`.
    pub places: Vec<(usize, u32)>,
    /// These are the start and the expected bytes of each `raw` header, and of each option that has no fields.
    pub raw: Vec<(usize, Vec<u8>)>,
    /// The headers that start here must have a right checksum, whatever was sent.
    pub good_checksums: Vec<usize>,
    /// Each pair is where an IPv6 destination starts, and where the active segment does that it must equal.
    pub active_segments: Vec<(usize, usize)>,
}

fn has_ipv4_options<V: FieldValue>(layer: &Layer<V>) -> bool {
    layer.protocol() == Some(Protocol::Ipv4) && layer.size() > Protocol::Ipv4.blank().len()
}

/// Returns whether this is an IPv4 header with options, of which neither `arrives` nor the packet that was sent speaks.
pub(crate) fn has_unasked_options(found: &HeaderSpan, layer: &Layer<Expected>, sent: &Packet) -> bool {
    found.protocol == Protocol::Ipv4
        && found.len > layer.size()
        && layer.layout.options.is_none()
        && !has_ipv4_options(layer)
        && !sent.layers.iter().any(has_ipv4_options)
}

/// Returns where a segment routing header has its active segment. A reduced one may have left that out.
fn active_segment(head: &[u8], found: &HeaderSpan) -> Option<usize> {
    let segments = Segments::of(head, found).filter(|segments| segments.left < segments.room)?;
    Some(found.start + Protocol::Srh.blank().len() + segments.left * Segments::ADDRESS_LEN)
}

impl NamedFields {
    /// Returns `None` if the stream has no `arrives`, or if the headers that arrived are not the ones that it asks for.
    pub fn find(expected: &ExpectedHeaders<'_>, parts: &[Part<'_>], head: &[u8]) -> Option<Self> {
        let arrives = expected.stream.arrives.as_ref()?;
        let sent = &expected.stream.packet;
        let parts = expected.with_extensions(parts, head);
        let left_out = parts.get(arrives.layers.len()..)?;
        if !left_out.iter().all(Part::may_be_left_out) || ether_type::has_changed_tpid(arrives, sent, &parts, head) {
            return None;
        }
        let mut named = Self::default();
        // This is where the last IPv6 header has its destination, unless `arrives` names that.
        let mut unnamed_destination = None;
        for (layer, part) in arrives.layers.iter().zip(&parts) {
            match (part, &layer.header) {
                // IPv4 options are a part of the stack too.
                (Part::Known(found), _) if has_unasked_options(found, layer, sent) => return None,
                (Part::Known(found), Header::Standard(protocol)) if found.protocol == *protocol => {
                    named.add_layout(layer, found, head)?;
                    if found.protocol == Protocol::Ipv6 {
                        let start = found.start + Protocol::Ipv6.addresses().end - Segments::ADDRESS_LEN;
                        unnamed_destination = layer.get("dst").is_none().then_some(start);
                    }
                    named.active_segments.extend(unnamed_destination.zip(active_segment(head, found)));
                }
                (Part::Opaque(Header::Raw(_), start), Header::Raw(bytes)) => named.raw.push((*start, bytes.clone())),
                (Part::Opaque(found, start), wanted) if *found == wanted => {
                    named.good_checksums.extend(layer.layout.good_checksum.then_some(*start));
                }
                _ => return None,
            }
            for field in &layer.fields {
                let place = layer.place(&field.name)?;
                let offset = match part {
                    Part::Known(found) => found.locate(head, found.protocol.field(&field.name)?)?,
                    Part::Opaque(_, start) => place.within(*start),
                    Part::Unknown => return None,
                };
                named.places.push((offset, place.width));
            }
        }
        Some(named)
    }

    /// Returns `None` if the header has other options, segments or optional words than `layer` asks for.
    fn add_layout(&mut self, layer: &Layer<Expected>, found: &HeaderSpan, head: &[u8]) -> Option<()> {
        let test = LayoutTest::new(found.protocol, &layer.layout, layer);
        for (at, bytes) in test.compare(&head[found.start..found.end()])? {
            self.raw.push((found.start + at, bytes.to_vec()));
        }
        if layer.layout.good_checksum {
            if let Some(field) = found.protocol.field("checksum") {
                found.locate(head, field)?;
            }
            self.good_checksums.push(found.start);
        }
        Some(())
    }
}
