//! The rows of a procedure's outcome: one for the whole, and one for each member.

use trafspec_ir::program::{Figure, Metric, Subject};
use trafspec_ir::units::Exact;

use super::Session;
use super::judge::STRAYS;
use crate::procedures::{Row, Untested};
use crate::results::{Reading, TrialResults};

impl Session<'_, '_> {
    /// A row for the whole and one for each member, with what these rates come to.
    pub fn rate_rows(&self, rates: &[Exact]) -> Vec<Row> {
        let members = &self.traffic.members;
        let total_bits: Exact = members.iter().zip(rates).map(|(member, &rate)| member.bits_per_frame * rate).sum();
        let row = |traffic, pps, bits: Exact, load| {
            let mut row = Row::new(traffic);
            row.set(Figure::Pps, pps);
            row.set(Figure::Bps, bits);
            row.set(Figure::Load, load);
            if total_bits.is_zero() {
                row.figures.push((Metric::Figure(Figure::Share), Reading::NothingArrived));
            } else {
                row.set(Figure::Share, bits / total_bits);
            }
            row
        };
        let mut rows = vec![row(None, rates.iter().copied().sum(), total_bits, self.traffic.load(rates))];
        for (index, (member, &rate)) in members.iter().zip(rates).enumerate() {
            rows.push(row(Some(member.id), rate, member.bits_per_frame * rate, self.traffic.load_of(index, rate)));
        }
        rows
    }

    /// Adds a trial's counts to such rows.
    ///
    /// The whole also takes in the background's misdirected, corrupted, duplicate and altered frames, because a device
    /// that leaks denied frames under load must not pass `misdirected == 0`.
    pub fn summarise(&self, rows: &mut [Row], results: &TrialResults) {
        for (at, row) in rows.iter_mut().enumerate() {
            let subject = self.subject(at.checked_sub(1));
            let mut summary = results.summary(&subject, None);
            if at == 0 && !self.measure.background.is_empty() {
                let background = results.summary(&Subject::Traffic(self.measure.background.clone()), None);
                summary.add_harm_to(&background);
                if let Reading::Unmeasured(why) = background.get(Metric::Misdirected) {
                    row.in_doubt.push((Metric::Misdirected, why));
                }
            }
            row.summary.get_or_insert_default().add_after(&summary);
            row.add_possible_strays(results.possible_strays(&subject, None));
            row.add_possible_strays(results.unseen_strays_of(&summary));
            row.altered_copies += results.altered_copies(if at == 0 { &Subject::All } else { &subject });
            row.settle = results.settle;
            row.max_lateness = row.max_lateness.max(results.tester.max_lateness);
            row.allow_for_rounded_latency(results);
            for metric in STRAYS.into_iter().chain([Metric::Lost, Metric::Loss]) {
                let covered = if at == 0 && STRAYS.contains(&metric) { Subject::All } else { subject.clone() };
                if let Some((_, why)) = self.worse_by(results, covered, metric) {
                    row.in_doubt.push((metric, why));
                }
            }
        }
    }

    /// Marks the rows of trials at these rates that are about frames that were never sent. Those are the rows of the
    /// members that are too slow to send one, and the row of the whole, which includes them.
    pub fn mark_untested(&self, rows: &mut [Row], rates: &[Exact]) {
        for (member, &rate) in rates.iter().enumerate() {
            if !self.traffic.sends_a_frame(member, rate) {
                let too_slow = Untested::TooSlow(self.measure.traffic[member]);
                rows[member + 1].untested = Some(if rate.is_zero() { Untested::NoThroughput } else { too_slow });
                rows[0].untested.get_or_insert(too_slow);
            }
        }
        if rates.iter().all(|rate| rate.is_zero()) {
            rows[0].untested = Some(Untested::NoThroughput);
        }
    }

    /// The same for the rates that a search found, where a member may also have been sent and never delivered.
    ///
    /// The whole keeps its figure if faster trials showed that the device delivers the members that were left out. If
    /// none did, the search may have passed only by leaving them out.
    pub fn mark_untested_in_search(&self, rows: &mut [Row], rates: &[Exact]) {
        for &(member, loss) in &self.heavy_losses {
            rows[member + 1].heavy_loss = Some(loss.min(Exact::ONE));
        }
        for (member, &rate) in rates.iter().enumerate() {
            if rate.is_zero() {
                continue;
            }
            let id = self.measure.traffic[member];
            let was_delivered = self.delivered.contains(&id);
            if !self.traffic.sends_a_frame(member, rate) {
                rows[member + 1].untested = Some(Untested::TooSlow(id));
                if !was_delivered {
                    rows[0].untested.get_or_insert(Untested::TooSlow(id));
                }
            } else if !was_delivered {
                // All of a small member can be lost within the loss that the search allows.
                rows[member + 1].untested = Some(Untested::NeverArrived(id));
                rows[0].untested = Some(Untested::NeverArrived(id));
            }
        }
    }
}
