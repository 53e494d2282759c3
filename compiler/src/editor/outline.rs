//! What one file declares and imports. Its imports are not read.

use std::ops::Range;
use std::path::PathBuf;

use trafspec_grammar::tree::{self, Block, BlockKind, Definition, Include, ItemKind, Name, Statement, StatementKind};
use trafspec_ir::source::Source;

use super::index::SymbolKind;
use crate::Input;
use crate::files::Files;

pub struct Symbol {
    pub name: String,
    pub kind: SymbolKind,
    pub name_range: Range<usize>,
    /// This covers the whole declaration.
    pub range: Range<usize>,
    pub children: Vec<Symbol>,
}

impl SymbolKind {
    /// What messages call it, which is its keyword if it has one.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Block(kind) => kind.keyword(),
            Self::Field => "field",
            Self::Let => "let",
            Self::Param => "param",
            Self::Function => "function",
            Self::Parameter => "parameter",
            Self::Variable => "variable",
            Self::Test => "test",
            Self::Trial => "trial",
            Self::Measure => "measure",
            Self::Search => "search",
            Self::Probe => "probe",
        }
    }
}

pub fn outline(text: &str) -> Vec<Symbol> {
    let (file, _) = trafspec_grammar::parse(text);
    let symbols = file.items.iter().filter_map(|item| match &item.kind {
        ItemKind::Let(definition) => Some(of_let(definition, item.span)),
        ItemKind::Param(definition) => Some(symbol(&definition.name, SymbolKind::Param, item.span, Vec::new())),
        ItemKind::Block(block) => Some(of_block(block, item.span)),
        ItemKind::Test(test) => Some(symbol(&test.name, SymbolKind::Test, item.span, of_statements(&test.statements))),
        _ => None,
    });
    symbols.collect()
}

/// The files that a spec itself imports or includes, each by its real path if it exists.
pub fn imports(input: &Input) -> Vec<PathBuf> {
    let sources = vec![Source::new(input.name, "")];
    let files = Files { sources, real_path: Some(input.real_path), ..Files::default() };
    let (file, _) = trafspec_grammar::parse(input.text);
    let paths = file.items.iter().filter_map(|item| match &item.kind {
        ItemKind::Import { path } | ItemKind::Include(Include { path, .. }) => {
            Some(files.identity(&files.beside(0, &path.text)))
        }
        _ => None,
    });
    paths.collect()
}

fn symbol(name: &Name, kind: SymbolKind, whole: tree::Span, children: Vec<Symbol>) -> Symbol {
    let name_range = name.span.start..name.span.end;
    Symbol { name: name.text.clone(), kind, name_range, range: whole.start..whole.end.max(name.span.end), children }
}

fn of_let(definition: &Definition, whole: tree::Span) -> Symbol {
    let kind = if definition.parameters.is_some() { SymbolKind::Function } else { SymbolKind::Let };
    symbol(&definition.name, kind, whole, Vec::new())
}

fn of_block(block: &Block, whole: tree::Span) -> Symbol {
    let fields = if block.kind == BlockKind::Header { &block.attributes[..] } else { &[] };
    let fields =
        fields.iter().map(|it| symbol(&it.name, SymbolKind::Field, it.name.span.to(it.value.span), Vec::new()));
    symbol(&block.name, SymbolKind::Block(block.kind), whole, fields.collect())
}

fn of_statements(statements: &[Statement]) -> Vec<Symbol> {
    let symbols = statements.iter().filter_map(|Statement { kind, span }| match kind {
        StatementKind::Let(definition) => Some(of_let(definition, *span)),
        StatementKind::Block(block) => Some(of_block(block, *span)),
        StatementKind::Trial { name, statements } => {
            Some(symbol(name, SymbolKind::Trial, *span, of_statements(statements)))
        }
        StatementKind::Search(search) => {
            Some(symbol(&search.name, SymbolKind::Search, *span, of_statements(&search.statements)))
        }
        StatementKind::Measure { name, .. } => Some(symbol(name, SymbolKind::Measure, *span, Vec::new())),
        _ => None,
    });
    symbols.collect()
}
