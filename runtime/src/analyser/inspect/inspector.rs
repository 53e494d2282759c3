//! Decides whether a frame is intact, and whether it is as `arrives` asks.

use std::ops::Range;

use trafspec_ir::frames::PayloadSource;
use trafspec_ir::program::{Expected, Header};
use trafspec_ir::trial::Stream;
use trafspec_ir::values::{Shuffle, Values};
use trafspec_wire::checksum::{fold, pseudo_header, sum};
use trafspec_wire::{FCS_LEN, Protocol, bits, dissect, signature};

use super::headers::{ExpectedHeaders, HeaderMask, Transport};
use super::masked_compare::{MaskSpec, MaskedCompare};
use crate::analyser::Arrival;
use crate::analyser::count::tracker::Identity;

/// A masked compare takes as long to make as many inspections, so a shape must first have lasted this many frames.
const LASTING: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Intact,
    Altered,
    Corrupted,
    /// Intact, but inside headers that are not known, and with no `arrives` to object.
    Wrapped,
}

pub(crate) struct Inspector<'a> {
    stream: &'a Stream,
    payload: PayloadSource,
    /// A frame's size, less its payload.
    overhead: usize,
    signature_len: usize,
    /// `raw` bytes between the transport header and the payload, which are checked as payload.
    literal: Vec<u8>,
    expected_headers: ExpectedHeaders<'a>,
    /// In the order of the fields of `arrives`.
    expected: Vec<Expectation<'a>>,
    shuffle: Shuffle,
    /// Of the last frame; the next is very likely the same.
    shape: Option<HeaderMask>,
    /// Of the frames that have that shape.
    masked_compare: Option<MaskedCompare>,
    /// Frames that have been inspected in full since the shape changed.
    alike: u32,
}

enum Expectation<'a> {
    Value(Values),
    AnyOf(&'a [(u128, u128)]),
}

impl<'a> Inspector<'a> {
    pub fn new(stream: &'a Stream) -> Self {
        let signature_len = if stream.signed { signature::LEN } else { 0 };
        let layers = &stream.packet.layers;
        let headers = layers.iter().rposition(|layer| !matches!(layer.header, Header::Raw(_))).map_or(0, |at| at + 1);
        let after_transport = layers[..headers].iter().any(|layer| layer.header.place("checksum").is_some());
        let fields = stream.arrives.iter().flat_map(|arrives| &arrives.layers).flat_map(|layer| &layer.fields);
        let expected = fields.map(|field| match &field.value {
            Expected::Value(generator) => Expectation::Value(Values::new(generator)),
            Expected::AnyOf(ranges) => Expectation::AnyOf(ranges),
        });
        Self {
            stream,
            payload: PayloadSource::new(stream),
            overhead: match stream.is_empty_tcp() {
                true => stream.sizes.max() as usize,
                false => stream.packet.header_len() + signature_len + FCS_LEN,
            },
            signature_len,
            literal: layers[headers..].iter().filter(|_| after_transport).flat_map(|layer| layer.blank()).collect(),
            expected_headers: ExpectedHeaders::new(stream),
            expected: expected.collect(),
            shuffle: stream.shuffled_order(),
            shape: None,
            masked_compare: None,
            alike: 0,
        }
    }

    #[inline(always)]
    pub fn inspect(&mut self, arrival: Arrival<'_>, identity: Identity) -> Condition {
        let is_whole = identity.end == arrival.bytes.len();
        match is_whole && self.confirmer().is_some_and(|is_intact| is_intact(arrival.bytes, identity.index)) {
            true => Condition::Intact,
            false => self.inspect_in_full(arrival, identity),
        }
    }

    /// A quick test that passes only frames that are intact, have no trailer, and all have one length.
    #[inline(always)]
    pub fn confirmer(&self) -> Option<impl Fn(&[u8], u64) -> bool> {
        let (masked_compare, is_unasked) = (self.masked_compare.as_ref()?, self.stream.arrives.is_none());
        let payload = |len: usize| {
            let whole = self.payload.bytes(0, self.stream.sizes.at(0) as usize - self.overhead);
            &whole[whole.len() - len..]
        };
        Some(
            #[inline(always)]
            move |frame: &[u8], index| {
                masked_compare.holds(frame, payload)
                    && (is_unasked || self.as_delivered(frame, index) == Condition::Intact)
            },
        )
    }

    #[inline(never)]
    fn inspect_in_full(
        &mut self,
        arrival: Arrival<'_>,
        Identity { index, end, is_damaged, .. }: Identity,
    ) -> Condition {
        if self.stream.replay.is_some() {
            return if is_damaged { Condition::Corrupted } else { Condition::Intact };
        }
        let frame = arrival.bytes;
        let payload_len = self.stream.sizes.at(index) as usize - self.overhead;
        let Some(head_len) = end.checked_sub(payload_len + self.signature_len) else { return Condition::Corrupted };
        let head = &frame[..head_len];
        if !same(&frame[head_len..][..payload_len], self.payload.bytes(index, payload_len))
            || !self.literal.is_empty() && !head.ends_with(&self.literal)
        {
            return Condition::Corrupted;
        }
        if !self.shape.as_ref().is_some_and(|shape| shape.fits(frame, head_len, end)) {
            (self.shape, self.masked_compare, self.alike) =
                (self.expected_headers.dissect(frame, head_len, end), None, 0);
        }
        let Some(shape) = &self.shape else { return Condition::Corrupted };

        let payload_sum = u64::from(self.payload.sum(index, payload_len));
        let holds = |transport: &Transport| {
            let field = &head[transport.checksum_at..][..2];
            transport.outermost && arrival.checksum_pending
                || transport.may_be_zero && field == [0, 0]
                || self.transport_sum(frame, transport, head_len, end, payload_sum) == 0xffff
        };
        let header_holds = |header: &Range<usize>| match head[header.clone()].as_array::<20>() {
            Some(usual) => sum(usual) == 0xffff,
            None => sum(&head[header.clone()]) == 0xffff,
        };
        if !shape.ipv4_headers.iter().all(header_holds) || !shape.transports.iter().all(holds) {
            return Condition::Corrupted;
        }
        self.alike = self.alike.saturating_add(1);
        if self.alike == LASTING && end == frame.len() && !arrival.checksum_pending {
            self.masked_compare = self.masked_compare_of(frame, shape, head_len..head_len + payload_len);
        }
        self.as_delivered(head, index)
    }

