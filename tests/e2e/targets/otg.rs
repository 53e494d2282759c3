//! The OTG export, and `import`.

use serde_json::{Value, json};
use trafspec_targets::export::tester::Tester;

use super::compare::read_pcaps;
use super::{FLOWS, HOSTILE, Sent, assert_same_as_pcap, checker, hold_to_pcap};
use crate::support::{Finished, Scratch, finish, project};

const CONFIG: &str = "out/t/config.json";
const PORTS: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }\n";

fn stream(attributes: &str) -> Scratch {
    Scratch::with_spec(&format!(
        "{PORTS}stream s {{ from = a, to = b, rate = 1kpps\n{attributes} }}\ntest t {{ send s }}"
    ))
}

fn export(scratch: &Scratch, flags: &str) -> Finished {
    scratch.trafspec(&format!("export spec.traf --to otg -o out {flags}"))
}

fn sent(port: &str, time: f64, hex: &str) -> Sent {
    let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
    Sent { port: port.to_owned(), time, bytes }
}

/// After both of snappi's checks. There are no frames where the tester draws the sizes.
pub(super) fn interpreted(exported: &[Scratch]) -> Option<Vec<Vec<Sent>>> {
    let finished = finish(checker("otg_config.py")?.args(exported.iter().map(|it| it.path(CONFIG)))).exits(0);
    let frames = |line| {
        let frames: Option<Vec<(String, f64, String)>> = serde_json::from_str(line).unwrap();
        frames.iter().flatten().map(|(port, time, hex)| sent(port, *time, hex)).collect()
    };
    Some(finished.stdout.lines().map(frames).collect())
}

/// The pcap of the spec that `import` makes of the export.
fn reimported(scratch: &Scratch) -> Vec<Sent> {
    reimported_with(scratch, |spec| spec)
}

fn reimported_with(scratch: &Scratch, edit: fn(String) -> String) -> Vec<Sent> {
    scratch.write("again.traf", edit(scratch.trafspec(&format!("import {CONFIG}")).exits(0).stdout));
    scratch.trafspec("export again.traf --to pcap -o again").exits(0);
    read_pcaps(scratch, "again/imported")
}

fn import(config: &Value) -> Finished {
    let scratch = Scratch::default();
    scratch.write("config.json", format!("\u{feff}{config:#}").replace('\n', "\r\n"));
    scratch.trafspec("import config.json")
}

#[test]
fn random_specs_send_the_pcap_or_are_refused() {
    if checker("otg_config.py").is_some() {
        hold_to_pcap(Tester::Otg, 100, 40, |exported| interpreted(exported).unwrap());
    }
}

#[test]
fn export_then_import_gives_the_same_frames() {
    // The pcap that these are held to has no signatures.
    let unsigned =
        |spec: String| spec.replace("  signature = false\n", "").replace("\n  rate ", "\n  signature = false\n  rate ");
    hold_to_pcap(Tester::Otg, 40, 40, |exported| exported.iter().map(|it| reimported_with(it, unsigned)).collect());
}

#[test]
fn flows_bursts_and_every_header_survive_both_ways() {
    let streams = [
        "packet = eth() / ipv4(dst = inc(239.1.1.1, count = 3), ecn = 1, df = true, checksum = bad) / udp(), burst = 4",
        "packet = eth() / ipv6(dscp = inc(8, count = 3), ecn = cycle([1, 2])) / icmpv6(type = 128, seq = inc(0, count = 9))",
        "packet = eth() / vlan(id = 3, tpid = cycle([0x88a8, 0x8100])) / ipv4() / icmp(id = 7), size = 100B, burst = 50",
        "packet = eth() / ipv4() / tcp(flags = cycle([[syn], [ack, psh], [rst]]), window = 0), size = 90B",
        "packet = eth() / ipv4() / udp() / gtpu(teid = inc(9, count = 4)) / ipv4() / udp(checksum = 0)",
        "packet = eth() / ipv4() / udp() / geneve(vni = 5) / eth() / ipv4() / udp()",
        "packet = eth() / ipv4() / gre(key = 5) / ipv4() / udp()",
        "packet = eth() / vlan(id = 2) / arp(op = 2, target_ip = inc(10.0.0.1, count = 5))",
        "packet = eth() / pause(quanta = 9)",
        "packet = eth() / ipv4() / udp(), size = inc(64B, count = 5, step = 7)",
    ];
    let all: Vec<Scratch> =
        streams.iter().map(|it| stream(&format!("count = 24, {it}"))).chain([Scratch::with_spec(FLOWS)]).collect();
    for scratch in &all {
        export(scratch, "").exits(0);
        assert_same_as_pcap(scratch, &reimported(scratch), 5e-6);
    }
    for (scratch, sent) in all.iter().zip(interpreted(&all).unwrap_or_default()) {
        assert_same_as_pcap(scratch, &sent, 5e-6);
    }
}

