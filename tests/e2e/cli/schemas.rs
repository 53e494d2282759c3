//! The JSON Schemas, held to what the binary writes by Python's `jsonschema`.

use serde_json::{Value, json};
use trafspec_ir::program::Metric;
use trafspec_wire::Protocol;

use crate::support::lab::{Lab, on_router_ports};
use crate::support::{BINARY, Finished, Scratch, finish, project, project_files};
use crate::targets::checker;

/// The checker names each wrong document by its index, as in `0.json: `. `None` without Python.
fn validate(schema: &str, documents: &[Vec<u8>]) -> Option<Finished> {
    let scratch = Scratch::default();
    let schema = scratch.write("schema", scratch.trafspec(&format!("schema {schema}")).exits(0).bytes);
    let files = documents.iter().enumerate().map(|(at, document)| scratch.write(&format!("{at}.json"), document));
    Some(finish(checker("schema.py")?.arg(schema).args(files)))
}

#[track_caller]
pub fn assert_valid(schema: &str, documents: &[Vec<u8>]) {
    if let Some(validated) = validate(schema, documents) {
        validated.exits(0);
    }
}

/// What a command line prints when it is run at the top of the project.
fn printed(arguments: &str, code: i32) -> Vec<u8> {
    let mut command = std::process::Command::new(BINARY);
    finish(command.current_dir(project("")).args(arguments.split_whitespace())).exits(code).bytes
}

const RARE_FORMS: &str = r#"
    port a { speed = 1Gbps, gateway = 02:00:00:00:01:01 }
    port b { speed = 1Gbps }
    stream s {
      from = a, to = b, rate = l2(1Mbps), count = 5
      packet = eth() / ipv6(src = cycle([2001:2::1, 2001:2::2])) / udp(checksum = bad) / raw("01 02")
    }
    replay r { from = a, to = b, file = "call.pcap", speed = 2, split = true, cut = skip, reply_rewrite = ipv4(ttl = 9) }
    replay q {
      from = a, to = b, file = "call.pcap", split = [198.18.0.0/24], rewrite = ipv4(src = 198.18.9.0/24)
      only = ipv4(), skip = tcp(flags = [rst]), max_gap = 1ms, mtu = 576B, push = vlan(id = 4)
    }
    test t {
      trial one { send s, r, q }
      wait 1ms
      measure m = throughput(s, before = [reset])
      expect (if one.b.lost > 0 then false else true) or not one.s.at(b).received > -1
    }"#;

#[test]
fn the_ir_of_every_shipped_spec_is_valid() {
    let compile = |spec: &std::path::PathBuf| {
        let name = spec.file_name().unwrap().to_str().unwrap();
        printed(
            &format!("compile specs/{name} -o - {}", if name == "diffserv.traf" { "--set sizes=64B" } else { "" }),
            0,
        )
    };
    let mut documents: Vec<_> = project_files("specs", "traf").iter().map(compile).collect();
    documents.push(printed("compile tests/formats/1/spec.traf -o -", 0));
    let scratch = Scratch::with_spec(RARE_FORMS);
    scratch.write("call.pcap", crate::captures::replay::conversations());
    documents.push(scratch.trafspec("compile spec.traf -o -").exits(0).bytes);
    assert_valid("ir", &documents);
}

#[test]
fn the_ir_schema_knows_every_header_and_result() {
    let schema = Scratch::default().trafspec("schema ir").exits(0).json();
    assert_eq!(schema["$defs"]["Protocol"]["enum"], json!(Protocol::ALL));
    for (name, _) in Metric::ALL {
        assert!(schema["$defs"]["Metric"]["enum"].as_array().unwrap().contains(&json!(name)), "{name}");
    }
}

