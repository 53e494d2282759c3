//! Refuses comparisons of a result with a bound of the wrong kind.

use trafspec_ir::program::{self as ir, Figure, Metric};
use trafspec_ir::units::{Exact, Quantity, Unit};

use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error, warning};
use crate::value::{Given, Node, Value};

impl Compiler<'_> {
    /// Numbers and ratios mix in arithmetic, but a count against a ratio is a slip that could pass a bad device.
    pub(crate) fn check_comparison(&mut self, result: &Given, bound: &Given) -> Outcome<()> {
        check_ratio_against_count(result, bound)?;
        let (Value::Pending(pending), Value::Quantity(limit)) = (&result.value, &bound.value) else { return Ok(()) };
        let Some((selection, metric)) = pending.plain_result() else { return Ok(()) };
        let text = &selection.text;
        // What a search found goes by the name of the search, and has the unit of its list.
        let (name, unit) = match (metric, pending.sample) {
            (Metric::Figure(Figure::Found), ir::Value::Quantity(sample)) => (text.as_str(), sample.unit),
            _ => (metric.name(), metric.unit()),
        };
        let owner = text.strip_suffix(name).unwrap_or_default();
        match (unit, limit.unit) {
            // Above 100% it is a product, such as `1% * count`.
            (Unit::Number, Unit::Ratio) if limit.value <= Exact::ONE => {
                let help = match metric {
                    Metric::Lost => format!("for the share that was lost, write `{owner}loss`"),
                    Metric::Figure(_) => "compare it with a plain number".to_owned(),
                    _ => format!("for a share, write `{text} / {owner}sent`"),
                };
                error(result.span, format!("`{name}` is a count, so it cannot be compared with {limit}"))
                    .help(help)
                    .fail()
            }
            (Unit::BitRate, Unit::L2BitRate) => {
                error(bound.span, format!("`{name}` counts preamble and gap, so it cannot be compared with {limit}"))
                    .help("for frame bytes only, write `rx.l2_bps` or `tx.l2_bps`")
                    .fail()
            }
            (Unit::Ratio, Unit::Ratio) if metric == Metric::Loss && limit.value > Exact::ONE => {
                error(bound.span, format!("`loss` is at most 100%, so it cannot be compared with {limit}"))
                    .help(format!("for a number of frames, write `{owner}lost`"))
                    .fail()
            }
            (Unit::Ratio, Unit::Number) if limit.value >= Exact::ONE => {
                let count = if metric == Metric::Loss {
                    format!(", or `{owner}lost` for a number of frames")
                } else {
                    String::new()
                };
                error(bound.span, format!("`{name}` is a ratio, so it cannot be compared with {limit}"))
                    .help(format!("write `{limit}%`{count}"))
                    .fail()
            }
            (Unit::Ratio, Unit::Number) if limit.value.is_positive() => {
                let ratio = Quantity::new(limit.value, Unit::Ratio);
                self.report.add(
                    warning(bound.span, format!("as a ratio, {limit} is {ratio}"))
                        .help("write it with `%` to be clear"),
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

/// `s.loss <= 1% * s.sent` would allow any loss.
fn check_ratio_against_count(result: &Given, bound: &Given) -> Outcome<()> {
    let (Value::Pending(pending), Value::Pending(limit)) = (&result.value, &bound.value) else { return Ok(()) };
    let Some((selection, Metric::Loss)) = pending.plain_result() else { return Ok(()) };
    // A count over a constant may well be meant as a ratio.
    if !limit.is_share_of_count() || matches!(limit.node, Node::Apply(ir::Operator::Divide, _)) {
        return Ok(());
    }
    let owner = selection.text.strip_suffix(Metric::Loss.name()).unwrap_or_default();
    error(bound.span, "`loss` is a ratio, so it cannot be compared with a number of frames")
        .help(format!("write `{owner}lost`, or compare `loss` with a ratio such as 1%"))
        .fail()
}
