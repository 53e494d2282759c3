//! Patterns that a frame may match, and fields that may be read from one.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trafspec_wire::{Arguments, FieldKind, Holder};

use super::{FieldType, Header, LayoutArguments};

/// Headers that a frame must have, in order, from the outermost header of the first one's kind. Tags, labels and
/// IPv6 extension headers that the pattern leaves out are skipped.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Pattern {
    pub headers: Vec<HeaderPattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct HeaderPattern {
    pub header: Header,
    /// Fields that are not listed may hold anything.
    pub fields: Vec<FieldPattern>,
    /// Options and segments match exactly.
    #[serde(default, skip_serializing_if = "LayoutArguments::is_empty")]
    pub layout: LayoutArguments,
}

impl Arguments for HeaderPattern {
    fn has(&self, field: &str) -> bool {
        self.fields.iter().any(|set| set.name == field)
    }

    fn constant(&self, field: &str) -> Option<u128> {
        let &[(least, most)] = &self.fields.iter().find(|set| set.name == field)?.any_of[..] else { return None };
        (least == most).then_some(least)
    }

    fn options(&self) -> &[u8] {
        self.layout.options.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct FieldPattern {
    pub name: String,
    /// The field must lie in one of these ranges, both ends included.
    pub any_of: Vec<(u128, u128)>,
}

/// A field of a frame: `ipv4.dst`, or `vlan[1].id`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct FieldRef {
    pub header: Header,
    /// Which header of that kind is meant, counted from 0 and from the outside.
    pub occurrence: usize,
    pub name: String,
}

impl Pattern {
    /// Whether the first header is a standard one. Nothing in a frame that arrives announces any other.
    pub fn starts_with_standard_header(&self) -> bool {
        self.headers.first().is_some_and(|first| first.header.protocol().is_some())
    }

    /// Whether it is as the compiler writes one. An edited IR file may hold anything.
    pub fn is_well_formed(&self) -> bool {
        let has_its_fields = |header: &HeaderPattern| {
            header.fields.iter().all(|field| readable_type(&header.header, &field.name).is_some())
        };
        !self.headers.is_empty() && self.headers.iter().all(has_its_fields)
    }
}

impl FieldRef {
    /// This is `None` only in an edited IR file.
    pub fn field_type(&self) -> Option<FieldType> {
        readable_type(&self.header, &self.name)
    }

    /// A value of this field, as a spec would write it.
    pub fn show(&self, value: u128) -> String {
        self.field_type().map_or(FieldKind::Number, |field| field.kind).show(value)
    }
}

fn readable_type(header: &Header, field: &str) -> Option<FieldType> {
    header.field_type(field).filter(|field| (1..=128).contains(&field.width))
}

impl fmt::Display for FieldRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.occurrence {
            0 => write!(out, "{}.{}", self.header.name(), self.name),
            occurrence => write!(out, "{}[{occurrence}].{}", self.header.name(), self.name),
        }
    }
}

/// Long lists of values are cut short, unless the format is `{:#}`.
impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |header| if out.alternate() { format!("{header:#}") } else { format!("{header}") };
        let headers: Vec<String> = self.headers.iter().map(show).collect();
        headers.join(" / ").fmt(out)
    }
}

impl fmt::Display for HeaderPattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Header::Raw(bytes) = &self.header {
            return write!(out, "raw(\"{}\")", trafspec_wire::bits::hex(bytes));
        }
        let most_shown = if out.alternate() { usize::MAX } else { 8 };
        let show = |name: &str| {
            let field = self.fields.iter().find(|field| field.name == name)?;
            Some(show_ranges(&field.any_of, self.header.field_type(name)?, most_shown))
        };
        let protocol = self.header.protocol();
        let mut fields = Vec::new();
        let mut segments = Vec::new();
        for field in &self.fields {
            let Some(shown) = show(&field.name) else { continue };
            match protocol.and_then(|protocol| protocol.field(&field.name)).map(|field| field.holder) {
                Some(Holder::Option(_)) if self.layout.options.is_some() => {}
                Some(Holder::Segment(_)) if self.layout.segments.is_some() => segments.push(shown),
                _ => fields.push(format!("{} = {shown}", field.name)),
            }
        }
        if !segments.is_empty() {
            fields.push(format!("segments = [{}]", segments.join(", ")));
        }
        if let Some(protocol) = protocol.filter(|_| self.layout.options.is_some()) {
            fields.push(format!("options = {}", protocol.show_options(&protocol.blank_for(self), &show)));
        }
        write!(out, "{}({})", self.header.name(), fields.join(", "))
    }
}

/// A spec can write a range only as a prefix, so every range is shown as one.
fn show_ranges(ranges: &[(u128, u128)], field: FieldType, most_shown: usize) -> String {
    let show = |&(first, last): &(u128, u128)| match (first ^ last).count_ones() {
        0 => field.kind.show(first),
        host_bits => format!("{}/{}", field.kind.show(first), field.width.saturating_sub(host_bits)),
    };
    let mut shown: Vec<String> = ranges.iter().take(most_shown).map(show).collect();
    if ranges.len() > most_shown {
        shown.push(format!("and {} more", ranges.len() - most_shown));
    }
    if ranges.len() == 1 { shown.concat() } else { format!("[{}]", shown.join(", ")) }
}
