//! The specs under the editor's folders, open or not, and which of them imports which.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;
use trafspec_compiler::editor;

use super::documents::Documents;
use super::transport::typed;
use super::uri;
use crate::input::identity;
use crate::spec_files;

#[derive(Default)]
pub struct Workspace {
    folders: Vec<PathBuf>,
    /// The specs on disk, by their real paths. This is `None` if they must be listed again.
    listed: Option<BTreeSet<PathBuf>>,
    imports: HashMap<PathBuf, (Version, Vec<PathBuf>)>,
}

/// A file is parsed again when this changes.
#[derive(PartialEq)]
enum Version {
    Open(u64),
    OnDisk(Option<(u64, SystemTime)>),
}

/// For each file, the specs that import or include it themselves.
pub struct Importers(HashMap<PathBuf, Vec<PathBuf>>);

fn folders_in(list: &Value) -> Vec<PathBuf> {
    let uris = list.as_array().into_iter().flatten().filter_map(|folder| typed(&folder["uri"]).ok());
    uris.map(|folder| uri::to_path(&folder)).collect()
}

impl Workspace {
    /// Takes the parameters of `initialize`.
    pub fn new(params: &Value) -> Self {
        let mut folders = folders_in(&params["workspaceFolders"]);
        if folders.is_empty() {
            folders.extend(typed(&params["rootUri"]).ok().map(|root| uri::to_path(&root)));
        }
        Self { folders, ..Self::default() }
    }

    pub fn change_folders(&mut self, params: &Value) {
        let removed = folders_in(&params["event"]["removed"]);
        self.folders.retain(|folder| !removed.contains(folder));
        self.folders.extend(folders_in(&params["event"]["added"]));
        self.forget_listing();
    }

    /// Call this when files may have come or gone.
    pub fn forget_listing(&mut self) {
        self.listed = None;
    }

    /// Every spec by its real path, with the open ones, which may lie elsewhere or nowhere.
    pub fn specs(&mut self, documents: &Documents) -> BTreeSet<PathBuf> {
        let listed = self.listed.get_or_insert_with(|| {
            // What cannot be listed holds no spec that the editor could open either.
            let found = self.folders.iter().flat_map(|folder| spec_files::walk(folder).flatten());
            found.map(|spec| identity(&spec)).collect()
        });
        listed.iter().cloned().chain(documents.paths().map(identity)).collect()
    }

    pub fn importers(&mut self, documents: &Documents) -> Importers {
        let mut known = std::mem::take(&mut self.imports);
        let mut importers: HashMap<PathBuf, Vec<PathBuf>> = HashMap::new();
        for spec in self.specs(documents) {
            let version = match documents.find(&spec) {
                Some((_, document)) => Version::Open(document.revision),
                None => Version::OnDisk(spec.metadata().and_then(|it| Ok((it.len(), it.modified()?))).ok()),
            };
            let imports = match known.remove(&spec) {
                Some((parsed, imports)) if parsed == version => imports,
                _ => documents.ask_about(&spec, editor::imports).unwrap_or_default(),
            };
            imports.iter().for_each(|import| importers.entry(import.clone()).or_default().push(spec.clone()));
            self.imports.insert(spec, (version, imports));
        }
        Importers(importers)
    }
}

impl Importers {
    /// The file itself, and every spec that reads it through any chain of imports. All are by their real paths.
    pub fn reading(&self, file: &Path) -> BTreeSet<PathBuf> {
        let mut found = BTreeSet::from([identity(file)]);
        let mut waiting = Vec::from_iter(found.clone());
        while let Some(file) = waiting.pop() {
            let importers = self.0.get(&file).into_iter().flatten();
            waiting.extend(importers.filter(|&importer| found.insert(importer.clone())).cloned());
        }
        found
    }
}
