//! What an expression can evaluate to.

mod dut;
mod member;
mod pending;
mod selection;
mod sequence;
mod spelling;
pub(crate) mod steps;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::rc::Rc;
use std::sync::Arc;

pub(crate) use dut::{class_name, show_mac_table, show_queue, show_snooping, show_translation, table_arguments};
pub(crate) use member::{Family, Member};
pub(crate) use pending::{Node, Pending};
pub(crate) use selection::{Origin, Owner, Selection, hides_traffic, is_probe_result, is_reserved_result};
pub(crate) use sequence::{Element, Sequence, field_weight, generator_weight, packet_weight, sequence};
pub(crate) use steps::{EXCHANGES, Part, default_steps, exchange};
use trafspec_grammar::tree::BlockKind;
use trafspec_ir::program::{
    ConnectionTable, CustomHeader, Expected, Field, MacTable, Packet, Prefix, Queue, Snooping, Translation,
};
use trafspec_ir::source::{Problem, Span};
use trafspec_ir::units::{Exact, Quantity, Time, Unit};
use trafspec_wire::{DSCP_NAMES, MacAddr, TCP_FLAGS, bits};

use crate::failure::{Fail, Outcome, error};

#[derive(Clone)]
pub(crate) enum Value {
    Bool(bool),
    Quantity(Quantity),
    Address(Address),
    Prefix(Prefix),
    Text(Rc<str>),
    /// A built-in constant. DSCP names and TCP flags also serve as numbers.
    Word(&'static str),
    List(Rc<List>),
    /// Fields may hold prefixes and lists, which only `arrives` accepts.
    Packet(Rc<Packet<Expected>>),
    Generator(Rc<Sequence>),
    /// What a `header` declaration stands for.
    Header(Arc<CustomHeader>),
    /// An item of `options` that has values, such as `mss(1460)`.
    HeaderOption(Rc<HeaderOption>),
    /// One declared thing: a port, a stream, a flow or a device.
    Member(Rc<Member>),
    Family(Rc<Family>),
    /// `any(ports)`
    Any(Rc<Vec<Rc<Member>>>),
    /// `fill(ratio)`
    Fill(Exact),
    Queue(Rc<Queue>),
    Table(Rc<ConnectionTable>),
    Nat(Rc<Translation>),
    MacTable(Rc<MacTable>),
    Snooping(Rc<Snooping>),
    /// `reflect(headers)`
    Reflect(Rc<Packet<Expected>>),
    /// An item of a flow's `steps`.
    Step(Rc<Part>),
    /// Part of the way to a result, such as `all` or `voice.latency`.
    Selection(Rc<Selection>),
    /// Known only once a trial has run.
    Pending(Rc<Pending>),
}

pub(crate) struct HeaderOption {
    pub name: &'static str,
    pub fields: Vec<Field<Expected>>,
}

pub(crate) struct List {
    pub items: Vec<Value>,
    pub depth: usize,
    pub weight: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AddressKind {
    Mac,
    Ipv4,
    Ipv6,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Address {
    pub kind: AddressKind,
    pub bits: u128,
}

/// Constants that mean something only to the attribute that takes them.
const WORDS: &[&str] = &[
    "pad",
    "skip",
    "none",
    "bad",
    "zeros",
    "incrementing",
    "random",
    "sequential",
    "shuffled",
    "rest",
    "reflect",
    "good",
    "nop",
    "router_alert",
    "sack_ok",
    "query",
    "report",
    "leave",
];

pub(crate) fn words() -> impl Iterator<Item = &'static str> {
    WORDS.iter().copied().chain(DSCP_NAMES.iter().chain(&TCP_FLAGS).map(|(name, _)| *name))
}

impl AddressKind {
    pub(crate) fn width(self) -> u32 {
        match self {
            Self::Mac => 48,
            Self::Ipv4 => 32,
            Self::Ipv6 => 128,
        }
    }

    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Mac => "a MAC address",
            Self::Ipv4 => "an IPv4 address",
            Self::Ipv6 => "an IPv6 address",
        }
    }
}

impl Address {
    pub(crate) fn ip(self) -> Option<IpAddr> {
        match self.kind {
            AddressKind::Mac => None,
            AddressKind::Ipv4 => Some(Ipv4Addr::from_bits(self.bits as u32).into()),
            AddressKind::Ipv6 => Some(Ipv6Addr::from_bits(self.bits).into()),
        }
    }

