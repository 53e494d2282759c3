//! What the frames of a stream with `fragment` come to on the link.
//!
//! Everywhere else such a stream's frame is the whole packet, with the size that it would have in one piece.

use trafspec_wire::fragment::Fragmenter;
use trafspec_wire::{FCS_LEN, FRAME_OVERHEAD, Protocol};

use super::{Sizes, Stream};
use crate::program::{Ending, Generator, Pace, Packet, RateSpec, Side, Traffic, scramble};
use crate::source::{Problem, Spanned};
use crate::units::Exact;

/// A mean is exact over a round of sizes that is no longer than this, and is taken from a sample otherwise.
const SAMPLES: u64 = 1 << 14;

#[derive(Clone, Debug)]
pub struct Fragmentation {
    pub fragmenter: Fragmenter,
    ending: Ending,
    /// As the spec gave it.
    pub mtu: Spanned<u32>,
    /// The identification of its first packet, before the trial's tag moves it.
    pub(crate) first_id: u32,
    /// The fragments of a packet, on average.
    pub mean_fragments: Exact,
    /// The sizes of those fragments together.
    pub mean_bytes: Exact,
}

impl Fragmentation {
    /// Also numbers the IPv4 packets, unless the spec does, so that the fragments of two packets cannot mix.
    pub(super) fn new(traffic: &Traffic, packet: &mut Packet, sizes: &Sizes) -> Result<Option<Self>, Problem> {
        let Some(mtu) = traffic.fragment else { return Ok(None) };
        let number = 1 + packet.outer_tags().count();
        let ip_start = packet.layers[..number].iter().map(|layer| layer.size()).sum();
        let protocol = packet.layers[number].protocol().unwrap_or(Protocol::Ipv4);
        let fragmenter =
            Fragmenter::new(&chained_headers(packet), protocol, ip_start, mtu.value as usize).map_err(|least| {
                Problem::error(format!("a fragment of `{}` needs at least {least}B", traffic.name))
                    .at(mtu.span, "too small")
                    .help("it must hold the IP headers and 8B of data")
            })?;
        let first_id = traffic.name.bytes().fold(3, |seed, byte| scramble(seed ^ u64::from(byte))) as u32;
        let mut fragmentation = Self {
            fragmenter,
            ending: packet.ending(),
            mtu,
            first_id,
            mean_fragments: Exact::ONE,
            mean_bytes: Exact::ZERO,
        };
        let ip = &mut packet.layers[number];
        if protocol == Protocol::Ipv4 && ip.get("id").is_none() {
            ip.set("id", Generator::Masked { base: 0, mask: u16::MAX.into(), source: Box::new(fragmentation.ids()) });
        }
        let sample = sample_of(sizes);
        let mean = |of: &dyn Fn(u32) -> u32| {
            Exact::from(sample.iter().map(|&size| u64::from(of(size))).sum::<u64>()) / sample.len().into()
        };
        fragmentation.mean_fragments = mean(&|size| fragmentation.count(size));
        fragmentation.mean_bytes = mean(&|size| fragmentation.bytes(size));
        Ok(Some(fragmentation))
    }

    /// The identification of each packet.
    pub(crate) fn ids(&self) -> Generator {
        Generator::Sequence { start: self.first_id, step: 1, side: Side::Client }
    }

    /// Where the IP packet ends in a whole frame of this size.
    pub(crate) fn packet_end(&self, size: u32) -> usize {
        self.ending.packet_end(size as usize - FCS_LEN)
    }

    /// How many frames leave for a whole frame of this size.
    pub fn count(&self, size: u32) -> u32 {
        self.fragmenter.count(self.packet_end(size)) as u32
    }

    /// The size of one of those frames.
    pub fn size(&self, size: u32, number: u32) -> u32 {
        if self.count(size) == 1 {
            return size;
        }
        (self.fragmenter.len(self.packet_end(size), number as usize) + FCS_LEN) as u32
    }

    /// Their sizes together.
    pub fn bytes(&self, size: u32) -> u32 {
        let last = self.count(size) - 1;
        last * self.size(size, 0) + self.size(size, last)
    }

    /// The same, with their preambles and gaps.
    pub fn wire_bytes(&self, size: u32) -> u32 {
        self.bytes(size) + self.count(size) * FRAME_OVERHEAD as u32
    }

    pub(super) fn mean_wire_bytes(&self) -> Exact {
        self.mean_bytes + self.mean_fragments * FRAME_OVERHEAD.into()
    }
}

/// The packet's headers with the numbers by which each announces the next, which is all that a [`Fragmenter`] reads.
fn chained_headers(packet: &Packet) -> Vec<u8> {
    let mut bytes: Vec<u8> = packet.layers.iter().flat_map(|layer| layer.blank()).collect();
    for (number, (start, layer)) in packet.placed().enumerate() {
        let (Some(protocol), Some(place)) = (layer.protocol(), layer.place("next_header")) else { continue };
        let next = packet.layers.get(number + 1).and_then(|next| next.protocol());
        bytes[place.within(start) / 8] = protocol.selector_for(next) as u8;
    }
    bytes
}

/// Sizes that have the stream's proportions.
fn sample_of(sizes: &Sizes) -> Vec<u32> {
    if matches!(sizes.generator(), Generator::Random { .. }) {
        return (sizes.min()..=sizes.max()).collect();
    }
    let round = sizes.round();
    let count = round.min(SAMPLES);
    (0..count).map(|at| sizes.at((u128::from(at) * u128::from(round) / u128::from(count)) as u64)).collect()
}

impl Stream {
    /// The size of the largest frame that it puts on the link.
    pub fn largest_on_link(&self) -> u32 {
        let Some(fragmentation) = &self.fragmentation else { return self.sizes.max() };
        self.sizes.max().min(trafspec_wire::size_on_link(fragmentation.fragmenter.longest()) as u32)
    }

    /// Slows a pace that is a share of the port, so that the fragments take that share. Other rates count whole frames.
    pub(super) fn allow_for_fragments(&self, pace: Pace, written: Option<RateSpec>) -> Pace {
        match (pace, written, &self.fragmentation) {
            (Pace::Bits(rate), None | Some(RateSpec::Load(_) | RateSpec::Fill(_)), Some(fragmentation)) => {
                Pace::Bits(rate * ((self.sizes.mean() + FRAME_OVERHEAD.into()) / fragmentation.mean_wire_bytes()))
            }
            _ => pace,
        }
    }
}
