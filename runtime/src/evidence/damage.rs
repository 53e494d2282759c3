//! Finds what makes a frame corrupted: its payload, a length or a checksum.

use trafspec_wire::bits::hex;
use trafspec_wire::dissect::HeaderSpan;
use trafspec_wire::{FCS_LEN, FieldLayout, Holder, bits};

use super::checksums::{Checksum, transports};
use super::comparison::Comparison;
use super::explain::difference;

/// What a router may change under a checksum, which it then mends.
const ROUTERS_OWN: [&str; 5] = ["ttl", "dscp", "ecn", "length", "checksum"];

/// Gives only the first cause that it finds, since a wrong payload or length makes checksums wrong too.
pub(super) fn find(frames: &Comparison<'_>) -> Vec<String> {
    let causes = [content, lengths, checksums, transport].into_iter().map(|cause| cause(frames));
    causes.into_iter().find(|findings| !findings.is_empty()).unwrap_or_else(|| vec![headers(frames)])
}

fn content(frames: &Comparison<'_>) -> Vec<String> {
    let Some(start) = frames.content_start else { return Vec::new() };
    let (sent, got) = (&frames.sent[frames.content.clone()], &frames.got[start..frames.content_end.max(start)]);
    let mut findings = Vec::new();
    let mut wrong = sent.iter().zip(got).enumerate().filter(|(_, (sent, got))| sent != got);
    if let Some((at, (sent, got))) = wrong.next() {
        let place = at.checked_sub(frames.raw_len).map_or(format!("raw byte {at}"), |at| format!("payload byte {at}"));
        let more = match wrong.count() {
            0 => String::new(),
            more => format!(" (and {more} more)"),
        };
        findings.push(difference(place, format!("{sent:#04x}"), format!("{got:#04x}{more}")));
    }
    // Without a signature to end it, more bytes are only padding.
    if got.len() < sent.len() || frames.signed && got.len() > sent.len() {
        let size = frames.got.len() + FCS_LEN;
        findings.push(difference("size", format!("{}B", size + sent.len() - got.len()), format!("{size}B")));
    }
    findings
}

fn lengths(frames: &Comparison<'_>) -> Vec<String> {
    let wrong = |(at, header): (usize, &HeaderSpan)| {
        let (declared, start) = (header.declared_end?, frames.content_start?);
        let right = match frames.origin(at) {
            Some(sent) => (frames.sent_headers[sent].declared_end? + start).checked_sub(frames.content.start)?,
            // A tunnel may take in the padding of the frame that it carries.
            None => declared.max(start + frames.content.len()).min(frames.got.len()),
        };
        let counted_from = header.start + header.protocol.length_excludes()?;
        let (right, declared) = (right.checked_sub(counted_from)?, declared - counted_from);
        (right != declared).then(|| difference(format!("{}.length", header.protocol.name()), right, declared))
    };
    frames.headers.iter().enumerate().filter_map(wrong).collect()
}

fn checksums(frames: &Comparison<'_>) -> Vec<String> {
    let (mut findings, mut changes) = (Vec::new(), Vec::new());
    for (at, header) in frames.headers.iter().enumerate() {
        let as_sent = frames.origin(at).and_then(|sent| Checksum::of(frames.sent, &frames.sent_headers, sent));
        let wrong = Checksum::of(frames.got, &frames.headers, at).filter(|checksum| !checksum.holds);
        let Some(Checksum { right, found, has_pseudo_header, .. }) =
            wrong.filter(|_| as_sent.is_none_or(|sent| sent.holds))
        else {
            continue;
        };
        let name = format!("{}.checksum", header.protocol.name());
        findings.push(difference(name, format!("{right:#06x}"), format!("{found:#06x}")));
        let ip = frames.headers[..at].iter().rposition(|outer| outer.protocol.is_ip());
        let addresses = ip.filter(|_| has_pseudo_header);
        let addresses = addresses.map(|ip| changed(frames, ip, |name| matches!(name, "src" | "dst")));
        for change in
            changed(frames, at, |name| !ROUTERS_OWN.contains(&name)).into_iter().chain(addresses.into_iter().flatten())
        {
            if !changes.contains(&change) {
                changes.push(change);
            }
        }
    }
    findings.extend(changes);
    findings
}

/// A replayed frame is damaged by a change to its transport header too, even if the checksum was mended.
fn transport(frames: &Comparison<'_>) -> Vec<String> {
    let at = transports(frames.got, &frames.headers).pop().map(|(at, _)| at);
    let Some((at, origin)) = at.and_then(|at| Some((at, frames.origin(at)?))) else { return Vec::new() };
    let mut findings = changed(frames, at, |name| name != "checksum");
    let options =
        |frame: &[u8], header: HeaderSpan| hex(&frame[header.start + header.protocol.blank().len()..header.end()]);
    let (sent, got) = (options(frames.sent, frames.sent_headers[origin]), options(frames.got, frames.headers[at]));
    findings.extend((sent != got).then(|| format!("tcp options: sent [{sent}], got [{got}]")));
    findings
}

/// The fields that are not as sent. The device may have meant to change them, as a NAT does.
fn changed(frames: &Comparison<'_>, at: usize, chosen: fn(&str) -> bool) -> Vec<String> {
    let header = &frames.headers[at];
    let change = |field: &FieldLayout| {
        let sent = frames.sent_headers[frames.origin(at)?].read(frames.sent, field)?;
        let got = bits::read(frames.got, header.locate(frames.got, field)?, field.width);
        let [was, is] = [sent, got].map(|value| field.kind.show(value));
        (sent != got).then(|| format!("{}.{}: sent {was}, got {is}", header.protocol.name(), field.name))
    };
    header
        .protocol
        .all_fields()
        .filter(|field| chosen(field.name) && !matches!(field.holder, Holder::Option(_)))
        .filter_map(change)
        .collect()
}

/// For headers that are too broken to be read.
fn headers(frames: &Comparison<'_>) -> String {
    let stack =
        |headers: &[HeaderSpan]| headers.iter().map(|found| found.protocol.name()).collect::<Vec<_>>().join(" / ");
    let sized = |headers, frame: &[u8]| format!("{} in {}B", stack(headers), frame.len() + FCS_LEN);
    format!("headers: sent {}, got {}", sized(&frames.sent_headers, frames.sent), sized(&frames.headers, frames.got))
}
