//! Reads enough of a DNS message to tell whether a client would take it as the response to its query (RFC 5452, 9.1).

use super::message::{hash, word};

const HEADER: usize = 12;
/// These two bits start a pointer to a name that came earlier.
const POINTER: u8 = 0xc0;
const RCODE: u8 = 0x0f;
const TYPE_AND_CLASS: usize = 4;
/// A record's type, class and TTL come between its name and its length.
const BEFORE_LENGTH: usize = 8;

/// Returns where the name at `at` ends.
fn end_of_name(message: &[u8], mut at: usize) -> Option<usize> {
    loop {
        match *message.get(at)? {
            0 => return Some(at + 1),
            length if length & POINTER == POINTER => return Some(at + 2),
            length => at += 1 + usize::from(length),
        }
    }
}

/// Returns where the questions end, or `None` if they are not all there.
fn end_of_questions(message: &[u8]) -> Option<usize> {
    let mut at = HEADER;
    for _ in 0..word(message, 4)? {
        at = end_of_name(message, at)? + TYPE_AND_CLASS;
    }
    (at <= message.len()).then_some(at)
}

/// Returns a hash of the first question that is never 0, or `None` if there is no whole question.
pub(super) fn hash_of_question(message: &[u8]) -> Option<u32> {
    if word(message, 4)? == 0 {
        return None;
    }
    let name_end = end_of_name(message, HEADER)?;
    let type_and_class = message.get(name_end..name_end + TYPE_AND_CLASS)?;
    // Names are equal whatever the case of their letters.
    Some(hash((message[HEADER..name_end].to_ascii_lowercase(), type_and_class)) as u32 | 1)
}

fn has_its_records(response: &[u8]) -> Option<()> {
    let mut at = end_of_questions(response)?;
    for count_at in [6, 8, 10] {
        for _ in 0..word(response, count_at)? {
            let length_at = end_of_name(response, at)? + BEFORE_LENGTH;
            at = length_at + 2 + usize::from(word(response, length_at)?);
        }
    }
    (at <= response.len()).then_some(())
}

/// Returns what is wrong with a response. `question` is the hash of its query's.
pub(super) fn damage(response: &[u8], question: u32) -> Option<&'static str> {
    let Some(header) = response.first_chunk::<HEADER>() else { return Some("the DNS response has no whole header") };
    // A server that refuses a query need not repeat it.
    let is_bare_refusal = header[3] & RCODE != 0 && header[4..6] == [0, 0];
    if !is_bare_refusal && hash_of_question(response) != Some(question) {
        return Some("the DNS response has another question than its query");
    }
    // This holds for a truncated response too, or its counts would pass for an answer.
    if has_its_records(response).is_none() {
        return Some("the DNS response lacks records that its header counts");
    }
    None
}
