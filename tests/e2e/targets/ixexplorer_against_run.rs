//! The IxExplorer script is a second implementation of the judge and the procedures. Seeded draws of criteria and of
//! faults hold it to the first: it never passes what `run` does not pass, and never fails what `run` passes.

#[allow(dead_code, reason = "the runtime's own tests use the rest")]
#[path = "../../../runtime/tests/runtime/support.rs"]
mod fake_device;

use trafspec_ir::program::{PortId, Program};
use trafspec_runtime::judge::Verdict;

use self::fake_device::{FakeDevice, Frame, compile, run_on, try_compile};
use super::draw::Dice;
use super::ixexplorer::{exported, script};
use super::random::setting;
use crate::support::{Scratch, finish, require};

/// The ports are slow, so that a procedure's trials are small. A frame's UDP port is its stream's place in `NAMES`.
const DECLARATIONS: &str = "port a { speed = 10Mbps }\nport b { speed = 10Mbps }\nport c { speed = 10Mbps }
stream s { from = a, to = b, rate = 100pps, size = 128B, packet = eth() / ipv4() / udp(dst = 0) }
stream x like s { packet = eth() / ipv4(id = inc(0, count = 1000)) / udp(dst = 1) }\n";
const NAMES: [&str; 3] = ["s", "x", "y"];
const FRAMES: usize = 100;
const LATENCY: u64 = 300_000;
const CRITERIA: usize = 40;

/// Each field is the fault of that name in tests/checkers/ixtclhal/chassis.tcl.
#[derive(Debug, Default)]
struct Device {
    deny: Vec<&'static str>,
    victims: Vec<&'static str>,
    to_c: bool,
    floods: bool,
    tags: bool,
    chatter: usize,
    /// The faults of the victims, each with its number of frames.
    harm: Vec<(&'static str, usize)>,
}

impl Device {
    /// No trial of a procedure has fewer frames than a few, so its victims suffer in only one of them.
    fn draw(dice: &mut Dice, is_for_procedure: bool) -> Self {
        let mut kinds = vec!["lost", "dies", "duplicates", "reversed", "astray", "cut", "disguised", "damaged"];
        let mut harm = Vec::new();
        let count = dice.pick(&[0, 1, 1, 1, 2]);
        for _ in 0..count {
            let kind = dice.pick(&kinds);
            kinds.retain(|other| *other != kind);
            let frames = match kind {
                _ if is_for_procedure || kind == "reversed" => 1,
                _ if count == 1 => dice.pick(&[1, 5, 20, 50, FRAMES - 1, FRAMES]),
                _ => dice.pick(&[1, 5, 20]),
            };
            harm.push((kind, frames));
        }
        if is_for_procedure && dice.one_in(4) {
            harm = vec![("onlyFirst", dice.pick(&[20, 70]))];
        }
        Self {
            deny: dice.pick::<&[&str]>(&[&[], &[], &["y"], &["y"], &["y"], &["x"], &["s", "y"], &NAMES]).to_vec(),
            victims: dice.pick::<&[&str]>(&[&["s"], &["s"], &["y"], &["s", "x"]]).to_vec(),
            to_c: dice.one_in(12),
            floods: dice.one_in(5),
            tags: dice.one_in(15),
            chatter: dice.pick(&[0, 0, 0, 0, 1, 30]),
            harm,
        }
    }

    fn settings_of_stand_in(&self) -> String {
        let harm: String = self.harm.iter().map(|(kind, frames)| format!(" {kind} {frames}")).collect();
        format!(
            "latency {LATENCY} deny {{{}}} victims {{{}}} routes {{1 {}}} floods {} tags {} chatter {}{harm}",
            self.deny.join(" "),
            self.victims.join(" "),
            if self.to_c { 3 } else { 2 },
            u8::from(self.floods),
            u8::from(self.tags),
            self.chatter
        )
    }

    /// Does to frames what the stand-in does to counts.
    fn forward(&self, frames: &mut Vec<Frame>) {
        let sent = std::mem::take(frames);
        for (number, name) in NAMES.iter().enumerate().filter(|(_, name)| !self.deny.contains(name)) {
            let own = sent.iter().filter(|frame| usize::from(frame.bytes[37]) == number).cloned().collect();
            frames.extend(self.forward_stream(own, self.victims.contains(name)));
        }
        for frame in frames.iter_mut().filter(|_| self.tags) {
            frame.bytes.splice(12..12, [0x81, 0, 0, 7]);
        }
        // These frames of the device's own have an EtherType for experiments.
        let bytes = [&[2, 7, 7, 7, 7, 1, 2, 7, 7, 7, 7, 2, 0x88, 0xb5][..], &[0; 46]].concat();
        for port in (0..3).map(PortId) {
            frames.extend(std::iter::repeat_n(Frame { port, bytes: bytes.clone(), ..sent[0].clone() }, self.chatter));
        }
    }

