//! What a replayed capture holds, as a line that is the same for every file with the same frames and times.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA256};
use trafspec_wire::capture::Reader;

use crate::report::count;

/// A line shows this many bytes of the digest, and only they are compared.
const DIGEST_LEN: usize = 12;

/// Many specs may replay one file, which is read only once.
#[derive(Default)]
pub(super) struct Captures(HashMap<PathBuf, String>);

impl Captures {
    pub fn describe(&mut self, path: &Path) -> Result<String, String> {
        let path = path.canonicalize().map_err(|cause| cause.to_string())?;
        if !self.0.contains_key(&path) {
            self.0.insert(path.clone(), read(&path)?);
        }
        Ok(self.0[&path].clone())
    }
}

/// The file's name, format, compression and comments do not count, nor does the time at which the capture began.
fn read(path: &Path) -> Result<String, String> {
    let file = File::open(path).map_err(|cause| cause.to_string())?;
    let mut reader = Reader::new(file).map_err(|cause| cause.to_string())?;
    let mut digest = Context::new(&SHA256);
    let mut records = 0;
    let mut bytes = 0;
    let mut start = None;
    while let Some(record) = reader.next_record().map_err(|cause| cause.to_string())? {
        let time = record.time.map_or(i128::MIN, |time| time.0 - *start.get_or_insert(time.0));
        digest.update(&time.to_be_bytes());
        let numbers = [
            record.link.0.into(),
            record.direction.map_or(0, |direction| direction as u32 + 1),
            record.fcs_len.map_or(0, |len| u32::from(len) + 1),
            record.original_len,
            record.bytes.len() as u32,
        ];
        digest.update(numbers.map(u32::to_be_bytes).as_flattened());
        digest.update(record.bytes);
        records += 1;
        bytes += u64::from(record.original_len);
    }
    let digest: String = digest.finish().as_ref()[..DIGEST_LEN].iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(format!("{} frames of {}B in all, digest {digest}", count(records), count(bytes)))
}
