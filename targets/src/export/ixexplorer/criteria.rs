//! Criteria as Tcl commands, which judge.tcl evaluates on the least and the most that the counters allow.

use serde_json::{Value as Json, json};
use trafspec_ir::program::{
    Criterion, Destination, Direction, Expr, Metric, Operator, ResultRef, Statistic, Step, Subject, Value,
};
use trafspec_ir::trial::Stream;
use trafspec_ir::units::Time;

use super::Groups;
use crate::export::tester::{Findings, Job};

/// The error says what IxExplorer lacks.
type Translated<T = String> = Result<T, String>;

const NO_GROUP: &str = "cannot put a packet group in every stream that this reads";

pub(super) fn all(job: &Job<'_>, groups: &Groups, findings: &mut Findings) -> Vec<Json> {
    let of_another_trial = |result: &&ResultRef| {
        result.step != job.step && matches!(job.test.steps.get(result.step), Some(Step::Trial(_)))
    };
    let ours = |criterion: &&Criterion| {
        let results = criterion.condition.results();
        results.is_empty() || !results.iter().all(of_another_trial)
    };
    let entries = job.test.criteria().filter(ours).map(|criterion| {
        let mut translator = Translator { job, groups, partial: false };
        let command = translator.expression(&criterion.condition);
        match &command {
            Err(limit) => findings.omit(criterion, limit),
            Ok(_) if translator.partial => findings.omit(criterion, format!("{NO_GROUP} (port counters can only fail it)")),
            Ok(_) => {}
        }
        let binding = criterion.binding.as_ref().map(|binding| format!(" ({binding})")).unwrap_or_default();
        json!({ "source": criterion.source.clone() + &binding, "command": command.as_ref().ok(), "limit": command.as_ref().err() })
    });
    let mut entries: Vec<Json> = entries.collect();
    if !job.trial.actions.is_empty() {
        entries.push(json!({ "source": "the trial as written", "command": null, "limit": "does not run its actions" }));
    }
    entries
}

struct Translator<'a> {
    job: &'a Job<'a>,
    groups: &'a Groups,
    /// Whether some arrivals are known only from the counters of whole ports.
    partial: bool,
}

impl Translator<'_> {
    /// One Tcl word.
    fn expression(&mut self, expression: &Expr) -> Translated {
        let (operator, operands) = match expression {
            Expr::Value(Value::Bool(truth)) => return Ok(format!("[exactly {}]", u8::from(*truth))),
            Expr::Value(Value::Quantity(quantity)) => return Ok(format!("[exactly {:?}]", quantity.value.to_f64())),
            Expr::Result(result) => return self.result(result),
            Expr::Apply(operator, operands) => (operator, operands),
        };
        let name = match (operator, operands.last()) {
            (Operator::Near, Some(Expr::Value(Value::Quantity(it)))) if it.unit == trafspec_ir::units::Unit::Ratio => {
                "nearShare"
            }
            (Operator::Near, Some(Expr::Value(_))) => "near",
            (Operator::Add, _) => "add",
            (Operator::Subtract, _) => "subtract",
            (Operator::Multiply, _) => "multiply",
            (Operator::Divide, _) => "divide",
            (Operator::Negate, _) => "negate",
            (Operator::Equal, _) => "equal",
            (Operator::NotEqual, _) => "unequal",
            (Operator::Less, _) => "less",
            (Operator::LessOrEqual, _) => "atMost",
            (Operator::Greater, _) => "greater",
            (Operator::GreaterOrEqual, _) => "atLeast",
            (Operator::And | Operator::Min, _) => "least",
            (Operator::Or | Operator::Max, _) => "most",
            (Operator::Not, _) => "not",
            (Operator::Abs, _) => "magnitude",
            _ => return Err("has no such operation on results in its script".to_owned()),
        };
        let operands = operands.iter().map(|operand| self.expression(operand)).collect::<Translated<Vec<_>>>()?;
        Ok(format!("[{name} {}]", operands.join(" ")))
    }

    fn streams(&self, subject: &Subject) -> Translated<Vec<(usize, &Stream)>> {
        let mut chosen = Vec::new();
        for (group, stream) in self.job.trial.streams.iter().enumerate() {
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
                Subject::Probe(_) => return Err("has no probes".to_owned()),
            };
            chosen.extend(belongs.then_some((group, stream)));
        }
        Ok(chosen)
    }

    fn result(&mut self, result: &ResultRef) -> Translated {
        use Metric::{Bps, Duplicates, L2Bps, Latency, Loss, Lost, Misdirected, Pps, Received, Reordered, Sent};
        if result.step != self.job.step {
            return Err("runs one trial at a time, and no procedure".to_owned());
        }
        let (metric, mut streams) = (result.metric, self.streams(&result.subject)?);
        let port = if let Subject::Port(port) = result.subject { Some(port) } else { result.at };
        if metric != Misdirected {
            streams.retain(|(_, stream)| port.is_none_or(|port| stream.to.ports().contains(&port)));
        }
        let offered = matches!(metric, Sent | Pps(Direction::Tx) | Bps(Direction::Tx) | L2Bps(Direction::Tx));
        let counted = matches!(metric, Received | Lost | Loss | Pps(_) | Bps(_) | L2Bps(_));
        let timed = matches!(metric, Latency(Statistic::Min | Statistic::Mean | Statistic::Max));
        let any = |test: fn(&Stream) -> bool| streams.iter().any(|(_, stream)| test(stream));
        let shared = any(|stream| matches!(stream.to, Destination::Any(_)));
        let ungrouped = !offered && streams.iter().any(|&(group, _)| !self.groups.members[group]);
        if !(offered || counted || timed || matches!(metric, Duplicates | Reordered | Misdirected)) {
            return Err(format!("does not measure `{}`", metric.name()));
        } else if shared
            && (port.is_some() && (offered || matches!(metric, Lost | Loss))
                || matches!(metric, Duplicates | Reordered))
        {
            return Err("cannot compare what the ports of `any` receive".to_owned());
        } else if matches!(metric, Bps(_) | L2Bps(_)) && any(|stream| stream.sizes.fixed().is_none()) {
            return Err("does not tell the sizes of the frames that count".to_owned());
        } else if ungrouped && !counted {
            return Err(NO_GROUP.to_owned());
        } else if timed && streams.iter().any(|&(group, stream)| !self.groups.is_timed(group, stream)) {
            return Err("has no room for its timestamp in frames this short".to_owned());
        }
        let groups: Vec<String> = streams.iter().map(|(group, _)| group.to_string()).collect();
        let seconds = covered(streams.iter().map(|(_, stream)| (stream.start, stream.end())).collect());
        self.partial |= ungrouped;
        let port = port.map_or("any".to_owned(), |port| port.0.to_string());
        Ok(format!("[resultOf {} {{{}}} {port} {:?}]", metric.name(), groups.join(" "), seconds.0.to_f64()))
    }
}

/// The time during which any of these windows is open.
fn covered(mut windows: Vec<(Time, Time)>) -> Time {
    windows.sort_unstable();
    let (mut total, mut until) = (Time::ZERO, Time::ZERO);
    for (start, end) in windows {
        total = total + (end.max(until) - start.max(until));
        until = until.max(end);
    }
    total
}
