//! The headers found in any frame follow one another within it, and can be read and summed.

#![no_main]

use std::hint::black_box;

use trafspec_wire::coverage::Coverage;
use trafspec_wire::dissect;

libfuzzer_sys::fuzz_target!(|frame: &[u8]| {
    let mut end = 0;
    for header in dissect::headers(frame) {
        assert!(header.start == end && header.len > 0 && header.end() <= frame.len());
        end = header.end();
        for field in header.protocol.all_fields() {
            black_box(header.read(frame, field));
        }
    }
    let mut copy = frame.to_vec();
    for coverage in Coverage::all(frame) {
        black_box(coverage.state(frame));
        coverage.write(&mut copy);
        coverage.adjust(frame, &mut copy);
    }
});
