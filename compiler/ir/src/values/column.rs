//! A generator's values for many successive frames at once. The loops are over whole arrays, so they become vector code.

use std::array;

use super::Shuffle;
use super::divisor::NarrowDivisor;
use super::generator::{Kind, Values, Wheel, draw_up_to};

/// So many frames are worked out together.
pub(crate) const ROWS: usize = 32;
/// One number for each of those frames.
pub(crate) type Column = [u32; ROWS];

/// Successive frames of a stream, and the indices at which its periodic generators are taken for them.
pub(crate) struct Rows<'a> {
    pub first: u64,
    shuffle: &'a Shuffle,
    /// This is set if the order is shuffled, and its indices are under 2^31.
    shuffled: Option<Column>,
}

#[inline(always)]
pub(crate) fn column(value: impl Fn(usize) -> u32) -> Column {
    let mut column = [0; ROWS];
    for (row, place) in column.iter_mut().enumerate() {
        *place = value(row);
    }
    column
}

impl<'a> Rows<'a> {
    #[inline(always)]
    pub fn new(first: u64, shuffle: &'a Shuffle) -> Self {
        Self { first, shuffle, shuffled: shuffle.column(first) }
    }
}

impl Wheel {
    /// Returns `None` if the numbers are too large for 32-bit arithmetic.
    #[inline(always)]
    fn positions(&self, rows: &Rows<'_>) -> Option<Column> {
        let (turns, first_position) = match &rows.shuffled {
            Some(shuffled) => (*shuffled, 0),
            None if rows.shuffle.is_sequential() => {
                let (position, moves, holds_for) = self.stretch(rows.first);
                if holds_for >= ROWS as u64 && position < NarrowDivisor::MOST {
                    return Some(column(|row| position as u32 + if moves { row as u32 } else { 0 }));
                }
                let offset = self.every.remainder(rows.first) as u32;
                (column(|row| offset.wrapping_add(row as u32)), position as u32)
            }
            None => return None,
        };
        let every = self.every.narrow()?;
        let count = self.count.narrow()?;
        let steps = if self.every.get() == 1 { turns } else { column(|row| every.quotient(turns[row])) };
        Some(column(|row| count.remainder(first_position + steps[row])))
    }
}

impl Values {
    /// Gives 32 bits of each frame's value, from bit `low_bit` up.
    #[inline(always)]
    pub(crate) fn column(&self, rows: &Rows<'_>, low_bit: u32) -> Column {
        match &self.0 {
            &Kind::Sequence { start, step } => {
                let first = start.wrapping_add(step.wrapping_mul(rows.first as u32));
                column(|row| first.wrapping_add(step.wrapping_mul(row as u32)))
            }
            &Kind::Counter { start, step, ref wheel } if low_bit == 0 => match wheel.positions(rows) {
                Some(positions) => {
                    column(|row| (start as u32).wrapping_add((step as u32).wrapping_mul(positions[row])))
                }
                None => self.column_one_by_one(rows, low_bit),
            },
            Kind::Table { values, wheel } if low_bit == 0 => match wheel.positions(rows) {
                Some(positions) => column(|row| values[positions[row] as usize] as u32),
                None => self.column_one_by_one(rows, low_bit),
            },
            &Kind::Random { min, span, seed } if span <= u32::MAX.into() && low_bit == 0 => {
                column(|row| (min as u32).wrapping_add(draw_up_to(seed, rows.first + row as u64, span as u32)))
            }
            _ => self.column_one_by_one(rows, low_bit),
        }
    }

    #[inline(never)]
    fn column_one_by_one(&self, rows: &Rows<'_>, low_bit: u32) -> Column {
        array::from_fn(|row| {
            let index = rows.first + row as u64;
            (self.at(index, rows.shuffle.at(index)) >> low_bit) as u32
        })
    }
}