    pub(crate) fn offset(self, by: i128) -> Option<Self> {
        let bits = self.bits.checked_add_signed(by).filter(|bits| *bits <= bits::max_value(self.kind.width()))?;
        Some(Self { bits, ..self })
    }
}

impl From<IpAddr> for Address {
    fn from(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(v4) => Self { kind: AddressKind::Ipv4, bits: v4.to_bits().into() },
            IpAddr::V6(v6) => Self { kind: AddressKind::Ipv6, bits: v6.to_bits() },
        }
    }
}

impl Value {
    pub(crate) fn number(value: i128) -> Self {
        Self::Quantity(Quantity::number(Exact::whole(value)))
    }

    pub(crate) fn size(bytes: usize) -> Self {
        Self::Quantity(Quantity::new(bytes, Unit::Size))
    }

    pub(crate) fn list(items: Vec<Self>) -> Self {
        let depth = items.iter().map(|item| if let Self::List(list) = item { list.depth } else { 0 }).max();
        let weight = items.iter().map(Self::weight).fold(1, usize::saturating_add);
        Self::List(Rc::new(List { items, depth: depth.unwrap_or(0) + 1, weight }))
    }

    pub(crate) fn quantity(&self) -> Option<Quantity> {
        match self {
            Self::Quantity(quantity) => Some(*quantity),
            Self::Word(word) => (DSCP_NAMES.iter().chain(&TCP_FLAGS).find(|(name, _)| name == word))
                .map(|(_, number)| Quantity::number(u64::from(*number))),
            _ => None,
        }
    }

    /// The items of a list, or the members of a family.
    pub(crate) fn items(&self) -> Option<&[Self]> {
        match self {
            Self::List(list) => Some(&list.items),
            Self::Family(family) => Some(&family.members),
            _ => None,
        }
    }

    /// The steps that it costs to copy or visit all of the value. Lists share their items, so a short spec can
    /// describe a huge one.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::List(list) => list.weight,
            Self::Family(family) => 1 + family.members.len(),
            Self::Any(ports) => 1 + ports.len(),
            Self::Text(text) => 1 + text.len() / 16,
            Self::Packet(packet) | Self::Reflect(packet) => packet_weight(packet),
            Self::Generator(sequence) => generator_weight(&sequence.generator),
            Self::HeaderOption(option) => 1 + option.fields.iter().map(field_weight).sum::<usize>(),
            Self::Step(part) => part.weight,
            _ => 1,
        }
    }

    /// Visits what is left when lists and families are flattened. Charge the weight first.
    pub(crate) fn leaves<'v>(&'v self, into: &mut Vec<&'v Self>) {
        match self.items() {
            Some(items) => items.iter().for_each(|item| item.leaves(into)),
            None => into.push(self),
        }
    }

    /// For messages: "a time".
    pub(crate) fn kind(&self) -> String {
        match self {
            Self::Bool(_) => "true or false",
            Self::Quantity(quantity) => quantity.unit.describe(),
            Self::Address(address) => address.kind.describe(),
            Self::Prefix(_) => "a prefix",
            Self::Text(_) => "text",
            Self::Word(_) => "a built-in name",
            Self::List(_) => "a list",
            Self::Packet(_) => "a packet",
            Self::Generator(_) => "a generator",
            Self::Header(_) => "a header",
            Self::HeaderOption(_) => "an option",
            Self::Member(member) => return format!("a {}", member.kind.keyword()),
            Self::Family(family) => return format!("a family of {}s", family.kind.keyword()),
            Self::Any(_) => "a choice of ports",
            Self::Fill(_) => "a `fill` rate",
            Self::Queue(_) => "a queue",
            Self::Table(_) => "a table",
            Self::Nat(_) => "a translation",
            Self::MacTable(_) => "an address table",
            Self::Snooping(_) => "multicast snooping",
            Self::Reflect(_) => "a reflected reply",
            Self::Step(_) => "a step",
            Self::Selection(_) => "a group of results",
            Self::Pending(_) => "a result",
        }
        .to_owned()
    }

    /// For messages: "a time (5s)".
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Bool(_) | Self::Word(_) => format!("`{self}`"),
            Self::Pending(pending) => format!("{} that a trial will measure", pending.sample_value().kind()),
            _ if self.weight() > 12 => self.kind(),
            _ => format!("{} ({self})", self.kind()),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(truth) => truth.fmt(out),
            Self::Quantity(quantity) => quantity.fmt(out),
            Self::Address(address) => match address.ip() {
                Some(ip) => ip.fmt(out),
                None => MacAddr::from_bits(address.bits).fmt(out),
            },
            Self::Prefix(prefix) => prefix.fmt(out),
            Self::Text(text) => write!(out, "\"{text}\""),
            Self::Word(word) => word.fmt(out),
            Self::List(list) => write!(out, "[{}]", join(&list.items, ", ", Self::to_string)),
            Self::Packet(packet) => packet.stack().fmt(out),
            Self::Generator(sequence) => sequence.name.fmt(out),
            Self::Header(header) => header.name.fmt(out),
            Self::HeaderOption(option) => write!(out, "{}(…)", option.name),
            Self::Member(member) => member.name.fmt(out),
            Self::Family(family) => family.name.fmt(out),
            Self::Any(ports) => write!(out, "any([{}])", join(ports, ", ", |port| port.name.clone())),
            Self::Fill(ratio) => write!(out, "fill({})", Quantity::new(*ratio, Unit::Ratio)),
            Self::Queue(queue) => show_queue(queue).fmt(out),
            Self::Nat(translation) => show_translation(translation).fmt(out),
            Self::MacTable(table) => show_mac_table(table).fmt(out),
            Self::Snooping(snooping) => show_snooping(snooping).fmt(out),
            Self::Reflect(headers) => write!(out, "reflect({})", Self::Packet(headers.clone())),
            Self::Table(table) => {
                let arguments: Vec<_> = table_arguments(table).collect();
                write!(
                    out,
                    "table({})",
                    join(&arguments, ", ", |(name, value)| format!("{name} = {}", Self::Quantity(*value).label()))
                )
            }
            Self::Step(part) => part.fmt(out),
            Self::Selection(selection) => selection.text.fmt(out),
            Self::Pending(_) => "a result".fmt(out),
        }
    }
}

