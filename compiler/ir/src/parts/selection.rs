//! Which frames of one stream a chain of selectors takes.

use std::ops::Range;
use std::sync::Arc;

use num_integer::Integer;

use super::sent_fields::{PartKeys, SentFields, Source, period_in};
use crate::matching::ValueSet;
use crate::program::Selectors;
use crate::trial::{Dscps, Stream};
use crate::units::Time;

/// To find whether a selection is empty, at most this many frames are tried. Beyond that the trial will show it.
const MOST_TRIED: u64 = 1 << 20;

pub(crate) struct Selection {
    /// These are the indices of the frames that are due within `.during`.
    pub(super) range: Range<u64>,
    /// These fields vary, and must have one of these values.
    tests: Vec<(Arc<Source>, ValueSet)>,
    /// This is set if only one of the stream's several classes is taken.
    class: Option<(Dscps, u8)>,
    pub(super) keys: PartKeys,
    /// After this many frames, the same ones are taken again for the same parts. It is `None` if that never happens.
    pub(super) period: Option<u64>,
}

/// Returns the period with which two things repeat together.
pub(super) fn common_period(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    let (one, other) = one.zip(other)?;
    (one / one.gcd(&other)).checked_mul(other)
}

/// Returns the period of a stream's outer DSCP.
pub(super) fn class_period(stream: &Stream) -> Option<u64> {
    if stream.replay.is_some() { None } else { period_in(stream, stream.dscp()?) }
}

/// Returns the index of the first frame that is due at `time` or later.
fn first_due_from(stream: &Stream, time: Time) -> u64 {
    let mut low = 0;
    let mut high = stream.count;
    while low < high {
        let middle = low + (high - low) / 2;
        if stream.due(middle) < time { low = middle + 1 } else { high = middle }
    }
    low
}

impl Selection {
    /// Returns `None` if plainly no frame is taken. The error says why it cannot be known which are.
    pub fn new(fields: &mut SentFields<'_>, selectors: &Selectors) -> Result<Option<Self>, String> {
        let stream = fields.stream;
        if stream.replay.is_some() && !(selectors.sent.is_empty() && selectors.each.is_empty()) {
            return Err(format!("`{}` is a replay, whose headers are not in the spec", stream.name));
        }
        let range = match selectors.during {
            Some((from, to)) => first_due_from(stream, from)..first_due_from(stream, to),
            None => 0..stream.count,
        };
        let keys = PartKeys { fields: Vec::new(), shuffle: stream.shuffled_order() };
        let mut selection = Self { range, tests: Vec::new(), class: None, keys, period: Some(1) };

        if let Some(&dscp) = selectors.classes.first() {
            let classes = stream.classes();
            if !classes.contains(&Some(dscp)) || selectors.classes.iter().any(|&other| other != dscp) {
                return Ok(None);
            }
            if classes.len() > 1 {
                selection.class = Some((Dscps::new(stream), dscp));
                selection.period = class_period(stream);
            }
        }
        for pattern in &selectors.sent {
            let Some(layers) = fields.layers_of(pattern) else { return Ok(None) };
            for (layer, header) in layers.into_iter().zip(&pattern.headers) {
                if !fields.has_layout(layer, header)? {
                    return Ok(None);
                }
                for field in &header.fields {
                    let Some(source) = fields.source(layer, &field.name)? else { return Ok(None) };
                    let (least, most) = source.bounds();
                    if !field.any_of.iter().any(|&(first, last)| first <= most && least <= last) {
                        return Ok(None);
                    }
                    if least < most {
                        selection.period = common_period(selection.period, source.period(stream));
                        selection.tests.push((source, ValueSet::new(field)));
                    }
                }
            }
        }
        for field in &selectors.each {
            let Some(layer) = fields.layer_of(field) else { return Ok(None) };
            let Some(source) = fields.source(layer, &field.name)? else { return Ok(None) };
            selection.period = common_period(selection.period, source.period(stream));
            selection.keys.fields.push(source);
        }
        Ok(if selection.range.is_empty() { None } else { Some(selection) })
    }

    /// Whether it takes every frame of its range.
    #[inline]
    pub(super) fn is_unfiltered(&self) -> bool {
        self.tests.is_empty() && self.class.is_none()
    }

    #[inline]
    pub(super) fn takes(&self, index: u64, shuffled: u64) -> bool {
        self.range.contains(&index) && self.matches(index, shuffled)
    }

    /// Whether it would take the frame if it had no `.during`.
    #[inline]
    pub(super) fn matches(&self, index: u64, shuffled: u64) -> bool {
        self.class.as_ref().is_none_or(|(dscps, dscp)| dscps.at(index) == Some(*dscp))
            && self.tests.iter().all(|(source, values)| values.contains(source.at(index, shuffled)))
    }

    /// Whether it is certain that no frame is taken.
    pub fn is_surely_empty(&self) -> bool {
        let different_frames = self.period.unwrap_or(u64::MAX).min(self.range.end - self.range.start);
        let mut tried = self.range.start..self.range.start + different_frames;
        different_frames <= MOST_TRIED && !tried.any(|index| self.takes(index, self.keys.shuffle.at(index)))
    }
}
