//! Seeded random specs: any stack of headers, with generators on any of their fields, and any sizes and bursts.

use trafspec_ir::program::scramble;
use trafspec_wire::{FieldKind, Holder, Protocol, bits};

const PRELUDE: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
header own { low = bits(3), odd = bits(10), bit = bits(1), wide = bits(34) }
header counted { total = bits(16, computed = length) }
header summed { sum = bits(16, computed = checksum) }\n";
const OWN_FIELDS: [(&str, u32); 4] = [("low", 3), ("odd", 10), ("bit", 1), ("wide", 34)];
/// These say how the frame is laid out, so a spec seldom sets them.
const STRUCTURAL: [&str; 13] = [
    "type",
    "tpid",
    "bos",
    "proto",
    "next_header",
    "length",
    "checksum",
    "enable",
    "protocol",
    "next_protocol",
    "oui",
    "left",
    "last_entry",
];
/// An `srh` is drawn with these segments.
const SEGMENTS: [&str; 2] = ["segment0", "segment1"];

pub(super) struct Dice {
    state: u64,
    /// The spec uses only counters and fixed sizes, so that a tester that has no more gets its share of exact draws.
    is_plain: bool,
}

/// A field of one of a packet's headers.
struct Slot {
    layer: usize,
    name: &'static str,
    width: u32,
    kind: FieldKind,
    is_structural: bool,
    value: Option<String>,
}

