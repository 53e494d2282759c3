//! The controller's HTTP API.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use trafspec_ir::lab::OtgSettings;
use trafspec_ir::source::Problem;
use trafspec_ir::units::Time;
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::counters::Row;

/// Room for the metrics of the most streams that a trial can have.
const LONGEST_ANSWER: u64 = 64 << 20;
const LONGEST_QUOTE: usize = 500;

pub(super) struct Controller {
    agent: Agent,
    url: String,
    timeout: Time,
}

#[derive(Deserialize)]
struct Accepted {
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Rejected {
    errors: Vec<String>,
}

#[derive(Deserialize)]
struct Metrics {
    flow_metrics: Vec<Row>,
}

/// Traffic that may be running. Dropping this stops it, so that a panic does too.
pub(super) struct Transmission<'a>(Option<&'a Controller>);

/// The controller's words, made safe for a terminal.
fn quoted(text: &str) -> String {
    text.trim().chars().take(LONGEST_QUOTE).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

fn authorities(path: &Path) -> Result<RootCerts, Problem> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Problem::error(format!("cannot use {} as `ca`: {cause}", path.display()))
            .help("name a PEM file of certificates, by its path from the lab file's folder")
    };
    let pem = std::fs::read_to_string(path).map_err(|cause| unusable(&cause))?;
    let mut certificates = Vec::new();
    for item in parse_pem(pem.trim_start_matches('\u{feff}').as_bytes()) {
        if let PemItem::Certificate(certificate) = item.map_err(|cause| unusable(&cause))? {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() {
        return Err(unusable(&"it holds no certificate"));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}

impl Controller {
    pub fn new(settings: &OtgSettings, folder: &Path) -> Result<Self, Problem> {
        let roots = settings.ca.as_ref().map_or(Ok(RootCerts::WebPki), |ca| authorities(&folder.join(ca)))?;
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the other provider is a large C build")]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .root_certs(roots);
        // Only the host that the lab file names is spoken to: no proxy, and no redirect.
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(settings.timeout.duration()));
        Ok(Self { agent: config.build().new_agent(), url: settings.url.clone(), timeout: settings.timeout })
    }

    /// `task` completes "the controller could not".
    fn post<T: DeserializeOwned>(&self, task: &str, route: &str, body: &Json) -> Result<T, Problem> {
        let failed = |cause: String, help: &str| {
            Problem::error(format!("the OTG controller at {} could not {task}: {}", self.url, quoted(&cause)))
                .help(help)
        };
        let request = self.agent.post(format!("{}{route}", self.url)).content_type("application/json");
        let answer = request.send(body.to_string()).and_then(|mut answer| {
            Ok((answer.status(), answer.body_mut().with_config().limit(LONGEST_ANSWER).read_to_vec()?))
        });
        let (status, bytes) = answer.map_err(|error| match error {
            ureq::Error::Timeout(_) => {
                failed(format!("no answer within {}", self.timeout), "check it, or raise `timeout` under [otg]")
            }
            _ => failed(
                error.to_string(),
                "check `url` under [otg]; a certificate must name that host, and be signed by a public authority or `ca`",
            ),
        })?;
        if !status.is_success() {
            let said = serde_json::from_slice(&bytes)
                .map_or_else(|_| String::from_utf8_lossy(&bytes).into_owned(), |it: Rejected| it.errors.join("; "));
            return Err(failed(format!("{status}: {said}"), "see the controller's log"));
        }
        serde_json::from_slice(&bytes).map_err(|cause| {
            failed(format!("its answer is not OTG: {cause}"), "check that `url` under [otg] is its HTTP API")
        })
    }

    /// Gives the controller's warnings.
    fn order(&self, task: &str, route: &str, body: &Json) -> Result<Vec<String>, Problem> {
        let warnings = self.post::<Accepted>(task, route, body)?.warnings.unwrap_or_default();
        Ok(warnings.iter().map(|warning| format!("the controller warns: {}", quoted(warning))).collect())
    }

    pub fn configure(&self, config: &Json) -> Result<Vec<String>, Problem> {
        self.order("load the trial", "/config", config)
    }

    fn transmit(&self, state: &str) -> Result<Vec<String>, Problem> {
        let traffic = json!({ "choice": "flow_transmit", "flow_transmit": { "state": state } });
        let body = json!({ "choice": "traffic", "traffic": traffic });
        self.order(&format!("{state} the traffic"), "/control/state", &body)
    }

    pub fn metrics(&self) -> Result<Vec<Row>, Problem> {
        let body = json!({ "choice": "flow", "flow": { "flow_names": [] } });
        Ok(self.post::<Metrics>("give its metrics", "/monitor/metrics", &body)?.flow_metrics)
    }

    /// A start that failed or timed out may yet have taken effect, so there is a transmission either way.
    pub fn start(&self) -> (Transmission<'_>, Result<Vec<String>, Problem>) {
        (Transmission(Some(self)), self.transmit("start"))
    }
}

impl Transmission<'_> {
    /// Tries twice, since a signal or a stale connection can break one call.
    pub fn stop(&mut self) -> Result<(), Problem> {
        let Some(controller) = self.0.take() else { return Ok(()) };
        controller.transmit("stop").or_else(|_| controller.transmit("stop")).map(drop).map_err(|problem| {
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
