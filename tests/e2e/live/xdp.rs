//! The `xdp` driver. It receives through AF_XDP only from a veth whose far end it can inspect, so most of these tests
//! move the tester into the router's namespace.

use std::fs;

use super::IPV4;
use crate::support::lab::{Lab, Run, example, on_router_ports};
use crate::support::{require, require_that};

/// Shell functions, which are run in the router's namespace. `plug` readies the cables of these numbers for AF_XDP.
const TOOLS: &str = r#"
plug() {
  for n in "$@"; do
    ethtool -K r$n txvlan off tx-vlan-stag-hw-insert off tx off >/dev/null
    ip link set dev t$n up
    until [ "$(ip -brief link | grep -c "^[rt]$n@.* UP ")" = 2 ]; do sleep 0.02; done
  done
}
attached() { ip link show | grep -c prog/xdp || true; }
"#;

/// Root of a user namespace has every capability, and still may not load a program.
pub(super) fn may_load_bpf() -> bool {
    const NET_ADMIN_IPC_LOCK_SYS_ADMIN: u64 = 1 << 12 | 1 << 14 | 1 << 21;
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let held = status.lines().find_map(|line| line.strip_prefix("CapEff:")).unwrap();
    let missing = NET_ADMIN_IPC_LOCK_SYS_ADMIN & !u64::from_str_radix(held.trim(), 16).unwrap();
    let owns_every_user = fs::read_to_string("/proc/self/uid_map").unwrap().contains("4294967295");
    require_that(missing == 0 && owns_every_user, "this user cannot load BPF programs") && require("ethtool")
}

/// The example lab, with the script run in the router's namespace.
fn beside_router(script: &str) -> Lab {
    Lab::new("xdp").script(&format!(
        r#"{TOOLS}
        device sh -c 'echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6'
        for n in 0 1 2; do ip link set dev t$n netns "$TRAFSPEC_DEVICE_NETNS"; done
        inside() {{
          plug 0 1 2
          {script}
        }}
        device bash -ec "$(declare -f); inside""#
    ))
}

fn spec(statements: &str) -> String {
    on_router_ports(&format!(
        "param time = 100ms
         stream s {{ from = a, to = b, packet = eth() / {IPV4} / udp(src = 7, dst = 9), size = 200B, rate = 1000pps }}
         stream many like s {{ packet = eth() / {IPV4} / udp(src = inc(1024, count = 100), dst = 9) }}
         stream denied like s {{ to = none }}
         test t {{\n{statements}\n}}"
    ))
}

const FORWARDS: &str = "send s for time\n settle 300ms\n expect s.lost == 0";

fn tester(run: &Run) -> &serde_json::Value {
    &run.results["tests"][0]["trials"][0]["tester"]
}

#[track_caller]
fn has_code(run: &Run, severity: &str, code: &str) {
    let codes = tester(run)["codes"][severity].as_array().unwrap();
    assert!(codes.contains(&code.into()), "no {code} in {codes:?}\n{}", run.output);
}

#[test]
fn a_sound_router_passes_and_planted_drops_are_counted_exactly() {
    if !may_load_bpf() {
        return;
    }
    let lab = || beside_router("run --set duration=250ms --set settle_time=300ms");
    let run =
        lab().run(&example("router.traf")).exits(0).says("t1 is not zero-copy, since its kernel driver offers none");
    assert_eq!(run.results["backend"], "xdp");
    has_code(&run, "notes", "xdp_copies");
    assert_eq!([run.count("v4", "received"), run.count("v6", "received")], [500, 500]);

    let drops = "table ip t { chain f { type filter hook forward priority 0; numgen inc mod 100 == 50 drop; }; }";
    let run = lab().with("--nft", drops).run(&example("router.traf")).exits(1);
    assert_eq!([run.count("v4", "lost"), run.count("v6", "lost")], [5, 0]);
}

#[test]
fn a_far_end_that_may_hide_tags_is_heard_through_a_packet_socket() {
    if !may_load_bpf() {
        return;
    }
    // The bridge of this test leaves each tag outside its frame, in a namespace that the tester cannot look into.
    super::vlan_tags_arrive_and_gateways_are_found_on_them("xdp");
    let run = beside_router("ethtool -K r1 txvlan on; run").run(&spec(FORWARDS)).exits(0);
    has_code(&run, "notes", "xdp_only_sends");
    run.says("ethtool -K r1 txvlan off");
}