    fn forward_stream(&self, mut frames: Vec<Frame>, is_victim: bool) -> Vec<Frame> {
        let count = |kind| self.harm.iter().find(|harm| is_victim && harm.0 == kind).map_or(0, |harm| harm.1);
        let [port, other_port] = if self.to_c { [PortId(2), PortId(1)] } else { [PortId(1), PortId(2)] };
        let mut arrivals = delivered(&frames[..count("astray").min(frames.len())], PortId(0));
        frames.truncate(frames.len().saturating_sub(count("dies")));
        if count("onlyFirst") > 0 {
            frames.truncate(count("onlyFirst"));
        }
        let missing = (count("lost") + count("disguised")).min(frames.len());
        let gap_start = (frames.len() - missing).div_ceil(2);
        let mut gap: Vec<Frame> = frames.drain(gap_start..gap_start + missing).take(count("disguised")).collect();
        gap.iter_mut().for_each(|frame| frame.bytes.truncate(48));
        arrivals.extend(delivered(&gap, port));
        if count("reversed") > 0 && frames.len() > 1 {
            frames.swap(0, 1);
        }
        for at in (0..count("duplicates").min(frames.len())).rev() {
            frames.insert(at, frames[at].clone());
        }
        if self.floods {
            arrivals.extend(delivered(&frames, other_port));
        }
        let mut frames = delivered(&frames, port);
        let mut from_end = frames.iter_mut().rev();
        from_end.by_ref().take(count("cut")).for_each(|frame| frame.bytes.truncate(116));
        from_end.take(count("damaged")).for_each(|frame| frame.bytes[70] ^= 1);
        arrivals.extend(frames);
        arrivals
    }
}

/// On the stand-in, the least and the greatest latency are 1us from the mean.
fn delivered(frames: &[Frame], port: PortId) -> Vec<Frame> {
    let arriving = |frame: &Frame| Frame { port, arrival: frame.departure.start.nanos().0 + LATENCY, ..frame.clone() };
    let mut frames: Vec<Frame> = frames.iter().map(arriving).collect();
    if let [first, .., last] = &mut frames[..] {
        first.arrival -= 1000;
        last.arrival += 1000;
    }
    frames
}

/// Results of one unit, and constants near the values that they take.
struct Kind {
    metrics: &'static [&'static str],
    constants: &'static [&'static str],
}

const COUNTS: &[&str] = &["0", "0", "0", "1", "5", "50", "95", "100", "100", "105", "200", "300"];
const SHARES: &[&str] = &["0%", "1%", "5%", "50%", "99%", "100%"];
const OF_TRIALS: &[Kind] = &[
    Kind { metrics: &["received"], constants: COUNTS },
    Kind { metrics: &["received", "received", "lost", "lost", "sent"], constants: COUNTS },
    Kind { metrics: &["duplicates", "reordered", "misdirected", "corrupted"], constants: COUNTS },
    Kind { metrics: &["loss"], constants: SHARES },
    Kind { metrics: &["rx.pps", "rx.pps", "tx.pps"], constants: &["0pps", "50pps", "100pps", "102pps", "200pps"] },
    Kind { metrics: &["rx.bps", "rx.l2_bps"], constants: &["0bps", "60kbps", "118.4kbps", "250kbps"] },
    Kind {
        metrics: &["latency.min", "latency.mean", "latency.max", "latency.p99", "jitter.max", "jitter.mean"],
        constants: &["0s", "3us", "299.5us", "300.5us", "1ms"],
    },
    Kind { metrics: &["outage"], constants: &["0s", "20ms", "100ms", "300ms", "2s"] },
];
const OF_SEARCHES: &[Kind] = &[
    Kind { metrics: &["load", "share"], constants: SHARES },
    Kind { metrics: &["pps"], constants: &["0pps", "100pps", "4kpps", "8kpps", "20kpps"] },
];
const OF_BURSTS: &[Kind] = &[Kind { metrics: &["frames"], constants: COUNTS }];

