//! Checks that the captures hold the spec's frames at the spec's rate, so that no other traffic is judged in its place.

use trafspec_ir::trial::Stream;
use trafspec_ir::units::Nanos;

use super::Validity;
use crate::backends::captures::conformance::{Arrivals, Lateness, SignedTimes, StreamConformance, lateness_of_streams};
use crate::backends::captures::pass::Pass;
use crate::backends::captures::unproven::{Scope, Unproven};
use crate::results::Remark;

impl Validity<'_> {
    pub(super) fn check_conformance(&mut self, pass: &Pass<'_>) {
        let streams = &pass.conformance.streams;
        for ((stream, own), &ambiguous) in self.trial.streams.iter().zip(streams).zip(&pass.arrivals.ambiguous) {
            // A receive capture that has only some of a port's own frames may have them because they came back.
            let all_seen_leaving = own.leaving == stream.count;
            if all_seen_leaving || pass.send_times.ports[stream.from.0].is_some() {
                self.check_departures(stream, own);
            } else {
                self.check_arrivals(stream, &own.arrivals, ambiguous);
            }
        }
        self.check_unknown_frames(pass);

        let signed_times: Vec<&SignedTimes> = streams.iter().map(|own| &own.signed_times).collect();
        let lateness = lateness_of_streams(self.trial, &signed_times, pass.arrived);
        for (stream, lateness) in self.trial.streams.iter().zip(lateness) {
            if let Some(lateness) = lateness {
                self.check_signed_times(stream, lateness);
            }
        }
    }

    /// Adds a fault unless there is one with its code. The captures of another spec differ in every stream.
    fn add_first(&mut self, fault: Remark) {
        if self.tester.remarks.iter().all(|known| known.code() != fault.code()) {
            self.tester.add(fault);
        }
    }

    /// If the stream left as planned, then whatever differs on arrival is the device's work.
    fn check_departures(&mut self, stream: &Stream, own: &StreamConformance) {
        if let Some(difference) = &own.wrong_departure {
            self.add_first(Remark::OtherFramesSent { stream: stream.name.clone(), difference: difference.clone() });
        }
        if let Some(offsets) = own.leaving_offsets
            && offsets.stretch() > self.allowance()
        {
            let name = self.trial.port(stream.from).name.clone();
            let more_or_less = if offsets.last > offsets.first { "more" } else { "less" };
            self.add_first(Remark::PortOffPace { name, by: Nanos(offsets.stretch()).time(), more_or_less });
        }
    }

    /// Without a transmit capture, a frame that the device rewrote cannot be told from a frame of another spec.
    fn check_arrivals(&mut self, stream: &Stream, arrivals: &Arrivals, is_ambiguous: bool) {
        if arrivals.compared == 0 {
            return;
        }
        let remark = |difference: &str| Remark::OtherFramesArrived {
            stream: stream.name.clone(),
            difference: difference.to_owned(),
        };
        if let Some(difference) = &arrivals.first_difference {
            let all_differ = arrivals.different == arrivals.compared;
            let most_differ = 2 * arrivals.different >= arrivals.compared;
            // One of several unsigned frames that look alike may have been compared with the wrong one.
            if is_ambiguous && !all_differ {
                return;
            }
            if most_differ {
                self.add_first(remark(difference));
            } else {
                // Most frames are this spec's, so a failure is very likely the device's.
                self.unproven.push(Unproven { scope: Scope::Trial, why: remark(difference).to_string() });
            }
        } else if arrivals.other_payloads == arrivals.compared {
            self.add_first(remark("every frame has another payload than the spec sends"));
        } else if let Some(change) = arrivals.class_never_seen() {
            self.unproven.push(Unproven { scope: Scope::Trial, why: remark(change).to_string() });
        }
    }

    /// Signed frames that no analyser knew may belong to a longer trial, or to one with more streams.
    fn check_unknown_frames(&mut self, pass: &Pass<'_>) {
        let conformance = &pass.conformance;
        let has_signed_stream = self.trial.streams.iter().any(|stream| stream.signed);
        let any_known = conformance.streams.iter().any(|own| own.arrivals.seen > 0 || own.leaving > 0);
        let any_transmitted = pass.send_times.streams.iter().any(|stream| stream.frames > 0);
        let mut why = conformance.unknown_with_tag.as_ref();
        if !any_known && !any_transmitted {
            why = why.or(conformance.unknown_before_tag.as_ref());
        }
        if has_signed_stream && let Some(why) = why {
            self.add_first(Remark::OtherTraffic { why: why.clone() });
        }
    }

    /// An export is signed with the very times of the plan. A run is held to the lab's tolerances, as it was when it ran.
    fn check_signed_times(&mut self, stream: &Stream, lateness: Lateness) {
        let is_exact_export = !self.is_live && lateness.is_exact;
        let allowed = if is_exact_export { 0 } else { self.allowance() };
        // A run may stall and catch up, which leaves only a doubt.
        let at_end = if is_exact_export { lateness.most } else { lateness.of_last_frame };
        let off_plan = |nanos: i64, earlier_or_later| Remark::SignedOffPace {
            stream: stream.name.clone(),
            by: Nanos(nanos.unsigned_abs()).time(),
            earlier_or_later,
        };
        if lateness.least.unsigned_abs() > allowed {
            self.add_first(off_plan(lateness.least, "earlier"));
        } else if at_end.unsigned_abs() > allowed {
            self.add_first(off_plan(at_end, if at_end > 0 { "later" } else { "earlier" }));
        } else if self.is_live && lateness.most > self.tolerance.lateness.nanos().0 as i64 {
            self.tester.max_lateness = self.tester.max_lateness.max(Nanos(lateness.most as u64));
        }
    }
}
