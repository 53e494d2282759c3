//! `expect`: checked at once at the top level, and left for the judge in a test.

use std::collections::HashMap;

use trafspec_grammar::tree::{self, BlockKind, Expect, ExprKind};
use trafspec_ir::program as ir;
use trafspec_ir::program::{Criterion, Expr, ResultRef, Subject};
use trafspec_ir::source::{Problem, Span};

use super::hidden_names::check_saved_results;
use crate::eval::Compiler;
use crate::failure::{Fail, Failure, Outcome, error, warning};
use crate::scope::Scope;
use crate::value::{Given, Node, Origin, Owner, Pending, Selection, Value, join};

/// The steps that a criterion costs, for the memory that it takes.
const CRITERION_COST: usize = 20;

/// An `expect` in a test.
pub(super) struct Written<'a> {
    pub expect: &'a Expect,
    /// The named trial that it is in.
    pub trial: Option<&'a str>,
    pub steps_before: usize,
}

/// The place of each trial, measure and search among its test's steps.
#[derive(Default)]
pub(super) struct Places<'a> {
    pub trials: HashMap<Option<&'a str>, usize>,
    /// The text of each named trial, in order.
    pub trial_spans: Vec<(Span, &'a str)>,
    pub measures: HashMap<&'a str, usize>,
    pub searches: HashMap<&'a str, usize>,
    /// In the block of a search, the named trials above it. A result is theirs only if it names them.
    trials_above: HashMap<&'a str, usize>,
    /// The number of searches around these steps.
    pub depth: usize,
}

impl Places<'_> {
    /// What the block of a search that comes next can read.
    pub(super) fn within_search(&self) -> Self {
        let mut trials_above = self.trials_above.clone();
        trials_above.extend(self.trials.iter().filter_map(|(&name, &place)| Some((name?, place))));
        let measures = self.measures.clone();
        Self { measures, searches: self.searches.clone(), trials_above, depth: self.depth + 1, ..Self::default() }
    }

    /// The named trial between whose braces this is written.
    pub(super) fn trial_around(&self, inner: Span) -> Option<&str> {
        let &(span, name) = self.trial_spans.get(self.trial_spans.partition_point(|(span, _)| span.end < inner.end))?;
        (span.file == inner.file && span.start <= inner.start).then_some(name)
    }
}

impl<'a> Compiler<'a> {
    /// A scope for each pass of `expect … for`, with the text of its variables.
    fn passes(&mut self, expect: &'a Expect, scope: &Scope<'a>) -> Outcome<Vec<(Scope<'a>, Option<String>)>> {
        let Some(family) = &expect.family else { return Ok(vec![(scope.clone(), None)]) };
        let scopes = self.bindings(family, scope)?;
        if scopes.is_empty() {
            self.report.add(warning(scope.span(family.span), "this gives no values, so nothing is checked"));
        }
        let binding = |scope: &Scope| join(&scope.locals, ", ", |(name, value)| format!("{name} = {}", value.label()));
        Ok(scopes.into_iter().map(|scope| (scope.clone(), Some(binding(&scope)))).collect())
    }

    pub(crate) fn check_now(&mut self, expect: &'a Expect, scope: &Scope<'a>) {
        let outcome = self.passes(expect, scope).and_then(|passes| {
            passes.into_iter().try_for_each(|(scope, binding)| {
                let condition = self.given(&expect.condition, &scope)?;
                if let Value::Pending(_) = condition.value {
                    return error(condition.span, "there are no results outside a test")
                        .help("move this `expect` into the test that sends the traffic")
                        .fail();
                }
                if condition.truth()? {
                    return Ok(());
                }
                let when = binding.map(|binding| format!(" for {binding}")).unwrap_or_default();
                self.show_sides(Problem::error(format!("this expectation is false{when}")), &expect.condition, &scope)?
                    .fail()
            })
        });
        drop(self.report.recover(outcome));
    }

