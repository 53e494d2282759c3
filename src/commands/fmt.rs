use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use similar::TextDiff;
use trafspec_grammar::SyntaxError;
use trafspec_ir::source::{Problem, Source};

use crate::failure::{Exit, Failure, Result, unless_pipe_closed};
use crate::{input, output, signals, spec_files, terminal};

/// After this, a diff settles for longer hunks.
const DIFF_TIME: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Fmt {
    /// Specs, or folders of specs, to rewrite; `-` formats standard input to standard output
    #[arg(value_name = "SPEC", required = true)]
    specs: Vec<PathBuf>,
    /// Write nothing; show what would change, and exit with 1 if anything would
    #[arg(long)]
    check: bool,
}

impl Fmt {
    pub fn execute(self) -> Result {
        let mut worst = Exit::Done;
        for spec in &spec_files::expand(&self.specs)? {
            if signals::is_pending() {
                return Err(
                    Failure::new("`fmt` was interrupted", "each spec is either formatted or as it was").invalid()
                );
            }
            let exit = self.format(spec).unwrap_or_else(terminal::report);
            worst = std::cmp::max_by_key(worst, exit, |&exit| exit as u8);
        }
        Ok(worst)
    }

    fn format(&self, spec: &Path) -> Result {
        let name = input::name(spec);
        let text = match input::is_stdin(spec) {
            true => input::read_text(io::stdin(), input::SOURCE_MIB),
            false => File::open(spec).and_then(|file| input::read_text(file, input::SOURCE_MIB)),
        };
        let text = text.map_err(|cause| input::cannot_read(Path::new(&name), &cause))?;
        let formatted = trafspec_grammar::format(&text).map_err(|errors| refusal(&name, &text, errors))?;
        if self.check && formatted != text {
            unless_pipe_closed(terminal::print(changes(&name, &text, &formatted)))?;
            return Ok(Exit::Failed);
        } else if self.check {
            return Ok(Exit::Done);
        }
        if output::is_stream(spec) {
            terminal::print_file(&formatted)?;
        } else if formatted != text {
            signals::defer()?;
            output::rewrite(spec, &formatted)?;
        }
        Ok(Exit::Done)
    }
}

fn refusal(name: &str, text: &str, errors: Vec<SyntaxError>) -> Failure {
    let problems: Vec<Problem> = errors.iter().map(|error| trafspec_compiler::syntax_problem(0, error)).collect();
    Failure::from_problems(&[Source::new(name, text)], &problems)
}

/// A unified diff. What it could not show, because it is invisible, is said in words.
fn changes(name: &str, text: &str, formatted: &str) -> String {
    let mut notes = String::new();
    if text.starts_with('\u{feff}') {
        notes += &format!("{name}: the byte order mark would be removed\n");
    }
    if text.contains('\r') {
        notes += &format!("{name}: line endings would become LF\n");
    }
    let visible = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(visible.as_str(), formatted);
    notes + &diff.unified_diff().header(name, name).to_string()
}
