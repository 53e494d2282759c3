//! The repository that `new --repository` writes.

use std::path::Path;
use std::{env, fs};

use crate::support::{BINARY, Scratch, finish, project};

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
    assert!(junit.contains("tests=\"9\"") && !junit.contains("<failure") && !junit.contains("<error"), "{junit}");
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

/// Runs each trafspec command of the CI files, apart from the smoke run above. A lab's job is checked, not run.
#[test]
fn the_commands_of_its_ci_files_work() {
    let scratch = written();
    scratch.trafspec("new --repository .base").exits(0);
    fs::write(scratch.path("suites/qos.traf"), text(&scratch, "suites/qos.traf").replace("200B", "220B")).unwrap();
    let commands = |file: &str| -> Vec<String> {
        let text = text(&scratch, file);
        let lines = text.lines().map(|line| line.trim_start_matches([' ', '-']));
        lines.filter(|line| line.starts_with("trafspec ")).map(str::to_owned).collect()
    };
    let of_github = commands(".github/workflows/traffic.yml");
    assert_eq!(of_github, commands(".gitlab-ci.yml"));
    assert!(of_github.contains(&"trafspec run products --tag smoke --junit results.xml".to_owned()));
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), env::var("PATH").unwrap());
    let mut printed = String::new();
    for command in of_github.iter().filter(|command| !command.contains("--tag smoke")) {
        let only_list = if command.contains("--lab") { "--list" } else { "" };
        let mut shell = scratch.command("sh");
        shell.args(["-c", &format!("{command} {only_list}")]).env("PATH", &path);
        shell.envs([("PRODUCT", "edge"), ("LAB", "bench"), ("BASELINE", "--baseline edge.json")]);
        let ran = finish(&mut shell).exits(0);
        assert_eq!(ran.stderr, "", "{command}");
        printed += &ran.stdout;
    }
    assert!(printed.contains("200B -> 220B"), "{printed}");
    assert_eq!(scratch.trafspec("check products/edge.traf --lab labs/bench.toml").exits(0).stderr, "");
    if cfg!(feature = "dpdk") {
        assert_eq!(scratch.trafspec("check products/core.traf --lab labs/rack.toml").exits(0).stderr, "");
    }
}