/// A test's statement, and what its criteria may ask about.
struct Experiment {
    statement: &'static str,
    subjects: &'static [&'static str],
    kinds: &'static [Kind],
}

const TRIAL: Experiment = Experiment {
    statement: "send s, x, y for 1s",
    subjects: &["s", "s", "s", "x", "x", "y", "y", "all", "b", "c", "y.at(b)", "y.at(c)"],
    kinds: OF_TRIALS,
};
const PROCEDURES: [Experiment; 6] = [
    Experiment {
        statement: "measure m = throughput([s, x], background = y, duration = 50ms, resolution = 25%)",
        subjects: &["m", "m.s", "m.x"],
        kinds: OF_SEARCHES,
    },
    Experiment {
        statement: "measure m = throughput([s, x], duration = 15ms, loss = 1%, resolution = 25%)",
        subjects: &["m", "m.s", "m.x"],
        kinds: OF_SEARCHES,
    },
    Experiment {
        statement: "measure m = back_to_back([s, x], duration = 24ms, trials = 1, resolution = 25%)",
        subjects: &["m", "m.s", "m.x"],
        kinds: OF_BURSTS,
    },
    Experiment {
        statement: "measure m = frame_loss([s, x], background = y, duration = 50ms, step = 50%)",
        subjects: &["m[100%]", "m[50%]", "m[50%].s", "m[50%].x"],
        kinds: OF_TRIALS,
    },
    Experiment {
        statement: "measure m = latency([s, x], background = y, duration = 500ms, trials = 2)",
        subjects: &["m", "m.s", "m.x"],
        kinds: OF_TRIALS,
    },
    Experiment {
        statement: "measure m = latency(x, tagged = s, duration = 500ms, trials = 2)",
        subjects: &["m", "m.x"],
        kinds: OF_TRIALS,
    },
];

impl Experiment {
    fn result(&self, dice: &mut Dice, kind: &Kind) -> String {
        format!("{}.{}", dice.pick(self.subjects), dice.pick(kind.metrics))
    }

    fn number(&self, dice: &mut Dice, kind: &Kind, depth: u32) -> String {
        if depth == 0 || dice.one_in(2) {
            return self.result(dice, kind);
        }
        let [one, other] = [(); 2].map(|()| self.number(dice, kind, depth - 1));
        let subject = dice.pick(self.subjects);
        match dice.pick(&["+", "-", "min", "max", "abs", "*", "*", "/", "scaled", "bytes", "if"]) {
            function @ ("min" | "max") => format!("{function}({one}, {other})"),
            "abs" => format!("abs({one} - {other})"),
            "*" => format!("({} * {one})", dice.pick(&["0.9", "2"])),
            "/" => format!("({one} / 2)"),
            "scaled" => {
                let factor = dice.pick(&["", "0.9 * "]);
                format!("({one} * ({factor}{subject}.{} / {subject}.sent))", dice.pick(&["sent", "received"]))
            }
            "bytes" if kind.metrics.contains(&"rx.bps") => format!("({subject}.received * 128B / 1s)"),
            "bytes" => one,
            "if" => format!("(if {} then {one} else {other})", self.condition(dice, 0)),
            sign => format!("({one} {sign} {other})"),
        }
    }

    fn comparison(&self, dice: &mut Dice) -> String {
        let kind = dice.pick(&Vec::from_iter(self.kinds));
        let depth = dice.pick(&[0, 0, 1, 1, 2]);
        let left = self.number(dice, kind, depth);
        let right = if dice.one_in(3) { self.number(dice, kind, 1) } else { dice.pick(kind.constants).to_owned() };
        match dice.pick(&["<", "<=", "<=", ">", ">=", ">=", "==", "==", "!=", "~=", "ratio"]) {
            "~=" => {
                let share_of_result = format!("10% * {}", self.result(dice, kind));
                let constant = dice.pick(kind.constants);
                format!("{left} ~= {right} within {}", dice.pick(&["10%", constant, &share_of_result]))
            }
            "ratio" => format!("{left} / {} {} 0.9", self.result(dice, kind), dice.pick(&["<=", ">="])),
            sign => format!("{left} {sign} {right}"),
        }
    }