    /// Labels the sides of the comparison that made a condition false.
    fn show_sides(&mut self, problem: Problem, condition: &'a tree::Expr, scope: &Scope<'a>) -> Outcome<Problem> {
        let sides: Vec<&tree::Expr> = match &condition.kind {
            ExprKind::Group(inner) => return self.show_sides(problem, inner, scope),
            ExprKind::Chain(first, links) => {
                [&**first].into_iter().chain(links.iter().map(|link| &link.operand)).collect()
            }
            ExprKind::Near { value, target, .. } => vec![value, target],
            _ => vec![condition],
        };
        let is_all_of =
            matches!(&condition.kind, ExprKind::Chain(_, links) if links[0].operator == tree::Operator::And);
        let mut values = Vec::new();
        for side in sides.into_iter().take(if is_all_of { usize::MAX } else { 8 }) {
            let given = self.given(side, scope)?;
            if is_all_of && matches!(given.value, Value::Bool(false)) {
                return self.show_sides(problem, side, scope);
            }
            values.push(given);
        }
        let shown =
            |given: &Given| if given.value.weight() > 64 { given.value.kind() } else { given.value.to_string() };
        let problem = match &values[..] {
            [a, b] if shown(a) == shown(b) && a.value.quantity() != b.value.quantity() => {
                problem.help("the sides differ in later digits; use `floor`, `round` or `~= … within`")
            }
            _ => problem,
        };
        Ok(values.iter().fold(problem, |problem, given| problem.at(given.span, format!("this is {}", shown(given)))))
    }

    /// The criteria of one `expect`, each with the number of steps that must come before it.
    pub(super) fn criteria(
        &mut self,
        written: &Written<'a>,
        places: &Places,
        scope: &Scope<'a>,
    ) -> Outcome<Vec<(usize, Criterion)>> {
        let mut criteria = Vec::new();
        for (scope, binding) in self.passes(written.expect, scope)? {
            let empty_sums = self.empty_sums;
            let given = self.given(&written.expect.condition, &scope)?;
            let span = given.span;
            let condition = match &given.value {
                Value::Pending(pending) if matches!(pending.sample, ir::Value::Bool(_)) => {
                    self.resolve(pending, written.trial, places, span)?
                }
                Value::Bool(true) if self.empty_sums > empty_sums => {
                    self.report.add(warning(span, "this is about a sum of no values, so nothing is checked"));
                    continue;
                }
                Value::Bool(truth) => {
                    if !truth && places.depth == 0 {
                        let problem = Problem::warning("this is false whatever the device does, so the test will fail");
                        let problem = self.show_sides(problem, &written.expect.condition, &scope)?;
                        self.report.add(problem);
                    }
                    Expr::Value(ir::Value::Bool(*truth))
                }
                Value::Selection(_) => return given.mismatch("a condition").fail(),
                _ => {
                    return given
                        .mismatch("a condition")
                        .help("compare it with something, as in `voice.lost == 0`")
                        .fail();
                }
            };
            check_saved_results(&condition, written.trial, places)?;
            let source = self.one_line(span);
            self.charge(CRITERION_COST + source.len() / 64, span)?;
            let steps_before =
                condition.results().iter().map(|result| result.step + 1).fold(written.steps_before, usize::max);
            criteria.push((steps_before, Criterion { source, binding, span, condition }));
        }
        Ok(criteria)
    }

    /// The text at a span, with its lines joined.
    pub(super) fn one_line(&self, span: Span) -> String {
        self.files.text(span).lines().map(str::trim).collect::<Vec<_>>().join(" ")
    }

    /// `trial` is the named trial in which the expression is written.
    pub(super) fn resolve(
        &mut self,
        pending: &Pending,
        trial: Option<&str>,
        places: &Places,
        span: Span,
    ) -> Outcome<Expr> {
        self.charge(4, span)?;
        Ok(match &pending.node {
            Node::Known(value) => Expr::Value(*value),
            Node::Apply(operator, operands) => {
                let operands = operands.iter().map(|operand| self.resolve(operand, trial, places, span));
                Expr::Apply(*operator, operands.collect::<Outcome<_>>()?)
            }
            Node::Result(selection, metric, span) => Expr::Result(Box::new(ResultRef {
                subject: self.subject(selection)?,
                step: step_of(selection, trial, places, *span)?,
                load: selection.origin.load(),
                at: selection.at.as_ref().map(|port| self.port(port)).transpose()?,
                selectors: selection.selectors.clone(),
                metric: *metric,
                baseline: selection.is_of_baseline,
                text: selection.text.clone(),
                span: *span,
            })),
        })
    }

