//! Lays out declarations, statements and attributes: one to a line, with the `=` of neighbours in one column.

use super::page::Page;
use super::tokens::{Body, Entry};
use super::wrap::Place;
use super::{INDENT, WIDTH};
use crate::Rule;

/// A longer key would push its neighbours' values too far away to read.
const WIDEST_KEY: usize = 40;

/// Entries line up only with others of their kind.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Attribute,
    Definition,
    Measure,
    Port,
}

/// The part of an entry before the `=` or `{` that lines up.
#[derive(Clone, Copy)]
struct Key {
    kind: Kind,
    /// The index of the `=` or `{`.
    end: usize,
    width: usize,
    /// The room that the rest of the entry needs.
    rest: usize,
}

impl Page<'_> {
    pub fn file(&mut self, entries: &[Entry]) {
        self.entries(entries, self.tokens.len() - 1, 0);
    }

    /// `close` is the token after them, whose comments are still inside the block.
    fn entries(&mut self, entries: &[Entry], close: usize, indent: usize) {
        for (entry, key) in entries.iter().zip(self.aligned_keys(entries, indent)) {
            self.comments_and_blanks(entry.head.start, indent, true);
            if self.tokens[entry.head.start].after_blank {
                self.blank_line();
            }
            self.new_line(indent);
            self.entry(entry, key, indent);
        }
        self.comments_and_blanks(close, indent, true);
    }

    fn entry(&mut self, entry: &Entry, key: Option<Key>, indent: usize) {
        let mut head = entry.head.clone();
        let tail = entry.body.as_ref().map_or("", |body| if body.entries.is_empty() { " {}" } else { " {" }).len();
        let mut place = Place { indent, hang: indent + INDENT, tail, enclosed: false };
        if let Some(key) = key {
            self.write_tokens(head.start..key.end);
            self.write(&" ".repeat(key.width - self.width(head.start..key.end)));
            head.start = key.end;
            if key.kind == Kind::Attribute {
                place.hang = indent + key.width + 1;
            }
        }
        if !head.is_empty() {
            self.run(head, place);
        }
        let Some(body) = &entry.body else { return };
        let open = entry.head.end;
        self.comments(open, indent);
        self.write_tokens(open..open + 1);
        if body.entries.is_empty() && !self.holds_comment(open..body.close + 1) {
            self.write("}");
        } else if self.one_line_width(entry, body, indent).is_some() {
            for (nth, inner) in body.entries.iter().enumerate() {
                self.write(if nth == 0 { "" } else { "," });
                self.write_tokens(inner.head.clone());
            }
            self.write(" }");
        } else {
            self.entries(&body.entries, body.close, indent + INDENT);
            self.new_line(indent);
            self.write("}");
        }
    }

    /// `None` unless the block stays on one line. Statements never share one.
    fn one_line_width(&self, entry: &Entry, body: &Body, indent: usize) -> Option<usize> {
        let whole = entry.head.start..body.close + 1;
        let width = self.width(whole.clone()) + body.entries.len().saturating_sub(1);
        let simple =
            matches!(entry.rule, Rule::block | Rule::include) || matches!(body.entries[..], [Entry { body: None, .. }]);
        let wanted = body.was_one_line || body.entries.is_empty();
        (wanted && simple && indent + width <= WIDTH && !self.holds_comment(whole)).then_some(width)
    }

    fn key(&self, entry: &Entry, indent: usize) -> Option<Key> {
        let head = entry.head.clone();
        let equals =
            || head.clone().find(|&at| self.tokens[at].rule == Rule::equals && self.tokens[at].parent == entry.rule);
        let (kind, end, whole) = match (entry.rule, &entry.body) {
            // An attribute lines up even if its value has to wrap.
            (Rule::attribute, _) => (Kind::Attribute, equals()?, 0),
            (Rule::block, Some(body)) if head.len() == 2 && self.tokens[head.start].text == "port" => {
                (Kind::Port, head.end, self.one_line_width(entry, body, indent)?)
            }
            _ if self.holds_comment(head.clone()) => return None,
            (Rule::definition | Rule::param, _) => (Kind::Definition, equals()?, self.width(head.clone())),
            (Rule::measure, _) => (Kind::Measure, equals()?, self.width(head.clone())),
            _ => return None,
        };
        let width = self.width(head.start..end);
        (width <= WIDEST_KEY).then_some(Key { kind, end, width, rest: whole.saturating_sub(width) })
    }

    /// Widens each key to the widest of its group. A group ends at a blank line, or where lining up would cause a wrap.
    fn aligned_keys(&self, entries: &[Entry], indent: usize) -> Vec<Option<Key>> {
        let mut keys: Vec<_> = entries.iter().map(|entry| self.key(entry, indent)).collect();
        let mut start = 0;
        while start < keys.len() {
            let mut end = start + 1;
            if let Some(mut group) = keys[start] {
                while let Some(&Some(next)) = keys.get(end) {
                    let first = &self.tokens[entries[end].head.start];
                    let parted = first.after_blank || first.comments.iter().any(|comment| comment.after_blank);
                    let (width, rest) = (group.width.max(next.width), group.rest.max(next.rest));
                    if parted || next.kind != group.kind || indent + width + rest > WIDTH {
                        break;
                    }
                    (group.width, group.rest, end) = (width, rest, end + 1);
                }
                keys[start..end].iter_mut().flatten().for_each(|key| key.width = group.width);
            }
            start = end;
        }
        keys
    }
}
