//! A device that forwards by what it has learned: MAC addresses, and the members of multicast groups.

mod addresses;
mod groups;
mod headers;

use trafspec_ir::frames::ScheduledFrame;
use trafspec_ir::program::{PortId, Switching};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{FinePicos, Picos};

use self::addresses::Addresses;
use self::groups::Groups;
use self::headers::{Content, HeaderReader};

/// Picoseconds since the test began, so that the tables need no change when a trial restarts the clock.
type TestTime = u128;

pub(super) struct Switch {
    addresses: Option<Addresses>,
    groups: Option<Groups>,
    ports: usize,
    /// When the current trial or wait began.
    epoch: TestTime,
}

impl Switch {
    /// Returns `None` for a `dut` that learns nothing, whose frames go where their `to` says.
    pub fn new(model: &Switching, ports: usize) -> Option<Self> {
        let addresses = model.addresses.map(Addresses::new);
        let groups = model.groups.map(Groups::new);
        (addresses.is_some() || groups.is_some()).then_some(Self { addresses, groups, ports, epoch: 0 })
    }

    pub fn flush(&mut self) {
        self.addresses.iter_mut().for_each(Addresses::flush);
        self.groups.iter_mut().for_each(Groups::flush);
    }

    pub fn entries(&self) -> u64 {
        (self.addresses.as_ref().map_or(0, Addresses::len) + self.groups.as_ref().map_or(0, Groups::len)) as u64
    }

    /// Makes `now` the new zero of time.
    pub fn restart_clock(&mut self, now: FinePicos) {
        self.epoch += TestTime::from(Picos::from_fine(now).0);
    }
}

/// Puts the frames of one trial through a switch.
pub(super) struct Forwarder {
    /// There is one for each stream.
    readers: Vec<HeaderReader>,
    chosen: Vec<PortId>,
}

impl Forwarder {
    pub fn new(trial: &Trial) -> Self {
        let readers = trial.numbered().map(|(id, stream)| HeaderReader::new(id, stream)).collect();
        Self { readers, chosen: Vec::new() }
    }

    /// Learns from a frame that is wholly in at `now`, and returns the ports that get it. `usual` are those of its `to`.
    #[inline(never)]
    pub fn route<'a>(
        &'a mut self,
        switch: &mut Switch,
        frame: ScheduledFrame,
        from: PortId,
        usual: &'a [PortId],
        now: FinePicos,
    ) -> &'a [PortId] {
        let now = switch.epoch + TestTime::from(Picos::from_fine(now).0);
        let Some(headers) = self.readers[frame.stream.index()].read(frame) else { return usual };
        if let Some(addresses) = &mut switch.addresses {
            addresses.learn((headers.vlan, headers.source), from, now);
        }
        let every_port = (0..switch.ports).map(PortId);
        self.chosen.clear();
        match (&headers.content, &mut switch.groups, &mut switch.addresses) {
            (Content::LinkControl, ..) => {}
            // The model has no router ports, to which a switch would pass these on.
            (Content::Membership(changes), Some(groups), _) => {
                changes.iter().for_each(|change| groups.change(headers.vlan, change, from, now));
            }
            (Content::Multicast(group), Some(groups), _) => {
                self.chosen.extend(groups.members((headers.vlan, *group), now));
                if self.chosen.is_empty() && groups.floods_unknown() {
                    self.chosen.extend(every_port);
                }
            }
            (_, _, Some(addresses)) => match addresses.port_of((headers.vlan, headers.destination)) {
                Some(port) => self.chosen.push(port),
                None => self.chosen.extend(every_port),
            },
            (_, _, None) => return usual,
        }
        self.chosen.retain(|&port| port != from);
        &self.chosen
    }
}
