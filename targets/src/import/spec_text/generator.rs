//! Generators as a spec writes them.

use trafspec_ir::program::Generator;
use trafspec_wire::FieldKind;

pub fn imix() -> Generator {
    Generator::Mix { values: vec![64, 594, 1518], weights: vec![7, 4, 1] }
}

pub fn show_field(generator: &Generator, kind: FieldKind) -> String {
    show(generator, kind, "")
}

pub fn show_size(generator: &Generator) -> String {
    if *generator == imix() { "imix".to_owned() } else { show(generator, FieldKind::Number, "B") }
}

fn show(generator: &Generator, kind: FieldKind, unit: &str) -> String {
    let one = |value: u128| kind.show(value) + unit;
    let list = |values: &[u128]| format!("[{}]", values.iter().copied().map(one).collect::<Vec<_>>().join(", "));
    let unless_one =
        |name, value: u128, text: String| if value == 1 { String::new() } else { format!(", {name} = {text}") };
    let held = |every: u64| unless_one("every", every.into(), every.to_string());
    match (generator.constant(), generator) {
        (Some(value), _) => one(value),
        (_, &Generator::Counter { start, step, count, every, down }) => {
            let is_address = matches!(kind, FieldKind::Mac | FieldKind::Ipv4 | FieldKind::Ipv6);
            let step = unless_one("step", step, if is_address { kind.show(step) } else { step.to_string() });
            format!("{}({}, count = {count}{step}{})", if down { "dec" } else { "inc" }, one(start), held(every))
        }
        (_, Generator::Cycle { values, every }) => format!("cycle({}{})", list(values), held(*every)),
        (_, Generator::Mix { values, weights }) => format!("mix({}, {weights:?})", list(values)),
        (_, &Generator::Random { min, max, .. }) => format!("random({}, {})", one(min), one(max)),
        _ => "bad".to_owned(),
    }
}
