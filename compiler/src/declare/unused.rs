//! Warns of declarations that nothing uses.

use std::collections::HashMap;

use trafspec_grammar::tree::{Block, BlockKind};
use trafspec_ir::program::Program;

use crate::eval::Compiler;
use crate::failure::warning;
use crate::scope::DeclarationKind;

impl Compiler<'_> {
    /// Goes by the text, because a use in a branch that these params do not take is still a use.
    pub(super) fn warn_of_unused(&mut self, program: &Program) {
        // A file without tests is there to be imported.
        if program.tests.is_empty() {
            return;
        }
        let mut mentions: HashMap<&str, usize> = HashMap::new();
        let lines = self.files.sources.iter().flat_map(|source| source.text.lines());
        let code = lines.filter(|line| !line.trim_start().starts_with('#'));
        for word in code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_')) {
            *mentions.entry(word).or_default() += 1;
        }
        for declared in &self.declarations {
            let (name, span) = (&declared.name.text, declared.scope.span(declared.name.span));
            if span.file != 0 || mentions.get(&**name) != Some(&1) {
                continue;
            }
            match declared.form {
                DeclarationKind::Param(_) => {
                    self.report.add(warning(span, format!("nothing uses `{name}`, so setting it has no effect")))
                }
                DeclarationKind::Block(Block {
                    kind: BlockKind::Stream | BlockKind::Flow | BlockKind::Replay, ..
                }) => {
                    self.report.add(
                        warning(span, format!("no test sends `{name}`")).help(format!("add `send {name}` to a test")),
                    );
                }
                DeclarationKind::Block(Block { kind: BlockKind::Listen, .. }) => {
                    let problem = warning(span, format!("no criterion names `{name}`, so it counts nothing"));
                    self.report.add(problem.help(format!("add one, such as `expect {name}.received > 0`")));
                }
                _ => {}
            }
        }
    }
}
