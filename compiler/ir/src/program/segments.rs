//! The IPv6 destination of a packet with a segment routing header.

use trafspec_wire::Protocol;

use super::{Generator, Layer, Packet};
use crate::source::Problem;

impl Packet {
    /// Sends each IPv6 header that has an `srh`, and no `dst`, to the active segment.
    pub(crate) fn address_active_segments(&mut self) -> Result<(), Problem> {
        for number in 0..self.layers.len() {
            let srh = &self.layers[number];
            let Some(ip) = self.enclosing(number).filter(|_| srh.protocol() == Some(Protocol::Srh)) else { continue };
            let segments = segments(srh);
            if segments.is_empty() {
                return Err(Problem::error("`srh` needs its `segments`")
                    .at(srh.span, "this header")
                    .help("list them in the order of travel, as in `srh(segments = [2001:2::a, 2001:2::b])`"));
            }
            if self.layers[ip].get("dst").is_some() {
                self.check_final_destination(number)?;
            } else {
                let active = active_segment(srh, &segments)?;
                self.layers[ip].set("dst", active);
            }
        }
        Ok(())
    }

    /// A pseudo-header takes the last segment until none is left, and then `dst`. The builder cannot do both by turns.
    fn check_final_destination(&self, srh: usize) -> Result<(), Problem> {
        let Some(left) = self.layers[srh].field("left") else { return Ok(()) };
        let reaches_0 = left.value.bounds().is_some_and(|(least, most)| least == 0 && most > 0);
        let mut content = self.layers[srh..].iter().filter(|layer| !layer.is_ipv6_extension());
        let has_pseudo_header = content
            .next()
            .is_some_and(|layer| matches!(layer.protocol(), Some(Protocol::Udp | Protocol::Tcp | Protocol::Icmpv6)));
        if !(reaches_0 && has_pseudo_header) {
            return Ok(());
        }
        Err(Problem::error("the checksum after this `srh` would cover `dst` in some frames, and a segment in others")
            .at(left.span, "this is 0 only in some frames")
            .help("leave out `dst` of `ipv6`, or send `left = 0` in a stream of its own"))
    }
}

/// In the order of travel.
fn segments(srh: &Layer) -> Vec<&Generator> {
    let names = Protocol::Srh.optional_fields().iter().map(|field| field.name);
    let mut segments: Vec<_> = names.map(|name| srh.get(name)).collect();
    segments.truncate(segments.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
    segments.into_iter().map(|segment| segment.unwrap_or(&Generator::Constant(0))).collect()
}

fn active_segment(srh: &Layer, segments: &[&Generator]) -> Result<Generator, Problem> {
    let Some(left) = srh.field("left") else { return Ok(segments[0].clone()) };
    let refuse = |why: String| {
        Problem::error("the active segment cannot be worked out").at(left.span, why).help("give `ipv6` its `dst`")
    };
    let last = segments.len() as u128 - 1;
    if left.value.bounds().is_none_or(|(_, most)| most > last) {
        return Err(refuse(format!("with these segments, at most {last} are left after the active one")));
    }
    let active = |left: u128| segments[(last - left) as usize];
    if let Some(left) = left.value.constant() {
        return Ok(active(left).clone());
    }
    let addresses = |lefts: &[u128]| -> Result<Vec<u128>, Problem> {
        let constants: Option<_> = lefts.iter().map(|&left| active(left).constant()).collect();
        constants.ok_or_else(|| refuse("this varies, and so does a segment".to_owned()))
    };
    match &left.value {
        &Generator::Counter { start, step, count, every, down } => {
            let turn = |turn: u64| if down { start - step * u128::from(turn) } else { start + step * u128::from(turn) };
            Ok(Generator::Cycle { values: addresses(&Vec::from_iter((0..count).map(turn)))?, every })
        }
        Generator::Cycle { values, every } => Ok(Generator::Cycle { values: addresses(values)?, every: *every }),
        Generator::Mix { values, weights } => {
            Ok(Generator::Mix { values: addresses(values)?, weights: weights.clone() })
        }
        _ => Err(refuse("this is random; `inc`, `dec`, `cycle` and `mix` can be followed".to_owned())),
    }
}
