//! `verify` on exported captures that were edited, and on captures that cannot answer.

mod other_traffic;

use std::fs::File;

use serde_json::{Value, json};
use trafspec_wire::capture::{Encoder, Fcs, Interface, PcapngEncoder, Reader};
use trafspec_wire::signature::{Signature, Stamp, TrialTag};

use crate::support::{BINARY, Finished, Scratch, finish, require};

const US: u64 = 1000;
const MS: u64 = 1000 * US;
/// A time of day.
const TODAY: u64 = 1_750_000_000_000 * MS;
const PORTS: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }\n";
const PACKET: &str =
    "eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2, id = inc(0, count = 65536)) / udp(src = 7, dst = 9)";
const FLOW: &str = "flow s { from = a, to = b, rate = 1kcps, steps = [handshake, teardown]
    packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / tcp(src = inc(1024, count = 1000), dst = 80) }";

/// Each with its time in nanoseconds.
type Frames = Vec<(u64, Vec<u8>)>;

/// A test that sends `s` for 100ms.
fn spec_of(traffic: &str, criteria: &[&str]) -> Scratch {
    let criteria: String = criteria.iter().map(|criterion| format!("expect {criterion}\n")).collect();
    let scratch = Scratch::with_spec(&format!("{PORTS}{traffic}\ntest t {{\nsend s for 100ms\n{criteria}}}"));
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
    write(&scratch, "empty", &[]);
    scratch
}

/// 100 frames, a millisecond apart.
fn stream(more: &str) -> String {
    format!("stream s {{ from = a, to = b, packet = {PACKET}, size = 128B, rate = 1kpps\n{more} }}")
}

fn spec(criteria: &[&str]) -> Scratch {
    spec_of(&stream(""), criteria)
}

fn exported(scratch: &Scratch, port: &str) -> Frames {
    let mut reader = Reader::new(File::open(scratch.path(&format!("out/t/{port}.pcap"))).unwrap()).unwrap();
    let next = || reader.next_record().unwrap().map(|record| (record.time.unwrap().0 as u64, record.bytes.to_vec()));
    std::iter::from_fn(next).collect()
}

fn later(frames: &[(u64, Vec<u8>)], delay: u64) -> Frames {
    frames.iter().map(|(time, bytes)| (time + delay, bytes.clone())).collect()
}

fn merged(parts: &[&Frames]) -> Frames {
    let mut all: Frames = parts.iter().flat_map(|part| part.iter().cloned()).collect();
    all.sort_by_key(|&(time, _)| time);
    all
}

