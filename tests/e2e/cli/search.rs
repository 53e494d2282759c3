//! What each command does with a `search`.

use crate::support::Scratch;

const SPEC: &str = "\
port a { speed = 1Gbps }
port b { speed = 100Mbps }
dut switch { buffer = 64KiB }

stream burst { from = a, to = b, packet = eth() / ipv4() / udp(), size = 1000B, rate = 100% }

test longest {
  search frames in [10 * i for i in 1..15] {
    stream burst like burst { count = frames }
    trial once {
      send burst
      expect burst.lost == 0
    }
  }
  expect frames == 70
}
";

#[test]
fn a_search_is_formatted_planned_and_run_from_its_ir() {
    let scratch = Scratch::with_spec(SPEC);
    scratch.trafspec("fmt --check spec.traf").exits(0);
    scratch
        .trafspec("plan spec.traf")
        .exits(0)
        .prints("search frames in [10, 20, 30, 40, …, 150]: up to 4 of 15 values are tried")
        .prints("round with frames = 150\n      trial once: 150 frames");
    scratch.trafspec("compile spec.traf -o ir.json").exits(0);
    super::schemas::assert_valid("ir", &[scratch.read("ir.json")]);
    scratch.trafspec("run ir.json --capture got").exits(0).prints("pass     frames == 70");
    assert!(!scratch.list("got/longest/frames").is_empty());
}

#[test]
fn every_report_has_the_rounds_of_a_search() {
    let scratch = Scratch::with_spec(SPEC);
    let ran = scratch.trafspec("run spec.traf --json r.json --junit r.xml --html r.html").exits(0);
    let round = "frames = 80: failed burst.lost == 0 (observed 7, expected == 0)";
    ran.prints("search   frames: 70, the last of its 15 values to pass").prints(round);
    scratch.trafspec("report r.json").exits(0).prints(round);

    super::schemas::assert_valid("results", &[scratch.read("r.json")]);
    let search = &scratch.json("r.json")["tests"][0]["searches"]["frames"];
    assert_eq!((search["end"].as_str(), search["value"].as_u64()), (Some("found"), Some(70)));
    let rounds = search["rounds"].as_array().unwrap();
    let sent = rounds.iter().map(|round| round["test"]["trials"][0]["all"]["sent"].as_u64().unwrap());
    assert_eq!(Vec::from_iter(sent), [80, 40, 60, 70]);

    let text = |name| String::from_utf8(scratch.read(name)).unwrap();
    assert!(text("r.xml").contains(r#"name="search.frames" value="70""#) && text("r.xml").contains(round));
    assert!(text("r.html").contains("Values of frames that were tried") && text("r.html").contains("Trial once"));
}

#[test]
fn an_export_says_that_it_cannot_hold_a_search() {
    Scratch::with_spec(SPEC).trafspec("export spec.traf --to pcap -o out").exits(2).complains("cannot be exported");
    let with_trial = Scratch::with_spec(&SPEC.replace("  expect frames", "  send burst for 1ms\n  expect frames"));
    with_trial.trafspec("export spec.traf --to pcap -o out").exits(0).complains("the search `frames` is not exported");
    with_trial.trafspec("export spec.traf --to ixexplorer -o tcl").exits(2);
}
