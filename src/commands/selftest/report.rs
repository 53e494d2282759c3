//! What a selftest found, as text and as JSON. Keys are only ever added.

use std::fmt;

use serde_json::{Value as Json, json};
use trafspec_ir::source::Problem;
use trafspec_ir::units::{BitRate, Exact, FrameRate, Quantity, Time, Unit};
use trafspec_runtime::report::{Table, json_number};
use trafspec_wire::FRAME_OVERHEAD;

use super::cable::Setup;
use super::frame_kinds::{Check, Outcome, PLAIN, Verdict};
use super::rates::{LATENCIES, Latency, SizeResult};
use crate::failure::Exit;

#[derive(Default)]
pub struct Report {
    /// This is `None` if the ports could not be opened.
    pub setup: Option<Setup>,
    pub checks: Vec<Check>,
    pub trial_duration: Option<Time>,
    pub sizes: Vec<SizeResult>,
    /// Why the selftest ended early.
    pub problem: Option<Problem>,
}

impl Verdict {
    fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Invalid => "invalid",
            Self::Skipped => "skipped",
        }
    }
}

fn bit_rate(size: u32, rate: u64) -> BitRate {
    BitRate(Exact::from(rate) * Exact::from(8 * (u64::from(size) + FRAME_OVERHEAD as u64)))
}

impl Report {
    pub fn has_come_through(&self, key: &str) -> bool {
        self.checks.iter().any(|check| check.key == key && check.outcome.verdict == Verdict::Pass)
    }

    fn verdict(&self) -> Verdict {
        let outcomes = self.checks.iter().map(|check| &check.outcome);
        let outcomes = outcomes.chain(self.sizes.iter().map(|size| &size.outcome));
        let verdicts: Vec<Verdict> = outcomes.map(|outcome| outcome.verdict).collect();
        if verdicts.contains(&Verdict::Fail) {
            Verdict::Fail
        } else if verdicts.contains(&Verdict::Invalid) || self.problem.is_some() || self.sizes.is_empty() {
            Verdict::Invalid
        } else {
            Verdict::Pass
        }
    }

    pub fn exit(&self) -> Exit {
        match self.verdict() {
            Verdict::Pass => Exit::Done,
            Verdict::Fail => Exit::Failed,
            Verdict::Invalid | Verdict::Skipped => Exit::Invalid,
        }
    }

    /// Each thing to change, once, with the checks and sizes that call for it.
    fn advice(&self) -> Vec<(Vec<String>, String)> {
        let is_cabled = self.has_come_through(PLAIN);
        let mut found = Vec::new();
        // If plain frames do not come through, advice on tags and groups would only mislead.
        for check in self.checks.iter().filter(|check| is_cabled || check.key == PLAIN) {
            found.extend(check.outcome.reason.clone().map(|reason| (check.title.clone(), reason)));
        }
        for SizeResult { size, outcome, lossless, .. } in &self.sizes {
            let limit = lossless.as_ref().and_then(|lossless| lossless.limit.advice());
            found.extend(outcome.reason.as_deref().or(limit).map(|text| (format!("{size}B"), text.to_owned())));
        }
        let notes = self.setup.iter().flat_map(|setup| &setup.notes);
        found.extend(notes.map(|note| ("note".to_owned(), note.to_string())));

        let mut advice: Vec<(Vec<String>, String)> = Vec::new();
        for (subject, text) in found {
            match advice.iter_mut().find(|(_, known)| *known == text) {
                Some((subjects, _)) => subjects.push(subject),
                None => advice.push((vec![subject], text)),
            }
        }
        advice
    }

    pub fn to_json(&self) -> Json {
        let setup = self.setup.as_ref();
        let ports = setup.into_iter().flat_map(|setup| setup.names.iter().zip(&setup.links)).map(|(name, link)| {
            json!({ "name": name, "device": link.device, "speed": link.speed.map(json_number), "mtu": link.mtu })
        });
        let notes = setup.into_iter().flat_map(|setup| &setup.notes);
        json!({
            "format": 1,
            "version": env!("CARGO_PKG_VERSION"),
            "verdict": self.verdict().name(),
            "error": self.problem.as_ref().map(|problem| &problem.message),
            "backend": setup.map(|setup| &setup.backend),
            "ports": ports.collect::<Json>(),
            "speed": setup.map(|setup| json_number(setup.speed)),
            "trial_duration": self.trial_duration.map(json_number),
            "checks": self.checks.iter().map(|check| (check.key, outcome_json(&check.outcome))).collect::<Json>(),
            "sizes": self.sizes.iter().map(size_json).collect::<Json>(),
            "notes": notes.map(|note| json!({ "code": note.code(), "text": note.to_string() })).collect::<Json>(),
        })
    }

