//! Lists of options, such as `[mss(1460), sack_ok, raw("fd 02")]`.

use std::rc::Rc;

use trafspec_ir::program::{Expected, Field, Header};
use trafspec_wire::Protocol;

use super::fields::field;
use crate::eval::{Arguments, Builtins, Compiler};
use crate::failure::{Fail, Outcome, error};
use crate::value::{Given, HeaderOption, Value, join};

pub(crate) const FUNCTIONS: Builtins = &[
    ("mss", |c, a| option(c, "mss", a, ["size"])),
    ("window_scale", |c, a| option(c, "window_scale", a, ["shift"])),
    ("timestamps", |c, a| option(c, "timestamps", a, ["value", "echo"])),
    ("router_alert", |c, a| option(c, "router_alert", a, ["value"])),
];

fn option<const N: usize>(
    compiler: &mut Compiler,
    name: &'static str,
    arguments: &Arguments,
    parameters: [&str; N],
) -> Outcome<Value> {
    let values = arguments.exactly(parameters)?;
    // An option has the same fields in each header that takes it, so its values can be checked against any.
    let holder = Protocol::ALL.into_iter().find_map(|protocol| {
        let option = protocol.option_format()?.named().iter().find(|option| option.name == name)?;
        Some((Header::Standard(protocol), option.fields))
    });
    let (header, names) = holder.expect("each of these functions is an option of some header");
    let mut fields = Vec::new();
    for (name, given) in names.iter().zip(&values) {
        compiler.charge(given.value.weight(), given.span)?;
        fields.push(field(&header, name, given)?);
    }
    Ok(Value::HeaderOption(Rc::new(HeaderOption { name, fields })))
}

/// The value of `options = […]`.
pub(super) struct OptionList {
    /// The options without padding, and with 0 for the values that `fields` holds.
    pub bytes: Vec<u8>,
    pub fields: Vec<Field<Expected>>,
}

pub(super) fn list(protocol: Protocol, given: &Given) -> Outcome<OptionList> {
    let format = protocol.option_format().expect("the caller has checked that the header takes options");
    let usual = format.named()[0].name;
    let items = given.value.items().ok_or_else(|| given.mismatch("a list of options, in `[…]`"))?;
    let mut header = vec![0; format.start()];
    let mut fields = Vec::new();
    for item in items {
        if let Value::Packet(packet) = item
            && let [layer] = &packet.layers[..]
            && let Header::Raw(bytes) = &layer.header
        {
            header.extend(bytes);
            continue;
        }
        let (name, values) = match item {
            Value::Word(word) => (*word, &[][..]),
            Value::HeaderOption(option) => (option.name, &option.fields[..]),
            _ => {
                let help = format!("write an option by name, such as `{usual}`, or in hex with `raw(\"…\")`");
                return given.with(item).mismatch("an option").help(help).fail();
            }
        };
        let Some(option) = format.named().iter().find(|option| option.name == name) else {
            let known = join(format.named(), ", ", |option| format!("`{}`", option.name));
            return error(given.span, format!("`{name}` is not an option of `{}`", protocol.name()))
                .help(format!("its options are {known} and `raw(\"…\")`"))
                .fail();
        };
        let start = header.len();
        header.extend(option.blank);
        for value in values {
            if format.find(&header, &value.name) != Some(start) {
                return error(value.span, format!("no receiver would read this `{name}`"))
                    .help("it follows another of its kind, or bytes that end the options; to send it, use `raw(\"…\")`")
                    .fail();
            }
            fields.push(value.clone());
        }
    }
    Ok(OptionList { bytes: header.split_off(format.start()), fields })
}
