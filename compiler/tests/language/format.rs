use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use trafspec_grammar::{format, parse};
use trafspec_ir::program::Program;

use crate::{BASE, clean, compile_with};

#[track_caller]
fn formatted(text: &str) -> String {
    format(text).unwrap_or_else(|errors| panic!("{errors:?} in:\n{text}"))
}

#[track_caller]
fn assert_layout(text: &str, wanted: &str) {
    assert_eq!(formatted(text), wanted);
    assert_eq!(formatted(wanted), wanted);
}

#[expect(clippy::disallowed_methods, reason = "this test reads the shipped specs")]
fn specs_in(folder: &str) -> Vec<String> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder)).unwrap();
    let mut specs: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    specs.retain(|path| path.extension().is_some_and(|extension| extension == "traf"));
    specs.sort();
    assert!(!specs.is_empty());
    specs.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// The IR, without what quotes the text or points into it.
fn meaning(text: &str) -> String {
    let cut = |shown: String, (start, end): (&str, &str)| {
        let mut parts = shown.split(start);
        parts.next().into_iter().chain(parts.map(|part| part.split_once(end).unwrap().1)).collect()
    };
    let mut program = Program { sources: Vec::new(), ..clean(compile_with(text, &[], &[])) };
    // A default that has no plain spelling, such as a `mix`, is quoted as it was written.
    for param in &mut program.params {
        param.value = param.value.replace(' ', "").replace(",]", "]").replace(",)", ")");
    }
    let quotations = [("Criterion { source: ", "\", binding: "), ("SendRate { sends: ", "\", span: ")];
    quotations.into_iter().chain([("Span {", "}")]).fold(format!("{program:?}"), cut)
}

/// Each comment, with the amount of code before it and whether it has a line to itself.
fn comments(text: &str) -> Vec<(&str, usize, bool)> {
    let is_code = |c: &char| !c.is_whitespace() && *c != ',';
    let (mut code, mut from) = (0, 0);
    let place = |span: trafspec_grammar::tree::Span| {
        let gap = &text[std::mem::replace(&mut from, span.end)..span.start];
        code += gap.chars().filter(is_code).count();
        let alone = gap.rsplit('\n').next().unwrap().chars().filter(is_code).count() == 0;
        (text[span.start..span.end].trim_end(), code, alone)
    };
    parse(text).0.comments.into_iter().map(place).collect()
}

/// Adds space, line breaks and comments wherever the language takes them, as `choices` say.
fn with_noise(text: &str, choices: &[u8]) -> String {
    let mut choices = choices.iter().cycle().map(|&choice| usize::from(choice));
    let mut noise = |can_break: bool| {
        let all = ["", " ", "\t  ", "\n", "\r\n\n\n ", " # a, \"(\n", "\n#b {  \n", "#\n\n  # é\n\n"];
        all[..if can_break { all.len() } else { 3 }].get(choices.next().unwrap()).copied().unwrap_or("")
    };
    let (mut noisy, mut depth, mut rest) = (String::new(), 0, text);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '#' => rest.find('\n').unwrap() + 1,
            '"' => rest[1..].find('"').unwrap() + 2,
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        let is_member = first == '.' && !noisy.ends_with('.') && after.starts_with(char::is_alphabetic);
        // A line cannot break between a number and its unit.
        let is_gap = first == ' ' && !(noisy.ends_with(char::is_numeric) && after.starts_with(char::is_alphabetic));
        if is_member || is_gap || "()[]{},\n".contains(first) {
            noisy += noise(depth > 0 || "{}\n".contains(first) || rest.starts_with(" / "));
        }
        noisy += token;
        depth += i32::from("([".contains(first)) - i32::from(")]".contains(first));
        if is_member || "([{,".contains(first) {
            noisy += noise(depth > 0 || first == '{');
        }
        rest = after;
    }
    noisy
}

fn assert_only_layout_changes(text: &str, choices: &[u8]) {
    let noisy = with_noise(text, choices);
    let once = formatted(&noisy);
    assert_eq!(formatted(&once), once, "from:\n{noisy}");
    assert_eq!(comments(&once), comments(&noisy), "from:\n{noisy}");
    assert!(meaning(&once) == meaning(text), "from:\n{noisy}");
    assert!(!once.contains(" \n") && !once.contains("\n\n\n") && !once.contains(['\r', '\t']), "{once}");
}

/// From dense noise to sparse.
fn choices() -> impl Strategy<Value = Vec<u8>> {
    (4..80_u8).prop_flat_map(|most| prop::collection::vec(0..most, 50..200))
}

/// An expression for a whole number.
fn number() -> impl Strategy<Value = String> {
    let leaves = ["1", "0x1f", "1_000", "2 k", "a_rather_long_name", "größe", "(a.speed / 1 Gb/s)", "len(1..3)"];
    prop::sample::select(leaves.to_vec()).prop_map(str::to_owned).prop_recursive(4, 40, 3, |inner| {
        let forms = [
            "X + Y - -Z",
            "(X) * 2 / 1 / 1",
            "max(X, Y, Z,)",
            "(if X < Y and not Y == Z or false then X else Z)",
            "[X, Y, Z][1]",
            "sum([X, Y, Z, len(1..2 + 1), len([])])",
            "first(X, other = Y)",
        ];
        (prop::sample::select(forms.to_vec()), [inner.clone(), inner.clone(), inner])
            .prop_map(|(form, [x, y, z])| form.replace('X', &x).replace('Y', &y).replace('Z', &z))
    })
}

