//! Follows a path to a result, one step at a time.

use trafspec_grammar::tree::{BlockKind, Name, Step};
use trafspec_ir::program::Procedure;
use trafspec_ir::source::Span;

use super::measure;
use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error};
use crate::scope::{DeclarationKind, Scope};
use crate::value::{Given, Origin, Owner, Selection, Value, hides_traffic};
use crate::vocabulary::SELECTORS;

impl<'a> Compiler<'a> {
    /// Whether the word after a measure's name is one of its results, and not one of its streams.
    fn means_result(&self, measure: &Selection, word: &str, scope: &Scope<'a>) -> bool {
        if !measure.next_words().contains(&word) {
            return false;
        }
        let is_declared = scope.local(word).is_some() || self.find_value(word, scope).is_some();
        hides_traffic(word) || !is_declared
    }

    /// Takes one step toward a result. `span` runs from the start of the path to the end of this step.
    pub(crate) fn select(&mut self, current: &Given, step: &'a Step, scope: &Scope<'a>, span: Span) -> Outcome<Value> {
        let mut selection = Selection::belonging_to(current)?;
        let step_span = scope.span(step.span());
        let is_measured = matches!(selection.origin, Origin::Measure { .. });
        match (step, &selection.owner) {
            (Step::Index(indices, _), None) if selection.origin.lacks_step() && indices.len() == 1 => {
                let given = self.given(&indices[0], scope)?;
                if let Origin::Measure { load, .. } = &mut selection.origin {
                    *load = Some(measure::ratio(&given)?);
                }
                Ok(Selection::from_origin(selection.origin, format!("{}[{}]", selection.text, given.value.label())))
            }
            _ if selection.origin.lacks_step() => {
                let is_by_loss = matches!(selection.origin, Origin::Measure { procedure: Procedure::MlrSearch(_), .. });
                let each = if is_by_loss { "loss" } else { "step of load" };
                error(step_span, format!("`{}` has results for each {each}", selection.text))
                    .help(selection.next_step())
                    .fail()
            }
            (Step::Member(Name { text, .. }), None) if is_measured && self.means_result(&selection, text, scope) => {
                selection.take_word(text, step_span, span)
            }
            (Step::Member(Name { text, .. }), None) => {
                let declared = self.find_value(text, scope).map(|id| self.declarations[id.0].form);
                let value = match declared {
                    _ if text == "all" => Selection::all(),
                    None if is_measured && scope.local(text).is_none() => {
                        let names =
                            [scope.table, 0].into_iter().flat_map(|table| self.tables[table].values.keys().copied());
                        return selection.unknown(text, step_span, names.collect()).fail();
                    }
                    Some(DeclarationKind::Block(_)) => self.name(text, step_span, scope)?,
                    _ if !is_measured && self.tables[scope.table].probes.contains(&**text) => Selection::probe(text),
                    _ => self.name(text, step_span, scope)?,
                };
                selection.narrow(&Given { value, span: step_span })
            }
            (Step::Method(call), None) if call.name.text == "class" => {
                let value = Selection::class(&self.arguments(call, scope)?.exactly(["dscp"])?[0])?;
                selection.narrow(&Given { value, span: step_span })
            }
            (Step::Method(call), None) if !is_measured && matches!(&*call.name.text, "action" | "link") => {
                let value = self.event_times(call, scope)?;
                selection.narrow(&Given { value, span: step_span })
            }
            (Step::Index(indices, _), Some(Owner::Declared(owner))) if selection.is_at_owner() => {
                let member = Given { value: self.index(owner, indices, scope, span)?, span };
                selection.narrow(&member)
            }
            (Step::Method(call), _) if SELECTORS.contains(&&*call.name.text) && selection.takes_selectors() => {
                self.add_selector(selection, call, scope, span)
            }
            (Step::Method(call), _)
                if call.name.text == "at" && selection.takes_selectors() && selection.at.is_none() =>
            {
                let [port] = self.arguments(call, scope)?.exactly(["port"])?;
                selection.text += &format!(".at({})", port.member(BlockKind::Port)?.name);
                Ok(Selection { at: Some(port), ..selection }.into())
            }
            (Step::Method(call), Some(Owner::Declared(flow)))
                if call.name.text == "step" && selection.takes_selectors() =>
            {
                flow.member(BlockKind::Flow)?;
                let [number] = self.arguments(call, scope)?.exactly(["number"])?;
                selection.text += &format!(".step({})", number.integer()?);
                Ok(Selection { owner: Some(Owner::Step(flow.clone(), number)), ..selection }.into())
            }
            (Step::Member(Name { text, .. }), Some(_)) => selection.take_word(text, step_span, span),
            _ => {
                error(step_span, format!("this cannot follow `{}`", selection.text)).help(selection.next_step()).fail()
            }
        }
    }
}
