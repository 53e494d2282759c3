//! The `why` lines of known faults, word for word, both in a run and from captures.

mod truth;

use trafspec_ir::frames::Offered;
use trafspec_ir::program::{Port, PortId};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Nanos, Quantity, Unit};
use trafspec_runtime::analyser::Arrival;
use trafspec_runtime::backend::{Backend, BackendError, Control};
use trafspec_runtime::backends::live::shards::Shard;
use trafspec_runtime::judge::TestOutcome;
use trafspec_runtime::results::{Provided, Remark, TesterReport, TrialResults};
use trafspec_wire::signature::TrialTag;

use crate::faulty_devices::{pcap, run_and_verify};
use crate::mangle::{fragment, icmp_error, mend_checksums};
use crate::support::*;

const A: PortId = PortId(0);
const B: PortId = PortId(1);
const C: PortId = PortId(2);
const PORTS_VARY: &str =
    "count = 5000, packet = eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1) / udp(src = inc(1000, count = 500))";

/// Each line of the first trial, after its code.
fn lines(outcome: &TestOutcome) -> Vec<String> {
    outcome.trials[0].results.why.iter().map(|line| format!("{} {}", line.code.name(), line.text)).collect()
}

#[track_caller]
fn assert_lines(text: &str, device: impl FnMut(&mut Vec<Frame>), expected: &[&str]) {
    let [run, verified] = run_and_verify(text, device);
    assert_eq!(lines(&run), expected);
    assert_eq!(lines(&verified), expected, "from captures");
}

fn dropping(is_lost: impl Fn(&Frame) -> bool) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| frames.retain(|frame| !is_lost(frame))
}

fn source_port(frame: &Frame) -> u16 {
    u16::from_be_bytes([frame.bytes[34], frame.bytes[35]])
}

/// Turns a frame into the error that a router at 10.0.0.1 sends back for it.
fn reject(frame: &mut Frame, header: [u8; 8]) {
    frame.bytes = icmp_error(&frame.bytes, 14);
    frame.bytes[34..42].copy_from_slice(&header);
    mend_checksums(&mut frame.bytes, 14);
    frame.port = A;
}

fn arp_request(tags: &[u8], from: [u8; 4], target: [u8; 4]) -> Vec<u8> {
    let device = [2, 9, 9, 9, 9, 9];
    [&[0xff; 6][..], &device, tags, &[8, 6, 0, 1, 8, 0, 6, 4, 0, 1], &device, &from, &[0; 6], &target, &[0; 18]]
        .concat()
}

#[test]
fn a_trial_without_harm_has_no_lines() {
    assert_lines(&spec("", ""), |_| {}, &[]);
    let rejecting = |frames: &mut Vec<Frame>| frames.iter_mut().for_each(|it| reject(it, [3, 13, 0, 0, 0, 0, 0, 0]));
    assert_lines(&spec("to = none", ""), rejecting, &[]);
}

#[test]
fn an_icmp_error_is_put_to_the_stream_that_it_quotes() {
    // The quote of a short frame takes in its signature, and that of a long one does not.
    for size in ["128B", "1400B"] {
        let text = spec(&format!("size = {size}"), "").replace("send s", "send s, base");
        let device = |frames: &mut Vec<Frame>| {
            let large = frames.iter_mut().filter(|frame| frame.bytes.len() > 100);
            large.for_each(|frame| reject(frame, [3, 4, 0, 0, 0, 0, 0, 68]));
        };
        let expected = [
            "icmp_too_big s: 10 ICMP \"fragmentation needed\" came back on a from 10.0.0.1, quoting this stream, with an MTU of 68",
            "nothing_arrived s: none of its 10 frames arrived, on b or on any other port; other traffic from a to b did",
        ];
        assert_lines(&text, device, &expected);
    }
}

