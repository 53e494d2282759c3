//! Decides whether a frame is intact, and whether it is as `arrives` asks.
//!
//! A full inspection compares the payload, finds the headers and checks every checksum. Once a few frames in a row have
//! had the same headers, a [`MaskedCompare`] confirms the next ones more quickly.

use std::ops::Range;

use trafspec_ir::frames::{Endpoints, PayloadSource};
use trafspec_ir::program::{Expected, Header};
use trafspec_ir::trial::Stream;
use trafspec_ir::values::{Shuffle, Values};
use trafspec_wire::checksum::{fold, sum};
use trafspec_wire::{FCS_LEN, bits, dissect, signature};

use super::expected_headers::ExpectedHeaders;
use super::header_mask::{HeaderMask, Transport};
use super::icmp_error;
use super::malformed::Segments;
use super::masked_compare::{MaskSpec, MaskedCompare};
use super::named_fields::NamedFields;
use super::step_macs::StepMacs;
use super::trailers::TrailerCheck;
use super::tuple::{AnsweredTuples, TuplePlace};
use crate::analyser::{Arrival, Identity};
use crate::results::{Misaddressed, ReflectedResults, Refusal};

/// A masked compare takes as long to make as many inspections, so this many frames must first have had the same headers.
const FRAMES_BEFORE_MASKED_COMPARE: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Intact,
    Altered,
    Corrupted,
    /// The frame is intact, but inside headers that are not known or may quote it, and there is no `arrives` to object.
    Wrapped,
}

pub(crate) struct Inspector<'a> {
    stream: &'a Stream,
    payload: PayloadSource,
    /// This is a frame's size, less its payload.
    overhead: usize,
    signature_len: usize,
    /// This is `None` if the payload runs to the end of the frame.
    trailers: Option<Box<TrailerCheck>>,
    /// These `raw` bytes lie between the transport header and the payload, and are checked as payload.
    raw_payload: Vec<u8>,
    expected_headers: ExpectedHeaders<'a>,
    /// There is one of these for each field of `arrives`, in order.
    expected_values: Vec<Expectation<'a>>,
    /// A flow's step is held to these, until a frame arrives with another tuple.
    tuples: Option<Box<AnsweredTuples>>,
    saw_translation: bool,
    /// A step has arrived on another VLAN than its host's, or in a tunnel that its host lacks.
    pub(in crate::analyser) was_off_hosts_link: bool,
    /// A flow's step must be for one of these, where the device is real and the ports' MACs are known.
    pub(in crate::analyser) macs: Option<Box<StepMacs>>,
    /// These steps were for another MAC.
    pub misaddressed: ReflectedResults,
    shuffle: Shuffle,
    /// This is the mask of the last frame, which the next is very likely to fit.
    header_mask: Option<HeaderMask>,
    /// `header_mask` has fields that differ from frame to frame and must be as sent.
    has_varying_fields: bool,
    /// This confirms frames that fit `header_mask`.
    masked_compare: Option<MaskedCompare>,
    /// This many intact frames have been inspected in full since `header_mask` changed.
    frames_alike: u32,
}

enum Expectation<'a> {
    Value(Values),
    /// Each pair is the least and the most of a range.
    AnyOf(&'a [(u128, u128)]),
}

/// Returns the bytes of the `raw` headers that end a packet, if a checksum before them shows that they are content.
fn raw_payload(stream: &Stream) -> Vec<u8> {
    let layers = &stream.packet.layers;
    let header_count = layers.iter().rposition(|layer| !matches!(layer.header, Header::Raw(_))).map_or(0, |at| at + 1);
    let (headers, raw) = layers.split_at(header_count);
    if headers.iter().any(|layer| layer.place("checksum").is_some()) {
        raw.iter().flat_map(|layer| layer.blank()).collect()
    } else {
        Vec::new()
    }
}

impl<'a> Inspector<'a> {
    /// If the stream is a step of a flow, `opposite` is a step that the flow's other side sends.
    pub fn new(stream: &'a Stream, opposite: Option<&Stream>) -> Self {
        let signature_len = if stream.signed { signature::LEN } else { 0 };
        let overhead = if stream.is_empty_tcp() {
            // Whatever follows the headers of such a frame is padding.
            stream.sizes.max() as usize
        } else {
            stream.packet.header_len() + signature_len + FCS_LEN
        };
        let fields = stream.arrives.iter().flat_map(|arrives| &arrives.layers).flat_map(|layer| &layer.fields);
        let expected_values = fields.map(|field| match &field.value {
            Expected::Value(generator) => Expectation::Value(Values::new(generator)),
            Expected::AnyOf(ranges) => Expectation::AnyOf(ranges),
        });
        Self {
            stream,
            payload: PayloadSource::new(stream),
            overhead,
            signature_len,
            trailers: TrailerCheck::of(&stream.packet),
            raw_payload: raw_payload(stream),
            expected_headers: ExpectedHeaders::new(stream),
            expected_values: expected_values.collect(),
            tuples: AnsweredTuples::of(stream, opposite),
            saw_translation: false,
            was_off_hosts_link: false,
            macs: None,
            misaddressed: ReflectedResults::default(),
            shuffle: stream.shuffled_order(),
            header_mask: None,
            has_varying_fields: false,
            masked_compare: None,
            frames_alike: 0,
        }
    }

