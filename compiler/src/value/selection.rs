//! The way to a result: `baseline.voice.at(b).latency.p99`, or `f[90%].gold.loss`.

use std::rc::Rc;

use trafspec_grammar::tree::BlockKind;
use trafspec_ir::program::{Figure, Metric, Procedure, Selectors, Subject};
use trafspec_ir::source::{Problem, Span};
use trafspec_ir::units::Exact;

use super::{Given, Pending, Value};
use crate::failure::{Fail, Outcome, error, nearest, suggest};
use crate::vocabulary::attributes_of;

/// Whose results are meant, as far as the path has said.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    pub origin: Origin,
    /// The origin as written, with its dot: `f[90%].`.
    pub prefix: String,
    pub owner: Option<Owner>,
    /// The port of `.at(…)`.
    pub at: Option<Given>,
    pub selectors: Selectors,
    /// `latency.` in `voice.latency.p99`; empty until then.
    pub group: String,
    /// Whether it stands in `baseline(…)`.
    pub is_of_baseline: bool,
    /// The path so far, with indices evaluated.
    pub text: String,
}

/// What gives the results.
#[derive(Clone, Default)]
pub(crate) enum Origin {
    #[default]
    Unsaid,
    Trial(String),
    Search(String),
    /// The procedure has its default arguments. `load` is the step in `f[90%]`.
    Measure {
        name: String,
        procedure: Procedure,
        load: Option<Exact>,
    },
}

impl Origin {
    pub(crate) fn load(&self) -> Option<Exact> {
        if let Self::Measure { load, .. } = self { *load } else { None }
    }

    pub(crate) fn lacks_step(&self) -> bool {
        matches!(self, Self::Measure { procedure, load: None, .. } if procedure.has_steps())
    }
}

#[derive(Clone)]
pub(crate) enum Owner {
    /// Traffic, or a port.
    Declared(Given),
    /// A flow, and the number of one of its steps as written.
    Step(Given, Given),
    Class(u8),
    All,
    Probe(String),
    /// A timed action, or a link.
    Event(Subject),
}

const PROBE_RESULTS: [Metric; 3] =
    [Metric::Figure(Figure::Min), Metric::Figure(Figure::Max), Metric::Figure(Figure::Last)];

/// The names that traffic cannot have.
///
/// This list is frozen. A spec may already have given any other name to a stream, so a new result must not add to it.
const RESERVED: [&str; 17] = [
    "sent",
    "received",
    "lost",
    "loss",
    "duplicates",
    "reordered",
    "misdirected",
    "corrupted",
    "altered",
    "tx",
    "rx",
    "latency",
    "jitter",
    "outage",
    "started",
    "completed",
    "cps",
];

/// After a measure's name, these words mean its result even if a stream has that name: `t.load` is never the stream
/// `load`. This list is frozen too, so a stream keeps its name if a later result of a measure has the same.
const MEASURE_WORDS: [&str; 10] = [
    "pps",
    "bps",
    "load",
    "share",
    "tagged_latency",
    "tagged_jitter",
    "frames",
    "buffer_frames",
    "buffer_time",
    "connections",
];

pub(crate) fn is_reserved_result(name: &str) -> bool {
    RESERVED.contains(&name)
}

/// Whether this word after a measure's name is a result, even where traffic has the same name.
pub(crate) fn hides_traffic(word: &str) -> bool {
    RESERVED.contains(&word) || MEASURE_WORDS.contains(&word)
}

pub(crate) fn is_probe_result(name: &str) -> bool {
    PROBE_RESULTS.iter().any(|metric| metric.name() == name)
}

impl From<Selection> for Value {
    fn from(selection: Selection) -> Self {
        Self::Selection(Rc::new(selection))
    }
}

impl Selection {
    fn of(owner: Owner, text: String) -> Self {
        Self { owner: Some(owner), text, ..Self::default() }
    }

    pub(crate) fn all() -> Value {
        Self::of(Owner::All, "all".to_owned()).into()
    }

