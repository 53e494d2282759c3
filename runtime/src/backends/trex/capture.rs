//! A capture on a server, whose frames are fetched while it runs.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use trafspec_ir::source::Problem;

use super::server::Server;

/// Even jumbo frames make a reply of only a few megabytes.
const FRAMES_IN_A_FETCH: usize = 500;

pub(super) struct Capture {
    pub id: u64,
    fetched: u64,
}

pub(super) struct CapturedFrame {
    /// The server's number for the port.
    pub port: u8,
    pub was_sent: bool,
    /// In seconds on the server's clock.
    pub time: f64,
    pub bytes: Vec<u8>,
}

#[derive(Deserialize)]
struct Fetched {
    pending: u64,
    pkts: Option<Vec<Packet>>,
}

#[derive(Deserialize)]
struct Packet {
    binary: String,
    origin: String,
    port: u8,
    ts: f64,
}

impl Capture {
    /// The server keeps up to `limit` frames until they are fetched, and drops what comes after.
    pub fn start(server: &mut Server, tx: &[u8], rx: &[u8], filter: &str, limit: u64) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Started {
            capture_id: u64,
        }
        let params =
            json!({ "command": "start", "mode": "fixed", "tx": tx, "rx": rx, "filter": filter, "limit": limit });
        let started: Started = server.call("capture", params)?;
        server.captures.push(started.capture_id);
        Ok(Self { id: started.capture_id, fetched: 0 })
    }

    /// The oldest frames that wait, and whether more do.
    pub fn fetch(&mut self, server: &mut Server) -> Result<(Vec<CapturedFrame>, bool), Problem> {
        let params = json!({ "command": "fetch", "capture_id": self.id, "pkt_limit": FRAMES_IN_A_FETCH });
        let fetched: Fetched = server.call("capture", params)?;
        let mut frames = Vec::new();
        for packet in fetched.pkts.unwrap_or_default() {
            let bytes = BASE64_STANDARD
                .decode(packet.binary)
                .map_err(|error| server.problem(format_args!("gave a frame that cannot be read: {error}")))?;
            frames.push(CapturedFrame { port: packet.port, was_sent: packet.origin == "TX", time: packet.ts, bytes });
        }
        self.fetched += frames.len() as u64;
        let has_more = fetched.pending > 0 && !frames.is_empty();
        Ok((frames, has_more))
    }

    pub fn stop(&self, server: &mut Server) -> Result<(), Problem> {
        server.command("capture", json!({ "command": "stop", "capture_id": self.id }))
    }

    /// How many frames passed the filter and have not been fetched.
    pub fn unfetched(&self, server: &mut Server) -> Result<u64, Problem> {
        let captures: Vec<Json> = server.call("capture", json!({ "command": "status" }))?;
        let matched = captures.iter().find(|it| it["id"] == self.id).and_then(|it| it["matched"].as_u64());
        let matched =
            matched.ok_or_else(|| server.problem("has lost our capture").help("is another client using it?"))?;
        Ok(matched.saturating_sub(self.fetched))
    }
}
