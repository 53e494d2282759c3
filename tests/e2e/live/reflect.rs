//! Flows with `reply = reflect`, through the kernel's NAT, its VXLAN devices and TAYGA's NAT64.

use crate::support::lab::{Lab, Run, example, on_both_drivers, on_router_ports};
use crate::support::{require, require_that};

on_both_drivers!(
    the_example_passes_through_masquerade_and_fails_with_no_way_back,
    connection_capacity_finds_the_port_pool,
    a_stalled_tester_withholds_nothing,
);

const FLOWS: &str = "
    let ports = inc(1024, count = 60000, every = 10)
    let v4 = eth() / ipv4(src = inc(198.18.0.2, count = 10), dst = 198.18.1.2)
    let v6 = eth() / ipv6(src = inc(2001:2:0:0::2, count = 10), dst = 2001:2:0:1::2)
    flow dns { from = a, to = b, packet = v4 / udp(src = ports, dst = 53), reply = reflect, rate = 1kcps, count = 100
               step_delay = 60ms }
    flow web like dns { packet = v4 / tcp(src = ports, dst = 80)
                        steps = [handshake, client(size = 200B), server(size = 1000B), teardown] }
    flow dns6 like dns { packet = v6 / udp(src = ports, dst = 53) }
    flow web6 like web { packet = v6 / tcp(src = ports, dst = 80) }";
const ALL_COMPLETE: &str = "settle 100ms\n expect all.lost == 0 and all.duplicates == 0 and all.corrupted == 0";

fn spec(statements: &str) -> String {
    on_router_ports(&format!("{FLOWS}\ntest t {{\n{statements}\n}}"))
}

/// A table with one chain of these rules.
fn rules(hook: &str, rules: &str) -> String {
    format!("table inet extra {{ chain only {{ type {hook}\n{rules}\n}}; }}")
}

#[track_caller]
fn assert_completed(run: Run, flows: &[&str], completed: u64) -> Run {
    for flow in flows {
        assert_eq!(run.count(flow, "completed"), completed, "{flow}\n{}", run.output);
    }
    run
}

fn the_example_passes_through_masquerade_and_fails_with_no_way_back(driver: &str) {
    let conversations = std::env::var("TRAFSPEC_CONVERSATIONS").map_or(500, |count| count.parse().unwrap());
    let script = |count: u64| {
        let rates = "--set open_rate=2kcps --set step_delay=60ms --set settle_time=100ms";
        format!("run --test translates --set conversations={count} {rates}")
    };
    let spec = example("nat44.traf");
    assert_completed(Lab::nat44(driver).script(&script(conversations)).run(&spec).exits(0), &["web"], conversations);

    let dead = rules("filter hook forward priority 0", "iifname r1 drop");
    let run = Lab::nat44(driver).with("--nft", &dead).script(&script(100)).run(&spec).exits(1);
    assert_completed(run.says("100 withheld"), &["web", "calls"], 0);
}

#[test]
fn nat44_fails_a_gateway_that_changes_the_servers_port() {
    let redirect = rules("nat hook prerouting priority -100", "iifname r0 tcp dport 80 dnat ip to 198.18.1.2:81");
    let flags = "--set conversations=100 --set open_rate=2kcps --set step_delay=60ms --set settle_time=100ms";
    let lab = Lab::nat44("linux").with("--nft", &redirect).script(&format!("run --test translates {flags}"));
    let run = lab.run(&example("nat44.traf")).exits(1).says("FAIL web.step(1).arrived");
    assert_completed(run, &["web"], 100);

    let flags = format!("{flags} --set duration=4ms --set least_connections=1 --set resolution=20%");
    let lab = Lab::nat44("linux").with("--nft", &redirect).script(&format!("run --test capacity {flags}"));
    lab.run(&example("nat44.traf")).exits(1).says("altered");
}

#[test]
fn nat44_fails_a_gateway_that_lets_strangers_in_on_its_highest_ports() {
    let opening = "iifname r1 ip saddr 198.18.1.3 th dport 50000-65535 dnat ip to 198.18.0.2";
    let lab = Lab::new("linux").with("--nft", &rules("nat hook prerouting priority -100", opening));
    let flags = "--set conversations=300 --set open_rate=2kcps --set step_delay=60ms --set settle_time=100ms";
    let run = lab.script(&format!("run --test translates --skip-actions {flags}")).run(&example("nat44.traf")).exits(1);
    assert!(run.count("unsolicited_udp", "misdirected") > 0 && run.count("unsolicited_tcp", "misdirected") > 0);
    // This router has no filter either.
    assert!(run.count("direct_udp", "misdirected") > 0 && run.count("direct_tcp", "misdirected") > 0);
}

#[test]
fn nat44_fails_a_gateway_that_forwards_one_service() {
    let opening = rules("nat hook prerouting priority -100", "iifname r1 tcp dport 3389 dnat ip to 198.18.0.2");
    let lab = Lab::nat44("linux").with("--nft", &opening);
    let lab = lab.with("--device", "nft add rule inet firewall forward ct status dnat accept");
    let flags = "--set conversations=200 --set open_rate=2kcps --set step_delay=60ms --set settle_time=100ms";
    lab.script(&format!("run --test translates {flags}")).run(&example("nat44.traf")).exits(1);
}

