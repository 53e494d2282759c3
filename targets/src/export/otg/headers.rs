//! A flow's headers. Values are read from the stream's own frames, so both agree on all that is filled in.

use serde_json::{Value as Json, json};
use trafspec_ir::program::{Generator, Layer};
use trafspec_ir::trial::Stream;
use trafspec_wire::{FCS_LEN, FieldKind, Protocol, bits};

use super::union;
use crate::common::hex;
use crate::common::otg_model::{self, Member, Unset};
use crate::export::tester::{Blueprint, ChecksumMode, Findings, Variation};

/// The longest list of values that is written out.
const MOST_VALUES: u64 = 65_536;
/// UHD400 takes lists of this length.
const USUAL_VALUES: u64 = 1000;
/// Ixia-c's manual allows so many fields of a flow to vary.
const USUAL_PATTERNS: usize = 4;

struct Headers<'a> {
    blueprint: &'a Blueprint<'a>,
    first: Vec<u8>,
    findings: &'a mut Findings,
}

pub(super) fn packet(stream: &Stream, findings: &mut Findings) -> Vec<Json> {
    let blueprint = Blueprint::new(stream);
    if blueprint.variations.len() > 1 && stream.count > 1 {
        findings.assume(stream.spans.packet, "all the patterns of a flow take one step with each frame");
    }
    if blueprint.variations.len() > USUAL_PATTERNS && stream.count > 1 {
        findings.assume(stream.spans.packet, format!("so many fields may vary; Ixia-c may allow {USUAL_PATTERNS}"));
    }
    let mut headers = Headers { first: blueprint.frame(0), blueprint: &blueprint, findings };
    stream.packet.placed().map(|(start, layer)| headers.header(start, layer)).collect()
}

/// OTG's own model of a header. Its pause headers include Ethernet's, and it is used for no header with optional parts.
fn native(layer: &Layer) -> Option<(Protocol, (&'static str, &'static [Member]))> {
    let protocol = layer.protocol()?;
    let is_plain = !matches!(protocol, Protocol::Pause | Protocol::Pfc) && layer.size() == protocol.blank().len();
    Some((protocol, otg_model::header(protocol).filter(|_| is_plain)?))
}

impl<'a> Headers<'a> {
    fn header(&mut self, start: usize, layer: &Layer) -> Json {
        let Some((protocol, (choice, members))) = native(layer) else {
            for variation in self.varying(start * 8, layer.size() * 8) {
                let limit = format!("takes this `{}` header only as fixed bytes", layer.header.name());
                self.findings.refuse(variation.span, limit, "send one stream for each value");
            }
            self.check_fixed_bytes(start, layer);
            return union("custom", json!({ "bytes": hex(&self.first[start..start + layer.size()]) }));
        };
        if protocol == Protocol::Gtpu {
            self.findings.assume(layer.span, "`gtpv1` is 8 bytes long when none of its flags is set");
        }
        let mut object = json!({});
        for member in members {
            let Some(pattern) = self.pattern(start, layer, protocol, member) else { continue };
            let place = member.path.split('.').fold(&mut object, |object, key| {
                if matches!(key, "dscp" | "echo") {
                    object["choice"] = json!(key);
                }
                &mut object[key]
            });
            *place = pattern;
        }
        union(choice, object)
    }

    /// The tester computes nothing in a header that it is given as bytes.
    fn check_fixed_bytes(&mut self, start: usize, layer: &Layer) {
        let stream = self.blueprint.stream;
        let name = layer.header.name();
        let has_length = layer.header.length_field().is_some_and(|(length, _)| layer.get(length).is_none());
        if has_length && stream.sizes.fixed().is_none() {
            self.findings.refuse(
                layer.span,
                format!("cannot compute the length of this `{name}` header"),
                "use one size",
            );
        }
        self.check_fixed_checksum(start, layer);
    }

    /// Checks that the checksum of the first frame, if this header has one, is right for all.
    fn check_fixed_checksum(&mut self, start: usize, layer: &Layer) {
        let mut sums = self.blueprint.checksums.iter();
        let Some(sum) = sums.find(|sum| sum.start == start && sum.mode != ChecksumMode::Set) else { return };
        let limit = format!("cannot compute the checksum of this `{}` header", layer.header.name());
        if sum.varies {
            self.findings.refuse(layer.span, limit, "keep what it covers constant, or give `checksum` a value");
        } else if sum.protocol != Protocol::Ipv4 && self.blueprint.stream.signed {
            self.findings.differ(layer.span, limit, "it is wrong if the tester writes its own marks in the payload");
        }
    }

