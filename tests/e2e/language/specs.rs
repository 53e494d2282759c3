//! The specs that users start from.

use std::path::Path;

use serde_json::Value;

use crate::support::{BINARY, Scratch, finish, project, project_files, shared};

const FIREWALL: &str = "--skip-actions --set speed=100Mbps --set duration=500ms --set table_rate=10kcps \
    --set web_rate=500cps --set least_cps=9kcps --set table_size=1000 --set least_connections=950";
const NAT44: &str = "--skip-actions --set speed=20Mbps --set duration=500ms --set conversations=500 --set open_rate=1kcps \
    --set table_rate=2kcps --set least_cps=1.9kcps --set pool=300 --set least_connections=297";
pub const SWITCHING: &str = "--set speed=1Mbps --set duration=1s --set sizes=[512B] --set most_latency=20ms";
const HERO: &str = "--skip-actions --set scale=200Mbps --set held=1500 --set aging=1s --set duration=2s";

/// What makes each spec short enough, and the number of tests that it then has.
const SCALED: &[(&str, &str, usize)] = &[
    ("5g-user-plane", "--set duration=20ms --test forwards", 1),
    ("acl", "--set duration=1s", 1),
    ("diffserv", "--skip-actions --set sizes=512B --set speed=20Mbps --set duration=5s --set latency_duration=1s", 20),
    ("ecmp", "--set duration=1s --test shares_evenly", 1),
    ("failover", "--skip-actions --set duration=1s", 1),
    ("firewall", FIREWALL, 6),
    ("hero", HERO, 9),
    ("nat44", NAT44, 3),
    ("ndr-pdr", "--set speed=10Mbps --set latency_duration=100ms --set max_latency=5ms", 3),
    ("packets-per-second", "--set duration=20ms", 6),
    ("quickstart", "", 1),
    ("rfc2544", "--set speed=10Mbps --set duration=5s --set latency_duration=1s", 14),
    ("roce", "--test carries_roce --set duration=100ms", 1),
    ("rfc2889", SWITCHING, 14),
    ("rfc3918", SWITCHING, 5),
    (
        "rfc2544-recovery",
        "--set speed=2Mbps --set sizes=64B --set duration=2s --set overload_time=2s --set calm_time=1s",
        1,
    ),
    ("rfc6201", "--skip-actions --set speed=1Mbps --set duration=1s --set steady_time=1s --set max_reset=1s", 2),
    ("rfc8239", "--set ports=5 --set sizes=1518B --set duration=20ms --set most_buffer=512KiB", 10),
    ("router", "--test forwards", 1),
    ("srv6", "--test forwards", 1),
    ("switch-latency", "--set duration=1s", 2),
    ("vxlan", "--test connects", 1),
    ("y1564", "--set step_time=1s --set performance_time=1s", 4),
];

/// The tests of a run on the simulator that exits with 0.
fn simulate(spec: &Path, flags: &str) -> Vec<Value> {
    let scratch = Scratch::default();
    let ran = finish(scratch.command(BINARY).arg("run").arg(spec).args(["--json", "-"]).args(flags.split_whitespace()));
    ran.exits(0).json()["tests"].as_array().unwrap().clone()
}

#[test]
fn every_spec_runs_on_the_simulator_without_a_warning() {
    let specs = project_files("specs", "traf");
    for spec in &specs {
        let name = spec.file_stem().unwrap().to_str().unwrap();
        assert_eq!(finish(Scratch::default().command(BINARY).arg("check").arg(spec)).exits(0).stderr, "", "{name}");
        // Every test of these asks for answers, and the simulator sends nothing of its own.
        if name == "icmp" || name == "server" {
            finish(Scratch::default().command(BINARY).arg("run").arg(spec)).exits(3).prints("has no host");
            continue;
        }
        // This one needs routing neighbours, and must not pass without them.
        if name == "bgp" {
            finish(Scratch::default().command(BINARY).arg("run").arg(spec)).exits(3).prints("`announce`");
            continue;
        }
        let (_, flags, count) = SCALED.iter().find(|(known, ..)| *known == name).expect("a new spec needs a row");
        if name == "failover" {
            // Its criteria read the times of its actions, which the simulator cannot run.
            let mut command = std::process::Command::new(BINARY);
            command.arg("run").arg(spec).args(flags.split_whitespace());
            finish(&mut command).exits(3).prints("pass     route.longest_outage <= max_outage  (256 parts");
            continue;
        }
        let verdicts: Vec<_> = simulate(spec, flags).iter().map(|test| test["verdict"].clone()).collect();
        assert_eq!(verdicts, vec!["pass"; *count], "{name}");
    }
    assert_eq!(specs.len(), SCALED.len() + 3);
}

