//! `measure name = procedure(…)`. The IR checks the ranges of the arguments, and what they ask of the ports.

use std::collections::HashSet;

use trafspec_grammar::tree::{Call, Expr, ExprKind, Name};
use trafspec_ir::program::{Measure, Procedure, Step, TrafficId};
use trafspec_ir::source::Spanned;
use trafspec_ir::units::{Exact, Time, Unit};

use super::Outline;
use crate::declare::stream_size;
use crate::eval::{Argument, Arguments, Compiler};
use crate::failure::{Fail, Failure, Outcome, error, suggest};
use crate::scope::Scope;
use crate::value::{Given, Origin, Value};
use crate::vocabulary::{COMMON, procedures};

/// The call in a `measure`, with what `procedures` has for it.
pub(super) fn called<'a>(expr: &'a Expr, scope: &Scope) -> Outcome<(&'a Call, Procedure, &'static [&'static str])> {
    let names = procedures().map(|(procedure, _)| procedure.name());
    let ExprKind::Call(call) = &expr.kind else {
        return match expr.kind {
            ExprKind::Broken => Err(Failure::Reported),
            _ => error(scope.span(expr.span), "expected a procedure, such as `throughput(name)`")
                .help(suggest("", &names, "procedures"))
                .fail(),
        };
    };
    let (name, span) = (call.name.text.as_str(), scope.span(call.name.span));
    match procedures().into_iter().find(|(procedure, _)| procedure.name() == name) {
        Some((procedure, parameters)) => Ok((call, procedure, parameters)),
        None => error(span, format!("there is no procedure `{name}`")).help(suggest(name, &names, "procedures")).fail(),
    }
}

/// A call's arguments, by the names of their parameters.
struct Slots(Vec<(&'static str, Option<Given>)>);

impl Slots {
    fn get(&self, name: &str) -> Option<&Given> {
        self.0.iter().find(|(known, _)| *known == name)?.1.as_ref()
    }

    fn convert<T>(&self, name: &str, convert: impl FnOnce(&Given) -> Outcome<T>) -> Outcome<Option<T>> {
        self.get(name).map(convert).transpose()
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn measure(
        &mut self,
        name: &Name,
        expr: &'a Expr,
        scope: &Scope<'a>,
        outline: &Outline,
    ) -> Outcome<Step> {
        let (call, procedure, own) = called(expr, scope)?;
        let span = scope.span(call.span);
        let slots = self.slots(call, &[own, &COMMON].concat(), scope)?;
        let at = slots.get("at").map(|given| searched(given, outline)).transpose()?;
        let earlier = at.map(|(_, earlier)| earlier);
        let traffic = match (slots.get(own[0]), earlier) {
            (Some(given), _) => self.each_once(given)?,
            (None, Some(earlier)) => earlier.traffic.clone(),
            (None, None) => {
                let (function, traffic) = (procedure.name(), own[0]);
                let other = if own.contains(&"at") { ", or `at = name` of an earlier `throughput`" } else { "" };
                return error(span, format!("`{function}` needs traffic to measure"))
                    .help(format!("write `{function}({traffic})`{other}"))
                    .fail();
            }
        };
        let (background, warmup) = match (slots.get("background"), earlier) {
            (None, Some(earlier)) => (earlier.background.clone(), earlier.warmup),
            _ => (slots.convert("background", |given| self.each_once(given))?.unwrap_or_default(), Time::ZERO),
        };
        let size = slots.convert("size", |given| {
            self.charge(given.value.weight(), given.span)?;
            Ok(Spanned { value: stream_size(given)?, span: given.span })
        })?;
        let before = call.arguments.iter().find(|argument| is_before(argument.name.as_ref()));
        let before = before.map(|before| self.preparations(&before.value, scope)).transpose()?;
        self.charge(traffic.len() + background.len(), span)?;
        Ok(Step::Measure(Box::new(Measure {
            name: name.text.clone(),
            span,
            procedure: self.configure(procedure, &slots)?,
            traffic,
            at: at.map(|(place, _)| place),
            size: size.or_else(|| earlier?.size.clone()),
            duration: slots.convert("duration", Given::time)?,
            settle: slots.convert("settle", Given::time)?,
            rest: slots.convert("rest", Given::time)?,
            before: before.unwrap_or_default(),
            background,
            warmup: slots.convert("warmup", Given::time)?.unwrap_or(warmup),
            resolution: slots.convert("resolution", ratio)?,
        })))
    }

    /// Evaluates every argument but `before`.
    fn slots(&mut self, call: &'a Call, parameters: &[&'static str], scope: &Scope<'a>) -> Outcome<Slots> {
        let function = call.name.text.as_str();
        let list = self.each(call.arguments.iter().enumerate(), |this, (position, argument)| {
            let span = scope.span(argument.value.span);
            let value = match &argument.name {
                None if position > 0 => {
                    return error(span, format!("`{function}` takes its traffic first, and all else by name"))
                        .help(format!("for several streams, write `{function}([a, b])`"))
                        .fail();
                }
                name if is_before(name.as_ref()) => Value::list(Vec::new()),
                _ => this.eval(&argument.value, scope)?,
            };
            let name = argument.name.as_ref().map(|name| (name.text.as_str(), scope.span(name.span)));
            Ok(Argument { name, given: Given { value, span } })
        })?;
        let slots = Arguments { function, span: scope.span(call.span), list, asked: None }.slots(parameters)?;
        Ok(Slots(parameters.iter().copied().zip(slots).collect()))
    }

    /// Replaces a procedure's defaults with what the call gives.
    fn configure(&mut self, mut procedure: Procedure, slots: &Slots) -> Outcome<Procedure> {
        let repeats = slots.convert("trials", |given| Ok(given.whole("`trials`", 1, u32::MAX.into())? as u32))?;
        match &mut procedure {
            Procedure::Throughput { loss }
            | Procedure::ClassThroughput { loss }
            | Procedure::ConnectionRate { loss } => {
                *loss = slots.convert("loss", ratio)?.unwrap_or(*loss);
            }
            Procedure::Latency { trials, tagged } => {
                *trials = repeats.unwrap_or(*trials);
                *tagged = slots.convert("tagged", |given| self.each_once(given))?.unwrap_or_default();
            }
            Procedure::ConnectionCapacity => {}
            Procedure::MlrSearch(goals) => {
                if let Some(losses) = slots.get("loss") {
                    goals.losses = self.flatten(losses)?.iter().map(ratio).collect::<Outcome<_>>()?;
                    goals.losses.sort();
                }
                goals.initial_duration = slots.convert("initial_duration", Given::time)?;
                goals.duration_sum = slots.convert("duration_sum", Given::time)?.unwrap_or(goals.duration_sum);
                goals.exceed = slots.convert("exceed", ratio)?.unwrap_or(goals.exceed);
                goals.width = slots.convert("width", ratio)?.unwrap_or(goals.width);
                goals.timeout = slots.convert("timeout", Given::time)?.unwrap_or(goals.timeout);
            }
            Procedure::FrameLoss { step } => *step = slots.convert("step", ratio)?.unwrap_or(*step),
            Procedure::BackToBack { trials } => *trials = repeats.unwrap_or(*trials),
        }
        Ok(procedure)
    }

    fn each_once(&mut self, given: &Given) -> Outcome<Vec<TrafficId>> {
        if let Some(name) = measure_name(given) {
            return error(given.span, format!("expected traffic, but `{name}` is a measure"))
                .help(format!("to run at the rates that it found, write `at = {name}`"))
                .fail();
        }
        let (traffic, mut seen) = (self.traffic_ids(given)?, HashSet::new());
        match traffic.iter().find(|id| !seen.insert(**id)) {
            Some(id) => error(given.span, format!("`{}` is named twice", self.traffic[id.0].name)).fail(),
            None => Ok(traffic),
        }
    }
}

fn is_before(argument: Option<&Name>) -> bool {
    argument.is_some_and(|name| name.text == "before")
}

fn measure_name(given: &Given) -> Option<&str> {
    let Value::Selection(selection) = &given.value else { return None };
    match &selection.origin {
        Origin::Measure { name, .. } if *name == selection.text => Some(name),
        _ => None,
    }
}

/// The measure that `at` names, and its place.
fn searched<'o>(given: &Given, outline: &'o Outline) -> Outcome<(usize, &'o Measure)> {
    let Some(name) = measure_name(given) else {
        return error(given.span, format!("`at` takes the name of a measure, but this is {}", given.value.describe()))
            .help("find the rates first, as in `measure t = throughput(name)`, and then write `at = t`")
            .fail();
    };
    let Some(&place) = outline.places.measures.get(name) else {
        return error(given.span, format!("`{name}` has not run yet"))
            .help("statements run in order, so `at` must name a measure above this one")
            .fail();
    };
    match &outline.steps[place] {
        Ok(Step::Measure(measure)) => Ok((place, measure)),
        _ => Err(Failure::Reported),
    }
}

pub(super) fn ratio(given: &Given) -> Outcome<Exact> {
    match given.value {
        Value::Quantity(share) if share.unit == Unit::Ratio || share.unit == Unit::Number && share.value.is_zero() => {
            Ok(share.value)
        }
        _ => given.lacks_unit("a ratio", &["%"]).fail(),
    }
}
