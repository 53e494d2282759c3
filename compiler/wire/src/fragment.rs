//! Cuts the IP packet of a frame into fragments, as RFC 791 and RFC 8200 section 4.5 do.

use crate::next_header::{DESTINATION_OPTIONS, FRAGMENT, HOP_BY_HOP, ROUTING};
use crate::{FCS_LEN, MIN_FRAME, Protocol, checksum};

const IPV4_HEADER: usize = 20;
const IPV6_HEADER: usize = 40;
const FRAGMENT_HEADER: usize = 8;
/// Offsets count in units of so many bytes.
const UNIT: usize = 8;

/// How to cut frames that all have the same headers. Lengths here leave out the FCS.
#[derive(Clone, Copy, Debug)]
pub struct Fragmenter {
    is_ipv4: bool,
    ip_start: usize,
    /// The headers that every fragment repeats end here.
    repeated_end: usize,
    /// In IPv6, this byte comes to announce the fragment header.
    announced_at: usize,
    /// The most bytes of a fragment, from its IP header on.
    mtu: usize,
}

impl Fragmenter {
    /// `headers` are those of a frame, whose IP header starts at `ip_start`. The error is the least `mtu` that works.
    pub fn new(headers: &[u8], ip: Protocol, ip_start: usize, mtu: usize) -> Result<Self, usize> {
        let is_ipv4 = ip == Protocol::Ipv4;
        let (repeated_end, announced_at) = if is_ipv4 {
            (ip_start + usize::from(headers[ip_start] & 0xf) * 4, 0)
        } else {
            repeated_ipv6_headers(headers, ip_start)
        };
        let fragmenter = Self { is_ipv4, ip_start, repeated_end, announced_at, mtu };
        let least = fragmenter.data_start() - ip_start + UNIT;
        if mtu < least { Err(least) } else { Ok(fragmenter) }
    }

    /// The length of the largest frame that it leaves whole. No fragment is longer, but for padding.
    pub fn longest(&self) -> usize {
        self.ip_start + self.mtu
    }

    fn data_start(&self) -> usize {
        self.repeated_end + if self.is_ipv4 { 0 } else { FRAGMENT_HEADER }
    }

    /// The bytes of data in each fragment but the last.
    fn step(&self) -> usize {
        (self.longest() - self.data_start()) / UNIT * UNIT
    }

    /// How many frames a packet that ends at byte `end` leaves as.
    pub fn count(&self, end: usize) -> usize {
        if end <= self.longest() { 1 } else { (end - self.repeated_end).div_ceil(self.step()) }
    }

    /// The length of fragment `number` of such a packet, which must be too long to leave whole.
    pub fn len(&self, end: usize, number: usize) -> usize {
        let data = self.step().min(end - self.repeated_end - number * self.step());
        (self.data_start() + data).max(MIN_FRAME - FCS_LEN)
    }

    /// Writes fragment `number` of `whole`, which ends with its packet. IPv4 keeps its own identification.
    pub fn write(&self, whole: &[u8], number: usize, ipv6_id: u32, out: &mut [u8]) {
        let offset = number * self.step();
        let rest = &whole[self.repeated_end + offset..];
        let data = &rest[..rest.len().min(self.step())];
        let has_more = u16::from(data.len() < rest.len());
        let end = self.data_start() + data.len();
        out[..self.repeated_end].copy_from_slice(&whole[..self.repeated_end]);
        out[self.data_start()..end].copy_from_slice(data);
        out[end..self.len(whole.len(), number)].fill(0);
        if self.is_ipv4 {
            let header = &mut out[self.ip_start..self.repeated_end];
            header[2..4].copy_from_slice(&((end - self.ip_start) as u16).to_be_bytes());
            header[6..8].copy_from_slice(&(has_more << 13 | (offset / UNIT) as u16).to_be_bytes());
            if number > 0 {
                keep_copied_options(&mut header[IPV4_HEADER..]);
            }
            header[10..12].fill(0);
            let sum = !checksum::sum(header);
            header[10..12].copy_from_slice(&sum.to_be_bytes());
        } else {
            let payload_len = (end - self.ip_start - IPV6_HEADER) as u16;
            out[self.ip_start + 4..][..2].copy_from_slice(&payload_len.to_be_bytes());
            out[self.announced_at] = FRAGMENT;
            let header = &mut out[self.repeated_end..self.data_start()];
            header[..2].copy_from_slice(&[whole[self.announced_at], 0]);
            header[2..4].copy_from_slice(&(offset as u16 | has_more).to_be_bytes());
            header[4..].copy_from_slice(&ipv6_id.to_be_bytes());
        }
    }
}

/// Returns where the headers that routers read end, and the byte in the last of them that announces the next header.
fn repeated_ipv6_headers(headers: &[u8], ip_start: usize) -> (usize, usize) {
    let mut end = ip_start + IPV6_HEADER;
    let mut announced_at = ip_start + 6;
    let mut repeated = (end, announced_at);
    while let kind @ (HOP_BY_HOP | ROUTING | DESTINATION_OPTIONS) = headers[announced_at]
        && let Some(&units) = headers.get(end + 1)
        && end + (usize::from(units) + 1) * UNIT <= headers.len()
    {
        announced_at = end;
        end += (usize::from(units) + 1) * UNIT;
        // Destination options are repeated only if a routing header follows them.
        if kind != DESTINATION_OPTIONS {
            repeated = (end, announced_at);
        }
    }
    repeated
}

/// Only options whose type has the top bit set belong in later fragments. They move up, and padding fills the rest.
fn keep_copied_options(options: &mut [u8]) {
    const END: u8 = 0;
    const NO_OP: u8 = 1;
    const COPIED: u8 = 0x80;

    let mut at = 0;
    let mut kept = 0;
    while let [kind, len, ..] = options[at..]
        && kind != END
    {
        let len = if kind == NO_OP { 1 } else { usize::from(len).clamp(2, options.len() - at) };
        if kind & COPIED != 0 {
            options.copy_within(at..at + len, kept);
            kept += len;
        }
        at += len;
    }
    options[kept..].fill(END);
}
