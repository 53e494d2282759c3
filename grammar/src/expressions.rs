//! Builds expressions, applying precedence to the flat sequences that the grammar gives.

use std::collections::VecDeque;

use crate::tree::{AddressKind, Argument, Binder, Call, Expr, ExprKind, Family, Link, Name, Operator, Span, Step};
use crate::{Builder, MAX_NESTING, Pair, Parts, Rule, SyntaxError, commas, name_of, span_of};

/// From the loosest binding to the tightest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Any,
    Or,
    And,
    Comparison,
    Range,
    Sum,
    Product,
}

fn level_of(symbol: &str) -> Option<Level> {
    Some(match symbol {
        "or" => Level::Or,
        "and" => Level::And,
        "==" | "!=" | "<" | "<=" | ">" | ">=" | "~=" => Level::Comparison,
        ".." => Level::Range,
        "+" | "-" => Level::Sum,
        "*" | "/" => Level::Product,
        _ => return None,
    })
}

type Tokens<'a> = VecDeque<Pair<'a>>;
type Built = Result<Expr, SyntaxError>;

impl Builder<'_> {
    pub(crate) fn expression_in(&mut self, parts: &mut Parts) -> Expr {
        match parts.take(Rule::expression) {
            Some(pair) => self.expression(pair),
            None => Expr { kind: ExprKind::Broken, span: Span::default() },
        }
    }

    pub(crate) fn expression(&mut self, pair: Pair) -> Expr {
        let span = span_of(&pair);
        expression(pair, 0).unwrap_or_else(|error| {
            self.report(error);
            Expr { kind: ExprKind::Broken, span }
        })
    }
}

fn expression(pair: Pair, depth: usize) -> Built {
    let mut tokens = Tokens::new();
    for part in pair.into_inner() {
        match part.as_rule() {
            Rule::operand => tokens.extend(part.into_inner()),
            _ => tokens.push_back(part),
        }
    }
    let built = tighter_than(Level::Any, &mut tokens, depth)?;
    match tokens.front() {
        Some(within) => Err(SyntaxError::new(span_of(within), "`within` belongs to `~=`")
            .help("a loose comparison is written `x ~= y within 2%`")),
        None => Ok(built),
    }
}

fn expressions(parts: &mut Parts, depth: usize) -> Result<Vec<Expr>, SyntaxError> {
    parts.take_all(Rule::expression).into_iter().map(|pair| expression(pair, depth)).collect()
}

fn next_expression(parts: &mut Parts, depth: usize) -> Built {
    expression(parts.take(Rule::expression).ok_or_else(missing_value)?, depth)
}

fn missing_value() -> SyntaxError {
    SyntaxError::new(Span::default(), "expected a value")
}

fn next_level(tokens: &Tokens) -> Option<Level> {
    tokens.front().and_then(|token| level_of(token.as_str()))
}

fn tighter_than(floor: Level, tokens: &mut Tokens, depth: usize) -> Built {
    let mut left = prefixed(tokens, depth)?;
    while let Some(level) = next_level(tokens).filter(|level| *level > floor) {
        let mut links = Vec::new();
        while let Some(token) = (next_level(tokens) == Some(level)).then(|| tokens.pop_front()).flatten() {
            let operand = tighter_than(level, tokens, depth)?;
            match Operator::from_symbol(token.as_str()) {
                Some(operator) => links.push(Link { operator, operand }),
                None => left = near(left, operand, tokens, depth)?,
            }
            if matches!(level, Level::Comparison | Level::Range) && next_level(tokens) == Some(level) {
                return Err(chained(level, tokens.front().map(span_of).unwrap_or_default()));
            }
        }
        if let Some(last) = links.last() {
            left = Expr { span: left.span.to(last.operand.span), kind: ExprKind::Chain(Box::new(left), links) };
        }
    }
    Ok(left)
}

fn chained(level: Level, span: Span) -> SyntaxError {
    if level == Level::Range {
        SyntaxError::new(span, "a range has two ends and no step").help("write the list out, as in `[1, 3, 5]`")
    } else {
        SyntaxError::new(span, "comparisons cannot be chained").help("join them with `and`: `a < b and b < c`")
    }
}

fn near(value: Expr, target: Expr, tokens: &mut Tokens, depth: usize) -> Built {
    if tokens.pop_front().is_none_or(|token| token.as_str() != "within") {
        return Err(SyntaxError::new(value.span.to(target.span), "`~=` needs to know how near is near enough")
            .help("add a tolerance, such as `within 2%` or `within 5us`"));
    }
    let tolerance = tighter_than(Level::Comparison, tokens, depth)?;
    let span = value.span.to(tolerance.span);
    Ok(Expr { span, kind: ExprKind::Near { value: value.into(), target: target.into(), tolerance: tolerance.into() } })
}