    fn subject(&mut self, selection: &Selection) -> Outcome<Subject> {
        Ok(match selection.owner.as_ref().ok_or(Failure::Reported)? {
            Owner::All => Subject::All,
            Owner::Probe(name) => Subject::Probe(name.clone()),
            Owner::Event(subject) => subject.clone(),
            Owner::Class(dscp) => Subject::Class(*dscp),
            Owner::Step(flow, number) => {
                let id = *self.traffic_ids(flow)?.first().ok_or(Failure::Reported)?;
                let steps = self.traffic[id.0].flow.as_ref().map_or(0, |flow| flow.steps.len());
                match usize::try_from(number.integer()?) {
                    Ok(number) if (1..=steps).contains(&number) => Subject::Step(id, number - 1),
                    _ => {
                        return error(number.span, format!("`{}` has no step {}", flow.value, number.value))
                            .help(format!("its steps run from 1 to {steps}, one for each frame of a conversation"))
                            .fail();
                    }
                }
            }
            Owner::Declared(given) => match &given.value {
                Value::Member(member) if member.kind == BlockKind::Port => Subject::Port(self.port(given)?),
                Value::Member(member) if member.kind == BlockKind::Listen => {
                    Subject::Listen(ir::ListenId(member.lowered.get().ok_or(Failure::Reported)?))
                }
                Value::Family(family) if matches!(family.kind, BlockKind::Port | BlockKind::Listen) => {
                    return error(given.span, format!("results belong to one {} at a time", family.kind.keyword()))
                        .help(format!("write `expect each.… for each in {}`", family.name))
                        .fail();
                }
                _ => {
                    let mut traffic = self.traffic_ids(given)?;
                    traffic.sort();
                    traffic.dedup();
                    Subject::Traffic(traffic)
                }
            },
        })
    }
}

/// The trial or measure that a result names; else the trial that the `expect` is in; else the test's only trial.
fn step_of(selection: &Selection, written_in: Option<&str>, places: &Places, span: Span) -> Outcome<usize> {
    let place_of = |name: &str, known: &HashMap<&str, usize>| match known.get(name) {
        Some(place) => Ok(*place),
        None => error(span, format!("`{name}` has not run yet"))
            .help("statements run in order, so the block of a search can read only what is above it")
            .fail(),
    };
    let trial = match &selection.origin {
        Origin::Measure { name, .. } => return place_of(name, &places.measures),
        Origin::Search(name) => return place_of(name, &places.searches),
        Origin::Trial(name) if places.depth > 0 && !places.trials.contains_key(&Some(&**name)) => {
            return place_of(name, &places.trials_above);
        }
        Origin::Trial(name) => Some(&**name),
        Origin::Unsaid => written_in,
    };
    if let Some(place) = places.trials.get(&trial) {
        return Ok(*place);
    }
    let first_measure = places.measures.iter().min_by_key(|(_, place)| **place);
    match (places.trials.iter().min_by_key(|(_, place)| **place), first_measure) {
        (Some((_, place)), _) if places.trials.len() == 1 => Ok(*place),
        (Some((name, _)), _) => {
            let name = name.unwrap_or_default();
            let qualified = match selection.text.strip_prefix("worst_latency(") {
                Some(rest) => format!("worst_latency({name}.{rest}"),
                None if selection.is_of_baseline => selection.text.replacen('(', &format!("({name}."), 1),
                None => format!("{name}.{}", selection.text),
            };
            error(span, "this test has several trials, so a result must say which it is from")
                .help(format!("write `{qualified}`, or move the `expect` into a trial"))
                .fail()
        }
        (None, _) if !places.searches.is_empty() => error(span, "this is a result of a trial, and there is none here")
            .help("the results of a search's block cannot be read outside it; move this `expect` into the block")
            .fail(),
        (None, Some((name, _))) => error(span, "this is a result of a trial, and this test has only measures")
            .help(format!("start with the measure's name, as in `{name}.…`, or add a `send`"))
            .fail(),
        (None, None) => {
            error(span, "this test sends nothing, so it has no results").help("add `send name for 1s`").fail()
        }
    }
}
