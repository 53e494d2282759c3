//! Running the binary, scratch files, and the outside tools that tests need.

pub mod lab;
pub mod manual;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub const BINARY: &str = env!("CARGO_BIN_EXE_trafspec");

/// A path in the project.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The files in a folder of the project that have this extension, in order.
pub fn project_files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(project(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter(|path| path.extension() == Some(OsStr::new(extension))).collect();
    files.sort();
    files
}

/// A path in `../shared`, which holds files that are not ours to ship.
///
/// A test that calls this carries `#[ignore = "needs ../shared"]`, so that Cargo reports it as not run. `tests/run`
/// includes such tests where the folder exists, and always in CI.
#[track_caller]
pub fn shared(path: &str) -> PathBuf {
    let path = project("../shared").join(path);
    assert!(path.exists(), "this test needs {}", path.display());
    path
}

/// Each public capture, with its published facts by heading.
pub fn public_captures() -> Vec<(PathBuf, HashMap<String, String>)> {
    let folder = shared("captures");
    let table = fs::read_to_string(folder.join("SOURCES.tsv")).unwrap();
    let (headings, rows) = table.split_once('\n').unwrap();
    assert!(rows.lines().count() > 30);
    let cells = |line: &str| line.split('\t').map(str::to_owned).collect::<Vec<_>>();
    let rows = rows.lines().map(|row| HashMap::<_, _>::from_iter(cells(headings).into_iter().zip(cells(row))));
    rows.map(|row| (folder.join(&row["file"]), row)).collect()
}

/// Whether a tool is installed. If not, the test should return; in CI it fails instead.
#[must_use]
pub fn require(tool: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders = env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    require_that(folders.any(|folder| folder.join(tool).is_file()), &format!("`{tool}` is not installed"))
}

/// As [`require`], for any other thing that a test needs.
#[must_use]
pub fn require_that(present: bool, lack: &str) -> bool {
    if !present {
        assert!(env::var("CI").as_deref() != Ok("true"), "CI skips nothing, but {lack}");
        // The test harness would hide `eprintln!`.
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        let line = format!("SKIPPED {test}: {lack}\n");
        std::io::stderr().write_all(line.as_bytes()).unwrap();
        // Cargo counts this test as passed, so `tests/run` ends with its own list of skips.
        if let Some(list) = env::var_os("TRAFSPEC_SKIP_LIST") {
            fs::OpenOptions::new().append(true).open(list).unwrap().write_all(line.as_bytes()).unwrap();
        }
    }
    present
}

/// What a command left behind.
#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Standard output as it came.
    pub bytes: Vec<u8>,
}

impl From<std::process::Output> for Finished {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            bytes: output.stdout,
        }
    }
}

pub fn finish(command: &mut Command) -> Finished {
    command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}")).into()
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.stdout.contains(words), "no {words:?} in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn complains(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no {words:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause} in:\n{}", self.stdout))
    }
}

/// A folder that goes when the test ends, and in which the binary runs.
pub struct Scratch(tempfile::TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl Scratch {
    /// With this text as `spec.traf`.
    pub fn with_spec(text: &str) -> Self {
        let scratch = Self::default();
        scratch.write("spec.traf", text);
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|cause| panic!("cannot read {name}: {cause}"))
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    /// The names in a folder, in order.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Any program, to be run in this folder.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path());
        command
    }

    /// Runs the binary with arguments that are set apart by spaces.
    pub fn trafspec(&self, arguments: &str) -> Finished {
        finish(self.command(BINARY).args(arguments.split_whitespace()))
    }
}
