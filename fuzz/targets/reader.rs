//! Any bytes give records that agree with themselves, and then an end or an error.

#![no_main]

use std::io::Cursor;

use trafspec_wire::capture::Reader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut reader) = Reader::new(Cursor::new(bytes.to_vec())) else { return };
    let mut scratch = Vec::new();
    while let Ok(Some(record)) = reader.next_record() {
        assert!(record.bytes.len() <= record.original_len as usize);
        if let Some(frame) = record.ethernet(&mut scratch) {
            assert!(frame.bytes.len() <= frame.len);
            assert!(frame.had_fcs || !frame.bad_fcs);
        }
        let (interface, link) = (record.interface as usize, record.link);
        assert_eq!(reader.interfaces()[interface].link, link);
    }
    assert!(reader.cut_short().is_none_or(|offset| offset <= reader.offset()));
    assert!(reader.interfaces().iter().all(|each| each.resolution.nanos() > 0 && each.dropped() <= reader.dropped()));
});