#[test]
fn differences_are_refused_at_their_line_or_listed() {
    let cases = [
        ("count = 9, packet = eth(), size = imix", "has no list of sizes in a fixed order"),
        ("count = 9, packet = eth(), size = random(64B, 99B)", "draws its own random sizes"),
        ("count = 9, packet = eth(), burst = 2", "sends only whole bursts"),
    ];
    let approximated = cases.map(|(attributes, limit)| {
        let scratch = stream(attributes);
        export(&scratch, "").exits(2).complains("spec.traf:4").complains(limit);
        assert!(!scratch.path("out").exists());
        export(&scratch, "--approximate").exits(0);
        let notes = String::from_utf8(scratch.read("out/t/notes.txt")).unwrap();
        assert!(notes.contains(&format!("spec.traf:4: approximated: OTG {limit}")), "{notes}");
        scratch
    });
    interpreted(&approximated);
    let keyed = stream("count = 9, packet = eth() / ipv4() / gre(key = inc(1, count = 2))");
    export(&keyed, "--approximate").exits(2).complains("spec.traf:4").complains("only as fixed bytes");
    let nested = stream("count = 1M, packet = eth() / ipv4(id = inc(1, count = 1000, every = 1000))");
    export(&nested, "").exits(2).complains("more than 65536 values");

    let plain = stream("count = 9, packet = eth()");
    export(&plain, "").exits(0);
    assert_eq!(plain.list("out/t"), ["config.json", "notes.txt"]);
    assert!(!String::from_utf8(plain.read("out/t/notes.txt")).unwrap().contains("approximated"));
    export(&Scratch::with_spec(FLOWS), "").exits(0).complains("configs hold no criteria");
}

#[test]
fn ports_with_addresses_become_devices() {
    let router = std::fs::read_to_string(project("specs/router.traf")).unwrap();
    let (streams, _) = router.split_once("test forwards").unwrap();
    let tagged = "stream tagged like v4 { from = b, to = c
        packet = eth() / vlan(id = 7, tpid = 0x88a8) / ipv4(src = 198.18.1.2, dst = cycle([198.18.2.1, 198.18.2.9])) / udp()
        arrives = eth() / vlan(id = 8) / ipv4() / udp() }";
    let scratch = Scratch::with_spec(&format!("{streams}{tagged}\ntest t {{ send v4, v6, tagged for 20ms }}"));
    export(&scratch, "").exits(0);
    let config = scratch.json(CONFIG);
    let addresses = |device: &str, key: &str| {
        let devices = config["devices"].as_array().unwrap();
        let ethernet = &devices.iter().find(|it| it["name"] == device).unwrap()["ethernets"][0];
        Vec::from_iter(ethernet[key].as_array().unwrap().iter().map(|it| it["address"].as_str().unwrap().to_owned()))
    };
    assert_eq!(addresses("a device", "ipv6_addresses"), ["2001:2::2"]);
    assert_eq!(addresses("b device", "ipv4_addresses"), Vec::from_iter((2..12).map(|it| format!("198.18.1.{it}"))));
    assert_eq!(addresses("b vlan 88a8:7 device", "ipv4_addresses"), ["198.18.1.2"]);
    // The port does not answer for its gateway, though frames are sent to it.
    assert_eq!(addresses("c vlan 8 device", "ipv4_addresses"), ["198.18.2.2", "198.18.2.9"]);
    assert!(String::from_utf8(scratch.read("out/t/notes.txt")).unwrap().contains("198.18.1.1 on `b vlan 88a8:7"));
    let scratches = [scratch];
    for sent in interpreted(&scratches).unwrap_or_default() {
        assert_same_as_pcap(&scratches[0], &sent, 20e-6);
    }

    let plain = stream("count = 1M, packet = eth() / ipv4() / udp(src = random(1024, 65535))");
    export(&plain, "--approximate").exits(0).complains("draws its own values");
    let config = plain.json(CONFIG);
    assert!(config["devices"].is_null() && config["flows"][0]["payload"].is_null());
    assert_eq!(config["flows"][0]["packet"][2]["udp"]["src_port"]["random"]["min"], 1024);
    interpreted(&[plain]);
}

