use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use indicatif::{HumanBytes, HumanCount, ProgressBar};
use trafspec_compiler::{Diagnostic, suggest};
use trafspec_ir::{PortId, Program, Quantity, Test, Trial, TrialSpec, Unit, limits};
use trafspec_targets::Layout;
use trafspec_targets::pcap::{Capture, Fcs, Format, Options};

use crate::failure::{Exit, Failure, Result};
use crate::input::{Loaded, SharedFlags};
use crate::output::{self, Folders, Staged};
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
    shared: SharedFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    /// One capture for each sending port
    Pcap,
    /// One capture, with an interface for each port
    Pcapng,
}

fn frame_count(text: &str) -> std::result::Result<u64, &'static str> {
    let number = text.parse::<Quantity>().ok().filter(|quantity| quantity.unit == Unit::Number);
    number.and_then(|number| number.value.to_whole()).ok_or("write a whole number of frames, such as 1000 or 10M")
}

impl Export {
    pub fn execute(self) -> Result {
        let loaded = self.shared.load(&self.spec)?.with_tests()?;
        let options = Options {
            format: match self.to {
                Target::Pcap => Format::Pcap,
                Target::Pcapng => Format::Pcapng,
            },
            fcs: if self.fcs { Fcs::Included } else { Fcs::Omitted },
            limit: self.limit,
            port: self.port.as_deref().map(|name| find_port(&loaded.program, name)).transpose()?,
        };
        let trials = self.trials(&loaded)?;
        let (mut layout, mut files) = (Layout::default(), Vec::new());
        for (test, spec, trial) in &trials {
            for capture in Capture::of_trial(trial, options) {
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
            stream(&self.output, &files[0].1, &bar)
        } else {
            write_files(&self.output, &files, &bar)
        }?;
        Ok(Exit::Done)
    }

    /// Whether the output is a pipe or a device rather than a folder.
    fn is_streamed(&self) -> bool {
        output::is_stream(&self.output)
    }

    fn trials<'a>(&self, loaded: &'a Loaded) -> Result<Vec<(&'a Test, &'a TrialSpec, Trial)>> {
        let (program, ports) = (&loaded.program, loaded.ports());
        let all = || program.tests.iter().flat_map(|test| test.trials().map(move |(_, spec)| (test, spec)));
        if let Some(name) = self.trial.as_ref().filter(|_| all().all(|(_, spec)| spec.name != self.trial)) {
            let known: Vec<_> = all().filter_map(|(_, spec)| spec.name.as_deref()).collect();
            return Err(Failure::new(format!("there is no trial `{name}`"), suggest(name, &known, "trials")));
        }
        let chosen = all().filter(|(_, spec)| self.trial.is_none() || spec.name == self.trial);
        let trials = chosen.map(|(test, spec)| Trial::new(program, &ports, spec).map(|trial| (test, spec, trial)));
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
            ([], None) => return Err(Failure::new("these tests send nothing", "add `send STREAM for 1s` to one")),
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

fn find_port(program: &Program, name: &str) -> Result<PortId> {
    let found =
        program.ports.iter().position(|port| port.slug == name || port.name.replace(' ', "") == name.replace(' ', ""));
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

/// No file takes its name until all are complete, so a folder never mixes two exports.
fn write_files(folder: &Path, files: &[(PathBuf, Capture)], bar: &ProgressBar) -> Result<()> {
    let stop = signals::stop_flag()?;
    let stopped = || stop.load(Ordering::Relaxed);
    let mut progress = |frames| {
        bar.inc(frames);
        if stopped() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    };
    let (mut folders, mut complete) = (Folders::default(), Vec::new());
    for (path, capture) in files {
        let path = folder.join(path);
        let written = folders.make(path.parent().unwrap_or(folder)).and_then(|()| {
            let (staged, mut file) = Staged::create(&path)?;
            capture.write(&mut file, &mut progress).map(|()| staged)
        });
        if stopped() {
            return Err(Failure::new("the export was interrupted", "no file was written or changed").invalid());
        }
        complete.push((written.map_err(|cause| Failure::cannot_write(&path, &cause))?, path, capture.frames()));
    }
    bar.finish_and_clear();
    let mut listing = String::new();
    for (staged, path, frames) in complete {
        staged.commit().map_err(|cause| Failure::cannot_write(&path, &cause))?;
        listing += &format!("{}: {} frames\n", path.display(), HumanCount(frames));
    }
    terminal::print(listing)
}
