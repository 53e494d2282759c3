//! `listen`, on fake devices that answer with ICMP errors, both as a run hears them and from captures.

use trafspec_ir::program::{PortId, Program};
use trafspec_ir::units::Nanos;
use trafspec_runtime::judge::Verdict::{self, Fail, Invalid, Pass};
use trafspec_runtime::results::{ActionRun, Remark};
use trafspec_wire::checksum::sum;

use crate::faulty_devices::{Random, run_and_verify};
use crate::support::{
    FakeDevice, Frame, PORTS, compile, first_trial, frames, mend_ipv4, run_on, simulate, through, try_compile, verdicts,
};

/// Stream `s` sends 20 frames, one each millisecond, from the hosts .1 to .20.
fn spec(statements: &str) -> String {
    format!(
        "{PORTS}
        let packet = eth() / ipv4(src = inc(198.18.0.1, count = 20), dst = 198.19.0.1) / udp()
        stream s {{ from = a, to = b, packet = packet, size = 100B, rate = 1000pps, count = 20 }}
        listen errors {{ on = [a, c], match = ipv4() / icmp(type = 3) }}
        test t {{\nsend s\n{statements}\n}}"
    )
}

/// A router's "destination unreachable", which quotes so many bytes of the frame's packet and goes back to port `a`.
fn error_about(frame: &Frame, code: u8, quoted: usize) -> Frame {
    let mut icmp = vec![3, code, 0, 0, 0, 0, 0, 0];
    icmp.extend(frame.bytes[14..].iter().take(quoted));
    let checksum = !sum(&icmp);
    icmp[2..4].copy_from_slice(&checksum.to_be_bytes());
    let mut bytes = [&frame.bytes[6..12], &[2, 9, 9, 9, 9, 9, 8, 0, 0x45, 0]].concat();
    bytes.extend((20 + icmp.len() as u16).to_be_bytes());
    bytes.extend([0, 0, 0, 0, 64, 1, 0, 0, 198, 18, 0, 254]);
    bytes.extend(&frame.bytes[26..30]);
    bytes.extend(icmp);
    mend_ipv4(&mut bytes, 14);
    Frame { bytes, port: PortId(0), ..frame.clone() }
}

/// Forwards every frame, and sends an error about those from the fifth to the fourteenth.
fn complaining(frames: &mut Vec<Frame>) {
    let errors: Vec<Frame> = frames[4..14].iter().map(|frame| error_about(frame, 1, 28)).collect();
    frames.extend(errors);
}

#[track_caller]
fn both_give(criteria: &str, device: impl FnMut(&mut Vec<Frame>), expected: &[Verdict]) {
    for outcome in run_and_verify(&spec(criteria), device) {
        assert_eq!(verdicts(&outcome), expected, "{:?}", outcome.checks);
    }
}

#[test]
fn each_result_passes_a_device_that_answers_and_fails_a_silent_one() {
    let criteria = "expect errors.received == 10
        expect errors.at(a).received == 10 and errors.at(c).received == 0
        expect errors.rx.pps == 500pps and errors.rx.bps == 500 * (74B + 20B) / 1s
        expect errors.distinct(ipv4.dst) == 10 and errors.distinct(ipv4.src, icmp.code) == 1
        expect errors.arrived(icmp() / ipv4(src = 198.18.0.8/30)).received == 4
        expect errors.received == s.received / 2";
    both_give(criteria, complaining, &[Pass; 6]);
    both_give(criteria, |_| {}, &[Fail; 6]);
    both_give("expect errors.received == 0", complaining, &[Fail]);
    both_give("expect errors.received == 0", |_| {}, &[Pass]);
}

#[test]
fn times_need_an_arrival_and_the_trials_clock() {
    let criteria = spec("expect errors.first_arrival == 4005us\n expect errors.last_arrival < 13ms");
    assert_eq!(run_and_verify(&criteria, complaining).map(|it| verdicts(&it)), [[Pass, Fail], [Invalid; 2]]);
    assert_eq!(verdicts(&through(&criteria, |_| {})), [Fail; 2]);
}

