//! Flows through the kernel's connection tracking and its VXLAN devices.

use crate::support::lab::{Lab, example, on_both_drivers, on_router_ports};

on_both_drivers!(
    connections_complete_and_the_table_fills_and_empties,
    a_stall_lets_no_step_overtake_another,
    refused_connections_are_counted_exactly,
    connection_rate_finds_a_rate_limit,
    connection_capacity_finds_a_count_limit,
    conversations_are_counted_through_a_vxlan_gateway,
);

const FLOWS: &str = "
    let ports = inc(1024, count = 60000)
    let v4 = eth() / ipv4(src = 198.18.0.2, dst = 198.18.1.2)
    let v6 = eth() / ipv6(src = 2001:2:0:0::2, dst = 2001:2:0:1::2)
    let exchange = [client(size = 200B), server(size = 1000B)]
    flow brief { from = a, to = b, packet = v4 / tcp(src = ports, dst = 80), rate = 1000cps }
    flow web4 like brief { steps = [handshake, exchange, teardown] }
    flow web6 like web4 { packet = v6 / tcp(src = ports, dst = 80) }";

fn spec(test: &str) -> String {
    on_router_ports(&format!("{FLOWS}\ntest t {{\n{test}\n}}"))
}

/// The firewall, with one more rule for the frames that would open a connection.
fn limited(driver: &str, rule: &str) -> Lab {
    let chain = format!("chain forward {{ type filter hook forward priority 0; ct state new {rule}; }}");
    Lab::firewall(driver).with("--nft", &format!("table inet limits {{ {chain}; }}"))
}

fn connections_complete_and_the_table_fills_and_empties(driver: &str) {
    let test = "
        flow held4 like web4 { count = 200, steps = [handshake, wait(900ms), exchange, teardown] }
        flow held6 like held4 { packet = web6.packet }
        flow query4 like brief { count = 100, packet = v4 / udp(src = ports, dst = 53) }
        flow query6 like query4 { packet = v6 / udp(src = ports, dst = 53) }
        send held4, held6, query4, query6
        watch connections every 200ms
        settle 700ms
        expect all.lost == 0 and all.corrupted == 0 and all.duplicates == 0
        expect held4.completed == 200 and held6.completed == 200
        expect query4.completed == 100 and query6.completed == 100
        expect connections.max == 600
        expect connections.last == 0";
    Lab::firewall(driver).run(&spec(test)).exits(0);
}

fn a_stall_lets_no_step_overtake_another(driver: &str) {
    let test = "send web4, web6 for 700ms\n settle 100ms\n expect web4.completed == 700 and web6.completed == 700";
    let script = "run & sending; kill -STOP $!; sleep 0.1; kill -CONT $!; wait $!";
    let run = Lab::firewall(driver).script(script).run(&spec(test)).exits(0);
    let lateness = &run.results["tests"][0]["trials"][0]["tester"]["max_lateness"];
    assert!(lateness.as_u64().unwrap() > 50_000_000, "the stall missed the traffic");
}

fn refused_connections_are_counted_exactly(driver: &str) {
    // Only the SYN is refused by the rule. The other steps die because the firewall has no entry for them.
    let lab = limited(driver, "tcp flags == syn tcp sport & 3 == 0 drop");
    let run =
        lab.run(&spec("send web4, web6 for 400ms\n settle 100ms\n expect web4.completed == web4.started")).exits(1);
    for flow in ["web4", "web6"] {
        assert_eq!(
            ["started", "completed", "lost"].map(|result| run.count(flow, result)),
            [400, 300, 8 * 100],
            "{}",
            run.output
        );
    }
}

fn connection_rate_finds_a_rate_limit(driver: &str) {
    // The bucket holds 45ms: enough for a stall that is not retried, and too little to pass a rate 5% too high.
    let lab = limited(driver, "limit rate over 1000/second burst 45 packets drop").edit("'3s'", "'35ms'");
    let test = "measure t = connection_rate(brief, duration = 1s, settle = 50ms, resolution = 1%, before = [flush])";
    // A slower port would need fewer trials, but leave a sender that stalled no room to catch up.
    let run = lab.run(&spec(test).replace("1Gbps", "10Mbps")).exits(0);
    let found = run.results["tests"][0]["measures"]["t"]["cps"].as_f64().unwrap();
    println!("found {found}cps");
    assert!((950.0..=1050.0).contains(&found), "{}", run.output);
}

fn connection_capacity_finds_a_count_limit(driver: &str) {
    let test = "measure t = connection_capacity(brief, duration = 128ms, settle = 50ms, before = [flush])
        expect t.connections == 75";
    limited(driver, "ct count over 75 drop").run(&spec(test)).exits(0);
}

fn conversations_are_counted_through_a_vxlan_gateway(driver: &str) {
    let script = "run --set duration=200ms --set settle_time=100ms";
    let spec = example("vxlan.traf");
    assert_eq!(Lab::vxlan(driver).script(script).run(&spec).exits(0).count("web", "completed"), 100);

    // The client's five steps now arrive with another VNI than the spec asks for.
    let wrong = spec.replace("198.18.1.2, server_vni)", "198.18.1.2, 201)");
    let run = Lab::vxlan(driver).script(&format!("{script} --test rewrites_headers")).run(&wrong).exits(1);
    assert_eq!(["completed", "lost", "altered"].map(|result| run.count("web", result)), [100, 0, 5 * 100]);
}
