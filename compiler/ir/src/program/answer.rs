//! What a stream with an `answer` asks of a host.

use trafspec_wire::Protocol;

use super::{FieldRef, Packet, Pattern};

/// The headers of a packet by which an answer is known to belong to it.
#[derive(Clone, Copy, Debug)]
pub struct RequestHeaders {
    pub ip: Protocol,
    /// This is TCP, UDP, ICMP or ICMPv6.
    pub transport: Protocol,
    /// This is the transport header's position among the layers.
    pub layer: usize,
    /// This is the IP header's. Only IPv6 extension headers lie between the two.
    pub ip_layer: usize,
    /// The tester gives this field other values in each trial, because the spec leaves it out.
    pub chosen_field: Option<&'static str>,
}

impl Packet {
    /// Returns `None` unless the innermost standard headers are IP and a transport that a host can answer.
    pub fn request_headers(&self) -> Option<RequestHeaders> {
        let layer = self.layers.iter().rposition(|layer| layer.protocol().is_some())?;
        let ip_layer = self.layers[..layer].iter().rposition(|layer| !layer.is_ipv6_extension())?;
        let ip = self.layers[ip_layer].protocol().filter(|protocol| protocol.is_ip())?;
        let transport = self.layers[layer].protocol()?;
        let may_be_chosen: &[&'static str] = match transport {
            Protocol::Tcp => &["seq"],
            Protocol::Udp => &["src"],
            Protocol::Icmp | Protocol::Icmpv6 => &["id", "seq"],
            _ => return None,
        };
        let chosen_field = may_be_chosen.iter().copied().find(|name| self.layers[layer].get(name).is_none());
        Some(RequestHeaders { ip, transport, layer, ip_layer, chosen_field })
    }

    /// Returns whether the tester chooses this field, if the packet is a request.
    pub(crate) fn leaves_to_tester(&self, field: &FieldRef) -> bool {
        let Some(request) = self.request_headers() else { return false };
        let outer = self.layers[..request.layer].iter().filter(|layer| layer.protocol() == Some(request.transport));
        field.header.protocol() == Some(request.transport)
            && field.occurrence == outer.count()
            && request.chosen_field == Some(field.name.as_str())
    }
}

impl Pattern {
    /// Returns whether it has a header of this kind that sets this field.
    pub fn sets(&self, protocol: Protocol, field: &str) -> bool {
        let mut headers = self.headers.iter().filter(|it| it.header.protocol() == Some(protocol));
        headers.any(|header| header.fields.iter().any(|it| it.name == field))
    }

    pub fn has(&self, protocol: Protocol) -> bool {
        self.headers.iter().any(|it| it.header.protocol() == Some(protocol))
    }
}
