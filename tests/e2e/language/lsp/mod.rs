//! The language server, driven over its protocol as an editor drives it. `|` marks the cursor.

mod client;
mod neovim;
mod reading;
mod workspace;

use serde_json::{Value, json};

use self::client::{Client, framed, position_after};

const BASE: &str = "\
param load = 40%
port a { speed = 1Gbps }
port b { speed = 1Gbps }
header own { kind = bits(8), id = bits(24) }
let twice(n, by = 2) = n * by
stream voice { from = a, to = b, packet = eth() / ipv4(dst = 198.19.0.1, dscp = ef) / udp(), size = 105B, rate = load }
flow web { from = a, to = b, packet = eth() / ipv4() / tcp(dst = 80), rate = 1kcps }
";

fn range(line: u32, start: u32, end: u32) -> Value {
    json!({ "start": { "line": line, "character": start }, "end": { "line": line, "character": end } })
}

#[test]
fn diagnostics_follow_edits_in_utf16_columns() {
    let mut client = Client::started();
    let name = "caf é/spec.traf";
    client.edit(name, "\u{feff}let one = 1\r\nlet é = [\"😀\", onee]\r\n");
    let found = client.diagnostics(name);
    assert_eq!((found.len(), &found[0]["range"], &found[0]["severity"]), (1, &range(1, 15, 19), &json!(1)));
    assert!(found[0]["message"].as_str().unwrap().contains("did you mean `one`?"));

    let document = json!({ "uri": client.uri(name), "version": 2 });
    let changes =
        json!([{ "range": range(1, 18, 19), "text": "" }, { "range": range(9, 0, 0), "text": "let one = 2" }]);
    client.notify("textDocument/didChange", json!({ "textDocument": document, "contentChanges": changes }));
    let found = client.diagnostics(name);
    assert_eq!((found.len(), &found[0]["range"]), (1, &range(2, 4, 7)));
    assert_eq!(found[0]["relatedInformation"][0]["location"]["range"], range(0, 5, 8));

    client.close(name);
    assert!(client.diagnostics(name).is_empty());
}

#[test]
fn an_import_has_its_own_diagnostics_from_its_buffer_or_the_disk() {
    let mut client = Client::started();
    let common = "é lib/common.traf";
    client.scratch.write(common, "\u{feff}let x = 1s + 1B\n");
    client.edit("spec.traf", "import \"é lib/common.traf\"\nexpect x == 1s\n");
    assert_eq!(client.diagnostics(common)[0]["range"]["start"], json!({ "line": 0, "character": 8 }));
    assert!(client.diagnostics("spec.traf").is_empty());

    client.edit(common, "let x = 2s\n");
    assert!(client.diagnostics(common).is_empty());
    assert_eq!(client.diagnostics("spec.traf")[0]["range"]["start"]["line"], 1);

    client.close(common);
    assert_eq!(client.diagnostics(common).len(), 1);
    assert!(client.diagnostics("spec.traf").is_empty());
    client.close("spec.traf");
    assert!(client.diagnostics(common).is_empty());
    assert!(client.diagnostics("spec.traf").is_empty());

    client.edit("spec.traf", "import \"/dev/stdin\"\n");
    assert!(client.diagnostics("spec.traf")[0]["message"].as_str().unwrap().contains("not a regular file"));
}

#[test]
fn a_burst_of_changes_compiles_once() {
    let mut client = Client::started();
    let uri = client.uri("spec.traf");
    let changes = (1..=10).map(|version| {
        let text = format!("let x = y{version}");
        let method = if version == 1 { "textDocument/didOpen" } else { "textDocument/didChange" };
        let document = json!({ "uri": uri, "version": version, "text": text });
        let params = json!({ "textDocument": document, "contentChanges": [{ "text": text }] });
        framed(&json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string())
    });
    client.write(&changes.collect::<String>());
    let mut versions = vec![client.next_published("spec.traf")["version"].clone()];
    while versions.last() != Some(&json!(10)) {
        versions.push(client.next_published("spec.traf")["version"].clone());
    }
    // A stall of the machine may split the burst.
    assert!(versions.len() <= 2, "{versions:?}");
}

