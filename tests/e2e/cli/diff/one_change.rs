//! Draws a spec, changes one thing in it, and holds `diff` to what that did.
//!
//! Whether frames changed is read from the exported captures. Whether criteria or steps did is known from the tables here.

use std::collections::BTreeMap;

use trafspec_ir::program::scramble;

use super::capture;
use crate::support::Scratch;

const LIBRARY: &str = "\
header own { kind = bits(8, default = <default>), id = bits(24) }
let <let>(<parameter>) = <macs> / <vlan> / ipv4(dst = <dst>, id = <parameter><ttl>) / udp(src = <udp>)
let clean(s) = <clean>
";

const DECLARATIONS: [&str; 9] = [
    "import \"library.traf\" <comment>",
    "<ports>",
    "param load = <load>",
    "stream voice { from = a, to = b, packet = <let>(7) / own() / raw(\"<raw>\"), rate = load<size><burst><payload><arrives> }",
    "stream back for <variable> in <members> {\n from = b, to = a, packet = <let>(<variable>), rate = <rate> }",
    "stream unsent like voice { size = <unsent> }",
    "flow web { from = a, to = b, rate = <cps>, packet = eth() / ipv4(src = inc(10.0.0.1, count = 99)) / tcp(dst = 80), steps = <steps> }",
    "replay call { from = a, to = b, file = \"<file>\", readdress = true<loops> }",
    "dut box { <dut> }",
];

const TEST: &str = "\
test t {
  <first>
  trial busy {
    send <sends> for <duration>
    <timed>
    <settle>
  }
  trial recorded { send call<after> }
  measure m = throughput(back<arguments>)
  <criteria>
  expect m.pps >= <bound>
  <finally>
}
";

/// These may change frames. Each choice is taken for what it exports.
#[rustfmt::skip]
const OF_FRAMES: &[(&str, &[&str])] = &[
    ("default", &["1", "0x01", "2"]),
    ("macs", &["eth()", "eth(dst = 02:00:00:00:09:01)", "eth(dst = 0200.0000.0901)", "eth(dst = 02:00:00:00:09:02)"]),
    ("vlan", &["vlan(id = 100)", "vlan(pcp = 0, id = 0x64)", "vlan(id = 101)", "vlan(id = 100, pcp = 5)", "vlan(id = 100) / vlan(id = 1)"]),
    ("dst", &["10.0.0.1", "inc(10.0.0.1, count = 1)", "inc(10.0.0.1, count = 3)", "cycle(10.0.0.1..10.0.0.3)", "inc(10.0.0.1, count = 3, every = 2)", "dec(10.0.0.3, count = 3)"]),
    ("ttl", &["", ", ttl = 64", ", ttl = 63", ", options = [router_alert]", ", options = [raw(\"94040001\")]", ", dscp = be", ", dscp = ef", ", dscp = 46", ", checksum = 0", ", checksum = bad"]),
    ("udp", &["random(1, 999)", "random(1, 999, seed = 1)", "random(1, 999, seed = 2)", "mix([1, 2], [1, 3])", "mix([1, 2], [25%, 75%])", "mix([1, 2], [3, 1])"]),
    ("ports", &["port a { speed = 1Gbps }\nport b { speed = 1Gbps }", "port b { speed = 1Gbps }\nport a { speed = 1Gbps }", "port a { speed = 1000Mbps, mac = 02:00:00:00:00:01 }\nport b { speed = 1Gbps }", "port a { speed = 2Gbps }\nport b { speed = 1Gbps }"]),
    ("load", &["10%", "100% / 10", "11%"]),
    ("raw", &["dead", "DE AD", "deaf"]),
    ("size", &[", size = 128B", ", size = 128", ", size = 129B", ", size = cycle([128B, 200B])"]),
    ("burst", &["", ", burst = 1", ", burst = 4"]),
    ("payload", &["", ", payload = zeros", ", payload = incrementing", ", signature = false"]),
    ("members", &["1..2", "[1, 2]", "1..3"]),
    ("rate", &["1%", "10Mbps", "l2(10Mbps)", "11Mbps"]),
    ("unsent", &["200B", "300B"]),
    ("cps", &["10kcps", "10000 / 1s", "20kcps"]),
    ("steps", &["handshake", "[client(syn), server(syn, ack), client(ack)]", "[handshake, teardown]", "[client(syn), wait(2ms), server(syn, ack), client(ack)]"]),
    ("file", &["call.pcap", "copy.pcap", "next_day.pcap", "slower.pcap", "other_byte.pcap"]),
    ("loops", &["", ", loops = 1", ", loops = 2"]),
    ("sends", &["voice, back, web", "[voice, back], web", "back, voice, web"]),
    ("duration", &["1ms", "1000us", "2ms"]),
    ("after", &["", " after 0s", " after 1ms"]),
    ("let", &["frame", "packet_for"]),
    ("parameter", &["n", "number"]),
    ("variable", &["i", "member"]),
    ("comment", &["", "# A comment.\n\n"]),
    ("order", &["as written", "reversed"]),
];

