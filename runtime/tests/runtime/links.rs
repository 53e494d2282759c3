//! Links that go down, on the simulator and on a back end that cannot see them.

use trafspec_ir::program::Program;
use trafspec_runtime::judge::Verdict::{Fail, Invalid, Pass};

use crate::support::{PORTS, UDP, assert_passes, compile, simulate, through, try_compile, verdicts};

/// Stream `s` sends a frame each millisecond, to `b` and `c` in turn.
fn spec(dut: &str, statements: &str) -> String {
    format!(
        "{PORTS}dut router {{ {dut} }}
        stream s {{ from = a, to = any([b, c]), packet = {UDP}, rate = 1000pps }}
        stream to_b like s {{ to = b }}
        stream denied like s {{ to = none }}
        test t {{\n{statements}\n}}"
    )
}

#[test]
fn the_device_loses_frames_until_it_has_failed_over() {
    let statements = "send s for 1s, link b down after 200ms, link b up after 600ms
        expect s.lost <= 15
        expect s.lost == 15 and s.at(b).received == 300 and s.at(c).received == 685
        expect link(b).down == 200ms and link(b).up - link(b).down == 400ms";
    assert_passes(&simulate(&spec("failover = 30ms", statements)));
    assert_eq!(verdicts(&simulate(&spec("failover = 32ms", statements))), [Fail, Fail, Pass]);
    assert_passes(&simulate(&spec("", &statements.replace("15", "200").replace("685", "500"))));
}

#[test]
fn frames_that_are_due_to_leave_a_port_that_is_down_are_sent_and_lost() {
    let statements = "send to_b for 1s, link a down after 100ms, link a up after 350ms
        expect to_b.sent == 1000 and to_b.lost == 250";
    assert_passes(&simulate(&spec("failover = 0s", statements)));
}

#[test]
fn a_link_stays_down_from_trial_to_trial_and_the_failover_goes_on() {
    let statements = "trial cut { send s for 100ms, settle 0s, link b down after 90ms }
        wait 10ms
        trial later { send s for 100ms, allow b down }
        trial back { send s for 100ms, link b up after 50ms }
        trial whole { send s for 100ms }
        expect later.s.lost == 5 and later.s.at(c).received == 95
        expect back.s.lost == 0 and back.s.at(b).received == 25 and back.link(b).up == 50ms
        expect whole.s.lost == 0 and whole.s.duplicates == 0";
    assert_passes(&simulate(&spec("failover = 30ms", statements)));
}

#[test]
fn nothing_passes_on_frames_that_a_dead_port_could_not_have_seen_or_sent() {
    for port in ["a", "b"] {
        let statements = format!(
            "send s, denied for 100ms, link {port} down after 50ms
            expect s.duplicates == 0
            expect s.misdirected == 0
            expect denied.misdirected == 0
            expect denied.received == 0
            expect denied.lost == 0
            expect denied.at(b).received == 0
            expect not (denied.misdirected > 0)"
        );
        assert_eq!(verdicts(&simulate(&spec("", &statements))), [Invalid; 7], "{port}");
    }
    let elsewhere = "send denied for 100ms, link b down after 50ms\n expect denied.at(c).received == 0";
    assert_passes(&simulate(&spec("", elsewhere)));
}

#[test]
fn frames_that_a_dead_link_took_do_not_show_that_the_device_drops_them() {
    for port in ["a", "b"] {
        let rows = [
            ("to_b.during(600ms, 700ms).received == 0", Invalid),
            ("to_b.received <= 700", Invalid),
            ("b.rx.pps < 900pps", Invalid),
            ("to_b.loss >= 10%", Invalid),
            ("not (to_b.lost == 0)", Invalid),
            ("to_b.during(0s, 700ms).last_arrival < 600ms", Invalid),
            ("to_b.during(600ms, 1s).first_arrival > 700ms", Invalid),
            ("to_b.during(0s, 700ms).last_arrival < 701ms", Pass),
            ("to_b.received >= 700 and to_b.received <= to_b.sent and to_b.lost <= 300", Pass),
            ("to_b.lost == 0", Fail),
            ("to_b.received <= 600", Fail),
        ];
        let criteria: String = rows.iter().map(|(criterion, _)| format!("expect {criterion}\n")).collect();
        let statements =
            format!("send to_b for 1s, link {port} down after 500ms, link {port} up after 800ms\n{criteria}");
        assert_eq!(verdicts(&simulate(&spec("", &statements))), rows.map(|(_, verdict)| verdict), "{port}");
    }
    let elsewhere = "send to_b for 10ms, allow c down\n expect to_b.received == 0\n expect to_b.lost == to_b.sent";
    assert_passes(&through(&spec("", elsewhere), Vec::clear));
    assert_eq!(verdicts(&through(&spec("", &elsewhere.replace("allow c", "allow b")), Vec::clear)), [Invalid; 2]);
}

