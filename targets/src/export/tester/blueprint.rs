//! A stream as testers think of it: a first frame, the fields that vary, and the checksums that must follow them.

use std::ops::Range;

use trafspec_ir::frames::FrameBuilder;
use trafspec_ir::program::Generator;
use trafspec_ir::source::Span;
use trafspec_ir::trial::{Stream, StreamId};
use trafspec_ir::values::Values;
use trafspec_wire::coverage::Coverage;
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::{Protocol, bits};

pub(crate) struct Blueprint<'a> {
    pub stream: &'a Stream,
    builder: FrameBuilder,
    /// In wire order.
    pub variations: Vec<Variation<'a>>,
    /// Outermost first.
    pub checksums: Vec<ChecksumPlace>,
}

pub(crate) struct Variation<'a> {
    /// An index into the packet's layers.
    pub layer: usize,
    pub name: &'a str,
    /// Of the whole field, in bits from the start of the frame.
    pub offset: usize,
    pub width: u32,
    /// Sequence numbers and the MACs of groups are plain counters here wherever they can be.
    pub generator: Generator,
    pub span: Span,
}

pub(crate) struct ChecksumPlace {
    pub layer: usize,
    pub protocol: Protocol,
    /// The byte at which its header starts.
    pub start: usize,
    pub mode: ChecksumMode,
    /// Whether a field, the size or the payload changes it from frame to frame.
    pub varies: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChecksumMode {
    Right,
    Bad,
    /// The spec gives its value.
    Set,
}

impl<'a> Blueprint<'a> {
    pub fn new(stream: &'a Stream) -> Self {
        let mut variations = Vec::new();
        for (number, (start, layer)) in stream.packet.placed().enumerate() {
            for field in layer.fields.iter().filter(|field| field.value != Generator::BadChecksum) {
                let (generator, place) = (simplified(&field.value, stream), layer.place(&field.name));
                if let (None, Some(place)) = (generator.constant(), place) {
                    let (name, offset, span) = (field.name.as_str(), place.within(start), field.span);
                    variations.push(Variation { layer: number, name, offset, width: place.width, generator, span });
                }
            }
        }
        variations.sort_by_key(|variation| variation.offset);
        let builder = FrameBuilder::new(StreamId(0), &Stream { signed: false, ..stream.clone() });
        let first = builder.frame(0, Stamp::new(TrialTag::default(), 0));
        let checksums = stream.packet.checksums(&first).into_iter();
        let checksums =
            checksums.filter_map(|(layer, covered)| checksum(stream, layer, &covered, &variations)).collect();
        Self { stream, builder, variations, checksums }
    }

    /// Without the FCS, and with payload where the signature would be.
    pub fn frame(&self, index: u64) -> Vec<u8> {
        self.builder.frame(index, Stamp::new(TrialTag::default(), 0))
    }

    /// A field's values in the order sent, shuffled or random as they may be, until they repeat or the stream ends.
    /// `None` if they are more than `most`.
    pub fn listed(&self, variation: &Variation<'_>, most: u64) -> Option<Vec<u128>> {
        let generator = &self.stream.packet.layers[variation.layer].field(variation.name)?.value;
        let period = generator.period().map_or(u64::MAX, |period| self.stream.shuffle.unwrap_or(period));
        let (values, shuffle) = (Values::new(generator), self.stream.shuffled_order());
        let value = |index| values.at(index, shuffle.at(index));
        Some(period.min(self.stream.count)).filter(|&count| count <= most).map(|count| (0..count).map(value).collect())
    }

    /// Whether `order = shuffled` moves this field. Random values and sequence numbers keep their order.
    pub fn is_shuffled(&self, variation: &Variation<'_>) -> bool {
        let written = self.stream.packet.layers[variation.layer].get(variation.name);
        self.stream.shuffle.is_some() && written.is_some_and(|generator| generator.period().is_some())
    }
}

impl Variation<'_> {
    /// The bits of the frame that really change: the field's low ones.
    pub fn changing(&self) -> Range<usize> {
        let (least, most) = self.generator.bounds().unwrap_or((0, bits::max_value(self.width)));
        let end = self.offset + self.width as usize;
        end - (128 - (least ^ most).leading_zeros()) as usize..end
    }
}

fn simplified(generator: &Generator, stream: &Stream) -> Generator {
    let plain = match generator {
        &Generator::Sequence { start, step, .. } => {
            let (down, step) = ((step as i32) < 0, (step as i32).unsigned_abs().into());
            let counter = Generator::Counter { start: start.into(), step, count: stream.count, every: 1, down };
            counter.bounds().is_some_and(|(_, most)| most <= u32::MAX.into()).then_some(counter)
        }
        Generator::Masked { base, mask, source } => match **source {
            Generator::Counter { start, step, count, every, down } => {
                let within = source.bounds().is_some_and(|(least, most)| least & !mask == most & !mask);
                within.then_some(Generator::Counter { start: base | start & mask, step, count, every, down })
            }
            Generator::Cycle { ref values, every } => {
                Some(Generator::Cycle { values: values.iter().map(|value| base | value & mask).collect(), every })
            }
            _ => None,
        },
        _ => None,
    };
    plain.unwrap_or_else(|| generator.clone())
}

fn checksum(stream: &Stream, layer: usize, coverage: &Coverage, all: &[Variation<'_>]) -> Option<ChecksumPlace> {
    let header = &stream.packet.layers[layer];
    let protocol = header.protocol()?;
    let mode = match header.get("checksum") {
        None => ChecksumMode::Right,
        Some(Generator::BadChecksum) => ChecksumMode::Bad,
        Some(_) => ChecksumMode::Set,
    };
    let covers = |variation: &Variation<'_>| coverage.includes(variation.offset / 8);
    let random_payload = coverage.covers_payload() && stream.payload == trafspec_ir::program::Payload::Random;
    let varies =
        mode != ChecksumMode::Set && (stream.sizes.fixed().is_none() || random_payload || all.iter().any(covers));
    Some(ChecksumPlace { layer, protocol, start: coverage.bytes.start, mode, varies })
}