    #[inline(always)]
    pub fn inspect(&mut self, arrival: Arrival<'_>, identity: Identity) -> Condition {
        let has_no_trailer = identity.end == arrival.bytes.len();
        if has_no_trailer && self.quick_check().is_some_and(|is_intact| is_intact(arrival.bytes, identity.index)) {
            return Condition::Intact;
        }
        self.inspect_in_full(arrival, identity)
    }

    /// Inspects a frame that is not being counted. It may be one on its way out, so its addresses say nothing of the device.
    pub fn is_corrupted(&mut self, arrival: Arrival<'_>, identity: Identity) -> bool {
        let tuples = self.tuples.take();
        let macs = self.macs.take();
        let condition = self.inspect(arrival, identity);
        self.tuples = tuples;
        self.macs = macs;
        condition == Condition::Corrupted
    }

    /// Returns a quick test of a frame and its index, once there is one. The frames that it passes are intact, have no
    /// trailer, and all have one length. It says nothing about those that it does not pass.
    #[inline(always)]
    pub fn quick_check(&self) -> Option<impl Fn(&[u8], u64) -> bool> {
        let masked_compare = self.masked_compare.as_ref()?;
        let any_headers_will_do =
            self.stream.arrives.is_none() && self.tuples.is_none() && self.macs.is_none() && !self.has_varying_fields;
        let end_of_payload = |len: usize| {
            let whole = self.payload.bytes(0, self.stream.sizes.at(0) as usize - self.overhead);
            &whole[whole.len() - len..]
        };
        Some(
            #[inline(always)]
            move |frame: &[u8], index| {
                masked_compare.holds(frame, end_of_payload)
                    && (any_headers_will_do || self.has_right_headers(frame, index))
            },
        )
    }

    /// Checks what a masked compare cannot: the fields whose right values depend on the frame's index.
    #[inline(always)]
    fn has_right_headers(&self, frame: &[u8], index: u64) -> bool {
        self.judge_headers(frame, index) == Condition::Intact
            && self.is_answered(frame, index)
            && self.macs.as_ref().is_none_or(|macs| macs.include(frame, index))
            && self.header_mask.as_ref().is_some_and(|mask| mask.varies_as_sent(frame, index))
    }

    #[inline]
    fn payload_len(&self, index: u64) -> usize {
        let size = self.stream.sizes.at(index) as usize;
        let size = self.trailers.as_ref().map_or(size, |it| it.ending.payload_end(size - FCS_LEN) + FCS_LEN);
        size - self.overhead
    }

