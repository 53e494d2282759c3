mod benchmarks;
mod diagnostics;
mod flows;
mod format;
mod limits;
mod mistakes;
mod programs;
mod reserved;
mod selectors;
mod values;

use std::path::Path;

use miette::{GraphicalReportHandler, GraphicalTheme};
use trafspec_compiler::{Compiled, Diagnostic, Input, compile};
use trafspec_ir::program::Program;

/// What most specs here start from.
const BASE: &str = "port a { speed = 1Gbps }
port b { speed = 1Gbps }
stream s { from = a, to = b, packet = eth() / ipv4() / udp(), rate = 1% }
";

fn compile_with(text: &str, sets: &[(&str, &str)], files: &[(&str, &str)]) -> Compiled {
    let sets: Vec<_> = sets.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    let load = |path: &Path| {
        let file = files.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| (*text).to_owned()).ok_or(std::io::ErrorKind::NotFound.into())
    };
    compile(&Input { name: "spec.traf", text, sets: &sets, load: &load, real_path: |_| None })
}

fn render(diagnostics: &[Diagnostic]) -> String {
    let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor()).with_width(120);
    let mut text = String::new();
    diagnostics.iter().for_each(|diagnostic| handler.render_report(&mut text, diagnostic).unwrap());
    text
}

#[track_caller]
fn clean(compiled: Compiled) -> Program {
    compiled.program.unwrap_or_else(|| panic!("{}", render(&compiled.diagnostics)))
}

#[track_caller]
fn program(rest: &str) -> Program {
    clean(compile_with(&format!("{BASE}{rest}"), &[], &[]))
}

#[track_caller]
fn assert_one_error(compiled: Compiled, words: &str) {
    let errors: Vec<_> = compiled.diagnostics.into_iter().filter(Diagnostic::is_error).collect();
    let shown = render(&errors);
    assert!(compiled.program.is_none() && errors.len() == 1 && shown.contains(words), "wanted {words}:\n{shown}");
}
