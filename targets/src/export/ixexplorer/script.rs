//! One script: the ports that it takes, the streams that it defines, and its steps.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};
use trafspec_ir::program::{Action, Criterion, Param, PortId};
use trafspec_ir::source::Span;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::Time;

use super::criteria::{self, Sources};
use super::instrumentation::Mode;
use super::measure::PlannedMeasure;
use super::object::hex;
use super::streams::Streams;
use super::tcl::{self, Dictionary};
use super::{TestJob, interfaces};
use crate::export::tester::{Findings, Network, file_name};

const DEFAULT_TIMEOUT_SECONDS: u64 = 60;

pub(super) enum ScriptStep<'a> {
    /// `step` is the index in `Test::steps`.
    Trial {
        step: usize,
        name: Option<&'a str>,
        trial: &'a Trial,
    },
    Measure {
        step: usize,
        planned: &'a PlannedMeasure<'a>,
    },
    /// The script reports this measure as invalid, for this reason.
    LeftOut {
        step: usize,
        planned: &'a PlannedMeasure<'a>,
        why: String,
    },
    Do(&'a Action),
    Wait(Time),
    Expect(&'a Criterion),
}

pub(super) struct Script<'a> {
    pub job: &'a TestJob<'a>,
    pub steps: Vec<ScriptStep<'a>>,
    pub kind: Kind,
    /// The script prints these beside its verdict.
    pub notes: Vec<String>,
    /// An action of the test that should have been done before this script's first step.
    pub earlier_action: Option<&'a Action>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// It loads one trial's streams, and stops.
    ConfigOnly,
    OneTrial,
    WholeTest,
}

