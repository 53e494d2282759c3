//! Everything in which an export is not simply the spec.

use std::collections::HashSet;
use std::path::Path;

use trafspec_ir::program::{Criterion, Generator};
use trafspec_ir::source::{Problem, Source, Span};

use super::{Job, Tester, left_out_around};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Refusal,
    Difference,
    Omission,
    Warning,
    Assumption,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Finding {
    kind: Kind,
    span: Span,
    what: String,
    /// The way out of a refusal, or what is sent instead.
    then: String,
}

/// The same words at the same place are kept once, so leave a stream's name out: a flow's steps then share a finding.
pub struct Findings {
    tester: Tester,
    approximate: bool,
    all: Vec<Finding>,
    seen: HashSet<Finding>,
    /// Reported once for the whole test, and repeated in the files of the trials beside it.
    left_out: Vec<Problem>,
}

pub(crate) fn file_name(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Findings {
    pub fn new(tester: Tester, approximate: bool) -> Self {
        Self { tester, approximate, all: Vec::new(), seen: HashSet::new(), left_out: Vec::new() }
    }

    fn add(&mut self, kind: Kind, span: Span, what: String, then: String) {
        let finding = Finding { kind, span, what, then };
        if self.seen.insert(finding.clone()) {
            self.all.push(finding);
        }
    }

    /// The tester has nothing near this. `limit` names what it lacks: "has no header for gtpu".
    pub(crate) fn refuse(&mut self, span: Span, limit: impl Into<String>, way_out: impl Into<String>) {
        self.add(Kind::Refusal, span, limit.into(), way_out.into());
    }

    /// A refusal, unless `--approximate` accepts `instead`: "sizes are drawn at random with these weights".
    pub(crate) fn differ(&mut self, span: Span, limit: impl Into<String>, instead: impl Into<String>) {
        self.add(Kind::Difference, span, limit.into(), instead.into());
    }

    /// A criterion that the exported files do not judge. `limit` names what the tester lacks.
    pub(crate) fn omit(&mut self, criterion: &Criterion, limit: impl Into<String>) {
        self.add(Kind::Omission, criterion.span, limit.into(), format!("`{}` is not judged", criterion.source));
    }

    /// Something that the user can act on, though the export is exact. `what` follows the tester's name.
    pub(crate) fn warn(&mut self, span: Span, what: impl Into<String>, help: impl Into<String>) {
        self.add(Kind::Warning, span, what.into(), help.into());
    }

    /// Something on which the export's exactness rests, and which no source or run has confirmed.
    /// The user cannot act on it, so it stands only in the head of the exported files.
    pub(crate) fn assume(&mut self, span: Span, fact: impl Into<String>) {
        self.add(Kind::Assumption, span, fact.into(), String::new());
    }

    pub(super) fn of_any_tester(&mut self, job: &Job<'_>) {
        for track in job.trial.streams.iter().filter_map(|stream| job.program.traffic(stream.traffic).track.as_ref()) {
            let help = "`trafspec run` and `trafspec verify` list the parts";
            self.warn(track.span, "has no `track` in these files, so it counts the whole stream", help);
        }
        // IxExplorer's scripts run procedures and actions.
        if self.tester != Tester::IxExplorer {
            self.left_out = left_out_around(job);
        }
    }

    /// Refuses reflection, replays, reassembly and answers, which no other tester can be given. Returns whether the
    /// trial has any, in which case there is nothing more to find.
    pub fn refuses_outright(&mut self, trial: &trafspec_ir::trial::Trial) -> bool {
        if let Some(steps) = trial.reflected_flows().next() {
            let way_out = "use `run` with a driver of our own, or write the `reply` out";
            self.refuse(steps[0].spans.name, "cannot answer what arrives, as `reply = reflect` asks", way_out);
            return true;
        }
        let way_out =
            "export it with `--to pcap` and load that file in the tester, or use `run` with a driver of our own";
        let replays: Vec<_> = trial.streams.iter().filter(|stream| stream.replay.is_some()).collect();
        replays.iter().for_each(|replay| self.refuse(replay.spans.name, "cannot be given a replay", way_out));
        let reassembled: Vec<_> = trial.streams.iter().filter(|stream| stream.reassemble).collect();
        for stream in &reassembled {
            let way_out = "use `run` with a driver of our own, or export it with `--to pcap` and `verify` what arrives";
            let limit = match stream.fragmentation {
                Some(_) => "cannot cut packets into fragments and put them together, as `fragment` asks",
                None => "cannot put fragments together, as `reassemble` asks",
            };
            self.refuse(stream.spans.name, limit, way_out);
        }
        let answered: Vec<_> = trial.streams.iter().filter(|stream| stream.answer.is_some()).collect();
        for stream in &answered {
            let way_out = "use `run` with a driver of our own, or export it with `--to pcap` and `verify` what arrives";
            self.refuse(stream.spans.name, "cannot match replies to requests, as `answer` asks", way_out);
        }
        let has_errors = self.refuses_errored_frames(trial);
        let has_computed_fields = self.refuses_computed_fields(trial);
        let has_trailers = self.refuses_trailers(trial);
        !replays.is_empty()
            || !reassembled.is_empty()
            || !answered.is_empty()
            || has_errors
            || has_trailers
            || has_computed_fields
    }

    /// No tester computes these CRCs, and each puts its own marks where a trailer must be. Returns whether any was found.
    fn refuses_trailers(&mut self, trial: &trafspec_ir::trial::Trial) -> bool {
        let way_out = "use `run` with a driver of our own, or export it with `--to pcap` and load that in the tester";
        let mut found_any = false;
        for stream in &trial.streams {
            for trailer in stream.packet.ending().trailers {
                let layer = &stream.packet.layers[trailer.layer];
                let limit = format!("cannot write the CRC or trailer of `{}` in each frame", layer.header.name());
                self.refuse(layer.span, limit, way_out);
                found_any = true;
            }
        }
        found_any
    }

    /// No tester knows a user's header, so none computes its fields. Returns whether any was refused.
    fn refuses_computed_fields(&mut self, trial: &trafspec_ir::trial::Trial) -> bool {
        let mut found_any = false;
        for stream in &trial.streams {
            for layer in stream.packet.layers.iter().filter(|layer| layer.protocol().is_none()) {
                let is_computed = |name: &&str| layer.get(name).is_none_or(|value| *value == Generator::BadChecksum);
                let length = layer.header.length_field().filter(|_| stream.sizes.fixed().is_none());
                let checksum = layer.header.checksum_name();
                for name in length.map(|(name, _)| name).into_iter().chain(checksum).filter(is_computed) {
                    let limit = format!("cannot compute `{name}` of `{}`", layer.header.name());
                    self.refuse(layer.span, limit, "give the field a value, or export the test with `--to pcap`");
                    found_any = true;
                }
            }
        }
        found_any
    }

    /// Testers that send through an ordinary NIC get a right FCS and padding from it. Returns whether any was refused.
    fn refuses_errored_frames(&mut self, trial: &trafspec_ir::trial::Trial) -> bool {
        if matches!(self.tester, Tester::IxExplorer | Tester::Xena) {
            return false;
        }
        let way_out = "export the test with `--to ixexplorer` or `--to xena`";
        for stream in &trial.streams {
            if stream.bad_fcs {
                self.refuse(stream.spans.name, "cannot send a wrong FCS, as `fcs = bad` asks", way_out);
            }
            if stream.has_runts() {
                self.refuse(stream.spans.size, "cannot send the frames under 64B that `runt` allows", way_out);
            }
        }
        trial.streams.iter().any(|stream| stream.bad_fcs || stream.has_runts())
    }

    fn sentence(&self, finding: &Finding) -> String {
        let (name, Finding { what, then, .. }) = (self.tester.name(), finding);
        match finding.kind {
            Kind::Refusal => format!("{name} {what}"),
            Kind::Difference if !self.approximate => format!("{name} {what}"),
            Kind::Difference => format!("approximated: {name} {what}, so {then}"),
            Kind::Omission => format!("left out: {name} {what}, so {then}"),
            Kind::Warning => format!("{name} {what}; {then}"),
            Kind::Assumption => format!("unverified: this export assumes that {what}"),
        }
    }

    /// What the terminal shows of a finding, if anything.
    fn problem(&self, finding: &Finding) -> Option<Problem> {
        let name = self.tester.name();
        let sentence = self.sentence(finding);
        let problem = match finding.kind {
            Kind::Refusal => Problem::error(sentence).help(&finding.then),
            Kind::Difference if !self.approximate => {
                Problem::error(sentence).help(format!("with `--approximate`, {}", finding.then))
            }
            Kind::Difference => Problem::warning(sentence),
            Kind::Omission => match self.tester.other_judge() {
                // This warning has no place, so that all the criteria of all the tests share it.
                Some(help) => return Some(Problem::warning(format!("left out: {name} {}", finding.what)).help(help)),
                None => Problem::warning(sentence).help("`trafspec run` judges it, with a driver that measures this"),
            },
            Kind::Warning => Problem::warning(format!("{name} {}", finding.what)).help(&finding.then),
            Kind::Assumption => return None,
        };
        Some(problem.at(finding.span, "here"))
    }

    /// Errors if the export cannot be made, and otherwise warnings.
    pub fn problems(&self) -> Vec<Problem> {
        let problems = self.all.iter().filter_map(|finding| self.problem(finding));
        let (errors, warnings): (Vec<_>, Vec<_>) = problems.partition(Problem::is_error);
        if errors.is_empty() { warnings } else { errors }
    }

    /// One line for each, for the head of an exported file or for a report.
    pub fn notes(&self, sources: &[Source]) -> Vec<String> {
        // An assumption is about the tester, so it is listed once, however many places rest on it.
        let mut assumed = HashSet::new();
        let listed = self.all.iter().filter(|it| it.kind != Kind::Assumption || assumed.insert(&it.what));
        let own = listed.map(|finding| (Some(finding.span), self.sentence(finding)));
        let left_out = self
            .left_out
            .iter()
            .map(|it| (it.labels.first().map(|label| label.0), format!("left out: {}", it.message)));
        let note = |(span, text): (Option<Span>, String)| match span.and_then(|span| span.line(sources)) {
            Some(line) => format!("{}:{}: {text}", file_name(line.file), line.number),
            None => text,
        };
        own.chain(left_out).map(note).collect()
    }
}
