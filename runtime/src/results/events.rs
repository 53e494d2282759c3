//! What happened beside a trial's traffic: the actions that ran, and the links that changed.

use trafspec_ir::program::{Metric, PortId};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Time;

use super::{Margin, TrialResults};

/// This stands for a count that has no bound.
const ANY_NUMBER: u64 = 1 << 48;

/// Every time is on the trial's clock.
#[derive(Clone, Debug, Default)]
pub struct Events {
    /// Each turn of each timed action, in order of their starts.
    pub actions: Vec<ActionRun>,
    /// The links that the trial allows to be down, if the back end watched them.
    pub links: Vec<LinkHistory>,
    /// Why frames may have gone unseen, if a link was down.
    pub(crate) blind_spot: Option<String>,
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
}

impl TrialResults {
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
            self.margins.push(margin);
        }
    }
}
