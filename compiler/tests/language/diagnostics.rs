use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{BASE, assert_one_error, compile_with, render};

#[test]
fn each_mistake_gets_one_diagnostic() {
    let in_stream = [
        "rtae = 5%",
        "rate = 50",
        "rate = 10GBps",
        "rate = 10Mbs",
        "to = c",
        "size = [64B, 128B]",
        "packet = eth / ipv4()",
        "packet = eth() / ip()",
        "packet = eth() / udp(dport = 7)",
        "packet = eth() / vlan(id = 4096)",
        "packet = eth() / ipv4(src = 2001:2::1)",
        "packet = eth() / ipv4(src = 10.0.0.256)",
        "packet = eth() / ipv4(src = 10.0.0.0/24)",
        "packet = eth() / ipv4(src = inc(10.0.0.1))",
        "packet = eth(dst = 02:00:00:00:01)",
    ];
    let in_test = [
        "expect s.lost < 1%",
        "expect s.loss < 1",
        "expect s.loss < 0.1",
        "expect s.latency.max < 200",
        "expect s.latency < 200us",
        "expect s.latency.avg < 200us",
        "expect s.recieved > 0",
        "expect lost == 0",
        "expect s.lost",
        "settle 5",
        "expect s.size > 100B",
    ];
    let whole = [
        "port c {}",
        "port a { speed = 1Gbps }",
        "let x = y + 1\nlet y = x",
        "let f(x) = f(x)\nlet y = f(1)",
        "let late(t) = t + 1s\nlet y = late(64B)",
        "stream u like v {}\nstream v like u {}",
        "stream loss like s {}",
        "port p for i in 1..4 like a {}\nstream t for i in 1..9 like s { from = p[i] }",
        "header h { id = bits(12) }",
        "expect 1 < 2 and line_rate(a.speed, 64B) > 2Mpps",
        "test t {\n  trial x { send s for 1s }\n  trial y { send s for 1s }\n  expect s.lost == 0\n}",
        "strem t { rate = 1% }\ntest u { send t for 1s }",
        "param load = 1%\ntest t { send s for 1s }",
    ];
    let specs = (in_stream.map(|line| format!("stream t like s {{ {line} }}\ntest u {{ send t for 1s }}")).into_iter())
        .chain(in_test.map(|line| format!("test t {{\n  send s for 1s\n  {line}\n}}")))
        .chain(whole.map(str::to_owned));
    insta::assert_snapshot!(one_diagnostic_each(specs));
}

#[test]
fn each_mistake_in_a_benchmark_gets_one_diagnostic() {
    let in_dut = [
        "bufer = 1MiB",
        "buffer = 4096",
        "buffer = 1B",
        "forwarding = 1Gbps",
        "fabric = 0Gbps",
        "queues = [ef]",
        "queues = [queue([ef, cs1]), queue(46)]",
        "queues = [queue(rest), queue(rest)]",
        "queues = [queue([ef, rest])]",
        "queues = [queue(ef, weight = 0)]",
    ];
    let after_measures = [
        "expect t.ppps > 0",
        "expect t.s.latency.max < 1ms",
        "expect t.ss.pps > 0",
        "expect t > 0",
        "expect t.load > 90",
        "expect f.loss == 0",
        "expect f[90].loss == 0",
        "expect f[95%].loss == 0",
        "expect t[90%].pps > 0",
        "expect s.lost == 0",
        "expect worst_latency(t.s) < 1ms",
        "measure m = thruput(s)",
        "measure m = 5",
        "measure m = latency(t)",
        "measure m = latency()",
        "measure m = latency(at = 50%)",
        "measure m = latency(at = f)",
        "measure m = latency(at = m)",
        "measure m = throughput(s, s)",
        "measure m = throughput([s, s])",
        "measure m = throughput(s, trials = 3)",
        "measure m = throughput(s, loss = 1)",
        "measure m = throughput(s, before = [5s])",
        "measure m = connection_rate(s)",
        "measure t = throughput(s)",
        "let m = throughput(s)",
        "trial t { send s for 1s }",
    ];
    let after_send = [
        "do flush\n  send s after 1s for 1s",
        "watch cpu every 1s\n  expect cpu.mean < 1",
        "watch cpu every 1s\n  watch cpu every 2s",
        "do flush every 1us",
        "wait 5",
        "let x = \"ip link\"\n  do x",
        "expect worst_latency(all) < 1ms",
    ];
    let whole = ["dut d {}\ndut e {}", "dut d for i in 1..2 {}", "test u { trial x { send s for 1s, do flush } }"];
    let measures = "test u {\n  measure t = throughput(s)\n  measure f = frame_loss(at = t)";
    let specs = (in_dut.map(|line| format!("dut d {{ {line} }}")).into_iter())
        .chain(after_measures.map(|line| format!("{measures}\n  {line}\n}}")))
        .chain(after_send.map(|line| format!("test u {{\n  send s for 1s\n  {line}\n}}")))
        .chain(whole.map(str::to_owned));
    insta::assert_snapshot!(one_diagnostic_each(specs));
}

