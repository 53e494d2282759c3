//! `baseline(result)`: that result as an earlier run found it.

use trafspec_ir::program::{Figure, Metric};

use crate::eval::{Arguments, Builtins, Compiler};
use crate::failure::{Fail, Outcome, error};
use crate::value::Value;

pub(crate) const FUNCTIONS: Builtins = &[("baseline", baseline)];

fn baseline(_: &mut Compiler, arguments: &Arguments) -> Outcome<Value> {
    let [given] = arguments.exactly(["result"])?;
    let Value::Pending(pending) = &given.value else {
        return given.mismatch("a result").help("write it as in `t.pps >= 95% * baseline(t.pps)`").fail();
    };
    let Some((selection, metric)) = pending.single_result().filter(|(selection, _)| !selection.is_of_baseline) else {
        return error(given.span, "`baseline` takes one result")
            .help("calculate outside it, as in `baseline(a.received) + baseline(b.received)`")
            .fail();
    };
    if pending.is_by_part {
        return error(given.span, "a baseline does not hold the parts of an `.each`")
            .help("ask for the whole stream, or for one part with `.where`")
            .fail();
    }
    if metric == Metric::Figure(Figure::WorstLatency) {
        return error(given.span, "`worst_latency` is predicted, so no run has measured it")
            .help("write `baseline(stream.latency.max)`")
            .fail();
    }
    let mut selection = selection.clone();
    selection.is_of_baseline = true;
    selection.text = format!("baseline({})", selection.text);
    Ok(pending.with_result(selection, metric, arguments.span))
}
