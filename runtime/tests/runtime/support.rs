//! A back end whose device is a closure over the list of frames.

use std::sync::atomic::AtomicBool;

use trafspec_compiler::{Compiled, Input};
use trafspec_ir::frames::{Burst, ScheduledFrame, SendLog, Sender, buffer_len};
use trafspec_ir::program::{Metric, Port, PortId, Program, Subject};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Nanos, Picos};
use trafspec_runtime::analyser::{Analyser, Arrival};
use trafspec_runtime::backend::{Backend, BackendError, Control};
use trafspec_runtime::backends::simulator::Simulator;
use trafspec_runtime::judge::{TestOutcome, Verdict};
use trafspec_runtime::results::{ActionRun, Provided, Reading, TesterReport, TrialResults};
use trafspec_runtime::runner::run_test;
use trafspec_wire::checksum::sum;
use trafspec_wire::signature::TrialTag;

pub const PORTS: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }\nport c { speed = 1Gbps }\n";
pub const UDP: &str = "eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1) / udp(src = 7, dst = 7)";

pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(2544);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

pub fn try_compile(text: &str) -> Compiled {
    let load = |_: &std::path::Path| Err(std::io::ErrorKind::NotFound.into());
    trafspec_compiler::compile(&Input { name: "test.traf", text, sets: &[], load: &load, real_path: |_| None })
}

pub fn compile(text: &str) -> Program {
    let compiled = try_compile(text);
    compiled.program.unwrap_or_else(|| panic!("{text}\n{:#?}", compiled.diagnostics))
}

/// Stream `s` from `a` to `b` at 1000pps, sent once and judged by each line of `criteria`.
pub fn spec(attributes: &str, criteria: &str) -> String {
    let expects: String = criteria.lines().map(|line| format!("expect {line}\n")).collect();
    format!(
        "{PORTS}stream base {{ from = a, to = b, packet = {UDP}, rate = 1000pps, count = 10 }}
        stream s like base {{ {attributes} }}
        test t {{ send s\n{expects} }}"
    )
}

pub fn first_trial(program: &Program) -> Trial {
    Trial::new(program, &program.ports, program.tests[0].trials().next().unwrap().1).unwrap()
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub departure: ScheduledFrame,
    pub bytes: Vec<u8>,
    pub port: PortId,
    pub arrival: u64,
}

struct Collector<'a>(&'a Trial, Vec<Frame>);

impl Burst for Collector<'_> {
    fn departure_time(&self, planned: Picos) -> Nanos {
        planned.nanos()
    }

    fn push(&mut self, departure: ScheduledFrame, len: usize) -> &mut [u8] {
        let port = self.0.stream(departure.stream).to.ports().first().copied().unwrap_or(PortId(1));
        let arrival = departure.start.nanos().0 + 5_000;
        // Drivers recycle their buffers, so the builder must not count on zeros.
        self.1.push(Frame { departure, bytes: vec![0xa5; buffer_len(len)], port, arrival });
        &mut self.1.last_mut().unwrap().bytes
    }
}

/// Everything that the senders write, due to arrive 5us after it leaves.
fn collect(trial: &Trial, senders: &mut [Sender], limit: usize) -> Vec<Frame> {
    let mut collector = Collector(trial, Vec::new());
    for sender in senders {
        while sender.fill(Picos::NEVER, 29.min(limit - collector.1.len()), &mut collector).frames > 0 {}
    }
    collector.1.iter_mut().for_each(|frame| frame.bytes.truncate(frame.departure.size as usize - 4));
    collector.1
}

fn senders(trial: &Trial, tag: TrialTag, log: Option<SendLog>) -> Vec<Sender> {
    trial.sending_ports().into_iter().map(|port| Sender::new(trial, port, tag, log.clone())).collect()
}

/// The bytes of the next frame of a sender, as a burst of its own.
pub fn first_frame_of(trial: &Trial, sender: &mut Sender) -> Vec<u8> {
    let mut collector = Collector(trial, Vec::new());
    sender.fill(Picos::NEVER, 1, &mut collector);
    let frame = collector.1.remove(0);
    frame.bytes[..frame.departure.size as usize - 4].to_vec()
}

pub fn frames(trial: &Trial) -> Vec<Frame> {
    collect(trial, &mut senders(trial, TrialTag::default(), None), usize::MAX)
}

pub struct FakeDevice<F> {
    pub device: F,
    pub ports: Vec<Port>,
    pub tester: TesterReport,
    /// The tester gives up after this many frames.
    pub limit: usize,
    /// How late it says that its last frame was.
    pub lateness: Nanos,
    pub tag: TrialTag,
    /// It reports these timed actions as having run.
    pub actions: Vec<ActionRun>,
}