#[test]
fn an_icmp_error_that_fits_two_streams_says_so_and_one_about_other_packets_is_ignored() {
    let text =
        spec("size = 1400B", "").replace("send s", "send s, twin").replace("test t", "stream twin like s {}\ntest t");
    let outcome = through(&text, |frames| reject(&mut frames[0], [11, 0, 0, 0, 0, 0, 0, 0]));
    assert!(
        lines(&outcome)[0].ends_with("quoting headers that this stream shares with `twin`"),
        "{:?}",
        lines(&outcome)
    );
    let about_others = |frames: &mut Vec<Frame>| {
        frames[0].bytes[37] = 99;
        reject(&mut frames[0], [11, 0, 0, 0, 0, 0, 0, 0]);
    };
    assert_eq!(lines(&through(&text, about_others)), ["lost_frames s: 1 lost: frame 0, sent at 0s"]);
}

#[test]
fn a_question_is_reported_only_if_the_port_lacks_the_address() {
    let text = spec("", "").replace("b { speed", "b { address = 198.19.0.2, gateway = 198.19.0.254, speed");
    let asking = |target: [u8; 4]| {
        move |frames: &mut Vec<Frame>| {
            frames.iter_mut().for_each(|frame| frame.bytes = arp_request(&[], [198, 19, 0, 254], target));
        }
    };
    let silence = "nothing_arrived s: none of its 10 frames arrived, on b or on any other port";
    let asked = |subject, address| {
        format!(
            "neighbour_unanswered {subject}: the device asked on b who has {address}, and no port has that `address`"
        )
    };
    assert_lines(&text, asking([198, 19, 0, 1]), &[&asked("s", "198.19.0.1"), silence]);
    assert_lines(&text, asking([198, 19, 0, 9]), &[&asked("port b", "198.19.0.9"), silence]);
    assert_lines(&text, asking([198, 19, 0, 2]), &[silence]);
    assert_lines(&text, asking([198, 19, 0, 254]), &[silence]);
}

#[test]
fn signs_of_another_vlan_are_reported() {
    let text = spec("packet = eth() / vlan(id = 10) / ipv4() / udp()", "");
    let chatting_on = |vlan: u8| {
        move |frames: &mut Vec<Frame>| {
            frames.truncate(1);
            frames[0].bytes = arp_request(&[0x81, 0, 0, vlan], [10, 0, 0, 1], [10, 0, 0, 2]);
            frames[0].port = A;
        }
    };
    let heard =
        "other_vlan s: it is sent with vlan.id 10, and every tagged frame that a heard from others had vlan.id 20";
    assert_eq!(lines(&through(&text, chatting_on(20)))[0], heard);
    assert_eq!(lines(&through(&text, chatting_on(10))).len(), 1);
    let leaking = |frames: &mut Vec<Frame>| {
        for frame in frames {
            frame.bytes[15] = 20;
            frame.port = C;
        }
    };
    let expected = [
        "other_vlan s: a misdirected frame arrived on c with vlan.id 20, and was sent with vlan.id 10",
        "misdirected s: 10 misdirected, all on c",
    ];
    assert_lines(&text, leaking, &expected);
}

#[test]
fn each_harm_to_an_arrival_has_its_line() {
    let device = |frames: &mut Vec<Frame>| {
        frames[1].port = C;
        frames[2].bytes[43] ^= 1;
        route(&mut frames[3]);
        frames[5].arrival += 2_500_000;
        frames.push(frames[9].clone());
        let split = frames.remove(8);
        frames.extend(fragment(&split.bytes, 14, 8).into_iter().map(|bytes| Frame { bytes, ..split.clone() }));
    };
    let expected = [
        "misdirected s: 1 misdirected, on c",
        "altered s: 1 altered; the first has ipv4.ttl 63, not 64",
        "fragmented s: 1 arrived in IP fragments, and so counted as corrupted; the stream has no `reassemble = true`",
        "corrupted s: 1 corrupted that arrived in one piece; in frame 2, payload byte 1: expected 0x00, got 0x01",
        "duplicates s: 1 duplicate, on b; the first is a copy of frame 9",
        "reordered s: 1 reordered, on b, by at most 2 places; the first is frame 5",
        "lost_frames s: 3 lost: frame 1, sent at 1ms; frame 2, sent at 2ms; frame 8, sent at 8ms",
    ];
    assert_lines(&spec("arrives = eth() / ipv4(ttl = 64) / udp()", ""), device, &expected);
}