#[test]
fn the_hero_test_compiles_without_a_warning_at_every_scale() {
    for set in ["scale=200Mbps", "scale=400Gbps", "scale=800Gbps", "scale=1.6Tbps", "cps=5Mcps"] {
        let mut command = std::process::Command::new(BINARY);
        command.arg("check").arg(project("specs/hero.traf")).args(["--set", set]);
        assert_eq!(finish(&mut command).exits(0).stderr, "", "{set}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_outside_examples_pass_as_written() {
    let folder = shared("examples");
    for (name, flags, count) in [("switch-latency.traf", "", 1), ("diffserv.traf", "--set trial_time=2s", 11)] {
        let verdicts: Vec<_> = simulate(&folder.join(name), flags).iter().map(|test| test["verdict"].clone()).collect();
        assert_eq!(verdicts, vec!["pass"; count], "{name}");
    }
}

#[test]
fn the_specs_fail_when_asked_for_more_than_the_model_gives() {
    let diffserv = "--skip-actions --set sizes=1518B --set duration=2s --set latency_duration=1s --set burst=50ms";
    for (spec, flags, criterion) in [
        ("ecmp", "--set duration=1s".to_owned(), "few_flows.each(udp.src).ports == 1"),
        ("switch-latency", "--set duration=1s --set deadline=2.1ms".to_owned(), "worst_latency(control) <= deadline"),
        ("diffserv", format!("{diffserv} --test two_classes --set best_effort_share=30%"), "t.best_effort.share"),
        ("nat44", NAT44.replace("pool=300", "pool=30 --test translates"), "web.completed == web.started"),
        ("nat44", NAT44.replace("pool=300", "pool=290 --test capacity"), "held.connections >= least_connections"),
        ("nat44", NAT44.replace("=1.9kcps", "=2.5kcps --test rate"), "opened.cps >= least_cps"),
        ("firewall", FIREWALL.replace("=9kcps", "=11kcps --test rate"), "opened.cps >= least_cps"),
        ("firewall", FIREWALL.replace("=950", "=1020 --test capacity"), "held.connections >= least_connections"),
        ("firewall", format!("{FIREWALL} --test transactions --set slowest=100us"), "web.latency.p99 < slowest"),
    ] {
        let mut command = std::process::Command::new(BINARY);
        command.arg("run").arg(project(&format!("specs/{spec}.traf"))).args(flags.split_whitespace());
        finish(&mut command).exits(1).prints(&format!("FAIL     {criterion}"));
    }
}

#[test]
fn the_quickstart_fails_as_its_comment_says() {
    let mut command = std::process::Command::new(BINARY);
    command.current_dir(project("")).args(["run", "specs/quickstart.traf", "--set", "bulk_load=100%"]);
    finish(&mut command).exits(1).prints("FAIL     all.lost == 0");
}

#[test]
fn diffserv_fails_a_scheduler_that_prefers_no_class() {
    let mut spec = std::fs::read_to_string(project("specs/diffserv.traf")).unwrap();
    for weight in 2..=4 {
        spec = spec.replace(&format!("weight = {weight}"), "weight = 1");
    }
    let flags = "--skip-actions --set speed=10Mbps --set sizes=1518B --set duration=2s --set latency_duration=1s --set burst=100ms";
    let ran = Scratch::with_spec(&spec).trafspec(&format!("run spec.traf --test two_classes {flags}"));
    ran.exits(1).prints("FAIL     t.preferred.pps");
}
