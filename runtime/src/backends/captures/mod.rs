//! Judges one trial from capture files, with the analyser and the judge of a run.
//!
//! `source` reads each file and says at which ports a frame was seen. `pass` takes the frames of all files in order of
//! time, and tells departures from arrivals. `validity` and `withdrawal` then rule out what the files cannot answer.

mod analyser;
mod lookahead;
mod pass;
mod source;
mod timing;
mod unmeasured;
mod validity;

use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::{Destination, Direction, Port, PortId, Program, Step, Test};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Time;
use trafspec_wire::capture::Reader;
use trafspec_wire::signature::TrialTag;

use self::pass::Pass;
use self::source::Source;
use crate::backend::{Backend, BackendError, Control};
use crate::judge::TestOutcome;
use crate::results::{Provided, TrialResults};
use crate::runner::run_test;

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

pub struct CaptureFile {
    /// For messages.
    pub name: String,
    pub reader: Reader,
    pub taps: Vec<Tap>,
}

pub struct Captures {
    pub ports: Vec<Port>,
    pub files: Vec<CaptureFile>,
    pub tolerance: Tolerance,
    /// Found in the frames if it is not given.
    pub tag: Option<TrialTag>,
}

/// The one trial of a test that the captures hold.
#[derive(Clone, Copy)]
pub struct Captured<'a> {
    pub test: &'a Test,
    /// Its index in `Test::steps`.
    pub step: usize,
    /// Leave out the criteria that are only about other steps, rather than call them invalid.
    pub alone: bool,
}

impl Captures {
    pub const NAME: &str = "captures";

    /// Reads the files to their ends. An error is a file that cannot be read, or is not what it was said to be.
    pub fn judge(
        &mut self,
        program: &Program,
        captured: Captured<'_>,
        control: &mut Control<'_>,
    ) -> Result<TestOutcome, Problem> {
        let (test, notes) = captured.narrowed();
        let mut backend = ReadAhead { captures: self, refusal: None };
        let mut outcome = run_test(program, &test, &mut backend, control);
        outcome.notes.extend(notes);
        backend.refusal.map_or(Ok(outcome), Err)
    }

    fn read(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, Problem> {
        // Frames that leave are counted as if they were meant for their own port.
        let mut leaving = trial.clone();
        for stream in &mut leaving.streams {
            (stream.to, stream.arrives) = (Destination::Each(vec![stream.from]), None);
        }
        let taps: Vec<Tap> = self.files.iter().flat_map(|file| file.taps.clone()).collect();
        let mut pass = Pass::new(trial, &leaving, &taps, self.tag);
        let mut sources: Vec<Source<'_>> = self.files.iter_mut().map(|file| Source::new(file, trial)).collect();
        sources.iter_mut().try_for_each(Source::advance)?;
        while let Some(source) = sources.iter_mut().filter(|source| !source.ended).min_by_key(|next| next.frame.time) {
            source.roles().iter().for_each(|&role| pass.see(&source.frame, role));
            source.advance()?;
            if control.stopped() {
                break;
            }
        }
        Ok(validity::close(pass, &sources, self.tolerance, control.stopped()))
    }
}

impl Captured<'_> {
    /// The test with nothing left to do but this trial, and what its report must say of that. Steps keep their places.
    fn narrowed(self) -> (Test, Vec<String>) {
        let mut test = Test { finally: Vec::new(), ..self.test.clone() };
        let mut left_out = 0;
        for (at, step) in test.steps.iter_mut().enumerate() {
            match step {
                Step::Trial(spec) if at == self.step => (spec.actions, spec.watches) = Default::default(),
                Step::Expect(criterion) => {
                    let results = criterion.condition.results();
                    if self.alone && !results.is_empty() && results.iter().all(|result| result.step != self.step) {
                        (*step, left_out) = (Step::Wait(Time::ZERO), left_out + 1);
                    }
                }
                _ => *step = Step::Wait(Time::ZERO),
            }
        }
        let mut actions: Vec<&str> = self.test.actions().into_iter().map(|action| action.name.as_str()).collect();
        actions.sort_unstable();
        actions.dedup();
        let notes = [
            (left_out > 0).then(|| format!("criteria left out because they are about other trials: {left_out}")),
            (!actions.is_empty()).then(|| format!("these actions are assumed to have run: {}", actions.join(", "))),
        ];
        (test, notes.into_iter().flatten().collect())
    }
}

struct ReadAhead<'a> {
    captures: &'a mut Captures,
    refusal: Option<Problem>,
}

impl Backend for ReadAhead<'_> {
    fn name(&self) -> String {
        Captures::NAME.to_owned()
    }

    fn ports(&self) -> &[Port] {
        &self.captures.ports
    }

    fn provides(&self, _: &Trial) -> Provided {
        Provided::by_analyser()
    }

    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        let results = self.captures.read(trial, control);
        results.map_err(|problem| BackendError::Refused(self.refusal.insert(problem).clone()))
    }
}
