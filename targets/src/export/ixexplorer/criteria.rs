//! Criteria as the nested lists that library/criteria.tcl evaluates.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};

use trafspec_ir::program::{
    Criterion, Destination, Expr, Figure, Metric, Operator, PortId, ResultRef, Step, Subject, Value,
};
use trafspec_ir::trial::{Topology, Trial};
use trafspec_ir::units::{Exact, Quantity, Unit};

use super::TestJob;
use super::instrumentation::{Instrumentation, Mode};
use super::tcl::{self, Dictionary};
use crate::export::tester::{Findings, file_name};

/// The error says what IxExplorer lacks.
type Translated<T = String> = Result<T, String>;

/// What a script runs, by the index in `Test::steps`.
#[derive(Default)]
pub(super) struct Sources<'a> {
    pub trials: HashMap<usize, (&'a Trial, Instrumentation)>,
    pub measures: BTreeSet<usize>,
    topology: OnceCell<Topology>,
}

pub(super) fn settings(
    criterion: &Criterion,
    job: &TestJob<'_>,
    sources: &Sources<'_>,
    mode: Mode,
    findings: &mut Findings,
) -> String {
    let mut translator = Translator { criterion, job, sources, mode, findings, is_omitted: false };
    let condition = translator.expression(&criterion.condition);
    let line = criterion.span.line(&job.program.sources);
    let mut settings = Dictionary::default().with("source", tcl::text(&criterion.source));
    if let Some(binding) = &criterion.binding {
        settings.put("binding", tcl::text(binding));
    }
    if let Some(line) = line {
        settings.put("file", tcl::text(&file_name(line.file)));
        settings.put("line", line.number);
    }
    if let Expr::Apply(operator, operands) = &criterion.condition
        && let [Expr::Result(result), Expr::Value(bound)] = &operands[..]
        && let Some(sign) = operator.comparison()
    {
        settings.put("observed", tcl::text(&result.text));
        settings.put("bound", tcl::text(&format!("{sign} {bound}")));
    }
    settings.with("condition", condition).word()
}

/// Whether a frame that strays to any port could overturn the criterion, so that the script must watch them all.
pub(super) fn needs_every_port(criterion: &Criterion) -> bool {
    unseen_frames_could_overturn(&criterion.condition, |result| port_of(result).is_none())
}

/// Whether a pass may rest on frames that did not come, in one of the results that `is_affected` picks.
fn unseen_frames_could_overturn(condition: &Expr, is_affected: fn(&ResultRef) -> bool) -> bool {
    use Operator::{And, Equal, Greater, GreaterOrEqual, Less, LessOrEqual, Or};
    if let Expr::Apply(operator, operands) = condition {
        // A limit that asks for enough frames, or for few enough losses, can only be helped by strays.
        match (operator, &operands[..]) {
            (And | Or, _) => return operands.iter().any(|side| unseen_frames_could_overturn(side, is_affected)),
            (Greater | GreaterOrEqual, [Expr::Result(result), Expr::Value(_)]) if result.metric.counts_arrivals() => {
                return false;
            }
            (Less | LessOrEqual, [Expr::Result(result), Expr::Value(_)]) if is_loss(result.metric) => return false,
            (Equal, [Expr::Result(result), Expr::Value(Value::Quantity(bound))])
                if is_loss(result.metric) && bound.value.is_zero() =>
            {
                return false;
            }
            _ => {}
        }
    }
    condition.results().into_iter().any(|result| {
        let metric = result.metric;
        let counts_strays = metric == Metric::Misdirected || metric.counts_arrivals() || is_loss(metric);
        counts_strays && is_affected(result)
    })
}

fn is_loss(metric: Metric) -> bool {
    matches!(metric, Metric::Lost | Metric::Loss | Metric::Outage)
}

pub(super) fn port_of(result: &ResultRef) -> Option<PortId> {
    if let Subject::Port(port) = result.subject { Some(port) } else { result.at }
}

/// Whether library/summary.tcl works this out from a trial's counters.
fn is_counted(metric: Metric) -> bool {
    use Metric::{Bps, Corrupted, Duplicates, Jitter, L2Bps, Latency, Loss, Lost, Misdirected, Outage, Pps};
    let of_frames = matches!(metric, Metric::Sent | Metric::Received | Metric::Reordered | Lost | Loss | Outage);
    of_frames
        || matches!(metric, Duplicates | Misdirected | Corrupted | Pps(_) | Bps(_) | L2Bps(_) | Latency(_) | Jitter(_))
}

/// The script's numbers have no units, so whatever depends on a unit is settled here.
fn unit_of(expression: &Expr) -> Unit {
    let (operator, operands) = match expression {
        Expr::Value(Value::Quantity(quantity)) => return quantity.unit,
        Expr::Value(Value::Bool(_)) => return Unit::Number,
        Expr::Result(result) => return result.metric.unit(),
        Expr::Apply(operator, operands) => (*operator, operands),
    };
    if matches!(operator, Operator::Multiply | Operator::Divide) {
        return of_units(operator, operands).map_or(Unit::Number, |product| product.unit);
    }
    let terms = &operands[usize::from(operator == Operator::If).min(operands.len())..];
    let mut sum = Quantity::number(0);
    for term in terms.iter().map(|term| Quantity::new(1, unit_of(term))) {
        match Operator::Add.apply(&[Value::Quantity(sum), Value::Quantity(term)]).and_then(|it| it.quantity()) {
            Ok(both) => sum = both,
            // A bare 0 fits any unit.
            Err(_) if sum.unit == Unit::Number => sum = term,
            Err(_) => {}
        }
    }
    sum.unit
}

