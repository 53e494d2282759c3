//! Refuses selectors that take no frame, or that do not go with their result.

use crate::matching::FieldReader;
use crate::parts::{Selection, SentFields};
use crate::program::{Expr, FieldRef, Metric, Need, ResultRef, Selectors};
use crate::source::Problem;
use crate::trial::Stream;
use crate::validate::damaged;

/// `streams` are those that the result is about.
pub(super) fn check_result(result: &ResultRef, streams: &[&Stream]) -> Option<Problem> {
    let refuse = |why: &str, help: &str| {
        Some(Problem::error(format!("`{}` cannot be measured", result.text)).at(result.span, why).help(help))
    };
    let selectors = result.selectors_with_class();
    let metric = result.metric;
    if !selectors.are_well_formed() {
        return Some(damaged("a selector names a field or a time that does not exist"));
    }
    if (metric == Metric::Distinct) == selectors.distinct.is_empty() || matches!(metric, Metric::Figure(_)) {
        return Some(damaged("a result has selectors that do not go with it"));
    }
    if metric.is_of_flows() {
        let help = "ask for `received` or `lost` of one step, as in `.step(1).received`";
        return refuse("selectors take frames, and a conversation has several", help);
    }
    if !selectors.arrived.is_empty() && metric.needs().contains(&Need::Sent) {
        let help = "ask for `received`, or choose frames as they are sent with `.where`";
        return refuse("`.arrived` has only results of arrivals", help);
    }
    if !selectors.arrived.is_empty() && metric == Metric::Fragmented {
        return refuse("each fragment arrives with headers of its own", "choose frames as they are sent with `.where`");
    }
    if let Some(field) = super::answer::chosen_field_in(&selectors, streams) {
        return refuse(&format!("the tester gives `{field}` other values in each trial"), "set it in the `packet`");
    }
    if !streams.is_empty() && streams.iter().all(|stream| takes_nothing(stream, &selectors)) {
        return refuse("these selectors take no frame that is sent", &help_for_nothing(streams, &selectors));
    }
    let can_be_found =
        |field: &&FieldRef| streams.iter().any(|stream| FieldReader::for_packet(field, &stream.packet).is_some());
    if let Some(field) = selectors.distinct.iter().find(|field| !streams.is_empty() && !can_be_found(field)) {
        let why = format!("nothing in an arriving frame shows where `{}` is", field.header.name());
        return refuse(&why, "a header of your own is looked for where it was sent, so send it");
    }
    None
}

/// Selectors that cannot be worked out at all are reported with the trial.
fn takes_nothing(stream: &Stream, selectors: &Selectors) -> bool {
    let selection = Selection::new(&mut SentFields::new(stream), selectors);
    selection.is_ok_and(|selection| selection.is_none_or(|selection| selection.is_surely_empty()))
}

fn help_for_nothing(streams: &[&Stream], selectors: &Selectors) -> String {
    let only_times = Selectors { during: selectors.during, ..Selectors::default() };
    let first = streams[0];
    if streams.iter().all(|stream| takes_nothing(stream, &only_times)) {
        format!(
            "`{}` is sent from {} to {}; choose times at which a frame is due",
            first.name,
            first.start,
            first.end()
        )
    } else {
        format!("`{}` sends {}; name those headers, and values that it sets", first.name, first.packet.stack())
    }
}

/// Parts are paired by value, so every `.each` of a criterion must divide by the same fields.
pub(super) fn check_pairing(condition: &Expr) -> Option<Problem> {
    let mut divided = condition.results().into_iter().filter(|result| !result.selectors.each.is_empty());
    let first = divided.next()?;
    let fields = &first.selectors.each;
    let has_same_fields = |other: &[FieldRef]| {
        other.len() == fields.len()
            && other.iter().all(|it| fields.contains(it))
            && fields.iter().all(|it| other.contains(it))
    };
    let other = divided.find(|result| !has_same_fields(&result.selectors.each))?;
    let problem = Problem::error("every `.each` of a criterion must name the same fields");
    let problem = problem.at(other.span, "these fields differ").at(first.span, "from these");
    Some(problem.help("their parts are paired by value; write a criterion for each set of fields"))
}
