//! A stateless TRex profile for each sending port, and a script that starts them if the ports have IP addresses.

mod engine;
mod instruction;
mod repair;
mod statistics;
mod stream;

use serde_json::{Value as Json, json};
pub use statistics::{Countable, countable};
pub use stream::{Marking, TrexStream};
use trafspec_ir::lab::TrexLocation;
use trafspec_ir::program::{Layer, Port, PortId};
use trafspec_ir::trial::{Stream, StreamId};
use trafspec_wire::{Protocol, bits};

use self::instruction::Instruction;
use self::stream::{Mode, Run};
use super::tester::{Blueprint, Document, FileName, Findings, Job, Network, Tester};

const PROFILE: &str = "trex/profile.py";
const SCRIPT: &str = "trex/start_traffic.py";
pub(crate) const TEMPLATES: &[(&str, &str)] =
    &[(PROFILE, include_str!("profile.py.j2")), (SCRIPT, include_str!("start_traffic.py.j2"))];

/// The modules of Python and of the TRex client, and our script.
const PYTHON_MODULES: &str = include_str!("python_modules.txt");
/// The server adds up its streams' rates, and takes a burst of this many frames for a stream at the line's rate.
const LARGE_BURST: u64 = 1000;
/// The fewest streams that a network card counts.
const FEWEST_COUNTERS: usize = 127;

pub(crate) fn export(job: &Job<'_>, findings: &mut Findings) -> Vec<Document> {
    job.criteria().for_each(|criterion| findings.omit(criterion, "profiles hold no criteria"));
    let trial = job.trial;
    let has_script = trial.ports.iter().any(has_ip_settings);
    let counts: Vec<Countable> = trial.streams.iter().map(countable).collect();
    let counted = counts.iter().filter(|count| !matches!(count, Countable::Never(_))).count();
    let looks_marked = trial.streams.iter().find(|stream| statistics::looks_marked(stream));
    let mut documents = Vec::new();
    for id in trial.sending_ports() {
        let port = trial.port(id);
        let streams: Vec<(StreamId, &Stream)> = trial.streams_from(id).collect();
        let described = streams.iter().map(|&(id, stream)| describe(id, stream, port, counts[id.index()], findings));
        let has_large_burst = streams.iter().any(|(_, stream)| stream.burst.min(stream.count) >= LARGE_BURST);
        let context = json!({
            "port": port.name,
            "streams": described.collect::<Vec<_>>(),
            "has_script": has_script,
            "has_gateway": streams.iter().any(|(_, stream)| stream.next_hop.is_some()),
            "needs_force": has_large_burst,
            "may_lack_counters": counted > FEWEST_COUNTERS,
            "spoils_stats": looks_marked.map(|stream| &stream.name),
        });
        documents.push(Document { name: FileName::ForPort(id, profile_name(port)), template: PROFILE, context });
    }
    if has_script {
        // The script answers for whole prefixes on any VLAN, so what other testers must be told of those is no finding.
        let network = Network::new(&[trial], &mut Findings::new(Tester::Trex, true));
        let ports: Vec<Json> = (0..trial.ports.len()).map(|at| describe_port(job, &network, PortId(at))).collect();
        let context = json!({ "ports": ports, "settle": trial.settle.0.to_f64() });
        documents.push(Document { name: FileName::Fixed("start_traffic.py"), template: SCRIPT, context });
    }
    documents
}

fn has_ip_settings(port: &Port) -> bool {
    !port.addresses.is_empty() || port.gateway.ipv4.is_some() || port.gateway.ipv6.is_some()
}

/// The client imports a profile as the module that the text before the first dot names. A name that Python already
/// has would load that module instead, or replace it.
fn profile_name(port: &Port) -> String {
    let slug = &port.slug;
    let is_module = slug.starts_with('_') || PYTHON_MODULES.split_whitespace().any(|module| module == slug);
    if is_module || slug.contains('.') { format!("port_{}.py", slug.replace('.', "_")) } else { format!("{slug}.py") }
}