impl Slot {
    fn shares_a_byte(&self) -> bool {
        !self.width.is_multiple_of(8)
    }
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { state: seed << 20, is_plain: false }
    }

    fn below(&mut self, bound: u128) -> u128 {
        self.state += 2;
        (u128::from(scramble(self.state)) << 64 | u128::from(scramble(self.state + 1))) % bound
    }

    pub fn one_in(&mut self, times: u128) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u128) as usize].clone()
    }

    fn stack(&mut self) -> Vec<Option<Protocol>> {
        use Protocol::{Arp, Eth, Geneve, Gre, Gtpu, Icmp, Icmpv6, Ipv4, Ipv6, Mpls, Pause, Tcp, Udp, Vlan, Vxlan};
        use Protocol::{ControlWord, DestOptions, HopByHop, Ipv6Fragment, Pppoe, Snap, Srh, VxlanGpe};
        let mut stack = vec![Eth];
        stack.extend(self.pick::<&[Protocol]>(&[&[], &[], &[], &[Vlan], &[Vlan], &[Vlan], &[Vlan, Vlan]]));
        if self.one_in(20) {
            stack.extend(self.pick::<&[Protocol]>(&[&[], &[Arp], &[Arp], &[Pause]]));
        } else {
            if self.one_in(5) {
                stack.extend(self.pick::<&[Protocol]>(&[
                    &[Mpls],
                    &[Mpls, Mpls],
                    &[Mpls, ControlWord, Eth],
                    &[Pppoe],
                    &[Snap],
                ]));
            }
            if self.one_in(5) {
                stack.push(self.pick(&[Ipv4, Ipv4, Ipv6]));
                let tunnels: [&[Protocol]; 7] = [
                    &[Udp, Vxlan, Eth],
                    &[Udp, Vxlan, Eth, Vlan],
                    &[Udp, Geneve, Eth],
                    &[Udp, VxlanGpe],
                    &[Udp, Gtpu],
                    &[Gre],
                    &[],
                ];
                stack.extend(self.pick(&tunnels));
            }
            let ip = self.pick(&[Ipv4, Ipv4, Ipv6]);
            let echo = if ip == Ipv4 { Icmp } else { Icmpv6 };
            stack.push(ip);
            if ip == Ipv6 && self.one_in(3) {
                stack.extend(self.pick::<&[Protocol]>(&[
                    &[Srh],
                    &[Srh],
                    &[HopByHop],
                    &[DestOptions],
                    &[HopByHop, Ipv6Fragment],
                ]));
            }
            stack.extend(self.pick::<&[Protocol]>(&[
                &[Udp],
                &[Udp],
                &[Udp],
                &[Udp],
                &[Tcp],
                &[Tcp],
                &[Tcp],
                &[echo],
                &[],
            ]));
        }
        // `None` stands for a header of the user's own.
        stack.into_iter().map(Some).chain(self.one_in(15).then_some(None)).collect()
    }

    /// The least of `reach + 1` values. They often carry from one byte into the next, or touch an end of the range.
    fn least(&mut self, width: u32, reach: u128) -> u128 {
        let room = bits::max_value(width) - reach;
        let anywhere = self.below(room.saturating_add(1));
        let carry = self.pick(&[8, 8, 8, 16, 32]).min(width - 1);
        let before_carry = (anywhere | bits::max_value(carry)).saturating_sub(reach / 2).min(room);
        self.pick(&[anywhere, before_carry, before_carry, before_carry, before_carry, 0, room])
    }

    fn generator(&mut self, slot: &Slot) -> String {
        let most = bits::max_value(slot.width);
        // A flag's list of names cannot be counted from.
        let show = |value| if slot.kind == FieldKind::TcpFlags { format!("{value}") } else { slot.kind.show(value) };
        let step = self.pick(&[1, 1, 1, 1, 1, 2, 3, 16, 256]).min(most);
        let count = self.pick(&[2, 3, 4, 7, 10, 40, 1000]).min((most / step).saturating_add(1));
        let every = self.pick(&[1, 1, 1, 1, 2, 3, 10]);
        let reach = step * (count - 1);
        let least = self.least(slot.width, reach);
        let (low, high) = (show(least), show(least + reach));
        match self.below(if self.is_plain { 9 } else { 12 }) {
            0..7 => format!("inc({low}, count = {count}, step = {step}, every = {every})"),
            7..9 => format!("dec({high}, count = {count}, step = {step}, every = {every})"),
            9 => format!("cycle([{high}, {low}, {}], every = {every})", show(self.least(slot.width, 0))),
            10 => format!("mix([{low}, {high}], [2, 1])"),
            _ => format!("random({low}, {high})"),
        }
    }

    fn constant(&mut self, slot: &Slot) -> String {
        match slot.name {
            "checksum" => self.pick(&["bad", "bad", "0", "0x1234"]).to_owned(),
            "tpid" => self.pick(&["0x88a8", "0x88a8", "0x9100", "0x1234"]).to_owned(),
            _ => slot.kind.show(self.least(slot.width, 0)),
        }
    }

    fn packet(&mut self) -> String {
        let stack = self.stack();
        let mut slots = Vec::new();
        for (layer, &protocol) in stack.iter().enumerate() {
            let is_echo = matches!(protocol, Some(Protocol::Icmp | Protocol::Icmpv6));
            let has_optional_parts =
                self.one_in(if matches!(protocol, Some(Protocol::Ipv4 | Protocol::Tcp)) { 10 } else { 2 });
            let mut standard = Vec::new();
            for field in protocol.iter().flat_map(|it| it.all_fields()) {
                let is_drawn = match field.holder {
                    Holder::Header => true,
                    Holder::Segment(_) => SEGMENTS.contains(&field.name),
                    _ => has_optional_parts,
                };
                standard.extend(is_drawn.then_some((field.name, field.width, field.kind)));
            }
            let own = OWN_FIELDS.iter().filter(|_| protocol.is_none()).map(|it| (it.0, it.1, FieldKind::Number));
            for (name, width, kind) in standard.into_iter().chain(own) {
                let is_structural = STRUCTURAL.contains(&name) && !(is_echo && name == "type");
                slots.push(Slot { layer, name, width, kind, is_structural, value: None });
            }
        }
        let indices = |wanted: fn(&Slot) -> bool| Vec::from_iter((0..slots.len()).filter(|&at| wanted(&slots[at])));
        let ordinary = indices(|slot| !slot.is_structural);
        let structural = indices(|slot| slot.is_structural);
        let sharing = indices(|slot| !slot.is_structural && slot.shares_a_byte());

        let mut varying: Vec<usize> = (0..self.pick(&[0, 1, 1, 1, 2, 2, 3, 5])).map(|_| self.pick(&ordinary)).collect();
        if !sharing.is_empty() && !self.one_in(3) {
            let chosen = self.pick(&sharing);
            let is_near = |at: usize| slots[at].layer == slots[chosen].layer && at.abs_diff(chosen) <= 2;
            varying.extend(sharing.iter().filter(|&&at| at == chosen || is_near(at) && !self.one_in(4)));
        }
        for &at in &ordinary {
            let is_echo = matches!(stack[slots[at].layer], Some(Protocol::Icmp | Protocol::Icmpv6));
            if varying.contains(&at) {
                slots[at].value = Some(self.generator(&slots[at]));
            } else if is_echo && slots[at].name == "id" {
                // Without this, the sum is often 0, for which 0x0000 and 0xffff are both right checksums.
                slots[at].value = Some((1 + self.below(0xfffe)).to_string());
            } else if SEGMENTS.contains(&slots[at].name)
                || self.one_in(if matches!(slots[at].name, "mf" | "offset") { 12 } else { 2 })
            {
                slots[at].value = Some(self.constant(&slots[at]));
            }
        }
        if self.one_in(4) {
            let at = self.pick(&structural);
            slots[at].value = Some(if self.one_in(4) { self.generator(&slots[at]) } else { self.constant(&slots[at]) });
        }
        for slot in slots.iter_mut().filter(|slot| slot.name == "checksum" && stack[slot.layer] == Some(Protocol::Gre))
        {
            slot.value.get_or_insert("good".to_owned());
        }
        // Each tester spoils a checksum in its own way, and the comparison cannot find a checksum inside a fragment.
        let first_fragment = slots.iter().position(|slot| matches!(slot.name, "mf" | "offset") && slot.value.is_some());
        if let Some(layer) = first_fragment.map(|at| slots[at].layer) {
            for slot in slots.iter_mut().filter(|slot| slot.layer > layer && slot.value.as_deref() == Some("bad")) {
                slot.value = None;
            }
        }

        let header = |(layer, protocol): (usize, &Option<Protocol>)| {
            let set = slots.iter().filter(|slot| slot.layer == layer);
            let fields =
                Vec::from_iter(set.filter_map(|slot| Some(format!("{} = {}", slot.name, slot.value.as_ref()?))));
            format!("{}({})", protocol.map_or("own", Protocol::name), fields.join(", "))
        };
        let mut headers = Vec::from_iter(stack.iter().enumerate().map(header));
        if self.one_in(25) {
            headers.push(self.pick(&["counted()", "counted()", "summed()"]).to_owned());
        }
        headers.join("\n  / ")
    }

    fn size(&mut self) -> String {
        // Every size leaves room for the signature.
        let least = format!("min_size(packet) + {}B", self.pick(&[14, 14, 15, 20, 33, 64]));
        match self.below(if self.is_plain { 32 } else { 40 }) {
            0..31 => least,
            31 => self.pick(&["1518B", "2001B"]).to_owned(),
            32..36 => format!("inc({least}, count = 5, step = {})", self.pick(&[1, 1, 1, 7])),
            36 => format!("dec({least} + 9B, count = 5, every = {})", self.pick(&[1, 2])),
            37 => format!("mix([{least}, 594B], [3, 1])"),
            38 => format!("cycle([{least}, 300B, 256B])"),
            _ => format!("random({least}, 300B)"),
        }
    }

    fn stream(&mut self, number: usize) -> String {
        const BURSTS: [&str; 7] = ["2", "3", "4", "5", "50", "4, burst_rate = 25%", "3, burst_rate = 50kpps"];

        let packet = self.packet();
        let size = self.size().replace("packet", &format!("packet{number}"));
        let burst = if self.one_in(5) { self.pick(&BURSTS) } else { "1" };
        let payload = if !self.is_plain && self.one_in(3) {
            self.pick(&["incrementing", "\"a5 5a\"", "\"010203\"", "random"])
        } else {
            "zeros"
        };
        format!(
            "let packet{number} = {packet}
stream s{number} {{ {}, packet = packet{number}, size = {size}
  rate = {}, count = {}, burst = {burst}, payload = {payload}, order = {} }}\n",
            self.pick(&["from = a, to = b", "from = a, to = b", "from = b, to = a"]),
            self.pick(&["1000pps", "1000pps", "250pps", "0.1%", "1Mbps", "l2(500kbps)", "333.5pps"]),
            self.pick(&[1, 12, 24, 24, 36, 36]),
            if !self.is_plain && self.one_in(8) { "shuffled" } else { "sequential" },
        )
    }
}

/// A spec with one test, `t`. A few are not valid, such as one whose addresses reach into the multicast range.
pub fn random_spec(seed: u64) -> String {
    let dice = &mut Dice::new(seed);
    dice.is_plain = dice.one_in(2);
    let count = dice.pick(&[1, 1, 1, 1, 1, 1, 2, 3]);
    let streams: String = (0..count).map(|number| dice.stream(number)).collect();
    let sends: String =
        (0..count).map(|n| format!("send s{n} after {}\n", dice.pick(&["0s", "0s", "0s", "3.2ms"]))).collect();
    format!("{PRELUDE}{streams}test t {{ {sends} expect all.lost == 0 }}\n")
}
