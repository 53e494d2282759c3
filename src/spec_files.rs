//! The specs in the files and folders that a command line names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::failure::{Failure, Result};

/// Each file as it is named, and each folder's specs. A file that is reached twice is listed once.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut specs = Vec::new();
    for path in paths {
        if !path.is_dir() {
            specs.push(path.clone());
            continue;
        }
        let found = beneath(path)?;
        if found.is_empty() {
            let message = format!("there are no specs in {}", path.display());
            return Err(Failure::new(message, "check the path; a spec's name ends with `.traf`"));
        }
        // A spec has the same name in reports whether its folder was written as `.`, `./products` or `products`.
        specs.extend(found.iter().map(|spec| spec.strip_prefix(".").unwrap_or(spec).to_owned()));
    }
    let mut seen = HashSet::new();
    specs.retain(|spec| seen.insert(spec.canonicalize().unwrap_or_else(|_| spec.clone())));
    Ok(specs)
}

/// Every `*.traf` in a folder and in those below it, in the order of their names. Each path starts with `folder`.
///
/// Names that start with a dot are passed over, since they belong to version control and to editors. Links are followed.
/// Whatever cannot be read is an error, because it may hold tests.
pub fn beneath(folder: &Path) -> Result<Vec<PathBuf>> {
    walk(folder).collect()
}

/// As [`beneath`], but it goes on after an error.
pub fn walk(folder: &Path) -> impl Iterator<Item = Result<PathBuf>> {
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !is_hidden(entry.path());
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible);
    entries.filter_map(move |entry| match entry {
        Ok(entry) if entry.file_type().is_file() && is_spec(entry.path()) => Some(Ok(entry.into_path())),
        Ok(_) => None,
        // An editor's lock file is a link that leads nowhere, and a link to a folder above holds nothing new.
        Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => None,
        Err(error) if error.loop_ancestor().is_some() => None,
        Err(error) => {
            let path = error.path().unwrap_or(folder).display();
            let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
            let help = "check its permissions, or remove it if it is a link that leads nowhere";
            Some(Err(Failure::new(format!("cannot read {path}: {cause}"), help)))
        }
    })
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_spec(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("traf"))
}
