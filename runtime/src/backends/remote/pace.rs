//! Whether a polled tester kept one stream's planned pace, neither slower nor faster.
//!
//! A poll gives a count, and two times between which the count was read. The plan says when that count should have
//! been reached, so each poll bounds the tester's *lag*: how far it is behind the plan. For example, at 1,000pps a poll
//! that is asked at 0.50s, is answered at 0.52s and shows 400 frames gives a lag of 0.10s to 0.12s.
//!
//! Two things are asked of these bounds:
//! - They must not prove that the stream ended off its time, or that the lag changed between any two polls, by more
//!   than is tolerated. A stall of our own only widens the bounds, so it can never prove this.
//! - They must be close enough to show that the pace was kept. Otherwise one slow answer would hide any fault.

use trafspec_ir::lab::Tolerance;
use trafspec_ir::trial::Stream;
use trafspec_ir::units::{Nanos, Time};

use super::Moment;
use crate::results::{Remark, TesterReport};

/// The longest pause between polls, in seconds.
pub(super) const LONGEST_PAUSE: f64 = 0.2;
/// The shortest pause, which is used around a stream's planned end.
const SHORTEST_PAUSE: f64 = 0.005;
/// Calls and a busy host blur times by up to this many seconds, which leaves a trial valid whatever the tolerances.
const NOISE: f64 = 0.25;
/// Testers refresh their counters at least this often, in seconds.
const LONGEST_REFRESH: f64 = 2.0;

/// Times are in seconds on the `TrialClock`.
pub(crate) struct PaceCheck<'a> {
    stream: &'a Stream,
    rate: f64,
    lateness: f64,
    /// When the start was answered. `None` before the first poll.
    started: Option<f64>,
    /// The traffic began between these two times.
    earliest_start: f64,
    latest_start: f64,
    /// The least of (greatest lag − rate × time) over the polls so far. A lag far above it is too slow.
    slow_reference: f64,
    /// The greatest of (least lag + rate × time) over the polls so far. A lag far below it is too fast.
    fast_reference: f64,
    sent: u64,
    /// When the last poll that found frames still to send was asked.
    last_unfinished: f64,
    /// When the first poll that found every frame sent was answered.
    first_finished: Option<f64>,
    /// The longest part of the plan that was sent between two polls.
    longest_unseen: f64,
    greatest_lag: f64,
    /// The most by which the lag is known to have changed between two polls, beyond what the rate's tolerance allows.
    greatest_drift: f64,
    fault: Option<Remark>,
}

fn seconds(time: Time) -> f64 {
    time.0.to_f64()
}

/// Rounds up to a millisecond, since the polls tell no more.
fn shown(seconds: f64) -> Time {
    Time::millis((seconds.max(0.0) * 1e3).ceil() as u64)
}

fn exact(seconds: f64) -> Nanos {
    Nanos((seconds.max(0.0) * 1e9) as u64)
}

impl<'a> PaceCheck<'a> {
    pub fn new(stream: &'a Stream, tolerance: Tolerance) -> Self {
        Self {
            stream,
            rate: tolerance.rate.to_f64(),
            lateness: seconds(tolerance.lateness),
            started: None,
            earliest_start: 0.0,
            latest_start: 0.0,
            slow_reference: 0.0,
            fast_reference: 0.0,
            sent: 0,
            last_unfinished: 0.0,
            first_finished: None,
            longest_unseen: 0.0,
            greatest_lag: 0.0,
            greatest_drift: 0.0,
            fault: None,
        }
    }

    /// The plan lets the frame of this index leave no sooner than this.
    fn opens(&self, index: u64) -> f64 {
        seconds(self.stream.due(index))
    }

    /// The plan has the frame of this index gone by the end of its slot, or of its burst's slots.
    fn closes(&self, index: u64) -> f64 {
        let stream = self.stream;
        let through_burst = (index / stream.burst + 1).saturating_mul(stream.burst).min(stream.count);
        seconds(stream.start + stream.slots(through_burst))
    }

    fn last(&self) -> u64 {
        self.stream.count - 1
    }

    /// How far from its planned time the stream may end.
    fn tolerated(&self) -> f64 {
        seconds(self.stream.window) * self.rate + self.lateness
    }

    /// How much of the stream's timing the polls may leave open.
    fn tolerated_blur(&self) -> f64 {
        seconds(self.stream.window) * self.rate + self.lateness.max(NOISE)
    }

    /// How far the lag may change within the stream. Counters that are refreshed only now and then look like a tester
    /// that stalls and catches up, so a change below this leaves only a doubt.
    fn tolerated_drift(&self) -> f64 {
        (seconds(self.stream.window) * self.rate).min(LONGEST_REFRESH) + self.lateness.max(NOISE)
    }

    pub fn has_sent_all(&self) -> bool {
        self.first_finished.is_some()
    }

    /// Whether the tester is known to be off the pace, after which there is no reason to go on.
    pub fn has_failed(&self) -> bool {
        self.fault.is_some()
    }

    /// Whether so many frames could have left by then, even on a tester that is as early as is tolerated.
    pub fn could_have_sent(&self, frames: u64, at: Moment) -> bool {
        let answered = seconds(at.answered);
        frames == 0 || self.opens((frames - 1).min(self.last())) <= answered * (1.0 + self.rate) + self.lateness
    }

