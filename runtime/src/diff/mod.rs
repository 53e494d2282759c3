//! Compares programs by what their tests send and judge.
//!
//! Each test becomes items, such as its streams and trials, and each item a list of facts. Facts are compared as trees
//! of the whole IR, so only what `notation::names` and `equivalent` set aside can go unreported. Text is made afterwards,
//! for the facts that differ.

mod captures;
mod change;
mod criteria;
mod equivalent;
mod facts;
mod json;
mod renamed;
mod test_facts;
mod text;
mod traffic;

use std::collections::HashMap;
use std::rc::Rc;

use hashlink::LinkedHashMap;
pub use renamed::{RenameEffect, effect_of_rename};
use trafspec_ir::program::{Program, Test, TrafficId};
use trafspec_ir::source::Problem;

use self::captures::Captures;
use self::change::{Change, Kind};
use self::facts::{Item, compare_items, paired};
use self::test_facts::{TestFacts, shared_items};

/// The changes between any number of pairs of specs.
#[derive(Default)]
pub struct Diff {
    /// Each change is kept once, with the indices in `changed_tests` of the tests that it touches.
    changes: LinkedHashMap<Rc<Change>, Vec<usize>>,
    changed_tests: Vec<ChangedTest>,
    /// This counts the tests that are on either side.
    tests: usize,
    captures: Captures,
}

struct ChangedTest {
    spec: String,
    name: String,
}

/// Two versions of one spec, and what has been found out about what their tests share.
struct Versions<'p> {
    old: &'p Program,
    new: &'p Program,
    of_ports: Vec<Rc<Change>>,
    have_same_macs: bool,
    of_traffic: HashMap<[Option<TrafficId>; 2], Vec<Rc<Change>>>,
}

impl Diff {
    /// Compares two versions of the spec that is called `spec`. A side is `None` if it has no such spec.
    ///
    /// Fails if a capture that a test replays cannot be read.
    pub fn add(&mut self, spec: &str, old: Option<&Program>, new: Option<&Program>) -> Result<(), Problem> {
        let mut versions = old.zip(new).map(|(old, new)| {
            let of_ports = compare_items(&shared_items(old), &shared_items(new));
            Versions {
                old,
                new,
                of_ports: of_ports.into_iter().map(Rc::new).collect(),
                have_same_macs: equivalent::have_same_macs(old, new),
                of_traffic: HashMap::new(),
            }
        });
        let [old_tests, new_tests] = [old, new].map(|program| program.map_or(&[][..], |program| &program.tests));
        for pair in paired(old_tests, new_tests, |test| &test.name) {
            let (test, changes) = match (pair, &mut versions) {
                ([Some(old), Some(new)], Some(versions)) => {
                    (new, versions.compare([old, new], [0, 0], &mut self.captures)?)
                }
                ([_, Some(added)], _) => (added, vec![Change::of_whole_test(added, true).into()]),
                ([Some(removed), _], _) => (removed, vec![Change::of_whole_test(removed, false).into()]),
                ([None, None], _) => continue,
            };
            self.record(spec, test, changes);
        }
        Ok(())
    }

    fn record(&mut self, spec: &str, test: &Test, changes: Vec<Rc<Change>>) {
        self.tests += 1;
        if changes.is_empty() {
            return;
        }
        let number = self.changed_tests.len();
        self.changed_tests.push(ChangedTest { spec: spec.to_owned(), name: test.name.clone() });
        for change in changes {
            match self.changes.get_mut(&change) {
                Some(tests) if tests.last() == Some(&number) => {}
                Some(tests) => tests.push(number),
                None => drop(self.changes.insert(change, vec![number])),
            }
        }
    }

    pub fn is_same(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn has_tests(&self) -> bool {
        self.tests > 0
    }
}

impl Versions<'_> {
    /// Compares two tests, or two rounds of a search, each from its first step of its own.
    fn compare(
        &mut self,
        [old, new]: [&Test; 2],
        first_steps: [usize; 2],
        captures: &mut Captures,
    ) -> Result<Vec<Rc<Change>>, Problem> {
        let before = TestFacts::new(self.old, old, first_steps[0]);
        let after = TestFacts::new(self.new, new, first_steps[1]);
        let mut changes = self.of_ports.clone();
        // A port's default MAC follows from the order of the ports, which must not count where no frame has that MAC.
        if self.have_same_macs && !before.uses_port_macs && !after.uses_port_macs {
            changes.retain(|change| !(change.kind == Kind::Port && change.field == "mac"));
        }
        for pair in paired(&before.traffic, &after.traffic, |(label, _)| label) {
            changes.extend_from_slice(self.compare_traffic(pair.map(|side| side.map(|(_, id)| *id)), captures)?);
        }
        changes.extend(compare_items(&before.items, &after.items).into_iter().map(Rc::new));
        changes.extend(criteria::compare(&before.criteria, &after.criteria).into_iter().map(Rc::new));

        // A search or a value that only one side has is among the changes above.
        let searches = [old, new].map(|test| Vec::from_iter(test.searches()));
        for pair in paired(&searches[0], &searches[1], |(_, search)| &search.name) {
            let [Some(&old_search), Some(&new_search)] = pair else { continue };
            for pair in paired(&old_search.1.rounds, &new_search.1.rounds, |round| &round.label) {
                let [Some(old_round), Some(new_round)] = pair else { continue };
                let rounds = [old.round(old_search, old_round), new.round(new_search, new_round)];
                changes.extend(self.compare(rounds.each_ref(), [old_search.0, new_search.0], captures)?);
            }
        }
        Ok(changes)
    }

    /// Many tests may send one stream, which is compared only once.
    fn compare_traffic(
        &mut self,
        ids: [Option<TrafficId>; 2],
        captures: &mut Captures,
    ) -> Result<&[Rc<Change>], Problem> {
        if !self.of_traffic.contains_key(&ids) {
            let mut items = |program, id: Option<TrafficId>| -> Result<Vec<Item>, Problem> {
                id.into_iter().map(|id| traffic::item(program, id, captures)).collect()
            };
            let changes = compare_items(&items(self.old, ids[0])?, &items(self.new, ids[1])?);
            self.of_traffic.insert(ids, changes.into_iter().map(Rc::new).collect());
        }
        Ok(&self.of_traffic[&ids])
    }
}