#[test]
fn completion_fits_the_place_in_text_that_does_not_parse() {
    let mut client = Client::started();
    let cases = [
        ("str|", "stream test", "send voice"),
        ("test t {\n  |\n}", "send expect", "port"),
        ("stream s {\n  from = a\n  |", "to packet rate", "from speed voice"),
        ("port c { speed = 1Gbps, | }", "mac gateway", "speed rate"),
        ("stream s {\n  packet = eth() / |\n}", "ipv4 vlan own raw", "rate"),
        ("stream s {\n  packet = eth()\n    / ipv4(src = inc(1.1.1.1, 4), |\n}", "ttl dscp", "voice hop_limit"),
        ("let p = srh(|", "segments left tag", "segment0 options"),
        ("let p = tcp(|", "options mss", "segments"),
        ("let p = tcp(options = [|", "mss sack_ok timestamps raw", "window"),
        ("header h { n = bits(16, |", "default computed", "ttl"),
        ("let p = own(|", "kind id", "ttl"),
        ("let p = ipv4(dscp = |)", "ef af11 cycle load", "ttl"),
        ("let p = inc(1, |", "count step every load", "ttl"),
        ("let p = [client(syn, |", "size ack", "ttl"),
        ("let p = twice(1, |", "by", "count"),
        ("let f(inner) = min(1, |", "inner twice line_rate", "n"),
        ("test t {\n  send voice for 1s\n  expect voice.|\n}", "lost latency at packet", "p99 step"),
        ("test t {\n  expect voice.latency.| < 1ms\n}", "p99 max", "lost at"),
        ("test t {\n  expect (voice.at(b).rx.p|", "pps bps", "p99"),
        ("test t { expect web.| }", "completed step", "p99"),
        ("test t {\n  trial one { send voice for 1s }\n  expect one.|\n}", "voice all", "lost load"),
        ("test t {\n  watch used every 1s\n  expect used.|\n}", "max last", "lost"),
        ("test t {\n  measure m = |\n}", "throughput latency", "ipv4"),
        ("test t {\n  measure m = throughput(voice, |\n}", "resolution duration", "ttl"),
        ("test t {\n  measure m = throughput(voice)\n  expect m.|\n}", "pps voice", "lost"),
        (
            "test u { let hidden = 1 }\ntest t for i in 1..2 {\n  let mine = [voice]\n  send |\n}",
            "mine i voice",
            "hidden",
        ),
        ("stream s for k in 1..2 like voice { }\nlet x = s[1].|", "rate lost", "k"),
        ("let far = [b]\nstream s {\n  from = |\n}", "a b far", "voice load ef ipv4 none"),
        ("stream s for i in 1..2 { from = a, to = any([a, |", "b i none", "voice load"),
        ("stream s { from = p[|", "load", "lost"),
        ("let p = ipv4(ttl = 1, dscp = cycle([ef, |", "af11 be", "syn a voice ipv4"),
        ("let p = tcp(flags = [syn, |", "ack fin", "ef a"),
        ("test t {\n  send voice, |\n}", "voice web", "a load ef"),
        ("test t { expect voice.at(|", "a b", "voice"),
        ("stream s like |", "voice", "web a"),
        ("test u { tag smoke }\ntest t {\n  tag nightly, |\n}", "smoke", "voice _"),
        ("# voice.|", "", "lost stream"),
        ("let x = 198.18.|", "", "lost voice"),
    ];
    for (marked, offered, withheld) in cases {
        let items = client.ask("completion", &format!("{BASE}{marked}"));
        let labels: Vec<&str> = items.as_array().unwrap().iter().map(|item| item["label"].as_str().unwrap()).collect();
        assert!(offered.split_whitespace().all(|word| labels.contains(&word)), "{marked}: {labels:?}");
        assert!(!withheld.split_whitespace().any(|word| labels.contains(&word)), "{marked}: {labels:?}");
    }
}

#[test]
fn hover_shows_values_rates_and_first_frames() {
    let mut client = Client::started();
    let fill = "stream rest like voice { rate = fill(90%) }\ntest t { send voice, re|st for 1s }";
    let cases = [
        ("let x = lo|ad", "load = 40%"),
        ("test t {\n  search n in [3s, 4s] { wait |n }\n}", "n = 3s"),
        ("let |x = twice(load)", "x = 80%"),
        ("let x = line|_rate(1Gbps, 105B)", "1,000,000pps"),
        ("let x = a.spe|ed", "a.speed = 1Gbps"),
        ("let x = |b", "mac = 02:00:00:00:00:02"),
        ("let x = ipv4(t|tl = 3)", "8-bit field of ipv4"),
        ("test t { send vo|ice for 1s }", "400,000pps, 400Mbps at layer 1, 40% of port a"),
        ("let x = vo|ice", "first frame, 105B:\n  eth(dst = 02:00:00:00:00:02"),
        ("let x = vo|ice", "/ ipv4(dscp = ef, ecn = 0, length = 87"),
        (fill, "50% of port a"),
        ("let x = w|eb", "1,000cps, each of 6 steps\n4,000pps"),
        ("stream s for i in 1..3 like voice { rate = i * 1% }\nlet x = |s[3]", "3% of port a"),
        ("test t {\n  stream voice like voice { rate = 5% }\n  send voice for\n  send vo|ice for 1s\n}", "5% of"),
        ("test t for n in [7, 8] {\n  let load = n\n  expect lo|ad == 1\n}", "load = 7"),
        ("test t { expect voice.latency.p|99 < 1ms }", "a time that a trial will measure"),
    ];
    for (marked, shown) in cases {
        let hover = client.ask("hover", &format!("{BASE}{marked}"));
        assert!(hover["contents"]["value"].as_str().is_some_and(|text| text.contains(shown)), "{marked}: {hover}");
    }
    // A parameter hides the `param` of its name, whose value would be a lie here.
    assert_eq!(client.ask("hover", &format!("{BASE}let f(load) = lo|ad")), Value::Null);
}

