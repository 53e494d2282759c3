//! A slow and obvious frame builder and scheduler, which the fast ones must agree with.

use proptest::prelude::*;
use trafspec_ir::frames::{FrameBuilder, PayloadSource};
use trafspec_ir::program::{Generator, Layer, Pace, Payload, Program};
use trafspec_ir::trial::{Stream, StreamId};
use trafspec_ir::units::{Exact, Time};
use trafspec_ir::values::Values;
use trafspec_wire::Protocol;
use trafspec_wire::signature::{Stamp, TrialTag};

use crate::random_spec::random_spec;
use crate::support::{assert_passes, compile, first_trial, frames, seeded, through};

fn value(generator: &Generator, n: u64, turn: u64) -> u128 {
    match generator {
        Generator::Constant(value) => *value,
        Generator::Counter { start, step, count, every, down } => {
            let distance = step * u128::from(turn / every % count);
            if *down { start - distance } else { start + distance }
        }
        Generator::Cycle { values, every } => values[(turn / every) as usize % values.len()],
        Generator::Mix { values, weights } => {
            let round = Generator::mix_round(values, weights);
            round[turn as usize % round.len()]
        }
        Generator::Random { min, max, .. } => {
            let drawn = Values::new(generator).at(n, n);
            assert!((*min..=*max).contains(&drawn));
            drawn
        }
        Generator::BadChecksum => 0,
        Generator::Sequence { start, step, .. } => (u128::from(*start) + u128::from(*step) * u128::from(n)) % (1 << 32),
        Generator::Masked { base, mask, source } => base | value(source, n, turn) & mask,
    }
}

fn size(stream: &Stream, n: u64) -> usize {
    match stream.sizes.generator() {
        Generator::Random { min, max, .. } if n % 2 == 1 => (min + max) as usize - size(stream, n - 1),
        Generator::Random { .. } => stream.sizes.at(n) as usize,
        other => value(other, n, n) as usize,
    }
}

fn put(bytes: &mut [u8], start: usize, layer: &Layer, name: &str, value: u128) {
    let place = layer.place(name).unwrap();
    for bit in 0..place.width as usize {
        let (at, on) = (place.within(start) + bit, value >> (place.width as usize - 1 - bit) & 1 == 1);
        bytes[at / 8] = bytes[at / 8] & !(0x80 >> (at % 8)) | u8::from(on) << (7 - at % 8);
    }
}

fn checksum(bytes: &[u8], bad: bool) -> u16 {
    let mut total = 0xffff + u64::from(bad);
    for pair in bytes.chunks(2) {
        total += u64::from(pair[0]) << 8 | u64::from(*pair.get(1).unwrap_or(&0));
    }
    while total > 0xffff {
        total = (total & 0xffff) + (total >> 16);
    }
    !(total as u16)
}

fn slow_frame(id: StreamId, stream: &Stream, n: u64, stamp: Stamp) -> Vec<u8> {
    let turn = stream.shuffled_order().at(n);
    let layers: Vec<_> = stream.packet.placed().collect();
    let len = size(stream, n) - 4;
    let mut bytes: Vec<u8> = stream.packet.layers.iter().flat_map(Layer::blank).collect();
    let payload_len = len - bytes.len() - if stream.signed { 14 } else { 0 };
    let random = PayloadSource::new(stream);
    bytes.extend((0..payload_len).map(|at| match &stream.payload {
        Payload::Zeros => 0,
        Payload::Incrementing => at as u8,
        Payload::Repeat(pattern) => pattern[at % pattern.len()],
        Payload::Random => random.bytes(n, payload_len)[at],
    }));
    if stream.signed {
        let mut signature = [0; 14];
        stamp.sign(id.0, n as u32, &mut signature);
        bytes.extend(signature);
    }
    for (at, &(start, layer)) in layers.iter().enumerate() {
        if let Some(protocol) = layer.protocol() {
            let next = layers.get(at + 1).and_then(|(_, next)| next.protocol());
            protocol
                .selector()
                .into_iter()
                .for_each(|name| put(&mut bytes, start, layer, name, protocol.selector_for(next).into()));
            let excluded = protocol.length_excludes().into_iter();
            excluded.for_each(|excluded| put(&mut bytes, start, layer, "length", (len - start - excluded) as u128));
        }
        layer.fields.iter().for_each(|field| put(&mut bytes, start, layer, &field.name, value(&field.value, n, turn)));
    }
    for (at, &(start, layer)) in layers.iter().enumerate().rev() {
        let bad = layer.get("checksum") == Some(&Generator::BadChecksum);
        let Some(protocol) = layer.protocol().filter(|_| layer.place("checksum").is_some()) else { continue };
        if layer.get("checksum").is_some() && !bad {
            continue;
        }
        let mut covered = Vec::new();
        let numbers = [(Protocol::Udp, 17), (Protocol::Tcp, 6), (Protocol::Icmpv6, 58)];
        if let Some((_, number)) = numbers.into_iter().find(|&(own, _)| own == protocol) {
            let (ip_start, ip) = layers[at - 1];
            covered.extend(&bytes[ip_start..][ip.protocol().unwrap().addresses()]);
            covered.extend([0, number]);
            let real_length = ((len - start) as u16).to_be_bytes();
            covered.extend(if protocol == Protocol::Udp { &bytes[start + 4..start + 6] } else { &real_length });
        }
        covered.extend(if protocol == Protocol::Ipv4 { &bytes[start..start + 20] } else { &bytes[start..] });
        let field = match checksum(&covered, bad) {
            0 if matches!(protocol, Protocol::Udp | Protocol::Icmp) => 0xffff,
            field => field,
        };
        put(&mut bytes, start, layer, "checksum", field.into());
    }
    bytes
}

