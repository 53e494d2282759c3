//! `answer`, against hosts that are sound, that refuse, and that cheat.

use trafspec_ir::program::{Metric, PortId, Subject, scramble};
use trafspec_ir::units::Exact;
use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};
use trafspec_runtime::judge::{TestOutcome, Verdict};
use trafspec_wire::checksum::{fold, pseudo_header, sum};

use crate::support::{
    FakeDevice, Frame, PORTS, assert_passes, compile, mend_ipv4, run_on, simulate, through, try_compile, verdicts,
};

const IP: &str = "eth() / ipv4(src = 198.18.0.2, dst = 198.18.0.1)";
/// Each is a request's transport header, and its `answer`.
const PING: [&str; 2] = ["icmp(type = 8)", "icmp()"];
const SYN: [&str; 2] = ["tcp(src = 1024, dst = 80, flags = [syn])", "tcp()"];
const UDP: [&str; 2] = ["udp(dst = 7)", "udp()"];
const DNS: [&str; 2] = ["udp(dst = 53) / raw(\"1234 0100\")", "udp()"];
const FIXED_UDP: [&str; 2] = ["udp(src = 7000, dst = 7)", "udp()"];
const REQUESTS: [[&str; 2]; 4] = [PING, SYN, UDP, DNS];

/// Where the transport header starts.
const TRANSPORT: usize = 34;
const MS: u64 = 1_000_000;

fn stream([request, answer]: [&str; 2], attributes: &str) -> String {
    format!(
        "{PORTS}stream base {{ from = a, to = a, packet = {IP} / {request}, answer = {answer}, rate = 1kpps, count = 20 }}
         stream s like base {{ {attributes} }}\n"
    )
}

fn spec(request: [&str; 2], attributes: &str, criteria: &str) -> String {
    let expects: String = criteria.lines().map(|line| format!("expect {line}\n")).collect();
    format!("{}test t {{ send s\n{expects} }}", stream(request, attributes))
}

/// Gives a packet the right IPv4 and transport checksums.
fn mend(bytes: &mut [u8]) {
    let end = 14 + usize::from(u16::from_be_bytes([bytes[16], bytes[17]]));
    let (at, pseudo) = match bytes[23] {
        1 => (2, 0),
        protocol => (if protocol == 6 { 16 } else { 6 }, pseudo_header(&bytes[26..34], protocol, end - TRANSPORT)),
    };
    bytes[TRANSPORT + at..][..2].fill(0);
    let checksum = !fold(pseudo + u64::from(sum(&bytes[TRANSPORT..end])));
    bytes[TRANSPORT + at..][..2].copy_from_slice(&checksum.to_be_bytes());
    mend_ipv4(bytes, 14);
}

/// Exchanges the addresses and ports, and changes nothing else.
fn turn_around(frame: &mut Frame) {
    frame.bytes[..12].rotate_left(6);
    frame.bytes[26..34].rotate_left(4);
    if frame.bytes[23] != 1 {
        frame.bytes[34..38].rotate_left(2);
    }
}

fn answer(frame: &mut Frame) {
    turn_around(frame);
    let bytes = &mut frame.bytes;
    match bytes[23] {
        1 => bytes[TRANSPORT] = 0,
        6 => {
            let next = u32::from_be_bytes(bytes[38..42].try_into().unwrap()).wrapping_add(1);
            bytes[38..42].copy_from_slice(&[9; 4]);
            bytes[42..46].copy_from_slice(&next.to_be_bytes());
            bytes[47] = 0x12;
        }
        _ if bytes[35] == 53 => bytes[44] |= 0x80,
        _ => {}
    }
    mend(bytes);
}

/// Answers a SYN with a reset, and anything else with "port unreachable".
fn refuse(frame: &mut Frame) {
    if frame.bytes[23] == 6 {
        answer(frame);
        frame.bytes[47] = 0x14;
    } else {
        let quoted = frame.bytes[14..].to_vec();
        turn_around(frame);
        frame.bytes.truncate(TRANSPORT);
        frame.bytes.extend([3, 3, 0, 0, 0, 0, 0, 0].iter().chain(&quoted));
        frame.bytes[16..18].copy_from_slice(&(28 + quoted.len() as u16).to_be_bytes());
        frame.bytes[23] = 1;
    }
    mend(&mut frame.bytes);
}