    pub(crate) fn class(dscp: &Given) -> Outcome<Value> {
        Ok(Self::of(Owner::Class(dscp.whole("a DSCP", 0, 63)? as u8), format!("class({})", dscp.value)).into())
    }

    pub(crate) fn probe(name: &str) -> Value {
        Self::of(Owner::Probe(name.to_owned()), name.to_owned()).into()
    }

    pub(crate) fn event(subject: Subject, text: String) -> Value {
        Self::of(Owner::Event(subject), text).into()
    }

    pub(crate) fn trial(name: &str) -> Value {
        Self::from_origin(Origin::Trial(name.to_owned()), name.to_owned())
    }

    pub(crate) fn measure(name: &str, procedure: Procedure) -> Value {
        Self::from_origin(Origin::Measure { name: name.to_owned(), procedure, load: None }, name.to_owned())
    }

    pub(crate) fn from_origin(origin: Origin, text: String) -> Value {
        Self { origin, prefix: format!("{text}."), text, ..Self::default() }.into()
    }

    pub(crate) fn worst_latency(stream: &Given, span: Span) -> Outcome<Value> {
        let mut selection = match &stream.value {
            Value::Selection(selection) => Self::clone(selection),
            value => Self::of(Owner::Declared(stream.clone()), value.label()),
        };
        let is_of_trial = !matches!(selection.origin, Origin::Measure { .. });
        match &selection.owner {
            Some(Owner::Declared(owner)) if is_of_trial && selection.is_at_owner() => {
                owner.member(BlockKind::Stream)?
            }
            _ => {
                return error(stream.span, "`worst_latency` takes one stream of a trial")
                    .help("write `worst_latency(stream)` or `worst_latency(trial.stream)`")
                    .fail();
            }
        };
        selection.text = format!("worst_latency({})", selection.text);
        Ok(Pending::result(selection, Metric::Figure(Figure::WorstLatency), span))
    }

    /// Whether the path has said nothing past whose results are meant.
    pub(crate) fn is_at_owner(&self) -> bool {
        self.group.is_empty() && self.at.is_none() && self.selectors.is_empty()
    }

    /// Whether `.at` or another selector may come next.
    pub(crate) fn takes_selectors(&self) -> bool {
        self.group.is_empty() && !matches!(self.owner, None | Some(Owner::Probe(_) | Owner::Event(_)))
    }

    pub(crate) fn is_of_listen(&self) -> bool {
        matches!(&self.owner, Some(Owner::Declared(owner)) if owner.member(BlockKind::Listen).is_ok())
    }

