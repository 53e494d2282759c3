//! `import` of captures: our own exports, made-up oddities and public files.

use std::fs::{self, File};

use super::replay::{conversations, frame_of, read};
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
    let spec = scratch.trafspec("import --no-replay in").exits(0).stdout;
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

#[test]
fn options_and_the_newer_headers_come_back_as_they_were() {
    let ipv6 = "eth() / ipv6(src = 2001:2::1, dst = 2001:2::2)";
    let srh = "srh(segments = [2001:2::2, 2001:2::3, inc(2001:2::10, count = 4)])";
    let group = "inc(239.1.1.1, count = 20)";
    let tcp = "options = [mss(1460), sack_ok, timestamps(inc(5, count = 20), 0), nop, window_scale(7)]";
    for (packet, words) in [
        (format!("IP / tcp({tcp})"), tcp),
        ("eth() / ipv4(options = [router_alert, raw(\"9e 03 01\")]) / udp()".to_owned(), "router_alert(0), raw("),
        (format!("{ipv6} / hop_by_hop(options = [router_alert]) / dest_options() / udp()"), "dest_options()"),
        (format!("{ipv6} / {srh} / udp()"), srh),
        (format!("{ipv6} / ipv6_fragment(id = inc(7, count = 20)) / udp()"), "ipv6_fragment(id = inc(7"),
        ("IP / gre(checksum = good, seq = inc(0, count = 20)) / ipv4() / udp()".to_owned(), "checksum = good"),
        ("IP / udp() / gtpu(qfi = inc(1, count = 4)) / ipv4() / udp()".to_owned(), "qfi = inc(1, count = 4)"),
        ("eth() / pppoe(session = inc(1, count = 5)) / ipv4() / udp()".to_owned(), "pppoe(session = inc(1"),
        ("eth() / vlan(id = 3) / snap() / ipv4() / udp()".to_owned(), "vlan(id = 3) / snap()"),
        (
            "eth() / mpls(label = 16) / control_word(seq = 3) / eth() / ipv4() / udp()".to_owned(),
            "control_word(seq = 3)",
        ),
        ("IP / udp() / vxlan_gpe(vni = 5) / ipv4() / udp()".to_owned(), "vxlan_gpe(vni = 5)"),
        ("IP / esp(spi = 4096, seq = inc(1, count = 20))".to_owned(), "esp(spi = 4096, seq = inc(1"),
        ("IP / sctp(dst = 9, tsn = inc(1, count = 20))".to_owned(), "tsn = inc(1, count = 20)"),
        ("IP / udp() / bth(qp = 17, psn = inc(0, count = 20))".to_owned(), "bth(qp = 17, psn = inc(0"),
        (format!("IP / igmp(version = 3, type = leave, group = {group})"), group),
        ("eth() / ipv4(options = []) / igmp(type = query)".to_owned(), "options = []"),
        (format!("{ipv6} / mld(group = ff05::7)"), "group = ff05::7"),
    ] {
        let is_signed = !packet.contains("igmp") && !packet.contains("mld");
        let imported = round_trip("1Gbps", is_signed, &[&format!("{packet}, size = 202B, rate = 1kpps, count = 20 @")]);
        let words_of = |text: &str| text.replace([' ', '\n'], "").replace(",)", ")").replace(",]", "]");
        assert!(words_of(&imported).contains(&words_of(words)), "{imported}");
    }
}

/// Imports the file `in`, saves the spec in another folder, and returns it with the frames that each port sends.
fn imported_and_sent(scratch: &Scratch) -> (String, Vec<Vec<Vec<u8>>>) {
    let spec = scratch.trafspec("import in").exits(0).stdout;
    scratch.write("specs/spec.traf", &spec);
    scratch.trafspec("export specs/spec.traf --to pcap -o again").exits(0);
    let frames =
        |name: &String| read(&scratch.read(&format!("again/imported/{name}"))).into_iter().map(|it| it.1).collect();
    (spec, scratch.list("again/imported").iter().map(frames).collect())
}