/// Answers from another port, or with another echo id.
fn answer_as_another(frame: &mut Frame) {
    answer(frame);
    let at = if frame.bytes[23] == 1 { TRANSPORT + 4 } else { TRANSPORT };
    frame.bytes[at] ^= 0x40;
    mend(&mut frame.bytes);
}

fn answer_with_bad_checksum(frame: &mut Frame) {
    answer(frame);
    let at = match frame.bytes[23] {
        1 => 2,
        6 => 16,
        _ => 6,
    };
    // A UDP checksum of 0 would be no checksum at all.
    let byte = &mut frame.bytes[TRANSPORT + at];
    *byte = if *byte == 0x55 { 0x56 } else { 0x55 };
}

fn each(host: fn(&mut Frame)) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| frames.iter_mut().for_each(host)
}

#[track_caller]
fn assert_fails_saying(outcome: &TestOutcome, words: &str) {
    assert_eq!(outcome.verdict(), Fail, "{:#?}", outcome.checks);
    let lines = &outcome.trials[0].results.why;
    assert!(lines.iter().any(|line| line.text.contains(words)), "`{words}` is not in {lines:#?}");
}

#[test]
fn a_sound_host_passes_with_the_round_trip_as_latency() {
    let criteria = "s.received == 20 and s.duplicates == 0 and s.corrupted == 0 and s.misdirected == 0
        s.latency.min == 5us and s.latency.max == 5us and s.reordered == 0
        s.during(0s, 5ms).received == 5 and s.arrived(ipv4(src = 198.18.0.1)).received == 20";
    for request in REQUESTS {
        for attributes in ["", "size = 200B", "burst = 5, to = any([a, b])"] {
            let criteria = if attributes.contains("burst") { "s.lost == 0" } else { criteria };
            assert_passes(&through(&spec(request, attributes, criteria), each(answer)));
        }
    }
}

#[test]
fn streams_to_one_service_and_shuffled_streams_have_no_requests_alike() {
    for [request, _] in REQUESTS {
        let shuffled = format!(
            "packet = eth() / ipv4(src = inc(198.18.0.2, count = 4), dst = 198.18.0.1) / {request}, order = shuffled"
        );
        let streams = stream([request, "ipv4()"], &shuffled);
        let text = format!("{streams}test t {{ send s, base\nexpect base.lost == 0 and s.lost == 1 }}");
        assert_passes(&through(&text, |frames| {
            let lost = frames.iter().rposition(|frame| frame.departure.stream.0 == 0).unwrap();
            frames.remove(lost);
            frames.iter_mut().for_each(answer);
        }));
    }
}

#[test]
fn a_refusal_is_an_answer_only_if_the_pattern_asks_for_it() {
    let refused = |request| through(&spec(request, "", "s.lost == 0"), each(refuse));
    assert_fails_saying(&refused(SYN), "20 TCP resets came back on a from 198.18.0.1");
    for request in [UDP, DNS, PING, [UDP[0], "ipv4()"]] {
        assert_fails_saying(&refused(request), "20 ICMP \"port unreachable\" came back on a");
    }
    for request in [[SYN[0], "tcp(flags = [rst, ack])"], [UDP[0], "icmp()"], [PING[0], "icmp(type = 3)"]] {
        assert_passes(&refused(request));
        assert_fails_saying(&through(&spec(request, "", "s.lost == 0"), each(answer)), "20 replies on a did not match");
    }
}

