//! Checks of header stacks and of the values in their fields.

use trafspec_wire::{FCS_LEN, FieldKind, LONGEST_802_3, Protocol, bits};

use super::damaged;
use crate::limits;
use crate::program::{Expected, Field, FieldType, FieldValue, Generator, Header, Layer, Packet};
use crate::source::{Problem, Span, Spanned};

pub(super) fn check_packet(packet: &Spanned<Packet>) -> Vec<Problem> {
    let mut problems =
        check_layers(packet, |field, field_type| check_value(&field.value, &field.name, field.span, field_type));
    if problems.is_empty() {
        problems.extend(packet.value.clone().address_active_segments().err());
    }
    problems
}

/// Ethernet would read a greater length as a type.
pub(super) fn check_snap_length(
    packet: &Packet,
    size: Option<&Spanned<Generator>>,
    signed: bool,
) -> Result<(), Problem> {
    let is_computed = |layer: &Layer| layer.protocol() == Some(Protocol::Snap) && layer.get("length").is_none();
    let Some((start, snap)) = packet.placed().find(|(_, layer)| is_computed(layer)) else { return Ok(()) };
    let largest =
        size.and_then(|size| size.value.bounds()).map_or(packet.default_size(signed) as u128, |(_, most)| most);
    let limit = start + LONGEST_802_3 + FCS_LEN;
    if largest <= limit as u128 {
        return Ok(());
    }
    Err(Problem::error(format!("a frame of {largest}B is too long for `snap`"))
        .at(size.map_or(snap.span, |size| size.span), format!("an IEEE 802.3 length is at most {LONGEST_802_3}"))
        .help(format!("use at most {limit}B")))
}

pub(super) fn check_arrives(packet: &Spanned<Packet<Expected>>) -> Vec<Problem> {
    check_layers(packet, |field, field_type| match &field.value {
        Expected::Value(Generator::BadChecksum) => Err(Problem::error("`arrives` cannot ask for a bad checksum")
            .at(field.span, "here")
            .help("leave the checksum out: one that the stream sets is not checked")),
        Expected::Value(value) => check_value(value, &field.name, field.span, field_type),
        Expected::AnyOf(ranges) => (ranges.iter())
            .try_for_each(|&(_, most)| check_value(&Generator::Constant(most), &field.name, field.span, field_type)),
    })
}

fn check_layers<V: FieldValue>(
    packet: &Spanned<Packet<V>>,
    check_field: impl Fn(&Field<V>, FieldType) -> Result<(), Problem>,
) -> Vec<Problem> {
    let layers = &packet.value.layers;
    if layers.is_empty() {
        return vec![damaged("a packet has no header")];
    }
    if layers.len() > limits::HEADERS {
        let message = format!("this packet has {} headers; the limit is {}", layers.len(), limits::HEADERS);
        return vec![Problem::error(message).at(packet.span, "too deep")];
    }
    let mut problems = Vec::new();
    for (at, layer) in layers.iter().enumerate() {
        problems.extend(check_position(layer, &layers[..at]).err());
        problems.extend(check_layout(layer).err());
        for (position, field) in layer.fields.iter().enumerate() {
            let repeated = layer.fields[..position].iter().any(|earlier| earlier.name == field.name);
            problems.extend(match layer.place(&field.name) {
                Some(place) if !repeated && (1..=128).contains(&place.width) => {
                    check_field(field, place.field_type()).err()
                }
                _ => Some(damaged("a header has a field that is unknown or set twice")),
            });
        }
    }
    problems
}

fn check_layout<V: FieldValue>(layer: &Layer<V>) -> Result<(), Problem> {
    let Some(format) = layer.protocol().and_then(Protocol::option_format) else {
        return if layer.layout.options.is_some() {
            Err(damaged("a header has options that it cannot hold"))
        } else {
            Ok(())
        };
    };
    let name = layer.header.name();
    let most = format.most_bytes();
    let len = layer.size() - format.start();
    if len > most {
        return Err(Problem::error(format!(
            "these options take {len}B with their padding, and `{name}` holds {most}B"
        ))
        .at(layer.span, "this header")
        .help("leave some out"));
    }
    Ok(())
}

