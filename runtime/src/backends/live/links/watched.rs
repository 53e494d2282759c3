//! One link that may be down, as it is polled through a trial.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use trafspec_ir::program::PortId;
use trafspec_ir::units::Time;

use super::gate::Gate;
use crate::backends::live::counter_delta::missing_frames;
use crate::backends::live::drivers::device::{BURST, Link, LinkState, Status};
use crate::results::{LinkChange, LinkHistory};

/// One reading of a link.
#[derive(Clone, Copy, Default)]
struct Poll {
    /// Just before it was read.
    at: Time,
    state: LinkState,
    /// The frames that the driver had taken by then.
    passed: u64,
}

pub(super) struct WatchedLink {
    pub link: Box<dyn Link>,
    pub gate: Arc<Gate>,
    /// Whether the tester has taken the link down. This lasts from trial to trial.
    pub is_held_down: bool,
    /// The state that the tester has asked for and not yet seen, and when it asked.
    awaited: Option<(bool, Time)>,
    /// How often the tester has asked for the link to go down in this trial.
    cuts: usize,
    pub history: LinkHistory,
    last: Poll,
    /// The most frames that the driver can have taken after the link went down, and before the gate closed.
    frames_at_risk: u64,
    /// A veth that is down counts as dropped the frames that its peer sends it.
    drops_while_down: u64,
    rx_drops_while_down: u64,
}

impl WatchedLink {
    pub fn new(port: PortId, link: Box<dyn Link>) -> Self {
        Self {
            link,
            gate: Arc::default(),
            is_held_down: false,
            awaited: None,
            cuts: 0,
            history: LinkHistory { port, up_at_start: true, changes: Vec::new() },
            last: Poll::default(),
            frames_at_risk: 0,
            drops_while_down: 0,
            rx_drops_while_down: 0,
        }
    }

    pub fn begin_trial(&mut self) -> io::Result<()> {
        self.last = Poll { state: self.link.state()?, ..Poll::default() };
        self.history.up_at_start = self.last.state.up;
        self.history.changes.clear();
        self.awaited = None;
        self.cuts = 0;
        self.frames_at_risk = 0;
        self.drops_while_down = 0;
        self.rx_drops_while_down = 0;
        self.gate.passed.store(0, Relaxed);
        self.gate.discarded.store(0, Relaxed);
        self.gate.is_closed.store(!self.last.state.up, Relaxed);
        self.gate.may_be_down.store(true, Relaxed);
        Ok(())
    }

    /// Carries out a `link` statement.
    pub fn set_up(&mut self, up: bool, now: Time) -> io::Result<()> {
        if !up {
            self.gate.close_and_wait();
            // A change that fails half way must be undone too.
            self.is_held_down = true;
        }
        self.link.set_up(up)?;
        self.is_held_down = !up;
        self.cuts += usize::from(!up);
        self.awaited = Some((up, now));
        Ok(())
    }

    /// Whether the link failed to go down when the tester asked, as it does if it was down already.
    pub fn ignored_a_cut(&self) -> bool {
        self.history.changes.iter().filter(|change| change.by_tester && !change.up).count() < self.cuts
    }

    pub fn poll(&mut self, now: &impl Fn() -> Time) -> io::Result<()> {
        let poll = Poll { at: now(), passed: self.gate.passed.load(Relaxed), state: self.link.state()? };
        let latest = now();
        let last = std::mem::replace(&mut self.last, poll);
        self.gate.is_closed.store(!poll.state.up || self.is_held_down, Relaxed);

        let states = changes_between(last.state, poll.state);
        if !last.state.up || !states.is_empty() {
            self.drops_while_down += poll.state.kernel_drops.saturating_sub(last.state.kernel_drops);
            self.rx_drops_while_down += poll.state.rx_drops.saturating_sub(last.state.rx_drops);
        }
        if states.contains(&false) {
            // A sender may be in the middle of a burst.
            self.frames_at_risk += self.gate.passed.load(Relaxed) - last.passed + BURST as u64;
        }
        for up in states {
            let asked_at = self.awaited.take_if(|(awaited, _)| *awaited == up).map(|(_, at)| at);
            // Taking a link down can keep the tester waiting for long after the carrier has gone.
            let at = asked_at.filter(|_| !up).unwrap_or(latest);
            let earliest = last.at.min(at);
            self.history.changes.push(LinkChange { up, at, earliest, latest, by_tester: asked_at.is_some() });
        }
        Ok(())
    }

