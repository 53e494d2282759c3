//! Headers, with only the fields that differ from what a spec leaves unsaid.

use trafspec_ir::program::Generator;
use trafspec_wire::{FCS_LEN, FieldKind, FieldLayout, Holder, MIN_FRAME, Protocol, bits};

use super::show_field;
use crate::common::hex;

#[derive(Clone)]
pub struct Packet(pub Vec<Header>);

#[derive(Clone)]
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
        // A segment routing header gives the IPv6 destination another default.
        let has_segments = self.0.iter().any(|header| header.protocol == Some(Protocol::Srh));
        // So does an IGMP or MLD message, and it gives several more.
        let has_message = self.0.iter().any(|header| header.protocol.is_some_and(Protocol::is_membership));
        let mut end = 0;
        let show = |(at, header): (usize, &Header)| {
            let start = end;
            end += header.blank.len();
            let Some(protocol) = header.protocol else { return format!("raw(\"{}\")", hex(&header.blank)) };
            let unsaid = |field: &FieldLayout| match field.name {
                "src" if at == 0 => defaults.source_mac,
                "dst" if at == 0 => defaults.destination_mac.filter(|_| !to_group),
                "dst" if has_segments && protocol == Protocol::Ipv6 => None,
                "src" | "dst" | "ttl" | "hop_limit" | "dscp" if has_message && protocol.is_ip() => None,
                "type" | "max_response" if protocol.is_membership() => None,
                "enable" => None,
                _ if field.kind == FieldKind::Checksum => None,
                "tpid" => Some(Protocol::Eth.selector_for(Some(Protocol::Vlan)).into()),
                "length" => {
                    let length = defaults.size?.checked_sub(FCS_LEN + start + protocol.length_excludes()?);
                    length.map(|length| length as u128)
                }
                name if protocol.selector() == Some(name) => {
                    Some(protocol.selector_for(self.0.get(at + 1).and_then(|next| next.protocol)).into())
                }
                // It takes an optional field to give the header its place.
                _ if field.holder != Holder::Header => None,
                _ => Some(bits::read(&header.blank, field.offset as usize, field.width)),
            };
            let mut said: Vec<_> = header
                .fields
                .iter()
                .filter(|(field, _)| !matches!(field.holder, Holder::Option(_) | Holder::Segment(_)))
                .filter(|(field, value)| value.constant().is_none_or(|it| unsaid(field) != Some(it)))
                .collect();
            said.sort_by_key(|(field, _)| {
                ["src", "dst", "id"].iter().position(|name| *name == field.name).unwrap_or(3)
            });
            let show = |(field, value): &(&FieldLayout, Generator)| {
                format!("{} = {}", field.name, show_field(value, field.kind))
            };
            let arguments: Vec<String> =
                said.into_iter().map(show).chain(header.layout_arguments(protocol, has_message)).collect();
            format!("{}({})", protocol.name(), arguments.join(", "))
        };
        self.0.iter().enumerate().map(show).collect::<Vec<_>>().join(" / ")
    }
}

impl Header {
    /// Returns the arguments that give the header its layout, and are no single field.
    fn layout_arguments(&self, protocol: Protocol, has_message: bool) -> Vec<String> {
        let value = |name: &str| Some(show_field(self.get(name)?, protocol.field(name)?.kind));
        let mut arguments = Vec::new();
        let present = || protocol.optional_fields().iter().filter(|field| field.locate(&self.blank).is_some());
        if present().any(|field| field.name == "checksum") && self.get("checksum").is_none() {
            arguments.push("checksum = good".to_owned());
        }
        let segments = present().filter(|field| matches!(field.holder, Holder::Segment(_)));
        let segments: Vec<String> = segments.filter_map(|field| value(field.name)).collect();
        if !segments.is_empty() {
            arguments.push(format!("segments = [{}]", segments.join(", ")));
        }
        let options = protocol.show_options(&self.blank, &value);
        // IGMP would bring a router alert with it.
        if options != "[]" || (has_message && protocol == Protocol::Ipv4) {
            arguments.push(format!("options = {options}"));
        }
        arguments
    }

    pub fn get(&self, name: &str) -> Option<&Generator> {
        self.fields.iter().find(|(field, _)| field.name == name).map(|(_, value)| value)
    }

    pub fn constant(&self, name: &str) -> Option<u128> {
        self.get(name)?.constant()
    }
}