    #[inline(never)]
    fn inspect_in_full(&mut self, arrival: Arrival<'_>, identity: Identity) -> Condition {
        let Identity { index, mut end, is_damaged, .. } = identity;
        if self.stream.replay.is_some() {
            // The matcher has already compared a replayed frame with the one that was sent.
            return if is_damaged { Condition::Corrupted } else { Condition::Intact };
        }
        let frame = arrival.bytes;
        if let Some(trailers) = &self.trailers {
            if !self.stream.signed {
                end = trailers.unsigned_payload_end(frame, end, self.stream.sizes.at(index));
            }
            if end + trailers.ending.trailers_len() > frame.len() {
                return Condition::Corrupted;
            }
        }
        let payload_len = self.payload_len(index);
        let Some(head_len) = end.checked_sub(payload_len + self.signature_len) else { return Condition::Corrupted };
        let head = &frame[..head_len];
        let payload = head_len..head_len + payload_len;
        if !are_equal(&frame[payload.clone()], self.payload.bytes(index, payload_len)) {
            return Condition::Corrupted;
        }
        if !self.raw_payload.is_empty() && !head.ends_with(&self.raw_payload) {
            return Condition::Corrupted;
        }

        if !self.header_mask.as_ref().is_some_and(|mask| mask.fits(frame, index, head_len, end)) {
            self.header_mask = HeaderMask::new(&self.expected_headers, frame, index, head_len, end);
            self.has_varying_fields = self.header_mask.as_ref().is_some_and(|mask| !mask.varying.is_empty());
            self.masked_compare = None;
            self.frames_alike = 0;
        }
        let Some(mask) = &self.header_mask else { return Condition::Corrupted };

        if !mask.ipv4_headers.iter().all(|header| ipv4_checksum_holds(&head[header.clone()])) {
            return Condition::Corrupted;
        }
        let payload_sum = u64::from(self.payload.sum(index, payload_len));
        for transport in &mask.transports {
            // With several checksums, the kernel does not say which is unfinished, and the others depend on it.
            let is_unfinished = arrival.checksum_pending
                && transport.may_be_pending
                && (mask.transports.len() > 1 || transport.can_be_finished(frame, end));
            let is_zero = head[transport.checksum_at..][..2] == [0, 0];
            if is_unfinished || (is_zero && transport.may_be_zero) {
                continue;
            }
            if (is_zero && transport.forbids_zero)
                || self.transport_sum(frame, transport, head_len, end, payload_sum) != 0xffff
            {
                return Condition::Corrupted;
            }
        }

        if self.trailers.as_ref().is_some_and(|it| !it.holds(frame, head_len..end, mask.tuple.as_ref())) {
            return Condition::Corrupted;
        }

        // A frame in unknown headers may be an ICMP error that quotes the step.
        if self.macs.as_ref().is_some_and(|macs| !macs.include(frame, index))
            && !mask.is_wrapped
            && let Some(place) = &mask.tuple
        {
            let arrived = Endpoints::read(frame, place.addresses.clone(), place.ports);
            self.misaddressed.refuse(Refusal::Misaddressed(Misaddressed::Mac), place.ip(), arrived, None);
            return Condition::Corrupted;
        }

        if let (Some(macs), Some(place)) = (&self.macs, &mask.tuple)
            && !mask.is_wrapped
            && macs.must_read_tags(place.ip_start())
        {
            self.was_off_hosts_link |= macs.is_off_hosts_link(arrival, place.ip_start(), index);
            // A masked compare does not read the tags.
            self.frames_alike = 0;
        }

        self.frames_alike = self.frames_alike.saturating_add(1);
        if self.frames_alike == FRAMES_BEFORE_MASKED_COMPARE && end == frame.len() && !arrival.checksum_pending {
            self.masked_compare = self.masked_compare_for(frame, mask, payload);
        }
        if !self.is_answered(head, index) {
            self.saw_translation = true;
            self.tuples = None;
        }
        self.judge_headers(head, index)
    }

    /// Returns false for a step, which fits `header_mask`, whose tuple is not the one that the other side uses.
    #[inline]
    fn is_answered(&self, frame: &[u8], index: u64) -> bool {
        let Some(tuples) = &self.tuples else { return true };
        let Some(place) = self.header_mask.as_ref().and_then(|mask| mask.tuple.as_ref()) else { return true };
        tuples.include(frame, place, index, self.shuffle.at(index))
    }

    /// Leaves it to the caller to judge the tuple of each step.
    pub fn ignore_tuples(&mut self) {
        self.tuples = None;
    }

    /// Returns where the innermost addresses and ports lie in the last frame, which must not have been corrupted.
    #[inline]
    pub fn tuple_place(&self) -> Option<&TuplePlace> {
        self.header_mask.as_ref()?.tuple.as_ref()
    }

    /// Returns whether a step has arrived with a tuple that the other side does not use.
    pub fn saw_translation(&self) -> bool {
        self.saw_translation
    }

    /// Judges a frame that is not corrupted, and that fits `header_mask`.
    fn judge_headers(&self, frame: &[u8], index: u64) -> Condition {
        let Some(mask) = &self.header_mask else { return Condition::Corrupted };
        if self.stream.arrives.is_none() {
            return if mask.is_wrapped { Condition::Wrapped } else { Condition::Intact };
        }
        match &mask.named_fields {
            Some(named) if self.is_as_expected(frame, named, index) => Condition::Intact,
            _ => Condition::Altered,
        }
    }

