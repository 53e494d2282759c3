//! A port's `tap`, with the Linux kernel and BIRD as the router's neighbours.

use crate::captures::replay::conversations;
use crate::support::lab::{Lab, Run, example, on_both_drivers, on_router_ports};
use crate::support::{Scratch, require};

on_both_drivers!(
    tcp_passes_at_all_times_and_test_traffic_never,
    the_interface_goes_when_the_run_is_killed,
    a_sound_router_passes_the_bgp_spec,
    bgp_fails_one_route_that_is_kept_and_one_without_a_backup,
);

/// The example router, with the tap `peer` on port b.
fn lab(driver: &str, actions: &str) -> Lab {
    let mut lab = Lab::new(driver).edit("[ports.b]", "[ports.b]\ntap = 'peer'");
    lab.file += &format!("[actions]\n{actions}");
    lab.with("--device", "ip link set dev r1 gso_max_segs 1")
}

const QUIET_PORTS: &str = "echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore\n";

/// The router runs an echo server, and the kernel counts whatever else comes out of the tap: one foreign datagram.
const ECHO: &str = r#"
cat >echo.py <<'END'
import socket
server = socket.create_server(("198.18.1.1", 7000))
open("listening", "w").close()
while True:
    with server.accept()[0] as client:
        while data := client.recv(65536):
            client.sendall(data)
END
cat >join.sh <<'END'
ip address add 198.18.1.2/24 dev peer
ip link show dev peer >link
nft 'table netdev t { chain c { type filter hook ingress device peer priority 0
  ether type { arp, ip6 } accept; tcp sport 7000 accept; counter; }; }'
"$LABS/device.sh" bash -c 'echo foreign >/dev/udp/198.18.1.2/7001'
END
cat >talk.sh <<'END'
sleep "$1"
exec 3<>/dev/tcp/198.18.1.1/7000
cat data >&3
head -c 30000 <&3 | cmp - data
echo -n "$2 " >>talked
END
head -c 30000 /dev/urandom >data
"$LABS/device.sh" timeout 60 python3 echo.py &
server=$!
trap 'kill $server' EXIT
until [ -e listening ]; do kill -0 $server; sleep 0.02; done
(run)
cat link talked strays
"#;

fn tcp_passes_at_all_times_and_test_traffic_never(driver: &str) {
    let actions = "join = ['bash', '-e', 'join.sh']
        between = { run = ['bash', '-e', 'talk.sh', '0', 'between'], timeout = '10s' }
        during = { run = ['bash', '-e', 'talk.sh', '0', 'during'], timeout = '10s' }
        outlast = { run = ['bash', '-e', 'talk.sh', '0.3', 'outlast'], timeout = '10s' }
        slow = ['labs/device.sh', 'tc', 'qdisc', 'add', 'dev', 'r1', 'root', 'tbf', 'rate', '2mbit', 'burst', '2k', 'limit', '1m']
        count = ['bash', '-c', 'nft list table netdev t >strays']";
    // All of it goes to the tap's own address, and `plain` is TCP as the tap's conversations are.
    let scratch = Scratch::default();
    let file = scratch.write("in.pcap", conversations());
    let replay = format!(
        "replay old {{ from = a, to = b, file = {file:?}, loops = 8, rate = 10kpps, readdress = true
           rewrite = ipv4(src = 198.18.0.40, dst = 198.18.1.2) }}\n"
    );
    let spec = on_router_ports(&replay)
        + "let ip = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2)
         stream signed { from = a, to = b, packet = ip / udp(src = 7, dst = 9), size = 128B, rate = 1kpps }
         stream plain like signed { packet = ip / tcp(src = inc(1024, count = 5000), dst = 80), signature = false }
         stream damaged like signed { packet = ip / udp(src = 7, dst = 10) }
         test t {
           do join
           do between
           trial sound {
             send signed, plain, damaged for 500ms
             do during after 10ms
             settle 300ms
             expect signed.received == 500 and plain.received == 500 and damaged.corrupted == 500
             expect plain.misdirected == 0 and plain.corrupted == 0 and plain.duplicates == 0
           }
           do slow
           trial late {
             stream burst like signed { rate = 10kpps }
             stream plain_burst like plain { rate = 10kpps }
             stream damaged_burst like damaged { rate = 10kpps }
             send burst, plain_burst, damaged_burst for 20ms
             send old
             settle 1ms
           }
           trial next {
             stream other like signed { packet = ip / udp(src = 8, dst = 11) }
             send other for 20ms
             settle 100ms
             do outlast after 30ms
           }
           do count
         }";
    // This overwrites a part of the signature.
    let damage =
        "table ip t { chain c { type filter hook forward priority 0; udp dport 10 @th,656,32 set 0x5a5a5a5a; }; }";
    let run = lab(driver, actions).with("--nft", damage).script(&format!("{QUIET_PORTS}{ECHO}")).run(&spec).exits(0);
    let run = run.says("link/ether 02:00:00:00:00:02").says("between during outlast").says("counter packets 1 ");
    let late = &run.results["tests"][0]["trials"][1]["traffic"];
    for stream in ["burst", "plain_burst", "old"] {
        assert!(late[stream]["lost"].as_u64().unwrap() > 0, "no frame of `{stream}` was late");
    }
}

