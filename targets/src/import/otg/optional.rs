//! The parts of OTG's headers that change their layout: IPv4 options, GRE's checksum, GTP-U's extensions, SRv6
//! and IGMP.

use trafspec_ir::program::Generator;
use trafspec_wire::{FieldKind, Holder, Protocol};

use super::node::{Node, Read};
use super::{Notes, pattern};
use crate::common::otg_model::{Member, Unset};
use crate::import::spec_text::{Header, blank_like};

/// Reads the optional parts of one header.
pub(super) struct OptionalParts<'a> {
    pub frames: Option<u64>,
    pub notes: &'a mut Notes,
    /// These are the keys of the header's object that have been read.
    pub keys: Vec<&'static str>,
}

impl OptionalParts<'_> {
    /// Returns the header with its optional parts laid out and set, and with none of its other fields.
    pub fn read(&mut self, protocol: Protocol, object: &Node) -> Read<Header> {
        let mut header = Header::plain(protocol);
        match protocol {
            Protocol::Ipv4 => self.ipv4_options(object, &mut header)?,
            Protocol::Gre if self.constant(object, "checksum_present", 1)? == Some(1) => {
                header.blank = blank_like(protocol, &[0x80, 0, 0, 0, 0, 0, 0, 0]).into_owned();
                self.set(&mut header, "checksum", object, "checksum", Unset::Checksum)?;
            }
            Protocol::Gtpu => self.gtpu_extensions(object, &mut header)?,
            _ => {}
        }
        Ok(header)
    }

    /// Returns a member's value, or `None` if it varies.
    fn constant(&mut self, object: &Node, path: &'static str, width: u32) -> Read<Option<u128>> {
        self.constant_or(object, path, width, 0)
    }

    fn constant_or(&mut self, object: &Node, path: &'static str, width: u32, default: u128) -> Read<Option<u128>> {
        let member = Member { path, offset: 0, width, unset: Unset::Value(default) };
        // The member's own reading notes what is odd about it.
        let value = pattern::read(&object.at(path)?, &member, None, self.frames, &mut Notes::default())?;
        Ok(value.and_then(|value| value.constant()))
    }

    /// Gives one of the header's fields the values of a member, unless that is left to the tester.
    fn set(&mut self, header: &mut Header, name: &str, object: &Node, path: &'static str, unset: Unset) -> Read<()> {
        let Some(field) = header.protocol.and_then(|protocol| protocol.field(name)) else { return Ok(()) };
        let member = Member { path, offset: 0, width: field.width, unset };
        let address = Some(field.kind).filter(|kind| matches!(kind, FieldKind::Ipv4 | FieldKind::Ipv6));
        let value = pattern::read(&object.at(path)?, &member, address, self.frames, self.notes)?;
        header.fields.extend(value.map(|value| (field, value)));
        self.keys.push(path);
        Ok(())
    }

    fn ipv4_options(&mut self, object: &Node, header: &mut Header) -> Read<()> {
        const ROUTER_ALERT: [u8; 4] = [0x94, 4, 0, 0];
        const MOST_BYTES: usize = 60;

        let options = object.get("options")?;
        let mut bytes = header.blank.clone();
        for option in options.items()? {
            match option.chosen("router_alert")? {
                ("router_alert", _) => bytes.extend(ROUTER_ALERT),
                ("end_of_options", _) => bytes.push(0),
                ("custom", custom) => match self.custom_option(&custom)? {
                    Some(custom) => bytes.extend(custom),
                    None => self.notes.add(&option, "has a type that varies, which no option here can; it is left out"),
                },
                _ => self.notes.add(&option, "is no option here; it is left out"),
            }
            if bytes.len() > MOST_BYTES {
                return Err(options.wrong("a list of options that take at most 40 bytes"));
            }
        }
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        bytes[0] = 0x40 | (bytes.len() / 4) as u8;
        header.blank = bytes;
        self.keys.push("options");
        Ok(())
    }

    fn custom_option(&mut self, custom: &Node) -> Read<Option<Vec<u8>>> {
        let mut kind = 0;
        for (path, width) in [("type.copied_flag", 1), ("type.option_class", 2), ("type.option_number", 5)] {
            let Some(part) = self.constant(custom, path, width)? else { return Ok(None) };
            kind = kind << width | part as u8;
        }
        let value = custom.get("value")?;
        let value = if value.is_set() { value.hex()? } else { vec![0; 2] };
        let length = match custom.get("length")?.chosen("auto")? {
            ("value", length) => length.bits(None, 8, 0)? as u8,
            _ => (value.len() + 2) as u8,
        };
        Ok(Some([&[kind, length], &value[..]].concat()))
    }

    /// Reads the sequence number, and the extension header that 5G puts its QoS flow in.
    fn gtpu_extensions(&mut self, object: &Node, header: &mut Header) -> Read<()> {
        const PDU_SESSION: u8 = 0x85;

        let has_sequence = self.constant(object, "s_flag", 1)? == Some(1);
        let mut session = None;
        if let [extension] = &object.get("extension_headers")?.items()?[..]
            && self.constant(object, "e_flag", 1)? == Some(1)
            && self.constant(object, "next_extension_header_type", 8)? == Some(PDU_SESSION.into())
            && self.constant(extension, "extension_length", 8)? == Some(1)
            && self.constant(extension, "next_extension_header", 8)? == Some(0)
        {
            // A spec can say only the PDU type and the QFI.
            session = self.constant(extension, "contents", 48)?.filter(|contents| contents & !0xf03f == 0);
        }
        let mut bytes = [&header.blank[..], &[0, 0, 0, PDU_SESSION, 1, 0, 0, 0]].concat();
        bytes[0] |= u8::from(has_sequence) << 1 | u8::from(session.is_some()) << 2;
        header.blank = blank_like(Protocol::Gtpu, &bytes).into_owned();
        if has_sequence {
            // The model spells it so.
            self.set(header, "seq", object, "squence_number", Unset::Value(0))?;
        }
        if let Some(contents) = session {
            for (name, value) in [("pdu_type", contents >> 12), ("qfi", contents & 0x3f)] {
                header.fields.extend(Protocol::Gtpu.field(name).map(|field| (field, Generator::Constant(value))));
            }
            self.keys.extend(["next_extension_header_type", "extension_headers"]);
        }
        Ok(())
    }

    /// Returns the message that an `igmpv1` is, or `None` if its type varies.
    pub fn igmp(&mut self, object: &Node) -> Read<Option<Header>> {
        let mut kind = 0;
        for path in ["version", "type"] {
            let Some(half) = self.constant_or(object, path, 4, 1)? else { return Ok(None) };
            kind = kind << 4 | half;
        }
        let mut header = Header::plain(Protocol::Igmp);
        header.fields.extend(Protocol::Igmp.field("type").map(|field| (field, Generator::Constant(kind))));
        self.set(&mut header, "max_response", object, "unused", Unset::Value(0))?;
        self.set(&mut header, "checksum", object, "checksum", Unset::Checksum)?;
        self.set(&mut header, "group", object, "group_address", Unset::Value(0))?;
        self.notes.unknown(object, &["version", "type", "unused", "checksum", "group_address"]);
        Ok(Some(header))
    }

    /// Returns the segment routing header that an `ipv6_extension_header` is, or `None` if it is no such header.
    pub fn srh(&mut self, extension: &Node) -> Read<Option<Header>> {
        let (kind, routing) = extension.get("routing")?.chosen("segment_routing")?;
        let segments = routing.get("segment_list")?.items()?;
        let fields = Protocol::Srh.optional_fields().iter().filter(|field| matches!(field.holder, Holder::Segment(_)));
        if kind != "segment_routing" || !(1..=fields.clone().count()).contains(&segments.len()) {
            return Ok(None);
        }
        let mut bytes = vec![0; 8 + 16 * segments.len()];
        bytes[4] = segments.len() as u8 - 1;
        let blank = blank_like(Protocol::Srh, &bytes).into_owned();
        let mut header = Header { protocol: Some(Protocol::Srh), blank, fields: Vec::new() };
        // The config lists the last segment first, as the wire does.
        for (field, segment) in fields.zip(segments.iter().rev()) {
            self.set(&mut header, field.name, segment, "segment", Unset::Value(0))?;
        }
        self.set(&mut header, "next_header", extension, "next_header", Unset::Auto)?;
        for (name, path) in [("left", "segments_left"), ("last_entry", "last_entry"), ("tag", "tag")] {
            self.set(&mut header, name, &routing, path, Unset::Auto)?;
        }
        if header.get("left").is_none() {
            self.notes
                .add(&routing.get("segments_left")?, "is left to the tester; here it is all but the first segment");
        }
        self.notes.unknown(extension, &["choice", "routing", "next_header"]);
        self.notes.unknown(&routing, &["segment_list", "segments_left", "last_entry", "tag"]);
        Ok(Some(header))
    }
}