#[test]
fn damaged_frames_break_limits_on_times_and_values() {
    let criteria = "expect errors.first_arrival > 4.5ms\n expect errors.last_arrival < 12.5ms
        expect errors.distinct(ipv4.dst) == 8\n expect errors.distinct(ipv4.src) == 1 and errors.last_arrival < 14ms";
    let damage_both_ends = |frames: &mut Vec<Frame>| {
        complaining(frames);
        frames[20].bytes[36] ^= 1;
        frames[29].bytes[36] ^= 1;
    };
    assert_eq!(verdicts(&through(&spec(criteria), damage_both_ends)), [Fail, Fail, Fail, Pass]);
}

#[test]
fn a_pause_between_sends_neither_dilutes_a_rate_nor_adds_to_it() {
    let text = spec(
        "stream again like s { }\n send again after 1s\n expect errors.rx.pps <= 100pps\n expect errors.rx.pps >= 250pps",
    );
    assert_eq!(verdicts(&through(&text, complaining)), [Fail, Pass]);
    let in_the_pause = |frames: &mut Vec<Frame>| {
        complaining(frames);
        frames[40..].iter_mut().for_each(|error| error.arrival += 500_000_000);
    };
    assert_eq!(verdicts(&through(&text, in_the_pause)), [Invalid; 2]);
}

#[test]
fn a_streams_own_frames_are_not_heard_whole_or_in_doubt() {
    let text = spec("listen any_ip { on = b, match = ipv4() }\n expect any_ip.received == 0");
    assert_eq!(run_and_verify(&text, |_| {}).map(|it| verdicts(&it)), [[Pass]; 2]);
    // With another source and another payload, a frame may be the stream's or the device's.
    let rewritten = |frames: &mut Vec<Frame>| {
        let bytes = &mut frames[3].bytes;
        bytes[26] = 10;
        bytes[40..42].fill(0);
        bytes[42..].fill(0x55);
        mend_ipv4(bytes, 14);
    };
    assert_eq!(run_and_verify(&text, rewritten).map(|it| verdicts(&it)), [[Invalid]; 2]);
}

#[test]
fn an_echo_reply_that_carries_a_signature_does_not_pass_for_silence() {
    let text = spec("listen replies { on = a, match = ipv4() / icmp(type = 0) }\n expect replies.received == 0")
        .replace("udp()", "icmp(type = 8)");
    let echo = |frames: &mut Vec<Frame>| {
        for frame in frames {
            frame.port = PortId(0);
            frame.bytes[..12].rotate_left(6);
            frame.bytes[26..34].rotate_left(4);
            frame.bytes[34..38].fill(0);
            let checksum = !sum(&frame.bytes[34..]);
            frame.bytes[36..38].copy_from_slice(&checksum.to_be_bytes());
        }
    };
    assert_eq!(verdicts(&through(&text, echo)), [Invalid]);
    assert_eq!(verdicts(&through(&text.replace("size = 100B", "size = 100B, signature = false"), echo)), [Fail]);
}

#[test]
fn silence_proves_nothing_where_the_tester_could_not_have_heard() {
    let criteria = "expect errors.received == 0\n expect errors.at(a).received == 0";
    assert_eq!(verdicts(&through(&spec(&format!("allow c down\n{criteria}")), |_| {})), [Invalid, Pass]);
    assert_eq!(verdicts(&through(&spec(&format!("allow a down\n{criteria}")), |_| {})), [Invalid; 2]);
    assert_eq!(verdicts(&through(&spec(&format!("allow a down\n{criteria}")), complaining)), [Fail; 2]);

    let program = compile(&spec(criteria));
    let mut dropping = FakeDevice::new(&program, |_: &mut Vec<Frame>| {});
    dropping.tester.remarks.push(Remark::RxDropped { frames: 1, port: "a".to_owned() });
    assert_eq!(verdicts(&run_on(&program, &mut dropping)), [Invalid; 2]);

    let simulated = simulate(&spec(criteria));
    assert_eq!(verdicts(&simulated), [Invalid; 2]);
    assert!(simulated.problems[0].message.contains("sees no frames of the device's own"));
}