#[test]
fn loss_is_put_to_values_sizes_or_times() {
    let text = spec(PORTS_VARY, "");
    assert_lines(
        &text,
        dropping(|frame| [1007, 1100, 1201].contains(&source_port(frame))),
        &["lost_by_field s: every lost frame had udp.src 1007, 1100 or 1201, and every such frame was lost"],
    );
    assert_lines(
        &text,
        dropping(|frame| (2003..=2481).contains(&frame.departure.index)),
        &[
            "lost_in_time s: every lost frame was sent between 2.003s and 2.481s; they are 479 in a row",
            "lost_frames s: 479 lost, in a row; the first is frame 2003, sent at 2.003s with udp.src 1003",
        ],
    );
    assert_lines(
        &spec("count = 300, size = cycle([64B, 1000B, 1400B, 594B, 1518B])", ""),
        dropping(|frame| frame.bytes.len() > 1100),
        &["lost_by_size s: every lost frame had size 1,400B or 1,518B, and every such frame was lost; \
           the largest that got through was 1,000B"],
    );
}

#[test]
fn one_lost_frame_or_a_steady_rhythm_is_not_put_to_a_field() {
    let text = spec(PORTS_VARY, "");
    let one = "lost_frames s: 1 lost: frame 7, sent at 7ms with udp.src 1007";
    assert_lines(&text, dropping(|frame| frame.departure.index == 7), &[one]);
    assert_lines(
        &text,
        dropping(|frame| frame.departure.index % 100 == 50),
        &[
            "lost_periodically s: 1 in every 100 was lost, in the same pattern from frame 50 to frame 4950",
            "lost_frames s: 50 lost, one at a time; the first is frame 50, sent at 50ms with udp.src 1050",
        ],
    );
}

#[test]
fn fields_that_move_together_are_both_named() {
    let packet =
        "eth() / ipv4(dst = inc(198.19.0.0, count = 20)) / udp(src = inc(1000, count = 20), dst = inc(0, count = 200))";
    let outcome =
        through(&spec(&format!("count = 2000, packet = {packet}"), ""), dropping(|it| source_port(it) == 1003));
    let expected = [
        "lost_by_field s: every lost frame had ipv4.dst 198.19.0.3, and every such frame was lost",
        "lost_by_field s: every lost frame had udp.src 1003, and every such frame was lost; \
         it moves with ipv4.dst, so either may be what matters",
    ];
    assert_eq!(lines(&outcome), expected);
}

#[test]
fn loss_is_put_to_a_step_or_to_a_ports_copy() {
    let flow = format!(
        "{PORTS}flow web {{ from = a, to = b, rate = 100cps, count = 5, steps = [handshake]
           packet = eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1) / tcp(src = inc(2000, count = 5), dst = 80) }}
         test t {{ send web }}"
    );
    let resetting = |frames: &mut Vec<Frame>| {
        for frame in frames.iter_mut().filter(|frame| frame.departure.stream.index() == 1) {
            frame.bytes[38..46].fill(0);
            frame.bytes[47] = 4;
            frame.bytes[6..12].fill(8);
            mend_checksums(&mut frame.bytes, 14);
        }
    };
    let expected = [
        "tcp_reset web: 5 TCP resets came back on a from 198.19.0.1, answering this flow",
        "nothing_arrived web step 2 (server syn+ack): none of its 5 frames arrived, on a or on any other port",
        "lost_at_step web: every lost frame was of step 2 (server syn+ack)",
    ];
    assert_lines(&flow, resetting, &expected);
    let copies = "lost_at_port s: every lost frame was a copy for c, which received none; b received all 10";
    assert_lines(&spec("to = [b, c]", ""), |_| {}, &[copies]);
    let half = lines(&through(&spec("to = any([b, c])", ""), dropping(|frame| frame.departure.index % 2 == 1)));
    assert_eq!(half[0], "lost_at_port s: frames were received on b, and none on c");
}

