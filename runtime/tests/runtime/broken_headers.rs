//! A frame whose payload is whole is not received if no host could read its headers, whatever fields the spec sets.
//! Each case is judged live and from captures.

use trafspec_ir::program::PortId;
use trafspec_runtime::judge::Verdict::{self, Fail, Invalid, Pass};
use trafspec_wire::checksum::sum;

use crate::faulty_devices::{pcap, run_and_verify};
use crate::mangle::{self, VXLAN};
use crate::support::*;

const IP: &str = "ipv4(src = 198.18.0.1, dst = 198.19.0.1, id = inc(0, count = 99))";
const SIGNED_OR_NOT: [&str; 2] = ["signature = true", "signature = false"];

type Change<'a> = &'a dyn Fn(&mut Vec<u8>);

/// The device changes the frames from number `first` on.
#[track_caller]
fn judged(text: &str, expected: &[Verdict], first: usize, change: Change<'_>) {
    let device = |frames: &mut Vec<Frame>| frames[first..].iter_mut().for_each(|frame| change(&mut frame.bytes));
    for outcome in run_and_verify(text, device) {
        assert_eq!(verdicts(&outcome), expected, "{text}\n{:#?}", outcome.checks);
    }
}

#[track_caller]
fn assert_received(attributes: &str, change: Change<'_>) {
    judged(&spec(&format!("size = 128B, {attributes}"), "s.lost == 0 and s.corrupted == 0"), &[Pass], 0, change);
}

/// The first eight frames are left alone, so that the analyser's quick check is in use when the last two come.
#[track_caller]
fn assert_corrupted(attributes: &str, change: Change<'_>) {
    judged(&spec(&format!("size = 128B, {attributes}"), "s.lost == 2 and s.corrupted == 2"), &[Pass], 8, change);
}

fn put(bytes: &mut [u8], at: usize, value: usize) {
    bytes[at..at + 2].copy_from_slice(&(value as u16).to_be_bytes());
}

/// Returns a change that writes two bytes of the IPv4 header at byte 14, and mends its checksum.
fn set_in_ipv4(at: usize, value: usize) -> impl Fn(&mut Vec<u8>) {
    move |bytes| {
        put(bytes, at, value);
        mend_ipv4(bytes, 14);
    }
}

fn relabel(protocol: usize) -> impl Fn(&mut Vec<u8>) {
    set_in_ipv4(22, 64 << 8 | protocol)
}

fn mend_ipv4_length(bytes: &mut Vec<u8>) {
    let len = bytes.len() - 14;
    set_in_ipv4(16, len)(bytes);
}

fn into_pppoe(bytes: &mut Vec<u8>) {
    let len = bytes.len() - 12;
    bytes.splice(12..14, [0x88, 0x64, 0x11, 0, 0, 1, 0, 0, 0, 0x21]);
    put(bytes, 18, len);
}

/// Puts the IPv4 packet in a GRE tunnel with a checksum.
fn into_gre(bytes: &mut Vec<u8>) {
    *bytes = wrap(&bytes[14..], 0, &[]);
    bytes[34..42].copy_from_slice(&[0x80, 0, 8, 0, 0, 0, 0, 0]);
    relabel(47)(bytes);
    let checksum = !sum(&bytes[34..]);
    put(bytes, 38, checksum.into());
}

/// Returns a spec that replays ten frames as `change` leaves them, and the folder that holds their capture.
fn replay(to: &str, criterion: &str, change: Change<'_>) -> (String, tempfile::TempDir) {
    let mut sent = frames(&first_trial(&compile(&spec("size = 128B", ""))));
    sent.iter_mut().for_each(|frame| change(&mut frame.bytes));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sent.pcap");
    std::fs::write(&path, pcap((0..).step_by(1_000_000).zip(sent.iter().map(|frame| &frame.bytes[..])))).unwrap();
    let text = format!("replay s {{ from = a, to = {to}, file = {path:?} }}\ntest t {{ send s\nexpect {criterion} }}");
    (format!("{PORTS}{text}"), folder)
}

