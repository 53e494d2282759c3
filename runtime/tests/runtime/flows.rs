//! Conversations: their frames, how they are counted, and the procedures that search with them.

use trafspec_ir::program::PortId;
use trafspec_runtime::judge::Verdict;
use trafspec_wire::{Protocol, dissect};

use crate::support::*;

const TCP: &str = "eth() / ipv4(src = 198.18.0.2, dst = 198.19.0.2) / tcp(src = inc(1024, count = 60000), dst = 80)";
const EXCHANGE: &str = "steps = [handshake, client(size = 100B), server(size = 200B), teardown]";

/// Flow `f` of twenty conversations, 10ms apart.
fn flow(attributes: &str, criteria: &str) -> String {
    let expects: String = criteria.lines().map(|line| format!("expect {line}\n")).collect();
    format!(
        "{PORTS}flow base {{ from = a, to = b, packet = {TCP}, rate = 100cps, count = 20 }}
        flow f like base {{ {attributes} }}
        test t {{ send f\n{expects} }}"
    )
}

fn in_time_order(mut device: impl FnMut(&mut Vec<Frame>)) -> impl FnMut(&mut Vec<Frame>) {
    move |frames| {
        frames.sort_by_key(|frame| frame.arrival);
        device(frames);
    }
}

/// Whether this is that step, counted from 1, of that conversation.
fn is(frame: &Frame, step: u16, conversation: u64) -> bool {
    (frame.departure.stream.0 + 1, frame.departure.index) == (step, conversation)
}

