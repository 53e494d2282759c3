//! What a field holds in frame n of a stream, found without building the frame.

use std::collections::HashMap;
use std::sync::Arc;

use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::{FieldKind, Protocol, bits};

use crate::frames::FrameBuilder;
use crate::matching::{LayoutTest, may_be_skipped};
use crate::program::{FieldRef, Generator, Header, HeaderPattern, Layer, Pattern, Place};
use crate::trial::{Sizes, Stream, StreamId};
use crate::values::{Shuffle, Values};

/// Where the value of one field comes from.
#[derive(Debug)]
pub(super) enum Source {
    Constant(u128),
    Generated(Generator, Values),
    /// The field is a computed length: the frame's size less this many bytes.
    Length(Sizes, u32),
}

impl Source {
    /// Periodic generators read `shuffled`, which is `index` in a sequential stream.
    #[inline]
    pub fn at(&self, index: u64, shuffled: u64) -> u128 {
        match self {
            Self::Constant(value) => *value,
            Self::Generated(_, values) => values.at(index, shuffled),
            Self::Length(sizes, less) => (sizes.at(index) - less).into(),
        }
    }

    /// Returns the least and the greatest value.
    pub fn bounds(&self) -> (u128, u128) {
        match self {
            Self::Constant(value) => (*value, *value),
            Self::Generated(generator, _) => generator.bounds().unwrap_or_default(),
            Self::Length(sizes, less) => ((sizes.min() - less).into(), (sizes.max() - less).into()),
        }
    }

    /// Returns after how many of the stream's frames the values repeat, or `None` if they never do.
    pub fn period(&self, stream: &Stream) -> Option<u64> {
        match self {
            Self::Constant(_) => Some(1),
            Self::Generated(generator, _) => period_in(stream, generator),
            Self::Length(sizes, _) => sizes.generator().period(),
        }
    }
}

/// A shuffled stream takes its periodic generators in the same order in every round.
pub(super) fn period_in(stream: &Stream, generator: &Generator) -> Option<u64> {
    let period = generator.period()?;
    Some(if period == 1 { 1 } else { stream.shuffle.unwrap_or(period) })
}

/// The fields of `.each`, whose values in a frame are the key of its part.
#[derive(Clone, Debug)]
pub struct PartKeys {
    pub(super) fields: Vec<Arc<Source>>,
    pub(super) shuffle: Shuffle,
}

impl PartKeys {
    /// Returns the value of one of the fields in frame `index`.
    pub fn value(&self, field: usize, index: u64) -> u128 {
        self.fields[field].at(index, self.shuffle.at(index))
    }
}

/// Finds the fields of one stream. Its selections share what is found, since a list of values may be long.
pub struct SentFields<'a> {
    pub(super) stream: &'a Stream,
    /// This holds the fields that never vary. It is built when one is first asked for.
    first_frame: Option<Vec<u8>>,
    /// The key is a layer's position and the name of its field.
    known: HashMap<(usize, String), Arc<Source>>,
}

impl<'a> SentFields<'a> {
    pub fn new(stream: &'a Stream) -> Self {
        Self { stream, first_frame: None, known: HashMap::new() }
    }

    /// Returns the position of the layer that holds a field, if the stream has that header.
    pub(super) fn layer_of(&self, field: &FieldRef) -> Option<usize> {
        let layers = &self.stream.packet.layers;
        (0..layers.len()).filter(|&at| layers[at].header == field.header).nth(field.occurrence)
    }

    /// Returns the position of the layer that each header of a pattern stands for, if the stream has them in order.
    pub(super) fn layers_of(&self, pattern: &Pattern) -> Option<Vec<usize>> {
        let layers = &self.stream.packet.layers;
        let mut positions: Vec<usize> = Vec::new();
        for wanted in &pattern.headers {
            let is_wanted = |layer: &Layer| match (&layer.header, &wanted.header) {
                (Header::Raw(sent), Header::Raw(bytes)) => sent.starts_with(bytes),
                (sent, header) => sent == header,
            };
            let is_skipped = |layer: &Layer| positions.is_empty() || layer.protocol().is_some_and(may_be_skipped);
            let from = positions.last().map_or(0, |last| last + 1);
            let at = (from..layers.len()).find(|&at| is_wanted(&layers[at]) || !is_skipped(&layers[at]))?;
            if !is_wanted(&layers[at]) {
                return None;
            }
            positions.push(at);
        }
        Some(positions)
    }

