//! The `connections` probe, read in virtual time.

use trafspec_ir::program::Watch;
use trafspec_ir::source::Problem;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Exact, FinePicos, Picos, Quantity, Time};

use super::table::Table;
use crate::results::ProbeSamples;

pub(super) const NAME: &str = "connections";
const MOST_SAMPLES: u64 = 1_000_000;

pub(super) struct Probe {
    every: Time,
    due: FinePicos,
    samples: Vec<(Time, Exact)>,
}

fn watch(trial: &Trial) -> Option<&Watch> {
    trial.watches.iter().filter(|watch| watch.probe == NAME).min_by_key(|watch| watch.every)
}

/// Leaving samples out could hide a peak, so too many are refused.
pub(super) fn refusal(trial: &Trial) -> Option<Problem> {
    let (watch, whole) = (watch(trial)?, trial.end() + trial.settle);
    let samples = (whole.0 / watch.every.0).floor_u64();
    (samples > MOST_SAMPLES).then(|| {
        let [samples, most] = [samples, MOST_SAMPLES].map(Quantity::number);
        Problem::error(format!("the simulator would read `{NAME}` {samples} times; the limit is {most}"))
            .at(watch.span, format!("every {} for {whole}", watch.every))
            .help("watch it less often")
    })
}

impl Probe {
    /// `None` if the trial does not watch it.
    pub fn new(trial: &Trial) -> Option<Self> {
        watch(trial).map(|watch| Self { every: watch.every, due: 0, samples: Vec::new() })
    }

    /// Takes the samples that are due before `now`.
    #[inline]
    pub fn read_until(&mut self, now: FinePicos, table: &mut Table) {
        while self.due < now {
            let at = self.every * self.samples.len().into();
            self.samples.push((at, table.open_at(self.due).into()));
            self.due = (at + self.every).fine();
        }
    }

    /// The last sample is at `end`, when the trial has settled.
    pub fn finish(mut self, end: FinePicos, table: &mut Table) -> ProbeSamples {
        self.read_until(end, table);
        self.samples.push((Picos::from_fine(end).time(), table.open_at(end).into()));
        ProbeSamples { name: NAME.to_owned(), samples: self.samples, durations: Vec::new(), every: self.every }
    }
}
