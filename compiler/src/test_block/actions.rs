//! Actions: names that the lab file binds to commands.

use trafspec_grammar::tree::{Expr, ExprKind, Name};
use trafspec_ir::program::{Action, Preparation};
use trafspec_ir::source::Span;

use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error};
use crate::scope::Scope;
use crate::value::{Given, Value};

impl<'a> Compiler<'a> {
    /// A name stands for itself, unless it holds text. That lets a family or a param choose the action.
    pub(super) fn action(&mut self, name: &Name, scope: &Scope<'a>) -> Outcome<Action> {
        let span = scope.span(name.span);
        match self.declared(&name.text, span, scope)? {
            Some(Value::Text(text)) => named(&text, span),
            _ => named(&name.text, span),
        }
    }

    fn declared(&mut self, name: &str, span: Span, scope: &Scope<'a>) -> Outcome<Option<Value>> {
        let is_declared = scope.local(name).is_some() || self.find_value(name, scope).is_some();
        is_declared.then(|| self.name(name, span, scope)).transpose()
    }

    /// The value of `before`, which goes by the text because the names of actions are declared nowhere.
    pub(super) fn preparations(&mut self, expr: &'a Expr, scope: &Scope<'a>) -> Outcome<Vec<Preparation>> {
        let span = scope.span(expr.span);
        self.charge(1, span)?;
        let value = match &expr.kind {
            ExprKind::List(items) => {
                return Ok(self.each(items, |this, item| this.preparations(item, scope))?.concat());
            }
            ExprKind::Group(inner) => return self.preparations(inner, scope),
            ExprKind::If { branches, otherwise } => {
                for (condition, chosen) in branches {
                    if self.given(condition, scope)?.truth()? {
                        return self.preparations(chosen, scope);
                    }
                }
                return self.preparations(otherwise, scope);
            }
            ExprKind::Name(name) => match self.declared(name, span, scope)? {
                Some(value @ (Value::Text(_) | Value::List(_) | Value::Member(_) | Value::Family(_))) => value,
                _ => Value::Text(name.as_str().into()),
            },
            _ => self.eval(expr, scope)?,
        };
        let mut preparations = Vec::new();
        for item in self.flatten(&Given { value, span })? {
            match &item.value {
                Value::Text(name) => preparations.push(Preparation::Do(named(name, span)?)),
                Value::Member(_) => preparations.extend(self.traffic_ids(&item)?.into_iter().map(Preparation::Send)),
                _ => return item.mismatch("an action, or traffic with a `count`").fail(),
            }
        }
        Ok(preparations)
    }
}

pub(super) fn named(name: &str, span: Span) -> Outcome<Action> {
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return error(span, format!("\"{name}\" cannot be the name of an action"))
            .help("a name has letters, digits and `_`; the command that it runs belongs in the lab file")
            .fail();
    }
    Ok(Action { name: name.to_owned(), span })
}