#[test]
fn hostile_names_stay_text_both_ways() {
    let scratch = stream("count = 3, packet = eth()");
    scratch.trafspec("compile spec.traf -o ir.json").exits(0);
    let mut program = scratch.json("ir.json");
    program["traffic"][0]["name"] = json!(HOSTILE);
    scratch.write("ir.json", program.to_string());
    let port = |name, location: &str| format!("[ports.{name}]\ndriver = \"otg\"\nlocation = {}\n", json!(location));
    scratch.write("lab.toml", port("a", HOSTILE) + &port("b", "x"));
    scratch.trafspec("export ir.json --to otg -o out --lab lab.toml").exits(0);
    let config = scratch.json(CONFIG);
    assert_eq!(config["flows"][0]["name"], format!("1-{HOSTILE}"));
    assert_eq!(config["ports"][0]["location"], HOSTILE);
    assert_same_as_pcap(&scratch, &reimported(&scratch), 1e-9);
    interpreted(&[scratch]);
}

fn handwritten() -> Value {
    json!({
        "ports": [{ "name": "Port 1", "location": "eth1" }, { "name": "rx" }],
        "layer1": [{ "name": "l1", "port_names": ["Port 1", "rx"], "speed": "speed_100_gbps" }],
        "captures": [{ "name": "c", "port_names": ["rx"] }],
        "flows": [{
            "name": "p1 -> p2",
            "tx_rx": { "port": { "tx_name": "Port 1", "rx_name": "rx" } },
            "packet": [
                { "choice": "ethernet" },
                { "vlan": { "id": { "increment": { "start": 4094, "count": 3 } }, "tpid": { "value": 33024 } } },
                { "ipv4": { "src": { "values": ["10.0.0.1", "10.0.0.1", "10.0.0.3", "10.0.0.3"] },
                            "priority": { "tos": { "precedence": { "value": 5 } } } } },
                { "tcp": { "dst_port": { "choice": "value", "value": 80 }, "ctl_syn": { "value": 1 } } },
            ],
            "size": { "weight_pairs": {} },
            "rate": { "pps": "2500" },
            "duration": { "fixed_seconds": { "seconds": 1.5, "delay": { "microseconds": 250 } } },
        }, {
            "name": "loss",
            "tx_rx": { "choice": "port", "port": { "tx_name": "rx", "rx_names": ["Port 1"] } },
            "rate": { "choice": "mbps", "mbps": 10 },
        }],
    })
}

#[test]
fn a_handwritten_config_becomes_a_short_spec() {
    let finished = import(&handwritten()).exits(0).complains("`captures` is left out");
    insta::assert_snapshot!(finished.stdout);
}

fn import_text(text: &str) -> Finished {
    let scratch = Scratch::default();
    scratch.write("config.yml", text);
    scratch.trafspec("import config.yml")
}