fn check_position<V>(layer: &Layer<V>, before: &[Layer<V>]) -> Result<(), Problem> {
    let refuse = |message: String, help: &str| Err(Problem::error(message).at(layer.span, "this header").help(help));
    let name = layer.header.name();
    let previous = before.last().and_then(Layer::protocol);
    let enclosing = before.iter().rev().filter_map(Layer::protocol).find(|outer| !outer.is_ipv6_extension());
    match &layer.header {
        Header::Custom(custom) if custom.fields.iter().any(|field| !(1..=128).contains(&field.bits)) => {
            refuse(format!("a field of `{name}` has an impossible width"), "a field has 1 to 128 bits")
        }
        Header::Standard(_)
            if matches!(enclosing, Some(Protocol::Igmp | Protocol::Mld | Protocol::Sctp | Protocol::Bth)) =>
        {
            refuse(
                format!("`{name}` cannot follow `{}`", enclosing.map_or("", Protocol::name)),
                "only `raw` or a header of your own can",
            )
        }
        Header::Custom(custom) if custom.misplaced_field().is_some() => {
            Err(damaged("a header has a field that cannot be computed"))
        }
        Header::Standard(Protocol::Eth) | Header::Raw(_) | Header::Custom(_) => Ok(()),
        Header::Standard(_) if before.is_empty() => {
            refuse(format!("a packet cannot start with `{name}`"), "frames are Ethernet: put `eth() /` in front")
        }
        Header::Standard(
            Protocol::Udp | Protocol::Tcp | Protocol::Icmp | Protocol::Icmpv6 | Protocol::Sctp | Protocol::Esp,
        ) if !enclosing.is_some_and(Protocol::is_ip) => {
            refuse(format!("`{name}` needs an IP header before it"), "put `ipv4(…) /` or `ipv6(…) /` in front of it")
        }
        Header::Standard(protocol) if protocol.is_ipv6_extension() && enclosing != Some(Protocol::Ipv6) => {
            refuse(format!("`{name}` needs an IPv6 header before it"), "put `ipv6(…) /` in front of it")
        }
        Header::Standard(Protocol::Igmp) if enclosing != Some(Protocol::Ipv4) => {
            refuse("`igmp` needs an IPv4 header before it".to_owned(), "put `ipv4() /` in front of it; IPv6 has `mld`")
        }
        Header::Standard(Protocol::Mld) if enclosing != Some(Protocol::Ipv6) => {
            refuse("`mld` needs an IPv6 header before it".to_owned(), "put `ipv6() /` in front of it; IPv4 has `igmp`")
        }
        Header::Standard(Protocol::Bth) if previous != Some(Protocol::Udp) => {
            refuse("`bth` needs a UDP header before it".to_owned(), "RoCEv2 is `ipv4(…) / udp() / bth(…)`")
        }
        Header::Standard(Protocol::Vlan) if !matches!(previous, Some(Protocol::Eth | Protocol::Vlan)) => {
            refuse("a VLAN tag must follow `eth` or another tag".to_owned(), "move it to just after `eth()`")
        }
        Header::Standard(Protocol::Vlan)
            if layer.get("tpid").is_some() && before.last().is_some_and(|last| last.get("type").is_some()) =>
        {
            refuse("`tpid` and the `type` before it are the same two bytes".to_owned(), "set only one of them")
        }
        Header::Standard(Protocol::Snap) if !matches!(previous, Some(Protocol::Eth | Protocol::Vlan)) => {
            refuse("`snap` must follow `eth` or a VLAN tag".to_owned(), "move it to just after them")
        }
        Header::Standard(Protocol::Snap) if before.last().is_some_and(|last| last.get("type").is_some()) => {
            refuse("the `type` before `snap` is its length".to_owned(), "leave it out, or write `snap(length = …)`")
        }
        Header::Standard(Protocol::ControlWord) if previous.is_some_and(|outer| outer != Protocol::Mpls) => {
            refuse("a control word must follow a label".to_owned(), "put `mpls(…) /` in front of it")
        }
        Header::Standard(_) => Ok(()),
    }
}

pub(super) fn check_value(value: &Generator, name: &str, span: Span, field: FieldType) -> Result<(), Problem> {
    if *value == Generator::BadChecksum && field.kind != FieldKind::Checksum {
        return Err(Problem::error(format!("`{name}` is not a checksum")).at(span, "only a checksum can be `bad`"));
    }
    let limit = bits::max_value(field.width);
    let show = |bits| field.kind.show(bits);
    let range = format!("`{name}` has {} bits and holds {} to {}", field.width, show(0), show(limit));
    let fits = value.bounds().is_some_and(|(_, most)| most <= limit);
    if let &Generator::Counter { start, step, count: count @ 1.., down, .. } = value
        && !fits
        && start <= limit
    {
        let room = if down { start } else { limit - start };
        let (sign, beyond) = if down { ('-', "below the first value") } else { ('+', "past the last value") };
        return Err(Problem::error(format!("this counter leaves the range of `{name}`"))
            .at(span, format!("{} {sign} {step} * ({count} - 1) is {beyond}", show(start)))
            .help(format!("{range}; from this start, `count` can be at most {}", room / step.max(1) + 1)));
    }
    check_generator(value, span)?;
    match value.bounds() {
        Some((_, most)) if most > limit => {
            Err(Problem::error(format!("{most} does not fit in `{name}`")).at(span, "too large").help(range))
        }
        _ => Ok(()),
    }
}

/// That it gives a value for every index.
pub(super) fn check_generator(generator: &Generator, span: Span) -> Result<(), Problem> {
    let wrong = match generator {
        Generator::Counter { count: 0, .. } => "`count` must be at least 1",
        Generator::Counter { every: 0, .. } | Generator::Cycle { every: 0, .. } => "`every` must be at least 1",
        Generator::Counter { .. } if generator.bounds().is_none() => "this counter runs out of range",
        Generator::Cycle { values, .. } | Generator::Mix { values, .. } if values.is_empty() => "the list is empty",
        Generator::Mix { values, weights } if values.len() != weights.len() => "`mix` needs one weight for each value",
        Generator::Mix { weights, .. } if weights.iter().all(|&weight| weight == 0) => "every weight is 0",
        Generator::Mix { weights, .. }
            if weights.iter().any(|&weight| weight > limits::FRAMES)
                || generator.period().is_some_and(|round| round > limits::MEMBERS as u64) =>
        {
            "a round of this `mix` is longer than the limit of 65,536 frames"
        }
        Generator::Random { min, max, .. } if min > max => "the first bound of `random` is above the second",
        Generator::Sequence { .. } => "only a flow has sequence numbers",
        Generator::Masked { source, .. } => return check_generator(source, span),
        _ => return Ok(()),
    };
    Err(Problem::error(wrong).at(span, "in this generator"))
}
