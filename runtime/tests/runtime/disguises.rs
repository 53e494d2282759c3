//! A frame of ours has arrived, whatever the device has made of it. Each case is judged live and from captures.

use trafspec_ir::frames::Offered;
use trafspec_ir::program::{Metric, PortId, Subject};
use trafspec_ir::trial::StreamId;
use trafspec_ir::units::Nanos;
use trafspec_runtime::analyser::Analyser;
use trafspec_runtime::judge::Verdict::{self, Fail, Invalid, Pass};

use crate::faulty_devices::{pcap, run_and_verify, verify};
use crate::mangle::{self, VXLAN};
use crate::support::*;

const IPV6: &str = "eth() / ipv6(src = 2001:2::1, dst = 2001:2::2) / udp(src = 7, dst = 7)";
const VARIED: &str =
    "eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1, id = inc(0, count = 99)) / udp(src = 7, dst = 7)";

#[track_caller]
fn judged(text: &str, expected: &[Verdict], device: impl FnMut(&mut Vec<Frame>)) {
    for outcome in run_and_verify(text, device) {
        assert_eq!(verdicts(&outcome), expected, "{text}\n{:#?}", outcome.checks);
    }
}

/// A device that replaces each frame with the pieces that `change` makes of it.
fn each(change: impl Fn(Vec<u8>) -> Vec<Vec<u8>>) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| {
        for frame in std::mem::take(frames) {
            frames.extend(change(frame.bytes.clone()).into_iter().map(|bytes| Frame { bytes, ..frame.clone() }));
        }
    }
}

fn in_place(change: impl Fn(&mut Vec<u8>)) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| frames.iter_mut().for_each(|frame| change(&mut frame.bytes))
}

fn denied(attributes: &str) -> String {
    spec(&format!("to = none, size = 256B, {attributes}"), "s.misdirected == 10\ns.misdirected == 0")
}

#[test]
fn a_fragmented_leak_counts_once_wherever_it_is_split() {
    for attributes in
        [format!("packet = {UDP}"), format!("packet = {IPV6}"), format!("packet = {VARIED}, signature = false")]
    {
        for first in [8, 96, 192] {
            judged(&denied(&attributes), &[Pass, Fail], each(|bytes| mangle::fragment(&bytes, 14, first)));
            for kept in 0..2 {
                let one = |bytes: Vec<u8>| vec![mangle::fragment(&bytes, 14, first).remove(kept)];
                judged(&denied(&attributes), &[Pass, Fail], each(one));
            }
        }
    }
}

#[test]
fn fragments_are_followed_into_a_tunnel_and_through_a_nat() {
    let tunnel = |bytes: &[u8]| wrap(bytes, 4789, &VXLAN);
    let inner = |bytes: Vec<u8>| mangle::fragment(&bytes, 14, 208).iter().map(|piece| tunnel(piece)).collect();
    let outer = |bytes: Vec<u8>| mangle::fragment(&tunnel(&bytes), 14, 264);
    let translated = |mut bytes: Vec<u8>| {
        mangle::translate(&mut bytes, 14);
        mangle::fragment(&bytes, 14, 208)
    };
    judged(&denied(""), &[Pass, Fail], each(inner));
    judged(&denied(""), &[Pass, Fail], each(outer));
    judged(&denied(""), &[Pass, Fail], each(translated));
}

#[test]
fn a_last_fragment_that_holds_the_whole_payload_is_not_the_frame() {
    let text = spec("size = 256B", "s.corrupted == 10");
    judged(&text, &[Pass], each(|bytes| mangle::fragment(&bytes, 14, 8)));
}

