//! The steps of reflected flows that were withheld, and those of any flow that arrived but were of no use to their host.

use trafspec_ir::frames::Endpoints;
use trafspec_ir::program::Subject;
use trafspec_wire::Protocol;

use super::uncertain::covers;
use super::{Tally, TrialResults};

/// Why the host that a step reached could not use it. Such a step counts as corrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// Another client's open conversation reached the server with the same tuple.
    SharedTuple,
    /// A reply arrived with another tuple than its client's.
    WrongClient,
    /// A TCP conversation reached the server with another tuple than at first.
    TupleChanged,
    /// A sequence number was not shifted like those before it, or an acknowledgement was not shifted back.
    WrongNumbers,
    OtherIpVersion,
    Misaddressed(Misaddressed),
}

/// Why a frame that arrived on a host's port would not have reached that host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Misaddressed {
    Mac,
    Vlan,
    Tunnel,
    NoTunnel,
}

#[derive(Clone, Debug)]
pub(crate) struct RefusedSteps {
    pub refusal: Refusal,
    pub frames: u64,
    /// The rest is of the first of them.
    pub ip: Protocol,
    pub arrived: Endpoints,
    pub expected: Option<Endpoints>,
}

/// What became of one step.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReflectedResults {
    pub withheld: u64,
    /// So many arrived after the tester had given up waiting, and withheld their answers.
    pub arrived_late: u64,
    pub refused: Vec<RefusedSteps>,
}

impl ReflectedResults {
    #[cold]
    pub fn refuse(&mut self, refusal: Refusal, ip: Protocol, arrived: Endpoints, expected: Option<Endpoints>) {
        match self.refused.iter_mut().find(|refused| refused.refusal == refusal) {
            Some(refused) => refused.frames += 1,
            None => self.refused.push(RefusedSteps { refusal, frames: 1, ip, arrived, expected }),
        }
    }
}

const WITHHELD: &str = "the tester withheld steps of this flow, so the device was never asked to forward them; if their \
                        requests came too late, raise `step_delay`, and otherwise ask about the step that is blocked";

impl TrialResults {
    /// Returns how many of a subject's frames were withheld, and so do not show that the device blocks anything.
    ///
    /// Answers to a request that never came are the device's doing. They are in doubt only where all of a step were
    /// withheld, and that step is the subject.
    pub(crate) fn withheld_in_doubt(&self, subject: &Subject) -> Option<(u64, &'static str)> {
        let mut frames = 0;
        let mut late_requests = 0;
        for (stream, step) in self.streams.iter().zip(&self.reflected) {
            if stream.step.as_ref().is_some_and(|step| step.number == 0) {
                late_requests = 0;
            }
            if step.withheld > 0 && covers(subject, stream) {
                let sent: u64 = stream.classes.iter().map(|class| class.frames).sum();
                let is_untested = matches!(subject, Subject::Step(..)) && step.withheld == sent;
                frames += if is_untested { step.withheld } else { step.withheld.min(late_requests) };
            }
            late_requests += step.arrived_late;
        }
        (frames > 0).then_some((frames, WITHHELD))
    }

    /// Returns whether every frame that arrived amiss was a step that its host could not use.
    pub(crate) fn has_no_harm_but_refusals(&self) -> bool {
        let refused: u64 = self.reflected.iter().flat_map(|step| &step.refused).map(|refused| refused.frames).sum();
        let harms = |it: &Tally| it.misdirected + it.altered + it.corrupted + it.duplicates;
        refused > 0 && self.streams.iter().map(|stream| stream.total(harms)).sum::<u64>() == refused
    }
}
