//! Starter specs, help, completions and the manual page.

use std::fs;
use std::process::Stdio;

use crate::support::{BINARY, Scratch, finish, project, project_files, require};

/// The lines under a heading of `trafspec COMMAND -h`, unwrapped.
pub fn help_section(command: &str, heading: &str) -> Vec<String> {
    let mut help = std::process::Command::new(BINARY);
    let help = finish(help.args(command.split_whitespace()).arg("-h").env("COLUMNS", "1000")).exits(0).stdout;
    let lines = help.lines().skip_while(|line| line.strip_suffix(':') != Some(heading)).skip(1);
    lines.take_while(|line| !line.is_empty()).map(|line| line.trim().to_owned()).collect()
}

/// What each line of a section names, and what it says of it.
pub fn help_entries(command: &str, heading: &str) -> Vec<(String, String)> {
    let entry = |line: &String| {
        let (name, about) = line.split_once("  ").unwrap_or_else(|| panic!("`{command} {line}` has no help"));
        (name.to_owned(), about.trim().to_owned())
    };
    let entries = help_section(command, heading).iter().map(entry).collect::<Vec<_>>();
    entries.into_iter().filter(|(name, _)| name != "help" && name != "-h, --help").collect()
}

pub fn commands() -> Vec<(String, String)> {
    let commands = help_entries("", "Commands");
    assert!(commands.len() > 10);
    commands
}

#[test]
fn new_prints_a_spec_that_passes() {
    let starter = Scratch::default().trafspec("new").exits(0).stdout;
    assert_eq!(starter, fs::read_to_string(project("specs/quickstart.traf")).unwrap());
    Scratch::with_spec(&starter.replace("for 1s", "for 10ms")).trafspec("run spec.traf").exits(0).prints("1 passed");
}

#[test]
fn new_lists_and_prints_every_shipped_file() {
    let scratch = Scratch::default();
    let labs = fs::read_dir(project("specs/labs")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = project_files("specs", "traf").into_iter().chain(labs).collect();
    let list = scratch.trafspec("new --list").exits(0).stdout;
    assert_eq!(list.lines().count(), files.len(), "src/commands/new.rs must list every file under specs/");
    for file in files {
        let path = file.strip_prefix(project("specs")).unwrap().to_str().unwrap();
        let name = path.trim_end_matches(".traf");
        let line = list.lines().find(|line| line.split(' ').next() == Some(name)).expect(name);
        assert!(line.split_whitespace().count() > 4, "{path} must open with a comment that describes it");
        for spelling in [name, &format!("specs/{path}")] {
            assert_eq!(scratch.trafspec(&format!("new {spelling}")).exits(0).bytes, fs::read(&file).unwrap());
        }
    }
}

#[test]
fn new_suggests_the_template_that_was_meant() {
    let scratch = Scratch::default();
    assert_eq!(scratch.trafspec("new firewal").exits(2).complains("did you mean `firewall`?").stdout, "");
    scratch.trafspec("new wireless").exits(2).complains("the templates are: acl, ");
}

#[test]
fn every_command_has_examples_and_they_run() {
    // The starter spec, cut short.
    let spec = Scratch::default().trafspec("new").stdout.replace("for 1s", "for 10ms");
    let scratch = Scratch::with_spec(&spec);
    // With no ports, the lab is the simulator.
    scratch.write("lab.toml", "");
    scratch.trafspec("export spec.traf --to pcap -o sent").exits(0);
    scratch.trafspec("run spec.traf --capture arrived").exits(0);
    scratch.write("a.pcap", scratch.read("sent/voice_under_load/a.pcap"));
    scratch.write("b.pcap", scratch.read("sent/voice_under_load/b.pcap"));
    scratch.write("received.pcapng", scratch.read("arrived/voice_under_load/arrived.pcapng"));

    for command in commands().into_iter().map(|(name, _)| name).chain([String::new()]) {
        let examples = help_section(&command, "Examples");
        assert!(!examples.is_empty(), "`{command}` needs examples in src/help.rs");
        for example in examples {
            assert!(example.starts_with(&format!("trafspec {command}")), "{example}");
            // Output stays here, rather than going to the user's files or other tools.
            let arguments = example["trafspec".len()..].split(['|', '>']).next().unwrap();
            // The language server would wait for an editor, and a selftest needs a cable.
            let only_parse = if command == "lsp" || command == "selftest" { "--help" } else { "" };
            let script = format!("exec \"$0\" {arguments} {only_parse}");
            let ran = finish(scratch.command("sh").args(["-c", &script, BINARY]).stdin(Stdio::null()));
            assert_eq!(ran.code, Some(0), "{example}\n{}{}", ran.stdout, ran.stderr);
        }
    }
}

#[test]
fn bash_completes_commands_flags_and_values() {
    if !require("bash") {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("trafspec.bash", scratch.trafspec("completions bash").exits(0).bytes);
    let script = r#"source ./trafspec.bash; COMP_WORDS=(trafspec $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _trafspec trafspec "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [("ver", "verify"), ("run --ju", "--junit"), ("export --to pc", "pcap pcapng")] {
        assert_eq!(finish(scratch.command("bash").args(["-c", script, "bash", typed])).exits(0).stdout.trim(), offered);
    }
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        scratch.trafspec(&format!("completions {shell}")).exits(0).prints("skip-actions");
    }
}

#[test]
fn the_manual_page_renders_without_a_warning_and_covers_every_command() {
    if !require("groff") {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("trafspec.1", scratch.trafspec("man").exits(0).bytes);
    let plain = ["-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n", "trafspec.1"];
    let page = finish(scratch.command("groff").args(plain)).exits(0).prints("EXIT STATUS");
    assert_eq!(page.stderr, "");
    for (command, about) in commands() {
        let (_, section) = page.stdout.split_once(&format!("\ntrafspec {command}\n")).expect(&command);
        let section = section.split("\ntrafspec ").next().unwrap();
        let flags = help_entries(&command, "Options").into_iter();
        let flags = flags.map(|(flag, _)| flag.split(' ').find(|word| word.starts_with("--")).unwrap().to_owned());
        for words in flags.chain([about]).chain(help_section(&command, "Examples")) {
            assert!(section.contains(&words), "no {words:?} in:\n{section}");
        }
    }
}
