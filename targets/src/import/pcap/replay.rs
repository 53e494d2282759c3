//! Chooses the frames that no stream gives well, for a `replay` of the capture itself.
//!
//! A replay leaves out the streams' frames by `skip` patterns. So a stream stays only if its pattern matches no frame of
//! the replay's, and a conversation is never torn between the two.

use std::cmp::Reverse;

use trafspec_ir::matching::PatternMatcher;
use trafspec_ir::program::{FieldPattern, Header, HeaderPattern, LayoutArguments, Pattern};
use trafspec_wire::Protocol;

use super::check::Fidelity;
use super::flow::Flow;
use super::frame::Frame;
use super::stream::Stream;
use super::timing::Grade;
use super::{MANY, Side};

/// Every frame of the file is matched against the pattern of each.
const MOST_SKIPPED: usize = 64;

pub(super) struct Replay<'a> {
    pub file: &'a str,
    pub skip: Vec<Pattern>,
    pub from: Side,
    pub to: Side,
    pub is_split: bool,
    /// This is the time of its first frame.
    pub start: f64,
    /// This is its mean rate in bits a second.
    pub load: f64,
}

/// Returns whether a stream is a fair account of its frames: it has their bytes, or they are plainly a generator's.
pub(super) fn is_good(stream: &Stream, fidelity: Fidelity) -> bool {
    let has_bytes = fidelity.same == stream.frames.len();
    let grade = stream.timing.grade;
    if stream.key.signed.is_some() {
        true
    } else if stream.count >= MANY {
        has_bytes || (grade == Grade::Regular && !stream.is_conversation())
    } else {
        has_bytes && grade != Grade::Irregular
    }
}

/// Returns a pattern that all the stream's frames match, and few others. `is_reversed` makes it that of the answers.
fn pattern_of(stream: &Stream, is_reversed: bool) -> Pattern {
    let mut headers = stream.packet().0;
    headers.retain(|header| header.protocol.is_some_and(|protocol| !protocol.is_ipv6_extension()));
    let has_ip = headers.iter().any(|header| header.protocol.is_some_and(|protocol| protocol.is_ip()));
    let mut patterns = Vec::new();
    for (number, header) in headers.iter().enumerate() {
        let Some(protocol) = header.protocol else { continue };
        let is_last = number + 1 == headers.len();
        let mut fields = Vec::new();
        for (field, value) in &header.fields {
            let name = match field.name {
                "src" | "dst" if number == 0 && has_ip => continue,
                "src" if is_reversed => "dst",
                "dst" if is_reversed => "src",
                "src" | "dst" | "label" | "vni" | "teid" => field.name,
                "id" if protocol == Protocol::Vlan => field.name,
                name if is_last && protocol.selector() == Some(name) => name,
                _ => continue,
            };
            fields.extend(value.constant().map(|it| FieldPattern { name: name.to_owned(), any_of: vec![(it, it)] }));
        }
        patterns.push(HeaderPattern { header: Header::Standard(protocol), fields, layout: LayoutArguments::default() });
    }
    Pattern { headers: patterns }
}

/// Returns those of the `good` streams that can be told from all the frames that are replayed, in their order.
pub(super) fn separable<'a>(good: &[&'a Stream], flows: &[Flow], sample: &[(Side, &Frame)]) -> Vec<&'a Stream> {
    let mut largest = good.to_vec();
    largest.sort_by_key(|stream| Reverse(stream.count));
    largest.truncate(MOST_SKIPPED);
    let mut replayed: Vec<usize> = rest(&largest, flows, sample.len()).collect();
    let matchers = |stream: &Stream| {
        // A few frames that get answers are a part of that conversation.
        let directions = if stream.count < MANY { &[false, true][..] } else { &[false] };
        directions.iter().map(|&is_reversed| PatternMatcher::new(&pattern_of(stream, is_reversed))).collect::<Vec<_>>()
    };
    let mut kept: Vec<_> = largest.into_iter().map(|stream| (stream, matchers(stream))).collect();
    while let Some(number) = replayed.pop() {
        kept.retain(|(stream, matchers)| {
            let is_entangled = matchers.iter().any(|matcher| matcher.matches(&sample[number].1.head));
            if is_entangled {
                replayed.extend(&stream.numbers);
            }
            !is_entangled
        });
    }
    good.iter().copied().filter(|&stream| kept.iter().any(|&(it, _)| std::ptr::eq(it, stream))).collect()
}

/// Returns the places in the sample of the frames that these streams and flows do not send.
fn rest(streams: &[&Stream], flows: &[Flow], sampled: usize) -> impl Iterator<Item = usize> + use<> {
    let mut is_sent = vec![false; sampled];
    let sent = streams.iter().map(|stream| &stream.numbers).chain(flows.iter().map(|flow| &flow.numbers));
    for &number in sent.flatten() {
        is_sent[number] = true;
    }
    (0..sampled).filter(move |&number| !is_sent[number])
}

impl<'a> Replay<'a> {
    /// Returns the replay of all that these streams and flows do not send.
    ///
    /// `first_beyond` is the side and the time of the first such frame after the sample, if there is one.
    pub fn of_rest(
        file: &'a str,
        streams: &[&Stream],
        flows: &[Flow],
        sample: &[(Side, &Frame)],
        first_beyond: Option<(Side, f64)>,
    ) -> Option<Self> {
        let frames: Vec<(Side, &Frame)> = rest(streams, flows, sample.len()).map(|number| sample[number]).collect();
        let (from, start) = frames.first().map(|&(side, frame)| (side, frame.time)).or(first_beyond)?;
        let others = frames.iter().map(|&(side, _)| side).filter(|&side| side != from);
        let other = others.min_by_key(|side| side.interface != from.interface);
        let span = frames.iter().map(|(_, frame)| frame.time - start).fold(0.0, f64::max);
        let bits: f64 = frames.iter().map(|(_, frame)| frame.wire_bits()).sum();
        let sides_of_flows = flows.iter().flat_map(|flow| [&flow.client, &flow.server]);
        let mut skip = Vec::new();
        for pattern in streams.iter().copied().chain(sides_of_flows).map(|stream| pattern_of(stream, false)) {
            if !skip.contains(&pattern) {
                skip.push(pattern);
            }
        }
        Some(Self {
            file,
            skip,
            from,
            to: other.unwrap_or(Side { far: !from.far, ..from }),
            is_split: other.is_some(),
            start,
            load: if span > 0.0 { bits * 1e9 / span } else { 0.0 },
        })
    }
}
