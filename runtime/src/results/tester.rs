//! What the tester reports about its own work in one trial.

use trafspec_ir::units::Nanos;

use super::{Remark, Severity, Stalls};

#[derive(Clone, Debug, Default)]
pub struct TesterReport {
    /// Its faults, doubts and notes, in the order in which they were found.
    pub remarks: Vec<Remark>,
    /// The longest that a frame left after its planned start.
    pub max_lateness: Nanos,
    /// Whether that is beyond the lab's tolerance.
    pub late: bool,
    /// When a frame last left beyond that tolerance, if the tester knows.
    pub late_until: Option<Nanos>,
    /// Frames that the tester itself dropped on receipt, if it can know.
    pub dropped: Option<u64>,
    /// With software timestamps, the longest time between two polls, by which a latency may be too high.
    pub longest_poll_gap: Option<Nanos>,
    /// The times that the tester's threads were held up while frames were being timed.
    pub stalls: Stalls,
}

impl TesterReport {
    pub fn add(&mut self, remark: Remark) {
        self.remarks.push(remark);
    }

    /// Each of these makes every criterion on the trial invalid.
    pub fn faults(&self) -> impl Iterator<Item = &Remark> {
        self.remarks.iter().filter(|remark| remark.severity() == Severity::Fault)
    }

    /// Under these, criteria that passed stand and those that failed are invalid.
    pub fn doubts(&self) -> impl Iterator<Item = &Remark> {
        self.remarks.iter().filter(|remark| remark.severity() == Severity::Doubt)
    }

    /// Facts that change no verdict. The doubt about unknown drops is listed too, because a procedure reports the notes of
    /// all its trials, but the doubts only of those that gave its figure.
    pub fn notes(&self) -> impl Iterator<Item = &Remark> {
        let is_note =
            |remark: &&Remark| remark.severity() == Severity::Note || matches!(remark, Remark::DropsUnknown { .. });
        self.remarks.iter().filter(is_note)
    }

    /// Says so if the device got its frames more slowly than the spec asks for, in bursts or for longer.
    pub(crate) fn eased_load(&self) -> Option<String> {
        let says_so = |remark: &&Remark| {
            matches!(
                remark,
                Remark::BurstsStretched { .. } | Remark::SendStretched { .. } | Remark::PortHeldBack { .. }
            )
        };
        self.remarks.iter().find(says_so).map(Remark::to_string)
    }

    pub fn has_faults(&self) -> bool {
        self.faults().next().is_some()
    }

    pub fn has_doubts(&self) -> bool {
        self.doubts().next().is_some()
    }
}
