//! The members of multicast groups, as the device has learned them from IGMP and MLD.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;

use trafspec_ir::program::{PortId, Snooping};

use super::TestTime;
use super::headers::MembershipChange;

/// A VLAN and a group.
type Key = (u16, IpAddr);

/// A port gets the group's frames from `from`, and before `until`.
struct Member {
    port: PortId,
    from: TestTime,
    until: TestTime,
}

pub(super) struct Groups {
    model: Snooping,
    /// A group takes its place from its first report until its last member has gone.
    members: HashMap<Key, Vec<Member>>,
    /// When a member of each group is due to go, in order of time.
    leaving: VecDeque<(TestTime, Key)>,
}

impl Groups {
    pub fn new(model: Snooping) -> Self {
        Self { model, members: HashMap::new(), leaving: VecDeque::new() }
    }

    pub fn change(&mut self, vlan: u16, change: &MembershipChange, port: PortId, now: TestTime) {
        self.expire(now);
        let key = (vlan, change.group);
        let known = self.members.get_mut(&key).and_then(|members| members.iter_mut().find(|it| it.port == port));
        match known {
            Some(member) if change.joins => member.until = TestTime::MAX,
            // A second leave does not put off the first.
            Some(member) if member.until == TestTime::MAX => {
                member.until = now + TestTime::from(self.model.leave_delay.picos().0);
                self.leaving.push_back((member.until, key));
            }
            None if change.joins => {
                let has_room = self.model.size.is_none_or(|size| (self.members.len() as u64) < size);
                if has_room || self.members.contains_key(&key) {
                    let from = now + TestTime::from(self.model.join_delay.picos().0);
                    self.members.entry(key).or_default().push(Member { port, from, until: TestTime::MAX });
                }
            }
            Some(_) | None => {}
        }
    }

    pub fn members(&self, key: Key, now: TestTime) -> impl Iterator<Item = PortId> {
        let members = self.members.get(&key).into_iter().flatten();
        members.filter(move |member| (member.from..member.until).contains(&now)).map(|member| member.port)
    }

    fn expire(&mut self, now: TestTime) {
        while let Some(&(_, key)) = self.leaving.front().filter(|(due, _)| *due <= now) {
            self.leaving.pop_front();
            let Some(members) = self.members.get_mut(&key) else { continue };
            members.retain(|member| member.until > now);
            if members.is_empty() {
                self.members.remove(&key);
            }
        }
    }

    pub fn floods_unknown(&self) -> bool {
        self.model.floods_unknown
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn flush(&mut self) {
        self.members.clear();
        self.leaving.clear();
    }
}
