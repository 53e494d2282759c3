//! From a frame's index to its part, and what was sent of each part.

use std::ops::Range;

use super::PlanClock;
use super::numbering::Numbering;
use super::selection::{Selection, class_period, common_period};
use super::sent_fields::{PartKeys, SentFields};
use crate::program::Selectors;
use crate::trial::{Dscps, Stream};
use crate::units::Nanos;

/// This stands for the part of a frame that is not selected.
pub const NO_PART: u32 = u32::MAX;

/// The parts that one chain of selectors makes of one stream. They are numbered from 0, and some may have no frames.
pub struct Partition {
    selection: Selection,
    numbering: Numbering,
    parts: usize,
}

/// What was sent of one part.
#[derive(Clone, Copy, Debug, Default)]
pub struct SentPart {
    pub frames: u64,
    pub bytes: u64,
    /// This is the index of its first frame.
    pub first: u64,
    /// This is the longest planned time between two of its frames in succession.
    pub longest_interval: Nanos,
    /// If the stream has several classes, there is a bit here for each DSCP that the part has.
    pub classes: u64,
}

impl Partition {
    /// Returns `None` if no frame is selected. The selectors must be among the stream's `parts`, which are checked.
    pub fn new(fields: &mut SentFields<'_>, selectors: &Selectors) -> Option<Self> {
        let selection = Selection::new(fields, selectors).ok()??;
        let (numbering, parts) = Numbering::new(&selection);
        Some(Self { selection, numbering, parts })
    }

    pub fn parts(&self) -> usize {
        self.parts
    }

    /// Returns the indices outside which no frame is selected.
    #[inline]
    pub fn range(&self) -> Range<u64> {
        self.selection.range.clone()
    }

    /// Returns after how many frames of its range the parts repeat, or `None` if they never do.
    pub fn period(&self) -> Option<u64> {
        self.selection.period
    }

    /// Whether all frames of its range are in one part.
    pub fn is_undivided(&self) -> bool {
        self.parts == 1 && self.selection.is_unfiltered()
    }

    pub fn keys(&self) -> PartKeys {
        self.selection.keys.clone()
    }

    /// Returns the part of a frame, or [`NO_PART`].
    #[inline]
    pub fn part_of(&self, index: u64) -> u32 {
        let shuffled = self.selection.keys.shuffle.at(index);
        if self.selection.takes(index, shuffled) { self.numbering.at(index, shuffled) } else { NO_PART }
    }

    /// Returns whether a frame would be selected without `.during`, and if so puts the values of its `.each` in `key`.
    pub fn key_at_any_time(&self, index: u64, key: &mut Vec<u128>) -> bool {
        let shuffled = self.selection.keys.shuffle.at(index);
        if !self.selection.matches(index, shuffled) {
            return false;
        }
        key.clear();
        key.extend(self.selection.keys.fields.iter().map(|field| field.at(index, shuffled)));
        true
    }

    /// Finds the parts of successive frames from `first` on, which is quicker than one at a time.
    #[inline]
    pub fn fill(&self, first: u64, parts: &mut [u32]) {
        let Selection { range, keys, .. } = &self.selection;
        let is_within = range.start <= first && first + parts.len() as u64 <= range.end;
        if parts.len() > 1 && is_within && self.selection.is_unfiltered() && keys.shuffle.is_sequential() {
            self.numbering.fill(first, parts);
        } else {
            for (index, part) in (first..).zip(parts) {
                *part = self.part_of(index);
            }
        }
    }

    /// Returns what each part has of the stream's first `frames` frames, or `None` if that would mean visiting more
    /// than `most_visits` frames.
    ///
    /// If the parts and the sizes repeat together every 256 frames, then a billion frames are 3,906,250 times the first
    /// 256. The next 256 are visited as well, to find the intervals that reach from one round into the next.
    pub fn totals(&self, stream: &Stream, frames: u64, most_visits: u64) -> Option<Vec<SentPart>> {
        let start = self.selection.range.start;
        let length = self.selection.range.end.min(frames).saturating_sub(start);
        let clock = PlanClock::new(stream);
        let has_several_classes = stream.classes().len() > 1;
        if self.is_undivided() && !has_several_classes && stream.replay.is_none() {
            let bytes = stream.sizes.total(start + length) - stream.sizes.total(start);
            let longest_interval = clock.longest_step();
            return Some(vec![SentPart { frames: length, bytes, first: start, longest_interval, classes: 0 }]);
        }

        let mut period = common_period(self.period(), stream.sizes.generator().period());
        period = common_period(period, Some(stream.burst));
        if has_several_classes || stream.replay.is_some() {
            period = common_period(period, class_period(stream));
        }
        let period = period.unwrap_or(u64::MAX).min(length.max(1));
        if period > most_visits {
            return None;
        }
        let rounds = length / period;
        let rest = length % period;
        let dscps = Dscps::new(stream);
        let mut totals = vec![SentPart::default(); self.parts];
        let mut last_frames = vec![0; self.parts];
        for offset in 0..length.min(2 * period) {
            let index = start + offset;
            let part = self.part_of(index) as usize;
            let Some(total) = totals.get_mut(part) else { continue };
            if total.frames == 0 {
                total.first = index;
            } else {
                total.longest_interval = total.longest_interval.max(clock.between(last_frames[part], index));
            }
            last_frames[part] = index;
            if offset < period {
                let times = rounds + u64::from(offset < rest);
                total.frames += times;
                total.bytes += times * u64::from(stream.sizes.at(index));
                if has_several_classes && let Some(dscp) = dscps.at(index) {
                    total.classes |= 1 << dscp;
                }
            }
        }
        // With nested counters, a part may also be silent for long before its first frame, or after its last.
        if length <= 2 * period {
            for (total, &last) in totals.iter_mut().zip(&last_frames).filter(|(it, _)| it.longest_interval > Nanos(0)) {
                let before = clock.between(start, total.first);
                let after = clock.between(last, start + length - 1);
                total.longest_interval = total.longest_interval.max(before).max(after);
            }
        }
        Some(totals)
    }
}
