//! Which of the device's queues a stream's frames join.

use crate::{BitRate, Dut, Generator, Queue, Shuffle, Stream, Time, Values};

/// The queue of frame n.
pub struct Classifier(Choice);

enum Choice {
    Always(usize),
    ByDscp { dscp: Values, shuffle: Option<Shuffle>, queues: Vec<usize> },
}

impl Classifier {
    pub fn new(dut: &Dut, stream: &Stream) -> Self {
        Self(match (&queues_of(dut, stream)[..], stream.dscp()) {
            ([_, _, ..], Some(dscp)) => Choice::ByDscp {
                dscp: Values::new(dscp),
                shuffle: stream.shuffle.map(Shuffle::new),
                queues: (0..64).map(|code| dut.queue_of(Some(code))).collect(),
            },
            (queues, _) => Choice::Always(queues[0]),
        })
    }

    /// An index into `Dut::queues`.
    #[inline]
    pub fn queue(&self, index: u64) -> usize {
        match &self.0 {
            Choice::Always(queue) => *queue,
            Choice::ByDscp { dscp, shuffle, queues } => {
                queues[dscp.at(index, shuffle.map_or(index, |shuffle| shuffle.at(index))) as usize]
            }
        }
    }
}

/// Every queue that the stream may reach; at least one.
pub(super) fn queues_of(dut: &Dut, stream: &Stream) -> Vec<usize> {
    let codes = match stream.dscp() {
        None => return vec![dut.queue_of(None)],
        Some(Generator::Cycle { values, .. } | Generator::Mix { values, .. }) => values.clone(),
        Some(dscp) => {
            let (least, most) = dscp.bounds().unwrap_or_default();
            let step = if let Generator::Counter { step, .. } = dscp { (*step).clamp(1, 64) as usize } else { 1 };
            (least..=most).step_by(step).collect()
        }
    };
    let mut queues: Vec<usize> = codes.into_iter().map(|code| dut.queue_of(Some(code as u8))).collect();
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