/// As a run would have signed them.
fn retagged(frames: &Frames, tag: u64) -> Frames {
    let mut frames = frames.clone();
    for (_, bytes) in &mut frames {
        let Signature { stream, index, departure, .. } = Signature::at_end(bytes).unwrap();
        Stamp::new(TrialTag::new(tag), departure).sign(stream, index, bytes.last_chunk_mut().unwrap());
    }
    frames
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A pcap file with this many nanoseconds to a tick, which keeps `snap` bytes of each frame.
fn pcap(frames: &[(u64, Vec<u8>)], link: u32, tick: u64, snap: usize) -> Vec<u8> {
    let mut file = words(&[if tick == 1 { 0xa1b2_3c4d } else { 0xa1b2_c3d4 }, 0x0004_0002, 0, 0, 65535, link]);
    for (time, bytes) in frames {
        let (seconds, ticks, kept) = (time / (1000 * MS), time % (1000 * MS) / tick, bytes.len().min(snap));
        file.extend(words(&[seconds as u32, ticks as u32, kept as u32, bytes.len() as u32]));
        file.extend(&bytes[..kept]);
    }
    file
}

fn write(scratch: &Scratch, name: &str, frames: &[(u64, Vec<u8>)]) {
    scratch.write(name, pcap(frames, 1, 1, usize::MAX));
}

/// One interface after the other, whatever their times.
fn pcapng(interfaces: &[(&str, &Frames)], fcs: Fcs) -> Vec<u8> {
    let mac = "02:00:00:00:00:09".parse().unwrap();
    let named = interfaces.iter().map(|&(name, _)| Interface { name, mac, bits_per_second: 1 });
    let (mut encoder, mut file) = (PcapngEncoder::new(named, fcs).unwrap(), Vec::new());
    for (number, (_, frames)) in (0..).zip(interfaces) {
        for (time, bytes) in *frames {
            encoder.push(number, *time, bytes.len(), 0)[..bytes.len()].copy_from_slice(bytes);
        }
    }
    encoder.drain(&mut file).unwrap();
    file
}

fn block(kind: u32, body: &[u8]) -> Vec<u8> {
    let len = 12 + body.len() as u32;
    [&words(&[kind, len]), body, &words(&[len])].concat()
}

struct Verified {
    finished: Finished,
    test: Value,
}

#[track_caller]
fn verify(scratch: &Scratch, flags: &str, code: i32) -> Verified {
    let finished = scratch.trafspec(&format!("verify spec.traf {flags} --json results.json")).exits(code);
    Verified { finished, test: scratch.json("results.json")["tests"][0].take() }
}

impl Verified {
    /// A result of `s`.
    fn get(&self, result: &str) -> &Value {
        result.split('.').fold(&self.test["trials"][0]["traffic"]["s"], |object, key| &object[key])
    }

    #[track_caller]
    fn has(self, results: Value) -> Self {
        for (result, value) in results.as_object().unwrap() {
            assert_eq!(self.get(result), value, "{result}\n{}", self.finished.stdout);
        }
        self
    }

    /// Those of the criteria, set apart by spaces.
    #[track_caller]
    fn verdicts(self, expected: &str) -> Self {
        let checks = self.test["checks"].as_array().unwrap().iter();
        let found: Vec<_> = checks.map(|check| check["verdict"].as_str().unwrap()).collect();
        assert_eq!(found.join(" "), expected, "\n{}", self.finished.stdout);
        self
    }

    #[track_caller]
    fn says(self, words: &str) -> Self {
        Self { finished: self.finished.prints(words), ..self }
    }
}

#[test]
fn an_edited_export_gives_exactly_its_edits() {
    for signature in [true, false] {
        let scratch = spec_of(&stream(&format!("signature = {signature}")), &["s.lost == 0", "s.latency.min == 7us"]);
        let mut frames = later(&exported(&scratch, "a"), 7 * US);
        frames[0].1[60] ^= 1;
        frames[50].1[60] ^= 1;
        frames[20].0 += 2500 * US;
        frames.extend([(31 * MS + 500, frames[30].1.clone()), (900 * MS, frames[31].1.clone())]);
        frames.drain(70..73);
        write(&scratch, "rx", &merged(&[&frames]));
        for tx in ["", "--tx a=out/t/a.pcap"] {
            verify(&scratch, &format!("--rx b=rx {tx}"), 1)
                .verdicts("fail pass")
                .has(json!({ "sent": 100, "received": 95, "lost": 5, "duplicates": 2, "reordered": 1 }))
                .has(json!({ "corrupted": signature.then_some(2), "latency.max": 2507 * US, "jitter.max": 2500 * US }))
                .says("judged from captures")
                .says("(on captures)");
        }
    }
}

#[test]
fn the_examples_of_rfc_4737_hold() {
    for (order, reordered) in [
        (&[1, 2, 3, 5, 6, 7, 8, 4, 9, 10][..], 1),
        (&[1, 2, 3, 4, 7, 5, 6, 8, 9, 10], 2),
        (&[1, 2, 3, 7, 8, 9, 10, 4, 5, 6, 11], 3),
        (&[1, 2, 3, 5, 6, 2, 7, 8, 9, 10], 0),
    ] {
        let scratch = spec_of(&stream(&format!("count = {}", order.len())), &["s.reordered + s.lost == 0"]);
        let sent = exported(&scratch, "a");
        let frames: Frames = (10..).zip(order).map(|(at, number)| (at * MS, sent[number - 1].1.clone())).collect();
        write(&scratch, "rx", &frames);
        let copies = u64::from(reordered == 0);
        verify(&scratch, "--rx b=rx", 1).has(json!({ "reordered": reordered, "lost": copies, "duplicates": copies }));
    }
}

#[test]
fn pipes_and_rotated_files_give_the_same_reports() {
    let scratch = spec(&["s.lost == 0", "s.reordered == 0"]);
    let frames = exported(&scratch, "a");
    write(&scratch, "first", &frames[..40]);
    write(&scratch, "second", &frames[40..]);
    verify(&scratch, "--rx b=second b=first --junit r.xml --html r.html", 0).has(json!({ "latency.max": 0 }));
    for report in ["r.xml", "r.html"] {
        assert!(String::from_utf8(scratch.read(report)).unwrap().contains("judged from captures"));
    }
    let piped = r#""$0" export spec.traf --to pcap -o - | "$0" verify spec.traf --rx b=- --tx a=<(cat out/t/a.pcap)"#;
    finish(scratch.command("bash").args(["-c", piped, BINARY])).exits(0).prints("1 passed");
}

#[test]
fn a_runs_tag_is_found_and_only_its_jitter_is_known() {
    let scratch = spec(&["s.lost == 0", "s.latency.max < 1s", "s.jitter.max < 4us", "s.jitter.max <= 3us"]);
    let sent = exported(&scratch, "a");
    let mut run = later(&retagged(&sent, 700), TODAY);
    run[9].0 += 3 * US;
    write(&scratch, "rx", &run);
    verify(&scratch, "--rx b=rx", 3)
        .verdicts("pass invalid pass invalid")
        .has(json!({ "latency.max": null, "jitter.max": 3 * US }));

    // The second trial must not make up for what the first lost.
    run.remove(5);
    write(&scratch, "rx", &merged(&[&run, &later(&retagged(&sent, 701), TODAY + 3000 * MS)]));
    verify(&scratch, "--rx b=rx", 3).verdicts("invalid invalid invalid invalid").says("701 (100 frames)");
    verify(&scratch, "--rx b=rx --tag 700", 1).has(json!({ "lost": 1, "duplicates": 0 }));
    verify(&scratch, "--rx b=rx --tag 701", 3).has(json!({ "lost": 0 }));
}

#[test]
fn unrelated_clocks_leave_the_counts() {
    for signature in [true, false] {
        let criteria = ["s.lost == 0", "s.latency.max < 1s", "s.jitter.max < 1s"];
        let scratch = spec_of(&stream(&format!("signature = {signature}")), &criteria);
        let sent = exported(&scratch, "a");
        write(&scratch, "tx", &later(&sent, TODAY));
        for (arrival, tx) in
            [(TODAY, ""), (TODAY - US, "--tx a=tx"), (TODAY + 3_600_000 * MS, "--tx a=tx"), (0, "--tx a=tx")]
        {
            write(&scratch, "rx", &later(&sent, arrival));
            verify(&scratch, &format!("--rx b=rx {tx}"), 3).verdicts("pass invalid invalid").says("clock");
        }
        let mut early = sent.clone();
        early[50].0 -= 1;
        write(&scratch, "rx", &early);
        verify(&scratch, "--rx b=rx", 3).verdicts("pass invalid invalid");
    }
}

#[test]
fn a_load_that_was_not_offered_is_invalid() {
    let scratch = spec(&["s.lost == 0"]);
    let sent = later(&exported(&scratch, "a"), TODAY);
    let stretched: Frames = sent.iter().map(|(time, bytes)| (2 * time - TODAY, bytes.clone())).collect();
    for (tx, why) in [
        (&sent[..99].to_vec(), "it sent 99 of 100 frames"),
        (&stretched, "took 99ms more than planned"),
        (&merged(&[&sent, &sent[..2].to_vec()]), "2 frames twice"),
    ] {
        write(&scratch, "tx", tx);
        write(&scratch, "rx", &later(tx, US));
        verify(&scratch, "--rx b=rx --tx a=tx", 3).says(why);
    }
    write(&scratch, "rx", &stretched);
    verify(&scratch, "--rx b=rx", 3).says("may not have been sent at its rate");
}

#[test]
fn coarse_or_missing_timestamps_decide_only_what_they_can() {
    let scratch = spec(&["s.lost == 0", "s.latency.max < 7us", "s.latency.max < 5500ns", "s.rx.pps > 1pps"]);
    let frames = later(&exported(&scratch, "a"), 5900);
    scratch.write("rx", pcap(&frames, 1, US, usize::MAX));
    verify(&scratch, "--rx b=rx", 3).verdicts("pass pass invalid pass").says("too coarse");

    let simple = frames.iter().flat_map(|(_, bytes)| block(3, &[&words(&[bytes.len() as u32])[..], bytes].concat()));
    scratch.write("rx", [pcapng(&[("b", &vec![])], Fcs::Omitted), simple.collect()].concat());
    verify(&scratch, "--rx b=rx", 3).verdicts("pass invalid invalid invalid").says("no timestamps");
}

#[test]
fn a_short_snap_length_does_not_hide_extra_frames_from_a_limit() {
    let scratch = spec(&["s.lost == 0", "b.received <= 100", "all.received == 100", "s.received <= 200"]);
    let frames = exported(&scratch, "a");
    const FILE_HEADER: usize = 24;
    let cut_copies = &pcap(&later(&frames, 1000 * US), 1, 1, 96)[FILE_HEADER..];
    scratch.write("rx", [&pcap(&frames, 1, 1, usize::MAX), cut_copies].concat());
    verify(&scratch, "--rx b=rx --tx a=out/t/a.pcap", 3).verdicts("pass invalid invalid pass").says("-s 0");
}

#[test]
fn frames_that_a_capture_missed_are_not_the_devices_loss() {
    let scratch = spec(&["s.lost == 0", "s.duplicates == 0"]);
    let frames = exported(&scratch, "a");
    scratch.write("rx", pcap(&frames, 1, 1, 96));
    verify(&scratch, "--rx b=rx --tx a=out/t/a.pcap", 3)
        .verdicts("invalid invalid")
        .says("only the start of 100 frames");
    verify(&scratch, "--rx b=rx", 3).says("only the start of 100 frames");

    let whole = pcap(&frames, 1, 1, usize::MAX);
    scratch.write("rx", &whole[..whole.len() - 9]);
    let cut = verify(&scratch, "--rx b=rx", 3).verdicts("invalid invalid").has(json!({ "received": 99 }));
    cut.finished.complains("ends inside");

    let one_dropped = block(5, &words(&[0, 0, 0, 8 << 16 | 5, 1, 0, 0]));
    for (kept, verdicts) in [(99, "invalid invalid"), (100, "pass invalid")] {
        scratch.write("rx", [pcapng(&[("b", &frames[..kept].to_vec())], Fcs::Omitted), one_dropped.clone()].concat());
        verify(&scratch, "--rx b=rx", 3).verdicts(verdicts).says("the capture dropped 1 frames");
    }
}

#[test]
fn a_port_without_a_capture_proves_nothing() {
    let scratch = spec(&["s.lost == 0", "s.misdirected == 0", "b.misdirected == 0"]);
    verify(&scratch, "--rx b=out/t/a.pcap", 3).verdicts("pass invalid pass").says("--rx a=FILE");
    verify(&scratch, "--rx b=out/t/a.pcap a=empty", 0);
    verify(&scratch, "--rx a=empty --tx a=out/t/a.pcap", 3).verdicts("invalid invalid invalid");
    verify(&scratch, "--rx b=empty", 3).says("no frame of this trial");
    verify(&scratch, "--rx b=empty --tx a=out/t/a.pcap", 1).has(json!({ "lost": 100 }));

    let blocked = spec_of(&stream("").replace("to = b", "to = none"), &["s.misdirected == 0"]);
    verify(&blocked, "--rx a=empty b=empty", 3);
    verify(&blocked, "--rx a=empty --tx a=out/t/a.pcap", 3);
    verify(&blocked, "--rx a=empty b=empty --tx a=out/t/a.pcap", 0);
    verify(&blocked, "--rx b=out/t/a.pcap", 1).has(json!({ "misdirected": 100 }));
}

#[test]
fn frames_that_leave_a_port_are_not_arrivals_but_those_that_return_are() {
    let scratch = spec_of(FLOW, &["s.completed == 100", "s.misdirected == 0", "s.duplicates == 0"]);
    let [from_a, from_b] = ["a", "b"].map(|port| later(&exported(&scratch, port), TODAY));
    let at_a = merged(&[&from_a, &later(&from_b, 9 * US)]);
    write(&scratch, "a", &at_a);
    write(&scratch, "b", &merged(&[&from_b, &later(&from_a, 5 * US)]));
    verify(&scratch, "--rx a=a b=b", 0).has(json!({ "latency.max": null }));
    verify(&scratch, "--rx a=a b=b --tx a=a b=b", 0).has(json!({ "latency.min": 5 * US, "latency.max": 9 * US }));

    let reflected = later(&from_a[..1], US);
    write(&scratch, "a", &merged(&[&at_a, &reflected]));
    for tx in ["", "--tx a=a b=b"] {
        verify(&scratch, &format!("--rx a=a b=b {tx}"), 1).has(json!({ "misdirected": 1 }));
    }
    let mut arrivals = merged(&[&from_b, &reflected]);
    write(&scratch, "a", &arrivals);
    verify(&scratch, "--rx a=a b=b", 3).verdicts("pass invalid pass");
    arrivals[0].1[11] = 0x99;
    write(&scratch, "a", &arrivals);
    verify(&scratch, "--rx a=a b=b", 1).verdicts("pass fail pass");
}

#[test]
fn a_looped_port_does_not_take_departures_for_arrivals() {
    let scratch = spec_of(&stream("").replace("to = b", "to = a"), &["s.lost == 0"]);
    let sent = later(&exported(&scratch, "a"), TODAY);
    write(&scratch, "a", &merged(&[&sent, &later(&sent[1..], US)]));
    verify(&scratch, "--rx a=a", 3).says("its own port");
    verify(&scratch, "--rx a=a --tx a=a", 1).has(json!({ "lost": 1, "duplicates": 0, "latency.max": US }));
    write(&scratch, "black_hole", &sent);
    verify(&scratch, "--rx a=black_hole --tx a=out/t/a.pcap", 3).says("its own port");
}

#[test]
fn captures_without_ethernet_headers_judge_only_the_rest() {
    for (eth, verdicts, code) in [("eth()", "pass pass", 0), ("eth(dst = b.mac)", "pass invalid", 3)] {
        let arrives = stream(&format!("arrives = {eth} / ipv4(ttl = 64)"));
        let scratch = spec_of(&arrives, &["s.lost == 0", "s.altered == 0"]);
        let under = |header: &[u8]| -> Frames {
            exported(&scratch, "a").into_iter().map(|(time, bytes)| (time, [header, &bytes[14..]].concat())).collect()
        };
        let cooked = |kind| under(&[0, kind, 0, 1, 0, 6, 2, 0, 0, 0, 0, 1, 0, 0, 8, 0]);
        for (frames, link) in [(under(&[]), 101), (cooked(0), 113)] {
            scratch.write("rx", pcap(&frames, link, 1, usize::MAX));
            verify(&scratch, "--rx b=rx", code).verdicts(verdicts);
        }
        scratch.write("rx", pcap(&merged(&[&cooked(0), &cooked(4)[1..].to_vec()]), 113, 1, usize::MAX));
        verify(&scratch, "--rx b=rx", 3).says("not `any`");
        scratch.write("black_hole", pcap(&cooked(4), 113, 1, usize::MAX));
        verify(&scratch, "--rx b=black_hole", 3).says("not `any`");
        scratch.write("rx", pcap(&under(&[]), 105, 1, usize::MAX));
        scratch.trafspec("verify spec.traf --rx b=rx").exits(2).complains("Wi-Fi");
    }
}

#[test]
fn a_bad_fcs_is_corruption() {
    let scratch = spec(&["s.corrupted == 0"]);
    let mut file = pcapng(&[("b", &exported(&scratch, "a"))], Fcs::Included);
    *file.iter_mut().nth_back(4).unwrap() ^= 1;
    scratch.write("rx", file);
    verify(&scratch, "--rx b=rx", 1).has(json!({ "corrupted": 1, "lost": 1, "rx.l2_bps": 99 * 128 * 80 }));
}

#[test]
fn interfaces_are_matched_to_ports() {
    let scratch = spec(&["s.lost == 0"]);
    let sent = later(&exported(&scratch, "a"), TODAY);
    let arrived = later(&sent[1..], 4 * US);
    let results = || json!({ "lost": 1, "duplicates": 0, "latency.max": 4 * US });
    scratch.write("ports", pcapng(&[("b", &arrived), ("a", &sent)], Fcs::Omitted));
    verify(&scratch, "--rx b=ports --tx a=./ports", 1).has(results());
    scratch.write("host", pcapng(&[("eth0", &sent), ("eth1", &arrived)], Fcs::Omitted));
    verify(&scratch, "--rx b@eth1=host --tx a@0=host", 1).has(results());
    write(&scratch, "one", &sent);
    let sections = [pcapng(&[("a", &sent)], Fcs::Omitted), pcapng(&[("b", &arrived)], Fcs::Omitted)];
    scratch.write("joined", sections.concat());
    verify(&scratch, "--rx b@b=joined", 1).has(json!({ "lost": 1 }));
    for (flags, why) in [
        ("--rx b=joined", "only after frames of another"),
        ("--rx b=host", "eth0, eth1"),
        ("--rx b@eth2=host", "no interface `eth2`"),
        ("--rx b=one b=./one", "given twice"),
        ("--rx a=one b=one", "two ports"),
        ("--rx b=one --tx a=one", "the same frames"),
        ("--rx c=one", "no port `c`"),
        ("--rx b=spec.traf", "cannot read spec.traf"),
        ("--rx b=one --json one", "would replace"),
    ] {
        scratch.trafspec(&format!("verify spec.traf {flags}")).exits(2).complains(why);
    }
}

#[test]
fn a_black_hole_on_a_clock_that_counts_from_boot_is_no_export() {
    let scratch = spec(&["s.lost == 0"]);
    let sent = later(&exported(&scratch, "a"), 5_000_000 * MS);
    scratch.write("both", pcapng(&[("a", &sent), ("b", &Frames::new())], Fcs::Omitted));
    verify(&scratch, "--tx a=both --rx b=both", 1).has(json!({ "lost": 100 }));
}

#[test]
fn an_exported_pcapng_arrives_where_it_is_sent() {
    let scratch = spec_of(FLOW, &["s.completed == 100", "s.misdirected == 0"]);
    scratch.trafspec("export spec.traf --to pcapng -o out").exits(0);
    let export = "out/t/traffic.pcapng";
    verify(&scratch, &format!("--rx a={export} b={export} --tx a={export} b={export}"), 0).says("is an export");
    if require("editcap") {
        finish(scratch.command("editcap").args(["-t", "0.000030", export, "edited", "1"])).exits(0);
        verify(&scratch, "--rx a=edited b=edited", 1)
            .has(json!({ "completed": 99, "lost": 1, "latency.min": 30 * US }));
    }
}

#[test]
fn one_trial_is_chosen_and_nothing_is_run() {
    let tests = "test t {
          trial one { send s for 100ms }
          do reboot
          trial two { send s for 100ms\n watch cpu every 10ms\n do flap after 5ms }
          expect one.s.lost == 0\n expect two.s.lost == 0\n expect two.s.lost <= one.s.lost\n expect two.cpu.max < 5
        }
        test search { measure m = throughput(s) }";
    let scratch = Scratch::with_spec(&format!("{PORTS}{}\n{tests}", stream("")));
    scratch.trafspec("export spec.traf --to pcap -o rx --trial two").exits(0);
    let rx = "--rx b=rx/t/two/a.pcap";
    scratch.trafspec(&format!("verify spec.traf {rx}")).exits(2).complains("--trial two");
    scratch.trafspec(&format!("verify spec.traf {rx} --test search")).exits(2).complains("procedure");
    verify(&scratch, &format!("{rx} --trial two"), 3)
        .verdicts("pass invalid invalid")
        .says("assumed to have run: flap, reboot");
}

