//! What holds for every target.

use crate::support::manual::assert_table;
use crate::support::{BINARY, Scratch, finish, project_files};

const TARGETS: [&str; 4] = ["ixexplorer", "otg", "trex", "xena"];
const UDP: &str = "eth() / ipv4(src = 198.18.0.2) / udp(src = 7, dst = 7)";

/// The rows of the manual's table, each with what it changes in a plain stream or flow.
const FEATURES: &[(&str, &str)] = &[
    ("A plain 64B stream", "size = 64B"),
    ("Counters", "packet = eth() / ipv4(src = inc(198.18.0.2, count = 99)) / udp(src = dec(2000, count = 7))"),
    (
        "Nested counters",
        "packet = eth() / ipv4(src = inc(198.18.0.2, count = 9)) / udp(src = inc(9, count = 7, every = 9))",
    ),
    ("Lists of values", "packet = eth() / ipv4() / udp(src = cycle([53, 443, 80]))"),
    ("Random values", "packet = eth() / ipv4() / udp(src = random(1024, 65535))"),
    (
        "Shuffled order, 60M tuples",
        "packet = eth() / ipv4(src = inc(10.0.0.0, count = 1001)) / udp(src = inc(9, count = 60k)), order = shuffled",
    ),
    ("IPv6 address counters", "packet = eth() / ipv6(dst = inc(2001:2::1, count = 1000)) / udp()"),
    (
        "Two VLAN tags, with a counter",
        "packet = eth() / vlan(id = inc(1, count = 9), tpid = 0x88a8) / vlan(id = 2) / ipv4() / udp()",
    ),
    ("MPLS labels", "packet = eth() / mpls(label = 16) / mpls(label = 17) / ipv4() / udp()"),
    ("VXLAN, fixed inside", "packet = eth() / ipv4() / udp() / vxlan(vni = 5) / eth() / ipv4() / udp()"),
    (
        "VXLAN, counting inside",
        "packet = eth() / ipv4() / udp(checksum = 0) / vxlan() / eth() / ipv4(src = inc(10.0.0.1, count = 1M)) / udp()",
    ),
    ("A bad IPv4 checksum", "packet = eth() / ipv4(checksum = bad) / udp()"),
    ("An IGMP report", "packet = eth() / ipv4() / igmp(group = 239.1.1.1)"),
    ("MLD reports for 100 groups", "packet = eth() / ipv6() / mld(group = inc(ff0e::1, count = 100))"),
    ("`esp`, `sctp` and `bth`", "packet = eth() / ipv4() / udp() / bth()"),
    ("Rising sizes", "size = inc(128B, count = 100)"),
    ("`imix`", "size = imix"),
    ("Bursts", "burst = 10"),
    ("`burst_rate`", "burst = 10, burst_rate = 50%"),
    ("`fcs = bad`", "fcs = bad"),
    ("Runts", "runt = true, size = 60B"),
    ("`fragment`", "size = 1518B, fragment = 576B"),
    ("Random payload", "size = 256B, payload = random"),
    (
        "TCP flows",
        "packet = eth() / ipv4() / tcp(src = inc(1024, count = 60k), dst = 80), steps = [handshake, teardown]",
    ),
    (
        "UDP flows",
        "packet = eth() / ipv4() / udp(src = inc(1024, count = 60k), dst = 53), steps = [client(), server()]",
    ),
];

fn spec(attributes: &str) -> String {
    let (kind, rate) = if attributes.contains("steps") { ("flow", "10kcps") } else { ("stream", "10kpps") };
    format!(
        "port a {{ speed = 10Gbps }}\nport b {{ speed = 10Gbps }}
        {kind} base {{ from = a, to = b, packet = {UDP}, rate = {rate} }}
        {kind} s like base {{ {attributes} }}
        test t {{ send s for 60s\n expect s.lost == 0 }}"
    )
}

fn ability(target: &str, attributes: &str) -> &'static str {
    let scratch = Scratch::with_spec(&spec(attributes));
    scratch.trafspec("check spec.traf").exits(0);
    let export = |flag| scratch.trafspec(&format!("export spec.traf --to {target} -o out {flag}"));
    match export("") {
        exact if exact.code == Some(0) => "exact",
        refused => {
            refused.exits(2).complains("spec.traf:");
            assert!(!scratch.path("out").exists(), "a refused export writes nothing");
            match export("--approximate") {
                approximate if approximate.code == Some(0) => {
                    approximate.complains("approximated");
                    "approximate"
                }
                _ => "refused",
            }
        }
    }
}

