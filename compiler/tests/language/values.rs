use trafspec_compiler::calc;
use trafspec_ir::program::Generator;

use crate::{assert_one_error, clean, compile_with, program, render};

#[test]
fn expressions_hold() {
    for condition in [
        "floor(line_rate(1Gbps, 64B)) == 1_488_095pps",
        "floor(line_rate(1Gbps, min_size(eth() / vlan() / ipv4()))) == 1_420_454pps",
        "floor(line_rate(1Gbps, min_size(eth() / mpls() / mpls() / mpls()))) == 1_302_083pps",
        "wire_time(1Gbps, 64) == 672ns",
        "1 / 3 * 3 == 1 and 0x1f == 31 and 0b101110 == ef and 15M / 5s == 3Mcps",
        "10 Gbps == 10Gbit/s and 1KiB == 1024B and 5µs == 5us and 1 min == 60s",
        "198.18.0.255 + 1 == 198.18.1.0 and 2001:2::10 - 2001:2::1 == 15 and 10.0.0.1 < 10.0.0.2",
        "02-00-00-00-00-01 == 0200.0000.0001",
        "1..2 + 1 == [1, 2, 3] and len(1..0) == 0 and (10.0.0.1..10.0.0.9)[2] == 10.0.0.3",
        "sum(1..4) == 10 and min(3, 2) == 2 and max([1s, 2ms]) == 1s and mod(7, 4) == 3 and abs(-1) == 1",
        "subsets([1, 2]) == [[], [1], [2], [1, 2]]",
        "[100 * i for i in 1..5 if i != 2] == [100, 300, 400, 500] and [i for i in 1..3 if false] == []",
        "[[i, j] for i in 1..2, j in i..2] == [[1, 1], [1, 2], [2, 2]]",
        "[sum([j for j in 1..i]) for i in 1..3] == [1, 3, 6] and [if i > 1 then 0 else i for i in 1..2] == [1, 0]",
        "101 ~= 100 within 1% and not 102 ~= 100 within 1% and 1ms ~= 1001us within 1us",
        "(if false then 1 / 0 else if true then 2 else 3) == 2 and (true or 1 / 0 == 1)",
        "shuffled != sequential and \"a\" == \"a\"",
    ] {
        assert_eq!(calc(condition).map_err(|errors| render(&errors)), Ok("true".to_owned()), "{condition}");
    }
    assert_eq!(calc("line_rate(1Gbps, 64B)").unwrap(), "1,488,095.238pps");
    assert_eq!(calc("[1, 2] == [1, 3]").unwrap(), "false");
    for wrong in ["1s + 64B", "1 / 0", "255.255.255.255 + 1", "[1][1]", "1 +", "\"a\" == 1", "1 and true", "all.lost"] {
        assert!(calc(wrong).is_err(), "{wrong}");
    }
    for wrong in
        ["[i for i in 3]", "[1, i for i in 1..2]", "[i for i in 1..2] == [i]", "[1 for i in 1..300, j in 1..300]"]
    {
        assert!(calc(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn names_resolve_in_any_order_and_hide_built_in_ones() {
    program(
        "expect scale(2) == 20 and scale(by = 3, x = 2) == 6 and ef == 1 and min == min(min, 9)
         let scale(x, by = x * 5) = x * by
         let ef = 1, let min = 4
         expect a.speed == 1Gbps and b.mac == 02:00:00:00:00:02 and s.size == 64B and s.to == b
         port c { speed = d.speed, gateway = d.mac }
         port d { speed = 1Mbps, gateway = c.mac }",
    );
}

#[test]
fn set_replaces_a_param_in_its_unit() {
    let spec =
        "param load = 1%\nparam sizes = [64B]\nparam order = shuffled\nparam file = \"a\"\nparam size = 64B\nlet n = 1";
    let set = |name, value| compile_with(spec, &[(name, value)], &[]);
    for (name, value, shown) in [
        ("load", "2 * 5%", "10%"),
        ("sizes", "[64B,128B]", "[64B, 128B]"),
        ("sizes", "128B", "[128B]"),
        ("order", "sequential", "sequential"),
        ("file", "x y.pcap", "\"x y.pcap\""),
        ("size", "imix", "imix"),
    ] {
        assert_eq!(clean(set(name, value)).params.iter().find(|param| param.name == name).unwrap().value, shown);
    }
    assert_one_error(set("load", "50"), "takes a ratio");
    assert_one_error(set("sizes", "[64B, 1s]"), "takes a size");
    assert_one_error(set("laod", "1%"), "did you mean `load`");
    assert_one_error(set("load", "1,5%"), "decimal comma");
    assert_one_error(set("n", "2"), "not a param");
}

#[test]
fn imports_bring_declarations_once_and_no_tests() {
    let files = [
        ("lib/one.traf", "import \"../two.traf\"\nlet one = two - 1\ntest theirs { send nothing }"),
        ("two.traf", "let two = 2"),
        ("loop.traf", "import \"./spec.traf\""),
    ];
    let compile = |text| compile_with(text, &[], &files);
    let program = clean(compile("import \"lib/one.traf\"\nimport \"two.traf\"\nexpect one == 1"));
    assert_eq!((program.sources.len(), program.tests.len()), (3, 0));
    assert_one_error(compile("import \"loop.traf\""), "spec.traf → loop.traf → spec.traf");
    assert_one_error(compile("import \"gone.traf\"\nlet x = theirs"), "cannot read gone.traf");
    assert_one_error(compile("import \"two.traf\"\nlet two = 3"), "first declared here");
}

#[test]
fn a_mix_takes_its_weights_as_they_are_published() {
    let compile = |weights: &str| {
        let text = format!("{}stream m like s {{ size = mix([64B, 594B, 1518B], {weights}) }}", crate::BASE);
        compile_with(&text, &[], &[])
    };
    for (written, round) in [
        ("[14, 8, 2]", &[14, 8, 2][..]),
        ("[58.5%, 33%, 8.5%]", &[117, 66, 17]),
        ("[58.5, 33, 8.5]", &[117, 66, 17]),
        ("[0.5, 0.25, 0.25]", &[2, 1, 1]),
        ("[58.33%, 33.33%, 8.33%]", &[5833, 3333, 833]),
        ("[58.333%, 33.333%, 8.333%]", &[7, 4, 1]),
        ("[7 / 12, 4 / 12, 1 / 12]", &[7, 4, 1]),
        ("[99.99%, 0, 0.01%]", &[9999, 1]),
    ] {
        let program = clean(compile(written));
        let Generator::Mix { weights, .. } = &program.traffic[1].size.as_ref().unwrap().value else { panic!() };
        assert_eq!(weights, round, "{written}");
    }
    assert!(render(&compile("[58%, 3%, 8%]").diagnostics).contains("add up to 69.0%"));
    assert_one_error(compile("[58%, 33, 9%]"), "all with `%`");
    assert_one_error(compile("[60%, 50%, -10%]"), "at least 0");
    assert_one_error(compile("[0%, 0%, 0%]"), "above 0");
    assert_one_error(compile("[50%, 50%, 0.00001%]"), "no round");
    assert_one_error(compile("[1s, 1, 1]"), "expected a weight");
}

#[test]
fn set_takes_back_every_recorded_param_with_the_same_value() {
    let recorded = |spec: &str, sets: &[(&str, &str)]| clean(compile_with(spec, sets, &[])).params[0].value.clone();
    for (value, spelling) in [
        ("90kpps", "90000pps"),
        ("1500B", "1500B"),
        ("15M", "15000000"),
        ("1234567891bps", "1.234567891Gbps"),
        ("line_rate(1Gbps, 64B)", "31250000pps / 21"),
        ("100% / 3", "100% / 3"),
        ("-1s / 3", "-1s / 3"),
        ("-2.5ms", "-2.5ms"),
        ("l2(1Gbps)", "l2(1Gbps)"),
        ("5000 / 2s", "2500 / 1s"),
    ] {
        assert_eq!(recorded(&format!("param p = {value}"), &[]), spelling);
        clean(compile_with(&format!("param p = 2 * ({value})\nexpect p == {value}"), &[("p", spelling)], &[]));
    }
    for (value, spelling) in [
        ("[1kpps, 2kpps]", "[1000pps, 2000pps]"),
        ("[[64B, 7], [1518B, 1]]", "[[64B, 7], [1518B, 1]]"),
        ("[0, 10%]", "[0, 10%]"),
        ("198.18.0.1/32", "198.18.0.1/32"),
        ("fill(200% / 3)", "fill(200% / 3)"),
        ("1..5000", "1..5000"),
        ("(inc(64B, 10))", "(inc(64B, 10))"),
        ("(eth() / ipv4()) / udp()", "(eth() / ipv4()) / udp()"),
        ("eth() # outer\n  / ipv4(ttl = 9) / raw(\"01  02\")", "eth() / ipv4(ttl = 9) / raw(\"01  02\")"),
    ] {
        let spec = format!("param p = {value}");
        assert_eq!(recorded(&spec, &[]), spelling);
        assert_eq!(recorded(&spec, &[("p", spelling)]), spelling);
    }
    assert_eq!(recorded("param p = \"x\"", &[("p", "a\"b")]), "a\"b");
    assert_eq!(recorded("param p = imix", &[("p", "random(64B, 99B)")]), "random(64B, 99B)");
}
