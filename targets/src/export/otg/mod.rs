//! Open Traffic Generator configs: one flow for each stream.

mod headers;
mod pacing;

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value as Json, json};
use trafspec_ir::lab::{Driver, Lab};
use trafspec_ir::program::{Payload, Port, PortId};
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_wire::{FCS_LEN, signature};

use super::tester::{Document, FileName, Findings, Job};
use crate::common::{hex, otg_model};

pub(crate) const TEMPLATES: &[(&str, &str)] =
    &[("otg/config.json", "{{ config | json }}\n"), ("otg/notes.txt", include_str!("notes.txt"))];

pub(crate) fn export(job: &Job<'_>, findings: &mut Findings) -> Vec<Document> {
    let context = json!({ "config": config(job.trial, job.lab, findings) });
    job.criteria().for_each(|criterion| findings.omit(criterion, "configs hold no criteria"));
    let document = |name, template| Document { name: FileName::Fixed(name), template, context: context.clone() };
    // The notes are written even when there are none, so that an earlier export's cannot pass for this one's.
    vec![document("config.json", "otg/config.json"), document("notes.txt", "otg/notes.txt")]
}

/// Numbered, because a trial may send one stream twice.
pub fn flow_name(id: StreamId, stream: &Stream) -> String {
    format!("{}-{}", id.index() + 1, stream.name)
}

pub fn port_name(port: &Port) -> String {
    port.name.clone()
}

/// The body of `POST /config`. It must not be used if `findings` then holds an error.
pub fn config(trial: &Trial, lab: Option<&Lab>, findings: &mut Findings) -> Json {
    findings.unresolved_gateways(trial);
    let flows: Vec<Json> = trial.numbered().map(|(id, stream)| flow(trial, id, stream, findings)).collect();
    let used: BTreeSet<PortId> =
        trial.streams.iter().flat_map(|stream| receivers(trial, stream)).chain(trial.sending_ports()).collect();
    let largest = trial.streams.iter().map(|stream| stream.sizes.max()).max().unwrap_or(0);
    let mut names: HashSet<String> = trial.numbered().map(|(id, stream)| flow_name(id, stream)).collect();
    let (mut ports, mut layer1) = (Vec::new(), Vec::new());
    for port in used.into_iter().map(|id| trial.port(id)) {
        let (name, link) = (port_name(port), format!("{} link", port.name));
        if !(names.insert(name.clone()) && names.insert(link.clone())) {
            findings.refuse(port.span, "needs a name of its own for each port and flow", "rename this port");
        }
        let mut entry = json!({ "name": name });
        if let Some(Driver::Tester(tester)) = lab.and_then(|lab| lab.port(&port.name)).map(|port| &port.driver)
            && let Some(location) = &tester.location
        {
            entry["location"] = json!(location);
        }
        ports.push(entry);
        let mut settings = json!({ "name": link, "port_names": [name] });
        match otg_model::SPEEDS.iter().find(|(_, mbps)| port.speed.0 == (mbps * 1_000_000).into()) {
            Some((speed, _)) => settings["speed"] = json!(speed),
            None => findings.assume(port.span, format!("the port runs at {}, which `layer1` cannot set", port.speed)),
        }
        if largest > 1518 {
            settings["mtu"] = json!(largest.min(pacing::LARGEST_MTU));
        }
        layer1.push(settings);
    }
    json!({ "ports": ports, "layer1": layer1, "flows": flows })
}

/// Frames that the device must drop are looked for on every other port.
fn receivers(trial: &Trial, stream: &Stream) -> Vec<PortId> {
    match stream.to.ports() {
        [] => (0..trial.ports.len()).map(PortId).filter(|&port| port != stream.from).collect(),
        ports => ports.to_vec(),
    }
}

fn flow(trial: &Trial, id: StreamId, stream: &Stream, findings: &mut Findings) -> Json {
    let name = |port| port_name(trial.port(port));
    let rx_names: Vec<String> = receivers(trial, stream).into_iter().map(name).collect();
    let (rate, duration) = pacing::rate_and_duration(trial, stream, findings);
    if stream.is_empty_tcp() || stream.sizes.max() as usize - FCS_LEN < stream.packet.header_len() + signature::LEN {
        findings.assume(stream.spans.name, "frames with no room for instrumentation are counted, and sent as written");
    } else if !stream.signed {
        let instead = "the tester's instrumentation replaces a part of the payload";
        findings.differ(stream.spans.name, "marks the frames that it counts, despite `signature = false`", instead);
    }
    json!({
        "name": flow_name(id, stream),
        "tx_rx": union("port", json!({ "tx_name": name(stream.from), "rx_names": rx_names })),
        "packet": headers::packet(stream, findings),
        "payload": payload(stream, findings),
        "size": pacing::size(stream, findings),
        "rate": rate,
        "duration": duration,
        // First bit to first bit: only the frame's own time on the wire is missing from our latency.
        "metrics": { "enable": true, "loss": true, "latency": { "enable": true, "mode": "cut_through" } },
    })
}

fn payload(stream: &Stream, findings: &mut Findings) -> Json {
    let fixed = |bytes: &[u8]| union("fixed", json!({ "pattern": hex(bytes), "repeat": true }));
    match &stream.payload {
        Payload::Zeros => fixed(&[0]),
        Payload::Incrementing => json!({ "choice": "increment_byte" }),
        Payload::Repeat(pattern) => fixed(pattern),
        Payload::Random => {
            findings.differ(stream.spans.name, "has no random payload", "every frame has the first one's payload");
            let length = stream.sizes.max() as usize - FCS_LEN - stream.packet.header_len();
            fixed(trafspec_ir::frames::PayloadSource::new(stream).bytes(0, length.max(1)))
        }
    }
}

fn union(choice: &str, member: Json) -> Json {
    json!({ "choice": choice, choice: member })
}