pub(crate) fn join<T>(items: &[T], separator: &str, show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(separator)
}

/// A value and the expression that gave it. Its methods take it as one type, or explain why it is not.
#[derive(Clone)]
pub(crate) struct Given {
    pub value: Value,
    pub span: Span,
}

impl Given {
    /// Another value at the same place, such as an item of this list.
    pub(crate) fn with(&self, value: &Value) -> Self {
        Self { value: value.clone(), span: self.span }
    }

    pub(crate) fn mismatch(&self, wanted: &str) -> Problem {
        let problem = error(self.span, format!("expected {wanted}, found {}", self.value.describe()));
        match &self.value {
            Value::Pending(_) => problem.help("results are known only after the trial, so only `expect` can use them"),
            Value::Selection(selection) => problem.help(selection.next_step()),
            _ => problem,
        }
    }

    /// Like `mismatch`, but shows how a bare number is written with the unit that it lacks.
    pub(crate) fn lacks_unit(&self, wanted: &str, units: &[&str]) -> Problem {
        match self.value {
            Value::Quantity(number) if number.unit == Unit::Number => {
                let digits = number.to_string().replace(',', "");
                // One who writes `10M` has given the unit's prefix already.
                let prefixed = [("000000000", "G"), ("000000", "M")]
                    .into_iter()
                    .find_map(|(zeros, prefix)| Some(digits.strip_suffix(zeros)?.to_owned() + prefix));
                let rates: Vec<_> =
                    ["bps", "pps"].into_iter().filter(|rate| units.iter().any(|unit| unit.ends_with(rate))).collect();
                let spellings = match prefixed.filter(|_| !rates.is_empty() && !digits.contains('.')) {
                    Some(prefixed) => join(&rates, " or ", |rate| format!("`{prefixed}{rate}`")),
                    None => join(units, " or ", |unit| format!("`{digits}{unit}`")),
                };
                self.mismatch(wanted).help(format!("give it a unit, as in {spellings}"))
            }
            _ => self.mismatch(wanted),
        }
    }

