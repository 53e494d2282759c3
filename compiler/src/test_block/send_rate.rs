//! The `at` of a `send`.

use std::ops::Range;

use trafspec_grammar::tree;
use trafspec_ir::program::{self as ir, Expr, SendRate};

use super::criteria::Places;
use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error};
use crate::scope::Scope;
use crate::value::{Given, Node, Origin, Pending, Value};

impl<'a> Compiler<'a> {
    /// `places` holds the steps above the trial, which are the only ones that a rate can read.
    pub(super) fn send_rate(
        &mut self,
        rate: &'a tree::Expr,
        sends: Range<usize>,
        places: &Places,
        scope: &Scope<'a>,
    ) -> Outcome<SendRate> {
        let given = self.given(rate, scope)?;
        let total = match &given.value {
            Value::Quantity(total) if SendRate::takes(total.unit) => Expr::Value(ir::Value::Quantity(*total)),
            Value::Pending(pending) => {
                check_is_measured(pending, places)?;
                if !matches!(pending.sample, ir::Value::Quantity(sample) if SendRate::takes(sample.unit)) {
                    return not_a_rate(&Given { value: pending.sample_value(), span: given.span });
                }
                self.resolve(pending, None, places, given.span)?
            }
            _ => return not_a_rate(&given),
        };
        let source = self.one_line(given.span);
        Ok(SendRate { sends, source, span: given.span, total })
    }
}

fn not_a_rate<T>(given: &Given) -> Outcome<T> {
    given.lacks_unit("a ratio of the port's speed, a bit rate or a frame rate", &["%", "Mbps", "pps"]).fail()
}

fn check_is_measured(pending: &Pending, places: &Places) -> Outcome<()> {
    match &pending.node {
        Node::Known(_) => Ok(()),
        Node::Apply(_, operands) => operands.iter().try_for_each(|operand| check_is_measured(operand, places)),
        Node::Result(selection, _, span) => match &selection.origin {
            Origin::Measure { name, .. } if places.measures.contains_key(&**name) => Ok(()),
            Origin::Search(name) if places.searches.contains_key(&**name) => Ok(()),
            Origin::Measure { name, .. } | Origin::Search(name) => error(*span, format!("`{name}` has not run yet"))
                .help("statements run in order, so a rate can read only a measure above its trial")
                .fail(),
            _ => error(*span, "a rate can read a measure, but not the results of a trial")
                .help("find the rate first, as in `measure t = throughput(name)`, and then send `at 50% * t.pps`")
                .fail(),
        },
    }
}
