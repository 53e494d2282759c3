//! The inner loop for any stream: all that varies in the next frames is worked out together, a field at a time.
//!
//! The bytes that vary are covered by 32-bit words, which do not overlap. For `ipv4(src = inc(…, count = 250)) / udp()`,
//! one starts at the IPv4 checksum, one at the address's last byte, and one at the UDP checksum. Each word has a
//! column, with a row for each frame. A frame is then the template, and one store for each word.

use std::ops::Range;

use trafspec_wire::vectors::Vectors;
use trafspec_wire::{FCS_LEN, bits, signature};

use super::PayloadSource;
use super::recipe::{FIRST_PATCH, FRAME_LEN, MODULUS, PAYLOAD_SUM, Recipe, finish_short};
use super::template::{Front, put};
use crate::trial::{Sizes, Stream};
use crate::values::{Column, ROWS, Rows, Shuffle, Values, column};

/// Words are stored so many at a time.
const GROUP: usize = 4;
const MOST_CHECKSUMS: usize = 6;
const WORD_BITS: usize = 32;

pub(super) struct Columns {
    /// The index of the frame in the first row.
    first: u64,
    groups: Box<[Group]>,
    formulas: Box<Formulas>,
}

pub(super) struct Group {
    /// Each word is in the order of the wire, and starts at the byte that `at` gives.
    words: [Column; GROUP],
    at: [u8; GROUP],
}

impl Group {
    /// Returns a function that stores the words of one row in a frame that holds the template.
    #[inline(always)]
    pub fn patcher(&self) -> impl Fn(usize, &mut Front) {
        // The copy can stay in registers, where the original would be read again after every store.
        let at = self.at;
        #[inline(always)]
        move |row, front| {
            for (word, at) in self.words.iter().zip(at) {
                put(front, at, word[row % ROWS].to_ne_bytes());
            }
        }
    }
}

/// How the columns are filled.
struct Formulas {
    /// The bits of each word that never change.
    constants: Vec<u32>,
    variables: Vec<Variable>,
    checksums: Vec<Checksum>,
    shuffle: Shuffle,
    sizes: Sizes,
    vectors: Vectors,
}

struct Variable {
    source: Source,
    places: Vec<Place>,
    /// The number of each checksum that depends on it, with its weight there.
    weights: Vec<(usize, u32)>,
}

enum Source {
    /// Up to 32 bits of a field. The pieces of a wider one all have its weight, because 2^32 is 1 modulo 65535.
    Field { values: Values, low_bit: u32, mask: u32 },
    /// The length of the frame, less so many bytes.
    Length { excludes: u32 },
    /// The sum of the payload, which is the frame less so many bytes.
    PayloadSum { payload: PayloadSource, excludes: u32 },
}

struct Checksum {
    constant: u32,
    never_zero: bool,
    places: Vec<Place>,
}

/// How a value is shifted into one of the words that it lies in.
#[derive(Clone, Copy)]
struct Place {
    word: usize,
    left: u32,
    right: u32,
}

/// The byte at which each word starts.
struct WordStarts(Vec<usize>);

impl WordStarts {
    /// Covers these ranges of bits.
    fn covering(mut ranges: Vec<Range<usize>>) -> Self {
        ranges.sort_by_key(|bits| bits.start);
        let mut starts: Vec<usize> = Vec::new();
        for byte in ranges.iter().flat_map(|bits| bits.start / 8..bits.end.div_ceil(8)) {
            if starts.last().is_none_or(|last| byte >= last + WORD_BITS / 8) {
                starts.push(byte);
            }
        }
        Self(starts)
    }

    fn places_of(&self, bits: Range<usize>) -> Vec<Place> {
        let mut places = Vec::new();
        for (word, start) in self.0.iter().enumerate() {
            let end = start * 8 + WORD_BITS;
            if bits.start < end && start * 8 < bits.end {
                let left = end.saturating_sub(bits.end) as u32;
                let right = bits.end.saturating_sub(end) as u32;
                places.push(Place { word, left, right });
            }
        }
        places
    }
}

fn two_bytes(at: usize) -> Range<usize> {
    at * 8..at * 8 + 16
}