#[test]
fn a_leak_is_seen_cut_padded_or_with_its_signature_wiped() {
    judged(&denied(""), &[Pass, Fail], in_place(|bytes| bytes.truncate(60)));
    judged(&denied(""), &[Pass, Fail], in_place(|bytes| mangle::shorten(bytes, 14, 100)));
    judged(&denied(""), &[Pass, Fail], in_place(|bytes| bytes.resize(1000, 0xa5)));
    let wipe = |bytes: &mut Vec<u8>| {
        bytes[200..].fill(0);
        mangle::mend_checksums(bytes, 14);
    };
    judged(&denied(""), &[Pass, Fail], in_place(wipe));
    judged(&denied("packet = eth(type = 0x9000)"), &[Pass, Fail], in_place(|bytes| bytes.truncate(60)));
}

#[test]
fn a_leak_that_cannot_be_told_is_invalid_and_says_what_to_do() {
    let translate_and_shorten = |bytes: &mut Vec<u8>| {
        mangle::translate(bytes, 14);
        mangle::shorten(bytes, 14, 100);
    };
    for outcome in run_and_verify(&denied(""), in_place(translate_and_shorten)) {
        assert_eq!(verdicts(&outcome), [Invalid, Invalid]);
        assert!(outcome.checks[1].reason.as_ref().unwrap().contains("keep other unicast traffic off"));
    }
}

#[test]
fn a_sound_firewall_passes_amid_its_own_frames() {
    let syn = "packet = eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1) / tcp(flags = [syn]), signature = false";
    for attributes in ["", syn, "packet = eth() / ipv4() / icmp(type = 3)", "packet = eth() / ipv4() / icmp(type = 8)"]
    {
        let text = spec(&format!("to = none, {attributes}"), "s.misdirected == 0");
        let mut refuse = each(|bytes| [vec![mangle::icmp_error(&bytes, 14)], mangle::chatter()].concat());
        judged(&text, &[Pass], |frames| {
            refuse(frames);
            frames.iter_mut().enumerate().for_each(|(at, frame)| frame.port = PortId(at % 3));
        });
    }
}

#[test]
fn our_own_icmp_errors_are_frames_of_ours_at_any_size() {
    let attributes = "packet = eth() / ipv4() / icmp(type = 11), size = cycle([64B, 1000B])";
    judged(&spec(&format!("to = none, {attributes}"), "s.misdirected == 10"), &[Pass], |_| {});
    judged(&spec(attributes, "s.corrupted == 10"), &[Pass], in_place(|bytes| bytes[43] ^= 1));
}

#[test]
fn a_garbled_ether_type_is_corruption() {
    let tunnel = format!("eth() / ipv4() / udp() / vxlan() / {UDP}");
    for packet in [UDP, IPV6, &tunnel, "eth() / vlan(id = 3) / ipv4() / udp()", "eth(type = 0x9000)", "eth()"] {
        for garbled in [0x0801u16, 0x0806, 0x8847] {
            // The first frames are sound, so that the analyser's quick check is in use.
            judged(
                &spec(&format!("packet = {packet}, size = 150B"), "s.corrupted == 1 and s.lost == 1"),
                &[Pass],
                |frames| {
                    frames[8].bytes[12..14].copy_from_slice(&garbled.to_be_bytes());
                },
            );
        }
    }
}

#[test]
fn a_header_that_the_device_adds_is_not_a_garbled_ether_type() {
    let pppoe = |length| [0x88, 0x64, 0x11, 0, 0, 1, 0, length, 0, 0x21];
    judged(&spec("size = 128B", "s.lost == 0"), &[Pass], in_place(|bytes| drop(bytes.splice(12..14, pppoe(112)))));
    let tagged = "packet = eth() / vlan(id = 1) / vlan(id = 2) / ipv4() / udp(), size = 128B";
    judged(&spec(tagged, "s.lost == 0"), &[Pass], in_place(|bytes| drop(bytes.splice(12..22, pppoe(104)))));
}

#[test]
fn a_damaged_signature_counts_in_the_class_that_the_frame_arrived_in() {
    let text = spec(
        "packet = eth() / ipv4(dscp = cycle([be, ef])) / udp()",
        "s.corrupted == 2\nclass(ef).corrupted == 0\nclass(be).corrupted == 0",
    );
    judged(&text, &[Pass, Fail, Invalid], |frames| {
        for at in [3, 5] {
            *frames[at].bytes.last_mut().unwrap() ^= 1;
        }
    });
}