#[test]
fn a_replays_lost_frames_have_their_numbers_in_the_file_and_their_direction() {
    let frame = |number: u8| {
        let mut bytes = wrap(&[number; 40], 53, &[]);
        if number.is_multiple_of(2) {
            bytes[26..34].rotate_left(4);
            bytes[34..38].rotate_left(2);
        }
        // A record that is too short to be sent still has its number.
        if number == 3 { vec![0; 5] } else { bytes }
    };
    let frames: Vec<Vec<u8>> = (1..=12).map(frame).collect();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("call.pcap");
    std::fs::write(&file, pcap((0..).step_by(1_000_000).zip(frames.iter().map(Vec::as_slice)))).unwrap();
    let text =
        format!("{PORTS}replay r {{ from = a, to = b, file = {file:?}, split = 10.0.0.1 }}\ntest t {{ send r }}");
    let expected = [
        "lost_in_replay r client: 1 lost from a to b: frame 5 of call.pcap (eth / ipv4 / udp)",
        "lost_in_replay r server: 2 lost from b to a: frames 2 and 10 of call.pcap (eth / ipv4 / udp)",
    ];
    assert_lines(&text, dropping(|frame| [2, 5, 10].contains(&frame.bytes[50])), &expected);
}

#[test]
fn a_tester_that_dropped_frames_says_so_and_finds_no_pattern_in_them() {
    let program = compile(&spec(PORTS_VARY, ""));
    let mut tester = FakeDevice::new(&program, dropping(|frame| source_port(frame) == 1007));
    tester.tester.add(Remark::RxDropped { frames: 10, port: "port `b`".to_owned() });
    let expected = ["tester_dropped the tester: 10 frames dropped after they arrived on port `b`"];
    assert_eq!(lines(&run_on(&program, &mut tester)), expected);
}

#[test]
fn the_simulator_names_a_full_port_and_a_search_its_lightest_failure() {
    let streams = format!(
        "{PORTS}stream s {{ from = a, to = b, packet = {UDP}, size = 1518B, rate = 60% }}
         stream u like s {{ from = c }}"
    );
    let congested = simulate(&format!("{streams}\ntest t {{ dut d {{ buffer = 16KiB }}\nsend s, u for 10ms }}"));
    let first = &lines(&congested)[0];
    assert!(
        first.starts_with("oversubscribed port b: its `speed` is 1Gbps, and 1.2Gbps was being sent to it"),
        "{first}"
    );

    let search =
        "dut d { forwarding = 20kpps, buffer = 4KiB }\nmeasure m = throughput(s, duration = 20ms, resolution = 10%)";
    let outcome = simulate(&format!("{streams}\ntest t {{ {search} }}"));
    let measure = &outcome.measures[0];
    let lightest = measure.log.iter().filter(|trial| trial.lost > 0).min_by_key(|trial| trial.load).unwrap();
    let start = format!("at a load of {}, s: {} lost", Quantity::new(lightest.load, Unit::Ratio), lightest.lost);
    assert!(measure.why.last().unwrap().text.starts_with(&start), "{start}\n{:#?}", measure.why);
}

#[test]
fn congestion_that_beats_against_a_counter_is_not_put_to_its_values() {
    let text = format!(
        "{PORTS}stream s {{ from = a, to = b, packet = eth() / ipv4() / udp(src = inc(0, count = 1000)), size = imix, rate = 70% }}
         stream u like s {{ from = c, size = 500B, rate = 45% }}
         test t {{ send s, u for 500ms }}"
    );
    let found = lines(&simulate(&text));
    assert!(found.len() > 2 && !found.iter().any(|line| line.starts_with("lost_by_field")), "{found:#?}");
}

#[test]
fn an_outage_is_set_beside_the_link_that_went_down() {
    let text = format!(
        "{PORTS}dut d {{ failover = 30ms }}
         stream s {{ from = a, to = any([b, c]), packet = {UDP}, rate = 1000pps }}
         test t {{ send s for 1s\nlink b down after 499ms }}"
    );
    let outage = "lost_in_time s: every lost frame was sent between 500ms and 528ms, starting 1ms after b went down; \
                  they are 15 of the 29 sent then";
    assert_eq!(lines(&simulate(&text))[0], outage);
}

