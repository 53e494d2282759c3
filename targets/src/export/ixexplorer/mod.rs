//! The IxExplorer export: an IxTclHal script, and a listing of its streams.

mod criteria;
mod headers;
mod object;
mod sending;
mod udfs;
mod view;

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use trafspec_ir::program::{Destination, Metric, PortId};
use trafspec_ir::trial::Stream;
use trafspec_wire::Protocol;

use super::tester::{Blueprint, ChecksumMode, Document, FileName, Findings, Job};
use headers::Headers;
use object::Object;

pub(crate) const TEMPLATES: &[(&str, &str)] = &[
    ("ixexplorer/test.tcl", include_str!("test.tcl")),
    ("ixexplorer/judge.tcl", include_str!("judge.tcl")),
    ("ixexplorer/streams.txt", include_str!("streams.txt")),
];

const DEFAULT_UDFS: u8 = 4;
const STREAMS_PER_PORT: usize = 255;
/// A sequence number, a signature and a group id.
const GROUP_BYTES: usize = 10;
const TIMESTAMP_BYTES: usize = 6;
const FCS_BYTES: usize = 4;

pub(crate) fn export(job: &Job<'_>, findings: &mut Findings) -> Vec<Document> {
    let trial = job.trial;
    let groups = Groups::new(&trial.streams);
    let ports: Vec<Json> = ports(job).into_iter().map(|id| port(job, id, &groups, findings)).collect();
    let criteria = if job.config_only { Vec::new() } else { criteria::all(job, &groups, findings) };
    let tolerance = job.lab.map(|lab| lab.tolerance).unwrap_or_default();
    let context = json!({
        "ports": ports,
        "criteria": criteria,
        "config_only": job.config_only,
        "group_offset": groups.offset,
        "settle_ms": (trial.settle.0.to_f64() * 1e3).ceil() as u64,
        "longest_ns": (trial.end().0.to_f64() * (1.0 + tolerance.rate.to_f64()) + tolerance.lateness.0.to_f64()) * 1e9,
    });
    vec![
        Document { name: FileName::Fixed("test.tcl"), template: "ixexplorer/test.tcl", context: context.clone() },
        Document { name: FileName::Fixed("streams.txt"), template: "ixexplorer/streams.txt", context },
    ]
}

/// Idle ports are left to other users, unless a frame that strays there would count.
fn ports(job: &Job<'_>) -> BTreeSet<PortId> {
    let mut results = job.criteria().flat_map(|criterion| criterion.condition.results());
    if results.any(|result| result.metric == Metric::Misdirected) {
        return (0..job.trial.ports.len()).map(PortId).collect();
    }
    job.trial.sending_ports().into_iter().chain(job.trial.receiving_ports()).collect()
}

/// A receiver looks for packet groups at one offset, so all streams share it.
struct Groups {
    offset: usize,
    /// For each stream of the trial, whether it carries a group.
    members: Vec<bool>,
}

impl Groups {
    fn new(streams: &[Stream]) -> Self {
        let rooms: Vec<_> = streams.iter().map(Self::room).collect();
        let members =
            |offset: usize| rooms.iter().map(move |room| room.as_ref().is_some_and(|it| it.contains(&offset)));
        let starts: BTreeSet<usize> = rooms.iter().flatten().map(|room| *room.start()).collect();
        let offset = starts.into_iter().rev().max_by_key(|&at| members(at).filter(|&fits| fits).count()).unwrap_or(44);
        Self { offset, members: members(offset).collect() }
    }

    /// Whether a timestamp fits between the group and the FCS.
    fn is_timed(&self, group: usize, stream: &Stream) -> bool {
        self.members[group] && self.offset + GROUP_BYTES + TIMESTAMP_BYTES + FCS_BYTES <= stream.sizes.min() as usize
    }