#[test]
fn yaml_gives_the_same_spec_as_json() {
    let yaml = "\u{feff}---\r\n# Two ports.\r\nports: [{name: on}, {name: y}]\r\nflows:
- &first
  name: one
  tx_rx: {port: {tx_name: on, rx_names: [y]}}
  packet:
  - ethernet:
      src: {value: 00:11:22:33:44:55}
- <<: *first
  name: two
";
    let flow = |name| {
        json!({ "name": name, "tx_rx": { "port": { "tx_name": "on", "rx_names": ["y"] } },
            "packet": [{ "ethernet": { "src": { "value": "00:11:22:33:44:55" } } }] })
    };
    let same = json!({ "ports": [{ "name": "on" }, { "name": "y" }], "flows": [flow("one"), flow("two")] });
    assert_eq!(import_text(yaml).exits(0).stdout, import(&same).exits(0).stdout);
    import_text("ports:\n- name: a\n flows: [").exits(2).complains("not an OTG config").complains("line 3");

    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    import_text(&format!("a0: &a0 {}\n{doubling}", "x".repeat(10_000))).exits(2).complains("not an OTG config");
}

#[test]
fn a_short_config_gives_a_short_spec() {
    let counter = |start: Value, step: Value, count: u64| json!({ "increment": { "start": start, "step": step, "count": count } });
    let imported = |header: Value, packets: u64| {
        let mut config = handwritten();
        config["flows"][0]["packet"][3] = header;
        config["flows"][0]["duration"] = json!({ "fixed_packets": { "packets": packets } });
        let spec = import(&config).exits(0).stdout;
        assert!(spec.lines().count() < 70, "{spec}");
        spec
    };
    let port =
        |start: u16, step: u16, count| json!({ "udp": { "src_port": counter(json!(start), json!(step), count) } });
    // The flow ends before the counter wraps, or the wrapping makes a plain counter, so these are exact.
    assert!(imported(port(3000, 7, 50_000), 900).contains("inc(3000, count = 900, step = 7)"));
    assert!(imported(port(9000, 65_535, 5000), 1 << 20).contains("dec(9000, count = 5000)"));
    assert!(imported(port(0, 1, 1 << 30), 1 << 31).contains("inc(0, count = 65536)"));
    let wrapping = imported(port(65_000, 1, 9000), 1 << 20);
    assert!(wrapping.contains("inc(56536, count = 9000)") && wrapping.contains("wraps around"), "{wrapping}");
    imported(json!({ "ipv4": { "src": counter(json!("255.255.255.0"), json!("0.0.0.3"), 40_000) } }), 1 << 20);
    imported(json!({ "ipv6": { "traffic_class": counter(json!(3), json!(7), 60_001) } }), 1 << 20);
    let bit = |count| counter(json!(0), json!(1), count);
    imported(json!({ "tcp": { "ctl_syn": bit(251), "ctl_ack": bit(241) } }), 1 << 20);
}

#[test]
fn a_lag_is_imported_as_its_ports() {
    let lag = |name, ports: [&str; 2]| json!({ "name": name, "ports": ports.map(|it| json!({ "port_name": it })) });
    let device = |name: &str, link: Value| json!({ "name": format!("{name} device"), "ethernets": [link] });
    let config = json!({
        "ports": (["a", "b", "c", "d"].map(|name| json!({ "name": name }))),
        "lags": [lag("left", ["a", "b"]), lag("right", ["c", "d"])],
        "devices": [
            device("old", json!({ "name": "old", "port_name": "d" })),
            device("bundled", json!({ "name": "bundled", "connection": { "lag_name": "left" } })),
        ],
        "flows": [
            { "name": "there", "tx_rx": { "port": { "tx_name": "left", "rx_names": ["right"] } } },
            { "name": "back", "tx_rx": { "device": { "tx_names": ["old"], "rx_names": ["bundled"] } } },
        ],
    });
    let finished = import(&config).exits(0).complains("is a LAG");
    finished.prints("from   = a\n  to     = any([c, d])").prints("from   = d\n  to     = any([a, b])");
}

#[test]
fn other_files_and_impossible_configs_are_refused() {
    let scratch = stream("count = 3, packet = eth()");
    scratch.write("list.json", "[1]");
    for file in ["spec.traf", "list.json"] {
        assert_eq!(scratch.trafspec(&format!("import {file}")).exits(2).complains("not an OTG config").stdout, "");
    }
    let mut config = handwritten();
    config["flows"][0]["rate"] = json!({ "percentage": 100 });
    config["flows"][1]["tx_rx"] = config["flows"][0]["tx_rx"].clone();
    assert_eq!(import(&config).exits(2).complains("the spec for config.json").stdout, "");
    config["flows"][0]["packet"][1]["vlan"]["id"] = json!({ "value": 4096 });
    import(&config).exits(2).complains("`flows[0].packet[1].vlan.id.value` must be at most 4095");
}

