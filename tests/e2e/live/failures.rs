//! However a run on real interfaces ends, it says why and leaves them as they were.

use crate::support::lab::{Lab, Run, on_both_drivers, on_router_ports};

on_both_drivers!(a_missing_privilege_is_named, a_hung_action_is_ended, a_lost_link_leaves_whole_files);

/// Flags, MTU, address and the count of those who want promiscuous mode. Port `a`'s link state is left out.
const STATE: &str = "state() { ip -details link show | sed -E '/t0@/ s/NO-CARRIER,|,LOWER_UP|state [A-Z]+//g'; }";

/// Runs `script`, and fails if an interface has changed or a temporary file is left.
fn invalid_and_tidy(lab: Lab, script: &str, statements: &str) -> Run {
    let script = format!(
        r#"{STATE}; state >before; ({script}) || code=$?
        state | diff before - || exit 9; ! find . -name '.trafspec-*' | grep . || exit 9; exit $code"#
    );
    let spec = on_router_ports(&format!(
        "stream s {{ from = a, to = b, packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(), rate = 1000pps }}
         test t {{ settle 10ms\n {statements}\n expect s.lost == 0 }}"
    ));
    let run = lab.script(&script).run(&spec).exits(3);
    assert_eq!(run.results["verdict"], "invalid", "{}", run.output);
    run
}

fn without(driver: &str, capability: &str) -> Run {
    let script = format!(
        r#"ulimit -l 64; setpriv --bounding-set=-{capability} --inh-caps=-all \
        "$TRAFSPEC" run spec.traf --lab lab.toml --json results.json --capture captures"#
    );
    let run = invalid_and_tidy(Lab::new(driver), &script, "send s for 50ms");
    assert_eq!(run.output.matches("error:").count(), 1, "{}", run.output);
    run
}

fn a_missing_privilege_is_named(driver: &str) {
    without(driver, "net_raw").says("cannot open t0").says("setcap cap_net_raw");
}

#[cfg(feature = "dpdk")]
#[test]
fn too_little_locked_memory_is_named() {
    without("dpdk", "ipc_lock").says("may not lock").says("ulimit -l");
}

fn a_hung_action_is_ended(driver: &str) {
    let mut lab = Lab::new(driver);
    lab.file += "[actions]\nhang = { run = ['sleep', '60'], timeout = '50ms' }";
    invalid_and_tidy(lab, "run", "send s for 200ms\n do hang after 10ms").says("`sleep` timed out after 50ms");
}

fn a_lost_link_leaves_whole_files(driver: &str) {
    let script = r#"run --capture captures & sending; device ip link set dev r0 down; wait $! || code=$?
        "$TRAFSPEC" inspect captures/t/arrived.pcapng || exit 9; exit $code"#;
    let run = invalid_and_tidy(Lab::new(driver), script, "send s for 50s").says("port `a` (t0) lost its link");
    assert!(!run.output.contains("ends inside"), "{}", run.output);
}
