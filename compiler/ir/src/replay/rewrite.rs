//! Sets fields in a captured frame, and mends the checksums that cover them.

use std::ops::Range;

use trafspec_wire::checksum::{fold, sum};
use trafspec_wire::dissect::{self, HeaderSpan};
use trafspec_wire::{FieldKind, FieldLayout, Protocol, bits};

use crate::program::Layer;
use crate::values::Values;

const GRE_HAS_CHECKSUM: u8 = 0x80;

#[derive(Debug)]
pub(super) struct Rewrite(Vec<(Protocol, &'static FieldLayout, Values)>);

impl Rewrite {
    /// The layers must have passed the program's checks.
    pub fn new(layers: &[Layer]) -> Self {
        let fields = layers.iter().flat_map(|layer| layer.fields.iter().map(move |field| (layer.protocol(), field)));
        let edits =
            fields.filter_map(|(kind, field)| Some((kind?, kind?.field(&field.name)?, Values::new(&field.value))));
        Self(edits.collect())
    }

    pub fn sets(&self, protocol: Protocol, field: &str) -> bool {
        self.0.iter().any(|&(own_protocol, own_field, _)| own_protocol == protocol && own_field.name == field)
    }

    /// `new` holds a copy of `old`. Generators are taken at `round`.
    #[inline]
    pub fn apply(&self, round: u64, old: &[u8], new: &mut [u8]) {
        if !self.0.is_empty() {
            self.edit(round, old, new);
        }
    }

    fn edit(&self, round: u64, old: &[u8], new: &mut [u8]) {
        let headers: Vec<HeaderSpan> = dissect::headers(old).collect();
        let mut set_checksums = Vec::new();
        for (protocol, field, values) in &self.0 {
            let header = headers.iter().find(|header| header.protocol == *protocol);
            if let Some(offset) = header.and_then(|header| header.locate(old, field)) {
                bits::write(new, offset, field.width, values.at(round, round));
                set_checksums.extend((field.kind == FieldKind::Checksum).then_some(offset / 8));
            }
        }
        let headers_end = headers.last().map_or(0, HeaderSpan::end);
        // From the inside out, since an outer checksum covers the inner ones.
        for (number, header) in headers.iter().enumerate().rev() {
            let checksum = Checksum::of(header, &headers[..number], old);
            if let Some(checksum) = checksum.filter(|checksum| !set_checksums.contains(&checksum.at)) {
                checksum.mend(old, new, headers_end);
            }
        }
    }
}

struct Checksum<'a> {
    header: &'a HeaderSpan,
    at: usize,
    /// The header that lends it addresses.
    ip: Option<&'a HeaderSpan>,
    covers: Range<usize>,
    /// All that it covers is in this frame.
    is_whole: bool,
}

impl<'a> Checksum<'a> {
    fn of(header: &'a HeaderSpan, outer: &'a [HeaderSpan], frame: &[u8]) -> Option<Self> {
        let offset = match header.protocol {
            Protocol::Gre if frame[header.start] & GRE_HAS_CHECKSUM != 0 => 4,
            protocol => protocol.field("checksum")?.offset as usize / 8,
        };
        let at = header.start + offset;
        if header.protocol == Protocol::Ipv4 {
            return Some(Self { header, at, ip: None, covers: header.start..header.end(), is_whole: true });
        }
        if header.protocol == Protocol::Udp && frame[at..at + 2] == [0, 0] {
            return None;
        }
        let ip = outer.iter().rfind(|header| header.protocol.is_ip())?;
        let end = header.declared_end.or(ip.declared_end)?;
        let is_whole = !ip.fragment && !ip.source_routed && (header.end()..=frame.len()).contains(&end);
        Some(Self {
            header,
            at,
            ip: Some(ip),
            covers: header.start..if is_whole { end } else { frame.len() },
            is_whole,
        })
    }

    fn addresses(&self) -> Range<usize> {
        let Some(ip) = self.ip.filter(|_| self.header.protocol.pseudo_protocol().is_some()) else { return 0..0 };
        let both = ip.protocol.addresses();
        ip.start + both.start..ip.start + both.end - if ip.source_routed { both.len() / 2 } else { 0 }
    }

    /// Leaves it alone unless something under it has changed.
    fn mend(&self, old: &[u8], new: &mut [u8], headers_end: usize) {
        let edited = [self.covers.start..self.covers.end.min(headers_end), self.addresses()];
        if edited.iter().all(|part| old[part.clone()] == new[part.clone()]) {
            return;
        }
        let total = if self.is_whole {
            // A capture from the sending host has unfinished checksums, so the old one is no start.
            new[self.at..self.at + 2].fill(0);
            let pseudo = self.ip.map_or(0, |ip| ip.pseudo_header(new, self.header.protocol, self.covers.len()));
            u64::from(sum(&new[self.covers.clone()])) + pseudo
        } else {
            // RFC 1624: the rest of the datagram is in other frames.
            let change = |part: Range<usize>| u64::from(sum(&new[part.clone()])) + u64::from(!sum(&old[part]));
            u64::from(!sum(&old[self.at..self.at + 2])) + edited.map(change).iter().sum::<u64>()
        };
        let field = match !fold(total) {
            0 if self.header.protocol == Protocol::Udp => 0xffff,
            field => field,
        };
        new[self.at..self.at + 2].copy_from_slice(&field.to_be_bytes());
    }
}
