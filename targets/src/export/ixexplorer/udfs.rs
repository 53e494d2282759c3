//! Shares out the fields that vary among header counters, user-defined fields and the table UDF.

use std::cmp::Reverse;
use std::ops::Range;

use serde_json::{Value as Json, json};
use trafspec_ir::program::{Generator, Payload};
use trafspec_ir::source::Span;
use trafspec_ir::trial::Stream;
use trafspec_wire::{FieldKind, Protocol, bits};

use super::headers::Headers;
use super::object::{Object, hex};
use super::tcl;
use crate::export::tester::{Blueprint, Findings, Variation};

/// The most values in a list, or rows in a table.
const LISTED: u64 = 4096;
const INNER_REPEAT: u64 = 1 << 24;
const UDF_BYTES: usize = 4;

pub(super) struct Fields {
    pub udfs: Vec<Object>,
    pub table: Option<Json>,
}

/// Whole bytes that something must write in each frame.
struct Patch {
    name: String,
    bytes: Range<usize>,
    /// After how many frames they repeat, or the stream ends.
    period: u64,
    counter: Option<Counter>,
    /// This is set if all that varies in these bytes is one `random` field.
    random: Option<Random>,
    span: Span,
}

/// The card draws single bits, so it can fill only a range whose length is a power of two, and which starts at a
/// multiple of that.
struct Random {
    kind: FieldKind,
    first: u128,
    drawn_bits: u32,
    /// The bits of the frame that hold the whole field.
    field: Range<usize>,
}

struct Counter {
    step: u128,
    count: u64,
    every: u64,
    down: bool,
}

/// A shuffled order can only be listed, so a long one is given up.
pub(super) fn in_reachable_order(stream: &Stream, findings: &mut Findings) -> Stream {
    let too_long = stream.shuffle.is_some_and(|round| round.min(stream.count) > LISTED);
    if too_long {
        findings.differ(stream.spans.name, format!("shuffles at most {LISTED} frames"), "the order is sequential");
    }
    Stream { shuffle: stream.shuffle.filter(|_| !too_long), ..stream.clone() }
}

