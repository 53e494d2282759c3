//! Predictions and warnings, held against the simulator.

use proptest::prelude::*;
use proptest::sample::select;
use trafspec_ir::predict::{Forecast, LatencyBounds};
use trafspec_ir::program::{Dut, Metric, Queue, Statistic, Subject};
use trafspec_ir::units::{Exact, Time};
use trafspec_runtime::backends::simulator::Simulator;
use trafspec_runtime::judge::TestOutcome;
use trafspec_runtime::plan::Plan;

use crate::simulator::contest;
use crate::support::*;

/// The published analysis of a 24-port switch, with `more` in its test.
fn switch(more: &str) -> String {
    format!(
        "port p for i in 1..26 {{ speed = 100Mbps }}
        dut switch {{ ports = 24, fabric = 48Gbps, queues = [queue([cs6], priority = 1), queue(rest)] }}
        stream control {{ from = p[24], to = p[25], packet = eth() / ipv4(dscp = cs6) / udp(), size = 1000B, rate = 10pps }}
        stream rival for i in 1..23 like control {{ from = p[i] }}
        test t {{ send rival, control for 1s\n expect control.latency.max <= worst_latency(control)\n {more} }}"
    )
}

#[test]
fn the_published_bound_grows_by_one_low_priority_frame_from_any_port() {
    let exact = "25 * 81.6us + 2 * (47 * 1518B + 1000B) / 48Gbps";
    assert_passes(&simulate(&switch(&format!(
        "expect worst_latency(control) == {exact}\n expect worst_latency(control) ~= 2064.1us within 0.1us"
    ))));
    for (port, rate) in [(1, "50%"), (24, "99%"), (26, "100%")] {
        assert_passes(&simulate(&switch(&format!(
            "stream low like control {{ from = p[{port}], packet = {UDP}, size = 1518B, rate = {rate} }}
            send low for 1s\n expect worst_latency(control) == {exact} + 123.04us"
        ))));
    }
}

#[test]
fn the_plan_shows_terms_queues_and_measures() {
    let program = compile(&switch("measure m = throughput(control, duration = 1s, settle = 1s)"));
    let plan = Plan::new(&program, &program.ports).unwrap();
    let (text, test) = (plan.to_string(), &plan.to_json()["tests"][0]);
    for part in ["(control) = 2064.115us", "1876.800us  a burst", "p[25] queue cs6", "11 trials of 1s, about 22s"] {
        assert!(text.contains(part), "{part}\n{text}");
    }
    let prediction = &test["trials"][0]["prediction"];
    assert_eq!(prediction["worst_latency"]["control"]["terms"]["rivals"].as_f64(), Some(1_876_800.0));
    assert_eq!(prediction["queues"][0]["loss"].as_f64(), Some(0.0));
    assert_eq!(test["measures"]["m"]["traffic"]["control"]["most"]["bps"].as_f64(), Some(1e8));
}

fn diagnostics(dut: &str, test: &str) -> String {
    let found = try_compile(&contest(dut, test)).diagnostics;
    let relevant = found.iter().filter(|found| found.is_error() || found.to_string().contains("no device"));
    relevant.map(|diagnostic| format!("{diagnostic:?}")).collect()
}

#[test]
fn under_overload_the_buffer_sets_the_bound_unless_the_queue_can_starve() {
    let tight = "send x, y for 10ms; expect x.latency.max <= worst_latency(x); expect worst_latency(x) == 102us";
    assert_passes(&simulate(&contest("buffer = 10500B", tight)));
    let test = "send x, y for 10ms; expect y.latency.max <= worst_latency(y)";
    let starved = "queues = [queue([ef], priority = 1)]";
    assert!(try_compile(&contest(starved, test)).program.is_none());
    assert!(diagnostics(starved, test).contains("can fill port `c`"));
    assert_passes(&simulate(&contest("queues = [queue([ef], priority = 1, limit = 10Mbps)]", test)));
}

