//! Open Traffic Generator configs: one flow for each stream.

mod devices;
mod headers;
mod pacing;

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value as Json, json};
use trafspec_ir::lab::{Driver, Lab};
use trafspec_ir::program::{Payload, Port, PortId};
use trafspec_ir::trial::{Stream, StreamId, Trial};
use trafspec_wire::{FCS_LEN, signature};

use self::devices::Devices;
pub use self::devices::Gateway;
use super::tester::{Document, FileName, Findings, Job};
use crate::common::{hex, otg_model};

pub(crate) const TEMPLATES: &[(&str, &str)] =
    &[("otg/config.json", "{{ config | json }}\n"), ("otg/notes.txt", include_str!("notes.txt"))];

/// The major and minor version of the model that first has `payload`.
pub const PAYLOAD_MODEL: (u32, u32) = (1, 35);
/// Ixia-c's manual allows so many flows from one port to another.
const USUAL_FLOWS: usize = 256;

/// Which of the spec's ports a config holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ports {
    /// Those that frames are sent from or to.
    Used,
    /// The others too, whose totals show frames that went astray.
    All,
}

pub struct Config {
    /// The body of `POST /config`.
    pub json: Json,
    pub gateways: Vec<Gateway>,
}

impl Config {
    /// Whether it has emulated devices, whose protocols must be started before the traffic.
    pub fn has_devices(&self) -> bool {
        self.json.get("devices").is_some()
    }
}

pub(crate) fn export(job: &Job<'_>, findings: &mut Findings) -> Vec<Document> {
    let config = config(job.trial, job.lab, Ports::Used, findings);
    let gateways: Vec<_> = config.gateways.iter().map(|it| format!("{} on `{}`", it.address, it.ethernet)).collect();
    let context = json!({ "has_devices": config.has_devices(), "gateways": gateways, "config": config.json });
    if let Some(stream) = job.trial.streams.iter().find(|stream| stream.payload != Payload::Zeros) {
        let (major, minor) = PAYLOAD_MODEL;
        let what = format!("has a `payload` only from model {major}.{minor} on");
        findings.warn(stream.spans.name, what, "for an older controller, leave `payload` out");
    }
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

/// The config must not be used if `findings` then holds an error.
pub fn config(trial: &Trial, lab: Option<&Lab>, which: Ports, findings: &mut Findings) -> Config {
    let mut devices = Devices::new(trial, findings);
    let flows: Vec<Json> =
        trial.numbered().map(|(id, stream)| flow(trial, id, stream, &mut devices, findings)).collect();
    if let Some(stream) = trial.streams.get(USUAL_FLOWS) {
        findings.assume(stream.spans.send, format!("the tester takes so many flows; Ixia-c may take {USUAL_FLOWS}"));
    }
    let used: BTreeSet<PortId> =
        trial.streams.iter().flat_map(|stream| receivers(trial, stream)).chain(trial.sending_ports()).collect();
    let largest = trial.streams.iter().map(|stream| stream.sizes.max()).max().unwrap_or(0);
    let mut names: HashSet<String> = trial.numbered().map(|(id, stream)| flow_name(id, stream)).collect();
    let mut ports = Vec::new();
    let mut layer1 = Vec::new();
    let mut emulated = Vec::new();
    for id in (0..trial.ports.len()).map(PortId).filter(|id| which == Ports::All || used.contains(id)) {
        let port = trial.port(id);
        let name = port_name(port);
        let link = format!("{name} link");
        if used.contains(&id) {
            emulated.extend(devices.of_port(id, findings));
        }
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
    let mut json = json!({ "ports": ports, "layer1": layer1 });
    if !emulated.is_empty() {
        json["devices"] = emulated.into();
    }
    json["flows"] = flows.into();
    Config { json, gateways: devices.gateways() }
}

/// Frames that the device must drop are looked for on every other port.
fn receivers(trial: &Trial, stream: &Stream) -> Vec<PortId> {
    match stream.to.ports() {
        [] => (0..trial.ports.len()).map(PortId).filter(|&port| port != stream.from).collect(),
        ports => ports.to_vec(),
    }
}

fn flow(trial: &Trial, id: StreamId, stream: &Stream, devices: &mut Devices<'_>, findings: &mut Findings) -> Json {
    let name = |port| port_name(trial.port(port));
    let rx_names: Vec<String> = receivers(trial, stream).into_iter().map(name).collect();
    let (rate, duration) = pacing::rate_and_duration(trial, stream, findings);
    if stream.has_no_payload() || stream.sizes.max() as usize - FCS_LEN < stream.packet.header_len() + signature::LEN {
        findings.assume(stream.spans.name, "frames with no room for instrumentation are counted, and sent as written");
    } else if !stream.signed {
        let instead = "the tester's instrumentation replaces a part of the payload";
        findings.differ(stream.spans.name, "marks the frames that it counts, despite `signature = false`", instead);
    }
    let between_ports = || union("port", json!({ "tx_name": name(stream.from), "rx_names": rx_names }));
    let mut flow = json!({
        "name": flow_name(id, stream),
        "tx_rx": devices.routed_ends(stream, findings).unwrap_or_else(between_ports),
        "packet": headers::packet(stream, findings),
        "size": pacing::size(stream, findings),
        "rate": rate,
        "duration": duration,
        // First bit to first bit: only the frame's own time on the wire is missing from our latency.
        // Ixia-c lacks the metric `loss`, which the counts of frames give anyway.
        "metrics": { "enable": true, "latency": { "enable": true, "mode": "cut_through" } },
    });
    if let Some(payload) = payload(stream, findings) {
        flow["payload"] = payload;
    }
    flow
}

/// Zeros are the default, and are left unsaid, so that controllers of an older model take the config.
fn payload(stream: &Stream, findings: &mut Findings) -> Option<Json> {
    let fixed = |bytes: &[u8]| union("fixed", json!({ "pattern": hex(bytes), "repeat": true }));
    Some(match &stream.payload {
        Payload::Zeros => return None,
        Payload::Incrementing => json!({ "choice": "increment_byte" }),
        Payload::Repeat(pattern) => fixed(pattern),
        Payload::Random => {
            findings.differ(stream.spans.name, "has no random payload", "every frame has the first one's payload");
            let length = stream.sizes.max() as usize - FCS_LEN - stream.packet.header_len();
            fixed(trafspec_ir::frames::PayloadSource::new(stream).bytes(0, length.max(1)))
        }
    })
}

fn union(choice: &str, member: Json) -> Json {
    json!({ "choice": choice, choice: member })
}
