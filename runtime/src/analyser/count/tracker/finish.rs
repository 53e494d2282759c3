//! Turns one stream's counters into its results.

use trafspec_ir::frames::Offered;
use trafspec_ir::program::Need;
use trafspec_ir::units::Time;

use super::Tracker;
use super::fragments::doubt_own_fragments;
use crate::analyser::count::classes::ClassTotal;
use crate::results::{Cadence, ClassResults, Missing, StreamResults, Tally};

/// To total the classes of a stream that never repeats, this many frames are visited, and more for each that arrived.
/// So the short capture of a long plan is soon judged.
const FREE_VISITS: u64 = 1 << 26;
const VISITS_FOR_AN_ARRIVAL: u64 = 1 << 10;

const TRANSLATED: &str = "its steps arrived with other addresses or ports than the other side uses; \
                          write `reply = reflect`, or write a `reply` for the translated tuple \
                          and check that the device translates both ways";
const OFF_LINK: &str = "its steps arrived on another VLAN than the other side sends on, or in a tunnel that it lacks; \
                        if the device should do that, name the headers in `arrives` or `reply_arrives`";
const SWAPPED: &str = "its unsigned frames arrive looking like those of a stream with another `to`; give each its own \
                       payload or IP `id`";
const VERY_LATE: &str = "a frame arrived more than 2^20 frames late, and was counted in none of the parts";

impl Tracker<'_> {
    /// `late` says whether the tester was late beyond its tolerance. A step of a flow also gives what it is missing.
    pub fn finish(mut self, sent: Offered, late: bool) -> (StreamResults, Missing) {
        let stream = self.stream;
        self.timeline.finish(self.received());
        let has_very_late_frames = self.beyond_window > 0;
        self.explain_very_late_frames(sent.frames);
        let (received, _) = self.received();
        let most_visits = received.saturating_mul(VISITS_FOR_AN_ARRIVAL).saturating_add(FREE_VISITS);
        let (classes, pooled_classes) = match self.classes.totals(stream, sent.frames, most_visits) {
            Some(totals) => (self.take_classes(&totals), None),
            None => (vec![self.pool_classes(sent.frames)], Some(0..=u8::MAX)),
        };
        let window = self.time_spent_sending(sent, late);
        let parts = self.parts.take().map(|parts| parts.finish(stream, sent.frames, window, most_visits));
        let mut results = StreamResults {
            dead_times: Vec::new(),
            was_sent_on_dead_link: false,
            traffic: stream.traffic,
            to: stream.to.clone(),
            start: stream.start,
            window,
            classes,
            pooled_classes,
            unmeasured: Vec::new(),
            checks_arrival: stream.arrives.is_some(),
            signed: stream.signed || stream.is_empty_tcp(),
            beyond_window: self.beyond_window,
            ambiguous: self.ambiguous,
            tagged: self.tagged,
            cadence: Cadence { pps: stream.frame_rate().0.to_f64(), burst: stream.burst },
            timeline: self.timeline,
            step: stream.step.clone(),
            completed: None,
            transactions: None,
            parts: parts.unwrap_or_default(),
        };
        if has_very_late_frames {
            results.mark_unmeasured(Need::Parts, VERY_LATE);
        }
        doubt_own_fragments(stream.packet.names_fragments(), &mut results);
        if self.may_be_swapped {
            results.mark_unmeasured(Need::Arrivals, SWAPPED);
            results.mark_unmeasured(Need::Strays, SWAPPED);
        }
        if self.inspector.was_off_hosts_link {
            results.mark_unmeasured(Need::Replies, OFF_LINK);
        }
        if self.inspector.saw_translation() {
            results.mark_unmeasured(Need::Replies, TRANSLATED);
        }
        (results, self.missing.unwrap_or_default())
    }

    /// If nothing is missing, whatever came too late to look up was a duplicate.
    fn explain_very_late_frames(&mut self, frames_sent: u64) {
        let (received, _) = self.received();
        let is_whole = received == frames_sent * self.stream.to.copies();
        // With several destinations or classes it is not known whose duplicates they are.
        if is_whole && self.destinations == 1 && self.classes.all.len() == 1 {
            self.paths[0].tallies[0].duplicates += std::mem::take(&mut self.beyond_window);
        }
    }

    /// Returns the time by which the stream's rates are divided.
    fn time_spent_sending(&self, sent: Offered, late: bool) -> Time {
        if sent.frames != self.stream.count {
            self.stream.slots(sent.frames) + sent.lateness.time()
        } else if late {
            self.stream.window + sent.lateness.time()
        } else {
            // Lateness within the tolerance must not make a device look slow.
            self.stream.window
        }
    }

    /// Returns the results of each class that was sent. The first is always there, so that every stream has one.
    fn take_classes(&mut self, totals: &[ClassTotal]) -> Vec<ClassResults> {
        let mut classes = Vec::new();
        for (class, total) in totals.iter().enumerate() {
            // A damaged frame may have been counted in a class that was never sent, and must not vanish with it.
            let has_damage =
                self.paths.iter().any(|it| it.tallies[class].corrupted + it.tallies[class].misdirected > 0);
            if total.frames == 0 && class > 0 && !has_damage {
                continue;
            }
            let arrivals = self.paths.iter_mut().map(|path| (path.port, std::mem::take(&mut path.tallies[class])));
            classes.push(ClassResults {
                dscp: self.classes.all[class],
                frames: total.frames,
                bytes: total.bytes,
                arrivals: arrivals.collect(),
            });
        }
        classes
    }

    /// Returns the results of all classes as one.
    fn pool_classes(&self, frames_sent: u64) -> ClassResults {
        let mut arrivals = Vec::new();
        for path in &self.paths {
            let mut pooled = Tally::default();
            for tally in &path.tallies {
                pooled.merge(tally);
            }
            arrivals.push((path.port, pooled));
        }
        ClassResults { dscp: None, frames: frames_sent, bytes: self.stream.sizes.total(frames_sent), arrivals }
    }
}
