//! Shares out the fields that vary among header counters, user-defined fields and the table UDF.

use std::cmp::Reverse;
use std::ops::Range;

use serde_json::{Value as Json, json};
use trafspec_ir::program::{Generator, Payload};
use trafspec_ir::source::Span;
use trafspec_ir::trial::Stream;
use trafspec_wire::Protocol;

use super::headers::Headers;
use super::object::{Object, hex};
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
    span: Span,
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
    let uncounted = blueprint.variations.iter().filter(|field| !headers.count(blueprint, field));
    let mut patches: Vec<Patch> = uncounted.map(|field| Patch::of(blueprint, field)).collect();
    let fixed = |name: &str, at: usize, period| Patch {
        name: name.to_owned(),
        bytes: at..at + 2,
        period,
        counter: None,
        span: stream.spans.packet,
    };
    patches.extend(headers.odd_tag_types.iter().map(|&at| fixed("vlan.tpid", at, 1)));
    if stream.packet.outer_tags().filter(|tag| tag.protocol() == Some(Protocol::Vlan)).count() > 1 {
        findings.assume(stream.spans.packet, "the first of stacked VLAN tags is the outermost");
    }

    let padded = &stream.packet.layers[headers.native..];
    let has_length = padded.iter().filter_map(|layer| layer.protocol()).any(|it| it.length_excludes().is_some());
    if has_length && stream.sizes.fixed().is_none() {
        let limit = "cannot change the lengths in tunnelled or unusual headers from frame to frame";
        findings.refuse(stream.spans.size, limit, "send a stream for each size");
    }
    let whole = common_period(blueprint.variations.iter().map(|field| period(blueprint, field)), stream.count);
    for checksum in blueprint.checksums.iter().filter(|it| it.varies && it.layer >= headers.native) {
        let (name, field) = (checksum.protocol.name(), checksum.protocol.field("checksum"));
        if whole > LISTED || stream.payload == Payload::Random && checksum.protocol != Protocol::Ipv4 {
            findings.differ(
                stream.packet.layers[checksum.layer].span,
                format!("does not compute this {name} checksum, and lists at most {LISTED} known ones"),
                "it keeps its first value, which is wrong in other frames",
            );
        } else if let Some(field) = field {
            patches.push(fixed(&format!("{name}.checksum"), checksum.start + field.offset as usize / 8, whole));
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
    let (mut udfs, mut columns) = (Vec::new(), Vec::new());
    for patch in patches {
        match if udfs.len() < most { patch.udf(blueprint, findings) } else { None } {
            Some(udf) => udfs.push(udf.then(format!("set {}", udfs.len() + 1))),
            None => columns.push(patch),
        }
    }
    Fields { udfs, table: (!columns.is_empty()).then(|| table(blueprint, columns, findings)) }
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
        }
        overlaps
    });
    patches
}

impl Patch {
    fn of(blueprint: &Blueprint<'_>, field: &Variation<'_>) -> Self {
        let (mut bits, stream) = (field.changing(), blueprint.stream);
        if field.width as usize <= UDF_BYTES * 8 {
            bits.start = field.offset;
        }
        let bytes = bits.start.min(bits.end - 1) / 8..bits.end.div_ceil(8);
        let shift = bytes.end * 8 - bits.end;
        let counter = match field.generator {
            _ if blueprint.is_shuffled(field) => None,
            Generator::Counter { step, count, every, down, .. } => {
                Some(Counter { step: step << shift, count: count.min(stream.count), every, down })
            }
            Generator::Sequence { step, .. } => Some(Counter {
                step: (step as i32).unsigned_abs().into(),
                count: stream.count,
                every: 1,
                down: (step as i32) < 0,
            }),
            _ => None,
        };
        let name = format!("{}.{}", stream.packet.layers[field.layer].header.name(), field.name);
        Self { name, bytes, period: period(blueprint, field), counter, span: field.span }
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
            _ => (self.period <= LISTED).then(|| {
                let values: Vec<String> = (0..self.period).map(value).collect();
                udf.with("counterMode", "udfValueListMode").with("valueList", format!("{{{}}}", values.join(" ")))
            }),
        }
    }
}

fn table(blueprint: &Blueprint<'_>, mut columns: Vec<Patch>, findings: &mut Findings) -> Json {
    columns.sort_by_key(|column| column.bytes.start);
    findings.assume(blueprint.stream.spans.packet, "the table UDF takes none of the card's other UDFs");
    let period = common_period(columns.iter().map(|column| column.period), blueprint.stream.count);
    for column in columns.iter().filter(|column| period > LISTED && !LISTED.is_multiple_of(column.period)) {
        findings.differ(
            column.span,
            format!(
                "has no UDF left that can count this field (see `udfs` in the lab file), and lists {LISTED} values"
            ),
            format!("it starts again after {LISTED} frames"),
        );
    }
    let row = |index| {
        let frame = blueprint.frame(index);
        columns.iter().map(|column| hex(&frame[column.bytes.clone()])).collect::<Vec<_>>().join(" ")
    };
    let heads = columns.iter().map(|it| json!({ "name": it.name, "offset": it.bytes.start, "size": it.bytes.len() }));
    json!({ "columns": heads.collect::<Vec<_>>(), "rows": (0..period.min(LISTED)).map(row).collect::<Vec<_>>() })
}
