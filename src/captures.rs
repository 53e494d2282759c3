//! Opens the captures that a command names.

use std::fs::File;
use std::io;
use std::path::Path;

use trafspec_compiler::Diagnostic;
use trafspec_ir::source::Problem;
use trafspec_wire::capture::{ReadError, Reader};

use crate::failure::{Failure, Result};
use crate::input::{self, is_stdin, name};
use crate::terminal;

/// `-` is standard input.
pub fn open(path: &Path) -> Result<Reader> {
    let reader = if is_stdin(path) {
        Reader::new(io::stdin())
    } else {
        Reader::new(File::open(path).map_err(|cause| input::cannot_read(path, &cause))?)
    };
    reader.map_err(|error| cannot_read(path, &error))
}

pub fn cannot_read(path: &Path, error: &ReadError) -> Failure {
    Failure::new(format!("cannot read {}: {error}", name(path)), error.next_step())
}

/// Call this when `reader` has given its last record.
pub fn warn_if_cut_short(path: &Path, reader: &Reader) {
    let Some(offset) = reader.cut_short() else { return };
    let of = if reader.is_compressed() { " of the decompressed data" } else { "" };
    let warning = Problem::warning(format!("{} ends inside the record at byte {offset}{of}", name(path)))
        .help("the whole packets before it were read; stop a capture before you copy its file");
    terminal::diagnose(&Diagnostic::from_problems(&[], &[warning]));
}
