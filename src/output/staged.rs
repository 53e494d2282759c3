//! One file that is written under a temporary name, and takes its own when it is complete.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::paths::{is_stdout, is_stream, resolve};

/// The temporary file is removed if this is dropped before [`Self::commit`].
pub struct Staged {
    path: PathBuf,
    /// `None` for a device or a pipe, which is written directly.
    temporary: Option<TempPath>,
    /// The content is to be copied into the earlier file, rather than renamed over it.
    in_place: bool,
}

impl Staged {
    pub fn create(path: &Path) -> io::Result<(Self, File)> {
        if is_stream(path) {
            let file = if is_stdout(path) {
                io::stdout().as_fd().try_clone_to_owned()?.into()
            } else {
                OpenOptions::new().append(true).open(path)?
            };
            return Ok((Self { path: path.to_owned(), temporary: None, in_place: false }, file));
        }
        // A rename asks nobody's leave, so a folder or a read-only file is found by opening it.
        let earlier = match OpenOptions::new().write(true).open(path) {
            Ok(file) => Some(file.metadata()?),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            Err(_) if path.to_string_lossy().ends_with('/') => return Err(io::ErrorKind::IsADirectory.into()),
            Err(_) => None,
        };
        let path = resolve(path)?;
        // The earlier file may be private, so its successor is too until it has that file's owner and mode.
        let mode = if earlier.is_some() { 0o600 } else { 0o666 };
        let create = |name: &Path| OpenOptions::new().write(true).create_new(true).mode(mode).open(name);
        let folder = path.parent().unwrap_or(&path);
        let (file, temporary) = tempfile::Builder::new().prefix(".trafspec-").make_in(folder, create)?.into_parts();
        let mut in_place = false;
        if let Some(earlier) = earlier {
            // Only root may give a file away. Anyone else keeps its owner by writing into it.
            in_place = fchown(&file, Some(earlier.uid()), Some(earlier.gid())).is_err();
            if !in_place {
                file.set_permissions(earlier.permissions())?;
            }
        }
        Ok((Self { path, temporary: Some(temporary), in_place }, file))
    }

    /// Keeps the earlier file itself, and so its hard links, its ACL and its other attributes.
    pub fn in_place(self) -> Self {
        Self { in_place: true, ..self }
    }

    /// The content must be on the disk already. This puts its new name there too.
    pub fn commit_durably(self) -> io::Result<()> {
        let changed = if self.in_place { Some(&*self.path) } else { self.path.parent() }.map(Path::to_owned);
        self.commit()?;
        // A folder may be written and not read, and some file systems cannot sync one. The file is in place anyway.
        let _ = changed.map(|path| File::open(path)?.sync_all());
        Ok(())
    }

    pub fn commit(self) -> io::Result<()> {
        let Some(temporary) = self.temporary else { return Ok(()) };
        if !self.in_place {
            return Ok(temporary.persist(self.path)?);
        }
        let mut earlier = OpenOptions::new().write(true).open(&self.path)?;
        let length = earlier.metadata()?.len();
        // What goes beyond the earlier file is written first, so that a full disk leaves that file as it was.
        if let Err(cause) = copy_from(length, &temporary, &mut earlier) {
            earlier.set_len(length)?;
            return Err(cause);
        }
        let copied =
            copy_from(0, &temporary, &mut earlier).and_then(|()| earlier.set_len(fs::metadata(&temporary)?.len()));
        if let Err(cause) = copied {
            return Err(io::Error::other(format!("{cause}; its whole content is in {}", temporary.keep()?.display())));
        }
        Ok(())
    }
}

/// Copies the bytes from `start` on to the same place in another file.
fn copy_from(start: u64, source: &Path, target: &mut File) -> io::Result<()> {
    let mut source = File::open(source)?;
    source.seek(io::SeekFrom::Start(start))?;
    target.seek(io::SeekFrom::Start(start))?;
    io::copy(&mut source, target).map(drop)
}