/// With one size and one stage overloaded the bound is tight, so a term that is one frame short shows.
#[test]
fn a_full_buffer_before_any_overloaded_stage_is_within_the_bound() {
    let stages = ["forwarding = 50kpps", "fabric = 100Mbps", "forwarding = 50kpps, fabric = 180Mbps", "latency = 1us"];
    for stage in stages {
        for buffer in ["105B", "209B", "210B", "2KiB"] {
            for sent in ["x", "x, y"] {
                let test = format!("send {sent} for 2ms; expect x.latency.max <= worst_latency(x)");
                assert_passes(&simulate(&contest(&format!("{stage}, buffer = {buffer}"), &test)));
            }
        }
    }
    // Ten frames fit, and each waits for ten turns of 20us: 1us in, 200us, and at most 2us out.
    let tight = "send x for 2ms; expect x.latency.max > 200us; expect worst_latency(x) < 210us";
    assert_passes(&simulate(&contest("forwarding = 50kpps, buffer = 1050B", tight)));
}

#[test]
fn only_criteria_that_no_device_can_meet_get_a_warning() {
    for (test, arithmetic) in [
        ("send x, y for 1s; expect all.lost == 0", Some("loses 750,000 frames")),
        ("send x, y for 1s; expect x.lost == 0 and c.loss < 10%", Some("offered 2Gbps")),
        ("send x, y for 1s; expect all.loss <= 50%; expect x.lost == 0", None),
        ("send x, y for 100ms; expect all.lost == 0", None),
        ("send x for 1s; send y after 1s for 1s; expect all.lost == 0", None),
        ("send x, y for 1s; expect all.lost == 0 or x.lost == 0", None),
        ("send x, y for 1s; expect 900ns > x.latency.p99", Some("(105B + 20B) * 8 / 1Gbps = 1us")),
        ("send x, y for 1s; expect x.latency.max < 1.5us", None),
        (
            "stream z like x { rate = 50% }; send z for 1s; expect z.rx.pps ~= 1Mpps within 1%",
            Some("500,000pps is sent"),
        ),
        ("send x, y for 1s; expect all.rx.bps >= 1.5Gbps", Some("carries at most 1Gbps")),
        ("send x, y for 1s; expect x.rx.bps >= 1Gbps", None),
    ] {
        let found = diagnostics("", test);
        assert!(arithmetic.map_or(found.is_empty(), |text| found.contains(text)), "{test}\n{found}");
    }
}

#[test]
fn an_edited_dut_is_refused() {
    let edits: [fn(&mut Dut); 8] = [
        |dut| dut.queues.clear(),
        |dut| dut.queues.push(Queue::default()),
        |dut| dut.queues[0].weight = 0,
        |dut| dut.queues[0].classes = Some(vec![64]),
        |dut| dut.queues[0].limit = Some(Default::default()),
        |dut| dut.forwarding = Some(Default::default()),
        |dut| dut.fabric = Some(Default::default()),
        |dut| dut.latency = Time(-Exact::ONE),
    ];
    for edit in edits {
        let mut program = compile(&switch(""));
        edit(&mut program.tests[0].dut);
        assert!(program.problems().iter().any(|problem| problem.is_error()), "{:?}", program.tests[0].dut);
    }
}

fn reading(outcome: &TestOutcome, subject: &Subject, metric: Metric) -> Option<Exact> {
    outcome.trials[0].results.summary(subject, None).get(metric).value().map(|quantity| quantity.value)
}

#[test]
fn predicted_loss_is_what_the_simulator_loses() {
    let both = "send x, y for 100ms";
    for (dut, test) in [
        ("queues = [queue([ef], weight = 3)]", both),
        ("queues = [queue([ef], priority = 1)]", both),
        ("queues = [queue([ef], priority = 1, limit = 300Mbps)]", both),
        ("queues = [queue([ef], weight = 9)]", "stream z like x { rate = 40% }; send z, y for 100ms"),
        ("queues = [queue([ef])], forwarding = 400kpps", "stream z like y { size = 500B }; send x, z for 100ms"),
        ("queues = [queue([ef])], fabric = 1Gbps", both),
        ("queues = [queue([ef])]", "send x for 100ms; send y after 50ms for 100ms"),
        (
            "queues = [queue([ef], priority = 1, limit = 100Mbps)]",
            "stream z like x { packet = marked(mix([ef, be], [1, 2])) }; send z, y for 100ms",
        ),
    ] {
        let program = compile(&contest(&format!("buffer = 16KiB, {dut}"), test));
        let outcome = run_on(&program, &mut Simulator::new(&program.ports));
        let forecast = Forecast::new(&program.tests[0].dut, &first_trial(&program));
        assert_eq!(forecast.queues.len(), 2);
        for (queue, dscp) in forecast.queues.iter().zip([46, 0]) {
            let loss = reading(&outcome, &Subject::Class(dscp), Metric::Loss).unwrap();
            assert!((loss - queue.loss).abs() < Exact::ratio(1, 100), "{dut}: {} for {queue:?}", loss.to_f64());
        }
    }
}

