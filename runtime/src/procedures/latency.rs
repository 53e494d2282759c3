//! RFC 2544 26.2, with the delay jitter of the DiffServ methodology.

use trafspec_ir::program::{Figure, Metric, Statistic, Subject, TrafficId};
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Exact, Nanos};

use super::session::{Session, Stop, TrialRequest};
use crate::results::{Histogram, Reading, Summary};

const TAGGED_FIGURES: [Figure; 2] = [Figure::TaggedLatency, Figure::TaggedJitter];

pub(super) fn run(
    session: &mut Session<'_, '_>,
    basis: Option<Vec<Exact>>,
    trials: u32,
    tagged: &[TrafficId],
) -> Result<(), Stop> {
    let mut rates = basis.unwrap_or_else(|| session.traffic.declared_rates());
    if session.traffic.load(&rates) > session.traffic.load(&session.traffic.scaled_to_line_rate(&rates, false)) {
        rates = session.traffic.scaled_to_line_rate(&rates, false);
    }
    let trial = session.traffic.tagged_trial(&rates)?;
    session.outcome.serialisation = serialisation(&trial);
    let mut rows = session.rate_rows(&rates);
    // For each row, the tagged frames' latency and jitter.
    let mut samples = vec![[Histogram::default(), Histogram::default()]; rows.len()];
    // The frames of each stream of `tagged`, over all repeats.
    let mut added = vec![Summary::default(); tagged.len()];
    let repeats = if trial.streams.is_empty() { 0 } else { session.repeats(trials) };
    for _ in 0..repeats {
        // Loss does not end this procedure, so a late tester casts doubt on it but does not repeat the trial.
        let request = TrialRequest { allowed_loss: Exact::ONE, ..TrialRequest::lossless(&rates) };
        let (_, results) = session.run_required(&trial, request)?;
        session.summarise(&mut rows, &results);
        for (summary, &id) in added.iter_mut().zip(tagged) {
            summary.add_after(&results.summary(&Subject::Traffic(vec![id]), None));
        }
        for (member, &own) in session.measure.traffic.iter().enumerate().filter(|(at, _)| rates[*at].is_positive()) {
            let [first, second] = results.tagged(tagged.get(member).copied().unwrap_or(own));
            let jitter = first.zip(second).map(|(first, second)| Nanos(first.0.abs_diff(second.0)));
            let in_whole = tagged.is_empty() || member < tagged.len();
            for row in [member + 1].into_iter().chain(in_whole.then_some(0)) {
                for (histogram, sample) in samples[row].iter_mut().zip([first, jitter]) {
                    sample.into_iter().for_each(|sample| histogram.record(sample));
                }
            }
            if first.is_none() && session.why_unmeasured(&trial, Figure::TaggedLatency).is_none() {
                session.note("a tagged frame was lost, so no criterion on `tagged_latency` can pass".to_owned());
            }
        }
    }
    for (member, summary) in added.iter_mut().enumerate() {
        summary.pool_evidence();
        for row in [0, member + 1] {
            rows[row].summary.get_or_insert_default().add_beside(summary);
        }
    }
    // The whole's tagged figures are a mean over members, in which those that arrived must not stand in for the rest.
    let in_whole = if tagged.is_empty() { rates.len() } else { tagged.len() };
    let (whole, members) = samples.split_at_mut(1);
    for (member, own) in members.iter().enumerate().filter(|(member, _)| rates[*member].is_positive()) {
        for (at, figure) in TAGGED_FIGURES.into_iter().enumerate() {
            if member < in_whole && own[at].count() == 0 {
                whole[0][at] = Histogram::default();
            }
            // The frame that a device loses on the way to a new destination is the one that would have been slowest.
            if own[at].count() < u64::from(repeats) {
                rows[member + 1].incomplete.push(Metric::Figure(figure));
                if member < in_whole {
                    rows[0].incomplete.push(Metric::Figure(figure));
                }
            }
        }
    }
    session.mark_untested(&mut rows, &rates);
    for (row, samples) in rows.iter_mut().zip(samples) {
        row.summary.get_or_insert_default();
        for (figure, histogram) in TAGGED_FIGURES.into_iter().zip(samples) {
            let mean = histogram.statistic(Statistic::Mean);
            let blank = session.why_unmeasured(&trial, figure).map_or(Reading::NothingArrived, Reading::Unmeasured);
            row.figures.push((Metric::Figure(figure), mean.map_or(blank, |mean| Reading::Value(mean.into()))));
        }
    }
    if let Some(lost) = rows[0].get(Metric::Lost).value().filter(|lost| lost.value.is_positive()) {
        session.note(format!("{lost} frames were lost at this rate, and their latency is unknown"));
    }
    session.outcome.rows = rows;
    Ok(())
}

fn serialisation(trial: &Trial) -> Vec<(TrafficId, trafspec_ir::units::Time)> {
    let both_links = |stream: &trafspec_ir::trial::Stream| {
        let ports = [stream.from, *stream.to.ports().first()?];
        Some((stream.traffic, ports.into_iter().map(|port| trial.port(port).speed.wire_time(stream.mean_size())).sum()))
    };
    trial.streams.iter().filter_map(both_links).collect()
}
