//! `param`, and the values that replace its default.

use trafspec_grammar::tree::{Definition, Expr};
use trafspec_ir::program::Param;
use trafspec_ir::source::Problem;
use trafspec_ir::units::{Quantity, Unit};

use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error, suggest};
use crate::files::syntax_problem;
use crate::scope::{DeclarationId, DeclarationKind, Scope};
use crate::value::{AddressKind, Element, Given, Value};

impl<'a> Compiler<'a> {
    pub(crate) fn param(&mut self, definition: &'a Definition, scope: &Scope<'a>) -> Outcome<Value> {
        let name = &definition.name.text;
        let default = self.given(&definition.value, scope)?;
        let mut value = default.value.clone();
        if let Some((expr, scope)) = self.included_defaults.get(&**name).cloned() {
            value = self.in_place_of(&default, name, expr, &scope)?;
        }
        let Some(setting) = self.files.settings.iter().rfind(|setting| setting.name == *name) else {
            return Ok(value);
        };
        // A shell eats the quotes around text.
        let typed = &self.files.sources[setting.file as usize].text;
        if matches!(default.value, Value::Text(_)) && !typed.starts_with('"') {
            return Ok(Value::Text(typed.as_str().into()));
        }
        let expr = setting.value.as_ref().map_err(|syntax| syntax_problem(setting.file, syntax))?;
        self.in_place_of(&default, name, expr, &Scope::of_file(setting.file))
    }

    /// A new value for a param, which must be of the same kind as its default.
    fn in_place_of(&mut self, default: &Given, name: &str, expr: &'a Expr, scope: &Scope<'a>) -> Outcome<Value> {
        let given = self.given(expr, scope)?;
        self.charge(given.value.weight(), given.span)?;
        match conform(&given.value, &default.value) {
            Ok(value) => Ok(value),
            Err((found, example)) => {
                error(given.span, format!("`{name}` takes {}, but this is {}", example.kind(), found.describe()))
                    .at(default.span, "the default")
                    .help(format!("give it in the unit of its default, as in `{}`", example.label()))
                    .fail()
            }
        }
    }

    pub(super) fn declared_params(&self) -> Vec<(DeclarationId, &'a str)> {
        let params = self
            .declarations
            .iter()
            .enumerate()
            .filter(|(_, declared)| matches!(declared.form, DeclarationKind::Param(_)));
        params.map(|(at, declared)| (DeclarationId(at), declared.name.text.as_str())).collect()
    }

    pub(super) fn check_settings(&mut self) {
        let names: Vec<&str> = self.declared_params().into_iter().map(|(_, name)| name).collect();
        for setting in &self.files.settings {
            let name = &setting.name;
            let problem = Problem::error(format!("cannot set `{name}`: the spec has no such `param`"));
            match self.tables[0].values.get(&**name).map(|id| &self.declarations[id.0]) {
                None if !self.files.incomplete => self.report.add(problem.help(suggest(name, &names, "params"))),
                Some(declared) if matches!(declared.form, DeclarationKind::Let(_) | DeclarationKind::Block(_)) => {
                    let problem = problem.at(declared.scope.span(declared.name.span), "not a param");
                    self.report.add(problem.help("only a value declared with `param` can be set"));
                }
                _ => {}
            }
        }
    }

    pub(super) fn params(&mut self) -> Vec<Param> {
        let mut params = Vec::new();
        for (id, name) in self.declared_params() {
            let declared = &self.declarations[id.0];
            let span = declared.scope.span(declared.name.span);
            if let Ok(value) = self.force(id, span).and_then(|value| self.charge(value.weight(), span).map(|()| value))
            {
                params.push(Param {
                    name: name.to_owned(),
                    value: value.spelling().unwrap_or_else(|| self.as_written(id, name)),
                });
            }
        }
        params
    }

    /// The expression that gave a `param` its value, on one line.
    fn as_written(&self, id: DeclarationId, name: &str) -> String {
        if let Some(setting) = self.files.settings.iter().rfind(|setting| setting.name == name) {
            return self.files.sources[setting.file as usize].text.clone();
        }
        if let Some((expr, scope)) = self.included_defaults.get(name) {
            return trafspec_grammar::on_one_line(self.files.text(scope.span(expr.span)));
        }
        let declared = &self.declarations[id.0];
        let DeclarationKind::Param(definition) = declared.form else { return String::new() };
        trafspec_grammar::on_one_line(self.files.text(declared.scope.span(definition.value.span)))
    }
}

/// The new value in the default's unit, or the part of each that disagrees.
fn conform(new: &Value, default: &Value) -> Result<Value, (Value, Value)> {
    let unit = |value: &Value| match value {
        Value::Generator(sequence) if sequence.element == Element::Size => Some(Unit::Size),
        Value::Generator(sequence) if sequence.element == Element::Number => Some(Unit::Number),
        _ => value.quantity().map(|quantity| quantity.unit),
    };
    let is_ip = |value: &Value| match value {
        Value::Address(address) => Some(address.kind != AddressKind::Mac),
        Value::Generator(sequence) => match sequence.element {
            Element::Address(kind) => Some(kind != AddressKind::Mac),
            _ => None,
        },
        Value::Prefix(_) => Some(true),
        _ => None,
    };
    let fits = match (default, unit(default), unit(new)) {
        (Value::List(defaults), ..) => {
            let items = new.items().unwrap_or(std::slice::from_ref(new)).iter().enumerate();
            let conformed = items.map(|(at, item)| {
                // A default of mixed kinds, such as `[64B, 7]`, must accept itself.
                let counterpart = defaults.items.get(at).filter(|counterpart| counterpart.kind() == item.kind());
                counterpart.or(defaults.items.first()).map_or(Ok(item.clone()), |example| conform(item, example))
            });
            return conformed.collect::<Result<_, _>>().map(Value::list);
        }
        (_, Some(unit), _) if matches!(new, Value::Quantity(zero) if *zero == Quantity::number(0)) => {
            return Ok(Value::Quantity(Quantity::new(0, unit)));
        }
        (_, Some(old), Some(new)) => {
            old == new || old.is_bit_rate() && new.is_bit_rate() || old.is_per_second() && old.unify(new).is_some()
        }
        (_, Some(_), None) => false,
        _ if is_ip(default).is_some() => is_ip(new) == is_ip(default),
        (Value::Bool(_) | Value::Text(_) | Value::Packet(_), ..) => new.kind() == default.kind(),
        // Names, ports and the like have no unit. Whatever takes them checks them.
        _ => {
            !matches!(new, Value::Quantity(_) | Value::Bool(_))
                || matches!(default, Value::Fill(_) | Value::Word("bad"))
        }
    };
    if fits { Ok(new.clone()) } else { Err((new.clone(), default.clone())) }
}
