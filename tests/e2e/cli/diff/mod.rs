//! `diff`, as a reviewer reads it.

mod one_change;

use serde_json::json;

use crate::support::{Finished, Scratch, project, project_files};

const PORTS: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }\n";
const EDGE: &str = "\
let clean(s) = s.lost == 0
stream voice { from = a, to = b, packet = eth() / vlan(id = 100) / ipv4(src = inc(198.18.0.2, count = 50)) / udp(), rate = 10% }
test jumbo {
  send voice for 10ms
  expect clean(voice)
}
";

/// A pcap file of three frames, each with this last byte. The gap is in microseconds.
fn capture(start_second: u32, gap: u32, last_byte: u8) -> Vec<u8> {
    let mut file: Vec<u8> = [0xa1b2_c3d4, 0x0004_0002, 0, 0, 65535, 1].map(u32::to_le_bytes).concat();
    for number in 0..3 {
        file.extend([start_second, number * gap, 60, 60].map(u32::to_le_bytes).concat());
        file.extend([[2; 12].as_slice(), &[0x88, 0xb5], &[number as u8; 45], &[last_byte]].concat());
    }
    file
}

/// Compares a spec with itself after these replacements.
fn edited(spec: &str, edits: &[(&str, &str)], flags: &str) -> Finished {
    let scratch = Scratch::default();
    let old = format!("{PORTS}{spec}");
    scratch.write("old.traf", &old);
    let new = edits.iter().fold(old, |text, (from, to)| {
        assert!(text.contains(from), "{from}");
        text.replace(from, to)
    });
    scratch.write("edge.traf", new);
    scratch.trafspec(&format!("diff old.traf edge.traf {flags}"))
}

