//! `baseline(result)` and `--baseline`.

use crate::support::{Scratch, project};

const BENCH: &str = "
param size = 64B
port a { speed = 10Mbps }
port b { speed = 10Mbps }
stream s { from = a, to = b, packet = eth() / ipv4() / udp(), size = size, rate = 1000pps }
";

const RATE: &str = "test rate {
  measure t = throughput(s, duration = 200ms)
  expect t.pps >= 95% * baseline(t.pps)
}";

/// Writes the spec with this device and these tests.
fn set_up(scratch: &Scratch, dut: &str, tests: &str) {
    scratch.write("spec.traf", format!("{BENCH}dut d {{ buffer = 1KiB, {dut} }}\n{tests}"));
}

/// A folder with `base.json`, from a first run that had no baseline.
fn with_baseline(dut: &str, tests: &str) -> Scratch {
    let scratch = Scratch::default();
    set_up(&scratch, dut, tests);
    scratch.trafspec("run spec.traf --json base.json").exits(3).prints("there is no baseline");
    scratch
}

#[test]
fn a_device_made_a_tenth_slower_fails_and_the_reports_show_where() {
    let tests = format!("test steady {{ send s for 100ms, expect s.lost <= baseline(s.lost) }}\n{RATE}");
    let scratch = with_baseline("forwarding = 5000pps", &tests);
    scratch.trafspec("run spec.traf --baseline base.json --json same.json").exits(0).prints("within 1%");

    set_up(&scratch, "forwarding = 4500pps", &tests);
    let run = scratch.trafspec("run spec.traf --baseline same.json --json now.json --html r.html --csv r.csv").exits(1);
    let run = run.prints("test rate passed in the baseline, and fails now").prints("test steady (simulated): pass");
    let row = run.stdout.lines().find(|line| line.contains("t.s.pps")).unwrap();
    let cells: Vec<&str> = row.split_whitespace().collect();
    assert_eq!(cells[..2], ["worse", "rate"]);
    let change: f64 = cells[6].trim_end_matches('%').parse().unwrap();
    assert!((-11.0..-9.0).contains(&change), "{row}");

    let page = String::from_utf8(scratch.read("r.html")).unwrap();
    assert!(page.find("<tr class=\"worse\">").unwrap() < page.find("<h2>Verdicts").unwrap());
    let csv = String::from_utf8(scratch.read("r.csv")).unwrap();
    let is_worse: Vec<bool> = csv.lines().skip(1).map(|row| row.contains("\"worse\"")).collect();
    assert!(is_worse[0] && is_worse.is_sorted_by(|first, next| first >= next), "{csv}");
    let again = scratch.trafspec("report now.json --baseline same.json").exits(1);
    assert_eq!(again.stdout, run.stdout);
    super::schemas::assert_valid("results", &[scratch.read("now.json")]);
}

#[test]
fn a_baseline_that_is_no_measure_makes_the_criterion_invalid() {
    let scratch = with_baseline("forwarding = 5000pps", RATE);
    let run = |flags: &str| scratch.trafspec(&format!("run spec.traf --baseline base.json {flags}")).exits(3);
    run("--set size=128B").prints("the parameter `size` was 64B in that run, and is 128B in this one");
    set_up(&scratch, "forwarding = 5000pps", &RATE.replace("test rate", "test other"));
    run("").prints("the baseline has no test `other`");
    set_up(&scratch, "forwarding = 5000pps", &RATE.replace("t.", "u.").replace("t =", "u ="));
    run("").prints("the baseline does not have it");

    let flushed = RATE.replace("200ms", "200ms, before = [flush]");
    set_up(&scratch, "forwarding = 5000pps", &flushed);
    scratch.write("lab.toml", "[actions]\nflush = ['false']");
    scratch.trafspec("run spec.traf --lab lab.toml --json base.json").exits(3);
    run("--skip-actions").prints("it has no valid value in the baseline");
}

