//! A flow's headers.

use trafspec_ir::program::Generator;
use trafspec_ir::values::Values;
use trafspec_wire::coverage::Coverage;
use trafspec_wire::{FCS_LEN, FieldLayout, Protocol, bits};

use super::node::{Node, Read};
use super::optional::OptionalParts;
use super::{Notes, pattern};
use crate::common::otg_model::{self, Member, Unset};
use crate::import::spec_text::{Header, Packet};

/// The longest list of checksums that is written into a spec.
const MOST_CHECKSUMS: u64 = 4096;

impl Packet {
    pub(super) fn read(node: &Node, frames: Option<u64>, notes: &mut Notes) -> Read<Self> {
        let (items, mut headers) = (node.items()?, Vec::new());
        if items.len() > trafspec_ir::limits::HEADERS {
            return Err(node.wrong("a list of at most 32 headers"));
        }
        for item in items {
            let (choice, object) = item.chosen("ethernet")?;
            let named = |&protocol: &Protocol| otg_model::header(protocol).is_some_and(|(name, _)| name == choice);
            let mut optional = OptionalParts { frames, notes, keys: Vec::new() };
            let shaped_by_members = match choice {
                "ipv6_extension_header" => optional.srh(&object)?,
                "igmpv1" => optional.igmp(&object)?,
                _ => None,
            };
            if let Some(header) = shaped_by_members {
                headers.push(header);
                continue;
            }
            match Protocol::ALL.into_iter().find(named) {
                Some(protocol @ (Protocol::Pause | Protocol::Pfc)) => {
                    headers.push(Header::plain(Protocol::Eth).with_members(&object, frames, notes)?);
                    headers.push(Header::plain(protocol).with_members(&object, frames, notes)?);
                    note_unknown(&object, &[Protocol::Eth, protocol], &[], notes)?;
                }
                Some(protocol) => {
                    let header = optional.read(protocol, &object)?;
                    let keys = optional.keys;
                    headers.push(header.with_members(&object, frames, notes)?);
                    note_unknown(&object, &[protocol], &keys, notes)?;
                }
                None if choice == "custom" => {
                    headers.push(Header { protocol: None, blank: object.get("bytes")?.hex()?, fields: Vec::new() });
                }
                None => {
                    notes.add(&object, "has no header here; it is left out, with those after it");
                    break;
                }
            }
        }
        if headers.is_empty() {
            headers.push(Header::plain(Protocol::Eth).with_members(
                &Node::root(&serde_json::Value::Null),
                frames,
                notes,
            )?);
        }
        let mut packet = Self(headers);
        packet.settle_tags(node, notes);
        Ok(packet)
    }

    /// People write a tag's own TPID where the model has the type of what follows it.
    fn settle_tags(&mut self, node: &Node, notes: &mut Notes) {
        for at in 0..self.0.len() {
            let next = self.0.get(at + 1).and_then(|next| next.protocol);
            let header = &mut self.0[at];
            let Some(kind) = header.constant("type").filter(|_| header.protocol == Some(Protocol::Vlan)) else {
                continue;
            };
            let own = Protocol::Vlan.next_protocol(kind as u16) == Some(Protocol::Vlan)
                && next.is_some_and(|it| it != Protocol::Vlan);
            if own {
                notes.add(node, "has a `tpid` that announces a further tag, but none follows; it is left out");
            }
            header.fields.retain(|(field, _)| field.name != "type" || !(own || kind == 0xffff));
        }
    }

    /// A stream's checksum takes in the whole frame. That of a padded TCP segment must not, so it is written out.
    pub(super) fn mend_padded_checksum(&mut self, size: usize, frames: Option<u64>, node: &Node, notes: &mut Notes) {
        let padded = size > self.header_len() + FCS_LEN;
        let [.., ip, tcp] = &mut self.0[..] else { return };
        let Some((protocol, excluded)) =
            ip.protocol.filter(|it| it.is_ip()).and_then(|it| Some((it, it.length_excludes()?)))
        else {
            return;
        };
        let is_empty_tcp = ip.constant("length") == Some((ip.blank.len() + tcp.blank.len() - excluded) as u128);
        let field = Protocol::Tcp
            .field("checksum")
            .filter(|_| tcp.protocol == Some(Protocol::Tcp) && tcp.get("checksum").is_none());
        let Some(field) = field.filter(|_| padded && is_empty_tcp) else { return };
        let period = pattern::common_period(ip.fields.iter().chain(&tcp.fields).map(|(_, value)| value), frames);
        let is_drawn = |(_, value): &(_, Generator)| matches!(value, Generator::Random { .. });
        let Some(period) =
            period.filter(|&it| it <= MOST_CHECKSUMS && !ip.fields.iter().chain(&tcp.fields).any(is_drawn))
        else {
            return notes.add(node, "is a padded TCP segment, whose checksum will be wrong; write it as a `flow`");
        };
        let (ip_at, tcp_at) = (ip.builder(), tcp.builder());
        let sum = |index| {
            let outer = ip_at(index);
            let packet = [&outer[..], &tcp_at(index)].concat();
            let coverage = Coverage::planned(&packet, Protocol::Tcp, outer.len()..packet.len(), Some((0, protocol)));
            coverage.and_then(|coverage| coverage.ending_at(packet.len()).right(&packet)).map_or(0, u128::from)
        };
        let sums = pattern::shortest((0..period).map(sum).collect());
        tcp.fields.push((field, sums));
    }
}

