//! The model of the device, and its queues.

use std::collections::HashMap;
use std::rc::Rc;

use trafspec_ir::limits;
use trafspec_ir::program::{ConnectionTable, Dut, ErroredFrames, Meter, Queue};
use trafspec_ir::units::{BitRate, FrameRate, Quantity, Unit};

use super::flow::connection_rate;
use crate::eval::{Arguments, Builtins, Compiler};
use crate::failure::{Fail, Outcome, error};
use crate::value::{Given, Member, Value, class_name};

pub(crate) const FUNCTIONS: Builtins = &[("queue", queue), ("table", |_, a| table(a))];

const MAX_WEIGHT: u64 = 1_000_000;

impl Compiler<'_> {
    /// Makes this the device of the top level or of a test, whichever `table` is.
    pub(super) fn lower_dut(&mut self, member: &Rc<Member>, table: usize) {
        let dut = self.dut(member).unwrap_or_else(|_| Dut { span: member.span, ..Dut::default() });
        match &self.tables[table].dut {
            None => self.tables[table].dut = Some(dut),
            Some(first) => self.report.add(
                error(member.span, "there is already a `dut` here")
                    .at(first.span, "the first")
                    .help("to model another device, declare it inside the test that uses it"),
            ),
        }
    }

    fn dut(&mut self, dut: &Rc<Member>) -> Outcome<Dut> {
        let ports = self.optional(dut, "ports", |_, given| given.whole("`ports`", 1, limits::MEMBERS as u64));
        let latency = self.optional(dut, "latency", |_, given| match given.time()? {
            time if time > limits::TRIAL_TIME => error(given.span, "`latency` must be at most 30 days").fail(),
            time => Ok(time),
        });
        let fabric = self.optional(dut, "fabric", |_, given| bit_rate(given));
        let largest = trafspec_wire::MAX_FRAME as u64;
        let max_frame = self.optional(dut, "max_frame", |_, given| bytes(given, "`max_frame`", largest));
        let forwarding = self.optional(dut, "forwarding", |_, given| frame_rate(given));
        let buffer = self.optional(dut, "buffer", |_, given| bytes(given, "`buffer`", limits::BUFFER));
        let queues = self.optional(dut, "queues", |this, given| queues(&this.flatten(given)?));
        let connections = self.optional(dut, "connections", |_, given| match &given.value {
            Value::Table(table) => Ok(**table),
            _ => given.mismatch("a table, such as `table(size = 1M, rate = 100kcps, aging = 30s)`").fail(),
        });
        let failover = self.optional(dut, "failover", |_, given| given.time());
        let translation = self.optional(dut, "translation", |_, given| match &given.value {
            Value::Nat(translation) => Ok(**translation),
            _ => given.mismatch("a translation, such as `nat(address = 198.18.1.1, ports = 1000)`").fail(),
        });
        let [forwards_bad_fcs, forwards_runts, forwards_oversize] =
            ["forwards_bad_fcs", "forwards_runts", "forwards_oversize"]
                .map(|name| self.optional(dut, name, |_, given| given.truth()));
        let switching = self.switching(dut);
        self.check_sound(dut)?;
        let default = Dut::default();
        Ok(Dut {
            name: Some(dut.name.clone()),
            span: dut.span,
            ports: ports?.map(|ports| ports as u32),
            latency: latency?.unwrap_or(default.latency),
            fabric: fabric?,
            max_frame: max_frame?.map_or(default.max_frame, |size| size as u32),
            forwarding: forwarding?,
            buffer: buffer?.unwrap_or(default.buffer),
            queues: queues?.unwrap_or(default.queues),
            connections: connections?,
            failover: failover?,
            translation: translation?,
            switching: switching?,
            errored_frames: ErroredFrames {
                forwards_bad_fcs: forwards_bad_fcs?.unwrap_or(false),
                forwards_runts: forwards_runts?.unwrap_or(false),
                forwards_oversize: forwards_oversize?,
            },
        })
    }
}

/// What reading an attribute that is not set gives.
pub(super) fn default_attribute(name: &str) -> Option<Value> {
    let default = Dut::default();
    match name {
        "latency" => Some(Quantity::new(default.latency.0, Unit::Time)),
        "max_frame" => Some(Quantity::new(u64::from(default.max_frame), Unit::Size)),
        "buffer" => Some(Quantity::new(default.buffer, Unit::Size)),
        _ => None,
    }
    .map(Value::Quantity)
}

fn table(arguments: &Arguments) -> Outcome<Value> {
    let ([], [size, rate, aging]) = arguments.take([], ["size", "rate", "aging"])?;
    let size = size.map(|size| size.whole("a table's `size`", 1, limits::FRAMES)).transpose()?;
    let rate = rate.map(|given| {
        let rate = connection_rate(&given)?;
        positive(&given, Quantity::new(rate.0, Unit::ConnectionRate)).map(|()| rate)
    });
    let aging = aging.map(|given| match given.time()? {
        time if time.0.is_positive() && time <= limits::TRIAL_TIME => Ok(time),
        _ => error(given.span, "`aging` must be above 0s and at most 30 days")
            .help("if entries never age, leave it out")
            .fail(),
    });
    let table = ConnectionTable { size, rate: rate.transpose()?, aging: aging.transpose()?, span: arguments.span };
    Ok(Value::Table(Rc::new(table)))
}