#[test]
fn captures_in_which_every_frame_is_damaged_fail_the_device() {
    let program = compile(&spec("size = 128B", "s.corrupted == 10\ns.corrupted == 0"));
    for at in [24, 60, 120] {
        let mut arrived = frames(&first_trial(&program));
        arrived.iter_mut().for_each(|frame| frame.bytes[at] ^= 0x11);
        assert_eq!(verdicts(&verify(&program, &[], &arrived)), [Pass, Fail], "byte {at}");
    }
}

#[test]
fn a_replayed_tunnel_is_corrupted_if_its_outer_checksum_goes_wrong() {
    let tunnel = |frame: &Frame| {
        let mut bytes = wrap(&frame.bytes, 4789, &VXLAN);
        mangle::mend_checksums(&mut bytes, 14);
        (frame.departure.start.nanos().0, bytes)
    };
    let captured: Vec<_> = frames(&first_trial(&compile(&spec("", "")))).iter().map(tunnel).collect();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tunnel.pcap");
    std::fs::write(&path, pcap(captured.iter().map(|(time, bytes)| (*time, &bytes[..])))).unwrap();
    let text = format!(
        "{PORTS}replay r {{ from = a, to = b, file = {path:?} }}\ntest t {{ send r\nexpect r.corrupted == 0 }}"
    );
    judged(&text, &[Fail], |frames| frames[4].bytes[40] ^= 2);
    judged(&text, &[Pass], in_place(|bytes| bytes[40..42].fill(0)));
}

#[test]
fn a_replay_has_a_latency_though_a_router_drops_its_arp() {
    let mut captured = vec![mangle::chatter().remove(0)];
    captured.extend(frames(&first_trial(&compile(&spec("count = 3", "")))).into_iter().map(|frame| frame.bytes));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("arp.pcap");
    std::fs::write(&path, pcap((0..).step_by(1_000_000).zip(captured.iter().map(Vec::as_slice)))).unwrap();
    let text = format!(
        "{PORTS}replay r {{ from = a, to = b, file = {path:?} }}
        test t {{ send r\nexpect r.latency.max == 5us\nexpect r.lost == 0 }}"
    );
    let is_arp = |frame: &Frame| frame.bytes[12..14] == [8, 6];
    judged(&text, &[Pass, Fail], |frames| frames.retain(|frame| !is_arp(frame)));
    judged(&text, &[Fail, Fail], |frames| frames.retain(is_arp));
}

#[test]
fn unsigned_arp_does_not_leak_unseen_behind_a_trailer_or_a_pseudowire() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("arp.pcap");
    std::fs::write(&path, pcap([(0, &mangle::chatter()[0][..])].into_iter())).unwrap();
    let replay = format!(
        "{PORTS}replay s {{ from = a, to = none, file = {path:?} }}\ntest t {{ send s\nexpect s.misdirected == 0 }}"
    );
    let stream = spec("to = none, signature = false, packet = eth() / arp()", "s.misdirected == 0");
    let pseudowire = [2, 9, 9, 9, 9, 1, 2, 9, 9, 9, 9, 2, 0x88, 0x47, 0, 1, 1, 64, 0, 0, 0, 0];
    for text in [replay, stream] {
        judged(&text, &[Pass], Vec::clear);
        judged(&text, &[Invalid], in_place(|bytes| bytes.extend([1, 2, 3, 4])));
        judged(&text, &[Fail], each(|bytes| vec![[&pseudowire[..], &bytes].concat()]));
    }
}

