//! An earlier run's reports, which must not be left to pass for this run's.
//!
//! A run can end before it knows its inputs, and even before its flags are understood. So the reports are found from the
//! bare arguments, and a file is touched only if it is a report, which no spec, lab file, IR file or capture can be.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::output;

const FLAGS: [&str; 3] = ["--json", "--junit", "--html"];

/// The files that were emptied. Those that no new report has filled are removed when this is dropped.
pub struct StaleReports(Vec<PathBuf>);

impl StaleReports {
    /// Empties the reports that a `run` or `verify` command line names. An empty file keeps its owner and its mode for
    /// the new report, and shows no pass if the process is killed.
    pub fn clear(arguments: &[OsString]) -> Self {
        let mut emptied = Vec::new();
        for path in named_in(arguments) {
            // A file that cannot be written is reported by the command, which checks all of its outputs.
            if is_report(path) && output::write(path, |_| Ok(())).is_ok() {
                emptied.extend(path.canonicalize());
            }
        }
        Self(emptied)
    }
}

impl Drop for StaleReports {
    fn drop(&mut self) {
        for path in &self.0 {
            if fs::metadata(path).is_ok_and(|file| file.len() == 0) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// The values of the report flags, written as `--json FILE` or as `--json=FILE`.
fn named_in(arguments: &[OsString]) -> Vec<&Path> {
    let mut paths = Vec::new();
    if !arguments.get(1).is_some_and(|command| command == "run" || command == "verify") {
        return paths;
    }
    for (at, argument) in arguments.iter().enumerate().take_while(|(_, argument)| *argument != "--") {
        match FLAGS.iter().find_map(|flag| argument.as_bytes().strip_prefix(flag.as_bytes())) {
            Some([]) => paths.extend(arguments.get(at + 1).map(Path::new)),
            Some([b'=', path @ ..]) => paths.push(Path::new(std::ffi::OsStr::from_bytes(path))),
            _ => {}
        }
    }
    paths
}

fn is_report(path: &Path) -> bool {
    let mut start = Vec::new();
    if output::is_stream(path) || File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start)).is_err() {
        return false;
    }
    let start = String::from_utf8_lossy(&start).to_lowercase();
    let is_json = start.starts_with('{') && start.contains("\"verdict\":");
    is_json || start.starts_with('<') && (start.contains("<testsuite") || start.contains("<html"))
}
