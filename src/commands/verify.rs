use std::fs;
use std::io::{self, IsTerminal};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use trafspec_ir::lab::Driver;
use trafspec_ir::program::Direction;
use trafspec_ir::trial::Trial;
use trafspec_names::suggest;
use trafspec_runtime::actions::Commands;
use trafspec_runtime::backend::Control;
use trafspec_runtime::backends::captures::{CaptureFile, Captured, Captures, Tap};
use trafspec_runtime::report::Report;
use trafspec_wire::signature::TrialTag;

use super::export::find_port;
use crate::failure::{Failure, Result};
use crate::input::{self, Loaded, SharedFlags};
use crate::reports::ReportFiles;
use crate::{captures, output, signals};

const CHOICES_LISTED: usize = 8;

// Here `--tag` is a trial's tag, so a test's tag needs another name.
#[derive(clap::Args)]
#[command(mut_arg("tags", |flag| flag.long("test-tag")))]
#[command(override_usage = "trafspec verify [OPTIONS] --rx <PORT=FILE>... <SPEC>")]
pub struct Verify {
    /// A spec, or an IR file from `compile`
    spec: Option<PathBuf>,
    /// A capture of what this port received; `-` is standard input, and PORT@INTERFACE takes one of a file's interfaces
    #[arg(long, value_name = "PORT=FILE", required = true, num_args = 1..)]
    rx: Vec<String>,
    /// A capture of what this port sent. Without one, departures are those of the exported pcap
    #[arg(long, value_name = "PORT=FILE", num_args = 1..)]
    tx: Vec<String>,
    /// The trial that the captures hold, where a test has several
    #[arg(long, value_name = "NAME")]
    trial: Option<String>,
    /// Take only the frames with this trial tag, where the captures hold several trials
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..1024))]
    tag: Option<u16>,
    #[command(flatten)]
    reports: ReportFiles,
    #[command(flatten)]
    shared: SharedFlags,
}

/// One value of `--rx` or `--tx`.
struct Given {
    direction: Direction,
    port: String,
    interface: Option<String>,
    path: PathBuf,
}

impl Given {
    fn parse(direction: Direction, text: &str) -> Result<Self> {
        let parts = text.split_once('=').filter(|(port, path)| !port.is_empty() && !path.is_empty());
        let Some((port, path)) = parts else {
            let flag = if direction == Direction::Tx { "--tx" } else { "--rx" };
            let message = format!("invalid value `{text}` for `{flag}`");
            return Err(Failure::new(message, "write it as PORT=FILE, such as b=received.pcap"));
        };
        let (port, interface) = match port.split_once('@') {
            Some((port, interface)) => (port, Some(interface.to_owned())),
            None => (port, None),
        };
        Ok(Self { direction, port: port.trim().to_owned(), interface, path: path.into() })
    }
}

impl Verify {
    pub fn execute(mut self) -> Result {
        let spec = self.take_spec()?;
        let given = self.given()?;
        let loaded = self.shared.load(&spec)?.with_tests()?;
        let (captured, ports) = (self.choose(&loaded)?, loaded.ports());
        let files = Self::files(&given, &loaded)?;
        let mut inputs: Vec<&Path> = loaded.files().into_iter().chain(files.iter().map(|&(path, _)| path)).collect();
        inputs.extend(self.reports.baseline());
        output::check(&self.reports.paths(), &inputs)?;
        let opened = files.iter().map(|(path, taps)| {
            Ok(CaptureFile { name: input::name(path), reader: captures::open(path)?, taps: taps.clone() })
        });
        let mut all = Captures {
            ports,
            files: opened.collect::<Result<_>>()?,
            tolerance: loaded.lab.as_ref().map(|lab| lab.tolerance).unwrap_or_default(),
            tag: self.tag.map(|tag| TrialTag::new(tag.into())),
        };

        let test = captured.test;
        let mut reporting =
            self.reports.begin(Report::new(&[&loaded.program], None), self.reports.read_baseline()?, None);
        reporting.set_backend(Captures::NAME, false);
        let baseline = reporting.baseline_for(&loaded.program, test);
        let (stop, started) = (signals::stop_flag()?, Instant::now());
        let mut control = Control { stop: &stop, observer: &mut (), commands: &Commands::default() };
        let outcome = all
            .judge(&loaded.program, captured, &baseline, &mut control)
            .map_err(|problem| loaded.failure(&[problem]))?;
        for ((path, _), file) in files.iter().zip(&all.files) {
            captures::warn_if_cut_short(path, &file.reader);
        }
        reporting.add(&loaded.program, test, &outcome, started.elapsed());
        reporting.finish()
    }