#[test]
fn a_device_that_sends_the_request_back_fails() {
    for request in REQUESTS {
        let text = spec(request, "", "s.received > 0");
        assert_fails_saying(&through(&text, |_| {}), "20 of its own requests came back on a");
        // That is just what a UDP echo service does.
        if request != UDP {
            assert_fails_saying(&through(&text, each(turn_around)), "20 of its own requests came back on a");
        }
        let forwarded = through(&spec(request, "", "s.misdirected == 0"), each(|frame| frame.port = PortId(1)));
        assert_fails_saying(&forwarded, "20 misdirected, all on b");
        let one_armed =
            through(&spec(request, "to = none", "s.misdirected == 0"), each(|frame| frame.port = PortId(0)));
        assert_fails_saying(&one_armed, "20 misdirected, all on a");
    }
}

#[test]
fn an_answer_that_is_damaged_or_from_another_port_fails() {
    for request in REQUESTS {
        let text = spec(request, "", "s.received > 0");
        assert_fails_saying(&through(&text, each(answer_with_bad_checksum)), "checksum");
        assert_fails_saying(&through(&text, each(answer_as_another)), "fit none of its requests");
    }
    let other_data = each(|frame| {
        frame.bytes[45] ^= 1;
        answer(frame);
    });
    assert_fails_saying(&through(&spec(PING, "", "s.corrupted == 0"), other_data), "other data than its request");
    let other_id = each(|frame| {
        frame.bytes[42] ^= 1;
        answer(frame);
    });
    assert_fails_saying(&through(&spec(DNS, "", "s.received > 0"), other_id), "fit none of its requests");
}

/// Puts a frame in VLAN 7.
fn tag(frame: &mut Frame) {
    frame.bytes.splice(12..12, [0x81, 0, 0, 7]);
}

/// Puts a frame's packet inside another IPv4 packet.
fn tunnel(frame: &mut Frame) {
    let mut outer = frame.bytes[14..TRANSPORT].to_vec();
    let length = u16::from_be_bytes([outer[2], outer[3]]) + 20;
    outer[2..4].copy_from_slice(&length.to_be_bytes());
    outer[9] = 4;
    frame.bytes.splice(14..14, outer);
    mend_ipv4(&mut frame.bytes, 14);
}

#[test]
fn an_answer_that_its_client_would_never_get_fails_unless_the_pattern_asks_for_that() {
    let other_mac: fn(&mut Frame) = |frame| frame.bytes[5] = 0x99;
    for (change, words, named) in [
        (other_mac, "for another MAC", "eth(dst = 02:00:00:00:00:99)"),
        (tag, "on another VLAN", "vlan(id = 7)"),
        (tunnel, "in a tunnel", "ipv4() / ipv4()"),
    ] {
        let host = |frames: &mut Vec<Frame>| {
            frames.iter_mut().for_each(answer);
            frames.iter_mut().for_each(change);
        };
        for request in REQUESTS {
            assert_fails_saying(&through(&spec(request, "", "s.received > 0"), host), words);
        }
        let pattern = if named.contains("ipv4") { named.to_owned() } else { format!("{named} / ipv4()") };
        assert_passes(&through(&spec([PING[0], &pattern], "", "s.lost == 0"), host));
    }
}

#[test]
fn each_answer_must_come_back_on_the_vlan_of_its_own_request() {
    let packet = format!("packet = {} / icmp(type = 8)", IP.replace("eth()", "eth() / vlan(id = inc(7, count = 4))"));
    let text = spec(PING, &packet, "s.lost == 0\ns.received == 5");
    let host = |keeps_vlan: bool| {
        move |frames: &mut Vec<Frame>| {
            for frame in frames {
                let own: Vec<u8> = frame.bytes.drain(12..16).collect();
                answer(frame);
                if keeps_vlan {
                    frame.bytes.splice(12..12, own);
                } else {
                    tag(frame);
                }
            }
        }
    };
    assert_eq!(verdicts(&through(&text, host(true))), [Pass, Fail]);
    assert_eq!(verdicts(&through(&text, host(false))), [Fail, Pass]);
}

