//! What a `dut` does with frames that have a bad FCS, or are too short or too long.

use trafspec_wire::{MIN_FRAME, Protocol};

use crate::program::{Dut, ErroredFrames};
use crate::trial::Stream;

const TAG_BYTES: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// The frame has no error, and goes where its stream's `to` says.
    Sound,
    Dropped,
    /// The frame has an error that the device overlooks.
    ForwardedWithError,
}

/// The checks that the device makes of one stream's frames.
#[derive(Clone, Copy)]
pub struct ErrorFilter {
    device: ErroredFrames,
    bad_fcs: bool,
    largest: u32,
}

impl ErrorFilter {
    /// Returns `None` if every frame of the stream is sound.
    pub fn new(dut: &Dut, stream: &Stream) -> Option<Self> {
        // IEEE 802.1Q lets each tag add to the largest frame.
        let tags = stream.packet.outer_tags().filter(|layer| layer.protocol() == Some(Protocol::Vlan)).count() as u32;
        let limit = dut.max_frame + tags * TAG_BYTES;
        // The device sees the fragments of a stream that has `fragment`, and not their whole.
        let largest = if stream.largest_on_link() <= limit { u32::MAX } else { limit };
        let filter = Self { device: dut.errored_frames, bad_fcs: stream.bad_fcs, largest };
        filter.extremes(stream).iter().any(|&treatment| treatment != Treatment::Sound).then_some(filter)
    }

    /// Whether the device drops every frame of the stream, which then takes no room in any queue.
    pub(super) fn drops_all(dut: &Dut, stream: &Stream) -> bool {
        let Some(filter) = Self::new(dut, stream) else { return false };
        let usual_size = (MIN_FRAME as u32).clamp(stream.sizes.min(), stream.sizes.max());
        filter.extremes(stream) == [Treatment::Dropped; 2] && filter.treatment(usual_size) == Treatment::Dropped
    }

    /// What happens to the stream's smallest and largest frames.
    fn extremes(&self, stream: &Stream) -> [Treatment; 2] {
        [stream.sizes.min(), stream.sizes.max()].map(|size| self.treatment(size))
    }

    pub fn treatment(&self, size: u32) -> Treatment {
        // There is an entry for each error that the frame has, which says whether the device overlooks it.
        let errors = [
            self.bad_fcs.then_some(self.device.forwards_bad_fcs),
            (size < MIN_FRAME as u32).then_some(self.device.forwards_runts),
            if size > self.largest { self.device.forwards_oversize } else { None },
        ];
        if errors.contains(&Some(false)) {
            Treatment::Dropped
        } else if errors.contains(&Some(true)) {
            Treatment::ForwardedWithError
        } else {
            Treatment::Sound
        }
    }
}