#[test]
fn nat44_fails_a_gateway_that_gives_a_clients_udp_port_to_the_next() {
    let one_port = rules("filter hook postrouting priority 200", "oifname r1 udp dport 5004 udp sport set 20000");
    let flags = "--set conversations=20 --set open_rate=100cps --set step_delay=60ms --set settle_time=100ms";
    let lab = Lab::nat44("linux").with("--nft", &one_port).script(&format!("run --test translates {flags}"));
    lab.run(&example("nat44.traf")).exits(1).says("FAIL calls.step(1).distinct(udp.src)");
}

fn connection_capacity_finds_the_port_pool(driver: &str) {
    // The kernel tries 128 ports for a connection, so it always finds the last free one of a pool that is no larger.
    let pool = rules("nat hook postrouting priority 50", "meta l4proto tcp masquerade to :20000-20110 random");
    let test = "flow held like web { rate = 2kcps, count = 128, steps = [handshake] }
        measure t = connection_capacity(held, settle = 30ms, rest = 0s, before = flush, resolution = 0.5%)
        expect t.connections == 111";
    Lab::nat44(driver).with("--nft", &pool).run(&spec(test)).exits(0);
}

fn a_stalled_tester_withholds_nothing(driver: &str) {
    let test = "flow long like web { count = 500 }\n send long\n settle 100ms\n expect long.completed == 500";
    let script = "run & sending; kill -STOP $!; sleep 0.1; kill -CONT $!; wait $!";
    let run = Lab::nat44(driver).script(script).run(&spec(test)).exits(0);
    let lateness = &run.results["tests"][0]["trials"][0]["tester"]["max_lateness"];
    assert!(lateness.as_u64().unwrap() > 50_000_000, "the stall missed the traffic");
}

#[cfg(feature = "dpdk")]
#[test]
fn conversations_complete_on_several_queues_and_cores() {
    for run_to_completion in [true, false] {
        let lab = super::cores::on_cores(Lab::nat44("dpdk"), 2, 2, run_to_completion);
        assert_completed(lab.run(&spec(&format!("send web, dns\n{ALL_COMPLETE}"))).exits(0), &["web", "dns"], 100);
    }
}

#[test]
fn both_ends_are_translated_over_both_versions_while_sequence_numbers_shift() {
    let destination = "ip daddr 198.18.1.2 meta l4proto { tcp, udp } dnat ip to 198.18.1.9:8080
        ip6 daddr 2001:2:0:1::2 meta l4proto { tcp, udp } dnat ip6 to [2001:2:0:1::9]:8080";
    let source = "table ip6 source { chain only { type nat hook postrouting priority 100; masquerade random; }; }";
    let lab = Lab::nat44("linux").with("--nft", &rules("nat hook prerouting priority -100", destination));
    let lab = lab.with("--nft", source).with("--nft", &shift("tcp flags & ack == ack"));
    let run = lab.run(&spec(&format!("send web, dns, web6, dns6\n{ALL_COMPLETE}"))).exits(0);
    assert_completed(run, &["web", "dns", "web6", "dns6"], 100);
}

/// Adds 2^31 to the client's sequence numbers, outside the connection tracking, and takes it from the acknowledgements
/// that match.
fn shift(acknowledgements: &str) -> String {
    format!(
        "table inet shift {{
          chain out {{ type filter hook postrouting priority 200
            oifname r1 tcp sequence set tcp sequence ^ 0x80000000
          }}
          chain back {{ type filter hook prerouting priority -400
            iifname r1 {acknowledgements} tcp ackseq set tcp ackseq ^ 0x80000000
          }}; }}"
    )
}

#[test]
fn a_shift_that_is_not_undone_fails() {
    let lab = Lab::new("linux").with("--nft", &shift("ip length < 100"));
    let run = lab.run(&spec("send web\n settle 100ms\n expect web.completed == web.started")).exits(1);
    assert_completed(run.says("100 arrived with TCP numbers that do not follow"), &["web"], 0);
}

#[test]
fn a_shared_outside_tuple_and_a_reply_to_the_wrong_client_fail() {
    let test = "send dns\n settle 100ms\n expect dns.completed == dns.started";
    let forward = |rule| Lab::new("linux").with("--nft", &rules("filter hook forward priority 0", rule));
    // The second client now reaches the server with the tuples of the first.
    let run = forward("ip saddr 198.18.0.3 ip saddr set 198.18.0.2").run(&spec(test)).exits(1);
    assert_completed(run.says("10 arrived with the tuple of another client's open conversation"), &["dns"], 90);
    let run = forward("ip daddr 198.18.0.3 ip daddr set 198.18.0.4").run(&spec(test)).exits(1);
    assert_completed(run.says("to 198.18.0.4:1024, not from 198.18.1.2:53 to 198.18.0.3:1024"), &["dns"], 90);
}