#[test]
fn an_icmp_error_of_our_own_does_not_leak_unseen_once_it_is_damaged() {
    let packet = "eth() / ipv4() / icmp(type = 3) / ipv4(src = 10.0.0.1, dst = 10.0.0.2) / udp()";
    let text = spec(&format!("to = none, packet = {packet}"), "s.misdirected == 0");
    let spoil_signature = |bytes: &mut Vec<u8>| {
        let len = bytes.len();
        bytes[len - 14] ^= 0x55;
        bytes[len - 3] ^= 0x55;
    };
    for outcome in run_and_verify(&text, in_place(spoil_signature)) {
        assert_ne!(verdicts(&outcome), [Pass]);
    }
    judged(&text, &[Pass], Vec::clear);
}

#[test]
fn a_cut_frame_that_is_not_ip_does_not_leak_unseen_in_a_tunnel_or_from_another_mac() {
    let text =
        spec("to = none, size = 200B, packet = eth(dst = 01:0c:cd:01:00:01, type = 0x88b8)", "s.misdirected == 0");
    judged(&text, &[Invalid], each(|bytes| vec![wrap(&bytes[..128], 4789, &VXLAN)]));
    judged(&text, &[Invalid], each(|bytes| vec![[&bytes[..6], &[2, 9, 9, 9, 9, 2], &bytes[12..128]].concat()]));
    judged(&text, &[Pass], each(|_| mangle::chatter()));
}

#[test]
fn the_classes_of_a_long_plan_are_totalled_without_visiting_its_frames() {
    let attributes = "packet = eth() / ipv4(dscp = mix([ef, be], [1, 4])) / udp(), rate = 50%, count = 5_000_000_003";
    let trial = first_trial(&compile(&spec(&format!("{attributes}, size = cycle([64B, 100B])"), "")));
    let offered = Offered { stream: StreamId(0), frames: trial.frames(), lateness: Nanos(0) };
    let results = Analyser::new(&trial, Default::default()).finish([offered], Default::default());
    let sent = |dscp| results.summary(&Subject::Class(dscp), None).get(Metric::Sent).value().unwrap().to_string();
    assert_eq!([sent(46), sent(0)], ["1,000,000,001", "4,000,000,002"]);
}

#[test]
fn a_conversation_is_not_completed_through_a_nat_that_its_replies_do_not_answer() {
    let flow = |transport: &str, reply: &str| {
        format!(
            "{PORTS}flow f {{ from = a, to = b, rate = 100cps, count = 20{reply}
                packet = eth() / ipv4(src = 198.18.0.2, dst = 198.19.0.2) / {transport}(src = inc(1024, count = 99), dst = 80) }}
            test t {{ send f\nexpect f.completed == 20\nexpect f.cps > 0cps\nexpect f.started == 20 and f.lost == 0 }}"
        )
    };
    let nat = |from: u64| {
        move |frames: &mut Vec<Frame>| {
            for frame in frames.iter_mut().filter(|frame| frame.port == PortId(1) && frame.departure.index >= from) {
                mangle::translate(&mut frame.bytes, 14);
            }
        }
    };
    for transport in ["udp", "tcp"] {
        judged(&flow(transport, ""), &[Pass; 3], |_| {});
        judged(&flow(transport, ""), &[Invalid, Invalid, Pass], nat(0));
        judged(&flow(transport, ""), &[Invalid, Invalid, Pass], nat(19));
    }
    let reply =
        ", reply = eth() / ipv4(src = 198.19.0.2, dst = 202.18.0.2) / udp(src = 80, dst = inc(1024, count = 99))";
    let translate_back = |frames: &mut Vec<Frame>| {
        for frame in frames.iter_mut().filter(|frame| frame.port == PortId(0)) {
            frame.bytes[30] ^= 0x0c;
            mangle::mend_checksums(&mut frame.bytes, 14);
        }
    };
    judged(&flow("udp", reply), &[Pass; 3], |frames| {
        nat(0)(frames);
        translate_back(frames);
    });
    judged(&flow("udp", reply), &[Invalid, Invalid, Pass], |_| {});
    judged(&flow("udp", reply), &[Invalid, Invalid, Pass], nat(0));
    judged(&flow("udp", reply), &[Invalid, Invalid, Pass], translate_back);
    judged(&flow("tcp", ""), &[Invalid, Invalid, Pass], translate_back);
}