impl Script<'_> {
    fn trials(&self) -> Vec<&Trial> {
        let mut trials = Vec::new();
        for step in &self.steps {
            match step {
                ScriptStep::Trial { trial, .. } => trials.push(*trial),
                ScriptStep::Measure { planned, .. } => trials.extend(planned.trials()),
                _ => {}
            }
        }
        trials
    }

    /// The variables of test.tcl and streams.txt. Some are there only for users' own templates.
    pub fn context(&self, findings: &mut Findings) -> Json {
        let job = self.job;
        let trials = self.trials();
        let mode = Mode::best_for(trials.iter().map(|trial| &trial.streams[..]));
        let network = Network::new(&trials, findings);
        self.list_assumptions(mode, findings);

        let mut streams = Streams::new(job, &network, mode);
        let mut sources = Sources::default();
        let mut steps = Vec::new();
        let mut listed = Vec::new();
        let mut group_offset = None;
        let mut settle_ms = None;
        let mut actions: Vec<&Action> = Vec::new();
        for step in &self.steps {
            steps.push(match step {
                &ScriptStep::Trial { step, name, trial } => {
                    for change in &trial.links.changes {
                        let way_out =
                            "take the link down at the device with an action, or use `run` with a driver of our own";
                        findings.refuse(change.span, "has no `link` statement in its script", way_out);
                    }
                    for allowed in &trial.links.allowed {
                        let what = "needs every link at the start and the end of a trial, in spite of `allow`";
                        findings.warn(allowed.span, what, "otherwise the trial is invalid");
                    }
                    let defined = streams.define(trial, |_| false, findings);
                    if self.kind != Kind::WholeTest {
                        listed = streams.listing(trial, &defined);
                        group_offset = Some(defined.instrumentation.offset);
                        settle_ms = Some((trial.settle.0.to_f64() * 1e3).ceil() as u64);
                    }
                    let settings = defined.settings.with("streams", tcl::list(defined.numbers));
                    sources.trials.insert(step, (trial, defined.instrumentation));
                    actions.extend(trial.actions.iter().map(|timed| &timed.action));
                    ("trial", settings.with("step", step).with("name", tcl::text(name.unwrap_or_default())).word())
                }
                ScriptStep::Measure { step, planned } => {
                    sources.measures.insert(*step);
                    actions.extend(planned.actions());
                    ("measure", planned.settings(job, &mut streams, findings).word())
                }
                ScriptStep::LeftOut { step, planned, why } => {
                    sources.measures.insert(*step);
                    ("measure", planned.description(job).with("leftOut", tcl::text(why)).word())
                }
                ScriptStep::Do(action) => {
                    actions.push(action);
                    ("do", tcl::text(&action.name))
                }
                ScriptStep::Wait(time) => ("wait", time.0.to_string()),
                ScriptStep::Expect(criterion) => {
                    ("expect", criteria::settings(criterion, job, &sources, mode, findings))
                }
            });
        }
        if self.kind == Kind::ConfigOnly {
            actions.clear();
        } else {
            actions.extend(&job.test.finally);
            steps.extend(job.test.finally.iter().map(|action| ("finally", tcl::text(&action.name))));
        }

        let taken = self.ports_to_take(&trials);
        let mut ports: Vec<Json> = taken.iter().map(|&id| self.port(id, &network, &streams.udfs, findings)).collect();
        for port in &mut ports {
            port["streams"] = listed.iter().filter(|stream| stream["port"] == port["name"]).cloned().collect();
        }
        json!({
            "ports": ports,
            "actions": self.bindings(&actions, findings),
            "streams": streams.definitions,
            "listed": listed,
            "group_offset": group_offset,
            "settle_ms": settle_ms,
            "about": self.about(&trials, mode, taken.len() == job.ports.len(), findings),
            "steps": steps,
            "results": (self.kind == Kind::WholeTest).then_some("results.json"),
            "config_only": self.kind == Kind::ConfigOnly,
        })
    }

    fn list_assumptions(&self, mode: Mode, findings: &mut Findings) {
        let mut assume = |fact| findings.assume(self.job.test.span, fact);
        assume("checksums cover what the card adds, and data integrity can share the packet group's signature");
        if mode == Mode::AutoDetect {
            assume("automatic instrumentation takes 28 bytes, and its offsets need not be set");
        }
        if self.kind != Kind::ConfigOnly {
            assume("`transmitDuration` runs from the start, with any delay, to the port's last frame");
            assume("a repeated sequence number is a small or reverse error, and `totalByteCount` counts the FCS");
            assume("a gap in the sequence numbers is one big error, and a group's time stamps are in nanoseconds");
            assume("the user-defined statistics count only the frames that their filters match");
        }
    }

    /// Idle ports are left to other users, unless a frame that strays there would count.
    fn ports_to_take(&self, trials: &[&Trial]) -> BTreeSet<PortId> {
        let every_port = (0..self.job.ports.len()).map(PortId);
        let mut ports = BTreeSet::new();
        for step in &self.steps {
            match step {
                ScriptStep::Measure { .. } => return every_port.collect(),
                ScriptStep::Expect(criterion) if criteria::needs_every_port(criterion) => return every_port.collect(),
                ScriptStep::Expect(criterion) => {
                    ports.extend(criterion.condition.results().into_iter().filter_map(criteria::port_of));
                }
                _ => {}
            }
        }
        for trial in trials {
            ports.extend(trial.sending_ports().into_iter().chain(trial.receiving_ports()));
        }
        ports
    }

    fn port(&self, id: PortId, network: &Network, udfs: &BTreeMap<PortId, usize>, findings: &mut Findings) -> Json {
        let port = &self.job.ports[id.0];
        let lab = self.job.tester_port(id);
        let location = lab.and_then(|it| it.location.as_deref()).unwrap_or_default();
        let udfs = udfs.get(&id).copied().unwrap_or_default();
        let settings = Dictionary::default()
            .with("name", tcl::text(&port.name))
            .with("location", tcl::text(location))
            .with_flag("reset", lab.is_none_or(|it| it.reset))
            .with("bitsPerSecond", port.speed.0)
            .with("udfs", udfs)
            .with("mac", hex(&port.mac.0))
            .with("interfaces", interfaces::of_port(port, network.interfaces(id), findings));
        json!({
            "name": port.name,
            "number": id.0,
            "variable": format!("TRAFSPEC_PORT_{}", id.0 + 1),
            "location": location,
            "megabits": (port.speed.0.to_f64() / 1e6).round() as u64,
            "udfs": udfs,
            "settings": settings.word(),
        })
    }

    /// Each action once, with the command that the lab file gives it.
    fn bindings(&self, actions: &[&Action], findings: &mut Findings) -> Vec<Json> {
        let mut seen = BTreeSet::new();
        let mut bindings = Vec::new();
        for action in actions.iter().filter(|action| seen.insert(&action.name)) {
            let command = self.job.lab.and_then(|lab| lab.bindings.action(action).ok());
            if command.is_none() {
                let what = format!("has no command for the action `{}`, so its script gives no verdict", action.name);
                findings.warn(
                    action.span,
                    what,
                    "give `--lab` a file that binds it, or write it at the top of the script",
                );
            }
            let words = command.iter().flat_map(|command| std::iter::once(&command.program).chain(&command.arguments));
            bindings.push(json!({
                "name": action.name,
                "timeout": command.map_or(DEFAULT_TIMEOUT_SECONDS.into(), |command| command.timeout.0).to_string(),
                "command": tcl::list(words.map(|word| tcl::text(word))),
            }));
        }
        bindings
    }

    fn about(&self, trials: &[&Trial], mode: Mode, has_every_port: bool, findings: &mut Findings) -> String {
        let TestJob { program, test, lab, .. } = self.job;
        let mut notes = self.notes.clone();
        let watches = trials.iter().flat_map(|trial| &trial.watches);
        let probes: BTreeMap<&str, Span> = watches.map(|watch| (watch.probe.as_str(), watch.span)).collect();
        for (probe, span) in probes.into_iter().filter(|_| self.kind != Kind::ConfigOnly) {
            findings.warn(span, format!("does not read the probe `{probe}`"), "`trafspec run` reads probes");
            notes.push(format!("the probe `{probe}` was not read"));
        }
        let pairs = |params: &[Param]| {
            tcl::wrapped(params.iter().map(|param| format!("{} {}", tcl::text(&param.name), tcl::text(&param.value))))
        };
        let spec = program.sources.first().map(|source| file_name(&source.name)).unwrap_or_default();
        let tolerance = lab.map(|lab| lab.tolerance).unwrap_or_default();
        Dictionary::default()
            .with("version", env!("CARGO_PKG_VERSION"))
            .with("spec", tcl::text(&spec))
            .with("test", tcl::text(&test.name))
            .with("family", tcl::text(&test.family))
            .with("variables", pairs(&test.variables))
            .with("params", pairs(&program.params))
            .with("rateTolerance", tolerance.rate)
            .with("lateness", tolerance.lateness.0)
            .with("burstTolerance", tolerance.burst.0)
            .with_flag("autoDetect", mode == Mode::AutoDetect)
            .with_flag("hasEveryPort", has_every_port)
            .with("earlierAction", tcl::text(self.earlier_action.map_or("", |action| &action.name)))
            .with("notes", tcl::wrapped(notes.iter().map(|note| tcl::text(note))))
            .word()
    }
}
