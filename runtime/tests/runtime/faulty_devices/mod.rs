//! Draws specs and faulty devices, and holds every result and verdict to a model that knows what the device did.
//!
//! Each draw is judged twice: by the analyser of a live run, and by `verify`'s back end from captures in memory.
//! `TRAFSPEC_DRAWS` sets the number of draws, and `TRAFSPEC_SEED` the seed of the first. Each draw has the next seed,
//! so a failure is repeated alone with its own seed and one draw.

mod device;
mod model;
mod parts;
mod spec;

use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use trafspec_ir::program::{Direction, PortId, Program, scramble};
use trafspec_runtime::backend::Control;
use trafspec_runtime::backends::captures::{CaptureFile, Captured, Captures, Tap};
use trafspec_runtime::judge::{TestOutcome, Verdict};
use trafspec_wire::capture::{Encoder, Fcs, PcapEncoder, Reader};

use self::device::Device;
use self::model::Model;
use self::spec::Spec;
use crate::support::{FakeDevice, Frame, compile, run_on};

/// A capture's clock counts from 1970.
const WALL_CLOCK: u64 = 1_700_000_000_000_000_000;

pub struct Random(pub u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(scramble(seed))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        (scramble(self.0) % limit as u64) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// Returns a pcap file of frames, each with its time.
pub fn pcap<'a>(frames: impl Iterator<Item = (u64, &'a [u8])>) -> Vec<u8> {
    let mut encoder = PcapEncoder::new(Fcs::Omitted).unwrap();
    for (time, bytes) in frames {
        encoder.push(0, time, bytes.len(), 0)[..bytes.len()].copy_from_slice(bytes);
    }
    let mut file = Vec::new();
    encoder.drain(&mut file).unwrap();
    file
}

/// Judges a test from captures of what arrived on every port and, if `sent` has any frames, of what left.
pub fn verify(program: &Program, sent: &[(PortId, Frame)], arrived: &[Frame]) -> TestOutcome {
    verify_on(program, sent, arrived, &Vec::from_iter(0..program.ports.len()))
}

/// The same, with receive captures of these ports only.
pub fn verify_on(program: &Program, sent: &[(PortId, Frame)], arrived: &[Frame], ports: &[usize]) -> TestOutcome {
    let mut files = Vec::new();
    let mut add = |port, direction, file| {
        let taps = vec![Tap { port, direction, interface: None, device: None }];
        files.push(CaptureFile { name: "capture".to_owned(), reader: Reader::new(Cursor::new(file)).unwrap(), taps });
    };
    for port in (0..program.ports.len()).map(PortId) {
        let left: Vec<&Frame> = sent.iter().filter(|(from, _)| *from == port).map(|(_, frame)| frame).collect();
        if !left.is_empty() {
            let timed = left.iter().map(|frame| (WALL_CLOCK + frame.departure.start.nanos().0, &frame.bytes[..]));
            add(port, Direction::Tx, pcap(timed));
        }
        if !ports.contains(&port.0) {
            continue;
        }
        let here = arrived.iter().filter(|frame| frame.port == port);
        add(port, Direction::Rx, pcap(here.map(|frame| (WALL_CLOCK + frame.arrival, &frame.bytes[..]))));
    }
    let test = &program.tests[0];
    let captured = Captured { test, step: test.trials().next().unwrap().0, alone: false };
    let mut captures = Captures { ports: program.ports.clone(), files, tolerance: Default::default(), tag: None };
    let mut control = Control { stop: &AtomicBool::new(false), observer: &mut (), commands: &Default::default() };
    captures.judge(program, captured, &Default::default(), &mut control).unwrap()
}

/// Runs a test through a device, and judges it as a live run does and then from captures of both directions.
pub fn run_and_verify(text: &str, mut device: impl FnMut(&mut Vec<Frame>)) -> [TestOutcome; 2] {
    let program = compile(text);
    let trial = crate::support::first_trial(&program);
    let mut sent = Vec::new();
    let mut arrived = Vec::new();
    let recording = |frames: &mut Vec<Frame>| {
        sent = frames.iter().map(|frame| (trial.stream(frame.departure.stream).from, frame.clone())).collect();
        device(frames);
        frames.sort_by_key(|frame| frame.arrival);
        arrived.clone_from(frames);
    };
    let live = run_on(&program, &mut FakeDevice::new(&program, recording));
    [live, verify(&program, &sent, &arrived)]
}