/// These change no frame. The choices of one inner list mean the same, and those of two lists differ.
#[rustfmt::skip]
const OF_JUDGING: &[(&str, &[&[&str]])] = &[
    ("clean", &[&["s.lost == 0", "(s.lost) == 1 - 1"], &["s.lost >= 0"], &["s.lost == 0 or s.sent > 0"], &["s.at(b).duplicates == 0"]]),
    ("criteria", &[
        &["expect clean(busy.voice), expect busy.back.lost == 0", "expect busy.back.lost == 0\nexpect clean(busy.voice)"],
        &["expect clean(busy.voice)"],
        &["expect clean(busy.voice), expect busy.back[1].lost == 0"],
        &["expect clean(busy.voice), expect busy.back.during(0s, 500us).lost == 0"],
        &["expect clean(busy.voice), expect recorded.all.lost == 0"],
    ]),
    ("bound", &[&["1000pps / 3", "2kpps / 6"], &["333.3333pps"]]),
    ("arrives", &[&[""], &[", arrives = eth() / ipv4(ttl = [62, 63]) / udp()", ", arrives = eth() / ipv4(ttl = [63, 62]) / udp()"], &[", arrives = eth() / ipv4(ttl = 64) / udp()"], &[", arrives = eth() / ipv4() / udp()"]]),
    ("dut", &[&["", "buffer = 512KiB"], &["latency = 1us"], &["connections = table()"], &["queues = [queue([ef, cs5], priority = 1)]", "queues = [queue([cs5, ef], priority = 1)]"]]),
    ("first", &[&[""], &["do flush", "let step = \"flush\", do step"], &["do reset"], &["wait 1s"], &["wait 1s, do flush"], &["do flush, wait 1s"]]),
    ("timed", &[&[""], &["do cut after 1us"], &["do cut after 1us every 1ms"], &["watch cpu every 1ms"], &["allow b down"], &["link b down after 500us, link b up after 600us"]]),
    ("settle", &[&["", "settle 2s"], &["settle 1s"]]),
    ("arguments", &[&["", ", duration = 60s", ", loss = 0%"], &[", duration = 1s"], &[", loss = 0.1%"], &[", size = 256B"], &[", before = [clear]"], &[", resolution = 1%"]]),
    ("finally", &[&[""], &["finally do restore"]]),
];

/// The text for each slot, and which meaning that is for a slot that changes no frame.
type Choices = BTreeMap<&'static str, (&'static str, usize)>;

fn slots() -> Vec<(&'static str, Vec<(&'static str, usize)>)> {
    let of_frames = OF_FRAMES.iter().map(|(slot, texts)| (*slot, texts.iter().map(|&text| (text, 0)).collect()));
    let of_judging = OF_JUDGING.iter().map(|(slot, meanings)| {
        let numbered = meanings.iter().enumerate();
        (*slot, numbered.flat_map(|(meaning, texts)| texts.iter().map(move |&text| (text, meaning))).collect())
    });
    of_frames.chain(of_judging).collect()
}

