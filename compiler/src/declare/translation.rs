//! `nat(…)`, the address translation of a `dut`, and `reflect(…)`, with which a flow's server answers through one.

use std::net::IpAddr;
use std::rc::Rc;

use trafspec_ir::program::Translation;

use crate::eval::{Arguments, Builtins};
use crate::failure::{Fail, Outcome, error};
use crate::value::{Given, Value};

pub(crate) const FUNCTIONS: Builtins = &[("nat", |_, a| nat(a)), ("reflect", |_, a| reflect(a))];

fn reflect(arguments: &Arguments) -> Outcome<Value> {
    let [headers] = arguments.exactly(["headers"])?;
    Ok(Value::Reflect(Rc::new(headers.packet()?.clone())))
}

fn ip_address(given: Given) -> Outcome<IpAddr> {
    if let Value::Address(address) = given.value
        && let Some(address) = address.ip()
    {
        return Ok(address);
    }
    given.mismatch("an IP address").fail()
}

fn nat(arguments: &Arguments) -> Outcome<Value> {
    let ([], [address, ports, server, shift, reuse]) =
        arguments.take([], ["address", "ports", "server", "shift", "reuse"])?;
    if let Some(given) = ports.as_ref().or(reuse.as_ref()).filter(|_| address.is_none()) {
        return error(given.span, "a pool of ports needs the `address` that they belong to")
            .help("add it, as in `nat(address = 198.18.1.1, ports = 1000)`")
            .fail();
    }
    let ports = ports.map(|ports| ports.whole("`ports`", 1, Translation::MOST_PORTS.into())).transpose()?;
    Ok(Value::Nat(Rc::new(Translation {
        address: address.map(ip_address).transpose()?,
        ports: ports.map_or(Translation::MOST_PORTS, |ports| ports as u16),
        server: server.map(ip_address).transpose()?,
        shift: shift.map(|shift| shift.truth()).transpose()?.unwrap_or(false),
        reuse: reuse.map(|reuse| reuse.truth()).transpose()?.unwrap_or(false),
        span: arguments.span,
    })))
}
