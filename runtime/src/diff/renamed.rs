//! Whether a rename in an editor changed anything but the name.

use std::collections::HashSet;

use trafspec_ir::program::Program;

use crate::notation::Node;

pub enum RenameEffect {
    OnlyTheName,
    /// The traffic with this name draws random values from its name, so it would send other frames.
    OtherRandomValues(String),
    OtherMeaning,
}

/// `names` are the old name and the new one. Nothing was moved, so the two programs number everything alike.
pub fn effect_of_rename(before: &Program, after: &Program, names: [&str; 2]) -> RenameEffect {
    let mut has_random_size = HashSet::new();
    for test in &before.tests {
        test.visit_with_rounds(&mut |test| {
            let measures = test.measures().filter(|(_, measure)| Node::of(&measure.size).any(&is_seeded_by_name));
            has_random_size.extend(measures.flat_map(|(_, measure)| measure.traffic.iter().map(|id| id.0)));
        });
    }
    for (id, (old, new)) in before.traffic.iter().zip(&after.traffic).enumerate() {
        if old.name != new.name && (has_random_size.contains(&id) || Node::of(old).any(&is_seeded_by_name)) {
            return RenameEffect::OtherRandomValues(old.name.clone());
        }
    }
    let [before, after] = [before, after].map(|program| {
        let mut tree = Node::of(program);
        tree.take("sources");
        hide_names(&mut tree, names);
        tree
    });
    if before == after { RenameEffect::OnlyTheName } else { RenameEffect::OtherMeaning }
}

fn is_seeded_by_name(node: &Node) -> bool {
    match (node.type_name(), node.variant()) {
        ("Generator", "random") => *node.get("seed") == Node::Unset,
        ("Payload", "random") => true,
        // The frames of such a stream get random IPv4 ids.
        ("Traffic", _) => *node.get("reassemble") == Node::Bool(true) || *node.get("fragment") != Node::Unset,
        _ => false,
    }
}

fn hide_names(node: &mut Node, names: [&str; 2]) {
    let is_word_char = |letter: char| letter.is_alphanumeric() || letter == '_';
    match node {
        // A lab file binds these names to commands.
        Node::Record(record) if matches!(record.type_name, "Action" | "Watch" | "Switching") => {}
        // The name of a field is part of its seed too.
        _ if node.type_name() == "Field" && node.any(&is_seeded_by_name) => {}
        Node::Text(text) => {
            let words = text.split_inclusive(|letter| !is_word_char(letter)).map(|piece| {
                let word = piece.trim_end_matches(|letter| !is_word_char(letter));
                if names.contains(&word) { &piece[word.len()..] } else { piece }
            });
            *text = words.collect();
        }
        _ => {
            // A slug may spell a name in another way, and follows from it.
            node.take("slug");
            node.children_mut().into_iter().for_each(|child| hide_names(child, names));
        }
    }
}