#[test]
fn unsigned_frames_are_found_again_after_a_long_outage() {
    let traffic = stream("signature = false").replace("1kpps", "1400kpps").replace("128B", "64B");
    let scratch = spec_of(&traffic.replace("src = 7", "src = inc(1, count = 7)"), &["s.lost == 0"]);
    let mut frames = later(&exported(&scratch, "a"), TODAY);
    frames.drain(1000..139_000);
    write(&scratch, "rx", &frames);
    verify(&scratch, "--rx b=rx", 1).has(json!({ "received": 2000, "duplicates": 0, "reordered": 0 }));
}

#[test]
fn the_loops_of_a_replay_are_told_apart() {
    let scratch = spec(&[]);
    // Its frames hold signatures, which are not the trial's.
    write(&scratch, "call", &exported(&scratch, "a")[..20]);
    let replay = r#"replay s { from = a, to = b, file = "call", loops = 5 }"#;
    scratch.write("spec.traf", format!("{PORTS}{replay}\ntest t {{ send s\n expect s.lost == 0 }}"));
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
    let mut frames = later(&exported(&scratch, "a"), 7 * US);
    frames[25].0 += 2500 * US;
    frames[70].1[60] ^= 1;
    frames.push((12 * MS + 500 * US, frames[10].1.clone()));
    frames.remove(50);
    let counts = || json!({ "sent": 100, "lost": 2, "duplicates": 1, "received": 98 });
    write(&scratch, "rx", &merged(&[&frames]));
    verify(&scratch, "--rx b=rx", 1).has(counts()).has(json!({ "reordered": 1, "latency.max": 2507 * US }));
    write(&scratch, "rx", &later(&merged(&[&frames]), TODAY));
    verify(&scratch, "--rx b=rx", 1).has(counts());
}