fn generated() -> impl Strategy<Value = String> {
    [number(), number(), number()].prop_map(|[x, y, z]| {
        format!(
            "{BASE}let a_rather_long_name = 7, let größe = 3
             let first(one, other = 2) = one
             param shown = {x}
             port c for i in 1..2, j in [{y}] if i != 2 like a {{ address = 198.18.0.0/24, speed = 8 Gbps / 4 }}
             stream t like s {{ packet = eth() / vlan(id = mod(abs({y}), 9)) / ipv4() / udp(), payload = \"0a  0b\" }}
             test u {{ trial v {{ send s, t after 1 ms for 1s }}, expect v.t.at(b).received ~= {z} within 2 % }}\n"
        )
    })
}

/// Shrinking would compile the specs many times over, and a failure prints its text anyway.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(1))]
    #[test]
    fn shipped_specs_survive_any_layout(choices in choices()) {
        specs_in("specs").iter().for_each(|text| assert_only_layout_changes(text, &choices));
    }
}

proptest! {
    #![proptest_config(seeded(60))]
    #[test]
    fn generated_specs_survive_any_layout(text in generated(), choices in choices()) {
        assert_only_layout_changes(&text, &choices);
    }
}

#[test]
fn shipped_specs_are_formatted_however_they_are_saved() {
    for text in [specs_in("specs"), specs_in("tests/bench")].concat() {
        assert_eq!(formatted(&text), text, "run `trafspec fmt specs/*.traf tests/bench/*.traf`");
        assert_eq!(formatted(&format!("\u{feff}{}", text.replace("\n  ", "\n\t").replace('\n', "\r\n"))), text);
    }
}

#[test]
fn spaces_are_put_right_and_literals_stay_as_typed() {
    assert_layout("", "");
    assert_layout(
        "\n\nparam x=10\tGb/s/2#why\nlet  f( a,b=- 1, )=[ 198.18.0.0/24,0X1F/2 , \"a,  #\" ] [0] . y\n\n\n\
         port a{speed=1 ..2,}\nport long{speed=1..n+1}\nstream s like t\n{\n}\n\
         test t{\n\nsend a,b for 1s\ntrial u{settle 1s,expect not(x)}\n\n}",
        "\
param x          = 10 Gb/s / 2    #why
let f(a, b = -1) = [198.18.0.0/24, 0X1F / 2, \"a,  #\"][0].y

port a    { speed = 1..2 }
port long { speed = 1 .. n + 1 }
stream s like t {}
test t {
  send a, b for 1s
  trial u {
    settle 1s
    expect not (x)
  }
}
",
    );
}

#[test]
fn long_lines_wrap_at_slashes_and_in_brackets() {
    let (long, items) = ("x".repeat(50), |count| vec!["100000"; count].join(", "));
    assert_layout(
        &format!(
            "stream s {{ to = b, packet = a() / b({long}) / c({long}), size = cycle([{}]) }}\n\
             expect ({long} == 1 and {long} == 2 and {long} == 3)\nlet short = a\n / b",
            items(20)
        ),
        &format!(
            "\
stream s {{
  to     = b
  packet = a()
         / b({long})
         / c({long})
  size   = cycle([
    {},
    {},
  ])
}}
expect (
  {long} == 1 and {long} == 2
    and {long} == 3
)
let short = a / b
",
            items(14),
            items(6)
        ),
    );
}

#[test]
fn comments_keep_their_places() {
    assert_layout(
        "stream s { # head\npacket = eth() # outer\n# inner\n/ udp(src = 1 # one\n, dst = 2\n# more?\n)\n\n# last\n} # end",
        "\
stream s {    # head
  packet = eth()    # outer
         # inner
         / udp(
             src = 1,    # one
             dst = 2,
             # more?
           )

  # last
}    # end
",
    );
}

#[test]
fn text_is_refused_rather_than_changed() {
    assert_eq!(format("let x = (\nport a { speed }").unwrap_err(), parse("let x = (\nport a { speed }").1);
    let error = &format("let x = face . cafe . beef").unwrap_err()[0];
    assert!(error.message.contains("would change") && error.span.start == 8, "{error:?}");
}

#[test]
fn a_list_comprehension_breaks_before_its_clauses_and_gets_no_comma() {
    assert_layout(
        "let l = [ 2*i   for i in 1..4,j in [1] if i>j ]\n",
        "let l = [2 * i for i in 1..4, j in [1] if i > j]\n",
    );
    let long = "x".repeat(92);
    assert_layout(
        &format!("let l = [{long} + i for i in 1..4, j in 1..{long} if i > j]\n"),
        &format!("let l = [\n  {long} + i\n  for i in 1..4, j in 1..{long}\n  if i > j\n]\n"),
    );
    assert_layout("let l = [i # each\n for i in 1..4]\n", "let l = [\n  i    # each\n  for i in 1..4\n]\n");
}
