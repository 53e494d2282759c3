//! Frames of which the analyser could not tell what they were, and how far that can move each result.

use trafspec_ir::program::{Metric, Need, PortId, ResultRef, Selectors, Subject};
use trafspec_ir::trial::StreamId;
use trafspec_ir::units::Exact;

use super::summary::port_asked_about;
use super::{StreamResults, Summary, TrialResults};

/// One frame is taken to move a rate or a time by this much, which no criterion allows for.
const UNBOUNDED: u64 = 1 << 40;

/// What is not known about some frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Doubt {
    /// Foreign frames arrived with the streams' own headers.
    SameHeaders,
    /// Foreign frames arrived that a device could have made from the streams' frames.
    Resembles,
    /// The port discarded frames unseen, as damaged or too long.
    Discarded,
    /// Damaged frames of ours were counted in this stream and class, but may be of another.
    CountedAs { stream: StreamId, dscp: Option<u8> },
    /// Frames were counted as received that may be copies of identical ones, in place of lost ones.
    MayBeCopies,
    /// Frames were counted as duplicates that may be identical ones which came late, and were counted as lost.
    MayBeLate,
    /// The streams are steps with identical frames, and it is not known which of them had a fault.
    WhichStep,
    /// The stream's frames differ only in their DSCP, and it is not known which of its classes had a fault.
    WhichClass,
    /// Answers were received that may be copies of the answers to identical requests, in place of lost ones.
    RepeatedRequests,
    /// Replies arrived that may answer requests which were no longer remembered, and were counted as lost.
    ForgottenRequests,
    /// A capture lacks frames, or has only their start.
    NotCaptured,
    /// A port's total has frames that the tester counted for no stream.
    Unmarked,
    /// The same, but they are so few that the device's own protocols may have sent them all.
    FewUnmarked,
    /// A stream with `to = none` would not have got through an open device either. Holds the reason.
    NeverForwarded(&'static str),
    /// The device's own RST or FIN came for the conversations of these steps, and lost frames do not account for them.
    Reset,
    /// The port makes every outer tag 802.1Q, and `arrives` holds the tag to that TPID or to another.
    HiddenTpid { asks_for_other: bool },
}

impl Doubt {
    /// Returns whether an arrival of ours may have been taken for another frame than it is.
    pub fn is_of_identity(self) -> bool {
        matches!(
            self,
            Self::MayBeCopies
                | Self::MayBeLate
                | Self::WhichStep
                | Self::WhichClass
                | Self::RepeatedRequests
                | Self::ForgottenRequests
        )
    }

