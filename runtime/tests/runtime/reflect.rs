//! Flows with `reply = reflect`, through the simulator's translator, and the rewriting of frames that they rest on.

use trafspec_ir::frames::{Endpoints, FrameBuilder, Rewrite, Rewriter};
use trafspec_ir::program::scramble;
use trafspec_ir::trial::StreamId;
use trafspec_runtime::judge::{TestOutcome, Verdict};
use trafspec_wire::signature::{Stamp, TrialTag};

use crate::support::*;

const V4: &str = "eth() / ipv4(src = inc(10.0.0.2, count = 50), dst = 198.19.0.2)";
const V6: &str = "eth() / ipv6(src = inc(2001:2::2, count = 50), dst = 2001:2:0:1::2)";
const VXLAN: &str = "eth() / ipv4(src = 198.18.0.2, dst = 198.18.0.1) / udp() / vxlan(vni = 7)";
const PORT_FIELDS: &str = "src = inc(1024, count = 60000, every = 50), dst = 80";
const WEB: &str = "steps = [handshake, client(size = 200B), server(size = 300B), client(), server(), teardown]";
const HELD: &str = "steps = [handshake, wait(500ms), server(size = 200B), client(size = 200B), teardown]";
const COMPLETES: &str = "expect f.completed == f.started";

/// Flow `f` has 300 conversations, 1ms apart.
fn spec(dut: &str, attributes: &str, statements: &str) -> String {
    format!(
        "{PORTS}dut d {{ {dut} }}
        flow base {{ from = a, to = b, packet = {V4} / tcp({PORT_FIELDS}), reply = reflect, rate = 1kcps, count = 300 }}
        flow f like base {{ {attributes} }}
        test t {{\n{statements}\n}}"
    )
}

fn send(dut: &str, attributes: &str) -> TestOutcome {
    simulate(&spec(dut, attributes, &format!("send f\n{COMPLETES}")))
}

fn counts<const N: usize>(outcome: &TestOutcome, results: [&str; N]) -> [u64; N] {
    results.map(|result| total(outcome, result).value().unwrap().value.floor_u64())
}

#[track_caller]
fn why(outcome: &TestOutcome, code: &str) -> String {
    let lines = &outcome.trials[0].results.why;
    lines.iter().find(|line| line.code.name() == code).unwrap_or_else(|| panic!("{lines:#?}")).text.clone()
}

#[test]
fn conversations_complete_through_every_kind_of_translation() {
    let tunnelled = format!("{VXLAN} / {V4}");
    for (ip, address, server) in [
        (V4, "198.19.0.1", "198.19.9.9"),
        (V6, "2001:2:0:1::1", "2001:2::99"),
        (&tunnelled, "198.19.0.1", "198.19.9.9"),
    ] {
        let source = format!("address = {address}");
        let destination = format!("server = {server}");
        let all = format!("{source}, {destination}, shift = true");
        for nat in ["", "shift = true", &source, &destination, &all] {
            for attributes in
                [format!("packet = {ip} / tcp({PORT_FIELDS}), {WEB}"), format!("packet = {ip} / udp({PORT_FIELDS})")]
            {
                let outcome = send(&format!("translation = nat({nat})"), &format!("{attributes}, order = shuffled"));
                assert_eq!(counts(&outcome, ["completed", "lost", "corrupted"]), [300, 0, 0], "{nat}: {attributes}");
                assert_passes(&outcome);
            }
        }
    }
}

#[test]
fn shifted_flows_are_told_apart_while_marks_and_slots_come_round() {
    let statements = format!(
        "flow g like f {{ packet = {V4} / tcp(src = inc(1024, count = 60000, every = 50), dst = 443), count = 2000 }}
        send f, g\n{COMPLETES} and g.completed == 2000 and all.duplicates == 0"
    );
    let dut = "translation = nat(address = 198.19.0.1, shift = true)";
    assert_passes(&simulate(&spec(
        dut,
        "rate = 100kcps, count = 67000, steps = [client(syn), server(rst, ack)]",
        &statements,
    )));
}

#[test]
fn the_server_sees_the_outside_tuples() {
    let statements = "send f
        expect f.step(1).distinct(ipv4.src) == 1 and f.step(1).distinct(tcp.src) == 300
        expect f.step(2).distinct(ipv4.dst) == 50";
    assert_passes(&simulate(&spec("translation = nat(address = 198.19.0.1)", "", statements)));
}

#[test]
fn a_flow_that_does_not_reflect_gets_no_pass_through_a_translator() {
    let outcome = send("translation = nat(address = 198.19.0.1)", "reply = reverse(base.packet)");
    assert_eq!(verdicts(&outcome), [Verdict::Invalid]);
}

#[test]
fn an_empty_pool_fails_and_the_answers_are_withheld() {
    let outcome = send("translation = nat(address = 198.19.0.1, ports = 100)", HELD);
    assert_eq!(verdicts(&outcome), [Verdict::Fail]);
    assert_eq!(counts(&outcome, ["completed", "sent", "lost", "corrupted"]), [100, 300 * 8, 200 * 8, 0]);
    assert!(why(&outcome, "withheld").contains("200 withheld"));
}

#[test]
fn a_tuple_that_is_given_to_two_open_conversations_fails() {
    let outcome = send("translation = nat(address = 198.19.0.1, ports = 299, reuse = true)", HELD);
    assert_eq!(verdicts(&outcome), [Verdict::Fail]);
    assert_eq!(counts(&outcome, ["completed"]), [298]);
    assert!(why(&outcome, "shared_tuple").contains("the first was from 198.19.0.1:1024 to 198.19.0.2:80"));
    // The device now takes the older conversation's reply for the newer one's.
    assert!(why(&outcome, "wrong_tuple").contains("to 10.0.0.51:1029, not from 198.19.0.2:80 to 10.0.0.2:1024"));
}

