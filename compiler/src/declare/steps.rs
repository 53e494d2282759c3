//! The steps of a conversation, and when each leaves.

use std::rc::Rc;

use trafspec_grammar::MAX_NESTING;
use trafspec_ir::limits;
use trafspec_ir::program::{FlowStep, Side};
use trafspec_ir::source::{Problem, Span, Spanned};
use trafspec_ir::units::{Exact, Quantity, Time, Unit};
use trafspec_wire::TCP_FLAGS;

use super::stream::{size, spanned};
use crate::eval::{Arguments, Builtins, Compiler};
use crate::failure::{Fail, Outcome, error, suggest};
use crate::packet::tcp_options;
use crate::value::steps::{Kind, shown};
use crate::value::{Given, Part, Value};

pub(crate) const FUNCTIONS: Builtins = &[
    ("client", |c, a| frame(c, a, Side::Client)),
    ("server", |c, a| frame(c, a, Side::Server)),
    ("wait", |_, a| Ok(Part::new(Kind::Wait(a.exactly(["time"])?[0].time()?), a.span).into())),
    ("repeat", repeat),
];

/// The evaluation steps that one step of a flow costs, for the memory that it takes.
const STEP_COST: usize = 8;

fn frame(compiler: &mut Compiler, arguments: &Arguments, side: Side) -> Outcome<Value> {
    let mut flags = 0;
    let mut sized = None;
    let mut options = None;
    for argument in &arguments.list {
        let given = &argument.given;
        match argument.name {
            None | Some(("flags", _)) => {
                for item in compiler.flatten(given)? {
                    flags |= flag(&item, arguments.function)?;
                }
            }
            Some(("size", _)) => {
                compiler.charge(given.value.weight(), given.span)?;
                if let Some(first) = sized.replace(spanned(given, size(given)?)) {
                    return error(given.span, "`size` is given twice").at(first.span, "first").fail();
                }
            }
            Some(("options", _)) => {
                compiler.charge(given.value.weight(), given.span)?;
                if let Some(first) = options.replace(Box::new(tcp_options(given)?)) {
                    return error(given.span, "`options` is given twice").at(first.span, "first").fail();
                }
            }
            Some((name, span)) => {
                let problem = error(span, format!("`{}` has no argument `{name}`", arguments.function));
                return problem.help(suggest(name, &["flags", "size", "options"], "arguments")).fail();
            }
        }
    }
    Ok(Part::new(Kind::Frame { side, flags, size: sized, options }, arguments.span).into())
}

fn flag(given: &Given, function: &str) -> Outcome<u8> {
    let known = TCP_FLAGS.iter().find(|(name, _)| matches!(given.value, Value::Word(word) if word == *name));
    known.map(|(_, bit)| *bit).ok_or_else(|| {
        let help = match &given.value {
            Value::Quantity(size) if size.unit == Unit::Size => {
                format!("write `{function}(size = {})`", given.value.label())
            }
            _ => format!("write flags by name and a size with `size =`, as in `{function}(psh, ack, size = 500B)`"),
        };
        given.mismatch("a TCP flag").help(help).into()
    })
}

fn repeat(compiler: &mut Compiler, arguments: &Arguments) -> Outcome<Value> {
    let ([rounds, steps], [every]) = arguments.take(["n", "steps"], ["every"])?;
    let rounds = rounds.whole("the number of rounds", 0, limits::STREAMS as u64)? as usize;
    let body = compiler.parts(&steps)?;
    let every = every.map(|every| every.time().map(|time| spanned(&every, time))).transpose()?;
    if body.iter().all(|part| part.frames == 0) && every.is_some() {
        return error(steps.span, "these rounds send nothing").help("for a pause, write `wait(…)`").fail();
    }
    let part = Part::new(Kind::Repeat { rounds, body, every }, arguments.span);
    if part.depth > MAX_NESTING {
        return error(part.span, format!("`repeat` may nest at most {MAX_NESTING} deep")).fail();
    }
    check_count(part.frames, part.span)?;
    Ok(part.into())
}

fn check_count(frames: usize, span: Span) -> Outcome<()> {
    if frames <= limits::STREAMS {
        return Ok(());
    }
    error(span, format!("this makes {} steps, and the limit is 65,535", Quantity::number(frames as u64)))
        .help("each step becomes a stream; use fewer rounds, or more conversations")
        .fail()
}

/// Frames timed from the first of them, and the waits at either end, which set the gaps to their neighbours.
#[derive(Default)]
struct Timeline<'p> {
    before: Option<Time>,
    frames: Vec<(Time, &'p Part)>,
    /// With no frames, every wait is here.
    after: Option<Time>,
}

fn too_long(span: Span) -> Problem {
    error(span, "a conversation is limited to 30 days, in times that can be held exactly")
        .help("use shorter waits, or `round` them")
}