/// A back end of three shards, which gets each frame on another of them.
struct Sharded {
    ports: Vec<Port>,
    device: fn(&mut Vec<Frame>),
}

impl Backend for Sharded {
    fn name(&self) -> String {
        "shards".to_owned()
    }

    fn ports(&self) -> &[Port] {
        &self.ports
    }

    fn provides(&self, _: &Trial) -> Provided {
        Provided::by_analyser()
    }

    fn run(&mut self, trial: &Trial, _: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        let mut shards = Shard::for_threads(trial, TrialTag::default(), 3, &[2]);
        // Only the first frames are built, however many are planned.
        let mut start = trial.clone();
        start.streams[0].count = start.streams[0].count.min(5000);
        let mut frames = frames(&start);
        (self.device)(&mut frames);
        for (at, Frame { port, bytes, arrival, .. }) in frames.iter().enumerate() {
            let arrival = Arrival { port: *port, bytes, time: Nanos(*arrival), checksum_pending: false };
            shards[at % 3].frame(0, arrival);
            shards.iter_mut().for_each(|shard| _ = shard.exchange());
        }
        let offered = trial.numbered().map(|(stream, it)| Offered { stream, frames: it.count, lateness: Nanos(0) });
        Ok(Shard::finish(shards, offered, TesterReport::default()))
    }
}

fn on_shards(text: &str, device: fn(&mut Vec<Frame>)) -> Vec<String> {
    let program = compile(text);
    lines(&run_on(&program, &mut Sharded { ports: program.ports.clone(), device }))
}

#[test]
fn several_cores_give_the_lines_of_one() {
    let text = spec(&format!("{PORTS_VARY}, size = 700B"), "");
    let device = |frames: &mut Vec<Frame>| {
        for frame in frames {
            match source_port(frame) {
                1007 => reject(frame, [3, 0, 0, 0, 0, 0, 0, 0]),
                1100 => frame.bytes.truncate(100 + frame.departure.index as usize / 500),
                1201 => frame.bytes = arp_request(&[], [10, 0, 0, 1], [198, 19, 0, 1]),
                _ => {}
            }
        }
    };
    let alone = lines(&through(&text, device));
    assert_eq!(alone.len(), 4, "{alone:#?}");
    assert_eq!(on_shards(&text, device), alone);
}

#[test]
fn billions_of_lost_frames_are_explained_without_visiting_them() {
    let text = spec(&PORTS_VARY.replace("count = 5000", "count = 4000000000, rate = 1Mpps"), "");
    let found = on_shards(&text, |frames| frames.retain(|frame| frame.departure.index != 7));
    let runs = "the lost frames are 2 runs: 1 sent at 7us; 3,999,995,000 sent between 5ms and 4,000s";
    assert_eq!(found[0], format!("lost_in_time s: {runs}"));
}

#[test]
fn a_flood_of_different_messages_makes_few_lines() {
    let flood = |frames: &mut Vec<Frame>| {
        for frame in frames {
            let [high, low] = (frame.departure.index as u16).to_be_bytes();
            if low % 2 == 0 {
                frame.bytes = arp_request(&[], [10, 1, high, low], [10, 2, high, low]);
                assert_eq!(frame.port, B);
            } else {
                reject(frame, [3, 4, 0, 0, 0, 0, high + 1, low]);
                frame.bytes[28..30].copy_from_slice(&[high, low]);
                mend_checksums(&mut frame.bytes, 14);
            }
        }
    };
    let found = lines(&through(&spec(PORTS_VARY, ""), flood));
    assert!(found.len() == 3 && found.iter().all(|line| line.len() < 250), "{found:#?}");
    assert!(found[1].contains("2,500 ICMP") && found[1].ends_with("with MTUs from 257 to 5255"), "{found:#?}");
}
