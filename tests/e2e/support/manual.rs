//! Tables in the manual that are made from the code.

use std::{env, fs};

use super::project;

/// Holds the table with these headings to these rows. With TRAFSPEC_UPDATE_DOCS set, rewrites it instead.
#[track_caller]
pub fn assert_table<const N: usize>(page: &str, headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let line = |cells: [String; N]| {
        let cells = cells.map(|cell| if cell.is_empty() { cell } else { format!(" {}", cell.replace('|', "\\|")) });
        format!("|{} |\n", cells.join(" |"))
    };
    let head = format!("{}|{}\n", line(headings.map(str::to_owned)), "---|".repeat(N));
    let table: String = rows.into_iter().map(line).collect();
    let text = fs::read_to_string(project(page)).unwrap();
    let (before, rest) = text.split_once(&head).unwrap_or_else(|| panic!("{page} has no table that starts\n{head}"));
    let (found, after) =
        rest.split_at(rest.split_inclusive('\n').take_while(|line| line.starts_with('|')).map(str::len).sum());
    if found != table {
        let advice = "TRAFSPEC_UPDATE_DOCS=1 tests/run --test e2e table";
        assert!(env::var_os("TRAFSPEC_UPDATE_DOCS").is_some(), "{page} is stale; `{advice}` writes:\n{head}{table}");
        fs::write(project(page), [before, &head, &table, after].concat()).unwrap();
    }
}
