//! The built-in functions of numbers, lists, rates and ports.

use std::rc::Rc;

use trafspec_grammar::tree::BlockKind;
use trafspec_ir::program::Operator;
use trafspec_ir::units::{Quantity, Unit};

use super::{Arguments, Builtins, Compiler};
use crate::failure::{Fail, Outcome, error};
use crate::value::{Given, Selection, Value};

const MAX_SUBSETS_OF: usize = 12;

pub(crate) const FUNCTIONS: Builtins = &[
    ("line_rate", |c, a| c.apply(Operator::LineRate, &a.exactly(["speed", "size"])?, a.span)),
    ("wire_time", |c, a| c.apply(Operator::WireTime, &a.exactly(["speed", "size"])?, a.span)),
    ("floor", |c, a| c.apply(Operator::Floor, &a.exactly(["value"])?, a.span)),
    ("ceil", |c, a| c.apply(Operator::Ceil, &a.exactly(["value"])?, a.span)),
    ("round", |c, a| c.apply(Operator::Round, &a.exactly(["value"])?, a.span)),
    ("abs", |c, a| c.apply(Operator::Abs, &a.exactly(["value"])?, a.span)),
    ("mod", |c, a| c.apply(Operator::Mod, &a.exactly(["value", "divisor"])?, a.span)),
    ("min", |c, a| reduce(c, a, Operator::Min)),
    ("max", |c, a| reduce(c, a, Operator::Max)),
    ("sum", |c, a| reduce(c, a, Operator::Add)),
    ("len", |_, a| Ok(Value::number(a.exactly(["list"])?[0].items()?.len() as i128))),
    ("subsets", subsets),
    ("l2", |_, a| l2(&a.exactly(["rate"])?[0])),
    ("fill", |_, a| fill(&a.exactly(["load"])?[0])),
    ("any", any),
    ("worst_latency", |_, a| Selection::worst_latency(&a.exactly(["stream"])?[0], a.span)),
    ("class", |_, a| Selection::class(&a.exactly(["dscp"])?[0])),
];

/// The arguments of a function that takes a list, or its items one by one.
fn spread(compiler: &mut Compiler, arguments: &Arguments) -> Outcome<Vec<Given>> {
    let mut all = Vec::new();
    for argument in &arguments.list {
        if let Some((name, span)) = argument.name.filter(|(name, _)| !matches!(*name, "list" | "ports")) {
            return error(span, format!("`{}` has no argument `{name}`", arguments.function)).fail();
        }
        all.extend(compiler.flatten(&argument.given)?);
    }
    Ok(all)
}

impl Compiler<'_> {
    /// What is left when lists and families are flattened.
    pub(crate) fn flatten(&mut self, given: &Given) -> Outcome<Vec<Given>> {
        self.charge(given.value.weight(), given.span)?;
        let mut leaves = Vec::new();
        given.value.leaves(&mut leaves);
        super::check_length(leaves.len() as u128, "list", given.span)?;
        Ok(leaves.into_iter().map(|leaf| given.with(leaf)).collect())
    }
}

fn reduce(compiler: &mut Compiler, arguments: &Arguments, operator: Operator) -> Outcome<Value> {
    let operands = spread(compiler, arguments)?;
    if operands.is_empty() && operator != Operator::Add {
        return error(arguments.span, format!("`{}` needs at least one value", arguments.function)).fail();
    }
    compiler.apply(operator, &operands, arguments.span)
}

fn subsets(compiler: &mut Compiler, arguments: &Arguments) -> Outcome<Value> {
    let [list] = arguments.exactly(["list"])?;
    let items = list.items()?;
    if items.len() > MAX_SUBSETS_OF {
        let message = format!("`subsets` is limited to {MAX_SUBSETS_OF} items, and this list has {}", items.len());
        return error(list.span, message).fail();
    }
    compiler.charge(items.len() << items.len(), arguments.span)?;
    let subset = |chosen: u32| {
        Value::list((0..).zip(items).filter(|(at, _)| chosen >> at & 1 == 1).map(|(_, item)| item.clone()).collect())
    };
    super::check_nesting(Value::list((0..1 << items.len()).map(subset).collect()), arguments.span)
}

fn l2(rate: &Given) -> Outcome<Value> {
    match rate.value {
        Value::Quantity(bits) if bits.unit.is_bit_rate() => {
            Ok(Value::Quantity(Quantity::new(bits.value, Unit::L2BitRate)))
        }
        _ => rate.lacks_unit("a bit rate", &["Mbps", "Gbps"]).fail(),
    }
}

fn fill(load: &Given) -> Outcome<Value> {
    match load.value {
        Value::Quantity(ratio) if ratio.unit == Unit::Ratio => Ok(Value::Fill(ratio.value)),
        _ => load.lacks_unit("a ratio of the port's speed", &["%"]).fail(),
    }
}

fn any(compiler: &mut Compiler, arguments: &Arguments) -> Outcome<Value> {
    let ports = spread(compiler, arguments)?.iter().map(|port| port.member(BlockKind::Port)).collect::<Outcome<_>>()?;
    Ok(Value::Any(Rc::new(ports)))
}
