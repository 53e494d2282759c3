//! Turns a finished pass into results, and rules out whatever the captures cannot answer.
//!
//! There are four ways to rule something out, from the widest to the narrowest. A fault makes every criterion on the
//! trial invalid. A result that is marked as not measured makes the criteria on that result invalid. One that is
//! unproven does so only to those that pass. A margin says how far a result may be from the truth, and makes invalid
//! only the criteria that such an error could overturn.

mod conformance;
mod gaps;
mod identity;
mod order;
mod receiving;
mod sending;
mod start_times;
mod unmeasured;

use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::{Direction, PortId};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Quantity;

use super::pass::Pass;
use super::run_record;
use super::send_times::PortSending;
use super::source::Source;
use super::unproven::Unproven;
use crate::evidence::digest_of;
use crate::results::{Margin, Remark, TesterReport, TrialResults};

/// Gathers the tester's report and the margins.
struct Validity<'a> {
    trial: &'a Trial,
    tolerance: Tolerance,
    tester: TesterReport,
    margins: Vec<Margin>,
    unproven: Vec<Unproven>,
    /// One entry for each port.
    has_receive_capture: Vec<bool>,
    /// The signatures are those of a live run, and so they say when the frames really left.
    is_live: bool,
    /// The files are those of `run --capture`, and that run has checked its own sending. None is of other traffic.
    is_run_record: bool,
    /// Each of those files also says that its run sent this very trial.
    run_sent_this_trial: bool,
    /// One entry for each port: a receive capture of it leaves out the frames that are not IP.
    captures_only_ip: Vec<bool>,
}

