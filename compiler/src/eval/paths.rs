//! Indices, attributes and results: `list[0]`, `s[1, 2]`, `a.speed`, `voice.at(b).lost`.

use trafspec_grammar::tree::{BlockKind, Expr, ExprKind, Name, Step};
use trafspec_ir::source::Span;

use super::Compiler;
use crate::failure::{Fail, Outcome, error};
use crate::scope::Scope;
use crate::value::{Given, Selection, Value, is_probe_result, is_reserved_result};
use crate::vocabulary::attributes_of;

impl<'a> Compiler<'a> {
    pub(crate) fn path(&mut self, base: &'a Expr, steps: &'a [Step], scope: &Scope<'a>) -> Outcome<Value> {
        let mut current = match (&base.kind, steps.first()) {
            (ExprKind::Name(name), Some(step)) if self.means_trial(name, step, scope) => {
                Given { value: Selection::trial(name), span: scope.span(base.span) }
            }
            (ExprKind::Name(name), Some(Step::Member(word)))
                if self.tables[scope.table].probes.contains(&**name) && is_probe_result(&word.text) =>
            {
                Given { value: Selection::probe(name), span: scope.span(base.span) }
            }
            _ => self.given(base, scope)?,
        };
        for step in steps {
            let span = Span { end: scope.span(step.span()).end, ..current.span };
            self.charge(1, span)?;
            let value = match (step, &current.value) {
                (Step::Index(indices, _), value) if !matches!(value, Value::Selection(_)) => {
                    self.index(&current, indices, scope, span)?
                }
                (Step::Member(name), Value::Member(member)) if attributes_of(member.kind).contains(&&*name.text) => {
                    self.read_attribute(member, &name.text, span)?
                }
                _ => self.select(&current, step, scope, span)?,
            };
            current = Given { value, span };
        }
        Ok(current.value)
    }

    /// A trial may share its name with a stream. What follows the dot tells them apart.
    pub(crate) fn means_trial(&self, name: &str, step: &Step, scope: &Scope) -> bool {
        self.tables[scope.table].trials.contains_key(name)
            && scope.local(name).is_none()
            && match step {
                Step::Member(Name { text, .. })
                    if text == "all" || self.tables[scope.table].probes.contains(&**text) =>
                {
                    true
                }
                Step::Member(Name { text, .. }) => {
                    // `track` cannot be read as an attribute, so here it can only be the name of traffic.
                    let is_attribute = text != "track"
                        && [BlockKind::Stream, BlockKind::Flow, BlockKind::Replay]
                            .iter()
                            .any(|kind| attributes_of(*kind).contains(&&**text));
                    !is_reserved_result(text)
                        && !is_attribute
                        && (scope.local(text).is_some() || self.find_value(text, scope).is_some())
                }
                Step::Method(call) => matches!(&*call.name.text, "class" | "action" | "link"),
                Step::Index(..) => false,
            }
    }

    pub(crate) fn index(&mut self, base: &Given, indices: &'a [Expr], scope: &Scope<'a>, span: Span) -> Outcome<Value> {
        let indices = self.each(indices, |this, index| this.given(index, scope))?;
        match (&base.value, &indices[..]) {
            (Value::Family(family), _) => {
                let values: Vec<Value> = indices.into_iter().map(|index| index.value).collect();
                self.charge(values.iter().map(Value::weight).fold(0, usize::saturating_add), span)?;
                family.member(&values, span)
            }
            (Value::List(list), [index]) => {
                let at = index.integer()?;
                let item = usize::try_from(at).ok().and_then(|at| list.items.get(at)).ok_or_else(|| {
                    error(index.span, format!("there is no item {at} in a list of {}", list.items.len()))
                        .help("lists are indexed from 0")
                })?;
                Ok(item.clone())
            }
            (Value::List(_), _) => error(span, "a list takes one index").fail(),
            _ => base.mismatch("a list or a family").fail(),
        }
    }
}