#[test]
fn a_reply_to_another_mac_and_a_copy_to_another_client_fail() {
    let test = spec("send dns\n settle 100ms\n expect dns.completed == dns.started");
    let neighbour = "ip neigh replace 198.18.0.3 lladdr 02:99:00:00:00:01 dev r0 nud permanent";
    let run = Lab::new("linux").with("--device", neighbour).run(&test).exits(1);
    assert_completed(run.says("10 arrived for another MAC than their host's"), &["dns"], 90);

    // The copy leaves first, for the next client, and the reply itself then gets its own address back.
    let copy = "table netdev copy { chain out { type filter hook egress device r0 priority 0
        ip daddr 198.18.0.3 meta mark 0 meta mark set 1 ip daddr set 198.18.0.4 dup to r0 ip daddr set 198.18.0.3
    }; }";
    let run = Lab::new("linux").with("--nft", copy).run(&test).exits(1);
    assert_eq!(run.count("dns", "lost"), 0);
    assert_completed(run.says("10 arrived with another tuple than their client's"), &["dns"], 90);
}

#[test]
fn a_server_answers_into_its_own_tunnel() {
    let server =
        "reflect(tunnel(198.18.1.2, 198.18.1.1, server_vni) / eth(src = 02:00:00:00:0b:01, dst = 02:00:00:00:0a:01)
        / ipv4() / tcp()), step_delay = 60ms";
    let spec = example("vxlan.traf").replace("tunnel(198.18.1.2, 198.18.1.1, server_vni) / reverse(request)", server);
    let run = Lab::vxlan("linux").script("run --test rewrites_headers --set duration=200ms --set settle_time=100ms");
    assert_completed(run.run(&spec).exits(0), &["web"], 100);
}

#[test]
fn a_step_outside_its_hosts_tunnel_completes_nothing_whatever_arrives_says() {
    let tunnel = "eth() / ipv4(src = 198.18.1.2, dst = 198.18.1.1) / udp() / vxlan(vni = 200)";
    let test = format!(
        "let tenant = eth(src = 02:00:00:00:0b:01, dst = 02:00:00:00:0a:01)
        flow bare like dns {{ reply = reflect({tunnel} / tenant / ipv4() / udp()) }}
        flow named like bare {{ packet = v4 / udp(src = ports, dst = 54), arrives = {tunnel} / eth() / ipv4() / udp() }}
        send bare, named\n settle 100ms\n expect named.altered == 100 and named.lost == 0"
    );
    // The router takes the server's replies out of their tunnel, but puts no request into it.
    let endpoint = "ip link add vx address 02:00:00:00:0a:01 up type vxlan id 200 local 198.18.1.1 dstport 4789
        for name in all vx; do echo 0 >/proc/sys/net/ipv4/conf/$name/rp_filter; done";
    let run = Lab::new("linux").with("--device", endpoint).run(&spec(&test)).exits(0);
    assert_completed(run.says("100 arrived outside their host's tunnel"), &["bare", "named"], 0);
}

#[test]
fn conversations_complete_through_nat64() {
    let may_open_tun = std::fs::File::options().write(true).open("/dev/net/tun").is_ok();
    if !require("tayga") || !require_that(may_open_tun, "this user cannot open /dev/net/tun") {
        return;
    }
    // TAYGA gives each client an IPv4 address, and the kernel then hides them all behind its own.
    let script = r#"
        printf '%s\n' 'tun-device nat64' 'ipv4-addr 198.19.0.1' 'prefix 2001:2:0:64::/96' 'dynamic-pool 198.19.0.0/24' >tayga.conf
        device tayga --config tayga.conf --mktun
        device ip link set nat64 up
        device ip route add 198.19.0.0/24 dev nat64
        device ip route add 2001:2:0:64::/96 dev nat64
        "$LABS/device.sh" timeout 60 tayga --config tayga.conf --nodetach >/dev/null &
        trap "kill $!" EXIT
        until device ip link show nat64 | grep -q LOWER_UP; do kill -0 $!; sleep 0.02; done
        (run)"#;
    let test = format!(
        "let to_ipv4 = eth() / ipv6(src = inc(2001:2:0:0::2, count = 10), dst = 2001:2:0:64::c612:102)
        flow web64 like web {{ packet = to_ipv4 / tcp(src = ports, dst = 80), reply = reflect(eth() / ipv4() / tcp())
                               step_delay = 100ms }}
        flow dns64 like dns {{ packet = to_ipv4 / udp(src = ports, dst = 53), reply = reflect(eth() / ipv4() / udp())
                               step_delay = 100ms }}
        send web64, dns64\n{ALL_COMPLETE}
        expect web64.step(1).arrived(ipv4(src = 198.18.1.1)).received == 100"
    );
    let source = rules("nat hook postrouting priority 100", "oifname r1 masquerade random");
    let run = Lab::new("linux").with("--nft", &source).script(script).run(&spec(&test)).exits(0);
    assert_completed(run, &["web64", "dns64"], 100);
}
