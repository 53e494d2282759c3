//! Conditions as text, with every function expanded and every constant worked out.

use trafspec_ir::program::Metric;

use super::text::{Hint, Notation};
use super::tree::{Node, Record};

/// How tightly each form binds, from the loosest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    If,
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Sign,
    Atom,
}

struct Operand {
    text: String,
    precedence: Precedence,
}

impl Operand {
    /// In parentheses, unless it binds more tightly than `outer`.
    fn inside(&self, outer: Precedence) -> String {
        if self.precedence > outer { self.text.clone() } else { format!("({})", self.text) }
    }
}

fn infix(operator: &str) -> Option<(&'static str, Precedence)> {
    Some(match operator {
        "or" => ("or", Precedence::Or),
        "and" => ("and", Precedence::And),
        "equal" => ("==", Precedence::Comparison),
        "not_equal" => ("!=", Precedence::Comparison),
        "less" => ("<", Precedence::Comparison),
        "less_or_equal" => ("<=", Precedence::Comparison),
        "greater" => (">", Precedence::Comparison),
        "greater_or_equal" => (">=", Precedence::Comparison),
        "add" => ("+", Precedence::Sum),
        "subtract" => ("-", Precedence::Sum),
        "multiply" => ("*", Precedence::Product),
        "divide" => ("/", Precedence::Product),
        _ => return None,
    })
}

fn apply(operator: &str, operands: &[Operand]) -> Operand {
    if let (Some((symbol, precedence)), [first, rest @ ..]) = (infix(operator), operands) {
        // Operators of one precedence apply from the left, but comparisons do not chain.
        let is_chained = first.precedence == precedence && precedence != Precedence::Comparison;
        let mut text = if is_chained { first.text.clone() } else { first.inside(precedence) };
        for operand in rest {
            text += &format!(" {symbol} {}", operand.inside(precedence));
        }
        return Operand { text, precedence };
    }
    let (text, precedence) = match (operator, operands) {
        ("min" | "max", [only]) => (only.text.clone(), only.precedence),
        ("not", [only]) => (format!("not {}", only.inside(Precedence::Not)), Precedence::Not),
        ("negate", [only]) => (format!("-{}", only.inside(Precedence::Sign)), Precedence::Sign),
        ("near", [value, target, tolerance]) => {
            let [value, target, tolerance] = [value, target, tolerance].map(|it| it.inside(Precedence::Comparison));
            (format!("{value} ~= {target} within {tolerance}"), Precedence::Comparison)
        }
        ("if", [condition, yes, no]) => {
            (format!("if {} then {} else {}", condition.text, yes.text, no.text), Precedence::If)
        }
        _ => {
            let name = if operator == "count_of_parts" { "len" } else { operator.trim_end_matches("_of_parts") };
            let arguments: Vec<&str> = operands.iter().map(|operand| operand.text.as_str()).collect();
            (format!("{name}({})", arguments.join(", ")), Precedence::Atom)
        }
    };
    Operand { text, precedence }
}

impl Notation {
    /// The items are in postfix order, as the IR stores them.
    pub(super) fn expression(self, items: &[Node]) -> String {
        let mut stack: Vec<Operand> = Vec::new();
        for item in items {
            let operand = match (item.variant(), item.content().items()) {
                ("apply", [operator, Node::Number(count)]) => {
                    let operands = stack.split_off(stack.len().saturating_sub(*count as usize));
                    apply(operator.variant(), &operands)
                }
                ("value" | "result", _) => {
                    let text = self.plain(item.content());
                    // An exact quantity may be spelled as a fraction.
                    let precedence = if text.contains(" / ") && item.variant() == "value" {
                        Precedence::Product
                    } else {
                        Precedence::Atom
                    };
                    Operand { text, precedence }
                }
                _ => Operand { text: self.plain(item), precedence: Precedence::Atom },
            };
            stack.push(operand);
        }
        stack.pop().map(|whole| whole.text).unwrap_or_default()
    }

    pub(super) fn result(self, result: &Record) -> String {
        let step = result.get("step").text();
        let mut path = Vec::new();
        match result.get("load") {
            Node::Unset if step.is_empty() => {}
            Node::Unset => path.push(step.to_owned()),
            load => path.push(format!("{step}[{}]", self.show(load, Hint::Ratio))),
        }
        let metric = result.get("metric").text();
        // A measure's own figures are written `t.pps`, and a trial's totals `all.lost`.
        let is_figure =
            matches!(Metric::from_name(metric), Some(Metric::Figure(_))) || *result.get("load") != Node::Unset;
        if !(is_figure && result.get("subject").variant() == "all") {
            path.push(self.subject(result.get("subject")));
        }
        if let Node::Text(port) = result.get("at") {
            path.push(format!("at({port})"));
        }
        path.extend(result.get("selectors").record().into_iter().flat_map(|selectors| self.selectors(selectors)));
        let text = match metric {
            "worst_latency" => format!("worst_latency({})", path.join(".")),
            "distinct" | "found" => path.join("."),
            _ => format!("{}.{metric}", path.join(".")),
        };
        let text = if *result.get("baseline") == Node::Bool(true) { format!("baseline({text})") } else { text };
        self.with_others(text, result, &["baseline", "step", "load", "subject", "at", "selectors", "metric"])
    }

    fn subject(self, subject: &Node) -> String {
        let content = subject.content();
        match (subject.variant(), content.items()) {
            ("step", [flow, Node::Number(step)]) => format!("{}.step({})", self.plain(flow), step + 1),
            ("class", _) => format!("class({})", self.show(content, Hint::of_key("classes"))),
            ("port" | "probe" | "listen", _) => self.plain(content),
            _ => self.plain(subject),
        }
    }

    fn selectors(self, selectors: &Record) -> Vec<String> {
        let mut calls = Vec::new();
        for (key, value) in &selectors.fields {
            let shown = value.items().iter().map(|item| self.show(item, Hint::of_key(key)));
            let shown: Vec<String> = shown.collect();
            match *key {
                "classes" => calls.extend(shown.iter().map(|class| format!("class({class})"))),
                "sent" => calls.extend(shown.iter().map(|pattern| format!("where({pattern})"))),
                "arrived" => calls.extend(shown.iter().map(|pattern| format!("arrived({pattern})"))),
                _ if !matches!(value, Node::List(_)) => calls.push(format!("{key}({})", self.plain(value))),
                _ if shown.is_empty() => {}
                _ => calls.push(format!("{key}({})", shown.join(", "))),
            }
        }
        calls
    }
}
