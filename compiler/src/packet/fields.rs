//! Checks the values given to a header's fields, and turns them into bits.

use trafspec_ir::program::{Expected, Field, FieldType, Generator, Header, Layer};
use trafspec_ir::source::{Problem, Span};
use trafspec_ir::units::Unit;
use trafspec_wire::membership::Membership;
use trafspec_wire::{FieldKind, Protocol, bits};

use super::{membership, options};
use crate::eval::{Arguments, Compiler};
use crate::failure::{Fail, Outcome, error, suggest};
use crate::value::{Address, AddressKind, Element, Given, Value};

impl Element {
    fn suits(self, name: &str, holds: FieldType) -> bool {
        match (address_in(holds.kind), self) {
            (Some(kind), _) => self == Self::Address(kind),
            (None, Self::Number) => true,
            (None, Self::Size) => matches!(name, "length" | "window" | "mss"),
            (None, Self::Bool) => holds.width == 1,
            (None, Self::Flags) => holds.kind == FieldKind::TcpFlags,
            // A header of the user's own holds an address in a field of its width.
            (None, Self::Address(kind)) => kind.width() == holds.width,
        }
    }
}

fn address_in(kind: FieldKind) -> Option<AddressKind> {
    match kind {
        FieldKind::Mac => Some(AddressKind::Mac),
        FieldKind::Ipv4 => Some(AddressKind::Ipv4),
        FieldKind::Ipv6 => Some(AddressKind::Ipv6),
        _ => None,
    }
}

/// One value as bits.
pub(crate) fn scalar_bits(given: &Given) -> Outcome<(Element, u128)> {
    let unsigned = |element, number: i128| match u128::try_from(number) {
        Ok(bits) => Ok((element, bits)),
        Err(_) => error(given.span, format!("this cannot be negative, but it is {number}"))
            .help("`-` subtracts; to vary a field over a range, write `inc(first, count = …)` or `random(min, max)`")
            .fail(),
    };
    match &given.value {
        Value::Address(address) => Ok((Element::Address(address.kind), address.bits)),
        Value::Bool(truth) => Ok((Element::Bool, u128::from(*truth))),
        Value::Quantity(size) if size.unit == Unit::Size => {
            unsigned(Element::Size, size.value.to_whole().ok_or_else(|| given.mismatch("a whole number of bytes"))?)
        }
        Value::List(flags) if flags.items.len() <= 8 => {
            let flag = |flag| given.with(flag).whole("a TCP flag", 0, 255).map(u128::from);
            let mut all = 0;
            for item in flags.items.iter() {
                let bits = flag(item)?;
                // Such a list is meant as several choices, and its union is a segment that no host sends.
                if all & bits != 0 && bits.count_ones() > 1 {
                    return error(given.span, "these flags overlap, and a list of flags is one value with them all")
                        .help("to allow several values, write a list of lists, as in `[[rst, ack], [syn, ack]]`")
                        .fail();
                }
                all |= bits;
            }
            Ok((Element::Flags, all))
        }
        Value::Prefix(prefix) => {
            given.mismatch("one address").help(format!("leave out the length: `{}`", prefix.address())).fail()
        }
        value if value.quantity().is_some() => unsigned(Element::Number, given.integer()?),
        _ => given.mismatch("a number or an address").fail(),
    }
}

/// A field that is being set.
struct Target<'t> {
    header: &'t str,
    name: &'t str,
    holds: FieldType,
}

