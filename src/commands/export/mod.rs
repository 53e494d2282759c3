//! `export`: writes each trial as captures, or as files for another tester.

mod text;

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use indicatif::{HumanBytes, HumanCount, ProgressBar};
use trafspec_compiler::Diagnostic;
use trafspec_ir::limits;
use trafspec_ir::program::{PortId, Program, Test, TrialSpec};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Quantity, Unit};
use trafspec_names::{same_name, suggest};
use trafspec_targets::export::OutputPaths;
use trafspec_targets::export::pcap::{Capture, Fcs, Format, Options};
use trafspec_targets::export::tester::{Tester, left_out};

use super::export::text::TesterFlags;
use crate::failure::{Exit, Failure, Result};
use crate::input::{Loaded, SharedFlags};
use crate::output::{self, Batch};
use crate::{signals, terminal};

#[derive(clap::Args)]
pub struct Export {
    /// A spec, or an IR file from `compile`
    spec: PathBuf,
    /// The kind of file to write
    #[arg(long, value_name = "TARGET")]
    to: Target,
    /// The folder to write in; `-` streams one capture to standard output
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Take only what this port sends
    #[arg(long, value_name = "NAME")]
    port: Option<String>,
    /// Take only the trials of this name
    #[arg(long, value_name = "NAME")]
    trial: Option<String>,
    /// Keep each port's first N frames, such as 1000 or 10M
    #[arg(long, value_name = "N", value_parser = frame_count)]
    limit: Option<u64>,
    /// End each frame with its frame check sequence
    #[arg(long)]
    fcs: bool,
    /// Allow more than 4GiB of captures
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    tester: TesterFlags,
    #[command(flatten)]
    shared: SharedFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    /// One capture for each sending port
    Pcap,
    /// One capture, with an interface for each port
    Pcapng,
    /// A Tcl script for Ixia's IxExplorer
    Ixexplorer,
    /// An Open Traffic Generator configuration
    Otg,
    /// A TRex stateless profile for each sending port
    Trex,
    /// A Xena configuration for each port
    Xena,
}

/// A trial that the flags ask for.
pub(super) struct Chosen<'a> {
    pub test: &'a Test,
    pub step: usize,
    pub spec: &'a TrialSpec,
    pub trial: Trial,
}

/// The script judges criteria itself, and has no earlier run to read.
fn refuse_baseline(loaded: &Loaded) -> Result<()> {
    let Some(result) = loaded.program.tests.iter().flat_map(Test::baseline_results).next() else { return Ok(()) };
    let problem = Problem::error("an IxExplorer script cannot judge `baseline`")
        .at(result.span, "here")
        .help("leave this criterion out, and give the script's results to `trafspec report --baseline`");
    Err(loaded.failure(&[problem]))
}

fn frame_count(text: &str) -> std::result::Result<u64, &'static str> {
    let number = text.parse::<Quantity>().ok().filter(|quantity| quantity.unit == Unit::Number);
    number.and_then(|number| number.value.to_whole()).ok_or("write a whole number of frames, such as 1000 or 10M")
}

impl Export {
    pub fn execute(self) -> Result {
        let loaded = self.shared.load(&self.spec)?.with_tests()?;
        let trials = self.trials(&loaded)?;
        if matches!(self.to, Target::Ixexplorer) && !self.tester.config_only {
            refuse_baseline(&loaded)?;
        }
        let whole_tests = matches!(self.to, Target::Ixexplorer) && !self.tester.config_only && self.trial.is_none();
        if !matches!(self.to, Target::Ixexplorer) {
            let mut seen = HashSet::new();
            let mut omitted: Vec<_> = loaded.program.tests.iter().flat_map(left_out).collect();
            omitted.retain(|warning| seen.insert(warning.clone()));
            terminal::diagnose(&Diagnostic::from_problems(&loaded.program.sources, &omitted));
        }
        let has_measures = loaded.program.tests.iter().any(|test| test.measures().next().is_some());
        let search = loaded.program.tests.iter().find_map(|test| test.searches().next());
        if let Some((_, search)) = search.filter(|_| trials.is_empty() && !has_measures) {
            let problem = Problem::error("a `search` cannot be exported, and these tests have no other trial");
            let help = "use `trafspec run`, or write the trial for one value outside the search";
            return Err(loaded.failure(&[problem.at(search.span, "here").help(help)]));
        }
        if trials.is_empty() && !(whole_tests && has_measures) {
            return Err(Failure::new("these tests have no trial to export", "add `send STREAM for 1s` to one"));
        }
        let tester = match self.to {
            Target::Pcap => return self.captures(&loaded, &trials, Format::Pcap),
            Target::Pcapng => return self.captures(&loaded, &trials, Format::Pcapng),
            Target::Ixexplorer => Tester::IxExplorer,
            Target::Otg => Tester::Otg,
            Target::Trex => Tester::Trex,
            Target::Xena => Tester::Xena,
        };
        let config_only = self.tester.config_only && tester != Tester::IxExplorer;
        let flags = [
            ("--port", self.port.is_some()),
            ("--limit", self.limit.is_some()),
            ("--fcs", self.fcs),
            ("--config-only", config_only),
        ];
        refuse_flag(flags.into_iter().find(|&(_, given)| given).map(|(flag, _)| flag), tester.name())?;
        self.tester.export(tester, &loaded, &trials, whole_tests, &self.output).map(|()| Exit::Done)
    }