    pub(crate) fn truth(&self) -> Outcome<bool> {
        match self.value {
            Value::Bool(truth) => Ok(truth),
            _ => self.mismatch("true or false").fail(),
        }
    }

    pub(crate) fn integer(&self) -> Outcome<i128> {
        // `10% * 500` is a ratio by its units, and a count by its meaning.
        let counts = |q: &Quantity| q.unit == Unit::Number || q.unit == Unit::Ratio && q.value > Exact::ONE;
        let number = self.value.quantity().filter(counts).ok_or_else(|| self.mismatch("a whole number"))?;
        let fraction = || self.mismatch("a whole number").help("use `floor`, `ceil` or `round`").into();
        number.value.to_whole().ok_or_else(fraction)
    }

    pub(crate) fn whole(&self, what: &str, least: u64, most: u64) -> Outcome<u64> {
        let number = self.integer()?;
        u64::try_from(number).ok().filter(|number| (least..=most).contains(number)).ok_or_else(|| {
            let bound = if number < least.into() { format!("least {least}") } else { format!("most {most}") };
            error(self.span, format!("{what} must be at {bound}, but this is {number}")).into()
        })
    }

    pub(crate) fn time(&self) -> Outcome<Time> {
        match self.value {
            Value::Quantity(time) if time.unit == Unit::Time && time.value.is_negative() => {
                error(self.span, format!("a time cannot be negative, but this is {time}")).fail()
            }
            Value::Quantity(time) if time.unit == Unit::Time || time == Quantity::number(0) => Ok(Time(time.value)),
            _ => self.lacks_unit("a time", &["s", "ms"]).fail(),
        }
    }

    pub(crate) fn items(&self) -> Outcome<&[Value]> {
        Ok(self.value.items().ok_or_else(|| self.mismatch("a list, such as `[a, b]` or `1..4`"))?)
    }

    pub(crate) fn packet(&self) -> Outcome<&Packet<Expected>> {
        match &self.value {
            Value::Packet(packet) => Ok(packet),
            _ => self.mismatch("a packet, such as `eth() / ipv4() / udp()`").fail(),
        }
    }

    pub(crate) fn member(&self, kind: BlockKind) -> Outcome<Rc<Member>> {
        let wanted = || self.mismatch(&format!("a {}", kind.keyword()));
        match &self.value {
            Value::Member(member) if member.kind == kind => Ok(member.clone()),
            Value::Family(family) if family.kind == kind && !family.members.is_empty() => {
                wanted().help(format!("pick one, as in `{}`", family.members[0])).fail()
            }
            Value::Text(_) => wanted().help("write its name without quotes").fail(),
            _ => wanted().fail(),
        }
    }

    /// A stream or a flow.
    pub(crate) fn traffic(&self) -> Outcome<Rc<Member>> {
        match &self.value {
            Value::Member(member) if matches!(member.kind, BlockKind::Stream | BlockKind::Flow | BlockKind::Replay) => {
                Ok(member.clone())
            }
            _ => self.mismatch("a stream or a flow").fail(),
        }
    }

    /// Bytes written as hexadecimal text.
    pub(crate) fn hex(&self) -> Outcome<Vec<u8>> {
        let Value::Text(text) = &self.value else { return self.mismatch("hex text, such as \"de ad be ef\"").fail() };
        let groups = text.split([' ', '\t', ':', '-', '_']).map(|group| group.strip_prefix("0x").unwrap_or(group));
        let mut bytes = Vec::new();
        for group in groups {
            let not_hex = |c| {
                error(self.span, format!("`{c}` is not a hex digit"))
                    .help("write each byte in hex: \"hi\" is \"68 69\"")
            };
            let digit = |c: char| c.to_digit(16).ok_or_else(|| not_hex(c));
            let digits = group.chars().map(digit).collect::<Result<Vec<_>, _>>()?;
            if digits.len() % 2 == 1 {
                return error(self.span, "each byte needs two hex digits").help("write `0a`, not `a`").fail();
            }
            bytes.extend(digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8));
        }
        if bytes.is_empty() || bytes.len() > trafspec_wire::MAX_FRAME {
            return error(self.span, format!("hex text holds 1B to 16KiB, but this has {}B", bytes.len())).fail();
        }
        Ok(bytes)
    }
}
