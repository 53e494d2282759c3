//! Matches the names that users type to those that exist. The grammar, the compiler and lab files all use it.
//!
//! Internal to the `trafspec` binary: nothing here is an interface for other programs.
#![doc(hidden)]

/// A longer name gets no suggestion, because comparing takes time in the square of the length.
const LONGEST_COMPARED: usize = 64;
const MOST_LISTED: usize = 40;

/// Whether two names differ only in spaces, as `p[1, 2]` and `p[1,2]` do.
pub fn same_name(one: &str, other: &str) -> bool {
    without_spaces(one).eq(without_spaces(other))
}

fn without_spaces(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|letter| !letter.is_whitespace())
}

/// The known name that `name` is most likely a slip for. About one letter in three may be wrong.
pub fn nearest<'k>(name: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let name = name.to_lowercase();
    if name.len() > LONGEST_COMPARED {
        return None;
    }
    let allowed = (name.chars().count() + 1) / 3;
    let similar = known.into_iter().filter(|known| known.len().abs_diff(name.len()) <= allowed + 1);
    let (distance, best) = similar.map(|known| (strsim::osa_distance(&name, &known.to_lowercase()), known)).min()?;
    (distance <= allowed).then_some(best)
}

/// Asks whether the nearest known name was meant, if one is near enough.
pub fn did_you_mean(name: &str, known: &[&str]) -> Option<String> {
    nearest(name, known.iter().copied()).map(|near| format!("did you mean `{near}`?"))
}

/// "Did you mean", or else the choices, as in "the fields are: …".
pub fn suggest(name: &str, known: &[&str], plural: &str) -> String {
    match did_you_mean(name, known) {
        Some(question) => question,
        None if known.is_empty() => format!("there are no {plural}"),
        None => format!("the {plural} are: {}", known[..known.len().min(MOST_LISTED)].join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_gets_a_question_and_another_word_gets_the_choices() {
        assert_eq!(suggest("Stearm", &["port", "stream"], "words"), "did you mean `stream`?");
        assert_eq!(suggest("flow", &["port", "stream"], "words"), "the words are: port, stream");
        assert_eq!(suggest("flow", &[], "words"), "there are no words");
    }

    #[test]
    fn only_spaces_are_ignored() {
        assert!(same_name("p[1, 2]", " p[1,2]"));
        assert!(!same_name("p[1, 2]", "P[1, 2]"));
    }
}