#[test]
fn nothing_passes_against_a_device_that_delivered_nothing() {
    let test =
        |event: &str, criterion: &str| format!("test t {{\n send s for 100ms\n {event}\n expect {criterion}\n }}");
    for criterion in ["s.received >= 90% * baseline(s.received)", "s.loss <= baseline(s.loss)"] {
        // The second baseline is of a spec that did not ask for one.
        for then in [criterion, "s.sent > 0"] {
            let scratch = Scratch::default();
            set_up(&scratch, "latency = 1us", &test("link b down after 0s", then));
            scratch.trafspec("run spec.traf --json base.json");
            set_up(&scratch, "latency = 1us", &test("", criterion));
            scratch.trafspec("run spec.traf --baseline base.json").exits(3).prints("in the baseline: nothing arrived");
        }
    }
}

#[test]
fn each_trial_and_part_has_its_own_baseline() {
    let tests = "test t {
      trial short { send s for 10ms, expect s.received == baseline(s.received) }
      trial long { send s for 30ms, expect s.received == baseline(s.received) }
      expect long.s.during(0s, end).received == baseline(long.s.during(0s, end).received) for end in [5ms, 20ms]
      expect long.s.latency.mean == baseline(long.s.latency.mean)
    }";
    let scratch = with_baseline("latency = 1us", tests);
    scratch.trafspec("run spec.traf --baseline base.json").exits(0);
    set_up(&scratch, "latency = 2us", tests);
    scratch.trafspec("run spec.traf --baseline base.json").exits(1).prints("FAIL     long.s.latency.mean");
}

#[test]
fn what_a_search_found_has_a_baseline() {
    let tests = "test t {
      search offered in [1000pps * n for n in 1..10] {
        stream u like s { rate = offered }
        send u for 200ms
        expect u.lost == 0
      }
      expect offered >= baseline(offered)
    }";
    let scratch = with_baseline("forwarding = 5500pps", tests);
    scratch.trafspec("run spec.traf --baseline base.json").exits(0);
    set_up(&scratch, "forwarding = 4500pps", tests);
    let run = scratch.trafspec("run spec.traf --baseline base.json").exits(1);
    assert!(run.stdout.lines().any(|row| row.contains("worse") && row.contains("offered.found")), "{}", run.stdout);
    set_up(&scratch, "latency = 1us", &tests.replace("u.lost == 0", "u.lost <= baseline(u.lost)"));
    scratch.trafspec("check spec.traf").exits(2).complains("the block of a search cannot use `baseline`");
}

#[test]
fn results_of_the_first_release_serve_as_a_baseline() {
    let scratch = Scratch::default();
    for name in ["ports.traf", "call.pcap", "results.json", "signed.pcapng"] {
        scratch.write(name, super::formats::stored(name));
    }
    let spec = std::fs::read_to_string(project("tests/formats/1/spec.traf")).unwrap();
    let spec = spec.replace("t.pps ~= 5kpps within 20%", "t.pps >= 50% * baseline(t.pps)");
    scratch.write(
        "spec.traf",
        spec.replace("class(ef).latency.max < 1ms", "all.latency.mean == baseline(all.latency.mean)"),
    );
    let run = scratch.trafspec("run spec.traf --test signed --test capacity --skip-actions --baseline results.json");
    run.exits(0).prints("pass     t.pps >= 50% * baseline(t.pps)").prints("this run has no test mixed");

    let verify = "verify spec.traf --test signed --rx b=signed.pcapng";
    let against_simulated = scratch.trafspec(&format!("{verify} --baseline results.json --json captured.json"));
    against_simulated.exits(3).prints("the baseline was simulated, and this run is not");
    scratch.trafspec(&format!("{verify} --baseline captured.json")).exits(0);
}

#[test]
fn a_baseline_is_never_overwritten() {
    let scratch = with_baseline("forwarding = 5000pps", RATE);
    let stored = scratch.read("base.json");
    for flags in ["--json base.json", "--html=./base.json", "--resume base.json"] {
        scratch.trafspec(&format!("run spec.traf --baseline base.json {flags}")).exits(2).complains("would replace");
        assert_eq!(scratch.read("base.json"), stored);
    }
}

