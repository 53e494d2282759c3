//! Rebuilds the scope of a place, so that the compiler's own rules say what a name means there.
//!
//! A family is entered at its first member. What has no value, such as a function's parameter, fails in silence.

use trafspec_grammar::tree::{Binder, Expr, ExprKind, Family, Name, Search, Step, Test};

use super::place::{Place, Variables};
use crate::eval::Compiler;
use crate::failure::Report;
use crate::scope::{Scope, Table};
use crate::value::{Given, Selection, Value};

impl<'a> Compiler<'a> {
    /// The top level must have been declared.
    pub(super) fn enter(&mut self, place: &Place<'a>) -> Scope<'a> {
        // Nobody reads this report, and a full one would stop evaluation.
        self.report = Report::default();
        let mut scope = Scope::of_file(0);
        scope.table = self.tables.len();
        self.tables.push(Table::default());
        if let Some(test) = place.test {
            self.enter_test(test, &scope);
        }
        for search in &place.searches {
            scope = self.enter_search(search, &scope);
        }
        for variables in &place.variables {
            match *variables {
                Variables::Family(family) => match self.first_member(family, &scope) {
                    Some(first) => scope = first,
                    None => family.binders.iter().for_each(|binder| self.hide(&binder.name, &scope)),
                },
                Variables::Binder(Binder { name, values }) => match self.first_item(values, &scope) {
                    Some(first) => scope.bind(name, first),
                    None => self.hide(name, &scope),
                },
                Variables::Parameter(parameter) => self.hide(&parameter.name, &scope),
            }
        }
        scope
    }

    fn enter_test(&mut self, test: &'a Test, scope: &Scope<'a>) {
        if let Some(family) = &test.family {
            let first = self.first_member(family, &scope.in_table(0));
            for Binder { name, .. } in &family.binders {
                match first.as_ref().and_then(|first| first.local(&name.text)) {
                    Some(value) => self.declare_given(name, value.clone(), scope),
                    None => self.hide(name, scope),
                }
            }
        }
        let _ = self.declare_statements(&test.statements, scope);
    }

    /// Returns the scope of the first round.
    fn enter_search(&mut self, search: &'a Search, outer: &Scope<'a>) -> Scope<'a> {
        let first = self.first_item(&search.values, outer);
        let scope = self.round_scope(outer);
        match first {
            Some(value) => self.declare_given(&search.name, value, &scope),
            None => self.hide(&search.name, &scope),
        }
        let _ = self.declare_statements(&search.statements, &scope);
        scope
    }

    fn first_item(&mut self, list: &'a Expr, scope: &Scope<'a>) -> Option<Value> {
        self.eval(list, scope).ok()?.items()?.first().cloned()
    }

    fn first_member(&mut self, family: &'a Family, scope: &Scope<'a>) -> Option<Scope<'a>> {
        self.bindings(family, scope).ok()?.into_iter().next()
    }

    /// Makes a variable of unknown value hide any declaration of that name, but no function.
    fn hide(&mut self, name: &'a Name, scope: &Scope<'a>) {
        let functions = std::mem::take(&mut self.tables[scope.table].functions);
        self.tables[scope.table].values.remove(&*name.text);
        self.declare_failed(name, scope);
        self.tables[scope.table].functions = functions;
    }

    /// What stands before the last step of a path.
    pub(super) fn before_last(&mut self, base: &'a Expr, steps: &'a [Step], scope: &Scope<'a>) -> Option<Given> {
        let value = match (&base.kind, steps) {
            (ExprKind::Name(name), [only]) if self.means_trial(name, only, scope) => Selection::trial(name),
            _ => self.path(base, steps.split_last()?.1, scope).ok()?,
        };
        Some(Given { value, span: scope.span(base.span) })
    }

    /// Any name that is in scope, evaluated.
    pub(super) fn value_of(&mut self, name: &str, scope: &Scope<'a>) -> Option<Value> {
        self.name(name, trafspec_ir::source::Span::default(), scope).ok()
    }
}
