//! Tests: their statements, and the criteria that judge them.

mod actions;
mod baseline;
mod comparisons;
mod criteria;
mod events;
mod hidden_names;
mod listens;
mod measure;
mod results;
mod search;
mod selectors;
mod send_rate;
mod trial;

use std::collections::BTreeSet;

pub(crate) use baseline::FUNCTIONS as BASELINE_FUNCTIONS;
use criteria::{Places, Written};
pub(crate) use events::FUNCTIONS as EVENT_FUNCTIONS;
use trafspec_grammar::tree::{self, Name, Statement, StatementKind};
use trafspec_ir::program::{Action, Criterion, Expr, Param, Step, Test};

use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error, warning};
use crate::scope::{DeclarationKind, Scope, Table};
use crate::value::Selection;

/// The steps that one member of a family of tests costs, for the memory that it takes.
const TEST_COST: usize = 20;

/// A test whose criteria are not yet among its steps.
#[derive(Default)]
struct Outline<'a> {
    /// A step that failed to compile keeps its place, so that criteria can still be checked.
    steps: Vec<Outcome<Step>>,
    places: Places<'a>,
    finally: Vec<Action>,
    expects: Vec<Written<'a>>,
}

impl<'a> Compiler<'a> {
    /// The members of a family of tests, or the one test; those with errors are left out.
    pub(crate) fn tests(&mut self, test: &'a tree::Test, scope: &Scope<'a>) -> Vec<Test> {
        let (family, span) = (&test.name.text, scope.span(test.name.span));
        let instances = self.expand(test.family.as_ref(), scope);
        let Ok(instances) = self.report.recover(instances) else { return Vec::new() };
        if instances.is_empty() {
            self.report.add(warning(span, format!("the family `{family}` is empty, so it tests nothing")));
        }
        let tags = tags(test);
        let mut tests = Vec::new();
        for instance in instances {
            if test.damaged || self.charge(TEST_COST + test.statements.len() + tags.len(), span).is_err() {
                break;
            }
            let mut scope = scope.clone();
            scope.table = self.tables.len();
            self.tables.push(Table::default());
            let mut variables = Vec::new();
            for (variable, value) in test.family.iter().flat_map(|family| &family.binders).zip(&instance.indices) {
                self.declare_given(&variable.name, value.clone(), &scope);
                variables.push(Param { name: variable.name.text.clone(), value: value.label() });
            }
            let steps = self.steps(&test.name, &test.statements, Outline::default(), &scope);
            if let Ok((steps, finally)) = self.report.recover(steps) {
                let dut = [scope.table, 0].iter().find_map(|table| self.tables[*table].dut.clone());
                tests.push(Test {
                    name: instance.name(family),
                    slug: instance.slug(family),
                    family: family.clone(),
                    span,
                    variables,
                    tags: tags.clone(),
                    dut: dut.unwrap_or_default(),
                    steps,
                    finally,
                });
            }
        }
        tests
    }

    /// The steps of a test or of a round of a search, and the actions of `finally`. `outline` has those above a search.
    fn steps(
        &mut self,
        name: &Name,
        statements: &'a [Statement],
        mut outline: Outline<'a>,
        scope: &Scope<'a>,
    ) -> Outcome<(Vec<Step>, Vec<Action>)> {
        let first = self.declarations.len();
        let steps_above = outline.steps.len();
        let declared = self.declare_statements(statements, scope);
        let declared = self.report.recover(declared);
        self.complete_declarations(first);
        let outlined = self.outline(statements, scope, &mut outline);
        let outlined = self.report.recover(outlined);
        let criteria = self.each(&outline.expects, |this, written| this.criteria(written, &outline.places, scope))?;
        declared.and(outlined)?;
        if outline.steps[steps_above..].iter().all(|step| matches!(step, Ok(Step::Do(_) | Step::Wait(_)))) {
            let problem = warning(scope.span(name.span), format!("`{}` sends nothing", name.text));
            self.report.add(problem.help("add a statement such as `send name for 1s`"));
        }
        let steps: Vec<Step> = outline.steps.into_iter().collect::<Outcome<_>>()?;
        self.check_adapted_in_trials(statements, scope)?;
        self.check_adapted_are_sent(statements, &steps[steps_above..], scope)?;
        let mut steps = interleave(steps, criteria.into_iter().flatten().collect());
        listens::add_queries(&mut steps);
        Ok((steps, outline.finally))
    }