pub(super) fn assign(blueprint: &Blueprint<'_>, headers: &mut Headers, most: usize, findings: &mut Findings) -> Fields {
    let stream = blueprint.stream;
    let mut patches = Vec::new();
    for field in &blueprint.variations {
        // A UDF writes whole bytes over a header's counter, so fields that change the same byte must share one patch.
        let others = || blueprint.variations.iter().filter(|other| other.offset != field.offset);
        let is_clear = |bytes: &Range<usize>| others().all(|other| !overlap(bytes, &changing_bytes(other)));
        let changing = changing_bytes(field);
        if is_clear(&changing) && headers.count(blueprint, field) {
            continue;
        }
        // A UDF is easier to read if it holds the whole field.
        let whole = field.offset / 8..(field.offset + field.width as usize).div_ceil(8);
        let is_alone = others().all(|other| !overlap(&whole, &(other.offset / 8..changing_bytes(other).end)));
        let bytes = if whole.len() <= UDF_BYTES && is_alone { whole } else { changing };
        patches.push(Patch::of(blueprint, field, bytes));
    }
    let fixed = |name: &str, at: usize, period| Patch {
        name: name.to_owned(),
        bytes: at..at + 2,
        period,
        counter: None,
        random: None,
        span: stream.spans.packet,
    };
    patches.extend(headers.odd_tag_types.iter().map(|&at| fixed("vlan.tpid", at, 1)));
    if stream.packet.outer_tags().filter(|tag| tag.protocol() == Some(Protocol::Vlan)).count() > 1 {
        findings.assume(stream.spans.packet, "the first of stacked VLAN tags is the outermost");
    }

    let padded = &stream.packet.layers[headers.native..];
    let has_length = padded.iter().filter_map(|layer| layer.protocol()).any(|it| it.length_excludes().is_some());
    let has_checksum = blueprint.checksums.iter().any(|it| it.varies && it.layer >= headers.native);
    if (has_length || has_checksum) && stream.sizes.fixed().is_none() {
        let limit = "cannot change the lengths in tunnelled or unusual headers from frame to frame";
        findings.refuse(stream.spans.size, limit, "send a stream for each size");
    }
    let whole = common_period(blueprint.variations.iter().map(|field| period(blueprint, field)), stream.count);
    for checksum in blueprint.checksums.iter().filter(|it| it.varies && it.layer >= headers.native) {
        let name = checksum.protocol.name();
        if whole > LISTED || stream.payload == Payload::Random && checksum.protocol != Protocol::Ipv4 {
            findings.differ(
                stream.packet.layers[checksum.layer].span,
                format!("does not compute this {name} checksum, and lists at most {LISTED} known ones"),
                "it keeps its first value, which is wrong in other frames",
            );
        } else if let Some(place) = stream.packet.layers[checksum.layer].place("checksum") {
            patches.push(fixed(&format!("{name}.checksum"), place.within(checksum.start) / 8, whole));
        }
    }
    if !patches.is_empty() {
        findings.assume(
            stream.spans.packet,
            "the card computes its checksums after the UDFs, and has room for their values",
        );
    }

    // The longest patches get the UDFs, so that the table stays short.
    let mut patches = merged(patches, stream.count);
    patches.sort_by_key(|patch| Reverse(patch.period));
    let mut udfs = Vec::new();
    let mut columns = Vec::new();
    let mut ran_out = false;
    for patch in patches {
        if udfs.len() == most {
            ran_out = true;
            columns.push(patch);
        } else if let Some(udf) = patch.udf(blueprint, findings) {
            udfs.push(udf.then(format!("set {}", udfs.len() + 1)));
        } else {
            columns.push(patch);
        }
    }
    Fields { udfs, table: (!columns.is_empty()).then(|| table(blueprint, columns, ran_out, findings)) }
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

/// The bytes in which a field's frames differ. A counter leaves alone the bits below its step.
fn changing_bytes(field: &Variation<'_>) -> Range<usize> {
    let mut bits = field.changing();
    if let Generator::Counter { step, .. } = field.generator {
        bits.end -= (step.trailing_zeros() as usize).min(bits.len().saturating_sub(1));
    }
    bits.start.min(bits.end - 1) / 8..bits.end.div_ceil(8)
}

fn period(blueprint: &Blueprint<'_>, field: &Variation<'_>) -> u64 {
    let stream = blueprint.stream;
    let written = stream.packet.layers[field.layer].get(field.name).and_then(Generator::period);
    written.map_or(u64::MAX, |period| stream.shuffle.unwrap_or(period)).min(stream.count)
}

fn common_period(periods: impl Iterator<Item = u64>, count: u64) -> u64 {
    periods.fold(1, |common, period| num_integer::lcm(u128::from(common), period.into()).min(count.into()) as u64)
}

/// Fields that share a byte are written as one.
fn merged(mut patches: Vec<Patch>, count: u64) -> Vec<Patch> {
    patches.sort_by_key(|patch| patch.bytes.start);
    patches.dedup_by(|next, kept| {
        let overlaps = next.bytes.start < kept.bytes.end;
        if overlaps {
            kept.bytes.end = kept.bytes.end.max(next.bytes.end);
            kept.period = common_period([kept.period, next.period].into_iter(), count);
            kept.counter = None;
            kept.random = None;
        }
        overlaps
    });
    patches
}

impl Patch {
    fn of(blueprint: &Blueprint<'_>, field: &Variation<'_>, bytes: Range<usize>) -> Self {
        let stream = blueprint.stream;
        let bits = field.offset..field.offset + field.width as usize;
        // The bytes may end after the field, or before those of its bits that never change.
        let in_bytes =
            |step: u128| step >> bits.end.saturating_sub(bytes.end * 8) << (bytes.end * 8).saturating_sub(bits.end);
        let counter = match field.generator {
            _ if blueprint.is_shuffled(field) => None,
            Generator::Counter { step, count, every, down, .. } => {
                Some(Counter { step: in_bytes(step), count: count.min(stream.count), every, down })
            }
            Generator::Sequence { step, .. } => Some(Counter {
                step: (step as i32).unsigned_abs().into(),
                count: stream.count,
                every: 1,
                down: (step as i32) < 0,
            }),
            _ => None,
        };
        let header = &stream.packet.layers[field.layer].header;
        let random = match (&field.generator, header.field_type(field.name)) {
            (&Generator::Random { min, max, .. }, Some(place)) => Some(Random::within(min, max, place.kind, bits)),
            _ => None,
        };
        let name = format!("{}.{}", header.name(), field.name);
        Self { name, bytes, period: period(blueprint, field), counter, random, span: field.span }
    }

    fn udf(&self, blueprint: &Blueprint<'_>, findings: &mut Findings) -> Option<Object> {
        if self.bytes.len() > UDF_BYTES {
            return None;
        }
        let value = |index| hex(&blueprint.frame(index)[self.bytes.clone()]);
        let udf = Object::new("udf").with("enable", true).with("offset", self.bytes.start);
        let udf = udf.with("udfSize", self.bytes.len() * 8);
        let counting = |udf: Object, mode: &str, counter: &Counter| {
            udf.with("counterMode", mode)
                .with("continuousCount", false)
                .with("initval", value(0))
                .with("step", counter.step)
                .with("repeat", counter.count)
        };
        match &self.counter {
            Some(counter @ Counter { every: 1, down, .. }) => {
                Some(counting(udf, "udfCounterMode", counter).with("updown", if *down { "dddd" } else { "uuuu" }))
            }
            Some(counter @ Counter { every: ..=INNER_REPEAT, down: false, .. }) => {
                findings.assume(self.span, "a nested counter holds each value for `innerRepeat` frames");
                let nested = counting(udf, "udfNestedCounterMode", counter);
                Some(nested.with("innerRepeat", counter.every).with("innerStep", 1).with("innerLoop", 1))
            }
            _ if self.period <= LISTED => {
                let values = tcl::wrapped((0..self.period).map(value));
                Some(udf.with("counterMode", "udfValueListMode").with("valueList", values))
            }
            _ => self.random.as_ref().map(|random| self.drawn(udf, random, blueprint, findings)),
        }
    }

    fn drawn(&self, udf: Object, random: &Random, blueprint: &Blueprint<'_>, findings: &mut Findings) -> Object {
        let Random { kind, first, drawn_bits, ref field } = *random;
        let last = first | bits::max_value(drawn_bits);
        let instead = format!("the card draws its own, from {} to {}", kind.show(first), kind.show(last));
        findings.differ(self.span, format!("lists at most {LISTED} of our random values"), instead);
        let mut values = blueprint.frame(0);
        bits::write(&mut values, field.start, field.len() as u32, first);
        let mut pinned = vec![0xff; values.len()];
        bits::write(&mut pinned, field.end - drawn_bits as usize, drawn_bits, 0);
        udf.with("counterMode", "udfRandomMode")
            .with("maskselect", hex(&pinned[self.bytes.clone()]))
            .with("maskval", hex(&values[self.bytes.clone()]))
    }
}

impl Random {
    /// The longest range that the card can fill between these values.
    fn within(min: u128, max: u128, kind: FieldKind, field: Range<usize>) -> Self {
        let start_of = |drawn_bits: u32| {
            let low_bits = bits::max_value(drawn_bits);
            let first = min.checked_add(low_bits)? & !low_bits;
            (first | low_bits <= max).then_some((first, drawn_bits))
        };
        let (first, drawn_bits) = (1..=field.len() as u32).rev().find_map(start_of).unwrap_or((min, 0));
        Self { kind, first, drawn_bits, field }
    }
}

fn table(blueprint: &Blueprint<'_>, mut columns: Vec<Patch>, ran_out: bool, findings: &mut Findings) -> Json {
    columns.sort_by_key(|column| column.bytes.start);
    findings.assume(blueprint.stream.spans.packet, "the table UDF takes none of the card's other UDFs");
    let period = common_period(columns.iter().map(|column| column.period), blueprint.stream.count);
    for column in columns.iter().filter(|column| period > LISTED && !LISTED.is_multiple_of(column.period)) {
        let limit = if ran_out {
            format!("has no UDF left for this field (see `udfs` in the lab file), and lists at most {LISTED} values")
        } else {
            format!("cannot count this field with a UDF, and lists at most {LISTED} values")
        };
        findings.differ(column.span, limit, format!("it starts again after {LISTED} frames"));
    }
    let row = |index| {
        let frame = blueprint.frame(index);
        let cells: Vec<String> = columns.iter().map(|column| hex(&frame[column.bytes.clone()])).collect();
        cells.join(" ")
    };
    let heads = columns.iter().map(|it| json!({ "name": it.name, "offset": it.bytes.start, "size": it.bytes.len() }));
    let length = period.min(LISTED);
    let rows: Vec<String> = (0..length).map(row).collect();
    let words = tcl::wrapped(rows.iter().map(|row| tcl::list([row])));
    json!({ "columns": heads.collect::<Vec<_>>(), "rows": rows, "row_list": words })
}
