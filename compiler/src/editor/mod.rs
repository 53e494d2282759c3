//! What an editor asks about a spec, which may be half written. Places are byte offsets into its text.

mod call;
mod colours;
mod complete;
mod definition;
mod enter;
mod fitting;
mod hover;
mod index;
mod outline;
mod place;
mod signature;
mod traffic;
mod typing;

pub use call::{CallHelp, call_help};
pub use colours::{Colour, colours};
pub use complete::{Completion, CompletionKind, complete};
pub use definition::definition;
pub use hover::{Hover, hover};
pub use index::{Index, Meaning, Occurrence, SymbolKind, index, name_at};
pub use outline::{Symbol, imports, outline};
use trafspec_ir::source::{Problem, Source};
pub use typing::{TypedPath, typed_path};

use self::place::Place;
use crate::Input;
use crate::builtins::BUILTINS;
use crate::eval::Compiler;
use crate::failure::Report;
use crate::files::Files;

/// The errors and warnings of `compile`, with the files that their spans number.
pub fn diagnose(input: &Input) -> (Vec<Source>, Vec<Problem>) {
    let mut report = Report::default();
    let files = Files::load(input, &mut report);
    let mut compiler = Compiler::new(&files, BUILTINS, report);
    compiler.program();
    let problems = compiler.report.into_problems();
    (files.sources, problems)
}

/// Gives `work` the syntax at an offset, and a compiler that has declared nothing yet.
fn at_offset<T>(input: &Input, offset: usize, work: impl for<'a> FnOnce(&mut Compiler<'a>, &Place<'a>) -> T) -> T {
    let files = Files::load(input, &mut Report::default());
    work(&mut Compiler::new(&files, BUILTINS, Report::default()), &Place::find(&files.trees[0], offset))
}
