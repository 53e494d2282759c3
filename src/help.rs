//! What `--help` and the manual page say beyond each flag's own line. A test runs every example.

use clap::Command;

pub const FIRST_STEPS: &[&str] = &["trafspec new > spec.traf", "trafspec run spec.traf"];

pub const EXIT_CODES: &[&str] = &[
    "0  Done, and no criterion failed",
    "1  A criterion failed in a valid trial, or `diff` or `fmt --check` found a change",
    "2  The spec, a file or the command line is wrong",
    "3  Invalid: the tester or the lab failed, so there is no verdict on the device",
];

#[rustfmt::skip]
const EXAMPLES: &[(&str, &[&str])] = &[
    ("new", &[
        "trafspec new > spec.traf",
        "trafspec new --list",
        "trafspec new rfc2544 > rfc2544.traf",
        "trafspec new labs/linux.toml > lab.toml",
        "trafspec new --repository tests",
    ]),
    ("check", &["trafspec check spec.traf", "trafspec check . --lab lab.toml"]),
    ("fmt", &["trafspec fmt spec.traf", "trafspec fmt --check ."]),
    ("lsp", &["trafspec lsp"]),
    ("plan", &["trafspec plan spec.traf", "trafspec plan spec.traf --frames 1 > spec.plan", "trafspec plan spec.traf --set bulk_load=80% --json"]),
    ("diff", &["trafspec diff spec.traf spec.traf", "trafspec diff . . --tag smoke --json"]),
    ("calc", &["trafspec calc 'line_rate(10Gbps, 64B)'", "trafspec calc 'wire_time(1Gbps, 1518B)'"]),
    ("compile", &["trafspec compile spec.traf -o spec.json"]),
    ("export", &[
        "trafspec export spec.traf --to pcap -o out",
        "trafspec export spec.traf --to pcap -o - --port a --limit 5 | tshark -r -",
        "trafspec export spec.traf --to otg -o out --approximate",
    ]),
    ("run", &[
        "trafspec run spec.traf",
        "trafspec run spec.traf --json results.json",
        "trafspec run spec.traf --resume results.json",
        "trafspec run spec.traf --set bulk_load=80% --html report.html",
        "trafspec run spec.traf --lab lab.toml --junit results.xml --capture kept",
        "trafspec run tests/products --tag smoke --test 'protects_*'",
        "trafspec run tests/products --list",
    ]),
    ("verify", &[
        "trafspec verify spec.traf --rx c=received.pcapng",
        "trafspec verify spec.traf --tx a=a.pcap --tx b=b.pcap --rx c=received.pcapng --json -",
    ]),
    ("report", &[
        "trafspec report results.json --html report.html --about device=edge-1",
    ]),
    ("import", &["trafspec import a.pcap > imported.traf"]),
    ("inspect", &["trafspec inspect received.pcapng", "trafspec inspect a.pcap b.pcap --json"]),
    ("ports", &["trafspec ports"]),
    ("selftest", &["trafspec selftest --lab lab.toml", "trafspec selftest --lab lab.toml --port a --port b --time 10s --sizes 64B,1518B --json"]),
    ("schema", &["trafspec schema results > results.schema.json"]),
    ("completions", &[
        "trafspec completions bash > ~/.local/share/bash-completion/completions/trafspec",
        "trafspec completions fish > ~/.config/fish/completions/trafspec.fish",
    ]),
    ("man", &["trafspec man | man -l -", "trafspec man > ~/.local/share/man/man1/trafspec.1"]),
];

pub fn examples(command: &str) -> &'static [&'static str] {
    EXAMPLES.iter().find(|(name, _)| *name == command).map_or(&[], |(_, examples)| examples)
}

pub fn with_examples(command: Command) -> Command {
    let examples = section("Examples", examples(command.get_name()));
    command.after_help(examples)
}

/// What follows the list of commands.
pub fn overview() -> String {
    format!("{}\n\n{}", section("Examples", FIRST_STEPS), section("Exit codes", EXIT_CODES))
}

fn section(heading: &str, lines: &[&str]) -> String {
    format!("{heading}:\n  {}", lines.join("\n  "))
}