#[test]
fn silence_proves_nothing_of_an_action_that_the_traffic_never_met() {
    let program = compile(&spec("expect errors.received == 0"));
    for (ended, verdict) in [(5_000_000, Pass), (50_000_000, Invalid)] {
        let start = Nanos(1_000_000).time();
        let mut bench = FakeDevice::new(&program, |_: &mut Vec<Frame>| {});
        bench.actions.push(ActionRun {
            name: "cut".to_owned(),
            first_due: Some(start),
            start,
            end: Nanos(ended).time(),
        });
        assert_eq!(verdicts(&run_on(&program, &mut bench)), [verdict]);
    }
}

#[test]
fn frames_that_a_capture_has_from_outside_the_trial_decide_nothing() {
    let late = |frames: &mut Vec<Frame>| {
        let error = error_about(&frames[0], 1, 28);
        frames.push(Frame { arrival: 60_000_000_000, port: PortId(1), ..error });
    };
    let text = spec("expect errors.received == 0\n expect errors.received > 0").replace("[a, c]", "b");
    assert_eq!(verdicts(&run_and_verify(&text, late)[1]), [Invalid; 2]);
}

/// Each frame may be lost, and may draw errors of two codes, on any port, quoting little or all, sound or damaged.
#[test]
fn every_verdict_on_a_random_device_is_the_true_one() {
    let mut seen = [0; 2];
    for seed in 0..150 {
        let mut random = Random::new(seed);
        let bound = random.below(8);
        let comparison = random.pick(&["==", "<=", ">="]);
        let damages = random.one_in(3);
        let text = spec(&format!(
            "expect errors.arrived(icmp(code = 4)).received {comparison} {bound}
             expect errors.at(c).distinct(ipv4.dst) {comparison} {bound}"
        ));
        // Each error's code, port and host, and whether it is sound.
        let mut errors = Vec::new();
        let outcomes = run_and_verify(&text, |frames| {
            for (host, frame) in std::mem::take(frames).into_iter().enumerate() {
                for _ in 0..random.pick(&[0, 0, 1, 2]) {
                    let code = random.pick(&[1, 4]);
                    let mut error = error_about(&frame, code, random.pick(&[28, 60, 1000]));
                    error.port = PortId(random.below(3));
                    let is_sound = !damages || !random.one_in(4);
                    error.bytes[36] ^= u8::from(!is_sound);
                    errors.push((code, error.port.0, host, is_sound));
                    frames.push(error);
                }
                frames.extend((host == 0 || !random.one_in(5)).then_some(frame));
            }
        });
        let values = |with_damaged: bool| {
            let counted = errors.iter().filter(|error| error.3 || with_damaged);
            let mut hosts: Vec<usize> = counted.clone().filter(|error| error.1 == 2).map(|error| error.2).collect();
            hosts.dedup();
            [counted.filter(|error| error.0 == 4 && error.1 != 1).count(), hosts.len()]
        };
        let holds = |value: usize| match comparison {
            "==" => value == bound,
            "<=" => value <= bound,
            _ => value >= bound,
        };
        for outcome in outcomes {
            for (at, verdict) in verdicts(&outcome).into_iter().enumerate() {
                // A damaged error is no answer, and yet it breaks a limit.
                let is_true = holds(values(false)[at]) && holds(values(true)[at]);
                assert_eq!(verdict, if is_true { Pass } else { Fail }, "seed {seed}: {:?}", outcome.checks[at]);
                seen[usize::from(is_true)] += 1;
            }
        }
    }
    assert!(seen.iter().all(|&verdicts| verdicts > 100), "{seen:?}");
}

