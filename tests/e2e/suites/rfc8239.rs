//! specs/rfc8239.traf.

use super::{simulate, simulate_edited};
use crate::support::Scratch;
use crate::support::lab::example;

const SPEC: &str = "rfc8239.traf";
const SHORT: &str = "--set ports=4 --set sizes=1518B --set duration=20ms --set senders=3 --set most_buffer=512KiB";

#[test]
fn the_buffer_and_the_longest_burst_are_those_of_the_model() {
    simulate(SPEC, &format!("{SHORT} --test buffer --set least_buffer=248KiB")).exits(0);
    simulate(SPEC, &format!("{SHORT} --test buffer --set least_buffer=264KiB")).exits(1).prints("FAIL     held >=");
    // While three ports send, one of their frames in three leaves, so the burst is half as much again as the buffer.
    simulate(SPEC, &format!("{SHORT} --test microburst --set least_burst=375KiB")).exits(0);
    simulate(SPEC, &format!("{SHORT} --test microburst --set least_burst=395KiB")).exits(1).prints("FAIL     b.frames");
}

#[test]
fn every_port_is_kept_at_line_rate() {
    let results = simulate(SPEC, &format!("{SHORT} --test line_rate --json -")).exits(0).json();
    for test in results["tests"].as_array().unwrap() {
        // A port carries 1,625 frames in 20ms.
        assert!((4 * 1620..=4 * 1625).contains(&test["trials"][1]["all"]["received"].as_u64().unwrap()));
    }
}

#[test]
fn rfc8239_fails_a_switch_that_is_slow_or_holds_up_a_port_that_is_not_congested() {
    for (test, fault, criterion) in [
        ("line_rate", "forwarding = 250kpps", "s.lost == 0"),
        ("line_rate", "latency = 1ms", "s.latency.max <= max_latency"),
        // All frames wait for one engine, so those for the congested port stand in the way of the others.
        ("head_of_line", "forwarding = 70kpps", "uncongested[g].lost == 0"),
        ("head_of_line", "queues = [queue(rest, limit = 600Mbps)]", "p[member(g, 4)].rx.bps"),
    ] {
        let ran =
            simulate_edited(SPEC, ["latency = 1us", fault], &format!("{SHORT} --set duration=100ms --test {test}"));
        ran.exits(1).prints(&format!("FAIL     {criterion}"));
    }
}

#[test]
fn a_fixed_delay_is_not_taken_for_a_full_buffer() {
    let spec = example(SPEC).replace("latency = 1us, buffer = 256KiB", "latency = 490us, buffer = 4KiB");
    let fast_last_port = spec.replace("{ speed = speed }", "{ speed = if i == ports then 10 * speed else speed }");
    let flags = "--set ports=4 --set sizes=1518B --set most_buffer=128KiB --test buffer";
    Scratch::with_spec(&fast_last_port).trafspec(&format!("run spec.traf {flags}")).exits(1);
}
