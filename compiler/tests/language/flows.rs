use trafspec_ir::program::{FlowStep, Procedure, Side, Step, Subject, TrafficId};
use trafspec_ir::units::{Exact, FrameRate, Time};

use crate::diagnostics::one_diagnostic_each;
use crate::{BASE, assert_one_error, compile_with, program};

const WEB: &str =
    "flow web { from = a, to = b, packet = eth() / ipv4() / tcp(src = inc(1, count = 60k)), rate = 1kcps }\n";

fn steps(attributes: &str) -> Vec<FlowStep> {
    let mut program = program(&format!("{WEB}flow f like web {{ {attributes} }}"));
    program.traffic.pop().unwrap().flow.unwrap().steps
}

#[test]
fn steps_leave_when_the_manual_says() {
    let pair = "[client(), server()]";
    for (written, millis) in [
        ("[handshake, teardown]", &[0, 1, 2, 3, 4, 5][..]),
        ("handshake, step_delay = 7ms", &[0, 7, 14]),
        ("[client(), wait(10ms), server(), client()]", &[0, 10, 11]),
        ("[client(), wait(10ms), [wait(5ms), server()], wait(0s), client(), wait(1s)]", &[0, 15, 15]),
        ("[wait(3ms), client(), server()]", &[3, 4]),
        (&format!("repeat(2, {pair})"), &[0, 1, 2, 3]),
        (&format!("[client(), repeat(3, {pair}, every = 10ms), client()]"), &[0, 1, 2, 11, 12, 21, 22, 23]),
        (
            &format!("[client(), wait(5ms), repeat(2, {pair}, every = 10ms), wait(2ms), client()]"),
            &[0, 5, 6, 15, 16, 18],
        ),
        (&format!("repeat(2, repeat(2, {pair}, every = 10ms), every = 50ms)"), &[0, 1, 10, 11, 50, 51, 60, 61]),
        (&format!("repeat(2, {pair}, every = 1ms)"), &[0, 1, 1, 2]),
        ("[repeat(2, [client(), wait(10ms)]), server()]", &[0, 10, 20]),
        ("[server(), repeat(2, [wait(3ms), client()], every = 10ms)]", &[0, 3, 13]),
        ("[client(), repeat(3, wait(2ms)), server()]", &[0, 6]),
        ("[client(), repeat(0, [wait(1s), client()]), server()]", &[0, 1]),
    ] {
        let offsets: Vec<_> = steps(&format!("steps = {written}")).iter().map(|step| step.offset).collect();
        assert_eq!(offsets, Vec::from_iter(millis.iter().map(|&count| Time::millis(count))), "{written}");
    }
}

#[test]
fn flags_and_steps_default_by_transport() {
    use Side::{Client, Server};
    let flags = |attributes| steps(attributes).iter().map(|step| (step.side, step.flags)).collect::<Vec<_>>();
    assert_eq!(flags(""), [(Client, 2), (Server, 18), (Client, 16), (Client, 17), (Server, 17), (Client, 16)]);
    assert_eq!(flags("packet = eth() / ipv6() / udp()"), [(Client, 0), (Server, 0)]);
    assert_eq!(flags("packet = eth() / ipv4() / udp() / vxlan() / web.packet"), flags("steps = web.steps"));
    assert_eq!(
        flags("steps = [client(size = 100), server(psh, ack), server([fin, ack]), client(rst)]"),
        [(Client, 16), (Server, 24), (Server, 17), (Client, 4)]
    );
    let sizes = steps("steps = [client(size = 100), server()]").into_iter().map(|step| step.size?.value.constant());
    assert_eq!(sizes.collect::<Vec<_>>(), [Some(100), None]);
}

