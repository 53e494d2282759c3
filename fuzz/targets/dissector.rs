//! The headers found in any frame follow one another within it, and can be read and summed.

#![no_main]

use std::hint::black_box;

use trafspec_wire::{Protocol, dissect};

libfuzzer_sys::fuzz_target!(|frame: &[u8]| {
    let (mut end, mut ip) = (0, None);
    for header in dissect::headers(frame) {
        assert!(header.start == end && header.len > 0 && header.end() <= frame.len());
        end = header.end();
        for field in header.protocol.fields() {
            black_box(header.read(frame, field));
        }
        if matches!(header.protocol, Protocol::Ipv4 | Protocol::Ipv6) {
            ip = Some(header);
        } else if let Some(ip) = &ip {
            black_box(header.checksum_holds(frame, ip, frame.len()));
        }
    }
});
