//! `run --capture`: a file of what arrived for each trial and each procedure, and one of the first frames lost.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use indicatif::HumanCount;
use trafspec_ir::program::Step;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Quantity, Unit};
use trafspec_runtime::backend::{Observer, Progress};
use trafspec_runtime::evidence::Evidence;
use trafspec_targets::export::OutputPaths;

use crate::failure::{Exit, Failure, Result, unless_pipe_closed};
use crate::input::Loaded;
use crate::output::{self, Folders};
use crate::terminal;

const FILE_NAME: &str = "arrived.pcapng";
const LOST_FILE_NAME: &str = "lost.pcapng";
/// A trial's frames are held in memory until it ends.
const LARGEST_LIMIT: u64 = 4 << 30;

#[derive(clap::Args)]
pub struct CaptureFlags {
    /// Keep what arrives in each trial as pcapng, with comments on the first frames that were harmed or lost
    #[arg(long, value_name = "DIR")]
    capture: Option<PathBuf>,
    /// The most that one capture holds, besides the frames with comments
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = size, requires = "capture")]
    capture_limit: usize,
}

fn size(text: &str) -> std::result::Result<usize, &'static str> {
    let size = text.parse::<Quantity>().ok().filter(|quantity| quantity.unit == Unit::Size);
    let bytes = size.and_then(|size| size.value.to_whole::<u64>()).filter(|&bytes| bytes <= LARGEST_LIMIT);
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or("write a size of at most 4GiB, such as 512KiB or 100MB")
}

/// A file that a step of a test will write.
struct Planned {
    test: usize,
    path: PathBuf,
    lost_path: PathBuf,
    title: String,
    is_procedure: bool,
}

/// Keeps the captures of a run, and passes all else that it hears to `display`.
pub struct Captures<O> {
    display: O,
    limit: Option<usize>,
    simulated: bool,
    /// In the order in which they run.
    planned: VecDeque<Planned>,
    /// Of the last trial. In a procedure that may be one of `before`, which the trial itself then replaces.
    latest: Option<Evidence>,
    /// The trial that will stand for the running procedure, and its number.
    chosen: Option<(u32, Evidence)>,
    trials: u32,
    exit: Exit,
    _folders: Folders,
}

impl CaptureFlags {
    pub fn is_set(&self) -> bool {
        self.capture.is_some()
    }

    /// Names the files and makes their folders, which go again if they stay empty. One of several specs gets a folder
    /// of its own.
    pub fn plan<O>(&self, loaded: &Loaded, is_several: bool, display: O) -> Result<Captures<O>> {
        let (mut layout, mut folders, mut planned) = (OutputPaths::default(), Folders::default(), VecDeque::new());
        if let Some(root) = &self.capture {
            if output::is_stdout(root) {
                return Err(Failure::new("`--capture` cannot write to standard output", "give it a folder"));
            }
            let mut root = root.clone();
            if is_several {
                let spec = loaded.path.with_extension("");
                root.extend(spec.components().filter(|part| matches!(part, Component::Normal(_))));
            }
            for (at, test) in loaded.program.tests.iter().enumerate() {
                for (index, step) in test.steps.iter().enumerate() {
                    let folder = match step {
                        Step::Trial(trial) => layout.folder(test, trial),
                        Step::Measure(measure) => layout.measure_folder(test, measure),
                        Step::Search(search) => layout.search_folder(test, search),
                        _ => continue,
                    };
                    let folder = root.join(folder.map_err(|problem| loaded.failure(&[problem]))?);
                    folders.make(&folder).map_err(|cause| Failure::cannot_write(&folder, &cause))?;
                    let title = test.label_of(index);
                    let is_procedure = matches!(step, Step::Measure(_) | Step::Search(_));
                    planned.push_back(Planned {
                        test: at,
                        path: folder.join(FILE_NAME),
                        lost_path: folder.join(LOST_FILE_NAME),
                        title,
                        is_procedure,
                    });
                }
            }
        }
        Ok(Captures {
            display,
            limit: self.is_set().then_some(self.capture_limit),
            simulated: loaded.live_lab().is_none(),
            planned,
            latest: None,
            chosen: None,
            trials: 0,
            exit: Exit::Done,
            _folders: folders,
        })
    }
}

