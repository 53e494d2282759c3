//! Results do not depend on the number of queues and cores.

use crate::support::Scratch;
use crate::support::lab::{Lab, on_router_ports};

const FAULTS: [&str; 3] = ["lost", "duplicates", "altered"];
const FLOWS: &str = "
    let v4 = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2)
    flow web { from = a, to = b, rate = 1000cps, count = 200, packet = v4 / tcp(src = inc(1024, count = 999), dst = 80)
               steps = [handshake, client(size = 200B), server(size = 1000B), teardown] }
    flow query { from = a, to = b, rate = 1000cps, count = 200, packet = v4 / udp(src = inc(1024, count = 999), dst = 53) }
    stream beside { from = a, to = b, rate = 1000pps, count = 200, packet = v4 / udp(dst = 9) }
    test t { send web, query, beside\nsettle 200ms\nexpect all.lost == 0 and all.duplicates == 0 }";

/// The first CPUs that this process may use, for `cores`.
fn cpus(count: usize) -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let list = status.split_once("Cpus_allowed_list:").unwrap().1.split_whitespace().next().unwrap();
    let ranges = list.split(',').map(|range| range.split_once('-').unwrap_or((range, range)));
    let cpus = ranges.flat_map(|(first, last)| first.parse::<usize>().unwrap()..=last.parse().unwrap());
    format!("{:?}", Vec::from_iter(cpus.take(count)))
}

pub(super) fn on_cores(lab: Lab, queues: u16, cores: usize, run_to_completion: bool) -> Lab {
    lab.edit("driver = \"dpdk\"", &format!("driver = \"dpdk\"\nqueues = {queues}"))
        .edit("[dpdk]", &format!("[dpdk]\ncores = {}\nrun_to_completion = {run_to_completion}", cpus(cores)))
}

#[test]
fn faults_are_counted_exactly_on_any_queues_and_cores() {
    // The copy of a frame gets a source port of its own, so it may well arrive on another queue.
    let rules = "table ip faults {
        chain in { type filter hook prerouting priority 0
            udp dport 1000 numgen inc mod 100 == 10 drop
            udp dport 1000 numgen inc mod 99 == 20 dup to 198.18.1.2 device r1
            udp dport 1000 ip id 30 ip dscp set cs1
        }
        chain out { type filter hook output priority 0
            udp dport 1000 udp sport set 9
        }; }";
    let spec = on_router_ports(
        "stream spread { from = a, to = b, rate = 5000pps, count = 500
           packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2, dscp = af11, id = inc(0, count = 100))
                  / udp(src = inc(2000, count = 64), dst = 1000)
           arrives = eth() / ipv4(dscp = af11) / udp() }
         stream whole { from = a, to = b, rate = 4000pps, count = 400
           packet = eth() / ipv6(src = 2001:2::2, dst = 2001:2:0:1::2) / udp(dst = 1001) }
         test t { send spread, whole\nsettle 200ms\nexpect spread.lost == 0 }",
    );
    for (queues, cores, run_to_completion) in [(1, 2, true), (2, 1, false), (2, 2, false), (2, 2, true)] {
        let run = on_cores(Lab::new("dpdk").with("--nft", rules), queues, cores, run_to_completion).run(&spec).exits(1);
        assert_eq!(FAULTS.map(|fault| run.count("spread", fault)), [5, 5, 5], "{}", run.output);
        assert_eq!(["received", "reordered"].map(|result| run.count("whole", result)), [400, 0], "{}", run.output);
        assert_eq!(run.stream("spread")["reordered"].is_u64(), queues == 1, "{}", run.results);
    }
}

#[test]
fn flows_stay_in_turn_after_a_stall() {
    let lab = on_cores(Lab::firewall("dpdk"), 2, 2, true);
    let script = "run & sending; kill -STOP $!; sleep 0.05; kill -CONT $!; wait $!";
    let run = lab.script(script).run(&on_router_ports(FLOWS)).exits(0);
    assert_eq!((run.count("web", "completed"), run.count("query", "completed")), (200, 200));
}

#[test]
fn every_leak_of_a_replay_that_two_cores_share_is_counted() {
    let scratch = Scratch::default();
    let recorded = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
        stream s { from = a, to = b, rate = 1kpps, count = 200, signature = false
                   packet = eth() / ipv4(src = inc(198.18.0.10, count = 40), dst = 198.18.1.2, id = inc(0, count = 200)) / udp() }
        test t { send s }";
    scratch.write("recorded.traf", recorded);
    scratch.trafspec("export recorded.traf --to pcap -o out").exits(0);
    let spec = on_router_ports(&format!(
        "replay r {{ from = a, to = none, file = {:?}, rate = 5000pps, loops = 3, readdress = true }}
         test t {{ send r\nsettle 200ms\nexpect r.misdirected == 0 }}",
        scratch.path("out/t/a.pcap")
    ));
    let rule = "table ip t { chain c { type filter hook forward priority 0; ip saddr > 198.18.0.39 drop; }; }";
    let run = on_cores(Lab::new("dpdk").with("--nft", rule), 2, 2, true).run(&spec).exits(1);
    assert_eq!(["sent", "misdirected"].map(|result| run.count("r", result)), [600, 450], "{}", run.output);
}

#[test]
fn a_device_with_too_few_queues_says_how_many_it_has() {
    let lab = Lab::new("dpdk").edit("\"net_af_packet0,iface=t0\"", "'net_ring0'\nqueues = 17");
    lab.run(&on_router_ports(FLOWS)).says("`queues` is 17, but net_ring0 has only 16 each way");
}
