//! The summary of one part. A part is judged as if it were a stream of its own.

use std::collections::{BTreeSet, HashMap, HashSet};

use trafspec_ir::program::{Destination, Metric, Need, PortId, TrafficId};
use trafspec_ir::units::{Exact, Nanos, Time};

use super::evidence::Silence;
use super::open_outages::Open;
use super::{ClassArrivals, Reading, Summary, time_within};
use crate::results::parts::{ENDLESS, PartCounts, PortCounts};
use crate::results::timeline::FEWEST_FRAMES_OF_OUTAGE;
use crate::results::{ClassResults, TrialResults};

/// What a summary has only if it is of a part.
#[derive(Clone, Debug, Default)]
pub(crate) struct PartFigures {
    pub longest_outage: Nanos,
    /// It lasted at least this long. That is less if only a later step of a flow shows that it had ended.
    pub surest_outage: Nanos,
    /// An outage lasted beyond the frames that were looked at, and may have ended later.
    pub is_outage_end_unseen: bool,
    pub outage_never_ended: bool,
    /// An outage is seen only by the frames that it takes, so it may be longer or shorter by this much.
    pub longest_interval: Nanos,
    /// These are the first and the last arrival.
    arrival_times: Option<[Nanos; 2]>,
    /// These are the same for frames that arrived and were not received.
    pub stray_times: Option<[Nanos; 2]>,
    /// The lost frames that a dead link may have hidden were due within these times.
    pub unheard_times: Option<[Nanos; 2]>,
    /// No frame can have arrived before this.
    pub first_due: Option<Nanos>,
    ports: BTreeSet<PortId>,
    /// Frames of the part arrived on these, whether or not they were received.
    pub ports_reached: BTreeSet<PortId>,
    distinct: u64,
    /// This also counts the values of frames that arrived and were not received.
    pub distinct_with_strays: u64,
    pub has_more_distinct: bool,
    /// Of the damaged frames that may be this part's, these would be corrupted and these misdirected.
    pub unplaced: [u64; 2],
    /// So many frames of its streams arrived damaged, at a time and with fields that are not known.
    pub untimed_strays: u64,
    /// With `.arrived`, this is how many frames were compared with the pattern.
    pub compared: Option<u64>,
}

pub(super) fn span_of(one: Option<[Nanos; 2]>, other: Option<[Nanos; 2]>) -> Option<[Nanos; 2]> {
    match (one, other) {
        (Some(one), Some(other)) => Some([one[0].min(other[0]), one[1].max(other[1])]),
        _ => one.or(other),
    }
}

/// The losses of one copy of a stream, or of all steps of one flow.
#[derive(Default)]
struct Delivery {
    /// These are the outage of the worst step, and the sum over all steps.
    worst: Time,
    total: Time,
    /// This is the time in which each step that lost frames was sent.
    windows: Vec<(Time, Time)>,
}

impl Delivery {
    /// Returns by how much the steps may have been out at different times, beyond the outage of the worst.
    fn unshared(self) -> Time {
        let shortest = self.windows.iter().map(|&(start, end)| end - start).min().unwrap_or_default();
        let first_start = self.windows.iter().map(|&(start, _)| start).min().unwrap_or_default();
        let last_end = self.windows.iter().map(|&(_, end)| end).max().unwrap_or_default();
        let stagger = last_end - first_start - shortest;
        // Steps that are never sent together also leave a pause between them, in which nothing could be lost.
        let pauses = last_end - first_start - time_within(self.windows);
        (self.total - self.worst).min(stagger) + pauses
    }
}

