//! What the text, JSON, JUnit and HTML reports say of measures, and of what users wrote.

use serde_json::json;

use crate::support::{BINARY, Scratch, finish, project, require};

const BENCH: &str = "
port a { speed = 10Mbps }
port b { speed = 10Mbps }
stream log { from = a, to = b, packet = eth() / ipv4(src = 198.18.0.2, dst = 198.19.0.2) / udp(), rate = 50% }
";

const MEASURES: &str = "
dut slow { forwarding = 5000pps, latency = 7us, buffer = 2KiB }
test sizes for size in [64B, 512B] {
  measure t = throughput(log, size = size, duration = 1s)
  measure l = latency(log, size = 1000B, duration = 100ms)
  measure f = frame_loss(log, size = size, duration = 200ms)
  measure bb = back_to_back(log, at = t, duration = 200ms)
}
";

fn scratch(rest: &str) -> Scratch {
    Scratch::with_spec(&format!("{BENCH}{rest}"))
}

fn text(scratch: &Scratch, name: &str) -> String {
    String::from_utf8(scratch.read(name)).unwrap()
}

#[track_caller]
fn holds(report: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(report.contains(part), "no {part:?} in:\n{report}"));
}

#[test]
fn every_report_gives_a_measures_figures_and_departures() {
    let scratch = scratch(MEASURES);
    let [printed, junit, page] = reports(&scratch, "", 0);
    let departure = "each trial lasted 1s, where RFC 2544 asks for 60s";
    holds(&printed, &["t = throughput at 64B", "tried    all: 14,881pps lost ", departure]);

    let test = &scratch.json("r.json")["tests"][0];
    let (measures, procedures) = (&test["measures"], &test["procedures"]);
    let pps = measures["t"]["pps"].as_f64().unwrap();
    assert!((4900.0..5100.0).contains(&pps), "{pps}");
    // A stream may have the name of a key that describes the procedure.
    assert_eq!(measures["t"]["log"]["pps"], pps);
    assert_eq!(procedures["t"]["log"][0]["end"], "lossy");
    assert_eq!(procedures["t"]["departures"][0], departure);
    assert!(measures["f"]["90%"]["loss"].as_f64().unwrap() > 0.5);
    // 1000B take 816us on each link.
    let lifo = procedures["l"]["lifo_latency"]["log"]["mean"].as_u64().unwrap();
    assert_eq!(measures["l"]["log"]["latency"]["p99"], lifo + 2 * 816_000);

    holds(&junit, &[departure, &format!(r#"name="measure.t.log.pps" value="{pps}""#)]);
    holds(&page, &["SIMULATED.", departure, "theoretical: at most 14.881kpps", "<td>64B</td><td>14,881pps</td>"]);
    holds(&page, &["Implied buffer time", "Tagged, LIFO", "<title>512B: at most 0%"]);
    assert_eq!(page.matches("<h3>Throughput").count(), 1, "a family shares its tables");
}

#[test]
fn cases_of_a_family_are_overlaid_by_size() {
    let scratch = scratch(
        "test qos for on in [true, false], size in [64B, 128B] {
           dut d { forwarding = if on then 2000pps else 4000pps, buffer = 2KiB }
           measure t = throughput(log, size = size, duration = 1s, resolution = 1%)
         }",
    );
    let page = scratch.trafspec("run spec.traf --html -").exits(0).stdout;
    let chart = page.split("<figure>").nth(1).unwrap();
    holds(chart, &["<title>on = true: at most ", "<title>on = false: at most ", ">64B</text>", ">128B</text>"]);
    assert_eq!(chart.matches("<title>theoretical").count(), 1);
}

/// The text, JUnit and HTML of a run, which also leaves `r.json`.
fn reports(scratch: &Scratch, flags: &str, code: i32) -> [String; 3] {
    let run = scratch.trafspec(&format!("run spec.traf --json r.json --junit r.xml --html r.html {flags}")).exits(code);
    [run.stdout, text(scratch, "r.xml"), text(scratch, "r.html")]
}

const FLUSHED: &str = "test t { measure m = throughput(log, duration = 10ms, before = [flush]) }";

#[test]
fn an_invalid_measure_has_a_reason_and_no_figure() {
    let scratch = scratch(FLUSHED);
    scratch.write("lab.toml", "[actions]\nflush = ['false']");
    reports(&scratch, "--lab lab.toml", 3).iter().for_each(|report| holds(report, &["measure m has no result"]));
    let test = &scratch.json("r.json")["tests"][0];
    assert_eq!(test["measures"]["m"]["log"], json!({ "pps": null, "bps": null, "load": null, "share": null }));
    assert!(test["procedures"]["m"]["invalid"].is_string());
}

#[test]
fn every_report_says_that_actions_were_skipped() {
    let scratch = scratch(FLUSHED);
    reports(&scratch, "--skip-actions", 0).iter().for_each(|report| holds(report, &["skipped"]));
    holds(scratch.json("r.json")["tests"][0]["notes"][0].as_str().unwrap(), &["skipped"]);
}

#[test]
fn a_stream_named_like_a_figure_hides_nothing() {
    let scratch = scratch("stream share like log {}\ntest t { measure m = throughput([log, share], duration = 10ms) }");
    let measure = &scratch.trafspec("run spec.traf --json -").exits(0).json()["tests"][0]["measures"]["m"];
    assert_eq!([&measure["share"], &measure["stream share"]["share"]], [1.0, 0.5]);
}

#[test]
fn a_probe_is_reported_with_its_samples() {
    if !require("ip") {
        return;
    }
    let scratch = scratch("test t {\n send log for 10ms\n watch depth every 50ms\n settle 100ms\n }");
    let lab = std::fs::read_to_string(project("specs/labs/linux.toml")).unwrap();
    scratch.write("lab.toml", lab + "\n[probes]\ndepth = ['echo', '42']");
    let arguments = "run spec.traf --lab lab.toml --json r.json --html r.html".split(' ');
    let run = finish(scratch.command(project("specs/labs/router.sh")).arg(BINARY).args(arguments));
    run.prints("depth: min 42, max 42, last 42");
    let probe = &scratch.json("r.json")["tests"][0]["trials"][0]["probes"]["depth"];
    assert_eq!([&probe["last"], &probe["samples"][0][1]], [42, 42]);
    let page = text(&scratch, "r.html");
    assert!(page.contains("<title>depth: at most 42") && !page.contains("SIMULATED"));
}

#[test]
fn the_page_explains_a_failure_and_charts_rates_over_time() {
    let scratch = scratch(
        "port c { speed = 10Mbps }
         dut d { buffer = 2KiB }
         stream first like log { size = 105B, rate = 100% }
         stream late like first { from = c }
         test t {
           send first for 1s
           send late after 500ms for 500ms
           expect all.lost == 0
         }",
    );
    let page = scratch.trafspec("run spec.traf --html -").exits(1).stdout;
    holds(&page, &["<title>FAIL (simulated)", "<code>all.lost == 0</code>", "expected == 0"]);
    holds(&page, &["first sent: at most 10Mbps", "first received: at most 10Mbps", "late sent: at most 10kpps"]);
    assert!(page.find("expected == 0") < page.find("<svg"), "verdicts come first");
}

#[test]
fn the_page_draws_loss_where_it_happened_and_marks_the_link_changes() {
    let scratch = scratch(
        "stream s like log { rate = 1000pps }
         test t {
           send s for 1s
           link b down after 200ms
           link b up after 500ms
           expect s.lost == 0
         }",
    );
    let page = scratch.trafspec("run spec.traf --html -").exits(1).stdout;
    let chart = page.split("<figure>").find(|chart| chart.contains("Loss over time")).unwrap();
    holds(chart, &["s: at most 100%", "<b>1</b> b down at 200ms", "<b>2</b> b up at 500ms"]);
    // The plot is 380 wide from 66, and its top is at 10.
    let line = chart.split("class=\"line\" d=\"M").nth(1).unwrap().split('"').next().unwrap();
    let points = line.split('L').map(|point| point.split_once(' ').unwrap());
    let (at_top, others): (Vec<_>, Vec<_>) = points.partition(|&(_, y)| y == "10");
    assert_eq!([at_top[0].0, at_top[at_top.len() - 1].0], ["142", "256"]);
    assert!(others.iter().all(|&(_, y)| y == "210"), "{line}");
    holds(chart, &["<path d=\"M142", "<path d=\"M256"]);
}

#[test]
fn what_users_wrote_stays_text_in_the_page() {
    let hostile = "</pre></title><script>alert(1)</script><img src=x onerror='y'>{{7*191}}&amp;";
    let scratch = Scratch::default();
    let spec = format!(
        "{BENCH}param label = \"plain\"
         # {hostile}\"
         test t for name in [label, \"other\"] {{
           measure m = throughput(log, duration = 10ms)
           send log for 10ms
           expect log.lost == 1
         }}"
    );
    scratch.write("<img src=\"x\">.traf", spec);
    let mut command = scratch.command(BINARY);
    command.args(["run", "<img src=\"x\">.traf", "--html", "-", "--set", &format!("label=\"{hostile}\"")]);
    let page = finish(&mut command).exits(1).stdout;
    for markup in ["<script", "<img", "onerror='", "src=\"", "1337&", "<link", "href=", "url("] {
        assert!(!page.contains(markup), "{markup} in:\n{page}");
    }
    holds(&page, &["&lt;script&gt;alert(1)", "{{7*191}}&amp;amp;"]);
}
