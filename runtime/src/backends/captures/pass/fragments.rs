//! Reassembles the fragments in receive captures, in a trial in which a stream has `reassemble = true`.
//!
//! A reassembled frame goes through the pass as any other, with the time of the fragment that completed it.

use super::Pass;
use crate::analyser::Released;
use crate::backends::captures::analyser::Identified;
use crate::backends::captures::frame::{Frame, Origin, Role};
use trafspec_ir::units::Nanos;

impl Pass<'_> {
    /// Keeps an arrival if it is a fragment to be reassembled, and returns whether it did.
    #[inline(never)]
    pub(super) fn hold_fragment(&mut self, frame: &Frame, role: Role, identified: Option<Identified>) -> bool {
        let Some(reassembly) = &mut self.reassembly else { return false };
        if !role.receives || frame.origin != Origin::Capture || frame.bad_fcs {
            return false;
        }
        if !reassembly.hold(frame.arrival(role.port, Nanos(0)), identified.map(|it| it.stream)) {
            return false;
        }
        self.last_fragment.clone_from(frame);
        self.see_released();
        true
    }

    /// Takes the fragments that are still held when the captures end.
    pub(super) fn see_held_fragments(&mut self) {
        while self.reassembly.as_mut().is_some_and(|reassembly| reassembly.give_up()) {
            self.see_released();
        }
    }

    fn see_released(&mut self) {
        while let Some(released) = self.reassembly.as_mut().and_then(|reassembly| reassembly.release()) {
            let Released { port, bytes, is_reassembled } = released;
            let origin = if is_reassembled { Origin::Reassembled } else { Origin::Released };
            let frame = Frame { bytes, origin, is_arrival: true, ..self.last_fragment };
            self.see(&frame, Role { port, sends: false, receives: true });
        }
    }
}