#[test]
fn the_routers_own_frames_are_heard() {
    if !may_load_bpf() {
        return;
    }
    let lab = beside_router("ip link set r1 mtu 1400; run");
    lab.run(&on_router_ports(super::listen::TOO_BIG)).exits(0).says("too_big: 3 received");
}

#[test]
fn the_routers_answers_are_matched_to_their_requests() {
    if !may_load_bpf() {
        return;
    }
    let spec = on_router_ports(
        "let v4 = eth() / ipv4(src = 198.18.0.2, dst = 198.18.0.1)
         stream ping { from = a, to = a, packet = v4 / icmp(type = 8), answer = icmp(), rate = 1kpps, count = 50 }
         stream closed like ping { packet = v4 / tcp(src = 1024, dst = 81, flags = [syn]), answer = tcp() }
         test t { send ping, closed, settle 200ms, expect all.lost == 0 }",
    );
    let run = beside_router("run").run(&spec).exits(1).says("closed: 50 TCP resets came back on a");
    assert_eq!([run.count("ping", "received"), run.count("closed", "received")], [50, 0]);
}

#[test]
fn links_go_down_and_come_back() {
    if !may_load_bpf() {
        return;
    }
    super::links::frames_due_to_leave_a_dead_port_are_sent_and_lost("xdp");
    // Frames must still be coming as each link goes down, since the kernel counts some of those as dropped.
    let statements = "stream quick like s { rate = 5kpps }
        trial far { send quick for 200ms, settle 50ms, link b down after 50ms, link b up after 150ms }
        trial near { send s for 200ms, settle 50ms, link a down after 50ms, link a up after 150ms }
        wait 1100ms
        trial back { send s for 100ms, settle 200ms }
        expect far.quick.received > 0 and near.s.sent == 200
        expect back.s.lost == 0 and back.s.duplicates == 0";
    let run = beside_router("run").run(&spec(statements)).exits(0).says("link b went up at");
    assert!(super::links::lost(&run, 0, 1) > 0, "{}", run.output);
}

#[test]
fn tags_and_the_largest_frames_arrive_whole_and_larger_ones_are_refused() {
    if !may_load_bpf() {
        return;
    }
    let bridge = "ip link add name br0 up type bridge mcast_snooping 0
        for n in 0 1; do ip address flush dev r$n; ip link set dev r$n master br0; done";
    let spec = format!(
        "param size = 3840B
         port a {{ speed = 1Gbps, address = 198.18.0.2, gateway = 198.18.0.77 }}
         port b {{ speed = 1Gbps, address = 198.18.0.77 }}
         stream one {{ from = a, to = b, rate = 1000pps, count = 50, size = size, payload = random
           packet = eth() / vlan(id = 100, pcp = 5) / {IPV4} / udp()
           arrives = eth(dst = b.mac) / vlan(id = 100, pcp = 5) / ipv4() / udp() }}
         stream two like one {{ size = 200B
           packet = eth() / vlan(id = 7, tpid = 0x88a8) / vlan(id = 8) / {IPV4} / udp()
           arrives = eth() / vlan(id = 7, tpid = 0x88a8) / vlan(id = 8) / ipv4() / udp() }}
         test t {{ send one, two\n settle 300ms\n expect all.received == 100 and all.altered == 0 and all.corrupted == 0 }}"
    );
    let lab = beside_router(&format!("{bridge}; (run --set size=3841B) || echo \"ended with $?\"; run"));
    lab.with("--mtu", "9000").run(&spec).exits(0).says("carries no MTU above 3818").says("ended with 3");
}

#[test]
fn what_overflows_the_testers_ring_is_counted_exactly_and_is_invalid() {
    if !may_load_bpf() {
        return;
    }
    // While the tester is frozen, the router sends more than the 16,384 frames that a ring holds.
    let script = "run & sending; kill -STOP $!; sleep 0.1
        for ((n = 0; n < 20000; n++)); do echo; done >/dev/udp/198.18.2.2/9; kill -CONT $!; wait $!";
    let silent = "echo 1 >/proc/sys/net/ipv6/conf/r2/disable_ipv6
        ip neighbour add 198.18.2.2 lladdr 02:00:00:00:00:03 dev r2";
    let run = beside_router(script).with("--device", silent).run(&spec(&FORWARDS.replace("time", "1s"))).exits(3);
    has_code(&run, "faults", "rx_dropped");
    assert_eq!(tester(&run)["dropped"], 20_000 - 16_384, "{}", run.output);
}

