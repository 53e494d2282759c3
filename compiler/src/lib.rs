//! Turns a spec into its intermediate representation. It does no I/O of its own.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]

mod builtins;
mod declare;
mod diagnostic;
pub mod editor;
mod eval;
mod failure;
mod files;
mod packet;
mod scope;
mod test_block;
mod value;
mod vocabulary;

use std::path::{Path, PathBuf};

use builtins::BUILTINS;
pub use diagnostic::Diagnostic;
use eval::Compiler;
use failure::{Fail, Report, error};
use files::Files;
pub use files::syntax_problem;
use scope::Scope;
use trafspec_ir::lab::Lab;
use trafspec_ir::program::Program;
use trafspec_ir::source::Source;
use value::Value;

pub struct Input<'a> {
    /// The spec's path, as typed.
    pub name: &'a str,
    pub text: &'a str,
    /// The name and value of each `--set`.
    pub sets: &'a [(String, String)],
    /// Reads an import. The path is already joined to the importing file's folder.
    pub load: &'a (dyn Fn(&Path) -> std::io::Result<String> + Sync),
    /// Follows every symbolic link in a path. `None` means that there is no such file.
    pub real_path: fn(&Path) -> Option<PathBuf>,
}

/// A value for a `param` that the spec may not have, as when a lab file or one command line serves many specs.
pub struct Override {
    /// Where it was written, for messages: `--set`, or `lab.toml: [params]`.
    pub origin: String,
    pub name: String,
    pub value: String,
}

pub struct Compiled {
    /// `None` if there is any error.
    pub program: Option<Program>,
    /// Errors and warnings, in the order of the text.
    pub diagnostics: Vec<Diagnostic>,
}

pub fn compile(input: &Input) -> Compiled {
    compile_with(input, &[], None)
}

/// A later override wins over an earlier one, and the `sets` of the input win over all of them.
///
/// Where the lab gives a port its MAC, that is the one that the spec reads as `port.mac`.
pub fn compile_with(input: &Input, overrides: &[Override], lab: Option<&Lab>) -> Compiled {
    let mut report = Report::default();
    let mut files = Files::load_with(input, overrides, &mut report);
    files.lab = lab.cloned();
    let mut compiler = Compiler::new(&files, BUILTINS, report);
    let program = compiler.program();
    Compiled {
        program: program.filter(|_| !compiler.report.has_errors()),
        diagnostics: Diagnostic::from_problems(&files.sources, &compiler.report.into_problems()),
    }
}

/// Evaluates one expression, and shows its value.
pub fn calc(expression: &str) -> Result<String, Vec<Diagnostic>> {
    let source = Source::new("expression", expression);
    let files = Files { sources: vec![source], ..Files::default() };
    let parsed = trafspec_grammar::parse_expression(expression);
    let mut compiler = Compiler::new(&files, BUILTINS, Report::default());
    let shown = match &parsed {
        Ok(expr) => compiler.eval(expr, &Scope::of_file(0)).and_then(|value| {
            let span = Scope::of_file(0).span(expr.span);
            if let Value::Pending(_) | Value::Selection(_) = value {
                return error(span, "there are no results outside a test").fail();
            }
            compiler.charge(value.weight(), span)?;
            Ok(value.quantity().map_or_else(|| value.to_string(), |quantity| quantity.to_string()))
        }),
        Err(error) => Err(files::syntax_problem(0, error).into()),
    };
    let shown = compiler.report.recover(shown);
    shown.map_err(|_| Diagnostic::from_problems(&files.sources, &compiler.report.into_problems()))
}
