//! `run`: sends each test on a back end, and reports its verdict.

mod check_lab;
mod evidence;
mod list;
mod live_rates;
mod missing_frames;
mod resume;
mod time_left;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use trafspec_compiler::Diagnostic;
use trafspec_ir::limits;
use trafspec_ir::program::{Program, Step, Test};
use trafspec_ir::source::{Problem, Span};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Quantity;
use trafspec_runtime::backend::{Backend, BackendError, Control};
#[cfg(feature = "dpdk")]
use trafspec_runtime::backends::live::KeptPorts;
use trafspec_runtime::backends::simulator::{self, Simulator};
use trafspec_runtime::backends::{otg, trex};
use trafspec_runtime::judge::{TestOutcome, Verdict};
use trafspec_runtime::report::{Report, RunFlags};
use trafspec_runtime::runner::run_test_against;

pub use self::check_lab::check_lab;
use super::run::evidence::{CaptureFlags, Captures};
use super::run::live_rates::LiveRates;
use super::run::time_left::TimeLeft;
use crate::failure::{Exit, Failure, Result};
use crate::input::{Loaded, SharedFlags};
use crate::reports::{ReportFiles, Reporting};
use crate::several::Specs;
use crate::{input, output, signals, terminal};

#[derive(clap::Args)]
pub struct Run {
    /// Specs, folders of specs, or IR files from `compile`
    #[arg(value_name = "SPEC", required = true)]
    specs: Vec<PathBuf>,
    #[command(flatten)]
    reports: ReportFiles,
    #[command(flatten)]
    captures: CaptureFlags,
    /// Keep the tests that have a result in this file of `--json`, and run the rest; without `--json`, add them to it
    #[arg(long, value_name = "RESULTS")]
    resume: Option<PathBuf>,
    /// Send nothing and write no report; show the tests that would run, with their tags and how long they take
    #[arg(long)]
    list: bool,
    /// Let the simulator send more than 1G frames, queue more than 30M, or keep more than 10M connections
    #[arg(long)]
    force: bool,
    /// Run without the spec's actions, and probes that the simulator lacks; the reports say so
    #[arg(long)]
    skip_actions: bool,
    /// With the `otg` or `trex` driver, send the nearest thing to what it cannot; the reports list each difference
    #[arg(long)]
    approximate: bool,
    #[command(flatten)]
    shared: SharedFlags,
}

impl Run {
    pub fn execute(self) -> Result {
        let specs = Specs::load(&self.specs, &self.shared)?.all_compiled()?.with_tests()?;
        if self.list {
            // A list needs the baseline only to check that a run can be resumed.
            let baseline = if self.resume.is_some() { self.reports.read_baseline()? } else { None };
            return list::print(&specs.loaded, &self.first_report(&specs, baseline.as_ref())?);
        }
        let is_several = specs.several.is_some();
        for loaded in &specs.loaded {
            self.check_before_sending(loaded, is_several).inspect_err(|_| name_spec(loaded, is_several))?;
        }
        let stop = signals::stop_flag()?;
        let mut captures = Vec::new();
        for loaded in &specs.loaded {
            captures.push(self.captures.plan(loaded, is_several, LiveRates::new(loaded.live_lab().is_none()))?);
        }
        let mut outputs: Vec<&Path> =
            self.reports.paths().into_iter().chain(captures.iter().flat_map(Captures::paths)).collect();
        let mut inputs: Vec<&Path> =
            specs.loaded.iter().flat_map(Loaded::files).chain(self.reports.baseline()).collect();
        let resumed = self.resume.as_deref();
        match (resumed, self.reports.json()) {
            (Some(resumed), None) => outputs.push(resumed),
            (Some(resumed), Some(json)) if input::real_path(resumed) != input::real_path(json) => inputs.push(resumed),
            _ => {}
        }
        output::check(&outputs, &inputs)?;

        let baseline = self.reports.read_baseline()?;
        let report = self.first_report(&specs, baseline.as_ref())?;
        let mut reporting = self.reports.begin(report, baseline, resumed);
        if resumed.is_some() {
            reporting.show_stored(|verdict| verdict != Verdict::Invalid);
        }
        #[cfg(feature = "dpdk")]
        let _dpdk_ports = is_several.then(|| KeptPorts::for_programs(specs.loaded.iter().map(|spec| &spec.program)));
        let mut time_left = TimeLeft::new(&specs.loaded, reporting.report());
        let mut captured = Exit::Done;
        for (at, (loaded, mut captures)) in specs.loaded.iter().zip(captures).enumerate() {
            let is_first = at == 0;
            captures.keep_files_of(|test| reporting.report().has_result(&loaded.program, &loaded.program.tests[test]));
            if !is_first && stop.load(Ordering::Relaxed) {
                record_not_run(loaded, &Problem::error("interrupted"), &mut reporting);
            } else if let Err(error) = self.run_spec(loaded, &stop, &mut captures, &mut time_left, &mut reporting) {
                name_spec(loaded, is_several);
                let failure = loaded.failure(std::slice::from_ref(error.problem()));
                // Once a test has run, its result must reach the reports.
                if is_first && matches!(error, BackendError::Refused(_)) {
                    return Err(failure);
                }
                terminal::report(failure);
                record_not_run(loaded, error.problem(), &mut reporting);
            }
            captured = std::cmp::max_by_key(captured, captures.finish(), |&exit| exit as u8);
        }
        // A missing capture must not hide what was found of the device.
        reporting.finish().map(|verdict| if verdict == Exit::Done { captured } else { verdict })
    }