    /// Makes the quick test for frames like this intact one, if they all have one size and one payload.
    #[cold]
    fn masked_compare_for(&self, frame: &[u8], mask: &HeaderMask, payload: Range<usize>) -> Option<MaskedCompare> {
        if self.stream.sizes.fixed().is_none()
            || !self.payload.is_constant()
            || mask.is_wrapped
            || self.trailers.is_some()
        {
            return None;
        }
        let mut fixed = mask.fixed_bits(frame.len());
        fixed[payload.start - self.raw_payload.len()..payload.start].fill(0xff);
        let mut sums: Vec<_> = mask.ipv4_headers.iter().map(|header| [header.clone(), 0..0, 0..0]).collect();
        for transport in &mask.transports {
            let checksum = transport.checksum_at..transport.checksum_at + 2;
            if transport.may_be_zero && frame[checksum.clone()] == [0, 0] {
                fixed[checksum].fill(0xff);
                continue;
            }
            let pseudo_header = transport.pseudo_header.as_ref();
            // UDP's length counts twice in its checksum, so it must not vary.
            if let Some(at) = pseudo_header.and_then(|it| it.length_field) {
                fixed[at..at + 2].fill(0xff);
            }
            let [first, second] = pseudo_header.map_or([0..0, 0..0], |it| it.addresses());
            sums.push([first, second, transport.start..payload.start]);
        }
        let never_zero = mask.transports.iter().filter(|it| it.forbids_zero).map(|it| it.checksum_at).collect();
        MaskedCompare::new(frame, MaskSpec { fixed, sums, never_zero, payload })
    }

    /// Returns the sum of all that a transport checksum covers, which is 0xffff if the checksum is right.
    ///
    /// The payload is known to be right and every signature has the same sum, so only the headers are read.
    #[inline]
    fn transport_sum(&self, frame: &[u8], transport: &Transport, head_len: usize, end: usize, payload_sum: u64) -> u16 {
        let start = transport.start;
        let total = if transport.trailer == 0 {
            let signature_sum = if self.signature_len == 0 { 0 } else { signature::SUM.into() };
            // A payload at an odd offset adds its sum with the two bytes swapped, which a shift by 8 does.
            let shift = 8 * ((head_len - start) % 2);
            u64::from(sum(&frame[start..head_len])) + (payload_sum << shift) + signature_sum
        } else {
            sum(&frame[start..end + transport.trailer]).into()
        };
        fold(total + transport.pseudo_header_sum(frame, end).unwrap_or(0))
    }

    /// Returns whether every field that `arrives` names has the value that it asks of the frame with this index.
    fn is_as_expected(&self, head: &[u8], named: &NamedFields, index: u64) -> bool {
        let shuffled = self.shuffle.at(index);
        let fields_hold = named.places.iter().zip(&self.expected_values).all(|(&(offset, width), expected)| {
            let actual = bits::read(head, offset, width);
            match expected {
                Expectation::Value(values) => values.at(index, shuffled) == actual,
                Expectation::AnyOf(ranges) => ranges.iter().any(|&(least, most)| (least..=most).contains(&actual)),
            }
        });
        let address = |start: usize| &head[start..start + Segments::ADDRESS_LEN];
        fields_hold
            && named.raw.iter().all(|(start, bytes)| head[*start..].starts_with(bytes))
            && named.active_segments.iter().all(|&(destination, segment)| address(destination) == address(segment))
    }

    /// Returns whether a frame that seems to be this stream's is only an ICMP error that quotes one.
    pub fn is_quoted_in(&self, frame: &[u8], identity: Identity) -> bool {
        // A replayed frame is known by all its bytes, and may be such an error itself.
        if self.stream.replay.is_some() {
            return false;
        }
        icmp_error::is_quote(self.stream, frame, self.payload_len(identity.index) + self.signature_len, identity.end)
    }

    /// Returns whether a frame has this stream's innermost known header, followed by as many bytes as the stream sends.
    pub fn resembles(&self, frame: &[u8]) -> bool {
        let known = self.stream.packet.placed().filter_map(|(start, layer)| Some((start, layer.protocol()?)));
        let Some((start_when_sent, protocol)) = known.last() else { return false };
        let sizes = self.stream.sizes.min() as usize..=self.stream.sizes.max() as usize;
        dissect::headers(frame).any(|found| {
            let size_when_sent = start_when_sent + (frame.len() - found.start) + FCS_LEN;
            found.protocol == protocol && sizes.contains(&size_when_sent)
        })
    }
}

#[inline]
fn ipv4_checksum_holds(header: &[u8]) -> bool {
    // The compiler unrolls the sum of a header with no options, because it knows the length.
    match header.as_array::<20>() {
        Some(usual) => sum(usual) == 0xffff,
        None => sum(header) == 0xffff,
    }
}

/// Compares two payloads of one length. Small ones are compared in line, because a call would cost more.
#[inline]
fn are_equal(a: &[u8], b: &[u8]) -> bool {
    if a.len() > 8 {
        return a == b;
    }
    let mut differing_bits = 0;
    for (a, b) in a.iter().zip(b) {
        differing_bits |= a ^ b;
    }
    differing_bits == 0
}
