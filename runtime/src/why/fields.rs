//! Finds the sizes, or the values of a field, to which a stream's loss is confined.
//!
//! The lost frames always have some set of values, so the question is whether chance explains that set. Say that
//! `udp.src` has 1,000 values, and that 10 separate losses all have the value 1007. Each had 1 chance in 1,000 of that,
//! and any of 1,000 values would have been as striking, which makes 1 in 10^27. For two losses it is 1 in 1,000, and
//! nothing is claimed. Losses in a row count as one, and so do all those within one stretch of a slowly changing field.

use std::ops::{Range, RangeInclusive};

use foldhash::{HashMap, HashMapExt};
use trafspec_ir::frames::FrameBuilder;
use trafspec_ir::matching::FieldReader;
use trafspec_ir::program::{FieldRef, Generator, Header};
use trafspec_ir::trial::{Stream, StreamId};
use trafspec_ir::units::{Quantity, Unit};
use trafspec_ir::values::Values;
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::{Protocol, bits};

use super::CHANCE;
use super::times::Rhythm;
use super::words::{self, count};
use crate::evidence::frame_name;
use crate::results::{LostFrames, WhyCode};

/// A field with more values than this among the frames that are looked at is passed over.
const MOST_VALUES: usize = 1 << 17;
/// So many fields of a stream are looked at, and so many are reported.
const MOST_FIELDS: usize = 16;
const MOST_REPORTED: usize = 3;
/// So many values, or ranges of them, are listed.
const MOST_LISTED: usize = 8;
/// A replayed frame must be built and dissected for each field, which takes this much longer than a generator.
const REPLAY_COST: u64 = 32;
/// A capture may vary any field, and these are the ones that devices decide by.
const REPLAY_FIELDS: [(Protocol, &[&str]); 6] = [
    (Protocol::Eth, &["type", "dst"]),
    (Protocol::Vlan, &["id"]),
    (Protocol::Ipv4, &["proto", "src", "dst", "dscp", "ttl"]),
    (Protocol::Ipv6, &["src", "dst", "hop_limit"]),
    (Protocol::Udp, &["src", "dst"]),
    (Protocol::Tcp, &["src", "dst"]),
];

/// The size of a stream's frames, or one of their fields.
struct Property<'a> {
    /// This is `None` for the size.
    field: Option<FieldRef>,
    /// It gives `None` for a frame that lacks the field.
    value_at: Box<dyn Fn(u64) -> Option<u128> + 'a>,
}

impl Property<'_> {
    fn name(&self) -> String {
        self.field.as_ref().map_or_else(|| "size".to_owned(), ToString::to_string)
    }

    fn show(&self, value: u128) -> String {
        match &self.field {
            Some(field) => field.show(value),
            None => Quantity::new(value as u64, Unit::Size).to_string(),
        }
    }
}

/// Returns the properties that differ between a stream's frames.
fn properties(id: StreamId, stream: &Stream) -> Vec<Property<'_>> {
    let mut properties = Vec::new();
    if stream.sizes.fixed().is_none() {
        properties.push(Property { field: None, value_at: Box::new(|index| Some(stream.sizes.at(index).into())) });
    }
    if stream.replay.is_some() {
        for (protocol, name) in REPLAY_FIELDS.iter().flat_map(|(it, names)| names.iter().map(move |name| (*it, *name)))
        {
            let field = FieldRef { header: Header::Standard(protocol), occurrence: 0, name: name.to_owned() };
            let Some(reader) = FieldReader::new(&field) else { continue };
            let builder = FrameBuilder::new(id, stream);
            let value_at = move |index| reader.read(&builder.frame(index, Stamp::new(TrialTag::default(), 0)));
            properties.push(Property { field: Some(field), value_at: Box::new(value_at) });
        }
        return properties;
    }
    let layers = &stream.packet.layers;
    for (at, layer) in layers.iter().enumerate() {
        for set in &layer.fields {
            // These follow from other fields, or from the frame's place in the stream.
            let is_derived =
                matches!(set.value, Generator::Masked { .. } | Generator::Sequence { .. } | Generator::BadChecksum);
            let Some(place) = layer.place(&set.name) else { continue };
            if is_derived || set.value.constant().is_some() {
                continue;
            }
            let occurrence = layers[..at].iter().filter(|outer| outer.header == layer.header).count();
            let field = FieldRef { header: layer.header.clone(), occurrence, name: set.name.clone() };
            let values = Values::new(&set.value);
            let shuffle = stream.shuffled_order();
            let value_at = move |index| Some(values.at(index, shuffle.at(index)) & bits::max_value(place.width));
            properties.push(Property { field: Some(field), value_at: Box::new(value_at) });
        }
    }
    properties.truncate(MOST_FIELDS);
    properties
}

