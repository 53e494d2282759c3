//! Which file a path leads to, and whether a command may write there.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::failure::{Failure, Result};
use crate::input;

pub fn is_stdout(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1"].iter().any(|name| path == Path::new(name))
}

/// Whether renaming a file over this path would destroy something other than an earlier output.
pub fn is_stream(path: &Path) -> bool {
    let is_descriptor = ["/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start));
    is_stdout(path) || is_descriptor || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// The file that a write would replace, whether or not it exists yet.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let missing = match fs::canonicalize(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => cause,
        found => return found,
    };
    // A link may lead to a file that is yet to be made. A loop of links is another error, so this ends.
    if let Ok(target) = fs::read_link(path) {
        return resolve(&path.with_file_name(target));
    }
    let path = std::path::absolute(path)?;
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(missing)?;
    Ok(fs::canonicalize(folder)?.join(name))
}

/// The files of one command, so that no output replaces an input or another output.
pub struct Claims {
    /// Each input's device and inode, which are the same by every path and link.
    inputs: HashSet<(u64, u64)>,
    outputs: HashSet<PathBuf>,
}

impl Claims {
    pub fn new(inputs: &[&Path]) -> Self {
        let inputs = inputs.iter().map(|&path| if input::is_stdin(path) { Path::new("/dev/stdin") } else { path });
        Self { inputs: inputs.filter_map(identity).collect(), outputs: HashSet::new() }
    }

    /// The folder of `path` must exist.
    pub fn claim(&mut self, path: &Path) -> Result<()> {
        let file = if is_stdout(path) { Path::new("/dev/stdout") } else { path };
        if identity(file).is_some_and(|file| self.inputs.contains(&file)) {
            let message = format!("writing {} would replace a file that this command reads", file.display());
            return Err(Failure::new(message, "write somewhere else"));
        }
        if is_stream(path) {
            return Ok(());
        }
        if !self.outputs.insert(resolve(path).map_err(|cause| Failure::cannot_write(path, &cause))?) {
            let message = format!("writing {} would replace another file of this command", path.display());
            return Err(Failure::new(message, "give each output a name of its own"));
        }
        Ok(())
    }
}

/// `None` unless it is a regular file, since a terminal or a socket may well be both read and written.
fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().filter(Metadata::is_file).map(|found| (found.dev(), found.ino()))
}
