//! Checks of one flow, whatever trial sends it.

use trafspec_wire::Protocol;

use super::damaged;
use super::packet::{check_arrives, check_packet};
use crate::limits;
use crate::program::{Destination, Flow, FlowStep, Packet, RateSpec, Side, Traffic};
use crate::source::{Problem, Spanned};
use crate::units::Time;

pub(super) fn check(traffic: &Traffic, flow: &Flow) -> Vec<Problem> {
    let mut problems: Vec<_> = flow.reply.iter().flat_map(check_packet).collect();
    problems.extend(flow.reply_arrives.iter().flat_map(check_arrives));
    problems.extend([&traffic.packet].into_iter().chain(&flow.reply).filter_map(|p| check_transport(traffic, p).err()));
    if problems.is_empty() && traffic.is_tcp_flow() {
        let mut with_options = flow.steps.iter().filter(|step| step.options.is_some());
        problems.extend(with_options.find_map(|step| {
            let mut packet = traffic.packet.clone();
            step.put_options_in(&mut packet.value);
            check_packet(&packet).into_iter().next()
        }));
    }
    let mut refuse =
        |message: &str, span, help: &str| problems.push(Problem::error(message).at(span, "here").help(help));
    let server_speaks = flow.steps.iter().any(|step| step.side == Side::Server);
    match &traffic.to.value {
        Destination::Each(ports) if ports.len() == 1 => {}
        Destination::None if !server_speaks => {}
        _ => refuse(
            "a flow goes to one port, from which its server answers",
            traffic.to.span,
            "declare a flow for each port; `to = none` needs steps of the client alone",
        ),
    }
    if !matches!(traffic.rate.value, RateSpec::Frames(_)) {
        refuse("a flow's rate is in conversations a second", traffic.rate.span, "write it as in `10kcps`");
    }
    if flow.steps.is_empty() || flow.steps.len() > limits::STREAMS {
        refuse("a flow has between 1 step and the limit of 65,535", traffic.span, "change its `steps`");
    }
    if let Some(step) = flow.steps.iter().find(|step| step.flags != 0 && !traffic.is_tcp_flow()) {
        refuse("a UDP step has no flags", step.span, "write `client()` or `server()`, with a `size` if you like");
    }
    if let Some(step) = flow.steps.iter().find(|step| step.options.is_some() && !traffic.is_tcp_flow()) {
        refuse("a UDP step has no options", step.span, "leave them out, or end `packet` in `tcp(…)`");
    }
    if server_speaks && flow.reply.is_none() && traffic.packet.value.has(Protocol::Srh) {
        let help = "give the server's headers in `reply`";
        refuse("a reply cannot take the same segments as its request", traffic.packet.span, help);
    }
    if flow.reflect {
        if let Some(first) = flow.steps.first().filter(|first| first.side == Side::Server) {
            let help = "begin with a step of the client";
            refuse("with `reply = reflect`, the server has nothing to answer yet", first.span, help);
        }
        let is_instant = |pair: &&[FlowStep]| pair[0].side != pair[1].side && pair[0].offset >= pair[1].offset;
        if let Some(pair) = flow.steps.windows(2).find(is_instant) {
            let help = "make `step_delay`, and any `wait` before this step, longer than the device's latency";
            refuse("with `reply = reflect`, a step needs time for its request to arrive", pair[1].span, help);
        }
        for packet in [&traffic.packet].into_iter().chain(&flow.reply) {
            if packet.value.routes_innermost_packet() {
                let help = "put the conversation in an IP header of its own after `srh(…)`, or write the `reply` out";
                refuse("`reply = reflect` cannot answer a packet that `srh` routes", packet.span, help);
            }
            let known = packet.value.layers.iter().rev().filter_map(|layer| layer.protocol());
            let mut known = known.filter(|protocol| !protocol.is_ipv6_extension());
            if !known.nth(1).is_some_and(Protocol::is_ip) {
                let help = "put `ipv4(…)` or `ipv6(…)` before the last header";
                refuse("`reply = reflect` needs addresses to answer", packet.span, help);
            }
        }
    }
    let times = flow.steps.iter().map(|step| step.offset);
    if ![Time::ZERO].into_iter().chain(times).is_sorted() || flow.step_delay.0.is_negative() {
        problems.push(damaged("a flow's steps are out of order"));
    }
    problems
}

fn check_transport(traffic: &Traffic, packet: &Spanned<Packet>) -> Result<(), Problem> {
    let refuse = |message: &str, span, help: &str| Err(Problem::error(message).at(span, "here").help(help));
    let transport = packet.value.innermost();
    if !matches!(transport, Some(Protocol::Tcp | Protocol::Udp)) || transport != traffic.packet.value.innermost() {
        let help = "end `packet`, and `reply` if it is given, in the same one of `tcp(…)` and `udp(…)`";
        return refuse("a flow's conversations are TCP or UDP", packet.span, help);
    }
    let Some(last) = packet.value.layers.last().filter(|_| transport == Some(Protocol::Tcp)) else { return Ok(()) };
    if last.protocol() != transport {
        return refuse("nothing can follow `tcp` in a flow", last.span, "give the bytes as the flow's `payload`");
    }
    match ["seq", "ack", "flags"].into_iter().find_map(|name| last.field(name)) {
        Some(field) => {
            let message = format!("a flow computes `{}` for each step", field.name);
            refuse(&message, field.span, "leave it out; flags go in `steps`, as in `client(syn)`")
        }
        None => Ok(()),
    }
}