/// Returns what sets one frame apart from the others of its stream, as in `udp.src 1007`.
pub(super) fn values_of(id: StreamId, stream: &Stream, index: u64) -> Vec<String> {
    let describe = |it: &Property<'_>| Some(format!("{} {}", it.name(), it.show((it.value_at)(index)?)));
    properties(id, stream).iter().filter_map(describe).take(MOST_LISTED).collect()
}

/// Returns an upper bound for the logarithm of the number of ways to choose `some` of `all`.
pub(super) fn ln_choose(all: f64, some: f64) -> f64 {
    let fewer = some.min(all - some);
    if fewer <= 0.0 {
        return 0.0;
    }
    let by_entropy = fewer * (all / fewer).ln() + (all - fewer) * (all / (all - fewer)).ln();
    by_entropy.min(fewer * all.ln())
}

/// The frames that have one value.
#[derive(Clone, Copy, Default)]
struct Frames {
    sent: u64,
    /// So many were sent from the first loss to the last.
    in_span: u64,
    lost: u64,
}

/// How the lost frames are spread over the values of one property.
struct Spread {
    /// These are the values that some lost frame had, in rising order. Neighbours among those sent make one range.
    ranges: Vec<(RangeInclusive<u128>, u64)>,
    values: u64,
    /// These are the frames with any of those values.
    such: Frames,
    /// This is the greatest value of which no frame was lost.
    greatest_spared: Option<u128>,
    ln_chance: f64,
}

impl Spread {
    /// `runs` are the lost frames among `examined`. Returns `None` if nothing can be said of the property.
    fn of(property: &Property<'_>, runs: &[Range<u64>], examined: &Range<u64>) -> Option<Self> {
        let span = runs.first()?.start..runs.last()?.end;
        let mut by_value: HashMap<Option<u128>, Frames> = HashMap::new();
        let mut later_runs = runs;
        let mut last_value = None;
        let mut has_changed = true;
        let mut separate_losses = 0u64;
        for index in examined.clone() {
            let value = (property.value_at)(index);
            has_changed |= std::mem::replace(&mut last_value, value) != value;
            let frames = by_value.entry(value).or_default();
            frames.sent += 1;
            frames.in_span += u64::from(span.contains(&index));
            if let Some(run) = later_runs.first().filter(|run| run.start <= index) {
                value?;
                frames.lost += 1;
                separate_losses += u64::from(index == run.start && has_changed);
                has_changed = false;
                if index + 1 == run.end {
                    later_runs = &later_runs[1..];
                }
            }
            if by_value.len() > MOST_VALUES {
                return None;
            }
        }
        let mut sorted: Vec<_> = by_value.into_iter().collect();
        sorted.sort_unstable_by_key(|&(value, _)| value);
        let mut spread = Self::gather(&sorted);

        let all = sorted.len() as f64;
        let span_len = (span.end - span.start) as f64;
        // Nothing is learnt from the last of the runs if it is the few frames between them that stand out.
        let losses = (separate_losses - u64::from(2 * spread.values > sorted.len() as u64)) as f64;
        // If no such frame got through, each run also had to start on exactly the right frame.
        let is_exact = spread.such.in_span == spread.such.lost;
        let right_places = if is_exact { runs.len() as f64 } else { spread.such.in_span as f64 };
        let sets = ln_choose(all, spread.values as f64).min(2.0 * spread.ranges.len() as f64 * all.ln());
        spread.ln_chance = sets + losses * (right_places / span_len).ln();
        (spread.such.in_span < span.end - span.start).then_some(spread)
    }

    fn gather(sorted: &[(Option<u128>, Frames)]) -> Self {
        let mut spread =
            Self { ranges: Vec::new(), values: 0, such: Frames::default(), greatest_spared: None, ln_chance: 0.0 };
        let mut follows_lost_value = false;
        for &(value, frames) in sorted {
            let Some(value) = value else { continue };
            if frames.lost == 0 {
                spread.greatest_spared = Some(value);
                follows_lost_value = false;
                continue;
            }
            spread.values += 1;
            spread.such.sent += frames.sent;
            spread.such.in_span += frames.in_span;
            spread.such.lost += frames.lost;
            match spread.ranges.last_mut() {
                Some((range, values)) if follows_lost_value => {
                    *range = *range.start()..=value;
                    *values += 1;
                }
                _ => spread.ranges.push((value..=value, 1)),
            }
            follows_lost_value = true;
        }
        spread
    }

