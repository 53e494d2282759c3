//! The words that could stand at the cursor.

use std::collections::HashSet;

use trafspec_grammar::tree::{Block, BlockKind, Expr, ExprKind, ItemKind, Step};
use trafspec_wire::Protocol;

use super::fitting::Fitting;
use super::index::Meaning;
use super::place::{Place, Target};
use super::signature::Signature;
use super::typing::{PLACEHOLDER, Typing};
use crate::Input;
use crate::eval::Compiler;
use crate::scope::{DeclarationKind, Scope};
use crate::value::{EXCHANGES, Given, Origin, Owner, Selection, Value, words};
use crate::vocabulary::{LISTEN_SELECTORS, SELECTORS, attributes_of, procedure_parameters};

const DECLARATIONS: [&str; 13] = [
    "port", "stream", "flow", "replay", "listen", "dut", "header", "test", "let", "param", "import", "include",
    "expect",
];
#[rustfmt::skip]
const STATEMENTS: [&str; 19] = [
    "send", "expect", "trial", "measure", "settle", "watch", "do", "wait", "finally", "let", "stream", "flow", "replay", "listen",
    "dut", "allow", "link", "tag", "search",
];
const CLAUSES: [&str; 15] =
    ["for", "after", "at", "every", "within", "in", "like", "if", "then", "else", "and", "or", "not", "down", "up"];
/// What follows these is a name that no declaration gives.
const NAMING: [&str; 16] = [
    "port",
    "stream",
    "flow",
    "replay",
    "listen",
    "dut",
    "header",
    "test",
    "let",
    "param",
    "trial",
    "measure",
    "search",
    "watch",
    "do",
    "finally do",
];

/// Whether a declaration at the top level may start with this word.
pub(super) fn declares(word: &str) -> bool {
    DECLARATIONS.contains(&word)
}

