//! Links that the tester takes down, and the device's move to the paths that are left.

use trafspec_ir::frames::ScheduledFrame;
use trafspec_ir::program::{Destination, PortId};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::{FinePicos, Time};

use crate::results::{LinkChange, LinkHistory};

const NEVER: FinePicos = FinePicos::MAX;

/// One time for which a link is down, on the trial's clock.
#[derive(Clone, Copy)]
struct Downtime {
    from: FinePicos,
    /// From then on, the device keeps frames for `any(…)` off the link.
    avoided_from: FinePicos,
    until: FinePicos,
}

/// When each link is down. Only those that stay down outlast a trial.
#[derive(Clone)]
pub(super) struct Downtimes {
    /// The device's `failover`.
    delay: FinePicos,
    /// Each port's are in order of time.
    by_port: Vec<Vec<Downtime>>,
}

impl Downtimes {
    pub fn new(failover: Option<Time>, ports: usize) -> Self {
        Self { delay: failover.map_or(NEVER, Time::fine), by_port: vec![Vec::new(); ports] }
    }

    /// Takes in a trial's `link` statements, and returns what its report says of the links.
    pub fn begin_trial(&mut self, trial: &Trial) -> Vec<LinkHistory> {
        let unchanged =
            |port: PortId| LinkHistory { port, up_at_start: self.by_port[port.0].is_empty(), changes: Vec::new() };
        let mut histories: Vec<LinkHistory> = trial.links.ports().into_iter().map(unchanged).collect();
        for change in &trial.links.changes {
            let (at, downtimes) = (change.after, &mut self.by_port[change.port.0]);
            if !change.up {
                let from = at.fine();
                downtimes.push(Downtime { from, avoided_from: from.saturating_add(self.delay), until: NEVER });
            } else if let Some(last) = downtimes.last_mut() {
                last.until = at.fine();
            }
            if let Ok(place) = histories.binary_search_by_key(&change.port, |history| history.port) {
                histories[place].changes.push(LinkChange {
                    up: change.up,
                    at,
                    earliest: at,
                    latest: at,
                    by_tester: true,
                });
            }
        }
        histories
    }

    /// Makes `now`, by which every change has been made, the new zero of time.
    pub fn restart_clock(&mut self, now: FinePicos) {
        for downtimes in &mut self.by_port {
            downtimes.retain(|downtime| downtime.until == NEVER);
            for downtime in downtimes {
                downtime.from = 0;
                if downtime.avoided_from != NEVER {
                    downtime.avoided_from = downtime.avoided_from.saturating_sub(now);
                }
            }
        }
    }

    fn at(&self, port: PortId, time: FinePicos) -> Option<&Downtime> {
        let downtimes = &self.by_port[port.0];
        let begun = downtimes.partition_point(|downtime| downtime.from <= time);
        downtimes[..begun].last().filter(|downtime| time < downtime.until)
    }

    pub fn is_down(&self, port: PortId, time: FinePicos) -> bool {
        self.at(port, time).is_some()
    }

    fn is_avoided(&self, port: PortId, time: FinePicos) -> bool {
        self.at(port, time).is_some_and(|downtime| downtime.avoided_from <= time)
    }

    /// The ports to which the device sends a frame that is in at `now`, and that would otherwise go to `usual`.
    #[cold]
    pub fn route<'a>(
        &self,
        frame: ScheduledFrame,
        stream: &'a Stream,
        usual: &'a [PortId],
        now: FinePicos,
    ) -> &'a [PortId] {
        if self.is_down(stream.from, frame.start.fine()) {
            return &[];
        }
        let Destination::Any(ports) = &stream.to else { return usual };
        if !usual.iter().any(|&port| self.is_avoided(port, now)) {
            return usual;
        }
        let usable = || ports.iter().filter(|&&port| !self.is_avoided(port, now));
        // Each round of the ports gives the next usable one the turns of those that are avoided.
        let round = frame.index / ports.len() as u64;
        let chosen = round.checked_rem(usable().count() as u64).and_then(|turn| usable().nth(turn as usize));
        chosen.map_or(&[], std::slice::from_ref)
    }
}
