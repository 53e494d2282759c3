//! Judges one trial from capture files, with the analyser and the judge of a run.
//!
//! `source` reads each file and says at which ports a frame was seen. `pass` takes the frames of all files in order of
//! time, and tells departures from arrivals, while `conformance` compares them with the spec. `validity` then rules out
//! what the files cannot answer.

mod analyser;
mod chosen_trial;
mod conformance;
mod delays;
mod export;
mod frame;
mod interfaces;
mod lookahead;
mod observed;
mod pass;
mod run_record;
mod send_times;
mod source;
mod unproven;
mod validity;

use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::{Destination, Direction, Port, PortId, Program};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Stream, Trial};
use trafspec_wire::capture::Reader;
use trafspec_wire::signature::TrialTag;

pub use self::chosen_trial::Captured;
use self::pass::Pass;
use self::source::Source;
use self::unproven::Unproven;
use crate::backend::{Backend, BackendError, Control};
use crate::judge::{Baseline, TestOutcome};
use crate::results::{Provided, TrialResults};
use crate::runner::run_test_against;

/// What a file is said to hold: the frames that one port sent, or those that it received.
#[derive(Clone, Debug, PartialEq)]
pub struct Tap {
    pub port: PortId,
    pub direction: Direction,
    /// The name or number of the file's interface, if the user gave one.
    pub interface: Option<String>,
    /// The port's interface in the lab file.
    pub device: Option<String>,
}

impl Tap {
    /// Whether it was given as `--rx PORT=FILE`, which names no interface.
    fn is_whole_file_rx(&self) -> bool {
        self.direction == Direction::Rx && self.interface.is_none()
    }
}

pub struct CaptureFile {
    /// What messages call the file.
    pub name: String,
    pub reader: Reader,
    pub taps: Vec<Tap>,
}

pub struct Captures {
    pub ports: Vec<Port>,
    pub files: Vec<CaptureFile>,
    pub tolerance: Tolerance,
    /// If this is `None`, the trial's tag is found in the frames.
    pub tag: Option<TrialTag>,
}

impl Captures {
    pub const NAME: &str = "captures";

    /// Reads the files to their ends. An error is a file that cannot be read, or is not what it was said to be.
    pub fn judge(
        &mut self,
        program: &Program,
        captured: Captured<'_>,
        baseline: &Baseline,
        control: &mut Control<'_>,
    ) -> Result<TestOutcome, Problem> {
        let (test, notes) = captured.narrowed();
        let label = test.label_of(captured.step);
        let mut backend = CaptureBackend { captures: self, program, label, refusal: None, unproven: Vec::new() };
        let mut outcome = run_test_against(baseline, program, &test, &mut backend, control);
        if let Some(refusal) = backend.refusal {
            return Err(refusal);
        }
        unproven::take_back_passes(&mut outcome, &test, &backend.unproven);
        outcome.notes.extend(notes);
        Ok(outcome)
    }

    /// Merges the files by time, and gives each frame to the pass once for every port that saw it.
    fn read(
        &mut self,
        program: &Program,
        trial: &Trial,
        label: &str,
        control: &mut Control<'_>,
    ) -> Result<(TrialResults, Vec<Unproven>), Problem> {
        let looped_back = looped_back(trial);
        let taps: Vec<Tap> = self.files.iter().flat_map(|file| file.taps.clone()).collect();
        let mut pass = Pass::new(program, trial, &looped_back, &taps, self.tag);
        let mut sources: Vec<Source<'_>> = self.files.iter_mut().map(|file| Source::new(file, trial)).collect();
        for source in &mut sources {
            source.advance()?;
        }
        loop {
            let unfinished = sources.iter_mut().filter(|source| !source.ended);
            let Some(earliest) = unfinished.min_by_key(|source| source.frame.time) else { break };
            for &role in earliest.roles() {
                pass.see(&earliest.frame, role);
            }
            earliest.advance()?;
            if control.stopped() {
                break;
            }
        }
        Ok(validity::results(pass, &sources, label, self.tolerance, control.stopped()))
    }
}

/// The trial with each stream sent to its own port, so that an analyser can count the frames that leave that port.
fn looped_back(trial: &Trial) -> Trial {
    let mut trial = trial.clone();
    trial.listens.clear();
    for stream in &mut trial.streams {
        stream.to = Destination::Each(vec![stream.from]);
        stream.arrives = None;
        stream.parts.clear();
    }
    trial
}

/// A back end that reads its trial from the captures, and sends nothing.
struct CaptureBackend<'a> {
    captures: &'a mut Captures,
    program: &'a Program,
    /// The names of the test and the trial.
    label: String,
    /// What the captures give no evidence for. It is known once they have been read.
    unproven: Vec<Unproven>,
    /// Why the files could not be read. It is kept because it is an error of the command, and no result of the test.
    refusal: Option<Problem>,
}

impl Backend for CaptureBackend<'_> {
    fn name(&self) -> String {
        Captures::NAME.to_owned()
    }

    fn ports(&self) -> &[Port] {
        &self.captures.ports
    }

    fn refusals(&self, trial: &Trial) -> Vec<Problem> {
        let errored = trial.streams.iter().filter(|stream| stream.bad_fcs || stream.has_runts());
        let refusal = |stream: &Stream| {
            let what = if stream.bad_fcs { "`fcs = bad`" } else { "runts" };
            Problem::error(format!("a capture cannot show what became of `{}`, which has {what}", stream.name))
                .at(stream.spans.name, "the NIC that captures discards such frames")
                .help("export the test with `--to ixexplorer` or `--to xena`, whose ports count them")
        };
        let mut problems: Vec<Problem> = errored.map(refusal).collect();
        for stream in &trial.streams {
            let Some(fragmentation) = &stream.fragmentation else { continue };
            let mut taps = self.captures.files.iter().flat_map(|file| &file.taps);
            if taps.any(|tap| tap.port == stream.from && tap.direction == Direction::Tx) {
                let message = format!("a `--tx` capture of the fragments of `{}` cannot be checked", stream.name);
                let help = "give only `--rx` for this trial";
                problems.push(Problem::error(message).at(fragmentation.mtu.span, "`fragment`").help(help));
            }
        }
        problems
    }

    fn provides(&self, _: &Trial) -> Provided {
        Provided::by_analyser()
    }

    fn listens(&self) -> bool {
        true
    }

    /// Whoever made the captures is taken to have changed them, and the report says so.
    fn changes_links(&self) -> bool {
        true
    }

    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        match self.captures.read(self.program, trial, &self.label, control) {
            Ok((results, unproven)) => {
                self.unproven = unproven;
                Ok(results)
            }
            Err(problem) => {
                self.refusal = Some(problem.clone());
                Err(BackendError::Refused(problem))
            }
        }
    }
}
