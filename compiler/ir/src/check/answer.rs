//! Warns of requests that cannot be told apart, and refuses parts by a field that the tester chooses.

use trafspec_wire::Protocol;

use crate::program::{FieldRef, Selectors};
use crate::source::Problem;
use crate::trial::{Stream, Trial};
use crate::units::Quantity;

/// Finds the UDP streams whose tuples come round while an answer may still be on its way.
pub(super) fn repeated_requests(trial: &Trial) -> impl Iterator<Item = Problem> {
    trial.streams.iter().filter_map(|stream| {
        let answer = stream.answer.as_ref()?;
        let tuples = stream.tuple().filter(|tuple| tuple.transport == Protocol::Udp)?.distinct();
        // A signature that comes back, or a DNS id, may tell the requests apart.
        let mut after_udp = stream.packet.layers[answer.request.layer + 1..].iter().flat_map(|layer| &layer.fields);
        let may_differ = answer.is_signed || after_udp.any(|field| field.value.constant().is_none());
        if may_differ || stream.to.copies() == 0 || tuples >= stream.count || stream.slots(tuples) >= trial.settle {
            return None;
        }
        let message = format!("the requests of `{}` repeat, so no run can show that each was answered", stream.name);
        let place = format!("its addresses and ports come round after {}", Quantity::number(tuples));
        let help = "leave `src` out of `udp` or vary the source address, so that no request repeats within `settle`";
        Some(Problem::warning(message).at(stream.spans.packet, place).help(help))
    })
}

/// Returns a field by which the selectors take sent frames, if the tester chooses it for one of these streams.
pub(super) fn chosen_field_in(selectors: &Selectors, streams: &[&Stream]) -> Option<String> {
    streams.iter().find_map(|stream| {
        let request = stream.answer.as_ref()?.request;
        let name = request.chosen_field?;
        let is_chosen = |field: &FieldRef| field.header.protocol() == Some(request.transport) && field.name == name;
        let is_used =
            selectors.each.iter().any(is_chosen) || selectors.sent.iter().any(|it| it.sets(request.transport, name));
        is_used.then(|| format!("{}.{name}", request.transport.name()))
    })
}
