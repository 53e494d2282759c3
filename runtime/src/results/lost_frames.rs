//! Which frames of a stream never arrived, in a bounded amount of memory.

use std::ops::Range;

/// The indices of lost frames, as runs of successive ones. The totals are exact even if not every run is kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LostFrames {
    /// These are the first runs, in rising order.
    runs: Vec<Range<u64>>,
    /// This is where the first run that was not kept starts.
    cut_at: Option<u64>,
    last_run: Range<u64>,
    pub frames: u64,
    pub run_count: u64,
    pub longest_run: u64,
}

impl LostFrames {
    /// Adds frames that come after all those before them. Once `most_runs` are kept, a new run is only counted.
    pub fn add(&mut self, lost: Range<u64>, most_runs: usize) {
        if lost.is_empty() {
            return;
        }
        let continues_run = self.frames > 0 && self.last_run.end == lost.start;
        self.frames += lost.end - lost.start;
        if continues_run {
            self.last_run.end = lost.end;
            if self.cut_at.is_none()
                && let Some(kept) = self.runs.last_mut()
            {
                kept.end = lost.end;
            }
        } else {
            self.run_count += 1;
            if self.cut_at.is_none() && self.runs.len() < most_runs {
                self.runs.push(lost.clone());
            } else {
                self.cut_at.get_or_insert(lost.start);
            }
            self.last_run = lost;
        }
        self.longest_run = self.longest_run.max(self.last_run.end - self.last_run.start);
    }

    /// Returns the runs that were kept, which are all that start before [`Self::known_until`].
    pub fn runs(&self) -> &[Range<u64>] {
        &self.runs
    }

    /// For each frame before this one, it is known whether it was lost.
    pub fn known_until(&self) -> u64 {
        self.cut_at.unwrap_or(u64::MAX)
    }

    /// Returns the lost frames that were kept, in rising order.
    pub fn indices(&self) -> impl Iterator<Item = u64> {
        self.runs.iter().flat_map(Range::clone)
    }

    /// Returns the frames from the first that was lost to the last, or `None` if none was.
    pub fn span(&self) -> Option<Range<u64>> {
        Some(self.runs.first()?.start..self.last_run.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_totals_stay_exact_when_runs_are_left_out() {
        let mut lost = LostFrames::default();
        for run in [0..2, 2..3, 5..5, 7..8, 10..11, 11..20, 30..31] {
            lost.add(run, 2);
        }
        assert_eq!((lost.runs(), lost.known_until(), lost.span()), (&[0..3, 7..8][..], 10, Some(0..31)));
        assert_eq!((lost.frames, lost.run_count, lost.longest_run), (15, 4, 10));
    }
}
