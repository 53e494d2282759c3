//! `mlrsearch` against the vectors of RFC 9971, and against the PyPI package MLRsearch.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};
use trafspec_ir::program::{SearchGoals, scramble};
use trafspec_ir::units::{Exact, Time};
use trafspec_runtime::procedures::mlrsearch::LoadClass::{LowerBound, Undecided, UpperBound};
use trafspec_runtime::procedures::mlrsearch::{Goal, GoalSearch, LoadClass, LoadGrid, LoadTrials, TrialLoss};

use crate::support::Scratch;
use crate::targets::checker;

/// tests/checkers/mlrsearch_package.py, which ends when its input does.
struct Package {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Package {
    fn start() -> Option<Self> {
        let mut child = checker("mlrsearch_package.py")?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Some(Self { child, answers })
    }

    fn ask(&mut self, question: Value) -> Value {
        self.child.stdin.as_ref().unwrap().write_all(format!("{question}\n").as_bytes()).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the package's answer")
    }

    /// Holds our judgement of a load to the package's, and returns it.
    #[track_caller]
    fn agrees(&mut self, goal: Goal, trials: &[TrialLoss]) -> LoadTrials {
        let mut ours = LoadTrials::new(goal);
        trials.iter().for_each(|&trial| ours.add(trial));
        let question = json!({
            "goal": {
                "trial_duration": goal.duration.0.to_f64(),
                "duration_sum": goal.duration_sum.0.to_f64(),
                "loss_ratio": goal.loss.to_f64(),
                "exceed_ratio": goal.exceed.to_f64(),
            },
            "trials": Vec::from_iter(trials.iter().map(|trial| [trial.duration.0.to_f64(), trial.loss.to_f64()])),
        });
        let theirs = self.ask(question.clone());
        let class = match ours.class() {
            LowerBound => "lower",
            UpperBound => "upper",
            Undecided => "undecided",
        };
        assert_eq!(
            theirs,
            json!({ "class": class, "conditional_loss": ours.conditional_loss().to_f64() }),
            "{question}"
        );
        ours
    }
}

impl Drop for Package {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

fn per_mille(count: u64) -> Exact {
    Exact::ratio(count.into(), 1000)
}

fn goal(seconds: u64, sum: u64, loss: u64, exceed: u64) -> Goal {
    Goal {
        duration: Time(seconds.into()),
        duration_sum: Time(sum.into()),
        loss: per_mille(loss),
        exceed: per_mille(exceed),
    }
}

fn trial(seconds: u64, loss: Exact) -> TrialLoss {
    TrialLoss { duration: Time(seconds.into()), loss, is_clean: true }
}

/// Seeded draws.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 += 1;
        scramble(self.0) % limit
    }

