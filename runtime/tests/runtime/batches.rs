//! The sender plans and builds many frames at a time. Neither may change a byte, an order or a time.

use trafspec_ir::frames::{Burst, FrameBuilder, Schedule, ScheduledFrame, Sender, buffer_len};
use trafspec_ir::program::PortId;
use trafspec_ir::replay::Share;
use trafspec_ir::trial::{StreamId, Trial};
use trafspec_ir::units::{Nanos, Picos, Time};
use trafspec_wire::capture::{Encoder, Fcs, PcapEncoder};
use trafspec_wire::signature::{Stamp, TrialTag};
use trafspec_wire::vectors::Vectors;

use crate::random_spec::{Dice, random_spec};
use crate::support::{UDP, compile, first_trial, frames, spec};

#[derive(Default)]
struct Written(Vec<(ScheduledFrame, Vec<u8>)>);

impl Burst for Written {
    fn departure_time(&self, planned: Picos) -> Nanos {
        planned.nanos()
    }

    fn push(&mut self, frame: ScheduledFrame, len: usize) -> &mut [u8] {
        self.0.push((frame, vec![0xa5; buffer_len(len)]));
        &mut self.0.last_mut().unwrap().1
    }
}

fn sender(trial: &Trial, share: Share, vectors: Vectors) -> Sender {
    let streams: Vec<StreamId> = trial.streams_from(PortId(0)).map(|(id, _)| id).collect();
    Sender::of_streams(trial, &streams, share, TrialTag::default(), None, vectors)
}

fn drain(sender: &mut Sender) -> Vec<(ScheduledFrame, Vec<u8>)> {
    let mut written = Written::default();
    while sender.fill(Picos::NEVER, 64, &mut written).frames > 0 {}
    written.0
}

#[track_caller]
fn assert_both_paths_write_what_the_index_gives(text: &str) {
    let trial = first_trial(&compile(text));
    let builders: Vec<_> = trial.numbered().map(|(id, stream)| FrameBuilder::new(id, stream)).collect();
    for vectors in [Vectors::PORTABLE, Vectors::detect()] {
        let written = drain(&mut sender(&trial, Share::ALL, vectors));
        assert_eq!(written.len() as u64, trial.streams_from(PortId(0)).map(|(_, stream)| stream.count).sum::<u64>());
        for (frame, bytes) in written {
            let stamp = Stamp::new(TrialTag::default(), frame.start.nanos().0);
            let expected = builders[frame.stream.index()].frame(frame.index, stamp);
            assert!(bytes.starts_with(&expected), "{text}\n{vectors:?} {frame:?}\n{bytes:02x?}\n{expected:02x?}");
        }
    }
}

#[test]
fn the_portable_and_the_vector_path_write_the_same_bytes() {
    for seed in 0..300 {
        assert_both_paths_write_what_the_index_gives(&random_spec(seed, seed % 2 == 0));
    }
}

#[test]
fn long_counters_rounds_and_flows_are_written_exactly() {
    let counts = ["5", "33", "1000", "1073741824", "1073741825", "4294967296"];
    for (count, every, order) in counts.iter().flat_map(|count| {
        [(count, 1, "sequential"), (count, 37, "sequential"), (count, 1, "shuffled"), (count, 3, "shuffled")]
    }) {
        let packet = format!(
            "eth(dst = inc(02:00:00:00:00:fe, count = 3)) / ipv4() / udp() / vxlan() / eth()
             / ipv6(src = inc(2001:db8::ffff:fff0, count = {count}, every = {every})) / tcp(src = inc(7, count = 2))"
        );
        let own = format!("packet = {packet}, order = {order}, count = 2100");
        assert_both_paths_write_what_the_index_gives(&spec(&own, ""));
        assert_both_paths_write_what_the_index_gives(&spec(
            &own.replace("ipv6(src = inc(2001:db8::ffff:fff0", "ipv4(src = inc(0.0.0.0"),
            "",
        ));
    }
    assert_both_paths_write_what_the_index_gives(
        "port a { speed = 1Gbps }\nport b { speed = 1Gbps }
         flow f { from = a, to = b, rate = 9kcps, count = 700, order = shuffled
                  packet = eth() / ipv4(src = inc(198.18.0.1, count = 29)) / tcp(src = inc(1024, count = 99, every = 29))
                  steps = [handshake, client(size = 300B), teardown] }
         test t { send f }",
    );
}

/// Streams that tie, bunch, burst for longer than a batch, and fall silent for hours.
fn crowded_spec(dice: &mut Dice) -> String {
    let mut text = "port a { speed = 4Tbps }\n".to_owned();
    let mut sends = String::new();
    for family in 0..1 + dice.below(4) {
        let members = dice.pick(&[1, 1, 2, 9, 700]);
        let rate = dice.pick(&["1000pps", "3000pps", "1000pps + i * 0.001pps", "100kpps + i * 37pps", "1pps"]);
        let count = if members > 100 { 1 + dice.below(9) } else { dice.pick(&[1, 40, 1500, 3000]) };
        let burst = dice.pick(&[1, 1, 1, 7, 40, 2500]);
        let size = dice.pick(&["64B", "1518B", "cycle([64B, 594B, 1518B])"]);
        text += &format!(
            "stream s{family} for i in 1..{members} {{ from = a, to = none, packet = {UDP}
               rate = {rate}, count = {count}, burst = {burst}, size = {size} }}\n"
        );
        sends += &format!("send s{family} after {}\n", dice.pick(&["0s", "0s", "1ns", "700ms", "7200s"]));
    }
    format!("{text}test t {{ {sends} }}")
}

