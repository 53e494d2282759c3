//! A device's queues, tables and translation, as a spec would write them.

use trafspec_ir::program::{ConnectionTable, MacTable, Meter, Queue, Snooping, Translation};
use trafspec_ir::units::{Quantity, Unit};

use super::join;

/// The arguments that the table was given.
pub(crate) fn table_arguments(table: &ConnectionTable) -> impl Iterator<Item = (&'static str, Quantity)> {
    let rate = table.rate.map(|rate| Quantity::new(rate.0, Unit::ConnectionRate));
    let aging = table.aging.map(|aging| Quantity::new(aging.0, Unit::Time));
    let all = [("size", table.size.map(Quantity::number)), ("rate", rate), ("aging", aging)];
    all.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

pub(crate) fn class_name(code: u8) -> String {
    let named = trafspec_wire::DSCP_NAMES.iter().find(|(_, known)| *known == code);
    named.map_or(code.to_string(), |(name, _)| (*name).to_owned())
}

/// The queue as it would be written, without its defaults.
pub(crate) fn show_queue(queue: &Queue) -> String {
    let list = |codes: &Vec<u8>| format!("[{}]", join(codes, ", ", |code| class_name(*code)));
    let default = Queue::default();
    let parts = [
        Some(queue.classes.as_ref().map_or("rest".to_owned(), list)),
        (queue.priority != default.priority).then(|| format!("priority = {}", queue.priority)),
        (queue.weight != default.weight).then(|| format!("weight = {}", queue.weight)),
        queue.limit.map(|limit| format!("limit = {limit}")),
        queue.meter.map(|Meter { cir, cbs, eir, ebs }| {
            format!("cir = l2({cir}), cbs = {cbs}B, eir = l2({eir}), ebs = {ebs}B")
        }),
    ];
    format!("queue({})", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// The translation as it would be written, without its defaults.
pub(crate) fn show_translation(nat: &Translation) -> String {
    let parts = [
        nat.address.map(|address| format!("address = {address}")),
        (nat.ports != Translation::MOST_PORTS).then(|| format!("ports = {}", nat.ports)),
        nat.server.map(|server| format!("server = {server}")),
        nat.shift.then(|| "shift = true".to_owned()),
        nat.reuse.then(|| "reuse = true".to_owned()),
    ];
    format!("nat({})", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// The address table as it would be written, without its defaults.
pub(crate) fn show_mac_table(table: &MacTable) -> String {
    let parts = [
        table.size.map(|size| format!("size = {size}")),
        table.rate.map(|rate| format!("rate = {rate}")),
        table.aging.map(|aging| format!("aging = {aging}")),
    ];
    format!("mac_table({})", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// The snooping as it would be written, without its defaults.
pub(crate) fn show_snooping(snooping: &Snooping) -> String {
    let Snooping { size, join_delay, leave_delay, floods_unknown, span: _ } = snooping;
    let parts = [
        size.map(|size| format!("size = {size}")),
        join_delay.0.is_positive().then(|| format!("join_delay = {join_delay}")),
        leave_delay.0.is_positive().then(|| format!("leave_delay = {leave_delay}")),
        floods_unknown.then(|| "floods_unknown = true".to_owned()),
    ];
    format!("snooping({})", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}
