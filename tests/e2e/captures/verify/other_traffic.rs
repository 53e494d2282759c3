//! `verify` on captures that are not of the test that it is asked to judge.

use trafspec_wire::checksum::sum;

use super::*;

/// What port `a` sends if `from` is replaced by `to` in the spec.
fn export_of_variant(scratch: &Scratch, from: &str, to: &str) -> Frames {
    let spec = String::from_utf8(scratch.read("spec.traf")).unwrap();
    assert!(spec.contains(from), "{from}");
    let variant = Scratch::with_spec(&spec.replace(from, to));
    variant.trafspec("export spec.traf --to pcap -o out").exits(0);
    exported(&variant, "a")
}

/// Edits an untagged IPv4 and UDP frame as a sound device would, which leaves its checksums right.
fn rewrite(frame: &mut [u8], edit: impl FnOnce(&mut [u8])) {
    edit(frame);
    frame[24..26].fill(0);
    let checksum = !sum(&frame[14..34]);
    frame[24..26].copy_from_slice(&checksum.to_be_bytes());
    frame[40..42].fill(0);
}

#[test]
fn the_frames_of_another_spec_get_no_verdict() {
    let packet = "eth(src = 02:00:00:00:07:07) / vlan(id = 10) / ipv4(dscp = ef, dst = cycle([10.0.0.1, 10.0.0.2, 10.0.0.3])) / udp(dst = 9)";
    let scratch = spec_of(&stream("payload = zeros").replace(PACKET, packet), &["s.lost == 0"]);
    for (from, to, words) in [
        ("10.0.0.3", "10.0.0.4", "ipv4.dst = 10.0.0.4, where the spec sends 10.0.0.3"),
        ("id = 10", "id = 20", "vlan.id = 20"),
        (" / vlan(id = 10)", "", "bytes after its headers"),
        ("dst = 9", "dst = 53", "udp.dst = 53"),
        ("udp(dst = 9)", "tcp(dst = 9)", "ipv4.proto = 6"),
        ("dscp = ef", "dscp = be", "ipv4.dscp = be"),
        ("07:07", "08:08", "eth.src"),
        ("128B", "256B", "bytes after its headers"),
        ("zeros", "random", ""),
        ("for 100ms", "for 200ms", "the spec ends it sooner"),
    ] {
        let other = export_of_variant(&scratch, from, to);
        write(&scratch, "other", &other);
        write(&scratch, "rx", &later(&other, 5 * US));
        verify(&scratch, "--rx b=rx", 3).says(words);
        verify(&scratch, "--rx b=rx --tx a=other", 3);
    }
}

#[test]
fn a_firewall_does_not_pass_on_traffic_that_its_rule_is_not_about() {
    let scratch = spec_of(&stream("").replace("to = b", "to = none"), &["s.misdirected == 0"]);
    write(&scratch, "tx", &export_of_variant(&scratch, "dst = 9", "dst = 10"));
    verify(&scratch, "--tx a=tx --rx a=empty b=empty", 3).says("udp.dst = 10, where the spec sends 9");
    // A router drops these whatever its rules are.
    write(&scratch, "tx", &export_of_variant(&scratch, "ipv4(", "ipv4(ttl = 1, "));
    verify(&scratch, "--tx a=tx --rx a=empty b=empty", 3).says("ipv4.ttl = 1");
}

#[test]
fn what_a_sound_device_changes_is_no_sign_of_another_spec() {
    let scratch = spec(&["s.lost == 0"]);
    let sent = exported(&scratch, "a");
    let mut routed = later(&sent, 5 * US);
    for (number, (_, bytes)) in routed.iter_mut().enumerate() {
        rewrite(bytes, |frame| {
            frame[..12].fill(0x0a);
            frame[22] -= 1;
            // A policer re-marks some frames, and a queue marks congestion on them.
            frame[15] = if number % 3 == 0 { 0x23 } else { 0 };
        });
        bytes.splice(12..12, [0x81, 0, 0, 7]);
    }
    write(&scratch, "rx", &routed);
    verify(&scratch, "--rx b=rx", 0);

    let mut translated = later(&sent, 5 * US);
    for (_, bytes) in &mut translated {
        rewrite(bytes, |frame| frame[26..30].copy_from_slice(&[192, 0, 2, 1]));
    }
    write(&scratch, "rx", &translated);
    verify(&scratch, "--rx b=rx", 3).says("give `--tx` too, or say so in `arrives`");
    verify(&scratch, "--rx b=rx --tx a=out/t/a.pcap", 0);
    verify(&scratch, "--rx b=rx a=out/t/a.pcap", 0);
    for (address, code) in [("192.0.2.1", 0), ("192.0.2.2", 1)] {
        let described = spec_of(&stream(&format!("arrives = eth() / ipv4(src = {address})")), &["s.altered == 0"]);
        write(&described, "rx", &translated);
        verify(&described, "--rx b=rx", code);
    }
}

