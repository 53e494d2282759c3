//! `search NAME in LIST { … }`.

use trafspec_ir::program::Program;
use trafspec_runtime::judge::{SearchEnd, TestOutcome, Verdict};
use trafspec_runtime::results::Remark;

use crate::support::{
    FakeDevice, PORTS, UDP, assert_passes, compile, run_on, simulate, through, try_compile, verdicts,
};

fn spec(test: &str) -> String {
    format!("{PORTS}stream s {{ from = a, to = b, packet = {UDP}, rate = 1000pps, count = 10 }}\ntest t {{\n{test}\n}}")
}

/// Searches for the most frames that get through a device that delivers only the first `most` of a trial.
fn most_frames(list: &str, most: usize, criteria: &[&str]) -> TestOutcome {
    let expects: String = criteria.iter().map(|criterion| format!("expect {criterion}\n")).collect();
    let block = "stream s like s { count = n }\nsend s\nexpect s.lost == 0";
    through(&spec(&format!("search n in {list} {{\n{block}\n}}\n{expects}")), |frames| frames.truncate(most))
}

#[test]
fn the_last_value_that_holds_is_found_in_as_few_rounds_as_bisection_needs() {
    for most in 1..15 {
        let outcome = most_frames("1..15", most, &[&format!("n == {most}")]);
        assert_passes(&outcome);
        assert_eq!(outcome.searches[0].rounds.len(), 4);
        assert!(outcome.trials.is_empty());
    }
    assert_eq!(most_frames("1..15", 7, &["n >= 8"]).verdict(), Verdict::Fail);
    assert_eq!(most_frames("1..15", 7, &[]).verdict(), Verdict::Measured);
}

#[test]
fn the_longest_list_takes_13_rounds_at_most() {
    let outcome = most_frames("1..4096", 100, &["n == 100"]);
    assert_passes(&outcome);
    assert!(outcome.searches[0].rounds.len() <= 13);
}

#[test]
fn criteria_fail_if_no_value_held_and_are_bounded_if_all_did() {
    use Verdict::{Fail, Invalid, Pass};
    assert_eq!(verdicts(&most_frames("5..9", 4, &["n >= 0", "n < 100", "not n > 3"])), [Fail; 3]);
    let criteria = ["n >= 9", "n < 5", "n >= 10", "n <= 9", "n == 9"];
    assert_eq!(verdicts(&most_frames("5..9", 50, &criteria)), [Pass, Fail, Invalid, Invalid, Invalid]);

    // In a list that falls, a harder value is a lower one.
    let falling = "search limit in [9ms, 5ms, 1ms] { send s, expect s.latency.max < limit }
        expect limit <= 1ms\nexpect limit >= 1ms\nexpect limit > 2ms";
    assert_eq!(verdicts(&through(&spec(falling), |_| {})), [Pass, Invalid, Fail]);
}

#[test]
fn an_invalid_round_is_repeated_and_then_voids_the_search() {
    let program = compile(&spec("search n in 1..3 { send s, expect s.lost == 0 }\nexpect n >= 1"));
    let mut device = FakeDevice::new(&program, |_: &mut Vec<_>| {});
    device.tester.add(Remark::SimulationInterrupted);
    let outcome = run_on(&program, &mut device);
    assert_eq!(verdicts(&outcome), [Verdict::Invalid]);
    assert_eq!(Vec::from_iter(outcome.searches[0].rounds.iter().map(|round| round.position)), [1; 4]);

    // With no criterion on its name, the search still keeps its test from passing.
    let undecidable = "search n in 1..3 { stream x like s { to = none }, send x, expect x.loss == 0 }\nexpect true";
    let outcome = simulate(&spec(undecidable));
    assert!(matches!(outcome.searches[0].end, SearchEnd::Invalid(_)));
    assert_eq!(outcome.verdict(), Verdict::Invalid);
}

