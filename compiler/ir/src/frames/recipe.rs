//! Splits a stream's frames into a template and the few things that differ from it.
//!
//! Modulo 65535, shifting a value left multiplies it by a power of two, and a checksum is minus a sum. So every
//! checksum, however deeply it is nested, is a constant plus a multiple of each thing that varies: a [`LinearSum`].

use trafspec_wire::coverage::{Algorithm, Coverage, Zero};
use trafspec_wire::signature::TrialTag;
use trafspec_wire::{FCS_LEN, Protocol, bits, checksum, signature};

use super::PayloadSource;
use crate::program::{Generator, Layer, Place};
use crate::trial::Stream;
use crate::values::Values;

pub(super) const MODULUS: u64 = 0xffff;

/// The variables of a [`LinearSum`]: these two, then one for each patch.
pub(super) const FRAME_LEN: usize = 0;
pub(super) const PAYLOAD_SUM: usize = 1;
pub(super) const FIRST_PATCH: usize = 2;

pub(super) struct Recipe {
    /// The headers, with zeros wherever something varies.
    pub head: Vec<u8>,
    /// In wire order.
    pub patches: Vec<Patch>,
    /// Only when sizes vary.
    pub lengths: Vec<Length>,
    /// Only those that vary.
    pub checksums: Vec<Checksum>,
}

/// A field that varies, or as many of its low bits as do.
pub(super) struct Patch {
    pub offset: usize,
    pub width: u32,
    pub values: Values,
}

/// A length field, which holds the frame's length less `excludes`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Length {
    pub at: usize,
    pub excludes: usize,
}

pub(super) struct Checksum {
    pub at: usize,
    /// The sum that the field complements.
    pub form: LinearSum,
    /// UDP reserves 0, and an ICMP message or a user's header may be all zeros; they send 0xffff in its place.
    pub never_zero: bool,
}

#[derive(Clone, Default)]
pub(super) struct LinearSum {
    pub constant: u64,
    pub weights: Vec<u64>,
}

impl LinearSum {
    fn add_constant(&mut self, value: u64) {
        self.constant = (self.constant + value) % MODULUS;
    }

    fn add_variable(&mut self, variable: usize, weight: u64) {
        self.weights.resize(self.weights.len().max(variable + 1), 0);
        self.weights[variable] = (self.weights[variable] + weight) % MODULUS;
    }

    pub fn weight(&self, variable: usize) -> u64 {
        self.weights.get(variable).copied().unwrap_or(0)
    }

    fn subtract(&mut self, other: &Self, weight: u64) {
        self.add_constant(other.constant * (MODULUS - weight));
        for (variable, its_weight) in other.weights.iter().enumerate() {
            self.add_variable(variable, its_weight * (MODULUS - weight));
        }
    }
}

/// The checksum field for a sum.
#[inline]
pub(super) fn finish(sum: u64, never_zero: bool) -> [u8; 2] {
    // The modulus keeps the sum above zero, so that it folds to 0xffff rather than 0.
    finish_short(checksum::fold(sum + MODULUS).into(), never_zero).to_be_bytes()
}

/// The same, for a sum above zero.
#[inline(always)]
pub(super) fn finish_short(sum: u32, never_zero: bool) -> u16 {
    let field = !checksum::fold_short(sum);
    if field == 0 && never_zero { 0xffff } else { field }
}

/// What a value that ends at bit `end` is multiplied by, in a sum that starts at byte `start`.
fn weight(end: usize, start: usize) -> u64 {
    1 << ((16 - (end - start * 8) % 16) % 16)
}

impl Recipe {
    pub fn new(stream: &Stream, payload: &PayloadSource, tag: TrialTag) -> Self {
        let stream = &*stream.in_trial(tag);
        let layers: Vec<(usize, &Layer)> = stream.packet.placed().collect();
        let head = stream.packet.layers.iter().flat_map(Layer::blank).collect();
        let mut recipe = Self { head, patches: Vec::new(), lengths: Vec::new(), checksums: Vec::new() };
        // What fills an empty TCP segment up to its size is padding, which no length counts.
        let ending = stream.packet.ending();
        let content = |size: u32| {
            if stream.is_padded_tcp() { recipe.head.len() } else { ending.packet_end(size as usize - FCS_LEN) }
        };
        let fixed_len = stream.sizes.fixed().map(content).or(ending.fixed_end());
        for (at, &(start, layer)) in layers.iter().enumerate() {
            let outer_trailers = ending.trailers_len() - ending.trailers_within(at);
            recipe.fill_in(start, layer, layers.get(at + 1).map(|&(_, next)| next), fixed_len, outer_trailers);
            for field in &layer.fields {
                layer
                    .place(&field.name)
                    .into_iter()
                    .for_each(|place| recipe.set(start, place, &field.value.in_trial(tag)));
            }
        }
        recipe.patches.sort_by_key(|patch| patch.offset);

        let frame = Body { fixed_len, signed: stream.writes_signature(), payload };
        for (number, coverage) in stream.packet.checksums(&recipe.head).into_iter().rev() {
            recipe.add_checksum(layers[number].1, &coverage, &frame);
        }
        recipe
    }

