//! Ports.

use std::net::IpAddr;
use std::rc::Rc;

use trafspec_grammar::tree::{Block, BlockKind};
use trafspec_ir::program::{Gateway, Port, PortId, Prefix};
use trafspec_ir::source::Span;
use trafspec_ir::units::{BitRate, Unit};
use trafspec_wire::MacAddr;

use super::block::members_in;
use crate::eval::Compiler;
use crate::failure::{Fail, Failure, Outcome, error};
use crate::scope::{DeclarationId, DeclarationKind};
use crate::value::{Address, AddressKind, Given, Member, Value};

impl Compiler<'_> {
    /// Every port in order of declaration, which gives each its id and its default MAC.
    fn all_ports(&mut self, span: Span) -> Outcome<Rc<Vec<Rc<Member>>>> {
        if let Some(ports) = &self.ports {
            return Ok(ports.clone());
        }
        let mut ports = Vec::new();
        for at in 0..self.declarations.len() {
            if let DeclarationKind::Block(Block { kind: BlockKind::Port, .. }) = self.declarations[at].form {
                match self.force(DeclarationId(at), span) {
                    Ok(declared) => ports.extend(members_in(&declared)),
                    Err(Failure::Reported) => {}
                    Err(cycle) => return Err(cycle),
                }
            }
        }
        ports.iter().enumerate().for_each(|(id, port)| port.lowered.set(Some(id)));
        Ok(self.ports.insert(Rc::new(ports)).clone())
    }

    pub(crate) fn port_id(&mut self, port: &Member, span: Span) -> Outcome<PortId> {
        self.all_ports(span)?;
        port.lowered.get().map(PortId).ok_or(Failure::Reported)
    }

    pub(super) fn lower_ports(&mut self) -> Outcome<Vec<Port>> {
        let ports = self.all_ports(Span::default())?;
        self.each(ports.iter().enumerate(), |this, (id, port)| this.lower_port(PortId(id), port))
    }

    fn lower_port(&mut self, id: PortId, port: &Rc<Member>) -> Outcome<Port> {
        let speed = self.required(port, ("speed", "1Gbps"), |_, given| match given.value {
            Value::Quantity(speed) if speed.unit == Unit::BitRate => Ok(BitRate(speed.value)),
            _ => given.lacks_unit("a bit rate", &["bps", "Mbps"]).fail(),
        });
        let mac = self.optional(port, "mac", |_, given| match given.value {
            Value::Address(Address { kind: AddressKind::Mac, bits }) => Ok(MacAddr::from_bits(bits)),
            _ => given.mismatch("a MAC address").fail(),
        });
        let addresses = self.optional(port, "address", |this, given| this.flatten(given)?.iter().map(prefix).collect());
        let gateway = self.optional(port, "gateway", |this, given| gateway(&this.flatten(given)?));
        self.check_sound(port)?;
        Ok(Port {
            name: port.name.clone(),
            slug: port.slug.clone(),
            speed: speed?,
            mac: mac?.unwrap_or(default_mac(id)),
            addresses: addresses?.unwrap_or_default(),
            gateway: gateway?.unwrap_or_default(),
            span: port.span,
        })
    }

    pub(super) fn port_attribute(
        &mut self,
        port: &Member,
        name: &str,
        written: Option<Value>,
        span: Span,
    ) -> Outcome<Option<Value>> {
        if name != "mac" {
            return Ok(written);
        }
        let of_lab = self.files.lab.as_ref().and_then(|lab| lab.port(&port.name)?.mac);
        let mac = match of_lab {
            Some(mac) => mac,
            None if written.is_some() => return Ok(written),
            None => default_mac(self.port_id(port, span)?),
        };
        Ok(Some(Value::Address(Address { kind: AddressKind::Mac, bits: mac.to_bits() })))
    }
}

fn default_mac(id: PortId) -> MacAddr {
    MacAddr::from_bits(0x0200_0000_0001 + id.0 as u128)
}

fn prefix(given: &Given) -> Outcome<Prefix> {
    let prefix = match given.value {
        Value::Prefix(prefix) => Some(prefix),
        Value::Address(address) => address.ip().map(Prefix::host),
        _ => None,
    };
    Ok(prefix.ok_or_else(|| given.mismatch("an IP address or a prefix"))?)
}

fn gateway(addresses: &[Given]) -> Outcome<Gateway> {
    let mut gateway = Gateway::default();
    for given in addresses {
        let Value::Address(address) = given.value else { return given.mismatch("a MAC or an IP address").fail() };
        let repeated = match address.ip() {
            None => gateway.mac.replace(MacAddr::from_bits(address.bits)).is_some(),
            Some(IpAddr::V4(v4)) => gateway.ipv4.replace(v4).is_some(),
            Some(IpAddr::V6(v6)) => gateway.ipv6.replace(v6).is_some(),
        };
        if repeated {
            return error(given.span, "a port has at most one gateway for each IP version, and one MAC").fail();
        }
    }
    Ok(gateway)
}
