//! The suites of RFC 2889 and RFC 3918, on simulated switches.

use serde_json::Value;

use super::specs::SWITCHING;
use crate::support::lab::example;
use crate::support::{Finished, Scratch};

/// Runs one family of a suite, on its own `dut` with some text of that replaced.
fn run(suite: &str, test: &str, [from, to]: [&str; 2], flags: &str) -> (Scratch, Finished) {
    let spec = example(&format!("{suite}.traf"));
    assert!(spec.contains(from), "{from}");
    let scratch = Scratch::with_spec(&spec.replace(from, to));
    let ran = scratch.trafspec(&format!("run spec.traf {SWITCHING} --test {test} --json r.json {flags}"));
    (scratch, ran)
}

fn first_test(scratch: &Scratch) -> Value {
    scratch.json("r.json")["tests"][0].clone()
}

const TABLE: &str = "mac_table(size = 8192, rate = 10kpps, aging = 300s)";
const SNOOPING: &str = "snooping(size = 1024, join_delay = 5ms, leave_delay = 2s)";
const DROPS_OVERSIZE: &str = "forwards_oversize = false";

#[test]
fn rfc2889_fails_a_broken_switch_in_each_test() {
    let few = "--set most_addresses=2048";
    for (test, fault, criterion) in [
        ("full_mesh", [TABLE, "mac_table(size = 0)"], "t.load > 0%"),
        ("partial_mesh", [TABLE, "mac_table(size = 0)"], "t.load > 0%"),
        ("congestion_control", [DROPS_OVERSIZE, "forwarding = 40pps"], "uncongested.loss == 0%"),
        ("address_capacity", [TABLE, "mac_table(size = 1024)"], "addresses >= least_addresses"),
        ("learning_rate", [TABLE, "mac_table(rate = 900pps)"], "rate >= least_learning_rate"),
        ("errored_frames", [DROPS_OVERSIZE, "forwards_oversize = true"], "errored.misdirected == 0"),
        ("errored_frames", [DROPS_OVERSIZE, "forwards_oversize = false, forwards_runts = true"], "errored.misdirected"),
        (
            "errored_frames",
            [DROPS_OVERSIZE, "forwards_oversize = false, forwards_bad_fcs = true"],
            "errored.misdirected",
        ),
        ("broadcast", ["= 2us", "= 30ms"], "single.at(receiver).latency.max"),
    ] {
        run("rfc2889", test, fault, few).1.exits(1).prints(&format!("FAIL     {criterion}"));
    }
}

#[test]
fn rfc3918_fails_a_broken_switch_in_each_test() {
    for (test, fault, criterion) in [
        ("throughput_and_latency", [SNOOPING, "none"], "t.load > 0%"),
        ("throughput_and_latency", ["= 2us", "= 30ms"], "video.at(egress).latency.mean"),
        ("join_delay", [SNOOPING, "none"], "video.during(0s"),
        ("join_delay", [SNOOPING, "snooping(join_delay = 150ms)"], "video.at(egress).first_arrival"),
        ("leave_delay", [SNOOPING, "none"], "video.at(egress).last_arrival"),
        ("leave_delay", [SNOOPING, "snooping(leave_delay = 3.1s)"], "video.at(egress).last_arrival"),
        ("group_capacity", [SNOOPING, "snooping(size = 255)"], "capacity >= least_groups"),
        ("group_capacity", [SNOOPING, "snooping(size = 255, floods_unknown = true)"], "capacity >= least_groups"),
    ] {
        run("rfc3918", test, fault, "--set most_groups=512").1.exits(1).prints(&format!("FAIL     {criterion}"));
    }
}

#[test]
fn the_suites_find_the_figures_of_the_model() {
    let found = |suite, test, change, flags, name: &str| {
        let (scratch, ran) = run(suite, test, change, flags);
        ran.exits(0);
        first_test(&scratch)["searches"][name]["value"].as_u64()
    };
    let steps = "--set address_step=10 --set most_addresses=1500";
    assert_eq!(found("rfc2889", "address_capacity", [TABLE, "mac_table(size = 1231)"], steps, "addresses"), Some(1230));
    let rates = "--set learning_rates=[1000pps,1100pps,1200pps,1300pps]";
    assert_eq!(found("rfc2889", "learning_rate", [TABLE, "mac_table(rate = 1250pps)"], rates, "rate"), Some(1200));
    for flags in ["--set most_groups=512 --set ip=4", "--set most_groups=512 --set ip=6"] {
        assert_eq!(
            found("rfc3918", "group_capacity", [SNOOPING, "snooping(size = 330)"], flags, "capacity"),
            Some(320)
        );
    }

    // At this load a frame leaves every 6.72ms.
    for (test, nanos) in [("join_delay", 5e6), ("leave_delay", 2e9)] {
        let (scratch, ran) = run("rfc3918", test, [SNOOPING; 2], "");
        ran.exits(0);
        let observed = first_test(&scratch)["checks"][0]["observed"].as_f64().unwrap();
        assert!((observed - nanos).abs() < 9e6, "{test}: {observed}ns");
    }
}

#[test]
fn the_page_has_the_tables_that_the_standards_ask_for() {
    let page = |suite, test| {
        let (scratch, ran) = run(suite, test, ["= 2us"; 2], "--html r.html");
        ran.exits(0);
        String::from_utf8(scratch.read("r.html")).unwrap()
    };
    let mesh = page("rfc2889", "full_mesh");
    assert!(mesh.contains("At maximum offered load") && mesh.contains("<td>936pps</td>"));
    let delays = page("rfc3918", "leave_delay");
    assert!(delays.contains("Observed on each port") && delays.contains("egress = p[3]"));
}

#[test]
fn a_product_includes_a_suite_with_its_own_params() {
    let scratch = Scratch::with_spec("include \"suite.traf\" { ports = 8, stations = 4, sizes = [512B] }\n");
    scratch.write("suite.traf", scratch.trafspec("new rfc2889").exits(0).bytes);
    scratch.trafspec(&format!("run spec.traf {SWITCHING} --test full_mesh --test congestion_control")).exits(0);
}

#[test]
fn rfc2889_credits_no_learning_rate_that_a_queue_spread_out() {
    let flags = "--set speed=1Gbps --set model=mac_table() --set learning_rates=[100kpps,1Mpps] --set least_learning_rate=1Mpps";
    let slow = ["buffer            = 32KiB", "buffer = 128KiB, forwarding = 200kpps"];
    let spec = example("rfc2889.traf");
    let run = |spec: &str| Scratch::with_spec(spec).trafspec(&format!("run spec.traf --test learning_rate {flags}"));
    run(&spec).exits(0);
    run(&spec.replace(slow[0], slow[1])).exits(1);
}

#[test]
fn rfc2889_teaches_a_switch_of_many_ports_no_faster_than_it_learns() {
    run("rfc2889", "congestion_control", [TABLE, TABLE], "--set ports=12").1.exits(0);
}
