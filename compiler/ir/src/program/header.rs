//! A kind of header, standard or the spec's own, and where its fields lie.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trafspec_wire::{FieldKind, Holder, Protocol};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Header {
    Standard(Protocol),
    Custom(Arc<CustomHeader>),
    Raw(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct CustomHeader {
    pub name: String,
    pub fields: Vec<CustomField>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct CustomField {
    pub name: String,
    /// 1 to 128.
    #[schemars(range(min = 1, max = 128))]
    pub bits: u32,
    pub default: u128,
    /// Unless a packet sets the field, it holds this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub computed: Option<Computed>,
}

/// Each is taken over the bytes from the header's start to the end of the payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Computed {
    Length,
    /// The Internet checksum.
    Checksum,
}

impl Computed {
    pub fn name(self) -> &'static str {
        if self == Self::Length { "length" } else { "checksum" }
    }
}

impl CustomHeader {
    /// The name of the field that holds this.
    pub fn computed(&self, wanted: Computed) -> Option<&str> {
        self.fields.iter().find(|field| field.computed == Some(wanted)).map(|field| field.name.as_str())
    }

    /// Returns the first computed field that cannot be computed, and why not.
    pub fn misplaced_field(&self) -> Option<(&str, String)> {
        let mut offset = 0u64;
        for field in &self.fields {
            if let Some(computed) = field.computed {
                let name = computed.name();
                // A sum comes out right only if the checksum is one of its words.
                let alignment = if computed == Computed::Checksum { 16 } else { 8 };
                if field.bits != 16 {
                    return Some((&field.name, format!("a computed {name} has 16 bits")));
                }
                if !offset.is_multiple_of(alignment) {
                    let why =
                        format!("a computed {name} must start at a multiple of {alignment} bits, not at {offset}");
                    return Some((&field.name, why));
                }
                if self.computed(computed) != Some(&field.name) {
                    return Some((&field.name, format!("a header can have only one computed {name}")));
                }
            }
            offset += u64::from(field.bits);
        }
        None
    }
}

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldType {
    pub width: u32,
    pub kind: FieldKind,
}

/// Where a field lies in its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// In bits; see `FieldLayout::offset`.
    pub offset: i32,
    pub width: u32,
    pub kind: FieldKind,
}

impl Place {
    pub fn field_type(self) -> FieldType {
        FieldType { width: self.width, kind: self.kind }
    }

    /// The bit offset in the frame, for a header that starts at byte `start`.
    pub fn within(self, start: usize) -> usize {
        (start * 8).saturating_add_signed(self.offset as isize)
    }
}

impl Header {
    pub fn name(&self) -> &str {
        match self {
            Self::Standard(protocol) => protocol.name(),
            Self::Custom(custom) => &custom.name,
            Self::Raw(_) => "raw",
        }
    }

    pub fn protocol(&self) -> Option<Protocol> {
        match self {
            Self::Standard(protocol) => Some(*protocol),
            _ => None,
        }
    }

    /// The fields that every such header has, in wire order. [`Layer::places`] has the optional ones too.
    pub fn fixed_places(&self) -> impl Iterator<Item = (&str, Place)> {
        let standard = self.protocol().map_or(&[][..], Protocol::fields);
        let custom = if let Self::Custom(custom) = self { &custom.fields[..] } else { &[] };
        let standard = standard.iter().map(|f| (f.name, Place { offset: f.offset, width: f.width, kind: f.kind }));
        standard.chain(custom.iter().scan(0i32, |next, field| {
            let offset = std::mem::replace(next, next.saturating_add_unsigned(field.bits));
            let kind = if field.computed == Some(Computed::Checksum) { FieldKind::Checksum } else { FieldKind::Number };
            Some((field.name.as_str(), Place { offset, width: field.bits, kind }))
        }))
    }

    pub fn fixed_place(&self, field: &str) -> Option<Place> {
        self.fixed_places().find(|(name, _)| *name == field).map(|(_, place)| place)
    }

    /// The field may be an optional one.
    pub fn field_type(&self, field: &str) -> Option<FieldType> {
        match self.protocol() {
            Some(protocol) => protocol.field(field).map(|field| FieldType { width: field.width, kind: field.kind }),
            None => self.fixed_place(field).map(Place::field_type),
        }
    }

    /// The name of its computed length field, and how many bytes from the header's start that leaves out.
    pub fn length_field(&self) -> Option<(&str, usize)> {
        match self {
            Self::Standard(protocol) => Some(("length", protocol.length_excludes()?)),
            Self::Custom(custom) => Some((custom.computed(Computed::Length)?, 0)),
            Self::Raw(_) => None,
        }
    }

    /// The name that its computed checksum has, if it has one.
    pub fn checksum_name(&self) -> Option<&str> {
        match self {
            Self::Standard(_) => Some("checksum"),
            Self::Custom(custom) => custom.computed(Computed::Checksum),
            Self::Raw(_) => None,
        }
    }

    /// The names that a call of this header takes. Where a list stands for several fields, only the list is named.
    pub fn argument_names(&self) -> Vec<&str> {
        let Some(protocol) = self.protocol() else { return self.fixed_places().map(|(name, _)| name).collect() };
        if protocol == Protocol::Pfc {
            return vec!["enable", "quanta"];
        }
        let fields = protocol.all_fields().filter(|field| !matches!(field.holder, Holder::Segment(_)));
        let mut names: Vec<&str> = fields.map(|field| field.name).collect();
        names.extend(protocol.option_format().map(|_| "options"));
        names.extend(protocol.is_membership().then_some("version"));
        names.extend((protocol == Protocol::Srh).then_some("segments"));
        names
    }
}
