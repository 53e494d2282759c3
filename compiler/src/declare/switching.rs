//! The address table and the multicast groups of a `dut`. The IR checks the ranges of their arguments.

use std::rc::Rc;

use trafspec_ir::limits;
use trafspec_ir::program::{MacTable, Snooping, Switching};

use super::dut::frame_rate;
use crate::eval::{Arguments, Builtins, Compiler};
use crate::failure::{Fail, Outcome};
use crate::value::{Given, Member, Value};

pub(crate) const FUNCTIONS: Builtins = &[("mac_table", |_, a| mac_table(a)), ("snooping", |_, a| snooping(a))];

impl Compiler<'_> {
    pub(super) fn switching(&mut self, dut: &Rc<Member>) -> Outcome<Switching> {
        // `none` lets a `dut` do without what the one that it is `like` has.
        let addresses = self.optional(dut, "addresses", |_, given| match &given.value {
            Value::MacTable(table) => Ok(Some(**table)),
            Value::Word("none") => Ok(None),
            _ => given.mismatch("an address table, such as `mac_table(size = 8192, aging = 300s)`").fail(),
        });
        let groups = self.optional(dut, "groups", |_, given| match &given.value {
            Value::Snooping(snooping) => Ok(Some(**snooping)),
            Value::Word("none") => Ok(None),
            _ => given.mismatch("multicast snooping, such as `snooping(size = 1024, leave_delay = 2s)`").fail(),
        });
        let flush = self.optional(dut, "flush", |_, given| match &given.value {
            Value::Text(name) => Ok(name.to_string()),
            _ => given.mismatch("the name of an action in quotes, such as \"flush\"").fail(),
        });
        Ok(Switching { addresses: addresses?.flatten(), groups: groups?.flatten(), flush: flush? })
    }
}

/// A size of 0 models a device that learns nothing.
fn table_size(size: Option<Given>) -> Outcome<Option<u64>> {
    size.map(|size| size.whole("`size`", 0, limits::FRAMES)).transpose()
}

fn mac_table(arguments: &Arguments) -> Outcome<Value> {
    let ([], [size, rate, aging]) = arguments.take([], ["size", "rate", "aging"])?;
    Ok(Value::MacTable(Rc::new(MacTable {
        size: table_size(size)?,
        rate: rate.as_ref().map(frame_rate).transpose()?,
        aging: aging.as_ref().map(Given::time).transpose()?,
        span: arguments.span,
    })))
}

fn snooping(arguments: &Arguments) -> Outcome<Value> {
    let ([], [size, join_delay, leave_delay, floods_unknown]) =
        arguments.take([], ["size", "join_delay", "leave_delay", "floods_unknown"])?;
    Ok(Value::Snooping(Rc::new(Snooping {
        size: table_size(size)?,
        join_delay: join_delay.as_ref().map(Given::time).transpose()?.unwrap_or_default(),
        leave_delay: leave_delay.as_ref().map(Given::time).transpose()?.unwrap_or_default(),
        floods_unknown: floods_unknown.as_ref().map(Given::truth).transpose()?.unwrap_or(false),
        span: arguments.span,
    })))
}
