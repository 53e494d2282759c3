//! Sets fields in a captured frame, and mends the checksums that cover them.

use trafspec_wire::coverage::Coverage;
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{FieldKind, FieldLayout, Protocol, bits};

use crate::program::Layer;
use crate::values::Values;

#[derive(Debug)]
pub(super) struct Rewrite(Vec<(Protocol, &'static FieldLayout, Values)>);

impl Rewrite {
    /// The layers must have passed the program's checks.
    pub fn new(layers: &[Layer]) -> Self {
        let fields = layers.iter().flat_map(|layer| layer.fields.iter().map(move |field| (layer.protocol(), field)));
        let edits =
            fields.filter_map(|(kind, field)| Some((kind?, kind?.field(&field.name)?, Values::new(&field.value))));
        Self(edits.collect())
    }

    pub fn sets(&self, protocol: Protocol, field: &str) -> bool {
        self.0.iter().any(|&(own_protocol, own_field, _)| own_protocol == protocol && own_field.name == field)
    }

    /// `new` holds a copy of `old`. Generators are taken at `round`.
    #[inline]
    pub fn apply(&self, round: u64, old: &[u8], new: &mut [u8]) {
        if !self.0.is_empty() {
            self.edit(round, old, new);
        }
    }

    fn edit(&self, round: u64, old: &[u8], new: &mut [u8]) {
        let headers: Vec<HeaderSpan> = dissect::headers(old).collect();
        let mut set_checksums = Vec::new();
        for (protocol, field, values) in &self.0 {
            let header = headers.iter().find(|header| header.protocol == *protocol);
            if let Some(offset) = header.and_then(|header| header.locate(old, field)) {
                bits::write(new, offset, field.width, values.at(round, round));
                set_checksums.extend((field.kind == FieldKind::Checksum).then_some(offset / 8));
            }
        }
        // From the inside out, since an outer checksum covers the inner ones.
        for coverage in Coverage::all(old).iter().rev() {
            let is_changed = |part: &std::ops::Range<usize>| old.get(part.clone()) != new.get(part.clone());
            if set_checksums.contains(&coverage.field) || coverage.is_absent(old) {
                continue;
            }
            if !coverage.is_whole(old) {
                coverage.adjust(old, new);
            } else if is_changed(&coverage.bytes) || coverage.addresses().iter().any(is_changed) {
                coverage.write(new);
            }
        }
    }
}
