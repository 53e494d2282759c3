use trafspec_grammar::tree::{Expr, ExprKind, ItemKind};
use trafspec_grammar::{parse, parse_expression};

/// Shows how an expression groups, and that each leaf's span is exact.
fn shape(expr: &Expr, text: &str) -> String {
    let of = |expr| shape(expr, text);
    match &expr.kind {
        ExprKind::Chain(first, links) => {
            let rest: String = links.iter().map(|l| format!(" {} {}", l.operator.symbol(), of(&l.operand))).collect();
            format!("<{}{rest}>", of(first))
        }
        ExprKind::Not(operand) => format!("<not {}>", of(operand)),
        ExprKind::Negate(operand) => format!("<-{}>", of(operand)),
        ExprKind::Near { value, target, tolerance } => format!("<{} ~ {} ± {}>", of(value), of(target), of(tolerance)),
        ExprKind::If { branches, otherwise } => format!("<{} ifs, else {}>", branches.len(), of(otherwise)),
        ExprKind::Number { digits, unit } if !unit.is_empty() => format!("{digits}'{unit}"),
        ExprKind::Address(kind, address) => format!("{kind:?}'{address}"),
        _ => text[expr.span.start..expr.span.end].to_owned(),
    }
}

#[test]
fn operators_group_and_literals_are_atomic() {
    for (text, grouped) in [
        ("1 + 2 * -3 - x # note", "<1 + <2 * <-3>> - x>"),
        ("1..n + 1", "<1 .. <n + 1>>"),
        ("not a == b and c or d", "<<<not <a == b>> and c> or d>"),
        ("a.b[1] ~= 2 * y within 2% and z", "<<a.b[1] ~ <2 * y> ± 2'%> and z>"),
        ("2 * if a then 1 else if b then 2 else 3 + 4", "<2 * <2 ifs, else <3 + 4>>>"),
        ("10 Gbps + 10Gb/s + 10 Gbit/s + 5 µs", "<10'Gbps + 10'Gb/s + 10'Gbit/s + 5'µs>"),
        ("5 min == 300 s", "<5'min == 300's>"),
        ("15M/4.9s", "<15'M / 4.9's>"),
        ("0x1f + 0b101 + 0B", "<0x1f + 0b101 + 0'B>"),
        ("10.0.0.0/24 / 2", "<Ipv4'10.0.0.0/24 / 2>"),
        ("fe80::1..::ffff:1.2.3.4", "<Ipv6'fe80::1 .. Ipv6'::ffff:1.2.3.4>"),
        ("02-00-00-00-00-01 - 0200.0000.0001", "<Mac'02-00-00-00-00-01 - Mac'0200.0000.0001>"),
        ("20:01:00:00:00:00:00:01", "Ipv6'20:01:00:00:00:00:00:01"),
        ("eth() # outer\n\n  / f(every = 1,\n if = x.all,)", "<eth() / f(every = 1,\n if = x.all,)>"),
    ] {
        assert_eq!(shape(&parse_expression(text).unwrap(), text), grouped);
    }
}

