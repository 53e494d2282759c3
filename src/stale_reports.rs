//! An earlier run's reports, which must not be left to pass for this run's.
//!
//! A run can end before it knows its inputs, and even before its flags are understood. So the reports are found from the
//! bare arguments, and a file is touched only if it is a report, which no spec, lab file, IR file or capture can be.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::output;

const COMMANDS: [&str; 3] = ["run", "verify", "report"];
const FLAGS: [&str; 4] = ["--json", "--junit", "--html", "--csv"];

/// The files that were emptied. Those that no new report has filled are removed when this is dropped.
pub struct StaleReports(Vec<PathBuf>);

impl StaleReports {
    /// Empties the reports that a `run`, `verify` or `report` command line names. An empty file keeps its owner and its mode for
    /// the new report, and shows no pass if the process is killed.
    pub fn clear(arguments: &[OsString]) -> Self {
        let mut emptied = Vec::new();
        // A list of tests is no run.
        if arguments.iter().any(|word| word == "--list") {
            return Self(emptied);
        }
        let (outputs, others) = named_in(arguments);
        // Stored results are a report, and may be an input too.
        let inputs: Vec<PathBuf> = others.iter().filter_map(|path| path.canonicalize().ok()).collect();
        for path in outputs {
            if path.canonicalize().is_ok_and(|file| inputs.contains(&file)) {
                continue;
            }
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

/// The values of the report flags, written as `--json FILE` or as `--json=FILE`, and then every other value.
fn named_in(arguments: &[OsString]) -> (Vec<&Path>, Vec<&Path>) {
    let (mut outputs, mut others) = (Vec::new(), Vec::new());
    if !arguments.get(1).is_some_and(|command| COMMANDS.iter().any(|known| command == known)) {
        return (outputs, others);
    }
    // Whoever writes `report --json FILE`, or `--json FILE --resume` with no file of its own, means that file to be read.
    let after_resume = arguments.iter().position(|word| word == "--resume").map(|at| arguments.get(at + 1));
    let has_bare_resume = after_resume.is_some_and(|next| next.is_none_or(|word| word.as_bytes().starts_with(b"--")));
    let reads_json = arguments[1] == "report" || has_bare_resume;
    let mut words = arguments.iter().skip(2);
    while let Some(word) = words.next() {
        let (flag, value) = flag_and_value(word);
        if word == "--" {
            others.extend(words.by_ref().map(Path::new));
        } else if FLAGS.iter().any(|known| flag == *known) && !(reads_json && flag == "--json") {
            outputs.extend(value.or_else(|| words.next().map(OsString::as_os_str)).map(Path::new));
        } else {
            others.push(Path::new(value.unwrap_or(word)));
        }
    }
    (outputs, others)
}

/// Splits `--flag=value`. Any other word has no value.
fn flag_and_value(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let bytes = word.as_bytes();
    match bytes.iter().position(|&byte| byte == b'=').filter(|_| bytes.starts_with(b"--")) {
        Some(at) => (OsStr::from_bytes(&bytes[..at]), Some(OsStr::from_bytes(&bytes[at + 1..]))),
        None => (word, None),
    }
}

fn is_report(path: &Path) -> bool {
    let mut start = Vec::new();
    if output::is_stream(path) || File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start)).is_err() {
        return false;
    }
    let start = String::from_utf8_lossy(&start).to_lowercase();
    let is_json = start.starts_with('{') && start.contains("\"verdict\":");
    let is_csv = start.starts_with(r#""spec","test","verdict","#);
    is_json || is_csv || start.starts_with('<') && (start.contains("<testsuite") || start.contains("<html"))
}
