//! Compares a header's options and segments with the lists that a pattern or `arrives` gives.
//!
//! Options must be the same ones in the same order. Padding is left out of the comparison, since each host pads in its
//! own way, unless the list has some of its own, such as `nop`.

use trafspec_wire::{Arguments, OptionFormat, Protocol, bits};

use crate::program::LayoutArguments;

#[derive(Clone, Debug)]
pub struct LayoutTest {
    options: Option<ExpectedOptions>,
    segments: Option<usize>,
}

#[derive(Clone, Debug)]
struct ExpectedOptions {
    format: OptionFormat,
    has_padding: bool,
    /// Each option comes with whether its values are fields, which the caller compares.
    list: Vec<(Vec<u8>, bool)>,
}

/// Bytes that must be found at a place in the header.
pub type ExpectedBytes<'a> = (usize, &'a [u8]);

impl LayoutTest {
    /// `arguments` are those of the header that has this `layout`.
    pub fn new(protocol: Protocol, layout: &LayoutArguments, arguments: &dyn Arguments) -> Self {
        let options = protocol.option_format().zip(layout.options.as_ref()).map(|(format, written)| {
            let header = protocol.blank_for(arguments);
            let is_written = |start: usize| start < format.start() + written.len();
            let has_padding = format.split(&header).any(|it| is_written(it.start) && format.is_padding(&header[it]));
            let mut list = Vec::new();
            for option in format.split(&header) {
                let bytes = &header[option.clone()];
                let is_set = |field: &&str| arguments.has(field) && format.find(&header, field) == Some(option.start);
                if has_padding || !format.is_padding(bytes) {
                    list.push((bytes.to_vec(), format.identify(bytes).is_some_and(|it| it.fields.iter().any(is_set))));
                }
            }
            ExpectedOptions { format, has_padding, list }
        });
        Self { options, segments: layout.segments }
    }

    /// Returns `None` if a whole header has other kinds or lengths of options, or another number of segments.
    /// Otherwise it passes if it also has the bytes that are returned.
    pub fn compare(&self, header: &[u8]) -> Option<Vec<ExpectedBytes<'_>>> {
        if self.segments.is_some_and(|count| segment_count(header) != Some(count)) {
            return None;
        }
        let mut bytes = Vec::new();
        let Some(ExpectedOptions { format, has_padding, list }) = &self.options else { return Some(bytes) };
        let mut found = format.split(header).filter(|it| *has_padding || !format.is_padding(&header[it.clone()]));
        for (expected, has_fields) in list {
            let option = found.next()?;
            let kind_and_length = &expected[..expected.len().min(2)];
            if option.len() != expected.len() || !header[option.start..].starts_with(kind_and_length) {
                return None;
            }
            if !has_fields {
                bytes.push((option.start, &expected[..]));
            }
        }
        found.next().is_none().then_some(bytes)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.options.is_none() && self.segments.is_none()
    }

    #[inline]
    pub fn holds(&self, header: &[u8]) -> bool {
        if self.is_empty() {
            return true;
        }
        self.compare(header).is_some_and(|all| all.iter().all(|&(start, bytes)| header[start..].starts_with(bytes)))
    }
}

fn segment_count(srh: &[u8]) -> Option<usize> {
    let last_entry = Protocol::Srh.field("last_entry")?;
    Some(bits::read(srh, last_entry.offset as usize, last_entry.width) as usize + 1)
}
