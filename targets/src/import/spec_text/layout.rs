//! The arguments that lay a header out as its bytes have it: options, segments and optional words.

use std::borrow::Cow;

use trafspec_wire::{Arguments, Holder, Protocol, bits};

/// Reads the arguments from a whole header.
struct Given<'a> {
    protocol: Protocol,
    header: &'a [u8],
    options: Vec<u8>,
}

impl Arguments for Given<'_> {
    fn has(&self, field: &str) -> bool {
        self.protocol.field(field).is_some_and(|field| field.locate(self.header).is_some())
    }

    fn constant(&self, field: &str) -> Option<u128> {
        let field = self.protocol.field(field)?;
        Some(bits::read(self.header, field.locate(self.header)?.try_into().ok()?, field.width))
    }

    fn options(&self) -> &[u8] {
        &self.options
    }
}

/// Returns the blank header that a spec would lay out for this one. It is shorter if a spec cannot say all of it.
pub fn blank_like(protocol: Protocol, header: &[u8]) -> Cow<'static, [u8]> {
    let is_plain = matches!(protocol, Protocol::Ipv4 | Protocol::Tcp) && header.len() == protocol.blank().len();
    if is_plain || protocol.optional_fields().is_empty() {
        return protocol.blank().into();
    }
    let mut options = Vec::new();
    if let Some(format) = protocol.option_format() {
        let mut without_values = header.to_vec();
        for field in protocol.all_fields().filter(|field| matches!(field.holder, Holder::Option(_))) {
            if let Some(offset) = field.locate(header) {
                bits::write(&mut without_values, offset as usize, field.width, 0);
            }
        }
        options = without_values.split_off(format.start());
    }
    protocol.blank_for(&Given { protocol, header, options }).into()
}
