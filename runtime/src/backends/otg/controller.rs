//! What a controller is told and asked.

use std::net::IpAddr;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value as Json, json};
use trafspec_ir::lab::OtgSettings;
use trafspec_ir::source::Problem;

use super::counters::{PortRow, Row};
use super::http::{Call, Client, Request, quoted};
use crate::results::Remark;

const MOST_WARNINGS: usize = 20;
/// How long a run that is ending waits for an answer that it no longer needs for its results.
const PARTING_WAIT: Duration = Duration::from_secs(10);

pub(super) struct Controller(Client);

#[derive(Deserialize)]
struct Accepted {
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Metrics {
    flow_metrics: Vec<Row>,
}

#[derive(Deserialize)]
struct PortMetrics {
    port_metrics: Vec<PortRow>,
}

#[derive(Deserialize)]
struct Version {
    api_spec_version: String,
}

#[derive(Deserialize)]
struct States {
    #[serde(alias = "ipv6_neighbors")]
    ipv4_neighbors: Option<Vec<Neighbour>>,
}

/// An entry in the ARP or neighbour cache of an emulated interface.
#[derive(Deserialize)]
pub(super) struct Neighbour {
    pub ethernet_name: String,
    #[serde(rename = "ipv4_address", alias = "ipv6_address")]
    pub address: IpAddr,
    pub link_layer_address: Option<String>,
}

/// Traffic that may be running. Dropping this stops it, so that a panic does too.
pub(super) struct Transmission<'a> {
    /// `None` once it has been told to stop.
    controller: Option<&'a Controller>,
    /// The start, if the run was stopped before that was answered.
    unanswered: Option<Call<Accepted>>,
}

impl Accepted {
    fn remarks(self) -> Vec<Remark> {
        let remark =
            |text: &String| Remark::ControllerWarning { warning: format!("the controller warns: {}", quoted(text)) };
        self.warnings.iter().flatten().take(MOST_WARNINGS).map(remark).collect()
    }
}

fn transmit(task: &'static str, state: &str) -> Request {
    let traffic = json!({ "choice": "flow_transmit", "flow_transmit": { "state": state } });
    Request { task, route: "/control/state", body: Some(json!({ "choice": "traffic", "traffic": traffic })) }
}

fn protocols(task: &'static str, state: &str) -> Request {
    let protocol = json!({ "choice": "all", "all": { "state": state } });
    Request { task, route: "/control/state", body: Some(json!({ "choice": "protocol", "protocol": protocol })) }
}

impl Controller {
    pub fn new(settings: &OtgSettings, folder: &Path) -> Result<Self, Problem> {
        Client::new(settings, folder).map(Self)
    }

    /// The major and minor version of the model that it implements. `None` if it does not say.
    pub fn model_version(&self, stop: &AtomicBool) -> Option<(u32, u32)> {
        let request = Request { task: "give its version", route: "/capabilities/version", body: None };
        let version: Version = self.0.call(request, stop).ok()?;
        let mut numbers = version.api_spec_version.trim_start_matches('v').split('.').map(|part| part.parse().ok());
        Some((numbers.next()??, numbers.next()??))
    }

    /// Gives the controller's warnings.
    pub fn configure(&self, config: Json, stop: &AtomicBool) -> Result<Vec<Remark>, Problem> {
        let request = Request { task: "load the trial", route: "/config", body: Some(config) };
        self.0.call(request, stop).map(Accepted::remarks)
    }

    /// From here on, the emulated interfaces ask for their gateways and answer for their addresses.
    pub fn start_protocols(&self, stop: &AtomicBool) -> Result<Vec<Remark>, Problem> {
        self.0.call(protocols("bring up the ports' addresses", "start"), stop).map(Accepted::remarks)
    }

    /// The run is over by now, so a failure has nowhere to be reported. It leaves only ports that answer ARP.
    pub fn stop_protocols(&self) {
        self.0.begin::<Accepted>(protocols("take down the ports' addresses", "stop")).wait_for(PARTING_WAIT);
    }

    /// `choice` is `ipv4_neighbors` or `ipv6_neighbors`.
    pub fn neighbours(&self, choice: &str, stop: &AtomicBool) -> Result<Vec<Neighbour>, Problem> {
        let body = json!({ "choice": choice, choice: { "ethernet_names": [] } });
        let request = Request { task: "list its neighbours", route: "/monitor/states", body: Some(body) };
        Ok(self.0.call::<States>(request, stop)?.ipv4_neighbors.unwrap_or_default())
    }

    pub fn metrics(&self, stop: &AtomicBool) -> Result<Vec<Row>, Problem> {
        let body = json!({ "choice": "flow", "flow": { "flow_names": [] } });
        let request = Request { task: "give its metrics", route: "/monitor/metrics", body: Some(body) };
        Ok(self.0.call::<Metrics>(request, stop)?.flow_metrics)
    }

    pub fn port_metrics(&self, stop: &AtomicBool) -> Result<Vec<PortRow>, Problem> {
        let body = json!({ "choice": "port", "port": { "port_names": [] } });
        let request = Request { task: "give its ports' metrics", route: "/monitor/metrics", body: Some(body) };
        Ok(self.0.call::<PortMetrics>(request, stop)?.port_metrics)
    }

    /// A start that failed or timed out may yet have taken effect, so there is a transmission either way.
    pub fn start(&self, stop: &AtomicBool) -> (Transmission<'_>, Result<Vec<Remark>, Problem>) {
        let mut transmission = Transmission { controller: Some(self), unanswered: None };
        let call = self.0.begin(transmit("start the traffic", "start"));
        match call.wait(stop) {
            Some(answer) => (transmission, answer.map(Accepted::remarks)),
            None => {
                transmission.unanswered = Some(call);
                (transmission, Err(Problem::error("interrupted")))
            }
        }
    }

    /// Tries twice, since a signal or a stale connection can break one call.
    fn stop_traffic(&self) -> Result<(), Problem> {
        let attempt = || self.0.call_here::<Accepted>(&transmit("stop the traffic", "stop"));
        attempt().or_else(|_| attempt()).map(drop)
    }
}

impl Transmission<'_> {
    pub fn stop(&mut self) -> Result<(), Problem> {
        let Some(controller) = self.controller.take() else { return Ok(()) };
        let mut stopped = controller.stop_traffic();
        // That stop may have overtaken the start, so another follows the start's answer.
        if let Some(start) = self.unanswered.take() {
            let is_answered = start.wait_for(PARTING_WAIT).is_some();
            stopped = controller.stop_traffic();
            if !is_answered {
                stopped = stopped.and(Err(Problem::error("its controller has not answered the start")));
            }
        }
        stopped.map_err(|problem| {
            Problem::error(format!("the tester may still be sending: {}", problem.message))
                .help("stop it by hand, or wait until it has sent the trial's frames")
        })
    }
}

impl Drop for Transmission<'_> {
    fn drop(&mut self) {
        // Only a panic gets here unstopped, and it has nowhere to report a second failure.
        self.stop().ok();
    }
}