    fn first_report(&self, specs: &Specs, baseline: Option<&input::StoredResults>) -> Result<Report> {
        let baseline = baseline.map(|stored| &*stored.text);
        let flags = RunFlags { skips_actions: self.skip_actions, baseline, about: self.reports.about() };
        resume::first_report(specs, self.resume.as_deref(), &flags)
    }

    fn check_before_sending(&self, loaded: &Loaded, is_several: bool) -> Result<()> {
        if loaded.live_lab().is_none() && !self.force {
            check_simulated_frames(loaded)?;
        }
        if self.captures.is_set() && loaded.live_lab().is_some_and(|lab| otg::is_used(lab, &loaded.program)) {
            return Err(Failure::new(
                "`--capture` does not work with the `otg` driver, which reads counters, not frames",
                "leave it out, or capture with the tester's own tools and give the files to `verify`",
            ));
        }
        if self.captures.is_set() && loaded.live_lab().is_some_and(|lab| trex::is_used(lab, &loaded.program)) {
            return Err(Failure::new(
                "`--capture` does not work with the `trex` driver",
                "leave it out, or use the `linux`, `xdp` or `dpdk` driver",
            ));
        }
        // A lab that does not fit the last spec must not come to light only after the others have run.
        if is_several && let Some(lab) = loaded.live_lab() {
            check_lab::unopened(loaded, lab).map_err(|error| loaded.failure(std::slice::from_ref(error.problem())))?;
        }
        Ok(())
    }

    /// Opens the back end for one spec, runs its tests, and closes it again.
    fn run_spec(
        &self,
        loaded: &Loaded,
        stop: &AtomicBool,
        captures: &mut Captures<LiveRates>,
        time_left: &mut TimeLeft,
        reporting: &mut Reporting<'_>,
    ) -> std::result::Result<(), BackendError> {
        let program = &loaded.program;
        if program.tests.iter().all(|test| reporting.report().has_result(program, test)) {
            return Ok(());
        }
        let commands = &loaded.commands(self.skip_actions);
        let mut backend = open(loaded, &commands.folder, self.approximate, self.force)?;
        reporting.set_backend(&backend.name(), backend.simulated());
        reporting.store();
        for (at, test) in program.tests.iter().enumerate() {
            if !reporting.report().has_result(program, test) {
                captures.display().test_started(time_left.next_test());
                let (baseline, started) = (reporting.baseline_for(program, test), Instant::now());
                let mut control = Control { stop, observer: captures, commands };
                let outcome = run_test_against(&baseline, program, test, &mut *backend, &mut control);
                reporting.add(program, test, &outcome, started.elapsed());
            }
            captures.test_ended(at);
        }
        terminal::diagnose(&Diagnostic::from_problems(&loaded.program.sources, &backend.close()));
        Ok(())
    }
}