#[test]
fn an_error_that_quotes_a_frame_is_not_the_frame_whatever_announces_its_ip_header() {
    for (eth, ip) in [("eth()", 14), ("eth(type = 0x0800)", 14), ("eth(type = 0x9000)", 14), ("eth() / mpls()", 18)] {
        let text = spec(&format!("packet = {eth} / {IP} / udp(), size = 128B"), "s.lost == 10");
        for is_in_pppoe in [false, true] {
            let refuse = |frames: &mut Vec<Frame>| {
                for frame in frames {
                    frame.bytes = mangle::icmp_error(&frame.bytes, ip);
                    if is_in_pppoe {
                        into_pppoe(&mut frame.bytes);
                    }
                }
            };
            assert_passes(&through(&text, refuse));
        }
    }
    assert_received(&format!("packet = eth() / {IP} / icmp(type = 3) / ipv4() / udp()"), &|_| {});
}

#[test]
fn a_gre_checksum_must_be_right() {
    for signature in SIGNED_OR_NOT {
        let attributes = format!("packet = eth() / {IP} / udp(), {signature}");
        assert_received(&attributes, &into_gre);
        // No other checksum covers the two reserved bytes behind GRE's.
        for at in [38, 40] {
            let tunnel = |frames: &mut Vec<Frame>| {
                frames.iter_mut().for_each(|frame| into_gre(&mut frame.bytes));
                frames[8].bytes[at] ^= 1;
            };
            assert_passes(&through(&spec(&attributes, "s.corrupted == 1 and s.lost == 1"), tunnel));
        }
    }
}