    fn pick(&mut self, choices: &[u64]) -> u64 {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// From 0 to 1.
    fn uniform(&mut self) -> f64 {
        self.below(1 << 32) as f64 / f64::from(u32::MAX)
    }

    /// Close to normal, with a deviation of 1.
    fn normal(&mut self) -> f64 {
        (0..12).map(|_| self.uniform()).sum::<f64>() - 6.0
    }
}

#[test]
fn loads_are_classified_as_in_the_vectors() {
    let Some(mut package) = Package::start() else { return };
    let goals = [goal(60, 60, 0, 0), goal(60, 120, 0, 500), goal(1, 120, 5, 500), goal(60, 60, 5, 200)];
    // Appendix C of the RFC. It prints a lower bound in the last column of the last two rows, against its own rule.
    let rows: [(usize, u64, u64, [LoadClass; 4]); 6] = [
        (59, 1, 0, [Undecided, Undecided, Undecided, Undecided]),
        (1, 1, 10, [UpperBound, Undecided, Undecided, Undecided]),
        (59, 1, 10, [UpperBound, Undecided, Undecided, UpperBound]),
        (1, 1, 0, [UpperBound, Undecided, LowerBound, UpperBound]),
        (1, 60, 1, [UpperBound, Undecided, LowerBound, UpperBound]),
        (1, 60, 0, [UpperBound, LowerBound, LowerBound, UpperBound]),
    ];
    let mut trials = Vec::new();
    for (count, seconds, loss, classes) in rows {
        trials.extend(vec![trial(seconds, per_mille(loss)); count]);
        assert_eq!(goals.map(|goal| package.agrees(goal, &trials).class()), classes, "after {} trials", trials.len());
    }
    let conditional = goals.map(|goal| package.agrees(goal, &trials).conditional_loss());
    assert_eq!(conditional[1..], [0, 0, 1].map(per_mille));

    for (clean, lossy, class) in [(10, 0, Undecided), (11, 0, LowerBound), (0, 11, UpperBound), (10, 10, Undecided)] {
        let trials = [vec![trial(1, Exact::ZERO); clean], vec![trial(1, per_mille(1)); lossy]].concat();
        assert_eq!(package.agrees(goal(1, 21, 0, 500), &trials).class(), class);
    }
}

#[test]
fn a_thousand_random_histories_are_classified_as_the_package_does() {
    let Some(mut package) = Package::start() else { return };
    let mut dice = Dice(9971);
    let mut classes = Vec::new();
    for _ in 0..1000 {
        // The package counts in floating point, which holds these exceed ratios exactly.
        let exceed = dice.pick(&[0, 125, 250, 500, 500, 750]);
        let goal = goal(dice.pick(&[1, 2, 10]), dice.pick(&[1, 10, 21, 60]), dice.pick(&[0, 1, 5]), exceed);
        let lossy_share = dice.uniform().powi(2);
        let mut trials = Vec::new();
        for _ in 0..dice.below(40) {
            let loss = if dice.uniform() < lossy_share { dice.pick(&[1, 5, 6, 100, 1000]) } else { 0 };
            trials.push(trial(dice.pick(&[1, 1, 2, 10]), per_mille(loss)));
        }
        classes.push(package.agrees(goal, &trials).class());
    }
    for class in [LowerBound, UpperBound, Undecided] {
        let count = classes.iter().filter(|found| **found == class).count();
        println!("{class:?}: {count}");
        assert!(count > 100);
    }
}

const LINE_RATE: f64 = 14_880_952.0;

/// A device's loss in one trial, from the ratio of the load to its usual capacity.
type Device = fn(f64, &mut Dice) -> f64;

fn overflow(load: f64, capacity: f64) -> f64 {
    (1.0 - capacity / load).max(0.0)
}

const DEVICES: [(&str, Device); 6] = [
    ("a sharp limit", |load, _| overflow(load, 1.0)),
    ("a capacity that varies by 0.3%", |load, dice| overflow(load, 1.0 + 0.003 * dice.normal())),
    ("a stall of up to 2% in 15% of trials", |load, dice| {
        overflow(load, 1.0) + if dice.uniform() < 0.15 { 0.02 * dice.uniform() } else { 0.0 }
    }),
    ("0.01% lost in 20% of trials", |load, dice| overflow(load, 1.0) + if dice.uniform() < 0.2 { 1e-4 } else { 0.0 }),
    ("a little lost from 80% of the capacity on", |load, dice| {
        overflow(load, 1.0 + 0.001 * dice.normal()) + if load > 0.8 { 1e-5 } else { 0.0 }
    }),
    ("less forwarded under overload", |load, dice| overflow(load.powf(1.5), 1.0 + 0.001 * dice.normal())),
];

/// The lower bounds of NDR and PDR, and the seconds of trials that they took.
fn our_search(grid: LoadGrid, mut loss_at: impl FnMut(f64) -> f64) -> (Vec<f64>, f64) {
    let mut searches = [goal(1, 21, 0, 500), goal(1, 21, 5, 500)].map(|goal| GoalSearch::new(goal, grid));
    let rate = |load| LINE_RATE * grid.share(load).to_f64();
    let mut seconds = 0.0;
    while let Some(next) = searches.iter_mut().find_map(GoalSearch::next_trial) {
        let sent = rate(next.load).floor();
        let loss = Exact::ratio((sent * loss_at(rate(next.load))).ceil() as i128, sent as i128);
        searches.iter_mut().for_each(|search| search.record(next.load, trial(1, loss)));
        seconds += 1.0;
    }
    (searches.iter().map(|search| rate(search.lower_bound().unwrap())).collect(), seconds)
}

fn their_search(package: &mut Package, least: f64, mut loss_at: impl FnMut(f64) -> f64) -> (Vec<f64>, f64) {
    let mut seconds = 0.0;
    let mut answer = package.ask(json!({ "min_load": least, "max_load": LINE_RATE }));
    while let Some(load) = answer["load"].as_f64() {
        seconds += answer["duration"].as_f64().unwrap();
        answer = package.ask(json!(loss_at(load)));
    }
    (serde_json::from_value(answer["lower_bounds"].take()).unwrap(), seconds)
}

#[test]
fn on_noisy_devices_it_agrees_with_the_package_in_no_more_trial_time() {
    const EACH: u64 = 25;
    let Some(mut package) = Package::start() else { return };
    let width = SearchGoals::default().width;
    let grid = LoadGrid::new(width, per_mille(1));
    for (name, device) in DEVICES {
        let (mut our_time, mut their_time, mut slower) = (0.0, 0.0, 0);
        for seed in (1..=EACH).map(|number| number << 32) {
            let capacity = LINE_RATE * (0.05 + 0.85 * Dice(seed / 2 + 1).uniform());
            let seeded = |mut dice: Dice| move |rate: f64| device(rate / capacity, &mut dice).min(1.0);
            let ours = our_search(grid, seeded(Dice(seed)));
            let theirs = their_search(&mut package, LINE_RATE * grid.share(1).to_f64(), seeded(Dice(seed)));
            for (our_bound, their_bound) in ours.0.iter().zip(&theirs.0) {
                let apart = (our_bound - their_bound).abs() / our_bound.max(*their_bound);
                assert!(apart <= width.to_f64(), "{name}, {capacity}pps: {ours:?} and {theirs:?}");
            }
            our_time += ours.1;
            their_time += theirs.1;
            slower += u32::from(ours.1 > theirs.1);
        }
        let [ours, theirs] = [our_time, their_time].map(|total| total / EACH as f64);
        println!("{name}: {ours}s against the package's {theirs}s; longer on {slower} of {EACH}");
        assert!(ours <= theirs, "{name}");
    }
}

#[test]
fn every_report_gives_both_goals() {
    let scratch = Scratch::with_spec(
        "port a { speed = 10Mbps }\nport b { speed = 10Mbps }\ndut d { forwarding = 5kpps, buffer = 256B }
        stream s { from = a, to = b, packet = eth() / ipv4() / udp(), rate = 1% }
        test t { measure m = mlrsearch(s) }",
    );
    scratch.trafspec("plan spec.traf").exits(0).prints("mlrsearch, usually");
    let ran = scratch.trafspec("run spec.traf --json results.json --html report.html").exits(0);
    ran.prints("conditional_pps").prints("21s at each load");
    let results = scratch.json("results.json");
    let figure = |loss: &str, name: &str| results["tests"][0]["measures"]["m"][loss][name].as_f64().unwrap();
    assert!(figure("0%", "pps") < 5005.0 && figure("0%", "upper_pps") > 5000.0);
    assert!(figure("0.5%", "pps") > 5000.0 && (figure("0.5%", "conditional_pps") - 5000.0).abs() < 10.0);
    let page = String::from_utf8(scratch.read("report.html")).unwrap();
    assert!(page.contains("RFC 9971") && page.contains("Conditional throughput"));
    scratch.trafspec("export spec.traf --to ixexplorer -o out").exits(2).complains("mlrsearch");
}
