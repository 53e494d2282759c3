//! From the files and flags on a command line to a checked program.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use trafspec_compiler::{Diagnostic, Input, Override};
use trafspec_ir::lab::Lab;
use trafspec_ir::program::{Expected, Generator, Port, Program};
use trafspec_ir::source::{Problem, Source};
use trafspec_names::{did_you_mean, suggest};
use trafspec_runtime::actions::Commands;
use trafspec_runtime::report::Report;

use crate::choice::Choice;
use crate::failure::{Failure, Result};
use crate::terminal;

pub const SOURCE_MIB: u64 = 4;
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// An IR file holds every import, and every member of every family.
const IR_MIB: u64 = 512;
const LAB_PARAMS: &str = "[params]";
const RESULTS_MIB: u64 = 512;

#[derive(clap::Args)]
pub struct SharedFlags {
    /// Replace the value of a `param`; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = name_and_value)]
    sets: Vec<(String, String)>,
    #[command(flatten)]
    pub choice: Choice,
    /// The lab file, which binds the spec's ports to devices and addresses
    #[arg(long, value_name = "FILE")]
    lab: Option<PathBuf>,
}

/// What `--set` asks of a spec.
#[derive(Clone, Copy, PartialEq)]
pub enum Sets {
    MustExist,
    /// The spec is one of several, and the param may belong to another.
    WhereDeclared,
}

/// A program with only the chosen tests, and its lab.
pub struct Loaded {
    /// The spec or the IR file.
    pub path: PathBuf,
    pub program: Program,
    pub lab: Option<Lab>,
    lab_folder: PathBuf,
    /// Every file that was read.
    files: Vec<PathBuf>,
}

pub fn name_and_value(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE, such as load=40%")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

impl SharedFlags {
    pub fn load(&self, spec: &Path) -> Result<Loaded> {
        let lab = self.read_lab()?;
        let (mut loaded, warnings) = self.load_whole(spec, lab.as_ref(), Sets::MustExist)?;
        terminal::diagnose(&warnings);
        self.warn_of_misspelled_params(&[&loaded]);
        self.choice.check(&Vec::from_iter(&loaded.program.tests))?;
        loaded.program.tests.retain(|test| self.choice.takes(test));
        Ok(loaded)
    }

    pub fn read_lab(&self) -> Result<Option<Lab>> {
        self.lab.as_deref().map(read_lab).transpose()
    }

    /// A spec with all of its tests, and its warnings.
    pub fn load_whole(&self, spec: &Path, lab: Option<&Lab>, sets: Sets) -> Result<(Loaded, Vec<Diagnostic>)> {
        let (mut program, warnings) = self.program(spec, lab, sets)?;
        let captures: Vec<PathBuf> = program.captures_mut().map(|capture| capture.clone()).collect();
        let sources = program.sources.iter().map(|source| PathBuf::from(&source.name));
        let lab_folder = self.lab.as_deref().map(folder_of).transpose()?.unwrap_or_default();
        let mut files: Vec<PathBuf> =
            sources.chain(captures).chain([spec.to_owned()]).chain(self.lab.clone()).collect();
        files.extend(lab.and_then(|lab| Some(lab_folder.join(lab.otg.as_ref()?.ca.as_ref()?))));
        Ok((Loaded { path: spec.to_owned(), program, lab: lab.cloned(), lab_folder, files }, warnings))
    }

    /// Refuses a `--set` that names a param of none of these specs.
    pub fn check_sets(&self, specs: &[&Loaded]) -> Result<()> {
        let known = param_names(specs);
        match self.sets.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            Some((name, _)) => Err(Failure::new(
                format!("cannot set `{name}`: none of the specs has such a `param`"),
                suggest(name, &known, "params"),
            )),
            None => Ok(()),
        }
    }

    /// A lab serves many specs, so it may set params that these lack. Only a name that is nearly theirs is suspect.
    pub fn warn_of_misspelled_params(&self, specs: &[&Loaded]) {
        let Some(lab) = specs.first().and_then(|spec| spec.lab.as_ref()) else { return };
        let known = param_names(specs);
        let is_set = |param: &str| lab.params.iter().any(|(name, _)| name == param);
        let unset: Vec<&str> = known.iter().copied().filter(|param| !is_set(param)).collect();
        for (name, _) in lab.params.iter().filter(|(name, _)| !known.contains(&name.as_str())) {
            if let Some(question) = did_you_mean(name, &unset) {
                let problem =
                    Problem::warning(format!("{} sets `{name}`, which is no `param` here", self.lab_origin()));
                terminal::diagnose(&Diagnostic::from_problems(&[], &[problem.help(question)]));
            }
        }
    }

    fn lab_origin(&self) -> String {
        format!("{}: {LAB_PARAMS}", self.lab.as_deref().unwrap_or(Path::new("")).display())
    }

    /// The lab's values, and then those of `--set`, which win.
    fn overrides(&self, lab: Option<&Lab>, sets: Sets) -> Vec<Override> {
        let from = |origin: &str, (name, value): &(String, String)| Override {
            origin: origin.to_owned(),
            name: name.clone(),
            value: value.clone(),
        };
        let origin = self.lab_origin();
        let of_lab = lab.iter().flat_map(|lab| &lab.params);
        let of_lab = of_lab.filter(|(name, _)| self.sets.iter().all(|(set, _)| set != name));
        let mut overrides: Vec<Override> = of_lab.map(|param| from(&origin, param)).collect();
        if sets == Sets::WhereDeclared {
            overrides.extend(self.sets.iter().map(|set| from("--set", set)));
        }
        overrides
    }

    fn program(&self, spec: &Path, lab: Option<&Lab>, sets: Sets) -> Result<(Program, Vec<Diagnostic>)> {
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
            check_compiled_params(&name, &program, lab)?;
            check_compiled_macs(&name, &program, lab)?;
            // An IR file names its captures from the folder that really holds it.
            let real_file = if spec.is_symlink() { real_path(spec) } else { None };
            let real_file = real_file.as_deref().unwrap_or(spec);
            program.captures_mut().for_each(|capture| *capture = real_file.with_file_name(&capture));
            let diagnostics = Diagnostic::from_problems(&program.sources, &program.problems());
            (Some(program).filter(|_| !diagnostics.iter().any(Diagnostic::is_error)), diagnostics)
        } else {
            let required = if sets == Sets::MustExist { &self.sets[..] } else { &[] };
            let input = Input { name: &name, text: &text, sets: required, load: &read_source, real_path };
            let compiled = trafspec_compiler::compile_with(&input, &self.overrides(lab, sets), lab);
            (compiled.program, compiled.diagnostics)
        };
        let Some(program) = program else { return Err(diagnostics.into()) };
        Ok((program, diagnostics))
    }
}