    fn write_sizes(&self, out: &mut fmt::Formatter<'_>, setup: &Setup, duration: Time) -> fmt::Result {
        let mut rates = Table::new(&["size", "limit", "frames", "bits", "load", "latency p99"], 2);
        let mut latencies = Table::new(&[&["size"][..], &LATENCIES.map(|(name, _)| name)].concat(), 1);
        let cell = |value: Option<Quantity>| value.map_or_else(|| "-".to_owned(), |value| format!("{value:.1}"));
        for SizeResult { size, outcome, latency, lossless } in &self.sizes {
            let name = format!("{size}B");
            latencies.row([name.clone()].into_iter().chain(latency.map(cell)));
            let Some(lossless) = lossless else {
                rates.row([name, outcome.verdict.name().to_uppercase()]);
                continue;
            };
            let bits = bit_rate(*size, lossless.rate);
            let [_, _, p99, _] = lossless.latency;
            rates.row([
                name,
                lossless.limit.name().to_owned(),
                FrameRate(lossless.rate.into()).to_string(),
                cell(Some(bits.into())),
                cell(Some(Quantity::new(bits.0 / setup.speed.0, Unit::Ratio))),
                cell(p99),
            ]);
        }
        let speed = setup.speed;
        writeln!(out, "\nWithout loss, from each port at once, in trials of {duration} and up to {speed}:\n{rates}")?;
        write!(out, "Latency that the tester and the cable add, at a light load:\n{latencies}")
    }
}

fn outcome_json(outcome: &Outcome) -> Json {
    let Outcome { verdict, sent, received, reason } = outcome;
    json!({ "verdict": verdict.name(), "sent": sent, "received": received, "reason": reason })
}

fn latency_json(latency: &Latency) -> Json {
    LATENCIES.iter().zip(latency).map(|((name, _), value)| (*name, json!(value.map(json_number)))).collect()
}

fn size_json(result: &SizeResult) -> Json {
    let mut json = outcome_json(&result.outcome);
    json["size"] = result.size.into();
    json["latency"] = latency_json(&result.latency);
    json["lossless"] = json!(result.lossless.as_ref().map(|lossless| json!({
        "pps": lossless.rate,
        "bps": json_number(bit_rate(result.size, lossless.rate)),
        "latency": latency_json(&lossless.latency),
        "limit": lossless.limit.name(),
        "advice": lossless.limit.advice(),
    })));
    json
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(setup) = &self.setup else { return Ok(()) };
        for (name, link) in setup.names.iter().zip(&setup.links) {
            let speed = link.speed.map_or_else(|| "no speed of its own".to_owned(), |speed| speed.to_string());
            writeln!(out, "port `{name}`: {} on {}, {speed}, MTU {}", setup.backend, link.device, link.mtu)?;
        }

        let mut checks = Table::new(&["frames", "come through", "sent", "received"], 2);
        for Check { title, outcome, .. } in &self.checks {
            let answer = match outcome.verdict {
                Verdict::Pass => "yes",
                Verdict::Fail => "NO",
                Verdict::Invalid => "UNKNOWN",
                Verdict::Skipped => "skipped",
            };
            checks.row([title.clone(), answer.to_owned(), outcome.sent.to_string(), outcome.received.to_string()]);
        }
        if !self.checks.is_empty() {
            write!(out, "\n{checks}")?;
        }
        if let Some(duration) = self.trial_duration.filter(|_| !self.sizes.is_empty()) {
            self.write_sizes(out, setup, duration)?;
        }

        for (subjects, text) in self.advice() {
            writeln!(out, "\n{}: {}", subjects.join(", "), text.trim_end().replace('\n', "\n  help: "))?;
        }
        let skipped = self.checks.iter().filter(|check| check.outcome.verdict == Verdict::Skipped);
        let skipped = Vec::from_iter(skipped.map(|check| check.title.as_str())).join(" and ");
        match self.verdict() {
            Verdict::Pass if skipped.is_empty() => writeln!(out, "\nPASS: keep tests within these rates"),
            Verdict::Pass => writeln!(out, "\nPASS: keep tests within these rates, and without {skipped}"),
            Verdict::Fail if !self.has_come_through(PLAIN) => {
                writeln!(out, "\nFAIL: plain frames do not come through, so no rate was tried")
            }
            Verdict::Fail => {
                writeln!(out, "\nFAIL: some frames do not come through, and a test could blame the device")
            }
            Verdict::Invalid | Verdict::Skipped => writeln!(out, "\nINVALID: not everything could be tried"),
        }
    }
}
