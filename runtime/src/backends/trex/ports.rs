//! The servers' ports that a run holds. All that is changed on a server goes through here, so that it can be undone.

use std::hash::{BuildHasher, RandomState};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use trafspec_ir::lab::{TrexLocation, TrexSettings};
use trafspec_ir::program::{Port, PortId};
use trafspec_ir::source::Problem;

use super::server::{PortInfo, Server};

/// A port keeps its streams in named profiles. With names of our own, those that a user has left there stay as they are.
pub(super) const TRAFFIC: &str = "trafspec";
pub(super) const COUNTERS: &str = "trafspec_counters";
/// In filtered service mode, this bit passes the frames that are neither TCP nor UDP.
const NO_TCP_UDP: u8 = 1;
/// The server queues only so many pushed frames.
const FRAMES_IN_A_PUSH: usize = 128;
/// Frames keep the spec's MACs, so a port must take those for any address.
const RECEIVE_ALL: [&str; 2] = ["promiscuous", "multicast"];

/// How much of a port's traffic the server's receiving core sees, and so can capture.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ServiceMode {
    Off,
    /// Only a server in software mode has this one.
    Filtered,
    On,
}

pub(super) struct Ports {
    pub servers: Vec<Server>,
    /// By `PortId`.
    pub ports: Vec<HeldPort>,
    user: String,
    pub session: u32,
}

pub(super) struct HeldPort {
    pub name: String,
    /// An index into `Ports::servers`.
    pub server: usize,
    pub info: PortInfo,
    /// It is `None` until the port is ours.
    handler: Option<String>,
    service_as_found: ServiceMode,
    service: ServiceMode,
    enabled_attributes: Vec<&'static str>,
    /// The profiles that may hold streams of ours.
    loaded: Vec<&'static str>,
}

#[derive(Deserialize)]
pub(super) struct Status {
    owner: String,
    state: String,
    service: bool,
    #[serde(default)]
    service_filtered: bool,
    attr: Json,
}

impl Status {
    pub fn is_sending(&self) -> bool {
        !matches!(self.state.as_str(), "IDLE" | "STREAMS" | "DOWN")
    }

    pub fn has_link(&self) -> bool {
        self.attr["link"]["up"] == true
    }

    pub fn gigabits(&self) -> Option<f64> {
        self.attr["speed"].as_f64().filter(|&speed| speed > 0.0)
    }
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct PortTotals {
    pub opackets: u64,
    pub ipackets: u64,
    pub oerrors: u64,
    /// The card's own drops and damaged frames together.
    pub ierrors: u64,
}

impl Ports {
    /// Takes every port or none.
    pub fn acquire(ports: &[Port], locations: &[TrexLocation], settings: &TrexSettings) -> Result<Self, Problem> {
        // The name tells colleagues who has a port, and which process to end.
        let login = std::env::var("USER").unwrap_or_else(|_| "unknown".to_owned());
        let session = RandomState::new().hash_one(()) as u32;
        let user = format!("trafspec {} of {login} #{session:08x}", std::process::id());
        let mut all = Self { servers: Vec::new(), ports: Vec::new(), user, session };
        for (port, location) in ports.iter().zip(locations) {
            all.find(port, location, settings)?;
        }
        for id in all.ids() {
            all.take(id)?;
        }
        for id in all.ids() {
            all.prepare(id)?;
        }
        Ok(all)
    }

    pub fn ids(&self) -> impl Iterator<Item = PortId> + use<> {
        (0..self.ports.len()).map(PortId)
    }

    pub fn on_server(&self, server: usize) -> Vec<PortId> {
        self.ids().filter(|id| self.ports[id.0].server == server).collect()
    }

    /// The server's own numbers for the ports that we hold on it.
    pub fn numbers_on(&self, server: usize) -> Vec<u8> {
        self.on_server(server).iter().map(|id| self.ports[id.0].info.index).collect()
    }

    pub fn id_of(&self, server: usize, number: u8) -> Option<PortId> {
        self.ports.iter().position(|port| port.server == server && port.info.index == number).map(PortId)
    }

    pub fn server_of(&self, id: PortId) -> &Server {
        &self.servers[self.ports[id.0].server]
    }