impl Columns {
    /// `template` is the padded template of the recipe's stream. Returns `None` if something varies beyond the
    /// [`Front`] of the frame, or if there are too many checksums.
    pub fn new(stream: &Stream, recipe: Recipe, template: &[u8], vectors: Vectors) -> Option<Self> {
        let Recipe { head, patches, lengths, checksums } = recipe;
        let mut ranges: Vec<_> =
            patches.iter().map(|patch| patch.offset..patch.offset + patch.width as usize).collect();
        ranges.extend(lengths.iter().map(|length| two_bytes(length.at)));
        ranges.extend(checksums.iter().map(|checksum| two_bytes(checksum.at)));
        let layout = WordStarts::covering(ranges);
        let starts: Vec<u8> = layout.0.iter().map(|&start| start.try_into().ok()).collect::<Option<_>>()?;
        if checksums.len() > MOST_CHECKSUMS {
            return None;
        }

        let weights_of = |variable: usize| -> Vec<(usize, u32)> {
            let weights = checksums.iter().map(|checksum| checksum.form.weight(variable) as u32);
            weights.enumerate().filter(|&(_, weight)| weight != 0).collect()
        };
        let mut variables = Vec::new();
        for (variable, patch) in (FIRST_PATCH..).zip(&patches) {
            for low_bit in (0..patch.width).step_by(WORD_BITS) {
                let width = (patch.width - low_bit).min(WORD_BITS as u32);
                let end = patch.offset + (patch.width - low_bit) as usize;
                let source =
                    Source::Field { values: patch.values.clone(), low_bit, mask: bits::max_value(width) as u32 };
                let places = layout.places_of(end - width as usize..end);
                variables.push(Variable { source, places, weights: weights_of(variable) });
            }
        }
        for length in &lengths {
            let source = Source::Length { excludes: length.excludes as u32 };
            variables.push(Variable { source, places: layout.places_of(two_bytes(length.at)), weights: Vec::new() });
        }
        let around_payload = head.len() + if stream.writes_signature() { signature::LEN } else { 0 };
        let payload_sum = Source::PayloadSum { payload: PayloadSource::new(stream), excludes: around_payload as u32 };
        for (variable, source) in [(FRAME_LEN, Source::Length { excludes: 0 }), (PAYLOAD_SUM, payload_sum)] {
            let weights = weights_of(variable);
            if !weights.is_empty() {
                variables.push(Variable { source, places: Vec::new(), weights });
            }
        }
        let checksums = checksums.iter().map(|checksum| Checksum {
            // The modulus keeps the sum above zero.
            constant: (checksum.form.constant + MODULUS) as u32,
            never_zero: checksum.never_zero,
            places: layout.places_of(two_bytes(checksum.at)),
        });
        let formulas = Formulas {
            constants: layout.0.iter().map(|&start| bits::read(template, start * 8, WORD_BITS as u32) as u32).collect(),
            variables,
            checksums: checksums.collect(),
            shuffle: stream.shuffled_order(),
            sizes: stream.sizes.clone(),
            vectors,
        };
        // Spare words repeat the first of their group, which costs less than a branch.
        let group = |starts: &[u8]| Group {
            words: [[0; ROWS]; GROUP],
            at: std::array::from_fn(|word| *starts.get(word).unwrap_or(&starts[0])),
        };
        let mut columns =
            Self { first: 0, groups: starts.chunks(GROUP).map(group).collect(), formulas: Box::new(formulas) };
        columns.fill_from(0);
        Some(columns)
    }

    /// Returns the row of frame `index`, and the groups of words, in which the later rows are the frames after it.
    #[inline(always)]
    pub fn rows_from(&mut self, index: u64) -> (usize, &[Group]) {
        if index.wrapping_sub(self.first) >= ROWS as u64 {
            self.fill_from(index);
        }
        ((index - self.first) as usize, &self.groups)
    }

    #[cold]
    #[inline(never)]
    fn fill_from(&mut self, first: u64) {
        self.first = first;
        let formulas = &*self.formulas;
        formulas.vectors.run(
            &mut *self.groups,
            #[inline(always)]
            |groups| formulas.fill(first, groups),
        );
    }
}

impl Formulas {
    #[inline(always)]
    fn fill(&self, first: u64, groups: &mut [Group]) {
        let rows = Rows::new(first, &self.shuffle);
        for (word, &constant) in self.constants.iter().enumerate() {
            groups[word / GROUP].words[word % GROUP] = [constant; ROWS];
        }
        let mut totals = [[0; ROWS]; MOST_CHECKSUMS];
        let mut sizes = None;
        for variable in &self.variables {
            let values = match &variable.source {
                Source::Field { values, low_bit, mask } => {
                    let values = values.column(&rows, *low_bit);
                    column(|row| values[row] & mask)
                }
                Source::Length { excludes } => self.lengths(first, *excludes, &mut sizes),
                Source::PayloadSum { payload, excludes } => {
                    let lengths = self.lengths(first, *excludes, &mut sizes);
                    column(|row| payload.sum(first + row as u64, lengths[row] as usize))
                }
            };
            place(&values, &variable.places, groups);
            let folded = column(|row| add_halves(add_halves(values[row])));
            for &(checksum, weight) in &variable.weights {
                let total = &mut totals[checksum];
                *total = column(|row| total[row] + add_halves(folded[row] * weight));
            }
        }
        for (checksum, total) in self.checksums.iter().zip(&totals) {
            let fields = column(|row| finish_short(total[row] + checksum.constant, checksum.never_zero).into());
            place(&fields, &checksum.places, groups);
        }
        for group in &mut *groups {
            group.words.as_flattened_mut().iter_mut().for_each(|word| *word = word.to_be());
        }
        if let Some(last) = groups.last_mut() {
            for spare in (self.constants.len() - 1) % GROUP + 1..GROUP {
                last.words[spare] = last.words[0];
            }
        }
    }

    /// The frames' lengths, less `excludes`. `sizes` keeps the sizes for the next call.
    #[inline(always)]
    fn lengths(&self, first: u64, excludes: u32, sizes: &mut Option<Column>) -> Column {
        let sizes = sizes.get_or_insert_with(|| column(|row| self.sizes.at(first + row as u64)));
        column(|row| sizes[row] - FCS_LEN as u32 - excludes)
    }
}

/// Gives a smaller number with the same remainder modulo 65535. Twice over, it gives one of 16 bits.
#[inline(always)]
fn add_halves(value: u32) -> u32 {
    (value & 0xffff) + (value >> 16)
}

#[inline(always)]
fn place(values: &Column, places: &[Place], groups: &mut [Group]) {
    for &Place { word, left, right } in places {
        let word = &mut groups[word / GROUP].words[word % GROUP];
        *word = column(|row| word[row] | values[row] << left >> right);
    }
}
