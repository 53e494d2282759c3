//! Rows of figures whose layout does not depend on the other rows, so that a diff shows only what changed.

use std::fmt::{self, Display, Formatter};

/// Where the first figure's column starts.
const NAME_END: usize = 30;
const LEAST_GAP: usize = 2;

/// Each column's heading and width, its gap included.
pub(super) struct Columns<'a, const N: usize> {
    pub indent: usize,
    pub columns: [(&'a str, usize); N],
}

impl<const N: usize> Columns<'_, N> {
    pub fn headings(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.row(out, "", self.columns.map(|(heading, _)| heading.to_owned()))
    }

    /// A long name or figure pushes the cells after it, in its own row, until there is room to catch up.
    pub fn row(&self, out: &mut Formatter<'_>, name: impl Display, cells: [String; N]) -> fmt::Result {
        let (mut line, mut end) = (format!("{}{name}", " ".repeat(self.indent)), NAME_END);
        for (cell, (_, width)) in cells.iter().zip(self.columns) {
            end += width;
            let gap = end.saturating_sub(line.chars().count() + cell.chars().count()).max(LEAST_GAP);
            line += &" ".repeat(gap);
            line += cell;
        }
        writeln!(out, "{line}")
    }
}