#[test]
fn what_cannot_use_a_baseline_says_so() {
    let scratch = with_baseline("forwarding = 5000pps", RATE);
    assert_eq!(scratch.trafspec("compile spec.traf -o -").exits(0).json()["format"], 2);
    scratch.trafspec("export spec.traf --to ixexplorer -o out").exits(2).complains("cannot judge `baseline`");
    let mistakes = [
        ("baseline(5)", "a result"),
        ("baseline(s.lost + s.duplicates)", "takes one result"),
        ("baseline(baseline(s.lost))", "takes one result"),
        ("baseline(s.each(udp.src).lost)", "does not hold the parts"),
    ];
    for (bound, words) in mistakes {
        set_up(&scratch, "latency = 1us", &format!("test t {{ send s for 1s, expect s.lost <= {bound} }}"));
        scratch.trafspec("check spec.traf").exits(2).complains(words);
    }
}

#[test]
fn long_lists_that_differ_only_at_their_ends_have_their_own_baselines() {
    let tests = "stream v like s { packet = eth() / ipv4() / udp(src = mix([20, 30], [3, 1])) }
    test t {
      send v for 100ms
      let part(last) = v.where(udp(src = [1, 3, 5, 7, 9, 11, 13, 15, last])).received
      expect part(last) == baseline(part(last)) for last in [20, 30]
    }";
    with_baseline("latency = 1us", tests).trafspec("run spec.traf --baseline base.json").exits(0);
}

#[test]
fn nothing_passes_against_a_device_that_completed_no_conversation() {
    let flow = "flow f { from = a, to = b, packet = eth() / ipv4() / tcp(src = inc(1024, count = 99)), rate = 100cps
      steps = [handshake, client(size = 2000B), server()] }";
    let scratch = Scratch::default();
    let dut = "forwards_oversize = false";
    set_up(&scratch, dut, &format!("{flow}\ntest t {{ send f for 100ms, expect f.received > 0 }}"));
    scratch.trafspec("run spec.traf --json base.json").exits(0);
    set_up(&scratch, dut, &format!("{flow}\ntest t {{ send f for 100ms, expect f.cps >= baseline(f.cps) }}"));
    scratch.trafspec("run spec.traf --baseline base.json").exits(3).prints("in the baseline: nothing arrived");
}

#[test]
fn a_baseline_without_its_actions_is_no_measure_of_a_run_with_them() {
    let scratch = Scratch::default();
    set_up(&scratch, "latency = 1us", "test t { send s for 10ms, expect s.lost <= baseline(s.lost) }");
    scratch.trafspec("run spec.traf --skip-actions --json base.json").exits(3);
    scratch.trafspec("run spec.traf --baseline base.json --skip-actions").exits(0);
    scratch.trafspec("run spec.traf --baseline base.json").exits(3).prints("made with `--skip-actions`");
}

#[test]
fn one_runs_arrivals_are_no_evidence_for_the_other() {
    let test = |event: &str, criterion: &str| {
        format!(
            "stream u like s {{}}\ntest t {{\n send s for 100ms\n send u after 100ms for 100ms\n {event}\n expect {criterion}\n }}"
        )
    };
    let fairness = "s.loss - u.loss <= baseline(s.loss) - baseline(u.loss)";
    let scratch = with_baseline("latency = 1us", &test("", fairness));
    scratch.trafspec("run spec.traf --baseline base.json").exits(0);
    set_up(&scratch, "latency = 3s", &test("", fairness));
    scratch.trafspec("run spec.traf --baseline base.json").exits(1).prints("nothing arrived of any");

    set_up(&scratch, "latency = 1us", &test("link b down after 100ms", "s.sent > 0"));
    scratch.trafspec("run spec.traf --json base.json").exits(0);
    set_up(&scratch, "latency = 1us", &test("", "all.outage <= baseline(all.outage)"));
    scratch.trafspec("run spec.traf --baseline base.json").exits(3).prints("nothing arrived of one of its streams");
}

#[test]
fn an_outage_that_never_ended_is_no_mark() {
    let criterion = "s.longest_outage <= 110% * baseline(s.longest_outage)";
    let test = |events: &str| {
        format!("test t {{\n send s for 100ms, link b down after 20ms\n {events}\n expect {criterion}\n }}")
    };
    let scratch = Scratch::default();
    set_up(&scratch, "latency = 1us", &test(""));
    scratch.trafspec("run spec.traf --json base.json");
    set_up(&scratch, "latency = 1us", &test("link b up after 90ms"));
    scratch.trafspec("run spec.traf --baseline base.json").exits(3).prints("the outage never ended");
}