#[test]
fn a_block_reads_the_steps_above_it_and_may_hold_a_device_and_another_search() {
    let test = "
        let slowest = 50us
        trial idle {
          send s
          expect s.lost == 0
        }
        measure t = throughput(s, duration = 1ms)
        search delay in [10us * i for i in 1..9] {
          dut slow { latency = delay }
          measure l = latency(at = t, duration = 1ms, trials = 1)
          search share in [1, 2, 3] {
            trial own { send s }
            expect own.s.latency.max - idle.s.during(0s, 5ms).latency.max <= slowest / share
          }
          expect l.latency.min > 0s and share >= 1
        }
        trial later { send s }
        expect delay == 50us and later.s.latency.max == idle.s.latency.max";
    let program = compile(&spec(test));
    assert_passes(&simulate(&spec(test)));

    let stored = Program::from_json(&serde_json::to_string(&program).unwrap()).unwrap();
    assert_eq!(stored.format, 2);
    assert!(stored == program && stored.problems().iter().all(|problem| !problem.is_error()));
}

#[test]
fn a_rate_reads_a_measure_from_within_a_block_and_a_search_from_below_it() {
    let test = "
        dut slow { forwarding = 10kpps, buffer = 640B }
        stream s { from = a, to = b, packet = eth() / ipv4() / udp(), rate = 1% }
        measure t = throughput(s, duration = 5ms, resolution = 0.01%)
        search share in [25%, 50%, 200%, 400%] {
          send s at share * t.pps for 20ms
          expect s.lost == 0
        }
        trial again { send s at share * 20kpps for 10ms }
        expect share == 50% and again.s.sent == 100";
    assert_passes(&simulate(&spec(test)));
}

#[test]
fn a_round_gets_its_links_back_and_flushes_its_own_device() {
    let test = "
        search cut in [9.5ms, 7.5ms, 5.5ms, 3.5ms, 1.5ms] {
          dut switch { addresses = mac_table(), flush = \"clear\" }
          do clear
          send s
          link b down after cut
          expect s.lost <= 6
        }
        search again in [9.5ms, 7.5ms, 5.5ms, 3.5ms, 1.5ms] {
          send s
          link b down after again
          expect s.lost <= 6
        }
        expect cut == 3.5ms and again == 3.5ms";
    assert_passes(&simulate(&spec(test)));
}

#[test]
fn mistakes_in_a_search_are_refused() {
    let block = "{ send s, expect s.lost == 0 }";
    for (test, words) in [
        ("search n in 1..3 { send s }".to_owned(), "has no criterion"),
        (format!("search n in [] {block}"), "nothing to search"),
        (format!("search n in 1..4097 {block}"), "up to 4,096 values"),
        (format!("search n in [1, 2, 1] {block}"), "has 1 twice"),
        (format!("search n in 3 {block}"), "a list"),
        (format!("search n in [1, 2s] {block}\nexpect n > 0"), "cannot be compared"),
        (format!("search n in 1..3 {block}\nexpect n > 1s"), "time"),
        (format!("search n in 1..3 {block}\nexpect s.lost == 0"), "cannot be read outside"),
        (format!("trial x {{ send s\nsearch n in 1..3 {block} }}"), "between trials"),
        (format!("search n {block}"), "search name in list"),
        ("search n in 1..3 { send s, expect x.s.lost == 0 }\ntrial x { send s }".to_owned(), "has not run yet"),
        ("let m = n\nsearch n in 1..3 { send s, expect s.lost < m }".to_owned(), "has not run yet"),
        (
            "search n in [1, 0] { stream s like s { count = n }, send s, expect s.lost == 0 }".to_owned(),
            "when this is 0",
        ),
        ("search n in [9%, 101%] { stream s like s { rate = n }, send s, expect s.lost == 0 }".to_owned(), "at 101%"),
    ] {
        let compiled = try_compile(&spec(&test));
        let said = format!("{:?}", compiled.diagnostics);
        assert!(compiled.program.is_none() && said.contains(words), "{test}\n{said}");
    }
}

#[test]
fn search_is_no_reserved_word() {
    assert_passes(&simulate(&spec("stream search like s {}\nsend s, search\nexpect search.lost == 0")));
}