pub fn one_diagnostic_each(specs: impl Iterator<Item = String>) -> String {
    let mut report = String::new();
    for spec in specs {
        let diagnostics = compile_with(&format!("{BASE}{spec}\n"), &[], &[]).diagnostics;
        assert_eq!(diagnostics.len(), 1, "{spec}\n{}", render(&diagnostics));
        report += &(render(&diagnostics) + "\n");
    }
    report
}

#[test]
fn one_run_reports_syntax_names_units_and_physics() {
    let spec = "stream t like s { count = 1,5k }
stream u like s { to = nowhere, size = 1s }
stream v like s { rate = 100% }
test w { send s, v for 1s }";
    let diagnostics = compile_with(&format!("{BASE}{spec}"), &[], &[]).diagnostics;
    assert_eq!(diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count(), 4, "{}", render(&diagnostics));
}

#[test]
fn a_problem_of_physics_in_a_family_is_reported_once() {
    let spec = format!("{BASE}stream t for i in 1..9 like s {{ size = i }}\ntest u {{ send t for 1s }}");
    assert_one_error(compile_with(&spec, &[], &[]), "64B");
}

const RICH: &str = "param n = 2
header tag { id = bits(16, default = 1) }
let v4(code = ef) = eth() / vlan(id = inc(1, count = 4, step = 2)) / ipv4(src = random(1.0.0.0, 1.0.0.9), dscp = code)
port p for i in 1..n { speed = 1Gbps, address = [10.0.0.0/24], gateway = 10.0.1.1 + i }
stream m for i in 1..n like s { from = p[i], to = any(a, b), size = mix([90B, 99B], [1, 2]), burst = 2, count = 9 }
stream t like s { packet = reverse(v4()) / udp() / tag(), rate = fill(99%), payload = \"ab\", arrives = v4([1, 2]) }
test u for x in subsets([s]) {
  trial one { send m, t, x after 1ms for 1s
    settle 1s }
  expect one.m[i].at(b).latency.max ~= wire_time(a.speed, t.size) within 2% for i in 1..n
  expect if all.lost > 0 then class(ef).loss < 1% else mod(b.received, 2) == min(0, 1)
}
dut d { ports = 4, fabric = 9Gbps, forwarding = 1Mpps, buffer = 9kB, queues = [queue([ef], 1, 2, limit = 1Mbps)] }
test v {
  dut e like d { latency = 1us }
  finally do undo
  trial two { send s for 1s
    do flap after 1ms every 1s
    watch cpu every 1s }
  wait 1s
  measure x = throughput([s], size = 99B, loss = 1%, before = [flush, m[1]], duration = 1s, resolution = 1%)
  measure f = frame_loss(at = x, step = 5%)
  expect f[90%].s.loss < x.load and two.cpu.max > 1 and worst_latency(two.s) < e.latency
}";

#[rustfmt::skip]
const SPLICES: &[&str] = &[
    "", "(", ")", "[", "]", "{", "}", ",", "\n", "\"", "é", "“", ".", "..", "/", "-", "=", "0", "-1", "1.5", "[]", "all",
    "s", "m", "p", "n", "one", "imix", "none", "true", "1s", "0%", "::", "s.lost", "s.packet", "like", "for", "if", "0bps",
    "170141183460469231731687303715884105727", "18446744073709551615", "0.000000000000000000000000000000000001",
];

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_mutated_spec_gives_a_program_or_an_error(edits in prop::collection::vec(any::<[prop::sample::Index; 2]>(), 0..3)) {
        let text = format!("{BASE}{RICH}");
        let is_word = |c: char| c.is_alphanumeric() || "_%".contains(c);
        let mut tokens: Vec<&str> = (text.split_inclusive(|c| !is_word(c)))
            .flat_map(|piece| <[&str; 2]>::from(piece.split_at(piece.len() - 1)))
            .filter(|token| !token.is_empty())
            .collect();
        for [place, splice] in &edits {
            *place.get_mut(&mut tokens) = SPLICES[splice.index(SPLICES.len())];
        }
        let compiled = compile_with(&tokens.concat(), &[], &[]);
        let shown = render(&compiled.diagnostics);
        prop_assert_eq!(compiled.program.is_none(), compiled.diagnostics.iter().any(|diagnostic| diagnostic.is_error()));
        prop_assert!(compiled.program.is_some() || !edits.is_empty(), "{}", shown);
        prop_assert!(!shown.contains("kw_") && !shown.contains("something else"), "{}", shown);
    }
}
