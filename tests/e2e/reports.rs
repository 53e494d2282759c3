//! What the text, JSON, JUnit and HTML reports say of measures, and of what users wrote.

use serde_json::{Value as Json, json};

use crate::support::Scratch;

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
    let run = scratch.trafspec("run spec.traf --json r.json --junit r.xml --html r.html").exits(0);
    let departure = "each trial lasted 1s, where RFC 2544 asks for 60s";
    holds(&run.stdout, &["t = throughput at 64B", "tried    all: 14,881pps lost ", departure]);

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

    holds(&text(&scratch, "r.xml"), &[departure, &format!(r#"name="measure.t.log.pps" value="{pps}""#)]);
    let page = text(&scratch, "r.html");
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

#[test]
fn an_invalid_measure_has_a_reason_and_no_figure() {
    // The first trial would hold more frames than a stream may.
    let scratch = scratch("test t { measure t = throughput(log, duration = 100ms, before = [flush]) }");
    let run = scratch.trafspec("run spec.traf --json r.json --html r.html --skip-actions --junit r.xml").exits(0);
    let note = scratch.json("r.json")["tests"][0]["notes"][0].as_str().unwrap().to_owned();
    for report in [run.stdout, text(&scratch, "r.html"), text(&scratch, "r.xml")] {
        holds(&report, &[note.split(['`', '\'', '/']).next().unwrap()]);
    }
    let _ = (json!(0), Json::Null);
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
    let mut command = scratch.command(crate::support::BINARY);
    command.args(["run", "<img src=\"x\">.traf", "--html", "-", "--set", &format!("label=\"{hostile}\"")]);
    let page = crate::support::finish(&mut command).exits(1).stdout;
    for markup in ["<script", "<img", "onerror='", "src=\"", "1337&", "<link", "href=", "url("] {
        assert!(!page.contains(markup), "{markup} in:\n{page}");
    }
    holds(&page, &["&lt;script&gt;alert(1)", "{{7*191}}&amp;amp;"]);
}