#[test]
fn definitions_respect_scopes_and_cross_imports() {
    let mut client = Client::started();
    // `^` marks where the cursor must land.
    let cases = [
        "let ^x = 1\ntest t { let x = 2 }\ntest u { wait |x }",
        "let x = 1\ntest t {\n  wait |x\n  let ^x = 2\n}",
        "let x = 1\nlet f(^x) = |x + 1",
        "let x = 1\nlet l = [2 * |x for ^x in 1..3]",
        "let x = 1\ntest t {\n  search ^x in [1s, 2s] { wait |x }\n}",
        "test t {\n  let x = 1\n  search n in 1..2 {\n    let ^x = 2s\n    wait |x\n  }\n}",
        "let ^x = 1\nlet f(x = |x) = x",
        "let f = 1\nlet ^f(x) = x\nlet y = |f(f)",
        "let f(x, ^by = 1) = x\nlet y = f(1, |by = 2)",
        "let i = 1\nport p for ^i in 1..2 { speed = |i * 1Gbps }",
        "let ^n = 2\nport p for n in 1..|n { speed = 1Gbps }",
        "test t for ^size in [1, 2] { let x = |size }",
        "expect |i > 0 for ^i in 1..2",
        "stream ^s { rate = 1% }\ntest t { stream s like |s { } }",
        "stream s { rate = ^1% }\nstream t like s { }\nlet x = t.|rate",
        "stream s { }\ntest t {\n  trial ^s { send s }\n  expect |s.s.lost == 0\n}",
        "stream ^s { }\ntest t {\n  trial s { send s }\n  expect s.|s.lost == 0\n}",
        "param used = 1\ntest t {\n  watch ^used every 1s\n  expect |used.max < used\n}",
        "header h { ^id = bits(8) }\nlet broken = (\nlet p = 1\nstream s { packet = h(|id = 1) }",
    ];
    for marked in cases {
        let location = client.ask("definition", &marked.replace('^', ""));
        let expected = position_after(marked.replace('|', "").split_once('^').unwrap().0);
        assert_eq!(
            (&location["uri"], &location["range"]["start"]),
            (&json!(client.uri("spec.traf")), &expected),
            "{marked}"
        );
    }
    client.scratch.write("é lib/base.traf", BASE.replace('\n', "\r\n"));
    let location = client.ask("definition", "import \"é lib/base.traf\"\ntest t { send voi|ce for 1s }");
    assert_eq!(location, json!({ "uri": client.uri("é lib/base.traf"), "range": range(5, 7, 12) }));
    assert_eq!(client.ask("definition", "import \"é lib/ba|se.traf\"")["uri"], client.uri("é lib/base.traf"));
    assert_eq!(client.ask("definition", "test t { let x = 1 }\nlet y = |x"), Value::Null);
}

#[test]
fn formatting_replaces_the_text_unless_it_does_not_parse() {
    let mut client = Client::started();
    let whole = json!({ "start": { "line": 0, "character": 0 }, "end": { "line": 1, "character": 0 } });
    assert_eq!(
        client.ask("formatting", "|let   x=1 # é\n"),
        json!([{ "range": whole, "newText": trafspec_grammar::format("let x = 1 # é").unwrap() }])
    );
    assert_eq!(client.ask("formatting", "|let x = 1\n"), json!([]));
    assert_eq!(client.ask("formatting", "|let x = (\n"), Value::Null);
}

