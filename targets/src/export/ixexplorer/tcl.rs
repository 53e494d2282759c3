//! Tcl's lists and dictionaries, written so that a reader can follow them.

use std::fmt::Display;

pub(super) use crate::export::tester::tcl_text as text;

const LINE_WIDTH: usize = 108;

/// Each item must already be one Tcl word.
pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let words: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    format!("{{{}}}", words.join(" "))
}

/// The same list, on indented lines if it is long.
pub(super) fn wrapped(items: impl IntoIterator<Item = String>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < LINE_WIDTH && !item.contains('\n') => *line += &format!(" {item}"),
            _ => lines.push(item),
        }
    }
    if lines.len() <= 1 && lines.iter().all(|line| line.len() < LINE_WIDTH * 3 / 4) {
        return list(lines);
    }
    // Quoted text has its line breaks escaped, so this changes no value.
    format!("{{\n    {}\n}}", lines.join("\n").replace('\n', "\n    "))
}

#[derive(Default)]
pub(super) struct Dictionary(Vec<String>);

impl Dictionary {
    /// The value must already be one Tcl word, so a user's text goes through [`text`] first.
    pub fn put(&mut self, key: &str, value: impl Display) {
        self.0.push(format!("{key} {value}"));
    }

    pub fn with(mut self, key: &str, value: impl Display) -> Self {
        self.put(key, value);
        self
    }

    /// Tcl's arithmetic takes 0 and 1, but not `false` and `true`.
    pub fn with_flag(self, key: &str, value: bool) -> Self {
        self.with(key, u8::from(value))
    }

    pub fn word(self) -> String {
        wrapped(self.0)
    }
}