#[test]
fn a_conversation_is_replayed_beside_the_streams_that_are_exact() {
    let talk: Vec<_> = read(&conversations()).into_iter().map(|(_, frame)| frame).collect();
    let beat = frame_of("eth() / ipv4(src = 10.0.0.1, dst = 10.0.0.9) / udp(src = 7, dst = 7)");
    let mut frames: Vec<_> = (0..).map(|number| 150 + number * number * 7).zip(talk.clone()).collect();
    frames.extend((0..30).map(|number| (number * 100, beat.clone())));
    frames.sort();
    let scratch = Scratch::default();
    scratch.write("in", pcap(frames.clone()));
    let (spec, sent) = imported_and_sent(&scratch);
    assert!(spec.matches("\nstream ").count() == 1 && spec.contains("Replays 24 frames"), "{spec}");
    let from = |host: u8| Vec::from_iter(frames.iter().map(|it| it.1.clone()).filter(|frame| frame[29] == host));
    assert!(sent == [from(1), from(2)], "{spec}");

    let without = scratch.trafspec("import --no-replay in").exits(0).stdout;
    assert!(without.contains("Approximates") && !without.contains("\nreplay "), "{without}");
}

#[test]
fn a_generators_stream_is_not_given_up_for_one_stray_frame_like_its_own() {
    let frame = frame_of("eth() / ipv4() / udp(), size = 200B");
    let noise = (0..160).map(|n| trafspec_ir::program::scramble(n) as u8);
    let stray = frame[..42].iter().copied().chain(noise).collect();
    let scratch = Scratch::default();
    scratch.write("in", pcap((0..300).map(|n| (n * 100, frame.clone())).chain([(77_777, stray)])));
    let (spec, sent) = imported_and_sent(&scratch);
    assert!(spec.contains("\nstream ") && sent[0].len() == 301, "{spec}");
}

#[test]
fn conversations_that_take_the_same_steps_come_back_as_flows() {
    let scratch = Scratch::with_spec(
        "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
         flow web {
           from = a, to = b, rate = 2kcps, count = 40, payload = incrementing
           packet = eth() / ipv4(src = inc(10.0.0.1, count = 8), dst = 10.0.1.1) / tcp(src = inc(1024, count = 40), dst = 80)
           steps = [handshake, client(size = 200B), wait(3ms), server(size = 900B), teardown]
         }
         flow probe like web {
           rate = 300cps, count = 6, step_delay = 70us, steps = [client(syn), server(rst, ack)]
           packet = eth() / ipv6(src = 2001:2::1, dst = 2001:2::2) / tcp(src = 999, dst = inc(20, count = 6))
           reply  = eth() / ipv6(src = 2001:2::2, dst = 2001:2::1, hop_limit = 9) / tcp(src = inc(20, count = 6), dst = 999)
         }
         test t { send web\nsend probe after 100ms }",
    );
    scratch.trafspec("export spec.traf --to pcapng -o out").exits(0);
    let imported = scratch.trafspec("import out/t/traffic.pcapng").exits(0);
    let spec = &imported.stdout;
    assert_eq!((spec.matches("\nflow ").count(), spec.matches(EXACT).count(), &*imported.stderr), (2, 2, ""), "{spec}");
    scratch.write("again.traf", spec);
    for name in ["spec", "again"] {
        scratch.trafspec(&format!("export {name}.traf --to pcap -o {name}")).exits(0);
    }
    for port in ["a", "b"] {
        assert!(
            scratch.read(&format!("spec/t/{port}.pcap")) == scratch.read(&format!("again/imported/{port}.pcap")),
            "{spec}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn every_frame_of_the_public_captures_is_sent_again() {
    for (path, row) in public_captures() {
        if row["packets"] == "0" || row["link types"] == "253" {
            continue;
        }
        let scratch = super::replay::replaying(&fs::read(&path).unwrap(), "rate = 1kpps", "send r");
        let mut captured: Vec<_> = super::replay::exported(&scratch).into_iter().map(|(_, frame)| frame).collect();
        scratch.write("in", scratch.read("in.pcap"));
        let (spec, sent) = imported_and_sent(&scratch);
        let mut sent = sent.concat();
        for frames in [&mut captured, &mut sent] {
            // A link without MACs gets those of the ports.
            if row["link types"] != "1" {
                frames.iter_mut().for_each(|frame| frame[..12].fill(0));
            }
            frames.sort();
        }
        assert!(sent == captured, "{}\n{spec}", path.display());
    }
}