impl TrialResults {
    /// `counts` are what each stream counted of one part. With `port`, only the frames that were sent to it, or arrived
    /// on it, are counted.
    pub(crate) fn summary_of_part(&self, counts: &[PartCounts<'_>], port: Option<PortId>) -> Summary {
        let mut summary = Summary { provided: self.provided.clone(), ..Summary::default() };
        let mut figures = PartFigures::default();
        let mut windows = Vec::new();
        let mut due_windows = Vec::new();
        let mut deliveries = HashMap::new();
        let mut open_outages = Vec::new();
        let mut values = HashSet::new();
        let mut stray_values = Vec::new();
        for part in counts {
            let stream = part.stream;
            let on_ports: Vec<PortCounts> = part.ports().collect();
            for counted in on_ports.iter().filter(|counted| port.is_none_or(|port| port == counted.port)) {
                figures.add_arrivals(part, counted);
                let (distinct, of_strays, has_more) = part.distinct_values(counted.port);
                values.extend(distinct);
                stray_values.extend(of_strays);
                figures.has_more_distinct |= has_more;
            }
            let arrivals = on_ports.iter().map(|counted| (counted.port, counted.tally.clone())).collect();
            let class = ClassResults { dscp: None, frames: part.sent.frames, bytes: part.sent.bytes, arrivals };
            summary.sent_anywhere += class.frames;
            let mut arrivals = summary.add_arrivals(&class, port);
            if !part.selection.request.selectors.arrived.is_empty() {
                figures.compared.get_or_insert(0);
            }
            if let Some(why) = stream.why_parts_are_unknown() {
                summary.provided.remove(Need::Parts, why);
            }
            for &(need, why) in stream.unmeasured.iter().filter(|(need, _)| *need == Need::Parts) {
                summary.provided.remove(need, why);
            }
            if port.is_some_and(|port| !stream.to.ports().contains(&port)) {
                continue;
            }

            // A frame that does not match `.arrived` is not lost.
            let asked = on_ports.iter().filter(|counted| port.is_none_or(|port| port == counted.port));
            arrivals =
                ClassArrivals { received: arrivals.received + asked.map(|it| it.unmatched).sum::<u64>(), ..arrivals };
            summary.add_sent(stream, &class, port, &arrivals);
            let window = (part.selection.start, part.selection.start + part.selection.window);
            windows.push(window);
            let received = on_ports.iter().map(|counted| (counted.port, counted.tally.received() + counted.unmatched));
            let unheard = stream.unheard(class.frames, received, port, window);
            if unheard > 0 {
                summary.unheard += unheard;
                figures.unheard_times = span_of(figures.unheard_times, part.selection.lost_times);
            }
            if stream.to != Destination::None {
                due_windows.push(window);
                summary.add_copies(&mut figures, &mut deliveries, &mut open_outages, part, &on_ports, port);
            }
        }
        summary.window = time_within(windows);
        summary.due_window = time_within(due_windows);
        for delivery in deliveries.into_values() {
            summary.outage.length = summary.outage.length.max(delivery.worst);
            summary.outage.pauses = summary.outage.pauses.max(delivery.unshared());
        }
        self.end_outages(&mut figures, counts, &open_outages);
        figures.distinct = values.len() as u64;
        values.extend(stray_values);
        figures.distinct_with_strays = values.len() as u64;
        summary.part = Some(Box::new(figures));
        summary
    }
}

impl PartFigures {
    fn add_arrivals(&mut self, part: &PartCounts<'_>, counted: &PortCounts) {
        let tally = &counted.tally;
        self.arrival_times = span_of(self.arrival_times, counted.arrival_times);
        self.stray_times = span_of(self.stray_times, counted.stray_times);
        self.first_due = self.first_due.into_iter().chain(part.first_due()).min();
        if tally.received() > 0 {
            self.ports.insert(counted.port);
        }
        if tally.received() + tally.duplicates + tally.corrupted + tally.misdirected > 0 {
            self.ports_reached.insert(counted.port);
        }
        let is_destination = part.stream.to.ports().contains(&counted.port);
        self.unplaced[usize::from(!is_destination)] += counted.unplaced;
        self.untimed_strays += counted.untimed;
    }
}

impl Summary {
    /// Adds the outages and the silence of each copy that one stream should have delivered of the part.
    fn add_copies<'a>(
        &mut self,
        figures: &mut PartFigures,
        deliveries: &mut HashMap<(TrafficId, usize), Delivery>,
        open_outages: &mut Vec<Open<'a>>,
        part: &PartCounts<'a>,
        on_ports: &[PortCounts],
        port: Option<PortId>,
    ) {
        let stream = part.stream;
        let selection = part.selection;
        let destinations = &on_ports[..stream.to.ports().len()];
        let device_chooses_port = matches!(stream.to, Destination::Any(_));
        // With `to = any(…)` there is one copy, which may arrive on any of the ports.
        let ports_per_copy = if device_chooses_port { destinations.len() } else { 1 };
        for (copy, ports) in destinations.chunks(ports_per_copy).enumerate() {
            if port.is_some_and(|port| ports.iter().all(|counted| counted.port != port)) {
                continue;
            }
            let received: u64 = ports.iter().map(|counted| counted.tally.received() + counted.unmatched).sum();
            let has_patterns = !selection.request.selectors.arrived.is_empty();
            if has_patterns {
                *figures.compared.get_or_insert(0) += received;
            }
            // The device may rightly have sent all of it to another port, but a pattern needs frames from somewhere.
            if !(device_chooses_port && port.is_some()) || has_patterns {
                self.note_silence_of_copy(part, ports, received);
            }

            let lost = part.sent.frames.saturating_sub(received);
            if lost > 0 {
                // At a steady rate, losing a tenth of the frames means being down for a tenth of the time.
                let outage = selection.window * (Exact::from(lost) / part.sent.frames.into());
                // A flow's two sides go to different ports, and are one copy.
                let delivery = deliveries.entry((stream.traffic, copy)).or_default();
                delivery.worst = delivery.worst.max(outage);
                delivery.total = delivery.total + outage;
                delivery.windows.push((selection.start, selection.start + selection.window));
            }

            let outage = part.outage(copy);
            figures.longest_outage = figures.longest_outage.max(outage.longest);
            figures.surest_outage = figures.surest_outage.max(outage.longest);
            open_outages.extend(outage.open.map(|outage| Open { stream, copy, outage }));
            // One frame, or one burst, samples the whole of its time once.
            let interval = if part.sent.frames > 1 && part.sent.longest_interval > Nanos(0) {
                part.sent.longest_interval
            } else {
                selection.window.nanos()
            };
            figures.longest_interval = figures.longest_interval.max(interval);
            let may_keep_losing = selection.lasts_to_end && outage.may_recur && lost as f64 >= FEWEST_FRAMES_OF_OUTAGE;
            self.outage.is_unfinished |= outage.ends_in_loss || (may_keep_losing && stream.is_still_losing());
        }
    }