/// Sends a change to `spec.traf`, with the changes as raw JSON, and asks for formatting.
fn format_after(client: &mut Client, changes: &str) -> Value {
    let document = json!({ "uri": client.uri("spec.traf"), "version": 9 });
    let params = format!(r#"{{"textDocument":{document},"contentChanges":[{changes}]}}"#);
    client.write(&framed(&format!(r#"{{"jsonrpc":"2.0","method":"textDocument/didChange","params":{params}}}"#)));
    client.request("textDocument/formatting", json!({ "textDocument": document }))
}

#[test]
fn half_a_surrogate_pair_keeps_the_buffer_in_sync_and_is_never_formatted_away() {
    let mut client = Client::started();
    client.edit("spec.traf", "let a=1\n");
    let paste = format!(r#"{{"range":{},"text":"let b=2 # \udc00\ud83d\ude00\\ud83d\n"}}"#, range(1, 0, 0));
    let refused = format_after(&mut client, &paste);
    assert!(refused["error"]["message"].as_str().unwrap().contains("line 2 holds a broken character"), "{refused}");
    let formatted = format_after(&mut client, &json!({ "range": range(1, 10, 11), "text": "" }).to_string());
    assert_eq!(formatted["result"][0]["newText"], trafspec_grammar::format("let a=1\nlet b=2 # 😀\\ud83d").unwrap());
}

#[test]
fn after_a_lost_change_nothing_is_formatted_until_the_whole_text_comes() {
    let mut client = Client::started();
    for lost in [r#"{"range":{"start":-1},"text":"let b=2"}"#, r#"{"text":7}"#] {
        client.edit("spec.traf", "let a=1\n");
        assert!(format_after(&mut client, lost)["error"]["message"].as_str().unwrap().contains("open it again"));
    }
    assert_eq!(format_after(&mut client, r#"{"text":"let c=3"}"#)["result"][0]["newText"], "let c = 3\n");
    client.write(&framed("{cut short"));
    client.response();
    assert!(format_after(&mut client, "")["error"].is_object());
}

#[test]
fn thousands_of_edits_in_one_change_are_all_made() {
    let mut client = Client::started();
    client.edit("spec.traf", &format!("{}let a=1", "# é old name of the lab\r\n".repeat(20_000)));
    let changes: Vec<_> =
        (0..20_000).map(|line| json!({ "range": range(line, 4, 99), "text": "new" }).to_string()).collect();
    let formatted = format_after(&mut client, &changes.join(","));
    assert!(formatted["result"][0]["newText"] == format!("{}let a = 1\n", "# é new\n".repeat(20_000)));
}

#[test]
fn no_place_in_a_half_written_spec_breaks_a_request() {
    let mut client = Client::started();
    let spec = format!(
        "{BASE}test é for i in 1..2 {{\n  trial x {{ send voice for 1s }}\n  expect x.voice.at(b).lost == \"😀\"\n}}"
    );
    for (at, _) in spec.char_indices().step_by(17) {
        for method in ["completion", "hover", "definition", "signatureHelp", "semanticTokens/full", "documentSymbol"] {
            client.ask(method, &format!("{}|", &spec[..at]));
        }
    }
    assert!(client.ask("hover", "let |x = 1").is_object());
}

#[test]
fn malformed_requests_get_errors_and_the_server_goes_on() {
    let mut client = Client::spawned();
    assert_eq!(client.request("textDocument/hover", json!({}))["error"]["code"], -32002);
    client.request("initialize", json!({}));
    client.edit("spec.traf", "let x = 1");
    client.notify("textDocument/didChange", json!(7));
    client.edit("spec.traf", "let x = 2");
    let document = json!({ "uri": client.uri("spec.traf") });
    let start = json!({ "line": 0, "character": 0 });
    for (method, params, code) in [
        ("no/such", json!({}), -32601),
        ("initialize", json!({}), -32600),
        ("textDocument/hover", json!([1]), -32602),
        ("textDocument/hover", json!({ "textDocument": document, "position": { "line": -1, "character": 0 } }), -32602),
        ("textDocument/completion", json!({ "textDocument": { "uri": "file:///closed" }, "position": start }), -32602),
    ] {
        assert_eq!(client.request(method, params)["error"]["code"], code, "{method}");
    }
    for (body, id, code) in
        [("{nope", Value::Null, -32700), ("[]", Value::Null, -32600), (r#"{"id":4,"method":5}"#, json!(4), -32600)]
    {
        client.write(&framed(body));
        let response = client.response();
        assert_eq!((&response["id"], &response["error"]["code"]), (&id, &json!(code)), "{body}");
    }
    assert!(client.ask("hover", "let |x = 1").is_object());
    assert_eq!(client.request("shutdown", Value::Null).get("result"), Some(&Value::Null));
    assert_eq!(client.request("textDocument/hover", json!({}))["error"]["code"], -32600);
    client.notify("exit", Value::Null);
    assert_eq!(client.exit_code(), Some(0));
}

#[test]
fn every_way_of_ending_has_its_exit_code() {
    let mut client = Client::started();
    client.notify("exit", Value::Null);
    assert_eq!(client.exit_code(), Some(1));

    let mut client = Client::started();
    client.write("Content-Length: 99\r\n\r\n{");
    client.hang_up();
    assert_eq!(client.exit_code(), Some(0));

    let mut client = Client::started();
    client.write("Content-Length: 99999999999999\r\n\r\n");
    assert_eq!(client.exit_code(), Some(2));
}
