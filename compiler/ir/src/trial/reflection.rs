//! What a trial needs for its flows with `reply = reflect`.

use super::{Stream, Trial};
use crate::limits;
use crate::program::{Generator, Layer, Packet};
use crate::source::Problem;
use crate::units::Quantity;

/// State is kept for this many conversations beyond those that are open, so that late frames can still be checked.
const SPARE_CONVERSATIONS: u64 = 1 << 16;

impl Stream {
    /// Whether it is a step of a flow with `reply = reflect`.
    #[inline]
    pub fn is_reflected(&self) -> bool {
        self.step.as_ref().is_some_and(|step| step.is_reflected)
    }

    /// For how many conversations the tester keeps state at once, given the steps of a reflected flow.
    pub fn remembered_conversations(steps: &[Self]) -> u64 {
        let (Some(first), Some(last)) = (steps.first(), steps.last()) else { return 0 };
        let open = (first.frame_rate().0 * (last.start - first.start).0).ceil().floor_u64();
        open.saturating_add(first.burst).saturating_add(SPARE_CONVERSATIONS).min(first.count)
    }
}

impl Trial {
    /// The steps of each flow that reflects.
    pub fn reflected_flows(&self) -> impl Iterator<Item = &[Stream]> {
        let sends = self.streams.chunk_by(|_, next| next.step.as_ref().is_some_and(|step| step.number > 0));
        sends.filter(|steps| steps[0].is_reflected())
    }

    /// Refuses a trial that reflects, for a command that never sees a request arrive. `why` completes a sentence.
    pub fn refuse_reflection(&self, why: &str) -> Result<(), Problem> {
        let Some(steps) = self.reflected_flows().next() else { return Ok(()) };
        Err(Problem::error(format!("a flow with `reply = reflect` {why}"))
            .at(steps[0].spans.name, "its replies depend on what arrives")
            .help("use `run` on the simulator or the `linux`, `xdp` or `dpdk` driver, or write the `reply` out"))
    }

    pub(super) fn excess_reflection(&self) -> Option<Problem> {
        let total = self.reflected_flows().map(Stream::remembered_conversations).fold(0, u64::saturating_add);
        if total <= limits::REFLECTED_CONVERSATIONS {
            return None;
        }
        let largest = self.reflected_flows().max_by_key(|steps| Stream::remembered_conversations(steps))?;
        let [total, limit] = [total, limits::REFLECTED_CONVERSATIONS].map(Quantity::number);
        let message = format!("`reply = reflect` would have to remember {total} conversations; the limit is {limit}");
        let help = "a flow holds its rate times its length; lower the rate, the `count` or the waits";
        Some(Problem::error(message).at(largest[0].spans.rate, "this flow has the most").help(help))
    }
}

/// Gives the server's own stack the tuple that it would answer if nothing were translated, which plans and selectors go
/// by. Addresses are left as they are if the two sides differ in their IP version.
pub(super) fn fill_in_tuple(reply: &mut Packet, reversed_request: &Packet) {
    let is_known = |layer: &Layer| layer.protocol().is_some() && !layer.is_ipv6_extension();
    let inner_reply = reply.layers.iter_mut().rev().filter(|layer| is_known(layer));
    let inner_request = reversed_request.layers.iter().rev().filter(|layer| is_known(layer));
    for (layer, model) in inner_reply.zip(inner_request).take(2) {
        if layer.protocol() == model.protocol() {
            for name in ["src", "dst"] {
                if model.get(name).is_some() || layer.get(name).is_some() {
                    layer.set(name, model.get(name).cloned().unwrap_or(Generator::Constant(0)));
                }
            }
        }
    }
}