#[test]
fn a_dns_response_must_repeat_its_question_and_have_its_records() {
    // This asks for the address of `ab`.
    let query = ["udp(dst = 53) / raw(\"1234 0100 0001 0000 0000 0000 02 6162 00 0001 0001\")", "udp()"];
    const DNS_START: usize = TRANSPORT + 8;
    let with_bytes = |changes: &'static [(usize, u8)]| {
        through(&spec(query, "", "s.lost == 0"), move |frames| {
            for frame in frames {
                for &(at, byte) in changes {
                    frame.bytes[DNS_START + at] = byte;
                }
                answer(frame);
            }
        })
    };
    let capital = &[(13, b'A')];
    let bare_refusal = &[(3, 5), (5, 0)];
    let truncated = &[(2, 3)];
    for changes in [&[][..], capital, bare_refusal, truncated] {
        assert_passes(&with_bytes(changes));
    }
    let other_name = &[(13, b'x')][..];
    let other_type = &[(17, 28)];
    let no_question = &[(5, 0)];
    for changes in [other_name, other_type, no_question] {
        assert_fails_saying(&with_bytes(changes), "another question");
    }
    assert_fails_saying(&with_bytes(&[(7, 1)]), "lacks records");
    assert_fails_saying(&with_bytes(&[(2, 3), (7, 1)]), "lacks records");
}

#[test]
fn a_syn_ack_with_a_malformed_option_is_no_answer() {
    let request = ["tcp(src = 1024, dst = 80, flags = [syn], options = [mss(1460)])", "tcp()"];
    let with_length = |length: u8| {
        through(&spec(request, "", "s.lost == 0"), move |frames| {
            for frame in frames {
                frame.bytes[TRANSPORT + 21] = length;
                answer(frame);
            }
        })
    };
    assert_passes(&with_length(4));
    for length in [0, 1, 32] {
        assert_fails_saying(&with_length(length), "has an option whose length");
    }
}

#[test]
fn a_host_that_must_stay_silent_fails_by_answering() {
    let text = spec([SYN[0], "tcp(flags = [syn, ack])"], "to = none", "s.misdirected == 0");
    assert_passes(&through(&text, each(refuse)));
    assert_fails_saying(&through(&text, each(answer)), "20 misdirected");
}

#[test]
fn the_answers_to_an_earlier_trial_are_not_this_ones() {
    let signed = [(FIXED_UDP, "signature = true")];
    for (request, attributes) in REQUESTS.map(|request| (request, "")).into_iter().chain(signed) {
        let trials = "trial one { send s }\ntrial two { send s\nexpect s.received > 0 }";
        let mut held = Vec::new();
        let outcome = through(&format!("{}test t {{ {trials} }}", stream(request, attributes)), |frames| {
            frames.iter_mut().for_each(answer);
            std::mem::swap(frames, &mut held);
        });
        assert_eq!(verdicts(&outcome), [Fail], "{request:?}");
    }
}

#[test]
fn a_second_answer_never_stands_in_for_that_to_an_identical_request() {
    // The host answers request 4 again, just when the answer to request 5 is due.
    let cheat = |frames: &mut Vec<Frame>| {
        frames.iter_mut().for_each(answer);
        frames[5].bytes = frames[4].bytes.clone();
    };
    let verdict = |request, attributes| through(&spec(request, attributes, "s.lost == 0"), cheat).verdict();
    assert_eq!(REQUESTS.map(|request| verdict(request, "")), [Fail; 4]);
    assert_eq!(verdict(FIXED_UDP, "signature = true"), Fail);
    assert_eq!(verdict(FIXED_UDP, ""), Invalid);
    assert_eq!(verdict(["tcp(seq = 1, flags = [syn])", "tcp()"], ""), Invalid);

    let text = spec(FIXED_UDP, "", "s.lost == 0");
    assert!(format!("{:?}", try_compile(&text).diagnostics).contains("the requests of `s` repeat"));
    let loses_one = |frames: &mut Vec<Frame>| {
        frames.remove(5);
        frames.iter_mut().for_each(answer);
    };
    assert_eq!(through(&text, loses_one).verdict(), Fail);
    for attributes in ["signature = true", "rate = 0.4pps"] {
        assert_passes(&through(&spec(FIXED_UDP, attributes, "s.lost == 0 and s.latency.max == 5us"), each(answer)));
        assert_passes(&through(&spec(FIXED_UDP, attributes, "s.lost == 1 and s.latency.max == 5us"), loses_one));
    }
}

