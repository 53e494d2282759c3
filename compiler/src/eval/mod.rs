//! Evaluates expressions.

mod arguments;
mod calls;
mod functions;
mod literals;
mod names;
mod operators;
mod paths;

use std::collections::HashMap;
use std::rc::Rc;

pub(crate) use arguments::{Argument, Arguments};
pub(crate) use calls::Builtins;
pub(crate) use functions::FUNCTIONS;
use trafspec_grammar::MAX_NESTING;
use trafspec_grammar::tree::{Expr, ExprKind, Family};
use trafspec_ir::limits;
use trafspec_ir::program::{Listen, Operator, Traffic};
use trafspec_ir::source::Span;

use crate::failure::{Fail, Failure, Outcome, Report, error};
use crate::files::Files;
use crate::scope::{Declaration, DeclarationId, MemberState, Scope, Table};
use crate::value::{Given, Member, Selection, Value};

const MAX_STEPS: usize = 10_000_000;
/// Expressions under way at once. The limits on calls and nesting stay below this; a chain of `let`s may not.
const MAX_DEPTH: usize = 50_000;
/// Variables of one `for`, and parameters of one function.
pub(crate) const MAX_VARIABLES: usize = 64;

/// The state of one compilation. Each module adds the methods for its part of the language.
pub(crate) struct Compiler<'a> {
    pub files: &'a Files,
    builtins: &'static [Builtins],
    pub report: Report,
    pub tables: Vec<Table<'a>>,
    pub declarations: Vec<Declaration<'a>>,
    /// The expression that an `include` gives to each param, with the scope in which it is written.
    pub included_defaults: HashMap<&'a str, (&'a Expr, Scope<'a>)>,
    pub members: Vec<MemberState<'a>>,
    /// In order of declaration, once that is known.
    pub ports: Option<Rc<Vec<Rc<Member>>>>,
    pub traffic: Vec<Traffic>,
    pub listens: Vec<Listen>,
    /// How often `sum` has been given no values.
    pub empty_sums: usize,
    /// The user's functions that are under way.
    calls: Vec<DeclarationId>,
    steps: usize,
    depth: usize,
}

impl<'a> Compiler<'a> {
    pub(crate) fn new(files: &'a Files, builtins: &'static [Builtins], report: Report) -> Self {
        Self {
            files,
            builtins,
            report,
            tables: vec![Table::default()],
            declarations: Vec::new(),
            included_defaults: HashMap::new(),
            members: Vec::new(),
            ports: None,
            traffic: Vec::new(),
            listens: Vec::new(),
            empty_sums: 0,
            calls: Vec::new(),
            steps: 0,
            depth: 0,
        }
    }

    /// Pays for work, or for memory, before it is spent.
    pub(crate) fn charge(&mut self, steps: usize, span: Span) -> Outcome<()> {
        if self.has_given_up() {
            return Err(Failure::Reported);
        }
        self.steps = self.steps.saturating_add(steps);
        if self.steps > MAX_STEPS {
            let problem = error(span, "evaluation is limited to 10M steps, and they ran out here")
                .help("use smaller families and lists; a generator varies a field at no cost");
            return self.report.recover(problem.fail());
        }
        Ok(())
    }

    pub(crate) fn has_given_up(&self) -> bool {
        self.steps > MAX_STEPS || self.report.is_full()
    }