#[test]
fn sequence_numbers_follow_the_bytes_sent_and_padding_is_in_no_length() {
    let mut sent = frames(&first_trial(&compile(&flow(EXCHANGE, ""))));
    sent.retain(|frame| frame.departure.index == 7);
    sent.sort_by_key(|frame| frame.arrival);
    let read = |frame: &Frame, protocol: Protocol, name| {
        let found = dissect::headers(&frame.bytes).find(|found| found.protocol == protocol).unwrap();
        found.read(&frame.bytes, protocol.field(name).unwrap()).unwrap() as u32
    };
    let first = [0, 1].map(|at| read(&sent[at], Protocol::Tcp, "seq"));
    let seen = sent[1..].iter().map(|frame| {
        let own = usize::from(frame.port == PortId(0));
        let [seq, ack, flags] = ["seq", "ack", "flags"].map(|name| read(frame, Protocol::Tcp, name));
        (flags, seq - first[own], ack - first[1 - own], read(frame, Protocol::Ipv4, "length"), frame.bytes.len())
    });
    let expected = [
        (0x12, 0, 1, 40, 60),
        (0x10, 1, 1, 40, 60),
        (0x10, 1, 1, 82, 96),
        (0x10, 1, 43, 182, 196),
        (0x11, 43, 143, 40, 60),
        (0x11, 143, 44, 40, 60),
        (0x10, 44, 144, 40, 60),
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
}

#[test]
fn every_step_is_counted_and_timed_in_any_stack_and_order() {
    let random = "ipv6(src = random(2001:2::1, 2001:2::ffff)) / tcp(src = random(1024, 65535), dst = 80)";
    let packets = [
        TCP.to_owned(),
        format!("eth() / vlan(id = 3) / {random}"),
        format!("eth() / ipv4() / udp() / vxlan(vni = inc(1, count = 3)) / {TCP}"),
    ];
    let criteria = "f.started == 20 and f.completed == 20 and f.cps == 100cps and f.transactions == 20
        f.received == 160 and f.duplicates + f.reordered + f.corrupted == 0 and f.latency.max == 5us";
    for packet in packets {
        let attributes = format!("packet = {packet}, order = shuffled, {}", EXCHANGE.replace("100B", "150B"));
        assert_passes(&through(&flow(&attributes, criteria), in_time_order(|_| {})));
    }
}

#[test]
fn both_sides_of_a_conversation_draw_the_same_random_tuple() {
    let packet = "packet = eth() / ipv4(src = random(10.0.0.1, 10.9.0.1)) / udp(src = random(1024, 65535), dst = 53)";
    let sent = frames(&first_trial(&compile(&flow(packet, ""))));
    for (request, response) in sent[..20].iter().zip(&sent[20..]) {
        assert_eq!(
            (&request.bytes[26..30], &request.bytes[34..36]),
            (&response.bytes[30..34], &response.bytes[36..38])
        );
    }
    assert_ne!(sent[0].bytes[26..30], sent[1].bytes[26..30]);
}

#[test]
fn a_conversation_that_loses_any_step_is_not_completed_and_counts_once() {
    let criteria =
        "f.lost == 4 and f.completed == 17 and f.transactions == 18 and f.step(2).lost == 2 and f.outage == 10ms
        f.completed == f.started\nf.cps >= 100cps\nf.tps >= 100pps\nf.transactions == 20\nf.started == 21";
    let outcome = through(
        &flow(EXCHANGE, criteria),
        in_time_order(|frames| frames.retain(|f| !(is(f, 2, 3) || is(f, 5, 3) || is(f, 2, 9) || is(f, 8, 19)))),
    );
    assert_eq!(verdicts(&outcome), [&[Verdict::Pass][..], &[Verdict::Fail; 5]].concat());
}

#[test]
fn steps_without_payload_can_be_duplicated_misdirected_corrupted_and_altered() {
    let attributes = "arrives = eth() / ipv4(ttl = 64) / tcp(), reply_arrives = eth() / ipv4(ttl = 63) / tcp()";
    let criteria = "f.step(1).duplicates == 1 and f.step(3).misdirected == 1 and f.step(6).corrupted == 1
        f.step(2).altered == 1 and f.altered == 1 and f.completed == 18";
    assert_passes(&through(
        &flow(attributes, criteria),
        in_time_order(|frames| {
            frames.push(frames[0].clone());
            for frame in frames {
                if frame.port == PortId(0) && !is(frame, 2, 5) {
                    route(frame);
                }
                frame.bytes[49] ^= u8::from(is(frame, 6, 2));
                frame.port = if is(frame, 3, 4) { PortId(2) } else { frame.port };
            }
        }),
    ));
}

#[test]
fn conversations_are_counted_inside_a_new_tunnel() {
    let tunnel = |frames: &mut Vec<Frame>| {
        frames.iter_mut().for_each(|frame| frame.bytes = wrap(&frame.bytes, 4789, &[8, 0, 0, 0, 0, 0, 9, 0]));
    };
    assert_passes(&through(&flow(EXCHANGE, "f.completed == 20 and f.latency.max == 5us"), in_time_order(tunnel)));
}

#[test]
fn neither_another_flows_frames_nor_an_earlier_trials_stand_in_for_lost_ones() {
    let text = flow("", "").replace("send f\n", "send f, base\nexpect f.received == 0 and base.completed == 20");
    assert_passes(&through(&text, in_time_order(|frames| frames.retain(|frame| frame.departure.stream.0 >= 6))));

    let trials = "trial one { send f }\ntrial two { send f }\nexpect two.f.received > 0";
    let mut held = Vec::new();
    let outcome = through(&flow("", "").replace("send f\n", trials), |frames| std::mem::swap(frames, &mut held));
    assert_eq!(verdicts(&outcome), [Verdict::Fail]);
}

fn firewall(table: &str, packet: &str, statements: &str) -> String {
    format!(
        "port a {{ speed = 10Mbps }}\nport b {{ speed = 10Mbps }}
        dut d {{ connections = table({table}) }}
        flow f {{ from = a, to = b, packet = {packet}, rate = 1kcps }}
        test t {{ {statements} }}"
    )
}

#[test]
fn connection_rate_finds_the_tables_rate() {
    let statements =
        "measure c = connection_rate(f, duration = 2s)\nexpect c.cps ~= 1234cps within 5cps\nexpect c.cps > 2kcps";
    let outcome = simulate(&firewall("size = 1M, rate = 1234cps, aging = 5s", TCP, statements));
    assert_eq!(verdicts(&outcome), [Verdict::Pass, Verdict::Fail]);
}

#[test]
fn connection_rate_says_so_once_tuples_run_out() {
    let few = "eth() / ipv4() / udp(src = inc(1024, count = 3000), dst = 53)";
    let outcome = simulate(&firewall("size = 1M, aging = 5s", few, "measure c = connection_rate(f, duration = 2s)"));
    assert!(outcome.measures[0].notes[0].contains("different tuples, and has 3,000"));
}

#[test]
fn connection_capacity_finds_the_tables_size_though_entries_age() {
    let statements = "measure c = connection_capacity(f, duration = 4s, resolution = 0.01%)
        expect c.connections == 2345\nexpect c.connections > 2345";
    for packet in [TCP.to_owned(), TCP.replace("tcp", "udp")] {
        let outcome = simulate(&firewall("size = 2345, rate = 1Mcps, aging = 1s", &packet, statements));
        assert_eq!(verdicts(&outcome), [Verdict::Pass, Verdict::Fail], "{packet}");
    }
}

#[test]
fn a_device_that_forwards_conversations_and_resets_them_does_not_pass() {
    let text =
        flow(EXCHANGE, "f.completed == 20\nf.transactions == 20\nf.cps == 100cps\nf.completed >= 15\nf.lost == 0");
    let reset_first = |conversations: u64, drops: bool| {
        in_time_order(move |frames| {
            let is_refused = |frame: &Frame| (0..conversations).any(|conversation| is(frame, 5, conversation));
            let mut resets: Vec<Frame> = frames.iter().filter(|frame| is_refused(frame)).cloned().collect();
            for reset in &mut resets {
                reset.bytes.truncate(54);
                reset.bytes[16..18].copy_from_slice(&40u16.to_be_bytes());
                reset.bytes[47] = trafspec_wire::tcp_flags::RST;
                crate::mangle::mend_checksums(&mut reset.bytes, 14);
            }
            frames.retain(|frame| !(drops && is_refused(frame)));
            frames.extend(resets);
        })
    };
    use Verdict::{Fail, Invalid, Pass};
    assert_passes(&through(&text, reset_first(0, false)));
    assert_eq!(verdicts(&through(&text, reset_first(3, false))), [Invalid, Invalid, Invalid, Pass, Pass]);
    assert_eq!(verdicts(&through(&text, reset_first(20, false))), [Invalid, Invalid, Invalid, Invalid, Pass]);
    assert_eq!(verdicts(&through(&text, reset_first(5, true))), [Fail, Fail, Fail, Pass, Fail]);
}

#[test]
fn a_denied_frame_excuses_only_a_reset_on_its_own_tuple() {
    use trafspec_wire::tcp_flags::RST;
    let text = format!(
        "{PORTS}flow f {{ from = a, to = b, rate = 100cps, count = 20
          packet = eth() / ipv4(src = 198.18.0.2, dst = 198.19.0.2) / tcp(src = inc(1026, count = 20, step = 2), dst = 80) }}
        stream stray {{ from = b, to = none, rate = 100pps, count = 21, order = shuffled
          packet = eth() / ipv4(src = 198.19.0.2, dst = 198.18.0.2)
            / tcp(src = 80, dst = inc(1025, count = 21, step = 2), flags = [ack]) }}
        test t {{ send f, stray\n expect f.completed == 20 }}"
    );
    for (reset_parity, verdict) in [(1, Verdict::Pass), (0, Verdict::Invalid)] {
        let outcome = through(&text, |frames| {
            let template = frames.iter().find(|frame| is(frame, 1, 19)).unwrap().clone();
            let is_stray = |frame: &Frame| frame.bytes[35] == 80 && frame.bytes[37] % 2 == 1;
            frames.retain(|frame| !is_stray(frame));
            for client_port in (1025u16..1066).filter(|port| port % 2 == reset_parity) {
                let mut reset = template.clone();
                reset.bytes.truncate(54);
                reset.bytes[16..18].copy_from_slice(&40u16.to_be_bytes());
                reset.bytes[34..36].copy_from_slice(&client_port.to_be_bytes());
                reset.bytes[46..48].copy_from_slice(&[0x50, RST]);
                crate::mangle::mend_checksums(&mut reset.bytes, 14);
                frames.push(reset);
            }
            frames.sort_by_key(|frame| frame.arrival);
        });
        assert_eq!(verdicts(&outcome), [verdict], "{reset_parity}");
    }
}

