//! Counts a step of a flow with `reply = reflect`, which the host that it reached must also accept.
//! The host of any other flow asks only for its own MAC.

use super::{Counted, Tracker};
use crate::analyser::inspect::TuplePlace;
use crate::analyser::inspect::inspector::Condition;
use crate::analyser::inspect::step_macs::StepMacs;
use crate::analyser::{Arrival, Flaw, Identity};
use crate::results::ReflectedResults;

impl Tracker<'_> {
    /// From now on every frame must go through [`Self::count_if_accepted`], and any tuple is as good as another here.
    pub fn leave_tuples_to_caller(&mut self) {
        self.is_reflected = true;
        self.inspector.ignore_tuples();
    }

    /// From now on a step for any other MAC is corrupted.
    pub(in crate::analyser) fn hold_to_macs(&mut self, macs: Option<Box<StepMacs>>) {
        self.inspector.macs = macs;
    }

    pub fn take_misaddressed(&mut self) -> ReflectedResults {
        std::mem::take(&mut self.inspector.misaddressed)
    }

    /// Keeps a conversation from being completed, even if this step of it is received.
    pub fn spoil_conversation(&mut self, index: u64) {
        if let Some(missing) = &mut self.missing {
            missing.spoil(index);
        }
    }

    /// As [`Self::count`], but a frame that would be received or a duplicate is corrupted unless `accepts` says otherwise.
    /// That is told where the tuple lies, and whether the frame is altered.
    #[inline]
    pub fn count_if_accepted(
        &mut self,
        arrival: Arrival<'_>,
        identity: Identity,
        accepts: impl FnOnce(&TuplePlace, bool) -> bool,
    ) -> Counted {
        if !self.expects(arrival.port) {
            return self.count(arrival, identity);
        }
        let condition = self.inspector.inspect(arrival, identity);
        if condition != Condition::Intact && self.is_quoted_in(arrival.bytes, identity) {
            return Counted::NotOurs;
        }
        let is_altered = condition == Condition::Altered;
        let place = self.inspector.tuple_place();
        if condition == Condition::Corrupted || !place.is_some_and(|place| accepts(place, is_altered)) {
            return self.count_not_intact(arrival, identity, Some(Flaw::Corrupted));
        }
        if condition != Condition::Intact {
            return self.count_not_intact(arrival, identity, is_altered.then_some(Flaw::Altered));
        }
        let number = self.path_number(arrival.port);
        self.receive(arrival, identity, number, self.classes.of(identity.index), false);
        Counted::Undamaged
    }
}