#[test]
fn a_link_that_stayed_up_hides_nothing_and_has_no_time() {
    let statements = "send s for 10ms, allow [b, c] down\n expect s.duplicates == 0\n expect link(b).down < 1h";
    assert_eq!(verdicts(&simulate(&spec("", statements))), [Pass, Invalid]);
}

#[test]
fn a_back_end_that_does_not_watch_links_takes_them_to_have_been_down() {
    let allowed = spec("", "send s for 10ms, allow c down\n expect s.lost == 0\n expect s.duplicates == 0");
    assert_eq!(verdicts(&through(&allowed, |_| {})), [Pass, Invalid]);
    assert_eq!(verdicts(&through(&allowed, |frames| frames.push(frames[9].clone()))), [Pass, Fail]);

    let refused = through(&allowed.replace("allow c down", "link c down after 1ms"), |_| panic!("it was sent"));
    assert_eq!(refused.problems[0].message, "the `bench` driver cannot carry out `link … down`");
}

#[test]
fn what_could_test_nothing_or_mean_two_things_does_not_compile() {
    for (statements, words) in [
        ("link b down after 1s", "would not go down during the traffic"),
        ("link b down after 0s, link b up after 3s", "would not go up during the trial"),
        ("link b up after 1ms", "has not taken the link of port `b` down"),
        ("link b down after 1ms, link b down after 2ms", "is already down"),
        ("link b down after 1ms\n trial next { send s for 1s }", "is still down here"),
        ("link b down after 1ms\n measure m = throughput(to_b)", "is still down here"),
        ("link s down after 1ms", "expected a port"),
        ("link b down", "write `link b down after 1s`"),
        ("allow b", "write `allow b down`"),
        ("expect link(b).down < 1s", "nothing in this trial makes that change"),
        ("link b down after 1ms\n expect link(b).up < 1s", "nothing in this trial makes that change"),
        (
            "link b down after 1ms, link b up after 2ms, link b down after 3ms\n expect link(b).down < 1s",
            "more than once",
        ),
        ("allow b down\n expect link(b).start < 1s", "has no result `start`"),
        ("expect action(cut).start < 1s", "does not run it"),
        ("do cut every 10ms\n expect action(cut).start < 1s", "more than once"),
        ("do cut after 1ms, do cut after 2ms\n expect action(cut).end < 1s", "more than once"),
        ("do cut after 1ms\n expect action(cut).end < 1", "a time"),
    ] {
        let compiled = try_compile(&spec("", &format!("send s for 1s\n{statements}")));
        let said = format!("{:?}", compiled.diagnostics);
        assert!(compiled.program.is_none() && said.contains(words), "{statements}: {said}");
    }
}

#[test]
fn the_new_words_are_still_free_as_names() {
    let text = format!(
        "{PORTS}let action(x) = x
        stream link {{ from = a, to = b, packet = {UDP}, rate = 1000pps, count = action(5) }}
        stream allow like link {{ }}\nstream down like link {{ }}\nstream up like link {{ }}
        test t {{ send down, link, allow, up\n expect link.received + allow.received + up.received == 15 }}
        test u {{ send down, link for 1s, send up, allow after 1s }}"
    );
    assert_passes(&simulate(&text));
    assert_eq!(compile(&text).least_format(), 1);
}

#[test]
fn each_of_them_needs_format_2_and_is_stored_whole() {
    for (dut, statement) in [
        ("failover = 1ms", ""),
        ("", "allow b down"),
        ("", "link b down after 1ms"),
        ("", "do cut after 1ms\n expect action(cut).end < 1s"),
    ] {
        let program = compile(&spec(dut, &format!("send s for 1s\n{statement}")));
        assert_eq!(program.least_format(), 2, "{dut}{statement}");
        assert_eq!(Program::from_json(&serde_json::to_string(&program).unwrap()).unwrap(), program);
    }
}

#[test]
fn a_port_does_not_show_the_leaks_of_a_sender_that_was_down() {
    for silenced in ["denied", "to_b"] {
        let statements = format!(
            "stream ok like s {{ from = b, to = c }}
            send ok, {silenced} for 100ms, link a down after 0s
            expect c.received == ok.sent
            expect ok.received == ok.sent"
        );
        assert_eq!(verdicts(&simulate(&spec("", &statements))), [Invalid, Pass], "{silenced}");
    }
}
