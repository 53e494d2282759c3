//! The code keeps to the order of rooms that docs/architecture.md gives. A room is a crate's top-level module.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::project;

const CRATES: [&str; 8] = [
    "grammar/src",
    "compiler/wire/src",
    "compiler/ir/src",
    "compiler/src",
    "targets/src",
    "runtime/dpdk-sys/src",
    "runtime/src",
    "src",
];

/// The modules of `backends` that are no back end, and that all back ends may use.
const SHARED_BY_BACKENDS: [&str; 3] = ["burst_timer", "neighbour", "remote"];

/// A path from the root of a crate, such as `["backends", "live"]`.
type ModulePath = Vec<String>;

/// One mention of an item of the same crate.
struct Import {
    file: PathBuf,
    from: ModulePath,
    to: ModulePath,
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// Words and single marks, without comment lines. `::` is one token.
fn tokens(code: &str) -> Vec<String> {
    let mut spaced = String::new();
    for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
        for c in line.replace("::", "§").chars().chain([' ']) {
            if c.is_alphanumeric() || c == '_' {
                spaced.push(c);
            } else {
                spaced.extend([' ', c, ' ']);
            }
        }
    }
    spaced.split_whitespace().map(|token| token.replace('§', "::")).collect()
}

/// Reads one path or tree of paths, such as `a::{b, c::d}`, and gives each of its paths after `prefix`.
fn read_tree(tokens: &[String], at: &mut usize, prefix: &[String]) -> Vec<ModulePath> {
    let mut path = prefix.to_vec();
    while tokens[*at] != "{" {
        if tokens[*at] == "super" {
            path.pop();
        } else if tokens[*at] == "crate" {
            path.clear();
        } else {
            path.push(tokens[*at].clone());
        }
        *at += 1;
        if tokens[*at] == "as" {
            *at += 2;
        }
        if tokens[*at] != "::" {
            return vec![path];
        }
        *at += 1;
    }
    *at += 1;
    let mut paths = Vec::new();
    while tokens[*at] != "}" {
        paths.extend(read_tree(tokens, at, &path));
        if tokens[*at] == "," {
            *at += 1;
        }
    }
    *at += 1;
    paths
}

/// Every path that starts with `crate` or `super`, in `use` lines and in code alike.
fn paths_in(code: &str, module: &[String]) -> Vec<ModulePath> {
    let tokens = tokens(code);
    let mut paths = Vec::new();
    let mut at = 0;
    while at + 1 < tokens.len() {
        if ["crate", "super"].contains(&tokens[at].as_str()) && tokens[at + 1] == "::" {
            paths.extend(read_tree(&tokens, &mut at, module));
        } else {
            at += 1;
        }
    }
    paths
}

/// The names that the crate's root takes from its rooms, each with its whole path.
fn root_aliases(source: &Path) -> BTreeMap<String, ModulePath> {
    let root = fs::read_to_string(source.join("lib.rs")).or_else(|_| fs::read_to_string(source.join("main.rs")));
    let tokens = tokens(&root.unwrap());
    let mut aliases = BTreeMap::new();
    for start in (1..tokens.len()).filter(|at| tokens[at - 1] == "use") {
        for path in read_tree(&tokens, &mut { start }, &[]) {
            aliases.insert(path.last().unwrap().clone(), path);
        }
    }
    aliases
}

fn rooms_on_disk(source: &Path) -> BTreeSet<String> {
    let paths = fs::read_dir(source).unwrap().map(|entry| entry.unwrap().path());
    let modules = paths.filter(|path| path.is_dir() || path.extension().is_some_and(|extension| extension == "rs"));
    let names = modules.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned());
    names.filter(|name| name != "lib" && name != "main").collect()
}

