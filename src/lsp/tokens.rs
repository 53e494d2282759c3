//! Semantic tokens, which give a spec its colours in an editor that has no grammar for it.

use gen_lsp_types::{Position, SemanticToken, SemanticTokens, SemanticTokensLegend};
use ropey::Rope;
use trafspec_compiler::Input;
use trafspec_compiler::editor::{self, Colour, Meaning, SymbolKind};
use trafspec_grammar::tree::BlockKind;

use super::positions;

/// These are all among the protocol's standard types, so every theme has a colour for them.
const TYPES: [&str; 14] = [
    "comment",
    "string",
    "number",
    "keyword",
    "function",
    "struct",
    "class",
    "interface",
    "namespace",
    "variable",
    "parameter",
    "property",
    "enumMember",
    "event",
];
const MODIFIERS: [&str; 2] = ["declaration", "defaultLibrary"];
const DECLARATION: u32 = 1;
const BUILT_IN: u32 = 2;

pub fn legend() -> SemanticTokensLegend {
    SemanticTokensLegend {
        token_types: TYPES.map(str::to_owned).into(),
        token_modifiers: MODIFIERS.map(str::to_owned).into(),
    }
}

fn type_and_modifiers(colour: Colour) -> (&'static str, u32) {
    let name = match colour {
        Colour::Comment => return ("comment", 0),
        Colour::Text => return ("string", 0),
        Colour::Number => return ("number", 0),
        Colour::Keyword => return ("keyword", 0),
        Colour::Name(name) => name,
    };
    let kind = match name.meaning {
        Meaning::StandardHeader => return ("struct", BUILT_IN),
        Meaning::BuiltinFunction => return ("function", BUILT_IN),
        Meaning::Constant => return ("enumMember", BUILT_IN),
        Meaning::Property => return ("property", 0),
        Meaning::Action | Meaning::Tag => return ("event", 0),
        Meaning::Literal => return ("number", 0),
        Meaning::Unknown => return ("variable", 0),
        Meaning::Declared(kind, _) => kind,
    };
    let token_type = match kind {
        SymbolKind::Block(BlockKind::Port) => "interface",
        SymbolKind::Block(BlockKind::Header) => "struct",
        SymbolKind::Block(_) => "class",
        SymbolKind::Field => "property",
        SymbolKind::Let | SymbolKind::Param => "variable",
        SymbolKind::Function => "function",
        SymbolKind::Parameter | SymbolKind::Variable | SymbolKind::Search => "parameter",
        SymbolKind::Test | SymbolKind::Trial | SymbolKind::Measure => "namespace",
        SymbolKind::Probe => "event",
    };
    (token_type, if name.is_declaration() { DECLARATION } else { 0 })
}

pub fn of_spec(input: &Input) -> SemanticTokens {
    let text = Rope::from(input.text);
    let mut previous = Position { line: 0, character: 0 };
    let data = editor::colours(input).into_iter().map(|(bytes, colour)| {
        let length = input.text[bytes.clone()].encode_utf16().count() as u32;
        let start = positions::position(&text, bytes.start);
        let last = std::mem::replace(&mut previous, start);
        let (token_type, token_modifiers_bitset) = type_and_modifiers(colour);
        SemanticToken {
            delta_line: start.line - last.line,
            delta_start: start.character - if start.line == last.line { last.character } else { 0 },
            length,
            token_type: TYPES.iter().position(|known| *known == token_type).unwrap_or_default() as u32,
            token_modifiers_bitset,
        }
    });
    SemanticTokens { result_id: None, data: data.collect() }
}