fn queue(compiler: &mut Compiler, arguments: &Arguments) -> Outcome<Value> {
    let ([classes], [priority, weight, limit, cir, cbs, eir, ebs]) =
        arguments.take(["classes"], ["priority", "weight", "limit", "cir", "cbs", "eir", "ebs"])?;
    let mut queue = Queue { span: arguments.span, ..Queue::default() };
    if !matches!(classes.value, Value::Word("rest")) {
        let code = |class: &Given| match class.value {
            Value::Word("rest") => error(class.span, "`rest` stands alone").help("write `queue(rest)`").fail(),
            _ => Ok(class.whole("a DSCP", 0, 63)? as u8),
        };
        let mut codes = compiler.flatten(&classes)?.iter().map(code).collect::<Outcome<Vec<_>>>()?;
        if codes.is_empty() {
            return error(classes.span, "this queue takes no class").help("name a DSCP, or write `rest`").fail();
        }
        codes.sort_unstable();
        codes.dedup();
        queue.classes = Some(codes);
    }
    if let Some(priority) = priority {
        queue.priority = i32::try_from(priority.integer()?)
            .map_err(|_| error(priority.span, "`priority` must fit in 32 bits").help("only the order matters"))?;
    }
    if let Some(weight) = weight {
        queue.weight = weight.whole("`weight`", 1, MAX_WEIGHT)? as u32;
    }
    queue.limit = limit.as_ref().map(bit_rate).transpose()?;
    if [&cir, &cbs, &eir, &ebs].iter().any(|given| given.is_some()) {
        let (cir, cbs) = bucket(cir, cbs, "`cbs`")?;
        let (eir, ebs) = bucket(eir, ebs, "`ebs`")?;
        queue.meter = Some(Meter { cir, cbs, eir, ebs });
    }
    Ok(Value::Queue(Rc::new(queue)))
}

/// The rate and the size of one bucket of a meter.
fn bucket(rate: Option<Given>, burst: Option<Given>, burst_name: &str) -> Outcome<(BitRate, u64)> {
    let Some(rate) = rate else {
        return match burst {
            Some(burst) => error(burst.span, format!("{burst_name} has no rate to fill it"))
                .help("`cbs` goes with `cir`, and `ebs` with `eir`")
                .fail(),
            None => Ok((BitRate::ZERO, 0)),
        };
    };
    let burst = burst.map(|burst| bytes(&burst, burst_name, limits::BUFFER)).transpose()?;
    match rate.value {
        Value::Quantity(rate) if rate.unit == Unit::L2BitRate || rate == Quantity::number(0) => {
            Ok((BitRate(rate.value), burst.unwrap_or(Meter::DEFAULT_BURST)))
        }
        _ => rate.mismatch("a bit rate at layer 2").help("a meter counts only frame bytes; write `l2(10Mbps)`").fail(),
    }
}

/// Gives every class exactly one queue.
fn queues(list: &[Given]) -> Outcome<Vec<Queue>> {
    let (mut queues, mut taken) = (Vec::new(), HashMap::new());
    for given in list {
        let Value::Queue(queue) = &given.value else {
            return given.mismatch("a queue, such as `queue([ef], priority = 1)`").fail();
        };
        let classes = queue.classes.as_ref().map_or(vec![None], |codes| codes.iter().copied().map(Some).collect());
        for class in classes {
            if let Some(first) = taken.insert(class, queue.span) {
                let class = class.map_or("`rest`".to_owned(), |code| format!("DSCP {}", class_name(code)));
                return error(queue.span, format!("{class} is in two queues"))
                    .at(first, "the first")
                    .help("a frame goes to one queue, so take it out of the other")
                    .fail();
            }
        }
        queues.push(Queue::clone(queue));
    }
    if !taken.contains_key(&None) {
        queues.push(Queue::default());
    }
    Ok(queues)
}

pub(super) fn bytes(given: &Given, what: &str, most: u64) -> Outcome<u64> {
    match given.value {
        Value::Quantity(size) if size.unit == Unit::Size => {
            size.value.to_whole().filter(|bytes| (64..=most).contains(bytes)).ok_or_else(|| {
                let most = Quantity::new(most, Unit::Size);
                error(given.span, format!("{what} must be a whole number of bytes from 64B to {most}")).into()
            })
        }
        _ => given.lacks_unit("a size", &["B", "KiB"]).fail(),
    }
}

fn bit_rate(given: &Given) -> Outcome<BitRate> {
    match given.value {
        Value::Quantity(rate) if rate.unit == Unit::BitRate => positive(given, rate).map(|()| BitRate(rate.value)),
        _ => given.lacks_unit("a bit rate at layer 1", &["Mbps", "Gbps"]).fail(),
    }
}

pub(super) fn frame_rate(given: &Given) -> Outcome<FrameRate> {
    match given.value {
        Value::Quantity(rate) if matches!(rate.unit, Unit::FrameRate | Unit::Rate) => {
            positive(given, rate).map(|()| FrameRate(rate.value))
        }
        _ => given.lacks_unit("a frame rate", &["pps", "Mpps"]).fail(),
    }
}

fn positive(given: &Given, rate: Quantity) -> Outcome<()> {
    if rate.value.is_positive() {
        return Ok(());
    }
    error(given.span, format!("this rate must be above 0, but it is {rate}")).help("for no limit, leave it out").fail()
}
