//! `include`, `tag` and the lab's `[params]`.

use serde_json::{Value, json};

use crate::support::{Scratch, project_files};

const BASE: &str = "
param speed = 1Gbps
param load = 10%
let frames = 10
port a { speed = speed }
port b { speed = speed }
stream s { from = a, to = b, packet = eth() / ipv4() / udp(), size = 128B, rate = load, count = frames }
test base { tag smoke, nightly, send s, tag smoke, expect s.lost == 0 }
";

fn with_base(spec: &str) -> Scratch {
    let scratch = Scratch::with_spec(spec);
    scratch.write("base.traf", BASE);
    scratch.write("left.traf", "include \"base.traf\" { speed = 10Gbps, load = 20% }\ntest left { send s }");
    scratch.write("right.traf", "import \"base.traf\"\nparam own = 1\ntest right { send s }");
    scratch
}

fn names(results: &Value) -> Vec<&str> {
    results["tests"].as_array().unwrap().iter().map(|test| test["name"].as_str().unwrap()).collect()
}

#[test]
fn an_include_brings_each_test_once_and_an_import_brings_none() {
    for (spec, tests) in [
        ("include \"base.traf\"", &["base"][..]),
        ("include \"left.traf\"\ntest own { send s }", &["base", "left", "own"]),
        ("import \"left.traf\"\ntest own { send s }", &["own"]),
        ("include \"right.traf\"", &["right"]),
        ("import \"base.traf\"\ninclude \"base.traf\"", &["base"]),
        ("import \"left.traf\"\ninclude \"left.traf\"", &["base", "left"]),
        ("include \"right.traf\"\ninclude \"left.traf\"\ninclude \"./base.traf\"", &["base", "right", "left"]),
    ] {
        assert_eq!(names(&with_base(spec).trafspec("run spec.traf --json -").exits(0).json()), tests, "{spec}");
    }
}

#[test]
fn set_wins_over_the_lab_and_that_over_the_outermost_include() {
    let scratch = with_base("let fast = 25Gbps\ninclude \"left.traf\" {\n  speed = fast\n}");
    scratch.write("lab.toml", "[params]\nspeed = '40Gbps'\nof_another_spec = 7");
    for (flags, speed) in
        [("", "25Gbps"), ("--lab lab.toml", "40Gbps"), ("--set speed=50Gbps --lab lab.toml", "50Gbps")]
    {
        for specs in ["spec.traf", "spec.traf base.traf"] {
            let ran = scratch.trafspec(&format!("run {specs} --json - {flags}")).exits(0);
            assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
            assert_eq!(ran.json()["tests"][0]["params"], json!({ "speed": speed, "load": "20%" }));
        }
    }
}

#[test]
fn a_broken_device_fails_an_included_test_at_the_line_of_its_file() {
    let scratch =
        with_base("include \"base.traf\"\ndut policer { max_frame = 128B, queues = [queue(rest, limit = 1kbps)] }");
    scratch.trafspec("run spec.traf").exits(1).prints("base.traf:8: test base");
}

#[test]
fn nothing_is_quietly_shadowed_or_ignored() {
    for (spec, words) in [
        ("include \"base.traf\"\ntest base { send s }", "two tests named `base`"),
        ("include \"base.traf\" { sped = 1Gbps }", "did you mean `speed`?"),
        ("include \"base.traf\" { frames = 1 }", "only a value declared with `param`"),
        ("param own = 1\ninclude \"base.traf\" { own = 2 }", "declared outside that file"),
        ("include \"base.traf\" { speed = 5s }", "`speed` takes"),
        ("include \"base.traf\" { speed = 2 * speed }", "in terms of itself"),
        ("include \"base.traf\" { load = 1%, load = 2% }", "`load` is given twice"),
        ("include \"base.traf\" { load = 1% }\ninclude \"base.traf\" { speed = 2Gbps }", "included twice"),
        ("include \"left.traf\"\ninclude \"right.traf\" { load = 30% }", "give `load` different values"),
        ("include \"spec.traf\"", "form a cycle"),
        ("include \"none.traf\" { load = 1% }", "cannot read none.traf"),
        ("include base", "write `include \"file.traf\"`"),
        ("include \"base.traf\" {\n  load = 1%\ntest t { send s }", "is never closed"),
        ("import \"base.traf\"\ntest t { trial one { tag smoke, send s } }", "`tag` is for a whole test"),
        ("import \"base.traf\"\ntest t { tag smoke nightly }", "as in `tag smoke, long_soak`"),
        ("tag smoke", "belongs inside a test"),
    ] {
        with_base(spec).trafspec("check spec.traf").exits(2).complains(words);
    }
    with_base("include \"left.traf\"\ninclude \"right.traf\" { load = 20% }").trafspec("check spec.traf").exits(0);
}