#[test]
fn a_few_rewritten_frames_do_not_excuse_a_loss() {
    let scratch = spec(&["s.lost == 0", "s.duplicates == 0"]);
    let mut frames = exported(&scratch, "a");
    rewrite(&mut frames[3].1, |frame| frame[33] = 99);
    frames.remove(50);
    write(&scratch, "rx", &frames);
    verify(&scratch, "--rx b=rx", 1).verdicts("fail invalid");
}

#[test]
fn an_export_of_another_rate_gets_no_verdict() {
    for more in ["count = 50", "count = 50, signature = false"] {
        let scratch = spec_of(&stream(more), &["s.lost == 0"]);
        for (rate, start) in [("500pps", 0), ("500pps", TODAY), ("9kpps", 0), ("9kpps", TODAY)] {
            write(&scratch, "rx", &later(&export_of_variant(&scratch, "1kpps", rate), start));
            verify(&scratch, "--rx b=rx", 3).says("at its rate");
        }
    }
    // The whole of this trial is shorter than the lateness that a run is allowed.
    let scratch = spec_of(&stream("count = 50").replace("1kpps", "100%"), &["s.rx.bps >= 999Mbps"]);
    write(&scratch, "rx", &export_of_variant(&scratch, "100%", "99%"));
    verify(&scratch, "--rx b=rx", 3).says("later than planned");
}

#[test]
fn frames_that_wait_for_their_link_are_not_late() {
    let bursts = "stream bursts like s { size = 1500B, rate = 40%, burst = 2000, count = 2000 }";
    let scratch = Scratch::with_spec(&format!(
        "{PORTS}{}\n{bursts}\ntest t {{ send bursts, s for 100ms\nexpect all.lost == 0 }}",
        stream("")
    ));
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
    verify(&scratch, "--rx b=out/t/a.pcap", 0);
}

#[test]
fn a_slow_sender_does_not_pass_as_latency_but_a_stall_does() {
    let scratch = spec(&["s.lost == 0", "s.latency.max < 60ms"]);
    let sent = exported(&scratch, "a");
    let slowly: Frames = sent.iter().map(|(time, bytes)| (3 * time, bytes.clone())).collect();
    write(&scratch, "rx", &slowly);
    verify(&scratch, "--rx b=rx", 1).verdicts("invalid fail");
    write(&scratch, "rx", &[&sent[..60], &later(&sent[60..], 50 * MS)].concat());
    verify(&scratch, "--rx b=rx", 0);
}

#[test]
fn the_signatures_of_a_run_show_whether_it_kept_its_pace() {
    let scratch = spec(&["s.lost == 0", "s.duplicates == 0"]);
    let as_run = |sent_at: fn(u64) -> u64| {
        let mut frames = exported(&scratch, "a");
        for (index, (time, bytes)) in (0..).zip(&mut frames) {
            Stamp::new(TrialTag::new(700), sent_at(*time)).sign(0, index, bytes.last_chunk_mut().unwrap());
            *time = TODAY + sent_at(*time);
        }
        frames.remove(45);
        write(&scratch, "rx", &frames);
    };
    as_run(|due| due + 300 * US);
    verify(&scratch, "--rx b=rx", 1).verdicts("fail pass");
    as_run(|due| if (20 * MS..50 * MS).contains(&due) { 50 * MS } else { due });
    verify(&scratch, "--rx b=rx", 3).verdicts("invalid pass").says("30ms late");
    as_run(|due| 2 * due);
    verify(&scratch, "--rx b=rx", 3).verdicts("invalid invalid").says("99ms later than planned");
}

/// A file as `run --capture` writes it, with what arrived on `a` and on `b`.
fn run_record(comment: &str, arrivals: [&[(u64, Vec<u8>)]; 2]) -> Vec<u8> {
    let mac = "02:00:00:00:00:09".parse().unwrap();
    let ports = ["a", "b"].map(|name| Interface { name, mac, bits_per_second: 1 });
    let mut encoder = PcapngEncoder::with_comment(Some(comment), ports, Fcs::Omitted).unwrap();
    for (port, frames) in (0..).zip(arrivals) {
        for (time, bytes) in frames {
            encoder.push(port, *time, bytes.len(), 0)[..bytes.len()].copy_from_slice(bytes);
        }
    }
    let mut file = Vec::new();
    encoder.drain(&mut file).unwrap();
    file
}

