//! RFC 2544 26.3: loss at each step down from a full port, until two steps in a row are clean and lose nothing.
//! Below those, only the steps that criteria name are run.

use trafspec_ir::units::Exact;

use super::session::{Session, Stop, TrialRequest};

pub(super) fn run(session: &mut Session<'_, '_>, basis: Option<Vec<Exact>>, step: Exact) -> Result<(), Stop> {
    // A throughput of nothing gives no proportions.
    let proportions = basis.filter(|rates| rates.iter().any(|rate| rate.is_positive()));
    let most =
        session.traffic.scaled_to_line_rate(&proportions.unwrap_or_else(|| session.traffic.declared_rates()), true);
    let mut load = Exact::ONE;
    let mut lossless_in_a_row = 0;
    let named = session.named_loads();
    while load.is_positive() {
        let is_finished = lossless_in_a_row >= 2;
        if is_finished {
            let is_step = |named: &Exact| ((load - *named) / step).floor() * step == load - *named;
            let next =
                named.iter().copied().filter(|named| named.is_positive() && *named <= load).filter(is_step).max();
            let Some(next) = next else { break };
            load = next;
        }
        let rates: Vec<Exact> = most.iter().map(|&rate| rate * load).collect();
        let trial = session.traffic.trial(&rates)?;
        if trial.streams.is_empty() {
            break;
        }
        let (lossless, results) = session.run_required(&trial, TrialRequest::lossless(&rates))?;
        let mut rows = session.rate_rows(&rates);
        session.summarise(&mut rows, &results);
        session.mark_untested(&mut rows, &rates);
        rows.iter_mut().for_each(|row| row.load = Some(load));
        session.outcome.rows.extend(rows);
        if !is_finished {
            lossless_in_a_row = if lossless { lossless_in_a_row + 1 } else { 0 };
        }
        load = load - step;
    }
    Ok(())
}
