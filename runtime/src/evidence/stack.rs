//! Finds how the headers of a frame differ from `arrives`. What that does not name is the device's to change.

use std::fmt;

use trafspec_ir::matching::LayoutTest;
use trafspec_ir::program::{Expected, Field, FieldValue, Header, Layer, Packet, Place};
use trafspec_ir::trial::Stream;
use trafspec_ir::values::Values;
use trafspec_wire::bits::{self, hex};
use trafspec_wire::dissect::HeaderSpan;

use super::comparison::Comparison;
use super::explain::difference;
use crate::analyser::{ExpectedHeaders, Part, has_unasked_options};

/// Members of a list that are shown.
const SHOWN: usize = 8;

/// One way in which a frame differs from `arrives`. `Display` gives it as a capture's comment does.
pub(super) enum Alteration {
    Value { what: String, expected: String, got: String },
    MissingHeader(String),
    ExtraHeader(String),
}

impl Alteration {
    fn of(what: &str, expected: String, got: String) -> Self {
        Self::Value { what: what.to_owned(), expected, got }
    }

    /// Completes the sentence "the frame has …".
    pub fn in_a_sentence(&self) -> String {
        match self {
            Self::Value { what, expected, got } => format!("{what} {got}, not {expected}"),
            Self::MissingHeader(name) => format!("a missing {name} header"),
            Self::ExtraHeader(name) => format!("an extra {name} header"),
        }
    }
}

impl fmt::Display for Alteration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value { what, expected, got } => out.write_str(&difference(what, expected, got)),
            Self::MissingHeader(name) => write!(out, "{name}: missing header"),
            Self::ExtraHeader(name) => write!(out, "{name}: extra header"),
        }
    }
}

pub(super) fn find(stream: &Stream, index: u64, frames: &Comparison<'_>) -> Vec<Alteration> {
    let Some(arrives) = &stream.arrives else { return Vec::new() };
    let indices = (index, stream.shuffled_order().at(index));
    let parts = ExpectedHeaders::new(stream).with_extensions(&frames.parts, frames.got);
    let names: Vec<&str> = parts.iter().map(name).collect();
    let (mut findings, pairs) = align(arrives, &parts);
    let is_whole = findings.is_empty();
    if !is_whole {
        findings.push(Alteration::of("headers", arrives.stack(), names.join(" / ")));
    }
    for (layer, part) in pairs {
        let kind = layer.header.name();
        let (wanted, found) = (
            arrives.layers.iter().filter(|layer| layer.header.name() == kind).count(),
            names.iter().filter(|&&name| name == kind).count(),
        );
        // With one of two tags gone, there is no telling which this is.
        if !is_whole && wanted != found {
            continue;
        }
        // As in `vlan[1].id`, counting from 0 and from the outside.
        let outer = arrives.layers.iter().take_while(|&other| !std::ptr::eq(other, layer));
        let label = match wanted {
            1 => kind.to_owned(),
            _ => format!("{kind}[{}]", outer.filter(|other| other.header.name() == kind).count()),
        };
        if let (Header::Raw(bytes), Part::Opaque(_, start)) = (&layer.header, part) {
            let got = &frames.got[*start..frames.got.len().min(start + bytes.len())];
            findings.extend((got != bytes).then(|| Alteration::of(&label, hex(bytes), hex(got))));
        }
        if let Part::Known(found) = part
            && let Some(finding) = other_layout(&label, layer, found, frames.got, &stream.packet)
        {
            findings.push(finding);
            continue;
        }
        findings.extend(layer.fields.iter().filter_map(|field| {
            let place = layer.place(&field.name)?;
            let got = read(frames.got, part, field, place);
            let wanted = unmet(&field.value, indices, place, got)?;
            let got = got.map_or("none".to_owned(), |value| place.kind.show(value));
            Some(Alteration::of(&format!("{label}.{}", field.name), wanted, got))
        }));
    }
    findings
}

