//! Calls to a controller, each on a thread of its own, so that the run can give up waiting for one.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use trafspec_ir::lab::OtgSettings;
use trafspec_ir::source::Problem;
use trafspec_ir::units::Time;
use ureq::Agent;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};

use super::tls::{Refusal, TlsConnector};

/// Room for the metrics of the most streams that a trial can have.
const LONGEST_REPORT: u64 = 64 << 20;
/// Any other answer holds only a few messages.
const LONGEST_ANSWER: u64 = 4 << 20;
const LONGEST_QUOTE: usize = 500;
const STOP_POLL: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct Client {
    agent: Agent,
    url: String,
    timeout: Time,
    refusal: Refusal,
}

pub(super) struct Request {
    /// Completes "the controller could not".
    pub task: &'static str,
    pub route: &'static str,
    /// A request with a body is a POST, and one without is a GET.
    pub body: Option<Json>,
}

/// A call that is under way. Dropping this leaves it to end by its time-out.
pub(super) struct Call<T>(Receiver<Result<T, Problem>>);

#[derive(Deserialize)]
struct Rejected {
    errors: Vec<String>,
}

/// The controller's words, made safe for a terminal.
pub(super) fn quoted(text: &str) -> String {
    text.trim().chars().take(LONGEST_QUOTE).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

impl Client {
    /// `folder` is the lab file's.
    pub fn new(settings: &OtgSettings, folder: &Path) -> Result<Self, Problem> {
        let (tls, refusal) = TlsConnector::new(settings, folder)?;
        // Only the host that the lab file names is spoken to: no proxy, and no redirect.
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(settings.timeout.duration()));
        let connector = ().chain(TcpConnector::default()).chain(tls);
        let agent = Agent::with_parts(config.build(), connector, DefaultResolver::default());
        Ok(Self { agent, url: settings.url.clone(), timeout: settings.timeout, refusal })
    }

    pub fn begin<T: DeserializeOwned + Send + 'static>(&self, request: Request) -> Call<T> {
        let (sender, receiver) = mpsc::channel();
        let client = self.clone();
        // If no thread can be started, the sender is dropped, and the wait reports that.
        thread::Builder::new().spawn(move || sender.send(client.call_here(&request)).ok()).ok();
        Call(receiver)
    }

    /// Gives up when the run is stopped.
    pub fn call<T: DeserializeOwned + Send + 'static>(
        &self,
        request: Request,
        stop: &AtomicBool,
    ) -> Result<T, Problem> {
        let answer = if stop.load(Relaxed) { None } else { self.begin(request).wait(stop) };
        answer.unwrap_or_else(|| Err(Problem::error("interrupted")))
    }

    /// Makes the call on this thread, where nothing but its time-out ends it.
    pub fn call_here<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Problem> {
        let failed = |cause: &str, help: &str| {
            let message = format!("the OTG controller at {} could not {}: {}", self.url, request.task, quoted(cause));
            Problem::error(message).help(help)
        };
        let (status, bytes) = self.exchange(request).map_err(|error| match (&error, self.refusal.take()) {
            (_, Some(seen)) => failed(
                &format!("its certificate, {seen}, is not trusted: {error}"),
                &format!("if that certificate is the controller's own, write `fingerprint = \"{seen}\"` under [otg]"),
            ),
            (ureq::Error::Timeout(_), _) => {
                failed(&format!("no answer within {}", self.timeout), "check it, or raise `timeout` under [otg]")
            }
            _ => failed(&error.to_string(), "check `url` under [otg]"),
        })?;
        if !status.is_success() {
            let said = match serde_json::from_slice::<Rejected>(&bytes) {
                Ok(rejected) => rejected.errors.join("; "),
                Err(_) => String::from_utf8_lossy(&bytes).into_owned(),
            };
            return Err(failed(&format!("{status}: {said}"), "see the controller's log"));
        }
        serde_json::from_slice(&bytes).map_err(|cause| {
            failed(&format!("its answer is not OTG: {cause}"), "check that `url` under [otg] is its HTTP API")
        })
    }

    fn exchange(&self, request: &Request) -> Result<(ureq::http::StatusCode, Vec<u8>), ureq::Error> {
        let url = format!("{}{}", self.url, request.route);
        let mut answer = match &request.body {
            Some(body) => self.agent.post(url).content_type("application/json").send(body.to_string())?,
            None => self.agent.get(url).call()?,
        };
        let is_report = answer.status().is_success() && request.route.starts_with("/monitor/");
        let limit = if is_report { LONGEST_REPORT } else { LONGEST_ANSWER };
        Ok((answer.status(), answer.body_mut().with_config().limit(limit).read_to_vec()?))
    }
}

impl<T> Call<T> {
    /// `None` if the run is stopped first.
    pub fn wait(&self, stop: &AtomicBool) -> Option<Result<T, Problem>> {
        loop {
            let answer = self.wait_for(STOP_POLL);
            if answer.is_some() || stop.load(Relaxed) {
                return answer;
            }
        }
    }

    /// `None` if there is no answer within that time.
    pub fn wait_for(&self, time: Duration) -> Option<Result<T, Problem>> {
        match self.0.recv_timeout(time) {
            Ok(answer) => Some(answer),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                Some(Err(Problem::error("a call to the OTG controller could not be made").help("try again")))
            }
        }
    }
}