    /// As in `udp.src 1007, 1100 or 1201`.
    fn describe_values(&self, property: &Property<'_>) -> String {
        let mut items = Vec::new();
        for (range, values) in self.ranges.iter().take(MOST_LISTED + 1) {
            let [first, last] = [*range.start(), *range.end()].map(|value| property.show(value));
            match values {
                1 => items.push(first),
                2 => items.extend([first, last]),
                _ => items.push(format!("{first} to {last}")),
            }
        }
        if items.len() <= MOST_LISTED {
            return format!("{} {}", property.name(), words::list(items, "or"));
        }
        format!(
            "one of {} values of {}, such as {}",
            count(self.values),
            property.name(),
            words::list(&items[..3], "or")
        )
    }

    fn describe(&self, property: &Property<'_>) -> String {
        let mut text = format!("every lost frame had {}", self.describe_values(property));
        if self.such.lost == self.such.sent {
            text += ", and every such frame was lost";
        } else {
            text += &format!(", and {} of the {} such frames were lost", count(self.such.lost), count(self.such.sent));
        }
        if property.field.is_none()
            && self.such.lost == self.such.sent
            && let (Some(spared), [(lost, _)]) = (self.greatest_spared, &self.ranges[..])
            && spared < *lost.start()
        {
            text += &format!("; the largest that got through was {}", property.show(spared));
        }
        text
    }
}

/// Something that every lost frame had.
pub(super) struct Confinement {
    pub code: WhyCode,
    pub text: String,
    /// Every frame that had it was lost.
    pub is_exact: bool,
}

/// Returns what the lost frames have in common, the most telling first. At most `effort` frames are looked at.
pub(super) fn confinements(
    id: StreamId,
    stream: &Stream,
    lost: &LostFrames,
    sent: u64,
    effort: u64,
    rhythm: Option<Rhythm>,
) -> Vec<Confinement> {
    let Some(span) = lost.span().filter(|_| lost.run_count > 1) else { return Vec::new() };
    let effort = if stream.replay.is_some() { effort / REPLAY_COST } else { effort };
    let end = sent.min(lost.known_until());
    let examined = if end <= effort { 0..end } else { span.start..end.min(span.start + effort) };
    let within = lost.runs().iter().take_while(|run| run.start < examined.end);
    let runs: Vec<Range<u64>> = within.map(|run| run.start..run.end.min(examined.end)).collect();

    let properties = properties(id, stream);
    let threshold = (CHANCE / properties.len() as f64).ln();
    let mut found = Vec::new();
    for property in &properties {
        let Some(spread) = Spread::of(property, &runs, &examined) else { continue };
        // If every hundredth frame is lost, then so are some values of any field whose period is not coprime to 100.
        let is_exact_in_span = spread.such.in_span == spread.such.lost;
        let is_due_to_rhythm = rhythm.is_some_and(|rhythm| !is_exact_in_span || spread.values > rhythm.lost);
        // A full queue that beats against a counter spares some of its values, and a long list of the rest is no clue.
        let is_small_part = spread.ranges.len() <= MOST_LISTED && 2 * spread.such.sent <= examined.end - examined.start;
        let is_telling = is_exact_in_span || is_small_part || spread.values <= MOST_LISTED as u64;
        if spread.ln_chance < threshold && is_telling && !is_due_to_rhythm {
            found.push((property, spread));
        }
    }
    found.sort_by(|(_, one), (_, other)| one.ln_chance.total_cmp(&other.ln_chance));
    let Some((_, best)) = found.first() else { return Vec::new() };

    // A field that only moves with the best one says nothing new, unless it fits just as well.
    let is_exact = best.such.lost == best.such.sent;
    let is_rival = |spread: &Spread| {
        let is_as_simple = spread.values <= best.values.max(MOST_LISTED as u64);
        is_as_simple && (spread.such.sent == best.such.sent || !is_exact)
    };
    let reported: Vec<_> = found.iter().filter(|(_, spread)| is_rival(spread)).take(MOST_REPORTED).collect();
    let mut confinements = Vec::new();
    for (at, (property, spread)) in reported.iter().enumerate() {
        let mut text = spread.describe(property);
        if examined != (0..sent) {
            let [first, last] = [examined.start, examined.end - 1].map(|index| frame_name(stream, index));
            text = format!("from {first} to {last}, {text}");
        }
        if is_exact && at > 0 {
            text += &format!("; it moves with {}, so either may be what matters", reported[0].0.name());
        }
        let code = if property.field.is_some() { WhyCode::LostByField } else { WhyCode::LostBySize };
        confinements.push(Confinement { code, text, is_exact });
    }
    confinements
}