    /// Whether the tester is given the IP header around the one at `start`, or an extension header, only as bytes.
    fn is_behind_bytes(&self, start: usize) -> bool {
        let outer = self.blueprint.stream.packet.placed().take_while(|(at, _)| *at < start).map(|(_, layer)| layer);
        outer.filter(|layer| layer.protocol().is_some()).last().is_some_and(|layer| native(layer).is_none())
    }

    fn varying(&self, offset: usize, width: usize) -> Vec<&'a Variation<'a>> {
        let overlaps = |it: &&Variation<'_>| it.changing().start < offset + width && offset < it.changing().end;
        self.blueprint.variations.iter().filter(overlaps).filter(|_| self.blueprint.stream.count > 1).collect()
    }

    /// Whether the spec gives the header at `start`, or the IP header around it, a length that is not the true one.
    fn has_odd_length(&self, start: usize) -> bool {
        let stream = self.blueprint.stream;
        let headers: Vec<_> =
            stream.packet.placed().filter(|(at, it)| *at <= start && it.protocol().is_some()).collect();
        let is_odd = |&(at, layer): &(usize, &Layer)| {
            let excluded = layer.protocol().and_then(Protocol::length_excludes).unwrap_or(0);
            let actual = stream.sizes.fixed().and_then(|size| (size as usize).checked_sub(FCS_LEN + at + excluded));
            layer.get("length").is_some_and(|length| actual.is_none_or(|it| length.constant() != Some(it as u128)))
        };
        // A flow's empty segment has a length that leaves out its padding, as any host's would.
        !stream.is_empty_tcp() && headers.iter().rev().take(2).any(is_odd)
    }

    /// `None` leaves the field to the tester.
    fn pattern(&mut self, start: usize, layer: &Layer, protocol: Protocol, member: &Member) -> Option<Json> {
        let (stream, offset, field) = (self.blueprint.stream, start * 8 + member.offset, member.field(protocol));
        let (written, value) = (field.and_then(|name| layer.get(name)), bits::read(&self.first, offset, member.width));
        let varying = self.varying(offset, member.width as usize);
        let kind = member.address_kind(protocol);
        if member.unset == Unset::Checksum {
            if let Some(variation) = varying.first() {
                self.findings.refuse(variation.span, "takes one value for a checksum", "use a constant, or `bad`");
            }
            let is_computed = written.is_none_or(|written| *written == Generator::BadChecksum);
            if is_computed && protocol != Protocol::Ipv4 && self.is_behind_bytes(start) {
                self.check_fixed_checksum(start, layer);
                return Some(union("custom", show(None, value)));
            }
            if written.is_none() && protocol != Protocol::Ipv4 && self.has_odd_length(start) {
                if self.blueprint.checksums.iter().any(|sum| sum.start == start && !sum.varies) {
                    return Some(union("custom", show(None, value)));
                }
                let limit = "does not say what a checksum covers when a `length` is not the frame's own";
                self.findings.differ(layer.span, limit, "the tester computes it in its own way");
            }
            return written.map(|written| match written {
                Generator::BadChecksum => union("generated", json!("bad")),
                _ => union("custom", show(None, value)),
            });
        }
        match member.path {
            "dst" if start == 0 && stream.next_hop.is_some() => return Some(json!({ "choice": "auto" })),
            "fragment_offset" if written.and_then(Generator::bounds).is_some_and(|(_, most)| most > 31) => {
                self.findings.refuse(layer.span, "takes a fragment offset of at most 31", "write the header as `raw`");
            }
            "tpid" if varying.is_empty() && written.is_none() && matches!(value, 0x0800 | 0x86dd | 0x8100) => {
                self.findings.assume(layer.span, "a `vlan` with no `tpid` announces the header that follows it");
                return None;
            }
            "tpid" => self.findings.assume(layer.span, "a `vlan`'s `tpid` is the type of what follows the tag"),
            _ if field == Some("length") && written.is_none() && !stream.is_empty_tcp() => {
                if member.unset == Unset::Auto {
                    return None;
                }
                if stream.sizes.fixed().is_none() {
                    let fact = format!("the tester fills in the `{}` length when it is left out", protocol.name());
                    self.findings.assume(layer.span, fact);
                    return None;
                }
            }
            _ => {}
        }
        match varying[..] {
            [] => (member.unset != Unset::Value(value)).then(|| union("value", show(kind, value))),
            [only] if only.width <= member.width && !self.blueprint.is_shuffled(only) => {
                let plain = matches!(only.generator, Generator::Counter { every: 1, .. });
                self.counter(only, offset, member, kind)
                    .filter(|_| plain)
                    .or_else(|| Some(self.list(&varying, offset, member, kind)))
            }
            _ => Some(self.list(&varying, offset, member, kind)),
        }
    }

