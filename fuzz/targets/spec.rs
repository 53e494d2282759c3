//! Any text gives a program or says why not, and formatting it twice is the same as once.

#![no_main]

use std::io::ErrorKind;

use trafspec_compiler::{Input, compile};
use trafspec_grammar::format;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &String::from_utf8_lossy(bytes);
    let compiled = compile(&Input { name: "fuzz.traf", text, sets: &[], load: &|_| Err(ErrorKind::NotFound.into()), real_path: |_| None });
    assert!(compiled.program.is_some() || !compiled.diagnostics.is_empty());
    if let Ok(once) = format(text) {
        assert_eq!(format(&once), Ok(once));
    }
});
