//! Between byte offsets and the protocol's positions, which count lines and UTF-16 code units from 0.

use std::ops::Range;

use serde_json::{Value, json};

use super::transport::Refusal;

pub struct Lines<'a> {
    text: &'a str,
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    /// A line ends in LF, CRLF or CR.
    pub fn new(text: &'a str) -> Self {
        let ends = text.match_indices(['\n', '\r']).filter(|&(at, _)| !text[at..].starts_with("\r\n"));
        Self { text, starts: std::iter::once(0).chain(ends.map(|(at, _)| at + 1)).collect() }
    }

    /// A position past the end of its line, or of the text, means that end.
    pub fn offset(&self, position: &Value) -> Result<usize, Refusal> {
        let (Some(line), Some(character)) = (position["line"].as_u64(), position["character"].as_u64()) else {
            return Err(Refusal::of_params("a position needs a `line` and a `character`, each 0 or more"));
        };
        let Some(&start) = usize::try_from(line).ok().and_then(|line| self.starts.get(line)) else {
            return Ok(self.text.len());
        };
        let mut units = 0;
        let found = self.text[start..].char_indices().find(|&(_, c)| {
            units += c.len_utf16() as u64;
            units > character || c == '\n' || c == '\r'
        });
        Ok(found.map_or(self.text.len(), |(at, _)| start + at))
    }

    pub fn range(&self, range: Range<usize>) -> Value {
        json!({ "start": self.position(range.start), "end": self.position(range.end) })
    }

    fn position(&self, offset: usize) -> Value {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.starts.partition_point(|&start| start <= offset) - 1;
        json!({ "line": line, "character": self.text[self.starts[line]..offset].encode_utf16().count() })
    }
}