/// Says which of several specs the next error is about, since the error may point into a library or at nothing.
fn name_spec(loaded: &Loaded, is_several: bool) {
    if is_several {
        terminal::note(format_args!("{} cannot run:\n", loaded.path.display()));
    }
}

fn open(
    loaded: &Loaded,
    lab_folder: &Path,
    approximate: bool,
    force: bool,
) -> std::result::Result<Box<dyn Backend>, BackendError> {
    match loaded.live_lab() {
        None if force => Ok(Box::new(Simulator::new(&loaded.program.ports).without_memory_limit())),
        None => Ok(Box::new(Simulator::new(&loaded.program.ports))),
        Some(lab) if otg::is_used(lab, &loaded.program) => otg::open(lab, lab_folder, &loaded.program, approximate),
        Some(lab) if trex::is_used(lab, &loaded.program) => trex::open(lab, &loaded.program, approximate),
        #[cfg(target_os = "linux")]
        Some(lab) => trafspec_runtime::backends::live::open(lab, &loaded.program),
        #[cfg(not(target_os = "linux"))]
        Some(_) => Err(BackendError::Refused(
            Problem::error("the drivers of a lab need Linux").help("leave out `--lab` to use the simulator"),
        )),
    }
}

/// Every test of the spec that has no result is invalid, so that no report can pass without it.
fn record_not_run(loaded: &Loaded, problem: &Problem, reporting: &mut Reporting<'_>) {
    for test in &loaded.program.tests {
        if !reporting.report().has_result(&loaded.program, test) {
            let outcome = TestOutcome { problems: vec![problem.clone()], ..TestOutcome::new(test) };
            reporting.add_silently(&loaded.program, test, &outcome);
        }
    }
}

fn check_simulated_frames(loaded: &Loaded) -> Result<()> {
    let mut frames = 0u64;
    let mut too_large = None;
    for test in &loaded.program.tests {
        let of_test = most_frames(&loaded.program, test, 0, &mut too_large);
        frames = frames.saturating_add(of_test.map_err(|problems| loaded.failure(&problems))?);
    }
    if frames > limits::SIMULATED_FRAMES {
        return Err(Failure::new(
            format!("this run would simulate up to {} frames, and the limit is 1G", Quantity::number(frames)),
            "send for less time, choose a test with `--test`, or simulate them all with `--force`",
        ));
    }
    if let Some((span, excess)) = too_large {
        let problem = Problem::error(format!("the simulated device would hold {excess}"))
            .at(span, "in this trial")
            .help("send for less time, give the `dut` a smaller `buffer` or table, or run with `--force`");
        return Err(loaded.failure(&[problem]));
    }
    Ok(())
}

/// The most frames that a test sends from the step with index `first` on.
///
/// `too_large` gets the first trial in which the simulated device would hold too much.
fn most_frames(
    program: &Program,
    test: &Test,
    first: usize,
    too_large: &mut Option<(Span, String)>,
) -> std::result::Result<u64, Vec<Problem>> {
    let mut frames = 0u64;
    for (index, step) in test.steps.iter().enumerate().skip(first) {
        let of_step = match step {
            Step::Trial(spec) => {
                let trial = Trial::planned(program, &program.ports, spec)?;
                if too_large.is_none() && trial.frames() <= limits::SIMULATED_FRAMES {
                    *too_large = simulator::predicted_excess(test, &trial).map(|excess| (spec.span, excess));
                }
                trial.frames()
            }
            Step::Measure(measure) => trafspec_runtime::procedures::most_frames(program, measure)?,
            Step::Search(search) => {
                let mut of_round = 0;
                for round in search.ends() {
                    of_round =
                        of_round.max(most_frames(program, &test.round((index, search), round), index, too_large)?);
                }
                of_round.saturating_mul(search.most_rounds().into())
            }
            Step::Expect(_) | Step::Do(_) | Step::Wait(_) => 0,
        };
        frames = frames.saturating_add(of_step);
    }
    Ok(frames)
}
