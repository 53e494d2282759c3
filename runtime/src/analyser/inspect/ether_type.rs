//! Notices an EtherType that no longer says what follows it.
//!
//! No checksum covers an EtherType, and one that is not known may announce a header that the device added, such as
//! MACsec. It is garbled if nothing was added: the bytes behind it are still the headers that were sent.

use std::ops::RangeInclusive;

use trafspec_ir::program::{Expected, Layer, Packet};
use trafspec_ir::trial::Stream;
use trafspec_wire::Protocol;
use trafspec_wire::dissect::{self, HeaderSpan};

use super::expected_headers::Part;

const CUSTOMER_TAG: u128 = 0x8100;

fn has_ether_type(protocol: Option<Protocol>) -> bool {
    matches!(protocol, Some(Protocol::Eth | Protocol::Vlan))
}

fn range(layer: &Layer, field: &str) -> Option<RangeInclusive<u128>> {
    let (least, most) = layer.get(field)?.bounds()?;
    Some(least..=most)
}

/// Returns the number of the layer that starts this far from the payload. At distance 0 it is one past the last.
fn layer_at(packet: &Packet, distance: usize) -> Option<usize> {
    let wanted = packet.header_len().checked_sub(distance)?;
    if distance == 0 {
        return Some(packet.layers.len());
    }
    packet.placed().position(|(start, _)| start == wanted)
}

/// Returns whether the last header before the payload ends in an EtherType that is the same in every frame.
pub(super) fn ends_in_constant_type(packet: &Packet) -> bool {
    let Some(last) = packet.layers.last() else { return false };
    has_ether_type(last.protocol()) && last.get("type").is_none_or(|generator| generator.constant().is_some())
}

/// Returns whether a header of `head`, which is all of a frame before its payload, ends in a garbled EtherType.
pub(super) fn is_garbled(stream: &Stream, head: &[u8], found: &HeaderSpan) -> bool {
    if !has_ether_type(Some(found.protocol)) {
        return false;
    }
    // If `arrives` names an EtherType, the device is meant to set one, and `altered` says whether it did.
    let mut expected = stream.arrives.iter().flat_map(|arrives| &arrives.layers);
    if expected.any(|layer| has_ether_type(layer.protocol()) && layer.get("type").or(layer.get("tpid")).is_some()) {
        return false;
    }
    let distance = head.len() - found.end();
    let Some(number) = layer_at(&stream.packet, distance).filter(|&number| number > 0) else { return false };
    let (before, following) = stream.packet.layers.split_at(number);
    let previous = &before[number - 1];
    let value = u128::from(u16::from_be_bytes([head[found.end() - 2], head[found.end() - 1]]));
    let set_by_spec = [range(previous, "type"), following.first().and_then(|tag| range(tag, "tpid"))];
    if set_by_spec.iter().flatten().any(|values| values.contains(&value)) {
        return false;
    }

    match following.first().and_then(Layer::protocol) {
        Some(Protocol::Pause | Protocol::Pfc) => {
            found.next != Some(Protocol::Pause) && found.next != Some(Protocol::Pfc)
        }
        Some(protocol) => found.next != Some(protocol) && are_there(following, head, found.end()),
        // A payload or a header of the user's follows, which only the EtherType that was sent can announce.
        None => {
            let is_default = previous.get("type").is_none() && value == Protocol::Eth.selector_for(None).into();
            let is_replaced = distance > 0 && (found.next.is_some() || stream.arrives.is_some());
            has_ether_type(previous.protocol()) && !is_default && !is_replaced
        }
    }
}

/// Returns whether a VLAN tag that was sent has arrived with another TPID, although `arrives` names none for it.
///
/// The next switch would not take such a tag for the VLAN that it names. Tags are paired from the inside, since a
/// device adds its own outside them. If it has removed some, those that are left may be any of the ones sent.
pub(super) fn has_changed_tpid(arrives: &Packet<Expected>, sent: &Packet, parts: &[Part<'_>], head: &[u8]) -> bool {
    let mut sent_tpids = Vec::new();
    for pair in sent.layers.windows(2).filter(|pair| pair[1].protocol() == Some(Protocol::Vlan)) {
        sent_tpids.push(range(&pair[1], "tpid").or(range(&pair[0], "type")).unwrap_or(CUSTOMER_TAG..=CUSTOMER_TAG));
    }
    // A TPID that `arrives` names is compared like any other field, and is `None` here.
    let mut arrived_tpids = Vec::new();
    for (pair, part) in arrives.layers.windows(2).zip(parts.iter().skip(1)) {
        if let Some(tag) = part.known().filter(|found| found.protocol == Protocol::Vlan) {
            let is_named = pair[1].get("tpid").or(pair[0].get("type")).is_some();
            let tpid = u128::from(u16::from_be_bytes([head[tag.start - 2], head[tag.start - 1]]));
            arrived_tpids.push(if is_named { None } else { Some(tpid) });
        }
    }
    if arrived_tpids.len() < sent_tpids.len() {
        return arrived_tpids.iter().flatten().any(|tpid| !sent_tpids.iter().any(|sent| sent.contains(tpid)));
    }
    let mut pairs = arrived_tpids.iter().rev().zip(sent_tpids.iter().rev());
    pairs.any(|(arrived, sent)| arrived.is_some_and(|tpid| !sent.contains(&tpid)))
}

/// Returns whether these layers can be read from `start` on, each announcing the next, as far as the first IP header.
fn are_there(layers: &[Layer], head: &[u8], mut start: usize) -> bool {
    for (number, layer) in layers.iter().enumerate() {
        let Some(protocol) = layer.protocol() else { return true };
        let Some(found) = dissect::header(head, start, protocol) else { return false };
        if protocol.is_ip() || protocol == Protocol::Arp {
            return true;
        }
        let is_tag = matches!(protocol, Protocol::Vlan | Protocol::Mpls);
        if !is_tag || found.next != layers.get(number + 1).and_then(Layer::protocol) {
            return false;
        }
        start = found.end();
    }
    true
}