#[test]
fn flows_stand_wherever_traffic_does_and_results_reach_steps_and_probes() {
    let program = program(&format!(
        "{WEB}flow f for i in 1..2 like web {{ rate = i * 10 / 1s, packet = eth() / ipv4() / tcp(src = inc(1, count = 9k), dst = i) }}
         dut d {{ connections = table(size = 1M, rate = 500kcps, aging = 5s) }}
         expect web.step_delay == 1ms and len(handshake) == 3
         test t {{
           trial x {{ send f, [web] for 1s, watch connections every 100ms }}
           measure r = connection_rate(f, loss = 1%)
           measure c = connection_capacity(web)
           expect x.f[2].step(3).lost == 0 and x.connections.max < c.connections and x.f.cps < r.cps
         }}"
    ));
    let test = &program.tests[0];
    let table = test.dut.connections.unwrap();
    let rate = FrameRate(Exact::whole(500_000));
    assert_eq!((table.size, table.rate, table.aging), (Some(1_000_000), Some(rate), Some(Time::millis(5000))));
    let [_, Step::Measure(rate), Step::Measure(capacity), Step::Expect(criterion)] = &test.steps[..] else { panic!() };
    assert_eq!(rate.procedure, Procedure::ConnectionRate { loss: Exact::ratio(1, 100) });
    assert_eq!((&capacity.procedure, &capacity.traffic[..]), (&Procedure::ConnectionCapacity, &[TrafficId(1)][..]));
    let subjects: Vec<_> = criterion.condition.results().iter().map(|result| result.subject.clone()).collect();
    let (probe, family) = (Subject::Probe("connections".into()), Subject::Traffic(vec![TrafficId(2), TrafficId(3)]));
    assert_eq!(subjects, [Subject::Step(TrafficId(3), 2), probe, Subject::All, family, Subject::All]);
}

#[test]
fn traffic_keeps_the_names_that_became_results_later() {
    program(
        "stream transactions like s {}\ntest t { trial x { send transactions for 1s }\nexpect x.transactions.lost == 0 }",
    );
}

#[test]
fn steps_are_limited_before_they_are_expanded() {
    assert_eq!(steps("steps = repeat(65535, client())").len(), 65_535);
    let chain =
        |link: &str| (0..65).map(|n| format!("let r{} = {}\n", n + 1, link.replace('R', &format!("r{n}")))).collect();
    let chains: [String; 2] = ["repeat(1, R)", "repeat(1, [R, R])"].map(chain);
    for (spec, words) in [
        ("let x = repeat(1G, client())".to_owned(), "at most 65535"),
        ("let x = repeat(60000, repeat(60000, client()))".to_owned(), "3,600,000,000 steps"),
        ("flow f like web { steps = [handshake, repeat(65533, client())] }".to_owned(), "65,536 steps"),
        ("flow f like web { steps = repeat(60000, client(), every = 1h) }".to_owned(), "30 days"),
        ("flow f for i in 1..999 like web { steps = repeat(60000, client()) }".to_owned(), "10M steps"),
        (format!("let r0 = client()\n{}", chains[0]), "64 deep"),
        (format!("let r0 = wait(0s)\n{}", chains[1]), "10M steps"),
    ] {
        assert_one_error(compile_with(&format!("{BASE}{WEB}{spec}"), &[], &[]), words);
    }
}

#[test]
fn each_mistake_in_a_flow_gets_one_diagnostic() {
    let in_flow = [
        "rate = 1000",
        "rate = 10%",
        "size = 100B",
        "steps = []",
        "steps = [syn]",
        "steps = [handshak]",
        "steps = handshake()",
        "steps = client",
        "steps = client(500B)",
        "steps = client(ef)",
        "steps = client(sise = 500B)",
        "steps = client(size = 60B)",
        "steps = [client(), wait(5), server()]",
        "steps = repeat(2, handshake, every = 1ms)",
        "steps = repeat(2, wait(1s), every = 2s)",
        "steps = handshake, packet = eth() / ipv4() / udp()",
        "packet = eth() / ipv4() / icmp()",
        "to = [a, b]",
    ];
    let in_test = [
        "expect web.step(0).lost == 0",
        "expect web.step(7).lost == 0",
        "expect s.step(1).lost == 0",
        "expect s.cps > 0",
        "send a",
        "measure m = throughput(web)",
    ];
    let tables = ["1M", "table(size = 1MB)", "table(rate = 0cps)", "table(aging = 0s)", "table(ageing = 5s)"];
    let specs = (in_flow.map(|line| format!("flow f like web {{ {line} }}\ntest t {{ send f for 1s }}")).into_iter())
        .chain(in_test.map(|line| format!("test t {{\n  send s, web for 1s\n  {line}\n}}")))
        .chain(tables.map(|table| format!("dut d {{ connections = {table} }}")));
    insta::assert_snapshot!(one_diagnostic_each(specs.map(|spec| format!("{WEB}\n{spec}"))));
}
