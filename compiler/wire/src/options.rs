//! The options of IPv4, TCP and IPv6's extension headers: a kind, a length and a value, one after another.

use std::ops::Range;

use crate::bits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionFormat {
    Ipv4,
    Tcp,
    /// Those of hop-by-hop and destination options headers.
    Ipv6,
}

/// An option that a spec may write by name.
#[derive(Debug)]
pub struct NamedOption {
    pub name: &'static str,
    /// The option's bytes, with its values at 0.
    pub blank: &'static [u8],
    /// The header's fields that hold its values, in the order of its arguments.
    pub fields: &'static [&'static str],
}

const NOP: NamedOption = NamedOption { name: "nop", blank: &[1], fields: &[] };
const IPV4_OPTIONS: [NamedOption; 2] =
    [NamedOption { name: "router_alert", blank: &[0x94, 4, 0, 0], fields: &["router_alert"] }, NOP];
const IPV6_OPTIONS: [NamedOption; 1] =
    [NamedOption { name: "router_alert", blank: &[5, 2, 0, 0], fields: &["router_alert"] }];
const TCP_OPTIONS: [NamedOption; 5] = [
    NamedOption { name: "mss", blank: &[2, 4, 0, 0], fields: &["mss"] },
    NamedOption { name: "sack_ok", blank: &[4, 2], fields: &[] },
    NamedOption { name: "timestamps", blank: &[8, 10, 0, 0, 0, 0, 0, 0, 0, 0], fields: &["ts_value", "ts_echo"] },
    NamedOption { name: "window_scale", blank: &[3, 3, 0], fields: &["window_scale"] },
    NOP,
];

impl OptionFormat {
    pub fn named(self) -> &'static [NamedOption] {
        match self {
            Self::Ipv4 => &IPV4_OPTIONS,
            Self::Tcp => &TCP_OPTIONS,
            Self::Ipv6 => &IPV6_OPTIONS,
        }
    }

    /// The byte of the header at which the options start.
    pub fn start(self) -> usize {
        if self == Self::Ipv6 { 2 } else { 20 }
    }

    /// The most bytes of options that the header's length field can count.
    pub fn most_bytes(self) -> usize {
        if self == Self::Ipv6 { 2046 } else { 40 }
    }

    /// Whether this option only fills space. These are "end" and "no operation", or Pad1 and PadN.
    pub fn is_padding(self, option: &[u8]) -> bool {
        match option {
            [1] => self != Self::Ipv6,
            [1, length, rest @ ..] => usize::from(*length) == rest.len() && rest.iter().all(|&byte| byte == 0),
            bytes => bytes.iter().all(|&byte| byte == 0),
        }
    }

    /// Whether a header's last option is the padding that [`Self::close`] would add.
    pub(crate) fn is_closing(self, option: &[u8]) -> bool {
        self.is_padding(option) && self.identify(option).is_none() && option.len() < self.alignment()
    }

    fn alignment(self) -> usize {
        if self == Self::Ipv6 { 8 } else { 4 }
    }

    /// The bytes of each option of a whole header. Whatever cannot be read as options comes last, as one.
    pub fn split(self, header: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let mut start = self.start();
        std::iter::from_fn(move || {
            let rest = header.get(start..).filter(|rest| !rest.is_empty())?;
            let len = match (self, rest) {
                (Self::Ipv6, [0, ..]) | (Self::Ipv4 | Self::Tcp, [1, ..]) => 1,
                (Self::Ipv6, [_, length, ..]) => 2 + usize::from(*length),
                (Self::Ipv4 | Self::Tcp, [2..=255, length @ 2..=255, ..]) => usize::from(*length),
                _ => rest.len(),
            };
            let option = start..start + len.min(rest.len());
            start = option.end;
            Some(option)
        })
    }

    /// The rest of a whole header from its first option whose length is missing, too small or beyond the header.
    pub fn malformed(self, header: &[u8]) -> Option<&[u8]> {
        let last = &header[self.split(header).last()?];
        let is_whole = match (self, last) {
            (_, [0, ..]) | (Self::Ipv4 | Self::Tcp, [1]) => true,
            (Self::Ipv6, [_, length, value @ ..]) => usize::from(*length) == value.len(),
            (_, [_, length, ..]) => usize::from(*length) == last.len(),
            _ => false,
        };
        (!is_whole).then_some(last)
    }

    /// The named option that these bytes are, whatever its values.
    pub fn identify(self, option: &[u8]) -> Option<&'static NamedOption> {
        let is_it = |named: &&NamedOption| {
            let kind_and_length = named.blank.len().min(2);
            option.len() == named.blank.len() && option.starts_with(&named.blank[..kind_and_length])
        };
        self.named().iter().find(is_it)
    }

    /// The byte of a whole header at which the first option that holds this field starts.
    pub fn find(self, header: &[u8], field: &str) -> Option<usize> {
        let holds_field = |option: &Range<usize>| {
            self.identify(&header[option.clone()]).is_some_and(|named| named.fields.contains(&field))
        };
        self.split(header).find(holds_field).map(|option| option.start)
    }

    /// Pads a header that ends in its options, and writes its length.
    pub(crate) fn close(self, header: &mut Vec<u8>) {
        let unpadded = header.len();
        header.resize(unpadded.next_multiple_of(self.alignment()), 0);
        let len = header.len();
        match self {
            Self::Ipv4 => bits::write(header, 4, 4, len as u128 / 4),
            Self::Tcp => bits::write(header, 96, 4, len as u128 / 4),
            Self::Ipv6 => {
                header[1] = (len / 8 - 1) as u8;
                // One byte of padding is Pad1, which is 0. More are PadN (RFC 8200, 4.2).
                if let [kind, length, zeros @ ..] = &mut header[unpadded..] {
                    *kind = 1;
                    *length = zeros.len() as u8;
                }
            }
        }
    }
}
