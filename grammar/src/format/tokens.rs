//! A spec as a row of tokens, each with the comments before it, and the entries that group them.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use pest::iterators::Pairs;

use crate::tree::Span;
use crate::{Pair, Rule, span_of};

/// A spec may have four million of these, so a token borrows its text and is kept small.
pub(super) struct Token<'a> {
    pub rule: Rule,
    /// The rule that holds it.
    pub parent: Rule,
    pub text: Cow<'a, str>,
    span: Span,
    /// A space parts it from the token before, when they share a line.
    pub spaced: bool,
    /// For an opening bracket, the index of the closing one. For any other token, its own.
    pub last: usize,
    pub comments: Box<[Comment<'a>]>,
    /// A blank line stands between it and the token or comment before.
    pub after_blank: bool,
}

pub(super) struct Comment<'a> {
    pub text: &'a str,
    pub own_line: bool,
    pub after_blank: bool,
}

/// A declaration, statement or attribute.
pub(super) struct Entry {
    pub rule: Rule,
    /// Its tokens, up to any `{`.
    pub head: Range<usize>,
    pub body: Option<Body>,
}

pub(super) struct Body {
    pub entries: Vec<Entry>,
    /// The index of the `}`.
    pub close: usize,
    pub was_one_line: bool,
}

pub(super) struct Document<'a> {
    /// The last is an empty one for the end of the text.
    pub tokens: Vec<Token<'a>>,
    pub entries: Vec<Entry>,
    /// Each node of the parse tree in order, with its depth and the number of tokens before it.
    shape: Vec<(Rule, u16, u32)>,
}

impl<'a> Document<'a> {
    pub fn new(text: &'a str, pairs: Pairs<'a, Rule>, comments: &[Span]) -> Self {
        let document = Self { tokens: Vec::new(), entries: Vec::new(), shape: Vec::new() };
        let mut reader = Reader { text, comments, read_to: 0, document };
        reader.document.entries = pairs.flat_map(|file| reader.children(file, 0)).collect();
        reader.document
    }

    /// A hash of everything but layout.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.shape.hash(&mut hasher);
        for token in &self.tokens {
            token.text.hash(&mut hasher);
            token.comment_texts().for_each(|comment| comment.hash(&mut hasher));
        }
        hasher.finish()
    }

    /// The place in this document where another first differs in anything but layout.
    pub fn first_difference(&self, other: &Document) -> Option<Span> {
        let differ = |(ours, theirs): (&Token, &Token)| {
            ours.text != theirs.text || !ours.comment_texts().eq(theirs.comment_texts())
        };
        let token = self.tokens.iter().zip(&other.tokens).position(differ);
        let node = self.shape.iter().zip(&other.shape).find(|(ours, theirs)| ours != theirs).map(|(ours, _)| ours.2);
        Some(self.tokens[token.or(node.map(|at| at as usize))?].span)
    }
}

impl Token<'_> {
    fn comment_texts(&self) -> impl Iterator<Item = &str> {
        self.comments.iter().map(|comment| comment.text)
    }
}

struct Reader<'a, 'c> {
    text: &'a str,
    /// Those that no token has yet.
    comments: &'c [Span],
    read_to: usize,
    document: Document<'a>,
}

