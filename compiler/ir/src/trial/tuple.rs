//! The innermost 5-tuple of a stream, on which a stateful device keys its table.

use num_integer::Integer;
use trafspec_wire::Protocol;

use super::Stream;
use crate::program::{Generator, Layer};

pub struct Tuple<'a> {
    pub ip: Protocol,
    pub transport: Protocol,
    /// Source and destination address, then source and destination port.
    pub fields: [&'a Generator; 4],
}

impl Stream {
    /// `None` unless the innermost header is TCP or UDP.
    pub fn tuple(&self) -> Option<Tuple<'_>> {
        fn field<'a>(layer: &'a Layer, name: &str) -> &'a Generator {
            layer.get(name).unwrap_or(&Generator::Constant(0))
        }
        let mut known =
            self.packet.layers.iter().rev().filter(|layer| layer.protocol().is_some() && !layer.is_ipv6_extension());
        let (inner, ip) = (known.next()?, known.next()?);
        let transport = inner.protocol().filter(|protocol| matches!(protocol, Protocol::Tcp | Protocol::Udp))?;
        let fields = [field(ip, "src"), field(ip, "dst"), field(inner, "src"), field(inner, "dst")];
        Some(Tuple { ip: ip.protocol()?, transport, fields })
    }
}

impl Tuple<'_> {
    /// How many conversations in a row have different tuples. `random` fields count as if they never drew twice alike.
    pub fn distinct(&self) -> u64 {
        let mut wheels = Vec::new();
        let mut drawn = 1u64;
        for field in self.fields.into_iter().filter(|field| field.constant().is_none()) {
            let unique = |values: &[u128]| values.iter().collect::<std::collections::HashSet<_>>().len() as u64;
            match field {
                Generator::Counter { count, every, .. } => wheels.push((*every, *count)),
                Generator::Cycle { values, every } => wheels.push((*every, unique(values))),
                Generator::Mix { values, .. } => wheels.push((1, unique(values))),
                Generator::Random { min, max, .. } => {
                    drawn = drawn.saturating_mul(u64::try_from(max - min).unwrap_or(u64::MAX).saturating_add(1));
                }
                _ => {}
            }
        }
        wheels.sort_unstable();
        // A slower wheel adds tuples only if it has moved by the time that the faster ones come round.
        let counted = wheels.into_iter().fold(1u64, |distinct, (every, count)| {
            let period = every.saturating_mul(count);
            match every <= distinct {
                true if distinct.is_multiple_of(every) => (distinct / distinct.gcd(&period)).saturating_mul(period),
                true => distinct.saturating_mul((period / distinct).max(1)),
                false => distinct,
            }
        });
        counted.saturating_mul(drawn)
    }
}
