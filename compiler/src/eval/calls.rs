//! Calls: of the user's functions and headers, which come first, and of the built-in ones.

use trafspec_grammar::tree::{Call, Definition};
use trafspec_ir::program::Header;
use trafspec_wire::Protocol;

use super::{Arguments, Compiler};
use crate::failure::{Fail, Failure, Outcome, error, nearest};
use crate::scope::{DeclarationId, DeclarationKind, Scope};
use crate::value::{Value, exchange};
use crate::vocabulary::is_procedure;

const MAX_CALLS: usize = 64;
/// The steps that a call costs beyond its arguments, for the time that it takes.
const CALL_COST: usize = 8;

pub(crate) type Builtin = fn(&mut Compiler, &Arguments) -> Outcome<Value>;

impl<'a> Compiler<'a> {
    pub(crate) fn builtins(&self) -> impl Iterator<Item = &'static (&'static str, Builtin)> + use<> {
        self.builtins.iter().copied().flatten()
    }

    pub(super) fn builtin_names(&self) -> impl Iterator<Item = &'static str> {
        self.builtins().map(|(name, _)| *name).chain(Protocol::ALL.map(Protocol::name))
    }

    pub(super) fn call(&mut self, call: &'a Call, scope: &Scope<'a>) -> Outcome<Value> {
        let (name, span) = (call.name.text.as_str(), scope.span(call.name.span));
        if let Some(id) = self.find_function(name, scope) {
            let arguments = self.arguments(call, scope)?;
            return match self.declarations[id.0].form {
                DeclarationKind::Function(definition) => self.call_own(id, definition, &arguments),
                _ => match self.force(id, span)? {
                    Value::Header(header) => self.layer(Header::Custom(header), &arguments),
                    _ => Err(Failure::Reported),
                },
            };
        }
        if let Some(protocol) = Protocol::from_name(name) {
            let arguments = self.arguments(call, scope)?;
            self.layer(Header::Standard(protocol), &arguments)
        } else if name == "action" {
            self.event_times(call, scope)
        } else if let Some((_, builtin)) = self.builtins().find(|(known, _)| *known == name) {
            let arguments = self.arguments(call, scope)?;
            builtin(self, &arguments)
        } else {
            self.unknown_function(call, scope)
        }
    }

    fn unknown_function(&self, call: &Call, scope: &Scope) -> Outcome<Value> {
        let (name, span) = (call.name.text.as_str(), scope.span(call.name.span));
        if self.files.incomplete || self.report.would_skip(span) {
            return Err(Failure::Reported);
        }
        if is_procedure(name) {
            return error(span, format!("`{name}` is a procedure, so it needs a statement of its own"))
                .help(format!("in a test, write `measure name = {name}(…)`"))
                .fail();
        }
        let problem = error(span, format!("there is no function or header `{name}`"));
        let own = [scope.table, 0].into_iter().flat_map(|table| self.tables[table].functions.keys().copied());
        let meant = match name.to_lowercase().as_str() {
            "ip" => Some("ipv4"),
            "ether" | "ethernet" => Some("eth"),
            "dot1q" => Some("vlan"),
            _ => nearest(name, own).or_else(|| nearest(name, self.builtin_names())),
        };
        match meant {
            _ if scope.local(name).is_some() || self.find_value(name, scope).is_some() => {
                problem.help(format!("`{name}` is a value, so it takes no parentheses"))
            }
            _ if name == "imix" || exchange(name, span).is_some() => {
                problem.help(format!("`{name}` takes no parentheses"))
            }
            _ if name == "bits" => problem.help("`bits(…)` declares a field, straight inside a `header`"),
            Some(meant) => problem.help(format!("did you mean `{meant}`?")),
            None => problem.help(format!("the headers are: {}", Protocol::ALL.map(Protocol::name).join(", "))),
        }
        .fail()
    }

    fn call_own(&mut self, id: DeclarationId, definition: &'a Definition, arguments: &Arguments) -> Outcome<Value> {
        if self.calls.contains(&id) {
            return error(arguments.span, format!("`{}` calls itself, and there is no recursion", arguments.function))
                .help("to repeat something, use a range or a family")
                .fail();
        }
        if self.calls.len() == MAX_CALLS {
            return error(arguments.span, format!("calls may nest at most {MAX_CALLS} deep")).fail();
        }
        self.charge(CALL_COST, arguments.span)?;
        let parameters = definition.parameters.as_deref().unwrap_or_default();
        let names: Vec<&str> = parameters.iter().map(|parameter| parameter.name.text.as_str()).collect();
        let slots = arguments.slots(&names)?;
        let mut scope = self.declarations[id.0].scope.clone();
        self.calls.push(id);
        let bound = parameters.iter().zip(slots).try_for_each(|(parameter, slot)| {
            let value = match (slot, &parameter.default) {
                (Some(given), _) => given.value,
                (None, Some(default)) => self.eval(default, &scope)?,
                (None, None) => return arguments.missing(&parameter.name.text, &names).fail(),
            };
            scope.bind(&parameter.name, value);
            Ok(())
        });
        let outcome = bound.and_then(|()| self.eval(&definition.value, &scope));
        self.calls.pop();
        match outcome {
            Err(Failure::New(problem)) if self.calls.is_empty() && problem.labels[0].0 != arguments.span => {
                problem.at(arguments.span, "in this call").fail()
            }
            outcome => outcome,
        }
    }
}

pub(crate) type Builtins = &'static [(&'static str, Builtin)];
