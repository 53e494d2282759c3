//! Where a name is declared.

use std::ops::Range;
use std::path::Path;

use trafspec_grammar::tree::{Expr, Name, Statement, StatementKind, Step};
use trafspec_ir::source::{Source, Span};

use super::place::{Place, Target};
use crate::Input;
use crate::eval::Compiler;
use crate::scope::{DeclarationKind, Scope};
use crate::value::{Value, is_probe_result};

/// The file that declares the word at the offset, and the place in it.
pub fn definition(input: &Input, offset: usize) -> Option<(Source, Range<usize>)> {
    super::at_offset(input, offset, |compiler, place| {
        compiler.declare_top_level();
        let scope = compiler.enter(place);
        let span = compiler.definition(place, &scope)?;
        Some((compiler.files.sources[span.file as usize].clone(), span.start as usize..span.end as usize))
    })
}

impl<'a> Compiler<'a> {
    fn definition(&mut self, place: &Place<'a>, scope: &Scope<'a>) -> Option<Span> {
        match place.target?.0 {
            Target::Value(name, steps) => self.value_declared(name, steps.first(), place, scope),
            Target::Function(name, _) => self.find_function(name, scope).map(|id| self.name_span(id)),
            Target::Label(call, label, _) => {
                let declaration = &self.declarations[self.find_function(&call.name.text, scope)?.0];
                let names: Vec<&Name> = match declaration.form {
                    DeclarationKind::Function(function) => {
                        function.parameters.iter().flatten().map(|it| &it.name).collect()
                    }
                    DeclarationKind::Block(header) => header.attributes.iter().map(|field| &field.name).collect(),
                    _ => return None,
                };
                names.into_iter().find(|name| name.text == label.text).map(|name| declaration.scope.span(name.span))
            }
            Target::Member(base, steps) => self.member_declared(base, steps, place, scope),
            Target::Import(path) => {
                let imported = self.files.identity(&self.files.beside(0, path));
                let mut names = self.files.sources.iter().map(|source| Path::new(&source.name));
                let file = names.position(|name| self.files.identity(name) == imported)?;
                Some(Span { file: file as u32, start: 0, end: 0 })
            }
            Target::Attribute(_) | Target::Literal(_) => None,
        }
    }

    fn value_declared(&self, name: &str, next: Option<&Step>, place: &Place, scope: &Scope) -> Option<Span> {
        let variable = place.variable_names().find(|variable| variable.text == name).map(|it| scope.span(it.span));
        let declared = variable.or_else(|| self.find_value(name, scope).map(|id| self.name_span(id)));
        let trial = self.tables[scope.table].trials.get(name).copied();
        let probe = place.test.and_then(|test| watched(&test.statements, name)).map(|it| scope.span(it.span));
        match next {
            Some(step) if self.means_trial(name, step, scope) => trial,
            Some(Step::Member(word)) if probe.is_some() && is_probe_result(&word.text) => probe,
            _ => declared.or(trial).or(probe),
        }
    }

    /// The value of an attribute, wherever `like` takes it from, or the traffic in `baseline.voice`.
    fn member_declared(&mut self, base: &'a Expr, steps: &'a [Step], place: &Place, scope: &Scope<'a>) -> Option<Span> {
        let Step::Member(word) = steps.last()? else { return None };
        match self.before_last(base, steps, scope)?.value {
            Value::Member(member) => self.attribute(&member, &word.text).ok()?.map(|given| given.span),
            Value::Selection(selection) if selection.owner.is_none() => {
                let is_result = selection.next_words().contains(&&*word.text);
                self.value_declared(&word.text, None, place, scope).filter(|_| !is_result)
            }
            _ => None,
        }
    }
}

fn watched<'a>(statements: &'a [Statement], name: &str) -> Option<&'a Name> {
    statements.iter().find_map(|statement| match &statement.kind {
        StatementKind::Watch { probe, .. } if probe.text == name => Some(probe),
        StatementKind::Trial { statements, .. } => watched(statements, name),
        StatementKind::Search(search) => watched(&search.statements, name),
        _ => None,
    })
}
