//! The device as a model, in virtual time.

mod device;
mod egress;
mod errored;
mod failover;
mod links;
mod memory;
mod meter;
mod nat;
mod probe;
mod receiver;
mod rewritten;
mod switching;
mod table;

use std::time::Duration;

use trafspec_ir::frames::{Offered, ScheduledFrame, SentFrame};
use trafspec_ir::predict::Classifier;
use trafspec_ir::program::{Action, Destination, Dut, Need, Port, PortId, Test};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{FinePicos, Nanos, Picos, Time};
use trafspec_wire::FRAME_OVERHEAD;

use self::device::Device;
use self::errored::ErrorChecks;
use self::failover::Downtimes;
use self::links::Links;
pub use self::memory::predicted_excess;
use self::probe::Probe;
use self::receiver::Receiver;
use self::switching::Forwarder;
use self::table::{Lookups, Table};
use crate::backend::{Backend, BackendError, Control, Progress};
use crate::results::{Provided, Remark, TesterReport, TrialResults};

/// Frames between two looks at the stop flag, and at egress ports that have gone quiet.
const ROUND: u64 = 1 << 14;

pub struct Simulator {
    ports: Vec<Port>,
    device: Device,
    /// Without a table in the `dut`, connections are still counted for the probe, and no frame is refused.
    tracks: bool,
    limits_memory: bool,
}

impl Simulator {
    pub fn new(ports: &[Port]) -> Self {
        Self { ports: ports.to_vec(), device: Device::new(&Dut::default(), ports), tracks: false, limits_memory: true }
    }

    /// Lets the device hold any number of frames and connections, as `--force` asks.
    pub fn without_memory_limit(self) -> Self {
        Self { limits_memory: false, ..self }
    }
}

fn tracks_connections(test: &Test) -> bool {
    let mut is_watched = false;
    test.visit_with_rounds(&mut |test| is_watched |= test.trials().any(|(_, trial)| !trial.watches.is_empty()));
    test.dut.connections.is_some() || is_watched
}

impl Backend for Simulator {
    fn name(&self) -> String {
        "simulator".to_owned()
    }

    fn simulated(&self) -> bool {
        true
    }

    fn ports(&self) -> &[Port] {
        &self.ports
    }

    fn provides(&self, _: &Trial) -> Provided {
        let why = "the simulator delivers every frame unchanged; use a lab";
        Provided::by_analyser().without(Need::Headers, why).without(Need::Fragments, why)
    }

    fn changes_links(&self) -> bool {
        true
    }

    fn has_probe(&self, name: &str) -> bool {
        name == probe::NAME
    }

    fn refusals(&self, trial: &Trial) -> Vec<Problem> {
        let answered = trial.streams.iter().filter(|stream| stream.answer.is_some()).map(|stream| {
            Problem::error(format!("the simulator has no host that could answer `{}`", stream.name))
                .at(stream.spans.name, "this has an `answer`")
                .help("give `--lab` a file with the `linux`, `xdp` or `dpdk` driver")
        });
        answered.chain(probe::refusal(trial)).chain(rewritten::refusal(trial)).collect()
    }

    fn begin_test(&mut self, test: &Test) {
        self.device = Device::new(&test.dut, &self.ports);
        self.tracks = tracks_connections(test);
    }

    fn end_test(&mut self) -> Vec<Problem> {
        // A round of a search ends as a test does, and the next finds the same device with its links back.
        self.device.downtimes = Downtimes::new(self.device.dut.failover, self.ports.len());
        Vec::new()
    }

    fn has_action(&self, test: &Test, action: &Action) -> bool {
        test.dut.switching.is_flushed_by(&action.name)
    }

    fn perform(&mut self, action: &Action) -> bool {
        let is_flush = self.device.dut.switching.is_flushed_by(&action.name);
        if is_flush && let Some(switch) = &mut self.device.switch {
            switch.flush();
        }
        is_flush
    }

    fn wait(&mut self, time: Time, _: &mut Control<'_>) {
        self.device.finish(time.fine(), &mut ());
    }

    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        let device = &mut self.device;
        let mut links = Links::new(trial);
        let capture_limit = control.observer.capture_limit();
        let mut receiver = Receiver::new(trial, device, capture_limit);
        let link_histories = device.downtimes.begin_trial(trial);
        receiver.downtimes = (!link_histories.is_empty()).then(|| device.downtimes.clone());
        let log = receiver.analyser.send_log();
        let classifiers: Vec<_> = trial.streams.iter().map(|stream| Classifier::new(&device.dut, stream)).collect();
        let lookups: Vec<_> = trial.streams.iter().filter(|_| self.tracks).map(Lookups::new).collect();
        let error_checks = ErrorChecks::new(&device.dut, trial);
        let mut forwarder = device.switch.is_some().then(|| Forwarder::new(trial));
        let has_table = device.dut.connections.is_some();
        let mut probe = Probe::new(trial);
        let mut sent = vec![0; trial.streams.len()];
        let mut tester = TesterReport { dropped: Some(0), ..TesterReport::default() };
        let (mut total, mut now, mut congested) = (0, 0, false);

