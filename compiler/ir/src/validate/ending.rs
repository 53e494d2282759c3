//! The rules for traffic whose packets have a trailer, or no payload.

use crate::program::{Payload, Traffic};
use crate::source::Problem;

pub(super) fn check(traffic: &Traffic) -> Result<(), Problem> {
    let reply = traffic.flow.iter().flat_map(|flow| &flow.reply);
    let Some(packet) = [&traffic.packet].into_iter().chain(reply).find(|it| !it.value.ending().is_plain()) else {
        return Ok(());
    };
    let refusal = |message: &str, help: &str| Err(Problem::error(message).at(packet.span, "this packet").help(help));
    if traffic.flow.is_some() || traffic.answer.is_some() {
        let message = "a flow, or a stream with an `answer`, cannot have `igmp`, `mld`, `esp`, `sctp` or `bth`";
        return refusal(message, "send it as a plain stream, and count what the device says with a `listen`");
    }
    if packet.value.has_membership() && traffic.signature {
        return refusal("`igmp` and `mld` have no room for a signature", "remove `signature = true`");
    }
    if packet.value.has_membership() && traffic.payload != Payload::Zeros {
        return refusal("`igmp` and `mld` have no payload", "remove `payload`; to add bytes to the message, use `raw`");
    }
    Ok(())
}