impl Header {
    pub(super) fn plain(protocol: Protocol) -> Self {
        Self { protocol: Some(protocol), blank: protocol.blank().to_vec(), fields: Vec::new() }
    }

    /// Reads the fields that every such header has.
    fn with_members(mut self, object: &Node, frames: Option<u64>, notes: &mut Notes) -> Read<Self> {
        let Some(protocol) = self.protocol else { return Ok(self) };
        let mut given = Vec::new();
        let fields = || protocol.fields().iter().filter(|field| field.offset >= 0);
        let overlap = |member: &Member, field: &FieldLayout| {
            member.offset < field.offset as usize + field.width as usize
                && (field.offset as usize) < member.offset + member.width as usize
        };
        for member in members(protocol, object)? {
            let node = object.at(member.path)?;
            let Some(value) = pattern::read(&node, &member, member.address_kind(protocol), frames, notes)? else {
                if matches!(member.path, "label" | "vni") {
                    notes.add(&node, "is left to the tester; here it is 0");
                }
                continue;
            };
            let fixed = bits::read(&self.blank, member.offset, member.width);
            let is_automatic = member.path == "header_length" && node.chosen("auto")?.0 == "auto";
            if !fields().any(|field| overlap(&member, field)) && value.constant() != Some(fixed) && !is_automatic {
                notes.add(&node, &format!("has no field here; it is always {fixed}"));
            }
            given.push((member, value));
        }
        for field in fields() {
            let parts: Vec<_> = given.iter().filter(|(member, _)| overlap(member, field)).collect();
            let value = match parts[..] {
                [] => continue,
                [(member, value)] if (member.offset, member.width) == (field.offset as usize, field.width) => {
                    value.clone()
                }
                _ => self.combined(field, &parts, frames, object, notes),
            };
            self.fields.push((field, value));
        }
        Ok(self)
    }

    /// One of our fields from the members that overlap it, such as TCP's flags from its bits.
    fn combined(
        &self,
        field: &FieldLayout,
        parts: &[&(Member, Generator)],
        frames: Option<u64>,
        object: &Node,
        notes: &mut Notes,
    ) -> Generator {
        let at = builder(&self.blank, parts.iter().map(|(member, value)| (member.offset, member.width, value)));
        let first = |count: u64| {
            pattern::shortest((0..count).map(|n| bits::read(&at(n), field.offset as usize, field.width)).collect())
        };
        let values_given = |member: &Member| object.at(member.path)?.get("values")?.items().map(|items| items.len());
        let in_config: usize = parts.iter().filter_map(|(member, _)| values_given(member).ok()).sum();
        let most = in_config.max(pattern::most_spelt_out(field.width));
        let whole = pattern::common_period(parts.iter().map(|(_, value)| value), frames).map(first);
        whole.filter(|generator| pattern::listed(generator) <= most).unwrap_or_else(|| {
            notes.add(object, &format!("needs too long a list for `{}`; its first {most} values repeat", field.name));
            first(most as u64)
        })
    }

    fn builder(&self) -> impl Fn(u64) -> Vec<u8> + use<> {
        builder(&self.blank, self.fields.iter().map(|(field, value)| (field.offset as usize, field.width, value)))
    }
}

/// A header's bytes in each frame, from the offset, width and values of its parts.
fn builder<'a>(blank: &[u8], parts: impl Iterator<Item = (usize, u32, &'a Generator)>) -> Box<dyn Fn(u64) -> Vec<u8>> {
    let parts: Vec<_> = parts.map(|(offset, width, value)| (offset, width, Values::new(value))).collect();
    let blank = blank.to_vec();
    Box::new(move |index| {
        let mut bytes = blank.clone();
        parts
            .iter()
            .for_each(|(offset, width, values)| bits::write(&mut bytes, *offset, *width, values.at(index, index)));
        bytes
    })
}

/// IPv4's second byte has three forms.
fn members(protocol: Protocol, object: &Node) -> Read<Vec<Member>> {
    let mut members = otg_model::header(protocol).map_or(&[][..], |(_, members)| members).to_vec();
    let priority = object.get("priority")?;
    let parts: &[(&'static str, usize, u32)] =
        match if protocol == Protocol::Ipv4 { priority.chosen("dscp")?.0 } else { "dscp" } {
            "dscp" => return Ok(members),
            "raw" => &[("priority.raw", 8, 8)],
            "tos" => &[
                ("priority.tos.precedence", 8, 3),
                ("priority.tos.delay", 11, 1),
                ("priority.tos.throughput", 12, 1),
                ("priority.tos.reliability", 13, 1),
                ("priority.tos.monetary", 14, 1),
                ("priority.tos.unused", 15, 1),
            ],
            _ => return Err(priority.wrong("one of `dscp`, `tos` and `raw`")),
        };
    members.retain(|member| !member.path.starts_with("priority"));
    members.extend(parts.iter().map(|&(path, offset, width)| Member { path, offset, width, unset: Unset::Value(0) }));
    Ok(members)
}

fn note_unknown(object: &Node, protocols: &[Protocol], also_known: &[&str], notes: &mut Notes) -> Read<()> {
    let members = protocols.iter().filter_map(|&protocol| otg_model::header(protocol)).flat_map(|(_, members)| members);
    let mut known: Vec<&str> = members.flat_map(|member| member.path.split('.')).chain(["choice"]).collect();
    known.extend(also_known);
    for path in ["echo", "priority.dscp"] {
        if known.iter().any(|key| path.ends_with(key)) {
            notes.unknown(&object.at(path)?, &known);
        }
    }
    notes.unknown(object, &known);
    Ok(())
}