    /// Returns whether a layer has the options and the number of segments that a pattern gives its header.
    pub(super) fn has_layout(&mut self, position: usize, pattern: &HeaderPattern) -> Result<bool, String> {
        let stream = self.stream;
        let Some((start, layer)) = stream.packet.placed().nth(position) else { return Ok(false) };
        let Some(protocol) = layer.protocol().filter(|_| !pattern.layout.is_empty()) else { return Ok(true) };
        let test = LayoutTest::new(protocol, &pattern.layout, pattern);
        let Some(expected) = test.compare(&layer.blank()) else { return Ok(false) };
        for (at, bytes) in expected {
            let place = Place { offset: 8 * at as i32, width: 8 * bytes.len() as u32, kind: FieldKind::Number };
            if self.overlaps_varying_field(start, place) {
                return Err(format!("an option of `{}` varies, so the pattern must give it by name", stream.name));
            }
            if !self.first_frame()[start + at..].starts_with(bytes) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns `None` if the header goes without this field, as GRE may without a key. The error says why the value
    /// cannot be known from the spec.
    pub(super) fn source(&mut self, position: usize, name: &str) -> Result<Option<Arc<Source>>, String> {
        let key = (position, name.to_owned());
        if let Some(source) = self.known.get(&key) {
            return Ok(Some(source.clone()));
        }
        let stream = self.stream;
        let Some((start, layer)) = stream.packet.placed().nth(position) else { return Ok(None) };
        let Some(place) = layer.place(name) else { return Ok(None) };
        let unknown = |why: &str| Err(format!("`{}.{name}` of `{}` {why}", layer.header.name(), stream.name));
        let precedes_snap = stream.packet.layers.get(position + 1).and_then(Layer::protocol) == Some(Protocol::Snap);
        if name == "type" && precedes_snap {
            return self.source(position + 1, "length");
        }
        let is_length = layer.header.length_field().is_some_and(|(length, _)| length == name);
        let source = match layer.get(name) {
            _ if position == 0 && name == "dst" && stream.next_hop.is_some() => {
                return unknown("is the gateway's MAC, which is not known before the trial");
            }
            Some(Generator::Sequence { .. }) => return unknown("is chosen anew in each trial"),
            Some(Generator::BadChecksum) | None if place.kind == FieldKind::Checksum => return unknown("is computed"),
            Some(generator) if generator.constant().is_none() => {
                Source::Generated(generator.clone(), Values::new(generator))
            }
            _ if self.overlaps_varying_field(start, place) => {
                return unknown("shares its bits with a field that varies");
            }
            None if is_length && stream.sizes.fixed().is_none() => {
                let less = stream.sizes.at(0) - self.read_first_frame(start, place) as u32;
                Source::Length(stream.sizes.clone(), less)
            }
            _ => Source::Constant(self.read_first_frame(start, place)),
        };
        Ok(Some(self.known.entry(key).or_insert(Arc::new(source)).clone()))
    }

    fn overlaps_varying_field(&self, start: usize, place: Place) -> bool {
        let bits_of = |start: usize, place: Place| place.within(start)..place.within(start) + place.width as usize;
        let own = bits_of(start, place);
        self.stream.packet.placed().any(|(start, layer)| {
            let varying = layer.fields.iter().filter(|field| field.value.period() != Some(1));
            let mut others = varying.filter_map(|field| Some(bits_of(start, layer.place(&field.name)?)));
            others.any(|other| other.start < own.end && own.start < other.end)
        })
    }

    fn read_first_frame(&mut self, start: usize, place: Place) -> u128 {
        bits::read(self.first_frame(), place.within(start), place.width)
    }

    fn first_frame(&mut self) -> &[u8] {
        let build = || FrameBuilder::new(StreamId(0), self.stream).frame(0, Stamp::new(TrialTag::default(), 0));
        self.first_frame.get_or_insert_with(build)
    }
}