fn prefixed(tokens: &mut Tokens, depth: usize) -> Built {
    let token = tokens.pop_front().ok_or_else(missing_value)?;
    let start = span_of(&token);
    if depth > MAX_NESTING {
        return Err(SyntaxError::too_deep(start));
    }
    let depth = depth + 1;
    match token.as_rule() {
        Rule::minus => {
            let operand = prefixed(tokens, depth)?;
            Ok(Expr { span: start.to(operand.span), kind: ExprKind::Negate(operand.into()) })
        }
        Rule::kw_not => {
            let operand = tighter_than(Level::And, tokens, depth)?;
            Ok(Expr { span: start.to(operand.span), kind: ExprKind::Not(operand.into()) })
        }
        Rule::condition => {
            let mut branches = Vec::new();
            let mut next = Some(token);
            while let Some(condition) = next {
                let mut parts = Parts::of(condition);
                branches.push((next_expression(&mut parts, depth)?, next_expression(&mut parts, depth)?));
                next = take_if(tokens, &[Rule::condition]);
            }
            let otherwise = tighter_than(Level::Any, tokens, depth)?;
            Ok(Expr { span: start.to(otherwise.span), kind: ExprKind::If { branches, otherwise: otherwise.into() } })
        }
        _ => {
            let base = primary(token, depth)?;
            let mut steps = Vec::new();
            while let Some(pair) = take_if(tokens, &[Rule::member, Rule::index]) {
                steps.push(step(pair, depth)?);
            }
            Ok(match steps.last() {
                Some(last) => Expr { span: start.to(last.span()), kind: ExprKind::Path(base.into(), steps) },
                None => base,
            })
        }
    }
}

fn take_if<'a>(tokens: &mut Tokens<'a>, rules: &[Rule]) -> Option<Pair<'a>> {
    if rules.contains(&tokens.front()?.as_rule()) { tokens.pop_front() } else { None }
}

fn primary(pair: Pair, depth: usize) -> Built {
    let (rule, text, mut span) = (pair.as_rule(), pair.as_str(), span_of(&pair));
    if rule == Rule::list {
        commas::check(&pair)?;
    }
    let mut parts = Parts::of(pair);
    let kind = match rule {
        Rule::mac => ExprKind::Address(AddressKind::Mac, text.to_owned()),
        Rule::ipv4 => ExprKind::Address(AddressKind::Ipv4, text.to_owned()),
        Rule::ipv6 => ExprKind::Address(AddressKind::Ipv6, text.to_owned()),
        Rule::number => ExprKind::Number { digits: parts.name(Rule::digits).text, unit: parts.name(Rule::unit).text },
        Rule::text => ExprKind::Text(text.trim_matches('"').to_owned()),
        Rule::boolean => ExprKind::Bool(text == "true"),
        Rule::kw_all => ExprKind::All,
        Rule::group => ExprKind::Group(next_expression(&mut parts, depth)?.into()),
        Rule::list => match parts.take(Rule::family) {
            Some(pair) => {
                let item = next_expression(&mut parts, depth)?;
                ExprKind::Comprehension(item.into(), family(pair, depth)?.into())
            }
            None => ExprKind::List(expressions(&mut parts, depth)?),
        },
        _ => {
            let name = parts.name(Rule::name);
            match parts.take(Rule::arguments) {
                Some(arguments) => ExprKind::Call(call(name, arguments, depth)?),
                None => {
                    span = name.span;
                    ExprKind::Name(name.text)
                }
            }
        }
    };
    Ok(Expr { kind, span })
}

/// The `for` of a list comprehension.
fn family(pair: Pair, depth: usize) -> Result<Family, SyntaxError> {
    let span = span_of(&pair);
    let mut parts = Parts::of(pair);
    let mut binders = Vec::new();
    for mut binder in parts.take_all(Rule::binder).into_iter().map(Parts::of) {
        binders.push(Binder { name: binder.name(Rule::name), values: next_expression(&mut binder, depth)? });
    }
    let filter = parts.take(Rule::expression).map(|pair| expression(pair, depth)).transpose()?;
    Ok(Family { binders, filter, span })
}

fn step(pair: Pair, depth: usize) -> Result<Step, SyntaxError> {
    let (rule, span) = (pair.as_rule(), span_of(&pair));
    let mut parts = Parts::of(pair);
    if rule == Rule::index {
        return Ok(Step::Index(expressions(&mut parts, depth)?, span));
    }
    let name = parts.name(Rule::word);
    Ok(match parts.take(Rule::arguments) {
        Some(arguments) => Step::Method(call(name, arguments, depth)?),
        None => Step::Member(name),
    })
}

fn call(name: Name, pair: Pair, depth: usize) -> Result<Call, SyntaxError> {
    let span = name.span.to(span_of(&pair));
    commas::check(&pair)?;
    let mut arguments = Vec::new();
    for argument in Parts::of(pair).take_all(Rule::argument) {
        let mut parts = Parts::of(argument);
        let name = parts.take(Rule::label).map(|label| name_of(&label));
        arguments.push(Argument { name, value: next_expression(&mut parts, depth)? });
    }
    Ok(Call { name, arguments, span })
}
