//! The benchmarking procedures. They see only a back end, so they work on all of them.

mod back_to_back;
mod buffer;
mod confirm;
mod connections;
mod deviations;
mod frame_loss;
mod latency;
pub mod mlrsearch;
mod outcome;
mod search;
mod session;
mod throughput;

pub(crate) use connections::lifetime;
pub use outcome::{LoggedTrial, MeasureOutcome, Row, TrialEnd};
pub(crate) use outcome::{UNBOUNDED, Untested};
pub(crate) use session::ATTEMPTS;
use trafspec_ir::program::{Dut, Measure, Procedure, Program, Test};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::MeasureTraffic;
use trafspec_ir::units::Exact;

use self::buffer::Throughput;
use self::session::{Session, Stop};
use crate::backend::{Backend, Control};

/// `basis` is the outcome of the measure that `at` names. Any problems returned end the whole test.
pub(crate) fn run(
    program: &Program,
    test: &Test,
    (step, measure): (usize, &Measure),
    basis: Option<&MeasureOutcome>,
    backend: &mut dyn Backend,
    control: &mut Control<'_>,
) -> (MeasureOutcome, Vec<Problem>) {
    let mut outcome = MeasureOutcome::new(step, measure);
    let ports = backend.ports().to_vec();
    let ended = MeasureTraffic::new(program, &ports, measure).map_err(Stop::Broken).and_then(|traffic| {
        outcome.describe(&traffic);
        outcome.deviations = deviations::of(measure, &test.dut, backend.simulated());
        let known_throughput = basis.filter(|basis| basis.found_a_limit() && test.keeps_size_of_basis(measure));
        let basis = basis.map(|basis| basis.rates_for(&traffic)).transpose().map_err(Stop::Invalid)?;
        let mut session = Session::new(program, test, &traffic, measure, backend, control, &mut outcome);
        match &measure.procedure {
            Procedure::Throughput { loss } => throughput::whole(&mut session, *loss),
            Procedure::ClassThroughput { loss } => throughput::by_class(&mut session, *loss),
            Procedure::Latency { trials, tagged } => latency::run(&mut session, basis, *trials, tagged),
            Procedure::FrameLoss { step } => frame_loss::run(&mut session, basis, *step),
            Procedure::BackToBack { trials } => {
                let throughput = known_throughput.zip(basis).map(|(search, rates)| Throughput::new(search, rates));
                back_to_back::run(&mut session, throughput, *trials)
            }
            Procedure::ConnectionRate { loss } => connections::rate(&mut session, *loss),
            Procedure::ConnectionCapacity => connections::capacity(&mut session),
            Procedure::MlrSearch(goals) => mlrsearch::run(&mut session, goals),
        }
    });
    control.observer.procedure_ended();
    let (why, problems) = match ended {
        Ok(()) => return (outcome, Vec::new()),
        Err(Stop::Invalid(why)) => (why, Vec::new()),
        Err(Stop::Broken(problems)) => ("it could not be run to its end".to_owned(), problems),
    };
    // A figure from half a procedure would pass for the device's.
    outcome.rows.clear();
    outcome.invalid = Some(why);
    (outcome, problems)
}

/// How a measure differs from its standard, when a real tester runs it.
pub fn deviations_from_standard(measure: &Measure, dut: &Dut) -> Vec<String> {
    deviations::of(measure, dut, false)
}

/// How many trials a procedure takes at most, if none has to be repeated and the device takes a tenth of the most.
pub(crate) fn most_trials(traffic: &MeasureTraffic<'_>, measure: &Measure, simulated: bool) -> u32 {
    let members = traffic.members.len() as u32;
    let repeats = |trials| if simulated { 1 } else { trials };
    match measure.procedure {
        Procedure::Throughput { .. } | Procedure::ConnectionRate { .. } | Procedure::ConnectionCapacity => {
            search::most_trials(measure.resolution())
        }
        Procedure::ClassThroughput { .. } => search::most_trials(measure.resolution()) * members,
        Procedure::MlrSearch(ref goals) => mlrsearch::usual_trials(goals, measure, simulated),
        Procedure::Latency { trials, .. } => repeats(trials),
        Procedure::FrameLoss { step } => (Exact::ONE / step).ceil().floor_u64() as u32,
        Procedure::BackToBack { trials } => {
            repeats(trials).saturating_mul(search::most_trials(back_to_back::resolution(traffic, measure)) * members)
        }
    }
}

/// About the most frames that this measure takes on the simulator.
pub fn most_frames(program: &Program, measure: &Measure) -> Result<u64, Vec<Problem>> {
    let traffic = MeasureTraffic::new(program, &program.ports, measure)?;
    let largest = match measure.procedure {
        Procedure::ConnectionCapacity => traffic.holding_trial(traffic.most_connections(), None)?,
        _ => traffic.trial(&traffic.first_rates())?,
    };
    Ok(largest.frames().saturating_mul(most_trials(&traffic, measure, true).into()))
}
