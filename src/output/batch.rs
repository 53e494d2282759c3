//! Many files below a folder, which all appear or none does.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::paths::Claims;
use super::staged::Staged;
use crate::failure::{Failure, Result};
use crate::signals;

/// No file takes its name until all are complete, so a folder never mixes two exports.
pub struct Batch {
    claims: Claims,
    /// These are dropped before `folders`, which can then be removed.
    staged: Vec<(Staged, PathBuf)>,
    folders: Folders,
}

impl Batch {
    /// No file of the batch may replace one of `inputs`.
    pub fn new(inputs: &[&Path]) -> Result<Self> {
        signals::defer()?;
        Ok(Self { claims: Claims::new(inputs), staged: Vec::new(), folders: Folders::default() })
    }

    /// Writes a file under a temporary name, in folders that are made if need be.
    pub fn add(&mut self, path: &Path, content: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        let cannot_write = |cause| Failure::cannot_write(path, &cause);
        if let Some(folder) = path.parent() {
            self.folders.make(folder).map_err(cannot_write)?;
        }
        self.claims.claim(path)?;
        let (staged, mut file) = Staged::create(path).map_err(cannot_write)?;
        let written = content(&mut file);
        if signals::is_pending() {
            return Err(Failure::new("the export was interrupted", "no file was written or changed").invalid());
        }
        written.map_err(cannot_write)?;
        self.staged.push((staged, path.to_owned()));
        Ok(())
    }

    pub fn commit(self) -> Result<()> {
        for (staged, path) in self.staged {
            staged.commit().map_err(|cause| Failure::cannot_write(&path, &cause))?;
        }
        Ok(())
    }
}

/// Folders made for files that are not committed yet. Those that are still empty go when this is dropped.
#[derive(Default)]
pub struct Folders(Vec<PathBuf>);

impl Folders {
    pub fn make(&mut self, folder: &Path) -> io::Result<()> {
        let first = self.0.len();
        self.0.extend(folder.ancestors().take_while(|folder| !folder.exists()).map(Path::to_owned));
        self.0[first..].reverse();
        fs::create_dir_all(folder)
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        for folder in self.0.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}