    fn find(&mut self, port: &Port, location: &TrexLocation, settings: &TrexSettings) -> Result<(), Problem> {
        let known = self.servers.iter().position(|server| server.address == location.server);
        if known.is_none() {
            self.servers.push(Server::connect(location.server.clone(), settings.timeout.duration())?);
        }
        let at = known.unwrap_or(self.servers.len() - 1);
        let server = &self.servers[at];
        let Some(info) = server.info.ports.iter().find(|info| info.index == location.port) else {
            let mut numbers: Vec<u8> = server.info.ports.iter().map(|info| info.index).collect();
            numbers.sort_unstable();
            let help = format!("end the `location` of port `{}` with one of {numbers:?}", port.name);
            return Err(server.problem(format_args!("has no port {}", location.port)).help(help));
        };
        self.ports.push(HeldPort {
            name: port.name.clone(),
            server: at,
            info: info.clone(),
            handler: None,
            service_as_found: ServiceMode::Off,
            service: ServiceMode::Off,
            enabled_attributes: Vec::new(),
            loaded: Vec::new(),
        });
        Ok(())
    }

    fn in_use(&self, id: PortId, how: &str) -> Problem {
        let port = &self.ports[id.0];
        let number = port.info.index;
        let place = format!("port {number} of the TRex server {}", self.server_of(id).address);
        Problem::error(format!("port `{}` ({place}) {how}", port.name)).help(format!(
            "trafspec takes no port from anyone; if its user has gone, free it in TRex's console with \
             `acquire -f -p {number}`, `stop -p {number}` and `release -p {number}`"
        ))
    }

    fn take(&mut self, id: PortId) -> Result<(), Problem> {
        let status = self.read_status(id)?;
        if status.owner == self.user {
            let message = format!("port `{}` is another port's TRex port, under another name", self.ports[id.0].name);
            return Err(Problem::error(message).help("give each port a `location` of its own"));
        }
        if !status.owner.is_empty() {
            return Err(self.in_use(id, &format!("is held by `{}`", status.owner)));
        }
        if status.is_sending() {
            return Err(self.in_use(id, "is sending somebody else's traffic"));
        }
        // If the answer to the first call is lost, the port may be ours all the same. Asking again gives its handler.
        let params = json!({ "user": self.user, "session_id": self.session, "force": false });
        let handler = self.call(id, "acquire", params.clone()).or_else(|_| self.call(id, "acquire", params))?;
        self.ports[id.0].handler = Some(handler);
        Ok(())
    }

    fn prepare(&mut self, id: PortId) -> Result<(), Problem> {
        let status = self.status(id)?;
        let port = &mut self.ports[id.0];
        if status.service {
            port.service = ServiceMode::On;
        } else if status.service_filtered {
            port.service = ServiceMode::Filtered;
        }
        port.service_as_found = port.service;
        // A run that was killed may have left its streams.
        for profile in [TRAFFIC, COUNTERS] {
            self.command(id, "remove_all_streams", json!({ "profile_id": profile }))?;
        }
        for attribute in RECEIVE_ALL {
            if self.ports[id.0].info.is_prom_supported && status.attr[attribute]["enabled"] != true {
                self.ports[id.0].enabled_attributes.push(attribute);
                self.command(id, "set_port_attr", json!({ "attr": { attribute: { "enabled": true } } }))?;
            }
        }
        Ok(())
    }

    fn call<T: serde::de::DeserializeOwned>(
        &mut self,
        id: PortId,
        method: &str,
        mut params: Json,
    ) -> Result<T, Problem> {
        let port = &self.ports[id.0];
        params["port_id"] = json!(port.info.index);
        if let Some(handler) = &port.handler {
            params["handler"] = json!(handler);
        }
        let result = self.servers[port.server].call(method, params);
        result.map_err(|problem| Problem { message: format!("port `{}`: {}", port.name, problem.message), ..problem })
    }

    fn command(&mut self, id: PortId, method: &str, params: Json) -> Result<(), Problem> {
        self.call::<Json>(id, method, params).map(drop)
    }

    /// This must name no profile: the server dies if it is asked about one that it does not have.
    fn read_status(&mut self, id: PortId) -> Result<Status, Problem> {
        self.call(id, "get_port_status", json!({ "block": false }))
    }

    /// Fails if somebody has taken the port by force, and from then on leaves it alone.
    pub fn status(&mut self, id: PortId) -> Result<Status, Problem> {
        let status = self.read_status(id)?;
        if status.owner != self.user {
            self.ports[id.0].handler = None;
            self.ports[id.0].loaded.clear();
            return Err(self.in_use(id, &format!("was taken by `{}` during the run", status.owner)));
        }
        Ok(status)
    }

    pub fn totals(&mut self, id: PortId) -> Result<PortTotals, Problem> {
        self.call(id, "get_port_stats", json!({}))
    }

