//! A distribution of times, to three significant digits.
//!
//! The buckets are those of an HDR histogram, but memory is taken a page at a time, because a trial may keep two for
//! each of 65,535 streams and most see a narrow range.

use std::hint::select_unpredictable;

use trafspec_ir::program::Statistic;
use trafspec_ir::units::{Exact, Nanos, Time};

/// Each doubling is split into 2^10 buckets.
const PRECISION: u32 = 10;
const PAGE: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub struct Histogram {
    pages: Vec<Option<Box<[u64; PAGE]>>>,
    count: u64,
    sum: u128,
    min: u64,
    max: u64,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { pages: Vec::new(), count: 0, sum: 0, min: u64::MAX, max: 0 }
    }
}

#[inline]
fn bucket(value: u64) -> usize {
    // A float's exponent and leading bits are the bucket, and come sooner than a count of leading zeros.
    const SKIPPED: u64 = (f64::MAX_EXP as u64 + PRECISION as u64 - 2) << PRECISION;
    let float = (value.min(i64::MAX as u64) as i64 as f64).to_bits() >> (f64::MANTISSA_DIGITS - 1 - PRECISION);
    select_unpredictable(value < 1 << PRECISION, value, float.wrapping_sub(SKIPPED)) as usize
}

fn highest_in(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION).saturating_sub(1);
    ((bucket - (shift << PRECISION)) as u64) << shift | ((1 << shift) - 1)
}

impl Histogram {
    /// For a tester that gives no more than these. It has no percentiles. `mean` is in nanoseconds.
    pub(crate) fn of_totals(count: u64, min: Nanos, mean: f64, max: Nanos) -> Self {
        Self::of_sum(count, [min, max], (mean * count as f64).round() as u128)
    }

    /// The same, from the sum of the times in nanoseconds.
    pub(super) fn of_sum(count: u64, [Nanos(min), Nanos(max)]: [Nanos; 2], sum: u128) -> Self {
        if count == 0 { Self::default() } else { Self { pages: Vec::new(), count, sum, min, max } }
    }

    #[inline]
    pub(crate) fn record(&mut self, Nanos(value): Nanos) {
        self.count += 1;
        self.sum += u128::from(value);
        self.min = self.min.min(value);
        self.max = self.max.max(value);
        self.add(bucket(value), 1);
    }

    /// For a tester that gives a histogram of its own.
    pub(crate) fn record_many(&mut self, Nanos(value): Nanos, count: u64) {
        if count > 0 {
            self.count = self.count.saturating_add(count);
            self.sum += u128::from(value) * u128::from(count);
            self.min = self.min.min(value);
            self.max = self.max.max(value);
            self.add(bucket(value), count);
        }
    }

    /// For a few values in nanoseconds, whose sum fits in 64 bits.
    #[inline(always)]
    pub(crate) fn record_all(&mut self, values: impl ExactSizeIterator<Item = u64>) {
        self.count += values.len() as u64;
        // The frames of one burst often share their times, so equal values in a row are added together.
        let mut same = (0, 0);
        for value in values {
            if value != same.0 {
                self.add_equal(same);
                same = (value, 0);
            }
            same.1 += 1;
        }
        self.add_equal(same);
    }

    #[inline(always)]
    fn add_equal(&mut self, (value, count): (u64, u64)) {
        if count > 0 {
            self.sum += u128::from(value * count);
            self.min = self.min.min(value);
            self.max = self.max.max(value);
            self.add(bucket(value), count);
        }
    }

    #[inline(always)]
    fn add(&mut self, bucket: usize, count: u64) {
        match self.pages.get_mut(bucket / PAGE) {
            Some(Some(page)) => page[bucket % PAGE] += count,
            _ => self.page(bucket / PAGE)[bucket % PAGE] += count,
        }
    }

    #[cold]
    fn page(&mut self, number: usize) -> &mut [u64; PAGE] {
        self.pages.resize(self.pages.len().max(number + 1), None);
        self.pages[number].get_or_insert_with(|| Box::new([0; PAGE]))
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        for (number, page) in other.pages.iter().enumerate() {
            if let Some(page) = page {
                self.page(number).iter_mut().zip(page.iter()).for_each(|(total, count)| *total += count);
            }
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Each occupied bucket in rising order: its highest value, and how many fell in it.
    pub fn buckets(&self) -> impl Iterator<Item = (Nanos, u64)> {
        let pages = self.pages.iter().enumerate().filter_map(|(number, page)| Some((number, page.as_ref()?)));
        let buckets = pages.flat_map(|(number, page)| (number * PAGE..).zip(page.iter().copied()));
        buckets.filter(|&(_, count)| count > 0).map(|(bucket, count)| (Nanos(highest_in(bucket).min(self.max)), count))
    }

    /// `None` if nothing was recorded. A percentile is rounded up, never down.
    pub fn statistic(&self, statistic: Statistic) -> Option<Time> {
        if self.count == 0 {
            return None;
        }
        Some(match statistic {
            Statistic::Min => Nanos(self.min).time(),
            Statistic::Max => Nanos(self.max).time(),
            Statistic::Mean => Nanos(1).time() * (Exact::whole(self.sum as i128) / self.count.into()),
            Statistic::PerMille(share) => {
                let rank = (u128::from(self.count) * u128::from(share)).div_ceil(1000);
                let mut seen = 0;
                let reaches_rank = |&(_, count): &(Nanos, u64)| {
                    seen += u128::from(count);
                    seen >= rank
                };
                self.buckets().find(reaches_rank)?.0.time()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use trafspec_ir::program::scramble;

    use super::*;

    #[test]
    fn each_bucket_ends_where_the_next_begins() {
        for number in 0..40 << PRECISION {
            assert_eq!([bucket(highest_in(number)), bucket(highest_in(number) + 1)], [number, number + 1]);
        }
    }

    #[test]
    fn percentiles_are_within_a_thousandth_above_the_sorted_values() {
        let mut values: Vec<u64> = (0..20_000).map(|n| scramble(n) >> (24 + n % 36)).collect();
        let (mut merged, mut half) = (Histogram::default(), Histogram::default());
        values[..9_000].iter().for_each(|&value| merged.record(Nanos(value)));
        values[9_000..].iter().for_each(|&value| half.record(Nanos(value)));
        merged.merge(&half);
        values.sort_unstable();
        for share in [1, 100, 500, 900, 990, 999] {
            let exact = values[20 * usize::from(share) - 1];
            let found = merged.statistic(Statistic::PerMille(share)).unwrap().nanos().0;
            assert!((exact..=exact + exact / 1000).contains(&found), "{share}: {found} for {exact}");
        }
        assert_eq!(merged.statistic(Statistic::Max).unwrap().nanos().0, values[19_999]);
        assert_eq!(merged.statistic(Statistic::Mean).unwrap().nanos().0, values.iter().sum::<u64>() / 20_000);
    }
}
