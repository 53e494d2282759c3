use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::{Path, PathBuf};

use trafspec_compiler::{Compiled, Diagnostic, Input};
use trafspec_ir::source::Problem;
use trafspec_targets::import::Imported;
use trafspec_targets::import::{otg, pcap};
use trafspec_wire::capture::{Reader, is_capture};

use crate::failure::{Exit, Failure, Result};
use crate::{captures, input, terminal};

const CONFIG_MIB: u64 = 64;

#[derive(clap::Args)]
pub struct Import {
    /// A capture (pcap or pcapng, plain or compressed) or an OTG config in JSON or YAML; `-` is standard input
    file: PathBuf,
    /// Approximate all of a capture by streams and flows, so that the spec does not need the file
    #[arg(long)]
    no_replay: bool,
}

impl Import {
    pub fn execute(self) -> Result {
        let (start, rest) = self.open().map_err(|cause| input::cannot_read(&self.file, &cause))?;
        let import = if is_capture(&start) { Self::capture } else { Self::config };
        let imported = import(&self, Box::new(Cursor::new(start).chain(rest)))?;
        let warnings: Vec<Problem> = imported.warnings.into_iter().map(|it| self.named(Problem::warning(it))).collect();
        terminal::diagnose(&Diagnostic::from_problems(&[], &warnings));

        // A config can ask for the impossible, and the compiler explains that best.
        let compiled = self.compile(&imported.spec);
        if compiled.program.is_none() {
            return Err(compiled.diagnostics.into());
        }
        terminal::print_file(&imported.spec)?;
        Ok(Exit::Done)
    }

    /// The first bytes, which tell the format, and the rest. A pipe cannot be opened twice.
    fn open(&self) -> io::Result<(Vec<u8>, Box<dyn Read + Send>)> {
        let mut source: Box<dyn Read + Send> =
            if input::is_stdin(&self.file) { Box::new(io::stdin()) } else { Box::new(File::open(&self.file)?) };
        let mut start = Vec::new();
        source.by_ref().take(4).read_to_end(&mut start)?;
        Ok((start, source))
    }

    fn capture(&self, source: Box<dyn Read + Send>) -> Result<Imported> {
        let unreadable = |error| captures::cannot_read(&self.file, &error);
        let (mut reader, mut importer) = (Reader::new(source).map_err(unreadable)?, pcap::Importer::default());
        while let Some(record) = reader.next_record().map_err(unreadable)? {
            importer.add(&record);
        }
        captures::warn_if_cut_short(&self.file, &reader);
        let name = input::name(self.file.file_name().map_or(&self.file, Path::new));
        let compile = |spec: &str| self.compile(spec).program;
        let imported = importer.finish(&name, self.replay_path().as_deref(), reader.interfaces(), &compile);
        imported.map_err(|it| self.refusal(it))
    }

    /// The path by which a replay can name the capture, if it may. It is absolute, since the spec may be saved anywhere.
    fn replay_path(&self) -> Option<String> {
        if self.no_replay || input::is_stdin(&self.file) || !self.file.is_file() {
            return None;
        }
        let path = self.file.canonicalize().ok()?.into_os_string().into_string().ok()?;
        // A spec's text has no escapes.
        (!path.contains(|letter: char| letter == '"' || letter.is_control())).then_some(path)
    }

    fn config(&self, source: Box<dyn Read + Send>) -> Result<Imported> {
        let not_a_config = |cause: &dyn std::fmt::Display| {
            let help = "`import` reads pcap, pcapng, and OTG configs in JSON or YAML, as UTF-8";
            Failure::new(format!("{} is not a capture, and not an OTG config: {cause}", input::name(&self.file)), help)
        };
        let text = input::read_text(source, CONFIG_MIB).map_err(|cause| match cause.kind() {
            ErrorKind::InvalidData => not_a_config(&cause),
            _ => input::cannot_read(&self.file, &cause),
        })?;
        let config = otg::parse(&text).map_err(|cause| not_a_config(&cause))?;
        otg::import(&config).map_err(|problem| self.refusal(problem))
    }

    fn compile(&self, spec: &str) -> Compiled {
        let load = |_: &Path| Err(io::Error::from(ErrorKind::NotFound));
        let name = format!("the spec for {}", input::name(&self.file));
        trafspec_compiler::compile(&Input { name: &name, text: spec, sets: &[], load: &load, real_path: |_| None })
    }

    fn named(&self, problem: Problem) -> Problem {
        Problem { message: format!("{}: {}", input::name(&self.file), problem.message), ..problem }
    }

    fn refusal(&self, problem: Problem) -> Failure {
        Failure::from_problems(&[], &[self.named(problem)])
    }
}
