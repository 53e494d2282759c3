//! The streams that a script defines, and the trials that send them.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value as Json, json};
use trafspec_ir::program::{Destination, Generator, Pace, PortId};
use trafspec_ir::trial::{Stream, Trial};
use trafspec_ir::units::Exact;
use trafspec_wire::{FRAME_OVERHEAD, Protocol};

use super::headers::Headers;
use super::instrumentation::{Instrumentation, Mode, is_moved};
use super::object::Object;
use super::sending::{self, Timing};
use super::tcl::{self, Dictionary};
use super::{TestJob, interfaces, udfs, view};
use crate::export::tester::{Blueprint, ChecksumMode, Findings, Network};

const STREAMS_PER_PORT: usize = 255;
const FCS_BYTES: usize = 4;

pub(super) struct Streams<'a> {
    pub job: &'a TestJob<'a>,
    network: &'a Network,
    pub mode: Mode,
    /// A stream's number in the script is its place here. Trials that send the same stream share it.
    pub definitions: Vec<Json>,
    numbers: HashMap<String, usize>,
    /// The most UDFs that a stream of each port takes.
    pub udfs: BTreeMap<PortId, usize>,
}

pub(super) struct DefinedTrial {
    pub instrumentation: Instrumentation,
    /// The script's number for each of the trial's streams.
    pub numbers: Vec<usize>,
    /// The settings that the trial has whichever of its streams it sends.
    pub settings: Dictionary,
}

impl<'a> Streams<'a> {
    pub fn new(job: &'a TestJob<'a>, network: &'a Network, mode: Mode) -> Self {
        Self { job, network, mode, definitions: Vec::new(), numbers: HashMap::new(), udfs: BTreeMap::new() }
    }

    /// Defines the streams of a trial. `is_paced` picks those whose rate and count a procedure chooses.
    pub fn define(
        &mut self,
        trial: &Trial,
        is_paced: impl Fn(&Stream) -> bool,
        findings: &mut Findings,
    ) -> DefinedTrial {
        let instrumentation = Instrumentation::new(&trial.streams, self.mode);
        let mut by_port: BTreeMap<PortId, Vec<&Stream>> = BTreeMap::new();
        for stream in &trial.streams {
            by_port.entry(stream.from).or_default().push(stream);
        }
        for (&port, sent) in &by_port {
            if let Some(stream) = sent.get(STREAMS_PER_PORT) {
                findings.refuse(stream.spans.send, "holds 255 streams on a port", "send fewer, or use more ports");
                return DefinedTrial { instrumentation, numbers: Vec::new(), settings: Dictionary::default() };
            }
            let offered: f64 = sent.iter().map(|stream| stream.bit_rate().0.to_f64()).sum();
            if offered > trial.port(port).speed.0.to_f64() * 1.000_001 {
                let fact = "a port takes streams that add up to over 100% if they run at different times";
                findings.assume(trial.port(port).span, fact);
            }
        }

        let mut numbers = Vec::new();
        let mut unicast = true;
        for (group, stream) in trial.streams.iter().enumerate() {
            let ordered = udfs::in_reachable_order(stream, findings);
            let blueprint = Blueprint::new(&ordered);
            unicast &= is_unicast(&blueprint);
            let timing = if is_paced(stream) {
                Timing::ByProcedure
            } else {
                Timing::AsWritten { has_port_to_itself: by_port[&stream.from].len() == 1 }
            };
            let definition = self.definition(&blueprint, timing, &instrumentation, group, findings);
            let number = *self.numbers.entry(definition.to_string()).or_insert(self.definitions.len());
            if number == self.definitions.len() {
                self.definitions.push(definition);
            }
            numbers.push(number);
        }
        let actions = trial.actions.iter().map(|timed| {
            let every = timed.every.map_or(tcl::text(""), |every| every.0.to_string());
            format!("{} {} {every}", tcl::text(&timed.action.name), timed.after.0)
        });
        let settings = Dictionary::default()
            .with("settle", trial.settle.0)
            .with("actions", tcl::list(actions))
            .with("groupOffset", instrumentation.offset)
            .with_flag("dataIntegrity", instrumentation.data_integrity)
            .with_flag("unicast", unicast);
        DefinedTrial { instrumentation, numbers, settings }
    }

    fn definition(
        &mut self,
        blueprint: &Blueprint<'_>,
        timing: Timing,
        instrumentation: &Instrumentation,
        group: usize,
        findings: &mut Findings,
    ) -> Json {
        let stream = blueprint.stream;
        let port = &self.job.ports[stream.from.0];
        let grouped = instrumentation.grouped[group];
        let timed = instrumentation.timed[group];
        let mut headers = Headers::new(blueprint);
        let weights = sending::configure(&mut headers.stream, stream, port.speed, timing, findings);
        headers.stream.put("enableTimestamp", timed);
        // The sequence number may take one of the card's UDFs.
        let free_udfs = self.job.udfs(stream.from) - usize::from(grouped);
        let fields = udfs::assign(blueprint, &mut headers, free_udfs, findings);
        let needed = self.udfs.entry(stream.from).or_default();
        *needed = (fields.udfs.len() + usize::from(grouped)).max(*needed);
        if stream.is_empty_tcp() && stream.sizes.min() as usize > stream.packet.header_len() + FCS_BYTES {
            findings.assume(stream.spans.packet, "the TCP checksum of a padded segment follows `ip -totalLength`");
        }

        let mut plan = self.plan(stream, timing);
        for (key, has) in [("grouped", grouped), ("timed", timed), ("goodChecksums", has_good_checksums(blueprint))] {
            if !has {
                plan.put(key, 0);
            }
        }
        if !fields.udfs.is_empty() {
            plan.put("udfs", fields.udfs.len());
        }
        if let Some((gateway, interface)) = stream.next_hop.zip(self.network.gateway_interface(stream)) {
            plan.put("gateway", interfaces::address(gateway));
            plan.put("vlans", interfaces::vlan_ids(&self.network.interfaces(stream.from)[interface].vlans));
            headers.stream.replace("da", "$gatewayMac");
        }
        let objects: Vec<Object> = [headers.stream].into_iter().chain(headers.objects).chain(fields.udfs).collect();
        json!({
            "name": stream.name,
            "step": stream.step.as_ref().map(|step| &step.label),
            "port": port.name,
            "paced": timing == Timing::ByProcedure,
            "plan": plan.word(),
            "objects": objects,
            "table": fields.table,
            "weights": weights,
        })
    }