    /// `--rx` and `--tx` take several values, so a spec that follows one of them is parsed as its last.
    fn take_spec(&mut self) -> Result<PathBuf> {
        if let Some(spec) = self.spec.take() {
            return Ok(spec);
        }
        // A spec's own name may hold `=`, and then it is told from a PORT=FILE by being a file.
        let is_spec = |text: &String| !text.contains('=') || Path::new(text).is_file();
        for values in [&mut self.rx, &mut self.tx] {
            if let Some(place) = values.iter().skip(1).position(is_spec) {
                return Ok(values.remove(place + 1).into());
            }
        }
        Err(Failure::new("no spec is given", "name one: `trafspec verify SPEC --rx PORT=FILE`"))
    }

    /// The transmit captures come first.
    fn given(&self) -> Result<Vec<Given>> {
        let sent = self.tx.iter().map(|text| Given::parse(Direction::Tx, text));
        let received = self.rx.iter().map(|text| Given::parse(Direction::Rx, text));
        sent.chain(received).collect()
    }

    fn choose<'a>(&self, loaded: &'a Loaded) -> Result<Captured<'a>> {
        let tests = loaded.program.tests.iter();
        let all: Vec<_> = tests.flat_map(|test| test.trials().map(move |(step, spec)| (test, step, spec))).collect();
        let chosen: Vec<_> = all.iter().filter(|(.., spec)| self.trial.is_none() || spec.name == self.trial).collect();
        match (&chosen[..], &self.trial) {
            (&[&(test, step, spec)], _) => {
                let trial =
                    Trial::new(&loaded.program, &loaded.ports(), spec).map_err(|problems| loaded.failure(&problems))?;
                trial
                    .refuse_reflection("cannot be judged from captures")
                    .map_err(|problem| loaded.failure(&[problem]))?;
                Ok(Captured { test, step, alone: self.trial.is_some() })
            }
            ([], Some(name)) => {
                let known: Vec<_> = all.iter().filter_map(|(.., spec)| spec.name.as_deref()).collect();
                Err(Failure::new(format!("there is no trial `{name}`"), suggest(name, &known, "trials")))
            }
            ([], None) => Err(Failure::new(
                "these tests have no trial that a capture could hold",
                "a procedure chooses its trials as it goes, so use `run`; or add `send STREAM for 1s`",
            )),
            _ => {
                let choices = chosen.iter().take(CHOICES_LISTED).map(|(test, _, spec)| {
                    let trial = spec.name.as_ref().map(|name| format!(" --trial {name}")).unwrap_or_default();
                    format!("`--test {}{trial}`", test.slug)
                });
                Err(Failure::new(
                    format!("captures hold one trial, and this spec has {}", chosen.len()),
                    format!("choose one, such as {}", choices.collect::<Vec<_>>().join(" or ")),
                ))
            }
        }
    }

    /// Each file once, under whatever names it was given, since a pipe cannot be read twice.
    fn files<'a>(all: &'a [Given], loaded: &Loaded) -> Result<Vec<(&'a Path, Vec<Tap>)>> {
        let mut files: Vec<(&Path, Vec<Tap>)> = Vec::new();
        let mut identities = Vec::new();
        for given in all {
            let port = find_port(&loaded.program, &given.port)?;
            let bound = loaded.lab.as_ref().and_then(|lab| lab.port(&loaded.program.ports[port.0].name));
            let device = match bound.map(|port| &port.driver) {
                Some(Driver::Linux { interface } | Driver::Xdp { interface }) => Some(interface.clone()),
                _ => None,
            };
            let tap = Tap { port, direction: given.direction, interface: given.interface.clone(), device };
            let identity = identity(&given.path)?;
            match identities.iter().position(|known| *known == identity).map(|at| &mut files[at].1) {
                Some(taps) if taps.contains(&tap) => {
                    let message = format!("{} is given twice for port `{}`", input::name(&given.path), given.port);
                    return Err(Failure::new(message, "give each capture once"));
                }
                Some(taps) => taps.push(tap),
                None => {
                    identities.push(identity);
                    files.push((&given.path, vec![tap]));
                }
            }
        }
        Ok(files)
    }
}

/// Its device and inode; `None` for standard input.
fn identity(path: &Path) -> Result<Option<(u64, u64)>> {
    if !input::is_stdin(path) {
        let found = fs::metadata(path).map_err(|cause| input::cannot_read(path, &cause))?;
        return Ok(Some((found.dev(), found.ino())));
    }
    match io::stdin().is_terminal() {
        true => Err(Failure::new("standard input is a terminal, not a capture", "pipe one in: `tcpdump -w - | …`")),
        false => Ok(None),
    }
}
