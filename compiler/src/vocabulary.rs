//! The attributes of each kind of block, and the parameters of each procedure.

use trafspec_grammar::tree::BlockKind;
use trafspec_ir::program::Procedure;
use trafspec_ir::units::Exact;

const PORT_ATTRIBUTES: &[&str] = &["speed", "mac", "address", "gateway"];

const STREAM_ATTRIBUTES: &[&str] = &[
    "from",
    "to",
    "packet",
    "size",
    "rate",
    "count",
    "burst",
    "burst_rate",
    "burst_gap",
    "fcs",
    "runt",
    "fragment",
    "payload",
    "signature",
    "order",
    "arrives",
    "answer",
    "reassemble",
    "track",
];

const FLOW_ATTRIBUTES: &[&str] = &[
    "from",
    "to",
    "packet",
    "reply",
    "rate",
    "count",
    "order",
    "payload",
    "steps",
    "step_delay",
    "arrives",
    "reply_arrives",
    "track",
];

const REPLAY_ATTRIBUTES: &[&str] = &[
    "from",
    "to",
    "file",
    "speed",
    "rate",
    "loops",
    "rewrite",
    "split",
    "reply_rewrite",
    "readdress",
    "cut",
    "only",
    "skip",
    "max_gap",
    "mtu",
    "push",
    "pop",
];

const DUT_ATTRIBUTES: &[&str] = &[
    "ports",
    "latency",
    "fabric",
    "max_frame",
    "forwarding",
    "buffer",
    "queues",
    "connections",
    "failover",
    "translation",
    "addresses",
    "groups",
    "flush",
    "forwards_bad_fcs",
    "forwards_runts",
    "forwards_oversize",
];

pub(crate) fn attributes_of(kind: BlockKind) -> &'static [&'static str] {
    match kind {
        BlockKind::Port => PORT_ATTRIBUTES,
        BlockKind::Stream => STREAM_ATTRIBUTES,
        BlockKind::Listen => &["on", "match"],
        BlockKind::Dut => DUT_ATTRIBUTES,
        BlockKind::Flow => FLOW_ATTRIBUTES,
        BlockKind::Replay => REPLAY_ATTRIBUTES,
        BlockKind::Header => &[],
    }
}

/// What may follow traffic, a class or a port, beside `.at` and `.step`. The last is a result, and ends the chain.
pub(crate) const SELECTORS: [&str; 6] = ["during", "where", "arrived", "each", "class", "distinct"];

/// Those of them that may follow a `listen`.
pub(crate) const LISTEN_SELECTORS: [&str; 2] = ["arrived", "distinct"];

/// What every procedure takes after its own arguments.
pub(crate) const COMMON: [&str; 7] = ["size", "duration", "settle", "rest", "before", "background", "warmup"];

/// Each procedure with its defaults, and its own parameters. The first of those is its traffic.
pub(crate) fn procedures() -> [(Procedure, &'static [&'static str]); 8] {
    let loss = Exact::whole(0);
    [
        (Procedure::Throughput { loss }, &["streams", "loss", "resolution"]),
        (Procedure::ClassThroughput { loss }, &["streams", "loss", "resolution"]),
        (
            Procedure::Latency { trials: Procedure::LATENCY_TRIALS, tagged: Vec::new() },
            &["streams", "at", "trials", "tagged"],
        ),
        (Procedure::FrameLoss { step: Exact::ratio(1, 10) }, &["streams", "at", "step"]),
        (Procedure::BackToBack { trials: Procedure::BACK_TO_BACK_TRIALS }, &["streams", "at", "trials", "resolution"]),
        (Procedure::ConnectionRate { loss }, &["flows", "loss", "resolution"]),
        (Procedure::ConnectionCapacity, &["flow", "resolution"]),
        (
            Procedure::MlrSearch(Box::default()),
            &["streams", "loss", "duration_sum", "exceed", "width", "timeout", "initial_duration"],
        ),
    ]
}

pub(crate) fn is_procedure(name: &str) -> bool {
    procedures().iter().any(|(procedure, _)| procedure.name() == name)
}

/// Each procedure's name, with all its parameters.
pub(crate) fn procedure_parameters() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    procedures().into_iter().map(|(procedure, own)| (procedure.name(), [own, &COMMON].concat()))
}
