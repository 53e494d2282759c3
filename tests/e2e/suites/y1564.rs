//! specs/y1564.traf.

use super::{simulate, simulate_edited};
use crate::support::lab::{Lab, example};
use crate::support::{Scratch, require};

const SPEC: &str = "y1564.traf";
const SHORT: &str = "--set step_time=1s --set performance_time=1s --set both_ways=false";
const TOO_LITTLE: &str = "FAIL     sustained(s) >= least(service)";
const TOO_MUCH: &str = "FAIL     s.rx.l2_bps <= most(service)";

#[test]
fn a_simulated_limit_passes_as_agreed_and_each_service_fails_20_percent_off() {
    simulate(SPEC, SHORT).exits(0);
    for (limit, criterion) in [("80%", TOO_LITTLE), ("120%", TOO_MUCH)] {
        let ran = simulate(SPEC, &format!("{SHORT} --test configuration --set simulated_limit={limit}"));
        ran.exits(1).prints(criterion).prints("3 failed");
    }
}

#[test]
fn y1564_fails_a_circuit_that_is_slow_or_cannot_carry_all_its_services_at_once() {
    let flags = format!("{SHORT} --test performance");
    let slow = simulate_edited(SPEC, ["latency = 1ms", "latency = 6ms"], &flags);
    slow.exits(1).prints("FAIL     s.latency.mean <= max_delay[i]");
    let narrow = simulate_edited(SPEC, ["latency = 1ms", "forwarding = 4kpps, buffer = 8KiB"], &flags);
    narrow.exits(1).prints("FAIL     s.loss <= max_loss[i]").prints("FAIL     s.latency.p999 - s.latency.min");
}

#[test]
fn a_shaper_that_is_too_slow_cannot_make_up_for_it_from_its_queue() {
    let shaper = ["queues = [policer(i) for i in services]", "forwarding = 2930pps, buffer = 430KiB"];
    simulate_edited(SPEC, shaper, &format!("{SHORT} --test configuration-1")).exits(1).prints(TOO_LITTLE);
}

#[test]
fn the_html_report_has_a_row_for_each_step() {
    let scratch = Scratch::with_spec(&example(SPEC));
    scratch.trafspec(&format!("run spec.traf {SHORT} --test configuration-0 --html report.html")).exits(0);
    let page = String::from_utf8(scratch.read("report.html")).unwrap();
    let table = page.split_once("All trials").unwrap().1.split_once("</table>").unwrap().0;
    for words in ["cir_25", "cir_100", "excess", "policing", "2.5Mbps", "14.918%"] {
        assert!(table.contains(words), "{words}");
    }
}

#[test]
fn steps_too_short_to_show_a_missing_policer_are_refused() {
    simulate(SPEC, "--set step_time=100ms").exits(2).complains("most(i) < ");
}

#[test]
fn live_linux_policers_pass_as_agreed_and_fail_20_percent_off() {
    if !require("nft") {
        return;
    }
    // The steps below the CIR are cut short, and the limits leave room for a machine that stalls.
    let spec = example(SPEC).replace("cir[service]) for step_time", "cir[service]) for 50ms");
    let script = "run --test configuration-1 --set step_time=1s --set settle_time=50ms --set both_ways=false \
                  --set least_eir=70% --set 'max_delay=[1s, 1s, 1s]' --set 'max_fdv=[1s, 1s, 1s]'";
    let through = |percent| Lab::y1564().with("--percent", percent).script(script).run(&spec);
    through("100").exits(0);
    through("80").exits(1).says(TOO_LITTLE);
    through("120").exits(1).says(TOO_MUCH);
}