#[test]
fn a_replayed_tunnel_is_corrupted_by_broken_outer_headers() {
    let into_vxlan = |bytes: &mut Vec<u8>| *bytes = wrap(bytes, 4789, &VXLAN);
    let (tunnelled, _folder) = replay("b", "s.lost == 0\nexpect s.corrupted == 0", &into_vxlan);
    let (plain, _folder) = replay("b", "s.lost == 0\nexpect s.corrupted == 0", &|_| {});
    let faults: [Change<'_>; 4] =
        [&set_in_ipv4(16, 60), &set_in_ipv4(20, 0x2000), &|bytes| put(bytes, 38, 30), &|bytes| put(bytes, 38, 900)];
    judged(&tunnelled, &[Pass, Pass], 0, &|bytes| bytes.extend([0; 4]));
    judged(&plain, &[Pass, Pass], 0, &into_vxlan);
    for fault in faults {
        judged(&tunnelled, &[Fail, Fail], 8, fault);
        judged(&plain, &[Fail, Fail], 8, &|bytes| {
            into_vxlan(bytes);
            fault(bytes);
        });
    }

    // A fault that was captured is excused, but excuses no other.
    let (odd, _folder) = replay("b", "s.corrupted == 0", &|bytes| {
        into_vxlan(bytes);
        bytes[24] ^= 1;
    });
    judged(&odd, &[Pass], 0, &|_| {});
    judged(&odd, &[Fail], 8, &set_in_ipv4(20, 0x2000));
}

#[test]
fn a_vxlan_header_must_mark_its_vni_as_valid() {
    let clear_flag = |bytes: &mut Vec<u8>| bytes[42] = 0;
    assert_corrupted(&format!("packet = eth() / ipv4() / udp(checksum = 0) / vxlan() / {UDP}"), &clear_flag);
    let (replayed, _folder) = replay("b", "s.corrupted == 2", &|bytes| *bytes = wrap(bytes, 4789, &VXLAN));
    judged(&replayed, &[Pass], 8, &clear_flag);
}

#[test]
fn a_header_that_is_announced_must_be_there() {
    let remove_udp = |bytes: &mut Vec<u8>| {
        bytes.drain(34..42);
        mend_ipv4_length(bytes);
    };
    assert_corrupted("", &remove_udp);
    assert_corrupted(&format!("packet = eth() / {IP} / udp() / raw(\"aa bb\")"), &remove_udp);
    assert_corrupted("packet = eth() / ipv4(proto = 17) / udp()", &remove_udp);
    assert_corrupted("packet = eth() / ipv4()", &relabel(17));
}

#[test]
fn an_ether_type_that_is_no_encapsulation_is_garbled() {
    for packet in [UDP, "eth(type = 0x9000)"] {
        for shift in [2, 4] {
            assert_corrupted(&format!("packet = {packet}"), &|bytes| drop(bytes.splice(0..0, vec![0; shift])));
        }
    }
    assert_corrupted("packet = eth() / vlan(id = 20) / ipv4() / udp()", &|bytes| drop(bytes.drain(12..14)));
    assert_received("", &|bytes| drop(bytes.splice(12..12, [0x89, 0x26, 0, 0, 0, 1])));
    assert_received("", &|bytes| drop(bytes.splice(12..12, [0, 118, 0xaa, 0xaa, 3, 0, 0, 0])));
    let private_tag = "arrives = eth(type = 0x1234) / raw(\"00 07 08 00\") / ipv4() / udp()";
    assert_received(private_tag, &|bytes| drop(bytes.splice(12..12, [0x12, 0x34, 0, 7])));
}

#[test]
fn a_field_that_the_spec_sets_excuses_only_the_value_that_was_sent() {
    let cases: [(&str, Change<'_>); 12] = [
        ("ipv4() / udp(length = 9)", &set_in_ipv4(16, 900)),
        ("ipv4(length = 900) / udp()", &set_in_ipv4(16, 901)),
        ("ipv4(length = inc(900, count = 99)) / udp()", &set_in_ipv4(16, 907)),
        ("ipv4(mf = 0) / udp()", &set_in_ipv4(20, 0x2000)),
        ("ipv4(mf = 1) / udp()", &set_in_ipv4(20, 0x2001)),
        ("ipv4(offset = inc(1, count = 99)) / udp()", &set_in_ipv4(20, 8)),
        ("ipv4() / udp(), arrives = eth() / ipv4(offset = 0) / udp()", &set_in_ipv4(20, 0x2000)),
        ("ipv4(proto = 17) / udp()", &relabel(6)),
        ("ipv4(proto = 99) / udp()", &relabel(6)),
        ("ipv4(proto = inc(1, count = 99))", &relabel(8)),
        ("ipv4() / udp(checksum = 0)", &|bytes| put(bytes, 40, 0xdead)),
        ("ipv6(next_header = 17) / udp()", &|bytes| {
            bytes.splice(54..54, [17, 0, 0, 1, 0, 0, 0, 7]);
            bytes[19] += 8;
            bytes[20] = 44;
        }),
    ];
    for (packet, change) in cases {
        assert_corrupted(&format!("packet = eth() / {packet}"), change);
    }
}

#[test]
fn odd_frames_that_arrive_as_sent_are_received() {
    for packet in [
        "ipv4(mf = cycle([0, 1]), offset = inc(0, count = 3)) / udp()",
        "ipv4(proto = 6) / udp(length = random(0, 999))",
        "ipv4(proto = 17)",
        "ipv4(proto = 17) / raw(\"00 07 00 07\")",
        "ipv4() / gre(type = 0x0800)",
        "ipv4() / udp() / vxlan()",
        "ipv6(next_header = 44) / raw(\"11 00 00 01 00 00 00 07\") / udp()",
        "ipv6(next_header = inc(40, count = 9), length = 3)",
        "ipv6() / udp(checksum = 0)",
    ] {
        let attributes = format!("packet = eth() / {packet}");
        assert_received(&attributes, &|_| {});
        assert_received(&attributes, &|bytes| drop(bytes.splice(12..12, [0x81, 0, 0, 5])));
        assert_received(&attributes, &|bytes| *bytes = wrap(bytes, 4789, &VXLAN));
    }
    assert_received("packet = eth() / ipv4(length = 900) / udp()", &mend_ipv4_length);
    assert_received("packet = eth() / ipv4() / udp(checksum = 0)", &|bytes| mangle::mend_checksums(bytes, 14));
    assert_received("arrives = eth() / ipv4(mf = 1) / udp()", &set_in_ipv4(20, 0x2000));
    assert_received("packet = eth() / ipv4(proto = 50), arrives = eth() / ipv4(proto = 51)", &relabel(51));
}

#[test]
fn a_conversation_is_not_completed_by_packets_of_another_protocol() {
    let text = format!(
        "{PORTS}flow f {{ from = a, to = b, rate = 100cps, count = 20
            packet = eth() / ipv4(src = 198.18.0.2, dst = 198.19.0.2) / udp(src = inc(2048, count = 99), dst = 80) }}
        test t {{ send f\nexpect f.completed == 20 }}"
    );
    judged(&text, &[Pass], 0, &|_| {});
    judged(&text, &[Fail], 12, &|bytes| {
        bytes[23] = 1;
        mangle::translate(bytes, 14);
    });
    judged(&text, &[Fail], 12, &|bytes| {
        bytes.splice(38..42, [0, 0, 0, 0, 0, 0, 0, 0, 0x50, 0x10, 0, 0, 0, 0, 0, 0]);
        bytes[23] = 6;
        mend_ipv4_length(bytes);
        mangle::mend_checksums(bytes, 14);
    });
}