        while let Some((frame, stored)) = links.next(congested) {
            now = stored;
            let stream = trial.stream(frame.stream);
            if !stream.signed {
                log.record([SentFrame { stream: frame.stream, index: frame.index, at: frame.start.nanos() }]);
            }
            let ports = match &stream.to {
                Destination::Any(ports) => std::slice::from_ref(&ports[(frame.index % ports.len() as u64) as usize]),
                to => to.ports(),
            };
            let ports =
                receiver.downtimes.as_ref().map_or(ports, |downtimes| downtimes.route(frame, stream, ports, now));
            let mut ports = error_checks.as_ref().map_or(ports, |checks| checks.route(frame, stream, ports));
            if let (Some(forwarder), Some(switch)) = (&mut forwarder, &mut device.switch) {
                let is_cut_off =
                    receiver.downtimes.as_ref().is_some_and(|it| it.is_down(stream.from, frame.start.fine()));
                if !is_cut_off && !error_checks.as_ref().is_some_and(|checks| checks.drops(frame)) {
                    ports = forwarder.route(switch, frame, stream.from, ports, now);
                }
            }
            let queue = classifiers[frame.stream.index()].queue(frame.index);
            if let Some(probe) = &mut probe {
                probe.read_until(now, &mut device.table);
            }
            let is_admitted = |table: &mut Table| match lookups.get(frame.stream.index()) {
                Some(Some(lookups)) if !ports.is_empty() => {
                    lookups.at(frame.index).is_none_or(|lookup| table.admits(lookup, now)) || !has_table
                }
                _ => true,
            };
            if receiver.rewritten.as_ref().is_some_and(|rewritten| rewritten.has(frame.stream)) {
                congested |= !offer_rewritten(device, &mut receiver, frame, (queue, ports), now, is_admitted);
            } else {
                congested |= !(is_admitted(&mut device.table) && device.offer(frame, queue, ports, now, &mut receiver));
            }
            sent[frame.stream.index()] += 1;
            total += 1;
            if total % ROUND == 0 {
                device.send_until(now, &mut receiver);
                let elapsed = Duration::from_nanos(Picos::from_fine(now).nanos().0);
                control.observer.progress(&Progress { elapsed, sent: total, received: receiver.analyser.recognised() });
                let mut held = device.held();
                held.frames = held.frames.max(receiver.rewritten.as_ref().map_or(0, |steps| steps.held_frames()));
                if self.limits_memory
                    && let Some(excess) = held.excess()
                {
                    tester.add(Remark::SimulationTooLarge { excess });
                    break;
                }
                if control.stopped() {
                    tester.add(Remark::SimulationInterrupted);
                    break;
                }
            }
        }
        let end = receiver.sending_ends(now);
        let samples = probe.map(|probe| probe.finish(end, &mut device.table));
        device.finish(end, &mut receiver);
        receiver.hear_until(Nanos(u64::MAX));
        let offered =
            trial.numbered().zip(sent).map(|((stream, _), frames)| Offered { stream, frames, lateness: Nanos(0) });
        let mut results = receiver.analyser.finish(offered, tester);
        results.probes.extend(samples);
        results.events.links = link_histories;
        if let Some(recorder) = receiver.recorder {
            control.observer.captured(recorder.finish(trial, &results));
        }
        Ok(results)
    }
}

/// Sends a step that is reflected or translated, to a queue of these ports. Returns false if it is withheld or dropped.
#[inline(never)]
fn offer_rewritten(
    device: &mut Device,
    receiver: &mut Receiver<'_>,
    frame: ScheduledFrame,
    (queue, ports): (usize, &[PortId]),
    now: FinePicos,
    is_admitted: impl FnOnce(&mut Table) -> bool,
) -> bool {
    device.send_until(now, receiver);
    receiver.hear_until(frame.start.nanos());
    let Some(rewritten) = &mut receiver.rewritten else { return false };
    let Some(bytes) = rewritten.build(frame) else { return false };
    if ports.is_empty() {
        return true;
    }
    if !is_admitted(&mut device.table) || !rewritten.enter(frame, bytes, device.nat.as_mut(), now) {
        return false;
    }
    let is_forwarded = device.offer(frame, queue, ports, now, receiver);
    if !is_forwarded {
        receiver.lose(frame);
    }
    is_forwarded
}

#[inline]
fn wire_time(byte_time: FinePicos, size: u32) -> FinePicos {
    byte_time * FinePicos::from(size + FRAME_OVERHEAD as u32)
}
