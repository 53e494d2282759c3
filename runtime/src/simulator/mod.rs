//! The device as a model, in virtual time.

mod device;
mod egress;
mod links;
mod receiver;

use std::time::Duration;

use trafspec_ir::{
    Classifier, Departed, Destination, Dut, FinePicos, Metric, Nanos, Offered, Picos, Port, Test, Time, Trial,
};
use trafspec_wire::FRAME_OVERHEAD;

use self::device::Device;
use self::links::Links;
use self::receiver::Receiver;
use crate::{Backend, BackendError, Control, Progress, TesterReport, TrialResults};

/// Frames between two looks at the stop flag, and at egress ports that have gone quiet.
const ROUND: u64 = 1 << 14;

pub struct Simulator {
    ports: Vec<Port>,
    device: Device,
}

impl Simulator {
    pub fn new(ports: &[Port]) -> Self {
        Self { ports: ports.to_vec(), device: Device::new(&Dut::default(), ports) }
    }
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

    fn cannot_measure(&self, metric: Metric) -> Option<String> {
        (metric == Metric::Altered).then(|| "the simulator delivers every frame unchanged; use a lab".to_owned())
    }

    fn begin_test(&mut self, test: &Test) {
        self.device = Device::new(&test.dut, &self.ports);
    }

    fn wait(&mut self, time: Time, _: &mut Control<'_>) {
        self.device.finish(time.fine(), &mut ());
    }

    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        let device = &mut self.device;
        let mut links = Links::new(trial);
        let mut receiver = Receiver::new(trial, device.dut.latency.fine());
        let log = receiver.analyser.departure_log();
        let classifiers: Vec<_> = trial.streams.iter().map(|stream| Classifier::new(&device.dut, stream)).collect();
        let mut sent = vec![0; trial.streams.len()];
        let mut tester = TesterReport { dropped: Some(0), ..TesterReport::default() };
        let (mut total, mut now, mut congested) = (0, 0, false);

        while let Some((frame, stored)) = links.next(congested) {
            now = stored;
            let stream = trial.stream(frame.stream);
            if !stream.signed {
                log.record([Departed { stream: frame.stream, index: frame.index, at: frame.start.nanos() }]);
            }
            let ports = match &stream.to {
                Destination::Any(ports) => std::slice::from_ref(&ports[(frame.index % ports.len() as u64) as usize]),
                to => to.ports(),
            };
            let queue = classifiers[frame.stream.index()].queue(frame.index);
            congested |= !device.offer(frame, queue, ports, now, &mut receiver);
            sent[frame.stream.index()] += 1;
            total += 1;
            if total % ROUND == 0 {
                device.send_until(now, &mut receiver);
                let elapsed = Duration::from_nanos(Picos::from_fine(now).nanos().0);
                control.observer.progress(&Progress { elapsed, sent: total, received: receiver.analyser.recognised() });
                if control.stopped() {
                    tester.faults.push("interrupted".to_owned());
                    break;
                }
            }
        }
        device.finish(receiver.sending_ends(now), &mut receiver);
        let offered =
            trial.numbered().zip(sent).map(|((stream, _), frames)| Offered { stream, frames, lateness: Nanos(0) });
        Ok(receiver.analyser.finish(offered, tester))
    }
}

#[inline]
fn wire_time(byte_time: FinePicos, size: u32) -> FinePicos {
    byte_time * FinePicos::from(size + FRAME_OVERHEAD as u32)
}