#[test]
fn the_results_of_every_procedure_and_verdict_are_valid() {
    let rfc2544 = "run specs/rfc2544.traf --set speed=1Mbps --set versions=4 --set ipv4_sizes=1518B --set duration=1s \
        --set latency_duration=1s --set latency_trials=1 --set burst_trials=1 --set resolution=10%";
    let diffserv = "run specs/diffserv.traf --test two_classes --skip-actions --set speed=2Mbps --set sizes=1518B \
        --set classes=af41 --set duration=10s --set latency_duration=1s --set latency_trials=1 --set resolution=5%";
    let firewall = "run specs/firewall.traf --skip-actions --set speed=10Mbps --set duration=100ms --set web_rate=50cps \
        --set table_rate=1kcps --set table_size=50 --set open_rate=500cps --set resolution=10%";
    let without_criteria = Scratch::with_spec(
        "port a { speed = 1Mbps }\nport b { speed = 1Mbps }
         stream s { from = a, to = b, packet = eth() / ipv4() / udp(), rate = 10pps }\ntest t { send s for 1s }",
    );
    let measured = format!("run {}", without_criteria.path("spec.traf").display());
    let runs = [
        (measured.as_str(), 0),
        (rfc2544, 0),
        (diffserv, 0),
        (
            "run specs/ndr-pdr.traf --set speed=1Mbps --set sizes=64B --set latency_duration=100ms --set max_latency=1s",
            0,
        ),
        (firewall, 1),
        ("run specs/failover.traf", 3),
        ("run specs/vxlan.traf --set duration=10ms", 3),
        ("run tests/formats/1/spec.traf --skip-actions", 3),
        ("verify tests/formats/1/spec.traf --test signed --rx b=tests/formats/1/signed.pcapng", 0),
        ("verify tests/formats/1/spec.traf --test signed --rx b=tests/formats/1/call.pcap", 3),
    ];
    let documents = runs.map(|(arguments, code)| printed(&format!("{arguments} --json -"), code));
    let text = String::from_utf8(documents.concat()).unwrap();
    let schema = Scratch::default().trafspec("schema results").json();
    let definitions = &schema["$defs"];
    for names in [&definitions["procedure"]["properties"]["procedure"], &definitions["verdict"]] {
        for name in names["enum"].as_array().unwrap() {
            assert!(text.contains(&format!(": {name}")), "no run gave {name}");
        }
    }
    assert_valid("results", &documents);
}

#[test]
fn live_results_with_a_probe_are_valid() {
    let spec = on_router_ports(
        "stream s { from = a, to = b, packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(), rate = 100pps }
         test t { send s for 50ms, settle 50ms, watch level every 1s }",
    );
    let lab = Lab::new("linux").edit("[tolerance]", "[probes]\nlevel = ['echo', '1.5']\n[tolerance]");
    let results = lab.run(&spec).results;
    assert_eq!(results["tests"][0]["trials"][0]["probes"]["level"]["last"], 1.5);
    assert_valid("results", &[results.to_string().into()]);
}

#[test]
fn a_wrong_type_and_a_missing_or_unknown_key_are_each_invalid() {
    let places = [
        ("ir", ["/ports/0/speed", "/traffic/0/packet/value/1/fields/0/value/cycle/every", "/tests/0/dut/buffer"]),
        ("results", ["/verdict", "/tests/0/trials/0/traffic/voice/latency/p99", "/tests/2/measures/t/data/pps"]),
    ];
    for (schema, pointers) in places {
        let stored: Value = serde_json::from_slice(&super::formats::stored(&format!("{schema}.json"))).unwrap();
        let mut documents = Vec::new();
        for (object, key) in pointers.map(|pointer| pointer.rsplit_once('/').unwrap()) {
            for (key, value) in [(key, Some(json!(true))), (key, None), ("unheard_of", Some(json!(1)))] {
                let mut document = stored.clone();
                let object = document.pointer_mut(object).expect(object).as_object_mut().unwrap();
                object.remove(key);
                object.extend(value.map(|value| (key.to_owned(), value)));
                documents.push(document.to_string().into());
            }
        }
        let Some(validated) = validate(schema, &documents) else { return };
        let refusals = validated.exits(1).stdout;
        assert_eq!(refusals.lines().count(), documents.len(), "{refusals}");
    }
}
