//! Actions and probes beside real traffic.

use crate::support::lab::{Lab, on_both_drivers, on_router_ports};

on_both_drivers!(a_timed_action_changes_the_device_while_a_probe_watches);

fn spec(statements: &str) -> String {
    on_router_ports(&format!(
        "stream s {{ from = a, to = b, packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(), rate = 1000pps }}
         test t {{\n{statements}\n}}"
    ))
}

fn a_timed_action_changes_the_device_while_a_probe_watches(driver: &str) {
    let commands = r#"
        [actions]
        cut = ['labs/device.sh', 'sh', '-c', 'echo 0 >/proc/sys/net/ipv4/ip_forward']
        tick = ['sh', '-c', 'echo >>ticks']
        [probes]
        forwards = ['labs/device.sh', 'cat', '/proc/sys/net/ipv4/ip_forward']
        ticks = ['sh', '-c', 'cat ticks | wc -l']
        cpus = ['nproc']"#;
    let lab = Lab::new(driver).edit("[tolerance]", &format!("{commands}\n[tolerance]"));
    let spec = spec(
        "send s for 1s\n settle 100ms\n do cut after 400ms\n do tick every 250ms
         watch forwards every 100ms\n watch ticks every 10s\n watch cpus every 500ms
         expect s.received >= 350 and s.lost > 100
         expect forwards.max == 1 and forwards.last == 0
         expect ticks.last == 4
         expect cpus.min == allowed",
    );
    let script = r#"[ ! "$(grep '^\[dpdk' lab.toml)" ] ||
          sed -i "/^\[dpdk/a cores = [$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)]" lab.toml
        run --set allowed=$(nproc)"#;
    lab.script(script).run(&format!("param allowed = 0\n{spec}")).exits(0);
}

#[test]
fn a_command_that_fails_or_misses_its_turn_leaves_no_verdict() {
    let commands = "[actions]\nbad = ['false']\nfine = ['true']\nslow = ['sleep', '0.6']
        [probes]\nwordy = ['echo', '12 entries']
        long = ['printf', 'error%3000s', '7']\n[tolerance]";
    for (statement, words) in [
        ("do bad after 10ms", "the action `bad` failed"),
        ("do slow after 10ms", "its command was slow"),
        ("do slow every 100ms", "ended first"),
        ("watch wordy every 50ms", "12 entries"),
        ("watch long every 50ms", "it printed over 2048 bytes"),
        ("watch wordie every 50ms", "did you mean `wordy`?"),
    ] {
        let test = format!(
            "trial one {{ send s for 200ms\n settle 50ms\n {statement} }}\n do fine\n expect one.s.lost == 1000"
        );
        Lab::new("linux").edit("[tolerance]", commands).run(&spec(&test)).exits(3).says(words);
    }
}

#[test]
fn an_action_that_outlasts_its_trial_is_watched_and_leaves_a_listen_open() {
    let commands = "[actions]\npulse = ['sh', '-c', 'sleep 0.6; echo 9 >level; sleep 0.4; echo 0 >level']
        [probes]\nlevel = ['sh', '-c', 'grep -s . level || echo 0']\n[tolerance]";
    let statements = "send s for 200ms\n settle 300ms\n do pulse after 250ms\n watch level every 20ms
        expect level.max < 5\n expect errors.received == 0";
    let spec = spec(statements) + "\nlisten errors { on = a, match = icmp() }";
    Lab::new("linux").edit("[tolerance]", commands).run(&spec).says("FAIL     level.max").says("was still running");
}

#[test]
fn a_command_that_the_judged_traffic_did_not_meet_gives_no_pass() {
    // The probe answers at once the first and the last time, and takes 1.2s the second.
    let commands = "[actions]\nslow = ['sleep', '0.4']
        [probes]\ncpu = ['sh', '-c', 'echo >>calls; [ $(wc -l <calls) != 2 ] || sleep 1.2; echo 3']\n[tolerance]";
    let spec = spec(
        "stream short like s { packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(dst = 9) }
         send s for 1.5s\n send short for 200ms\n settle 100ms\n do slow after 10ms\n watch cpu every 50ms
         expect s.received > 0\n expect short.received > 0\n expect all.received > 0
         expect cpu.max < 80\n expect cpu.max >= 3 and cpu.last == 3",
    );
    let run =
        Lab::new("linux").edit("[tolerance]", commands).run(&spec).says("may never have met").says("gave no answer");
    let criteria = run.results["tests"][0]["checks"].as_array().unwrap();
    let verdicts: Vec<_> = criteria.iter().map(|criterion| &criterion["verdict"]).collect();
    assert_eq!(verdicts, ["pass", "invalid", "invalid", "invalid", "pass"]);
}
