//! What the compiler makes of selectors, and which it refuses.

use trafspec_ir::program::Program;

use crate::{BASE, assert_one_error, compile_with, program};

const TRAFFIC: &str = "
    stream r like s { rate = 1000pps, packet = eth() / vlan(id = 7) / ipv4(dst = inc(10.0.0.1, count = 8, step = 256)) / udp() }
    flow f { from = a, to = b, rate = 100cps, packet = eth() / ipv4() / tcp(src = inc(1024, count = 50)) }
";

fn test_of(declarations: &str, criterion: &str) -> String {
    format!("{TRAFFIC}{declarations}\ntest t {{ send r, f for 1s\nexpect {criterion} }}")
}

#[test]
fn selectors_chain_in_any_order() {
    let result = |path: &str| {
        let program = program(&test_of("", &format!("{path}.received > 0")));
        let result = program.tests[0].criteria().next().unwrap().condition.results()[0].clone();
        (result.subject, result.at, result.selectors)
    };
    assert_eq!(
        result("f.step(1).at(b).during(0s, 1s).class(be).where(tcp()).arrived(ipv4()).each(tcp.src)"),
        result("f.each(tcp.src).arrived(ipv4()).where(tcp()).class(be).during(0s, 1s).at(b).step(1)"),
    );
    assert_eq!(result("r.during(0s, 500ms).during(100ms, 9s)"), result("r.during(100ms, 500ms)"));
}

#[test]
fn each_mistake_in_a_selector_gets_one_error() {
    for (criterion, words) in [
        ("r.during(1s, 2s).lost == 0", "is sent from 0s to 1s"),
        ("r.during(100us, 200us).lost == 0", "take no frame that is sent"),
        ("r.during(2s, 1s).lost == 0", "is not after its start"),
        ("r.where(tcp()).lost == 0", "take no frame that is sent"),
        ("r.where(ipv4(dst = 10.0.0.2)).lost == 0", "take no frame that is sent"),
        ("r.where(ipv4(dst = 10.0.5.1)).during(0s, 5ms).lost == 0", "take no frame that is sent"),
        ("r.class(ef).lost == 0", "take no frame that is sent"),
        ("r.each(vlan[1].id).lost == 0", "take no frame that is sent"),
        ("r.each(ipv4.dest).lost == 0", "dst"),
        ("r.each(5).lost == 0", "expected a field"),
        ("r.each().lost == 0", "takes 1 to 8 fields"),
        ("r.each(ipv4.dst, ipv4.dst).lost == 0", "named twice"),
        ("r.each(ipv4.dst).each(udp.src).lost == 0", "already has an `.each`"),
        ("r.each(ipv4.checksum).lost == 0", "is computed"),
        ("f.each(tcp.seq).lost == 0", "chosen anew in each trial"),
        ("r.each(ipv4.dst).lost == r.each(vlan.id).lost", "must name the same fields"),
        ("r.arrived(udp()).lost == 0", "has only results of arrivals"),
        ("r.arrived(udp()).longest_outage < 1s", "has only results of arrivals"),
        ("f.during(0s, 1s).completed > 0", "a conversation has several"),
        ("r.distinct > 1", "needs the fields"),
        ("max(r.each(ipv4.dst).lost) < 1%", "is a count"),
    ] {
        assert_one_error(compile_with(&format!("{BASE}{}", test_of("", criterion)), &[], &[]), words);
    }
}

#[test]
fn more_parts_than_the_limits_are_refused() {
    let stream = |count: u64, more: &str| {
        format!(
            "{BASE}stream many like s {{ packet = eth() / ipv4(dst = inc(10.0.0.0, count = {count})) / udp(), rate = 1Mpps{more} }}"
        )
    };
    let compile = |declarations: String, criterion: &str| {
        compile_with(&format!("{declarations}\ntest t {{ send many for 10s\nexpect {criterion} }}"), &[], &[])
    };
    assert!(compile(stream(1 << 20, ""), "many.each(ipv4.dst).lost == 0").program.is_some());
    assert!(compile(stream(1 << 24, ""), "many.during(0s, 1s).each(ipv4.dst).lost == 0").program.is_some());
    let too_many = "may have 1,048,577 parts, and the limit is 1,048,576";
    assert_one_error(compile(stream((1 << 20) + 1, ""), "many.each(ipv4.dst).lost == 0"), too_many);
    assert_one_error(compile(stream((1 << 20) + 1, ", track = [ipv4.dst]"), "many.lost == 0"), too_many);
    let in_turn = "many.during(i * 1s, 10s).each(ipv4.dst).lost == 0 for i in 0..4";
    assert_one_error(compile(stream(1 << 20, ""), in_turn), "parts in all");
    assert_one_error(compile(stream(20_000, ""), "many.each(ipv4.dst).latency.p99 < 1s"), "percentiles are kept");
    let many_times = "many.during(i * 1ms, 10s).lost == 0 for i in 0..1024";
    assert_one_error(compile(stream(5, ""), many_times), "different chains of selectors");
}

#[test]
fn no_name_of_a_selector_or_a_header_is_reserved() {
    for name in ["track", "during", "each", "ports", "distinct", "first_arrival", "udp"] {
        let spec = format!(
            "stream {name} like s {{ track = [udp.src] }}
             test t {{ trial u {{ send {name} for 1s }}\nexpect u.{name}.each(udp.src).lost == 0 }}"
        );
        assert_eq!(program(&spec).tests[0].criteria().count(), 1, "{name}");
    }
}

#[test]
fn only_a_program_with_parts_needs_format_2_and_it_reads_back() {
    assert_eq!(program(&test_of("", "r.at(b).lost == 0")).format, 1);
    for (declarations, criterion) in [
        ("", "r.ports == 1"),
        ("", "max(r.each(ipv4.dst).lost) == 0"),
        ("stream q like r { track = [vlan.id] }", "r.lost == 0"),
    ] {
        let program = program(&test_of(declarations, criterion));
        assert_eq!(program.format, 2, "{criterion}");
        assert_eq!(Program::from_json(&serde_json::to_string(&program).unwrap()).unwrap(), program);
    }
}
