//! Numbers and addresses, from their spelling.

use std::net::IpAddr;

use trafspec_grammar::tree;
use trafspec_ir::source::{Problem, Span};
use trafspec_ir::units::{Exact, Quantity, unit_spellings};
use trafspec_wire::MacAddr;

use crate::failure::{Fail, Outcome, error, nearest};
use crate::value::{Address, AddressKind, Value};

pub(super) fn number(digits: &str, unit: &str, span: Span) -> Outcome<Value> {
    let whole = |radix| i128::from_str_radix(&digits[2..].replace('_', ""), radix).ok().map(Exact::whole);
    let value = match digits.get(..2) {
        Some("0x" | "0X") => whole(16),
        Some("0b") if digits.contains(|c| ('2'..='9').contains(&c)) => {
            return error(span, "a binary number has only the digits 0 and 1").fail();
        }
        Some("0b") => whole(2),
        _ => Exact::from_decimal(digits),
    };
    let number = Quantity::number(value.ok_or_else(|| error(span, "this number has too many digits to hold exactly"))?);
    if unit.is_empty() {
        return Ok(Value::Quantity(number));
    }
    let one = Quantity::of_unit(unit).map_err(|message| unknown_unit(unit, error(span, message)))?;
    Ok(Value::Quantity(one.try_mul(number).map_err(|message| error(span, message))?))
}

fn unknown_unit(unit: &str, problem: Problem) -> Problem {
    if !problem.message.ends_with("is not a unit") {
        return problem;
    }
    let spellings = unit_spellings();
    let meant = match unit.to_lowercase().as_str() {
        "b" | "byte" | "bytes" => Some("B"),
        "sec" | "secs" | "second" | "seconds" => Some("s"),
        lower if lower.strip_prefix('e').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) => {
            return problem.help("a number has no exponent; write `k`, `M` or `G`, as in `1.5Mpps`");
        }
        "m" => return problem.help("write `M` for millions, `ms` for milliseconds or `min` for minutes"),
        "kb" | "mb" | "gb" | "kbs" | "mbs" | "gbs" | "kbit" | "mbit" | "gbit" => {
            let prefix = unit[..1].to_uppercase().replace('K', "k");
            return problem.help(format!("write `{prefix}bps` for a bit rate, or `{prefix}B` for a size"));
        }
        _ => nearest(unit, spellings.iter().map(String::as_str)),
    };
    problem.help(match meant {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "units look like `15M`, `64B`, `10Gbps`, `1000pps`, `5ms` and `50%`".to_owned(),
    })
}

pub(super) fn address(kind: tree::AddressKind, text: &str, span: Span) -> Outcome<Value> {
    if kind == tree::AddressKind::Mac {
        let mac: MacAddr = text.parse().map_err(|message: String| error(span, message))?;
        return Ok(Value::Address(Address { kind: AddressKind::Mac, bits: mac.to_bits() }));
    }
    let host = text.split('/').next().unwrap_or(text);
    let Ok(ip) = host.parse::<IpAddr>() else {
        let (what, help) = match kind {
            tree::AddressKind::Ipv4 => {
                ("not an IPv4 address", "it has four numbers from 0 to 255, with no leading zeros")
            }
            _ => (
                "neither a MAC address nor an IPv6 address",
                "a MAC has six pairs of hex digits; an IPv6 address has eight groups, or one `::`",
            ),
        };
        return error(span, format!("`{host}` is {what}")).help(help).fail();
    };
    let address = Address::from(ip);
    if host == text {
        return Ok(Value::Address(address));
    }
    let too_long = |_| error(span, format!("the prefix length of `{host}` is at most {}", address.kind.width()));
    Ok(Value::Prefix(text.parse().map_err(too_long)?))
}