    fn captures(&self, loaded: &Loaded, trials: &[Chosen<'_>], format: Format) -> Result {
        refuse_flag(self.tester.first_given(), "a capture")?;
        let options = Options {
            format,
            fcs: if self.fcs { Fcs::Included } else { Fcs::Omitted },
            limit: self.limit,
            port: self.port.as_deref().map(|name| find_port(&loaded.program, name)).transpose()?,
        };
        let (mut layout, mut files) = (OutputPaths::default(), Vec::new());
        for Chosen { test, spec, trial, .. } in trials {
            trial.refuse_reflection("cannot be written to a capture").map_err(|problem| loaded.failure(&[problem]))?;
            for capture in Capture::of_trial(trial, options) {
                capture.check().map_err(|problem| loaded.failure(&[problem]))?;
                let path = layout.folder(test, spec).and_then(|folder| capture.path(&folder, &mut layout));
                files.push((path.map_err(|problem| loaded.failure(&[problem]))?, capture));
            }
        }
        self.check_extent(&files)?;
        let mut seen = HashSet::new();
        let mut warnings: Vec<_> = files.iter().flat_map(|(_, capture)| capture.warnings()).collect();
        warnings.retain(|warning| seen.insert(warning.clone()));
        terminal::diagnose(&Diagnostic::from_problems(&loaded.program.sources, &warnings));

        let frames = files.iter().map(|(_, capture)| capture.frames()).fold(0, u64::saturating_add);
        let bar = terminal::progress_bar(frames, "[{bar:30}] {human_pos} of {human_len} frames, {eta} left");
        if self.is_streamed() {
            output::check(&[&self.output], &loaded.files())?;
            stream(&self.output, &files[0].1, &bar)
        } else {
            write_files(&self.output, &files, &loaded.files(), &bar)
        }?;
        Ok(Exit::Done)
    }

    /// Whether the output is a pipe or a device rather than a folder.
    fn is_streamed(&self) -> bool {
        output::is_stream(&self.output)
    }

    fn trials<'a>(&self, loaded: &'a Loaded) -> Result<Vec<Chosen<'a>>> {
        let (program, ports) = (&loaded.program, loaded.ports());
        let all = || program.tests.iter().flat_map(|test| test.trials().map(move |(step, spec)| (test, step, spec)));
        if let Some(name) = self.trial.as_ref().filter(|_| all().all(|(.., spec)| spec.name != self.trial)) {
            let known: Vec<_> = all().filter_map(|(.., spec)| spec.name.as_deref()).collect();
            return Err(Failure::new(format!("there is no trial `{name}`"), suggest(name, &known, "trials")));
        }
        let chosen = all().filter(|(.., spec)| self.trial.is_none() || spec.name == self.trial);
        let trials = chosen.map(|(test, step, spec)| {
            Trial::new(program, &ports, spec).map(|trial| Chosen { test, step, spec, trial })
        });
        trials.collect::<std::result::Result<_, _>>().map_err(|problems| loaded.failure(&problems))
    }

    fn check_extent(&self, files: &[(PathBuf, Capture)]) -> Result<()> {
        match (files, &self.port) {
            ([], Some(port)) => {
                return Err(Failure::new(
                    format!("port `{port}` sends nothing"),
                    "name a port that a stream is sent `from`",
                ));
            }
            ([(first, _), (second, _), ..], _) if self.is_streamed() => {
                let (count, first, second) = (files.len(), first.display(), second.display());
                return Err(Failure::new(
                    format!("one capture can be streamed, and there are {count}, starting with {first} and {second}"),
                    "choose one with `--port`, `--test` and `--trial`, or give `-o` a folder",
                ));
            }
            _ => {}
        }
        let mut bytes = 0;
        let too_large = !self.force
            && files.iter().any(|(_, capture)| {
                bytes += capture.bytes();
                bytes > limits::EXPORTED_BYTES.into()
            });
        if too_large {
            let bytes = HumanBytes(bytes.try_into().unwrap_or(u64::MAX));
            return Err(Failure::new(
                format!("the captures would take {bytes} or more, and the limit is 4GiB"),
                "keep each port's first frames with `--limit N`, or write them all with `--force`",
            ));
        }
        Ok(())
    }
}

fn refuse_flag(flag: Option<&str>, target: &str) -> Result<()> {
    flag.map_or(Ok(()), |flag| Err(Failure::new(format!("`{flag}` does not apply to {target}"), "leave it out")))
}

pub(super) fn find_port(program: &Program, name: &str) -> Result<PortId> {
    let found = program.ports.iter().position(|port| port.slug == name || same_name(&port.name, name));
    found.map(PortId).ok_or_else(|| {
        let known: Vec<_> = program.ports.iter().map(|port| port.name.as_str()).collect();
        Failure::new(format!("there is no port `{name}`"), suggest(name, &known, "ports"))
    })
}

fn stream(path: &Path, capture: &Capture, bar: &ProgressBar) -> Result<()> {
    if output::is_stdout(path) && io::stdout().is_terminal() {
        return Err(Failure::new(
            "a capture is not text for a terminal",
            "pipe it to a reader: `… -o - | tshark -r -`",
        ));
    }
    output::write(path, |out| {
        capture.write(out, &mut |frames| {
            bar.inc(frames);
            Ok(())
        })
    })
}

fn write_files(folder: &Path, files: &[(PathBuf, Capture)], inputs: &[&Path], bar: &ProgressBar) -> Result<()> {
    let mut progress = |frames| {
        bar.inc(frames);
        if signals::is_pending() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    };
    let mut batch = Batch::new(inputs)?;
    let mut listing = String::new();
    for (path, capture) in files {
        let path = folder.join(path);
        batch.add(&path, |file| capture.write(file, &mut progress))?;
        listing += &format!("{}: {} frames\n", path.display(), HumanCount(capture.frames()));
    }
    bar.finish_and_clear();
    batch.commit()?;
    terminal::print(listing)
}
