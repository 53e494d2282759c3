//! Specs with random stacks, generators, sizes and rates.

use std::net::{Ipv4Addr, Ipv6Addr};

use trafspec_ir::program::scramble;
use trafspec_wire::{FieldKind, MacAddr, Protocol, bits};

use crate::support::PORTS;

pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        scramble(self.0) % bound
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }

    fn up_to(&mut self, most: u128) -> u128 {
        let wide = u128::from(self.below(u64::MAX)) << 64 | u128::from(self.below(u64::MAX));
        // Just below a power of two, so that counters carry across bytes and words.
        let edge = (1u128 << self.below(128)).saturating_sub(self.below(9).into());
        let value = self.pick(&[wide, edge]);
        most.checked_add(1).map_or(value, |count| value % count)
    }
}

fn literal(kind: FieldKind, value: u128) -> String {
    match kind {
        FieldKind::Mac => MacAddr::from_bits(value).to_string(),
        FieldKind::Ipv4 => Ipv4Addr::from_bits(value as u32).to_string(),
        FieldKind::Ipv6 => Ipv6Addr::from_bits(value).segments().map(|part| format!("{part:x}")).join(":"),
        _ => value.to_string(),
    }
}

fn generator(dice: &mut Dice, kind: FieldKind, width: u32, plain: bool) -> String {
    let most = bits::max_value(width);
    let (a, b, c) = (dice.up_to(most), dice.up_to(most), dice.up_to(most));
    let [x, y, z] = [a, b, c].map(|value| literal(kind, value));
    let (step, every) = (dice.pick(&[1, 1, 3, 257]), dice.pick(&[1, 1, 2, 7, 40]));
    let count = |room: u128, dice: &mut Dice| (room / step).min(dice.below(70).into()) + 1;
    match dice.below(if plain { 3 } else { 6 }) {
        0 => x,
        1 => format!("inc({x}, count = {}, step = {step}, every = {every})", count(most - a, dice)),
        2 => format!("dec({x}, count = {}, step = {step}, every = {every})", count(a, dice)),
        3 => format!("cycle([{x}, {y}, {z}], every = {every})"),
        4 => format!("random({}, {})", literal(kind, a.min(b)), literal(kind, a.max(b))),
        _ => format!("mix([{x}, {y}, {z}], [3, 1, 2])"),
    }
}

fn header(dice: &mut Dice, name: &str, plain: bool, odd: bool) -> String {
    let Some(protocol) = Protocol::from_name(name) else {
        return match name {
            "raw" => dice.pick(&["raw(\"de ad be\")", "raw(\"01 02\")"]).to_owned(),
            _ => format!("mine(wide = {}, low = {})", generator(dice, FieldKind::Number, 61, plain), dice.below(8)),
        };
    };
    let mut fields = Vec::new();
    for field in protocol.fields().iter().chain(protocol.field("key")) {
        let computed = Some(field.name) == protocol.selector() && protocol != Protocol::Udp
            || matches!(field.name, "length" | "checksum" | "tpid" | "mf" | "offset");
        let chance = if computed {
            9
        } else if plain {
            6
        } else {
            2
        };
        let is_error_type = matches!((protocol, field.name), (Protocol::Icmp | Protocol::Icmpv6, "type"));
        if computed && !odd || protocol == Protocol::Pfc || is_error_type || dice.below(chance) != 0 {
            continue;
        }
        let value = match field.kind {
            FieldKind::Checksum if dice.below(2) == 0 => "bad".to_owned(),
            // Destinations stay unicast.
            FieldKind::Ipv4 | FieldKind::Ipv6 => generator(dice, field.kind, field.width - 1, plain),
            _ if field.name == "tpid" => continue,
            kind => generator(dice, kind, field.width, plain),
        };
        fields.push(format!("{} = {value}", field.name));
    }
    format!("{name}({})", fields.join(", "))
}

fn stack(dice: &mut Dice, plain: bool) -> Vec<&'static str> {
    let mut names = vec!["eth"];
    names.extend(dice.pick(&[&[][..], &[], &["vlan"], &["vlan", "vlan"], &["mpls"], &["vlan", "mpls", "mpls"]]));
    if dice.below(12) == 0 && names.last() != Some(&"mpls") {
        names.push(dice.pick(&["arp", "pause", "pfc", "mine", "raw"]));
        return names;
    }
    for _ in 0..dice.pick(if plain { &[0, 0, 1] } else { &[0, 0, 1, 1, 2, 3] }) {
        names.push(dice.pick(&["ipv4", "ipv6"]));
        let tunnels =
            [&["udp", "vxlan", "eth"][..], &["udp", "geneve", "eth", "vlan"], &["gre"], &["udp", "gtpu"], &[]];
        names.extend(if dice.below(6) == 0 { &["udp", "mine"] } else { dice.pick(&tunnels) });
    }
    let ip = dice.pick(&["ipv4", "ipv6"]);
    names.extend([ip, dice.pick(&["udp", "udp", "tcp", if ip == "ipv4" { "icmp" } else { "icmpv6" }])]);
    names.extend(dice.pick(&[&[][..], &[], &[], &["raw"], &["mine"]]));
    names
}

/// One to three streams from `a` to `b`. With `odd`, lengths, types and checksums may be set, and wrongly.
pub fn random_spec(seed: u64, odd: bool) -> String {
    let dice = &mut Dice(seed);
    let mut text = format!("{PORTS}header mine {{ high = bits(8, default = 7), wide = bits(61), low = bits(3) }}\n");
    let streams = dice.pick(&[1, 1, 2, 3]);
    for number in 0..streams {
        // Half are plain counters at one size, which the builder has a loop of its own for.
        let plain = dice.below(2) == 0;
        let headers: Vec<_> = stack(dice, plain).into_iter().map(|name| header(dice, name, plain, odd)).collect();
        let size = match dice.below(if plain { 2 } else { 7 }) {
            0 => String::new(),
            1 => format!("size = {}B", 500 + dice.below(9)),
            2 => "size = inc(500B, count = 7, step = 33B, every = 2)".to_owned(),
            3 => "size = dec(1518B, count = 50)".to_owned(),
            4 => "size = random(501B, 2100B)".to_owned(),
            5 => "size = cycle([9000B, 503B], every = 3)".to_owned(),
            _ => "size = mix([500B, 595B, 1518B], [7, 4, 1])".to_owned(),
        };
        let payload = dice.pick(&["zeros", "incrementing", "\"a5 0f 33\"", if plain { "zeros" } else { "random" }]);
        let order = if !plain && dice.below(3) == 0 { "shuffled" } else { "sequential" };
        text += &format!(
            "stream s{number} {{ from = a, to = b, packet = {}\n{size}\n payload = {payload}, order = {order}
            rate = {}, count = {}, burst = {}, signature = {} }}\n",
            headers.join(" / "),
            dice.pick(&["33%", "7%", "3001pps", "l2(100Mbps)", "333Mbps"]),
            1 + dice.below(150),
            dice.pick(&[1, 1, 1, 5, 40]),
            dice.below(5) > 0,
        );
    }
    let sends: String =
        (0..streams).map(|n| format!("send s{n} after {}\n", dice.pick(&["0s", "0s", "1ms"]))).collect();
    text + &format!("test t {{ {sends} expect all.lost == 0 and all.corrupted == 0 and all.duplicates == 0 }}")
}
