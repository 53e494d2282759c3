//! Checks that a stream with an `answer` sends something that a host can answer.

use trafspec_wire::Protocol;
use trafspec_wire::tcp_flags::{ACK, FIN, RST, SYN};

use super::damaged;
use crate::program::{Destination, Generator, Layer, Pattern, Traffic};
use crate::source::{Problem, Spanned};

pub(super) fn check(traffic: &Traffic, answer: &Spanned<Pattern>) -> Result<(), Problem> {
    if traffic.flow.is_some() || traffic.replay.is_some() {
        return Err(damaged("only a stream can have an `answer`"));
    }
    if !answer.value.is_well_formed() || !answer.value.starts_with_standard_header() {
        return Err(damaged("an `answer` is not a pattern"));
    }
    check_other_attributes(traffic, answer)?;

    let packet = &traffic.packet;
    let Some(request) = packet.value.request_headers() else {
        return Err(Problem::error("nothing in this packet could show which request an `answer` belongs to")
            .at(packet.span, format!("this is {}", packet.value.stack()))
            .help("send TCP, UDP or a ping over IP; to count other replies, such as ARP, use a `listen`"));
    };
    if packet.value.names_fragments() {
        return Err(Problem::error("`answer` cannot be used on a stream that sends fragments")
            .at(packet.span, "this sets `mf`, `offset` or an extension header")
            .help("send whole packets"));
    }
    if packet.value.routes_innermost_packet() {
        return Err(Problem::error("`answer` cannot be used on a packet that `srh` routes")
            .at(packet.span, "its `dst` is not the host that answers")
            .help("put the request in an IP header of its own, after `srh(…)`"));
    }
    check_destination(&packet.value.layers[request.ip_layer])?;
    let mut tracked = traffic.track.iter().flat_map(|track| track.value.iter().map(|field| (field, track.span)));
    if let Some((field, span)) = tracked.find(|(field, _)| packet.value.leaves_to_tester(field)) {
        return Err(Problem::error(format!("`{field}` cannot be tracked, because it differs from trial to trial"))
            .at(span, "here")
            .help("set it in the `packet`"));
    }
    let transport = &packet.value.layers[request.layer];
    match request.transport {
        Protocol::Tcp => check_syn(traffic, transport),
        Protocol::Icmp => check_ping(transport, 8),
        Protocol::Icmpv6 => check_ping(transport, 128),
        _ => Ok(()),
    }
}

fn check_other_attributes(traffic: &Traffic, answer: &Spanned<Pattern>) -> Result<(), Problem> {
    if let Some(arrives) = &traffic.arrives {
        return Err(Problem::error("a stream cannot have both `arrives` and `answer`")
            .at(arrives.span, "this is for a frame that is forwarded")
            .at(answer.span, "and this for one that is answered")
            .help("put the headers that the answer must have in `answer`"));
    }
    if traffic.reassemble {
        return Err(Problem::error("a stream cannot have both `reassemble` and `answer`")
            .at(answer.span, "an answer must come in one piece")
            .help("ask for answers that fit the MTU"));
    }
    if matches!(&traffic.to.value, Destination::Each(ports) if ports.len() > 1) {
        return Err(Problem::error("an `answer` comes to one port")
            .at(traffic.to.span, "each of these would need a copy")
            .help("name one port, or write `any([…])`"));
    }
    Ok(())
}

fn check_destination(ip: &Layer) -> Result<(), Problem> {
    let Some(destination) = ip.field("dst") else { return Ok(()) };
    let (_, highest) = destination.value.bounds().unwrap_or_default();
    let is_group = match ip.protocol() {
        Some(Protocol::Ipv4) => matches!(highest, 0xe000_0000..=0xefff_ffff | 0xffff_ffff),
        _ => highest >> 120 == 0xff,
    };
    if is_group {
        return Err(Problem::error("an `answer` must come from the address that the request is sent to")
            .at(destination.span, "no host sends from a multicast or broadcast address")
            .help("send to the host's own address, or count the replies with a `listen`"));
    }
    Ok(())
}

fn check_syn(traffic: &Traffic, tcp: &Layer) -> Result<(), Problem> {
    let flags = tcp.get("flags").and_then(Generator::constant);
    if flags.is_none_or(|flags| flags as u8 & (SYN | ACK | RST | FIN) != SYN) {
        return Err(Problem::error("a TCP request must be a SYN")
            .at(tcp.span, "the tester opens no connection in which this could be answered")
            .help("write `flags = [syn]`"));
    }
    let ends_in_tcp = traffic.packet.value.layers.last().and_then(Layer::protocol) == Some(Protocol::Tcp);
    if traffic.signature || !ends_in_tcp {
        return Err(Problem::error("a SYN that asks for an `answer` has no payload")
            .at(traffic.packet.span, "it is known by its sequence number")
            .help("remove `signature = true`, and any header after `tcp`"));
    }
    if let Some(size) = traffic.size.as_ref().filter(|size| size.value.constant().is_none()) {
        return Err(Problem::error("a SYN that asks for an `answer` needs one fixed size")
            .at(size.span, "this varies")
            .help("leave `size` out; a SYN is only padded to it"));
    }
    Ok(())
}

fn check_ping(icmp: &Layer, echo_request: u128) -> Result<(), Problem> {
    if icmp.get("type").and_then(Generator::constant) == Some(echo_request) {
        return Ok(());
    }
    Err(Problem::error("an ICMP request must be an echo request")
        .at(icmp.span, "this has another `type`")
        .help(format!("write `{}(type = {echo_request})`", icmp.header.name())))
}