#[test]
fn the_manuals_table_says_what_each_target_can_do() {
    let rows = FEATURES.iter().map(|&(feature, attributes)| {
        let [ixexplorer, otg, trex, xena] = TARGETS.map(|target| ability(target, attributes));
        [feature, ixexplorer, otg, trex, xena].map(str::to_owned)
    });
    assert_table("docs/targets.md", ["", "IxExplorer", "OTG", "TRex", "Xena"], rows);
}

#[test]
fn every_shipped_spec_exports_or_is_refused_with_a_reason() {
    for spec in project_files("specs", "traf") {
        for target in TARGETS {
            let scratch = Scratch::default();
            let exported = finish(scratch.command(BINARY).arg("export").arg(&spec).args(["--to", target, "-o", "out"]));
            if exported.code == Some(0) {
                assert!(!scratch.list("out").is_empty());
            } else {
                exported.exits(2).complains("help:").complains(".traf:");
                assert!(!scratch.path("out").exists());
            }
        }
    }
}

#[test]
fn the_starter_exports_exactly_with_at_most_one_warning() {
    let scratch = Scratch::default();
    scratch.write("spec.traf", scratch.trafspec("new").exits(0).stdout);
    for target in TARGETS {
        let said = scratch.trafspec(&format!("export spec.traf --to {target} -o {target}")).exits(0).stderr;
        assert!(said.matches("warning").count() <= 1 && !said.contains("unverified"), "{target}: {said}");
    }
}

#[test]
fn the_router_example_exports_exactly() {
    let scratch = Scratch::default();
    scratch.write("spec.traf", scratch.trafspec("new router").exits(0).stdout);
    for target in TARGETS {
        scratch.trafspec(&format!("export spec.traf --to {target} -o {target}")).exits(0);
    }
}

#[test]
fn procedures_and_actions_are_named_when_they_are_left_out() {
    let statements = "do reset\nmeasure m = throughput(s)\nsend s for 1s";
    let scratch = Scratch::with_spec(&spec("").replace("send s for 60s", statements));
    for target in ["otg", "trex", "xena", "pcap"] {
        let exported = scratch.trafspec(&format!("export spec.traf --to {target} -o out")).exits(0);
        exported.complains("`throughput` is not exported").complains("`reset` is not exported");
    }
}

#[test]
fn a_lab_can_replace_a_template_and_hears_of_its_mistakes() {
    let scratch = Scratch::with_spec(&spec(""));
    let export = || scratch.trafspec("export spec.traf --to trex -o out --template mine");
    scratch.write("mine/readme", "");
    export().exits(2).complains("trex/profile.py");
    scratch.write("mine/trex/profile.py", "name = {{ tset }}\n");
    export().exits(2).complains("undefined");
    scratch.write("mine/trex/profile.py", "name = {{ test | python }}\n");
    export().exits(0);
    assert_eq!(scratch.read("out/t/a.py"), b"name = \"t\"\n");
}

#[test]
fn an_ixexplorer_template_can_list_each_ports_streams() {
    let scratch = Scratch::with_spec(&spec(""));
    let listing = "{% for port in ports %}{% for stream in port.streams %}\
        {{ port.name }} {{ port.variable }} {{ stream.id }} {{ stream.group }} {{ stream.to }} {{ group_offset }}\
        {% endfor %}{% endfor %}";
    scratch.write("mine/ixexplorer/streams.txt", listing);
    scratch.trafspec("export spec.traf --to ixexplorer -o out --template mine").exits(0);
    assert_eq!(String::from_utf8(scratch.read("out/t/streams.txt")).unwrap(), "a TRAFSPEC_PORT_1 1 0 [1] 42");
}

#[test]
fn errored_frames_use_each_testers_own_settings() {
    let scratch = Scratch::with_spec(&spec("fcs = bad, runt = true, size = 62B"));
    for (target, file, settings) in [
        ("ixexplorer", "out/t/test.tcl", ["-fcs bad", "-framesize 62"]),
        ("xena", "out/t/a.xpc", ["PS_INSERTFCS [0] OFF", "FIXED 62 62"]),
    ] {
        scratch.trafspec(&format!("export spec.traf --to {target} -o out")).exits(0);
        let text = String::from_utf8(scratch.read(file)).unwrap();
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(settings.iter().all(|setting| words.contains(setting)), "{text}");
    }
}