    /// Of a frame that is not corrupted, and has the last shape.
    fn as_delivered(&self, frame: &[u8], index: u64) -> Condition {
        let Some(shape) = &self.shape else { return Condition::Corrupted };
        match (&self.stream.arrives, &shape.named_fields) {
            (None, _) if shape.wrapped => Condition::Wrapped,
            (None, _) => Condition::Intact,
            (Some(_), Some(places)) if self.is_as_expected(frame, places, index) => Condition::Intact,
            (Some(_), _) => Condition::Altered,
        }
    }

    #[cold]
    fn masked_compare_of(&self, frame: &[u8], shape: &HeaderMask, payload: Range<usize>) -> Option<MaskedCompare> {
        self.stream.sizes.fixed().filter(|_| self.payload.is_constant() && !shape.wrapped)?;
        let mut fixed = shape.fixed_bits(frame.len());
        fixed[payload.start - self.literal.len()..payload.start].fill(0xff);
        let mut sums: Vec<_> = shape.ipv4_headers.iter().map(|header| [header.clone(), 0..0]).collect();
        for transport in &shape.transports {
            let field = transport.checksum_at..transport.checksum_at + 2;
            let addresses = transport.protocol.pseudo_protocol().map_or(0..0, |_| transport.addresses.clone());
            if transport.may_be_zero && frame[field.clone()] == [0, 0] {
                fixed[field].fill(0xff);
                continue;
            }
            // UDP's length counts twice in its checksum, so it must not vary.
            if transport.protocol == Protocol::Udp {
                fixed[transport.start + 4..][..2].fill(0xff);
            }
            sums.push([addresses, transport.start..payload.start]);
        }
        MaskedCompare::new(frame, MaskSpec { fixed, sums, payload })
    }

    /// The payload is known to be right, so only the headers are summed.
    #[inline]
    fn transport_sum(&self, frame: &[u8], transport: &Transport, head_len: usize, end: usize, payload_sum: u64) -> u16 {
        let start = transport.start;
        let content = if transport.trailer == 0 {
            let signature = if self.signature_len == 0 { 0 } else { signature::SUM.into() };
            u64::from(sum(&frame[start..head_len])) + (payload_sum << (8 * ((head_len - start) % 2))) + signature
        } else {
            sum(&frame[start..end + transport.trailer]).into()
        };
        let length = match transport.protocol {
            Protocol::Udp => u16::from_be_bytes([frame[start + 4], frame[start + 5]]).into(),
            _ => end + transport.trailer - start,
        };
        let addresses = &frame[transport.addresses.clone()];
        fold(
            content + transport.protocol.pseudo_protocol().map_or(0, |number| pseudo_header(addresses, number, length)),
        )
    }

    fn is_as_expected(&self, head: &[u8], places: &[(usize, u32)], index: u64) -> bool {
        let shuffled = self.shuffle.at(index);
        let fields_hold = places.iter().zip(&self.expected).all(|(&(offset, width), expected)| {
            let actual = bits::read(head, offset, width);
            match expected {
                Expectation::Value(values) => values.at(index, shuffled) == actual,
                Expectation::AnyOf(ranges) => ranges.iter().any(|&(least, most)| (least..=most).contains(&actual)),
            }
        });
        fields_hold && self.shape.iter().flat_map(|shape| &shape.raw).all(|(at, bytes)| head[*at..].starts_with(bytes))
    }

    /// Whether a frame ends in this stream's innermost known header, and as many bytes as one of its frames has.
    pub fn resembles(&self, frame: &[u8]) -> bool {
        let innermost =
            self.stream.packet.placed().filter_map(|(start, layer)| Some((start, layer.protocol()?))).last();
        let sizes = self.stream.sizes.min() as usize..=self.stream.sizes.max() as usize;
        innermost.is_some_and(|(start, protocol)| {
            let sent_size = |found: &dissect::HeaderSpan| frame.len() - found.start + start + FCS_LEN;
            dissect::headers(frame).any(|found| found.protocol == protocol && sizes.contains(&sent_size(&found)))
        })
    }
}

/// Small payloads are compared in line: the call would cost more than the comparison.
#[inline]
fn same(a: &[u8], b: &[u8]) -> bool {
    if a.len() <= 8 { a.iter().zip(b).fold(0, |differ, (a, b)| differ | (a ^ b)) == 0 } else { a == b }
}
