//! `import` of captures: our own exports, made-up oddities and public files.

use std::fs::{self, File};

use crate::support::{Scratch, finish, public_captures};

const IP: &str = "eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1)";
const EXACT: &str = "# Gives the bytes and times";

/// Each stream is its attributes, then `@` and what follows its name in `send`.
fn spec(speed: &str, signed: bool, streams: &[&str]) -> String {
    let (mut text, mut sends) =
        (format!("port a {{ speed = {speed} }}\nport b {{ speed = {speed} }}\n"), String::new());
    for (number, stream) in streams.iter().enumerate() {
        let (attributes, timing) = stream.split_once('@').unwrap();
        let attributes = attributes.replace("IP", IP);
        text += &format!("stream s{number} {{ from = a, to = b, signature = {signed}, packet = {attributes} }}\n");
        sends += &format!("send s{number} {timing}\n");
    }
    format!("{text}test t {{\n{sends}}}\n")
}

fn export(scratch: &Scratch, spec: &str) -> Vec<u8> {
    scratch.write("spec.traf", spec);
    scratch.trafspec("export spec.traf --to pcap -o - --port a").exits(0).bytes
}

/// The second export must be the first, byte for byte, with its timestamps.
#[track_caller]
fn round_trip(speed: &str, signed: bool, streams: &[&str]) -> String {
    let (scratch, original) = (Scratch::default(), spec(speed, signed, streams));
    let first = export(&scratch, &original);
    scratch.write("in.pcap", &first);
    let imported = scratch.trafspec("import in.pcap").exits(0);
    let both = format!("{original}\n{}", imported.stdout);
    assert_eq!((imported.stderr.as_str(), imported.stdout.matches(EXACT).count()), ("", streams.len()), "{both}");
    assert!(export(&scratch, &imported.stdout) == first, "{both}");
    imported.stdout
}

#[rustfmt::skip]
const CASES: &[(&str, &[&str], &str)] = &[
    ("1Gbps", &["IP / udp(src = inc(1000, count = 6000), dst = 9), rate = 100kpps @ for 70ms"], "for 70ms"),
    ("10Gbps", &["IP / udp(src = dec(900, count = 7, step = 3), dst = inc(80, count = 5, every = 7)), size = imix, rate = 2Gbps @ for 1ms"], "= imix"),
    ("1Gbps", &["IP / tcp(src = inc(1, count = 9), flags = [syn]), size = 80B, rate = 1%, count = 50 @"], "[syn]"),
    ("1Gbps", &["eth() / vlan(tpid = 0x88a8, id = 5) / vlan(id = cycle([7, 3, 90], every = 2)) / ipv6(dst = inc(2001:2::1, count = 40)) / udp(), size = inc(100B, count = 50, step = 8), rate = l2(30Mbps), count = 300 @"], "l2(30Mbps)"),
    ("1Gbps", &["eth() / mpls(label = inc(16, count = 9)) / mpls(label = 99) / ipv4() / icmp(type = 8, seq = inc(0, count = 500)), size = 128B, payload = incrementing, rate = 1 / 3ms, count = 90 @"], "1 / 3ms"),
    ("25Gbps", &["IP / udp(checksum = 0) / vxlan(vni = inc(1, count = 4)) / eth(dst = 02:00:00:00:01:01) / ipv4() / udp(), size = 200B, rate = 100% @ for 50us"], "speed = 25Gbps"),
    ("1Gbps", &["IP / gre(key = 0) / ipv4(ttl = 3) / udp(checksum = bad), size = 150B, payload = \"c0ffee\", burst = 10, rate = 20kpps, count = 200 @"], "checksum = bad"),
    ("1Gbps", &["IP / udp(dst = 1), rate = 30% @ for 1ms", "IP / udp(dst = 2), rate = 60% @ for 1ms"], "600Mbps"),
    ("1Gbps", &["IP / udp(dst = 1), rate = 5kpps @ for 40ms", "IP / udp(dst = 2), rate = 5kpps @ for 40ms"], "5kpps"),
    ("100Mbps", &[
        "IP / udp(src = inc(100, count = 50)), size = 1518B, rate = 40% @ for 90ms",
        "IP / udp(src = inc(300, count = 70)), size = 1518B, rate = 777pps @ for 90ms",
        "IP / udp(src = 7, dst = 7), size = mix([64B, 300B], [3, 1]), rate = 12.5Mbps @ after 20ms for 30ms",
    ], "after 20ms"),
];

#[test]
fn exports_come_back_as_they_were() {
    for (speed, streams, words) in CASES {
        round_trip(speed, true, streams);
        let imported = round_trip(speed, false, streams);
        assert!(imported.contains(words), "{imported}");
    }
}

