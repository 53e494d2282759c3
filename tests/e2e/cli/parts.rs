//! The parts of a result in plans, reports and exports, and the example of the manual.

use serde_json::json;

use super::schemas::assert_valid;
use crate::docs::blocks;
use crate::support::{Scratch, project};

fn example() -> Scratch {
    Scratch::with_spec(&blocks(&project("docs/parts.md"), "traf")[0])
}

#[test]
fn the_manual_shows_what_its_example_prints() {
    let printed = example().trafspec("run spec.traf").exits(1).stdout;
    for shown in blocks(&project("docs/parts.md"), "text") {
        assert!(printed.contains(&shown), "{shown}\nis not in\n{printed}");
    }
}

#[test]
fn every_report_names_the_worst_parts() {
    let scratch = example();
    scratch.trafspec("run spec.traf --json r.json --junit r.xml --html r.html").exits(1);
    assert_valid("results", &[scratch.read("r.json")]);
    let test = &scratch.json("r.json")["tests"][0];
    let parts = &test["checks"][1]["parts"];
    assert_eq!([&parts["count"], &parts["failed"], &parts["invalid"]], [8, 4, 0]);
    assert_eq!(parts["worst"][0]["values"], json!(["198.19.0.1"]));
    let tracked = &test["trials"][0]["parts"]["probe"];
    assert_eq!([&tracked["count"], &tracked["harmed"], &tracked["parts"][7]["lost"]], [8, 4, 0]);
    assert_eq!(tracked["parts"][7]["received_by_port"], json!({ "b": 0, "c": 1000 }));

    let text = |file| String::from_utf8(scratch.read(file)).unwrap();
    assert!(text("r.xml").contains("message=\"4 of 8 parts failed; the worst is ipv4.dst 198.19.0.1: observed"));
    for words in ["Worst parts of converges", "<th>198.19.6.1</th>", "share of what was received of probe"] {
        assert!(text("r.html").contains(words), "{words}");
    }
}

#[test]
fn a_plan_says_how_closely_each_part_is_sampled() {
    example()
        .trafspec("plan spec.traf")
        .exits(0)
        .prints("parts of probe by ipv4.dst: 8, each with its frames at most 1ms apart");
}

#[test]
fn the_stored_ir_gives_the_same_verdicts_and_an_edited_one_is_refused() {
    let scratch = example();
    scratch.trafspec("compile spec.traf -o ir.json").exits(0);
    assert_valid("ir", &[scratch.read("ir.json")]);
    scratch.trafspec("run ir.json").exits(1).prints("4 of 8 parts failed");
    let mut edited = scratch.json("ir.json");
    edited["traffic"][0]["track"]["value"][0]["name"] = json!("nothing");
    scratch.write("edited.json", edited.to_string());
    scratch.trafspec("run edited.json").exits(2).complains("names a field that does not exist");
}

#[test]
fn a_tester_that_counts_whole_streams_says_what_it_leaves_out() {
    let scratch = Scratch::with_spec(
        "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
         stream s { from = a, to = b, size = 128B, rate = 1%, track = [ipv4.dst]
           packet = eth() / ipv4(dst = inc(198.19.0.1, count = 8)) / udp(checksum = 0) }
         test t { send s for 1s\nexpect s.during(0s, 1ms).lost == 0\nexpect s.ports == 1\nexpect len(s.each(ipv4.dst)) == 8 }",
    );
    let exported = scratch.trafspec("export spec.traf --to ixexplorer -o out").exits(0);
    exported.complains("counts whole streams").complains("does not measure `ports`").complains("has no `track`");
}