#[test]
fn a_conversation_with_default_addresses_and_ports_is_completed() {
    for transport in ["udp(src = inc(1024, count = 99))", "tcp(src = inc(1024, count = 99))", "udp()"] {
        let text = format!(
            "{PORTS}flow f {{ from = a, to = b, rate = 10cps, count = 8, packet = eth() / ipv4() / {transport} }}
            test t {{ send f\nexpect f.completed == 8 }}"
        );
        judged(&text, &[Pass], |_| {});
    }
}

#[test]
fn a_masqueraded_leak_without_a_signature_is_in_doubt_whatever_its_protocol() {
    let criteria = "s.misdirected == 0\nb.received == 0\ns.lost == 0";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("denied.pcap");
    for packet in [
        "ipv4(src = 198.18.0.1, dst = 198.19.0.1, proto = 50)",
        "ipv4(src = 198.18.0.1, dst = 198.19.0.1) / gre()",
        "ipv4(src = 198.18.0.1, dst = 198.19.0.1) / icmp(type = 8)",
        "ipv4(src = 198.18.0.1, dst = 239.1.1.1) / udp()",
    ] {
        let text = spec(&format!("to = none, signature = false, packet = eth() / {packet}"), criteria);
        let sent = frames(&first_trial(&compile(&text)));
        std::fs::write(&path, pcap((0..).step_by(1_000_000).zip(sent.iter().map(|frame| &frame.bytes[..])))).unwrap();
        let replay = format!(
            "{PORTS}replay s {{ from = a, to = none, file = {path:?} }}\ntest t {{ send s\nexpect {} }}",
            criteria.replace('\n', "\nexpect ")
        );
        for text in [text, replay] {
            let masquerade = |bytes: &mut Vec<u8>| {
                bytes[6..12].fill(2);
                bytes[26] ^= 0x0c;
                mend_ipv4(bytes, 14);
                if bytes[23] == 17 {
                    mangle::mend_checksums(bytes, 14);
                }
            };
            judged(&text, &[Invalid; 3], in_place(masquerade));
            let mut refuse = each(|bytes| {
                let mut error = mangle::icmp_error(&bytes, 14);
                error[30..34].copy_from_slice(&[198, 19, 0, 1]);
                mend_ipv4(&mut error, 14);
                [vec![error], mangle::chatter()].concat()
            });
            judged(&text, &[Pass; 3], |frames| {
                refuse(frames);
                frames.iter_mut().enumerate().for_each(|(at, frame)| frame.port = PortId(at % 3));
            });
        }
    }
}

#[test]
fn junk_where_an_ip_header_is_announced_is_corruption() {
    for (packet, ip) in [(UDP, 14), (IPV6, 14), ("eth() / vlan(id = 3) / ipv4() / udp()", 18)] {
        let text = spec(&format!("packet = {packet}, size = 128B"), "s.corrupted == 0\ns.lost == 0");
        judged(&text, &[Pass, Pass], |_| {});
        judged(&text, &[Fail, Fail], in_place(|bytes| drop(bytes.splice(ip..ip, [0xde, 0xad, 0xbe, 0xef]))));
    }
}

#[test]
fn a_search_of_connections_gives_no_figure_through_a_nat() {
    for procedure in ["connection_rate(f, duration = 10ms)", "connection_capacity(f, duration = 10ms)"] {
        let text = format!(
            "port a {{ speed = 10Mbps }}\nport b {{ speed = 10Mbps }}
            flow f {{ from = a, to = b, rate = 1kcps, packet = eth() / ipv4() / udp(src = inc(1024, count = 60000)) }}
            test t {{ measure m = {procedure} }}"
        );
        let program = compile(&text);
        let nat = in_place(|bytes| mangle::translate(bytes, 14));
        let outcome = run_on(&program, &mut FakeDevice::new(&program, nat));
        assert_eq!(outcome.verdict(), Invalid, "{procedure}");
    }
}
