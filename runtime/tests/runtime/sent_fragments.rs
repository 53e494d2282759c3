//! Streams that have `fragment`, through devices that pass, reorder, drop and damage the fragments.

use trafspec_runtime::judge::Verdict::{Fail, Pass};

use crate::support::{
    Frame, UDP, assert_passes, compile, first_trial, frames, mend_ipv4, route, simulate, spec, through, try_compile,
    verdicts,
};

const UDP6: &str = "eth() / vlan(id = 5) / ipv6(src = 2001:2::1, dst = 2001:2::2) / udp(src = 7, dst = 7)";

/// Each of its ten frames makes three fragments.
fn fragmented(packet: &str, attributes: &str, criteria: &str) -> String {
    spec(&format!("packet = {packet}, size = 1400B, fragment = 576B, {attributes}"), criteria)
}

fn keep(is_kept: impl Fn(usize) -> bool) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| *frames = frames.iter().enumerate().filter(|(at, _)| is_kept(*at)).map(|it| it.1.clone()).collect()
}

#[test]
fn packets_count_once_whatever_their_sizes_and_the_order_of_their_fragments() {
    let criteria = "s.sent == 600 and s.received == 600 and s.corrupted == 0 and s.duplicates == 0";
    for packet in [UDP, UDP6] {
        // These sizes put the end of a fragment at every place in the signature.
        let text =
            spec(&format!("packet = {packet}, size = inc(100B, count = 600), count = 600, fragment = 200B"), criteria);
        assert_passes(&through(&text, |_| {}));
        assert_passes(&simulate(&text));
        let text = fragmented(packet, "", "s.received == 10 and s.fragmented == 10 and s.reordered == 0");
        assert_passes(&through(&text, |frames| frames.chunks_mut(3).for_each(|pieces| pieces.reverse())));
    }
    assert_passes(&through(&fragmented(UDP, "", "s.lost == 0"), |frames| frames.iter_mut().for_each(route)));
}

#[test]
fn any_missing_or_damaged_fragment_loses_its_packet() {
    for packet in [UDP, UDP6] {
        let text = fragmented(packet, "", "s.lost == 0\ns.lost == 1");
        for number in 3..6 {
            assert_eq!(verdicts(&through(&text, keep(|at| at != number))), [Fail, Pass], "{packet} {number}");
            let outcome = through(&text, |frames| frames[number].bytes[100] ^= 1);
            assert_eq!(verdicts(&outcome), [Fail, Pass], "{packet} {number}");
        }
    }
}

#[test]
fn a_later_fragment_with_another_mac_or_dscp_or_no_hops_left_loses_its_packet() {
    for (packet, dscp_at, hops_at) in [(UDP, 15, 22), (UDP6, 19, 25)] {
        let received = |numbers: &[usize], at: usize, value: u8, count: usize| {
            let text = fragmented(packet, "", &format!("s.received == {count} and s.corrupted == 10 - {count}"));
            assert_passes(&through(&text, |frames| {
                for &number in numbers {
                    frames[number].bytes[at] = value;
                    if packet == UDP {
                        mend_ipv4(&mut frames[number].bytes, 14);
                    }
                }
            }));
        };
        for (at, value) in [(5, 0x77), (dscp_at, 0x80), (hops_at, 0)] {
            received(&[4], at, value, 9);
            received(&[5], at, value, 9);
            received(&[3, 4, 5], at, value, 10);
        }
        // A fragment may take a longer path than the first.
        received(&[4], hops_at, 9, 10);
    }
}

#[test]
fn a_filter_that_leaks_only_some_fragments_does_not_pass() {
    for packet in [UDP, UDP6] {
        let text = fragmented(packet, "to = none", "s.misdirected == 0");
        assert_passes(&through(&text, keep(|_| false)));
        for number in 0..3 {
            assert_eq!(verdicts(&through(&text, keep(|at| at % 3 == number))), [Fail], "{packet} {number}");
        }
    }
}

#[test]
fn a_packet_is_not_completed_by_one_that_has_its_identification_again() {
    let attributes = "size = 100B, fragment = 68B, count = 66000, rate = 100kpps";
    let text = spec(attributes, "s.lost == 1 and s.reordered == 0");
    assert_passes(&through(&text, |frames| _ = frames.remove(0)));
}

#[test]
fn a_share_of_the_port_counts_the_fragments() {
    let sent = frames(&first_trial(&compile(&fragmented(UDP, "rate = 100%", ""))));
    assert_eq!(sent[..3].iter().map(|frame| frame.departure.size).collect::<Vec<_>>(), [590, 590, 296]);
    for pair in sent.windows(2) {
        let wire_picos = u64::from(pair[0].departure.size + 20) * 8000;
        assert_eq!(pair[1].departure.start.0 - pair[0].departure.start.0, wire_picos);
    }
    let said = format!("{:?}", try_compile(&fragmented(UDP, "rate = 1Gbps", "")).diagnostics);
    assert!(said.contains("of its speed"), "{said}");
}

#[test]
fn what_cannot_be_fragmented_is_refused() {
    for (attributes, words) in [
        ("fragment = 27B", "at least 28B"),
        ("fragment = 99B, signature = false", "needs a signature"),
        ("fragment = 99B, packet = eth() / arp()", "needs `ipv4` or `ipv6`"),
        ("fragment = 99B, packet = eth() / ipv4(df = true) / udp()", "its own `df`"),
        ("fragment = 99B, packet = eth() / ipv4(mf = true) / udp()", "a fragment itself"),
    ] {
        let said = format!("{:?}", try_compile(&spec(attributes, "")).diagnostics);
        assert!(said.contains(words), "{attributes}: {said}");
    }
}
