//! The longest outage among the streams, flows and copies that a subject covers.

use std::collections::HashMap;

use trafspec_ir::program::{Destination, PortId, Side, TrafficId};
use trafspec_ir::trial::Peak;
use trafspec_ir::units::{Exact, Nanos, Time};

use crate::results::StreamResults;
use crate::results::timeline::FEWEST_FRAMES_OF_OUTAGE;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Outage {
    pub length: Time,
    /// Whether some stream or flow was still being lost when it ended.
    pub is_unfinished: bool,
    /// The time for which a flow sent nothing, between steps that both lost frames.
    pub pauses: Time,
}

/// The frames of one stream, or of one step of a flow, that were sent to one port.
struct Delivery<'a> {
    stream: &'a StreamResults,
    due: u64,
    lost: u64,
}

impl Outage {
    /// Takes the worst, since a mean would let the streams that stayed up hide one that did not.
    pub fn worst(streams: &[&StreamResults], port: Option<PortId>, dscp: Option<u8>) -> Self {
        let mut by_traffic: HashMap<(TrafficId, Option<PortId>), Vec<Delivery<'_>>> = HashMap::new();
        for stream in streams {
            let copies = match &stream.to {
                Destination::Each(ports) if port.is_none() && ports.len() > 1 => {
                    ports.iter().copied().map(Some).collect()
                }
                _ => vec![port],
            };
            for copy_to in copies {
                by_traffic.entry((stream.traffic, copy_to)).or_default().push(Delivery::new(stream, copy_to, dscp));
            }
        }
        let mut outage = Self::default();
        for steps in by_traffic.values_mut().filter(|steps| steps.iter().any(|step| step.lost > 0)) {
            steps.sort_by_key(Delivery::end);
            outage.length = outage.length.max(at_peak_rate(steps)).max(enough_for_each_step(steps));
            outage.is_unfinished |= is_unfinished(steps);
            outage.pauses = outage.pauses.max(pauses_between_losses(steps));
        }
        outage
    }
}

impl<'a> Delivery<'a> {
    fn new(stream: &'a StreamResults, port: Option<PortId>, dscp: Option<u8>) -> Self {
        let mut delivery = Self { stream, due: 0, lost: 0 };
        for class in stream.classes.iter().filter(|class| dscp.is_none() || class.dscp == dscp) {
            let arrivals = class.arrivals.iter().filter(|(arrived_on, _)| port.is_none_or(|port| port == *arrived_on));
            let received: u64 = arrivals.map(|(_, tally)| tally.received()).sum();
            delivery.due += class.frames;
            delivery.lost += class.frames.saturating_sub(received);
        }
        delivery
    }

    fn end(&self) -> Time {
        self.stream.start + self.stream.window
    }

    fn side(&self) -> Option<Side> {
        self.stream.step.as_ref().map(|step| step.side)
    }

    /// How long it takes to send so many of its frames.
    fn time_of(&self, frames: u64) -> Time {
        Time(self.stream.window.0 * Exact::from(frames) / self.due.max(1).into())
    }

    fn ends_in_loss(&self) -> bool {
        self.lost > 0
            && (self.lost == self.due || self.stream.frames_missing_at_end() > 0.0 || self.stream.is_still_losing())
    }
}

/// The time that the lost frames stand for while the most steps are being sent. For a stream that is the whole answer:
/// at a steady rate, losing a tenth of the frames means being down for a tenth of the time.
fn at_peak_rate(steps: &[Delivery<'_>]) -> Time {
    let window = steps.iter().map(|step| step.stream.window).max().unwrap_or_default();
    let lost: u64 = steps.iter().map(|step| step.lost).sum();
    let due: u64 = steps.iter().map(|step| step.due).sum();
    let at_once = Peak::of(steps.iter().map(|step| (step.stream.start, step.end(), Exact::ONE))).value.max(Exact::ONE);
    Time(window.0 * (Exact::from(lost) / due.into()) * (Exact::from(steps.len()) / at_once))
}

/// The least time for which the device must have been down, for each step to lose what it did. The steps are in order
/// of their ends.
///
/// Say that one step is sent from 0s to 1s and another from 1s to 2s, and each loses 200ms of frames. That takes 400ms.
/// If they were sent together, 200ms would do. Putting each step's time as late as it can be gives the least, because
/// later steps then share the most of it.
fn enough_for_each_step(steps: &[Delivery<'_>]) -> Time {
    /// A time of being down, in nanoseconds, with the total up to its end.
    struct Down {
        start: u64,
        end: u64,
        total: u64,
    }

    let mut downs: Vec<Down> = Vec::new();
    let mut total = 0;
    for step in steps.iter().filter(|step| step.lost > 1) {
        let start = step.stream.start.nanos().0;
        let first_shared = downs.get(downs.partition_point(|down| down.end <= start));
        let shared = first_shared.map_or(0, |down| total - down.total + down.end - down.start.max(start));
        // However short an outage is, it can take one frame.
        let more = step.time_of(step.lost - 1).nanos().0.saturating_sub(shared);
        if more == 0 {
            continue;
        }
        total += more;
        let end = step.end().nanos().0;
        let mut from = end.saturating_sub(more);
        while let Some(overlapped) = downs.pop_if(|down| down.end >= from) {
            from = from.saturating_sub(overlapped.end - overlapped.start);
        }
        downs.push(Down { start: from, end, total });
    }
    Nanos(total).time()
}

/// Whether frames were still being lost when the sending ended. The steps are in order of their ends.
fn is_unfinished(steps: &[Delivery<'_>]) -> bool {
    let recovered_until = |side| {
        let last_sound = steps.iter().rfind(|step| step.side() == Some(side) && !step.ends_in_loss());
        last_sound.map(Delivery::end)
    };
    let [of_client, of_server] = [Side::Client, Side::Server].map(recovered_until);
    let mut missing_at_end = 0.0;
    for step in steps.iter().filter(|step| step.lost > 0) {
        // An early step may end within an outage, of which the later steps of its side show the end. Those that follow
        // it at once show nothing, since the device may be dropping only this step.
        let window = step.stream.window;
        let long_enough = step.time_of(FEWEST_FRAMES_OF_OUTAGE as u64).max(window * Exact::ratio(1, 50)).min(window);
        let recovered = if step.side() == Some(Side::Client) { of_client } else { of_server };
        if recovered.is_some_and(|until| until >= step.end() + long_enough) {
            continue;
        }
        if step.stream.is_still_losing() {
            return true;
        }
        missing_at_end += step.stream.frames_missing_at_end();
    }
    missing_at_end >= FEWEST_FRAMES_OF_OUTAGE
}

/// The steps are in order of their ends. Those that overlap make a round, and a pause lies between two rounds.
fn pauses_between_losses(steps: &[Delivery<'_>]) -> Time {
    let rounds: Vec<_> = steps.chunk_by(|step, next| next.stream.start <= step.end()).collect();
    let has_loss = |round: &[Delivery<'_>]| round.iter().any(|step| step.lost > 0);
    let mut pauses = Time::ZERO;
    for pair in rounds.windows(2) {
        if let [before @ [.., last], after @ [first, ..]] = pair
            && has_loss(before)
            && has_loss(after)
        {
            pauses = pauses + (first.stream.start - last.end());
        }
    }
    pauses
}