/// The VLAN tags of a stream's first frame, each as its TPID and id.
fn vlan_tags(stream: &Stream) -> Vec<(u16, u16)> {
    let frame = Blueprint::new(stream).frame(0);
    let is_vlan = |layer: &&Layer| layer.protocol() == Some(Protocol::Vlan);
    let tag = |at: usize| (bits::read(&frame, 96 + 32 * at, 16) as u16, bits::read(&frame, 116 + 32 * at, 12) as u16);
    (0..stream.packet.outer_tags().take_while(is_vlan).count()).map(tag).collect()
}

/// What `--gateway` calls a stream's gateway: `198.18.0.1`, or `198.18.0.1%100` on VLAN 100.
fn gateway_name(stream: &Stream) -> Option<String> {
    let address = stream.next_hop?;
    let vlans: String = vlan_tags(stream).iter().map(|(_, id)| format!("%{id}")).collect();
    Some(format!("{address}{vlans}"))
}

fn describe(id: StreamId, stream: &Stream, port: &Port, count: Countable, findings: &mut Findings) -> Json {
    let trex = TrexStream::new(stream, port, Marking::None, findings);
    let vlan_varies = stream.packet.outer_tags().filter_map(|tag| tag.get("id")).any(|id| id.constant().is_none());
    if stream.next_hop.is_some() && vlan_varies {
        findings.assume(stream.spans.packet, "the gateway has the same MAC on each of the stream's VLANs");
    }
    let uncounted = match count {
        Countable::Never(why) => Some(why),
        _ => None,
    };
    json!({
        "number": id.index(),
        "name": stream.name,
        "frame": trex.template.chunks(32).map(crate::common::hex).collect::<Vec<_>>(),
        "has_ip": uncounted.is_none(),
        "uncounted": uncounted,
        "needs_software": count == Countable::InSoftwareMode,
        "gateway": gateway_name(stream),
        "runs": trex.runs.iter().map(describe_run).collect::<Vec<_>>(),
        "engine": trex.instructions.iter().map(Instruction::python).collect::<Vec<_>>(),
    })
}

fn describe_run(run: &Run) -> Json {
    let pps = run.pps;
    let (mode, arguments) = match run.mode {
        Mode::Continuous => ("STLTXCont", json!({ "pps": pps })),
        Mode::SingleBurst { frames } => ("STLTXSingleBurst", json!({ "pps": pps, "total_pkts": frames })),
        Mode::MultiBurst { frames, bursts, gap_micros } => {
            ("STLTXMultiBurst", json!({ "pps": pps, "pkts_per_burst": frames, "count": bursts, "ibg": gap_micros }))
        }
    };
    json!({ "start": run.start_micros, "mode": mode, "arguments": arguments })
}

/// A port as the script knows it. Without a `location`, ports are numbered in their order on a server on this host.
fn describe_port(job: &Job<'_>, network: &Network, id: PortId) -> Json {
    let port = job.trial.port(id);
    let written = job.tester_port(id).and_then(|tester| tester.location.as_deref());
    let location = written.and_then(|text| text.parse::<TrexLocation>().ok());
    let mut gateways = serde_json::Map::new();
    for (_, stream) in job.trial.streams_from(id) {
        if let Some(name) = gateway_name(stream) {
            let source = network.gateway_interface(stream).map(|at| network.interfaces(id)[at].address);
            gateways.insert(name, json!({ "source": source, "tags": vlan_tags(stream) }));
        }
    }
    let own_gateways = [port.gateway.ipv4.map(|it| it.to_string()), port.gateway.ipv6.map(|it| it.to_string())];
    let sends = job.trial.streams_from(id).next().is_some();
    json!({
        "name": port.name,
        "host": location.as_ref().map_or("localhost", |it| &it.server.host),
        "rpc_port": location.as_ref().map_or(4501, |it| it.server.rpc_port),
        "number": location.as_ref().map_or(id.0, |it| it.port.into()),
        "profile": sends.then(|| profile_name(port)),
        "mac": port.mac.to_string(),
        "addresses": port.addresses,
        "routers": own_gateways.into_iter().flatten().collect::<Vec<_>>(),
        "gateways": gateways,
    })
}
