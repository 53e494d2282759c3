//! Results that are stored after each test, and `run --resume`.

use serde_json::{Value, json};

use crate::support::{BINARY, Scratch, finish};

const BENCH: &str = "
param rate = 1000pps
port a { speed = 10Mbps }
port b { speed = 10Mbps }
stream s { from = a, to = b, packet = eth() / ipv4() / udp(), rate = rate }
";

/// Each test notes that it ran. The action of the third kills trafspec, its parent, the first time.
const LAB: &str = r#"[actions]
note = ['sh', '-c', 'echo >> ran']
crash = ['sh', '-c', 'test -e crashed || { touch crashed; kill -KILL $PPID; }']
"#;

fn test(name: &str, more: &str) -> String {
    format!("test {name} {{\n do note\n send s for 10ms\n {more}\n expect s.lost == 0\n }}\n")
}

fn verdicts(results: &Value) -> Vec<String> {
    let line = |test: &Value| format!("{} {}", test["name"].as_str().unwrap(), test["verdict"].as_str().unwrap());
    results["tests"].as_array().unwrap().iter().map(line).collect()
}

/// A run of four tests, of which the second has this criterion too, that was killed in the third.
fn killed_run(second: &str) -> Scratch {
    let tests = [test("one", ""), test("two", second), test("three", "do crash"), test("four", "")].concat();
    let scratch = Scratch::with_spec(&format!("{BENCH}{tests}"));
    scratch.write("lab.toml", LAB);
    let run = scratch.trafspec("run spec.traf --lab lab.toml --json r.json --about device=edge --capture kept");
    assert_eq!(run.code, None, "{run:?}");
    scratch
}

#[test]
fn a_run_killed_in_its_third_test_resumes_there() {
    let scratch = killed_run("");
    let before = scratch.json("r.json");
    assert_eq!(verdicts(&before), ["one pass", "two pass"]);
    assert_eq!((&before["verdict"], &before["pending"]), (&json!("invalid"), &json!(["three", "four"])));
    scratch.trafspec("report r.json --junit r.xml").exits(3).prints("2 passed, 2 not run");
    assert_eq!(String::from_utf8(scratch.read("r.xml")).unwrap().matches("<error").count(), 2);

    let resumed = scratch.trafspec("run spec.traf --lab lab.toml --resume r.json --html r.html --capture kept");
    resumed.exits(0).prints("device: edge").prints("pass: 4 passed");
    let after = scratch.json("r.json");
    assert_eq!(verdicts(&after), ["one pass", "two pass", "three pass", "four pass"]);
    assert_eq!((&after["tests"][1], &after["started"]), (&before["tests"][1], &before["started"]));
    assert_eq!(scratch.read("ran").len(), 5, "only the third test ran twice");
    assert!(!scratch.list("kept/one").is_empty(), "a kept test keeps its capture");
    scratch.trafspec("report r.json").exits(0);
    super::schemas::assert_valid("results", &[before.to_string().into(), scratch.read("r.json")]);
}

#[test]
fn resuming_hides_neither_a_failure_nor_a_test_that_has_not_run() {
    let scratch = killed_run("expect s.received == 11");
    scratch.trafspec("run spec.traf --lab lab.toml --resume r.json --json r.json --test four").exits(1);
    let results = scratch.json("r.json");
    assert_eq!(verdicts(&results), ["one pass", "two fail", "four pass"]);
    assert_eq!(results["pending"], json!(["three"]));
}

#[test]
fn an_invalid_test_runs_again_in_its_place() {
    let scratch = Scratch::with_spec(&format!("{BENCH}{}{}", test("one", "do flaky"), test("two", "")));
    scratch.write("lab.toml", format!("{LAB}flaky = ['test', '-e', 'mended']"));
    scratch.trafspec("run spec.traf --lab lab.toml --json r.json").exits(3);
    let stored = scratch.read("r.json");
    scratch.write("mended", "");
    scratch.trafspec("run spec.traf --lab lab.toml --resume r.json --json new.json").exits(0);
    assert_eq!(verdicts(&scratch.json("new.json")), ["one pass", "two pass"]);
    assert_eq!((scratch.read("ran").len(), scratch.read("r.json")), (3, stored));
}

#[test]
fn other_parameters_or_another_spec_are_refused_and_the_results_stay() {
    let scratch = killed_run("");
    let stored = scratch.read("r.json");
    let resume =
        |flags: &str| scratch.trafspec(&format!("run spec.traf --lab lab.toml --resume r.json {flags}")).exits(2);
    resume("--json r.json --set rate=2000pps").complains("the parameter `rate` was 1000pps");
    resume("--html r.json").complains("would replace");
    resume("--json r.json --no-such-flag");
    scratch.write("spec.traf", String::from_utf8(scratch.read("spec.traf")).unwrap().replace("10ms", "20ms"));
    resume("").complains("is not as it was in that run");
    assert_eq!(scratch.read("r.json"), stored);
}

#[test]
fn verdicts_are_not_kept_under_another_baseline_device_or_choice_of_actions() {
    let scratch = killed_run("");
    scratch.trafspec("run spec.traf --skip-actions --json earlier.json").exits(0);
    for (flags, cause) in [
        ("--skip-actions", "--skip-actions"),
        ("--baseline earlier.json", "--baseline"),
        ("--about device=core", "device=edge"),
    ] {
        let run = scratch.trafspec(&format!("run spec.traf --lab lab.toml --resume r.json {flags}")).exits(2);
        assert!(run.stderr.contains(cause), "{run:?}");
    }
    scratch.trafspec("run spec.traf --lab lab.toml --resume r.json --about device=edge --about site=lab").exits(0);
}

#[test]
fn a_run_of_several_specs_resumes_in_the_second() {
    let scratch = Scratch::default();
    scratch.write("suite/a.traf", format!("{BENCH}{}", test("same", "")));
    scratch.write("suite/b.traf", format!("{BENCH}{}{}", test("first", ""), test("same", "do crash")));
    scratch.write("lab.toml", LAB);
    let arguments = ["run", "suite", "--lab", "lab.toml"];
    assert_eq!(finish(scratch.command(BINARY).args(arguments).args(["--json", "r.json"])).code, None);
    assert_eq!(scratch.json("r.json")["pending"], json!(["suite/b.traf: same"]));
    finish(scratch.command(BINARY).args(arguments).args(["--resume", "r.json"])).exits(0).prints("3 passed");
    assert_eq!(scratch.read("ran").len(), 4);
}

#[test]
fn a_plan_says_how_long_the_tests_take() {
    let tests = "test one { send s for 10s, settle 1s\n wait 4s }\ntest two { send s for 10min }";
    let scratch = Scratch::with_spec(&format!("{BENCH}{tests}"));
    scratch.trafspec("plan spec.traf").exits(0).prints("takes about 15s").prints("2 tests take about 11min");
    assert_eq!(scratch.trafspec("plan spec.traf --json").exits(0).json()["duration"], 617_000_000_000u64);
}

#[test]
fn a_spec_whose_tests_are_not_chosen_must_be_unchanged_too() {
    let scratch = Scratch::default();
    let write = |name: &str, least: u32| {
        let spec = format!("{BENCH}test {name} {{ send s for 10ms, expect s.received >= {least} }}");
        scratch.write(&format!("specs/{name}.traf"), spec);
    };
    write("one", 10);
    write("two", 10);
    scratch.trafspec("run specs --json r.json").exits(0);
    scratch.trafspec("run specs --resume r.json --test two").exits(0);
    write("one", 11);
    scratch.trafspec("run specs --resume r.json --test two").exits(2).complains("is not as it was");
}
