//! Finds what a name means, and evaluates declarations when they are first needed.

use trafspec_ir::source::{Problem, Span};

use super::Compiler;
use crate::failure::{Fail, Failure, Outcome, error, nearest};
use crate::scope::{DeclarationId, DeclarationKind, Lazy, Scope};
use crate::value::{EXCHANGES, Selection, Sequence, Value, exchange, is_reserved_result, words};

impl<'a> Compiler<'a> {
    pub(crate) fn find_value(&self, name: &str, scope: &Scope) -> Option<DeclarationId> {
        [scope.table, 0].iter().find_map(|table| self.tables[*table].values.get(name)).copied()
    }

    pub(crate) fn find_function(&self, name: &str, scope: &Scope) -> Option<DeclarationId> {
        [scope.table, 0].iter().find_map(|table| self.tables[*table].functions.get(name)).copied()
    }

    pub(crate) fn name(&mut self, name: &str, span: Span, scope: &Scope<'a>) -> Outcome<Value> {
        if let Some(value) = scope.local(name) {
            Ok(value.clone())
        } else if let Some(id) = self.find_value(name, scope) {
            self.force(id, span)
        } else if self.tables[scope.table].trials.contains_key(name) {
            Ok(Selection::trial(name))
        } else if self.tables[scope.table].probes.contains(name) {
            Ok(Selection::probe(name))
        } else if let Some(word) = words().find(|word| *word == name) {
            Ok(Value::Word(word))
        } else if name == "imix" {
            Ok(Sequence::imix())
        } else if let Some(steps) = exchange(name, span) {
            Ok(steps)
        } else if self.files.incomplete || self.report.would_skip(span) {
            Err(Failure::Reported)
        } else {
            self.unknown_name(name, span, scope).fail()
        }
    }

    fn unknown_name(&self, name: &str, span: Span, scope: &Scope) -> Problem {
        if self.find_function(name, scope).is_some() || self.builtin_names().any(|builtin| builtin == name) {
            return error(span, format!("`{name}` needs parentheses")).help(format!("write `{name}(…)`"));
        }
        let problem = error(span, format!("`{name}` is not defined"));
        if is_reserved_result(name) {
            return problem.help(format!("say whose result it is: `all.{name}`, or a stream's name in place of `all`"));
        }
        let tables = [scope.table, 0].map(|table| &self.tables[table]);
        let declared = tables
            .iter()
            .flat_map(|table| table.values.keys().chain(table.trials.keys()).chain(&table.probes))
            .copied();
        let own = nearest(name, declared.chain(scope.locals.iter().map(|(local, _)| *local)));
        match own.or_else(|| {
            nearest(name, words().chain(["imix", "true", "false", "all"]).chain(EXCHANGES.map(|(name, _)| name)))
        }) {
            Some(near) => problem.help(format!("did you mean `{near}`?")),
            None => problem
                .help(format!("declare it, as in `let {name} = …`, `port {name} {{ … }}` or `stream {name} {{ … }}`")),
        }
    }

    /// The value of a declaration that is used at `span`.
    pub(crate) fn force(&mut self, id: DeclarationId, span: Span) -> Outcome<Value> {
        let declaration = &mut self.declarations[id.0];
        let (name, form, scope) = (declaration.name, declaration.form, declaration.scope.clone());
        match &declaration.value {
            Lazy::Done(outcome) => return outcome.clone(),
            Lazy::Running => {
                let problem = error(span, format!("`{}` is defined in terms of itself", name.text));
                return problem.at(scope.span(name.span), "defined here").fail();
            }
            Lazy::Waiting => declaration.value = Lazy::Running,
        }
        let outcome = self.apart(|this| match form {
            DeclarationKind::Let(definition) => this.eval(&definition.value, &scope),
            DeclarationKind::Param(definition) => this.param(definition, &scope),
            DeclarationKind::Block(block) => this.block(block, &scope),
            DeclarationKind::Search(search) => this.found_by(search, &scope),
            DeclarationKind::Function(_) | DeclarationKind::Given => Err(Failure::Reported),
        });
        self.declarations[id.0].value = Lazy::Done(outcome.clone());
        outcome
    }
}
