//! What is stored of a run as a whole: when and where it ran, and on which specs.

use std::collections::{BTreeSet, VecDeque};
use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use trafspec_ir::program::Program;
use trafspec_ir::source::Source;

use super::stored::Named;
use super::{Report, checksum};

/// It holds no fractions, which a reader might round otherwise than the writer, and so find another checksum.
#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    pub simulated: bool,
    pub backend: String,
    pub version: String,
    /// The spec, or the files and folders of a run of several.
    pub spec: String,
    /// Those that have the same value in every spec.
    pub params: Named<String>,
    pub started: Option<String>,
    /// When `--resume` carried on, each time.
    #[serde(default)]
    pub resumed: Vec<String>,
    pub host: Option<String>,
    #[serde(default)]
    pub about: Named<String>,
    /// Whether `run` was given `--skip-actions`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skips_actions: bool,
    /// The checksum of the file that `run` was given with `--baseline`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline_checksum: Option<String>,
    /// The full names of the tests that have not ended.
    #[serde(default)]
    pub pending: VecDeque<String>,
    /// Whether the run takes several specs, so that a test's name alone does not say which test it is.
    #[serde(default)]
    pub several: bool,
    #[serde(default)]
    pub specs: Vec<SpecSetup>,
    /// Specs share their libraries, and each is stored once.
    #[serde(default)]
    pub sources: Vec<Source>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SpecSetup {
    pub name: String,
    /// Of its text and that of its imports.
    pub checksum: String,
    pub params: Named<String>,
    /// Each one's speed, in words.
    pub ports: Named<String>,
}

impl SpecSetup {
    pub fn of(program: &Program) -> Self {
        // A value from `--set` or the lab file is a source too, and the params say what it came to.
        let is_setting = |name: &str| name.starts_with("--set ") || name.contains("[params] ");
        let files = program.sources.iter().filter(|source| !is_setting(&source.name));
        let texts: Json = files.map(|source| source.text.as_str()).collect();
        Self {
            name: spec_name(program).to_owned(),
            checksum: checksum::in_hex([&checksum::digest(&texts)]),
            params: Named::of_params(&program.params),
            ports: Named(program.ports.iter().map(|port| (port.name.clone(), port.speed.to_string())).collect()),
        }
    }
}

impl Head {
    pub fn new(programs: &[&Program], several: Option<String>) -> Self {
        let specs: Vec<SpecSetup> = programs.iter().map(|program| SpecSetup::of(program)).collect();
        let mut params = specs.first().map(|spec| spec.params.clone()).unwrap_or_default();
        params.0.retain(|param| specs.iter().all(|spec| spec.params.0.contains(param)));
        let mut stored = BTreeSet::new();
        let sources = programs.iter().flat_map(|program| &program.sources);
        let sources = sources.filter(|source| stored.insert((&source.name, &source.text))).cloned().collect();
        Self {
            simulated: false,
            backend: Report::NO_BACKEND.to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            several: several.is_some(),
            spec: several.or_else(|| Some(specs.first()?.name.clone())).unwrap_or_default(),
            params,
            started: Some(now()),
            resumed: Vec::new(),
            host: nix::sys::utsname::uname().ok().map(|system| system.nodename().to_string_lossy().into_owned()),
            about: Named::default(),
            skips_actions: false,
            baseline_checksum: None,
            pending: VecDeque::new(),
            specs,
            sources,
        }
    }

    /// Specs that use different ports of one lab may run on different drivers.
    pub fn add_backend(&mut self, name: &str) {
        let mut drivers: BTreeSet<&str> = self.backend.split('+').chain(name.split('+')).collect();
        drivers.remove(Report::NO_BACKEND);
        self.backend = Vec::from_iter(drivers).join("+");
    }

    /// The name of a test or a family, after that of its spec if the run takes several.
    pub fn full_name(&self, spec: &str, name: &str) -> String {
        if self.several { format!("{spec}: {name}") } else { name.to_owned() }
    }
}

pub(super) fn spec_name(program: &Program) -> &str {
    program.sources.first().map_or("", |source| &source.name)
}

/// As RFC 3339 writes it.
pub(super) fn now() -> String {
    DateTime::<Utc>::from(SystemTime::now()).to_rfc3339_opts(SecondsFormat::Secs, true)
}