/// What each room of a crate mentions of that crate's rooms.
fn imports(source: &Path) -> Vec<Import> {
    let rooms = rooms_on_disk(source);
    let aliases = root_aliases(source);
    let mut imports = Vec::new();
    for file in rust_files(source) {
        let relative = file.strip_prefix(source).unwrap().with_extension("");
        let parts = relative.iter().map(|part| part.to_str().unwrap().to_owned());
        let from: ModulePath = parts.filter(|part| part != "mod").collect();
        if !rooms.contains(&from[0]) {
            continue;
        }
        let text = fs::read_to_string(&file).unwrap();
        let (code, tests) = text.split_once("\nmod tests {").unwrap_or((&text, ""));
        let tests_module = [from.clone(), vec!["tests".to_owned()]].concat();
        for mut to in [paths_in(code, &from), paths_in(tests, &tests_module)].concat() {
            if !rooms.contains(&to[0]) {
                to = aliases.get(&to[0]).cloned().unwrap_or(to);
            }
            if rooms.contains(&to[0]) {
                imports.push(Import { file: file.clone(), from: from.clone(), to });
            }
        }
    }
    assert!(!imports.is_empty(), "no imports were found in {}", source.display());
    imports
}

/// The names in the first column of the table under the crate's heading.
fn rooms_in_the_manual(source: &str) -> Vec<String> {
    let page = fs::read_to_string(project("docs/architecture.md")).unwrap();
    let (_, section) = page.split_once(&format!("### `{source}`")).expect(source);
    let rows = section.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    let first_cells = rows.map(|row| row.split('|').nth(1).unwrap());
    first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

#[test]
fn the_manual_lists_exactly_the_rooms_that_exist() {
    for source in CRATES {
        let listed = BTreeSet::from_iter(rooms_in_the_manual(source));
        assert_eq!(listed, rooms_on_disk(&project(source)), "docs/architecture.md is stale for {source}");
    }
}

#[test]
fn a_room_uses_only_those_above_it() {
    for source in CRATES {
        let order = rooms_in_the_manual(source);
        let place = |path: &ModulePath| order.iter().position(|room| *room == path[0]);
        for Import { file, from, to } in imports(&project(source)) {
            let used = to.join("::");
            assert!(place(&to) <= place(&from), "{} uses {used}, which is below it", file.display());
        }
    }
}

#[test]
fn no_rooms_form_a_cycle() {
    for source in CRATES {
        let mut uses: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for Import { from, to, .. } in imports(&project(source)) {
            if from[0] != to[0] {
                uses.entry(from[0].clone()).or_default().insert(to[0].clone());
            }
        }
        // A room that uses none of those that are left is in no cycle, so it can be taken away.
        while let Some(room) = uses.keys().find(|room| uses[*room].iter().all(|used| !uses.contains_key(used))) {
            uses.remove(&room.clone());
        }
        assert!(uses.is_empty(), "in {source}, a cycle runs through some of these: {uses:?}");
    }
}

#[test]
fn no_back_end_is_used_by_another_or_by_a_report() {
    for Import { file, from, to } in imports(&project("runtime/src")) {
        if to[0] != "backends" || from == ["backends"] {
            continue;
        }
        let used = to.get(1).map_or("", String::as_str);
        let is_allowed = from[0] == "backends" && (from[1] == used || SHARED_BY_BACKENDS.contains(&used));
        assert!(is_allowed, "{} uses {}", file.display(), to.join("::"));
    }
}

#[test]
fn no_glob_hides_where_a_name_comes_from() {
    for file in CRATES.iter().flat_map(|source| rust_files(&project(source))) {
        for line in fs::read_to_string(&file).unwrap().lines() {
            let is_glob_export = line.starts_with("pub") && line.ends_with("::*;");
            assert!(!is_glob_export, "{}: {line}", file.display());
        }
    }
}

#[test]
fn paths_are_found_however_they_are_written() {
    let module = ["judge".to_owned(), "check".to_owned()];
    let code = "use crate::{a::{B as C, d}, e};\n// crate::comment\nfn f() { super::super::g::h(super::I); }";
    let found: Vec<String> = paths_in(code, &module).iter().map(|path| path.join("::")).collect();
    assert_eq!(found, ["a::B", "a::d", "e", "g::h", "judge::I"]);
}