#[test]
fn a_firewall_is_not_blamed_for_an_answer_that_the_tester_sent_before_its_request() {
    // The burst takes 2.4ms of port b, and the first SYN-ACK waits behind it.
    let text = |step_delay: &str| {
        format!(
            "port a {{ speed = 100Mbps }}\nport b {{ speed = 100Mbps }}
            flow f {{ from = a, to = b, packet = {TCP}, rate = 100cps, count = 20, step_delay = {step_delay} }}
            stream bulk {{ from = b, to = none, packet = {UDP}, size = 1500B, rate = 10%, burst = 20, count = 20 }}
            test t {{ send f\n send bulk after 900us\n expect f.completed == 20 }}"
        )
    };
    let without_last = |frames: &mut Vec<Frame>| frames.retain(|frame| !is(frame, 3, 0));
    let early = through(&text("1ms"), in_time_order(without_last));
    assert_eq!(verdicts(&early), [Verdict::Invalid]);
    let doubts: Vec<_> = early.trials[0].results.tester.doubts().map(|doubt| doubt.code()).collect();
    assert_eq!(doubts, ["answer_before_request"]);
    assert_eq!(verdicts(&through(&text("5ms"), in_time_order(without_last))), [Verdict::Fail]);
    assert_passes(&through(&text("1ms"), in_time_order(|_| {})));
    assert_eq!(verdicts(&through(&text("1ms"), Vec::clear)), [Verdict::Fail]);
}