#[test]
fn a_seeded_family_comes_back() {
    for seed in 0..8 {
        let draw = |stream: u64, what: u64, below: u64| {
            trafspec_ir::program::scramble(seed << 16 | stream << 8 | what) % below
        };
        let stream = |n: u64| {
            let (count, step, every) = (2 + draw(n, 0, 30), 1 + draw(n, 1, 4), 1 + draw(n, 2, 3));
            let (size, unit) = (80 + draw(n, 3, 500), ["kpps", "Mbps"][draw(n, 4, 2) as usize]);
            let counter = format!("inc(1000, count = {count}, step = {step}, every = {every})");
            format!(
                "IP / udp(src = {counter}, dst = {n}), size = {size}B, rate = {}{unit}, count = 300 @",
                5 + draw(n, 5, 40)
            )
        };
        let streams: Vec<String> = (0..2 + seed % 3).map(stream).collect();
        round_trip("1Gbps", seed % 4 == 3, &streams.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[test]
fn frames_beyond_the_sample_continue_their_stream() {
    let stream = "IP / tcp(seq = inc(0, count = 205_000)), rate = 1Mpps @ for 210ms";
    let scratch = Scratch::default();
    scratch.write("in.pcap", export(&scratch, &spec("1Gbps", false, &[stream])));
    scratch.trafspec("import in.pcap").exits(0).prints("count = 205000").prints("for 210ms").prints("in the first 200");
}

/// Microseconds and bytes.
fn pcap(frames: impl IntoIterator<Item = (u64, Vec<u8>)>) -> Vec<u8> {
    let mut file = [0xa1b2_c3d4, 0x4_0002, 0, 0, 65_535, 1].map(u32::to_le_bytes).concat();
    for (time, frame) in frames {
        let len = frame.len() as u32;
        file.extend([(time / 1_000_000) as u32, (time % 1_000_000) as u32, len, len].map(u32::to_le_bytes).concat());
        file.extend(frame);
    }
    file
}

/// A frame from one MAC to another, with this number as its VLAN.
fn tagged(from: u8, to: u8, id: u64) -> Vec<u8> {
    let mut frame = vec![2, 0, 0, 0, 0, to, 2, 0, 0, 0, 0, from, 0x81, 0, (id >> 8 & 15) as u8, id as u8, 0x88, 0xb5];
    frame.resize(64, 0);
    frame
}

/// The spec, which must compile without a warning and run.
fn runs(scratch: &Scratch, file: &[u8]) -> String {
    scratch.write("in", file);
    let spec = scratch.trafspec("import in").exits(0).stdout;
    scratch.write("spec.traf", &spec);
    let run = scratch.trafspec("run spec.traf");
    assert!(run.code == Some(0) && !run.stderr.contains("warning"), "{spec}\n{}\n{}", run.stdout, run.stderr);
    spec
}

#[test]
fn both_directions_and_a_counter_in_mid_range_are_exact() {
    let frames = (0..400).flat_map(|n| [(n * 1000, tagged(1, 2, (n + 70) % 100)), (n * 1000 + 300, tagged(2, 1, 5))]);
    let spec = runs(&Scratch::default(), &pcap(frames));
    assert_eq!(spec.matches(EXACT).count(), 3, "{spec}");
    assert!(
        spec.contains("inc(70, count = 30)") && spec.contains("from      = b") && !spec.contains("replay"),
        "{spec}"
    );
}

#[test]
fn approximations_say_so_and_stay_short() {
    let noise = trafspec_ir::program::scramble;
    let frames = (0..5000).map(|n| (n * n + noise(n) % 2 * n, tagged(1, 2, noise(n))));
    let ten_years = 315_360_000_000_000;
    let odd = [(ten_years, tagged(1, 2, 0)[..16].to_vec()), (5, vec![0; 9]), (6, tagged(1, 2, 1))];
    let spec = runs(&Scratch::default(), &pcap(frames.chain(odd)));
    for words in ["no pattern in vlan.id", "irregular", "jump of the clock", "padded", "no Ethernet form", "`replay`"] {
        assert!(spec.contains(words), "no {words} in {spec}");
    }
    assert!(!spec.contains(EXACT) && spec.matches("\nstream ").count() <= 3, "{spec}");
}

#[test]
fn one_stray_byte_is_not_passed_off_as_exact() {
    let frames = (0..50).map(|n| (n * 100, [&tagged(1, 2, 1)[..63], &[u8::from(n == 20)]].concat()));
    assert!(!runs(&Scratch::default(), &pcap(frames)).contains(EXACT));
}

#[test]
fn interfaces_become_ports_and_names_stay_text() {
    let scratch = Scratch::with_spec(
        "port left_1 { speed = 1Gbps }\nport right { speed = 1Gbps }\n\
         stream x { from = left_1, to = right, packet = eth() / ipv4() / udp(), rate = 1kpps }\n\
         stream y like x { from = right, to = left_1 }\ntest t { send x, y for 20ms }",
    );
    scratch.trafspec("export spec.traf --to pcapng -o out").exits(0);
    let mut file = scratch.read("out/t/traffic.pcapng");
    let name = file.windows(6).position(|bytes| bytes == b"left_1").unwrap();
    file[name..name + 6].copy_from_slice(b"if\n}\"#");
    assert!(runs(&scratch, &file).contains("to     = right"));
    scratch.write("x\nexpect false", &file);
    let binary = env!("CARGO_BIN_EXE_trafspec");
    finish(scratch.command(binary).args(["import", "x\nexpect false"])).exits(0).prints("from x\\nexpect false:");
    let piped = File::open(scratch.path("in")).unwrap();
    finish(scratch.command(binary).args(["import", "-"]).stdin(piped)).exits(0).prints("port if_2 ");
}

#[test]
fn a_capture_with_no_packets_is_refused() {
    let scratch = Scratch::default();
    scratch.write("empty.pcap", pcap([]));
    scratch.trafspec("import empty.pcap").exits(2).complains("no packets");
}

#[test]
#[ignore = "needs ../shared"]
fn public_captures_import_or_have_nothing_to_send() {
    let scratch = Scratch::default();
    for (path, _) in public_captures() {
        let refused = [("ng-le-test002.pcapng", "no packets"), ("pcpp-microsecs_big_endian.pcap", "Ethernet form")];
        let file = fs::read(&path).unwrap();
        if let Some((_, reason)) = refused.iter().find(|(name, _)| path.ends_with(name)) {
            scratch.write("in", file);
            scratch.trafspec("import in").exits(2).complains(reason);
        } else {
            runs(&scratch, &file);
        }
    }
}
