//! The outer DSCP of each frame, which is its class. A frame with no IP header has none.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Stream;
use crate::{Generator, Reel, Shuffle, Values};

/// The class of frame n.
pub enum Dscps {
    Always(Option<u8>),
    Generated(Values, Shuffle),
    Replayed(Arc<Reel>),
}

impl Dscps {
    pub fn new(stream: &Stream) -> Self {
        match (&stream.classes()[..], &stream.replay, stream.dscp()) {
            ([_, _, ..], Some(reel), _) => Self::Replayed(reel.clone()),
            ([_, _, ..], _, Some(dscp)) => Self::Generated(Values::new(dscp), Shuffle::of(stream)),
            (classes, ..) => Self::Always(classes[0]),
        }
    }

    #[inline]
    pub fn at(&self, index: u64) -> Option<u8> {
        match self {
            Self::Always(class) => *class,
            Self::Generated(dscp, shuffle) => Some(dscp.at(index, shuffle.at(index)) as u8),
            Self::Replayed(reel) => reel.dscp(index),
        }
    }
}

pub(crate) fn classes_of(dscp: &Generator) -> Vec<Option<u8>> {
    let codes: BTreeSet<u128> = match dscp {
        Generator::Cycle { values, .. } | Generator::Mix { values, .. } => values.iter().copied().collect(),
        _ => {
            let (least, most) = dscp.bounds().unwrap_or_default();
            let step = if let Generator::Counter { step, .. } = dscp { (*step).clamp(1, 64) as usize } else { 1 };
            (least..=most).step_by(step).collect()
        }
    };
    codes.into_iter().map(|code| Some(code as u8)).collect()
}

impl Stream {
    /// Every class that a frame may have, in rising order; at least one.
    pub fn classes(&self) -> Vec<Option<u8>> {
        self.replay.as_ref().map_or_else(|| self.dscp().map_or(vec![None], classes_of), |reel| reel.classes())
    }
}
