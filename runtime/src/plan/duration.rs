//! How long tests take on a device.

use trafspec_ir::program::{Measure, Port, Program, Step, Test};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{MeasureTraffic, Trial};
use trafspec_ir::units::Time;

use crate::procedures::most_trials;

/// About how long a test takes on a device, if no trial is repeated. Its actions are taken to need no time.
pub fn test_duration(program: &Program, ports: &[Port], test: &Test) -> Result<Time, Vec<Problem>> {
    let mut total = Time::ZERO;
    for step in &test.steps {
        total = total + step_duration(program, ports, step)?;
    }
    Ok(total)
}

fn step_duration(program: &Program, ports: &[Port], step: &Step) -> Result<Time, Vec<Problem>> {
    Ok(match step {
        Step::Trial(spec) => Trial::planned(program, ports, spec)?.end() + spec.settle,
        Step::Measure(measure) => measure_duration(&MeasureTraffic::new(program, ports, measure)?, measure),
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
