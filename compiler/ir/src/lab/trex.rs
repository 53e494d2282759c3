//! What a lab file says of TRex servers.

use std::fmt;
use std::str::FromStr;

use crate::units::Time;

/// Where a server answers JSON-RPC unless it is told otherwise.
const USUAL_RPC_PORT: u16 = 4501;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrexServer {
    /// A name or an address, without brackets.
    pub host: String,
    pub rpc_port: u16,
}

/// `host:4501;0`, or `host;0` for the usual TCP port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrexLocation {
    pub server: TrexServer,
    pub port: u8,
}

/// The lab file's `[trex]`.
#[derive(Clone, Debug, PartialEq)]
pub struct TrexSettings {
    /// For each call.
    pub timeout: Time,
    /// A trial of more frames than this is counted by TRex, and not captured.
    pub capture_frames: u64,
}

impl Default for TrexSettings {
    fn default() -> Self {
        Self { timeout: Time::millis(10_000), capture_frames: 100_000 }
    }
}

impl FromStr for TrexLocation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text).ok_or_else(|| format!("`{text}` does not name a TRex server and one of its ports"))
    }
}

fn parse(text: &str) -> Option<TrexLocation> {
    let (server, port) = text.split_once(';')?;
    let server = server.trim();
    let (host, rest) = match server.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => server.split_at(server.find(':').unwrap_or(server.len())),
    };
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.:%".contains(letter);
    if host.is_empty() || !host.chars().all(is_plain) {
        return None;
    }
    let rpc_port = if rest.is_empty() { USUAL_RPC_PORT } else { rest.strip_prefix(':')?.parse().ok()? };
    let server = TrexServer { host: host.to_ascii_lowercase(), rpc_port };
    Some(TrexLocation { server, port: port.trim().parse().ok()? })
}

impl fmt::Display for TrexServer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(out, "[{}]:{}", self.host, self.rpc_port)
        } else {
            write!(out, "{}:{}", self.host, self.rpc_port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_has_a_host_perhaps_a_tcp_port_and_a_port_number() {
        let read = |text: &str| text.parse().map(|it: TrexLocation| format!("{};{}", it.server, it.port));
        assert_eq!(read("Trex-1.lab:4507;3").unwrap(), "trex-1.lab:4507;3");
        assert_eq!(read("192.0.2.1 ; 0").unwrap(), "192.0.2.1:4501;0");
        assert_eq!(read("[2001:db8::1]:1;1").unwrap(), "[2001:db8::1]:1;1");
        for wrong in ["trex", ";0", "trex;", "trex;256", "trex:;0", "2001:db8::1;0", "tcp://trex;0", "trex;0;1"] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }
}