    /// What the script must know of a stream to judge its counters. library/trial.tcl has the defaults.
    fn plan(&self, stream: &Stream, timing: Timing) -> Dictionary {
        let mut plan = Dictionary::default()
            .with("name", tcl::text(&stream.name))
            .with("traffic", tcl::text(&self.job.program.traffic(stream.traffic).name))
            .with("from", stream.from.0)
            .with("to", tcl::list(stream.to.ports().iter().map(|port| port.0)))
            .with("minSize", stream.sizes.min())
            .with("maxSize", stream.sizes.max());
        if let Some(step) = &stream.step {
            plan.put("step", tcl::list([(step.number + 1).to_string(), tcl::text(&step.label)]));
        }
        if matches!(stream.to, Destination::Any(_)) {
            plan.put("shared", 1);
        }
        if is_moved(stream) {
            plan.put("resized", 1);
        }
        let paced_by_bits = !matches!(stream.pace, Pace::Frames(_));
        let knows_sizes = timing != Timing::ByProcedure && !sending::draws_sizes(stream);
        if timing == Timing::ByProcedure {
            plan.put("bits", (stream.sizes.mean() + FRAME_OVERHEAD.into()) * 8.into());
            plan.put("pacedByBits", u8::from(paced_by_bits));
        } else {
            plan.put("frames", stream.count);
            plan.put("start", stream.start.0);
            plan.put("window", stream.window.0);
            plan.put("lastFrame", stream.due(stream.count - 1).0);
        }
        if stream.sizes.fixed().is_none() {
            if knows_sizes {
                plan.put("bytes", stream.sizes.total(stream.count));
            } else if paced_by_bits {
                // This is four standard deviations of a size, at most, as a multiple of the mean.
                let range = Exact::from(stream.sizes.max() - stream.sizes.min());
                plan.put("uneven", (range * 2.into() / stream.sizes.mean()).ceil());
            }
        }
        plan
    }

    /// The streams of one trial as streams.txt lists them: by port, with their ids there.
    pub fn listing(&self, trial: &Trial, defined: &DefinedTrial) -> Vec<Json> {
        let mut listed = Vec::new();
        for port in trial.sending_ports() {
            for (id, (group, stream)) in (1..).zip(trial.streams_from(port)) {
                let Some(&number) = defined.numbers.get(group.index()) else { continue };
                let mut entry = self.definitions[number].clone();
                entry["id"] = json!(id);
                entry["view"] = view::first_frame(&Blueprint::new(stream));
                entry["group"] = json!(group.index());
                entry["grouped"] = json!(defined.instrumentation.grouped[group.index()]);
                entry["count"] = json!(stream.count);
                entry["size"] = json!(stream.mean_size().to_f64());
                entry["to"] = stream.to.ports().iter().map(|port| port.0).collect();
                entry["shared"] = json!(matches!(stream.to, Destination::Any(_)));
                entry["packet_group"] = json!(match self.mode {
                    _ if !defined.instrumentation.grouped[group.index()] => "none".to_owned(),
                    Mode::FixedOffset => format!("{}, from byte {}", group.index(), defined.instrumentation.offset),
                    Mode::AutoDetect => format!("{}, in automatic instrumentation", group.index()),
                });
                listed.push(entry);
            }
        }
        listed
    }
}

impl DefinedTrial {
    /// The trial's settings, when it sends all its streams.
    pub fn whole(self) -> Dictionary {
        self.settings.with("streams", tcl::list(self.numbers))
    }
}

/// Whether no frame has a group's MAC as its destination, so that frames to link-local groups cannot be ours.
fn is_unicast(blueprint: &Blueprint<'_>) -> bool {
    let first_byte_varies = blueprint.variations.iter().any(|field| field.changing().start < 8);
    !first_byte_varies && blueprint.frame(0)[0] & 1 == 0
}

/// Whether a bad checksum on arrival can only be the device's doing.
fn has_good_checksums(blueprint: &Blueprint<'_>) -> bool {
    blueprint.checksums.iter().all(|checksum| {
        let written = blueprint.stream.packet.layers[checksum.layer].get("checksum");
        let is_absent = checksum.protocol == Protocol::Udp && written == Some(&Generator::Constant(0));
        checksum.mode == ChecksumMode::Right || is_absent
    })
}
