//! Lines about what came instead of a host's answers. Resets and ICMP errors are in `messages`.

use trafspec_ir::matching::FieldReader;
use trafspec_ir::program::{FieldRef, Header, HeaderPattern, Pattern};
use trafspec_ir::trial::Trial;
use trafspec_wire::signature::TrialTag;
use trafspec_wire::{Protocol, dissect};

use super::Explainer;
use super::words::{count, counted};
use crate::results::{NonAnswer, WhyCode};

/// So many bytes are shown of what follows the transport header.
const PAYLOAD_SHOWN: usize = 8;

/// Returns the trial with the fields that the tester chose under this tag, if it chose any.
pub(super) fn as_sent(trial: &Trial, tag: TrialTag) -> Option<Trial> {
    if trial.streams.iter().all(|stream| stream.answer.is_none()) {
        return None;
    }
    let streams = trial.streams.iter().map(|stream| stream.in_trial(tag).into_owned()).collect();
    Some(Trial { streams, ..trial.clone() })
}

/// Shows a frame's transport header, and the values that it has in the other fields which the pattern sets.
fn describe(frame: &[u8], pattern: &Pattern) -> String {
    let innermost = dissect::headers(frame).last();
    let mut shown = Vec::new();
    let mut seen = Vec::new();
    for header in dissect::headers(frame) {
        let protocol = header.protocol;
        let telling: &[&str] = match protocol {
            _ if Some(header) != innermost => &[],
            Protocol::Tcp => &["src", "dst", "ack", "flags"],
            Protocol::Udp => &["src", "dst"],
            _ => &["type", "code", "id", "seq"],
        };
        let occurrence = seen.iter().filter(|&&other| other == protocol).count();
        seen.push(protocol);
        let mut fields = Vec::new();
        for field in protocol.fields().iter().filter(|it| telling.contains(&it.name) || pattern.sets(protocol, it.name))
        {
            let field = FieldRef { header: Header::Standard(protocol), occurrence, name: field.name.to_owned() };
            if let Some(value) = FieldReader::new(&field).and_then(|reader| reader.read(frame)) {
                fields.push(format!("{} = {}", field.name, field.show(value)));
            }
        }
        if !fields.is_empty() {
            shown.push(format!("{}({})", protocol.name(), fields.join(", ")));
        }
    }
    // Only the pattern knows what follows the transport header, so that is shown as bytes.
    let is_users = |header: &HeaderPattern| header.header.protocol().is_none();
    if let Some(innermost) = innermost.filter(|_| pattern.headers.iter().any(is_users)) {
        let end = innermost.declared_end.unwrap_or(frame.len()).min(innermost.end() + PAYLOAD_SHOWN).min(frame.len());
        let start = frame.get(innermost.end()..end).unwrap_or_default();
        shown.push(format!("a payload that starts {}", trafspec_wire::bits::hex(start)));
    }
    shown.join(" / ")
}

impl Explainer<'_> {
    pub(super) fn explain_non_answers(&mut self) {
        for (&(id, kind, port), (frames, first)) in &self.clues.non_answers {
            let Some(answer) = self.trial.stream(id).answer.as_ref().filter(|_| self.is_lossy(id)) else { continue };
            let port = &self.trial.port(port).name;
            let first = describe(first, &answer.pattern);
            let (code, text) = match kind {
                NonAnswer::Unlike => {
                    let replies =
                        if *frames == 1 { "1 reply".to_owned() } else { format!("{} replies", count(*frames)) };
                    let text = format!("{replies} on {port} did not match `{}`; the first is {first}", answer.pattern);
                    (WhyCode::OtherAnswer, text)
                }
                NonAnswer::OwnRequest => {
                    (WhyCode::RequestCameBack, format!("{} of its own requests came back on {port}", count(*frames)))
                }
                NonAnswer::Unrelated => {
                    let packets = counted(*frames, "packet");
                    let text =
                        format!("{packets} to its addresses on {port} fit none of its requests; the first is {first}");
                    (WhyCode::AnswerToNoRequest, text)
                }
            };
            self.add(&self.stream_subject(id), code, text);
        }
    }
}
