//! The checksum of stored results, which shows that they were edited.
//!
//! It covers values and not their spelling, so other indentation, line endings or order of keys leave it alone.

use ring::digest::{Context, Digest, SHA256};
use serde_json::Value as Json;

pub(super) fn digest(value: &Json) -> Digest {
    let mut context = Context::new(&SHA256);
    add(value, &mut context);
    context.finish()
}

/// Combines digests into the text that is stored.
pub(super) fn in_hex<'a>(digests: impl IntoIterator<Item = &'a Digest>) -> String {
    let mut context = Context::new(&SHA256);
    digests.into_iter().for_each(|digest| context.update(digest.as_ref()));
    context.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn add(value: &Json, context: &mut Context) {
    match value {
        Json::Null => add_mark(b'0', 0, context),
        Json::Bool(truth) => add_mark(b'b', u64::from(*truth), context),
        // Adding 0 makes -0 and 0 alike.
        Json::Number(number) => add_mark(b'n', (number.as_f64().unwrap_or_default() + 0.0).to_bits(), context),
        Json::String(text) => add_text(text, context),
        Json::Array(items) => {
            add_mark(b'[', items.len() as u64, context);
            items.iter().for_each(|item| add(item, context));
        }
        Json::Object(object) => {
            add_mark(b'{', object.len() as u64, context);
            let mut entries: Vec<_> = object.iter().collect();
            entries.sort_unstable_by_key(|&(key, _)| key);
            for (key, value) in entries {
                add_text(key, context);
                add(value, context);
            }
        }
    }
}

fn add_text(text: &str, context: &mut Context) {
    add_mark(b'"', text.len() as u64, context);
    context.update(text.as_bytes());
}

fn add_mark(kind: u8, number: u64, context: &mut Context) {
    context.update(&[kind]);
    context.update(&number.to_be_bytes());
}
