//! A trial whose streams TRex counts, each as a packet group of its own.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};
use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::PortId;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Time;
use trafspec_targets::export::trex::TrexStream;

use super::clock::StartClock;
use super::latency::LatencyBounds;
use super::ports::{COUNTERS, Ports};
use super::trial::{Meter, PortActivity};
use super::unmarked::allow_for_unmarked;
use crate::backends::remote::{CountedStream, Counters, PortCounters, Unmarked, check_port_speeds};
use crate::results::{Remark, TesterReport, TrialResults};

const UNTIMED: &str = "TRex did not time just the frames of this stream that were received";

/// The server adds the quickest frames to a histogram only twice a second.
const HISTOGRAM_DELAY: Duration = Duration::from_millis(1200);

pub(super) struct Counted<'a> {
    trial: &'a Trial,
    tolerance: Tolerance,
    first_group: u32,
    streams: Vec<CountedStream<'a>>,
    /// By stream, as last read: the frames sent, and those that arrived on each port.
    sent: Vec<u64>,
    arrived: Vec<Vec<u64>>,
    unattributed: u64,
    /// The indices of the latency streams, and their histograms as last read.
    timed: Vec<usize>,
    histograms: Vec<Json>,
}

impl<'a> Counted<'a> {
    pub fn new(trial: &'a Trial, timed: Vec<usize>, tolerance: Tolerance, ports: &Ports) -> Self {
        Self {
            trial,
            tolerance,
            // A server's users share its group numbers, so ours start at a random one.
            first_group: ports.session >> 2,
            streams: CountedStream::all(trial, tolerance),
            sent: vec![0; trial.streams.len()],
            arrived: vec![vec![0; trial.ports.len()]; trial.streams.len()],
            unattributed: 0,
            histograms: vec![Json::Null; timed.len()],
            timed,
        }
    }

    fn group(&self, stream: usize) -> u32 {
        self.first_group + stream as u32
    }

    /// The `flow_stats` of a stream's request.
    pub fn statistics(&self, stream: usize) -> Json {
        let rule = if self.timed.contains(&stream) { "latency" } else { "stats" };
        json!({ "enabled": true, "rule_type": rule, "stream_id": self.group(stream) })
    }

    /// Makes several servers agree on what each mark means.
    ///
    /// A frame's mark is the number of a counter on the server that sent it, and a server counts only the groups of
    /// streams that it has started itself, each with its first free counter. So every server starts a paused copy of
    /// every stream, one at a time and in the same order.
    pub fn align_counters(&self, streams: &[TrexStream], ports: &mut Ports) -> Result<(), Problem> {
        for server in 0..ports.servers.len() {
            let active: Json = ports.servers[server].call("get_active_pgids", json!({}))?;
            if active["ids"]["flow_stats"].as_array().is_some_and(|groups| !groups.is_empty()) {
                let what = "has another user's counted streams, so it cannot count frames from another server";
                let help = "have those streams removed, or put all the ports on one server";
                return Err(ports.servers[server].problem(what).help(help));
            }
            let port = ports.on_server(server)[0];
            for (number, stream) in streams.iter().enumerate() {
                let mut paused = stream.requests().swap_remove(0);
                paused["start_paused"] = json!(true);
                paused["isg"] = json!(0);
                paused["mode"] =
                    json!({ "type": "single_burst", "total_pkts": 1, "rate": { "type": "pps", "value": 1 } });
                paused["vm"] = json!({ "instructions": [] });
                paused["flow_stats"] = self.statistics(number);
                ports.add_stream(port, COUNTERS, number, paused)?;
                ports.start(port, COUNTERS, 0.0)?;
                ports.stop(port, COUNTERS)?;
            }
        }
        Ok(())
    }

    /// Only a run with one server has latency streams.
    fn read_histograms(&mut self, ports: &mut Ports) -> Result<(), Problem> {
        let groups: Vec<u32> = self.timed.iter().map(|&stream| self.group(stream)).collect();
        if !groups.is_empty() {
            let reply: Json = ports.servers[0].call("get_pgid_stats", json!({ "pgids": groups }))?;
            let histogram = |group: &u32| reply["latency"][group.to_string()]["lat"]["histogram"].clone();
            self.histograms = groups.iter().map(histogram).collect();
        }
        Ok(())
    }

    /// Of the latency stream at this index of `timed`, if its histogram holds just the frames that it received.
    fn latency(&self, at: usize) -> Option<LatencyBounds> {
        let stream = self.timed[at];
        let received = self.arrived[stream][self.trial.streams[stream].to.ports().first()?.0];
        let bounds = LatencyBounds::read(&self.histograms[at]);
        (bounds.upper.count() == received).then_some(bounds)
    }