/// Writes the spec in a folder, and returns every file that it exports.
fn exported(scratch: &Scratch, folder: &str, choices: &Choices) -> Vec<Vec<u8>> {
    let filled = |text: &str| {
        choices.iter().fold(text.to_owned(), |text, (slot, (choice, _))| text.replace(&format!("<{slot}>"), choice))
    };
    let mut declarations = [&DECLARATIONS[..], &[TEST]].concat();
    if choices["order"].0 == "reversed" {
        declarations.reverse();
    }
    scratch.write(&format!("{folder}/library.traf"), filled(LIBRARY));
    scratch.write(&format!("{folder}/spec.traf"), filled(&declarations.join("\n")));
    let captures = [("call", 5, 100, 1), ("copy", 5, 100, 1), ("next_day", 86_405, 100, 1), ("slower", 5, 101, 1)];
    for (name, start, gap, byte) in captures.into_iter().chain([("other_byte", 5, 100, 2)]) {
        scratch.write(&format!("{folder}/{name}.pcap"), capture(start, gap, byte));
    }
    scratch.trafspec(&format!("export {folder}/spec.traf --to pcapng -o {folder}/out")).exits(0);
    ["busy", "recorded"].map(|trial| frames(&scratch.read(&format!("{folder}/out/t/{trial}/traffic.pcapng")))).into()
}

/// Each frame with its time and the name of its port, and without the file's list of ports.
fn frames(pcapng: &[u8]) -> Vec<u8> {
    let mut reader = trafspec_wire::capture::Reader::new(std::io::Cursor::new(pcapng.to_vec())).unwrap();
    let mut all = Vec::new();
    while let Some(record) = reader.next_record().unwrap() {
        let (interface, time, bytes) = (record.interface as usize, record.time, record.bytes.to_vec());
        all.push((time, reader.interfaces()[interface].name.clone(), bytes));
    }
    assert!(!all.is_empty());
    all.sort();
    all.into_iter().flat_map(|(time, port, bytes)| [format!("{time:?}{port:?}").into_bytes(), bytes].concat()).collect()
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn diff_exits_with_1_exactly_when_the_frames_the_criteria_or_the_steps_differ() {
    let slots = slots();
    let first = setting("TRAFSPEC_SEED", 0);
    let draws = setting("TRAFSPEC_DRAWS", 2 * slots.len() as u64);
    let mut outcomes = [0; 2];
    for seed in first..first + draws {
        let below = |salt: usize, bound: usize| scramble(seed << 16 | salt as u64) as usize % bound;
        let drawn: Vec<usize> = slots.iter().enumerate().map(|(at, (_, all))| below(at, all.len())).collect();
        let old: Choices = slots.iter().zip(&drawn).map(|((slot, all), &at)| (*slot, all[at])).collect();

        let changed = seed as usize % slots.len();
        let (slot, all) = &slots[changed];
        let choice = all[(drawn[changed] + 1 + below(999, all.len() - 1)) % all.len()];
        let mut new = old.clone();
        new.insert(slot, choice);

        let scratch = Scratch::default();
        let frames_differ = exported(&scratch, "old", &old) != exported(&scratch, "new", &new);
        let differs = frames_differ || old[slot].1 != choice.1;
        let diff = scratch.trafspec("diff old/spec.traf new/spec.traf");
        let edit = format!("seed {seed}: <{slot}> from {:?} to {:?}", old[slot].0, choice.0);
        assert_eq!(diff.code, Some(differs.into()), "{edit}\n{}{}", diff.stdout, diff.stderr);
        // A value that no notation could show would be printed as its raw tree.
        assert!(!diff.stdout.contains("Record {"), "{edit}\n{}", diff.stdout);
        outcomes[usize::from(differs)] += 1;
    }
    assert!(draws < 50 || outcomes.iter().all(|&count| count >= draws / 10), "{outcomes:?}");
}
