//! Gives one form to ways of writing the same thing, such as a default that is spelled out.
//!
//! Each rule here hides a difference, so it must hold for every frame, on every back end and with every lab file.

use std::collections::BTreeSet;

use num_integer::Integer;
use trafspec_ir::program::{Generator, Layer, Order, Packet, Program, RateSpec, Step, Test, Traffic, TrafficId};
use trafspec_ir::source::Spanned;
use trafspec_wire::{Protocol, bits};

/// Nothing computes or chooses these fields, so leaving one out always sends its default.
const FIELDS_WITH_FIXED_DEFAULTS: [(Protocol, &[&str]); 5] = [
    (Protocol::Vlan, &["pcp", "dei", "id"]),
    (Protocol::Mpls, &["tc", "ttl"]),
    (Protocol::Ipv4, &["dscp", "ecn", "df", "ttl"]),
    (Protocol::Ipv6, &["dscp", "ecn", "flow_label", "hop_limit"]),
    (Protocol::Vxlan, &["vni"]),
];

pub(super) fn test(program: &Program, test: &Test) -> Test {
    let mut test = test.clone();
    // The number of ports only sizes the wait for a fabric.
    if test.dut.fabric.is_some() {
        test.dut.ports.get_or_insert(program.ports.len() as u32);
    }
    fill_in_times(&mut test.steps);
    test
}

fn fill_in_times(steps: &mut [Step]) {
    for step in steps {
        if let Step::Measure(measure) = step {
            // The default of `rest` depends on whether `settle` is set, so it comes first.
            measure.rest = Some(measure.rest());
            measure.settle = Some(measure.settle());
            measure.duration = Some(measure.duration());
        }
    }
}

pub(super) fn traffic(program: &Program, traffic: &Traffic) -> Traffic {
    let mut traffic = traffic.clone();
    // With `fragment`, a load counts the fragments and a bit rate counts the whole packets.
    if let RateSpec::Load(load) = traffic.rate.value
        && traffic.fragment.is_none()
    {
        traffic.rate.value = RateSpec::Bits(program.ports[traffic.from.0].speed * load);
    }
    if traffic.replay.is_some() {
        return traffic;
    }
    for layer in &mut traffic.packet.value.layers {
        layer.fields.iter_mut().for_each(|field| simplify(&mut field.value));
    }
    drop_default_fields(&mut traffic.packet.value);
    if traffic.flow.is_some() {
        return traffic;
    }
    traffic.size.iter_mut().for_each(|size| simplify(&mut size.value));
    let default_size = Generator::Constant(traffic.packet.value.default_size(traffic.signature) as u128);
    let size = traffic.size.take().map_or(default_size, |size| size.value);
    traffic.size = Some(Spanned { value: size, span: traffic.span });
    traffic.burst.take_if(|burst| burst.value == 1);
    // Fragments and requests get generators of their own, which an order would shuffle.
    let is_constant = traffic.packet.value.generators().all(|generator| matches!(generator, Generator::Constant(_)));
    if is_constant && traffic.fragment.is_none() && traffic.answer.is_none() {
        traffic.order = Order::Sequential;
    }
    traffic
}

fn simplify(generator: &mut Generator) {
    if let Some(value) = generator.constant() {
        *generator = Generator::Constant(value);
        return;
    }
    match generator {
        Generator::Mix { weights, .. } => {
            let divisor = weights.iter().fold(0, |divisor: u64, weight| divisor.gcd(weight)).max(1);
            weights.iter_mut().for_each(|weight| *weight /= divisor);
        }
        Generator::Cycle { values, every } => {
            let &[start, second, ..] = values.as_slice() else { return };
            let step = start.abs_diff(second);
            let down = second < start;
            if values.windows(2).all(|pair| pair[0].abs_diff(pair[1]) == step && (pair[1] < pair[0]) == down) {
                *generator = Generator::Counter { start, step, count: values.len() as u64, every: *every, down };
            }
        }
        _ => {}
    }
}

fn drop_default_fields(packet: &mut Packet) {
    // IGMP and MLD give the IP header other defaults.
    if packet.layers.iter().filter_map(Layer::protocol).any(Protocol::is_membership) {
        return;
    }
    for layer in &mut packet.layers {
        let Some(&(protocol, names)) = FIELDS_WITH_FIXED_DEFAULTS.iter().find(|(it, _)| layer.protocol() == Some(*it))
        else {
            continue;
        };
        let default = |name: &str| {
            let field = protocol.field(name).filter(|_| names.contains(&name))?;
            Some(Generator::Constant(bits::read(protocol.blank(), field.offset as usize, field.width)))
        };
        layer.fields.retain(|field| default(&field.name).as_ref() != Some(&field.value));
    }
}

/// Whether the outer Ethernet header takes this address from a port.
pub(super) fn leaves_out_mac(packet: &Packet, field: &str) -> bool {
    let is_unset = |layer: &Layer| layer.protocol() == Some(Protocol::Eth) && layer.get(field).is_none();
    packet.layers.first().is_some_and(is_unset)
}

/// Whether a port's own MAC can show in this traffic, or in the ports' ARP and neighbour discovery.
pub(super) fn uses_port_macs(program: &Program, sent: &[TrafficId]) -> bool {
    let takes_a_mac = |packet: &Packet| leaves_out_mac(packet, "src") || leaves_out_mac(packet, "dst");
    let uses_them = |traffic: &Traffic| {
        let reply = traffic.flow.as_ref().and_then(|flow| flow.reply.as_ref());
        takes_a_mac(&traffic.packet.value)
            || reply.is_some_and(|reply| takes_a_mac(&reply.value))
            || traffic.replay.is_some()
            || traffic.answer.is_some()
            || traffic.flow.as_ref().is_some_and(|flow| flow.reflect)
            || traffic.packet.value.innermost() == Some(Protocol::Mld)
    };
    sent.iter().any(|&id| uses_them(program.traffic(id)))
        || program.ports.iter().any(|port| !port.addresses.is_empty() || port.gateway != Default::default())
}

/// Whether the ports have the same MACs between them, as they do if only their order has changed.
pub(super) fn have_same_macs(old: &Program, new: &Program) -> bool {
    let [old, new] = [old, new].map(|program| BTreeSet::from_iter(program.ports.iter().map(|port| port.mac.to_bits())));
    old == new
}
