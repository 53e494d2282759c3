//! What each command makes of a flow with `reply = reflect`.

use crate::support::Scratch;

const SPEC: &str = "
    port a { speed = 1Gbps }
    port b { speed = 1Gbps }
    flow web { from = a, to = b, packet = eth() / ipv6() / tcp(src = inc(1024, count = 999)), rate = 1kcps, count = 20
               reply = reflect }
    test t { send web\n expect web.completed == 20 }";

#[test]
fn it_is_planned_stored_and_run() {
    let scratch = Scratch::with_spec(SPEC);
    scratch.trafspec("plan spec.traf").exits(0).prints("reflected with state for 20");
    scratch.trafspec("compile spec.traf -o ir.json").exits(0);
    assert_eq!(scratch.json("ir.json")["format"], 2);
    scratch.trafspec("run ir.json").exits(0);
}

#[test]
fn what_never_sees_a_request_arrive_refuses_it_by_name() {
    let scratch = Scratch::with_spec(SPEC);
    for target in ["pcap", "pcapng", "ixexplorer", "otg", "trex", "xena"] {
        scratch.trafspec(&format!("export spec.traf --to {target} -o out")).exits(2).complains("`reply = reflect`");
    }
    scratch.write("b.pcap", "");
    scratch.trafspec("verify spec.traf --rx b=b.pcap").exits(2).complains("`reply = reflect`");
}

#[test]
fn mistakes_are_explained() {
    for (reply, complaint) in [
        ("reflect, steps = [server(), client()]", "the server has nothing to answer yet"),
        ("reflect, step_delay = 0s", "a step needs time for its request to arrive"),
        ("reflect(eth() / ipv4() / udp())", "a flow's conversations are TCP or UDP"),
        ("reflect(80)", "a packet"),
    ] {
        let scratch = Scratch::with_spec(&SPEC.replace("reflect", reply));
        scratch.trafspec("check spec.traf").exits(2).complains(complaint);
    }
    let nat64 = Scratch::with_spec(&SPEC.replace("reflect", "reflect(eth() / ipv4() / tcp())"));
    let ran = nat64.trafspec("run spec.traf");
    assert!((ran.stdout + &ran.stderr).contains("does not translate between IPv6 and IPv4"));
}

#[test]
fn a_users_own_reflect_hides_the_word() {
    let own = format!("let reflect = eth() / ipv6() / tcp(dst = inc(1024, count = 999))\n{SPEC}");
    let scratch = Scratch::with_spec(&own);
    scratch.trafspec("compile spec.traf -o ir.json").exits(0);
    assert_eq!(scratch.json("ir.json")["format"], 1);
}
