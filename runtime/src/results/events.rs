//! What happened beside a trial's traffic: the actions that ran, and the links that changed.

use trafspec_ir::program::{Destination, Metric, PortId, ResultRef, Statistic};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Exact, Time};

use super::uncertain::covers;
use super::{Margin, StreamResults, TrialResults, port_asked_about};

/// This stands for a count that has no bound.
const ANY_NUMBER: u64 = 1 << 48;
/// This stands for a time after the end of any trial.
const NEVER: Time = Time(Exact::whole(1 << 40));

/// Every time is on the trial's clock.
#[derive(Clone, Debug, Default)]
pub struct Events {
    /// Each turn of each timed action, in order of their starts.
    pub actions: Vec<ActionRun>,
    /// This names an action that was still running when the ports stopped receiving.
    pub outlasting_action: Option<String>,
    /// The links that the trial allows to be down, if the back end watched them.
    pub links: Vec<LinkHistory>,
    /// Why frames may have gone unseen, if a link was down.
    pub(crate) blind_spot: Option<String>,
    /// These allow for the strays and copies that went unseen then.
    pub(crate) margins: Vec<Margin>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ActionRun {
    pub name: String,
    /// When it was due, unless it repeats an earlier run of the same `do … every`.
    pub first_due: Option<Time>,
    /// Just before its command was started.
    pub start: Time,
    /// When its command was seen to have exited.
    pub end: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LinkHistory {
    pub port: PortId,
    pub up_at_start: bool,
    pub changes: Vec<LinkChange>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinkChange {
    pub up: bool,
    /// When the tester began to take the link down, or else when it first saw the change.
    pub at: Time,
    /// A link is polled, so it changed at some time from `earliest` to `latest`.
    pub earliest: Time,
    pub latest: Time,
    /// Whether a `link` statement asked for it.
    pub by_tester: bool,
}

impl LinkChange {
    /// `down` or `up`.
    pub fn state(&self) -> &'static str {
        if self.up { "up" } else { "down" }
    }
}

impl LinkHistory {
    pub fn was_down(&self) -> bool {
        !self.up_at_start || !self.changes.is_empty()
    }
}

impl Events {
    pub fn link(&self, port: PortId) -> Option<&LinkHistory> {
        self.links.iter().find(|link| link.port == port)
    }

    /// Whether a port that the trial allows to be down was down, or may have been because nobody watched it.
    pub(crate) fn may_have_been_down(&self, port: PortId) -> bool {
        self.link(port).is_none_or(LinkHistory::was_down)
    }

    /// Returns the start and the end of each time in which such a port may have been down.
    fn times_down(&self, port: PortId) -> Vec<(Time, Time)> {
        let Some(link) = self.link(port) else { return vec![(Time::ZERO, NEVER)] };
        let mut times = Vec::new();
        let mut down_since = (!link.up_at_start).then_some(Time::ZERO);
        for change in &link.changes {
            if !change.up {
                down_since.get_or_insert(change.earliest);
            } else if let Some(since) = down_since.take() {
                times.push((since, change.latest));
            }
        }
        times.extend(down_since.map(|since| (since, NEVER)));
        times
    }
}

impl StreamResults {
    /// Returns how many lost frames a dead link may have hidden, on `port` if there is one. `sent` frames were sent
    /// within `window`, and `received` has how many of them each port got.
    pub(super) fn unheard(
        &self,
        sent: u64,
        received: impl Iterator<Item = (PortId, u64)>,
        port: Option<PortId>,
        (start, end): (Time, Time),
    ) -> u64 {
        if self.dead_times.is_empty() {
            return 0;
        }
        let was_dead =
            |to: PortId| self.dead_times.iter().any(|&(dead, from, until)| dead == to && from < end && start < until);
        let mut dead = self.to.ports().iter().copied().filter(|&to| port.is_none_or(|port| port == to) && was_dead(to));
        let received: Vec<(PortId, u64)> = received.collect();
        if matches!(self.to, Destination::Any(_)) {
            let lost = sent.saturating_sub(received.iter().map(|&(_, frames)| frames).sum());
            return dead.next().map_or(0, |_| lost);
        }
        let received_on = |to: PortId| received.iter().find(|(port, _)| *port == to).map_or(0, |&(_, frames)| frames);
        dead.map(|to| sent.saturating_sub(received_on(to))).sum()
    }

    /// Notes that a destination's link was down. Frames that were already on their way then are missed too.
    fn note_dead_destination(&mut self, port: PortId, times: &[(Time, Time)]) {
        let tallies = self.classes.iter().flat_map(|class| &class.arrivals);
        let latency =
            tallies.filter_map(|(_, tally)| tally.latency.statistic(Statistic::Max)).max().unwrap_or_default();
        self.dead_times.extend(times.iter().map(|&(from, until)| (port, from - latency, until)));
    }
}

impl TrialResults {
    /// Returns how many frames never reached the device from a dead link, and might have added to a result as strays.
    /// Those that are missing where they were due are `unheard` instead.
    pub(crate) fn strays_of_dead_senders(&self, result: &ResultRef) -> Option<(u64, &str)> {
        let why = self.events.blind_spot.as_deref()?;
        let port = port_asked_about(&result.subject, result.at);
        let mut frames = 0;
        for stream in self.streams.iter().filter(|it| it.was_sent_on_dead_link && covers(&result.subject, it)) {
            if stream.to == Destination::None {
                frames += stream.frames_sent();
            } else if port.is_some_and(|port| !stream.to.ports().contains(&port)) {
                frames += stream.lost();
            }
        }
        (frames > 0).then_some((frames, why))
    }

    /// A port without a link sees no strays and no copies, and the frames that it should send provoke none.
    pub(crate) fn allow_for_links_down(&mut self, trial: &Trial) {
        for port in trial.links.ports() {
            if !self.events.may_have_been_down(port) {
                continue;
            }
            let name = &trial.port(port).name;
            let was = if self.events.link(port).is_some() { "was" } else { "may have been" };
            let why = format!(
                "port `{name}` {was} down, so frames that would show it may have gone unseen; \
                 ask this in a trial that keeps its links"
            );
            self.events.blind_spot.get_or_insert_with(|| why.clone());
            let is_unwanted = |metric| matches!(metric, Metric::Misdirected | Metric::Duplicates);
            let mut margin = Margin::more(is_unwanted, port, ANY_NUMBER, why);
            if trial.streams_from(port).next().is_some() {
                margin.port = None;
            }
            self.events.margins.push(margin);

            let times = self.events.times_down(port);
            for (stream, results) in trial.streams.iter().zip(&mut self.streams) {
                if stream.from == port {
                    results.was_sent_on_dead_link = true;
                    for &to in stream.to.ports() {
                        results.dead_times.extend(times.iter().map(|&(from, until)| (to, from, until)));
                    }
                }
                if stream.to.ports().contains(&port) {
                    results.note_dead_destination(port, &times);
                }
            }
        }
    }
}
