//! The steps of reflected flows that were withheld, and those of any flow that arrived but were of no use to their host.

use trafspec_ir::frames::Endpoints;
use trafspec_wire::Protocol;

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

impl TrialResults {
    /// Returns whether every frame that arrived amiss was a step that its host could not use.
    pub(crate) fn has_no_harm_but_refusals(&self) -> bool {
        let refused: u64 = self.reflected.iter().flat_map(|step| &step.refused).map(|refused| refused.frames).sum();
        let harms = |it: &Tally| it.misdirected + it.altered + it.corrupted + it.duplicates;
        refused > 0 && self.streams.iter().map(|stream| stream.total(harms)).sum::<u64>() == refused
    }
}