/// How a header's options, number of segments or optional checksum differ from those that `layer` asks for.
fn other_layout(
    label: &str,
    layer: &Layer<Expected>,
    found: &HeaderSpan,
    frame: &[u8],
    sent: &Packet,
) -> Option<Alteration> {
    let protocol = found.protocol;
    let header = &frame[found.start..found.end()];
    let read = |name: &str| found.read(frame, protocol.field(name)?);
    if layer.layout.good_checksum && protocol.field("checksum").is_some() && read("checksum").is_none() {
        return Some(Alteration::of(&format!("{label}.checksum"), "good".to_owned(), "none".to_owned()));
    }
    if LayoutTest::new(protocol, &layer.layout, layer).holds(header) && !has_unasked_options(found, layer, sent) {
        return None;
    }
    if let Some(count) = layer.layout.segments {
        let got = read("last_entry")? + 1;
        return Some(Alteration::of(
            &format!("{label}.segments"),
            format!("a list of {count}"),
            format!("a list of {got}"),
        ));
    }
    let show_field = |name: &str| Some(layer.get(name)?.constant().map_or("…".to_owned(), |value| value.to_string()));
    let expected = protocol.show_options(&layer.blank(), &show_field);
    Some(Alteration::of(&format!("{label}.options"), expected, protocol.show_options(header, &|_| None)))
}

fn name<'a>(part: &Part<'a>) -> &'a str {
    match part {
        Part::Known(found) => found.protocol.name(),
        Part::Opaque(header, _) => header.name(),
        Part::Unknown => "unknown",
    }
}

type Pair<'a, 'b> = (&'a Layer<Expected>, &'a Part<'b>);

/// The headers that are missing or extra, and those that are there.
fn align<'a, 'b>(arrives: &'a Packet<Expected>, mut parts: &'a [Part<'b>]) -> (Vec<Alteration>, Vec<Pair<'a, 'b>>) {
    let extra = |part: &Part<'_>| Alteration::ExtraHeader(name(part).to_owned());
    let (mut findings, mut pairs) = (Vec::new(), Vec::new());
    for layer in &arrives.layers {
        match parts.iter().position(|part| name(part) == layer.header.name()) {
            Some(at) => {
                findings.extend(parts[..at].iter().map(extra));
                pairs.push((layer, &parts[at]));
                parts = &parts[at + 1..];
            }
            None => findings.push(Alteration::MissingHeader(layer.header.name().to_owned())),
        }
    }
    findings.extend(parts.iter().filter(|part| !part.may_be_left_out()).map(extra));
    (findings, pairs)
}

fn read(frame: &[u8], part: &Part<'_>, field: &Field<Expected>, place: Place) -> Option<u128> {
    let offset = match part {
        Part::Known(found) => found.locate(frame, found.protocol.field(&field.name)?)?,
        Part::Opaque(_, start) => place.within(*start),
        Part::Unknown => return None,
    };
    (offset + place.width as usize <= frame.len() * 8).then(|| bits::read(frame, offset, place.width))
}

/// What was expected, unless that is what came.
fn unmet(expected: &Expected, (index, shuffled): (u64, u64), place: Place, got: Option<u128>) -> Option<String> {
    let show = |value| place.kind.show(value);
    match expected {
        Expected::Value(generator) => {
            let value = Values::new(generator).at(index, shuffled);
            (got != Some(value)).then(|| show(value))
        }
        Expected::AnyOf(ranges) => {
            let range = |&(least, most): &(u128, u128)| match least == most {
                true => show(least),
                false => format!("{}..{}", show(least), show(most)),
            };
            let shown = ranges.iter().take(SHOWN).map(range).chain((ranges.len() > SHOWN).then(|| "…".to_owned()));
            let holds = got.is_some_and(|got| ranges.iter().any(|&(least, most)| (least..=most).contains(&got)));
            (!holds).then(|| format!("one of [{}]", shown.collect::<Vec<_>>().join(", ")))
        }
    }
}