#[test]
fn no_damaged_config_makes_import_panic() {
    fn pointers(json: &Value, at: &str) -> Vec<String> {
        let children: Vec<(String, &Value)> = match json {
            Value::Object(members) => members.iter().map(|(key, it)| (format!("{at}/{key}"), it)).collect(),
            Value::Array(items) => items.iter().enumerate().map(|(n, it)| (format!("{at}/{n}"), it)).collect(),
            _ => Vec::new(),
        };
        children.into_iter().flat_map(|(at, child)| pointers(child, &at)).chain([at.to_owned()]).collect()
    }
    let junk = json!([null, 0, -1, 1e-300, 99_999_999_999_999_u64, 1e300, "NaN", HOSTILE, [], {}, true]);
    let mut compiling = 0;
    for pointer in pointers(&handwritten(), "") {
        for value in junk.as_array().unwrap() {
            let mut config = handwritten();
            *config.pointer_mut(&pointer).unwrap() = value.clone();
            let Ok(imported) = trafspec_targets::import::otg::import(&config) else { continue };
            let input = trafspec_compiler::Input {
                name: "x",
                text: &imported.spec,
                sets: &[],
                load: &|_| panic!(),
                real_path: |_| None,
            };
            compiling += usize::from(trafspec_compiler::compile(&input).program.is_some());
        }
    }
    assert!(compiling > 50, "only {compiling} of the damaged configs reached the end");
}

#[test]
fn optional_parts_of_headers_are_imported() {
    let one = json!({ "value": 1 });
    let segments = ["2001:2::3", "2001:2::2"].map(|address| json!({ "segment": { "value": address } }));
    let packet = json!([
        { "choice": "ethernet" },
        { "ipv6": { "dst": { "value": "2001:2::2" } } },
        { "ipv6_extension_header": { "routing": { "segment_routing": { "segment_list": segments, "segments_left": one } } } },
        { "ipv4": { "options": [
            { "choice": "router_alert" },
            { "custom": { "type": { "copied_flag": one, "option_number": { "value": 30 } }, "value": "07" } },
        ] } },
        { "gre": { "checksum_present": one } },
        { "choice": "ipv4" },
        { "choice": "udp" },
        { "gtpv1": {
            "e_flag": one, "s_flag": one, "squence_number": { "increment": { "start": 1, "count": 5 } },
            "next_extension_header_type": { "value": 0x85 },
            "extension_headers": [{ "extension_length": one, "contents": { "value": 0x1009 } }],
        } },
    ]);
    let flow = json!({
        "name": "f", "tx_rx": { "port": { "tx_name": "a", "rx_names": ["b"] } }, "packet": packet,
        "size": { "fixed": 300 }, "duration": { "fixed_packets": { "packets": 5 } },
    });
    let mut join = flow.clone();
    join["name"] = json!("join");
    join["packet"] = json!([
        { "choice": "ethernet" },
        { "choice": "ipv4" },
        { "igmpv1": { "type": { "value": 2 }, "group_address": { "value": "239.1.1.1" } } },
    ]);
    let imported = import(&json!({ "ports": [{ "name": "a" }, { "name": "b" }], "flows": [flow, join] })).exits(0);
    let imported = imported.prints("options = []").prints("igmp(type = 18, max_response = 0, group = 239.1.1.1)");
    assert!(!imported.stderr.contains("packet"), "{}", imported.stderr);
    let imported = imported.prints("srh(segments = [2001:2::2, 2001:2::3])").prints("gre(checksum = good)");
    imported
        .prints("options = [router_alert(0), raw(\"9e")
        .prints("gtpu(seq = inc(1, count = 5), pdu_type = 1, qfi = 9)");
}
