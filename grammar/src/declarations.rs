//! Builds declarations and statements.

use pest::Parser;

use crate::scan::is_word_char;
use crate::tree::{
    Attribute, Binder, Block, BlockKind, Definition, Expect, Expr, Family, Include, Item, ItemKind, Name, Parameter,
    Search, Send, Span, Statement, StatementKind, Test,
};
use crate::{Builder, Grammar, Pair, Parts, Rule, SyntaxError, errors, span_of};

/// After this many, more errors help nobody, and text that is not a spec is refused quickly.
const MAX_ERRORS: usize = 20;

impl Builder<'_> {
    pub(crate) fn report(&mut self, error: SyntaxError) {
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(error);
        }
    }

    /// Parses broken text again as what it should have been, to learn where and why it is not.
    fn report_broken(&mut self, broken: &Pair, rule: Rule) {
        let start = span_of(broken).start;
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(match Grammar::parse(rule, &self.text[start..]) {
                Err(error) => errors::explain(self.text, start, rule, &error),
                Ok(_) => SyntaxError::new(span_of(broken), "this does not belong here"),
            });
        }
    }

    fn report_unclosed(&mut self, parts: &mut Parts, name: &Name) {
        if parts.take(Rule::unclosed).is_some() {
            let end = parts.take(Rule::open_brace).map_or(name.span.end, |brace| span_of(&brace).end);
            let message = format!("the `{{` of `{}` is never closed", name.text);
            self.report(SyntaxError::new(Span { start: end - 1, end }, message).help("add a `}` after its last line"));
        }
    }

    pub(crate) fn items<'a>(&mut self, pairs: impl Iterator<Item = Pair<'a>>) -> Vec<Item> {
        pairs.filter_map(|pair| self.item(pair)).collect()
    }

    fn item(&mut self, pair: Pair) -> Option<Item> {
        if pair.as_rule() == Rule::broken_item {
            self.report_broken(&pair, Rule::item);
            return Some(Item { kind: ItemKind::Broken(declared_name(&pair)), span: span_of(&pair) });
        }
        let pair = pair.into_inner().next()?;
        let (rule, span) = (pair.as_rule(), tight_span(&pair));
        let mut parts = Parts::of(pair);
        let kind = match rule {
            Rule::definition => ItemKind::Let(self.definition(parts)),
            Rule::param => ItemKind::Param(self.definition(parts)),
            Rule::import => ItemKind::Import { path: path(&mut parts) },
            Rule::include => {
                let path = path(&mut parts);
                self.report_unclosed(&mut parts, &path);
                ItemKind::Include(Include { path, defaults: self.attributes(parts, &mut false) })
            }
            Rule::expect => ItemKind::Expect(self.expect(parts)),
            Rule::block => ItemKind::Block(self.block(parts)?),
            _ => {
                let name = parts.name(Rule::name);
                let family = self.family(&mut parts);
                let mut damaged = false;
                let statements = self.statements(parts, &name, &mut damaged);
                ItemKind::Test(Test { name, family, statements, damaged })
            }
        };
        Some(Item { kind, span })
    }

    fn definition(&mut self, mut parts: Parts) -> Definition {
        let parameters = parts.take(Rule::parameters).map(|list| {
            let each = Parts::of(list).take_all(Rule::parameter).into_iter().map(Parts::of);
            each.map(|mut parts| Parameter {
                name: parts.name(Rule::name),
                default: parts.take(Rule::expression).map(|pair| self.expression(pair)),
            })
            .collect()
        });
        Definition { name: parts.name(Rule::name), parameters, value: self.expression_in(&mut parts) }
    }

    fn expect(&mut self, mut parts: Parts) -> Expect {
        Expect { condition: self.expression_in(&mut parts), family: self.family(&mut parts) }
    }

    fn family(&mut self, parts: &mut Parts) -> Option<Family> {
        let pair = parts.take(Rule::family)?;
        let span = tight_span(&pair);
        let mut parts = Parts::of(pair);
        let binders = (parts.take_all(Rule::binder).into_iter().map(Parts::of))
            .map(|mut parts| Binder { name: parts.name(Rule::name), values: self.expression_in(&mut parts) })
            .collect();
        Some(Family { binders, filter: parts.take(Rule::expression).map(|pair| self.expression(pair)), span })
    }

    /// The expression of a clause such as `after 1s`, which may be given once.
    fn clause(&mut self, parts: &mut Parts, rule: Rule) -> Option<Expr> {
        let first = parts.take(rule)?;
        if let Some(keyword) = parts.take(rule).and_then(|second| second.into_inner().next()) {
            self.report(SyntaxError::new(span_of(&keyword), format!("`{}` is given twice", keyword.as_str())));
        }
        Some(self.expression_in(&mut Parts::of(first)))
    }

    fn block(&mut self, mut parts: Parts) -> Option<Block> {
        let keyword = parts.name(Rule::block_kind).text;
        let mut block = Block {
            kind: BlockKind::ALL.into_iter().find(|kind| kind.keyword() == keyword)?,
            name: parts.name(Rule::name),
            family: self.family(&mut parts),
            like: self.clause(&mut parts, Rule::like),
            attributes: Vec::new(),
            damaged: false,
        };
        self.report_unclosed(&mut parts, &block.name);
        block.attributes = self.attributes(parts, &mut block.damaged);
        Some(block)
    }

    fn attributes(&mut self, parts: Parts, damaged: &mut bool) -> Vec<Attribute> {
        let mut attributes = Vec::new();
        for pair in parts.0 {
            if pair.as_rule() == Rule::attribute {
                let mut parts = Parts::of(pair);
                attributes.push(Attribute { name: parts.name(Rule::word), value: self.expression_in(&mut parts) });
            } else if pair.as_rule() == Rule::broken_part {
                self.report_broken(&pair, Rule::attribute);
                *damaged = true;
            }
        }
        attributes
    }

    fn statements(&mut self, mut parts: Parts, owner: &Name, damaged: &mut bool) -> Vec<Statement> {
        self.report_unclosed(&mut parts, owner);
        let mut statements = Vec::new();
        for pair in parts.0 {
            match pair.as_rule() {
                Rule::trial | Rule::search => statements.extend(self.statement(pair, damaged)),
                Rule::statement => statements.extend(pair.into_inner().next().and_then(|p| self.statement(p, damaged))),
                Rule::broken_part => {
                    let meant = match crate::scan::token_at(pair.as_str()) {
                        "trial" => Rule::trial_head,
                        "search" => Rule::search_head,
                        _ => Rule::statement,
                    };
                    self.report_broken(&pair, meant);
                    *damaged = true;
                }
                _ => {}
            }
        }
        statements
    }

    fn statement(&mut self, pair: Pair, damaged: &mut bool) -> Option<Statement> {
        let (rule, span) = (pair.as_rule(), tight_span(&pair));
        let mut parts = Parts::of(pair);
        let kind = match rule {
            Rule::definition => StatementKind::Let(self.definition(parts)),
            Rule::block => StatementKind::Block(self.block(parts)?),
            Rule::expect => StatementKind::Expect(self.expect(parts)),
            Rule::send => StatementKind::Send(Send {
                traffic: parts.take_all(Rule::expression).into_iter().map(|pair| self.expression(pair)).collect(),
                after: self.clause(&mut parts, Rule::after),
                duration: self.clause(&mut parts, Rule::duration),
                rate: self.clause(&mut parts, Rule::rate),
            }),
            Rule::settle => StatementKind::Settle(self.expression_in(&mut parts)),
            Rule::wait => StatementKind::Wait(self.expression_in(&mut parts)),
            Rule::watch => {
                StatementKind::Watch { probe: parts.name(Rule::name), every: self.clause(&mut parts, Rule::every)? }
            }
            Rule::action => StatementKind::Do {
                action: parts.name(Rule::name),
                after: self.clause(&mut parts, Rule::after),
                every: self.clause(&mut parts, Rule::every),
            },
            Rule::allow => StatementKind::AllowDown { ports: self.expression_in(&mut parts) },
            Rule::link => StatementKind::Link {
                ports: self.expression_in(&mut parts),
                up: parts.take(Rule::kw_up).is_some(),
                after: self.clause(&mut parts, Rule::after)?,
            },
            Rule::search => {
                let mut binder = Parts::of(parts.take(Rule::binder)?);
                let name = binder.name(Rule::name);
                let values = self.expression_in(&mut binder);
                StatementKind::Search(Search { statements: self.statements(parts, &name, damaged), name, values })
            }
            Rule::cleanup => StatementKind::Finally { action: parts.name(Rule::name) },
            Rule::tag => {
                let names = parts.take_all(Rule::name).into_iter();
                StatementKind::Tag(
                    names.map(|name| Name { text: name.as_str().to_owned(), span: span_of(&name) }).collect(),
                )
            }
            Rule::measure => {
                StatementKind::Measure { name: parts.name(Rule::name), procedure: self.expression_in(&mut parts) }
            }
            _ => {
                let name = parts.name(Rule::name);
                StatementKind::Trial { statements: self.statements(parts, &name, damaged), name }
            }
        };
        Some(Statement { kind, span })
    }
}

/// The file name of an `import` or an `include`. Its span takes in the quotes.
fn path(parts: &mut Parts) -> Name {
    let quoted = parts.name(Rule::text);
    Name { text: quoted.text.trim_matches('"').to_owned(), span: quoted.span }
}

/// A pair's span up to the end of its last token.
fn tight_span(pair: &Pair) -> Span {
    let mut last = pair.clone();
    while let Some(inner) = last.clone().into_inner().next_back() {
        last = inner;
    }
    span_of(pair).to(span_of(&last))
}

/// The name in broken text: the second word of `strem voice {`, or the first of `load = 5%`.
fn declared_name(broken: &Pair) -> Option<Name> {
    let head = broken.as_str().split(['=', '{', '(', '\n']).next()?;
    let word = head.split(|c| !is_word_char(c)).filter(|word| !word.is_empty()).take(2).last()?;
    Some(Name { text: word.to_owned(), span: span_of(broken) })
}