/// Returns how the product disagreed with the model, if it did, and adds the verdicts to `seen`.
fn draw(seed: u64, folder: &Path, seen: &mut BTreeMap<Verdict, u64>) -> Result<(), String> {
    let mut random = Random(scramble(seed));
    let spec = Spec::draw(&mut random, folder);
    let device = Device::draw(&mut random, &spec);
    let program = compile(&spec.text);
    let mut sent = Vec::new();
    let mut arrived = Vec::new();
    let mut deliveries = Vec::new();
    let forward = |frames: &mut Vec<Frame>| {
        sent = frames.iter().map(|frame| (spec.sender_of(frame), frame.clone())).collect();
        deliveries = device.forward(&mut random, &spec, frames);
        arrived.clone_from(frames);
    };
    let live = run_on(&program, &mut FakeDevice::new(&program, forward));
    let model = Model::new(&spec, &sent, &deliveries);

    let has_transmit_captures = !random.one_in(4);
    let verified = verify(&program, if has_transmit_captures { &sent } else { &[] }, &arrived);
    let by_verify = if has_transmit_captures { "verify" } else { "verify without --tx" };
    for (outcome, judge, sees_everything) in [(live, "run", true), (verified, by_verify, has_transmit_captures)] {
        for check in &outcome.checks {
            *seen.entry(check.verdict).or_default() += 1;
        }
        if let Err(why) = model.check(&program, &outcome, sees_everything) {
            return Err(format!("seed {seed}, {judge}: {why}\n{device:?}\n{}", spec.text));
        }
    }
    Ok(())
}

/// Each of these is of a kind that is drawn only a few times in 100,000.
#[test]
fn rare_draws_agree_with_the_model() {
    let copies_among_losses = [67631, 200112, 202884];
    let overtaken_twins = [50395, 65278, 65975];
    let copies_of_damaged_twins = [69743];
    let ports_that_get_no_twins = [41961, 86541, 94829];
    let fragments_ahead_of_waiting_frames = [31829, 61917, 64318];
    let fragments_of_two_segments = [70498];
    let payloads_that_read_as_fragments = [5373, 37725, 70109];
    let damage_of_other_streams = [79791];
    let strays_of_other_streams = [3720, 5298, 5558];
    let strays_of_other_steps = [8617];
    let ports_that_get_only_copies = [33786];
    let folder = tempfile::tempdir().unwrap();
    for &seed in strays_of_other_streams.iter().chain(&strays_of_other_steps).chain(&ports_that_get_only_copies) {
        parts::draw(seed, folder.path(), &mut BTreeMap::new()).unwrap();
    }
    for seeds in [
        &payloads_that_read_as_fragments[..],
        &damage_of_other_streams,
        &copies_among_losses,
        &overtaken_twins,
        &copies_of_damaged_twins,
        &ports_that_get_no_twins,
        &fragments_ahead_of_waiting_frames,
        &fragments_of_two_segments,
    ] {
        for &seed in seeds {
            draw(seed, folder.path(), &mut BTreeMap::new()).unwrap();
        }
    }
}

#[test]
fn every_result_and_verdict_agrees_with_the_model() {
    draw_many(draw);
}

#[test]
fn every_selector_and_result_of_parts_agrees_with_its_model() {
    draw_many(parts::draw);
}

fn draw_many(draw: impl Fn(u64, &Path, &mut BTreeMap<Verdict, u64>) -> Result<(), String>) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().expect(name));
    let draws = setting("TRAFSPEC_DRAWS", 400);
    let first_seed = setting("TRAFSPEC_SEED", 1);
    let folder = tempfile::tempdir().unwrap();
    let mut seen = BTreeMap::new();
    let mut failures = 0;
    for seed in first_seed..first_seed + draws {
        if let Err(failure) = draw(seed, folder.path(), &mut seen) {
            println!("{failure}\n");
            failures += 1;
        }
    }
    println!("{draws} draws gave these verdicts: {seen:?}");
    assert_eq!(failures, 0, "so many draws disagreed with the model");
    if draws >= 100 {
        // Calling everything invalid would never be wrong, and would be of no use.
        let count = |verdict| seen.get(&verdict).copied().unwrap_or(0);
        assert!(count(Verdict::Invalid) < count(Verdict::Fail) && count(Verdict::Fail) < count(Verdict::Pass));
    }
}