impl<'a> Reader<'a, '_> {
    /// Adds the tokens within a pair, and returns the entries among them.
    fn children(&mut self, pair: Pair<'a>, depth: u16) -> Vec<Entry> {
        let (parent, first) = (pair.as_rule(), self.document.tokens.len());
        let mut entries = Vec::new();
        let mut operators = Vec::new();
        for child in pair.into_inner() {
            let (rule, start) = (child.as_rule(), self.document.tokens.len());
            match rule {
                Rule::breaks | Rule::end => continue,
                Rule::comma => {}
                Rule::close_paren | Rule::close_bracket => {
                    self.document.tokens.pop_if(|token| token.rule == Rule::comma);
                    self.document.tokens[first].last = self.document.tokens.len();
                }
                _ => self.document.shape.push((rule, depth, start as u32)),
            }
            if rule == Rule::operator {
                operators.push(start);
            }
            if rule == Rule::number || child.clone().into_inner().next().is_none() {
                self.token(&child, parent);
                continue;
            }
            let inner = self.children(child, depth + 1);
            match (parent, rule) {
                (_, Rule::item | Rule::statement) => entries.extend(inner),
                (Rule::item | Rule::statement, _) | (_, Rule::trial | Rule::search | Rule::attribute) => {
                    entries.push(self.entry(rule, start, inner));
                }
                _ => {}
            }
        }
        self.close_up_ranges(&operators);
        entries
    }

    fn entry(&self, rule: Rule, start: usize, entries: Vec<Entry>) -> Entry {
        let tokens = &self.document.tokens;
        let Some(open) = (start..tokens.len()).find(|&at| tokens[at].rule == Rule::open_brace) else {
            return Entry { rule, head: start..tokens.len(), body: None };
        };
        let close = tokens.len() - 1;
        let was_one_line = line_breaks(&self.text[tokens[open].span.start..tokens[close].span.end]) == 0;
        Entry { rule, head: start..open, body: Some(Body { entries, close, was_one_line }) }
    }

    /// `1..n` has no spaces, but `1 .. n + 1` does, because the sum binds first.
    fn close_up_ranges(&mut self, operators: &[usize]) {
        let tokens = &mut self.document.tokens;
        for (nth, &at) in operators.iter().enumerate() {
            let mut near = operators.iter().skip(nth.saturating_sub(1)).take(if nth == 0 { 2 } else { 3 });
            if tokens[at].text == ".." && !near.any(|&it| matches!(&*tokens[it].text, "+" | "-" | "*" | "/")) {
                tokens[at].spaced = false;
                tokens[at + 1].spaced = false;
            }
        }
    }

    fn token(&mut self, pair: &Pair<'a>, parent: Rule) {
        let (rule, mut span) = (pair.as_rule(), span_of(pair));
        if rule == Rule::open_brace {
            span.start = span.end - 1;
        }
        let mut text = Cow::Borrowed(&self.text[span.start..span.end]);
        if rule == Rule::number && text.contains([' ', '\t', '\u{a0}', '\u{202f}', '\u{feff}']) {
            let parts: Vec<&str> = pair.clone().into_inner().map(|part| part.as_str()).collect();
            text = parts.join(" ").into();
        }
        let before = self.document.tokens.last().map(|token| token.rule);
        let spaced = !matches!(before, Some(Rule::open_paren | Rule::open_bracket | Rule::dot | Rule::minus))
            && match rule {
                Rule::comma | Rule::dot | Rule::close_paren | Rule::close_bracket => false,
                Rule::open_paren | Rule::open_bracket => matches!(parent, Rule::group | Rule::list),
                _ => true,
            };
        // A comma goes with its item, ahead of any comment between them.
        let (mut comments, mut after_blank) = (Vec::new(), false);
        if rule != Rule::comma {
            while let Some((&comment, rest)) = self.comments.split_first().filter(|(it, _)| it.start < span.start) {
                let (text, breaks) = (self.text[comment.start..comment.end].trim_end(), self.advance(comment));
                comments.push(Comment { text, own_line: breaks > 0 || before.is_none(), after_blank: breaks > 1 });
                self.comments = rest;
            }
            after_blank = self.advance(span) > 1;
        }
        let last = self.document.tokens.len();
        self.document.tokens.push(Token {
            rule,
            parent,
            text,
            span,
            spaced,
            last,
            comments: comments.into(),
            after_blank,
        });
    }

    /// Moves past a token or comment, and counts the line breaks before it.
    fn advance(&mut self, span: Span) -> usize {
        line_breaks(&self.text[std::mem::replace(&mut self.read_to, span.end)..span.start])
    }
}

fn line_breaks(text: &str) -> usize {
    text.matches(['\n', '\r']).count() - text.matches("\r\n").count()
}
