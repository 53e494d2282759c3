//! `.during`, `.where`, `.arrived`, `.each` and `.class`, which choose frames, and the result `distinct`.

use trafspec_grammar::tree::{Call, Expr};
use trafspec_ir::limits;
use trafspec_ir::program::{FieldRef, Metric};
use trafspec_ir::source::Span;

use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error};
use crate::packet::patterns::{arrival_pattern, sent_pattern};
use crate::scope::Scope;
use crate::value::{Origin, Pending, Selection, Value, join};
use crate::vocabulary::LISTEN_SELECTORS;

impl<'a> Compiler<'a> {
    /// `span` runs from the start of the path to the end of the call.
    pub(super) fn add_selector(
        &mut self,
        mut selection: Selection,
        call: &'a Call,
        scope: &Scope<'a>,
        span: Span,
    ) -> Outcome<Value> {
        let name = call.name.text.as_str();
        let call_span = scope.span(call.span);
        if matches!(selection.origin, Origin::Measure { .. }) {
            return error(call_span, format!("`.{name}` is for the results of a trial, and this is a measure"))
                .help("send the traffic in a `trial`, and ask about that")
                .fail();
        }
        if selection.is_of_listen() && !LISTEN_SELECTORS.contains(&name) {
            return error(call_span, format!("`.{name}` cannot follow `{}`", selection.text))
                .help("it chooses among the frames that the tester sends; a `listen` has `.at` and `.arrived`")
                .fail();
        }
        // Every later step of the path copies the selectors, so a long chain is charged for what it holds.
        let selectors = &mut selection.selectors;
        let patterns = selectors.sent.iter().chain(&selectors.arrived);
        let fields = patterns.flat_map(|pattern| &pattern.headers).flat_map(|header| &header.fields);
        self.charge(fields.map(|field| field.any_of.len()).sum::<usize>() + selection.text.len() / 16, call_span)?;

        let arguments = match name {
            "during" => {
                let [from, to] = self.arguments(call, scope)?.exactly(["from", "to"])?;
                let [from, to] = [from.time()?, to.time()?];
                if from >= to {
                    return error(call_span, format!("this ends at {to}, which is not after its start at {from}"))
                        .help("both are times on the trial's clock, as in `.during(2s, 5s)`")
                        .fail();
                }
                let (earliest, latest) = selectors.during.unwrap_or((from, limits::TRIAL_TIME));
                selectors.during = Some((from.max(earliest).min(limits::TRIAL_TIME), to.min(latest)));
                format!("{from}, {to}")
            }
            "class" => {
                let [dscp] = self.arguments(call, scope)?.exactly(["dscp"])?;
                selectors.classes.push(dscp.whole("a DSCP", 0, 63)? as u8);
                dscp.value.to_string()
            }
            "where" | "arrived" => {
                let [given] = self.arguments(call, scope)?.exactly(["pattern"])?;
                self.charge(given.value.weight(), given.span)?;
                let pattern = if name == "where" { sent_pattern(&given)? } else { arrival_pattern(&given)? };
                let text = pattern.to_string();
                let patterns = if name == "where" { &mut selectors.sent } else { &mut selectors.arrived };
                patterns.push(pattern);
                text
            }
            "each" if !selectors.each.is_empty() => {
                return error(call_span, "this already has an `.each`")
                    .help("name all the fields in one, as in `.each(ipv4.dst, udp.src)`")
                    .fail();
            }
            "each" => {
                selectors.each = self.field_arguments(call, scope)?;
                join(&selectors.each, ", ", FieldRef::to_string)
            }
            _ => {
                selectors.distinct = self.field_arguments(call, scope)?;
                join(&selectors.distinct, ", ", FieldRef::to_string)
            }
        };
        selection.text += &format!(".{name}({arguments})");
        if name == Metric::Distinct.name() {
            return Ok(Pending::result(selection, Metric::Distinct, span));
        }
        Ok(selection.into())
    }

    /// Reads the arguments of a call that takes only fields.
    pub(crate) fn field_arguments(&mut self, call: &'a Call, scope: &Scope<'a>) -> Outcome<Vec<FieldRef>> {
        if let Some(name) = call.arguments.iter().find_map(|argument| argument.name.as_ref()) {
            return error(scope.span(name.span), format!("`{}` takes fields, which have no names", call.name.text))
                .help(format!("write `.{}(ipv4.dst)`", call.name.text))
                .fail();
        }
        let fields: Vec<&Expr> = call.arguments.iter().map(|argument| &argument.value).collect();
        self.field_refs(&fields, scope, scope.span(call.span))
    }
}
