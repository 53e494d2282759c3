use crate::{BASE, assert_one_error, compile_with, program};

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|n| line(n) + "\n").collect()
}

#[test]
fn each_limit_is_named() {
    let in_test = |text: String| format!("test t {{\nsend s for 1s\n{text}\n}}");
    for (spec, words) in [
        ("let x = 1..1G".to_owned(), "65,536"),
        ("port p for i in 1..300, j in 1..300 like a {}".to_owned(), "65,536"),
        (format!("let x = [{}0]", "0, ".repeat(65_536)), "65,536 members"),
        (format!("let x = eth(){}", " / vlan()".repeat(65_537)), "65,536 operators"),
        ("let x = subsets(1..13)".to_owned(), "12 items"),
        ("let x = 1G * 1G * 1G * 1G * 1G".to_owned(), "too large"),
        (format!("let x = eth(){}", " / vlan()".repeat(32)), "32 headers"),
        ("expect len(1..60000) > 0 for i in 1..60000".to_owned(), "10M steps"),
        (lines(60, |n| format!("let l{n} = [l{0}, l{0}]", n + 1)) + "let l60 = 1\nlet x = sum(l0)", "10M steps"),
        (lines(65, |n| format!("let l{n} = [l{}]", n + 1)) + "let l65 = 1", "64 deep"),
        (lines(64, |n| format!("let f{n}() = f{}()", n + 1)) + "let f64() = 1\nlet x = f0()", "64 deep"),
        (lines(50_001, |n| format!("let v{n} = v{}", n + 1)), "50000 deep"),
        (in_test(format!("expect s.lost{} > 0", " + 1".repeat(600))), "512 operators"),
        (format!("let x = {}1s", "1 + ".repeat(30_000)), "spec.traf:4: cannot add"),
    ] {
        assert_one_error(compile_with(&format!("{BASE}{spec}"), &[], &[]), words);
    }
}

#[test]
fn a_list_may_reach_the_limit_and_end_with_a_comma() {
    program(&format!("expect len([{}]) == 65536", "0, ".repeat(65_536)));
}

#[test]
fn files_are_limited() {
    let texts: Vec<_> = (0..256).map(|n| (format!("{n}"), format!("import \"{}\"", n + 1))).collect();
    let files: Vec<_> = texts.iter().map(|(name, text)| (&**name, &**text)).collect();
    assert_one_error(compile_with("import \"0\"", &[], &files), "256 files");
}

#[test]
fn the_deepest_calls_of_the_deepest_nesting_fit_the_stack() {
    let (open, close) = ("(false or true and 0 < 0 + 1 * len([".repeat(21), "]))".repeat(21));
    program(&(lines(63, |n| format!("let f{n}() = {open}f{}(){close}", n + 1)) + "let f63() = 1\nexpect f0()"));
}

#[test]
fn a_full_mesh_of_64_ports_compiles() {
    let program = program(
        "port p for i in 1..64 like a {}
         stream mesh for i in 1..64, j in 1..64 if i != j like s { from = p[i], to = p[j] }
         test t { send mesh for 1s
           expect mesh[i, j].lost == 0 for i in 1..64, j in 1..64 if i != j }",
    );
    assert_eq!((program.traffic.len(), program.tests[0].criteria().count()), (1 + 64 * 63, 64 * 63));
}
