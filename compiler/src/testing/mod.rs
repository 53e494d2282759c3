//! Tests: their statements, and the criteria that judge them.

mod criteria;
mod pending;
mod results;
mod trial;

use std::collections::HashMap;

use criteria::Written;
pub(crate) use pending::Pending;
pub(crate) use results::{Selection, is_result_name};
use trafspec_grammar::tree::{self, Statement, StatementKind};
use trafspec_ir::{Expr, Step, Test};

use crate::eval::Compiler;
use crate::failure::{Fail, Failure, Outcome, error, unsupported, warning};
use crate::scope::{Scope, Table};

/// The steps that one member of a family of tests costs, for the memory that it takes.
const TEST_COST: usize = 20;

/// A test whose criteria are not yet among its steps.
#[derive(Default)]
struct Outline<'a> {
    /// A step that failed to compile keeps its place, so that criteria can still be checked.
    steps: Vec<Outcome<Step>>,
    /// The place in `steps` of each trial, by name.
    trials: HashMap<Option<&'a str>, usize>,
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
        let mut tests = Vec::new();
        for instance in instances {
            if test.damaged || self.charge(TEST_COST + test.statements.len(), span).is_err() {
                break;
            }
            let mut scope = scope.clone();
            scope.table = self.tables.len();
            self.tables.push(Table::default());
            let variables = test.family.iter().flat_map(|family| &family.binders);
            for (variable, value) in variables.zip(&instance.indices) {
                self.declare_given(&variable.name, value.clone(), &scope);
            }
            let steps = self.steps(test, &scope);
            if let Ok(steps) = self.report.recover(steps) {
                tests.push(Test {
                    name: instance.name(family),
                    slug: instance.slug(family),
                    family: family.clone(),
                    span,
                    variables: Vec::new(),
                    dut: trafspec_ir::Dut::default(),
                    steps,
                    finally: Vec::new(),
                });
            }
        }
        tests
    }

    fn steps(&mut self, test: &'a tree::Test, scope: &Scope<'a>) -> Outcome<Vec<Step>> {
        let first = self.declarations.len();
        let declared = self.each(&test.statements, |this, statement| this.declare_statement(statement, scope));
        let declared = self.report.recover(declared);
        self.complete_declarations(first);
        let mut outline = Outline::default();
        let outlined = self.outline(&test.statements, scope, &mut outline);
        let outlined = self.report.recover(outlined);
        let criteria = self.each(&outline.expects, |this, written| this.criteria(written, &outline.trials, scope))?;
        declared.and(outlined)?;
        if outline.steps.is_empty() {
            let problem = warning(scope.span(test.name.span), format!("`{}` sends nothing", test.name.text));
            self.report.add(problem.help("add a statement such as `send name for 1s`"));
        }
        let steps = outline.steps.into_iter().collect::<Outcome<_>>()?;
        Ok(interleave(steps, criteria.into_iter().flatten().collect()))
    }

    fn declare_statement(&mut self, statement: &'a Statement, scope: &Scope<'a>) -> Outcome<()> {
        match &statement.kind {
            StatementKind::Let(definition) => self.declare_let(definition, scope),
            StatementKind::Block(block) => self.declare_block(block, scope),
            StatementKind::Measure { name, .. } | StatementKind::Watch { probe: name, .. } => {
                self.declare_failed(name, scope)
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
            match &statement.kind {
                StatementKind::Let(_) | StatementKind::Block(_) => {}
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
                    outline.expects.push(Written { expect, trial: None, steps_before: outline.steps.len() });
                }
                _ if trial::is_part(statement) => {
                    if let Some(all) = unnamed_span.filter(|all| all.start == statement.span.start) {
                        outline.trials.insert(None, outline.steps.len());
                        outline.steps.push(this.trial(None, &unnamed, scope.span(all), scope));
                    }
                }
                StatementKind::Trial { name, statements } => {
                    let expects = statements.iter().filter_map(|statement| match &statement.kind {
                        StatementKind::Expect(expect) => Some(expect),
                        _ => None,
                    });
                    let (trial, place) = (Some(name.text.as_str()), outline.steps.len());
                    outline.expects.extend(expects.map(|expect| Written { expect, trial, steps_before: place + 1 }));
                    outline.trials.insert(trial, place);
                    outline.steps.push(this.trial(trial, &Vec::from_iter(statements), scope.span(name.span), scope));
                    if inside_unnamed {
                        return error(
                            scope.span(name.span),
                            "this interrupts the sends around it, which form one trial",
                        )
                        .help("put each of those in a `trial name { … }` too")
                        .fail();
                    }
                }
                _ => {
                    // What it would have measured is unknown, so criteria must not miss it.
                    outline.steps.push(Err(Failure::Reported));
                    return unsupported(span, statement_subject(statement)).fail();
                }
            }
            Ok(())
        })?;
        Ok(())
    }
}

/// For messages about a statement that cannot stand where it does.
fn statement_subject(statement: &Statement) -> &'static str {
    match statement.kind {
        StatementKind::Watch { .. } => "`watch` is",
        StatementKind::Do { .. } => "`do` is",
        StatementKind::Wait(_) => "`wait` is",
        StatementKind::Finally { .. } => "`finally` is",
        StatementKind::Measure { .. } => "`measure` is",
        _ => "this statement is",
    }
}

/// Puts each criterion after as many steps as it needs, and points its results at their new places.
fn interleave(steps: Vec<Step>, mut criteria: Vec<(usize, trafspec_ir::Criterion)>) -> Vec<Step> {
    fn renumber(expr: &mut Expr, places: &[usize]) {
        match expr {
            Expr::Result(result) => result.step = places[result.step],
            Expr::Apply(_, operands) => operands.iter_mut().for_each(|operand| renumber(operand, places)),
            Expr::Value(_) => {}
        }
    }
    criteria.sort_by_key(|(steps_before, _)| *steps_before);
    let (mut all, mut places, mut steps) = (Vec::new(), Vec::new(), steps.into_iter());
    for (steps_before, mut criterion) in criteria {
        for step in steps.by_ref().take(steps_before - places.len()) {
            places.push(all.len());
            all.push(step);
        }
        renumber(&mut criterion.condition, &places);
        all.push(Step::Expect(criterion));
    }
    all.extend(steps);
    all
}