    /// Types, next-header values and lengths that the spec does not set.
    fn fill_in(
        &mut self,
        start: usize,
        layer: &Layer,
        next: Option<&Layer>,
        fixed_len: Option<usize>,
        outer_trailers: usize,
    ) {
        let unset = |name: &str| layer.place(name).filter(|_| layer.get(name).is_none());
        if let Some((name, excluded)) = layer.header.length_field()
            && let Some(place) = unset(name)
        {
            let excluded = excluded + outer_trailers;
            match fixed_len {
                Some(len) => self.set(start, place, &Generator::Constant((len - start - excluded) as u128)),
                None => self.lengths.push(Length { at: place.within(start) / 8, excludes: start + excluded }),
            }
        }
        let Some(protocol) = layer.protocol() else { return };
        if let Some(place) = protocol.selector().and_then(unset) {
            self.set(start, place, &Generator::Constant(protocol.selector_for(next.and_then(Layer::protocol)).into()));
        }
        if let (Protocol::Pfc, Some(place)) = (protocol, unset("enable")) {
            let paused =
                |priority: &u32| layer.get(&format!("quanta{priority}")).is_some_and(|q| q.constant() != Some(0));
            self.set(start, place, &Generator::Constant((0..8).filter(paused).map(|priority| 1 << priority).sum()));
        }
    }

    fn set(&mut self, start: usize, place: Place, value: &Generator) {
        let offset = place.within(start);
        let Some((least, most)) = value.bounds().filter(|_| *value != Generator::BadChecksum) else { return };
        // Bits above the highest in which the bounds differ never change, so they belong to the template.
        let width = 128 - (least ^ most).leading_zeros();
        bits::write(&mut self.head, offset, place.width, least & !bits::max_value(width));
        if width > 0 {
            self.patches.push(Patch {
                offset: offset + (place.width - width) as usize,
                width,
                values: Values::new(value),
            });
        }
    }

    fn add_checksum(&mut self, layer: &Layer, coverage: &Coverage, frame: &Body<'_>) {
        // A CRC is no linear sum of words.
        if coverage.algorithm != Algorithm::Internet {
            return;
        }
        let bad = match layer.header.checksum_name().and_then(|name| layer.get(name)) {
            None => false,
            Some(Generator::BadChecksum) => true,
            Some(_) => return,
        };
        let mut form = LinearSum { constant: bad.into(), weights: Vec::new() };
        let start = coverage.bytes.start;
        self.add_bytes(&mut form, start..coverage.bytes.end.min(self.head.len()));
        if coverage.covers_payload() {
            frame.add_tail(&mut form, self.head.len(), start);
        }
        if let Some(pseudo_header) = &coverage.pseudo_header {
            for addresses in pseudo_header.addresses() {
                self.add_bytes(&mut form, addresses);
            }
            form.add_constant(pseudo_header.protocol.into());
            match pseudo_header.length_field {
                Some(at) => self.add_bytes(&mut form, at..at + 2),
                None => frame.add_len(&mut form, start),
            }
        }
        let at = coverage.field;
        let is_users_and_blank = layer.protocol().is_none() && !frame.signed && form.constant == 0;
        let never_zero =
            coverage.zero != Zero::Ordinary || layer.protocol() == Some(Protocol::Icmp) || is_users_and_blank;
        if form.weights.iter().all(|&weight| weight == 0) {
            self.head[at..at + 2].copy_from_slice(&finish(form.constant, never_zero));
        } else {
            self.checksums.push(Checksum { at, form, never_zero });
        }
    }

    /// Adds these bytes of the headers, with all that varies in them.
    fn add_bytes(&self, form: &mut LinearSum, bytes: std::ops::Range<usize>) {
        form.add_constant(checksum::sum(&self.head[bytes.clone()]).into());
        let word_weight = |at: usize| weight((at + 2) * 8, bytes.start);
        for (number, patch) in self.patches.iter().enumerate().filter(|(_, patch)| bytes.contains(&(patch.offset / 8)))
        {
            form.add_variable(FIRST_PATCH + number, weight(patch.offset + patch.width as usize, bytes.start));
        }
        for length in self.lengths.iter().filter(|length| bytes.contains(&length.at)) {
            form.add_variable(FRAME_LEN, word_weight(length.at));
            form.add_constant((MODULUS - length.excludes as u64) * word_weight(length.at));
        }
        for inner in self.checksums.iter().filter(|inner| bytes.contains(&inner.at)) {
            form.subtract(&inner.form, word_weight(inner.at));
        }
    }
}

/// What follows the headers.
struct Body<'a> {
    fixed_len: Option<usize>,
    signed: bool,
    payload: &'a PayloadSource,
}

impl Body<'_> {
    /// Adds the payload and the signature, in a sum that starts at byte `start`.
    fn add_tail(&self, form: &mut LinearSum, head_len: usize, start: usize) {
        let weight = weight((head_len + 2) * 8, start);
        let signature_len = if self.signed { signature::LEN } else { 0 };
        match self.fixed_len.filter(|_| self.payload.is_constant()) {
            Some(len) => form.add_constant(u64::from(self.payload.sum(0, len - head_len - signature_len)) * weight),
            None => form.add_variable(PAYLOAD_SUM, weight),
        }
        form.add_constant(if self.signed { signature::SUM.into() } else { 0 });
    }

    /// Adds the number of bytes from `start` to the end of the frame.
    fn add_len(&self, form: &mut LinearSum, start: usize) {
        form.add_constant(MODULUS - start as u64);
        match self.fixed_len {
            Some(len) => form.add_constant(len as u64),
            None => form.add_variable(FRAME_LEN, 1),
        }
    }
}
