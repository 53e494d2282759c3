//! The lines written so far, with their comments.

use std::ops::Range;

use super::WIDTH;
use super::tokens::Token;

/// Between the longest of some lines and their comments.
const COMMENT_GAP: usize = 4;
const LEAST_COMMENT_GAP: usize = 2;

#[derive(Default)]
struct Line<'a> {
    indent: usize,
    code: String,
    /// Of the code alone.
    width: usize,
    comment: &'a str,
}

impl Line<'_> {
    fn is_empty(&self) -> bool {
        self.code.is_empty() && self.comment.is_empty()
    }

    fn end(&self) -> usize {
        self.indent + self.width
    }
}

pub(super) struct Page<'a> {
    pub tokens: &'a [Token<'a>],
    /// For each token, the width of those before it and the number of their comments, so that any run of tokens is
    /// measured in constant time.
    totals: Vec<(usize, usize)>,
    done: Vec<Line<'a>>,
    line: Line<'a>,
    /// The comments of the tokens before this one are written.
    commented: usize,
}

impl<'a> Page<'a> {
    pub fn new(tokens: &'a [Token<'a>]) -> Self {
        let mut totals = vec![(0, 0)];
        for (at, token) in tokens.iter().enumerate() {
            let (width, comments) = totals[at];
            let own_width = usize::from(token.spaced) + token.text.chars().count();
            totals.push((width + own_width, comments + token.comments.len()));
        }
        Self { tokens, totals, done: Vec::new(), line: Line::default(), commented: 0 }
    }

    /// The width of tokens on one line.
    pub fn width(&self, run: Range<usize>) -> usize {
        self.totals[run.end].0 - self.totals[run.start].0 - usize::from(self.tokens[run.start].spaced)
    }

    /// Whether a comment stands between two of the tokens.
    pub fn holds_comment(&self, run: Range<usize>) -> bool {
        self.totals[run.end].1 > self.totals[run.start + 1].1
    }

    /// Whether the tokens can go on this line, and leave room for `tail` more characters.
    pub fn fits(&self, run: Range<usize>, tail: usize) -> bool {
        let start = self.line.end() + usize::from(self.needs_space(run.start));
        start + self.width(run.clone()) + tail <= WIDTH && !self.holds_comment(run)
    }

    fn needs_space(&self, at: usize) -> bool {
        self.tokens[at].spaced && !self.line.code.is_empty()
    }

    pub fn line_number(&self) -> usize {
        self.done.len()
    }

    pub fn write(&mut self, text: &str) {
        self.line.code += text;
        self.line.width += text.chars().count();
    }

    /// Writes tokens as they come. Their comments must be written already.
    pub fn write_tokens(&mut self, run: Range<usize>) {
        for at in run {
            if self.needs_space(at) {
                self.write(" ");
            }
            self.write(&self.tokens[at].text);
        }
    }

    /// Starts a line, unless this one is still empty.
    pub fn new_line(&mut self, indent: usize) {
        if !self.line.is_empty() {
            self.done.push(std::mem::take(&mut self.line));
        }
        self.line.indent = indent;
    }

    /// Leaves a line blank, but not at the start of the file or of a block.
    pub fn blank_line(&mut self) {
        self.new_line(0);
        if self.done.last().is_some_and(|line| !line.is_empty() && !line.code.ends_with('{')) {
            self.done.push(Line::default());
        }
    }

    /// Writes the comments before a token, if it has any, and starts a line for it.
    pub fn comments(&mut self, at: usize, indent: usize) {
        self.comments_and_blanks(at, indent, false);
    }

    pub fn comments_and_blanks(&mut self, at: usize, indent: usize, keep_blanks: bool) {
        if at < self.commented {
            return;
        }
        self.commented = at + 1;
        for comment in &self.tokens[at].comments {
            if comment.after_blank && keep_blanks {
                self.blank_line();
            }
            if comment.own_line {
                self.new_line(indent);
            }
            self.line.comment = comment.text;
            self.new_line(indent);
        }
    }

    /// The text, with the comments that end neighbouring lines in one column, as far as the width allows.
    pub fn finish(mut self) -> String {
        self.new_line(0);
        let mut text = String::new();
        for lines in self.done.chunk_by(|a, b| a.indent == b.indent && !a.is_empty() && !b.is_empty()) {
            let commented = lines.iter().filter(|line| !line.comment.is_empty());
            let column = commented.map(|line| line.end() + COMMENT_GAP).max().unwrap_or(0);
            for line in lines {
                text += &" ".repeat(line.indent);
                text += &line.code;
                if !line.code.is_empty() && !line.comment.is_empty() {
                    let column = column.min(WIDTH.saturating_sub(line.comment.chars().count()));
                    text += &" ".repeat(column.saturating_sub(line.end()).max(LEAST_COMMENT_GAP));
                }
                text += line.comment;
                text.push('\n');
            }
        }
        text
    }
}
