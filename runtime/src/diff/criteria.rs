//! The differences between two sets of criteria. They have no names, so each old one is paired with its likeliest heir.

use super::change::{Change, GeneralChange, Kind, told_apart};
use super::facts::paired;
use crate::notation::{Hint, Node, Notation};

pub(super) fn compare(old: &[Node], new: &[Node]) -> Vec<Change> {
    if old == new {
        return Vec::new();
    }
    let mut removed: Vec<&Node> = old.iter().collect();
    let mut added: Vec<&Node> = new.iter().collect();
    take_pairs(&mut removed, &mut added, Node::clone);
    let mut pairs = take_pairs(&mut removed, &mut added, results_in);
    pairs.extend(take_pairs(&mut removed, &mut added, without_subjects));
    pairs.extend(take_pairs(&mut removed, &mut added, first_subject));
    if removed.len() == added.len() {
        pairs.extend(take_pairs(&mut removed, &mut added, |_| Node::Unset));
    }
    pairs.extend(removed.into_iter().map(|criterion| [Some(criterion), None]));
    pairs.extend(added.into_iter().map(|criterion| [None, Some(criterion)]));
    pairs.into_iter().map(change).collect()
}

/// Removes from both lists the criteria that have a partner with the same key, and returns those pairs.
fn take_pairs<'n>(
    old: &mut Vec<&'n Node>,
    new: &mut Vec<&'n Node>,
    key: impl Fn(&Node) -> Node,
) -> Vec<[Option<&'n Node>; 2]> {
    let all_old = std::mem::take(old);
    let all_new = std::mem::take(new);
    let mut pairs = Vec::new();
    for pair in paired(&all_old, &all_new, |criterion| key(criterion)) {
        match pair {
            [Some(&before), Some(&after)] => pairs.push([Some(before), Some(after)]),
            [before, after] => {
                old.extend(before);
                new.extend(after);
            }
        }
    }
    pairs
}

fn results_in(criterion: &Node) -> Node {
    let items = criterion.get("condition").items().iter();
    Node::List(items.filter(|item| item.variant() == "result").cloned().collect())
}

fn first_subject(criterion: &Node) -> Node {
    let results = results_in(criterion);
    results.items().first().map(|first| first.content().get("subject").clone()).unwrap_or_default()
}

fn without_subjects(criterion: &Node) -> Node {
    let mut general = criterion.clone();
    general.edit(&mut |node| {
        if let Node::Record(result) = node
            && result.type_name == "ResultRef"
        {
            result.take("step");
            result.get_mut("subject").into_iter().for_each(|subject| *subject = Node::Text("*".to_owned()));
        }
    });
    general
}

fn without_values(mut criterion: Node) -> Node {
    criterion.edit(&mut |node| {
        if node.type_name() == "Value" {
            *node = Node::Unset;
        }
    });
    criterion
}

fn texts(pair: [Option<&Node>; 2]) -> [Option<String>; 2] {
    match pair {
        [Some(old), Some(new)] if old != new => told_apart([old, new], Hint::Plain).map(Some),
        _ => pair.map(|side| side.map(|criterion| Notation::FULL.plain(criterion))),
    }
}

fn change(pair: [Option<&Node>; 2]) -> Change {
    let [old, new] = texts(pair);
    let general = pair.map(|side| side.map(without_subjects));
    // If only the subjects changed, they are what the reader must see.
    let for_any_subject = if general[0] == general[1] {
        [old.clone(), new.clone()]
    } else {
        texts(general.each_ref().map(Option::as_ref))
    };
    let for_any_value = general.map(|side| side.map(|criterion| Notation::FULL.plain(&without_values(criterion))));
    let form = Some(GeneralChange { for_any_subject, for_any_value });
    Change { kind: Kind::Expect, name: String::new(), field: String::new(), old, new, form }
}