#[test]
fn a_reset_with_a_text_a_forged_fin_and_a_reset_behind_a_nat_end_conversations_too() {
    use trafspec_wire::tcp_flags::{ACK, FIN, RST};
    for (attributes, step, flags, client) in [("", 5, RST, 2), ("", 5, FIN | ACK, 2), (", reply = reflect", 4, RST, 99)]
    {
        let text = flow(&format!("{EXCHANGE}{attributes}"), "f.completed == 20");
        let outcome = through(&text, |frames| {
            let mut forged = frames.iter().find(|frame| is(frame, step, 3)).unwrap().clone();
            forged.bytes.truncate(64);
            forged.bytes[16..18].copy_from_slice(&50u16.to_be_bytes());
            forged.bytes[54..].fill(b'x');
            forged.bytes[47] = flags;
            forged.bytes[29] = client;
            crate::mangle::mend_checksums(&mut forged.bytes, 14);
            frames.push(forged);
            frames.sort_by_key(|frame| frame.arrival);
        });
        assert_eq!(verdicts(&outcome), [Verdict::Invalid], "{attributes} {flags}");
    }
}

#[test]
fn no_transaction_counts_on_a_connection_that_never_opened() {
    let text = flow(EXCHANGE, "f.transactions == 18");
    assert_passes(&through(
        &text,
        in_time_order(|frames| frames.retain(|it| !is(it, 1, 4) && !is(it, 2, 9) && !is(it, 3, 11))),
    ));
}

#[test]
fn a_flow_completes_in_a_pseudowire_that_has_no_control_word() {
    let text = flow(&format!("{EXCHANGE}, packet = eth() / mpls(label = 100) / {TCP}"), "f.completed == 20");
    assert_passes(&through(&text, |_| {}));
    let damaged = through(&text, |frames| frames.iter_mut().filter(|it| is(it, 1, 3)).for_each(|it| it.bytes[42] ^= 1));
    assert_eq!(verdicts(&damaged), [Verdict::Fail]);
}
