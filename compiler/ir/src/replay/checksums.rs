//! Makes right the checksums of a captured frame that is changed, and what its host left for the NIC to fill in.

use trafspec_wire::checksum::fold;
use trafspec_wire::coverage::{Algorithm, Carrier, Coverage, State};
use trafspec_wire::dissect::HeaderSpan;
use trafspec_wire::{FCS_LEN, MIN_FRAME, Protocol, bits};

use super::headers;

/// The checksums of one frame, and the bytes that have been set under them.
pub(super) struct Checksums {
    all: Vec<Coverage>,
    /// This has one byte of each field that was set, even if to its old value.
    set_bytes: Vec<usize>,
    /// Those of `all` whose final destination is now in another place, as they are with that place.
    rerouted: Vec<Coverage>,
}

impl Checksums {
    /// Call this before any field is set. It fills in the lengths that segmentation offload left at 0.
    #[inline]
    pub fn of(frame: &mut [u8], headers: &mut [HeaderSpan]) -> Self {
        let mut set_bytes = Vec::new();
        if is_segment(headers) && frame.len() + FCS_LEN > MIN_FRAME {
            for header in headers.iter_mut().filter(|header| has_no_length(header)) {
                set_bytes.extend(set_length(frame, header));
                // Such a host has not finished the checksum that follows, whatever it left there.
                set_bytes.extend(Some(header.end()).filter(|_| header.protocol.is_ip()));
                header.declared_end = Some(frame.len());
            }
        }
        Self { all: Coverage::all_among(frame, headers.iter().copied()), set_bytes, rerouted: Vec::new() }
    }

    #[inline]
    pub fn note_set(&mut self, byte: usize) {
        self.set_bytes.push(byte);
    }

    /// Call this after a field of a segment routing header is set. A pseudo-header has the last segment while any is
    /// left, and then the IPv6 header's own destination.
    #[cold]
    pub fn note_route(&mut self, old: &[u8], new: &[u8], headers: &[HeaderSpan]) {
        self.rerouted.clear();
        for ip in headers.iter().filter(|header| header.protocol == Protocol::Ipv6) {
            let destination = |frame| Carrier::read(frame, ip.start, ip.protocol).map(|carrier| carrier.destination);
            let (Some(before), Some(after)) = (destination(old), destination(new)) else { continue };
            if before == after || before.len() != after.len() {
                continue;
            }
            for mut coverage in self.all.iter().cloned() {
                if let Some(pseudo_header) = coverage.pseudo_header.as_mut().filter(|it| it.destination == before) {
                    pseudo_header.destination = after.clone();
                    self.rerouted.push(coverage);
                }
            }
        }
    }

    /// `new` is `old` with its fields set. A checksum that is itself one of those fields is left as it was set.
    #[inline]
    pub fn mend(mut self, old: &[u8], new: &mut [u8], headers: &[HeaderSpan]) {
        // An outer checksum covers the inner ones, so those come first.
        for coverage in self.all.iter().rev() {
            if self.set_bytes.contains(&coverage.field) || coverage.is_absent(old) {
                continue;
            }
            let rerouted = self.rerouted.iter().find(|it| it.field == coverage.field);
            let is_touched = rerouted.is_some() || self.set_bytes.iter().any(|&byte| coverage.includes(byte));
            if !coverage.is_whole(old) {
                if is_touched {
                    match rerouted {
                        Some(rerouted) => adjust_rerouted(coverage, rerouted, old, new),
                        None => coverage.adjust(old, new),
                    }
                    self.set_bytes.push(coverage.field);
                }
                continue;
            }
            // A protocol that is known only by its number may be something else, whose bytes must not be spoilt.
            let is_certain = || {
                let is_its_header = |header: &HeaderSpan| header.start == coverage.bytes.start;
                coverage.algorithm == Algorithm::Internet && headers.iter().any(is_its_header)
            };
            let must_be_written = if is_touched {
                is_certain() || coverage.state(old) == State::Right || is_left_for_nic(coverage, old)
            } else {
                is_left_for_nic(coverage, old)
            };
            if must_be_written && rerouted.unwrap_or(coverage).write(new) {
                self.set_bytes.push(coverage.field);
            }
        }
    }
}

/// Does as [`Coverage::adjust`] for a checksum that covers `before` in the old frame, and `after` in the new one.
#[cold]
fn adjust_rerouted(before: &Coverage, after: &Coverage, old: &[u8], new: &mut [u8]) {
    let (Some(was), Some(is)) = (&before.pseudo_header, &after.pseudo_header) else { return };
    // In this copy, the new destination is where the old one was.
    let mut copy = new.to_vec();
    copy.copy_within(is.destination.clone(), was.destination.start);
    before.adjust(old, &mut copy);
    let field = before.field..before.field + before.algorithm.width();
    new[field.clone()].copy_from_slice(&copy[field]);
}

/// Does for a frame what its host left for the NIC to do.
pub(super) fn finish(frame: &mut [u8]) {
    let old = frame.to_vec();
    let mut headers = headers::find(frame);
    Checksums::of(frame, &mut headers).mend(&old, frame, &headers);
}

/// Hosts leave 0, or the sum of the pseudo-header with or without its length. NICs do this for IPv4, TCP, UDP and SCTP.
#[inline]
fn is_left_for_nic(coverage: &Coverage, frame: &[u8]) -> bool {
    let stored = coverage.stored(frame);
    match &coverage.pseudo_header {
        Some(pseudo_header) if matches!(pseudo_header.protocol, 6 | 17) => {
            let sums = [pseudo_header.length, 0].map(|length| fold(pseudo_header.sum_with_length(frame, length)));
            stored == 0 || sums.contains(&(stored as u16))
        }
        Some(_) => false,
        None => stored == 0 && (coverage.algorithm == Algorithm::Crc32c || coverage.is_of_ipv4_header()),
    }
}

/// Returns whether these headers end in TCP or UDP, and are not those of a fragment.
#[inline]
pub(super) fn is_segment(headers: &[HeaderSpan]) -> bool {
    let is_transport = |last: &HeaderSpan| matches!(last.protocol, Protocol::Tcp | Protocol::Udp);
    headers.last().is_some_and(is_transport) && !headers.iter().any(|header| header.fragment)
}

#[inline]
pub(super) fn has_no_length(header: &HeaderSpan) -> bool {
    header.declared_end.is_some_and(|end| Some(end - header.start) == header.protocol.length_excludes())
}

/// Makes a header's length reach to the end of the frame, and returns the byte at which that field starts.
pub(super) fn set_length(frame: &mut [u8], header: &HeaderSpan) -> Option<usize> {
    let length = frame.len().checked_sub(header.start + header.protocol.length_excludes()?)?;
    let field = header.protocol.field("length")?;
    let offset = header.locate(frame, field)?;
    bits::write(frame, offset, field.width, length as u128);
    Some(offset / 8)
}
