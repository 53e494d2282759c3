//! A new result cannot take a name from a spec that already uses it.

use trafspec_ir::program::{Metric, Procedure, Subject};
use trafspec_ir::units::Exact;

use crate::{BASE, assert_one_error, compile_with, program};

/// The names that format 1 reserves. Nothing may be added to either list.
const RESERVED: &str = "sent received lost loss duplicates reordered misdirected corrupted altered tx rx latency \
                        jitter outage started completed cps";
const RESULTS_AFTER_A_MEASURE: &str =
    "pps bps load share tagged_latency tagged_jitter frames buffer_frames buffer_time connections";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The first word of every result's name, apart from those that are reserved.
fn free_words() -> Vec<&'static str> {
    let procedures = [
        Procedure::Throughput { loss: Exact::ZERO },
        Procedure::Latency { trials: 1, tagged: Vec::new() },
        Procedure::BackToBack { trials: 1 },
        Procedure::ConnectionRate { loss: Exact::ZERO },
        Procedure::ConnectionCapacity,
    ];
    let metrics = Metric::ALL.iter().map(|&(_, metric)| metric).chain(procedures.iter().flat_map(Procedure::results));
    metrics.filter_map(|metric| metric.name().split('.').next()).filter(|word| !is_in(RESERVED, word)).collect()
}

fn subject_of_the_criterion(spec: &str) -> Subject {
    program(spec).tests[0].criteria().next().unwrap().condition.results()[0].subject.clone()
}

#[test]
fn traffic_cannot_have_a_reserved_name() {
    for name in RESERVED.split(' ') {
        let spec = format!("{BASE}stream {name} like s {{ }}");
        assert_one_error(compile_with(&spec, &[], &[]), "is the name of a result");
    }
}

#[test]
fn traffic_may_have_the_name_of_any_other_result() {
    assert!(free_words().contains(&"tps"));
    for name in free_words() {
        let spec = format!(
            "stream {name} like s {{ }}\ntest t {{ trial u {{ send {name} for 1s }}\nexpect u.{name}.lost == 0 }}"
        );
        assert!(matches!(subject_of_the_criterion(&spec), Subject::Traffic(_)), "{name}");
    }
}

#[test]
fn a_stream_of_a_measure_is_not_hidden_by_a_later_result() {
    for name in free_words().into_iter().filter(|word| !is_in(RESULTS_AFTER_A_MEASURE, word)) {
        let spec =
            format!("stream {name} like s {{ }}\ntest t {{ measure m = latency({name})\nexpect m.{name}.lost == 0 }}");
        assert!(matches!(subject_of_the_criterion(&spec), Subject::Traffic(_)), "{name}");
    }
    let spec = "stream load like s { }\ntest t { measure m = throughput(load)\nexpect m.load > 1% }";
    assert_eq!(subject_of_the_criterion(spec), Subject::All);
}
