//! Commands that take several specs and folders, and the flags that choose among their tests.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::schemas::assert_valid;
use crate::support::Scratch;

const LIBRARY: &str = "param load = 10%
port a { speed = 1Gbps }
port b { speed = 1Gbps }
stream s { from = a, to = b, packet = eth() / ipv4() / udp(), size = 128B, rate = load, count = 20 }
";
const SUITE: &str = r#"import "library.traf"
test quick { tag smoke, send s, expect s.lost == 0 }
test sized for n in [1, 2] { tag nightly, send s, expect s.received >= n }
test soak { tag nightly, slow, send s, expect s.lost == 0 }
"#;

fn repository() -> Scratch {
    let scratch = Scratch::default();
    scratch.write("lib/library.traf", LIBRARY);
    scratch.write("lib/suite.traf", SUITE);
    scratch.write("products/core.traf", "include \"../lib/suite.traf\" { load = 50% }\n");
    scratch.write("products/edge/a b.traf", "param more = 1\ninclude \"../../lib/suite.traf\"\nexpect more > 0\n");
    scratch
}

/// The tests that a run of the products takes, each as the first letter of its file and its name.
fn chosen(scratch: &Scratch, flags: &str) -> String {
    let results = scratch.trafspec(&format!("run products --json - {flags}")).exits(0).json();
    let names = results["tests"].as_array().unwrap().iter().map(|test| {
        let file = test["spec"].as_str().unwrap().rsplit('/').next().unwrap();
        format!("{}.{}", &file[..1], test["name"].as_str().unwrap())
    });
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn tags_and_patterns_choose_tests() {
    let scratch = repository();
    for (flags, tests) in [
        ("--tag smoke", "c.quick a.quick"),
        ("--tag smoke --tag slow", "c.quick c.soak a.quick a.soak"),
        ("--tag nightly --skip-tag slow", "c.sized[1] c.sized[2] a.sized[1] a.sized[2]"),
        ("--test s* --tag slow", "c.soak a.soak"),
        ("--test *[2] --test quick", "c.quick c.sized[2] a.quick a.sized[2]"),
    ] {
        assert_eq!(chosen(&scratch, flags), tests, "{flags}");
    }
    scratch.trafspec("run products --tag smoke --skip-tag slwo").exits(0).complains("did you mean `slow`?");
}

#[test]
fn a_list_gives_tags_and_times_and_leaves_reports_alone() {
    let scratch = repository();
    scratch.trafspec("run products --tag smoke --junit r.xml").exits(0);
    scratch.write("products/long.traf", "import \"../lib/library.traf\"\ntest long { send s, settle 10s, wait 1h }");
    assert_eq!(
        scratch.trafspec("run products --test soak --test long --list --junit r.xml").exits(0).stdout,
        "spec                    test  tags           time
products/core.traf      soak  nightly,slow     3s
products/edge/a b.traf  soak  nightly,slow     3s
products/long.traf      long  -             61min

3 tests, about 61min on a device
"
    );
    assert!(!scratch.read("r.xml").is_empty());
    scratch.trafspec("run products --list --tag smoke --skip-tag smoke").exits(2);
}

#[test]
fn running_nothing_is_never_a_pass() {
    let scratch = repository();
    scratch.write("empty/notes.txt", "");
    scratch.write("imports/one.traf", "import \"../lib/suite.traf\"");
    for (arguments, words) in [
        ("run products --tag smok", "did you mean `smoke`?"),
        ("run products --tag smoke --tag weekly", "no test has the tag `weekly`"),
        ("run products --test quick --test x*", "there is no test `x*`"),
        ("run products --tag smoke --skip-tag smoke", "leave no test"),
        ("run products/core.traf --test quick --tag slow", "leave no test"),
        ("plan products --skip-tag smoke --skip-tag nightly", "leave no test"),
        ("run products empty", "no specs in empty"),
        ("check empty", "no specs in empty"),
        ("fmt --check empty", "no specs in empty"),
        ("run products imports", "no spec in imports has a test"),
        ("run lib/library.traf imports/one.traf", "none of these specs has a test"),
        ("run products missing", "cannot read missing"),
        ("run products --set laod=1%", "did you mean `load`?"),
    ] {
        assert_eq!(scratch.trafspec(arguments).exits(2).complains(words).stdout, "", "{arguments}");
    }
}

#[test]
fn one_set_of_reports_tells_the_specs_apart_and_one_failure_fails_the_run() {
    let scratch = repository();
    let policed =
        "include \"../lib/suite.traf\"\ndut policer { max_frame = 128B, queues = [queue(rest, limit = 1kbps)] }";
    scratch.write("products/broken.traf", policed);
    scratch
        .trafspec("run ./products --tag smoke --json r.json --junit r.xml --html r.html --capture kept --set more=2")
        .exits(1)
        .prints("test products/broken.traf: quick (simulated): FAIL\n  tags     smoke\n")
        .prints("FAIL: 2 passed, 1 failed");
    assert_valid("results", &[scratch.read("r.json")]);
    let results = scratch.json("r.json");
    assert_eq!((&results["verdict"], &results["params"]), (&json!("fail"), &json!({})));
    assert_eq!(results["tests"][2]["params"], json!({ "more": "2", "load": "10%" }));
    let junit = String::from_utf8(scratch.read("r.xml")).unwrap();
    let html = String::from_utf8(scratch.read("r.html")).unwrap().replace("&#x2f;", "/");
    for spec in ["broken", "core", "edge/a b"] {
        assert!(junit.contains(&format!("classname=\"products/{spec}.traf: quick (simulated)\"")), "{junit}");
        assert!(html.contains(&format!("products/{spec}.traf: quick")));
        assert!(!scratch.read(&format!("kept/products/{spec}/quick/arrived.pcapng")).is_empty());
    }
    assert_eq!(junit.matches("<property name=\"tag\" value=\"smoke\"").count(), 3);
    assert_eq!(html.matches("<h3>lib/suite.traf</h3>").count(), 1);
}

#[test]
fn nothing_is_sent_unless_every_spec_compiles_and_a_librarys_mistake_is_shown_once() {
    let scratch = repository();
    scratch.write("products/z.traf", "test t { send nothing }");
    assert_eq!(scratch.trafspec("run products --tag smoke").exits(2).complains("z.traf").stdout, "");
    scratch.trafspec("check products").exits(2).prints("products/core.traf: ok\n");
    scratch.write("lib/library.traf", LIBRARY.replace("udp()", "upd()"));
    let checked = scratch.trafspec("check .").exits(2).complains("products/core.traf: has errors");
    assert_eq!(checked.stderr.matches("did you mean `udp`?").count(), 1, "{}", checked.stderr);
}

#[test]
fn a_lab_that_does_not_fit_the_last_spec_is_refused_before_the_first_runs() {
    let scratch = repository();
    scratch.write("products/z.traf", "include \"../lib/suite.traf\"\nport c { speed = 1Gbps }\n");
    let port = |name: &str| format!("[ports.{name}]\ndriver = 'linux'\ninterface = 'no-such-{name}'\n");
    scratch.write("lab.toml", port("a") + &port("b"));
    let refused = scratch.trafspec("run products --lab lab.toml").exits(2).complains("products/z.traf cannot run");
    assert!(!refused.stderr.contains("no-such-a"), "{}", refused.stderr);
}

#[test]
fn a_folder_is_walked_through_links_but_not_into_hidden_places() {
    let scratch = repository();
    scratch.write("products/.git/old.traf", "not a spec");
    scratch.write("products/._core.traf", "not a spec");
    scratch.write("elsewhere/linked.TRAF", "include \"../lib/suite.traf\"");
    symlink("nowhere", scratch.path("products/.#core.traf")).unwrap();
    symlink("../elsewhere", scratch.path("products/more")).unwrap();
    symlink(".", scratch.path("products/self")).unwrap();
    assert_eq!(chosen(&scratch, "products/core.traf --tag smoke"), "c.quick a.quick l.quick");
    symlink("nowhere", scratch.path("products/gone.traf")).unwrap();
    scratch.trafspec("run products").exits(2).complains("cannot read products/gone.traf");
}

#[test]
fn check_fmt_and_plan_take_folders() {
    let scratch = repository();
    let checked = scratch.trafspec("check .").exits(0).stdout;
    assert_eq!(
        checked,
        "lib/library.traf: ok\nlib/suite.traf: ok\nproducts/core.traf: ok\nproducts/edge/a b.traf: ok\n"
    );
    scratch.trafspec("fmt --check .").exits(1).prints("--- lib/suite.traf");
    scratch.trafspec("fmt lib products").exits(0);
    scratch.trafspec("fmt --check .").exits(0);
    scratch.trafspec("plan . --tag smoke").exits(0).prints("spec products/core.traf\n");
    let plan = scratch.trafspec("plan products --test quick --json").exits(0).json();
    assert_eq!(plan["tests"][0]["params"]["load"], "50%");
    assert_eq!(plan["tests"][1]["spec"], "products/edge/a b.traf");
    scratch.trafspec("run lib").exits(0).complains("note: lib/library.traf has no test to run");
}

#[test]
fn ir_files_from_one_spec_keep_their_own_results() {
    let scratch = Scratch::default();
    scratch.write("t.traf", format!("{LIBRARY}param least = 1\ntest t {{ send s, expect s.received >= least }}"));
    scratch.trafspec("compile t.traf -o good.json").exits(0);
    scratch.trafspec("compile t.traf --set least=21 -o bad.json").exits(0);
    for files in ["good.json bad.json", "bad.json good.json"] {
        scratch.trafspec(&format!("run {files}")).exits(1).prints("1 passed").prints("t.traf in bad.json");
    }
}