#[test]
fn xdp_has_taps_too() {
    if super::xdp::may_load_bpf() {
        tcp_passes_at_all_times_and_test_traffic_never("xdp");
    }
}

const IDLE: &str =
    "stream s { from = a, to = b, packet = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2) / udp(), rate = 1kpps }
    test t { do daemon\n send s for 20s }";

fn the_interface_goes_when_the_run_is_killed(driver: &str) {
    // A daemon that outlives the run must not keep the interface.
    let actions = "daemon = ['bash', '-c', 'sleep 20 >/dev/null 2>&1 & echo $! >daemon']";
    let script = "run & tester=$!
        until [ -s daemon ]; do kill -0 $tester; sleep 0.02; done
        trap 'kill $(cat daemon)' EXIT
        ip link show dev peer
        kill -KILL $tester; wait $tester || true
        kill -0 $(cat daemon)
        ip link show dev peer";
    let run = lab(driver, actions).script(&format!("{QUIET_PORTS}{script}")).run(&on_router_ports(IDLE));
    run.exits(1).says("peer: <BROADCAST").says("Device \"peer\" does not exist");
}

#[test]
fn a_name_in_use_and_a_port_that_would_answer_for_the_tap_are_refused() {
    let refused = |script: &str| lab("linux", "daemon = ['true']").script(script).run(&on_router_ports(IDLE)).exits(2);
    refused(&format!("{QUIET_PORTS}ip tuntap add dev peer mode tap; run")).says("there is an interface of that name");
    refused("echo 0 | tee /proc/sys/net/ipv4/conf/{all,t1}/arp_ignore; run").says("net.ipv4.conf.t1.arp_ignore=1");
    refused(&format!("{QUIET_PORTS}ethtool -K t1 gro on; run")).says("ethtool -K t1 gro off");
}

/// The routes are withdrawn at 0.5s, and each gets a frame every 200ms.
fn converge(lab: Lab) -> Option<Run> {
    let sets = "--set duration=2s --set rate=5kpps --set max_outage=800ms --set settle_time=200ms";
    require("bird").then(|| lab.script(&format!("run {sets}")).run(&example("bgp.traf")))
}

/// The criteria that did not pass, which must all have failed.
fn failed(run: &Run) -> Vec<&str> {
    let checks = run.results["tests"][0]["checks"].as_array().unwrap();
    let failed = checks.iter().filter(|check| check["verdict"] != "pass");
    failed
        .inspect(|check| assert_eq!(check["verdict"], "fail"))
        .map(|check| check["source"].as_str().unwrap())
        .collect()
}

fn a_sound_router_passes_the_bgp_spec(driver: &str) {
    let Some(run) = converge(Lab::bgp(driver)) else { return };
    run.exits(0).says("pass probe.each(ipv4.dst).longest_outage <= max_outage");
}

fn bgp_fails_one_route_that_is_kept_and_one_without_a_backup(driver: &str) {
    let lab = Lab::bgp(driver).with("--install", "net != 198.19.7.64/26 || gw != 198.18.2.2");
    // BIRD's own routes have a higher metric, so this one stays in force after the withdrawal.
    let lab = lab.with("--device", "ip route add 198.19.9.0/26 via 198.18.1.2");
    // The router also goes on using the old neighbour's MAC.
    let lab = lab.with(
        "--nft",
        "table netdev t { chain c { type filter hook egress device r2 priority 0
        udp dport 9 ether daddr set 02:00:00:00:00:02; }; }",
    );
    let Some(run) = converge(lab) else { return };
    let run = run.exits(1).says("1 of 1,000 parts failed; the worst is ipv4.dst 198.19.7.65");
    let outage = "probe.each(ipv4.dst).longest_outage <= max_outage";
    let convergence = "probe.at(b).last_arrival - action(withdraw).start <= max_convergence";
    let [first, second, total, loss, macs] = failed(&run)[..] else { panic!("{}", run.output) };
    assert_eq!([first, second], [outage, convergence]);
    assert!(total.contains(".outage") && loss.ends_with(".lost == 0") && macs.contains("eth(dst = c.mac)"));
}