#[test]
fn an_answer_to_a_forgotten_request_is_in_doubt_and_not_a_loss() {
    let text = spec(SYN, "count = 270000, rate = 1Mpps", "s.lost == 0\ns.received >= 269999");
    let outcome = through(&text, |frames| {
        frames.iter_mut().for_each(answer);
        let arrival = frames.last().unwrap().arrival;
        let late = frames.remove(0);
        frames.push(Frame { arrival, ..late });
    });
    assert_eq!(verdicts(&outcome), [Invalid, Pass]);
}

#[test]
fn throughput_is_the_highest_rate_at_which_every_request_is_answered() {
    let search =
        "measure m = throughput(s, duration = 1ms, resolution = 1%)\nexpect m.pps >= 280kpps and m.pps <= 320kpps";
    for request in REQUESTS {
        let text = format!("{}test t {{ {search} }}", stream(request, ""));
        assert_passes(&through(&text, |frames| {
            // The host answers 300 requests in each millisecond.
            let in_each_millisecond = frames.chunk_by(|one, next| one.arrival / 1_000_000 == next.arrival / 1_000_000);
            *frames = in_each_millisecond.flat_map(|requests| requests.iter().take(300)).cloned().collect();
            frames.iter_mut().for_each(answer);
        }));
    }
}

#[test]
fn what_cannot_be_answered_is_refused_by_name() {
    let refusals = [
        (UDP, "packet = eth() / arp()", "could show which request"),
        (["tcp(flags = [ack])", "tcp()"], "", "must be a SYN"),
        (["icmp()", "icmp()"], "", "must be an echo request"),
        (SYN, "signature = true", "has no payload"),
        (SYN, "size = imix", "one fixed size"),
        (UDP, "to = [a, b]", "comes to one port"),
        (UDP, "arrives = eth() / ipv4() / udp()", "both `arrives` and `answer`"),
        (UDP, "reassemble = true", "both `reassemble` and `answer`"),
        (UDP, "track = [udp.src]", "cannot be tracked"),
        (UDP, "packet = eth() / ipv4(dst = 224.0.0.1) / udp()", "must come from the address"),
    ];
    let mut specs = Vec::from(refusals.map(|(request, attributes, why)| (spec(request, attributes, ""), why)));
    specs.push((spec(UDP, "", "s.each(udp.src).lost == 0"), "other values in each trial"));
    for (text, why) in specs {
        let compiled = try_compile(&text);
        let diagnostics = format!("{:?}", compiled.diagnostics);
        assert!(compiled.program.is_none() && diagnostics.contains(why), "{why}: {diagnostics}");
    }
    let text = spec(PING, "", "s.lost == 0");
    assert_eq!(compile(&text).least_format(), 2);
    assert!(simulate(&text).problems[0].message.contains("the simulator has no host"));
}

/// What a faulty host has done to the requests of one trial.
#[derive(Default)]
struct Model {
    received: u64,
    duplicates: u64,
    corrupted: u64,
    misdirected: u64,
}

impl Model {
    /// Returns what the host sends for one request, which is up to three replies at any time in the next 30ms.
    fn serve(&mut self, request: &Frame, earlier: Option<&Frame>, draw: &mut impl FnMut(u64) -> u64) -> Vec<Frame> {
        let mut replies = Vec::new();
        let mut answers = 0u64;
        for _ in 0..[1, 1, 1, 0, 2, 3][draw(6) as usize] {
            let mut reply = Frame { arrival: request.arrival + draw(30 * MS), ..request.clone() };
            match draw(12) {
                0 => refuse(&mut reply),
                1 => answer_as_another(&mut reply),
                2 => {}
                3 => {
                    let Some(earlier) = earlier else { continue };
                    reply.bytes.clone_from(&earlier.bytes);
                    answer(&mut reply);
                }
                4 => {
                    answer_with_bad_checksum(&mut reply);
                    self.corrupted += 1;
                }
                5 => {
                    answer(&mut reply);
                    reply.port = PortId(2);
                    self.misdirected += 1;
                }
                _ => {
                    answer(&mut reply);
                    answers += 1;
                }
            }
            replies.push(reply);
        }
        self.received += answers.min(1);
        self.duplicates += answers.saturating_sub(1);
        replies
    }
}

