//! Warns of a replay that ends before the time for which it is sent.

use crate::program::{Program, TrialSpec};
use crate::source::Problem;
use crate::trial::Trial;
use crate::units::Exact;

pub(super) fn short_replays(program: &Program, spec: &TrialSpec, trial: &Trial) -> Vec<Problem> {
    let mut warnings = Vec::new();
    for send in &spec.sends {
        let traffic = program.traffic(send.traffic);
        let Some(replay) = &traffic.replay else { continue };
        let Some(duration) = send.duration else { continue };
        let sides = trial.streams.iter().filter(|stream| stream.traffic == send.traffic);
        let Some(lasts) = sides.map(|stream| stream.window).max() else { continue };
        // A capture's length is seldom a round number, so a `for` that is a little longer is no mistake.
        if lasts >= duration * Exact::ratio(99, 100) || !lasts.0.is_positive() {
            continue;
        }
        let loops = (duration.0 / lasts.0 * replay.loops.value.into()).floor_u64().saturating_add(1);
        warnings.push(
            Problem::warning(format!("`{}` ends after {lasts}, so it is not sent for {duration}", traffic.name))
                .at(send.span, "`for` can end a replay sooner, but does not repeat it")
                .help(format!("give it `loops = {loops}` to fill the time, or leave out `for`")),
        );
    }
    warnings
}
