//! Between places in a text and the protocol's positions, which count lines and UTF-16 code units from 0.
//! A line ends in LF, CRLF or CR.

use gen_lsp_types::{Position, Range};
use ropey::Rope;

/// The index of the character at a position. A position past the end of its line, or of the text, means that end.
pub fn char_index(text: &Rope, position: Position) -> usize {
    let Some(line) = text.get_line(position.line as usize) else { return text.len_chars() };
    let backwards = line.chars_at(line.len_chars()).reversed();
    let line_ending = backwards.take_while(|letter| matches!(letter, '\n' | '\r')).count();
    let units = (position.character as usize).min(line.len_utf16_cu() - line_ending);
    text.line_to_char(position.line as usize) + line.utf16_cu_to_char(units)
}

pub fn byte_index(text: &Rope, position: Position) -> usize {
    text.char_to_byte(char_index(text, position))
}

pub fn range(text: &Rope, bytes: std::ops::Range<usize>) -> Range {
    Range { start: position(text, bytes.start), end: position(text, bytes.end) }
}

pub fn position(text: &Rope, byte: usize) -> Position {
    let index = text.byte_to_char(byte.min(text.len_bytes()));
    let line = text.char_to_line(index);
    let units = text.char_to_utf16_cu(index) - text.char_to_utf16_cu(text.line_to_char(line));
    Position { line: line as u32, character: units as u32 }
}
