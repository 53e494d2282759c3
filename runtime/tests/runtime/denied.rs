//! Traffic with `to = none` shows a rule only if an open device would have forwarded it.

use trafspec_ir::program::PortId;
use trafspec_runtime::judge::Verdict::{self, Fail, Invalid, Pass};

use crate::faulty_devices::pcap;
use crate::support::*;

const ROUTED: &str = "port a { speed = 1Gbps, address = 198.18.0.2, gateway = 198.18.0.1 }
    port b { speed = 1Gbps, address = 198.18.1.2 }";

/// Stream `ok` goes from 198.18.0.2 on port a to 198.18.1.2 on port b. `denied` declares `d`.
fn text(ports: &str, denied: &str) -> String {
    format!(
        "{ports}
        let from_to(source, destination) = ipv4(src = source, dst = destination) / udp(src = 7, dst = 7)
        stream ok {{ from = a, to = b, packet = eth() / from_to(198.18.0.2, 198.18.1.2), rate = 1kpps, count = 10 }}
        {denied}
        test t {{ send ok, d\n expect d.misdirected == 0\n expect d.received == 0\n expect ok.lost == 0 }}"
    )
}

fn drop_denied(frames: &mut Vec<Frame>) {
    frames.retain(|frame| frame.departure.stream.0 == 0);
}

/// The router asks for this host on the link of port b.
fn arp_request(host: u8) -> Vec<u8> {
    let mac = [2, 0, 0, 0, 1, 2];
    let start = [8, 6, 0, 1, 8, 0, 6, 4, 0, 1];
    [&[0xff; 6][..], &mac, &start, &mac, &[198, 18, 1, 1], &[0; 6], &[198, 18, 1, host]].concat()
}

#[track_caller]
fn assert_denial(text: &str, verdict: Verdict) {
    assert_eq!(verdicts(&through(text, drop_denied)), [verdict, verdict, Pass], "{text}");
}

#[test]
fn a_router_that_asks_in_vain_for_the_denied_host_has_not_dropped_its_frames() {
    let text = text(ROUTED, "stream d like ok { to = none, packet = eth() / from_to(198.18.0.2, 198.18.1.3) }");
    assert_denial(&text, Pass);
    let asks_for = |host: u8| {
        move |frames: &mut Vec<Frame>| {
            drop_denied(frames);
            frames.push(Frame { bytes: arp_request(host), port: PortId(1), ..frames[9].clone() });
        }
    };
    // The second is a next hop, or the host to which the device translates the destination.
    for host in [3, 50] {
        assert_eq!(verdicts(&through(&text, asks_for(host))), [Invalid, Invalid, Pass]);
    }
    let to_b = text.replace("to = none", "to = b");
    assert_eq!(verdicts(&through(&to_b, asks_for(3)))[1], Invalid);
    assert_eq!(verdicts(&through(&text, |_| {})), [Fail, Fail, Pass]);
}

#[test]
fn a_router_may_drop_the_one_frame_that_makes_it_look_a_host_up() {
    let ports = ROUTED.replace("198.18.1.2 }", "198.18.1.0/24 }");
    let judged = |destination: &str, asked_for: u8| {
        let denied = format!("stream d like ok {{ to = none, packet = eth() / from_to(198.18.0.2, {destination}) }}");
        verdicts(&through(&text(&ports, &denied), |frames| {
            drop_denied(frames);
            frames.push(Frame { bytes: arp_request(asked_for), port: PortId(1), ..frames[9].clone() });
        }))
    };
    assert_eq!(judged("inc(198.18.1.10, count = 10)", 12), [Invalid, Invalid, Pass]);
    assert_eq!(judged("inc(198.18.1.10, count = 5)", 12), [Pass; 3]);
    assert_eq!(judged("inc(198.18.1.2, count = 10)", 2), [Pass; 3]);
}