#[test]
fn what_a_listen_cannot_give_does_not_compile() {
    for (statements, words) in [
        ("expect errors.lost == 0", "has no result or attribute `lost`"),
        ("expect errors.at(b).received == 0", "does not listen on `b`"),
        ("expect errors.during(0s, 1ms).received == 0", "cannot follow"),
        ("expect errors.each(ipv4.src).received == 0", "cannot follow"),
        ("send errors", "expected a stream"),
        ("listen x { on = a }", "has no `match`"),
        ("listen x { on = [], match = arp() }", "listens on no port"),
        ("listen x { on = a, match = ipv4(ttl = inc(1, count = 2)) }", "takes a value, a list or a prefix"),
        ("listen x for i in 1..2 { on = a, match = arp() }\n expect x.received == 0", "one listen at a time"),
        ("measure m = throughput(s)\n expect m.errors.received == 0", "a measure does not listen"),
        ("expect errors.arrived(icmp(id = i)).received == 0 for i in 1..2000", "at most 1024 counts"),
    ] {
        let compiled = try_compile(&spec(statements));
        let said = format!("{:?}", compiled.diagnostics);
        assert!(compiled.program.is_none() && said.contains(words), "{statements}: {said}");
    }
}

#[test]
fn it_needs_format_2_is_stored_whole_and_reserves_no_word() {
    let program = compile(&spec("expect errors.arrived(icmp(code = 4)).distinct(ipv4.dst) > 0"));
    assert_eq!(program.least_format(), 2);
    assert_eq!(Program::from_json(&serde_json::to_string(&program).unwrap()).unwrap(), program);

    let named = format!(
        "{PORTS}stream s {{ from = a, to = b, packet = eth(), rate = 1000pps }}
        stream listen like s {{ }}
        test t {{ send s, listen for 5ms\n expect listen.received == 5 }}"
    );
    assert_eq!(verdicts(&simulate(&named)), [Pass]);
}

#[test]
fn a_pattern_that_looks_for_a_streams_own_frames_gets_a_warning() {
    let warns = |pattern: &str| {
        let text =
            crate::support::spec("", "own.received == 0") + &format!("\nlisten own {{ on = b, match = {pattern} }}");
        format!("{:?}", try_compile(&text).diagnostics).contains("never counts a stream's frames")
    };
    assert!(warns("ipv4(ttl = 64)"));
    assert!(!warns("ipv4(ttl = 1)") && !warns("ipv4()"));
}

#[test]
fn the_least_quote_of_a_segment_is_matched_by_its_ports() {
    let listen =
        |port: u16| format!("listen to_{port} {{ on = a, match = icmp(type = 3) / ipv4() / tcp(dst = {port}) }}");
    let text = spec("expect to_23.received == 10 and to_22.received == 0").replace("udp()", "tcp(dst = 23)");
    assert_eq!(verdicts(&through(&format!("{text}\n{}\n{}", listen(22), listen(23)), complaining)), [Pass]);
}

#[test]
fn a_list_of_flags_is_not_taken_for_several_choices() {
    let text = spec("expect errors.received == 0").replace("icmp(type = 3)", "tcp(flags = [rst + ack, syn + ack])");
    assert!(format!("{:?}", try_compile(&text).diagnostics).contains("a list of lists"));
}

#[test]
fn a_query_with_a_wrong_checksum_is_not_received() {
    let text = spec("expect queries.received == 1") + "\nlisten queries { on = a, match = igmp() }";
    for (last, verdict) in [(0x9b, Pass), (0x9c, Fail)] {
        let query = |frames: &mut Vec<Frame>| {
            let mut frame = error_about(&frames[0], 0, 0);
            frame.bytes[23] = 2;
            frame.bytes[34..].copy_from_slice(&[0x11, 100, 0xee, last, 0, 0, 0, 0]);
            mend_ipv4(&mut frame.bytes, 14);
            frames.push(frame);
        };
        assert_eq!(verdicts(&through(&text, query)), [verdict]);
    }
}

