//! A stored measure: its entry under `procedures`, with its figures from `measures`.

use serde::Deserialize;
use serde_json::{Map, Value as Json};
use trafspec_ir::units::{Exact, Quantity, Unit};

use super::{ALL, Figures, Named, StoredWhy, quantity};

#[derive(Deserialize)]
pub(in crate::report) struct StoredMeasure {
    #[serde(skip)]
    pub name: String,
    /// For the whole and then each member; where there are steps, for each in turn. Empty if the measure is invalid.
    #[serde(skip)]
    pub rows: Vec<StoredRow>,
    /// Its place among the test's statements.
    #[serde(default)]
    pub order: usize,
    pub procedure: String,
    size: Option<f64>,
    theoretical_pps: Option<f64>,
    line_rate_pps: Option<f64>,
    pub invalid: Option<String>,
    pub departures: Vec<String>,
    pub notes: Vec<String>,
    pub doubts: Vec<String>,
    #[serde(default)]
    pub why: Vec<StoredWhy>,
    /// By stream, and then by `mean` or `tagged`.
    pub lifo_latency: Named<Named<Option<f64>>>,
    pub log: Vec<StoredLogEntry>,
}

pub(in crate::report) struct StoredRow {
    /// The ratio by which a criterion asks for its step, as in `f[90%].loss`.
    pub load: Option<Quantity>,
    /// A stream's name, or `all`.
    pub traffic: String,
    pub figures: Figures,
}

#[derive(Deserialize)]
pub(in crate::report) struct StoredLogEntry {
    pub traffic: Option<String>,
    pub load: f64,
    pub pps: f64,
    pub sent: u64,
    pub lost: u64,
    pub max_lateness: f64,
    /// `passed`, `lossy` or `invalid`.
    pub end: String,
    /// Why it was invalid, or what made a lossy one unclean.
    pub reason: Option<String>,
}

impl StoredMeasure {
    pub(super) fn read_figures(&mut self, name: &str, figures: &Json) {
        name.clone_into(&mut self.name);
        let Some(figures) = figures.as_object().filter(|_| self.invalid.is_none()) else { return };
        // No result or stream has a name that ends so.
        if !figures.keys().all(|key| key.ends_with('%')) {
            return self.read_step(None, figures);
        }
        for (load, step) in figures {
            if let (Ok(load), Some(step)) = (load.replace(',', "").parse(), step.as_object()) {
                self.read_step(Some(load), step);
            }
        }
    }

    fn read_step(&mut self, load: Option<Quantity>, whole: &Map<String, Json>) {
        self.rows.push(StoredRow { load, traffic: ALL.to_owned(), figures: Figures::read(whole) });
        // A member has every figure of the whole, which tells it from a group of results such as `latency`.
        let figure_names: Vec<&String> = whole.iter().filter(|(_, it)| !it.is_object()).map(|(key, _)| key).collect();
        for (key, value) in whole {
            let member = value.as_object().filter(|it| figure_names.iter().all(|&name| it.contains_key(name)));
            if let Some(member) = member {
                let traffic = key.strip_prefix("stream ").unwrap_or(key).to_owned();
                self.rows.push(StoredRow { load, traffic, figures: Figures::read(member) });
            }
        }
    }

    pub fn has_steps(&self) -> bool {
        self.rows.first().is_some_and(|row| row.load.is_some())
    }

    /// Whether its steps are the losses that its goals allow, and not loads.
    pub fn is_by_loss(&self) -> bool {
        self.procedure == "mlrsearch"
    }

    pub fn is_of_flows(&self) -> bool {
        self.procedure.starts_with("connection_")
    }

    /// The mean size of the first member's frames, or 0 if the measure never began.
    pub fn size(&self) -> Quantity {
        or_zero(self.size, Unit::Size)
    }

    /// Frames a second in all, with the busiest port full, in or out.
    pub fn theoretical_rate(&self) -> Quantity {
        or_zero(self.theoretical_pps, Unit::FrameRate)
    }

    /// The same with a sending port full.
    pub fn line_rate(&self) -> Quantity {
        or_zero(self.line_rate_pps.or(self.theoretical_pps), Unit::FrameRate)
    }

    /// The rate that one of its trials offered.
    pub fn offered(&self, trial: &StoredLogEntry) -> Quantity {
        or_zero(Some(trial.pps), if self.is_of_flows() { Unit::ConnectionRate } else { Unit::FrameRate })
    }
}

impl StoredLogEntry {
    /// The stream whose figure it sought.
    pub fn judged(&self) -> &str {
        self.traffic.as_deref().unwrap_or(ALL)
    }
}

fn or_zero(number: Option<f64>, unit: Unit) -> Quantity {
    number.and_then(|number| quantity(number, unit)).unwrap_or(Quantity::new(Exact::ZERO, unit))
}
