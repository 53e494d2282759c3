//! All that arrived on each port. A flow's counters see only its own port, so only these show that it went to another.

use std::sync::atomic::AtomicBool;

use trafspec_ir::program::PortId;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_targets::export::otg::port_name;

use super::controller::Controller;
use crate::backends::remote::Unmarked;
use crate::results::TrialResults;

const TOO_FEW: &str = "the controller counts fewer frames on a port than in that port's flows, so frames that went \
                       to a wrong port may be unseen; raise `settle` if it refreshes its counters slowly";

/// By `PortId`.
pub(super) struct PortTotals(Vec<u64>);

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
            totals.push(row.frames_rx);
        }
        Ok(Self(totals))
    }

    /// Allows for the frames that arrived since `before` and are in no flow. `in_flows` is by `PortId`.
    pub fn add_to(&self, before: &Self, in_flows: &[u64], trial: &Trial, results: &mut TrialResults) {
        for (at, &counted) in in_flows.iter().enumerate() {
            let total = self.0[at];
            // A rise that is too small shows that the controller cleared the total when the traffic started.
            let arrived = total.checked_sub(before.0[at]).filter(|&rise| rise >= counted).unwrap_or(total);
            match arrived.checked_sub(counted) {
                Some(frames) => {
                    Unmarked { port: PortId(at), frames, includes_control_frames: true }.add_to(trial, results);
                }
                None => results.unseen_strays = Some(TOO_FEW),
            }
        }
    }
}