    /// Takes in the count of frames sent that a poll gave.
    pub fn observe(&mut self, sent: u64, at: Moment) {
        if self.started.is_none() {
            // The start counts as a poll: its lag is the unknown time at which the traffic began.
            self.started = Some(seconds(at.started));
            self.latest_start = seconds(at.started);
            self.slow_reference = seconds(at.started);
        }
        if self.has_sent_all() {
            return;
        }
        let sent = sent.min(self.stream.count);
        let asked = seconds(at.asked);
        let answered = seconds(at.answered);
        let is_finished = sent == self.stream.count;
        // The next frame had not left when the poll was asked, and the one before it had when it was answered.
        let least_lag = if is_finished { f64::NEG_INFINITY } else { asked - self.closes(sent) };
        let greatest_lag = if sent == 0 { f64::INFINITY } else { answered - self.opens(sent - 1) };

        let is_overdue = !is_finished && asked > seconds(at.started) + self.closes(self.last()) + self.tolerated();
        let is_early = is_finished && greatest_lag < self.earliest_start - self.tolerated();
        let fell_behind = least_lag - self.rate * answered - self.slow_reference;
        let ran_ahead = self.fast_reference - (greatest_lag + self.rate * answered);
        self.greatest_drift = self.greatest_drift.max(fell_behind).max(ran_ahead);
        let is_slow = is_overdue || fell_behind > self.tolerated_drift();
        let is_fast = is_early || ran_ahead > self.tolerated_drift();
        if self.fault.is_none() && (is_slow || is_fast) {
            let stream = self.stream.name.clone();
            let time = shown(seconds(at.trial_time()));
            self.fault = Some(if is_fast {
                Remark::AheadOfPace { stream, at: time, due: shown(self.opens(sent - 1)) }
            } else {
                Remark::BehindPace { stream, at: time, due: shown(self.closes(sent)) }
            });
        }
        self.slow_reference = self.slow_reference.min(greatest_lag - self.rate * asked);
        self.fast_reference = self.fast_reference.max(least_lag + self.rate * asked);
        self.greatest_lag = self.greatest_lag.max(least_lag - seconds(at.started));

        if sent > self.sent {
            self.longest_unseen = self.longest_unseen.max(self.opens(sent - 1) - self.opens(self.sent));
            self.sent = sent;
        }
        if is_finished {
            self.first_finished = Some(answered);
            return;
        }
        self.last_unfinished = asked;
        // Some testers take seconds to answer a start. A poll that finds the stream hardly begun says when it began.
        let begun_for = self.opens(sent) - seconds(self.stream.start);
        if begun_for <= self.tolerated_blur().min(seconds(self.stream.window) / 4.0) {
            self.earliest_start = self.earliest_start.max(least_lag).min(self.latest_start);
            self.latest_start = self.latest_start.min(greatest_lag).max(self.earliest_start);
        }
    }

    /// How long to wait for the next poll. Polls come closer together around the stream's end, so as to time it.
    pub fn pause(&self, now: Time) -> Time {
        if self.has_sent_all() {
            return exact(LONGEST_PAUSE).time();
        }
        let from = |planned: f64| (self.latest_start + planned - seconds(now)).abs();
        let distance = from(self.opens(self.last())).min(from(self.closes(self.last())));
        exact((distance / 2.0).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).time()
    }

    /// The same, for polls that are to come close together around the stream's start as well.
    pub fn pause_around_start(&self, now: Time) -> Time {
        let distance = (self.latest_start + self.opens(0) - seconds(now)).abs();
        exact(distance.max(SHORTEST_PAUSE)).time().min(self.pause(now))
    }

    /// The longest that the traffic may have been running when its start was answered.
    pub fn head_start(&self) -> Time {
        shown(self.started.unwrap_or(0.0) - self.earliest_start)
    }

    /// The most by which the polls allow the stream to have ended off its planned time, late or early.
    fn blur_of_end(&self) -> f64 {
        let Some(finished) = self.first_finished else { return 0.0 };
        let late = finished - self.earliest_start - self.closes(self.last());
        let running_for = (self.last_unfinished - self.latest_start).max(0.0);
        let early = self.opens(self.last()) - running_for;
        late.max(early)
    }

    /// Whether the polls show the stream's duration, and so its rates, to within the lab's tolerances.
    pub fn shows_rates(&self) -> bool {
        self.blur_of_end() <= self.tolerated()
    }

    pub fn report(&self, tester: &mut TesterReport) {
        tester.max_lateness = tester.max_lateness.max(exact(self.greatest_lag));
        // One late answer delays the poll after it too, so the pause between two polls gets the allowance twice.
        let too_long_unseen = self.longest_unseen > LONGEST_PAUSE + self.tolerated_blur() + NOISE;
        if let Some(fault) = &self.fault {
            tester.late |= matches!(fault, Remark::BehindPace { .. });
            tester.add(fault.clone());
        } else if self.blur_of_end() > self.tolerated_blur() || too_long_unseen {
            let unseen = if too_long_unseen { self.longest_unseen } else { 0.0 };
            let within = shown(self.blur_of_end().max(unseen));
            tester.add(Remark::PaceUnseen { stream: self.stream.name.clone(), within });
        } else if self.greatest_drift > self.lateness {
            tester.late = true;
            tester.add(Remark::Drifted { stream: self.stream.name.clone(), by: shown(self.greatest_drift) });
        }
    }
}

/// The longest that a start may be answered after the traffic began, if actions are to be run by that answer.
pub(super) fn tolerated_head_start(tolerance: Tolerance) -> Time {
    tolerance.lateness.max(shown(NOISE))
}

#[cfg(test)]
pub(super) mod tests;
