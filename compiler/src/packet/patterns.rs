//! Patterns, such as `ipv4(dst = 198.19.0.0/16) / udp()`, and fields, such as `vlan[1].id`.

use trafspec_grammar::tree::{Expr, ExprKind, Name, Step};
use trafspec_ir::limits;
use trafspec_ir::program::{Expected, Field, FieldPattern, FieldRef, Generator, Header, HeaderPattern, Layer, Pattern};
use trafspec_ir::source::Span;
use trafspec_wire::Protocol;

use super::fields::check_field_name;
use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error, suggest};
use crate::scope::{DeclarationKind, Scope};
use crate::value::{Given, Value};

/// A pattern for frames as they are sent, whose headers are known.
pub(crate) fn sent_pattern(given: &Given) -> Outcome<Pattern> {
    let Value::Packet(packet) = &given.value else {
        return given.mismatch("a pattern, such as `ipv4(dst = 198.19.0.0/16) / udp()`").fail();
    };
    let mut headers = Vec::new();
    // Every part of a layer is named, so that a new one cannot be left out of a pattern unnoticed.
    for Layer { header, fields, layout, span } in &packet.layers {
        if layout.good_checksum {
            return error(*span, "a pattern cannot ask for a good checksum")
                .help("leave it out; a frame with a bad one counts in `corrupted`")
                .fail();
        }
        let fields = fields.iter().map(field_pattern).collect::<Outcome<_>>()?;
        headers.push(HeaderPattern { header: header.clone(), fields, layout: layout.clone() });
    }
    Ok(Pattern { headers })
}

/// A pattern for frames as they arrive.
pub(crate) fn arrival_pattern(given: &Given) -> Outcome<Pattern> {
    let pattern = sent_pattern(given)?;
    if !pattern.starts_with_standard_header() {
        return error(given.span, "nothing in an arriving frame shows where this pattern starts")
            .help("put the header that comes before it in front, as in `udp() / …`")
            .fail();
    }
    for pair in pattern.headers.windows(2) {
        let protocols = [&pair[0], &pair[1]].map(|it| it.header.protocol());
        if protocols == [Some(Protocol::Ipv6), Some(Protocol::Icmp)]
            && pair[0].fields.iter().all(|it| &*it.name != "next_header")
        {
            return error(given.span, "`icmp` is the ICMP of IPv4, so no sound frame matches this")
                .help("write `icmpv6`, or set `next_header = 1` to look for just this fault")
                .fail();
        }
        if let Some(missing) = header_between(&pair[0], &pair[1]) {
            let [outer, inner] = [&pair[0], &pair[1]].map(|it| it.header.name());
            return error(given.span, format!("no frame can match this, since `{inner}` never follows `{outer}`"))
                .help(format!("a pattern skips only tags and labels, so put {missing} between them"))
                .fail();
        }
    }
    Ok(pattern)
}

/// Names the header that every frame has between two, if there is one.
fn header_between(outer: &HeaderPattern, inner: &HeaderPattern) -> Option<&'static str> {
    use Protocol::{Eth, Geneve, Gtpu, Icmp, Icmpv6, Igmp, Mpls, Tcp, Udp, Vlan, Vxlan, VxlanGpe};
    let before = outer.header.protocol()?;
    // A pattern that sets the number of the next header may say that it is anything.
    if outer.fields.iter().any(|field| before.selector() == Some(&field.name)) {
        return None;
    }
    match (before, inner.header.protocol()?) {
        (Eth | Vlan | Mpls | Gtpu | Icmp | Icmpv6, Tcp | Udp | Icmp | Icmpv6 | Igmp) => Some("`ipv4()` or `ipv6()`"),
        (Protocol::Ipv4 | Protocol::Ipv6, Vxlan | VxlanGpe | Geneve | Gtpu) => Some("`udp()`"),
        (Vxlan, next) if next != Eth => Some("`eth()`"),
        _ => None,
    }
}

fn field_pattern(field: &Field<Expected>) -> Outcome<FieldPattern> {
    let any_of = match &field.value {
        Expected::AnyOf(ranges) => ranges.clone(),
        &Expected::Value(Generator::Constant(value)) => vec![(value, value)],
        Expected::Value(_) => {
            return error(field.span, format!("in a pattern, `{}` takes a value, a list or a prefix", field.name))
                .help("list the values that it may have, as in `[1, 2]` or `1..9`, or leave it out to allow any")
                .fail();
        }
    };
    Ok(FieldPattern { name: field.name.clone(), any_of })
}

impl<'a> Compiler<'a> {
    /// Reads an expression that stands where a field is expected. It is not evaluated, so no other name hides a header.
    pub(crate) fn field_ref(&mut self, expr: &'a Expr, scope: &Scope<'a>) -> Outcome<FieldRef> {
        let not_a_field = || {
            error(scope.span(expr.span), "expected a field")
                .help("write a header and one of its fields, as in `ipv4.dst`, or `vlan[1].id` for the second tag")
        };
        let ExprKind::Path(base, steps) = &expr.kind else { return not_a_field().fail() };
        let ExprKind::Name(header_name) = &base.kind else { return not_a_field().fail() };
        let (index, field): (Option<&Expr>, &Name) = match &steps[..] {
            [Step::Member(field)] => (None, field),
            [Step::Index(indices, _), Step::Member(field)] if indices.len() == 1 => (indices.first(), field),
            _ => return not_a_field().fail(),
        };
        let header = self.header_named(header_name, base, scope)?;
        let occurrence = match index {
            Some(index) => self.given(index, scope)?.whole("a header's number", 0, limits::HEADERS as u64 - 1)?,
            None => 0,
        };
        check_field_name(&header, &field.text, scope.span(field.span))?;
        Ok(FieldRef { header, occurrence: occurrence as usize, name: field.text.clone() })
    }

    /// Reads the fields of one `.each`, `distinct` or `track`, which is at `span`.
    pub(crate) fn field_refs(&mut self, exprs: &[&'a Expr], scope: &Scope<'a>, span: Span) -> Outcome<Vec<FieldRef>> {
        if !(1..=limits::FIELDS).contains(&exprs.len()) {
            return error(span, format!("this takes 1 to {} fields, but has {}", limits::FIELDS, exprs.len()))
                .help("name each as a header and one of its fields, as in `ipv4.dst`")
                .fail();
        }
        let mut fields = Vec::new();
        for expr in exprs {
            let field = self.field_ref(expr, scope)?;
            if fields.contains(&field) {
                return error(scope.span(expr.span), format!("`{field}` is named twice")).fail();
            }
            fields.push(field);
        }
        Ok(fields)
    }

    fn header_named(&mut self, name: &str, written: &Expr, scope: &Scope<'a>) -> Outcome<Header> {
        let span = scope.span(written.span);
        if let Some(id) = self.find_function(name, scope)
            && !matches!(self.declarations[id.0].form, DeclarationKind::Function(_))
            && let Value::Header(header) = self.force(id, span)?
        {
            return Ok(Header::Custom(header));
        }
        let Some(protocol) = Protocol::from_name(name) else {
            let help = suggest(name, &Protocol::ALL.map(Protocol::name), "headers");
            return error(span, format!("there is no header `{name}`")).help(help).fail();
        };
        Ok(Header::Standard(protocol))
    }
}
