//! A rate in the unit in which it was written, and the time that it gives each frame.

use trafspec_wire::FRAME_OVERHEAD;

use crate::units::{BitRate, Exact, FrameRate, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    Frames(FrameRate),
    Bits(BitRate),
    L2Bits(BitRate),
    /// The slots of a `burst_gap` among frames of several sizes, which no single rate gives.
    Slots {
        per_frame: Time,
        per_byte: Time,
    },
}

impl Pace {
    /// A frame's slot is the first time, plus the second for each of its bytes.
    pub(crate) fn slot(self) -> (Time, Time) {
        match self {
            Self::Frames(rate) => (Time(Exact::ONE / rate.0), Time::ZERO),
            Self::Bits(rate) => (rate.byte_time() * FRAME_OVERHEAD.into(), rate.byte_time()),
            Self::L2Bits(rate) => (Time::ZERO, rate.byte_time()),
            Self::Slots { per_frame, per_byte } => (per_frame, per_byte),
        }
    }

    /// The slots of so many frames, which have so many bytes in all.
    pub fn time_of(self, frames: u64, bytes: u64) -> Time {
        let (frame, byte) = self.slot();
        frame * frames.into() + byte * bytes.into()
    }

    pub fn frame_rate(self, mean_size: Exact) -> FrameRate {
        let (frame, byte) = self.slot();
        FrameRate(Exact::ONE / (frame + byte * mean_size).0)
    }
}
