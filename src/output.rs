//! Files that appear whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::failure::{Failure, Result};

/// Written under another name until [`Self::commit`], and removed if it is dropped first.
pub struct Staged {
    path: PathBuf,
    /// `None` for a device or a pipe, which is written directly.
    temporary: Option<TempPath>,
}

pub fn is_stdout(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1"].iter().any(|name| path == Path::new(name))
}

/// Whether renaming a file over this path would destroy something other than an earlier output.
pub fn is_stream(path: &Path) -> bool {
    let is_descriptor = ["/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start));
    is_stdout(path) || is_descriptor || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// The file that a write would replace, whether or not it exists yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|missing| {
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(missing)?;
        Ok(fs::canonicalize(folder)?.join(name))
    })
}

impl Staged {
    pub fn create(path: &Path) -> io::Result<(Self, File)> {
        if is_stream(path) {
            let file = match is_stdout(path) {
                true => io::stdout().as_fd().try_clone_to_owned()?.into(),
                false => OpenOptions::new().append(true).open(path)?,
            };
            return Ok((Self { path: path.to_owned(), temporary: None }, file));
        }
        // A rename asks nobody's leave, so a folder or a read-only file is found by opening it.
        let earlier = match OpenOptions::new().write(true).open(path) {
            Ok(file) => Some(file.metadata()?.permissions()),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            Err(_) if path.to_string_lossy().ends_with('/') => return Err(io::ErrorKind::IsADirectory.into()),
            Err(_) => None,
        };
        let path = resolve(path)?;
        let create = |name: &Path| OpenOptions::new().write(true).create_new(true).open(name);
        let folder = path.parent().unwrap_or(&path);
        let (file, temporary) = tempfile::Builder::new().prefix(".trafspec-").make_in(folder, create)?.into_parts();
        if let Some(earlier) = earlier {
            file.set_permissions(PermissionsExt::from_mode(earlier.mode() & 0o777))?;
        }
        Ok((Self { path, temporary: Some(temporary) }, file))
    }

    pub fn commit(self) -> io::Result<()> {
        self.temporary.map_or(Ok(()), |temporary| Ok(temporary.persist(self.path)?))
    }
}

pub fn write(path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written = Staged::create(path).and_then(|(staged, file)| {
        let mut out = BufWriter::new(file);
        content(&mut out)?;
        out.flush()?;
        staged.commit()
    });
    written.map_err(|cause| Failure::cannot_write(path, &cause))
}

/// Finds out before the work is done whether its outputs can be written, and that none replaces another or an input.
pub fn check(outputs: &[&Path], inputs: &[&Path]) -> Result<()> {
    if outputs.iter().filter(|path| is_stdout(path)).count() > 1 {
        return Err(Failure::new("two outputs cannot share standard output", "give one of them a file"));
    }
    let mut taken: Vec<PathBuf> = inputs.iter().filter_map(|input| resolve(input).ok()).collect();
    for &path in outputs.iter().filter(|path| !is_stream(path)) {
        let (staged, _) = Staged::create(path).map_err(|cause| Failure::cannot_write(path, &cause))?;
        if taken.contains(&staged.path) {
            let message = format!("writing {} would replace another file of this command", path.display());
            return Err(Failure::new(message, "give each output a name of its own"));
        }
        taken.push(staged.path);
    }
    Ok(())
}

/// Folders made for files that are not committed yet. Those that are still empty go when this is dropped.
#[derive(Default)]
pub struct Folders(Vec<PathBuf>);

impl Folders {
    /// Writes a file under a temporary name, in folders that are made if need be.
    pub fn stage(&mut self, path: &Path, content: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<Staged> {
        path.parent().map_or(Ok(()), |folder| self.make(folder))?;
        let (staged, mut file) = Staged::create(path)?;
        content(&mut file).map(|()| staged)
    }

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