    /// Takes out of the port's counters what its link's changes explain, so that only the tester's own faults are left.
    /// `sent` is the number of frames that the gate was given.
    pub fn excuse(&self, before: &Status, after: &mut Status, sent: &mut u64) {
        if !self.history.was_down() {
            return;
        }
        *sent = sent.saturating_sub(self.gate.discarded.load(Relaxed));
        *sent -= missing_frames(before, after, *sent).min(self.frames_at_risk);
        after.tx_drops = match after.transmitted {
            // Drivers count a frame that met a dead link in various ways, but the count of those that left is sure.
            Some(_) => before.tx_drops,
            None => after.tx_drops.saturating_sub(self.frames_at_risk),
        };
        after.tx_refusals = before.tx_refusals;
        after.kernel_drops = after.kernel_drops.saturating_sub(self.drops_while_down);
        after.rx_drops = after.rx_drops.saturating_sub(self.rx_drops_while_down);
        (after.up, after.link_changes) = (true, before.link_changes);
    }
}

/// The states that a link went through between two polls. Only its count of changes shows a flap that fell between them.
fn changes_between(earlier: LinkState, later: LinkState) -> Vec<bool> {
    let has_changed = earlier.up != later.up;
    let mut states = Vec::new();
    if later.changes.saturating_sub(earlier.changes) >= 2 + u64::from(has_changed) {
        states.extend([!earlier.up, earlier.up]);
    }
    if has_changed {
        states.push(later.up);
    }
    states
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backends::live::counter_delta::CounterDelta;
    use crate::results::Remark;

    /// Gives its states in turn.
    struct Scripted(Vec<LinkState>);

    impl Link for Scripted {
        fn state(&mut self) -> io::Result<LinkState> {
            Ok(self.0.remove(0))
        }

        fn set_up(&mut self, _: bool) -> io::Result<()> {
            Ok(())
        }
    }

    /// Polls once a millisecond, while the driver takes 100 frames in each. A state is `(up, changes, kernel_drops)`.
    fn watch(states: &[(bool, u64, u64)]) -> WatchedLink {
        let script =
            states.iter().map(|&(up, changes, kernel_drops)| LinkState { up, changes, kernel_drops, rx_drops: 0 });
        let mut link = WatchedLink::new(PortId(0), Box::new(Scripted(script.collect())));
        link.begin_trial().unwrap();
        for millis in 1..states.len() as u64 {
            link.gate.passed.fetch_add(100, Relaxed);
            link.poll(&|| Time::millis(millis)).unwrap();
        }
        link
    }

    #[test]
    fn a_flap_between_two_polls_is_seen() {
        let changes = watch(&[(true, 4, 0), (true, 4, 0), (true, 6, 0)]).history.changes;
        let seen: Vec<_> = changes.iter().map(|change| (change.up, change.earliest, change.latest)).collect();
        assert_eq!(seen, [false, true].map(|up| (up, Time::millis(1), Time::millis(2))));
    }

    #[test]
    fn a_link_that_went_down_excuses_only_the_drops_that_it_can_have_caused() {
        let link = watch(&[(true, 0, 0), (true, 0, 0), (false, 1, 3), (false, 1, 9)]);
        let codes = |transmitted, kernel_drops| {
            let before = Status { up: true, transmitted: Some(0), ..Status::default() };
            let mut after =
                Status { transmitted: Some(transmitted), kernel_drops, link_changes: 1, ..Status::default() };
            let mut sent = 1000;
            link.excuse(&before, &mut after, &mut sent);
            CounterDelta::between(&before, &after, sent).remarks("", "").iter().map(Remark::code).collect::<Vec<_>>()
        };
        assert!(codes(900, 9).is_empty());
        assert_eq!(codes(800, 9), ["tx_dropped"]);
        assert_eq!(codes(900, 10), ["rx_dropped"]);
    }
}
