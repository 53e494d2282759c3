//! What reaches beyond one file: references, rename, symbols, paths, and the errors of importers that are not open.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::BASE;
use super::client::{Client, position_after};

/// A request at the `|` in this text, which becomes that of the file.
fn request_at(client: &mut Client, name: &str, marked: &str, method: &str, mut params: Value) -> Value {
    let (before, after) = marked.split_once('|').unwrap();
    client.edit(name, &format!("{before}{after}"));
    params["textDocument"] = json!({ "uri": client.uri(name) });
    params["position"] = position_after(before);
    client.request(&format!("textDocument/{method}"), params)
}

/// The text with a rename's edits for this file.
fn with_edits(client: &Client, response: &Value, name: &str, text: &str) -> String {
    let changes = response["result"]["changes"].as_object().unwrap_or_else(|| panic!("{response} for:\n{text}"));
    let mut lines: Vec<Vec<u16>> = text.split('\n').map(|line| line.encode_utf16().collect()).collect();
    for edit in changes.get(&client.uri(name)).and_then(Value::as_array).into_iter().flatten().rev() {
        let number = |end: &str, key: &str| edit["range"][end][key].as_u64().unwrap() as usize;
        let units = edit["newText"].as_str().unwrap().encode_utf16();
        lines[number("start", "line")].splice(number("start", "character")..number("end", "character"), units);
    }
    lines.iter().map(|line| String::from_utf16(line).unwrap()).collect::<Vec<_>>().join("\n")
}

const TWO_PORTS: &str = "port a { speed = 1Gbps }\nport b { speed = 1Gbps }\n";
const STREAM: &str = "{ from = a, to = b, packet = eth() / ipv4() / udp(), rate = 1% }";

#[test]
fn rename_changes_the_names_that_mean_one_thing_and_no_others() {
    let mut client = Client::started();
    // `^` marks each name that must change, and `@` stands for the attributes of a stream.
    let cases = [
        "let ^|x = 1\nlet f(x) = x # x\nlet y = if true then 1 else ^x\ntest t { let x = \"x\" }",
        "let x = 1\nlet f(^x, y = ^x) = ^x + y\nlet z = f(^|x = x)",
        "let f = 1\nlet ^f(x) = x\nlet y = [\"😀\", ^|f(f)]",
        "stream ^|s @\ntest t {\n stream s like ^s { }\n send s for 1ms\n}\ntest u { send ^s for 1ms }",
        "stream ^s @\ntest t {\n trial s { send ^s for 1ms }\n expect s.^|s.lost == 0\n}",
        "stream s @\ntest t {\n trial ^|s { send s for 1ms }\n expect ^s.s.lost == 0 and s.lost == 0\n}",
        "stream ^|s @\nlet ok(m) = m.^s.pps > 0\ntest t {\n measure m = throughput(^s)\n expect ok(m) and m.^s.pps > 1pps\n}",
        "stream s @\ntest t {\n expect ^m.pps > 0\n measure ^|m = throughput(s)\n measure l = latency(s, at = ^m)\n}",
        "stream ^|udp @\ntest t {\n send ^udp for 1ms\n expect ^udp.each(udp.src).lost == 0\n}",
        "param ^|rate = 1%\nstream s @\nstream t like s { rate = ^rate + s.rate }",
        "header h { ^id = bits(8) }\nheader g like h { ^id = bits(16) }\nstream s @\n\
         stream t like s { packet = s.packet / g(^|id = 1) / h(^id = 2), track = [h.^id, ipv4.id] }",
        "header ^|h { id = bits(8) }\nheader g like ^h { }\nlet h = ^h(id = 1)",
        "stream s @\ntest t for ^mode in [\"on\", \"off\"] {\n do ^|mode\n send s for 1ms\n}",
        "stream ^|flush @\ntest t {\n do flush\n send ^flush for 1ms\n}",
        "stream s @\ntest t {\n search ^n in [1, 2] {\n stream u like s { count = ^|n }\n send u at ^n * 1%\n expect u.lost == 0\n }\n expect ^n > 0\n}",
        "let i = 1\nlet l = [^i * 2 for ^|i in 1..i + 2 if ^i > 1]",
    ];
    for marked in cases {
        let marked = format!("{TWO_PORTS}{}", marked.replace('@', STREAM));
        let cursor = marked.replace('^', "");
        let response = request_at(&mut client, "spec.traf", &cursor, "rename", json!({ "newName": "fresh" }));
        let pieces = marked.replace('|', "");
        let pieces = pieces.split('^').enumerate().map(|(at, piece)| match at {
            0 => piece.to_owned(),
            _ => format!("fresh{}", piece.trim_start_matches(char::is_alphanumeric)),
        });
        assert_eq!(with_edits(&client, &response, "spec.traf", &cursor.replace('|', "")), pieces.collect::<String>());
    }
}