    /// A statement that is refused has still declared what it could.
    pub(crate) fn declare_statements(&mut self, statements: &'a [Statement], scope: &Scope<'a>) -> Outcome<()> {
        let declared = self.each(statements, |this, statement| this.declare_statement(statement, scope));
        let (earlier, later) = self.tables.split_at_mut(scope.table);
        let table = &mut later[0];
        if table.outer != 0 {
            table.inherit(&earlier[table.outer]);
        }
        declared.map(drop)
    }

    fn declare_statement(&mut self, statement: &'a Statement, scope: &Scope<'a>) -> Outcome<()> {
        match &statement.kind {
            StatementKind::Let(definition) => self.declare_let(definition, scope),
            StatementKind::Block(block) => self.declare_block(block, scope),
            StatementKind::Measure { name, procedure } => match measure::called(procedure, scope) {
                Ok((_, procedure, _)) => self.declare_given(name, Selection::measure(&name.text, procedure), scope),
                // It is reported when its turn comes.
                Err(_) => self.declare_failed(name, scope),
            },
            StatementKind::Search(search) => self.declare(&search.name, DeclarationKind::Search(search), scope),
            StatementKind::Watch { probe, .. } => {
                self.tables[scope.table].probes.insert(&probe.text);
            }
            StatementKind::Trial { name, statements } => {
                let span = scope.span(name.span);
                self.charge(statements.len(), span)?;
                self.each(statements, |this, statement| this.declare_statement(statement, scope))?;
                if let Some(first) = self.tables[scope.table].trials.insert(&name.text, span) {
                    return error(span, format!("there are two trials named `{}`", name.text))
                        .at(first, "the first")
                        .fail();
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn outline(&mut self, statements: &'a [Statement], scope: &Scope<'a>, outline: &mut Outline<'a>) -> Outcome<()> {
        let unnamed: Vec<&Statement> = statements.iter().filter(|statement| trial::is_part(statement)).collect();
        let unnamed_span = unnamed.first().zip(unnamed.last()).map(|(first, last)| first.span.to(last.span));
        self.each(statements, |this, statement| {
            let span = scope.span(statement.span);
            let inside_unnamed = unnamed_span.is_some_and(|all| (all.start..all.end).contains(&statement.span.start));
            let steps_before = outline.steps.len();
            match &statement.kind {
                StatementKind::Let(_) | StatementKind::Block(_) | StatementKind::Tag(_) => {}
                StatementKind::Expect(expect) => {
                    if inside_unnamed
                        && unnamed.iter().any(|later| trial::is_send(later) && later.span.start > statement.span.start)
                    {
                        this.report.add(
                            warning(
                                span,
                                "this is judged after the sends below it, which run at the same time as those above",
                            )
                            .help("to run them one after the other, put each in a `trial name { … }`"),
                        );
                    }
                    outline.expects.push(Written { expect, trial: None, steps_before });
                }
                _ if trial::is_part(statement) => {
                    if let Some(all) = unnamed_span.filter(|all| all.start == statement.span.start) {
                        outline.places.trials.insert(None, outline.steps.len());
                        outline.steps.push(this.trial(None, &unnamed, scope.span(all), &outline.places, scope));
                    }
                }
                StatementKind::Trial { name, statements } => {
                    let expects = statements.iter().filter_map(|statement| match &statement.kind {
                        StatementKind::Expect(expect) => Some(expect),
                        _ => None,
                    });
                    let (trial, place) = (Some(name.text.as_str()), outline.steps.len());
                    outline.expects.extend(expects.map(|expect| Written { expect, trial, steps_before: place + 1 }));
                    outline.places.trials.insert(trial, place);
                    outline.places.trial_spans.push((span, &name.text));
                    let statements = Vec::from_iter(statements);
                    outline.steps.push(this.trial(trial, &statements, scope.span(name.span), &outline.places, scope));
                }
                StatementKind::Search(search) => {
                    let step = this.search(search, scope, outline);
                    outline.places.searches.insert(&search.name.text, steps_before);
                    outline.steps.push(this.report.recover(step));
                }
                StatementKind::Do { action, .. } => {
                    let action = this.action(action, scope).map(Step::Do);
                    outline.steps.push(this.report.recover(action));
                }
                StatementKind::Wait(time) => {
                    let time = this.given(time, scope).and_then(|time| time.time());
                    outline.steps.push(this.report.recover(time.map(Step::Wait)));
                }
                StatementKind::Finally { action } => outline.finally.push(this.action(action, scope)?),
                StatementKind::Measure { name, procedure } => {
                    let measure = this.measure(name, procedure, scope, outline);
                    outline.places.measures.insert(&name.text, steps_before);
                    outline.steps.push(this.report.recover(measure));
                    if let Some(trial) = this.tables[scope.table].trials.get(&*name.text) {
                        return error(
                            scope.span(name.span),
                            format!("`{}` names both a measure and a trial", name.text),
                        )
                        .at(*trial, "the trial")
                        .help("rename one of them")
                        .fail();
                    }
                }
                StatementKind::Send(_) | StatementKind::Settle(_) | StatementKind::Watch { .. } => {}
                StatementKind::AllowDown { .. } | StatementKind::Link { .. } => {}
            }
            if inside_unnamed && outline.steps.len() > steps_before && !trial::is_part(statement) {
                return interruption(statement, scope).fail();
            }
            Ok(())
        })?;
        Ok(())
    }
}

/// The tags of a test, sorted and without repeats.
fn tags(test: &tree::Test) -> Vec<String> {
    let mut tags = BTreeSet::new();
    for statement in &test.statements {
        if let StatementKind::Tag(names) = &statement.kind {
            tags.extend(names.iter().map(|name| name.text.clone()));
        }
    }
    Vec::from_iter(tags)
}

fn interruption(statement: &Statement, scope: &Scope) -> trafspec_ir::source::Problem {
    let separate = "put each of those in a `trial name { … }`";
    let (span, help) = match &statement.kind {
        StatementKind::Trial { name, .. } => (name.span, format!("{separate} too")),
        StatementKind::Search(search) => (search.name.span, separate.to_owned()),
        StatementKind::Do { .. } => {
            (statement.span, format!("{separate}, or give this `after` to run it while traffic flows"))
        }
        _ => (statement.span, separate.to_owned()),
    };
    error(scope.span(span), "this interrupts the sends around it, which form one trial").help(help)
}

/// Puts each criterion after as many steps as it needs, and points results and `at` at the new places.
fn interleave(steps: Vec<Step>, mut criteria: Vec<(usize, Criterion)>) -> Vec<Step> {
    criteria.sort_by_key(|(steps_before, _)| *steps_before);
    let mut criteria = criteria.into_iter().peekable();
    let mut all = Vec::new();
    let mut places = Vec::new();
    for step in steps.into_iter().map(Some).chain([None]) {
        while let Some((_, mut criterion)) = criteria.next_if(|(steps_before, _)| *steps_before <= places.len()) {
            renumber_results(&mut criterion.condition, &|old| places[old]);
            all.push(Step::Expect(criterion));
        }
        let Some(mut step) = step else { break };
        // The steps of a search's rounds are numbered from its own place, so they move with it.
        let moved_by = all.len() - places.len();
        renumber(&mut step, &|old| places.get(old).copied().unwrap_or(old + moved_by));
        places.push(all.len());
        all.push(step);
    }
    all
}

fn renumber(step: &mut Step, place: &dyn Fn(usize) -> usize) {
    match step {
        Step::Expect(criterion) => renumber_results(&mut criterion.condition, place),
        Step::Measure(measure) => measure.at = measure.at.map(place),
        Step::Search(search) => {
            search.rounds.iter_mut().flat_map(|round| &mut round.steps).for_each(|step| renumber(step, place));
        }
        Step::Trial(trial) => trial.rates.iter_mut().for_each(|rate| renumber_results(&mut rate.total, place)),
        Step::Do(_) | Step::Wait(_) => {}
    }
}

fn renumber_results(expr: &mut Expr, place: &dyn Fn(usize) -> usize) {
    match expr {
        Expr::Result(result) => result.step = place(result.step),
        Expr::Apply(_, operands) => operands.iter_mut().for_each(|operand| renumber_results(operand, place)),
        Expr::Value(_) => {}
    }
}