    /// Records whether a copy of a part, or one of its classes, left no evidence.
    fn note_silence_of_copy(&mut self, part: &PartCounts<'_>, ports: &[PortCounts], received: u64) {
        let traffic = part.stream.traffic;
        let classes_received = ports.iter().fold(0, |classes, counted| classes | counted.classes);
        if received == 0 || part.sent.classes & !classes_received != 0 {
            let has_corrupted = ports.iter().any(|counted| counted.tally.corrupted + counted.unplaced > 0);
            self.silence.merge(Silence {
                unreceived: Some(traffic),
                uncompared: part.stream.checks_arrival.then_some(traffic),
                uninspected: (!has_corrupted).then_some(traffic),
                unpaired: None,
            });
        } else if received == 1 && part.sent.frames > 1 {
            self.silence.merge(Silence { unpaired: Some(traffic), ..Silence::default() });
        }
    }

    pub(crate) fn part(&self) -> Option<&PartFigures> {
        self.part.as_deref()
    }

    /// Computes one of the results that are counted only on request.
    pub(super) fn compute_on_request(&self, metric: Metric) -> Result<Exact, Reading> {
        let Some(part) = self.part() else { return Err(Reading::unmeasured("no criterion asked for it")) };
        let [first, last] = part.arrival_times.map_or([None; 2], |times| times.map(|time| Some(time.time().0)));
        match metric {
            Metric::LongestOutage if part.outage_never_ended => Ok(ENDLESS[0]),
            Metric::LongestOutage => Ok(part.longest_outage.time().0),
            Metric::FirstArrival => first.ok_or(Reading::NothingArrived),
            Metric::LastArrival => last.ok_or(Reading::NothingArrived),
            Metric::Ports => Ok(part.ports.len().into()),
            _ => Ok(part.distinct.into()),
        }
    }
}