fn add(one: Time, other: Time, span: Span) -> Outcome<Time> {
    Ok(one.0.checked_add(other.0).map(Time).filter(|sum| *sum <= limits::TRIAL_TIME).ok_or_else(|| too_long(span))?)
}

/// Waits in a row add up.
fn both(one: Option<Time>, other: Option<Time>, span: Span) -> Outcome<Option<Time>> {
    one.zip(other).map_or(Ok(one.or(other)), |(one, other)| add(one, other, span).map(Some))
}

impl<'p> Timeline<'p> {
    fn length(&self) -> Time {
        self.frames.last().map_or(Time::ZERO, |(offset, _)| *offset)
    }

    fn append(&mut self, next: &Self, step_delay: Time, span: Span) -> Outcome<()> {
        if next.frames.is_empty() {
            self.after = both(self.after, next.after, span)?;
            return Ok(());
        }
        let wait = both(self.after, next.before, span)?;
        if self.frames.is_empty() {
            self.before = wait;
            return self.place(next, Time::ZERO, span);
        }
        self.place(next, add(self.length(), wait.unwrap_or(step_delay), span)?, span)
    }

    fn place(&mut self, next: &Self, start: Time, span: Span) -> Outcome<()> {
        for &(offset, part) in &next.frames {
            self.frames.push((add(start, offset, span)?, part));
        }
        self.after = next.after;
        Ok(())
    }

    fn check_fits(&self, every: &Spanned<Time>, step_delay: Time) -> Outcome<()> {
        let waits = both(self.before, self.after, every.span)?.unwrap_or(Time::ZERO);
        let length = add(self.length(), waits, every.span)?;
        if length <= every.value {
            return Ok(());
        }
        let (length, period, step_delay) = (shown(length), shown(every.value), shown(step_delay));
        error(every.span, format!("a round takes {length}, so rounds cannot start every {period}"))
            .help(format!("raise `every` to {length} or more, or shorten the waits or `step_delay` ({step_delay})"))
            .fail()
    }
}

impl Compiler<'_> {
    fn parts(&mut self, steps: &Given) -> Outcome<Vec<Rc<Part>>> {
        let part = |item: &Given| match &item.value {
            Value::Step(part) => Ok(part.clone()),
            _ => item
                .mismatch("a step")
                .help("steps are `client(…)`, `server(…)`, `handshake`, `teardown`, `wait(…)` and `repeat(…)`")
                .fail(),
        };
        self.flatten(steps)?.iter().map(part).collect()
    }

    /// Works out every `repeat` and `wait`. A step with no flags gets `default_flags`.
    pub(super) fn flow_steps(&mut self, steps: &Given, step_delay: Time, default_flags: u8) -> Outcome<Vec<FlowStep>> {
        let parts = self.parts(steps)?;
        check_count(parts.iter().map(|part| part.frames).sum(), steps.span)?;
        let timeline = self.timeline(&parts, step_delay)?;
        if timeline.frames.is_empty() {
            return error(steps.span, "these steps send nothing").help("add one, such as `client()`").fail();
        }
        let mut all = Vec::new();
        for (offset, part) in timeline.frames {
            let Kind::Frame { side, flags, size, options } = &part.kind else { continue };
            self.charge(STEP_COST + part.weight, steps.span)?;
            all.push(FlowStep {
                side: *side,
                offset: add(timeline.before.unwrap_or(Time::ZERO), offset, steps.span)?,
                flags: if *flags == 0 { default_flags } else { *flags },
                size: size.clone(),
                options: options.clone(),
                span: part.span,
            });
        }
        Ok(all)
    }

    fn timeline<'p>(&mut self, parts: &'p [Rc<Part>], step_delay: Time) -> Outcome<Timeline<'p>> {
        let mut whole = Timeline::default();
        for part in parts {
            let mut next = Timeline::default();
            match &part.kind {
                Kind::Frame { .. } => next.frames.push((Time::ZERO, part)),
                Kind::Wait(time) => next.after = Some(*time),
                Kind::Repeat { rounds: 0, .. } => {}
                Kind::Repeat { rounds, body, every } => {
                    self.charge((part.frames + rounds).saturating_mul(STEP_COST), part.span)?;
                    let round = self.timeline(body, step_delay)?;
                    every.iter().try_for_each(|every| round.check_fits(every, step_delay))?;
                    for number in 0..*rounds {
                        match every {
                            Some(every) if number > 0 => {
                                let start = every.value.0.checked_mul(Exact::from(number));
                                next.place(&round, Time(start.ok_or_else(|| too_long(part.span))?), part.span)?;
                            }
                            _ => next.append(&round, step_delay, part.span)?,
                        }
                    }
                }
            }
            whole.append(&next, step_delay, part.span)?;
        }
        Ok(whole)
    }
}
