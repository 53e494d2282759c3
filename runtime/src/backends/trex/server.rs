//! The JSON-RPC of one TRex server.

use std::thread;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use trafspec_ir::lab::TrexServer;
use trafspec_ir::source::Problem;

use super::zmq::RequestSocket;

const TRY_AGAIN: i64 = -32001;
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(50);
/// After so many unanswered calls in a row, the server is taken for dead, so that a run's end does not wait for each.
const MOST_UNANSWERED: u32 = 2;
const PINGS: usize = 5;

pub(super) struct Server {
    pub address: TrexServer,
    pub info: SystemInfo,
    /// The captures that we have started there and not removed.
    pub captures: Vec<u64>,
    timeout: Duration,
    socket: Option<RequestSocket>,
    api_handle: Option<String>,
    calls: u64,
    unanswered: u32,
}

#[derive(Default, Deserialize)]
pub(super) struct SystemInfo {
    /// In software mode the server's cores see every arrival. Otherwise the card's filters choose some.
    #[serde(rename = "advanced_per_stream_stats")]
    pub is_software: bool,
    #[serde(rename = "dp_core_count_per_port")]
    pub cores_per_port: usize,
    pub ports: Vec<PortInfo>,
}

#[derive(Clone, Deserialize)]
pub(super) struct PortInfo {
    pub index: u8,
    pub is_prom_supported: bool,
    pub is_virtual: bool,
    pub rx: ReceiveInfo,
}

#[derive(Clone, Deserialize)]
pub(super) struct ReceiveInfo {
    caps: Vec<String>,
    counters: usize,
}

impl ReceiveInfo {
    /// How many streams the port can count.
    pub fn counters(&self) -> usize {
        if self.caps.iter().any(|it| it == "flow_stats") { self.counters } else { 0 }
    }

    pub fn has_latency(&self) -> bool {
        self.caps.iter().any(|it| it == "latency")
    }

    pub fn counts_bytes(&self) -> bool {
        self.caps.iter().any(|it| it == "rx_bytes")
    }
}

/// The server's clock at one instant of ours.
#[derive(Clone, Copy)]
pub(super) struct ClockReading {
    pub seconds: f64,
    pub at: Instant,
    pub uncertainty: Duration,
}

impl Server {
    pub fn connect(address: TrexServer, timeout: Duration) -> Result<Self, Problem> {
        let mut server = Self {
            address,
            info: SystemInfo::default(),
            captures: Vec::new(),
            timeout,
            socket: None,
            api_handle: None,
            calls: 0,
            unanswered: 0,
        };
        let version = json!({ "name": "STL", "major": 5, "minor": 1 });
        let synced: Json = server.call("api_sync_v2", version).map_err(|problem| {
            problem.help("check the port's `location`, and that TRex runs there in stateless mode: `./t-rex-64 -i`")
        })?;
        server.api_handle = synced["api_h"].as_str().map(str::to_owned);
        server.info = server.call("get_system_info", json!({}))?;
        Ok(server)
    }

    pub fn problem(&self, what: impl std::fmt::Display) -> Problem {
        Problem::error(format!("the TRex server {} {what}", self.address))
    }

    pub fn call<T: DeserializeOwned>(&mut self, method: &str, mut params: Json) -> Result<T, Problem> {
        if let Some(handle) = &self.api_handle {
            params["api_h"] = json!(handle);
        }
        let started = Instant::now();
        let mut reply = self.exchange(method, &params)?;
        while reply["error"]["code"] == TRY_AGAIN && started.elapsed() < self.timeout {
            thread::sleep(TRY_AGAIN_AFTER);
            reply = self.exchange(method, &params)?;
        }
        if let Some(error) = reply.get("error") {
            let why = error["specific_err"].as_str().or(error["message"].as_str()).unwrap_or("it gave no reason");
            return Err(self.problem(format_args!("refused `{method}`: {}", why.trim())).help("see the server's log"));
        }
        serde_json::from_value(reply["result"].take()).map_err(|error| {
            self.problem(format_args!("gave an answer to `{method}` that cannot be read: {error}")).help("use TRex v3")
        })
    }

    /// Makes a call whose result is of no interest.
    pub fn command(&mut self, method: &str, params: Json) -> Result<(), Problem> {
        self.call::<Json>(method, params).map(drop)
    }

    fn exchange(&mut self, method: &str, params: &Json) -> Result<Json, Problem> {
        let help = "check that it is still running, or raise `timeout` under [trex] in the lab file";
        if self.unanswered >= MOST_UNANSWERED {
            return Err(self.problem("has stopped answering").help(help));
        }
        self.calls += 1;
        let request = json!({ "jsonrpc": "2.0", "id": self.calls, "method": method, "params": params });
        let socket = match self.socket.take() {
            Some(socket) => Ok(socket),
            None => RequestSocket::connect((self.address.host.as_str(), self.address.rpc_port), self.timeout),
        };
        let exchanged = socket.and_then(|mut socket| Ok((socket.exchange(request.to_string().as_bytes())?, socket)));
        let (reply, socket) = exchanged.map_err(|error| {
            self.unanswered += 1;
            self.problem(format_args!("did not answer `{method}`: {error}")).help(help)
        })?;
        self.socket = Some(socket);
        self.unanswered = 0;
        let reply = serde_json::from_slice::<Json>(&reply).ok().filter(|reply| reply["id"] == self.calls);
        reply.ok_or_else(|| self.problem(format_args!("did not answer `{method}` in JSON-RPC")).help(help))
    }

    pub fn remove_capture(&mut self, id: u64) -> Result<(), Problem> {
        self.command("capture", json!({ "command": "remove", "capture_id": id }))?;
        self.captures.retain(|&known| known != id);
        Ok(())
    }

    pub fn remove_captures(&mut self) -> Result<(), Problem> {
        let mut removed = Ok(());
        for id in std::mem::take(&mut self.captures) {
            removed = removed.and(self.remove_capture(id));
        }
        removed
    }

    /// Gives a server that was taken for dead one more call.
    pub fn try_once_more(&mut self) {
        self.unanswered = self.unanswered.min(MOST_UNANSWERED - 1);
    }

    /// The quickest of a few pings says most about when the server read its clock.
    pub fn read_clock(&mut self) -> Result<ClockReading, Problem> {
        let mut best = self.ping()?;
        for _ in 1..PINGS {
            let reading = self.ping()?;
            if reading.uncertainty < best.uncertainty {
                best = reading;
            }
        }
        Ok(best)
    }

    fn ping(&mut self) -> Result<ClockReading, Problem> {
        #[derive(Deserialize)]
        struct Pong {
            ts: f64,
        }
        let asked = Instant::now();
        let pong: Pong = self.call("ping", json!({}))?;
        let uncertainty = asked.elapsed() / 2;
        Ok(ClockReading { seconds: pong.ts, at: asked + uncertainty, uncertainty })
    }
}