fn obvious_schedule(trial: &Trial) -> Vec<ScheduledFrame> {
    let mut due: Vec<(Picos, StreamId, u64, Time)> = Vec::new();
    for (id, stream) in trial.numbered() {
        due.extend(
            (0..stream.count).map(|index| stream.due(index)).zip(0..).map(|(at, index)| (at.picos(), id, index, at)),
        );
    }
    due.sort();
    let mut free = 0;
    let place = |(_, stream, index, due): (Picos, StreamId, u64, Time)| {
        let size = trial.stream(stream).sizes.at(index);
        let start = due.fine().max(free);
        free = start + trial.ports[0].speed.wire_time(size).fine();
        ScheduledFrame { stream, index, size, start: Picos::from_fine(start) }
    };
    due.into_iter().map(place).collect()
}

#[test]
fn batches_keep_the_order_and_times_of_one_frame_at_a_time() {
    for seed in 0..40 {
        let dice = &mut Dice(seed);
        let text = crowded_spec(dice);
        let trial = first_trial(&compile(&text));
        let expected = obvious_schedule(&trial);
        assert!(Schedule::new(&trial, PortId(0)).eq(expected.iter().copied()), "{text}");

        // A driver is sometimes punctual and sometimes far behind, and may stop anywhere.
        let mut sender = sender(&trial, Share::ALL, Vectors::detect());
        let mut written = Written::default();
        let stop = dice.below(expected.len() as u64 * 3 / 2) as usize;
        while let Some(next) = expected.get(written.0.len()).filter(|_| written.0.len() < stop) {
            assert_eq!(sender.next_start(), next.start, "{text}");
            let until = Picos(next.start.0 + dice.pick(&[0, 0, 5_000_000, 1 << 50]));
            assert!(sender.fill(until, 1 + dice.below(64) as usize, &mut written).frames > 0);
            assert!(written.0.last().unwrap().0.start <= until, "{text}");
        }
        assert!(written.0.iter().map(|(frame, _)| frame).eq(&expected[..written.0.len()]), "{text}");
        let mut sent = vec![0; trial.streams.len()];
        written.0.iter().for_each(|(frame, _)| sent[frame.stream.index()] += 1);
        assert!(sender.offered().map(|offered| offered.frames).eq(sent), "{text}");
    }
}

#[test]
fn shares_of_a_replay_send_each_frame_once_and_keep_two_hosts_together() {
    let hosts = "inc(198.18.0.1, count = 50)";
    let capture = format!(
        "port a {{ speed = 1Gbps }}
         stream out {{ from = a, to = none, rate = 1kpps, count = 400, signature = false
                       packet = eth() / ipv4(src = {hosts}, dst = 198.19.0.1) / udp() }}
         stream back like out {{ packet = eth() / ipv4(src = 198.19.0.1, dst = {hosts}) / icmp() }}
         test t {{ send out, back }}"
    );
    let mut encoder = PcapEncoder::new(Fcs::Omitted).unwrap();
    for frame in frames(&first_trial(&compile(&capture))) {
        encoder.push(0, frame.departure.start.nanos().0, frame.bytes.len(), 0).copy_from_slice(&frame.bytes);
    }
    let mut file = tempfile::NamedTempFile::new().unwrap();
    encoder.drain(&mut file).unwrap();
    let replay = |to: &str| {
        first_trial(&compile(&format!(
            "port a {{ speed = 1Gbps }}\nport b {{ speed = 1Gbps }}
             replay r {{ from = a, to = {to}, file = {:?}, rate = 10kpps, loops = 3 }}
             test t {{ send r }}",
            file.path()
        )))
    };

    let trial = replay("none");
    let mut all = Vec::new();
    let mut share_of_host = std::collections::HashMap::new();
    for number in 0..3 {
        let mut sender = sender(&trial, Share::new(number, 3), Vectors::detect());
        let written = drain(&mut sender);
        assert!(written.len() > 400 && sender.offered().next().unwrap().frames == written.len() as u64);
        for (_, bytes) in &written {
            let host = if bytes[27] == 18 { bytes[29] } else { bytes[33] };
            assert_eq!(*share_of_host.entry(host).or_insert(number), number);
        }
        all.extend(written);
    }
    all.sort_by_key(|(frame, _)| frame.index);
    let whole = drain(&mut sender(&trial, Share::ALL, Vectors::detect()));
    assert_eq!(all.len(), whole.len());
    assert!(all.iter().zip(&whole).all(|(own, expected)| own.0 == expected.0 && own.1[..60] == expected.1[..60]));
    // The results of a replay that must arrive depend on its order.
    assert_eq!(drain(&mut sender(&replay("b"), Share::new(0, 3), Vectors::detect())).len(), 2400);
}
