//! Turns one stream's counters into its results.

use trafspec_ir::frames::Offered;
use trafspec_ir::units::Time;

use super::Tracker;
use crate::results::{Cadence, ClassResults, Missing, StreamResults};

impl Tracker<'_> {
    /// `late` says whether the tester was late beyond its tolerance. A step of a flow also gives what it is missing.
    pub fn finish(mut self, sent: Offered, late: bool) -> (StreamResults, Missing) {
        let stream = self.stream;
        self.timeline.finish(self.received());
        self.explain_very_late_frames(sent.frames);
        let results = StreamResults {
            traffic: stream.traffic,
            to: stream.to.clone(),
            start: stream.start,
            window: self.time_spent_sending(sent, late),
            classes: self.take_classes(sent.frames),
            pooled_classes: None,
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
        };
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
    fn take_classes(&mut self, frames_sent: u64) -> Vec<ClassResults> {
        let mut classes = Vec::new();
        for (class, total) in self.classes.totals(self.stream, frames_sent).into_iter().enumerate() {
            if total.frames == 0 && class > 0 {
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
}