#[test]
fn copies_of_identical_frames_do_not_make_up_for_their_loss() {
    let scratch = spec_of(&stream("signature = false").replace(", id = inc(0, count = 65536)", ""), &["s.lost == 0"]);
    let sent = later(&exported(&scratch, "a"), TODAY);
    let copies = [5, 6, 7].map(|delay| later(&sent[..50], delay * US));
    write(&scratch, "tx", &sent);
    write(&scratch, "rx", &merged(&copies.each_ref()));
    verify(&scratch, "--tx a=tx --rx b=rx", 3);
}

#[test]
fn streams_that_were_sent_one_after_the_other_did_not_compete() {
    let both = format!("{}\nstream other like s {{ size = 200B }}", stream(""));
    let scratch =
        Scratch::with_spec(&format!("{PORTS}{both}\ntest t {{ send s, other for 100ms\nexpect s.lost == 0 }}"));
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
    let (times, mut frames): (Vec<_>, Vec<_>) = exported(&scratch, "a").into_iter().unzip();
    frames.sort_by_key(Vec::len);
    let sent: Frames = times.into_iter().zip(frames).collect();
    write(&scratch, "tx", &sent);
    write(&scratch, "rx", &later(&sent, 5 * US));
    verify(&scratch, "--tx a=tx --rx b=rx", 3).finished.prints("ahead");
}
