//! The outline of a document, and the search for a declaration in the whole workspace.

use gen_lsp_types::{BaseSymbolInformation, DocumentSymbol, Location, SymbolInformation, SymbolKind};
use ropey::Rope;
use trafspec_compiler::editor::{self, Symbol, SymbolKind as Declared};
use trafspec_grammar::tree::BlockKind;

use super::documents::Documents;
use super::positions;
use super::workspace::Workspace;

/// An editor asks again as the query grows, so a longer list would only be slow.
const MOST_FOUND: usize = 2000;

fn kind(declared: Declared) -> SymbolKind {
    match declared {
        Declared::Block(BlockKind::Port) => SymbolKind::Interface,
        Declared::Block(BlockKind::Header) => SymbolKind::Struct,
        Declared::Block(_) => SymbolKind::Object,
        Declared::Field => SymbolKind::Field,
        Declared::Let => SymbolKind::Constant,
        Declared::Param | Declared::Parameter | Declared::Variable | Declared::Probe => SymbolKind::Variable,
        Declared::Function => SymbolKind::Function,
        Declared::Test => SymbolKind::Module,
        Declared::Trial | Declared::Measure | Declared::Search => SymbolKind::Method,
    }
}

pub fn of_document(text: &Rope) -> Vec<DocumentSymbol> {
    nested(editor::outline(&text.to_string()), text)
}

// The protocol's type still has the field `deprecated`, which must be named to build it.
#[allow(deprecated)]
fn nested(symbols: Vec<Symbol>, text: &Rope) -> Vec<DocumentSymbol> {
    let symbols = symbols.into_iter().map(|symbol| DocumentSymbol {
        name: symbol.name,
        detail: Some(symbol.kind.noun().to_owned()),
        kind: kind(symbol.kind),
        tags: None,
        deprecated: None,
        range: positions::range(text, symbol.range),
        selection_range: positions::range(text, symbol.name_range),
        children: Some(nested(symbol.children, text)),
    });
    symbols.collect()
}

/// A name matches if it has the letters of the query in their order, in either case.
#[allow(deprecated)]
pub fn of_workspace(documents: &Documents, workspace: &mut Workspace, query: &str) -> Vec<SymbolInformation> {
    let query = query.to_lowercase();
    let matches = |name: &str| {
        let mut letters = name.chars().flat_map(char::to_lowercase);
        query.chars().all(|wanted| letters.any(|letter| letter == wanted))
    };
    workspace.forget_listing();
    let mut found = Vec::new();
    for spec in workspace.specs(documents) {
        let (Ok(text), Some(uri)) = (documents.load(&spec), documents.uri(&spec)) else { continue };
        let rope = Rope::from(text.as_str());
        let mut waiting: Vec<_> = editor::outline(&text).into_iter().rev().map(|symbol| (symbol, None)).collect();
        while let Some((Symbol { name, kind: declared, name_range, children, .. }, container_name)) = waiting.pop() {
            waiting.extend(children.into_iter().rev().map(|child| (child, Some(name.clone()))));
            if matches(&name) {
                found.push(SymbolInformation {
                    deprecated: None,
                    location: Location { uri: uri.clone(), range: positions::range(&rope, name_range) },
                    base_symbol_information: BaseSymbolInformation {
                        name,
                        kind: kind(declared),
                        tags: None,
                        container_name,
                    },
                });
            }
        }
    }
    // The closest matches are the shortest, and must not be the ones that are cut off.
    found.sort_by_key(|symbol| symbol.base_symbol_information.name.len());
    found.truncate(MOST_FOUND);
    found
}
