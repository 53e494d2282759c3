//! The words and versions of `igmp` and `mld`, and what those headers ask of the IP header before them.

use std::borrow::Cow;

use trafspec_ir::program::{Expected, FieldValue, Generator, Header, Layer, Packet};
use trafspec_wire::Protocol;
use trafspec_wire::membership::{IGMP_V1_REPORT, Membership, record_type};

use super::fields::field;
use crate::failure::{Fail, Outcome, error};
use crate::value::{Given, Value};

const NETWORK_CONTROL: u8 = 48;

fn constant(value: impl Into<u128>) -> Expected {
    Expected::Value(Generator::Constant(value.into()))
}

fn set_default(layer: &mut Layer<Expected>, name: &str, value: impl Into<u128>) {
    if layer.get(name).is_none() {
        layer.set(name, constant(value));
    }
}

/// Turns the arguments `type` and `version` into the fields that they stand for.
pub(super) fn set_type(
    layer: &mut Layer<Expected>,
    numbers: &Membership,
    kind: Option<&Given>,
    version: Option<&Given>,
) -> Outcome<()> {
    let newest = numbers.usual_version + 1;
    let written_version = version.map(|given| given.whole("`version`", 1, newest.into())).transpose()?;
    let is_newest = written_version == Some(newest.into());
    let is_igmp_v1 = written_version.is_some_and(|version| version < numbers.usual_version.into());
    let number_of = |given: &Given| match given.value {
        Value::Word("query") => Ok(numbers.query),
        Value::Word("report" | "leave") if is_newest => Ok(numbers.record_report),
        Value::Word("report") if is_igmp_v1 => Ok(IGMP_V1_REPORT),
        Value::Word("report") => Ok(numbers.report),
        Value::Word("leave") if is_igmp_v1 => error(given.span, "IGMP's version 1 has no `leave`").fail(),
        Value::Word("leave") => Ok(numbers.leave),
        _ => given.mismatch("`query`, `report` or `leave`").fail(),
    };
    let implied = version.map(|version| version.with(&Value::Word("report")));
    if let Some(kind) = kind.or(implied.as_ref()) {
        let is_word = |value: &Value| matches!(value, Value::Word(_));
        match kind.value.items() {
            Some(words) if words.iter().any(is_word) => {
                let range = |word| number_of(&kind.with(word)).map(|number| (number.into(), number.into()));
                layer.set("type", Expected::AnyOf(words.iter().map(range).collect::<Outcome<_>>()?));
            }
            _ if is_word(&kind.value) => layer.set("type", constant(number_of(kind)?)),
            _ if version.is_some() => {
                let problem = error(kind.span, "with a `version`, `type` must be `query`, `report` or `leave`");
                return problem.help("a number says its version itself").fail();
            }
            _ => layer.fields.push(field(&layer.header, "type", kind)?),
        }
        let has_source = layer.get("source").is_some();
        match kind.value {
            Value::Word("query") if is_newest => set_default(layer, "robustness", 2u8),
            Value::Word("query") if is_igmp_v1 => set_default(layer, "max_response", 0u8),
            Value::Word(word) if is_newest => {
                set_default(layer, "record_type", record_type(word == "report", has_source))
            }
            _ => {}
        }
    }
    Ok(())
}

/// The positions of the innermost IGMP or MLD header and of the IP header before it.
fn message_and_ip(packet: &Packet<Expected>) -> Option<(usize, usize, &'static Membership)> {
    let message = packet.layers.iter().rposition(|layer| layer.protocol().is_some_and(Protocol::is_membership))?;
    let ip = packet.layers[..message].iter().rposition(|layer| layer.protocol().is_some_and(Protocol::is_ip))?;
    Some((message, ip, Membership::of(packet.layers[message].protocol()?)?))
}

/// Adds the router alert that a message needs, unless the spec writes the options or extension headers itself.
pub(crate) fn with_router_alert(packet: &Packet<Expected>) -> Cow<'_, Packet<Expected>> {
    let Some((message, ip, _)) = message_and_ip(packet) else { return Cow::Borrowed(packet) };
    let mut packet = packet.clone();
    // The IP destination repeats the group, and would draw other values if each had a seed of its own.
    for field in packet.layers[message].fields.iter_mut().filter(|field| field.name == "group") {
        if let Expected::Value(Generator::Random { seed, .. }) = &mut field.value {
            seed.get_or_insert(0);
        }
    }
    let layer = &mut packet.layers[ip];
    if layer.protocol() == Some(Protocol::Ipv4) {
        if layer.layout.options.is_none() {
            set_default(layer, "router_alert", 0u8);
        }
    } else if message == ip + 1 {
        let mut options = Layer::new(Header::Standard(Protocol::HopByHop), layer.span);
        options.set("router_alert", constant(0u8));
        packet.layers.insert(message, options);
    }
    Cow::Owned(packet)
}

/// Fills in all that the spec leaves out of a message that is to be sent, and of its IP header.
pub(super) fn completed(packet: &Packet<Expected>) -> Outcome<Cow<'_, Packet<Expected>>> {
    let packet = with_router_alert(packet);
    let Some((message, ip, numbers)) = message_and_ip(&packet) else { return Ok(packet) };
    let mut packet = packet.into_owned();
    let layer = &mut packet.layers[message];
    if let Some(field) = layer.fields.iter().find(|field| layer.place(&field.name).is_none()) {
        let help = format!(
            "write `version = {}`; `record_type` is for reports, and timers for queries",
            numbers.usual_version + 1
        );
        return error(field.span, format!("this kind of message has no `{}`", field.name)).help(help).fail();
    }
    let kind = layer.get("type").map_or(Some(numbers.report.into()), FieldValue::constant);
    let is = |number: u8| kind == Some(number.into());
    if is(numbers.query) {
        set_default(layer, "max_response", numbers.usual_response);
    }
    let is_newest = is(numbers.record_report) || layer.place("robustness").is_some();
    let group = layer.get("group").filter(|group| group.constant() != Some(0)).cloned();
    let span = layer.span;
    let destination = match group {
        None if is(numbers.query) => Some(constant(numbers.all_hosts)),
        None if layer.get("group").is_none() && kind.is_some() => {
            return error(span, "a report or a leave needs a `group`").help("add `group = …`").fail();
        }
        _ if is(numbers.leave) => Some(constant(numbers.all_routers)),
        _ if is(numbers.record_report) => Some(constant(numbers.all_newest_routers)),
        group => group.filter(|_| kind.is_some()),
    };
    let header = &mut packet.layers[ip];
    if header.get("dst").is_none() {
        let Some(destination) = destination else {
            let problem = error(span, "these messages have no one destination").help("set `dst` in the IP header");
            return problem.fail();
        };
        header.set("dst", destination);
    }
    if header.protocol() == Some(Protocol::Ipv6) {
        set_default(header, "hop_limit", 1u8);
    } else {
        set_default(header, "ttl", 1u8);
        if is_newest {
            set_default(header, "dscp", NETWORK_CONTROL);
        }
    }
    Ok(Cow::Owned(packet))
}