#[test]
fn rename_refuses_whatever_would_change_a_meaning() {
    let mut client = Client::started();
    let cases = [
        ("let |x = 1\nlet y = 2", "y", "declared twice"),
        ("let x = 1\nlet f(y) = |x + y", "y", "would then mean something else"),
        ("let |x = 1\nlet unused(n) = ef", "ef", "would then mean something else"),
        ("let |f(n) = n\nlet y = min(1, 2)", "min", "spec.traf"),
        ("let |x = \"reset\"\ntest t { do flush }", "flush", "would then mean something else"),
        ("stream |s @", "lost", "name of a result"),
        ("stream base @\nstream |s like base { payload = random }", "t", "drawn from its name"),
        ("stream base @\nstream s for p in [|a] like base { size = random(64, 99) }", "c", "drawn from its name"),
        (
            "header h { |id = bits(8) }\nstream s @\nstream t like s { packet = s.packet / h(id = random(1, 9)) }",
            "n",
            "send or judge",
        ),
        ("let |x = 1", "for", "cannot be a name"),
        ("let |x = 1", "a b", "cannot be a name"),
        ("let x = |ef", "y", "is built in"),
        ("let x = |nothing", "y", "is not declared"),
        ("test t { do |flush }", "y", "lab file"),
        ("test t { watch |cpu every 1s }", "y", "lab file"),
        ("let |x = 1\nlet y = (x +", "z", "may hide a use"),
    ];
    for (marked, name, cause) in cases {
        let marked = format!("{TWO_PORTS}{}", marked.replace('@', STREAM));
        let response = request_at(&mut client, "spec.traf", &marked, "rename", json!({ "newName": name }));
        assert!(response["error"]["message"].as_str().is_some_and(|text| text.contains(cause)), "{marked}: {response}");
    }
}

/// Writes the files, and starts a server with their folder as its workspace.
fn workspace(files: &[(&str, &str)]) -> Client {
    let mut client = Client::spawned();
    files.iter().for_each(|(name, text)| drop(client.scratch.write(name, text)));
    let params = json!({ "capabilities": {}, "rootUri": client.uri("") });
    assert!(client.request("initialize", params)["result"]["capabilities"]["renameProvider"].is_object());
    client
}

const FILES: [(&str, &str); 5] = [
    ("lib/common.traf", "\u{feff}# The load.\r\nparam load = 1%\r\nport a { speed = 1Gbps }\r\nport b like a { }\r\n"),
    (
        "suites/é s.traf",
        "import \"../lib/common.traf\"\nstream s { from = a, to = b, packet = eth(), rate = load }\n\
         test t { send s for 1ms, expect s.tx.bps <= load * a.speed }\n",
    ),
    ("edge.traf", "include \"suites/é s.traf\" { load = 2% }\n"),
    ("core.traf", "include \"suites/é s.traf\"\nlet twice = 2 * load\n"),
    ("apart.traf", "let load = 1\n"),
];

#[test]
fn references_and_rename_go_through_import_and_include_into_files_that_are_not_open() {
    let mut client = workspace(&FILES);
    let edge = FILES[2].1.replace("load", "lo|ad");
    let context = json!({ "context": { "includeDeclaration": false } });
    let mut counts = BTreeMap::new();
    for location in request_at(&mut client, "edge.traf", &edge, "references", context)["result"].as_array().unwrap() {
        *counts.entry(location["uri"].as_str().unwrap().to_owned()).or_insert(0) += 1;
    }
    let expected = [("suites/é s.traf", 2), ("edge.traf", 1), ("core.traf", 1)];
    assert_eq!(counts, expected.map(|(name, count)| (client.uri(name), count)).into());

    let response = request_at(&mut client, "edge.traf", &edge, "rename", json!({ "newName": "offered" }));
    for (name, text) in FILES {
        let text = text.trim_start_matches('\u{feff}');
        let renamed = text.replace("load ", "offered ").replace("load\n", "offered\n");
        assert_eq!(with_edits(&client, &response, name, text), if name == "apart.traf" { text } else { &renamed });
    }

    // Only a product that is not open has this name.
    let clash = request_at(&mut client, "edge.traf", &edge, "rename", json!({ "newName": "twice" }));
    assert!(clash["error"]["message"].as_str().unwrap().contains("core.traf"), "{clash}");
}