pub(super) fn is_keyword(word: &str) -> bool {
    declares(word) || STATEMENTS.contains(&word) || CLAUSES.contains(&word)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CompletionKind {
    Keyword,
    Header,
    Function,
    /// An attribute, a field or a parameter: `=` comes next.
    Label,
    /// A result or an attribute, after a dot.
    Member,
    Declared,
    Constant,
}

pub struct Completion {
    pub word: String,
    pub kind: CompletionKind,
    pub detail: Option<String>,
}

/// Every word that fits the place, the likeliest first. The editor narrows them to what has been typed.
pub fn complete(input: &Input, offset: usize) -> Vec<Completion> {
    let Some(typing) = Typing::at(input.text, offset) else { return Vec::new() };
    if typing.is_quoted() || typing.is_number() || typing.is_new_name(&NAMING) {
        return Vec::new();
    }
    let text = typing.mended();
    let mut found = super::at_offset(&Input { text: &text, ..*input }, typing.word.start, |compiler, place| {
        compiler.declare_top_level();
        let scope = compiler.enter(place);
        let mut offer = Offer { compiler, scope, found: Vec::new() };
        offer.for_place(&typing, place);
        offer.found
    });
    let mut seen = HashSet::new();
    found.retain(|completion| seen.insert((completion.word.clone(), completion.kind)));
    found
}

struct Offer<'c, 'a> {
    compiler: &'c mut Compiler<'a>,
    scope: Scope<'a>,
    found: Vec<Completion>,
}

impl<'a> Offer<'_, 'a> {
    fn add(&mut self, kind: CompletionKind, words: impl IntoIterator<Item = impl Into<String>>) {
        self.found.extend(words.into_iter().map(|word| Completion { word: word.into(), kind, detail: None }));
    }

    fn for_place(&mut self, typing: &Typing, place: &Place<'a>) {
        let fitting = typing.slot().and_then(|slot| Fitting::of(slot, place.block.map(|block| block.kind)));
        match (place.target, place.block) {
            (Some((Target::Member(base, steps), _)), _) => self.members(base, steps),
            _ if typing.follows_dot() => {}
            _ if typing.starts_attribute() && place.include.is_some() => self.params_of_include(place),
            _ if typing.is_in_tags() => self.tags(),
            (_, Some(block)) if typing.starts_attribute() => self.attributes(block),
            _ if typing.starts_statement() && place.test.is_some() => self.add(CompletionKind::Keyword, STATEMENTS),
            _ if typing.starts_statement() => self.add(CompletionKind::Keyword, DECLARATIONS),
            _ if typing.starts_procedure() => self.functions(procedure_parameters().map(|(name, _)| name)),
            _ if fitting.is_some() => fitting.iter().for_each(|fitting| self.fitting(fitting, place)),
            (_, block) => {
                let signature = typing.starts_argument_of().and_then(|name| self.compiler.signature(name, &self.scope));
                self.add(CompletionKind::Label, signature.iter().flat_map(Signature::parameters));
                if block.is_some_and(|block| block.kind == BlockKind::Header) {
                    self.add(CompletionKind::Function, ["bits"]);
                }
                // A header takes its fields only by name.
                if !matches!(signature, Some(Signature::Header(_))) {
                    self.values(place);
                }
            }
        }
    }

    fn attributes(&mut self, block: &Block) {
        // The word at the cursor has been replaced by one that is no attribute's.
        let is_unset = |name: &&str| block.attributes.iter().all(|attribute| attribute.name.text != *name);
        self.add(CompletionKind::Label, attributes_of(block.kind).iter().copied().filter(is_unset));
    }

    /// The params of the included file and of what it imports, but for those that the block already sets.
    fn params_of_include(&mut self, place: &Place<'a>) {
        let files = self.compiler.files;
        let Some((item, include)) = place.include else { return };
        let Some(used) = files.uses.iter().find(|it| (it.file, it.item) == (0, item)) else { return };
        let is_reached = files.reached_from(used.target, |_| true);
        for (file, item) in files.items() {
            if let ItemKind::Param(param) = &item.kind
                && is_reached[file as usize]
                && include.defaults.iter().all(|default| default.name.text != param.name.text)
            {
                let default = trafspec_grammar::on_one_line(files.text(Scope::of_file(file).span(param.value.span)));
                let (word, kind) = (param.name.text.clone(), CompletionKind::Label);
                self.found.push(Completion { word, kind, detail: Some(default) });
            }
        }
    }

    /// The tags that other tests have.
    fn tags(&mut self) {
        let files = self.compiler.files;
        let tags = super::index::occurrences(files).into_iter().filter(|name| name.meaning == Meaning::Tag);
        self.add(CompletionKind::Constant, tags.map(|tag| files.text(tag.span)).filter(|&tag| tag != PLACEHOLDER));
    }

    fn fitting(&mut self, fitting: &Fitting, place: &Place<'a>) {
        self.declared(|form| matches!(form, DeclarationKind::Block(block) if fitting.blocks.contains(&block.kind)));
        self.add(CompletionKind::Constant, fitting.words.iter().copied());
        self.add(CompletionKind::Declared, place.variable_names().map(|name| &name.text));
        let variables = place.test.and_then(|test| test.family.as_ref()).into_iter().flat_map(|it| &it.binders);
        self.add(CompletionKind::Declared, variables.map(|binder| &binder.name.text));
        let first_let = self.found.len();
        self.declared(|form| matches!(form, DeclarationKind::Let(_) | DeclarationKind::Param(_)));
        for completion in self.found.split_off(first_let) {
            if fitting.takes_any_let || self.holds_blocks(&completion.word, &fitting.blocks) {
                self.found.push(completion);
            }
        }
        self.functions(fitting.functions.iter().copied());
    }

    /// Whether a name stands for a block of one of these kinds, or for a list that starts with one.
    fn holds_blocks(&mut self, name: &str, kinds: &[BlockKind]) -> bool {
        let Some(value) = self.compiler.value_of(name, &self.scope) else { return false };
        let mut first = &value;
        while let Some([item, ..]) = first.items() {
            first = item;
        }
        matches!(first, Value::Member(member) if kinds.contains(&member.kind))
    }

    fn values(&mut self, place: &Place<'a>) {
        self.add(CompletionKind::Declared, place.variable_names().map(|name| &name.text));
        self.declared(|_| true);
        let own = &self.compiler.tables[self.scope.table];
        let results = sorted(own.trials.keys().chain(&own.probes));
        self.add(CompletionKind::Declared, results);
        let tables = [self.scope.table, 0].map(|table| &self.compiler.tables[table]);
        let functions = sorted(tables.iter().flat_map(|table| table.functions.keys()));
        self.functions(functions.into_iter().chain(Protocol::ALL.map(Protocol::name)));
        self.functions(self.compiler.builtins().map(|(name, _)| *name));
        let constants = words().chain(["imix", "true", "false", "all"]).chain(EXCHANGES.map(|(name, _)| name));
        self.add(CompletionKind::Constant, constants);
        self.add(CompletionKind::Keyword, CLAUSES);
    }

    fn functions<'n>(&mut self, names: impl Iterator<Item = &'n str>) {
        for name in names {
            let Some(signature) = self.compiler.signature(name, &self.scope) else { continue };
            let kind =
                if let Signature::Header(_) = signature { CompletionKind::Header } else { CompletionKind::Function };
            self.found.push(Completion { word: name.to_owned(), kind, detail: Some(signature.show(name)) });
        }
    }

    fn declared(&mut self, wanted: impl Fn(DeclarationKind) -> bool) {
        for table in [self.scope.table, 0] {
            let values = &self.compiler.tables[table].values;
            for name in sorted(values.keys()) {
                let form = self.compiler.declarations[values[name].0].form;
                let detail = match form {
                    DeclarationKind::Block(block) => Some(block.kind.keyword()),
                    DeclarationKind::Param(_) => Some("param"),
                    DeclarationKind::Let(_) => Some("let"),
                    DeclarationKind::Function(_) | DeclarationKind::Search(_) | DeclarationKind::Given => None,
                };
                let (word, detail) = (name.to_owned(), detail.map(str::to_owned));
                self.found.extend(wanted(form).then_some(Completion { word, kind: CompletionKind::Declared, detail }));
            }
        }
    }

    fn members(&mut self, base: &'a Expr, steps: &'a [Step]) {
        let mut owners = Vec::from_iter(self.compiler.before_last(base, steps, &self.scope).map(|given| given.value));
        // A header's name before a dot starts a field, as in `.each(ipv4.dst)`.
        if owners.is_empty()
            && let (ExprKind::Name(name), [_] | [Step::Index(..), _]) = (&base.kind, steps)
            && let Some(protocol) = Protocol::from_name(name)
        {
            self.add(CompletionKind::Member, protocol.all_fields().map(|field| field.name));
        }
        // Trials and probes may share their names with other things, and only the next word tells which is meant.
        if let (ExprKind::Name(name), [_]) = (&base.kind, steps) {
            let table = &self.compiler.tables[self.scope.table];
            owners.extend(table.trials.contains_key(&**name).then(|| Selection::trial(name)));
            owners.extend(table.probes.contains(&**name).then(|| Selection::probe(name)));
        }
        for value in owners {
            let kind = if let Value::Member(member) = &value { Some(member.kind) } else { None };
            if kind != Some(BlockKind::Dut)
                && let Ok(selection) = Selection::belonging_to(&Given { value, span: self.scope.span(base.span) })
            {
                self.results(&selection);
            }
            self.add(CompletionKind::Member, kind.into_iter().flat_map(attributes_of).copied());
        }
    }

    fn results(&mut self, selection: &Selection) {
        if selection.origin.lacks_step() {
            return;
        }
        let is_trial = selection.owner.is_none() && matches!(selection.origin, Origin::Trial(_));
        if !is_trial {
            self.add(
                CompletionKind::Member,
                selection.next_words().into_iter().filter(|word| !SELECTORS.contains(word)),
            );
        }
        match &selection.owner {
            None => {
                self.declared(|form| matches!(form, DeclarationKind::Block(block) if block.kind != BlockKind::Dut));
                self.add(CompletionKind::Constant, ["all"]);
                self.add(CompletionKind::Function, ["class"]);
                self.add(CompletionKind::Function, ["action", "link"].into_iter().filter(|_| is_trial));
                let probes = sorted(self.compiler.tables[self.scope.table].probes.iter().filter(|_| is_trial));
                self.add(CompletionKind::Declared, probes);
            }
            Some(_) if !selection.takes_selectors() => {}
            Some(owner) => {
                if selection.at.is_none() {
                    self.add(CompletionKind::Function, ["at"]);
                }
                if matches!(owner, Owner::Declared(flow) if flow.member(BlockKind::Flow).is_ok()) {
                    self.add(CompletionKind::Function, ["step"]);
                }
                if selection.is_of_listen() {
                    self.add(CompletionKind::Function, LISTEN_SELECTORS);
                } else if !matches!(selection.origin, Origin::Measure { .. }) {
                    self.add(CompletionKind::Function, SELECTORS);
                }
            }
        }
    }
}

fn sorted<'r, 'a: 'r>(names: impl Iterator<Item = &'r &'a str>) -> Vec<&'a str> {
    let mut names: Vec<_> = names.copied().collect();
    names.sort_unstable();
    names
}
