//! The longest outage among the streams, flows and copies that a subject covers.

use std::collections::HashMap;

use trafspec_ir::program::{Destination, PortId, TrafficId};
use trafspec_ir::units::{Exact, Time};

use crate::results::StreamResults;
use crate::results::timeline::FEWEST_FRAMES_OF_OUTAGE;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Outage {
    pub length: Time,
    /// Whether some stream or flow was still being lost when it ended.
    pub is_unfinished: bool,
}

/// The frames of one stream, or of all steps of one flow, that were sent to one port.
#[derive(Default)]
struct Delivery {
    due: u64,
    lost: u64,
    /// For a flow, this is how long one step was sent for.
    window: Time,
    missing_at_end: f64,
}

impl Outage {
    /// Takes the worst, since a mean would let the streams that stayed up hide one that did not.
    pub fn worst(streams: &[&StreamResults], port: Option<PortId>, dscp: Option<u8>) -> Self {
        let mut outage = Self::default();
        let mut deliveries: HashMap<(TrafficId, Option<PortId>), Delivery> = HashMap::new();
        for stream in streams {
            let copies = match &stream.to {
                Destination::Each(ports) if port.is_none() && ports.len() > 1 => {
                    ports.iter().copied().map(Some).collect()
                }
                _ => vec![port],
            };
            for copy_to in copies {
                let delivery = deliveries.entry((stream.traffic, copy_to)).or_default();
                let lost_before = delivery.lost;
                delivery.add(stream, copy_to, dscp);
                if delivery.lost > lost_before {
                    delivery.missing_at_end += stream.frames_missing_at_end();
                    outage.is_unfinished |= stream.is_still_losing();
                }
            }
        }
        for delivery in deliveries.values().filter(|delivery| delivery.lost > 0) {
            // At a steady rate, losing a tenth of the frames means being down for a tenth of the time.
            let loss = Exact::from(delivery.lost) / Exact::from(delivery.due);
            outage.length = outage.length.max(Time(delivery.window.0 * loss));
            outage.is_unfinished |= delivery.missing_at_end >= FEWEST_FRAMES_OF_OUTAGE;
        }
        outage
    }
}

impl Delivery {
    fn add(&mut self, stream: &StreamResults, port: Option<PortId>, dscp: Option<u8>) {
        self.window = self.window.max(stream.window);
        for class in stream.classes.iter().filter(|class| dscp.is_none() || class.dscp == dscp) {
            let arrivals = class.arrivals.iter().filter(|(arrived_on, _)| port.is_none_or(|port| port == *arrived_on));
            let received: u64 = arrivals.map(|(_, tally)| tally.received()).sum();
            self.due += class.frames;
            self.lost += class.frames.saturating_sub(received);
        }
    }
}