#[test]
fn the_capture_of_an_invalid_run_does_not_fail_the_device() {
    let scratch = spec(&["s.lost == 0", "s.duplicates == 0"]);
    let arrived = later(&exported(&scratch, "a")[..40], US);
    for (comment, verdicts, code) in [
        ("trafspec: t", "fail pass", 1),
        ("trafspec: t; the trial was invalid: port `a` lost its link", "invalid invalid", 3),
        ("trafspec: t; a failure may be the tester's: port `a` does not count its own drops", "invalid pass", 3),
    ] {
        scratch.write("run", run_record(comment, [&[], &arrived]));
        verify(&scratch, "--rx a=run b=run", code).verdicts(verdicts);
    }
}

#[test]
fn a_run_that_was_cut_at_its_capture_limit_does_not_fail_the_device() {
    let scratch = spec_of(&stream("").replace("1kpps", "10kpps"), &["s.lost == 0"]);
    scratch.trafspec("run spec.traf --capture whole").exits(0);
    verify(&scratch, "--rx a=whole/t/arrived.pcapng b=whole/t/arrived.pcapng", 0);
    scratch.trafspec("run spec.traf --capture cut --capture-limit 64KiB").exits(0);
    verify(&scratch, "--rx a=cut/t/arrived.pcapng b=cut/t/arrived.pcapng", 3).says("may have arrived");
}

#[test]
fn frames_that_came_back_in_a_run_are_not_taken_for_departures() {
    let scratch = spec(&["s.misdirected == 0", "s.lost == 0"]);
    scratch.write("run", run_record("trafspec: t", [&later(&exported(&scratch, "a"), US), &[]]));
    verify(&scratch, "--rx a=run b=run", 1).verdicts("fail fail");
}

#[test]
fn a_dropped_stream_needs_evidence_that_its_port_sent() {
    let denied = "stream denied like s { from = b, to = none }";
    let scratch = Scratch::with_spec(&format!(
        "{PORTS}{}\n{denied}\ntest t {{ send s, denied for 100ms\nexpect s.lost == 0\nexpect denied.misdirected == 0 }}",
        stream("")
    ));
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
    write(&scratch, "empty", &[]);
    verify(&scratch, "--rx a=empty b=out/t/a.pcap", 3).verdicts("pass invalid").says("--tx b=FILE");
    verify(&scratch, "--rx a=empty b=out/t/a.pcap --tx b=out/t/b.pcap", 0);
    verify(&scratch, "--rx a=out/t/b.pcap b=out/t/a.pcap", 1).verdicts("pass fail");
}

#[test]
fn the_capture_of_a_test_that_lacks_a_dropped_stream_does_not_show_that_it_was_sent() {
    for (to, criterion) in
        [("none", "denied.misdirected == 0"), ("b", "denied.received == 0"), ("b", "all.lost >= 100")]
    {
        let scratch = Scratch::with_spec(&format!(
            "{PORTS}{}\nstream denied like s {{ to = {to} }}
            test t {{ send s for 100ms }}
            test both {{ send s, denied for 100ms\nexpect s.lost == 0\nexpect {criterion} }}",
            stream("")
        ));
        scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
        write(&scratch, "empty", &[]);
        // A stream that is meant to arrive is also a load on the other.
        let verdicts = if to == "none" { "pass invalid" } else { "invalid invalid" };
        verify(&scratch, "--test both --rx a=empty b=out/t/a.pcap", 3).verdicts(verdicts).says("--tx a=FILE");
        scratch.trafspec("run spec.traf --test t --capture run").exits(0);
        let record = "run/t/arrived.pcapng";
        verify(&scratch, &format!("--test both --rx a={record} b={record}"), 3).verdicts(verdicts);
    }
}

