//! What captures cannot answer: faults of the whole trial, and margins of error.

use trafspec_ir::frames::Offered;
use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::{Direction, Metric, PortId};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Nanos, Quantity};

use super::lookahead::AHEAD;
use super::pass::Pass;
use super::source::Source;
use super::timing::SendTimes;
use crate::results::{Margin, Remark, TesterReport, TrialResults};

/// Stands for a count that has no bound.
const ANY_NUMBER: u64 = 1 << 48;
/// Fewer unknown frames than this are no sign that the place in the plan was lost.
const STRAY_FRAMES: u64 = 1000;

/// The tester's report and the margins, as they are gathered.
pub(super) struct Validity<'a> {
    pub trial: &'a Trial,
    tolerance: Tolerance,
    pub tester: TesterReport,
    pub margins: Vec<Margin>,
    /// By port: whether it has a receive capture.
    pub watched: Vec<bool>,
    /// The signatures are those of a live run, and so tell when frames really left.
    pub is_live: bool,
}

/// Frames that a capture is known to lack.
struct Gap {
    port: PortId,
    frames: u64,
    why: String,
}

pub(super) fn close(mut pass: Pass<'_>, sources: &[Source<'_>], tolerance: Tolerance, stopped: bool) -> TrialResults {
    pass.flush();
    let trial = pass.trial;
    let taps = || sources.iter().flat_map(|source| &source.file.taps);
    let is_watched = |port| taps().any(|tap| tap.port == PortId(port) && tap.direction == Direction::Rx);
    let mut validity = Validity {
        trial,
        tolerance,
        tester: TesterReport::default(),
        margins: Vec::new(),
        watched: (0..trial.ports.len()).map(is_watched).collect(),
        is_live: pass.tag.is_some_and(|tag| tag != pass.export_tag),
    };
    if stopped {
        validity.tester.add(Remark::ReadingInterrupted);
    }
    validity.describe(&pass, sources);
    validity.check_identity(&pass, sources);
    let offered = validity.check_sending(&pass, sources);
    let Pass { arrivals, streams: observed, send_times, lacks_ethernet, foreign, .. } = pass;
    let mut results = arrivals.analyser.finish(offered, std::mem::take(&mut validity.tester));
    (validity.tester, results.foreign) = (std::mem::take(&mut results.tester), foreign);
    results.streams.iter_mut().zip(arrivals.ambiguous).for_each(|(stream, ambiguous)| stream.ambiguous = ambiguous);
    validity.check_receiving(&results, sources);
    for ((stream, observed), counted) in trial.streams.iter().zip(&observed).zip(&mut results.streams) {
        validity.mark_counts_unmeasured(stream, observed, &send_times, &lacks_ethernet, counted);
        validity.mark_times_unmeasured(stream, observed, send_times.ports[stream.from.0].as_ref(), counted);
    }
    results.tester = validity.tester;
    results.margins.extend(validity.margins);
    results
}

fn count(number: u64) -> Quantity {
    Quantity::number(number)
}

fn gaps(sources: &[Source<'_>], direction: Direction) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for source in sources {
        let (name, reader) = (&source.file.name, &source.file.reader);
        let ports = source.file.taps.iter().filter(|tap| tap.direction == direction).map(|tap| tap.port);
        for port in ports {
            let mut add = |frames, why: String| gaps.extend((frames > 0).then_some(Gap { port, frames, why }));
            let interfaces = source.interfaces.iter().zip(reader.interfaces());
            let own = interfaces.filter(|(found, _)| source.is_export || found.roles.iter().any(|r| r.port == port));
            let (cut, dropped) =
                own.fold((0, 0u64), |sums, (found, told)| (sums.0 + found.cut, sums.1.saturating_add(told.dropped())));
            add(cut, format!("{name} has only the start of {} frames (capture with `-s 0`)", count(cut)));
            add(dropped, format!("{name} says that the capture dropped {} frames", count(dropped)));
            add(reader.cut_short().map_or(0, |_| ANY_NUMBER), format!("{name} ends inside a record"));
        }
    }
    gaps
}

