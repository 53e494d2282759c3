//! Devices, actions, probes and measures.

use trafspec_ir::program::{Preparation, Procedure, Step, Subject, TrafficId};
use trafspec_ir::units::{Exact, Time};

use crate::program;

#[test]
fn a_tests_dut_replaces_the_top_levels_and_the_rest_always_has_a_queue() {
    let program = program(
        "dut d { buffer = 32KiB, queues = [queue([ef, cs6], priority = 2, weight = 3, limit = 1Mbps)] }
         test kept { send s for 1s }
         test adapted { dut e like d { buffer = 2 * d.buffer }\n send s for 1s }
         test replaced { dut e { latency = 1ms }\n send s for 1s }",
    );
    let duts: Vec<_> = program.tests.iter().map(|test| (test.dut.buffer >> 10, test.dut.queues.len())).collect();
    assert_eq!(duts, [(32, 2), (64, 2), (512, 1)]);
    let [first, rest] = &program.tests[0].dut.queues[..] else { panic!() };
    assert_eq!((first.classes.as_deref(), first.priority, first.weight), (Some(&[46, 48][..]), 2, 3));
    assert_eq!((first.limit.unwrap().0, &rest.classes), (Exact::whole(1_000_000), &None));
}

#[test]
fn at_and_results_follow_their_steps_past_criteria() {
    let program = program(
        "stream m for i in 1..2 like s {}
         test u {
           measure first = back_to_back(s)
           expect first.frames > 1
           measure t = throughput(m, size = 128B, background = s, warmup = 1s)
           expect t.m[2].pps > 1pps
           measure f = frame_loss(at = t, step = 5%)
           expect f[load].m[1].latency.p99 < 1ms for load in [90%]
           measure l = latency(at = t, size = 256B, background = [])
         }",
    );
    let test = &program.tests[0];
    let [_, (2, t), (4, f), (6, l)] = test.measures().collect::<Vec<_>>()[..] else { panic!("{:?}", test.steps) };
    assert_eq!((f.at, &f.traffic, &f.size), (Some(2), &t.traffic, &t.size));
    assert_eq!((&f.background[..], f.warmup), (&[TrafficId(0)][..], Time::millis(1000)));
    assert_eq!(f.procedure, Procedure::FrameLoss { step: Exact::ratio(1, 20) });
    assert!(l.size != t.size && l.background.is_empty() && l.warmup == Time::ZERO);
    let results = test.criteria().flat_map(|criterion| criterion.condition.results());
    assert_eq!(
        results.map(|result| (result.step, result.load, result.subject.clone(), &*result.text)).collect::<Vec<_>>(),
        [
            (0, None, Subject::All, "first.frames"),
            (2, None, Subject::Traffic(vec![TrafficId(2)]), "t.m[2].pps"),
            (4, Some(Exact::ratio(9, 10)), Subject::Traffic(vec![TrafficId(1)]), "f[90%].m[1].latency.p99"),
        ]
    );
}

#[test]
fn a_name_is_an_action_unless_it_holds_text_or_traffic() {
    let program = program(
        "param flush = true
         stream learn like s { count = 3 }
         test u for mode in [\"on\", \"off\"] {
           finally do undo
           do mode
           wait 1s
           send s for 1s
           do flap every 100ms
           measure t = throughput(s, before = [if flush then flush else [], learn])
         }",
    );
    let test = &program.tests[1];
    assert_eq!(test.actions().iter().map(|action| &action.name).collect::<Vec<_>>(), ["off", "flap", "flush", "undo"]);
    assert_eq!((&*test.variables[0].name, &*test.variables[0].value), ("mode", "\"off\""));
    let [Step::Do(_), Step::Wait(_), Step::Trial(trial), Step::Measure(t)] = &test.steps[..] else { panic!() };
    assert_eq!((trial.actions[0].after, trial.actions[0].every), (Time::ZERO, Some(Time::millis(100))));
    assert_eq!(t.before[1], Preparation::Send(TrafficId(1)));
}

#[test]
fn probes_and_bounds_belong_to_their_trials() {
    let program = program(
        "param sessions = 5
         test u {
           trial x { send s for 1s\n watch sessions every 1s\n expect sessions.max >= sessions }
           trial y { send s for 1s\n watch sessions every 1s }
           expect y.sessions.last == 0
           expect worst_latency(y.s) < 1ms
         }",
    );
    let results = program.tests[0].criteria().flat_map(|criterion| criterion.condition.results());
    let probe = Subject::Probe("sessions".to_owned());
    assert_eq!(
        results.map(|result| (result.step, result.subject.clone(), result.metric.name())).collect::<Vec<_>>(),
        [(0, probe.clone(), "max"), (2, probe, "last"), (2, Subject::Traffic(vec![TrafficId(0)]), "worst_latency")]
    );
}
