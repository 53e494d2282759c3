//! From the files and flags on a command line to a checked program.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use trafspec_compiler::{Diagnostic, Input};
use trafspec_ir::lab::Lab;
use trafspec_ir::program::{Port, Program, Test};
use trafspec_ir::source::{Problem, Source};
use trafspec_names::{same_name, suggest};
use trafspec_runtime::actions::Commands;

use crate::failure::{Failure, Result};
use crate::terminal;

pub const SOURCE_MIB: u64 = 4;
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// An IR file holds every import, and every member of every family.
const IR_MIB: u64 = 512;

#[derive(clap::Args)]
pub struct SharedFlags {
    /// Replace the value of a `param`; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = name_and_value)]
    sets: Vec<(String, String)>,
    /// Take only this test or family of tests; may be repeated
    #[arg(long = "test", value_name = "NAME")]
    tests: Vec<String>,
    /// The lab file, which binds the spec's ports to devices and addresses
    #[arg(long, value_name = "FILE")]
    lab: Option<PathBuf>,
}

/// A program with only the chosen tests, and its lab.
pub struct Loaded {
    pub program: Program,
    pub lab: Option<Lab>,
    lab_folder: PathBuf,
    /// Every file that was read.
    files: Vec<PathBuf>,
}

fn name_and_value(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE, such as load=40%")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

impl SharedFlags {
    pub fn load(&self, spec: &Path) -> Result<Loaded> {
        let mut program = self.program(spec)?;
        self.choose_tests(&mut program.tests)?;
        let lab = self.lab.as_deref().map(read_lab).transpose()?;
        let captures: Vec<PathBuf> = program.captures_mut().map(|capture| capture.clone()).collect();
        let sources = program.sources.iter().map(|source| PathBuf::from(&source.name));
        let lab_folder = self.lab.as_deref().map(folder_of).transpose()?.unwrap_or_default();
        let mut files: Vec<PathBuf> =
            sources.chain(captures).chain([spec.to_owned()]).chain(self.lab.clone()).collect();
        files.extend(lab.as_ref().and_then(|lab| Some(lab_folder.join(lab.otg.as_ref()?.ca.as_ref()?))));
        Ok(Loaded { program, lab, lab_folder, files })
    }

    fn program(&self, spec: &Path) -> Result<Program> {
        let (text, is_ir) = read_spec_or_ir(spec).map_err(|cause| cannot_read(spec, &cause))?;
        let name = spec.to_string_lossy();
        let (program, diagnostics) = if is_ir {
            if let Some((param, _)) = self.sets.first() {
                let message = format!("`--set {param}` cannot change {name}, which is already compiled");
                return Err(Failure::new(message, "give `--set` to `trafspec compile`, or use the spec itself"));
            }
            let named = |problem: Problem| Problem { message: format!("{name}: {}", problem.message), ..problem };
            let mut program = Program::from_json(text.trim_start_matches(BYTE_ORDER_MARK))
                .map_err(|problem| Failure::from_problems(&[], &[named(problem)]))?;
            // An IR file names its captures from the folder that really holds it.
            let real_file = if spec.is_symlink() { real_path(spec) } else { None };
            let real_file = real_file.as_deref().unwrap_or(spec);
            program.captures_mut().for_each(|capture| *capture = real_file.with_file_name(&capture));
            let diagnostics = Diagnostic::from_problems(&program.sources, &program.problems());
            (Some(program).filter(|_| !diagnostics.iter().any(Diagnostic::is_error)), diagnostics)
        } else {
            let compiled = trafspec_compiler::compile(&Input {
                name: &name,
                text: &text,
                sets: &self.sets,
                load: &read_source,
                real_path,
            });
            (compiled.program, compiled.diagnostics)
        };
        let Some(program) = program else { return Err(diagnostics.into()) };
        terminal::diagnose(&diagnostics);
        Ok(program)
    }

    fn choose_tests(&self, tests: &mut Vec<Test>) -> Result<()> {
        let is_called =
            |test: &Test, name: &str| test.slug == name || test.family == name || same_name(&test.name, name);
        if let Some(unknown) = self.tests.iter().find(|name| !tests.iter().any(|test| is_called(test, name))) {
            let mut known: Vec<&str> = tests.iter().map(|test| test.family.as_str()).collect();
            known.dedup();
            known.extend(tests.iter().filter(|test| test.name != test.family).map(|test| test.name.as_str()));
            return Err(Failure::new(format!("there is no test `{unknown}`"), suggest(unknown, &known, "tests")));
        }
        tests.retain(|test| self.tests.is_empty() || self.tests.iter().any(|name| is_called(test, name)));
        Ok(())
    }
}

impl Loaded {
    /// The spec's ports, with the lab's addresses.
    pub fn ports(&self) -> Vec<Port> {
        let mut ports = self.program.ports.clone();
        self.lab.iter().for_each(|lab| lab.bind(&mut ports));
        ports
    }

    /// The lab, unless the tests are to run on the simulator.
    pub fn live_lab(&self) -> Option<&Lab> {
        self.lab.as_ref().filter(|lab| !lab.ports.is_empty())
    }

    pub fn commands(&self, skip_actions: bool) -> Commands {
        let bindings = self.lab.as_ref().map(|lab| lab.bindings.clone()).unwrap_or_default();
        Commands { bindings, folder: self.lab_folder.clone(), skip_actions }
    }

    pub fn files(&self) -> Vec<&Path> {
        self.files.iter().map(PathBuf::as_path).collect()
    }

    pub fn failure(&self, problems: &[Problem]) -> Failure {
        Failure::from_problems(&self.program.sources, problems)
    }

    /// Doing nothing must not look like success.
    pub fn with_tests(self) -> Result<Self> {
        if self.program.tests.is_empty() {
            return Err(Failure::new("this spec has no tests", "add one: `test name { send STREAM for 1s }`"));
        }
        Ok(self)
    }
}

/// The path with every symbolic link followed, if it leads to a file.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}

/// The folder that really holds a file, which may be named by a link.
fn folder_of(file: &Path) -> Result<PathBuf> {
    let folder = file.canonicalize().or_else(|_| std::path::absolute(file));
    let mut folder = folder.map_err(|cause| cannot_read(file, &cause))?;
    folder.pop();
    Ok(folder)
}

pub fn read_lab(path: &Path) -> Result<Lab> {
    let text = read_source(path).map_err(|cause| cannot_read(path, &cause))?;
    Lab::parse(&text)
        .map_err(|problem| Failure::from_problems(&[Source::new(path.display().to_string(), text)], &[problem]))
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// What messages call a file for which `-` means standard input.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() }
}

pub fn read_source(path: &Path) -> io::Result<String> {
    read_text(File::open(path)?, SOURCE_MIB)
}

/// Also says whether it is IR, which opens with a brace as no spec can.
fn read_spec_or_ir(path: &Path) -> io::Result<(String, bool)> {
    let mut file = BufReader::new(File::open(path)?);
    let start = file.fill_buf()?;
    let is_ir = start.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(start).trim_ascii_start().starts_with(b"{");
    Ok((read_text(file, if is_ir { IR_MIB } else { SOURCE_MIB })?, is_ir))
}

pub fn read_text(file: impl Read, limit_mib: u64) -> io::Result<String> {
    let mut file = file.take((limit_mib << 20) + 1);
    let text = io::read_to_string(&mut file);
    let not_text = || {
        io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8 text; it may be UTF-16, Latin-1 or a binary file")
    };
    match text {
        _ if file.limit() == 0 => {
            Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over the limit of {limit_mib}MiB")))
        }
        Err(cause) if cause.kind() == io::ErrorKind::InvalidData => Err(not_text()),
        Ok(text) if text.contains('\0') => Err(not_text()),
        text => text,
    }
}

pub fn cannot_read(path: &Path, cause: &io::Error) -> Failure {
    let help = match cause.kind() {
        io::ErrorKind::InvalidData => "save it as UTF-8",
        io::ErrorKind::FileTooLarge => "check that this is the right file; families and `import` keep a spec short",
        io::ErrorKind::IsADirectory => "name a file, not a folder",
        _ => "check the path and its permissions",
    };
    Failure::new(format!("cannot read {}: {cause}", path.display()), help)
}
