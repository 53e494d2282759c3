//! `mlrsearch`, from a spec to its verdicts. tests/e2e/suites/mlrsearch.rs holds it to the PyPI package.

use trafspec_ir::trial::Trial;
use trafspec_ir::units::Time;
use trafspec_runtime::backend::{Backend, BackendError, Control};
use trafspec_runtime::judge::TestOutcome;
use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};
use trafspec_runtime::results::{Provided, Remark, TrialResults};

use crate::support::*;

/// A port carries 1,000 frames in a second.
fn search(arguments: &str, criteria: &str) -> String {
    let expects: String = criteria.lines().map(|line| format!("expect {line}\n")).collect();
    format!(
        "port a {{ speed = 1Mbps }}\nport b {{ speed = 1Mbps }}
        stream s {{ from = a, to = b, packet = {UDP}, size = 105B, rate = 100% }}
        stream back like s {{ from = b, to = a }}
        test t {{ measure m = mlrsearch({arguments}, rest = 0s)\n{expects} }}"
    )
}

const SHORT: &str = "s, loss = [0%, 5%], duration_sum = 5s, width = 1%";

fn forwards(most: usize) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| frames.truncate(most)
}

fn has_note(outcome: &TestOutcome, words: &str) -> bool {
    outcome.measures[0].notes.iter().any(|note| note.contains(words))
}

#[test]
fn each_goal_gets_its_bounds_and_its_conditional_throughput() {
    let criteria = "m[0%].pps < 601pps and m[0%].upper_pps >= 601pps and m[0%].pps >= 99% * m[0%].upper_pps
        m[0%].conditional_pps == m[0%].pps and m[0%].load ~= 60% within 1% and m[0%].s.pps == m[0%].pps
        m[5%].pps ~= 631pps within 1% and m[5%].conditional_pps ~= 600pps within 0.2%
        m[0%].pps >= 610pps";
    let outcome = through(&search(SHORT, criteria), forwards(600));
    assert_eq!(verdicts(&outcome), [Pass, Pass, Pass, Fail]);
    assert!(!has_note(&outcome, "irregular"));
}

#[test]
fn the_simulator_tries_each_load_once() {
    let text = search("s, duration = 10s", "m[0%].pps ~= 400pps within 0.6%\nm[0.5%].pps > m[0%].pps");
    let outcome = simulate(&format!("dut d {{ forwarding = 400pps, buffer = 256B }}\n{text}"));
    assert_passes(&outcome);
    assert!(outcome.measures[0].log.len() <= 6);
}

#[test]
fn loss_in_fewer_trials_than_exceed_allows_is_forgiven() {
    let noisy = |exceed| {
        let mut trials = 0;
        through(&search(&format!("{SHORT}, exceed = {exceed}, timeout = 3min"), "m[0%].pps >= 590pps"), move |frames| {
            trials += 1;
            frames.truncate(600);
            if trials % 3 == 0 {
                frames.pop();
            }
        })
    };
    assert_eq!([noisy("50%").verdict(), noisy("0%").verdict()], [Pass, Fail]);
}

#[test]
fn one_trial_that_is_not_clean_fails_its_load_for_every_goal() {
    let mut trials = 0;
    let outcome = through(&search(SHORT, "m[5%].pps >= 520pps\nm[5%].pps >= 300pps\nm[5%].pps <= 900pps"), |frames| {
        trials += 1;
        if frames.len() > 500 && trials % 3 == 0 {
            frames.push(frames[0].clone());
        }
    });
    assert_eq!(verdicts(&outcome), [Invalid, Pass, Invalid]);
}

#[test]
fn a_full_port_is_only_a_bound() {
    let criteria = "m[0%].pps >= 1kpps\nm[0%].pps <= 2kpps\nm[5%].conditional_pps >= 2kpps\nm[0%].upper_pps > 0pps";
    let outcome = through(&search(SHORT, criteria), |_| {});
    assert_eq!(verdicts(&outcome), [Pass, Invalid, Invalid, Invalid]);
    assert!(has_note(&outcome, "irregular"));
}

#[test]
fn a_device_that_forwards_nothing_or_always_loses_fails() {
    let criteria = "m[0%].pps >= 200pps\nm[0%].pps < 200pps\nm[5%].conditional_pps >= 200pps";
    assert_eq!(verdicts(&through(&search(SHORT, criteria), Vec::clear)), [Fail; 3]);
    assert_eq!(verdicts(&through(&search(SHORT, criteria), |frames| drop(frames.pop()))), [Fail, Pass, Pass]);
}

#[test]
fn a_dead_device_fails_however_many_streams_share_the_smallest_trial() {
    let text = search("many, duration_sum = 1s, width = 10%", "m[0%].pps >= 1pps");
    assert_eq!(verdicts(&through(&format!("stream many for i in 1..200 like s {{}}\n{text}"), Vec::clear)), [Fail]);
}

