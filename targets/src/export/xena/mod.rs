//! A Xena port configuration for each port that sends or receives.

mod addresses;
mod content;
mod header;
mod modifier;
mod schedule;

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use trafspec_ir::program::PortId;
use trafspec_ir::trial::Stream;
use trafspec_wire::FCS_LEN;

use self::header::Head;
use self::schedule::Plan;
use super::tester::{Blueprint, Document, FileName, Findings, Job, Network};
use crate::common::hex;

const PORT: &str = "xena/port.xpc";
const SCRIPT: &str = "xena/resolve_gateways.py";
const SCRIPT_NAME: &str = "resolve_gateways.py";
pub(crate) const TEMPLATES: &[(&str, &str)] =
    &[(PORT, include_str!("port.xpc.j2")), (SCRIPT, include_str!("resolve_gateways.py.j2"))];

/// Counts, gaps and ranges are signed 32-bit numbers.
const MOST: u64 = i32::MAX as u64;
const NORMAL_TEST_PAYLOAD: usize = 20;
const USUAL_HEADER: usize = 128;

pub(crate) fn export(job: &Job<'_>, findings: &mut Findings) -> Vec<Document> {
    job.criteria().for_each(|criterion| findings.omit(criterion, "port configurations hold no criteria"));
    let blueprints: Vec<_> = job.trial.streams.iter().map(Blueprint::new).collect();
    let heads: Vec<_> = blueprints.iter().map(|blueprint| Head::new(blueprint, findings)).collect();
    // Both ends must agree on the kind of test payload, so all ports have one.
    let cramped = |head: &Head| (head.least_size as usize) < head.bytes.len() + NORMAL_TEST_PAYLOAD + FCS_LEN;
    let micro = heads.iter().any(|head| head.tracked && cramped(head));
    let mut plans = schedule::plan(job.trial, &heads, findings);
    let ports: BTreeSet<PortId> = job.trial.sending_ports().into_iter().chain(job.trial.receiving_ports()).collect();
    let network = Network::new(&[job.trial], findings);
    let mut resolving = Vec::new();
    let document = |id: PortId| {
        let (port, plan) = (job.trial.port(id), plans.remove(&id).unwrap_or_default());
        let mut mix = None;
        let streams = plan.turns.iter().map(|turn| {
            let (blueprint, head) = (&blueprints[turn.stream], &heads[turn.stream]);
            let stream = blueprint.stream;
            content::check_errors(stream, findings);
            let (short, long) = modifier::of(blueprint, findings);
            json!({
                "name": stream.name,
                "limit": if stream.count > MOST { -1 } else { stream.count as i64 },
                "rate": plan.period.is_none().then(|| content::rate(stream, port, findings)),
                "burst": turn.burst,
                "bad_fcs": stream.bad_fcs,
                "gaps": turn.gaps,
                "segments": head.segments,
                "header": hex(&head.bytes).to_uppercase(),
                "modifiers": short,
                "long_modifiers": long,
                "length": content::length(stream, head, &mut mix, findings),
                "payload": content::payload(stream, findings),
                "id": if head.tracked { turn.stream as i64 } else { -1 },
            })
        });
        let streams: Vec<Json> = streams.collect();
        let longest = plan.turns.iter().map(|turn| heads[turn.stream].bytes.len()).max().unwrap_or(0);
        let location = job.tester_port(id).and_then(|port| port.location.as_deref());
        let gateways = addresses::gateways(job.trial, &network, id, &plan);
        if !gateways.is_empty() {
            let help = format!("after loading the files, run {SCRIPT_NAME}, which is beside them");
            findings.warn(port.span, "cannot resolve a gateway from a port's file", help);
            findings.assume(port.span, "PS_ARPREQUEST uses neighbour discovery for an IPv6 header");
            let location = location.unwrap_or_default();
            resolving
                .push(json!({ "name": port.name, "location": location, "spare": streams.len(), "gateways": gateways }));
        }
        let context = json!({
            "port": port.name,
            "location": location,
            "speed": port.speed.to_string(),
            "ipv4": addresses::settings(port, network.interfaces(id), true, findings),
            "ipv6": addresses::settings(port, network.interfaces(id), false, findings),
            "mac": format!("{:012X}", port.mac.to_bits()),
            "micro": micro,
            "header_length": longest.next_power_of_two().max(USUAL_HEADER),
            "delay": plan.delay,
            "period": plan.period,
            "time_limit": time_limit(&plan, &job.trial.streams, findings),
            "mix": mix,
            "streams": streams,
        });
        Document { name: FileName::OfPort(id, "xpc"), template: PORT, context }
    };
    let mut documents: Vec<Document> = ports.into_iter().map(document).collect();
    if !resolving.is_empty() {
        let context = json!({ "ports": resolving });
        documents.push(Document { name: FileName::Fixed(SCRIPT_NAME), template: SCRIPT, context });
    }
    documents
}

/// In microseconds; 0 unless a stream has more frames than can be counted.
fn time_limit(plan: &Plan, streams: &[Stream], findings: &mut Findings) -> u64 {
    let own = || plan.turns.iter().map(|turn| &streams[turn.stream]);
    let Some(endless) = own().find(|stream| stream.count > MOST) else { return 0 };
    let window = own().map(|stream| stream.window).max().unwrap_or_default();
    let limit = format!("counts at most {MOST} frames in a stream");
    findings.differ(endless.spans.send, limit, format!("longer streams run until the port stops, after {window}"));
    schedule::micros(window).ceil().floor_u64()
}