#[test]
fn the_capture_of_a_run_shows_that_its_own_dropped_streams_were_sent() {
    let text = |denied: &str| {
        format!(
            "{PORTS}{}\nstream denied like s {{ to = none, packet = {denied} }}
            test t {{ send s, denied for 100ms\nexpect denied.misdirected == 0 }}",
            stream("")
        )
    };
    // A switch drops a frame that is addressed to the port which it came from.
    let sent = "eth(dst = a.mac) / ipv4() / udp(dst = 23)";
    let scratch = Scratch::with_spec(&text(sent));
    scratch.trafspec("run spec.traf --capture run").exits(0);
    let flags = "--rx a=run/t/arrived.pcapng b=run/t/arrived.pcapng";
    verify(&scratch, flags, 0);
    for other in [sent.replace("23", "24"), sent.replace("a.mac", "02:00:00:00:07:07")] {
        scratch.write("spec.traf", text(&other));
        verify(&scratch, flags, 3).says("`denied` was sent");
    }

    // Release 0.1.0 wrote no digest.
    let mut record = scratch.read("run/t/arrived.pcapng");
    let digest = record.windows(6).position(|bytes| bytes == b"digest").unwrap();
    record[digest..][..6].copy_from_slice(b"remark");
    scratch.write("run/t/arrived.pcapng", record);
    scratch.write("spec.traf", text(sent));
    verify(&scratch, flags, 0);
    scratch.write("spec.traf", text(sent).replace("test t", "test other"));
    verify(&scratch, flags, 3).says("`denied` was sent");
}

#[test]
fn frames_that_left_with_a_wrong_fcs_were_not_sent() {
    let scratch = spec_of(&stream("").replace("to = b", "to = none"), &["s.misdirected == 0"]);
    let mut file = pcapng(&[("a", &exported(&scratch, "a"))], Fcs::Included);
    scratch.write("tx", &file);
    verify(&scratch, "--rx a=empty b=empty --tx a=tx", 0);
    *file.iter_mut().nth_back(4).unwrap() ^= 1;
    scratch.write("tx", &file);
    verify(&scratch, "--rx a=empty b=empty --tx a=tx", 3);
}

#[test]
fn a_raw_ip_capture_does_not_show_that_other_frames_were_dropped() {
    const RAW_IP: u32 = 101;
    for (packet, code) in [(PACKET, 0), ("eth(type = 0x88b5)", 3)] {
        let denied = stream("").replace("to = b", "to = none").replace(PACKET, packet);
        let scratch = spec_of(&denied, &["s.misdirected == 0", "s.received == 0", "b.received == 0"]);
        scratch.write("rx", pcap(&[], RAW_IP, 1, usize::MAX));
        let verdicts = if code == 0 { "pass pass pass" } else { "invalid invalid invalid" };
        verify(&scratch, "--rx a=empty b=rx --tx a=out/t/a.pcap", code).verdicts(verdicts);
    }
}

#[test]
fn a_port_without_a_capture_is_not_known_to_be_silent() {
    let scratch = spec(&["a.received == 0"]);
    verify(&scratch, "--rx b=out/t/a.pcap", 3).says("--rx a=FILE");
    verify(&scratch, "--rx b=out/t/a.pcap a=empty", 0);
}

#[test]
fn disorder_of_the_file_or_of_the_sender_is_not_the_devices() {
    let scratch = spec(&["s.reordered == 0"]);
    let sent = exported(&scratch, "a");
    let mut written_out_of_turn = later(&sent, 20 * US);
    written_out_of_turn.swap(10, 11);
    write(&scratch, "rx", &written_out_of_turn);
    verify(&scratch, "--rx b=rx", 3).says("reordercap");

    // Here the file hides what its timestamps show.
    let mut overtaken = later(&sent, 20 * US);
    overtaken[10].0 += 1500 * US;
    write(&scratch, "rx", &overtaken);
    verify(&scratch, "--rx b=rx", 3);
    write(&scratch, "rx", &merged(&[&overtaken]));
    verify(&scratch, "--rx b=rx", 1);

    let mut sent_out_of_turn = sent.clone();
    sent_out_of_turn[10].1 = sent[11].1.clone();
    sent_out_of_turn[11].1 = sent[10].1.clone();
    write(&scratch, "tx", &sent_out_of_turn);
    write(&scratch, "rx", &later(&sent_out_of_turn, 20 * US));
    verify(&scratch, "--rx b=rx --tx a=tx", 3).says("transmit captures hold frames out of order");
}

#[test]
fn the_spec_may_follow_the_captures() {
    let scratch = spec(&["s.lost == 0"]);
    for flags in ["--rx b=out/t/a.pcap", "--rx a=empty b=out/t/a.pcap", "--rx b=out/t/a.pcap --tx a=out/t/a.pcap"] {
        scratch.trafspec(&format!("verify {flags} spec.traf")).exits(0);
    }
    scratch.trafspec("verify --rx b=out/t/a.pcap").exits(2).complains("no spec");
    scratch.trafspec("verify spec.traf --rx out/t/a.pcap").exits(2).complains("PORT=FILE");
}