/// `label` names the test and the trial. `stopped` says that the user interrupted the pass before the ends of the files.
pub(super) fn results(
    mut pass: Pass<'_>,
    sources: &[Source<'_>],
    label: &str,
    tolerance: Tolerance,
    stopped: bool,
) -> (TrialResults, Vec<Unproven>) {
    pass.flush();
    let trial = pass.trial;
    let mut validity = Validity::new(&pass, sources, label, tolerance);
    if stopped {
        validity.tester.add(Remark::ReadingInterrupted);
    }
    // Such a file may be empty, and then no frame has shown this.
    for (lacks_ethernet, only_ip) in pass.lacks_ethernet.iter_mut().zip(&validity.captures_only_ip) {
        *lacks_ethernet |= only_ip;
    }
    validity.describe(&pass, sources);
    validity.check_recorded_runs(sources);
    validity.check_conformance(&pass);
    validity.check_identity(&pass, sources);
    validity.check_sending(&pass, sources);
    let has_left = identity::shown_to_leave(&pass);
    validity.check_order(&pass);
    validity.check_arrivals_after_settling(pass.after_settling);
    if pass.arrivals.lookahead.fell_behind() {
        validity.tester.add(Remark::CaptureJumpsAhead);
    }

    // The analyser adds its own faults to the report, such as frames that were planned and not sent.
    let offered = sending::offered(trial, &pass.send_times);
    let mut results = pass.arrivals.analyser.finish(offered, std::mem::take(&mut validity.tester));
    validity.tester = std::mem::take(&mut results.tester);
    results.foreign = pass.foreign;
    pass.listening.mark_unmeasured(&pass.lacks_ethernet, &mut results);
    for (counted, ambiguous) in results.streams.iter_mut().zip(pass.arrivals.ambiguous) {
        counted.ambiguous = ambiguous;
    }

    validity.check_unseen_streams_were_sent(&results, &has_left);
    validity.check_receiving(&mut results, sources);
    validity.check_unsigned_streams_were_found(&results, &pass.send_times);
    for ((stream, observed), counted) in trial.streams.iter().zip(&pass.observed).zip(&mut results.streams) {
        let sending = pass.send_times.ports[stream.from.0].as_ref();
        validity.mark_counts_unmeasured(stream, observed, counted);
        if stream.to.ports().iter().any(|port| pass.lacks_ethernet[port.0]) {
            validity.mark_ethernet_unmeasured(stream, counted);
        }
        validity.mark_times_unmeasured(stream, observed, sending, counted);
    }
    if !validity.is_live && pass.send_times.ports.iter().flatten().all(PortSending::is_export) {
        validity.check_start_of_clock(&pass.observed);
        validity.check_streams_were_together(&pass.observed, &results.streams);
    }
    results.tester = validity.tester;
    results.margins.extend(validity.margins);
    (results, validity.unproven)
}

impl<'a> Validity<'a> {
    fn new(pass: &Pass<'a>, sources: &[Source<'_>], label: &str, tolerance: Tolerance) -> Self {
        let mut has_receive_capture = vec![false; pass.trial.ports.len()];
        for tap in sources.iter().flat_map(|source| &source.file.taps) {
            has_receive_capture[tap.port.0] |= tap.direction == Direction::Rx;
        }
        let mut captures_only_ip = vec![false; pass.trial.ports.len()];
        for source in sources {
            for (interface, described) in source.interfaces.iter().zip(source.file.reader.interfaces()) {
                for role in interface.roles.iter().filter(|role| role.receives) {
                    captures_only_ip[role.port.0] |= described.link.holds_only_ip();
                }
            }
        }
        let readers = || sources.iter().map(|source| &source.file.reader);
        let digest = readers().all(run_record::is_run_record).then(|| digest_of(pass.trial));
        let digest = digest.as_deref();
        Self {
            trial: pass.trial,
            tolerance,
            tester: TesterReport::default(),
            margins: Vec::new(),
            unproven: Vec::new(),
            is_run_record: digest.is_some_and(|ours| readers().filter_map(run_record::digest).all(|it| it == ours)),
            run_sent_this_trial: digest
                .is_some_and(|ours| readers().all(|it| run_record::is_of_trial(it, ours, label))),
            captures_only_ip,
            has_receive_capture,
            is_live: pass.tag.is_some_and(|tag| tag != pass.export_tag),
        }
    }

    /// Notes which files were read, and what is assumed about them.
    fn describe(&mut self, pass: &Pass<'_>, sources: &[Source<'_>]) {
        let mut files = Vec::new();
        for source in sources {
            for tap in &source.file.taps {
                let direction = if tap.direction == Direction::Tx { "tx" } else { "rx" };
                files.push(format!("{} ({} {direction})", source.file.name, self.trial.port(tap.port).name));
            }
        }
        self.note(Remark::JudgedFromCaptures { files: files.join(", ") });

        let is_both_ends = |source: &Source<'_>| source.interfaces.iter().any(|interface| interface.is_both_ends);
        for source in sources.iter().filter(|source| source.is_export || is_both_ends(source)) {
            self.note(Remark::CaptureIsExport { file: source.file.name.clone() });
        }
        let mut uncaptured = self.trial.sending_ports();
        uncaptured.retain(|port| pass.send_times.ports[port.0].is_none());
        if !uncaptured.is_empty() {
            self.note(Remark::NoTxCapture { ports: self.port_names(&uncaptured) });
        }
        let leaving: u64 = pass.observed.iter().map(|observed| observed.leaving).sum();
        if leaving > 0 {
            self.note(Remark::LeavingFrames { frames: Quantity::number(leaving) });
        }
    }

    /// Adds a remark, unless the report already has it.
    fn note(&mut self, note: Remark) {
        if !self.tester.remarks.contains(&note) {
            self.tester.add(note);
        }
    }

    fn port_names(&self, ports: &[PortId]) -> String {
        let names: Vec<String> = ports.iter().map(|&port| format!("`{}`", self.trial.port(port).name)).collect();
        names.join(", ")
    }

    /// How many nanoseconds sooner or later than planned a sender may end.
    fn allowance(&self) -> u64 {
        (self.trial.end() * self.tolerance.rate + self.tolerance.lateness).nanos().0
    }
}