impl Target<'_> {
    fn mismatch(&self, given: &Given) -> Problem {
        let wanted = match self.holds.kind {
            FieldKind::Flag => "true or false",
            FieldKind::Dscp => "a number or a name such as `ef`",
            FieldKind::TcpFlags => "flags such as `[syn, ack]`",
            FieldKind::Checksum => "a number, `good` or `bad`",
            kind => address_in(kind).map_or("a number", AddressKind::describe),
        };
        let found = match &given.value {
            Value::Generator(sequence) => format!("a generator that gives {}", sequence.element.describe()),
            value => value.describe(),
        };
        let problem =
            error(given.span, format!("`{}` of `{}` takes {wanted}, but this is {found}", self.name, self.header));
        match given.value {
            Value::Text(_) if self.holds.kind == FieldKind::TcpFlags => {
                problem.help("list their names without quotes, as in `flags = [syn]`")
            }
            Value::Text(_) => problem.help("write it without quotes"),
            Value::Address(address)
                if address.ip().is_some()
                    && matches!(self.header, "ipv4" | "ipv6")
                    && address_in(self.holds.kind).is_some() =>
            {
                problem.help("`ipv4(…)` takes addresses like 198.18.0.1, and `ipv6(…)` like 2001:2::1")
            }
            Value::Address(address) if address.ip().is_some() && self.holds.kind == FieldKind::Mac => {
                problem.help("IP addresses go in the next header, as in `eth() / ipv4(dst = …)`")
            }
            Value::Word("random") => problem.help("write `random(min, max)`"),
            _ => problem,
        }
    }

    fn constant(&self, given: &Given) -> Outcome<u128> {
        let is_scalar = matches!(given.value, Value::Address(_) | Value::Bool(_) | Value::List(_));
        if !is_scalar && !given.value.quantity().is_some_and(|q| matches!(q.unit, Unit::Number | Unit::Size)) {
            return self.mismatch(given).fail();
        }
        let (element, bits) = scalar_bits(given)?;
        if !element.suits(self.name, self.holds) {
            return self.mismatch(given).fail();
        }
        let (width, most) = (self.holds.width, bits::max_value(self.holds.width));
        if bits > most {
            return error(given.span, format!("{bits} does not fit in `{}` of `{}`", self.name, self.header))
                .help(format!("the field has {width} bits, so it holds 0 to {most}"))
                .fail();
        }
        Ok(bits)
    }

    fn range(&self, given: &Given) -> Outcome<(u128, u128)> {
        match given.value {
            Value::Prefix(prefix)
                if Element::Address(Address::from(prefix.address()).kind).suits(self.name, self.holds) =>
            {
                Ok(prefix.range().into_inner())
            }
            _ => self.constant(given).map(|bits| (bits, bits)),
        }
    }

    fn field(&self, given: &Given) -> Outcome<Field<Expected>> {
        let value = match &given.value {
            Value::Word("bad") if self.holds.kind == FieldKind::Checksum => Expected::Value(Generator::BadChecksum),
            Value::Generator(sequence) if sequence.element.suits(self.name, self.holds) => {
                Expected::Value(sequence.generator.clone())
            }
            Value::Prefix(_) => Expected::AnyOf(vec![self.range(given)?]),
            Value::List(list) if self.holds.kind != FieldKind::TcpFlags || list.depth > 1 => {
                if list.items.is_empty() {
                    return error(given.span, format!("this list is empty, so `{}` could hold nothing", self.name))
                        .fail();
                }
                Expected::AnyOf(list.items.iter().map(|item| self.range(&given.with(item))).collect::<Outcome<_>>()?)
            }
            _ => Expected::Value(Generator::Constant(self.constant(given)?)),
        };
        Ok(Field { name: self.name.to_owned(), value, span: given.span })
    }
}

fn target<'t>(header: &'t Header, name: &'t str, span: Span) -> Outcome<Target<'t>> {
    let holds = header.field_type(name).ok_or_else(|| {
        let known = header.argument_names();
        let meant = match name {
            "sport" | "source" | "src_port" => "src",
            "dport" | "dest" | "destination" | "dst_port" => "dst",
            "vid" | "vlan" => "id",
            "tos" => "dscp",
            "ttl" => "hop_limit",
            "protocol" => "proto",
            "checksum" => "crc",
            "segments_left" | "segleft" => "left",
            "sequence" => "seq",
            _ => name,
        };
        let help = match (header.name(), name) {
            ("eth", "vlan") => "a tag is a header of its own: `eth() / vlan(id = 10)`".to_owned(),
            _ => suggest(if known.contains(&meant) { meant } else { name }, &known, "fields"),
        };
        error(span, format!("`{}` has no field `{name}`", header.name())).help(help)
    })?;
    Ok(Target { header: header.name(), name, holds })
}

pub(super) fn check_field_name(header: &Header, name: &str, span: Span) -> Outcome<()> {
    target(header, name, span).map(drop)
}

