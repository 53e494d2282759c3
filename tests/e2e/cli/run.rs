use std::io::{BufRead, BufReader};

use serde_json::json;

use super::{both_ways, signal, spec, start};
use crate::support::Scratch;

const VERDICTS: &str = "\
test good { send up for 10ms
  expect up.lost == 0 }
test plain { send up for 10ms }
test bad {
  send up for 10ms
  expect up.latency.max < 1us # too tight
}
test blind {
  stream kept like up { arrives = eth() / ipv4(ttl = 64) / udp() }
  send kept for 10ms
  expect kept.altered == 0
}";

fn verdicts() -> Scratch {
    spec(VERDICTS)
}

fn junit(scratch: &Scratch) -> String {
    String::from_utf8(scratch.read("out.xml")).unwrap()
}

#[test]
fn each_verdict_has_its_exit_code_and_a_failure_wins() {
    let scratch = verdicts();
    for (flags, code, verdict, tally) in [
        ("--test good", 0, "pass", r#"errors="0" failures="0""#),
        ("--test plain", 0, "measured", r#"errors="0" failures="0""#),
        ("--test bad", 1, "fail", r#"errors="0" failures="1""#),
        ("--test blind", 3, "invalid", r#"errors="1" failures="0""#),
        ("", 1, "fail", r#"failures="1" errors="1""#),
    ] {
        scratch
            .trafspec(&format!("run spec.traf --json out.json --junit out.xml {flags}"))
            .exits(code)
            .prints("simulated");
        let results = scratch.json("out.json");
        assert_eq!((&results["verdict"], &results["simulated"]), (&json!(verdict), &json!(true)));
        assert!(junit(&scratch).contains(tally) && junit(&scratch).contains("(simulated)"), "{}", junit(&scratch));
    }
}

#[test]
fn a_criterion_that_did_not_pass_is_explained() {
    let ran = verdicts().trafspec("run spec.traf --junit -").exits(1).prints("latency.max &lt; 1us");
    let ran = ran.complains("spec.traf:15: expect up.latency.max < 1us # too tight").complains("us, expected < 1us");
    ran.complains("cannot be measured").complains("the tester or the lab is at fault");
}

#[test]
fn json_has_every_result_in_base_units() {
    let results = verdicts().trafspec("run spec.traf --test good --json -").exits(0).json();
    assert_eq!((&results["format"], &results["params"]), (&json!(1), &json!({ "load": "10%" })));
    let test = &results["tests"][0];
    let check = &test["checks"][0];
    assert_eq!(json!([check["source"], check["verdict"], check["observed"]]), json!(["up.lost == 0", "pass", 0]));
    let trial = &test["trials"][0];
    let up = &trial["traffic"]["up"];
    assert_eq!(json!([up["sent"], up["received"], up["loss"], up["altered"]]), json!([1000, 1000, 0, null]));
    assert_eq!(up["tx"], json!({ "pps": 100_000, "bps": 100_000_000, "l2_bps": 84_000_000 }));
    assert!((1500..=2000).contains(&up["latency"]["p99"].as_u64().unwrap()));
    assert_eq!(
        json!([trial["name"], trial["ports"]["b"]["received"], trial["tester"]["dropped"]]),
        json!([null, 1000, 0])
    );
    assert_eq!(test["measures"], json!({}));
}

#[test]
fn a_run_that_cannot_be_recorded_or_is_too_long_does_not_start() {
    let scratch = both_ways();
    for flags in
        ["--json absent/out.json", "--junit .", "--json x --junit ./x", "--json - --junit -", "--json spec.traf"]
    {
        assert_eq!(scratch.trafspec(&format!("run spec.traf {flags}")).exits(2).stdout, "", "{flags}");
    }
    assert_eq!(scratch.list(""), ["spec.traf"]);
    spec("test t { send up for 3h }").trafspec("run spec.traf").exits(2).complains("1,080,000,000 frames");
    spec("").trafspec("run spec.traf").exits(2).complains("no tests");
}

#[test]
fn a_signal_keeps_finished_tests_and_makes_the_rest_invalid() {
    let test = |name, time| format!("test {name} {{ send up for {time}\n expect up.lost == 0 }}\n");
    let scratch = spec(&[test("short", "1ms"), test("long", "1h"), test("last", "1ms")].concat());
    for name in ["INT", "TERM"] {
        let mut child = start(&scratch, "run spec.traf --json out.json --junit out.xml");
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "test short (simulated): pass");
        signal(&scratch, &child, name);
        assert!(lines.collect::<String>().contains("interrupted"));
        assert_eq!(child.wait().unwrap().code(), Some(3));
        let tests = &scratch.json("out.json")["tests"];
        assert_eq!([0, 1, 2].map(|at| tests[at]["verdict"].clone()), ["pass", "invalid", "invalid"]);
        assert!(junit(&scratch).contains(r#"failures="0" errors="2""#));
    }
}

#[test]
fn a_lab_that_does_not_open_replaces_an_earlier_pass() {
    if !crate::support::require("ip") {
        return;
    }
    let scratch = both_ways();
    scratch.trafspec("run spec.traf --json out.json").exits(0);
    let port = |name, interface| format!("[ports.{name}]\ndriver = 'linux'\ninterface = '{interface}'\n");
    scratch.write("lab.toml", port("a", "t0") + &port("b", "t1"));
    let mut lab = scratch.command(crate::support::project("specs/labs/router.sh"));
    // A user namespace of its own has no privilege over the lab's interfaces.
    let line = "unshare --user \"$0\" run spec.traf --lab lab.toml --json out.json";
    crate::support::finish(lab.args(["sh", "-c", line, crate::support::BINARY])).exits(3).complains("port `a`");
    assert_eq!(scratch.json("out.json")["verdict"], "invalid");
}

#[test]
fn a_model_that_would_fill_the_memory_is_refused() {
    let spec = |dut: &str, rest: &str| {
        let packet = "eth() / ipv4(src = inc(10.0.0.0, count = 16M)) / udp()";
        Scratch::with_spec(&format!(
            "port a {{ speed = 40Gbps }}\nport b {{ speed = 10Mbps }}\ndut d {{ {dut} }}
            stream s {{ from = a, to = b, packet = {packet}, rate = 100% }}\ntest t {{ send s for {rest} }}"
        ))
    };
    spec("buffer = 64GiB", "1s").trafspec("run spec.traf").exits(2).complains("frames in its buffers");
    spec("connections = table()", "1s").trafspec("run spec.traf").exits(2).complains("connections in its table");
    spec("buffer = 64GiB, connections = table()", "100us").trafspec("run spec.traf").exits(0);
}