#[test]
fn a_name_that_a_library_takes_from_its_importers_is_renamed_in_them_all() {
    let product = "import \"lib.traf\"\nlet speed = 1Gbps\n";
    let files = [("lib.traf", "port a { speed = speed }\n"), ("one.traf", product), ("two.traf", product)];
    let mut client = workspace(&files);
    let marked = product.replace("speed", "|speed");
    let response = request_at(&mut client, "one.traf", &marked, "rename", json!({ "newName": "link_speed" }));
    assert_eq!(with_edits(&client, &response, "lib.traf", files[0].1), "port a { speed = link_speed }\n");
    assert_eq!(with_edits(&client, &response, "two.traf", product), product.replace("speed", "link_speed"));
}

#[test]
fn a_change_to_a_library_shows_errors_in_importers_that_are_not_open() {
    let mut client = workspace(&FILES);
    let library = FILES[0].1;
    client.edit("lib/common.traf", &library.replace("param load", "param burden"));
    let found = client.diagnostics("core.traf");
    assert!(found[0]["message"].as_str().unwrap().contains("`load` is not defined"), "{found:?}");
    assert_eq!(found[0]["range"]["start"], json!({ "line": 1, "character": 16 }));
    assert!(!client.diagnostics("edge.traf").is_empty());

    client.edit("lib/common.traf", library);
    while !client.diagnostics("core.traf").is_empty() {}
    while !client.diagnostics("edge.traf").is_empty() {}

    // The same happens when it changes on disk, as in a checkout.
    client.close("lib/common.traf");
    client.scratch.write("lib/common.traf", "");
    let changes = json!({ "changes": [{ "uri": client.uri("lib/common.traf"), "type": 2 }] });
    client.notify("workspace/didChangeWatchedFiles", changes);
    while client.diagnostics("core.traf").is_empty() {}
    assert!(client.published.iter().all(|params| params["uri"] != client.uri("apart.traf")));
}

#[test]
fn completion_offers_paths_and_the_params_of_an_included_file() {
    let mut client = workspace(&FILES);
    client.scratch.write("lib/call.pcap", "");
    let cases: [(&str, &[&str]); 6] = [
        ("import \"|", &["apart.traf", "core.traf", "lib/", "suites/"]),
        ("include \"lib/co|\"", &["common.traf"]),
        ("include |", &["\"apart.traf\"", "\"core.traf\"", "\"lib/", "\"suites/"]),
        ("replay r { from = a, file = \"lib/|\" }", &["call.pcap"]),
        ("param mine = 1\ninclude \"suites/é s.traf\" { | }", &["load = "]),
        ("let text = \"lib/|\"", &[]),
    ];
    for (marked, expected) in cases {
        let items = request_at(&mut client, "edge.traf", marked, "completion", json!({}));
        let items = items["result"].as_array().unwrap().iter();
        let inserted = items.map(|item| item["textEdit"]["newText"].as_str().or(item["insertText"].as_str()).unwrap());
        assert_eq!(inserted.collect::<Vec<_>>(), expected, "{marked}");
    }
}

#[test]
fn symbols_outline_a_document_and_are_found_in_the_workspace() {
    let mut client = workspace(&FILES);
    let test = "test t {\n  let n = 1\n  trial warm { send voice for 1s }\n  measure m = throughput(voice)\n}";
    let outline = client.ask("documentSymbol", &format!("{BASE}{test}|"));
    let names = |symbols: &Value| {
        let names = symbols.as_array().unwrap().iter().map(|symbol| symbol["name"].as_str().unwrap());
        names.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names(&outline), "load a b own twice voice web t");
    assert_eq!(names(&outline[7]["children"]), "n warm m");
    assert_eq!(outline[7]["range"]["end"], json!({ "line": 11, "character": 1 }));

    let found = client.request("workspace/symbol", json!({ "query": "TWC" }))["result"].clone();
    assert_eq!(names(&found), "twice twice");
    assert_eq!(found[0]["location"]["uri"], client.uri("core.traf"));
}
