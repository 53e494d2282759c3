//! Files that appear whole or not at all, and never in the place of an input.

mod batch;
mod paths;
mod staged;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

pub use batch::{Batch, Folders};
use paths::Claims;
pub use paths::{is_stdout, is_stream, resolve};
use staged::Staged;

use crate::failure::{Failure, Result};
use crate::terminal;

pub fn write(path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if is_stdout(path) && io::stdout().is_terminal() {
        let mut text = Vec::new();
        content(&mut text).map_err(|cause| Failure::cannot_write(path, &cause))?;
        return terminal::print(String::from_utf8_lossy(&text));
    }
    let written = Staged::create(path).and_then(|(staged, file)| {
        let mut out = BufWriter::new(file);
        content(&mut out)?;
        out.flush()?;
        staged.commit()
    });
    written.map_err(|cause| Failure::cannot_write(path, &cause))
}

/// As [`write`], and returns only when the file would outlast a power cut.
pub fn write_durably(path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if is_stream(path) {
        return write(path, content);
    }
    let written = Staged::create(path).and_then(|(staged, file)| {
        let mut out = BufWriter::new(&file);
        content(&mut out)?;
        out.flush()?;
        file.sync_all()?;
        staged.commit_durably()
    });
    written.map_err(|cause| Failure::cannot_write(path, &cause))
}

/// Gives a user's own file new text, and changes nothing else about it.
pub fn rewrite(path: &Path, text: &str) -> Result<()> {
    let written = Staged::create(path).and_then(|(staged, mut file)| {
        file.write_all(text.as_bytes())?;
        staged.in_place().commit()
    });
    written.map_err(|cause| Failure::cannot_write(path, &cause))
}

/// Finds out before the work is done whether its outputs can be written, and that none replaces another or an input.
pub fn check(outputs: &[&Path], inputs: &[&Path]) -> Result<()> {
    if outputs.iter().filter(|path| is_stdout(path)).count() > 1 {
        return Err(Failure::new("two outputs cannot share standard output", "give one of them a file"));
    }
    let mut claims = Claims::new(inputs);
    for &path in outputs {
        claims.claim(path)?;
        if !is_stream(path) {
            Staged::create(path).map_err(|cause| Failure::cannot_write(path, &cause))?;
        }
    }
    Ok(())
}
