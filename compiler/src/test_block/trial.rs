//! One trial: what it sends, and for how long it listens.

use trafspec_grammar::tree::{self, Expr, Statement, StatementKind};
use trafspec_ir::program::{LinkPlan, Send, Step, TimedAction, TrafficId, TrialSpec, Watch};
use trafspec_ir::source::Span;
use trafspec_ir::units::Time;

use super::criteria::Places;
use crate::eval::Compiler;
use crate::failure::{Fail, Failure, Outcome, error};
use crate::scope::Scope;
use crate::value::Given;

/// The steps that sending one stream or flow costs, for the memory that it takes.
const SEND_COST: usize = 10;

/// Whether the statement, written straight in a test, belongs to its unnamed trial.
pub(super) fn is_part(statement: &Statement) -> bool {
    match &statement.kind {
        StatementKind::Send(_) | StatementKind::Settle(_) | StatementKind::Watch { .. } => true,
        StatementKind::AllowDown { .. } | StatementKind::Link { .. } => true,
        StatementKind::Do { after, every, .. } => after.is_some() || every.is_some(),
        _ => false,
    }
}

pub(super) fn is_send(statement: &Statement) -> bool {
    matches!(statement.kind, StatementKind::Send(_))
}

impl<'a> Compiler<'a> {
    pub(super) fn trial(
        &mut self,
        name: Option<&str>,
        statements: &[&'a Statement],
        span: Span,
        places: &Places,
        scope: &Scope<'a>,
    ) -> Outcome<Step> {
        let mut trial = TrialSpec {
            name: name.map(str::to_owned),
            span,
            sends: Vec::new(),
            rates: Vec::new(),
            settle: TrialSpec::default_settle(),
            actions: Vec::new(),
            watches: Vec::new(),
            links: LinkPlan::default(),
            listens: Vec::new(),
        };
        let mut settled = None;
        let outcome = self.each(statements, |this, statement| {
            let span = scope.span(statement.span);
            match &statement.kind {
                StatementKind::Send(send) => {
                    let first = trial.sends.len();
                    trial.sends.extend(this.sends(send, span, scope)?);
                    if let Some(rate) = &send.rate {
                        trial.rates.push(this.send_rate(rate, first..trial.sends.len(), places, scope)?);
                    }
                }
                StatementKind::Settle(time) => {
                    if let Some(first) = settled.replace(span) {
                        return error(span, "a trial settles only once").at(first, "first").fail();
                    }
                    trial.settle = this.given(time, scope)?.time()?;
                }
                StatementKind::Expect(_) | StatementKind::Let(_) | StatementKind::Block(_) => {}
                StatementKind::Watch { probe, every } => {
                    if let Some(first) = trial.watches.iter().find(|watch| watch.probe == probe.text) {
                        return error(span, format!("this trial watches `{}` twice", probe.text))
                            .at(first.span, "first")
                            .fail();
                    }
                    this.charge(trial.watches.len(), span)?;
                    trial.watches.push(Watch {
                        probe: probe.text.clone(),
                        every: this.given(every, scope)?.time()?,
                        span,
                    });
                }
                StatementKind::AllowDown { ports } => {
                    trial.links.allowed.extend(this.allowed_down(ports, span, scope)?)
                }
                StatementKind::Link { ports, up, after } => {
                    trial.links.changes.extend(this.link_changes(ports, *up, after, span, scope)?);
                }
                StatementKind::Do { action, after, every } if is_part(statement) => {
                    let (after, every) = (this.clause(after.as_ref(), scope), this.clause(every.as_ref(), scope));
                    let action = this.action(action, scope)?;
                    trial.actions.push(TimedAction { action, after: after?.unwrap_or(Time::ZERO), every: every? });
                }
                StatementKind::Tag(_) => {
                    return error(span, "`tag` is for a whole test, not for a trial")
                        .help("move it out of the trial")
                        .fail();
                }
                _ => {
                    let (subject, help) = match statement.kind {
                        StatementKind::Do { .. } => {
                            ("a plain `do`", "to run it while traffic flows, give it `after` or `every`")
                        }
                        StatementKind::Wait(_) => ("`wait`", "to start something later in a trial, give it `after`"),
                        StatementKind::Finally { .. } => ("`finally`", "move it out of the trial"),
                        StatementKind::Measure { .. } => {
                            ("`measure`", "it runs trials of its own, so move it out of this one")
                        }
                        StatementKind::Search(_) => {
                            ("`search`", "it runs trials of its own, so move it out of this one")
                        }
                        _ => ("this statement", "move it out of the trial"),
                    };
                    return error(span, format!("{subject} is for between trials, not inside one")).help(help).fail();
                }
            }
            Ok(())
        });
        trial.links.changes.sort_by_key(|change| change.after);
        let outcome = outcome.and_then(|_| match statements.iter().any(|statement| is_send(statement)) {
            true => Ok(Step::Trial(trial)),
            false => error(span, "this trial has no `send`").help("add one, such as `send name for 1s`").fail(),
        });
        self.report.recover(outcome)
    }

    fn sends(&mut self, send: &'a tree::Send, span: Span, scope: &Scope<'a>) -> Outcome<Vec<Send>> {
        let after = self.clause(send.after.as_ref(), scope);
        let duration = self.clause(send.duration.as_ref(), scope);
        let traffic = self.each(&send.traffic, |this, expr| {
            let given = this.given(expr, scope)?;
            let ids = this.traffic_ids(&given)?;
            this.charge(ids.len() * SEND_COST, given.span).map(|()| ids)
        })?;
        let (after, duration) = (after?.unwrap_or(Time::ZERO), duration?);
        Ok(traffic.into_iter().flatten().map(|traffic| Send { traffic, after, duration, span }).collect())
    }

    fn clause(&mut self, time: Option<&'a Expr>, scope: &Scope<'a>) -> Outcome<Option<Time>> {
        let time = time.map(|time| self.given(time, scope)?.time()).transpose();
        self.report.recover(time)
    }

    /// The traffic that a stream, a flow, a family or a nested list of them stands for.
    pub(super) fn traffic_ids(&mut self, given: &Given) -> Outcome<Vec<TrafficId>> {
        let id = |traffic: &Given| traffic.traffic()?.lowered.get().map(TrafficId).ok_or(Failure::Reported);
        self.flatten(given)?.iter().map(id).collect()
    }
}
