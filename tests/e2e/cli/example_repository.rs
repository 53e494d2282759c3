//! The repository that `new --repository` writes.

use crate::support::{Scratch, finish, project};

fn written() -> Scratch {
    let scratch = Scratch::default();
    scratch.trafspec("new --repository .").exits(0);
    scratch
}

fn text(scratch: &Scratch, file: &str) -> String {
    String::from_utf8(scratch.read(file)).unwrap()
}

#[test]
fn it_is_written_whole_and_replaces_nothing() {
    let scratch = written();
    finish(scratch.command("diff").arg("-r").arg(project("specs/repository")).arg(".")).exits(0);
    scratch.write("ours/.gitlab-ci.yml", "ours");
    scratch.trafspec("new --repository ours").exits(2).complains("ours/.gitlab-ci.yml already exists");
    assert_eq!((scratch.list("ours").len(), text(&scratch, "ours/.gitlab-ci.yml")), (1, "ours".to_owned()));
}

#[test]
fn one_command_runs_the_smoke_set_of_both_products_and_writes_one_junit_file() {
    let scratch = written();
    let ran = scratch.trafspec("run products --tag smoke --junit results.xml").exits(0);
    assert_eq!(ran.prints("pass: 3 passed (simulated").stderr, "");
    let junit = text(&scratch, "results.xml");
    let suites: Vec<&str> =
        junit.split("<testsuite name=\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert_eq!(
        suites,
        ["products/core.traf: forwards", "products/edge.traf: forwards", "products/edge.traf: protects_voice"]
    );
    assert!(junit.contains("tests=\"6\"") && !junit.contains("<failure") && !junit.contains("<error"), "{junit}");
}

#[test]
fn every_test_passes_on_its_model_and_fails_on_a_broken_one() {
    let scratch = written();
    let quick = "run products --set speed=100Mbps --set duration=50ms --set max_latency=500us";
    scratch.trafspec(quick).exits(0).prints("10 passed");
    for product in ["products/edge.traf", "products/core.traf"] {
        let sound = text(&scratch, product).replace("buffer  = 256KiB", "");
        scratch.write(
            product,
            sound
                .replace("latency = 5us", "forwarding = 100pps, buffer = 10KiB")
                .replace("{ latency = 2us", "{ forwarding = 100pps, buffer = 10KiB"),
        );
    }
    let broken = scratch.trafspec(&format!("{quick} --json -")).exits(1).json();
    assert!(broken["tests"].as_array().unwrap().iter().all(|test| test["verdict"] == "fail"), "{broken}");
}