impl<F: FnMut(&mut Vec<Frame>)> FakeDevice<F> {
    pub fn new(program: &Program, device: F) -> Self {
        let (ports, tester) = (program.ports.clone(), TesterReport::default());
        Self {
            device,
            ports,
            tester,
            limit: usize::MAX,
            lateness: Nanos(0),
            tag: TrialTag::default(),
            actions: Vec::new(),
        }
    }
}

impl<F: FnMut(&mut Vec<Frame>)> Backend for FakeDevice<F> {
    fn name(&self) -> String {
        "bench".to_owned()
    }

    fn ports(&self) -> &[Port] {
        &self.ports
    }

    fn provides(&self, _: &Trial) -> Provided {
        Provided::by_analyser()
    }

    fn listens(&self) -> bool {
        true
    }

    fn run(&mut self, trial: &Trial, _: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        self.tag = self.tag.next();
        let mut analyser = Analyser::new(trial, self.tag);
        let mut senders = senders(trial, self.tag, Some(analyser.send_log()));
        let mut frames = collect(trial, &mut senders, self.limit);
        (self.device)(&mut frames);
        for burst in frames.chunk_by(|frame, next| frame.port == next.port) {
            analyser.frames(burst.len(), |at| {
                let Frame { bytes, port, arrival, .. } = &burst[at];
                Arrival { port: *port, bytes, time: Nanos(*arrival), checksum_pending: false }
            });
        }
        let offered = senders.iter().flat_map(Sender::offered);
        let mut results = analyser.finish(
            offered.map(|sent| trafspec_ir::frames::Offered { lateness: self.lateness, ..sent }),
            self.tester.clone(),
        );
        results.events.actions.clone_from(&self.actions);
        Ok(results)
    }
}

pub fn run_on(program: &Program, backend: &mut dyn Backend) -> TestOutcome {
    let mut control = Control { stop: &AtomicBool::new(false), observer: &mut (), commands: &Default::default() };
    run_test(program, &program.tests[0], backend, &mut control)
}

pub fn through(text: &str, device: impl FnMut(&mut Vec<Frame>)) -> TestOutcome {
    let program = compile(text);
    run_on(&program, &mut FakeDevice::new(&program, device))
}

pub fn simulate(text: &str) -> TestOutcome {
    let program = compile(text);
    run_on(&program, &mut Simulator::new(&program.ports))
}

#[track_caller]
pub fn assert_passes(outcome: &TestOutcome) {
    let others: Vec<_> = outcome.checks.iter().filter(|check| check.verdict != Verdict::Pass).collect();
    assert_eq!(outcome.verdict(), Verdict::Pass, "{others:#?} {:?}", outcome.problems);
}

pub fn verdicts(outcome: &TestOutcome) -> Vec<Verdict> {
    outcome.checks.iter().map(|check| check.verdict).collect()
}

pub fn total(outcome: &TestOutcome, metric: &str) -> Reading {
    outcome.trials[0].results.summary(&Subject::All, None).get(Metric::from_name(metric).unwrap())
}

/// Delivers the frames with these numbers, counted from 1, in this order.
pub fn arrive_as(order: &[usize]) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| {
        let last = frames.last().unwrap().arrival;
        *frames = order.iter().zip(last..).map(|(&n, arrival)| Frame { arrival, ..frames[n - 1].clone() }).collect();
    }
}

pub fn mend_ipv4(bytes: &mut [u8], start: usize) {
    bytes[start + 10..start + 12].fill(0);
    let checksum = !sum(&bytes[start..start + 20]);
    bytes[start + 10..start + 12].copy_from_slice(&checksum.to_be_bytes());
}

/// What a router does to an untagged IPv4 frame.
pub fn route(frame: &mut Frame) {
    frame.bytes[..12].copy_from_slice(&[2, 9, 9, 9, 9, 1, 2, 9, 9, 9, 9, 2]);
    frame.bytes[22] -= 1;
    mend_ipv4(&mut frame.bytes, 14);
}

/// Puts `inner` in a new Ethernet, IPv4 and UDP header, then `tunnel`.
pub fn wrap(inner: &[u8], port: u16, tunnel: &[u8]) -> Vec<u8> {
    let udp_len = (8 + tunnel.len() + inner.len()) as u16;
    let mut bytes = vec![2, 8, 8, 8, 8, 1, 2, 8, 8, 8, 8, 2, 8, 0, 0x45, 0];
    bytes.extend((udp_len + 20).to_be_bytes());
    bytes.extend([0, 1, 0, 0, 9, 17, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2, 0xc0, 1]);
    bytes.extend([port, udp_len, 0].into_iter().flat_map(u16::to_be_bytes));
    bytes.extend(tunnel.iter().chain(inner));
    mend_ipv4(&mut bytes, 14);
    bytes
}