#[test]
fn a_conversation_is_not_completed_by_data_that_became_resets() {
    let text = format!(
        "{PORTS}flow f {{ from = a, to = b, rate = 100cps, count = 20
            packet = eth() / ipv4() / tcp(src = inc(2048, count = 99), dst = 80)
            steps = [handshake, client(size = 200B), server(size = 200B), teardown] }}
        test t {{ send f\nexpect f.completed == 20 }}"
    );
    let set_in_data = |flag: u8| {
        move |bytes: &mut Vec<u8>| {
            if bytes.len() > 100 {
                bytes[47] |= flag;
                mangle::mend_checksums(bytes, 14);
            }
        }
    };
    const PUSH: u8 = 8;
    judged(&text, &[Pass], 0, &set_in_data(PUSH));
    judged(&text, &[Fail], 80, &set_in_data(trafspec_wire::tcp_flags::RST));
}

/// Returns a change that also gives the frame a router's MACs, so that they do not show whose it is.
fn routed(change: Change<'_>) -> impl Fn(&mut Vec<u8>) {
    move |bytes| {
        bytes[..12].copy_from_slice(&[2, 9, 9, 9, 9, 1, 2, 9, 9, 9, 9, 2]);
        change(bytes);
    }
}

#[test]
fn a_routed_leak_that_keeps_an_end_of_its_tuple_is_in_doubt() {
    let denied = |attributes: &str| spec(&format!("to = none, size = 128B, {attributes}"), "s.misdirected == 0");
    let unsigned = denied(&format!("packet = eth() / {IP} / udp(src = 1000), signature = false"));
    let translate_into_pppoe = |bytes: &mut Vec<u8>| {
        mangle::translate(bytes, 14);
        into_pppoe(bytes);
    };
    let translate_and_relabel = |bytes: &mut Vec<u8>| {
        mangle::translate(bytes, 14);
        relabel(99)(bytes);
    };
    let changes: [Change<'_>; 5] =
        [&relabel(99), &relabel(6), &relabel(1), &translate_into_pppoe, &translate_and_relabel];
    for change in changes {
        judged(&unsigned, &[Invalid], 0, &routed(change));
    }
    let (replayed, _folder) = replay("none", "s.misdirected == 0", &|_| {});
    judged(&replayed, &[Invalid], 0, &routed(&translate_into_pppoe));

    let relabel_and_shorten = |bytes: &mut Vec<u8>| {
        bytes.truncate(70);
        bytes[23] = 99;
        mend_ipv4_length(bytes);
    };
    judged(&denied(""), &[Invalid], 0, &routed(&relabel_and_shorten));
    let multicast = denied("packet = eth() / ipv4(src = 198.18.0.1, dst = 239.1.1.1) / udp()");
    judged(&multicast, &[Invalid], 0, &|bytes| {
        bytes[6..12].fill(2);
        bytes.truncate(30);
    });
}

#[test]
fn a_routers_ping_of_our_address_raises_no_doubt() {
    let ping = |frames: &mut Vec<Frame>| {
        for frame in frames {
            frame.port = PortId(1);
            frame.bytes = wrap(&[0; 56], 0, &[]);
            frame.bytes[23] = 1;
            frame.bytes[30..36].copy_from_slice(&[198, 19, 0, 1, 8, 0]);
            mangle::mend_checksums(&mut frame.bytes, 14);
        }
    };
    assert_passes(&through(&spec("to = none", "s.misdirected == 0"), ping));
}

#[test]
fn an_unsigned_frame_is_known_in_pppoe_and_without_its_udp_checksum() {
    let unsigned = format!("packet = eth() / {IP} / udp(), signature = false");
    let (replayed, _folder) = replay("b", "s.lost == 0", &|_| {});
    let changes: [Change<'_>; 2] = [&into_pppoe, &|bytes| put(bytes, 40, 0)];
    for change in changes {
        assert_received(&unsigned, change);
        judged(&replayed, &[Pass], 0, change);
    }
    judged(&replayed, &[Fail], 8, &|bytes| {
        put(bytes, 40, 0);
        bytes[60] ^= 1;
    });
    judged(&replayed, &[Fail], 8, &|bytes| {
        into_pppoe(bytes);
        put(bytes, 18, 30);
    });
}

#[test]
fn a_leak_whose_wrong_checksum_was_removed_is_not_taken_for_a_sound_streams_frame() {
    let text = format!(
        "{PORTS}stream good {{ from = a, to = b, packet = eth() / {IP} / udp(), signature = false, rate = 1000pps, count = 10 }}
        stream wrong like good {{ to = none, packet = eth() / {IP} / udp(checksum = bad) }}
        test t {{ send good, wrong\nexpect wrong.misdirected == 0 }}"
    );
    let leak = |frames: &mut Vec<Frame>| {
        for frame in frames.iter_mut().filter(|frame| frame.departure.stream.index() == 1) {
            put(&mut frame.bytes, 40, 0);
        }
    };
    assert_eq!(through(&text, leak).verdict(), Invalid);
}

#[test]
fn an_extension_header_that_arrives_does_not_name_is_an_alteration() {
    let add_hop_by_hop = |bytes: &mut Vec<u8>| {
        bytes.splice(54..54, [17, 0, 1, 4, 0, 0, 0, 0]);
        bytes[20] = 0;
        let len = bytes.len() - 54;
        put(bytes, 18, len);
    };
    for (arrives, verdict) in [("ipv6()", Fail), ("ipv6(next_header = 0)", Pass)] {
        let attributes = format!("packet = eth() / ipv6() / udp(), arrives = eth() / {arrives} / udp()");
        judged(&spec(&attributes, "s.altered == 0"), &[verdict], 0, &add_hop_by_hop);
    }
}

#[test]
fn a_pppoe_header_that_the_device_adds_must_be_right() {
    let text = spec("size = 128B", "s.lost == 2 and s.corrupted == 2");
    // These are the version, the code, the length in either direction and the PPP protocol.
    for (at, value) in [(14, 0x21), (15, 0xa7), (19, 110), (19, 114), (21, 0x57)] {
        let device = |frames: &mut Vec<Frame>| {
            frames.iter_mut().for_each(|frame| into_pppoe(&mut frame.bytes));
            frames[8..].iter_mut().for_each(|frame| frame.bytes[at] = value);
        };
        run_and_verify(&text, device).iter().for_each(assert_passes);
    }
}

#[test]
fn arrives_holds_a_tag_to_the_tpid_that_it_was_sent_with() {
    let altered = |sent: &str, arrives: &str, frames: u32, change: Change<'_>| {
        let attributes =
            format!("size = 128B, packet = eth() / {sent} / ipv4() / udp(), arrives = eth() / {arrives} / ipv4()");
        let first = if frames == 0 { 0 } else { 8 };
        judged(&spec(&attributes, &format!("s.altered == {frames} and s.lost == 0")), &[Pass], first, change);
    };
    let service_tag = "vlan(id = 7, tpid = 0x88a8)";
    altered("vlan(id = 7)", "vlan(id = 7)", 2, &|bytes| put(bytes, 12, 0x88a8));
    altered(service_tag, "vlan(id = 7)", 2, &|bytes| put(bytes, 12, 0x8100));
    altered("vlan() / vlan()", "vlan() / vlan()", 2, &|bytes| put(bytes, 16, 0x9100));
    altered(service_tag, "vlan(id = 7)", 0, &|_| {});
    altered("vlan(id = 7)", service_tag, 0, &|bytes| put(bytes, 12, 0x88a8));
    altered("vlan()", "vlan(id = 9) / vlan()", 0, &|bytes| drop(bytes.splice(12..12, [0x88, 0xa8, 0, 9])));
    altered(&format!("{service_tag} / vlan()"), "vlan()", 0, &|bytes| drop(bytes.drain(12..16)));
}

#[test]
fn a_transport_header_does_not_become_another() {
    assert_corrupted("", &relabel(50));
    assert_corrupted("arrives = eth() / ipv4()", &relabel(50));
    assert_corrupted("packet = eth() / ipv4()", &relabel(252));
    assert_corrupted("", &|bytes| {
        bytes.drain(34..42);
        bytes[23] = 253;
        mend_ipv4_length(bytes);
    });
    assert_received("arrives = eth() / ipv4() / esp()", &relabel(50));
}

#[test]
fn a_tunnel_on_another_port_is_still_checked() {
    let tunnel = format!("packet = eth() / ipv4() / udp(checksum = 0) / vxlan() / {UDP}");
    assert_received(&tunnel, &|bytes| put(bytes, 36, 8472));
    assert_corrupted(&tunnel, &|bytes| {
        put(bytes, 36, 8472);
        bytes[42..64].fill(0);
    });
}

#[test]
fn a_tunnel_behind_an_unknown_tag_is_still_checked() {
    let tunnel = format!("packet = eth() / ipv4() / udp(checksum = 0) / vxlan() / {UDP}");
    let add_tag = |bytes: &mut Vec<u8>| drop(bytes.splice(12..12, [0x89, 0x26, 0, 0, 0, 1]));
    assert_received(&tunnel, &add_tag);
    // These are the outer IPv4 checksum and VXLAN's flag.
    for at in [24, 42] {
        assert_corrupted(&tunnel, &|bytes| {
            bytes[at] ^= 8;
            add_tag(bytes);
        });
    }
}

#[test]
fn a_tunnel_that_the_device_adds_must_be_of_a_known_kind() {
    let under_protocol = |protocol: usize| {
        move |bytes: &mut Vec<u8>| {
            *bytes = wrap(bytes, 4789, &VXLAN);
            relabel(protocol)(bytes);
        }
    };
    const L2TP: usize = 115;
    assert_received("", &under_protocol(L2TP));
    assert_corrupted("", &under_protocol(16));
    let in_gre = |number: u16| {
        move |bytes: &mut Vec<u8>| {
            under_protocol(47)(bytes);
            put(bytes, 34, 0);
            put(bytes, 36, number.into());
        }
    };
    const ERSPAN: u16 = 0x88be;
    assert_received("", &in_gre(ERSPAN));
    assert_corrupted("", &in_gre(0x1234));
}

#[test]
fn a_replayed_frame_is_corrupted_by_a_malformed_option_unless_it_left_with_one() {
    let add_option = |length: u8| {
        move |bytes: &mut Vec<u8>| {
            bytes.splice(34..34, [7, length, 4, 0]);
            bytes[14] = 0x46;
            let len = bytes.len() - 14;
            put(bytes, 16, len);
            put(bytes, 24, 0);
            let checksum = !sum(&bytes[14..38]);
            put(bytes, 24, checksum.into());
        }
    };
    let (plain, _folder) = replay("b", "s.corrupted == 0", &|_| {});
    judged(&plain, &[Pass], 0, &add_option(3));
    judged(&plain, &[Fail], 8, &add_option(48));
    let (odd, _folder) = replay("b", "s.corrupted == 0", &add_option(48));
    judged(&odd, &[Pass], 0, &|_| {});
}

#[test]
fn a_replayed_packet_without_a_length_is_known_by_all_its_bytes() {
    let (text, _folder) = replay("b", "s.lost == 0", &set_in_ipv4(2, 0));
    judged(&text, &[Pass], 0, &|_| {});
    judged(&text, &[Fail], 8, &|bytes| bytes.truncate(100));
}

/// Gives the packet an IPv6 header, and leaves all that follows as it is.
fn into_ipv6(bytes: &mut Vec<u8>) {
    let mut header = [0; 40];
    header[0] = 0x60;
    put(&mut header, 4, bytes.len() - 34);
    header[6] = bytes[23];
    header[7] = 63;
    bytes.splice(14..34, header);
    put(bytes, 12, 0x86dd);
}

#[test]
fn a_translator_must_translate_icmp_and_add_a_udp_checksum() {
    assert_corrupted(&format!("packet = eth() / {IP} / icmp(type = 8)"), &into_ipv6);
    let unchecked = format!("packet = eth() / {IP} / udp(checksum = 0)");
    assert_corrupted(&unchecked, &into_ipv6);
    assert_received(&format!("packet = eth() / {IP} / udp()"), &|bytes| {
        into_ipv6(bytes);
        mangle::mend_checksums(bytes, 14);
    });
}

#[test]
fn a_tunnel_over_ipv6_needs_no_udp_checksum_around_a_frame_that_is_not_ip() {
    let packet = "packet = eth() / ipv6() / udp() / vxlan(vni = 5) / eth(type = 0x88b5)";
    assert_received(packet, &|bytes| put(bytes, 60, 0));
    assert_corrupted(packet, &|bytes| bytes[60] ^= 0x10);
}
