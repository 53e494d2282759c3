//! The outer DSCP of each frame, which is its class. A frame with no IP header has none.

use std::sync::Arc;

use super::Stream;
use crate::replay::Playback;
use crate::values::{Shuffle, Values, classes_of};

/// The class of frame n.
pub enum Dscps {
    Always(Option<u8>),
    Generated(Values, Shuffle),
    Replayed(Arc<Playback>),
}

impl Dscps {
    pub fn new(stream: &Stream) -> Self {
        match (&stream.classes()[..], &stream.replay, stream.dscp()) {
            ([_, _, ..], Some(playback), _) => Self::Replayed(playback.clone()),
            ([_, _, ..], _, Some(dscp)) => Self::Generated(Values::new(dscp), stream.shuffled_order()),
            (classes, ..) => Self::Always(classes[0]),
        }
    }

    #[inline]
    pub fn at(&self, index: u64) -> Option<u8> {
        match self {
            Self::Always(class) => *class,
            Self::Generated(dscp, shuffle) => Some(dscp.at(index, shuffle.at(index)) as u8),
            Self::Replayed(playback) => playback.dscp(index),
        }
    }
}

impl Stream {
    /// Every class that a frame may have, in rising order; at least one.
    pub fn classes(&self) -> Vec<Option<u8>> {
        self.replay.as_ref().map_or_else(|| self.dscp().map_or(vec![None], classes_of), |playback| playback.classes())
    }
}
