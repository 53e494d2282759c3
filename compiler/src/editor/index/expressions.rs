//! The names in expressions.

use trafspec_grammar::tree::{self, BlockKind, Call, Expr, ExprKind, Name, Step};
use trafspec_ir::program::Metric;
use trafspec_wire::Protocol;

use super::{Context, Meaning, SymbolKind, Walker};
use crate::scope::{DeclarationId, DeclarationKind};
use crate::value::{EXCHANGES, hides_traffic, is_probe_result, is_reserved_result, words};
use crate::vocabulary::{attributes_of, is_procedure};

impl<'a> Walker<'a> {
    pub(super) fn each(&mut self, all: impl IntoIterator<Item = &'a Expr>, context: &Context<'a>) {
        all.into_iter().for_each(|expr| self.expr(expr, context));
    }

    pub(super) fn expr(&mut self, expr: &'a Expr, context: &Context<'a>) {
        match &expr.kind {
            ExprKind::Name(name) => self.note(expr.span, self.name(name, context), context),
            ExprKind::Number { .. } | ExprKind::Address(..) => self.note(expr.span, Meaning::Literal, context),
            ExprKind::Bool(_) | ExprKind::All => self.note(expr.span, Meaning::Constant, context),
            ExprKind::Text(_) | ExprKind::Broken => {}
            ExprKind::List(items) => self.each(items, context),
            ExprKind::Comprehension(item, family) => {
                let inner = self.family(Some(family), context);
                self.expr(item, &inner);
            }
            ExprKind::Group(inner) | ExprKind::Negate(inner) | ExprKind::Not(inner) => self.expr(inner, context),
            ExprKind::Call(call) => self.call(call, self.function(&call.name.text, context), context),
            ExprKind::Path(base, steps) => self.path(base, steps, context),
            ExprKind::Chain(first, links) => {
                self.expr(first, context);
                self.each(links.iter().map(|link| &link.operand), context);
            }
            ExprKind::Near { value, target, tolerance } => self.each([&**value, target, tolerance], context),
            ExprKind::If { branches, otherwise } => {
                self.each(branches.iter().flat_map(|(condition, value)| [condition, value]), context);
                self.expr(otherwise, context);
            }
        }
    }

    fn name(&self, name: &str, context: &Context) -> Meaning {
        let declared = self.value(name, context).or_else(|| self.trial(name, context));
        let is_constant = words().chain(["imix"]).chain(EXCHANGES.map(|(name, _)| name)).any(|word| word == name);
        let probe = self.probe(name).filter(|_| context.scope.table != 0);
        declared.or(probe).unwrap_or(if is_constant { Meaning::Constant } else { Meaning::Unknown })
    }

    fn trial(&self, name: &str, context: &Context) -> Option<Meaning> {
        let span = self.compiler.tables[context.scope.table].trials.get(name)?;
        Some(Meaning::Declared(SymbolKind::Trial, *span))
    }

    pub(super) fn probe(&self, name: &str) -> Option<Meaning> {
        self.probes.get(name).map(|&span| Meaning::Declared(SymbolKind::Probe, span))
    }

    pub(super) fn function(&self, name: &str, context: &Context) -> Meaning {
        let is_builtin = || self.compiler.builtins().any(|(known, _)| *known == name);
        match self.compiler.find_function(name, &context.scope) {
            Some(id) => self.meaning_of(id),
            None if Protocol::from_name(name).is_some() => Meaning::StandardHeader,
            None if is_builtin() || is_procedure(name) || name == "bits" => Meaning::BuiltinFunction,
            None => Meaning::Unknown,
        }
    }

    /// A name stands for an action of its own, unless it is that of a value which may hold text.
    pub(super) fn action(&mut self, name: &str, span: tree::Span, context: &Context) {
        let is_literal = |id: DeclarationId| match self.compiler.declarations[id.0].form {
            DeclarationKind::Let(it) | DeclarationKind::Param(it) => {
                matches!(it.value.kind, ExprKind::Number { .. } | ExprKind::Address(..) | ExprKind::Bool(_))
            }
            _ => false,
        };
        let meaning = match self.value(name, context) {
            None | Some(Meaning::Declared(SymbolKind::Block(_) | SymbolKind::Measure, _)) => Meaning::Action,
            Some(Meaning::Declared(SymbolKind::Let | SymbolKind::Param, _))
                if self.compiler.find_value(name, &context.scope).is_some_and(is_literal) =>
            {
                Meaning::Action
            }
            Some(value) => value,
        };
        self.note(span, meaning, context);
    }

    /// The call of a `measure`, which no function of the user's can hide.
    pub(super) fn procedure(&mut self, procedure: &'a Expr, context: &Context<'a>) {
        let ExprKind::Call(call) = &procedure.kind else { return self.expr(procedure, context) };
        self.note(call.name.span, Meaning::BuiltinFunction, context);
        for argument in &call.arguments {
            let first = self.found.len();
            self.expr(&argument.value, context);
            let Some(label) = &argument.name else { continue };
            if label.text == "before" {
                let undeclared = self.found[first..].iter_mut().filter(|it| it.meaning == Meaning::Unknown);
                undeclared.for_each(|occurrence| occurrence.meaning = Meaning::Action);
            }
            self.note(label.span, Meaning::Property, context);
        }
    }