#[test]
fn denied_frames_from_behind_a_router_need_their_gateway() {
    let inbound = "stream d like ok { from = b, to = none, packet = eth() / from_to(198.18.1.2, 198.18.0.2) }";
    assert_denial(&text(ROUTED, inbound), Invalid);
    assert_denial(&text(ROUTED, &inbound.replace("to = none", "to = a")), Invalid);
    assert_denial(&text(&ROUTED.replace("198.18.1.2", "198.18.1.2, gateway = 198.18.1.1"), inbound), Pass);
    assert_denial(&text(ROUTED, &inbound.replace("eth()", "eth(dst = a.mac)")), Pass);
}

#[test]
fn denied_frames_go_to_the_mac_of_their_own_host() {
    let ports = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }\nport c { speed = 1Gbps }";
    let denied = "stream up like ok { from = c, packet = eth() / from_to(198.18.0.3, 198.18.1.2) }
        stream d like ok { to = none, packet = eth() / from_to(198.18.0.2, 198.18.0.3) }";
    assert_denial(&text(ports, denied), Invalid);
    let addressed = text(&ports.replace("c { speed = 1Gbps", "c { speed = 1Gbps, address = 198.18.0.3"), denied);
    assert_denial(&addressed, Pass);
    let program = compile(&addressed);
    let frame = frames(&first_trial(&program)).into_iter().find(|frame| frame.departure.stream.0 == 1).unwrap();
    assert_eq!(frame.bytes[..6], program.ports[2].mac.0);
}

#[test]
fn a_denied_replay_must_be_addressed_to_its_gateway() {
    let sent = frames(&first_trial(&compile(&spec("", ""))));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("attack.pcap");
    std::fs::write(&path, pcap((0..).step_by(1_000_000).zip(sent.iter().map(|frame| &frame.bytes[..])))).unwrap();
    for (more, verdict) in [("", Invalid), (", readdress = true", Pass)] {
        assert_denial(&text(ROUTED, &format!("replay d {{ from = a, to = none, file = {path:?}{more} }}")), verdict);
    }
}

#[test]
fn a_denied_segment_without_flags_gets_a_warning() {
    let warns = |segment: &str| {
        let denied = format!("stream d like ok {{ to = none, packet = eth() / ipv4() / {segment} }}");
        format!("{:?}", try_compile(&text(ROUTED, &denied)).diagnostics).contains("has no flags")
    };
    assert!(warns("tcp(dst = 23)"));
    let sourceless = text(ROUTED, "stream d like ok { to = none, packet = eth() / ipv4(dst = 198.18.1.2) / udp() }");
    assert!(format!("{:?}", try_compile(&sourceless).diagnostics).contains("has no source"));
    assert!(!warns("tcp(dst = 23, flags = [syn])") && !warns("tcp(flags = [])"));
}