impl<O> Captures<O> {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.planned.iter().flat_map(|planned| [planned.path.as_path(), planned.lost_path.as_path()])
    }

    /// Leaves alone the files of the tests that this run does not send, since an earlier one did.
    pub fn keep_files_of(&mut self, is_kept: impl Fn(usize) -> bool) {
        self.planned.retain(|planned| !is_kept(planned.test));
    }

    pub fn display(&mut self) -> &mut O {
        &mut self.display
    }

    /// Passes over the steps of this test that did not run.
    pub fn test_ended(&mut self, test: usize) {
        while self.planned.front().is_some_and(|planned| planned.test == test) {
            self.close(None);
        }
    }

    /// Returns whether every file could be written.
    pub fn finish(mut self) -> Exit {
        while !self.planned.is_empty() {
            self.close(None);
        }
        self.exit
    }

    /// Writes the next step's files, with the words that tell which of its trials this is.
    fn close(&mut self, capture: Option<(String, Evidence)>) {
        let Some(Planned { path, lost_path, title, .. }) = self.planned.pop_front() else { return };
        let Some((which, evidence)) = capture else {
            remove_earlier(&path);
            return remove_earlier(&lost_path);
        };
        let title = format!("trafspec: {title}{which}{}", if self.simulated { " (simulated)" } else { "" });
        if self.write(&path, |out| evidence.write(&title, out)) {
            remark(&path, &evidence);
        }
        if evidence.lost() == 0 {
            remove_earlier(&lost_path);
        } else if self.write(&lost_path, |out| evidence.write_lost(&title, out)) {
            terminal::note(format_args!("note: {} has {} of the lost frames\n", lost_path.display(), evidence.lost()));
        }
    }

    /// Returns whether the file was written.
    fn write(&mut self, path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> bool {
        let Err(failure) = unless_pipe_closed(output::write(path, content)) else { return true };
        self.exit = terminal::report(failure);
        remove_earlier(path);
        false
    }

    /// A procedure keeps its first trial with a harmed frame, or else its last.
    fn choose(&mut self) {
        let Some(evidence) = self.latest.take() else { return };
        self.trials += 1;
        if self.chosen.as_ref().is_none_or(|(_, chosen)| chosen.annotated() == 0) {
            self.chosen = Some((self.trials, evidence));
        }
    }
}

/// An earlier run's capture must not be left to pass for this one's.
fn remove_earlier(path: &Path) {
    if !output::is_stream(path) {
        let _ = fs::remove_file(path);
    }
}

fn remark(path: &Path, evidence: &Evidence) {
    let path = path.display();
    if evidence.annotated() > 0 {
        terminal::note(format_args!("note: {path} has comments on {} of its frames\n", evidence.annotated()));
    }
    if evidence.left_out() > 0 {
        let frames = HumanCount(evidence.left_out());
        terminal::note(format_args!("note: {path} leaves out {frames} frames; raise `--capture-limit` to keep them\n"));
    }
}

impl<O: Observer> Observer for Captures<O> {
    fn capture_limit(&self) -> Option<usize> {
        self.limit
    }

    fn captured(&mut self, evidence: Evidence) {
        self.latest = Some(evidence);
    }

    fn trial_started(&mut self, label: &str, trial: &Trial) {
        self.latest = None;
        self.display.trial_started(label, trial);
    }

    fn progress(&mut self, progress: &Progress) {
        self.display.progress(progress);
    }

    fn trial_ended(&mut self) {
        self.display.trial_ended();
        if self.planned.front().is_some_and(|planned| !planned.is_procedure) {
            let capture = self.latest.take().map(|evidence| (String::new(), evidence));
            self.close(capture);
        }
    }

    fn procedure_progress(&mut self, label: &str, done: u32, expected: u32) {
        self.choose();
        self.display.procedure_progress(label, done, expected);
    }

    fn procedure_ended(&mut self) {
        self.display.procedure_ended();
        self.choose();
        let trials = std::mem::take(&mut self.trials);
        let capture = self.chosen.take().map(|(number, evidence)| (format!(", trial {number} of {trials}"), evidence));
        self.close(capture);
    }
}