#[test]
fn frames_that_the_kernel_drops_on_the_way_out_pass_no_open_router() {
    if !may_load_bpf() {
        return;
    }
    let test = spec("send denied for time\n settle 100ms\n expect denied.misdirected == 0");
    let large = test.replace("200B", "1400B");
    let run = beside_router("ip link set dev r0 mtu 1280; run").run(&large).exits(3);
    has_code(&run, "faults", "tx_dropped");
    run.says("dropped 100 frames that should have left");
    // AF_XDP bypasses the qdisc, so this one keeps nothing from the router.
    let stuck = "tc qdisc add dev t0 root tbf rate 8bit burst 300 limit 1000000; run";
    assert_eq!(beside_router(stuck).run(&test).exits(1).count("denied", "misdirected"), 100);
}

#[test]
fn every_receive_queue_is_heard_and_order_is_judged_only_within_one() {
    if !may_load_bpf() {
        return;
    }
    let script = "ip link del t1; queues='numtxqueues 4 numrxqueues 4'
        ip link add r1 up $queues type veth peer name t1 $queues; ip address add 198.18.1.1/24 dev r1; plug 1; run";
    let test = "send s, many for time\n settle 300ms
        expect all.lost == 0\n expect s.reordered == 0\n expect many.reordered == 0";
    let run = beside_router(script).run(&spec(test)).exits(3).says("several receive queues");
    let verdicts = [0, 1, 2].map(|at| run.results["tests"][0]["checks"][at]["verdict"].clone());
    assert_eq!(verdicts, ["pass", "pass", "invalid"], "{}", run.output);
}

#[test]
fn frames_that_get_past_the_sockets_are_the_testers_loss() {
    if !may_load_bpf() {
        return;
    }
    // At this MTU a veth runs the program in generic mode, which the kernel skips for frames that `tc` redirected.
    let redirect = "tc qdisc add dev r0 clsact
        tc filter add dev r0 ingress protocol ip u32 match u32 0 0 action mirred egress redirect dev r1";
    let run = beside_router("run").with("--mtu", "9000").with("--device", redirect).run(&spec(FORWARDS)).exits(3);
    has_code(&run, "faults", "rx_dropped");
    assert_eq!(tester(&run)["dropped"], 100, "{}", run.output);
    run.says("would not run XDP");
}

#[test]
fn nothing_stays_attached_after_a_kill_and_the_next_run_works() {
    if !may_load_bpf() {
        return;
    }
    let script = r#"state() { ip -details link show; }; state >before
        run --set time=50s & first=$!; sending; echo "$(attached) attached at first"
        (run) || echo "the second ended with $?"
        kill -KILL $first; wait $first || true
        echo "$(attached) attached after the kill"; state | diff before -
        (run); state | diff before -"#;
    let run = beside_router(script).run(&spec(FORWARDS)).exits(0);
    let run = run.says("3 attached at first").says("0 attached after the kill");
    run.says("another run of trafspec is using t0").says("the second ended with 2");
}

#[test]
fn an_interface_of_the_host_and_a_missing_privilege_are_named() {
    if !may_load_bpf() {
        return;
    }
    let script = r#"setpriv --bounding-set=-bpf,-sys_admin --inh-caps=-all "$TRAFSPEC" run spec.traf --lab lab.toml ||
            echo "the first ended with $?"
        ip address add 198.19.0.1/24 dev t1; run"#;
    let run = beside_router(script).run(&spec(FORWARDS)).exits(2).says("t1: it holds the address 198.19.0.1/24");
    run.says("cannot open t0 for AF_XDP").says("cap_bpf").says("the first ended with 3");
}

#[test]
fn reflected_conversations_complete_through_a_nat() {
    if !may_load_bpf() {
        return;
    }
    let source = "table ip source { chain out { type nat hook postrouting priority 100; masquerade random; }; }";
    let test = format!(
        "flow web {{ from = a, to = b, packet = eth() / {IPV4} / tcp(src = inc(1024, count = 999), dst = 80)
                    reply = reflect, rate = 1kcps, count = 100, step_delay = 60ms }}
         send web\n settle 100ms
         expect web.completed == 100 and web.step(1).arrived(ipv4(src = 198.18.1.1)).received == 100"
    );
    beside_router("run").with("--nft", source).run(&spec(&test)).exits(0);
}
