//! What the checksums of a frame should be, for the bytes that it has.

use trafspec_wire::Protocol;
use trafspec_wire::coverage::{Coverage, State};
use trafspec_wire::dissect::{self, HeaderSpan};

pub(super) struct Checksum {
    pub right: u32,
    pub found: u32,
    pub holds: bool,
    pub has_pseudo_header: bool,
}

impl Checksum {
    /// Of `headers[at]`. `None` if it has none, or if the frame does not hold all that it covers.
    pub fn of(frame: &[u8], headers: &[HeaderSpan], at: usize) -> Option<Self> {
        let coverage = Coverage::among(frame, headers, at)?;
        let is_ip = |header: &&HeaderSpan| header.protocol.is_ip();
        let is_over_ipv4 = headers[..at].iter().rfind(is_ip).is_some_and(|ip| ip.protocol == Protocol::Ipv4);
        let is_tunnel = headers[at..].iter().any(|inner| inner.protocol.is_ip());
        let holds = match coverage.state(frame) {
            State::Right => true,
            State::Absent => is_over_ipv4 || is_tunnel,
            State::Wrong | State::Unfinished | State::Unknown => false,
        };
        Some(Self {
            right: coverage.right(frame)?,
            found: coverage.stored(frame),
            holds,
            has_pseudo_header: coverage.pseudo_header.is_some(),
        })
    }
}

/// Returns the checksum of each header that has one with a pseudo-header, and that header's number.
pub(super) fn transports(frame: &[u8], headers: &[HeaderSpan]) -> Vec<(usize, Coverage)> {
    let all = (0..headers.len()).filter_map(|at| Some((at, Coverage::among(frame, headers, at)?)));
    all.filter(|(_, coverage)| coverage.pseudo_header.is_some()).collect()
}

/// Does what a NIC would have done for the kernel, so that the frame is the one that a wire would have carried.
pub(super) fn finish_outermost(frame: &mut [u8]) {
    let headers: Vec<HeaderSpan> = dissect::headers(frame).collect();
    if let Some((_, coverage)) = transports(frame, &headers).first() {
        coverage.write(frame);
    }
}
