//! What dumpcap sees of a run through a faulty router gives the run's own counts.

use serde_json::Value;

use crate::support::lab::{Lab, on_router_ports};
use crate::support::{Scratch, require};

const FAULTS: &str = "table ip faults { chain in { type filter hook prerouting priority 0
    udp dport 9 numgen inc mod 50 == 10 drop
    udp dport 9 numgen inc mod 50 == 20 dup to 198.18.1.2 device r1
    udp dport 9 numgen inc mod 50 == 30 ip dscp set cs1
    udp dport 10 numgen inc mod 50 == 10 drop
    tcp flags == syn numgen inc mod 50 == 0 drop
  }; }";
const TRAFFIC: &str = "
let ip = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2, id = inc(0, count = 65536))
stream signed { from = a, to = b, packet = ip / udp(dst = 9), arrives = eth() / ipv4(dscp = 0), size = 128B, rate = 1kpps }
stream plain { from = a, to = b, packet = ip / udp(dst = 10), size = 128B, rate = 1kpps, signature = false }
flow empty_tcp { from = a, to = b, packet = ip / tcp(src = inc(1024, count = 1000), dst = 80), rate = 1kcps, steps = [handshake] }
test t {
  send SENT for 200ms
  settle 300ms
  expect all.lost == 0
}";

/// The capture is on the router's side, where the tester's own frames cannot bypass it. It is complete once it has a
/// datagram that was sent on each link after the run.
const SCRIPT: &str = r#"
"$LABS/device.sh" dumpcap -q -i r0 -i r1 -a duration:60 -w - >"$CAPTURE" 2>dumpcap.log &
until [ -s "$CAPTURE" ]; do kill -0 $!; sleep 0.02; done
status=0
(run) || status=$?
for n in 0 1; do
  device ip neighbour add "198.18.$n.9" lladdr 02:00:00:00:00:99 dev "r$n"
  device bash -c "echo the-end-$n >/dev/udp/198.18.$n.9/1"
  until grep -q "the-end-$n" "$CAPTURE"; do kill -0 $!; sleep 0.02; done
done
kill $!
wait
exit $status
"#;

fn agrees_with_the_run(names: &[&str]) {
    if !require("dumpcap") {
        return;
    }
    let spec = on_router_ports(&TRAFFIC.replace("SENT", &names.join(", ")));
    let scratch = Scratch::with_spec(&spec);
    let script = format!("CAPTURE='{}'{SCRIPT}", scratch.path("lab.pcapng").display());
    let lab = Lab::new("linux").with("--nft", FAULTS).script(&script);
    let run = lab.run(&spec).exits(1);
    scratch.write("lab.toml", &lab.file);

    let rx = "verify spec.traf --lab lab.toml --json - --rx a@r0=lab.pcapng b@r1=lab.pcapng";
    for tx in ["", "--tx a@r0=lab.pcapng b@r1=lab.pcapng"] {
        let verified = scratch.trafspec(&format!("{rx} {tx}")).exits(1).json();
        for &name in names {
            let found = &verified["tests"][0]["trials"][0]["traffic"][name];
            assert_eq!(run.count(name, "lost"), 4);
            for result in ["sent", "received", "lost", "duplicates", "misdirected", "corrupted", "altered", "completed"]
            {
                assert_eq!(found[result], run.stream(name)[result], "{name}.{result} {tx}");
            }
            let mean = |results: &Value| results["latency"]["mean"].as_f64();
            match tx {
                "" => assert_eq!(mean(found), None),
                // The run's latency also has the tester's own path.
                _ => assert!(Some(0.0) < mean(found) && mean(found) < mean(run.stream(name)), "{name}: {found}"),
            }
        }
    }
}

#[test]
fn streams_and_flows_are_counted_as_the_run_counted_them() {
    agrees_with_the_run(&["signed", "plain", "empty_tcp"]);
}

#[test]
fn the_tag_is_found_from_sequence_numbers_alone() {
    agrees_with_the_run(&["empty_tcp"]);
}