#[test]
fn a_pattern_that_no_frame_can_match_is_refused() {
    let compiles = |pattern: &str| {
        let text = spec("expect errors.received == 0").replace("ipv4() / icmp(type = 3)", pattern);
        try_compile(&text).program.is_some()
    };
    for pattern in
        ["vlan(id = 10) / udp()", "icmp() / udp()", "ipv6() / icmp()", "ipv4() / vxlan()", "vxlan() / ipv4()"]
    {
        assert!(!compiles(pattern), "{pattern}");
    }
    for pattern in
        ["eth() / ipv4() / udp()", "icmp() / ipv4() / udp()", "vxlan() / eth() / ipv4()", "ipv6() / icmpv6()"]
    {
        assert!(compiles(pattern), "{pattern}");
    }
}

#[test]
fn a_datagram_with_a_wrong_checksum_is_not_received() {
    let text = spec("expect replies.received == 1") + "\nlisten replies { on = a, match = udp(src = 69) }";
    for (damage, verdict) in [(0, Pass), (0x55, Fail)] {
        let reply = |frames: &mut Vec<Frame>| {
            let mut frame = error_about(&frames[0], 0, 0);
            frame.bytes[23] = 17;
            frame.bytes[34..].copy_from_slice(&[0, 69, 0x30, 0, 0, 8, 0, 1]);
            mend_ipv4(&mut frame.bytes, 14);
            crate::mangle::mend_checksums(&mut frame.bytes, 14);
            frame.bytes[40] ^= damage;
            frames.push(frame);
        };
        assert_eq!(verdicts(&through(&text, reply)), [verdict]);
    }
}

#[test]
fn a_frame_that_no_host_would_accept_is_not_received() {
    type Damage = fn(&mut Vec<u8>);
    const V4: &str = "ipv4(src = 10.0.0.1, dst = 10.0.0.2)";
    const V6: &str = "ipv6(src = 2001:db8::1, dst = 2001:db8::2)";
    let flip_last: Damage = |bytes| *bytes.last_mut().unwrap() ^= 1;
    let leave_unfinished: Damage = |bytes| {
        let pseudo_header = [&bytes[26..34], &[0, 17], &bytes[38..40]].concat();
        bytes[40..42].copy_from_slice(&sum(&pseudo_header).to_be_bytes());
    };
    let cases: [(String, Damage, Verdict); 6] = [
        (format!("{V4} / sctp()"), flip_last, Fail),
        (format!("{V4} / udp(checksum = 0) / bth()"), flip_last, Fail),
        (format!("{V4} / udp(checksum = 0) / vxlan() / eth() / {V4} / udp()"), flip_last, Fail),
        (format!("{V6} / udp()"), |bytes| bytes[60..62].fill(0), Fail),
        (format!("{V4} / udp(checksum = 0)"), |bytes| bytes[38] = 1, Fail),
        (format!("{V4} / udp()"), leave_unfinished, Invalid),
    ];
    for (headers, damage, verdict) in cases {
        let own = format!("packet = eth(src = 02:09:09:09:09:09) / {headers}, size = 150B, signature = false");
        let sound = frames(&first_trial(&compile(&crate::support::spec(&own, ""))));
        let mut damaged = sound[0].bytes.clone();
        damage(&mut damaged);
        let text =
            spec("expect heard.received >= 1") + "\nlisten heard { on = a, match = eth(src = 02:09:09:09:09:09) }";
        for (bytes, verdict) in [(&sound[0].bytes, Pass), (&damaged, verdict)] {
            let send = |frames: &mut Vec<Frame>| {
                frames.push(Frame { bytes: bytes.clone(), port: PortId(0), ..frames[19].clone() })
            };
            assert_eq!(verdicts(&through(&text, send)), [verdict], "{headers}");
        }
    }
}
