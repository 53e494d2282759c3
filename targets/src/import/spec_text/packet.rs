//! Headers, with only the fields that differ from what a spec leaves unsaid.

use trafspec_ir::program::Generator;
use trafspec_wire::{FCS_LEN, FieldLayout, MIN_FRAME, Protocol, bits};

use super::show_field;
use crate::common::hex;

pub struct Packet(pub Vec<Header>);

pub struct Header {
    /// `None` for raw bytes.
    pub protocol: Option<Protocol>,
    pub blank: Vec<u8>,
    pub fields: Vec<(&'static FieldLayout, Generator)>,
}

/// What a spec would fill in by itself.
pub struct Defaults {
    pub source_mac: Option<u128>,
    pub destination_mac: Option<u128>,
    pub size: Option<usize>,
}

impl Packet {
    pub fn header_len(&self) -> usize {
        self.0.iter().map(|header| header.blank.len()).sum()
    }

    pub fn min_size(&self) -> usize {
        let tags =
            self.0.iter().skip(1).take_while(|header| matches!(header.protocol, Some(Protocol::Vlan | Protocol::Mpls)));
        (MIN_FRAME + 4 * tags.count()).max(self.header_len() + FCS_LEN)
    }

    pub fn show(&self, defaults: &Defaults) -> String {
        let to_group = self.0.iter().any(|header| {
            let most = header.get("dst").and_then(Generator::bounds).map_or(0, |(_, most)| most);
            match header.protocol {
                Some(Protocol::Ipv4) => most >= 0xe000_0000,
                Some(Protocol::Ipv6) => most >= 0xff << 120,
                other => matches!(other, Some(Protocol::Pause | Protocol::Pfc)),
            }
        });
        let mut end = 0;
        let show = |(at, header): (usize, &Header)| {
            let start = end;
            end += header.blank.len();
            let Some(protocol) = header.protocol else { return format!("raw(\"{}\")", hex(&header.blank)) };
            let unsaid = |field: &FieldLayout| match field.name {
                "src" if at == 0 => defaults.source_mac,
                "dst" if at == 0 => defaults.destination_mac.filter(|_| !to_group),
                "checksum" | "enable" | "key" => None,
                "tpid" => Some(Protocol::Eth.selector_for(Some(Protocol::Vlan)).into()),
                "length" => {
                    let length = defaults.size?.checked_sub(FCS_LEN + start + protocol.length_excludes()?);
                    length.map(|length| length as u128)
                }
                name if protocol.selector() == Some(name) => {
                    Some(protocol.selector_for(self.0.get(at + 1).and_then(|next| next.protocol)).into())
                }
                _ => Some(bits::read(&header.blank, field.offset as usize, field.width)),
            };
            let mut said: Vec<_> = header
                .fields
                .iter()
                .filter(|(field, value)| value.constant().is_none_or(|it| unsaid(field) != Some(it)))
                .collect();
            said.sort_by_key(|(field, _)| {
                ["src", "dst", "id"].iter().position(|name| *name == field.name).unwrap_or(3)
            });
            let show = |(field, value): &(&FieldLayout, Generator)| {
                format!("{} = {}", field.name, show_field(value, field.kind))
            };
            format!("{}({})", protocol.name(), said.into_iter().map(show).collect::<Vec<_>>().join(", "))
        };
        self.0.iter().enumerate().map(show).collect::<Vec<_>>().join(" / ")
    }
}

impl Header {
    pub fn get(&self, name: &str) -> Option<&Generator> {
        self.fields.iter().find(|(field, _)| field.name == name).map(|(_, value)| value)
    }

    pub fn constant(&self, name: &str) -> Option<u128> {
        self.get(name)?.constant()
    }
}