    /// Evaluates something that is declared, on which the calls that happen to need it first have no bearing.
    pub(crate) fn apart<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let calls = std::mem::take(&mut self.calls);
        let outcome = work(self);
        self.calls = calls;
        self.report.recover(outcome)
    }

    /// Does the work for every item, even after one fails, so that all their errors are reported.
    pub(crate) fn each<I, T>(
        &mut self,
        items: impl IntoIterator<Item = I>,
        mut work: impl FnMut(&mut Self, I) -> Outcome<T>,
    ) -> Outcome<Vec<T>> {
        let mut all = Ok(Vec::new());
        for item in items {
            match (work(self, item), &mut all) {
                (Ok(done), Ok(all)) => all.push(done),
                (Ok(_), Err(_)) => {}
                // The first failure travels on, so that callers can add to it.
                (Err(failure), Ok(_) | Err(Failure::Reported)) => all = Err(failure),
                (Err(failure), Err(_)) => drop(self.report.recover::<()>(Err(failure))),
            }
            if self.has_given_up() {
                return Err(Failure::Reported);
            }
        }
        all
    }

    pub(crate) fn given(&mut self, expr: &'a Expr, scope: &Scope<'a>) -> Outcome<Given> {
        Ok(Given { value: self.eval(expr, scope)?, span: scope.span(expr.span) })
    }

    pub(crate) fn eval(&mut self, expr: &'a Expr, scope: &Scope<'a>) -> Outcome<Value> {
        let span = scope.span(expr.span);
        self.deeper(span, |this| this.eval_kind(expr, scope, span))
    }

    /// Takes one step of recursion, on a stack that grows as needed.
    pub(crate) fn deeper(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Outcome<Value>) -> Outcome<Value> {
        self.charge(1, span)?;
        if self.depth == MAX_DEPTH {
            self.report.add(error(span, format!("definitions may depend on each other at most {MAX_DEPTH} deep")));
            self.steps = usize::MAX;
            return Err(Failure::Reported);
        }
        self.depth += 1;
        let value = stacker::maybe_grow(512 << 10, 8 << 20, || work(self));
        self.depth -= 1;
        value
    }

    fn eval_kind(&mut self, expr: &'a Expr, scope: &Scope<'a>, span: Span) -> Outcome<Value> {
        match &expr.kind {
            ExprKind::Number { digits, unit } => literals::number(digits, unit, span),
            ExprKind::Address(kind, text) => literals::address(*kind, text, span),
            ExprKind::Text(text) => self.charge(text.len() / 16, span).map(|()| Value::Text(text.as_str().into())),
            ExprKind::Bool(truth) => Ok(Value::Bool(*truth)),
            ExprKind::All => Ok(Selection::all()),
            ExprKind::Name(name) => self.name(name, span, scope),
            ExprKind::List(items) => self.list(items, scope, span),
            ExprKind::Comprehension(item, family) => self.comprehension(item, family, scope, span),
            ExprKind::Group(inner) => self.eval(inner, scope),
            ExprKind::Call(call) => self.call(call, scope),
            ExprKind::Path(base, steps) => self.path(base, steps, scope),
            ExprKind::Negate(operand) => self.operate(Operator::Negate, &[operand], scope, span),
            ExprKind::Not(operand) => self.operate(Operator::Not, &[operand], scope, span),
            ExprKind::Chain(first, links) => self.chain(first, links, scope),
            ExprKind::Near { value, target, tolerance } => self.near([value, target, tolerance], scope, span),
            ExprKind::If { branches, otherwise } => self.conditional(branches, otherwise, scope, span),
            ExprKind::Broken => Err(Failure::Reported),
        }
    }

    fn list(&mut self, items: &'a [Expr], scope: &Scope<'a>, span: Span) -> Outcome<Value> {
        check_length(items.len() as u128, "list", span)?;
        check_nesting(Value::list(self.each(items, |this, item| this.eval(item, scope))?), span)
    }

    fn comprehension(&mut self, item: &'a Expr, family: &'a Family, scope: &Scope<'a>, span: Span) -> Outcome<Value> {
        let mut items = Vec::new();
        // The first error ends it, because every later item would most likely repeat that error.
        for scope in self.bindings(family, scope)? {
            items.push(self.eval(item, &scope)?);
        }
        check_nesting(Value::list(items), span)
    }
}

fn check_nesting(value: Value, span: Span) -> Outcome<Value> {
    match value {
        Value::List(list) if list.depth > MAX_NESTING => {
            error(span, format!("lists may nest at most {MAX_NESTING} deep")).fail()
        }
        _ => Ok(value),
    }
}

fn check_length(length: u128, what: &str, span: Span) -> Outcome<()> {
    if length > limits::MEMBERS as u128 {
        return error(span, format!("this {what} has {length} members, and the limit is 65,536"))
            .help("to vary a field over many values, use `inc(start, count = …)`")
            .fail();
    }
    Ok(())
}