fn param_names<'a>(specs: &[&'a Loaded]) -> Vec<&'a str> {
    let params = specs.iter().flat_map(|spec| &spec.program.params);
    Vec::from_iter(params.map(|param| param.name.as_str()).collect::<BTreeSet<_>>())
}

/// An IR file cannot take the lab's values, so it must have been compiled with them, or with a `--set` that wins.
fn check_compiled_params(file: &str, program: &Program, lab: Option<&Lab>) -> Result<()> {
    for (name, value) in lab.iter().flat_map(|lab| &lab.params) {
        let Some(param) = program.params.iter().find(|param| param.name == *name) else { continue };
        let was_given = |source: &Source| {
            source.name == format!("--set {name}")
                || source.name.ends_with(&format!("{LAB_PARAMS} {name}")) && source.text == *value
        };
        if param.value != *value && !program.sources.iter().any(was_given) {
            return Err(Failure::new(
                format!("the lab sets `{name}` to {value}, but {file} is already compiled with {}", param.value),
                "give `--lab` to `trafspec compile`, or use the spec itself",
            ));
        }
    }
    Ok(())
}

/// An IR file that expects frames at a port's MAC would fail a sound device if the lab gave that port another.
fn check_compiled_macs(file: &str, program: &Program, lab: Option<&Lab>) -> Result<()> {
    let expected = program.traffic.iter().flat_map(|traffic| {
        let of_replies = traffic.flow.iter().flat_map(|flow| &flow.reply_arrives);
        traffic.arrives.iter().chain(of_replies)
    });
    let destinations: Vec<_> = expected.filter_map(|packet| packet.value.layers.first()?.get("dst")).collect();
    for port in &program.ports {
        let Some(mac) = lab.and_then(|lab| lab.port(&port.name)?.mac) else { continue };
        let compiled = Expected::Value(Generator::Constant(port.mac.to_bits()));
        if mac != port.mac && destinations.contains(&&compiled) {
            return Err(Failure::new(
                format!("the lab gives port `{}` the MAC {mac}, but {file} expects frames for {}", port.name, port.mac),
                "give `--lab` to `trafspec compile`, or use the spec itself",
            ));
        }
    }
    Ok(())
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

/// A path that is the same for every spelling of a file that exists.
pub fn identity(path: &Path) -> PathBuf {
    real_path(path).unwrap_or_else(|| path.to_owned())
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

/// A file that `--json` wrote.
pub struct StoredResults {
    pub text: String,
    pub report: Report,
}

pub fn read_results(path: &Path) -> Result<StoredResults> {
    let text = File::open(path).and_then(|file| read_text(file, RESULTS_MIB));
    let text = text.map_err(|cause| cannot_read(path, &cause))?;
    let report = Report::from_json(text.trim_start_matches(BYTE_ORDER_MARK)).map_err(|problem| {
        let message = format!("cannot use {}: {}", path.display(), problem.message);
        Failure::from_problems(&[], &[Problem { message, ..problem }])
    })?;
    Ok(StoredResults { text, report })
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