    /// Says what is missing, and what to change.
    pub fn reason(self) -> &'static str {
        match self {
            Self::SameHeaders => {
                "unknown frames arrived with the headers of this traffic, so they may be its frames, changed; \
                 look at them with `--capture`, and raise `settle` if they are left from an earlier trial"
            }
            Self::Resembles => {
                "unknown frames arrived that may be this traffic's, changed beyond recognition; \
                 look at them with `--capture`, and keep other unicast traffic off the test ports"
            }
            Self::Discarded => {
                "the tester's port discarded frames as damaged or too long, and they may be this traffic's; check the \
                 cable, and raise the port's MTU"
            }
            Self::CountedAs { .. } => {
                "damaged frames arrived whose stream or class cannot be told; \
                 ask about all of them together, or give each its own stream and ports"
            }
            Self::MayBeCopies => {
                "identical frames arrived as they would if one was lost and another came twice; \
                 make them differ, as with `ipv4(id = inc(0, count = 65536))` or a `size` for each step"
            }
            Self::MayBeLate => {
                "identical frames arrived out of turn, so a late one cannot be told from a loss and a duplicate; \
                 make them differ, as with `ipv4(id = inc(0, count = 65536))`"
            }
            Self::WhichStep => {
                "several steps send identical frames, so it is not known which of them had the fault; \
                 ask about the whole flow, or give each step a `size`"
            }
            Self::WhichClass => {
                "unsigned frames differ only in their DSCP, so it is not known which class had the fault; \
                 give each class its own stream and ports, or make them differ with `ipv4(id = inc(0, count = 65536))`"
            }
            Self::RepeatedRequests => {
                "requests repeat, so a second answer to one could stand in for the lost answer to the next; \
                 leave `udp.src`, `tcp.seq` and a ping's `id` and `seq` to the tester, or vary the source address"
            }
            Self::ForgottenRequests => {
                "replies came that may be to requests from more than 2^18 requests before, which are not remembered; \
                 lower the rate"
            }
            Self::NotCaptured => {
                "a capture lacks frames or has only their start, and they may be this traffic's; \
                 capture with `-s 0` and a larger buffer"
            }
            Self::Unmarked | Self::FewUnmarked => {
                "frames arrived that the tester could not tell apart, and they may be the trial's, on a wrong port or \
                 with other headers; silence the device's own frames, or use a trial or driver that captures them"
            }
            Self::NeverForwarded(why) => why,
            Self::HiddenTpid { .. } => {
                "`net_af_packet` turns every outer tag into 802.1Q, so its TPID cannot be checked; use `linux`"
            }
            Self::Reset => {
                "the device sent its own RST or FIN in conversations that it forwarded, and a host would have given them up; \
                 look at them with `--capture`, and close the conversations before the device ages them out"
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Uncertainty {
    /// This is where the frames arrived, or `None` if the doubt is about every port.
    pub port: Option<PortId>,
    pub doubt: Doubt,
    /// The frames may belong to any of these.
    pub streams: Vec<StreamId>,
    pub frames: u64,
}

/// How far below and above the measured value the truth may be.
#[derive(Clone, Copy)]
pub(super) struct Spread<'a> {
    pub below: Exact,
    pub above: Exact,
    pub why: &'a str,
}

pub(super) fn covers(subject: &Subject, stream: &StreamResults) -> bool {
    match subject {
        Subject::Traffic(ids) => ids.contains(&stream.traffic),
        Subject::Step(flow, number) => {
            stream.traffic == *flow && stream.step.as_ref().is_some_and(|step| step.number == *number)
        }
        Subject::Class(code) => stream.classes.iter().any(|class| class.dscp == Some(*code)),
        Subject::Probe(_) | Subject::Action(_) | Subject::Link(_) | Subject::Listen(_) => false,
        _ => true,
    }
}

/// Returns the result in which a damaged frame of this stream counts, on this port.
fn counter_for_damage(stream: &StreamResults, port: Option<PortId>) -> Metric {
    if port.is_some_and(|port| stream.to.ports().contains(&port)) { Metric::Corrupted } else { Metric::Misdirected }
}

/// Returns whether a damaged frame of this stream, on this port, may count in this result.
fn may_count_damage(metric: Metric, stream: &StreamResults, port: Option<PortId>) -> bool {
    let counter = counter_for_damage(stream, port);
    metric == counter || (metric == Metric::Fragmented && counter == Metric::Corrupted)
}

/// Returns whether frames may be of several streams, of which a result may take all frames of one and none of another.
fn is_of_unknown_step(uncertainty: &Uncertainty, result: &ResultRef) -> bool {
    let Selectors { during, classes, sent, each, .. } = &result.selectors;
    let chooses_frames = during.is_some() || !classes.is_empty() || !sent.is_empty() || !each.is_empty();
    chooses_frames && uncertainty.streams.len() > 1
}

/// If every frame of a stream arrived where it should, an unknown one there is somebody else's.
fn may_own(stream: &StreamResults, port: Option<PortId>) -> bool {
    counter_for_damage(stream, port) == Metric::Misdirected || stream.lost() > 0
}

impl TrialResults {
    /// Returns how far each of the trial's uncertainties can move a result, for those that can.
    pub(super) fn spreads(&self, result: &ResultRef, measured: Exact) -> Vec<Spread<'_>> {
        let port = port_asked_about(&result.subject, result.at);
        let mut spreads = Vec::new();
        for uncertainty in &self.uncertain {
            if port.is_some() && uncertainty.port.is_some() && port != uncertainty.port {
                continue;
            }
            let (below, above) = match uncertainty.doubt {
                Doubt::SameHeaders | Doubt::Resembles | Doubt::Discarded => {
                    (0, self.if_ours(uncertainty, result, port, measured))
                }
                Doubt::CountedAs { stream, dscp } => {
                    self.if_another_stream(uncertainty, stream, dscp, result, measured)
                }
                Doubt::MayBeCopies | Doubt::RepeatedRequests => self.if_copies(uncertainty, result),
                Doubt::MayBeLate | Doubt::ForgottenRequests => {
                    // This is the same mistake as with copies, made the other way round.
                    let (below, above) = self.if_copies(uncertainty, result);
                    (above, below)
                }
                Doubt::WhichStep | Doubt::WhichClass => self.if_another_part(uncertainty, result),
                // The margins of the captures allow for these, and name the file.
                Doubt::NotCaptured => (0, 0),
                Doubt::HiddenTpid { asks_for_other } => self.if_another_tpid(uncertainty, asks_for_other, result),
                Doubt::Reset => (self.if_given_up(uncertainty, result), 0),
                Doubt::Unmarked | Doubt::FewUnmarked | Doubt::NeverForwarded(_) => {
                    (0, self.if_strays(uncertainty, result))
                }
            };
            if below > 0 || above > 0 {
                let scale = self.worth_of_a_frame(result);
                let why = uncertainty.doubt.reason();
                spreads.push(Spread { below: scale * below.into(), above: scale * above.into(), why });
            }
        }
        spreads
    }

    /// Returns how many frames in doubt may be misdirected, corrupted or repeated ones of a subject, and why.
    pub(crate) fn possible_strays(&self, subject: &Subject, at: Option<PortId>) -> Option<(u64, &'static str)> {
        let port = port_asked_about(subject, at);
        let mut found: Option<(u64, &'static str)> = None;
        for uncertainty in &self.uncertain {
            if port.is_some() && uncertainty.port.is_some() && port != uncertainty.port {
                continue;
            }
            let mut suspects = self.suspects(uncertainty).filter(|stream| covers(subject, stream));
            let may_be_strays = match uncertainty.doubt {
                Doubt::SameHeaders | Doubt::Resembles | Doubt::Discarded | Doubt::FewUnmarked => {
                    suspects.any(|stream| may_own(stream, uncertainty.port))
                }
                Doubt::CountedAs { stream, dscp } => {
                    let is_other_class = matches!(subject, Subject::Class(code) if dscp != Some(*code));
                    let is_counted = covers(subject, &self.streams[stream.index()]) && !is_other_class;
                    !is_counted && suspects.next().is_some()
                }
                Doubt::NotCaptured | Doubt::Unmarked | Doubt::NeverForwarded(_) => suspects.next().is_some(),
                Doubt::MayBeCopies | Doubt::MayBeLate | Doubt::WhichStep | Doubt::WhichClass => false,
                Doubt::RepeatedRequests | Doubt::ForgottenRequests | Doubt::Reset | Doubt::HiddenTpid { .. } => false,
            };
            if may_be_strays {
                let (frames, _) = found.get_or_insert((0, uncertainty.doubt.reason()));
                *frames = frames.saturating_add(uncertainty.frames).min(UNBOUNDED);
            }
        }
        found
    }

    /// Returns how many damaged frames may be a result's though they were counted elsewhere, or the other way round,
    /// because they may be another step's and the result is of only some frames of each.
    pub(crate) fn strays_of_unknown_step(&self, result: &ResultRef) -> Option<(u64, &'static str)> {
        self.frames_counted_in_doubt(result, |uncertainty, _| is_of_unknown_step(uncertainty, result))
    }

    /// Returns how many of the strays that were counted for a result may be another stream's or step's, and why.
    pub(crate) fn strays_of_others(&self, result: &ResultRef) -> Option<(u64, &'static str)> {
        self.frames_counted_in_doubt(result, |uncertainty, counted_in| {
            let may_be_others = self.suspects(uncertainty).any(|stream| !covers(&result.subject, stream));
            covers(&result.subject, counted_in) && (may_be_others || is_of_unknown_step(uncertainty, result))
        })
    }

    /// Adds up the damaged frames that may be a result's, were counted in one of several streams, and pass a test.
    fn frames_counted_in_doubt(
        &self,
        result: &ResultRef,
        passes: impl Fn(&Uncertainty, &StreamResults) -> bool,
    ) -> Option<(u64, &'static str)> {
        let port = port_asked_about(&result.subject, result.at);
        let mut found = None;
        for uncertainty in self.uncertain.iter().filter(|it| port.is_none() || it.port == port) {
            if let Doubt::CountedAs { stream, .. } = uncertainty.doubt
                && self.suspects(uncertainty).any(|stream| covers(&result.subject, stream))
                && passes(uncertainty, &self.streams[stream.index()])
            {
                found.get_or_insert((0, uncertainty.doubt.reason())).0 += uncertainty.frames;
            }
        }
        found
    }

    /// Returns the most by which one frame can move a result.
    fn worth_of_a_frame(&self, result: &ResultRef) -> Exact {
        use Metric::{Completed, Corrupted, Duplicates, Loss, Lost, Misdirected, Received, Transactions};
        match result.metric {
            Received | Lost | Duplicates | Misdirected | Corrupted | Completed | Transactions => Exact::ONE,
            Metric::Fragmented | Metric::Altered => Exact::ONE,
            Loss => {
                // A stream that must be dropped may share the subject, so the smallest stream gives the safe figure.
                let covered = self.streams.iter().filter(|it| covers(&result.subject, it) && it.to.copies() > 0);
                let classes = covered.flat_map(|stream| &stream.classes);
                let fewest = classes.map(|class| class.frames).min().unwrap_or(1);
                Exact::ONE / fewest.max(1).into()
            }
            _ => UNBOUNDED.into(),
        }
    }

    fn suspects<'a>(&'a self, uncertainty: &'a Uncertainty) -> impl Iterator<Item = &'a StreamResults> {
        uncertainty.streams.iter().map(|stream| &self.streams[stream.index()])
    }

    /// Returns how many frames a result would gain if some foreign frames were ours.
    fn if_ours(&self, uncertainty: &Uncertainty, result: &ResultRef, port: Option<PortId>, measured: Exact) -> u64 {
        let would_count = |stream: &StreamResults| {
            let counter = counter_for_damage(stream, uncertainty.port);
            if !may_own(stream, uncertainty.port) {
                return false;
            }
            if !result.metric.counts_arrivals() {
                return may_count_damage(result.metric, stream, uncertainty.port);
            }
            // They could not add to what was received, but they could belie that nothing arrived.
            match counter {
                Metric::Misdirected => port.is_some() || measured.is_zero(),
                _ => port.is_some() && measured.is_zero(),
            }
        };
        let matters = self.suspects(uncertainty).any(|stream| covers(&result.subject, stream) && would_count(stream));
        if matters { uncertainty.frames } else { 0 }
    }

    /// Returns how many frames a result would gain if some unmarked frames were misdirected ones, or copies.
    fn if_strays(&self, uncertainty: &Uncertainty, result: &ResultRef) -> u64 {
        let would_count = |stream: &StreamResults| match counter_for_damage(stream, uncertainty.port) {
            Metric::Misdirected => result.metric == Metric::Misdirected,
            _ => result.metric == Metric::Duplicates,
        };
        let matters = self.suspects(uncertainty).any(|stream| covers(&result.subject, stream) && would_count(stream));
        if matters { uncertainty.frames } else { 0 }
    }

    /// Returns how many frames `altered` would lose and gain if the outer tags had been seen as they came.
    fn if_another_tpid(&self, uncertainty: &Uncertainty, asks_for_other: bool, result: &ResultRef) -> (u64, u64) {
        if result.metric != Metric::Altered || !self.suspects(uncertainty).any(|it| covers(&result.subject, it)) {
            return (0, 0);
        }
        (if asks_for_other { uncertainty.frames } else { 0 }, uncertainty.frames)
    }

    /// Returns how many conversations or transactions a result would lose if hosts had obeyed some resets.
    fn if_given_up(&self, uncertainty: &Uncertainty, result: &ResultRef) -> u64 {
        if !self.suspects(uncertainty).any(|stream| covers(&result.subject, stream)) {
            return 0;
        }
        match result.metric {
            Metric::Completed | Metric::Cps => uncertainty.frames,
            // A conversation has fewer transactions than steps.
            Metric::Transactions | Metric::Tps => uncertainty.frames.saturating_mul(uncertainty.streams.len() as u64),
            _ => 0,
        }
    }

    /// Returns how many duplicates of the streams that a subject covers differ from their `arrives`.
    pub(crate) fn altered_copies(&self, subject: &Subject) -> u64 {
        let covered = self.streams.iter().filter(|stream| covers(subject, stream));
        covered.map(|stream| stream.total(|tally| tally.altered_copies)).sum()
    }

    /// Returns whether frames are in doubt, and all of them may be those of the device's own protocols.
    pub(crate) fn has_only_few_unmarked(&self) -> bool {
        !self.uncertain.is_empty() && self.uncertain.iter().all(|it| it.doubt == Doubt::FewUnmarked)
    }

    /// Returns how many of a subject's lost frames may have gone to a wrong port unseen, and why.
    pub(crate) fn unseen_strays_of(&self, summary: &Summary) -> Option<(u64, &'static str)> {
        let why = self.unseen_strays?;
        let lost = summary.get(Metric::Lost).value()?.value.floor_u64();
        (lost > 0).then_some((lost, why))
    }

    /// Returns how many frames a result would lose and gain if some damaged ones were of another stream or class.
    fn if_another_stream(
        &self,
        uncertainty: &Uncertainty,
        counted_in: StreamId,
        dscp: Option<u8>,
        result: &ResultRef,
        measured: Exact,
    ) -> (u64, u64) {
        let denies_arrivals = result.metric.counts_arrivals() && measured.is_zero();
        let would_count = |stream: &StreamResults| {
            covers(&result.subject, stream)
                && (denies_arrivals || may_count_damage(result.metric, stream, uncertainty.port))
        };
        if is_of_unknown_step(uncertainty, result) && !denies_arrivals && self.suspects(uncertainty).any(would_count) {
            return (uncertainty.frames, uncertainty.frames);
        }
        let is_other_class = matches!(result.subject, Subject::Class(code) if dscp != Some(code));
        let is_counted = would_count(&self.streams[counted_in.index()]) && !is_other_class;
        if is_counted && !denies_arrivals && !self.suspects(uncertainty).all(would_count) {
            (uncertainty.frames, 0)
        } else if !is_counted && self.suspects(uncertainty).any(would_count) {
            (0, uncertainty.frames)
        } else {
            (0, 0)
        }
    }

    /// Returns how many frames a result would lose and gain if some that were received were copies.
    fn if_copies(&self, uncertainty: &Uncertainty, result: &ResultRef) -> (u64, u64) {
        use Metric::{Completed, Cps, Duplicates, Loss, Lost, Outage, Tps, Transactions};
        let port = port_asked_about(&result.subject, result.at);
        let is_due = |stream: &StreamResults| port.is_none_or(|port| stream.to.ports().contains(&port));
        if !self.suspects(uncertainty).any(|stream| covers(&result.subject, stream) && is_due(stream)) {
            return (0, 0);
        }
        match result.metric {
            Lost | Loss | Outage | Duplicates => (0, uncertainty.frames),
            // The frames that the copies stand in for may have come damaged beyond recognition.
            Metric::Corrupted | Metric::Fragmented if uncertainty.doubt == Doubt::MayBeCopies => {
                (0, uncertainty.frames)
            }
            Completed | Cps | Transactions | Tps => (uncertainty.frames, 0),
            metric if metric.counts_arrivals() => (uncertainty.frames, 0),
            _ => (0, 0),
        }
    }

    /// Returns how many frames the result of one step or class would lose and gain if the faults were another's.
    fn if_another_part(&self, uncertainty: &Uncertainty, result: &ResultRef) -> (u64, u64) {
        let is_of_one_part = matches!(
            (uncertainty.doubt, &result.subject),
            (Doubt::WhichStep, Subject::Step(..)) | (Doubt::WhichClass, Subject::Class(_))
        );
        let is_of_arrivals = result.metric.needs().iter().any(|need| matches!(need, Need::Arrivals | Need::Strays));
        if is_of_one_part && is_of_arrivals && self.suspects(uncertainty).any(|it| covers(&result.subject, it)) {
            (uncertainty.frames, uncertainty.frames)
        } else {
            (0, 0)
        }
    }
}
