//! The tester's ports.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trafspec_wire::{MacAddr, bits};

use crate::source::Span;
use crate::units::BitRate;

/// An index into `Program::ports`, and into `Trial::ports`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct PortId(pub usize);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Port {
    /// `a`, or `p[3]` for a member of a family.
    pub name: String,
    /// The name as part of a file name: `a`, `p-3`.
    pub slug: String,
    pub speed: BitRate,
    pub mac: MacAddr,
    /// The runtime answers ARP and neighbour discovery for these.
    pub addresses: Vec<Prefix>,
    pub gateway: Gateway,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gateway {
    /// Used for frames of either IP version that have no gateway of their own, and for all other frames.
    pub mac: Option<MacAddr>,
    pub ipv4: Option<Ipv4Addr>,
    pub ipv6: Option<Ipv6Addr>,
}

impl Port {
    pub fn has_gateway(&self) -> bool {
        !matches!(self.gateway, Gateway { mac: None, ipv4: None, ipv6: None })
    }

    pub fn is_gateway(&self, address: IpAddr) -> bool {
        match address {
            IpAddr::V4(address) => self.gateway.ipv4 == Some(address),
            IpAddr::V6(address) => self.gateway.ipv6 == Some(address),
        }
    }
}

/// A network, or with its full length a single address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Prefix {
    address: IpAddr,
    length: u8,
}

fn bits_and_width(address: IpAddr) -> (u128, u8) {
    match address {
        IpAddr::V4(v4) => (v4.to_bits().into(), 32),
        IpAddr::V6(v6) => (v6.to_bits(), 128),
    }
}

impl Prefix {
    /// `None` if `length` is longer than the address.
    pub fn new(address: IpAddr, length: u8) -> Option<Self> {
        (length <= bits_and_width(address).1).then_some(Self { address, length })
    }

    pub fn host(address: IpAddr) -> Self {
        Self { address, length: bits_and_width(address).1 }
    }

    /// As written, host bits included.
    pub fn address(self) -> IpAddr {
        self.address
    }

    pub fn length(self) -> u8 {
        self.length
    }

    /// The first and last address, as numbers.
    pub fn range(self) -> RangeInclusive<u128> {
        let (address, width) = bits_and_width(self.address);
        let host = bits::max_value((width - self.length).into());
        address & !host..=address | host
    }

    pub fn contains(self, address: IpAddr) -> bool {
        address.is_ipv4() == self.address.is_ipv4() && self.range().contains(&bits_and_width(address).0)
    }
}

impl FromStr for Prefix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let prefix = match text.split_once('/') {
            Some((address, length)) => address.parse().ok().zip(length.parse().ok()).and_then(|(a, l)| Self::new(a, l)),
            None => text.parse().ok().map(Self::host),
        };
        prefix.ok_or_else(|| format!("`{text}` is not an IP address or a prefix such as 198.18.0.0/24"))
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::host(self.address) {
            self.address.fmt(out)
        } else {
            write!(out, "{}/{}", self.address, self.length)
        }
    }
}

impl TryFrom<String> for Prefix {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Prefix> for String {
    fn from(prefix: Prefix) -> Self {
        prefix.to_string()
    }
}