    /// Where a group could start: in a signed payload that the device does not move, and under no fixed checksum.
    fn room(stream: &Stream) -> Option<std::ops::RangeInclusive<usize>> {
        let moved = stream.arrives.as_ref().is_some_and(|arrives| arrives.stack() != stream.packet.stack());
        let blueprint = Blueprint::new(stream);
        let native = Headers::new(&blueprint).native;
        let spoiled = (blueprint.checksums.iter())
            .any(|it| it.layer >= native && it.protocol != Protocol::Ipv4 && it.mode == ChecksumMode::Right);
        let last = (stream.sizes.min() as usize).checked_sub(GROUP_BYTES + FCS_BYTES)?;
        (stream.signed && !moved && !spoiled).then(|| stream.packet.header_len().next_multiple_of(2)..=last)
    }
}

fn port(job: &Job<'_>, id: PortId, groups: &Groups, findings: &mut Findings) -> Json {
    let (port, settings) = (job.trial.port(id), job.tester_port(id));
    let udfs = usize::from(settings.and_then(|it| it.udfs).unwrap_or(DEFAULT_UDFS));
    let sent: Vec<_> = job.trial.streams_from(id).collect();
    if let Some((_, stream)) = sent.get(STREAMS_PER_PORT) {
        findings.refuse(stream.spans.send, "holds 255 streams on a port", "send fewer, or use more ports");
        return Json::Null;
    }
    if sent.iter().map(|(_, stream)| stream.bit_rate().0.to_f64()).sum::<f64>() > port.speed.0.to_f64() * 1.000_001 {
        findings.assume(port.span, "a port takes streams that add up to over 100% if they run at different times");
    }
    if !job.config_only {
        findings.assume(job.spec.span, "`stat cget -transmitDuration`, which shows a slow sender, is in nanoseconds");
    }
    let mut needed = 0;
    let mut streams = Vec::new();
    for (number, &(group, stream)) in (1..).zip(&sent) {
        let grouped = groups.members[group.index()];
        let ordered = udfs::in_reachable_order(stream, findings);
        let blueprint = Blueprint::new(&ordered);
        let mut headers = Headers::new(&blueprint);
        let weights = sending::configure(&mut headers.stream, stream, port.speed, sent.len() == 1, findings);
        headers.stream.put("enableTimestamp", groups.is_timed(group.index(), stream));
        // The sequence number may take one of the card's UDFs.
        let fields = udfs::assign(&blueprint, &mut headers, udfs - usize::from(grouped), findings);
        needed = needed.max(fields.udfs.len() + usize::from(grouped));
        if stream.is_empty_tcp() && stream.sizes.min() as usize > stream.packet.header_len() + FCS_BYTES {
            findings.assume(stream.spans.packet, "the TCP checksum of a padded segment follows `ip -totalLength`");
        }
        if grouped {
            findings.assume(
                job.spec.span,
                "checksums cover the packet group and timestamp, and a repeated sequence number is a small or reverse error",
            );
        }
        let objects: Vec<Object> = [headers.stream].into_iter().chain(headers.objects).chain(fields.udfs).collect();
        streams.push(json!({
            "name": stream.name,
            "step": stream.step.as_ref().map(|step| &step.label),
            "id": number,
            "group": group.index(),
            "grouped": grouped,
            "count": stream.count,
            "size": stream.mean_size().to_f64(),
            "to": stream.to.ports().iter().map(|port| port.0).collect::<Vec<_>>(),
            "shared": matches!(stream.to, Destination::Any(_)),
            "objects": objects,
            "table": fields.table,
            "weights": weights,
            "view": view::first_frame(&blueprint),
        }));
    }
    json!({
        "name": port.name,
        "number": id.0,
        "variable": format!("TRAFSPEC_PORT_{}", id.0 + 1),
        "location": settings.and_then(|it| it.location.as_deref()).unwrap_or_default(),
        "megabits": (port.speed.0.to_f64() / 1e6).round() as u64,
        "udfs": needed,
        "streams": streams,
    })
}
