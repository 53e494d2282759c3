//! The property that an export which says that it is exact sends the pcap's frames, held over seeded random specs.
//!
//! `TRAFSPEC_EXPORT_DRAWS` sets the number of draws for each target, and `TRAFSPEC_EXPORT_SEED` the first seed.
//! The exports are made in this process, since starting the binary for each would take most of the time.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use trafspec_ir::program::{Program, scramble};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_targets::export::OutputPaths;
use trafspec_targets::export::pcap::{Capture, Fcs, Format, Options};
use trafspec_targets::export::tester::{Job, Templates, Tester};

use super::Sent;
use super::compare::{difference, difference_in_order, read_pcap};
use super::draw::random_spec;
use crate::support::Scratch;

/// An interpreter gets so many exports at once, so that it need start only seldom.
const BATCH: usize = 500;
const FAILURES_SHOWN: usize = 5;

/// TCP with data and UDP, for `Scratch::with_spec`.
pub const FLOWS: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
    flow web {
      from = a, to = b, rate = 1kcps, count = 30
      packet = eth() / ipv4(src = inc(198.18.0.2, count = 5), dst = 198.19.0.2) / tcp(src = inc(1024, count = 100), dst = 80)
      steps = [handshake, client(size = 128B), server(size = 256B), teardown]
    }
    flow dns like web { packet = eth() / ipv4(src = 198.18.0.9) / udp(src = inc(1024, count = 30), dst = 53), steps = [client(), server()] }
    test t { send web, dns\n expect all.lost == 0 }";

/// Text that would run, or end a string, in any of the targets' languages.
pub const HOSTILE: &str = "a\"; exit 9; [exit 8] $x {\\\n'''\r\n__import__('os') }} {{ 7*7 }} é\u{1f4a5}\\";

/// A draw that the target says it sends exactly.
struct Exact {
    seed: u64,
    spec: String,
    trial: Trial,
}

fn compile(text: &str) -> Option<Program> {
    let input =
        trafspec_compiler::Input { name: "spec.traf", text, sets: &[], load: &|_| unreachable!(), real_path: |_| None };
    trafspec_compiler::compile(&input).program
}

/// The seed's first spec that is valid.
fn draw(seed: u64) -> (String, Program) {
    let attempts = (0..20).map(|attempt| random_spec(scramble(seed) ^ attempt));
    let mut valid = attempts.filter_map(|spec| compile(&spec).map(|program| (spec, program)));
    valid.next().unwrap_or_else(|| panic!("no valid spec, starting with:\n{}", random_spec(scramble(seed))))
}

/// Writes the export into `out/t` of a new scratch folder, unless it is refused, which must be at a line and with help.
fn export(tester: Tester, templates: &Templates, seed: u64) -> Option<(Exact, Scratch)> {
    let (spec, program) = draw(seed);
    let test = &program.tests[0];
    let (step, trial_spec) = test.trials().next().unwrap();
    let trial = Trial::new(&program, &program.ports, trial_spec).unwrap();
    let job = Job {
        program: &program,
        test,
        step,
        spec: trial_spec,
        trial: &trial,
        criteria: &[],
        lab: None,
        config_only: false,
    };
    let (files, problems) = tester.export(&job, templates, false, (&mut OutputPaths::default(), "out/t".as_ref()));
    if files.is_empty() {
        let is_explained = problems.iter().all(|it| it.is_error() && !it.labels.is_empty() && it.help.is_some());
        assert!(is_explained && !problems.is_empty(), "seed {seed}:\n{spec}\n{problems:#?}");
        return None;
    }
    let scratch = Scratch::with_spec(&spec);
    for (path, text) in files {
        scratch.write(path.to_str().unwrap(), text);
    }
    Some((Exact { seed, spec, trial }, scratch))
}

/// The pcap export, with payload where the signature would be. A drawn field can hide a checksum from the comparison,
/// and that checksum would then differ by the signature alone.
fn pcap(trial: &Trial) -> Vec<Sent> {
    let streams = trial.streams.iter().map(|stream| Stream { signed: false, ..stream.clone() }).collect();
    let unsigned = Trial { streams, ..trial.clone() };
    let mut frames = Vec::new();
    for port in trial.sending_ports() {
        let options = Options { format: Format::Pcap, fcs: Fcs::Omitted, limit: None, port: Some(port) };
        let mut file = Vec::new();
        Capture::of_trial(&unsigned, options)[0].write(&mut file, &mut |_| Ok(())).unwrap();
        frames.extend(read_pcap(&trial.port(port).name, &file));
    }
    frames
}

