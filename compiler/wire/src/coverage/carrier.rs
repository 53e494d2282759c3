//! What an IP header, with its options and extension headers, means for the checksum of its content.

use std::ops::Range;

use crate::Protocol;
use crate::next_header::{AUTHENTICATION, DESTINATION_OPTIONS, FRAGMENT, HOP_BY_HOP, ROUTING};

/// An IP packet, read as far as the protocol that it carries.
#[derive(Clone, Debug, Default)]
pub struct Carrier {
    pub is_ipv6: bool,
    /// This is a mobile node's home address if the packet names one (RFC 6275), and otherwise the header's source.
    pub source: Range<usize>,
    /// This is the end of the packet's route. It is empty if the route is of a kind that cannot be read.
    pub destination: Range<usize>,
    /// This is the IP protocol number of the content.
    pub number: u8,
    /// The content starts at this byte.
    pub content: usize,
    pub is_fragment: bool,
    /// So many bytes of the datagram are in earlier fragments. Unless this is 0, the content starts with no header.
    pub offset: usize,
}

impl Carrier {
    /// Reads the header of this IP `version` at `start`, and the extension headers that lie whole within `frame`.
    #[inline]
    pub fn read(frame: &[u8], start: usize, version: Protocol) -> Option<Self> {
        let is_ipv6 = version == Protocol::Ipv6;
        let addresses = version.addresses();
        let fixed = frame.get(start..start + addresses.end).filter(|_| version.is_ip())?;
        let middle = start + addresses.start + addresses.len() / 2;
        let mut carrier = Self {
            is_ipv6,
            source: start + addresses.start..middle,
            destination: middle..start + addresses.end,
            number: if is_ipv6 { fixed[6] } else { fixed[9] },
            content: start + addresses.end,
            is_fragment: false,
            offset: 0,
        };
        if !is_ipv6 {
            let fragment = u16::from_be_bytes([fixed[6], fixed[7]]);
            carrier.is_fragment = fragment & 0x3fff != 0;
            carrier.offset = usize::from(fragment & 0x1fff) * 8;
            let options = carrier.content..start + usize::from(fixed[0] & 0x0f) * 4;
            if !options.is_empty() && options.end <= frame.len() {
                carrier.content = options.end;
                carrier.read_ipv4_options(frame, options);
            }
        }
        while carrier.offset == 0 && carrier.read_extension(frame).is_some() {}
        Some(carrier)
    }

    /// Takes the destination from a source route that has not been followed to its end (RFC 791).
    fn read_ipv4_options(&mut self, frame: &[u8], options: Range<usize>) {
        const NO_OPERATION: u8 = 1;
        const LOOSE_ROUTE: u8 = 131;
        const STRICT_ROUTE: u8 = 137;

        let mut at = options.start;
        loop {
            match frame[at..options.end] {
                [NO_OPERATION, ..] => at += 1,
                [kind @ 2..=255, len @ 2..=255, ..] if at + usize::from(len) <= options.end => {
                    let is_route = matches!(kind, LOOSE_ROUTE | STRICT_ROUTE) && len >= 7 && len % 4 == 3;
                    let end = at + usize::from(len);
                    if is_route && frame[at + 2] <= len {
                        self.destination = end - 4..end;
                    }
                    at = end;
                }
                _ => return,
            }
        }
    }

    /// Steps over one extension header. Returns `None` if the content does not start with a whole one.
    #[inline]
    fn read_extension(&mut self, frame: &[u8]) -> Option<()> {
        let start = self.content;
        let stated_len = || frame.get(start + 1).map(|&len| usize::from(len));
        let len = match self.number {
            AUTHENTICATION => stated_len()? * 4 + 8,
            HOP_BY_HOP | ROUTING | DESTINATION_OPTIONS if self.is_ipv6 => stated_len()? * 8 + 8,
            FRAGMENT if self.is_ipv6 => 8,
            _ => return None,
        };
        let header = frame.get(start..start + len)?;
        match self.number {
            ROUTING => self.read_route(header),
            DESTINATION_OPTIONS => self.read_home_address(header),
            FRAGMENT => {
                let fragment = u16::from_be_bytes([header[2], header[3]]);
                self.is_fragment |= fragment & 0xfff9 != 0;
                self.offset = usize::from(fragment >> 3) * 8;
            }
            _ => {}
        }
        self.number = header[0];
        self.content = start + len;
        Some(())
    }

    /// Takes the destination from a routing header that has segments left (RFC 8200, section 8.1).
    fn read_route(&mut self, header: &[u8]) {
        const SOURCE_ROUTE: u8 = 0;
        const MOBILITY: u8 = 2;
        const SEGMENT_ROUTING: u8 = 4;

        if header[3] == 0 {
            return;
        }
        let start = self.content;
        let has_address = header.len() >= 24;
        self.destination = match header[2] {
            SOURCE_ROUTE | MOBILITY if has_address => start + header.len() - 16..start + header.len(),
            // SRv6 lists its segments last one first (RFC 8754).
            SEGMENT_ROUTING if has_address => start + 8..start + 24,
            _ => 0..0,
        };
    }

    fn read_home_address(&mut self, header: &[u8]) {
        const PAD1: u8 = 0;
        const HOME_ADDRESS: u8 = 201;

        let mut at = 2;
        while let Some(option) = header.get(at..) {
            match *option {
                [PAD1, ..] => at += 1,
                [HOME_ADDRESS, 16, ..] if option.len() >= 18 => {
                    self.source = self.content + at + 2..self.content + at + 18;
                    return;
                }
                [_, len, ..] => at += 2 + usize::from(len),
                _ => return,
            }
        }
    }
}