    pub fn set_service_mode(&mut self, id: PortId, mode: ServiceMode) -> Result<(), Problem> {
        let before = std::mem::replace(&mut self.ports[id.0].service, mode);
        if before == mode {
            return Ok(());
        }
        let is_filtered = mode == ServiceMode::Filtered;
        let mask = if is_filtered { NO_TCP_UDP } else { 0 };
        self.command(
            id,
            "service",
            json!({ "enabled": mode == ServiceMode::On, "filtered": is_filtered, "mask": mask }),
        )
    }

    /// Sends single frames, outside any stream.
    pub fn push(&mut self, id: PortId, frames: &[Vec<u8>]) -> Result<(), Problem> {
        let describe = |frame: &Vec<u8>| json!({ "binary": BASE64_STANDARD.encode(frame), "use_port_src_mac": false, "use_port_dst_mac": false });
        for chunk in frames.chunks(FRAMES_IN_A_PUSH) {
            self.command(id, "push_pkts", json!({ "pkts": Json::from_iter(chunk.iter().map(describe)) }))?;
        }
        Ok(())
    }

    pub fn add_stream(
        &mut self,
        id: PortId,
        profile: &'static str,
        number: usize,
        stream: Json,
    ) -> Result<(), Problem> {
        if !self.ports[id.0].loaded.contains(&profile) {
            self.ports[id.0].loaded.push(profile);
        }
        self.command(id, "add_stream", json!({ "profile_id": profile, "stream_id": number, "stream": stream }))
    }

    /// `at` is on the server's clock, and 0 is at once.
    pub fn start(&mut self, id: PortId, profile: &str, at: f64) -> Result<(), Problem> {
        // Without `force` the server refuses large bursts beside other streams. The link and the load have been checked.
        let as_written = json!({ "type": "raw", "op": "abs", "value": 1 });
        let params =
            json!({ "profile_id": profile, "mul": as_written, "duration": -1, "force": true, "start_at_ts": at });
        self.command(id, "start_traffic", params)
    }

    pub fn stop(&mut self, id: PortId, profile: &str) -> Result<(), Problem> {
        self.command(id, "stop_traffic", json!({ "profile_id": profile }))
    }

    /// Stops every port's traffic, whatever fails on the way. The streams stay, and with them their counters.
    pub fn stop_all(&mut self) -> Result<(), Problem> {
        let mut stopped = Ok(());
        for id in self.ids() {
            if self.ports[id.0].loaded.contains(&TRAFFIC) {
                let outcome = self.stop(id, TRAFFIC).or_else(|_| self.stop(id, TRAFFIC));
                // A profile that the server never got cannot be stopped, and need not be.
                let is_quiet = outcome.is_ok() || self.read_status(id).is_ok_and(|status| !status.is_sending());
                if !is_quiet {
                    stopped = stopped.and(outcome);
                }
            }
        }
        stopped.map_err(|problem| {
            Problem::error(format!("traffic may go on until its planned end: {}", problem.message))
                .help("stop it in TRex's console, with `acquire -f` and `stop`")
        })
    }

    /// Removes our streams, which ends their counting.
    pub fn clear(&mut self) -> Result<(), Problem> {
        let mut cleared = self.stop_all();
        for id in self.ids() {
            for profile in self.ports[id.0].loaded.clone() {
                if profile == COUNTERS {
                    // If this fails while the profile runs, so does the next call.
                    self.stop(id, profile).ok();
                }
                let removed = self.command(id, "remove_all_streams", json!({ "profile_id": profile }));
                if removed.is_ok() {
                    self.ports[id.0].loaded.retain(|loaded| *loaded != profile);
                }
                cleared = cleared.and(removed);
            }
        }
        cleared
    }

    /// Leaves each port as it was found, and releases it. Returns what could not be done.
    pub fn release(&mut self) -> Vec<Problem> {
        self.servers.iter_mut().for_each(Server::try_once_more);
        let mut problems = Vec::from_iter(self.clear().err());
        for server in &mut self.servers {
            problems.extend(server.remove_captures().err());
        }
        for id in self.ids() {
            if self.ports[id.0].handler.is_none() {
                continue;
            }
            let mut restored = self.set_service_mode(id, self.ports[id.0].service_as_found);
            for attribute in std::mem::take(&mut self.ports[id.0].enabled_attributes) {
                let params = json!({ "attr": { attribute: { "enabled": false } } });
                restored = restored.and(self.command(id, "set_port_attr", params));
            }
            let released = self.command(id, "release", json!({}));
            self.ports[id.0].handler = None;
            self.ports[id.0].loaded.clear();
            match released {
                Ok(()) => problems.extend(restored.err()),
                Err(problem) => problems.push(self.in_use(id, &format!("may still be held ({})", problem.message))),
            }
        }
        problems
    }
}

impl Drop for Ports {
    fn drop(&mut self) {
        self.release();
    }
}