#[test]
fn the_new_words_are_still_names() {
    let spec = "import \"base.traf\"\nlet include = 5\nstream tag like s { count = include }\n\
                test t { tag tag, include, send s, tag for 1ms, expect tag.sent == include }";
    let results = with_base(spec).trafspec("run spec.traf --json -").exits(0).json();
    assert_eq!(results["tests"][0]["tags"], json!(["include", "tag"]));
}

#[test]
fn fmt_lays_out_includes_and_tags() {
    let scratch = Scratch::with_spec(
        "include   \"a.traf\"{x=1,y=2}\ninclude \"b.traf\" # b\ninclude \"c.traf\" {\nx=1 # one\nlong=2}\ntest t{\ntag a ,b,send s}",
    );
    scratch.trafspec("fmt spec.traf").exits(0);
    assert_eq!(
        String::from_utf8(scratch.read("spec.traf")).unwrap(),
        "include \"a.traf\" { x = 1, y = 2 }\ninclude \"b.traf\"    # b\ninclude \"c.traf\" {\n  x    = 1    # one\n  long = 2\n}\n\
         test t {\n  tag a, b\n  send s\n}\n"
    );
}

#[test]
fn a_labs_params_are_never_quietly_without_effect() {
    let scratch = with_base("include \"base.traf\"");
    scratch.write("typo.toml", "[params]\nsped = '25Gbps'");
    scratch.trafspec("check spec.traf --lab typo.toml").exits(0).complains("did you mean `speed`?");
    scratch.write("wrong.toml", "[params]\nspeed = 25");
    scratch.trafspec("check spec.traf --lab wrong.toml").exits(2).complains("wrong.toml: [params] speed");

    scratch.write("lab.toml", "[params]\nspeed = '25000Mbps'");
    scratch.trafspec("compile spec.traf -o plain.json").exits(0);
    scratch.trafspec("run plain.json --lab lab.toml").exits(2).complains("already compiled with 1Gbps");
    scratch.trafspec("compile spec.traf -o for-lab.json --lab lab.toml").exits(0);
    let results = scratch.trafspec("run for-lab.json --lab lab.toml --tag smoke --json -").exits(0).json();
    assert_eq!(results["params"]["speed"], "25Gbps");
    assert_eq!(scratch.json("for-lab.json")["format"], 2);
}

#[test]
fn every_shipped_suite_can_be_used_by_a_spec_of_two_lines() {
    // The places of things differ, because the suite is the second file and not the first.
    let tests_of = |ir: &Value| -> Vec<Value> {
        let tests = ir["tests"].as_array().unwrap().iter();
        tests.map(|test| json!([test["name"], test["tags"], test["steps"].as_array().unwrap().len()])).collect()
    };
    let scratch = Scratch::default();
    for suite in project_files("specs", "traf") {
        let name = suite.file_name().unwrap().to_str().unwrap();
        scratch.write(&format!("suites/{name}"), std::fs::read(&suite).unwrap());
    }
    for name in scratch.list("suites") {
        let alone = scratch.trafspec(&format!("compile suites/{name} -o -")).exits(0).json();
        let first = alone["params"].get(0).map(|it| (it["name"].as_str().unwrap(), it["value"].as_str().unwrap()));
        let block = first.map(|(param, value)| format!(" {{ {param} = {value} }}")).unwrap_or_default();
        scratch.write("product.traf", format!("# Our product.\ninclude \"suites/{name}\"{block}\n"));
        let included = scratch.trafspec("compile product.traf -o -").exits(0);
        assert_eq!(included.stderr, "", "{name}");
        let included = included.json();
        assert!(!tests_of(&alone).is_empty(), "{name}");
        assert_eq!((tests_of(&included), &included["params"]), (tests_of(&alone), &alone["params"]), "{name}");
    }
}
