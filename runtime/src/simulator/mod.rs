//! The device as a model, in virtual time.

mod egress;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::time::Duration;

use trafspec_ir::{
    Departed, Departure, DepartureLog, Destination, FinePicos, FrameBuilder, Metric, Nanos, Offered, Picos, Port,
    PortId, SLACK, Schedule, Trial, scramble,
};
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::{FCS_LEN, FRAME_OVERHEAD, MAX_FRAME};

use self::egress::Egress;
use crate::{Analyser, Arrival, Backend, BackendError, Control, Progress, TesterReport, TrialResults};

/// Frames between two looks at the stop flag, and at egress ports that have gone quiet.
const ROUND: u64 = 1 << 14;

pub struct Simulator {
    ports: Vec<Port>,
}

impl Simulator {
    pub fn new(ports: &[Port]) -> Self {
        Self { ports: ports.to_vec() }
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

    fn wait(&mut self, _: trafspec_ir::Time, _: &mut Control<'_>) {}

    fn run(&mut self, trial: &Trial, control: &mut Control<'_>) -> Result<TrialResults, BackendError> {
        let mut links = Links::new(trial);
        let mut receiver = Receiver::new(trial);
        let mut egresses: Vec<Egress> = (0..trial.ports.len()).map(|at| Egress::new(trial, PortId(at))).collect();
        let mut sent = vec![0; trial.streams.len()];
        let mut tester = TesterReport { dropped: Some(0), ..TesterReport::default() };
        let (mut total, mut now, mut congested) = (0, 0, false);

        while let Some((frame, stored)) = links.next(congested) {
            now = stored;
            let stream = trial.stream(frame.stream);
            if !stream.signed {
                receiver.log.record([Departed { stream: frame.stream, index: frame.index, at: frame.start.nanos() }]);
            }
            let ports = match &stream.to {
                Destination::Any(ports) => std::slice::from_ref(&ports[(frame.index % ports.len() as u64) as usize]),
                to => to.ports(),
            };
            for port in ports {
                let egress = &mut egresses[port.0];
                egress.send_until(now, &mut receiver);
                congested |= !egress.offer(frame, now, &mut receiver);
            }
            sent[frame.stream.index()] += 1;
            total += 1;
            if total % ROUND == 0 {
                egresses.iter_mut().for_each(|egress| egress.send_until(now, &mut receiver));
                let elapsed = Duration::from_nanos(Picos::from_fine(now).nanos().0);
                control.observer.progress(&Progress { elapsed, sent: total, received: receiver.analyser.recognised() });
                if control.stopped() {
                    tester.faults.push("interrupted".to_owned());
                    break;
                }
            }
        }
        receiver.deadline = now.max(trial.end().fine()) + trial.settle.fine();
        egresses.iter_mut().for_each(|egress| egress.send_until(receiver.deadline, &mut receiver));
        let offered =
            trial.numbered().zip(sent).map(|((stream, _), frames)| Offered { stream, frames, lateness: Nanos(0) });
        Ok(receiver.analyser.finish(offered, tester))
    }
}

/// The tester's sending links, merged in the order in which the device has stored their frames.
struct Links {
    links: Vec<Link>,
    /// When each link's current frame is wholly in, a tie-break, and the link.
    order: BinaryHeap<Reverse<(Picos, u32, u32)>>,
}

struct Link {
    schedule: Schedule,
    byte_time: FinePicos,
    current: Option<(Departure, FinePicos)>,
}

impl Link {
    #[inline]
    fn advance(&mut self) -> Option<(Departure, FinePicos)> {
        let stored = |frame: Departure| frame.start.fine() + wire_time(self.byte_time, frame.size);
        std::mem::replace(&mut self.current, self.schedule.next().map(|frame| (frame, stored(frame))))
    }
}

#[inline]
fn wire_time(byte_time: FinePicos, size: u32) -> FinePicos {
    byte_time * FinePicos::from(size + FRAME_OVERHEAD as u32)
}

impl Links {
    fn new(trial: &Trial) -> Self {
        let (mut links, mut order) = (Vec::new(), BinaryHeap::new());
        for (number, port) in (0..).zip(trial.sending_ports()) {
            let byte_time = trial.port(port).speed.byte_time().fine();
            let mut link = Link { schedule: Schedule::new(trial, port), byte_time, current: None };
            link.advance();
            order.extend(link.current.map(|(_, stored)| Reverse((Picos::from_fine(stored), 0, number))));
            links.push(link);
        }
        Self { links, order }
    }

    /// Frames that come in together are taken in port order. Once the device is `congested` they draw lots, or the
    /// first port would win every free place in a queue.
    #[inline]
    fn next(&mut self, congested: bool) -> Option<(Departure, FinePicos)> {
        let mut first = self.order.peek_mut()?;
        let number = first.0.2;
        let link = &mut self.links[number as usize];
        let taken = link.advance();
        match link.current {
            Some((frame, stored)) => {
                let lot = if congested { scramble(frame.index << 16 | u64::from(number)) as u32 } else { 0 };
                *first = Reverse((Picos::from_fine(stored), lot, number));
            }
            None => drop(PeekMut::pop(first)),
        }
        taken
    }
}

/// The tester's receiving side. Queues hold only a frame's number, so its bytes are built on delivery.
struct Receiver<'a> {
    analyser: Analyser<'a>,
    log: DepartureLog,
    builders: Vec<FrameBuilder>,
    buffer: Vec<u8>,
    deadline: FinePicos,
}

impl<'a> Receiver<'a> {
    fn new(trial: &'a Trial) -> Self {
        let analyser = Analyser::new(trial, TrialTag::default());
        Self {
            log: analyser.departure_log(),
            analyser,
            builders: trial.numbered().map(|(id, stream)| FrameBuilder::new(id, stream)).collect(),
            buffer: vec![0; MAX_FRAME + SLACK],
            deadline: FinePicos::MAX,
        }
    }

    #[inline]
    fn deliver(&mut self, frame: Departure, port: PortId, at: FinePicos) {
        if at > self.deadline {
            return;
        }
        let (len, left) = (frame.size as usize - FCS_LEN, frame.start.nanos());
        let stamp = Stamp::new(TrialTag::default(), left.0);
        self.builders[frame.stream.index()].write(frame.index, len, stamp, &mut self.buffer);
        // Rounding the latency, not both ends, keeps it from ever reading higher than it was.
        let time = Nanos(left.0 + Picos::from_fine(at - frame.start.fine()).nanos().0);
        self.analyser.frame(Arrival { port, bytes: &self.buffer[..len], time, checksum_pending: false });
    }
}
