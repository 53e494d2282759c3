//! Each port's link, and all that arrived on it. A flow's counters see only its own port, so only these totals show
//! that it went to another.

use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::{Duration, Instant};

use trafspec_ir::program::{Port, PortId};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_targets::export::otg::port_name;

use super::controller::Controller;
use super::counters::PortRow;
use crate::backends::remote::{LINK_WAIT, Unmarked};
use crate::results::{Remark, TrialResults};

const LINK_POLL: Duration = Duration::from_millis(100);
const TOO_FEW: &str = "the controller counts fewer frames on a port than in that port's flows, so frames that went \
                       to a wrong port may be unseen; raise `settle` if it refreshes its counters slowly";

const NO_TOTALS: &str = "the controller gives no port metrics, so frames on a wrong port, and links that are down, are \
                         not seen";

/// By `PortId`.
pub(super) struct PortTotals(Vec<PortRow>);

impl PortTotals {
    pub fn read(controller: &Controller, trial: &Trial, stop: &AtomicBool) -> Result<Self, Problem> {
        let rows = controller.port_metrics(stop)?;
        let mut totals = Vec::new();
        for port in trial.ports.iter() {
            let name = port_name(port);
            let Some(row) = rows.iter().find(|row| row.name == name) else {
                let message = format!("the OTG controller gave no metrics for port `{}`", port.name);
                return Err(Problem::error(message).help("check that nobody else is using it"));
            };
            totals.push(row.clone());
        }
        Ok(Self(totals))
    }

    /// Loading a config may take the links down for a while, so this waits for them.
    /// It is `None` if the controller gives no port metrics, without which the flows can still be counted.
    pub fn read_with_links_up(
        controller: &Controller,
        trial: &Trial,
        stop: &AtomicBool,
    ) -> Result<Option<Self>, Problem> {
        let started = Instant::now();
        loop {
            let Ok(totals) = Self::read(controller, trial, stop) else { return Ok(None) };
            let Some(port) = totals.port_without_link(trial) else { return Ok(Some(totals)) };
            if started.elapsed() > LINK_WAIT {
                let help = "check the cable, and that the device's port is up";
                return Err(Problem::error(format!("port `{}` has no link", port.name)).help(help));
            }
            thread::sleep(LINK_POLL);
        }
    }

    /// Finds a port that is down although the trial does not allow it. It would see no leak.
    pub fn port_without_link<'t>(&self, trial: &'t Trial) -> Option<&'t Port> {
        let allowed = trial.links.ports();
        let mut ports = (0..self.0.len()).map(PortId);
        ports.find(|port| self.0[port.0].is_down() && !allowed.contains(port)).map(|port| trial.port(port))
    }

    /// Some controllers clear all totals when the traffic starts. Then one of them has risen by less than its flows.
    fn were_cleared(&self, before: &Self, in_flows: &[u64], trial: &Trial) -> bool {
        for (at, (now, before)) in self.0.iter().zip(&before.0).enumerate() {
            let sent: u64 = trial.streams_from(PortId(at)).map(|(_, stream)| stream.count).sum();
            let sent_too_few = now.frames_tx.zip(before.frames_tx).is_some_and(|(now, before)| now < before + sent);
            if sent_too_few || now.frames_rx < before.frames_rx + in_flows[at] {
                return true;
            }
        }
        false
    }

    /// Allows for the frames that arrived since `before` and are in no flow. `in_flows` is by `PortId`.
    pub fn add_to(&self, before: &Self, in_flows: &[u64], trial: &Trial, results: &mut TrialResults) {
        let were_cleared = self.were_cleared(before, in_flows, trial);
        for (at, &counted) in in_flows.iter().enumerate() {
            let earlier = if were_cleared { 0 } else { before.0[at].frames_rx };
            match self.0[at].frames_rx.checked_sub(earlier + counted) {
                Some(frames) => {
                    Unmarked { port: PortId(at), frames, includes_control_frames: true }.add_to(trial, results);
                }
                None => results.unseen_strays = Some(TOO_FEW),
            }
        }
    }
}

/// Allows for a trial whose ports were not watched.
pub(super) fn allow_for_no_totals(results: &mut TrialResults) {
    results.unseen_strays = Some(NO_TOTALS);
    results.tester.add(Remark::ControllerWarning { warning: NO_TOTALS.to_owned() });
}
