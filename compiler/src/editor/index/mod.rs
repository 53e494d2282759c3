//! Every name in a spec and its imports, with the declaration that it means.
//!
//! Nothing is evaluated, so a name counts in a branch that is not taken and in a function that is never called.

mod expressions;
mod statements;

use std::collections::HashMap;

use trafspec_grammar::tree::{self, Block, BlockKind, ItemKind, Name};
use trafspec_ir::source::{Source, Span};

use crate::Input;
use crate::builtins::BUILTINS;
use crate::eval::Compiler;
use crate::failure::Report;
use crate::files::Files;
use crate::scope::{DeclarationId, DeclarationKind, Scope};
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Block(BlockKind),
    /// A field of the user's own header.
    Field,
    Let,
    Param,
    Function,
    /// A parameter of a function.
    Parameter,
    /// A variable of a `for`.
    Variable,
    Test,
    Trial,
    Measure,
    Search,
    Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The span is that of the name in its declaration.
    Declared(SymbolKind, Span),
    StandardHeader,
    /// A built-in function, a procedure or a selector.
    BuiltinFunction,
    /// A built-in value, such as `ef`.
    Constant,
    /// An attribute, a result, or a parameter of something built in.
    Property,
    /// A name that the lab file binds to a command.
    Action,
    Tag,
    /// A number, a quantity or an address.
    Literal,
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct Occurrence {
    pub span: Span,
    pub meaning: Meaning,
}

pub struct Index {
    pub sources: Vec<Source>,
    /// These are in the order of files, and of the text within each.
    pub occurrences: Vec<Occurrence>,
    /// A file has a syntax error here, or an import fails, so some names may have been missed.
    pub flaws: Vec<Span>,
}

pub fn index(input: &Input) -> Index {
    let mut report = Report::default();
    let files = Files::load(input, &mut report);
    let occurrences = occurrences(&files);
    let problems = report.into_problems();
    let flaws = problems.iter().filter(|it| it.is_error()).filter_map(|it| Some(it.labels.first()?.0)).collect();
    Index { sources: files.sources, occurrences, flaws }
}

pub(super) fn occurrences(files: &Files) -> Vec<Occurrence> {
    let mut compiler = Compiler::new(files, BUILTINS, Report::default());
    compiler.declare_top_level();
    let mut walker = Walker { compiler, given: HashMap::new(), probes: HashMap::new(), found: Vec::new() };
    for (file, item) in files.items() {
        walker.item(item, &Context { scope: Scope::of_file(file), variables: Vec::new() });
    }
    for (file, tree) in files.trees.iter().enumerate() {
        for item in &tree.items {
            if let ItemKind::Include(include) = &item.kind {
                walker.include(include, &Context { scope: Scope::of_file(file as u32), variables: Vec::new() });
            }
        }
    }
    walker.found.sort_by_key(|occurrence| occurrence.span);
    walker.found.dedup_by_key(|occurrence| occurrence.span);
    walker.found
}

/// The name at an offset of the first file. A cursor just after a name is still on it.
pub fn name_at(occurrences: &[Occurrence], offset: usize) -> Option<&Occurrence> {
    let started = occurrences.partition_point(|it| it.span.file == 0 && it.span.start as usize <= offset);
    let last = occurrences[..started].last()?;
    (offset <= last.span.end as usize && last.meaning != Meaning::Literal).then_some(last)
}

impl Occurrence {
    pub fn declaration(&self) -> Option<Span> {
        if let Meaning::Declared(_, span) = self.meaning { Some(span) } else { None }
    }

    pub fn is_declaration(&self) -> bool {
        self.declaration() == Some(self.span)
    }
}

/// The compiler's own tables say what a name means, so the two cannot disagree.
struct Walker<'a> {
    compiler: Compiler<'a>,
    /// The compiler keeps no kind for these declarations, which are found by the span of their name.
    given: HashMap<Span, SymbolKind>,
    /// This has the first `watch` of each probe in the current test.
    probes: HashMap<&'a str, Span>,
    found: Vec<Occurrence>,
}

#[derive(Clone)]
struct Context<'a> {
    scope: Scope<'a>,
    /// These are the scope's locals with their meanings, innermost last.
    variables: Vec<(&'a str, Meaning)>,
}

impl<'a> Walker<'a> {
    fn note(&mut self, span: tree::Span, meaning: Meaning, context: &Context) {
        if span.end > span.start {
            self.found.push(Occurrence { span: context.scope.span(span), meaning });
        }
    }

    fn declaration(&mut self, name: &Name, kind: SymbolKind, context: &Context) -> Meaning {
        let meaning = Meaning::Declared(kind, context.scope.span(name.span));
        self.note(name.span, meaning, context);
        meaning
    }

    fn bind(&mut self, name: &'a Name, kind: SymbolKind, context: &mut Context<'a>) {
        let meaning = self.declaration(name, kind, context);
        context.variables.push((&name.text, meaning));
        // Only the name of a local is ever asked for.
        context.scope.bind(name, Value::Bool(false));
    }

    fn meaning_of(&self, id: DeclarationId) -> Meaning {
        let declaration = &self.compiler.declarations[id.0];
        let span = declaration.scope.span(declaration.name.span);
        let kind = match declaration.form {
            DeclarationKind::Let(_) => SymbolKind::Let,
            DeclarationKind::Param(_) => SymbolKind::Param,
            DeclarationKind::Function(_) => SymbolKind::Function,
            DeclarationKind::Block(block) => SymbolKind::Block(block.kind),
            DeclarationKind::Search(_) => SymbolKind::Search,
            DeclarationKind::Given => self.given.get(&span).copied().unwrap_or(SymbolKind::Let),
        };
        Meaning::Declared(kind, span)
    }

    /// A variable or a declared value.
    fn value(&self, name: &str, context: &Context) -> Option<Meaning> {
        let variable = context.variables.iter().rev().find(|(known, _)| *known == name);
        let declared = || self.compiler.find_value(name, &context.scope).map(|id| self.meaning_of(id));
        variable.map(|&(_, meaning)| meaning).or_else(declared)
    }

    /// The declaration of the user's own header of this name.
    fn header(&self, name: &str, scope: &Scope) -> Option<(&'a Block, Scope<'a>)> {
        let declaration = &self.compiler.declarations[self.compiler.find_function(name, scope)?.0];
        let DeclarationKind::Block(block) = declaration.form else { return None };
        Some((block, declaration.scope.clone()))
    }

    /// A header that is `like` another and sets one of its fields again has the same field.
    fn field(&self, header: &str, field: &str, scope: &Scope) -> Meaning {
        let mut meaning = Meaning::Property;
        let mut next = self.header(header, scope);
        for _ in 0..trafspec_grammar::MAX_NESTING {
            let Some((block, scope)) = next else { break };
            if let Some(attribute) = block.attributes.iter().find(|attribute| attribute.name.text == field) {
                meaning = Meaning::Declared(SymbolKind::Field, scope.span(attribute.name.span));
            }
            next = match block.like.as_ref().map(|like| &like.kind) {
                Some(tree::ExprKind::Name(base)) => self.header(base, &scope),
                _ => None,
            };
        }
        meaning
    }
}
