//! Commas inside numbers. Between items they would parse, so `[1,5Gbps]` would quietly be two values.

use crate::tree::Span;
use crate::{Pair, Rule, SyntaxError, span_of};

/// Digits, a comma and a number, with no space between.
pub(crate) struct SplitNumber<'a> {
    whole: &'a str,
    rest: &'a str,
    span: Span,
}

impl<'a> SplitNumber<'a> {
    /// `rest` is the number that follows the comma.
    pub(crate) fn at(text: &'a str, comma: usize, rest: &'a str) -> Option<Self> {
        let head = text[..comma].trim_end_matches(|c: char| c.is_ascii_digit());
        let ends_other_token = head.ends_with(|c: char| c.is_alphanumeric() || "_.:/-".contains(c));
        let is_decimal = !rest.contains('.') && !["0x", "0X", "0b0", "0b1"].iter().any(|radix| rest.starts_with(radix));
        let span = Span { start: head.len(), end: comma + 1 + rest.len() };
        (head.len() < comma && !ends_other_token && is_decimal).then(|| Self {
            whole: &text[head.len()..comma],
            rest,
            span,
        })
    }

    fn digits(&self) -> usize {
        self.rest.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'_').count()
    }

    /// Nobody starts a second value with a zero, and few give a unit to the second alone.
    fn reads_as_one(&self) -> bool {
        self.digits() < self.rest.len() || self.digits() > 1 && self.rest.starts_with('0')
    }

    pub(crate) fn error(&self, more_help: &str) -> SyntaxError {
        let Self { whole, rest, span } = self;
        let (kind, help) = match self.digits() {
            3 => (
                "a thousands separator or a decimal comma",
                format!("write `{whole}_{rest}` to group thousands, or `{whole}.{rest}` for a fraction"),
            ),
            _ => ("a decimal comma", format!("write a decimal point: `{whole}.{rest}`")),
        };
        SyntaxError::new(*span, format!("a number cannot hold {kind}")).help(help + more_help)
    }
}

/// Refuses a list, or the arguments of a call, in which two items look like one number.
pub(crate) fn check(items: &Pair) -> Result<(), SyntaxError> {
    let text = items.get_input();
    let mut commas = Vec::new();
    let mut parts = items.clone().into_inner();
    while let Some(comma) = parts.find(|part| part.as_rule() == Rule::comma).map(|comma| span_of(&comma)) {
        let number = parts.peek().map(first_token).filter(|first| first.as_rule() == Rule::number);
        let number = number.filter(|number| span_of(number).start == comma.end);
        let split = number.and_then(|number| SplitNumber::at(text, comma.start, number.as_str()));
        commas.push((split, text[comma.end..].starts_with(' ')));
    }
    // As in `[0,5, 1,5]`.
    let in_pairs = items.as_rule() == Rule::list
        && commas.len() >= 3
        && commas.iter().enumerate().all(|(at, (split, spaced))| if at % 2 == 0 { split.is_some() } else { *spaced });
    match commas.into_iter().filter_map(|(split, _)| split).find(|split| in_pairs || split.reads_as_one()) {
        Some(split) => Err(split.error("; for two values, put a space after the comma")),
        None => Ok(()),
    }
}

fn first_token(mut pair: Pair) -> Pair {
    while matches!(pair.as_rule(), Rule::argument | Rule::expression | Rule::operand)
        && let Some(first) = pair.clone().into_inner().next()
    {
        pair = first;
    }
    pair
}