#[test]
fn a_stream_cannot_hide_behind_the_others() {
    let arguments = "[s, back], loss = 60%, duration_sum = 1s";
    let one_way = |frames: &mut Vec<Frame>| frames.retain(|frame| frame.port.0 == 1);
    assert_eq!(verdicts(&through(&search(arguments, "m[60%].pps >= 1kpps"), one_way)), [Fail]);
}

#[test]
fn a_search_that_times_out_or_is_wide_decides_only_what_its_bounds_can() {
    let criteria = "m[0%].pps >= 500pps\nm[0%].upper_pps >= 500pps";
    let outcome = through(&search(&format!("{SHORT}, timeout = 5s"), criteria), forwards(600));
    assert_eq!(verdicts(&outcome), [Invalid, Invalid]);
    assert!(has_note(&outcome, "timed out"));

    let criteria = "m[0%].pps >= 500pps\nm[0%].pps >= 590pps\nm[0%].upper_pps >= 620pps\nm[0%].pps >= 700pps";
    let outcome = through(&search("s, duration_sum = 1s, width = 20%", criteria), forwards(600));
    assert_eq!(verdicts(&outcome), [Pass, Invalid, Invalid, Fail]);
}

#[test]
fn short_trials_find_the_place_and_only_full_ones_pass_it() {
    let arguments = "s, loss = 0%, duration = 4s, duration_sum = 4s, exceed = 0%, initial_duration = 1s, width = 1%";
    // It forwards 600 frames a second, and has a buffer for 100 more.
    let outcome = through(&search(arguments, "m[0%].pps ~= 625pps within 1.1%"), |frames| {
        let seconds = frames.last().unwrap().arrival.div_ceil(1_000_000_000) as usize;
        frames.truncate(600 * seconds + 100);
    });
    assert_passes(&outcome);
    assert_eq!(outcome.measures[0].log[0].sent, 1000);
}

/// A tester that asks its function what to remark of each trial.
struct Flawed<B, F>(B, F);

impl<B: Backend, F: FnMut(&Trial) -> Option<Remark>> Backend for Flawed<B, F> {
    fn name(&self) -> String {
        self.0.name()
    }

    fn ports(&self) -> &[trafspec_ir::program::Port] {
        self.0.ports()
    }

    fn provides(&self, trial: &Trial) -> Provided {
        self.0.provides(trial)
    }

    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        let mut results = self.0.run(trial, control)?;
        results.tester.remarks.extend((self.1)(trial));
        Ok(results)
    }
}

#[test]
fn the_testers_limit_is_never_taken_for_the_devices() {
    let program = compile(&search(SHORT, "m[0%].pps >= 300pps\nm[5%].pps >= 300pps"));
    let run = |device: &mut dyn FnMut(&mut Vec<Frame>)| {
        let fault = |trial: &Trial| (trial.frames() > 700).then_some(Remark::SimulationInterrupted);
        let mut tester = Flawed(FakeDevice::new(&program, device), fault);
        verdicts(&run_on(&program, &mut tester))
    };
    assert_eq!(run(&mut |_| {}), [Invalid, Invalid]);
    assert_eq!(run(&mut forwards(400)), [Pass, Pass]);
    // The strict goal meets the device's limit, and the other only the tester's.
    assert_eq!(run(&mut |frames| frames.truncate(200.max(frames.len() - 1))), [Fail, Invalid]);
}

#[test]
fn repeating_the_lossy_trials_of_a_late_tester_does_not_pass_a_device_that_mostly_loses() {
    let program = compile(&search("s, loss = 0%, duration_sum = 5s, width = 20%", "m[0%].pps >= 100pps"));
    let mut trials = 0;
    let device = |frames: &mut Vec<Frame>| {
        trials += 1;
        frames.truncate(frames.len() - usize::from(trials % 3 != 0));
    };
    let late = |_: &Trial| Some(Remark::Late { by: Time::millis(50) });
    assert_eq!(run_on(&program, &mut Flawed(FakeDevice::new(&program, device), late)).verdict(), Invalid);
    assert_eq!(run_on(&program, &mut Flawed(FakeDevice::new(&program, |_: &mut _| {}), late)).verdict(), Pass);
}

#[test]
fn arguments_out_of_range_are_refused() {
    for (arguments, criterion, error) in [
        ("s, loss = []", "", "from 1 to 16"),
        ("s, loss = [1%, 1%]", "", "only once"),
        ("s, loss = 100%", "", "less than 100%"),
        ("s, exceed = 100%", "", "`exceed` must"),
        ("s, width = 0%", "", "`width` must"),
        ("s, duration = 0s", "", "`duration_sum` must"),
        ("s, initial_duration = 2s", "", "`initial_duration` must"),
        ("s, timeout = 20s", "", "`timeout` must"),
        ("s", "m[1%].pps > 0pps", "does not search for a loss of 1%"),
        ("s", "m.pps > 0pps", "say for which loss"),
    ] {
        let compiled = try_compile(&search(arguments, criterion));
        assert!(format!("{:?}", compiled.diagnostics).contains(error), "{arguments}: {:?}", compiled.diagnostics);
        assert!(compiled.program.is_none());
    }
    assert_eq!(compile(&search("s", "")).least_format(), 2);
}
