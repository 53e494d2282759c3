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

#[derive(clap::Args)]
pub struct Verify {
    /// A spec, or an IR file from `compile`
    spec: PathBuf,
    /// A capture of what this port received; `-` is standard input, and PORT@INTERFACE takes one of a file's interfaces
    #[arg(long, value_name = "PORT=FILE", value_parser = port_and_file, required = true, num_args = 1..)]
    rx: Vec<Given>,
    /// A capture of what this port sent. Without one, departures are those of the exported pcap
    #[arg(long, value_name = "PORT=FILE", value_parser = port_and_file, num_args = 1..)]
    tx: Vec<Given>,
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

#[derive(Clone)]
struct Given {
    port: String,
    interface: Option<String>,
    path: PathBuf,
}

fn port_and_file(text: &str) -> std::result::Result<Given, &'static str> {
    let parts = text.split_once('=').filter(|(port, path)| !port.is_empty() && !path.is_empty());
    let (port, path) = parts.ok_or("write it as PORT=FILE, such as b=received.pcap")?;
    let (port, interface) = port.split_once('@').map_or((port, None), |(port, name)| (port, Some(name.to_owned())));
    Ok(Given { port: port.trim().to_owned(), interface, path: path.into() })
}

impl Verify {
    pub fn execute(self) -> Result {
        let loaded = self.shared.load(&self.spec)?.with_tests()?;
        let (captured, ports) = (self.choose(&loaded)?, loaded.ports());
        let files = self.files(&loaded)?;
        let inputs: Vec<&Path> = loaded.files().into_iter().chain(files.iter().map(|&(path, _)| path)).collect();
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

        let (stop, started) = (signals::stop_flag()?, Instant::now());
        let mut control = Control { stop: &stop, observer: &mut (), commands: &Commands::default() };
        let outcome =
            all.judge(&loaded.program, captured, &mut control).map_err(|problem| loaded.failure(&[problem]))?;
        for ((path, _), file) in files.iter().zip(&all.files) {
            captures::warn_if_cut_short(path, &file.reader);
        }
        let mut reporting = self.reports.begin(Report::new(&loaded.program, Captures::NAME.to_owned(), false));
        reporting.record(outcome, started.elapsed());
        reporting.finish()
    }

    fn choose<'a>(&self, loaded: &'a Loaded) -> Result<Captured<'a>> {
        let tests = loaded.program.tests.iter();
        let all: Vec<_> = tests.flat_map(|test| test.trials().map(move |(step, spec)| (test, step, spec))).collect();
        let chosen: Vec<_> = all.iter().filter(|(.., spec)| self.trial.is_none() || spec.name == self.trial).collect();
        match (&chosen[..], &self.trial) {
            (&[&(test, step, spec)], _) => {
                Trial::new(&loaded.program, &loaded.ports(), spec).map_err(|problems| loaded.failure(&problems))?;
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
    fn files(&self, loaded: &Loaded) -> Result<Vec<(&Path, Vec<Tap>)>> {
        let (mut files, mut identities) = (Vec::<(&Path, Vec<Tap>)>::new(), Vec::new());
        let sent = self.tx.iter().map(|given| (given, Direction::Tx));
        for (given, direction) in sent.chain(self.rx.iter().map(|given| (given, Direction::Rx))) {
            let port = find_port(&loaded.program, &given.port)?;
            let bound = loaded.lab.as_ref().and_then(|lab| lab.port(&loaded.program.ports[port.0].name));
            let device = match bound.map(|port| &port.driver) {
                Some(Driver::Linux { interface }) => Some(interface.clone()),
                _ => None,
            };
            let (tap, identity) =
                (Tap { port, direction, interface: given.interface.clone(), device }, identity(&given.path)?);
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
