//! Reads what a file from `run --capture` says about its run, in the file's own comment.

use trafspec_wire::capture::Reader;

use crate::evidence::{DIGEST_IN_COMMENT, DOUBT_IN_COMMENT, FAULT_IN_COMMENT};

const START_OF_COMMENT: &str = "trafspec: ";

/// Whether the file is the record of a run, which holds every frame that arrived and none that left.
pub(super) fn is_run_record(reader: &Reader) -> bool {
    reader.comments().first().is_some_and(|comment| comment.starts_with(START_OF_COMMENT))
}

/// The digest of the traffic that the run sent. Files of release 0.1.0 have none.
pub(super) fn digest(reader: &Reader) -> Option<&str> {
    text_after(reader, DIGEST_IN_COMMENT)?.split(';').next()
}

/// Whether the run sent the trial with this digest. A file that has no digest is taken at the name that it gives.
pub(super) fn is_of_trial(reader: &Reader, trial_digest: &str, trial_label: &str) -> bool {
    if let Some(digest) = digest(reader) {
        return digest == trial_digest;
    }
    let title = text_after(reader, "").and_then(|comment| comment.split(';').next());
    title.is_some_and(|title| title.trim_end_matches(" (simulated)") == trial_label)
}

/// Why the run was invalid, if it was.
pub(super) fn fault(reader: &Reader) -> Option<&str> {
    text_after(reader, FAULT_IN_COMMENT)
}

/// Why a failure in the run may not have been the device's.
pub(super) fn doubt(reader: &Reader) -> Option<&str> {
    text_after(reader, DOUBT_IN_COMMENT)
}

/// Tools that merge captures keep their comments, so all of them are searched.
fn text_after<'a>(reader: &'a Reader, words: &str) -> Option<&'a str> {
    let mut ours = reader.comments().iter().filter_map(|comment| comment.split_once(START_OF_COMMENT));
    ours.find_map(|(_, comment)| Some(comment.split_once(words)?.1))
}
