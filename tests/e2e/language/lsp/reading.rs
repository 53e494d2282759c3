//! What helps in reading and typing one spec: comments in hovers, signature help and colours.

use serde_json::{Value, json};

use super::BASE;
use super::client::Client;

#[test]
fn hover_starts_with_the_comment_on_a_declaration() {
    let mut client = Client::started();
    client
        .scratch
        .write("lib.traf", "# Not this.\r\n\r\n# The uplink's\r\n# speed.\r\nparam fast = 1Gbps # Per lane.\r\n");
    let cases = [
        ("import \"lib.traf\"\nlet x = fa|st", "# The uplink's\n# speed.\n# Per lane.\nfast = 1Gbps\n"),
        ("let y = 1 # Of y.\nlet x = 2\nlet z = |x", "x = 2\n"),
        ("# Doubles.\nlet f(n) = 2 * n\nlet x = |f", ""),
        ("# Doubles.\nlet f(n) = 2 * n\nlet x = |f(1)", "# Doubles.\nf(n)\nthis call = 2\n"),
        ("# Doubles.\nlet f(n) = 2 * |n", ""),
        (
            "header h {\n  # The session.\n  id = bits(8)\n}\nlet x = h(|id = 1)",
            "# The session.\nid = 1\n# a 8-bit field of h\n",
        ),
        ("# Floods.\ntest |t { }", "# Floods.\n"),
    ];
    for (marked, shown) in cases {
        let hover = client.ask("hover", marked);
        let text = hover["contents"]["value"].as_str().unwrap_or_default();
        assert_eq!(text.trim_start_matches("```trafspec\n").trim_end_matches('`'), shown, "{marked}");
    }
}

#[test]
fn signature_help_marks_the_parameter_that_is_being_typed() {
    let mut client = Client::started();
    let cases = [
        ("let x = twice(|", "twice(n, by = 2)", "n"),
        ("let x = twice(min(1, 2), 3|)", "twice(n, by = 2)", "by = 2"),
        ("let x = inc(10.0.0.1, step = (1 + |", "inc(start, count, step, every)", "step"),
        ("let x = cycle([1, 2, |", "cycle(", "list"),
        ("let x = own(|", "own(kind, id)", ""),
        ("let x = own(kind = 1, # (\n  id = |", "own(kind, id)", "id"),
        ("test t {\n  expect voice.during(1s, |\n}", "during(from, to)", "to"),
        ("test t {\n  measure m = throughput(voice, settle = |\n}", "throughput(streams, loss", "settle"),
    ];
    for (marked, start, active) in cases {
        let help = client.ask("signatureHelp", &format!("{BASE}{marked}"));
        let label = help["signatures"][0]["label"].as_str().unwrap_or_else(|| panic!("{marked}"));
        let place = &help["signatures"][0]["parameters"][help["activeParameter"].as_u64().unwrap() as usize]["label"];
        let [first, end] = [0, 1].map(|at| place[at].as_u64().unwrap_or(0) as usize);
        assert!(label.starts_with(start), "{marked}: {label}");
        assert_eq!(&label[first..end], active, "{marked}");
    }
    assert_eq!(client.ask("signatureHelp", &format!("{BASE}let x = twice(1) + |")), Value::Null);
}

#[test]
fn semantic_tokens_colour_every_word_by_its_meaning() {
    let mut client = Client::spawned();
    let answer = client.request("initialize", json!({ "capabilities": {} }));
    let types = answer["result"]["capabilities"]["semanticTokensProvider"]["legend"]["tokenTypes"].clone();
    let spec = "port port { speed = 10 Gb/s } # 😀 port\r\n\
                stream send { from = port, packet = ipv6(dst = 2001:2::1, dscp = ef) / raw(\"é#\") }\n\
                test t for i in 1..2 { tag smoke, send send at 5% for i * 1s, do flush }\n\
                stream (broken 12 if";
    let data = client.ask("semanticTokens/full", &format!("|{spec}"))["data"].clone();
    let numbers: Vec<usize> = serde_json::from_value(data).unwrap();
    let lines: Vec<Vec<u16>> = spec.lines().map(|line| line.encode_utf16().collect()).collect();
    let mut found = Vec::new();
    let (mut line, mut start) = (0, 0);
    for token in numbers.chunks(5) {
        start = if token[0] == 0 { start + token[1] } else { token[1] };
        line += token[0];
        let word = String::from_utf16(&lines[line][start..start + token[2]]).unwrap();
        found.push(format!("{word}:{}", types[token[3]].as_str().unwrap()));
    }
    let expected = "port:keyword port:interface speed:property 10 Gb/s:number # 😀 port:comment \
                    stream:keyword send:class from:property port:interface packet:property ipv6:struct dst:property \
                    2001:2::1:number dscp:property ef:enumMember raw:function \"é#\":string \
                    test:keyword t:namespace for:keyword i:parameter in:keyword 1:number 2:number tag:keyword \
                    smoke:event send:keyword send:class at:keyword 5%:number for:keyword i:parameter 1s:number \
                    do:keyword flush:event stream:keyword 12:number if:keyword";
    assert_eq!(found.join(" "), expected);
}
