//! How long tests take on a device.

use trafspec_ir::program::{Measure, Port, Program, Step, Test};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{MeasureTraffic, Trial};
use trafspec_ir::units::Time;

use crate::procedures::most_trials;

/// About how long a test takes on a device, if no trial is repeated. Its actions are taken to need no time.
pub fn test_duration(program: &Program, ports: &[Port], test: &Test) -> Result<Time, Vec<Problem>> {
    duration_from(program, ports, test, 0)
}

/// `first` is the index of the first step that is run, which is not 0 for a round of a search.
pub(super) fn duration_from(
    program: &Program,
    ports: &[Port],
    test: &Test,
    first: usize,
) -> Result<Time, Vec<Problem>> {
    let mut total = Time::ZERO;
    for index in first..test.steps.len() {
        total = total + step_duration(program, ports, test, index)?;
    }
    Ok(total)
}

fn step_duration(program: &Program, ports: &[Port], test: &Test, index: usize) -> Result<Time, Vec<Problem>> {
    Ok(match &test.steps[index] {
        Step::Trial(spec) => Trial::planned(program, ports, spec)?.end() + spec.settle,
        Step::Measure(measure) => measure_duration(&MeasureTraffic::new(program, ports, measure)?, measure),
        Step::Search(search) => {
            // The values that bisection tries are not known beforehand, so each round is taken to be as the first is.
            let first = search.rounds.get(search.rounds.len() / 2).map(|round| test.round((index, search), round));
            let each = first.map_or(Ok(Time::ZERO), |round| duration_from(program, ports, &round, index))?;
            each * search.most_rounds().into()
        }
        Step::Wait(time) => *time,
        Step::Expect(_) | Step::Do(_) => Time::ZERO,
    })
}

pub(super) fn measure_duration(traffic: &MeasureTraffic<'_>, measure: &Measure) -> Time {
    let each = measure.warmup + measure.duration() + measure.settle() + measure.rest();
    each * most_trials(traffic, measure, false).into() - measure.rest()
}

/// A duration as an estimate is given: `45s`, `12min` or `3.5h`.
pub fn rounded(time: Time) -> String {
    match time.0.ceil().floor_u64() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}min", seconds.div_ceil(60)),
        seconds => format!("{:.1}h", seconds as f64 / 3600.0),
    }
}