    fn add_latencies(&self, results: &mut TrialResults) {
        let mut all = Vec::new();
        for (at, &stream) in self.timed.iter().enumerate() {
            let Some(bounds) = self.latency(at) else { continue };
            let stream = &mut results.streams[stream];
            stream.unmeasured.retain(|&(_, why)| why != UNTIMED);
            for (port, tally) in &mut stream.classes[0].arrivals {
                if stream.to.ports().contains(port) {
                    tally.latency = bounds.upper.clone();
                }
            }
            all.push(bounds);
        }
        if !all.is_empty() {
            results.tester.add(Remark::TrexLatencyRounded);
            results.margins.extend(LatencyBounds::margins(&all));
        }
    }

    /// By `PortId`.
    fn unmarked(&self, activity: &[PortActivity]) -> Vec<Unmarked> {
        let on_port = |(at, port): (usize, &PortActivity)| {
            let counted: u64 = self.arrived.iter().map(|by_port| by_port[at]).sum();
            let frames = port.arrived.saturating_sub(counted + port.control_frames);
            Unmarked { port: PortId(at), frames, includes_control_frames: !port.is_software }
        };
        activity.iter().enumerate().map(on_port).collect()
    }
}

impl Meter for Counted<'_> {
    fn poll(&mut self, ports: &mut Ports, clock: &StartClock) -> Result<(), Problem> {
        let groups: Vec<u32> = (0..self.streams.len()).map(|stream| self.group(stream)).collect();
        let asked = Instant::now();
        let mut by_server = Vec::new();
        for server in &mut ports.servers {
            let mut reply: Json = server.call("get_pgid_stats", json!({ "pgids": groups }))?;
            by_server.push(reply["flow_stats"].take());
        }
        let moment = clock.moment_since(asked);
        let errors = by_server.iter().flat_map(|groups| [&groups["g"]["rx_err"], &groups["g"]["tx_err"]]);
        self.unattributed =
            errors.filter_map(Json::as_object).flat_map(|it| it.values()).filter_map(Json::as_u64).sum();

        for (at, stream) in self.trial.streams.iter().enumerate() {
            let read = |key: &str, id: PortId| {
                let port = &ports.ports[id.0];
                by_server[port.server][groups[at].to_string()][key][port.info.index.to_string()].as_u64()
            };
            // A count that is missing must not be taken for 0.
            let count = |key: &str, id: PortId| {
                let what = format!("gave no count of `{}` for port `{}`", stream.name, ports.ports[id.0].name);
                read(key, id).ok_or_else(|| ports.server_of(id).problem(what).help("is another client using it?"))
            };
            let mut arrivals = Vec::new();
            for port in ports.ids() {
                let frames = count("rp", port)?;
                self.arrived[at][port.0] = frames;
                arrivals.push(PortCounters { port, frames, bytes: read("rb", port), latency: Err(UNTIMED) });
            }
            self.sent[at] = count("tp", stream.from)?;
            self.streams[at].observe(Counters { sent: self.sent[at], arrivals }, moment);
        }
        Ok(())
    }

    fn next_poll(&self, now: Time) -> Time {
        now + self.streams.iter().map(|stream| stream.pause(now)).min().unwrap_or(Time::ZERO)
    }

    fn has_failed(&self) -> bool {
        self.streams.iter().any(CountedStream::has_failed)
    }

    fn sent_and_received(&self) -> (u64, u64) {
        (self.sent.iter().sum(), self.arrived.iter().flatten().sum())
    }

    fn read_last(&mut self, ports: &mut Ports, clock: &StartClock) -> Result<(), Problem> {
        self.poll(ports, clock)?;
        self.read_histograms(ports)?;
        let started = Instant::now();
        while started.elapsed() < HISTOGRAM_DELAY && (0..self.timed.len()).any(|at| self.latency(at).is_none()) {
            thread::sleep(HISTOGRAM_DELAY / 10);
            self.read_histograms(ports)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, activity: &[PortActivity], mut tester: TesterReport) -> TrialResults {
        tester.add(Remark::TrexCounted);
        if self.unattributed > 0 {
            tester.add(Remark::TrexUnattributed { frames: self.unattributed });
        }
        for (at, port) in activity.iter().enumerate() {
            let sent = self.trial.streams_from(PortId(at)).map(|(id, _)| self.sent[id.index()]);
            port.check_sent(sent.sum(), &mut tester);
        }
        tester.remarks.extend(check_port_speeds(self.trial, &self.streams, self.tolerance));
        let streams = std::mem::take(&mut self.streams).into_iter().map(|stream| stream.finish(&mut tester)).collect();
        let mut results = TrialResults::new(streams, tester, 0);
        self.add_latencies(&mut results);
        allow_for_unmarked(self.trial, &self.unmarked(activity), &mut results);
        results
    }
}