#[test]
fn the_counts_are_those_of_a_model_of_a_faulty_host() {
    let mut verdicts_on_repeats: Vec<Verdict> = Vec::new();
    for seed in 0..300u64 {
        let mut state = seed << 32;
        let mut draw = move |below: u64| {
            state += 1;
            scramble(state) % below
        };
        let request = [PING, SYN, UDP, DNS, FIXED_UDP][draw(5) as usize];
        let repeats = request == FIXED_UDP;
        let count = 2 + draw(if repeats { 4 } else { 60 });
        let is_signed = request != SYN && !repeats && draw(3) == 0;
        let attributes = format!("count = {count}, burst = {}, signature = {is_signed}", 1 + draw(3));
        let trials = "trial one { send s }\ntrial two { send s\nexpect s.lost == 0 }";
        let program = compile(&format!("{}test t {{ {trials} }}", stream(request, &attributes)));

        let mut model = Model::default();
        let mut earlier: Vec<Frame> = Vec::new();
        let host = |frames: &mut Vec<Frame>| {
            model = Model::default();
            let requests = std::mem::take(frames);
            for (at, request) in requests.iter().enumerate() {
                frames.extend(model.serve(request, earlier.get(at), &mut draw));
            }
            frames.sort_by_key(|frame| frame.arrival);
            earlier = requests;
        };
        let outcome = run_on(&program, &mut FakeDevice::new(&program, host));

        let verdict = verdicts(&outcome)[0];
        if repeats {
            assert!(verdict != Pass || model.received == count, "seed {seed}");
            assert!(verdict != Fail || model.received < count, "seed {seed}");
            verdicts_on_repeats.push(verdict);
            continue;
        }
        assert_eq!(verdict, if model.received == count { Pass } else { Fail }, "seed {seed}");
        let summary = outcome.trials[1].results.summary(&Subject::All, None);
        let Model { received, duplicates, corrupted, misdirected } = model;
        let expected = [("received", received), ("duplicates", duplicates), ("misdirected", misdirected)];
        // A lost answer may have been damaged beyond recognition, so `corrupted` is known only if it explains all losses.
        let explained = (count - received <= corrupted).then_some(("corrupted", corrupted));
        for (name, frames) in expected.into_iter().chain(explained) {
            let reading = summary.get(Metric::from_name(name).unwrap());
            assert_eq!(reading.value().map(|it| it.value), Some(Exact::from(frames)), "{name}, seed {seed}");
        }
    }
    assert!(verdicts_on_repeats.contains(&Fail) && verdicts_on_repeats.contains(&Invalid));
}

#[test]
fn an_answer_from_another_address_or_port_is_not_taken_for_silence() {
    let from_another_address = |frame: &mut Frame| {
        answer(frame);
        frame.bytes[29] = 9;
        mend(&mut frame.bytes);
    };
    for (request, host) in [(PING, from_another_address as fn(&mut Frame)), (UDP, answer_as_another)] {
        let text = spec(request, "to = none", "s.misdirected == 0");
        assert_passes(&through(&text, Vec::clear));
        assert_eq!(
            verdicts(&through(&text, |frames| {
                each(host)(frames);
                frames.iter_mut().for_each(|frame| frame.port = PortId(0));
            })),
            [Invalid]
        );
    }
}

#[test]
fn a_listen_hears_the_answers_too() {
    let criteria = "replies.received <= 10\nreplies.received == s.received";
    let text = format!("{}\nlisten replies {{ on = a, match = icmp(type = 0) }}", spec(PING, "", criteria));
    assert_eq!(verdicts(&through(&text, each(answer))), [Fail, Pass]);
}
