//! What the pass notices about one stream, beside the counts that the analyser keeps.

use std::ops::RangeInclusive;

use trafspec_ir::trial::Stream;
use trafspec_wire::{Protocol, bits};

use super::delays::DelayStats;
use super::frame::Frame;

pub(super) struct Observed {
    /// One entry for each of the stream's destinations.
    pub delays: Vec<DelayStats>,
    /// How many of its frames were in a receive capture of its own port, and were taken to be leaving.
    pub leaving: u64,
    /// It is sent to its own port, and frames that were counted as arrivals there may have been leaving.
    pub may_be_leaving: bool,
    /// A capture without Ethernet headers had one of its frames leaving the host.
    pub seen_outbound: bool,
    /// The source MACs of its frames. This is `None` for a replay, whose frames may have any.
    source_macs: Option<RangeInclusive<u128>>,
}

impl Observed {
    pub fn new(stream: &Stream) -> Self {
        Self {
            delays: vec![DelayStats::default(); stream.to.ports().len()],
            leaving: 0,
            may_be_leaving: false,
            seen_outbound: false,
            source_macs: source_macs(stream),
        }
    }

    /// Whether the frame may still have the source MAC that it was sent with. A router would have replaced it.
    pub fn may_have_own_source_mac(&self, frame: &Frame) -> bool {
        let Some(macs) = &self.source_macs else { return true };
        if frame.made_header || frame.bytes.len() < 12 {
            return true;
        }
        macs.contains(&bits::read(&frame.bytes, 48, 48))
    }
}

fn source_macs(stream: &Stream) -> Option<RangeInclusive<u128>> {
    let outer = stream.packet.layers.first()?;
    if stream.replay.is_some() || outer.protocol() != Some(Protocol::Eth) {
        return None;
    }
    let (least, most) = outer.get("src")?.bounds()?;
    Some(least..=most)
}