impl Exact {
    fn failure(&self, sent: &[Sent]) -> Option<String> {
        let trial = &self.trial;
        let ours = pcap(trial);
        // A frame may wait on its port behind a burst of each stream, and an interpreter need not model that.
        let burst_time = |stream: &Stream| {
            trial.port(stream.from).speed.wire_time(stream.sizes.max()).0.to_f64()
                * stream.burst.min(stream.count) as f64
        };
        let slack = 2e-6 + trial.streams.iter().map(burst_time).sum::<f64>();
        let mut alone = trial.sending_ports();
        alone.retain(|&port| trial.streams_from(port).count() == 1);
        let out_of_order = || alone.iter().find_map(|&port| difference_in_order(&trial.port(port).name, &ours, sent));
        let why = out_of_order().or_else(|| difference(&ours, sent, slack))?;
        Some(format!("seed {}:\n{}{why}", self.seed, self.spec))
    }
}

/// An interpreter fails as a whole, so a batch on which it fails is halved until the draws at fault are found.
fn find_failures(
    exact: &[Exact],
    scratches: &[Scratch],
    interpret: &dyn Fn(&[Scratch]) -> Vec<Vec<Sent>>,
    failures: &mut Vec<String>,
) {
    match (catch_unwind(AssertUnwindSafe(|| interpret(scratches))), exact) {
        (Ok(interpreted), _) => {
            assert_eq!(interpreted.len(), exact.len());
            failures.extend(exact.iter().zip(interpreted).filter_map(|(draw, sent)| draw.failure(&sent)));
        }
        (Err(_), [draw]) => failures.push(format!("seed {}:\n{}the interpreter failed on it", draw.seed, draw.spec)),
        (Err(_), _) => {
            let half = exact.len() / 2;
            let before = failures.len();
            find_failures(&exact[..half], &scratches[..half], interpret, failures);
            if failures.len() == before {
                find_failures(&exact[half..], &scratches[half..], interpret, failures);
            }
            assert!(failures.len() > before, "the interpreter failed on a batch, and on neither half of it");
        }
    }
}

pub(super) fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Exports random specs, each into `out/t` of its own folder. Each is refused at a line, or `interpret` finds our
/// pcap's frames in it. At least `least_percent` of them must export, so that refusing everything does not pass.
pub fn hold_to_pcap(tester: Tester, draws: u64, least_percent: u64, interpret: impl Fn(&[Scratch]) -> Vec<Vec<Sent>>) {
    let first = setting("TRAFSPEC_EXPORT_SEED", 0);
    let seeds: Vec<u64> = (first..first + setting("TRAFSPEC_EXPORT_DRAWS", draws)).collect();
    let templates = Templates::new(None).unwrap();
    let mut failures = Vec::new();
    let mut exported = 0;
    for batch in seeds.chunks(BATCH) {
        let (exact, scratches): (Vec<_>, Vec<_>) =
            batch.iter().filter_map(|&seed| export(tester, &templates, seed)).unzip();
        exported += exact.len() as u64;
        if !exact.is_empty() {
            find_failures(&exact, &scratches, &interpret, &mut failures);
        }
    }
    // The test harness would hide `eprintln!`.
    let summary = format!("{}: {exported} of {} draws exact, {} wrong", tester.name(), seeds.len(), failures.len());
    std::io::stderr().write_all(format!("{summary}\n").as_bytes()).unwrap();
    failures.sort_by_key(String::len);
    failures.truncate(setting("TRAFSPEC_EXPORT_FAILURES", FAILURES_SHOWN as u64) as usize);
    assert!(failures.is_empty(), "{summary}; the shortest:\n\n{}", failures.join("\n\n"));
    assert!(seeds.len() < draws as usize || 100 * exported >= least_percent * seeds.len() as u64, "{summary}");
}