fn any_dut() -> impl Strategy<Value = String> {
    let queue = || {
        (0..3, 1..5, select(&["", "", "", ", limit = 5Mbps", ", limit = 40Mbps"][..]))
            .prop_map(|(priority, weight, limit)| format!("priority = {priority}, weight = {weight}{limit}"))
    };
    let stages = (
        select(&["", "", "fabric = 10Gbps,", "fabric = 400Mbps,", "fabric = 90Mbps,"][..]),
        select(&["", "", "", "forwarding = 300kpps,", "forwarding = 20kpps,", "forwarding = 2kpps,"][..]),
    );
    (stages, 0..3, select(&[1600, 8000, 100_000][..]), [queue(), queue(), queue()]).prop_map(
        |((fabric, forwarding), latency, buffer, [a, b, c])| {
            format!(
                "dut d {{ {fabric} {forwarding} latency = {latency}us, buffer = {buffer}B
                queues = [queue([ef], {a}), queue([af11], {b}), queue(rest, {c})] }}\n"
            )
        },
    )
}

/// A stream's attributes, and the rest of its `send`. Three of them fit on one port.
fn any_stream() -> impl Strategy<Value = (String, String)> {
    let sizes = ["64B", "1518B", "500B", "imix", "random(64B, 1518B)", "cycle([64B, 1518B], every = 5)"];
    let classes = ["ef", "ef", "af11", "af11", "be", "be", "cycle([ef, be])", "random(9, 11)"];
    let ports = ["q[1]", "q[1]", "q[1]", "q[2]", "[q[1], q[2]]", "any([q[1], q[2]])"];
    let rates = ["1%", "5%", "12%", "33%", "33%", "300pps", "2600pps", "l2(20Mbps)"];
    let [sizes, classes, ports, rates] = [&sizes[..], &classes, &ports, &rates].map(|all| select(all.to_vec()));
    (sizes, classes, ports, rates, select(&[1, 1, 1, 2, 9][..]), select(&[0, 0, 0, 7, 130, 30_000][..])).prop_map(
        |(size, dscp, to, rate, burst, after)| {
            let packet = format!("eth() / ipv4(dscp = {dscp}) / udp()");
            (
                format!("to = {to}, packet = {packet}, size = {size}, rate = {rate}, burst = {burst}"),
                format!("{after}us"),
            )
        },
    )
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn no_simulated_frame_is_later_than_its_bound(
        dut in any_dut(),
        speed in select(&[20, 100, 100, 1000][..]),
        per_port in 1..4usize,
        streams in prop::collection::vec(any_stream(), 1..8),
    ) {
        let mut text = format!("{dut}port p for i in 0..6 {{ speed = 100Mbps }}\nport q for i in 1..2 {{ speed = {speed}Mbps }}\ntest t {{\n");
        for (at, (attributes, after)) in streams.iter().enumerate() {
            text += &format!("stream s{at} {{ from = p[{}], {attributes} }}\nsend s{at} after {after} for 30ms\n", at / per_port);
        }
        let program = compile(&format!("{text}}}"));
        let (trial, outcome) = (first_trial(&program), run_on(&program, &mut Simulator::new(&program.ports)));
        let bounds = LatencyBounds::new(&program.tests[0].dut, &trial);
        for (id, stream) in trial.numbered() {
            let worst = reading(&outcome, &Subject::Traffic(vec![stream.traffic]), Metric::Latency(Statistic::Max));
            match bounds.of_stream(id) {
                Ok(bound) => prop_assert!(worst <= Some(bound.total().0), "{text}\n{}: {worst:?} {bound:#?}", stream.name),
                Err(why) => {
                    let queues = &program.tests[0].dut.queues;
                    prop_assert!(queues.iter().any(|queue| queue.priority != queues[0].priority), "{text}\n{why}");
                }
            }
        }
    }
}