fn slow_due_times(stream: &Stream) -> Vec<Time> {
    let (mut slot, mut due) = (stream.start, stream.start);
    let times = (0..stream.count).map(|n| {
        due = if n % stream.burst == 0 { slot } else { due };
        slot.0 += match stream.pace {
            Pace::Frames(rate) => Exact::ONE / rate.0,
            Pace::Bits(rate) => Exact::from((size(stream, n) + 20) * 8) / rate.0,
            Pace::Slots { per_frame, per_byte } => per_frame.0 + per_byte.0 * size(stream, n).into(),
            Pace::L2Bits(rate) => Exact::from(size(stream, n) * 8) / rate.0,
        };
        due
    });
    times.collect()
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn the_fast_builder_makes_the_slow_builders_frames(seed: u64, odd: bool) {
        let text = random_spec(seed, odd);
        let trial = first_trial(&compile(&text));
        for frame in frames(&trial) {
            let (sent, stamp) = (frame.departure, Stamp::new(TrialTag::default(), frame.departure.start.nanos().0));
            let slow = slow_frame(sent.stream, trial.stream(sent.stream), sent.index, stamp);
            prop_assert!(frame.bytes == slow, "{text}\n{sent:?}\n{:02x?}\n{slow:02x?}", frame.bytes);
        }
        let (far, stamp) = ((1 << 40) + seed % 1000, Stamp::new(TrialTag::default(), 0));
        for (id, stream) in trial.numbered() {
            prop_assert!(FrameBuilder::new(id, stream).frame(far, stamp) == slow_frame(id, stream, far, stamp), "{text}");
        }
    }

    #[test]
    fn the_fast_scheduler_keeps_the_slow_schedulers_times(seed: u64) {
        let trial = first_trial(&compile(&random_spec(seed, false)));
        let mut slow = Vec::new();
        for (id, stream) in trial.numbered() {
            for (n, due) in (0..).zip(slow_due_times(stream)) {
                prop_assert_eq!(stream.due(n), due);
                slow.push((due, id, n));
            }
        }
        slow.sort();
        let (fast, mut free) = (frames(&trial), Time::ZERO);
        prop_assert_eq!(fast.len(), slow.len());
        for (frame, (due, id, n)) in fast.iter().zip(slow) {
            let (sent, start) = (frame.departure, due.max(free));
            prop_assert_eq!((sent.stream, sent.index, sent.start), (id, n, start.picos()));
            free = start + trial.ports[0].speed.wire_time(sent.size);
        }
    }

    #[test]
    fn whatever_is_sent_is_received_intact_over_a_plain_wire(seed: u64, odd: bool) {
        let text = random_spec(seed, odd);
        println!("{text}");
        assert_passes(&through(&text, |_| {}));
    }

    #[test]
    fn a_program_survives_its_ir_file(seed: u64) {
        let program = compile(&random_spec(seed, true));
        prop_assert_eq!(Program::from_json(&serde_json::to_string(&program).unwrap()), Ok(program));
    }
}
