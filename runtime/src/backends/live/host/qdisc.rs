//! The queueing disciplines between a packet socket and the link, which may drop, delay or reorder what the tester sends.

use std::io;

use super::netlink::{self, Interface, Qdisc};

/// These send as soon as the link is free, and in order of arrival.
const FIFOS: &[&str] = &["noqueue", "pfifo", "bfifo", "pfifo_fast", "pfifo_head_drop", "codel", "pie", "red", "mq"];
/// These send as soon as the link is free, but keep a queue for each flow or class. So does `fq` without a `maxrate`.
const SCHEDULERS: &[&str] =
    &["fq", "fq_codel", "fq_pie", "sfq", "sfb", "hhf", "prio", "mqprio", "multiq", "drr", "qfq", "ets", "skbprio"];
/// These count an `overlimit` whenever they make a frame wait.
const SHAPERS: &[&str] = &["tbf", "htb", "hfsc", "cbq", "cake"];
/// These only hold filters. Packet sockets get arrivals before the filters do, and what a filter takes on the way out is
/// missing from the interface's count of sent frames.
const FILTER_HOLDERS: &[&str] = &["clsact", "ingress"];

impl Qdisc {
    fn is_one_of(&self, kinds: &[&str]) -> bool {
        kinds.contains(&self.kind.as_str())
    }

    /// A count that rises whenever it may have kept a frame from a free link. For a kind that does not say when it
    /// does, such as `netem`, that is every frame.
    fn delays(&self) -> u32 {
        if self.is_one_of(SHAPERS) {
            self.overlimits
        } else if self.is_one_of(FIFOS) || self.is_one_of(SCHEDULERS) && !self.has_max_rate {
            0
        } else {
            self.packets
        }
    }

    fn keeps_order(&self) -> bool {
        self.is_one_of(FIFOS) || self.kind == "tbf"
    }

    fn is_same(&self, other: &Self) -> bool {
        (self.interface, self.handle, self.parent, &self.kind)
            == (other.interface, other.handle, other.parent, &other.kind)
    }
}

/// What the qdiscs on the way out of one interface have done since it was opened.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct QdiscCounters {
    /// Frames that the interface's own qdiscs dropped. Those that were refused at once count too, though they were
    /// sent again.
    pub drops: u64,
    /// The same for the qdiscs of other interfaces on the way.
    pub drops_elsewhere: u64,
    /// The times that a shaper held a frame back.
    pub delays: u64,
    /// The frames that are queued at this moment.
    pub backlog: u64,
}

/// Adds up the qdiscs' counters at each reading, so that a qdisc which is removed during a trial still counts.
#[derive(Default)]
pub(crate) struct QdiscWatch {
    previous: Vec<Qdisc>,
    totals: QdiscCounters,
}

impl QdiscWatch {
    pub fn read(&mut self, interface: &Interface) -> io::Result<QdiscCounters> {
        let qdiscs = qdiscs_of(&egress_path(interface)?)?;
        Ok(self.add(interface.index, qdiscs))
    }

    fn add(&mut self, interface: u32, qdiscs: Vec<Qdisc>) -> QdiscCounters {
        // A parent counts the frames of its children too, so the largest figure is taken and not the sum.
        let mut most = QdiscCounters::default();
        for qdisc in &qdiscs {
            let previous = self.previous.iter().find(|previous| previous.is_same(qdisc));
            // A counter that fell belongs to a qdisc that was replaced by one like it.
            let rise = |counter: fn(&Qdisc) -> u32| {
                let now = counter(qdisc);
                u64::from(now.checked_sub(previous.map_or(0, counter)).unwrap_or(now))
            };
            let drops = if qdisc.interface == interface { &mut most.drops } else { &mut most.drops_elsewhere };
            *drops = rise(|qdisc| qdisc.drops).max(*drops);
            most.delays = most.delays.max(rise(Qdisc::delays));
            most.backlog = most.backlog.max(qdisc.backlog.into());
        }
        self.totals.drops += most.drops;
        self.totals.drops_elsewhere += most.drops_elsewhere;
        self.totals.delays += most.delays;
        self.totals.backlog = most.backlog;
        self.previous = qdiscs;
        self.totals
    }
}

/// Whether a qdisc of these interfaces may let one flow overtake another.
pub(super) fn may_reorder(interfaces: &[Interface]) -> io::Result<bool> {
    Ok(qdiscs_of(interfaces)?.iter().any(|qdisc| !qdisc.keeps_order()))
}

fn qdiscs_of(interfaces: &[Interface]) -> io::Result<Vec<Qdisc>> {
    let mut qdiscs = netlink::qdiscs()?;
    qdiscs.retain(|qdisc| interfaces.iter().any(|interface| interface.index == qdisc.interface));
    qdiscs.retain(|qdisc| !qdisc.is_one_of(FILTER_HOLDERS));
    Ok(qdiscs)
}

/// The interfaces that a frame sent on this one may pass through.
pub(super) fn egress_path(interface: &Interface) -> io::Result<Vec<Interface>> {
    let all = netlink::interfaces()?;
    let mut path = interface.with_those_beneath(&all);
    // A filter can redirect frames to an `ifb`, which queues them and hands them back.
    let ifbs: Vec<Interface> = all.into_iter().filter(|other| other.kind == "ifb").collect();
    if !ifbs.is_empty() && netlink::has_egress_filters(interface.index)? {
        path.extend(ifbs);
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn qdisc(kind: &str, handle: u32) -> Qdisc {
        Qdisc { interface: 1, handle, kind: kind.to_owned(), packets: 100, ..Qdisc::default() }
    }

    #[test]
    fn only_a_qdisc_that_may_have_held_a_frame_counts_as_delaying() {
        let delays = |qdisc| QdiscWatch::default().add(1, vec![qdisc]).delays;
        for kind in ["noqueue", "mq", "fq_codel", "fq", "htb"] {
            assert_eq!(delays(qdisc(kind, 1)), 0, "{kind}");
        }
        assert_eq!(delays(Qdisc { overlimits: 3, ..qdisc("htb", 1) }), 3);
        assert_eq!(delays(Qdisc { has_max_rate: true, ..qdisc("fq", 1) }), 100);
        assert_eq!(delays(qdisc("netem", 1)), 100);
    }

    #[test]
    fn drops_count_once_and_outlast_their_qdisc() {
        let mut watch = QdiscWatch::default();
        let nested = |drops| vec![Qdisc { drops, ..qdisc("htb", 1) }, Qdisc { drops, ..qdisc("pfifo", 2) }];
        assert_eq!(watch.add(1, nested(5)).drops, 5);
        assert_eq!(watch.add(1, nested(7)).drops, 7);
        assert_eq!(watch.add(1, vec![qdisc("noqueue", 0)]).drops, 7);
        assert_eq!(watch.add(1, nested(1)).drops, 8);
    }
}