#[test]
fn a_router_may_solicit_its_next_hop_from_a_link_local_address() {
    let ports = ROUTED.replace("198.18.1.2", "198.18.1.2, gateway = 2001:2:0:1::1");
    let text = text(&ports, "stream d like ok { to = none, packet = eth() / from_to(198.18.0.2, 198.19.0.1) }");
    let solicitation =
        "packet = eth(src = 02:00:00:00:01:02) / ipv6(src = fe80::1, dst = ff02::1:ff00:9, hop_limit = 255)
        / icmpv6(type = 135) / raw(\"20010002000000010000000000000009\"), signature = false";
    let bytes = frames(&first_trial(&compile(&spec(solicitation, "")))).swap_remove(0).bytes;
    let solicits = |frames: &mut Vec<Frame>| {
        drop_denied(frames);
        frames.push(Frame { bytes: bytes.clone(), port: PortId(1), ..frames[9].clone() });
    };
    assert_eq!(verdicts(&through(&text, solicits)), [Invalid, Invalid, Pass]);
}

#[test]
fn a_device_that_replies_has_not_dropped_the_frames() {
    let packet = "eth() / ipv4(src = 198.18.0.2, dst = 198.18.0.1) / udp(src = 4000, dst = 161)";
    let text = text(ROUTED, &format!("stream d like ok {{ to = none, packet = {packet} }}"));
    let reply = frames(&first_trial(&compile(&spec(&format!("packet = reverse({packet}), signature = false"), ""))));
    let replies = |frames: &mut Vec<Frame>| {
        drop_denied(frames);
        let mut bytes = reply[0].bytes.clone();
        bytes[..12].rotate_left(6);
        frames.push(Frame { bytes, port: PortId(0), ..frames[9].clone() });
    };
    let outcome = through(&text, replies);
    assert_eq!(verdicts(&outcome), [Invalid, Invalid, Pass]);
    assert!(outcome.checks[0].reason.as_ref().unwrap().contains("`answer`"), "{:?}", outcome.checks[0]);
}

#[test]
fn a_reply_counts_from_any_address_on_any_port_and_for_any_stream_that_did_not_arrive() {
    let request = "eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.1) / udp(src = 4000, dst = 161)";
    let sent = frames(&first_trial(&compile(&spec(&format!("packet = {request}"), ""))));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("snmp.pcap");
    std::fs::write(&path, pcap((0..).step_by(1_000_000).zip(sent.iter().map(|frame| &frame.bytes[..])))).unwrap();
    let stream = |to: &str| format!("stream d like ok {{ to = {to}, packet = {request} }}");
    let replay = format!("replay d {{ from = a, to = none, file = {path:?}, readdress = true }}");
    let discover = stream("none").replace("src = 198.18.0.2, dst = 198.18.1.1", "src = 0.0.0.0, dst = 255.255.255.255");
    for (denied, reply, port, verdict) in [
        (stream("none"), "ipv4(src = 198.18.0.1, dst = 198.18.0.2) / udp(src = 161, dst = 4000)", 0, Invalid),
        (stream("none"), "ipv4(src = 198.18.1.1, dst = 198.18.0.2) / udp(src = 161, dst = 4000)", 1, Invalid),
        (stream("b"), "ipv4(src = 198.18.1.1, dst = 198.18.0.2) / udp(src = 161, dst = 4000)", 0, Invalid),
        (replay, "ipv4(src = 198.18.1.1, dst = 198.18.0.2) / udp(src = 161, dst = 4000)", 0, Invalid),
        (discover, "ipv4(src = 198.18.0.1, dst = 255.255.255.255) / udp(src = 161, dst = 4000)", 0, Invalid),
        (stream("none"), "ipv4(src = 198.18.0.1, dst = 198.18.0.9) / udp(src = 161, dst = 4000)", 0, Pass),
    ] {
        let reply = format!("packet = eth(src = 02:00:00:00:01:01) / {reply}, signature = false");
        let bytes = frames(&first_trial(&compile(&spec(&reply, "")))).swap_remove(0).bytes;
        let outcome = through(&text(ROUTED, &denied), |frames| {
            drop_denied(frames);
            frames.push(Frame { bytes: bytes.clone(), port: PortId(port), ..frames[9].clone() });
        });
        assert_eq!(verdicts(&outcome)[1], verdict, "{denied}: {reply}");
    }
}

#[test]
fn the_devices_own_requests_and_its_replies_to_others_are_no_replies_to_denied_frames() {
    for (request, heard, port) in [
        ("udp(src = 53, dst = inc(1025, count = 60000))", "udp(src = 40000, dst = 53)", 0),
        ("tcp(src = 4000, dst = 22, flags = [syn])", "tcp(src = 22, dst = 4000, flags = [syn, ack])", 0),
        ("udp(src = 68, dst = 67)", "udp(src = 67, dst = 68)", 1),
    ] {
        let denied = format!(
            "stream d like ok {{ to = none, packet = eth() / ipv4(src = 198.18.0.3, dst = 198.18.1.2) / {request} }}"
        );
        let heard =
            format!("packet = eth(src = 02:00:00:00:01:01) / ipv4(src = 198.18.0.1, dst = 198.18.0.3) / {heard}");
        let bytes =
            frames(&first_trial(&compile(&spec(&format!("{heard}, signature = false"), "")))).swap_remove(0).bytes;
        let outcome = through(&text(ROUTED, &denied), |frames| {
            drop_denied(frames);
            frames.push(Frame { bytes: bytes.clone(), port: PortId(port), ..frames[9].clone() });
        });
        assert_eq!(verdicts(&outcome)[1], Pass, "{request}");
    }
}