/// The lines of changes, each with single spaces.
fn lines(diff: &Finished) -> Vec<String> {
    let changes = diff.stdout.lines().take_while(|line| !line.is_empty());
    changes.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

const EDITS: [(&str, &str); 3] = [("id = 100", "id = 101"), ("count = 50", "count = 5"), ("lost == 0", "lost >= 0")];

#[test]
fn the_manual_shows_what_diff_prints() {
    let page = project("docs/diff.md");
    let spec = crate::docs::blocks(&page, "traf").remove(0).replace(PORTS, "");
    assert_eq!(edited(&spec, &EDITS, "").exits(1).stdout, crate::docs::blocks(&page, "text")[0]);
}

#[test]
fn json_has_each_change_with_its_tests() {
    let found = edited(EDGE, &EDITS, "--json").exits(1).json();
    let tests = json!([{ "spec": "edge.traf", "name": "jumbo" }]);
    assert_eq!((&found["same"], &found["tests"], &found["changed_tests"]), (&json!(false), &json!(1), &json!(1)));
    assert_eq!(
        found["changes"][0],
        json!({ "kind": "stream", "name": "voice", "field": "vlan.id", "old": "100", "new": "101", "tests": tests })
    );
    assert_eq!(found["changes"][2]["new"], "voice.lost >= 0");
    assert_eq!(edited(EDGE, &[], "--json").exits(0).json()["changes"], json!([]));
}

#[test]
fn each_kind_of_change_reads_as_a_spec_would_write_it() {
    let spec = "\
stream s { from = a, to = b, packet = eth() / ipv4() / udp(), rate = 10% }
stream other like s { rate = 1% }
flow web { from = a, to = b, packet = eth() / ipv4(src = inc(10.0.0.1, count = 9999)) / tcp(dst = 80), rate = 1kcps }
listen errors { on = a, match = ipv4() / icmp(type = 3) }
dut box { latency = 1us }
test t {
  measure m = throughput(s, duration = 1s)
  trial warm {
    send s, web for 1s
    do cut after 1ms
  }
  expect errors.received == 0
  expect m.pps >= 1000pps / 3
}
";
    let cases = [
        ("ipv4() / udp()", "ipv4(dscp = ef) / udp()", "s ipv4.dscp unset -> ef"),
        ("ipv4() / udp()", "ipv4() / icmp()", "s packet eth / ipv4 / udp -> eth / ipv4 / icmp"),
        ("rate = 10%", "rate = 20%", "s rate 10% -> 20%"),
        ("rate = 10%", "rate = 10%, size = imix", "s size 64B -> mix([64B, 594B, 1518B], weights = [7, 4, 1])"),
        ("1kcps", "2kcps", "web rate 1,000cps -> 2,000cps"),
        ("type = 3", "type = 11", "listen errors match ipv4() / icmp(type = 3) -> ipv4() / icmp(type = 11)"),
        ("latency = 1us", "latency = 2us", "dut latency 1us -> 2us"),
        ("duration = 1s", "duration = 1s, loss = 0.5%", "measure m loss 0% -> 0.5%"),
        ("after 1ms", "after 2ms", "trial warm do [cut after 1ms] -> [cut after 2ms]"),
        ("s, web for", "web, s for", "trial warm order of sends [s, web] -> [web, s]"),
        (
            "  trial warm",
            "  do flush\n  trial warm",
            "test steps [measure m, trial warm] -> [measure m, do flush, trial warm]",
        ),
        ("test t {", "test t {\n  tag smoke", "test tag unset -> [smoke]"),
        ("1000pps / 3", "333.333pps", "expect m.pps >= 1000pps / 3 -> m.pps >= 333.333pps"),
        ("  expect m.pps >= 1000pps / 3\n", "", "expect removed: m.pps >= 333.333pps"),
        ("port b { speed = 1Gbps }", "port b { speed = 2Gbps }", "port b speed 1Gbps -> 2Gbps"),
    ];
    for (from, to, said) in cases {
        assert_eq!(lines(&edited(spec, &[(from, to)], "").exits(1)), [format!("edge.traf t {said}")]);
    }
    let sent = edited(spec, &[("s, web for", "s, other, web for")], "").exits(1);
    sent.prints("added: from = a, to = b, packet = eth / ipv4 / udp").prints("send warm.other");
    let renamed = edited(spec, &[("test t", "test u")], "").exits(1);
    assert_eq!(lines(&renamed), ["edge.traf u test added", "edge.traf t test removed"]);
}

#[test]
fn options_searches_rates_and_baselines_read_as_a_spec_would_write_them() {
    let spec = "\
stream s { from = a, to = b, packet = eth() / ipv4() / tcp(options = [mss(1460)]), rate = 10% }
stream other like s { rate = 1% }
stream routed like s { packet = eth() / ipv6() / srh(segments = [2001:2::1, 2001:2::2]) / udp() }
dut box { addresses = mac_table(size = 100) }
test t {
  trial far { send routed for 1ms }
  measure m = throughput(s)
  trial half { send s, other at 50% * m.pps for 1s }
  search frames in [100, 200, 300] {
    stream teach like s { count = frames, payload = zeros }
    trial learn { send teach }
    expect learn.teach.lost == 0 and m.pps > 1pps
  }
  expect frames >= 200
  expect m.pps >= 95% * baseline(m.pps)
}
";
    let cases = [
        ("mss(1460)", "mss(1400)", "other, s, teach tcp.mss 1460 -> 1400"),
        ("2001:2::2", "2001:2::3", "routed srh.segment1 2001:2::2 -> 2001:2::3"),
        ("size = 100", "size = 200", "dut addresses.size 100 -> 200"),
        ("50% *", "60% *", "send half.s at 50% * m.pps -> 60% * m.pps"),
        ("s, other at", "other for 1s, send s at", "send half.s shares its rate with [other] -> unset"),
        ("200, 300]", "200, 400]", "search frames values [100, 200, 300] -> [100, 200, 400]"),
        ("payload = zeros", "payload = incrementing", "teach payload zeros -> incrementing"),
        ("count = frames", "count = min(frames, 299)", "teach count 300 -> 299"),
        ("> 1pps", "> 0pps", "expect learn.teach.lost == 0 and m.pps > 1pps -> learn.teach.lost == 0 and m.pps > 0pps"),
        ("baseline(m.pps)", "m.pps", "expect m.pps >= 95% * baseline(m.pps) -> m.pps >= 95% * m.pps"),
        ("frames >= 200", "frames >= 100", "expect frames >= 200 -> frames >= 100"),
    ];
    for (from, to, said) in cases {
        assert_eq!(lines(&edited(spec, &[(from, to)], "").exits(1))[0], format!("edge.traf t {said}"));
    }
    // A criterion above a search moves the numbers of all its steps.
    let moved = [("  trial half", "  expect m.pps > 0\n  trial half"), ("50% * m.pps", "(50%) * m.pps")];
    assert_eq!(lines(&edited(spec, &moved, "").exits(1)), ["edge.traf t expect added: m.pps > 0"]);
}

#[test]
fn the_order_of_ports_counts_only_where_it_gives_frames_their_macs() {
    let swap = [(PORTS, "port b { speed = 1Gbps }\nport a { speed = 1Gbps }\n")];
    edited(EDGE, &swap, "").exits(1).prints("02:00:00:00:00:01 -> 02:00:00:00:00:02");
    edited(&EDGE.replace("eth()", "eth(src = 02:00:00:00:01:01, dst = 02:00:00:00:01:02)"), &swap, "").exits(0);

    // Frames that must be dropped go to the first other port, though every port keeps its MAC.
    let [c, d] = ["c", "d"].map(|name| format!("port {name} {{ speed = 1Gbps, mac = 02:00:00:00:00:0{name} }}\n"));
    let dropped = EDGE.replace("to = b", "to = none").replace("clean(voice)", "voice.misdirected == 0");
    let scratch = Scratch::default();
    scratch.write("old.traf", format!("{c}{d}{PORTS}{dropped}"));
    scratch.write("new.traf", format!("{d}{c}{PORTS}{dropped}"));
    scratch.trafspec("diff old.traf new.traf").exits(1).prints("addressed to  c -> d");
}

#[test]
fn two_streams_of_one_name_in_a_test_are_both_compared() {
    let spec = "\
stream s { from = a, to = b, packet = eth() / ipv4() / udp(), rate = 10% }
let outer = s
test t {
  stream s like s { rate = 20% }
  trial one { send s for 1ms }
  trial two { send outer for 1ms }
}
";
    edited(spec, &[("10%", "11%")], "").exits(1).prints("10% -> 11%");
    edited(spec, &[("20%", "21%")], "").exits(1).prints("20% -> 21%");
    edited(spec, &[("send outer", "send s")], "").exits(1);
}

#[test]
fn a_change_in_a_library_is_said_once_with_the_count_of_its_tests() {
    let scratch = Scratch::default();
    let library = format!(
        "{PORTS}let clean(s) = s.lost == 0
         let frame(n) = eth() / vlan(id = 100) / ipv4(id = 1000 + n) / udp()"
    );
    let changed = library.replace("100)", "101)").replace("== 0", ">= 0").replace("1000", "2000");
    for (side, library) in [("old", library), ("new", changed)] {
        scratch.write(&format!("{side}/lib/common.traf"), library);
        for n in 0..20 {
            let spec = format!(
                "import \"../lib/common.traf\"
                 stream s{n} {{ from = a, to = b, packet = frame({n}), rate = 1% }}
                 test t{n} for i in 1..25 {{ send s{n} for i * 1ms, expect clean(s{n}) }}"
            );
            scratch.write(&format!("{side}/products/p{n}.traf"), spec);
        }
    }
    scratch.write("old/gone.traf", format!("{PORTS}{EDGE}"));
    let diff = scratch.trafspec("diff old new").exits(1);
    let expected = [
        "gone.traf jumbo test removed",
        "20 specs 500 tests 20 streams vlan.id 100 -> 101",
        "20 specs 500 tests 20 streams ipv4.id 1000 -> 2000, and 19 with other values (see --all)",
        "20 specs 500 tests expect (20 criteria) *.lost == 0 -> *.lost >= 0",
    ];
    assert_eq!(lines(&diff), expected);
    diff.prints("501 of 501 tests changed");
    assert_eq!(lines(&scratch.trafspec("diff old new --all --test t3").exits(1)).len(), 3 * 25);
}

#[test]
fn a_long_value_is_shown_where_it_differs() {
    let ids: Vec<String> = (0..500).map(|n| (n * n % 4001).to_string()).collect();
    let spec = EDGE.replace("id = 100", &format!("id = cycle([{}, 4040, {0}])", ids.join(", ")));
    let diff = edited(&spec, &[("4040", "4041")], "").exits(1).prints(" 4040, ").prints(" 4041, ");
    assert!(diff.stdout.len() < 400, "{}", diff.stdout);
}

#[test]
fn a_spec_is_the_same_as_its_ir_and_a_replay_is_compared_by_its_frames() {
    let scratch = Scratch::default();
    let spec = format!("{PORTS}{EDGE}replay call {{ from = a, to = b, file = \"call.pcap\" }}\ntest r {{ send call }}");
    for (side, byte) in [("old", 1), ("new", 2)] {
        scratch.write(&format!("{side}/spec.traf"), &spec);
        scratch.write(&format!("{side}/call.pcap"), capture(0, 100, byte));
    }
    scratch.trafspec("compile old/spec.traf -o old.json").exits(0);
    scratch.trafspec("diff old.json old/spec.traf").exits(0).prints("no change in 2 tests");
    scratch.trafspec("diff old.json new/spec.traf").exits(1).prints("call  file  3 frames of 180B in all, digest ");
}

#[test]
fn what_a_replay_chooses_and_rewrites_reads_as_a_spec_would_write_it() {
    let scratch = Scratch::default();
    scratch.write("call.pcap", crate::captures::replay::conversations());
    let attributes = [
        ("old", "rewrite = ipv4(src = 198.18.0.0/16), only = tcp(), push = vlan(id = 7)"),
        ("new", "rewrite = ipv4(src = 198.18.0.0/24), only = tcp(dst = 61080), push = vlan(id = 8), max_gap = 1ms"),
    ];
    for (side, attributes) in attributes {
        let replay = format!("replay call {{ from = a, to = b, file = \"call.pcap\", {attributes} }}");
        scratch.write(&format!("{side}.traf"), format!("{PORTS}{replay}\ntest t {{ send call }}"));
    }
    let expected = [
        "new.traf t call rewrite.ipv4.src 198.18.0.0/16 -> 198.18.0.0/24",
        "new.traf t call only [tcp()] -> [tcp(dst = 61080)]",
        "new.traf t call max_gap unset -> 1ms",
        "new.traf t call push.vlan.id 7 -> 8",
    ];
    assert_eq!(lines(&scratch.trafspec("diff old.traf new.traf").exits(1)), expected);
    scratch.trafspec("plan old.traf").exits(0).prints("call.rewrite = ipv4(src = 198.18.0.0/16)");
}

#[test]
fn shipped_specs_are_the_same_with_other_comments_and_line_endings() {
    let scratch = Scratch::default();
    for path in project_files("specs", "traf") {
        let text = std::fs::read_to_string(&path).unwrap();
        let name = path.file_name().unwrap().to_str().unwrap();
        scratch.write(&format!("old/{name}"), &text);
        scratch.write(&format!("new/{name}"), format!("# Moved.\r\n\r\n{}", text.replace('\n', "\r\n")));
    }
    for name in ["rfc2544", "nat44", "bgp"] {
        scratch.trafspec(&format!("diff old/{name}.traf new/{name}.traf")).exits(0);
    }
}

#[test]
fn what_cannot_be_compared_is_an_error() {
    let scratch = Scratch::with_spec(&format!("{PORTS}{EDGE}"));
    scratch.write("folder/library.traf", PORTS);
    scratch.write("broken.traf", "stream s { rate = }");
    scratch.trafspec("diff spec.traf broken.traf").exits(2).complains("broken.traf");
    scratch.trafspec("diff missing.traf spec.traf").exits(2).complains("cannot read missing.traf");
    scratch.trafspec("diff folder missing").exits(2).complains("cannot read missing");
    scratch.trafspec("diff folder spec.traf").exits(2).complains("give two files or two folders");
    scratch.trafspec("diff folder folder").exits(2).complains("has a test to compare");
    scratch.trafspec("diff spec.traf spec.traf --set lod=1").exits(2).complains("`lod`");
    // Git gives this for the side that lacks a file.
    scratch.trafspec("diff /dev/null spec.traf").exits(1).prints("added");
}
