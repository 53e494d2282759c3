//! Breaks a run of tokens that is too long for its line, or holds comments. The language lets a line break before
//! `/`, and anywhere inside brackets.

use std::iter::successors;
use std::ops::Range;

use super::INDENT;
use super::page::Page;
use super::tokens::Token;
use crate::Rule;

#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Of a closing bracket that starts a line.
    pub indent: usize,
    /// Of an operator that starts a line.
    pub hang: usize,
    /// The width of what must follow on the last line.
    pub tail: usize,
    /// Inside brackets.
    pub enclosed: bool,
}

/// How tightly a token binds its two sides, if it stands between two. A line breaks at the loosest.
fn binding(token: &Token) -> Option<u8> {
    Some(match (token.rule, &*token.text) {
        (Rule::kw_else, _) => 0,
        (Rule::kw_then, _) => 1,
        (Rule::operator, "or") => 2,
        (Rule::operator, "and") => 3,
        (Rule::operator, "+" | "-") => 5,
        (Rule::operator, "*" | "/") => 6,
        (Rule::operator, _) if token.spaced => 4,
        _ => return None,
    })
}

impl<'a> Page<'a> {
    /// The tokens of a run that are in none of its brackets. An opening bracket stands for all that it holds.
    fn outermost(&self, run: Range<usize>) -> impl Iterator<Item = usize> + use<'a> {
        let tokens = self.tokens;
        successors(Some(run.start), |&at| Some(tokens.get(at)?.last + 1)).take_while(move |&at| at < run.end)
    }

    pub fn run(&mut self, run: Range<usize>, place: Place) {
        self.comments(run.start, place.hang);
        if self.fits(run.clone(), place.tail) {
            return self.write_tokens(run);
        }
        let tokens = self.tokens;
        let is_slash = |at: usize| tokens[at].text == "/";
        let mut joints: Vec<_> =
            self.outermost(run.clone()).skip(1).filter_map(|at| Some((binding(&tokens[at])?, at))).collect();
        let stacked = joints.iter().all(|&(_, at)| is_slash(at));
        joints.retain(|&(_, at)| place.enclosed || is_slash(at));
        let Some(&(loosest, _)) = joints.iter().min() else { return self.operand(run, place) };

        let ends = joints.iter().filter(|(binding, _)| *binding == loosest).map(|&(_, at)| at).chain([run.end]);
        let (mut start, mut indent) = (run.start, if stacked { place.hang + "/ ".len() } else { place.indent });
        for end in ends {
            let tail = if end == run.end { place.tail } else { 0 };
            let commented = !tokens[start].comments.is_empty();
            if start > run.start && (stacked || commented || !self.fits(start..end, tail)) {
                self.comments(start, place.hang);
                self.new_line(place.hang);
                indent = indent.max(place.hang);
            }
            self.run(start..end, Place { indent, tail, ..place });
            start = end;
        }
    }

    /// A run that can break only in its brackets.
    fn operand(&mut self, run: Range<usize>, place: Place) {
        let tokens = self.tokens;
        // A bracket with one token in it is hardly shorter when it is opened up.
        let can_open = |at: usize| tokens[at].last > at + 2;
        for at in self.outermost(run.clone()) {
            self.comments(at, place.hang);
            let whole = at..tokens[at].last + 1;
            let too_long = can_open(at) && {
                let next = self.outermost(whole.end..run.end).find(|&next| can_open(next));
                let (end, tail) = next.map_or((run.end, place.tail), |next| (next + 1, 0));
                !self.fits(whole.clone(), self.width(at..end) - self.width(whole.clone()) + tail)
            };
            if too_long || self.holds_comment(whole.clone()) {
                self.open_up(at, place.indent);
            } else {
                self.write_tokens(whole);
            }
        }
    }

    /// Puts what a bracket holds on lines of its own: as many items as fit on each, or one each if there are comments.
    fn open_up(&mut self, open: usize, indent: usize) {
        let (tokens, inner) = (self.tokens, indent + INDENT);
        let close = tokens[open].last;
        let commented = self.holds_comment(open..close + 1);
        self.write_tokens(open..open + 1);
        if !commented && tokens[open + 1].parent == Rule::list && tokens[open + 1].last + 1 == close {
            // `cycle([` and `])` stay together.
            self.open_up(open + 1, indent);
            return self.write_tokens(close..close + 1);
        }
        // A list comprehension has no items for commas to part. It breaks before its `for` and its `if`.
        let starts_clause = |&at: &usize| tokens[at].parent == Rule::family && tokens[at].rule != Rule::comma;
        let clauses: Vec<usize> = self.outermost(open + 1..close).filter(starts_clause).collect();
        let is_comprehension = !clauses.is_empty();
        let comma = if tokens[open].parent == Rule::group || is_comprehension { "" } else { "," };
        let place = Place { indent: inner, hang: inner + INDENT, tail: comma.len(), enclosed: true };
        let commas = self.outermost(open + 1..close).filter(|&at| tokens[at].rule == Rule::comma);
        let ends = if is_comprehension { clauses } else { commas.collect() };
        let (mut start, mut line_is_full) = (open + 1, true);
        for end in ends.into_iter().chain((close > open + 1).then_some(close)) {
            if line_is_full || commented || !self.fits(start..end, place.tail) {
                self.comments(start, inner);
                self.new_line(inner);
            }
            let first_line = self.line_number();
            self.run(start..end, place);
            self.write(comma);
            start = if is_comprehension { end } else { end + 1 };
            line_is_full = self.line_number() > first_line;
        }
        self.comments(close, inner);
        self.new_line(indent);
        self.write_tokens(close..close + 1);
    }
}
