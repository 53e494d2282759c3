//! A test's own names must not make it test something else than it seems to.

use crate::support::*;

fn refusal(test: &str) -> Option<String> {
    let compiled = try_compile(&format!(
        "{PORTS}stream s {{ from = a, to = b, packet = {UDP}, rate = 1kpps, count = 10 }}
        let outer = [s]
        test t {{\n{test}\n}}"
    ));
    compiled.program.is_none().then(|| format!("{:?}", compiled.diagnostics))
}

#[test]
fn a_result_that_is_named_in_one_trial_is_not_compared_with_itself_in_another() {
    let test = |saved: &str, criterion: &str| {
        refusal(&format!(
            "trial idle {{ send s\n let saved = {saved} }}\n trial loaded {{ send s\n expect {criterion} }}"
        ))
    };
    assert!(test("s.received", "s.received >= saved").unwrap().contains("write `idle.s.received`"));
    assert_eq!(test("idle.s.received", "s.received >= saved"), None);
    assert_eq!(test("s.lost == 0", "saved"), None);
}

#[test]
fn a_later_trial_does_not_adapt_the_stream_of_an_earlier_one() {
    let large = "trial large { stream s like s { size = 1518B }\n send s }";
    assert!(refusal(&format!("trial small {{ send s }}\n{large}")).unwrap().contains("in the whole test"));
    assert_eq!(refusal(large), None);
}

#[test]
fn an_adapted_stream_is_not_passed_over_by_an_outer_list() {
    let adapted = "stream s like s { count = 500 }";
    for test in [
        format!("{adapted}\n send outer"),
        format!("search n in 1..2 {{ {adapted}\n send outer\n expect all.lost == 0 }}"),
    ] {
        assert!(refusal(&test).unwrap().contains("this one never is"), "{test}");
    }
    assert_eq!(refusal(&format!("{adapted}\n trial one {{ send outer }}\n trial two {{ send s }}")), None);
}