/// What an operator makes of 1 in each operand's unit. A size over a time gives 8, since a bit rate counts bits.
fn of_units(operator: Operator, operands: &[Expr]) -> Option<Quantity> {
    let ones: Vec<Value> = operands.iter().map(|operand| Value::Quantity(Quantity::new(1, unit_of(operand)))).collect();
    operator.apply(&ones).ok()?.quantity().ok()
}

struct Translator<'a> {
    criterion: &'a Criterion,
    job: &'a TestJob<'a>,
    sources: &'a Sources<'a>,
    mode: Mode,
    findings: &'a mut Findings,
    /// One warning is enough for a criterion.
    is_omitted: bool,
}

impl Translator<'_> {
    /// Gives one Tcl word. A part that the script cannot work out is named, and leaves the criterion without a verdict.
    fn expression(&mut self, expression: &Expr) -> String {
        let translated = match expression {
            Expr::Value(Value::Bool(truth)) => Ok(format!("{{number {}}}", u8::from(*truth))),
            Expr::Value(Value::Quantity(quantity)) => Ok(format!("{{number {}}}", quantity.value)),
            Expr::Result(result) => self.result(result),
            Expr::Apply(operator, operands) => self.operation(*operator, operands),
        };
        translated.unwrap_or_else(|limit| {
            let not_measured = tcl::list(["notMeasured".to_owned(), tcl::text(&format!("IxExplorer {limit}"))]);
            if !std::mem::replace(&mut self.is_omitted, true) {
                self.findings.omit(self.criterion, limit);
            }
            not_measured
        })
    }

    fn operation(&mut self, operator: Operator, operands: &[Expr]) -> Translated {
        let name = match (operator, operands.last()) {
            (Operator::Near, Some(tolerance)) if unit_of(tolerance) == Unit::Ratio => Some("nearShare"),
            (Operator::Near, _) => Some("near"),
            (Operator::Add, _) => Some("add"),
            (Operator::Subtract, _) => Some("subtract"),
            (Operator::Multiply, _) => Some("multiply"),
            (Operator::Divide, _) => Some("divide"),
            (Operator::Negate, _) => Some("negate"),
            (Operator::And, _) => Some("and"),
            (Operator::Or, _) => Some("or"),
            (Operator::Not, _) => Some("not"),
            (Operator::If, _) => Some("if"),
            (Operator::Min, _) => Some("min"),
            (Operator::Max, _) => Some("max"),
            (Operator::Abs, _) => Some("abs"),
            _ => operator.comparison(),
        };
        if operator.over_parts().is_some() {
            return Err("counts whole streams, so it has no parts of `.each`".to_owned());
        }
        let name = name.ok_or("has no such operation on results in its script")?;
        let words = operands.iter().map(|operand| self.expression(operand));
        let operation = tcl::list([name.to_owned()].into_iter().chain(words));
        if matches!(operator, Operator::Multiply | Operator::Divide)
            && let Some(factor) = of_units(operator, operands).filter(|factor| factor.value != Exact::ONE)
        {
            return Ok(format!("{{convert {operation} {{number {}}}}}", factor.value));
        }
        Ok(operation)
    }

    fn result(&mut self, result: &ResultRef) -> Translated {
        // Every field is named, so that a new way to select frames cannot be passed over.
        let ResultRef { step, load, subject, at: _, selectors, metric, baseline, text, span: _ } = result;
        if *baseline {
            return Err("has no `baseline`".to_owned());
        }
        let start = |command: &str| format!("{command} {} {step} {}", tcl::text(text), metric.name());
        let counts_everything = metric.counts_arrivals() && matches!(subject, Subject::Port(_) | Subject::All);
        let mark = if counts_everything { " everything" } else { "" };
        let is_figure = matches!(metric, Metric::Figure(figure) if *figure != Figure::WorstLatency);
        if matches!(subject, Subject::Probe(_)) {
            return Err("has no probes".to_owned());
        }
        if matches!(subject, Subject::Listen(_)) {
            return Err("has no `listen`".to_owned());
        }
        if matches!(subject, Subject::Action(_) | Subject::Link(_)) {
            return Err("does not time actions or link changes".to_owned());
        }
        if !selectors.is_empty() && *metric != Metric::Distinct {
            return Err(format!("counts whole streams, so it cannot measure `{text}`"));
        }
        if !is_counted(*metric) && !is_figure {
            return Err(format!("does not measure `{}`", metric.name()));
        }
        if let Some((trial, instrumentation)) = self.sources.trials.get(step) {
            let counts_deliveries = metric.counts_arrivals() || matches!(metric, Metric::Lost | Metric::Loss);
            let may_limit_arrivals = matches!(metric, Metric::Misdirected | Metric::Duplicates)
                || counts_deliveries && unseen_frames_could_overturn(&self.criterion.condition, |_| true);
            if may_limit_arrivals && !trial.links.is_empty() {
                return Err("would not see the frames that reach a port while `allow` lets it be down".to_owned());
            }
            let groups = groups_of(trial, subject)?;
            let program = self.job.program;
            let topology = self.sources.topology.get_or_init(|| Topology::of(program));
            let denied = groups.iter().map(|&group| &trial.streams[group]).filter(|it| it.to == Destination::None);
            let mut covered = denied.map(|stream| program.traffic(stream.traffic));
            if may_limit_arrivals
                && let Some(why) = covered.find_map(|traffic| topology.why_never_forwarded(traffic, &trial.ports))
            {
                return Err(format!("would see no leak, since {why}"));
            }
            self.warn_if_uncounted(result, trial, instrumentation, &groups);
            let port = port_of(result).map_or("any".to_owned(), |port| port.0.to_string());
            return Ok(format!("{{{} {} {port}{mark}}}", start("trialResult"), tcl::list(groups)));
        }
        let measure = match self.job.test.steps.get(*step) {
            Some(Step::Measure(measure)) if self.sources.measures.contains(step) => measure,
            _ => return Ok(format!("{{notMeasured {}}}", tcl::text("it reads a step that only run.tcl runs"))),
        };
        let is_buffer = matches!(metric, Metric::Figure(Figure::BufferFrames | Figure::BufferTime));
        if is_buffer && !self.job.test.keeps_size_of_basis(measure) {
            return Err("cannot work out a buffer from the throughput in frames of another size".to_owned());
        }
        let members = match subject {
            Subject::Traffic(ids) => {
                tcl::list(measure.traffic.iter().enumerate().filter(|(_, id)| ids.contains(id)).map(|(at, _)| at))
            }
            _ => "all".to_owned(),
        };
        let load = load.map_or(tcl::text(""), |load| load.to_string());
        Ok(format!("{{{} {members} {load}{mark}}}", start("measureResult")))
    }

    /// The script finds these limits itself. The warning comes early enough for the user to mend the spec.
    fn warn_if_uncounted(&mut self, result: &ResultRef, trial: &Trial, added: &Instrumentation, groups: &[usize]) {
        use Metric::{Corrupted, Duplicates, Jitter, Latency, Reordered};
        let metric = result.metric;
        let port = port_of(result);
        let is_due = |group: &usize| {
            let receivers = trial.streams[*group].to.ports();
            port.map_or(!receivers.is_empty(), |port| receivers.contains(&port))
        };
        let due: Vec<usize> = groups.iter().copied().filter(is_due).collect();
        let is_timing = matches!(metric, Latency(_) | Jitter(_));
        let is_loss = is_loss(metric);
        let is_order = matches!(metric, Duplicates | Reordered);
        let needs_group = is_timing || is_loss || is_order || metric == Corrupted || metric.counts_arrivals();
        let is_shared = due.iter().any(|&group| matches!(trial.streams[group].to, Destination::Any(_)));
        let lack = if is_shared && (is_order || is_loss && port.is_some()) {
            return self.findings.omit(self.criterion, "cannot compare what the ports of `any` receive");
        } else if needs_group && due.iter().any(|&group| !added.grouped[group]) {
            "a packet group"
        } else if is_timing && due.iter().any(|&group| !added.timed[group]) {
            "its timestamp"
        } else if metric == Corrupted && !added.data_integrity {
            "its check of the payload"
        } else {
            return;
        };
        let size = Instrumentation::roomy_size(&trial.streams, self.mode);
        self.findings.warn(
            self.criterion.span,
            format!("cannot put {lack} in every frame, so `{}` cannot pass", self.criterion.source),
            format!("send frames of {size}B or more, with a signature, and with `checksum = 0` on UDP inside a tunnel"),
        );
    }
}

/// The packet groups of a subject are the places of its streams in the trial.
fn groups_of(trial: &Trial, subject: &Subject) -> Translated<Vec<usize>> {
    let mut groups = Vec::new();
    for (group, stream) in trial.streams.iter().enumerate() {
        let belongs = match subject {
            Subject::Traffic(ids) => ids.contains(&stream.traffic),
            Subject::Step(flow, number) => {
                stream.traffic == *flow && stream.step.as_ref().is_some_and(|step| step.number == *number)
            }
            Subject::Class(code) => match stream.dscp().map(|dscp| dscp.constant()) {
                Some(None) => return Err("does not count the classes of one stream apart".to_owned()),
                dscp => dscp.flatten() == Some((*code).into()),
            },
            Subject::Port(_) | Subject::All => true,
            Subject::Probe(_) | Subject::Action(_) | Subject::Link(_) | Subject::Listen(_) => false,
        };
        if belongs {
            groups.push(group);
        }
    }
    Ok(groups)
}
