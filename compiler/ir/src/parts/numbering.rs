//! Numbers the parts of `.each` from 0, so that their counters can lie in plain arrays and no frame needs hashing.
//!
//! There are three ways, and the one that needs the fewest numbers is used:
//!
//! - Each field is a digit. With 256 destinations and 4 ports, the number is 4 times the destination's position plus
//!   the port's. This needs no memory.
//! - Fields that move together have far fewer combinations than that: two counters of 1,000 give 1,000, not a million.
//!   A table then holds the number for each position in their common period.
//! - Random fields have no period, but cannot have more combinations than there are frames. The table then holds the
//!   number for each frame.

use std::sync::Arc;

use num_integer::Integer;

use super::selection::{Selection, common_period};
use super::sent_fields::Source;
use crate::program::Generator;
use crate::values::Wheel;

pub(super) enum Numbering {
    /// Each digit has its base. Fields that never vary have no digit.
    Digits(Vec<(Digit, u64)>),
    /// The wheel turns a frame's shuffled index into a position in the table.
    ByPosition(Wheel, Vec<u32>),
    /// The table starts at the frame with this index.
    ByFrame(u64, Vec<u32>),
}

pub(super) enum Digit {
    /// The digit is a counter's position.
    Counter(Wheel),
    /// The digit is the value's place in this sorted list.
    Listed(Arc<Source>, Vec<u128>),
    /// The digit is how far the value is above this one.
    Above(Arc<Source>, u128),
}

impl Digit {
    /// Returns the digit and its base, or `None` if the field never varies.
    fn of(source: &Arc<Source>) -> Option<(Self, u64)> {
        Some(match &**source {
            Source::Constant(_) => return None,
            &Source::Generated(Generator::Counter { count, every, .. }, _) => {
                (Self::Counter(Wheel::new(count, every)), count)
            }
            Source::Generated(Generator::Cycle { values, .. } | Generator::Mix { values, .. }, _) => {
                let mut values = values.clone();
                values.sort_unstable();
                values.dedup();
                let base = values.len() as u64;
                (Self::Listed(source.clone(), values), base)
            }
            _ => {
                let (least, most) = source.bounds();
                let base = u64::try_from(most - least).unwrap_or(u64::MAX).saturating_add(1);
                (Self::Above(source.clone(), least), base)
            }
        })
    }

    #[inline]
    fn at(&self, index: u64, shuffled: u64) -> u64 {
        match self {
            Self::Counter(wheel) => wheel.position(shuffled),
            Self::Listed(source, values) => {
                let value = source.at(index, shuffled);
                values.partition_point(|&listed| listed < value) as u64
            }
            Self::Above(source, least) => (source.at(index, shuffled) - least) as u64,
        }
    }
}

/// Returns for how many frames a generator holds each value.
fn hold(generator: &Generator) -> u64 {
    match generator {
        Generator::Counter { every, .. } | Generator::Cycle { every, .. } => *every,
        Generator::Masked { source, .. } => hold(source),
        _ => 1,
    }
}

impl Selection {
    fn digits(&self) -> (Vec<(Digit, u64)>, u64) {
        let digits: Vec<(Digit, u64)> = self.keys.fields.iter().filter_map(Digit::of).collect();
        let numbers = digits.iter().fold(1, |product: u64, (_, base)| product.saturating_mul(*base));
        (digits, numbers)
    }

    /// Returns how many positions the fields pass through before they repeat together, and for how many frames each
    /// position is held.
    fn positions(&self) -> Option<(u64, u64)> {
        let mut period = Some(1);
        let mut held = 0;
        for field in &self.keys.fields {
            match &**field {
                Source::Constant(_) => {}
                Source::Generated(generator, _) => {
                    period = common_period(period, generator.period().filter(|&frames| frames < u64::MAX));
                    held = hold(generator).gcd(&held);
                }
                // Sizes are not shuffled with the other fields, so they have no position in common.
                Source::Length(..) => return None,
            }
        }
        let held = held.max(1);
        Some((period? / held, held))
    }

    /// Returns a bound on the number of its parts.
    pub fn most_parts(&self) -> u64 {
        let (_, by_digits) = self.digits();
        let by_position = self.positions().map_or(u64::MAX, |(positions, _)| positions);
        by_digits.min(by_position).min(self.range.end - self.range.start)
    }

    /// Gives the rows of a table their numbers, and returns how many different ones there are. `frame_of` gives the
    /// index and the shuffled index at which a row's fields are taken.
    fn number_rows(&self, rows: u64, frame_of: impl Fn(u64) -> (u64, u64)) -> (Vec<u32>, usize) {
        let width = self.keys.fields.len();
        let mut values = Vec::with_capacity(rows as usize * width);
        for row in 0..rows {
            let (index, shuffled) = frame_of(row);
            values.extend(self.keys.fields.iter().map(|field| field.at(index, shuffled)));
        }
        let key = |row: u32| &values[row as usize * width..][..width];
        let mut sorted: Vec<u32> = (0..rows as u32).collect();
        sorted.sort_unstable_by_key(|&row| key(row));
        let mut table = vec![0; rows as usize];
        let mut numbers = 0;
        for alike in sorted.chunk_by(|&one, &other| key(one) == key(other)) {
            for &row in alike {
                table[row as usize] = numbers;
            }
            numbers += 1;
        }
        (table, numbers as usize)
    }
}

impl Numbering {
    /// Returns the numbering and how many numbers it has. The selection must be within the limit on parts.
    pub fn new(selection: &Selection) -> (Self, usize) {
        let most = selection.most_parts();
        let (digits, by_digits) = selection.digits();
        if by_digits == most {
            return (Self::Digits(digits), most as usize);
        }
        if let Some((positions, held)) = selection.positions()
            && positions == most
        {
            let (table, numbers) = selection.number_rows(positions, |row| (0, row * held));
            return (Self::ByPosition(Wheel::new(positions, held), table), numbers);
        }
        let first = selection.range.start;
        let (table, numbers) = selection.number_rows(most, |row| (first + row, selection.keys.shuffle.at(first + row)));
        (Self::ByFrame(first, table), numbers)
    }

    /// The frame must be within the selection's range.
    #[inline]
    pub fn at(&self, index: u64, shuffled: u64) -> u32 {
        match self {
            Self::Digits(digits) => {
                digits.iter().fold(0, |number, (digit, base)| number * base + digit.at(index, shuffled)) as u32
            }
            Self::ByPosition(wheel, table) => table[wheel.position(shuffled) as usize],
            Self::ByFrame(first, table) => table[(index - first) as usize],
        }
    }

    /// Numbers successive frames of a sequential stream, from frame `first` on.
    #[inline]
    pub fn fill(&self, first: u64, numbers: &mut [u32]) {
        let Self::Digits(digits) = self else {
            for (index, number) in (first..).zip(numbers) {
                *number = self.at(index, index);
            }
            return;
        };
        numbers.fill(0);
        for (digit, base) in digits {
            let base = *base as u32;
            let mut done = 0;
            while done < numbers.len() {
                let index = first + done as u64;
                // A counter rises by one, or stays, for a stretch of frames, which then need only additions.
                let (value, rises, stretch) = match digit {
                    Digit::Counter(wheel) => wheel.stretch(index),
                    _ => (digit.at(index, index), false, 1),
                };
                let frames = stretch.min((numbers.len() - done) as u64) as usize;
                for (offset, number) in numbers[done..done + frames].iter_mut().enumerate() {
                    *number = *number * base + value as u32 + offset as u32 * u32::from(rises);
                }
                done += frames;
            }
        }
    }
}
