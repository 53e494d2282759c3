//! Plain columns of text.

use std::fmt;

/// Names on the left, then figures aligned on the right.
pub struct Table {
    rows: Vec<Vec<String>>,
    text_columns: usize,
    indent: usize,
}

impl Table {
    /// The first `text_columns` are aligned on the left.
    pub fn new(headings: &[&str], text_columns: usize) -> Self {
        let rows = vec![headings.iter().map(|&heading| heading.to_owned()).collect()];
        Self { rows, text_columns, indent: 0 }
    }

    pub(super) fn indented(self, indent: usize) -> Self {
        Self { indent, ..self }
    }

    /// The headings first.
    pub(super) fn into_rows(self) -> Vec<Vec<String>> {
        self.rows
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).fold(0, usize::max)
        };
        let widths: Vec<usize> = (0..self.rows[0].len()).map(width).collect();
        for row in &self.rows {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                if column < self.text_columns { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
            });
            writeln!(out, "{}{}", " ".repeat(self.indent), cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}