    /// One step a frame, in sequence, whatever the stream's `every` and `order`.
    fn counter(
        &self,
        variation: &Variation<'_>,
        offset: usize,
        member: &Member,
        kind: Option<FieldKind>,
    ) -> Option<Json> {
        let Generator::Counter { start, step, count, down, .. } = variation.generator else { return None };
        let shift = (offset + member.width as usize).checked_sub(variation.offset + variation.width as usize)?;
        let mut frame = self.first.clone();
        bits::write(&mut frame, variation.offset, variation.width, start);
        let start = show(kind, bits::read(&frame, offset, member.width));
        let counter = json!({ "start": start, "step": show(kind, step << shift), "count": count.min(u32::MAX.into()) });
        (variation.width <= member.width).then(|| union(if down { "decrement" } else { "increment" }, counter))
    }

    /// The model has `random` for only a few fields. The steps of a flow cannot use it, since they must agree.
    fn random(&self, varying: &[&Variation<'_>], member: &Member, kind: Option<FieldKind>) -> Option<Json> {
        let stream = self.blueprint.stream;
        let [variation] = varying else { return None };
        let Generator::Random { min, max, .. } = variation.generator else { return None };
        let can_draw = match member.path {
            "src" | "dst" => kind == Some(FieldKind::Ipv4),
            path => matches!(path, "src_port" | "dst_port" | "flow_label"),
        };
        if !can_draw || stream.step.is_some() {
            return None;
        }
        // Each field has a seed of its own, so that two with the same range do not move together.
        let seed = variation.offset;
        let count = stream.count.min(MOST_VALUES);
        Some(union("random", json!({ "min": show(kind, min), "max": show(kind, max), "seed": seed, "count": count })))
    }

    /// Nested, shuffled and random values are written out until they repeat.
    fn list(&mut self, varying: &[&Variation<'_>], offset: usize, member: &Member, kind: Option<FieldKind>) -> Json {
        let stream = self.blueprint.stream;
        let lists: Option<Vec<_>> = varying.iter().map(|it| self.blueprint.listed(it, MOST_VALUES)).collect();
        let repeats_after = |lists: Vec<Vec<u128>>| {
            let whole_rounds = |length: &u64| lists.iter().all(|list| length.is_multiple_of(list.len() as u64));
            (1..=MOST_VALUES).find(|length| *length == stream.count || whole_rounds(length))
        };
        let length = lists.and_then(repeats_after);
        if length.is_none() {
            let (span, limit) = (varying[0].span, format!("needs this as a list, of more than {MOST_VALUES} values"));
            if let Some(counter) = self.counter(varying[0], offset, member, kind).filter(|_| varying.len() == 1) {
                self.findings.differ(span, limit, "the field counts in sequence, one step a frame");
                return counter;
            }
            if let Some(random) = self.random(varying, member, kind) {
                self.findings.differ(span, limit, "the tester draws its own values from the same range");
                return random;
            }
            self.findings.differ(span, limit, format!("the first {MOST_VALUES} values repeat"));
        }
        if length.is_none_or(|length| length > USUAL_VALUES) {
            self.findings.assume(varying[0].span, format!("a list may be so long; UHD400 takes {USUAL_VALUES} values"));
        }
        let value = |index| show(kind, bits::read(&self.blueprint.frame(index), offset, member.width));
        union("values", (0..length.unwrap_or(MOST_VALUES)).map(value).collect())
    }
}

fn show(address: Option<FieldKind>, value: u128) -> Json {
    address.map_or_else(|| json!(value as u64), |kind| json!(kind.show(value)))
}
