//! What the checksums of a frame should be, for the bytes that it has.

use trafspec_wire::checksum::{fold, sum};
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{Protocol, bits};

pub(super) struct Checksum {
    /// The field's bit in the frame.
    offset: usize,
    pub right: u16,
    pub found: u16,
    /// UDP may go without.
    optional: bool,
}

impl Checksum {
    /// Of `headers[at]`. `None` if it has none, or if the frame does not hold all that it covers.
    pub fn of(frame: &[u8], headers: &[HeaderSpan], at: usize) -> Option<Self> {
        let header = &headers[at];
        let offset = header.locate(frame, header.protocol.field("checksum")?)?;
        let is_ip = |outer: &&HeaderSpan| outer.protocol.is_ip();
        let (end, pseudo, optional) = match header.protocol {
            Protocol::Ipv4 => (header.end(), 0, false),
            protocol => {
                let ip = headers[..at].iter().rfind(is_ip).filter(|ip| !ip.fragment && !ip.source_routed)?;
                let end = header.declared_end.or(ip.declared_end).filter(|&end| end >= header.end())?;
                let may_go_without = ip.protocol == Protocol::Ipv4 || headers[at..].iter().any(|inner| is_ip(&inner));
                (
                    end,
                    ip.pseudo_header(frame, protocol, end - header.start),
                    protocol == Protocol::Udp && may_go_without,
                )
            }
        };
        let found = bits::read(frame, offset, 16) as u16;
        let right = match !fold(u64::from(sum(frame.get(header.start..end)?)) + pseudo + u64::from(!found)) {
            0 if header.protocol == Protocol::Udp => 0xffff,
            right => right,
        };
        Some(Self { offset, right, found, optional })
    }

    pub fn holds(&self) -> bool {
        self.right % 0xffff == self.found % 0xffff || self.optional && self.found == 0
    }
}

/// Does what a NIC would have done for the kernel, so that the frame is the one that a wire would have carried.
pub(super) fn finish_outermost(frame: &mut [u8]) {
    let headers: Vec<HeaderSpan> = dissect::headers(frame).collect();
    let transport = headers.iter().position(|header| header.protocol.pseudo_protocol().is_some());
    if let Some(checksum) = transport.and_then(|at| Checksum::of(frame, &headers, at)) {
        bits::write(frame, checksum.offset, 16, checksum.right.into());
    }
}
