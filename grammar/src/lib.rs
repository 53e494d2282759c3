//! The grammar, syntax tree and formatter of specs.
//!
//! Parsing always gives a tree: what could not be read is left out, and marked so that later stages do not
//! report its absence as another mistake.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]

mod commas;
mod declarations;
mod errors;
mod expressions;
mod format;
mod scan;
mod syntax_error;
pub mod tree;

pub use format::format;
use pest::Parser;
use pest::iterators::Pairs;
pub use scan::{on_one_line, token_at};
pub use syntax_error::SyntaxError;
use tree::{Expr, File};

/// The largest spec file, in bytes.
pub const MAX_SOURCE_BYTES: usize = 4 << 20;
/// The most items between two brackets, and the most operators in a row.
const MAX_ITEMS: usize = 65_536;
/// How deep brackets, conditions and signs may nest.
pub const MAX_NESTING: usize = 64;

mod rules {
    #[derive(pest_derive::Parser)]
    #[grammar = "spec.pest"]
    pub(crate) struct Grammar;
}
use rules::{Grammar, Rule};

type Pair<'a> = pest::iterators::Pair<'a, Rule>;

/// Parses a spec. The errors come in the order of the text.
pub fn parse(text: &str) -> (File, Vec<SyntaxError>) {
    let mut builder = Builder { text, errors: Vec::new() };
    match read(text) {
        Ok((pairs, comments)) => {
            (File { items: builder.items(pairs.flat_map(Pair::into_inner)), comments }, builder.errors)
        }
        Err(error) => (File::default(), vec![error]),
    }
}

/// The parse tree of a file, and its comments.
fn read(text: &str) -> Result<(Pairs<'_, Rule>, Vec<tree::Span>), SyntaxError> {
    let comments = scan::scan(text)?;
    let pairs = Grammar::parse(Rule::file, text).map_err(|error| errors::explain(text, 0, Rule::file, &error))?;
    Ok((pairs, comments))
}

/// Parses text that is one expression and nothing else.
pub fn parse_expression(text: &str) -> Result<Expr, SyntaxError> {
    scan::scan(text)?;
    let pairs =
        Grammar::parse(Rule::calculation, text).map_err(|error| errors::explain(text, 0, Rule::calculation, &error))?;
    let mut builder = Builder { text, errors: Vec::new() };
    let expression = builder.expression_in(&mut Parts(pairs.flat_map(Pair::into_inner).collect()));
    builder.errors.into_iter().next().map_or(Ok(expression), Err)
}

/// Turns pest's pairs into the tree.
struct Builder<'a> {
    text: &'a str,
    errors: Vec<SyntaxError>,
}

/// The children of a pair, taken by rule so that punctuation needs no mention.
struct Parts<'a>(std::collections::VecDeque<Pair<'a>>);

impl<'a> Parts<'a> {
    fn of(pair: Pair<'a>) -> Self {
        Self(pair.into_inner().collect())
    }

    fn take(&mut self, rule: Rule) -> Option<Pair<'a>> {
        let at = self.0.iter().position(|pair| pair.as_rule() == rule)?;
        self.0.remove(at)
    }

    fn take_all(&mut self, rule: Rule) -> Vec<Pair<'a>> {
        let (taken, kept): (Vec<_>, Vec<_>) = self.0.drain(..).partition(|pair| pair.as_rule() == rule);
        self.0 = kept.into();
        taken
    }

    fn name(&mut self, rule: Rule) -> tree::Name {
        self.take(rule).map(|pair| name_of(&pair)).unwrap_or_default()
    }
}

fn name_of(pair: &Pair) -> tree::Name {
    tree::Name { text: pair.as_str().to_owned(), span: span_of(pair) }
}

/// Exact for tokens. A compound rule's span may run on over the space and comment after it.
fn span_of(pair: &Pair) -> tree::Span {
    tree::Span { start: pair.as_span().start(), end: pair.as_span().end() }
}
