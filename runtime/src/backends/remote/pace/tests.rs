use trafspec_ir::trial::Trial;

use super::*;

pub fn trial(attributes: &str, send: &str) -> Trial {
    let text = format!(
        "port a {{ speed = 1Gbps }}\nport b {{ speed = 1Gbps }}
        stream s {{ from = a, to = b, packet = eth() / ipv4() / udp(), {attributes} }}\ntest t {{ send s {send} }}"
    );
    let input = trafspec_compiler::Input {
        name: "spec",
        text: &text,
        sets: &[],
        load: &|_| unreachable!(),
        real_path: |_| None,
    };
    let program = trafspec_compiler::compile(&input).program.unwrap();
    let (_, spec) = program.tests[0].trials().next().unwrap();
    Trial::new(&program, &program.ports, spec).unwrap()
}

/// A tester and its controller, on a clock of their own.
struct Model {
    /// The traffic begins, and the start is answered, so many seconds after it is asked for.
    begins: f64,
    start_takes: f64,
    /// How far into the plan the tester is, so many seconds after it began.
    progress: fn(f64) -> f64,
    /// How long the poll of this number takes. The counters are read at its end.
    poll_takes: fn(usize) -> f64,
}

const SOUND: Model = Model { begins: 0.001, start_takes: 0.002, progress: |time| time, poll_takes: |_| 0.002 };

/// The code of the fault or doubt, if there is one, and whether rates are measured.
fn judge(trial: &Trial, model: Model) -> (Option<&'static str>, bool) {
    let stream = &trial.streams[0];
    let mut check = PaceCheck::new(stream, Tolerance::default());
    let mut now = model.start_takes;
    for poll in 0.. {
        let answered = now + (model.poll_takes)(poll);
        let reached = (model.progress)(answered - model.begins);
        let sent = (0..stream.count).take_while(|&index| check.opens(index) <= reached).count();
        let [started, asked, answered_at] = [model.start_takes, now, answered].map(|time| exact(time).time());
        check.observe(sent as u64, Moment { started, asked, answered: answered_at });
        if check.has_sent_all() || check.has_failed() {
            break;
        }
        now = answered + seconds(check.pause(answered_at));
    }
    let mut tester = TesterReport::default();
    check.report(&mut tester);
    (tester.remarks.first().map(Remark::code), check.shows_rates())
}

#[test]
fn a_sound_tester_keeps_the_pace_of_any_stream() {
    for (attributes, send) in [
        ("rate = 200pps", "for 3s"),
        ("rate = 200pps", "for 20ms"),
        ("rate = 200pps", "after 700ms for 1s"),
        ("rate = 1pps", "for 4s"),
        ("rate = 100pps, burst = 100", "for 3s"),
        ("rate = 100pps, count = 1", ""),
        ("rate = 1Mbps, size = imix", "for 1s"),
    ] {
        assert_eq!(judge(&trial(attributes, send), SOUND), (None, true), "{attributes} {send}");
    }
}

#[test]
fn slow_calls_leave_a_sound_tester_valid_while_the_polls_still_show_its_pace() {
    let trial = trial("rate = 200pps", "for 3s");
    assert_eq!(judge(&trial, Model { begins: 3.99, start_takes: 4.0, ..SOUND }), (None, true));
    assert_eq!(judge(&trial, Model { progress: |time| time * 0.995, ..SOUND }), (None, true));
    assert_eq!(judge(&trial, Model { poll_takes: |poll| if poll == 4 { 0.3 } else { 0.002 }, ..SOUND }), (None, true));
    assert_eq!(judge(&trial, Model { poll_takes: |_| 0.11, ..SOUND }), (None, false));
}

#[test]
fn a_tester_that_is_off_the_pace_at_any_time_is_found() {
    let trial = trial("rate = 200pps", "for 3s");
    let faults: [fn(f64) -> f64; 6] = [
        |time| time * 0.95,
        |time| time * 1.05,
        |time| time.max(2.99),
        |time| if (1.0..1.5).contains(&time) { 1.0 } else { time },
        |time| if (1.0..1.5).contains(&time) { 1.5 } else { time },
        |time| time.min(2.99),
    ];
    for (number, progress) in faults.into_iter().enumerate() {
        assert_eq!(judge(&trial, Model { progress, ..SOUND }).0, Some("off_pace"), "fault {number}");
        let slow_start = Model { progress, begins: 3.99, start_takes: 4.0, ..SOUND };
        assert!(judge(&trial, slow_start).0.is_some(), "fault {number}");
    }
}

#[test]
fn counters_that_are_refreshed_now_and_then_leave_only_a_doubt() {
    let trial = trial("rate = 10pps", "for 60s");
    assert_eq!(judge(&trial, Model { progress: |time| (time * 2.0).floor() / 2.0, ..SOUND }), (Some("late"), true));
}

#[test]
fn a_slow_answer_hides_nothing() {
    let trial = trial("rate = 200pps", "for 3s");
    let hiding = [
        Model { progress: |time| time / 3.0, poll_takes: |_| 9.1, ..SOUND },
        Model { progress: |time| time / 3.0, start_takes: 9.1, ..SOUND },
        Model { progress: |time| time * 100.0, poll_takes: |_| 3.0, ..SOUND },
        Model { poll_takes: |poll| if poll == 3 { 1.5 } else { 0.002 }, ..SOUND },
    ];
    for (number, model) in hiding.into_iter().enumerate() {
        assert_eq!(judge(&trial, model).0, Some("pace_unseen"), "model {number}");
    }
}