    fn call(&mut self, call: &'a Call, callee: Meaning, context: &Context<'a>) {
        self.note(call.name.span, callee, context);
        let builtin = if callee == Meaning::BuiltinFunction { call.name.text.as_str() } else { "" };
        for argument in &call.arguments {
            if let Some(label) = &argument.name {
                self.note(label.span, self.label(call, callee, label, context), context);
            }
            match (builtin, &argument.value.kind) {
                ("each" | "distinct", _) => self.fields(&argument.value, context),
                ("action", ExprKind::Name(name)) if argument.name.is_none() => {
                    self.action(name, argument.value.span, context);
                }
                _ => self.expr(&argument.value, context),
            }
        }
    }

    fn label(&self, call: &Call, callee: Meaning, label: &Name, context: &Context) -> Meaning {
        let own = self.compiler.find_function(&call.name.text, &context.scope);
        let Some(id) = own.filter(|_| callee != Meaning::BuiltinFunction) else { return Meaning::Property };
        let declaration = &self.compiler.declarations[id.0];
        let DeclarationKind::Function(function) = declaration.form else {
            return self.field(&call.name.text, &label.text, &context.scope);
        };
        let parameter = function.parameters.iter().flatten().find(|parameter| parameter.name.text == label.text);
        let declared = |name: &Name| Meaning::Declared(SymbolKind::Parameter, declaration.scope.span(name.span));
        parameter.map_or(Meaning::Unknown, |parameter| declared(&parameter.name))
    }

    /// A field such as `vlan[1].id`, or a list of them. The first name is looked up among headers only.
    pub(super) fn fields(&mut self, expr: &'a Expr, context: &Context<'a>) {
        let (base, header, steps) = match &expr.kind {
            ExprKind::List(items) => return items.iter().for_each(|item| self.fields(item, context)),
            ExprKind::Path(base, steps) => match &base.kind {
                ExprKind::Name(header) => (base, header, steps),
                _ => return self.expr(expr, context),
            },
            _ => return self.expr(expr, context),
        };
        let meaning = match self.function(header, context) {
            own @ Meaning::Declared(SymbolKind::Block(_), _) => own,
            _ => Meaning::StandardHeader,
        };
        self.note(base.span, meaning, context);
        for step in steps {
            match step {
                Step::Member(field) => self.note(field.span, self.field(header, &field.text, &context.scope), context),
                Step::Index(indices, _) => self.each(indices, context),
                Step::Method(call) => self.call(call, Meaning::Unknown, context),
            }
        }
    }

    fn path(&mut self, base: &'a Expr, steps: &'a [Step], context: &Context<'a>) {
        let mut owner = None;
        if let ExprKind::Name(name) = &base.kind {
            let is_watched = self.compiler.tables[context.scope.table].probes.contains(&**name);
            let special = match steps.first() {
                Some(step) if self.compiler.means_trial(name, step, &context.scope) => self.trial(name, context),
                Some(Step::Member(word)) if is_watched && is_probe_result(&word.text) => self.probe(name),
                _ => None,
            };
            let meaning = special.unwrap_or_else(|| self.name(name, context));
            self.note(base.span, meaning, context);
            owner = Some(meaning);
        } else {
            self.expr(base, context);
        }
        // Only the first word after a trial or a measure can be a declared name, as `voice` is in `warm.voice.lost`.
        let first_word = steps.iter().position(|step| !matches!(step, Step::Index(..)));
        for (at, step) in steps.iter().enumerate() {
            match step {
                Step::Member(word) if first_word == Some(at) => {
                    let meaning = self.after_owner(owner, &word.text, at + 1 < steps.len(), context);
                    self.note(word.span, meaning.unwrap_or(Meaning::Property), context);
                }
                Step::Member(word) => self.note(word.span, Meaning::Property, context),
                Step::Method(call) => self.call(call, Meaning::BuiltinFunction, context),
                Step::Index(indices, _) => self.each(indices, context),
            }
        }
    }

    /// What a word after a dot is declared as, if it names traffic, a port or a probe and is no result or attribute.
    fn after_owner(&self, owner: Option<Meaning>, word: &str, has_more: bool, context: &Context) -> Option<Meaning> {
        let declared = self.value(word, context);
        let is_attribute = BlockKind::ALL.iter().any(|&kind| attributes_of(kind).contains(&word));
        match owner {
            Some(Meaning::Declared(SymbolKind::Block(_) | SymbolKind::Probe, _) | Meaning::Constant) => None,
            Some(Meaning::Declared(SymbolKind::Measure, _)) => declared.filter(|_| !hides_traffic(word)),
            Some(Meaning::Declared(SymbolKind::Trial, _)) => match declared {
                Some(Meaning::Declared(SymbolKind::Block(_), _)) => declared,
                _ => self.probe(word).or(declared),
            },
            // A `let` or a parameter may hold a trial or a measure, which only the words that follow can show.
            _ if is_attribute || is_reserved_result(word) => None,
            _ if !has_more && (hides_traffic(word) || Metric::from_name(word).is_some()) => None,
            _ => declared,
        }
    }
}
