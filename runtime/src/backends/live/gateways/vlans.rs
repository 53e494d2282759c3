//! The VLANs that a stream sends on.

use std::collections::BTreeMap;
use std::fmt;

use trafspec_ir::frames::{FrameBuilder, SLACK};
use trafspec_ir::program::Generator;
use trafspec_ir::trial::{Stream, StreamId};
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::{MAX_FRAME, Protocol};

use crate::backends::neighbour::split;

const ID_BITS: u32 = 12;
const ID_MASK: u16 = (1 << ID_BITS) - 1;
/// The most frames of one stream that are looked at. It is enough for `random` to draw every id.
const MOST_FRAMES: u64 = 1 << 18;
/// The most VLANs of one stream on which its gateway is asked.
const MOST_VLANS: usize = 1 << 14;

/// The ids of a frame's tags, which name its link. The default is untagged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Vlan(u128);

impl Vlan {
    /// A device may answer with another priority or type of tag, so those are left out. So is a tag with id 0, which
    /// only carries a priority.
    pub fn of_tags(tags: &[u8]) -> Self {
        let ids = tags.chunks_exact(4).map(|tag| u16::from_be_bytes([tag[2], tag[3]]) & ID_MASK);
        Self(ids.filter(|&id| id != 0).fold(0, |outer, id| outer << ID_BITS | u128::from(id)))
    }
}

impl fmt::Display for Vlan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outer = Self(self.0 >> ID_BITS);
        let id = self.0 & u128::from(ID_MASK);
        match (outer.0, id) {
            (0, 0) => write!(out, "the untagged VLAN"),
            (0, _) => write!(out, "VLAN {id}"),
            _ => write!(out, "{outer}.{id}"),
        }
    }
}

pub(super) struct StreamVlans {
    /// For each VLAN, the tags of the first frame that is sent on it.
    pub tags: BTreeMap<Vlan, Vec<u8>>,
    /// False if the stream may use more VLANs than these.
    pub is_complete: bool,
}

impl StreamVlans {
    pub fn of(id: StreamId, stream: &Stream) -> Self {
        let Some(search) = Search::of(stream) else {
            return Self { tags: BTreeMap::from([(Vlan::default(), Vec::new())]), is_complete: true };
        };
        let builder = FrameBuilder::new(id, stream);
        let mut frame = vec![0; MAX_FRAME.max(stream.sizes.max() as usize) + SLACK];
        let mut tags = BTreeMap::new();
        let samples = search.frames.div_ceil(search.step);
        for index in (0..samples.min(MOST_FRAMES)).map(|sample| sample * search.step) {
            let length = builder.len(index);
            builder.write(index, length, Stamp::new(TrialTag::default(), 0), &mut frame);
            let found = split(&frame[..length]).map_or(&[][..], |(found, ..)| found);
            tags.entry(Vlan::of_tags(found)).or_insert_with(|| found.to_vec());
            if tags.len() as u128 == search.most_vlans {
                return Self { tags, is_complete: true };
            }
            if tags.len() == MOST_VLANS {
                return Self { tags, is_complete: false };
            }
        }
        Self { tags, is_complete: samples <= MOST_FRAMES }
    }
}

/// Which frames show all of a stream's VLANs: every `step`th of the first `frames`.
struct Search {
    frames: u64,
    step: u64,
    /// The search may end once it has found this many.
    most_vlans: u128,
}

impl Search {
    /// `None` for a stream without tags.
    fn of(stream: &Stream) -> Option<Self> {
        if stream.replay.is_some() {
            // The first frames are not enough to go by, since a rewrite may change the tags in each loop.
            return Some(Self { frames: stream.count, step: 1, most_vlans: u128::MAX });
        }
        let mut tags = stream.packet.outer_tags().filter(|layer| layer.protocol() == Some(Protocol::Vlan)).peekable();
        tags.peek()?;
        let varying: Vec<&Generator> =
            tags.filter_map(|tag| tag.get("id")).filter(|id| id.constant().is_none()).collect();

        let ranges = varying.iter().map(|id| id.bounds().map_or(u128::MAX, |(least, most)| most - least + 1));
        let most_vlans = ranges.fold(1, u128::saturating_mul);
        if stream.shuffle.is_some() {
            return Some(Self { frames: stream.count, step: 1, most_vlans });
        }
        // The product of the periods is a multiple of the period of all the tags together.
        let mut periods: Vec<u64> = varying.iter().map(|id| id.period().unwrap_or(u64::MAX)).collect();
        periods.dedup();
        let frames = periods.into_iter().fold(1, u64::saturating_mul).min(stream.count);
        let shortest_run = varying.iter().map(|id| run_length(id)).min().unwrap_or(1);
        let changes_only_between_runs = varying.iter().all(|id| run_length(id).is_multiple_of(shortest_run));
        Some(Self { frames, step: if changes_only_between_runs { shortest_run } else { 1 }, most_vlans })
    }
}

/// How many frames in a row have the same value.
fn run_length(generator: &Generator) -> u64 {
    match generator {
        Generator::Counter { every, .. } | Generator::Cycle { every, .. } => *every,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use trafspec_compiler::{Input, compile};
    use trafspec_ir::trial::Trial;

    use super::*;

    fn vlans(tags: &str) -> StreamVlans {
        let text = format!(
            "port a {{ speed = 1Gbps }}
             stream s {{ from = a, to = none, packet = eth() / {tags} / ipv4() / udp(), rate = 1Mpps }}
             test t {{ send s for 100s }}"
        );
        let input = Input { name: "spec", text: &text, sets: &[], load: &|_| Ok(String::new()), real_path: |_| None };
        let program = compile(&input).program.unwrap();
        let trial = Trial::new(&program, &program.ports, program.tests[0].trials().next().unwrap().1).unwrap();
        StreamVlans::of(StreamId(0), &trial.streams[0])
    }

    fn names(tags: &str) -> Vec<String> {
        let found = vlans(tags);
        assert!(found.is_complete, "{tags}");
        found.tags.keys().map(Vlan::to_string).collect()
    }

    #[test]
    fn every_vlan_of_a_stream_is_found() {
        assert_eq!(names("vlan(id = 0, pcp = 5)"), ["the untagged VLAN"]);
        assert_eq!(names("vlan(id = 9, pcp = inc(0, count = 8))"), ["VLAN 9"]);
        assert_eq!(names("vlan(id = cycle([10, 20], every = 5000000))"), ["VLAN 10", "VLAN 20"]);
        assert_eq!(names("vlan(id = 7, tpid = 0x88a8) / vlan(id = inc(1, count = 2))"), ["VLAN 7.1", "VLAN 7.2"]);
        assert_eq!(names("vlan(id = random(1, 4094))").len(), 4094);
        assert_eq!(names("vlan(id = inc(1, count = 4000)) / vlan(id = inc(1, count = 4000))").len(), 4000);
    }

    #[test]
    fn a_search_for_too_many_vlans_ends_and_says_so() {
        let found = vlans("vlan(id = random(1, 4094)) / vlan(id = random(1, 4094))");
        assert_eq!((found.tags.len(), found.is_complete), (MOST_VLANS, false));
    }
}
