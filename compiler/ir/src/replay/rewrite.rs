//! Sets fields in a captured frame, and mends the checksums that cover them.

use trafspec_wire::coverage::quoted_packet;
use trafspec_wire::dissect::HeaderSpan;
use trafspec_wire::{FieldLayout, Protocol, bits};

use super::checksums::Checksums;
use super::headers;
use crate::program::{Generator, Layer};
use crate::values::Values;

/// One header of a frame, and the fields that are to be set in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub protocol: Protocol,
    /// This says which header of that kind is meant, counted from 0 and from the outside.
    pub occurrence: usize,
    pub fields: Vec<&'static FieldLayout>,
}

impl Target {
    /// `headers` are those that [`headers::find`] gives.
    #[inline]
    pub(super) fn find(&self, frame: &[u8], headers: &[HeaderSpan]) -> Option<HeaderSpan> {
        let mut own = headers.iter().filter_map(|header| header.read_as(frame, self.protocol));
        let found = own.clone().nth(self.occurrence);
        if found.is_some() || !self.protocol.is_ip() || own.clone().count() != self.occurrence {
            return found;
        }
        // The packet that an ICMP error quotes is the next one inward.
        quoted_packet(frame, &own.next_back()?)
    }
}

#[derive(Debug)]
struct NewValue {
    generator: Generator,
    values: Values,
    /// These bits stay as they were captured.
    kept: u128,
}

/// Each target has one value for each of its fields.
#[derive(Debug, Default)]
pub(crate) struct Rewrite(Vec<(Target, Vec<NewValue>)>);

impl Rewrite {
    /// Adds the next header inward of this layer's kind. `kept_bits` gives, for a field's number in the layer, how
    /// many of its low bits stay. The layer must have passed the program's checks.
    pub fn add(&mut self, layer: &Layer, kept_bits: impl Fn(usize) -> u32) {
        let Some(protocol) = layer.protocol() else { return };
        let mut target = Target { protocol, occurrence: self.count(protocol), fields: Vec::new() };
        let mut values = Vec::new();
        for (number, field) in layer.fields.iter().enumerate() {
            let Some(layout) = protocol.field(&field.name) else { continue };
            let kept = u128::MAX.checked_shl(kept_bits(number)).map_or(u128::MAX, |high| !high);
            target.fields.push(layout);
            values.push(NewValue { generator: field.value.clone(), values: Values::new(&field.value), kept });
        }
        self.0.push((target, values));
    }

    /// Returns how many headers of this kind have been added.
    pub fn count(&self, protocol: Protocol) -> usize {
        self.0.iter().filter(|(target, _)| target.protocol == protocol).count()
    }

    /// Returns one target for each layer that was added.
    pub fn targets(&self) -> Vec<Target> {
        self.0.iter().map(|(target, _)| target.clone()).collect()
    }

    pub(super) fn generators(&self) -> impl Iterator<Item = &Generator> {
        self.0.iter().flat_map(|(_, values)| values).map(|value| &value.generator)
    }

    pub(super) fn sets_nothing(&self) -> bool {
        self.0.iter().all(|(target, _)| target.fields.is_empty())
    }

    /// Returns the value of this field in the outermost header of its kind, if one is set.
    pub(super) fn outermost(&self, protocol: Protocol, field: &str) -> Option<&Generator> {
        let (target, values) = self.0.iter().find(|(target, _)| target.protocol == protocol)?;
        target.fields.iter().position(|own| own.name == field).map(|number| &values[number].generator)
    }

    /// `new` holds a copy of `old`. Generators are taken at `round`.
    pub(super) fn apply(&self, round: u64, old: &[u8], new: &mut [u8]) {
        let mut headers = headers::find(old);
        // This stays `None` for a frame in which nothing is set, which is sent as it was captured.
        let mut checksums: Option<Checksums> = None;
        for (target, values) in &self.0 {
            let Some(header) = target.find(old, &headers) else { continue };
            for (field, value) in target.fields.iter().zip(values) {
                let Some(offset) = header.locate(old, field) else { continue };
                checksums.get_or_insert_with(|| Checksums::of(new, &mut headers)).note_set(offset / 8);
                let mut bits = value.values.at(round, round);
                if value.kept != 0 {
                    bits = bits & !value.kept | bits::read(old, offset, field.width) & value.kept;
                }
                bits::write(new, offset, field.width, bits);
            }
            if target.protocol == Protocol::Srh
                && let Some(checksums) = &mut checksums
            {
                checksums.note_route(old, new, &headers);
            }
        }
        if let Some(checksums) = checksums {
            checksums.mend(old, new, &headers);
        }
    }
}
