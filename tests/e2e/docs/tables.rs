//! The references' tables, from the code's own. One test writes each page.

use trafspec_ir::program::Metric;
use trafspec_ir::units::{Quantity, unit_spellings};
use trafspec_wire::{DSCP_NAMES, FieldKind, FieldLayout, Protocol, TCP_FLAGS, bits};

use crate::cli::help_and_starters::{commands, help_entries};
use crate::support::Scratch;
use crate::support::manual::assert_table;

/// Gathers the items that share a key, in order of first appearance.
fn grouped<K: PartialEq, T>(items: impl IntoIterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for (key, item) in items {
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, group)) => group.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}

fn listed(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

fn code(text: &str) -> String {
    format!("`{text}`")
}

/// From clap's way of writing arguments to the manual's.
fn plain(usage: &str) -> String {
    code(&usage.replace(" [OPTIONS]", "").replace(['<', '>'], "").replace("...", "…"))
}

#[test]
fn the_tables_of_commands_and_flags_are_those_of_the_help() {
    let rows = commands().into_iter().map(|(command, about)| {
        let help = Scratch::default().trafspec(&format!("{command} -h")).stdout;
        let usage = help.lines().find_map(|line| line.strip_prefix("Usage: trafspec ")).unwrap();
        [plain(usage), about]
    });
    assert_table("docs/commands.md", ["Command", "Purpose"], rows);

    let flags = commands()
        .into_iter()
        .flat_map(|(command, _)| help_entries(&command, "Options").into_iter().map(move |flag| (flag, code(&command))));
    let mut flags = grouped(flags);
    flags.sort_by_key(|(_, commands)| std::cmp::Reverse(commands.len()));
    let rows = flags.into_iter().map(|((flag, about), commands)| [listed(commands), plain(&flag), about]);
    assert_table("docs/commands.md", ["Of", "Flag", "Effect"], rows);
}

#[test]
fn the_tables_of_the_language_are_those_of_the_compiler() {
    const PAGE: &str = "docs/language.md";
    let kind = |unit: &str| Quantity::of_unit(unit).unwrap().unit.describe();
    let units = grouped(unit_spellings().into_iter().map(|unit| (kind(&unit), code(&unit))));
    assert_table(PAGE, ["Makes", "Units"], units.into_iter().map(|(kind, units)| [kind.to_owned(), listed(units)]));

    let values = |names: &[(&str, u8)]| listed(names.iter().map(|(name, value)| format!("`{name}` {value}")));
    let names = [["DSCP".to_owned(), values(&DSCP_NAMES)], ["TCP flag".to_owned(), values(&TCP_FLAGS)]];
    assert_table(PAGE, ["Kind", "Names and values"], names);

    assert_table(PAGE, ["Header", "Bytes", "Fields and their bits", "Computed", "Defaults"], Protocol::ALL.map(header));

    let results = Metric::ALL
        .iter()
        .chain(Metric::ON_REQUEST)
        .map(|&(name, metric)| ((metric.unit().describe(), meaning(metric)), code(name)));
    let rows =
        grouped(results).into_iter().map(|((unit, meaning), names)| [listed(names), unit.into(), meaning.into()]);
    assert_table(PAGE, ["Result", "Is", "Meaning"], rows);
}

fn header(protocol: Protocol) -> [String; 5] {
    // The quanta of `pfc` and the segments of `srh` are each one list in a spec.
    let widths =
        grouped(protocol.all_fields().map(|field| (field.name.trim_end_matches(char::is_numeric), field.width)));
    let fields = widths.iter().map(|(name, widths)| match widths[..] {
        [width] => format!("`{name}` {width}"),
        _ => format!("`{name}` {}×{}", widths.len(), widths[0]),
    });
    let is_computed = |field: &&FieldLayout| {
        field.kind == FieldKind::Checksum
            || protocol.selector() == Some(field.name)
            || (field.name == "length" && protocol.length_excludes().is_some())
            || (protocol, field.name) == (Protocol::Pfc, "enable")
    };
    let computed = protocol.fields().iter().filter(is_computed).map(|field| code(field.name));
    let defaults = protocol.fields().iter().filter_map(|field| {
        let value = match usize::try_from(field.offset) {
            Ok(offset) if offset < 8 * protocol.blank().len() => bits::read(protocol.blank(), offset, field.width),
            Ok(_) => 0,
            // The field is the type of the header before.
            Err(_) => Protocol::Eth.selector_for(Some(protocol)).into(),
        };
        (value != 0).then(|| format!("`{} = {}`", field.name, field.kind.show(value)))
    });
    [code(protocol.name()), protocol.blank().len().to_string(), listed(fields), listed(computed), listed(defaults)]
}

fn meaning(metric: Metric) -> &'static str {
    match metric {
        Metric::Sent | Metric::Received | Metric::Lost => {
            "Frames. A frame is received once, on a right port and intact"
        }
        Metric::Loss => "`lost / sent`. `lost < 1%` and `loss < 1` are errors",
        Metric::Duplicates | Metric::Reordered => "Extra copies; frames that came after a later one",
        Metric::Misdirected | Metric::Corrupted | Metric::Altered => {
            "On a wrong port; with a bad payload or checksum; unlike `arrives`"
        }
        Metric::Fragmented => "Frames that arrived in [IP fragments](results.md#fragments)",
        Metric::Pps(_) => "Frames over the time of sending",
        Metric::Bps(_) => "The same in bits, with preamble and gap",
        Metric::L2Bps(_) => "The same without them",
        Metric::Latency(_) => "From first bit out to last bit in",
        Metric::Jitter(_) => "The change in latency from one frame to the next",
        Metric::Outage => "The time that the lost frames stand for",
        Metric::LongestOutage => {
            "The longest time from a lost frame to [the next that was received](parts.md#longest_outage)"
        }
        Metric::FirstArrival | Metric::LastArrival => "On the trial's clock",
        Metric::Ports => "The ports on which frames were received",
        Metric::Distinct => "`distinct(field, …)`: the different values that arrived",
        Metric::Started | Metric::Completed | Metric::Cps | Metric::Transactions | Metric::Tps => {
            "Of [flows](flows.md#results)"
        }
        Metric::Figure(_) => "Of [procedures](procedures.md)",
    }
}