#[test]
fn a_port_may_be_given_out_again_once_its_conversation_has_closed() {
    assert_passes(&send("translation = nat(address = 198.19.0.1, ports = 12)", WEB));
}

#[test]
fn a_request_that_comes_after_its_answer_was_due_fails() {
    let outcome = send("latency = 1.1ms", "");
    assert_eq!(verdicts(&outcome), [Verdict::Fail]);
    assert_eq!(counts(&outcome, ["completed", "received"]), [0, 300]);
    assert_passes(&send("latency = 0.9ms", ""));
}

#[test]
fn steps_that_were_withheld_do_not_show_that_a_flow_is_blocked() {
    let blocked = "send f
        expect f.completed == 0\n expect f.completed <= 100\n expect a.received == 0\n expect f.step(2).received == 0";
    assert_eq!(verdicts(&simulate(&spec("latency = 2ms", "", blocked))), [Verdict::Invalid; 4]);
    let limited = spec("translation = nat(address = 198.19.0.1, ports = 100)", HELD, blocked);
    assert_eq!(verdicts(&simulate(&limited))[1], Verdict::Pass);
}

#[test]
fn the_procedures_find_the_pool_and_the_rate() {
    let dut = "connections = table(rate = 500cps, aging = 10s), translation = nat(address = 198.19.0.1, ports = 137)";
    let capacity = "measure m = connection_capacity(f, resolution = 0.1%)\nexpect m.connections == 137";
    for attributes in [String::new(), format!(", packet = {V4} / udp({PORT_FIELDS}), steps = [client()]")] {
        assert_passes(&simulate(&spec(dut, &format!("rate = 400cps{attributes}"), capacity)));
        let reusing = dut.replace("137)", "137, reuse = true)");
        let too_many = capacity.replace("== 137", "> 137");
        assert_eq!(
            verdicts(&simulate(&spec(&reusing, &format!("rate = 400cps{attributes}"), &too_many))),
            [Verdict::Fail]
        );
    }
    let rate =
        "measure m = connection_rate(f, duration = 1s, resolution = 1%)\nexpect m.cps > 480cps and m.cps < 530cps";
    assert_passes(&simulate(&spec(dut, "", rate).replace("1Gbps", "5Mbps")));
}

#[test]
fn a_tuple_that_is_only_half_closed_is_no_new_connection() {
    let verdict = |closing: &str| {
        let attributes = format!("packet = {V4} / tcp(src = 1024, dst = 80), steps = [handshake, {closing}]");
        let rate = "measure m = connection_rate(f, duration = 1s, resolution = 5%, loss = 10%)\nexpect m.cps >= 1kcps";
        simulate(&spec("connections = table(rate = 500cps, aging = 30s)", &attributes, rate).replace("1Gbps", "5Mbps"))
            .verdict()
    };
    assert_eq!(verdict("teardown"), Verdict::Fail);
    assert_eq!(verdict("client(fin, ack)"), Verdict::Invalid);
}

#[test]
fn a_rewritten_frame_is_the_one_that_would_have_been_built_with_those_values() {
    let frame = |packet: String| {
        let trial = first_trial(&compile(&crate::support::spec(&format!("packet = {packet}, size = 201B"), "")));
        let bytes = FrameBuilder::new(StreamId(0), &trial.streams[0]).frame(0, Stamp::new(TrialTag::default(), 0));
        (Rewriter::new(&trial.streams[0]).unwrap(), bytes)
    };
    let outers = ["eth()".to_owned(), format!("{VXLAN} / eth()"), "eth() / ipv6() / udp() / raw(\"aa\")".to_owned()];
    for (seed, outer) in (0..30).zip(outers.iter().cycle()) {
        let [a, b, c] = [1, 2, 3].map(|n| scramble(seed * 3 + n));
        let ports = [c as u16, (c >> 16) as u16];
        let (ip, addresses, written) = if seed % 2 == 0 {
            let addresses = [a as u32 >> 1, b as u32 >> 1];
            ("ipv4", addresses.map(u128::from), addresses.map(|bits| std::net::Ipv4Addr::from_bits(bits).to_string()))
        } else {
            let addresses = [u128::from(a) << 60 | u128::from(b), u128::from(b) << 60 | u128::from(c)];
            ("ipv6", addresses, addresses.map(|bits| std::net::Ipv6Addr::from_bits(bits).to_string()))
        };
        let endpoints = Some(Endpoints { addresses, ports });
        let rewrite = Rewrite { endpoints, seq_shift: a as u32, ack_shift: b as u32, window: Some(7) };
        let numbers = format!(", seq = {}, ack = {}, window = 7", a as u32, b as u32);
        for (transport, zeros, numbers) in [("tcp", "seq = 0, ack = 0", numbers.as_str()), ("udp", "", "")] {
            let (rewriter, mut bytes) = frame(format!("{outer} / {ip}() / {transport}({zeros})"));
            rewriter.apply(&rewrite, &mut bytes);
            let ([source, destination], [from, to]) = (&written, ports);
            let inner =
                format!("{ip}(src = {source}, dst = {destination}) / {transport}(src = {from}, dst = {to}{numbers})");
            assert_eq!(bytes, frame(format!("{outer} / {inner}")).1, "{outer} / {inner}");
        }
    }
}