    fn condition(&self, dice: &mut Dice, depth: u32) -> String {
        if depth == 0 {
            return self.comparison(dice);
        }
        let [one, other] = [(); 2].map(|()| self.condition(dice, depth - 1));
        match dice.pick(&["and", "or", "not", "not", "if", "=="]) {
            "not" => format!("not ({one})"),
            "if" => format!("if {one} then {} else {other}", dice.pick(&["false", "true"])),
            word => format!("({one}) {word} ({other})"),
        }
    }

    /// The compiler refuses some criteria, such as one on a port that the trial does not use. Those are left out.
    fn spec(&self, dice: &mut Dice) -> (String, Program) {
        let third = dice.pick(&["to = none", "to = none", "to = b", "to = [b, c]", "to = any(b, c)"]);
        let signature = if dice.one_in(6) { ", signature = false" } else { "" };
        let mut text = format!(
            "{DECLARATIONS}stream y like s {{ {third}{signature}, packet = eth() / ipv4(id = inc(0, count = 1000)) / \
             udp(dst = 2) }}\ntest t {{\n{}\n",
            self.statement
        );
        for _ in 0..CRITERIA {
            let depth = dice.pick(&[0, 0, 0, 1, 1, 2]);
            let line = format!("expect {}\n", self.condition(dice, depth));
            let head = &text[..text.find("expect").unwrap_or(text.len())];
            if try_compile(&format!("{head}{line}}}")).program.is_some() {
                text += &line;
            }
        }
        text += "}\n";
        let program = compile(&text);
        (text, program)
    }
}

#[test]
fn the_script_never_contradicts_run() {
    if !require("tclsh") {
        return;
    }
    let first = setting("TRAFSPEC_SEED", 0);
    let mut contradictions = Vec::new();
    // How many criteria `run` passed and failed, and of those how many got the same verdict from the script.
    let mut by_run = [0, 0];
    let mut agreed = [0, 0];
    for seed in first..first + setting("TRAFSPEC_DRAWS", 4) {
        let dice = &mut Dice::new(seed);
        let is_procedure = seed % 4 == 3;
        let experiment = if is_procedure { dice.pick(&Vec::from_iter(&PROCEDURES)) } else { &TRIAL };
        let (text, program) = experiment.spec(dice);
        let scratch = exported(Scratch::with_spec(&text));
        for _ in 0..4 {
            let mut device = Device::draw(dice, is_procedure);
            // No counter tells two ports that had the same half of the frames from two that had a half each.
            device.victims.retain(|&name| name != "y" || !text.contains("any("));
            // The script sends each tagged frame as a stream of its own, so the stand-in would harm them all.
            device.victims.retain(|&name| name != "s" || !text.contains("tagged"));
            if device.victims.is_empty() {
                device.victims.push("x");
            }
            let settings = device.settings_of_stand_in();
            let ours = run_on(&program, &mut FakeDevice::new(&program, |frames: &mut _| device.forward(frames)));
            let ran = finish(script(&scratch, "t/run.tcl").env("IX_FAULTS", &settings));
            let results = scratch.json("out/t/results.json");
            let checks = results["tests"][0]["checks"].as_array().unwrap();
            let head = &text[DECLARATIONS.len()..text.find("expect").unwrap()];
            assert_eq!(checks.len(), ours.checks.len(), "seed {seed}, {settings}\n{head}{}", ran.stderr);
            for (check, scripted) in ours.checks.iter().zip(checks) {
                let verdict = scripted["verdict"].as_str().unwrap();
                let passes = check.verdict == Verdict::Pass;
                if check.verdict != Verdict::Invalid {
                    by_run[usize::from(!passes)] += 1;
                    agreed[usize::from(!passes)] += usize::from(verdict == check.verdict.word());
                }
                if verdict == if passes { "fail" } else { "pass" } {
                    contradictions.push(format!(
                        "seed {seed}, {settings}\n{head}  {}\n  run: {:?} {:?}\n  script: {verdict} {} {}\n",
                        check.source, check.verdict, check.reason, scripted["reason"], scripted["results"]
                    ));
                }
            }
        }
    }
    println!("Of {by_run:?} passes and failures, the script gave {agreed:?}");
    let count = contradictions.len();
    contradictions.sort_by_key(String::len);
    contradictions.truncate(30);
    assert!(count == 0, "{count} contradictions, of which the shortest are:\n{}", contradictions.join("\n"));
    // A script that judged nothing would contradict nothing.
    assert!(agreed[0] * 3 > by_run[0] && agreed[1] * 3 > by_run[1], "{agreed:?} of {by_run:?}");
}
