//! Refuses the uses of a test's own names that would silently test something else than they seem to.
//!
//! A `let` or a `stream` holds for its whole test, wherever it is written, and for nothing outside that.

use std::collections::{HashMap, HashSet};

use trafspec_grammar::tree::{Name, Statement, StatementKind};
use trafspec_ir::program::{Expr, ResultRef, Step, TrafficId};
use trafspec_ir::source::Span;

use super::criteria::Places;
use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error};
use crate::scope::Scope;

fn declared_name(statement: &Statement) -> Option<&Name> {
    match &statement.kind {
        StatementKind::Block(block) => Some(&block.name),
        StatementKind::Let(definition) if definition.parameters.is_none() => Some(&definition.name),
        _ => None,
    }
}

fn traffic_of(step: &Step) -> Vec<TrafficId> {
    match step {
        Step::Trial(trial) => trial.sends.iter().map(|send| send.traffic).collect(),
        Step::Measure(measure) => measure.traffic.iter().chain(&measure.background).copied().collect(),
        Step::Search(search) => search.rounds.iter().flat_map(|round| &round.steps).flat_map(traffic_of).collect(),
        Step::Do(_) | Step::Wait(_) | Step::Expect(_) => Vec::new(),
    }
}

/// `let before = s.lost` in one trial would be read from the trial that uses it, and so be compared with itself.
pub(super) fn check_saved_results(condition: &Expr, trial: Option<&str>, places: &Places) -> Outcome<()> {
    let Some(trial) = trial else { return Ok(()) };
    let mut results = condition.results();
    results.retain(|result| places.trials.get(&Some(trial)) == Some(&result.step));
    let other_trial = |result: &ResultRef| {
        let names_trial = result.text.strip_prefix(trial).is_some_and(|rest| rest.starts_with('.'));
        places.trial_around(result.span).filter(|&around| around != trial && !names_trial)
    };
    let Some((saved, around)) = results.iter().find_map(|result| Some((result, other_trial(result)?))) else {
        return Ok(());
    };
    // A whole condition that is declared in one trial may well be meant for each.
    let Some(own) = results.iter().find(|result| other_trial(result).is_none()) else { return Ok(()) };
    error(saved.span, format!("this is written in trial `{around}`, but would be read from `{trial}`"))
        .at(own.span, "it is used beside this")
        .help(format!("write `{around}.{}`, or move the `let` out of the trial", saved.text))
        .fail()
}

impl Compiler<'_> {
    fn hides_outer(&self, name: &Name, scope: &Scope<'_>) -> bool {
        [self.tables[scope.table].outer, 0].iter().any(|&table| self.tables[table].values.contains_key(&*name.text))
    }

    /// A name that one trial adapts would change in the trials before it too.
    pub(super) fn check_adapted_in_trials(&self, statements: &[Statement], scope: &Scope<'_>) -> Outcome<()> {
        let mut used_in: HashMap<&str, Span> = HashMap::new();
        for statement in statements {
            let StatementKind::Trial { name: trial, statements } = &statement.kind else { continue };
            let declared = statements.iter().filter_map(declared_name);
            for name in declared.filter(|name| self.hides_outer(name, scope)) {
                if let Some(&earlier) = used_in.get(&*name.text) {
                    return error(
                        scope.span(name.span),
                        format!("this would change `{}` in the whole test", name.text),
                    )
                    .at(earlier, "this earlier trial uses it too")
                    .help("give it another name, or move it above the trials")
                    .fail();
                }
            }
            for statement in statements {
                let text = self.files.text(scope.span(statement.span));
                for word in text.split(|c: char| !c.is_alphanumeric() && c != '_') {
                    used_in.entry(word).or_insert(scope.span(trial.span));
                }
            }
        }
        Ok(())
    }

    /// A list from outside the test still holds the stream that the test has adapted.
    pub(super) fn check_adapted_are_sent(
        &self,
        statements: &[Statement],
        steps: &[Step],
        scope: &Scope<'_>,
    ) -> Outcome<()> {
        let blocks = statements.iter().filter(|statement| matches!(statement.kind, StatementKind::Block(_)));
        let adapted: Vec<_> = blocks.filter_map(declared_name).filter(|name| self.hides_outer(name, scope)).collect();
        if adapted.is_empty() {
            return Ok(());
        }
        let mut sent_names = HashSet::new();
        let mut sent_declarations = HashSet::new();
        for traffic in steps.iter().flat_map(traffic_of).filter_map(|id| self.traffic.get(id.0)) {
            sent_names.insert(traffic.name.split('[').next().unwrap_or_default());
            sent_declarations.insert(traffic.span);
        }
        for name in adapted {
            let span = scope.span(name.span);
            if sent_names.contains(&*name.text) && !sent_declarations.contains(&span) {
                return error(span, format!("another `{}` is sent, and this one never is", name.text))
                    .help("a list that is declared outside keeps the outer one; declare the list here too")
                    .fail();
            }
        }
        Ok(())
    }
}
