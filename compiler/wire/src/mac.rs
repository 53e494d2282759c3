//! Ethernet addresses.

use std::{fmt, net::IpAddr, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("pattern" = "^[0-9a-f]{2}(:[0-9a-f]{2}){5}$"))]
pub struct MacAddr(pub [u8; 6]);

impl MacAddr {
    /// The IPv6 link-local address that is made from this MAC (RFC 4291, appendix A).
    pub fn link_local(self) -> std::net::Ipv6Addr {
        let [a, b, c, d, e, f] = self.0;
        [0xfe, 0x80, 0, 0, 0, 0, 0, 0, a ^ 2, b, c, 0xff, 0xfe, d, e, f].into()
    }

    pub const BROADCAST: Self = Self([0xff; 6]);
    /// Where pause frames go (IEEE 802.3 annex 31B).
    pub const MAC_CONTROL: Self = Self([0x01, 0x80, 0xc2, 0, 0, 0x01]);

    /// Takes the low 48 bits.
    pub fn from_bits(bits: u128) -> Self {
        let [.., a, b, c, d, e, f] = bits.to_be_bytes();
        Self([a, b, c, d, e, f])
    }

    pub fn to_bits(self) -> u128 {
        self.0.iter().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
    }

    /// The MAC of a multicast group (RFC 1112 6.4, RFC 2464 7) or of the IPv4 broadcast address.
    pub fn of_group(address: IpAddr) -> Option<Self> {
        match address {
            IpAddr::V4(v4) if v4.is_broadcast() => Some(Self::BROADCAST),
            IpAddr::V4(v4) if v4.is_multicast() => {
                Some(Self::from_bits(0x0100_5e00_0000 | u128::from(v4.to_bits() & 0x7f_ffff)))
            }
            IpAddr::V6(v6) if v6.is_multicast() => Some(Self::from_bits(0x3333_0000_0000 | v6.to_bits() & 0xffff_ffff)),
            _ => None,
        }
    }
}

impl FromStr for MacAddr {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let grouped = |separator: char, digits: usize| {
            text.split(separator).all(|group| group.len() == digits && group.bytes().all(|b| b.is_ascii_hexdigit()))
        };
        let digits: String = text.chars().filter(char::is_ascii_hexdigit).collect();
        match u128::from_str_radix(&digits, 16) {
            Ok(bits) if digits.len() == 12 && (grouped(':', 2) || grouped('-', 2) || grouped('.', 4)) => {
                Ok(Self::from_bits(bits))
            }
            _ => Err(format!("`{text}` is not a MAC address; write it like 02:00:00:00:00:01")),
        }
    }
}

impl TryFrom<String> for MacAddr {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<MacAddr> for String {
    fn from(mac: MacAddr) -> Self {
        mac.to_string()
    }
}

impl fmt::Display for MacAddr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_spellings_are_one_address() {
        for text in ["02:00:00:00:0a:01", "02-00-00-00-0A-01", "0200.0000.0a01"] {
            assert_eq!(text.parse(), Ok(MacAddr([2, 0, 0, 0, 10, 1])));
        }
        for text in ["02:00:00:00:0a", "02:00-00:00:0a:01", "020000000a01", ""] {
            assert!(text.parse::<MacAddr>().is_err(), "{text}");
        }
    }

    #[test]
    fn groups_map_to_their_macs() {
        let mac = |address: &str| MacAddr::of_group(address.parse().unwrap()).map(String::from);
        assert_eq!(mac("239.129.2.3").unwrap(), "01:00:5e:01:02:03");
        assert_eq!(mac("ff02::1:ff00:2").unwrap(), "33:33:ff:00:00:02");
        assert_eq!(mac("198.18.0.1"), None);
    }
}
