//! `fmt`, and the grammar that editors highlight with.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use crate::support::{BINARY, Scratch, finish, project};

const UNTIDY: &str = "param x=1 # why\nport a {speed=1Gbps}";
const TIDY: &str = "param x = 1    # why\nport a { speed = 1Gbps }\n";

#[test]
fn a_file_is_rewritten_through_its_link_and_only_when_it_must_be() {
    let scratch = Scratch::with_spec(UNTIDY);
    let spec = scratch.path("spec.traf");
    fs::set_permissions(&spec, Permissions::from_mode(0o640)).unwrap();
    symlink("spec.traf", scratch.path("link.traf")).unwrap();
    assert_eq!(scratch.trafspec("fmt link.traf").exits(0).stdout, "");
    let written = fs::metadata(&spec).unwrap();
    assert_eq!((scratch.read("spec.traf"), written.mode() & 0o777), (TIDY.into(), 0o640));
    assert!(scratch.path("link.traf").is_symlink());
    assert_eq!(scratch.list("."), ["link.traf", "spec.traf"]);

    scratch.trafspec("fmt spec.traf").exits(0);
    let again = fs::metadata(&spec).unwrap();
    assert_eq!((again.ino(), again.modified().unwrap()), (written.ino(), written.modified().unwrap()));
}

#[test]
fn check_shows_the_changes_and_makes_none() {
    let scratch = Scratch::with_spec(UNTIDY);
    scratch.write("tidy.traf", TIDY);
    scratch.write("windows.traf", format!("\u{feff}{}", TIDY.replace('\n', "\r\n")));
    assert_eq!(scratch.trafspec("fmt --check tidy.traf").exits(0).stdout, "");
    let checked = scratch.trafspec("fmt --check spec.traf tidy.traf").exits(1);
    checked.prints("--- spec.traf\n").prints("\n-param x=1 # why\n").prints("\n+param x = 1    # why\n");
    assert_eq!(scratch.read("spec.traf"), UNTIDY.as_bytes());
    scratch.trafspec("fmt --check windows.traf").exits(1).prints("byte order mark").prints("line endings");
}

#[test]
fn a_bad_file_is_left_alone_and_stops_no_other() {
    let scratch = Scratch::with_spec(UNTIDY);
    scratch.write("bad.traf", "param x=1\nport a {speed:1}");
    scratch.trafspec("fmt --check bad.traf spec.traf").exits(2).prints("+param x = 1");
    let ran = scratch.trafspec("fmt bad.traf absent.traf spec.traf").exits(2).complains("cannot read absent.traf");
    assert!(ran.stderr.starts_with(&scratch.trafspec("check bad.traf").stderr), "{}", ran.stderr);
    assert_eq!(scratch.read("bad.traf"), b"param x=1\nport a {speed:1}");
    assert_eq!(scratch.read("spec.traf"), TIDY.as_bytes());
}

#[test]
fn standard_input_goes_to_standard_output() {
    for text in [UNTIDY, TIDY] {
        let scratch = Scratch::with_spec(text);
        let input = File::open(scratch.path("spec.traf")).unwrap();
        assert_eq!(finish(scratch.command(BINARY).args(["fmt", "-"]).stdin(input)).exits(0).stdout, TIDY);
    }
}

#[test]
fn imported_specs_are_formatted() {
    let scratch = Scratch::default();
    scratch.write("call.pcap", crate::captures::replay::conversations());
    let config = r#"{ "ports": [{ "name": "a" }, { "name": "other" }], "flows": [{ "name": "f",
        "tx_rx": { "port": { "tx_name": "a", "rx_names": ["other"] } },
        "packet": [{ "choice": "ethernet" }, { "choice": "ipv4" }] }] }"#;
    scratch.write("config.json", config);
    for source in ["call.pcap", "config.json"] {
        scratch.write("spec.traf", scratch.trafspec(&format!("import {source}")).exits(0).stdout);
        scratch.trafspec("fmt --check spec.traf").exits(0);
    }
}

#[test]
fn editors_highlight_the_keywords_and_units_of_the_grammar() {
    let words = |text: &str| -> BTreeSet<String> {
        let letters = text.replace("\\b", " ").replace("\\s", " ").replace("\\w", " ").replace("(?i:", " ");
        letters.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
    };
    let pest = fs::read_to_string(project("grammar/src/spec.pest")).unwrap();
    let quoted_in = |wanted: &dyn Fn(&str) -> bool| {
        let (mut quoted, mut inside) = (String::new(), false);
        for line in pest.lines() {
            if line.starts_with(char::is_alphabetic) || line.is_empty() {
                inside = wanted(line.split(' ').next().unwrap());
            }
            line.split('"').skip(1).step_by(2).filter(|_| inside).for_each(|text| quoted += &format!(" {text}"));
        }
        words(&quoted)
    };
    let grammar = fs::read(project("editors/vscode/syntaxes/trafspec.tmLanguage.json")).unwrap();
    let grammar: serde_json::Value = serde_json::from_slice(&grammar).unwrap();
    let pattern = |name: &str| grammar["repository"][name]["match"].as_str().unwrap().replace("\\p{L}", "");

    let keywords = ["declaration", "definition", "statement", "keyword", "constant"].map(pattern).join(" ");
    let has_keywords = |rule: &str| rule.starts_with("kw_") || ["block_kind", "reserved"].contains(&rule);
    assert_eq!(words(&keywords), quoted_in(&has_keywords));

    let units = pattern("number").split_once('%').unwrap().1.replace("kmgt", "k m g t");
    assert_eq!(words(&units), quoted_in(&|rule| ["known_unit", "per_second", "unit_prefix"].contains(&rule)));
}
