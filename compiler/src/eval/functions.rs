//! The built-in functions of numbers, lists, rates and ports.

use std::rc::Rc;

use trafspec_grammar::tree::BlockKind;
use trafspec_ir::program::{self as ir, Metric, Operator};
use trafspec_ir::units::{Quantity, Unit};

use super::{Arguments, Builtins, Compiler};
use crate::failure::{Fail, Outcome, error};
use crate::value::{Given, Pending, Selection, Value};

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
    ("len", len),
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
    let mut operands = spread(compiler, arguments)?;
    let over_parts = match operator {
        Operator::Min => Operator::MinOfParts,
        Operator::Max => Operator::MaxOfParts,
        _ => Operator::SumOfParts,
    };
    for operand in &mut operands {
        if let Value::Pending(pending) = &operand.value
            && pending.is_by_part
        {
            let sample = pending.sample;
            operand.value = Pending::apply(over_parts, std::slice::from_ref(operand), &[sample], sample, operand.span)?;
        }
    }
    if operands.is_empty() && operator != Operator::Add {
        return error(arguments.span, format!("`{}` needs at least one value", arguments.function)).fail();
    }
    compiler.empty_sums += usize::from(operands.is_empty());
    compiler.apply(operator, &operands, arguments.span)
}

fn len(_: &mut Compiler, arguments: &Arguments) -> Outcome<Value> {
    let [mut list] = arguments.exactly(["list"])?;
    // The parts are the same whichever result is asked of them, and every part has `received`.
    if let Value::Selection(selection) = &list.value
        && !selection.selectors.each.is_empty()
    {
        list.value = Pending::result(Selection::clone(selection), Metric::Received, list.span);
    }
    if let Value::Pending(pending) = &list.value
        && pending.is_by_part
    {
        let samples = [pending.sample];
        let count = ir::Value::Quantity(Quantity::number(1));
        return Pending::apply(Operator::CountOfParts, &[list], &samples, count, arguments.span);
    }
    Ok(Value::number(list.items()?.len() as i128))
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