/// Checks a value for one field of a header.
pub(super) fn field(header: &Header, name: &str, given: &Given) -> Outcome<Field<Expected>> {
    target(header, name, given.span)?.field(given)
}

/// `srh` takes a list for what its layout holds as one field for each segment.
fn segments(header: &Header, given: &Given) -> Outcome<Vec<Field<Expected>>> {
    let places = Protocol::Srh.optional_fields();
    let items =
        given.value.items().ok_or_else(|| given.mismatch("a list of IPv6 addresses, in the order of travel"))?;
    if !(1..=places.len()).contains(&items.len()) {
        let message = format!("`srh` takes 1 to {} segments, but this list has {}", places.len(), items.len());
        return error(given.span, message).fail();
    }
    items.iter().zip(places).map(|(item, place)| field(header, place.name, &given.with(item))).collect()
}

/// `pfc` takes a list for what its layout holds as eight fields.
fn pfc_quanta(header: &Header, given: &Given) -> Outcome<Vec<Field<Expected>>> {
    let items = given.value.items().filter(|items| items.len() == 8);
    let items = items.ok_or_else(|| given.mismatch("a list of eight quanta, one for each priority"))?;
    items
        .iter()
        .enumerate()
        .map(|(priority, item)| field(header, &format!("quanta{priority}"), &given.with(item)))
        .collect()
}

impl Compiler<'_> {
    /// A header with the arguments of a call.
    pub(super) fn fill(&mut self, header: Header, arguments: &Arguments) -> Outcome<Layer<Expected>> {
        let mut layer = Layer::new(header.clone(), arguments.span);
        let protocol = header.protocol();
        let search_cost = header.fixed_places().count() / 16;
        let mut named: Vec<(&str, Span)> = Vec::new();
        let set = self.each(&arguments.list, |this, argument| {
            let given = &argument.given;
            this.charge(given.value.weight().saturating_add(search_cost), given.span)?;
            let Some((name, span)) = argument.name else {
                return error(given.span, format!("say which field of `{}` this is: `name = value`", header.name()))
                    .help(suggest("", &header.argument_names(), "fields"))
                    .fail();
            };
            if let Some(&(_, first)) = named.iter().find(|(earlier, _)| *earlier == name) {
                return set_twice(name, given.span, first);
            }
            named.push((name, given.span));
            let is_checksum = header.field_type(name).is_some_and(|field| field.kind == FieldKind::Checksum);
            match (name, protocol) {
                // These two are read together, once the other fields are known.
                ("type" | "version", Some(protocol)) if protocol.is_membership() => Ok(Vec::new()),
                ("quanta", Some(Protocol::Pfc)) => pfc_quanta(&header, given),
                ("segments", Some(Protocol::Srh)) => {
                    let segments = segments(&header, given)?;
                    layer.layout.segments = Some(segments.len());
                    Ok(segments)
                }
                ("options", Some(protocol)) if protocol.option_format().is_some() => {
                    let list = options::list(protocol, given)?;
                    layer.layout.options = Some(list.bytes);
                    Ok(list.fields)
                }
                _ if is_checksum && matches!(given.value, Value::Word("good")) => {
                    layer.layout.good_checksum = true;
                    Ok(Vec::new())
                }
                _ => Ok(vec![target(&header, name, span)?.field(given)?]),
            }
        })?;
        for field in set.into_iter().flatten() {
            if let Some(first) = layer.field(&field.name) {
                return set_twice(&field.name, field.span, first.span);
            }
            layer.fields.push(field);
        }
        if let Some(numbers) = protocol.and_then(Membership::of) {
            let argument = |wanted: &str| {
                let is_wanted = |name: Option<(&str, Span)>| name.is_some_and(|(name, _)| name == wanted);
                arguments.list.iter().find(|argument| is_wanted(argument.name)).map(|argument| &argument.given)
            };
            membership::set_type(&mut layer, numbers, argument("type"), argument("version"))?;
        }
        Ok(layer)
    }
}

fn set_twice<T>(name: &str, span: Span, first: Span) -> Outcome<T> {
    error(span, format!("`{name}` is set twice")).at(first, "first").fail()
}