#[test]
fn a_second_sending_does_not_make_up_for_what_the_first_lost() {
    let scratch = spec(&["s.lost == 0"]);
    let sent = later(&exported(&scratch, "a"), TODAY);
    write(&scratch, "tx", &sent);
    write(&scratch, "rx", &[later(&sent[..50], US), later(&sent, 5000 * MS)].concat());
    verify(&scratch, "--tx a=tx --rx b=rx", 3).says("50 frames first arrived after the trial had settled");
}

#[test]
fn a_burst_between_two_punctual_frames_does_not_fail_the_device() {
    let scratch = spec(&["s.lost == 0"]);
    let mut frames = later(&exported(&scratch, "a"), TODAY);
    for (number, (time, _)) in (0..99).zip(&mut frames) {
        *time = TODAY + number * US;
    }
    frames.drain(40..60);
    write(&scratch, "rx", &frames);
    verify(&scratch, "--rx b=rx", 3).says("may not have been sent at its rate");
}

#[test]
fn frames_that_are_seen_leaving_are_held_to_the_spec_too() {
    let denied = stream("").replace("to = b", "to = none").replace("dst = 9", "dst = cycle([9, 10])");
    let scratch = spec_of(&denied, &["s.misdirected == 0"]);
    let sent = exported(&scratch, "a");
    let slowly: Frames = sent.iter().map(|(time, bytes)| (30 * time, bytes.clone())).collect();
    let other_ports = export_of_variant(&scratch, "[9, 10]", "[9, 11]");
    for (frames, code) in [(sent, 0), (slowly, 3), (other_ports, 3)] {
        write(&scratch, "two-way", &later(&frames, TODAY));
        verify(&scratch, "--rx a=two-way b=empty", code);
    }
}

#[test]
fn lost_frames_may_have_gone_to_a_port_that_has_no_capture() {
    let text = |ports: &str| {
        format!("{ports}{}\ntest t {{ send s for 100ms\nexpect s.received == 0\nexpect s.lost == s.sent }}", stream(""))
    };
    let scratch = spec(&["s.lost == 0"]);
    scratch.write("spec.traf", text(PORTS));
    verify(&scratch, "--tx a=out/t/a.pcap --rx b=empty", 0);
    scratch.write("spec.traf", text(&format!("{PORTS}port third {{ speed = 1Gbps }}\n")));
    verify(&scratch, "--tx a=out/t/a.pcap --rx b=empty", 3).verdicts("invalid invalid");
    verify(&scratch, "--tx a=out/t/a.pcap --rx b=empty third=empty", 0);
    verify(&scratch, "--tx a=out/t/a.pcap --rx b=out/t/a.pcap", 1).says("is an export");
}

#[test]
fn the_export_as_a_transmit_capture_shows_no_pace() {
    let scratch = spec(&["s.lost == 0"]);
    let sent = exported(&scratch, "a");
    let flags = "--tx a=out/t/a.pcap --rx b=rx";
    write(&scratch, "rx", &later(&sent, TODAY));
    verify(&scratch, flags, 0);
    let slow: Frames = sent.iter().map(|(time, bytes)| (TODAY + 3 * time, bytes.clone())).collect();
    write(&scratch, "rx", &slow);
    verify(&scratch, flags, 3);
}

#[test]
fn a_clock_that_starts_at_the_first_frame_shows_no_latency() {
    let scratch = spec(&["s.latency.max < 200us"]);
    let mut arrived = exported(&scratch, "a");
    arrived[1..].iter_mut().for_each(|(time, _)| *time += US);
    write(&scratch, "rx", &arrived);
    verify(&scratch, "--rx b=rx", 3).finished.prints("clock may start at that frame");
    write(&scratch, "rx", &later(&arrived, US));
    verify(&scratch, "--rx b=rx", 0);
}

#[test]
fn a_stream_proves_nothing_of_a_load_that_was_not_beside_it() {
    let scratch = Scratch::with_spec(&format!(
        "{PORTS}port c {{ speed = 1Gbps }}\n{}\nstream load like s {{ from = c }}
        test t {{ send s, load for 100ms\n expect s.lost == 0 }}",
        stream("")
    ));
    scratch.trafspec("export spec.traf --to pcap -o out").exits(0);
    let own = later(&exported(&scratch, "a"), TODAY);
    let load = exported(&scratch, "c");
    write(&scratch, "rx", &merged(&[&own, &later(&load, TODAY + MS)]));
    verify(&scratch, "--rx b=rx", 0);
    write(&scratch, "rx", &merged(&[&own, &later(&load, TODAY + 200 * MS)]));
    verify(&scratch, "--rx b=rx", 3).finished.prints("may not have been sent together");
    write(&scratch, "rx", &own);
    verify(&scratch, "--rx b=rx", 3).finished.prints("shows that `load` was sent");
}