impl Validity<'_> {
    fn names(&self, ports: impl IntoIterator<Item = PortId>) -> Option<String> {
        let names = ports.into_iter().map(|port| format!("`{}`", self.trial.port(port).name));
        names.reduce(|all, name| format!("{all}, {name}"))
    }

    pub fn note(&mut self, note: Remark) {
        if !self.tester.remarks.contains(&note) {
            self.tester.add(note);
        }
    }

    /// How far from the plan a sender may end.
    pub fn allowance(&self) -> u64 {
        (self.trial.end() * self.tolerance.rate + self.tolerance.lateness).nanos().0
    }

    fn describe(&mut self, pass: &Pass<'_>, sources: &[Source<'_>]) {
        let taps = sources.iter().flat_map(|source| source.file.taps.iter().map(move |tap| (tap, &source.file.name)));
        let files = taps.map(|(tap, name)| {
            let direction = if tap.direction == Direction::Tx { "tx" } else { "rx" };
            format!("{name} ({} {direction})", self.trial.port(tap.port).name)
        });
        self.note(Remark::JudgedFromCaptures { files: files.collect::<Vec<_>>().join(", ") });
        for source in sources.iter().filter(|source| source.is_export) {
            self.note(Remark::CaptureIsExport { file: source.file.name.clone() });
        }
        let assumed = self.trial.sending_ports().into_iter().filter(|port| pass.send_times.ports[port.0].is_none());
        if let Some(ports) = self.names(assumed) {
            self.note(Remark::NoTxCapture { ports });
        }
        let leaving: u64 = pass.streams.iter().map(|stream| stream.leaving).sum();
        if leaving > 0 {
            self.note(Remark::LeavingFrames { frames: count(leaving) });
        }
    }

    /// Whether the captures hold this trial, and no other like it.
    fn check_identity(&mut self, pass: &Pass<'_>, sources: &[Source<'_>]) {
        let sent = pass.send_times.streams.iter().zip(&pass.streams).any(|(sent, seen)| sent.frames + seen.leaving > 0);
        if pass.arrived == 0 && !sent {
            let gaps = [Direction::Rx, Direction::Tx].into_iter().flat_map(|direction| gaps(sources, direction));
            let causes: String = gaps.map(|gap| format!("; {}", gap.why)).collect();
            self.tester.add(Remark::TrialNotInCaptures { causes });
        }
        if let (Some(own), false) = (pass.tag, pass.other_tags.is_empty()) {
            let others = pass.other_tags.iter().map(|(tag, &frames)| format!("{tag} ({} frames)", count(frames)));
            let others = others.collect::<Vec<_>>().join(", ");
            self.tester.add(Remark::SeveralTrials { first: own.number(), others });
        }
    }

    /// Holds the transmit captures to the plan, as a run holds its senders.
    fn check_sending(&mut self, pass: &Pass<'_>, sources: &[Source<'_>]) -> Vec<Offered> {
        let (trial, SendTimes { ports, streams }) = (self.trial, &pass.send_times);
        let is_short = |port| trial.streams_from(port).any(|(id, stream)| streams[id.index()].frames < stream.count);
        for gap in gaps(sources, Direction::Tx).into_iter().filter(|gap| is_short(gap.port)) {
            self.tester.add(Remark::TxCaptureIncomplete { why: gap.why });
        }
        if pass.repeated > 0 {
            self.tester.add(Remark::SentTwice { frames: count(pass.repeated) });
        }
        let timed = || ports.iter().flatten().filter_map(|sending| Some((sending, sending.offsets?)));
        let start = timed().map(|(_, offsets)| offsets.least).min().unwrap_or(0);
        let coarseness = timed().map(|(sending, _)| sending.coarseness).max().unwrap_or(0);
        for (at, sending) in ports.iter().enumerate() {
            let Some((sending, offsets)) = sending.as_ref().and_then(|sending| Some((sending, sending.offsets?)))
            else {
                continue;
            };
            let (name, allowed) = (&trial.ports[at].name, self.allowance() + coarseness);
            let (stretch, delay) = (offsets.last.abs_diff(offsets.first), offsets.least.abs_diff(start));
            // Frames that are missing put those after them out of step with the plan.
            if is_short(PortId(at)) {
                continue;
            } else if stretch > allowed {
                let more_or_less = if offsets.last > offsets.first { "more" } else { "less" };
                self.tester.add(Remark::PortOffPace { name: name.clone(), by: Nanos(stretch).time(), more_or_less });
            } else if delay > allowed {
                self.tester.add(Remark::PortsOutOfStep { name: name.clone(), by: Nanos(delay).time() });
            }
            let lateness = Nanos((sending.lateness + delay).saturating_sub(coarseness));
            self.tester.max_lateness = self.tester.max_lateness.max(lateness);
        }
        for (id, stream) in trial
            .numbered()
            .filter(|&(id, stream)| streams[id.index()].most_ahead > stream.burst && !is_short(stream.from))
        {
            let early = stream.slots(streams[id.index()].most_ahead.saturating_sub(stream.burst));
            if early.nanos().0 > self.allowance() && !self.tester.has_faults() {
                self.tester.add(Remark::StreamRanAhead { stream: stream.name.clone(), by: early });
            }
        }
        self.tester.late = self.tester.max_lateness > self.tolerance.lateness.nanos();
        let offered = trial.numbered().map(|(id, stream)| match &ports[stream.from.0] {
            Some(sending) => {
                let lateness = sending.offsets.filter(|_| !is_short(stream.from)).map(|o| o.last.abs_diff(o.least));
                Offered { stream: id, frames: streams[id.index()].frames, lateness: Nanos(lateness.unwrap_or(0)) }
            }
            None => Offered { stream: id, frames: stream.count, lateness: Nanos(0) },
        });
        offered.collect()
    }

    /// Frames may have arrived where, or when, nothing was captured.
    fn check_receiving(&mut self, results: &TrialResults, sources: &[Source<'_>]) {
        let unwatched: Vec<_> = (0..self.watched.len()).map(PortId).filter(|port| !self.watched[port.0]).collect();
        for &port in &unwatched {
            let name = &self.trial.port(port).name;
            let why =
                format!("frames may have gone astray to port `{name}`, which has no capture; give `--rx {name}=FILE`");
            self.margins.push(Margin::more(|metric| metric == Metric::Misdirected, port, ANY_NUMBER, why));
        }
        if let Some(ports) = self.names(unwatched) {
            self.note(Remark::NoRxCapture { ports });
        }
        for Gap { port, frames, why } in gaps(sources, Direction::Rx) {
            if results.streams.iter().any(|stream| stream.to.ports().contains(&port) && stream.lost() > 0) {
                self.tester.add(Remark::RxCaptureIncomplete { why: why.clone() });
            } else {
                self.note(Remark::CaptureHasGaps { why: why.clone() });
            }
            let is_extra = |metric| matches!(metric, Metric::Duplicates | Metric::Misdirected | Metric::Corrupted);
            self.margins.push(Margin::more(is_extra, port, frames.min(ANY_NUMBER), why));
        }
        let dropped = sources.iter().map(|source| source.file.reader.dropped()).fold(0, u64::saturating_add);
        self.tester.dropped = Some(dropped).filter(|&dropped| dropped > 0);

        let unsigned = || self.trial.streams.iter().zip(&results.streams).filter(|(stream, _)| !stream.signed);
        let missing: u64 = unsigned().map(|(_, counted)| counted.lost()).sum();
        if self.trial.frames() > AHEAD as u64 && (STRAY_FRAMES..=results.foreign).contains(&missing) {
            self.tester.add(Remark::UnsignedFramesUnplaced);
        }
        let may_lose_its_place = unsigned().any(|(stream, counted)| stream.to.copies() == 0 || counted.lost() > 0);
        if self.trial.frames() > AHEAD as u64 && may_lose_its_place && results.foreign > 0 {
            let why = "unknown frames arrived, which may be unsigned ones that are too far from the plan to be known";
            self.margins.push(Margin::more_misdirected(results.foreign, why));
        }
    }
}