    /// The words that lead on to a result.
    pub(crate) fn next_words(&self) -> Vec<&'static str> {
        let metrics = match (&self.owner, &self.origin) {
            (Some(Owner::Probe(_)), _) => PROBE_RESULTS.to_vec(),
            (Some(Owner::Event(Subject::Action(_))), _) => Metric::OF_ACTIONS.to_vec(),
            (Some(Owner::Event(_)), _) => Metric::OF_LINKS.to_vec(),
            _ if self.is_of_listen() => Metric::OF_LISTENS.to_vec(),
            (_, Origin::Measure { procedure, .. }) => procedure.results(),
            _ => Metric::ALL.iter().chain(Metric::ON_REQUEST).map(|&(_, metric)| metric).collect(),
        };
        let mut words: Vec<_> =
            metrics.iter().filter_map(|metric| metric.name().strip_prefix(&self.group)?.split('.').next()).collect();
        words.dedup();
        words
    }

    /// Says how to finish a path that stops short of a result.
    pub(crate) fn next_step(&self) -> String {
        match (&self.owner, &self.origin) {
            (None, Origin::Trial(_)) => {
                format!("`{0}` is a trial; name traffic and a result, as in `{0}.all.lost`", self.text)
            }
            (_, Origin::Measure { procedure: Procedure::MlrSearch(_), load: None, .. }) => {
                format!("say for which loss, as in `{}[0%].pps`", self.text)
            }
            (_, origin) if origin.lacks_step() => format!("say at which load, as in `{}[90%].loss`", self.text),
            _ => format!("add a dot and one of: {}", self.next_words().join(", ")),
        }
    }

    /// The results that belong to a value.
    pub(crate) fn belonging_to(given: &Given) -> Outcome<Self> {
        match &given.value {
            Value::Selection(selection) => Ok(Self::clone(selection)),
            Value::Member(_) | Value::Family(_) | Value::List(_) => {
                Ok(Self::of(Owner::Declared(given.clone()), given.value.label()))
            }
            _ => given.mismatch("traffic or a port before the dot").fail(),
        }
    }

    /// Narrows the results of a trial or a measure to those of `owner`.
    pub(crate) fn narrow(self, owner: &Given) -> Outcome<Value> {
        let inner = Self::belonging_to(owner)?;
        if !matches!(inner.origin, Origin::Unsaid) {
            return error(owner.span, format!("`{}` cannot follow `{}`", inner.text, self.text))
                .help(self.next_step())
                .fail();
        }
        Ok(Self { text: format!("{}{}", self.prefix, inner.text), origin: self.origin, prefix: self.prefix, ..inner }
            .into())
    }

    pub(crate) fn take_word(mut self, word: &str, word_span: Span, span: Span) -> Outcome<Value> {
        if !self.next_words().contains(&word) {
            return self.unknown(word, word_span, Vec::new()).fail();
        }
        if word == Metric::Distinct.name() {
            return error(word_span, "`distinct` needs the fields whose values it counts")
                .help(format!("write `{}.distinct(ipv4.src)`", self.text))
                .fail();
        }
        self.owner.get_or_insert(Owner::All);
        self.text += &format!(".{word}");
        self.group += word;
        Ok(match Metric::from_name(&self.group) {
            Some(metric) => Pending::result(self, metric, span),
            None => Self { group: self.group + ".", ..self }.into(),
        })
    }

    /// `names` are those of traffic that could stand here too.
    pub(crate) fn unknown(&self, word: &str, span: Span, names: Vec<&str>) -> Problem {
        let mut known = self.next_words();
        let is_measured = matches!(self.origin, Origin::Measure { .. });
        let owner = match &self.owner {
            Some(Owner::Declared(given)) if self.group.is_empty() && !is_measured => Some(&given.value),
            _ => None,
        };
        let (what, plural) = match owner {
            Some(Value::Member(member)) => {
                known.extend(attributes_of(member.kind));
                ("result or attribute", "results and attributes")
            }
            Some(Value::Family(family)) if attributes_of(family.kind).contains(&word) => {
                return error(span, format!("each member of `{}` has its own `{word}`", family.name))
                    .help(format!("pick one, as in `{}[…].{word}`", family.name));
            }
            _ => ("result", "results"),
        };
        let meant = match word {
            "avg" | "average" => Some("mean"),
            "median" => Some("p50"),
            "dropped" | "drops" => Some("lost"),
            "throughput" | "bandwidth" if known.contains(&"rx") => {
                return error(span, format!("`{}` has no {what} `{word}`", self.text))
                    .help("what arrived is `rx.bps` or `rx.pps`; to search for the most, `measure t = throughput(…)`");
            }
            "delay" => Some("latency"),
            _ => None,
        };
        let meant =
            meant.filter(|meant| known.contains(meant)).or_else(|| nearest(word, known.iter().copied().chain(names)));
        error(span, format!("`{}` has no {what} `{word}`", self.text)).help(match word {
            "pps" | "bps" | "l2_bps" if known.contains(&"rx") && !known.contains(&"pps") => {
                format!("did you mean `rx.{word}` or `tx.{word}`?")
            }
            _ => meant.map_or_else(|| suggest(word, &known, plural), |meant| format!("did you mean `{meant}`?")),
        })
    }
}
