//! What people write in their first hour, often as Scapy or another tester would take it.

use miette::Diagnostic;

use crate::{BASE, assert_one_error, compile_with, program, render};

const FIRST_SPEC: &str = "port a { speed = 1Gbps }
port b { speed = 1Gbps }

stream voice {
  from = a
  to = b
  packet = eth() / ipv4(src = 198.18.0.1, dst = 198.19.0.1) / udp(dst = 5004)
  size = 128B
  rate = 10Mbps
}

test clean {
  send voice for 2s
  expect voice.lost == 0
}
";

/// Some text of the first spec, the mistake in its place, what the help must say, and the text after heeding it.
const MISTAKES: &[[&str; 4]] = &[
    ["port a { speed = 1Gbps }", "port a", "{ speed = 1Gbps }", "port a { speed = 1Gbps }"],
    ["1Gbps", "1G", "`1Gbps`", "1Gbps"],
    ["1Gbps", "1Gbps, interface = \"eth0\"", "lab file", "1Gbps"],
    ["from = a", "from: a", "`=`", "from = a"],
    ["from = a", "from = \"a\"", "without quotes", "from = a"],
    ["from = a", "src = a", "`from`", "from = a"],
    ["to = b", "to = a, b", "`to = [a, b]`", "to = [a, b]"],
    ["eth() / ", "", "`eth() /`", "eth() / "],
    ["eth()", "Ether()", "`eth`", "eth()"],
    ["eth()", "eth(vlan = 10)", "`eth() / vlan(id = 10)`", "eth() / vlan(id = 10)"],
    ["/ udp", "+ udp", "/ udp()", "/ udp"],
    ["198.19.0.1", "\"198.19.0.1\"", "without quotes", "198.19.0.1"],
    ["198.18.0.1", "198.18.0.1-198.18.0.9", "inc(first, count", "inc(198.18.0.1, count = 9)"],
    ["dst = 5004", "dport = 5004", "`dst`", "dst = 5004"],
    ["5004", "[80, 443]", "cycle(list)", "cycle([80, 443])"],
    ["udp(dst = 5004)", "tcp(flags = \"S\")", "`flags = [syn]`", "tcp(flags = [syn])"],
    ["128B", "60B", "`size = 64B`", "64B"],
    ["size = 128B", "size 128B", "`=` after `size`", "size = 128B"],
    ["size = 128B", "payload = \"hi\"", "\"68 69\"", "payload = \"68 69\""],
    ["10Mbps", "10M", "`10Mbps`", "10Mbps"],
    ["10Mbps", "1,5Mbps", "`1.5Mbps`", "1.5Mbps"],
    ["10Mbps", "10Gbps", "`fill(100%)`", "fill(100%)"],
    ["10Mbps", "10Mbps, duration = 2s", "belongs to the test", "10Mbps"],
    ["10Mbps\n}", "10Mbps", "add a `}`", "10Mbps\n}"],
    ["test clean", "test \"no loss\"", "no quotes", "test no_loss"],
    ["test clean", "for size in [64B, 128B]", "family", "test clean for size in [64B, 128B]"],
    [" for 2s", "", "for 10s", " for 10s"],
    ["2s", "2sec", "`s`", "2s"],
    ["voice for", "voice from a to b for", "belong in the stream", "voice for"],
    ["expect", "assert", "`expect`", "expect"],
    ["== 0", "= 0", "`==`", "== 0"],
    ["== 0", "== 0 // none", "`#`", "== 0 # none"],
    ["lost == 0", "throughput > 9Mbps", "`rx.bps`", "rx.bps > 9Mbps"],
];

#[test]
fn each_beginners_mistake_is_shown_with_its_place_and_how_to_mend_it() {
    let mut report = String::new();
    for [text, mistake, advice, mended] in MISTAKES {
        let diagnostics = |new| compile_with(&FIRST_SPEC.replacen(text, new, 1), &[], &[]).diagnostics;
        let found = diagnostics(mistake);
        let shown = render(&found);
        assert!(found.len() == 1 && found[0].is_error(), "{mistake}\n{shown}");
        assert!(found[0].help().is_some_and(|help| help.to_string().contains(advice)), "no {advice} in\n{shown}");
        assert!(shown.contains("[spec.traf:"), "{shown}");
        assert_eq!(render(&diagnostics(mended)), "", "{mended}");
        report += &(shown + "\n");
    }
    insta::assert_snapshot!(report);
}

#[test]
fn a_comma_in_a_number_is_named_wherever_it_stands() {
    for spec in [
        "port c { speed = 2,5Gbps }",
        "port c { speed = 2,5 Gbps }",
        "param load = 0,5%",
        "let x = [1,5Mbps, 2Mbps]",
        "let x = [0,5, 1,5]",
        "let x = [1,000, 2]",
        "let x = min(2Mbps, 2 * 1,5Mbps)",
        "let x = fill(99,5%)",
        "let x = inc(198.18.0.1, 1,000)",
        "let x = inc(198.18.0.1, count = 1,000)",
        "test t { send s for 1,5s }",
        "test t { send s for 1s, expect s.loss < 0,1% }",
        "test t for load in [0,5%] { send s for 1s }",
    ] {
        assert_one_error(compile_with(&format!("{BASE}{spec}"), &[], &[]), "decimal comma");
    }
    assert_one_error(compile_with("param load = 1%", &[("load", "0,5%")], &[]), "decimal comma");
}

#[test]
fn a_comma_without_a_space_still_separates_plain_items() {
    for list in ["1,2", "1,0", "64B,128B", "1, 5%", "1.5,2%", "1,2.5%", "1,0x10", "10.0.0.1,5s", "1,0200.0000.0001"] {
        program(&format!("expect len([{list}]) == 2"));
    }
}
