//! `report`, `--csv` and `--about`.

use serde_json::{Value, json};

use super::formats::stored;
use crate::support::{BINARY, Scratch, finish, project};

const SPEC: &str = "
port a { speed = 10Mbps }
port b { speed = 10Mbps }
stream s { from = a, to = b, packet = eth() / ipv4() / udp(), size = 105B, rate = 2000pps }
dut d { forwarding = 1000pps, buffer = 1KiB }
test rate { measure t = throughput(s, duration = 100ms) }
test clean { send s for 100ms, expect s.lost == 0 }
";

fn text(scratch: &Scratch, name: &str) -> String {
    String::from_utf8(scratch.read(name)).unwrap()
}

#[test]
fn stored_results_give_the_same_reports_as_their_run() {
    let own = Scratch::with_spec(SPEC);
    for spec in [own.path("spec.traf"), project("tests/formats/2/spec.traf")] {
        let scratch = Scratch::default();
        let flags = "--json r.json --html a.html --csv a.csv --junit a.xml --about device=edge".split(' ');
        let run = finish(scratch.command(BINARY).arg("run").arg(spec).args(flags)).exits(1);
        let again = scratch.trafspec("report r.json --html b.html --csv b.csv --junit b.xml").exits(1);
        assert_eq!(again.stdout, run.stdout);
        for kind in ["html", "csv", "xml"] {
            assert_eq!(text(&scratch, &format!("b.{kind}")), text(&scratch, &format!("a.{kind}")));
        }
    }
}

#[test]
fn results_of_the_first_release_give_every_report() {
    let scratch = Scratch::default();
    scratch.write("r.json", stored("results.json"));
    let report = scratch.trafspec("report r.json --html r.html --csv r.csv --junit r.xml").exits(3);
    report.prints("class(ef).latency.max < 1ms  (339.6us)").prints("INVALID: 3 passed, 1 invalid");
    let page = text(&scratch, "r.html");
    assert!(page.contains("Throughput, layer 2: 8.7Mbps") && page.contains("without a checksum"));
    assert!(text(&scratch, "r.csv").contains(r#""capacity[256B]","pass","measure","t","data","bps",9375000,"bps""#));
    assert_eq!(text(&scratch, "r.xml").matches("<error").count(), 1);
}

#[test]
fn a_cut_or_edited_file_is_refused_and_leaves_no_report() {
    let scratch = Scratch::with_spec(SPEC);
    scratch.trafspec("run spec.traf --json r.json --html r.html --csv r.csv").exits(1);
    let whole = text(&scratch, "r.json");
    let all_passed = whole.replace("\"fail\"", "\"pass\"");
    let without = |keys: &[&str]| {
        let mut results: Value = serde_json::from_str(&all_passed).unwrap();
        for key in keys {
            results.as_object_mut().unwrap().remove(*key);
            results["tests"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|test| drop(test.as_object_mut().unwrap().remove(*key)));
        }
        results.to_string()
    };
    let mut shortened = scratch.json("r.json");
    shortened["tests"].as_array_mut().unwrap().pop();
    shortened["verdict"] = json!("measured");
    let older = String::from_utf8(stored("results.json")).unwrap();
    let files = [
        (String::new(), "not a whole file"),
        (whole[..whole.len() / 2].to_owned(), "not a whole file"),
        (all_passed.clone(), "does not match its checksum"),
        (shortened.to_string(), "does not match its checksum"),
        (without(&["checksum"]), "does not match its checksum"),
        (without(&["checksum", "started", "took"]), "misses its bound"),
        (older.replacen("\"invalid\"", "\"pass\"", 1), "not that of its tests"),
        (older.replace("\"verdict\": \"invalid\"", "\"verdict\": \"pass\""), "not that of its criteria"),
        (whole.replacen("\"format\": 1", "\"format\": 2", 1), "use a newer trafspec"),
    ];
    for (content, words) in files {
        scratch.write("edited.json", content);
        scratch.trafspec("report edited.json --html r.html --csv r.csv").exits(2).complains(words);
    }
    assert_eq!(scratch.list("."), ["edited.json", "r.json", "spec.traf"]);
}

#[test]
fn another_layout_is_no_edit() {
    let scratch = Scratch::with_spec(SPEC);
    let run = scratch.trafspec("run spec.traf --json r.json").exits(1);
    let as_saved_on_windows =
        format!("\u{feff}{}", text(&scratch, "r.json").replace('\n', "\r\n").replace("  \"", "\t\""));
    scratch.write("saved.json", as_saved_on_windows);
    assert_eq!(scratch.trafspec("report saved.json").exits(1).stdout, run.stdout);
    scratch.trafspec("report r.json --html ./r.json").exits(2).complains("would replace");
    scratch.trafspec("report r.json").exits(1);
}

#[test]
fn about_heads_every_report_and_stays_text() {
    let scratch = Scratch::with_spec(SPEC);
    let about = ["device==cmd|'/c calc'!A1", "operator=<b>Ana</b>", "serial=0012", "site=a;\"b\",c"];
    let mut command = scratch.command(BINARY);
    command.args("run spec.traf --json r.json --html r.html --csv r.csv --junit r.xml".split(' '));
    let run = finish(command.args(about.map(|pair| format!("--about={pair}")))).exits(1);
    assert!(run.stdout.starts_with("device: =cmd|'/c calc'!A1\noperator: <b>Ana</b>\n"));

    let results = scratch.json("r.json");
    assert_eq!(results["about"]["serial"], "0012");
    let started = results["started"].as_str().unwrap();
    assert!(started.len() == "2026-01-02T03:04:05Z".len() && results["host"].is_string(), "{started}");
    let page = text(&scratch, "r.html");
    let summary = &page[..page.find("<h2>Verdicts").unwrap()];
    for words in ["&lt;b&gt;Ana", &format!(" {}, ", &started[..4]), "failed 1 of the 2 tests", "Not met:"] {
        assert!(summary.contains(words), "no {words} in {summary}");
    }
    assert!(text(&scratch, "r.xml").contains(r#"name="about.serial" value="0012""#));
    let csv = text(&scratch, "r.csv");
    let ending = r#","'=cmd|'/c calc'!A1","'<b>Ana</b>","'0012","a;""b"",c""#;
    assert!(csv.lines().skip(1).all(|row| row.ends_with(ending)), "{csv}");
    // 2,000 frames of 105 bytes a second, with and without the 20 bytes of preamble and gap.
    assert!(csv.contains(r#""s","tx.bps",2000000,"bps""#) && csv.contains(r#""s","tx.l2_bps",1680000,"bps""#));

    scratch.trafspec("report r.json --about serial=7").exits(1).prints("serial: 7\nsite:");
    scratch.trafspec("report r.json --about =7").exits(2).complains("KEY=VALUE");
}
