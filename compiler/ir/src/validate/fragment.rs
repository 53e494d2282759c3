//! The rules for a stream that has `fragment`.

use trafspec_wire::Protocol;

use super::damaged;
use crate::program::Traffic;
use crate::source::{Problem, Span};

pub(super) fn check(traffic: &Traffic) -> Result<(), Problem> {
    let Some(fragment) = traffic.fragment else { return Ok(()) };
    let refusal = |message: &str, span: Span, help: &str| Err(Problem::error(message).at(span, "here").help(help));
    if traffic.flow.is_some() || traffic.replay.is_some() {
        return Err(damaged("only a stream can be sent in fragments"));
    }
    if traffic.answer.is_some() {
        return refusal("`fragment` cannot be used with an `answer`", fragment.span, "remove one of them");
    }
    if !traffic.signature {
        let message = "`fragment` needs a signature, by which the reassembled frame is known";
        return refusal(message, fragment.span, "remove `signature = false`");
    }
    if traffic.runt {
        let help = "remove `runt`; short fragments are padded to 64B";
        return refusal("`fragment` cannot be used with `runt`", fragment.span, help);
    }
    let packet = &traffic.packet.value;
    let ip = packet.layers.get(1 + packet.outer_tags().count());
    let Some(ip) = ip.filter(|layer| layer.protocol().is_some_and(Protocol::is_ip)) else {
        let message = "`fragment` needs `ipv4` or `ipv6` straight after `eth` and its tags or labels";
        return refusal(message, traffic.packet.span, "change the packet, or remove `fragment`");
    };
    if packet.names_fragments() || packet.layers.iter().any(|layer| layer.protocol() == Some(Protocol::Ipv6Fragment)) {
        let message = "`fragment` cannot be used on a packet that is written as a fragment itself";
        return refusal(message, traffic.packet.span, "write the whole packet, or remove `fragment`");
    }
    for field in &ip.fields {
        let is_contradicted = match &*field.name {
            "length" | "checksum" => true,
            "df" => field.value.constant() != Some(0),
            _ => false,
        };
        if is_contradicted {
            let message = format!("`fragment` gives each fragment its own `{}`", field.name);
            return refusal(&message, field.span, "leave it out");
        }
    }
    Ok(())
}