const EVERYTHING: &str = "# café
import \"common.traf\"
param durée = 1s
let f(a, b = 1,) = [a,
\tb]
header tag { kind = bits(8, default = 1), }
port p for i in 1..2 { speed = 1Gbps }
stream s for i in 1..4, j in 1..4 if i != j like base
{
}
flow w { steps = [handshake] }
replay r { file = \"a#b.pcap\" }
dut d { ports = 2 }
expect f(1) == 1 for i in [1]
test t for n in [1] {
  let x = 1
  stream own like s[1, 2] { rate = 1% }
  do flush
  wait 1s
  trial one { send s, w after 1s for 2s }
  trial two {
    watch connections every 1s
    do flap after 1s every 2s
    settle 1s, expect all.lost == 0
  }
  measure m = throughput(s)
  finally do restore
}
";

#[test]
fn every_form_parses_however_the_file_was_saved() {
    for text in [EVERYTHING.to_owned(), format!("\u{feff}{}", EVERYTHING.replace('\n', "\r\n"))] {
        let (file, errors) = parse(&text);
        assert_eq!(errors, []);
        assert_eq!((file.items.len(), file.comments.len()), (11, 1));
        let ItemKind::Test(test) = &file.items[10].kind else { panic!("the last item is a test") };
        assert_eq!(test.statements.len(), 8);
    }
}

#[test]
fn each_mistake_gets_one_plain_message() {
    let mut report = String::new();
    for text in [
        "strem s {\n  rate = 1%\n}\nlet ok = 1",
        "port a { speed = 1,5Gbps }",
        "param n = 1,000",
        "import “a.traf”",
        "import \"a.traf",
        "import common",
        "port a { speed: 1Gbps }",
        "port a { speed = 1Gbps; }",
        "port a { speed = 1Gbps mac = x }",
        "port a { speed = 10 gigs }",
        "port a { speed = }",
        "port a {\n  speed = 1Gbps\nport b { speed = 1Gbps }",
        "port a\n  speed = 1Gbps\n}",
        "port a { }\n}",
        "port my-port { }",
        "port { }",
        "stream s {\n  packet = eth() / ipv4(ttl = 1\n  size = 64B\n}",
        "stream s {\n  packet = eth() ipv4()\n}",
        "stream s {\n  packet = ipv4(ttl = @,\n    id = 1)\n  size 64\n}",
        "let p = eth() /\n  ipv4()",
        "let all = 1",
        "let x = 1.",
        "let x = .5",
        "let x = if a then 1",
        "let x = [1 2]",
        "load = 5%",
        "// note",
        "send s for 1s",
        "test t {\n  sned s\n  send s 1s\n  expect s.lost = 0\n  expect a && b\n  expect a\n    and b\n}",
        "test t { trial { send s } }",
        "test t { send s for 1s for 2s }",
        "test t like u { }",
        "expect 1 < 2 < 3",
        "expect 1 ~= 2",
        "expect 1 == 2 within 1%",
        "p\0o\0r\0t\0",
    ] {
        report += &format!("{text:?}\n");
        for error in parse(text).1 {
            let place = &text[error.span.start..error.span.end];
            report += &format!("    at {place:?}: {} | {}\n", error.message, error.help.unwrap_or_default());
        }
    }
    insta::assert_snapshot!(report);
}

#[test]
fn nesting_is_limited_and_chains_are_not() {
    let nested = |open: &str, close: &str, n| format!("let x = {}1{}", open.repeat(n), close.repeat(n));
    for (open, close) in
        [("(", ")"), ("f(a = ", ")"), ("-", ""), ("if a then ", " else 1"), ("if a then 1 else 1 + ", "")]
    {
        assert_eq!(parse(&nested(open, close, 64)).1, [], "{open}");
        for depth in [65, 20_000] {
            assert!(parse(&nested(open, close, depth)).1[0].message.contains("64 levels"), "{open}");
        }
    }
    for (before, after) in [("1 + ", ""), ("if a then 1 else ", ""), ("", "\n / 1"), ("", "[0]"), ("", "\n")] {
        assert_eq!(parse(&nested(before, after, 20_000)).1, [], "{before}{after}");
    }
    assert_eq!(parse(&nested("f([", "", 32)).1.len(), 1);
    assert!(parse(&"#".repeat((4 << 20) + 1)).1[0].message.contains("4MiB"));
}

#[test]
fn a_comma_ends_any_statement_as_a_line_break_does() {
    let statements = [
        "send a",
        "send a, b",
        "send a for 1s",
        "send [a, b]",
        "send (a)",
        "settle 1s",
        "settle (2 * t)",
        "wait t",
        "expect a.lost == 0",
        "expect (a.lost == 0)",
        "expect -1 < a.lost",
        "expect not x",
        "expect all.lost == 0",
        "expect i > 0 for i in 1..2",
        "expect i > 0 for i in l if i > 1",
        "watch used every 1s",
        "do flap",
        "do flap after 1s",
        "finally do reset",
        "let x = 1",
        "measure m = throughput(a)",
        "trial one { send a }",
        "stream s { rate = 1% }",
        "flow f like g {}",
        "replay r {}",
        "dut d {}",
    ];
    for first in statements {
        for second in statements {
            let [by_comma, by_line] =
                [", ", "\n"].map(|joint| trafspec_grammar::format(&format!("test t {{\n{first}{joint}{second}\n}}")));
            assert_eq!(by_comma.ok(), Some(by_line.unwrap()), "{first}, {second}");
        }
    }
    let many = format!("test t {{ {} }}", "expect i > 0 for i in l if i > 1, ".repeat(100));
    assert!(trafspec_grammar::parse(&many).1.is_empty());
}

#[test]
fn a_stream_may_have_the_name_of_a_statement() {
    for sent in ["settle", "wait for 1s", "do after 1s", "send[1]", "flow, trial, b", "expect(1)", "let # last"] {
        let spec = format!("test t {{\n  send a, {sent}\n}}\n");
        assert!(trafspec_grammar::format(&spec).unwrap().contains(&format!("send a, {}", &sent[..3])), "{sent}");
    }
}
