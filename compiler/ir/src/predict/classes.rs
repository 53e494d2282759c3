//! Which of the device's queues a stream's frames join.

use crate::program::{Dut, Queue};
use crate::trial::{Dscps, Stream};
use crate::units::{BitRate, Time};

/// The queue of frame n.
pub struct Classifier(Choice);

enum Choice {
    Always(usize),
    /// The last queue is for frames with no class.
    ByDscp {
        dscps: Dscps,
        queues: Vec<usize>,
    },
}

impl Classifier {
    pub fn new(dut: &Dut, stream: &Stream) -> Self {
        Self(match queues_of(dut, stream)[..] {
            [only] => Choice::Always(only),
            _ => Choice::ByDscp {
                dscps: Dscps::new(stream),
                queues: (0..64).map(Some).chain([None]).map(|class| dut.queue_of(class)).collect(),
            },
        })
    }

    /// An index into `Dut::queues`.
    #[inline]
    pub fn queue(&self, index: u64) -> usize {
        match &self.0 {
            Choice::Always(queue) => *queue,
            Choice::ByDscp { dscps, queues } => queues[dscps.at(index).map_or(64, usize::from)],
        }
    }
}

/// Every queue that the stream may reach; at least one.
pub(super) fn queues_of(dut: &Dut, stream: &Stream) -> Vec<usize> {
    let mut queues: Vec<usize> = stream.classes().into_iter().map(|class| dut.queue_of(class)).collect();
    queues.sort_unstable();
    queues.dedup();
    queues
}

impl Queue {
    /// Its classes, as in `af11+af12` or `rest`.
    pub fn name(&self) -> String {
        let name = |code: &u8| {
            let named = trafspec_wire::DSCP_NAMES.iter().find(|(_, known)| known == code);
            named.map_or(code.to_string(), |(name, _)| (*name).to_owned())
        };
        self.classes.as_ref().map_or("rest".to_owned(), |codes| codes.iter().map(name).collect::<Vec<_>>().join("+"))
    }

    /// How long an empty token bucket takes to fill: 1ms, or the time of two frames if that is longer.
    pub fn policer_depth(limit: BitRate, largest_frame: u32) -> Time {
        Time::millis(1).max(limit.wire_time(largest_frame) * 2.into())
    }
}
