//! The instructions of TRex's field engine, as a profile calls them and as the server's JSON-RPC takes them.

use serde_json::{Value as Json, json};
use trafspec_wire::Protocol;

/// What a variable runs through.
#[derive(Clone)]
pub(super) enum Series {
    /// It starts at `min`, or at `max` if it counts down.
    Counter {
        min: u64,
        max: u64,
        step: u64,
        down: bool,
    },
    List(Vec<u64>),
    Random {
        min: u64,
        max: u64,
    },
}

/// Offsets and sizes are in bytes. Names are our own, so they need no escaping.
#[derive(Clone)]
pub(super) enum Instruction {
    /// The variable named by `next` moves on only when this one wraps.
    Variable {
        name: String,
        size: usize,
        series: Series,
        next: Option<String>,
    },
    Write {
        name: String,
        offset: usize,
        add: i64,
    },
    WriteMasked {
        name: String,
        offset: usize,
        size: usize,
        mask: u32,
        shift: usize,
    },
    Trim {
        name: String,
    },
    FixIpv4 {
        offset: usize,
    },
    /// The network card computes the UDP or TCP checksum, and that of the IPv4 header at `ip`.
    Offload {
        ip: usize,
        transport: usize,
        protocol: Protocol,
    },
}

impl Series {
    /// The client library and the server use the same names for these.
    fn arguments(&self) -> Vec<(&'static str, Json)> {
        match *self {
            Self::Counter { min, max, step, down } => vec![
                ("op", json!(if down { "dec" } else { "inc" })),
                ("init_value", json!(if down { max } else { min })),
                ("min_value", json!(min)),
                ("max_value", json!(max)),
                ("step", json!(step)),
            ],
            Self::List(ref values) => vec![("op", json!("inc")), ("step", json!(1)), ("value_list", json!(values))],
            Self::Random { min, max } => vec![
                ("op", json!("random")),
                ("init_value", json!(min)),
                ("min_value", json!(min)),
                ("max_value", json!(max)),
                ("step", json!(1)),
            ],
        }
    }
}

impl Instruction {
    pub fn python(&self) -> String {
        match self {
            Self::Variable { name, size, series, next } => {
                let mut call = format!("STLVmFlowVar(name=\"{name}\", size={size}");
                for (key, value) in series.arguments() {
                    call += &format!(", {key}={value}");
                }
                if let Some(next) = next {
                    call += &format!(", next_var=\"{next}\"");
                }
                call + ", split_to_cores=False)"
            }
            Self::Write { name, offset, add: 0 } => format!("STLVmWrFlowVar(fv_name=\"{name}\", pkt_offset={offset})"),
            Self::Write { name, offset, add } => {
                format!("STLVmWrFlowVar(fv_name=\"{name}\", pkt_offset={offset}, add_val={add})")
            }
            Self::WriteMasked { name, offset, size, mask, shift } => {
                let place = format!("pkt_offset={offset}, pkt_cast_size={size}, mask={mask:#x}, shift={shift}");
                format!("STLVmWrMaskFlowVar(fv_name=\"{name}\", {place})")
            }
            Self::Trim { name } => format!("STLVmTrimPktSize(fv_name=\"{name}\")"),
            Self::FixIpv4 { offset } => format!("STLVmFixIpv4(offset={offset})"),
            Self::Offload { ip, transport, protocol } => {
                let kind = if *protocol == Protocol::Udp { "UDP" } else { "TCP" };
                let place = format!("l3_offset={ip}, l4_offset={transport}");
                format!("STLVmFixChecksumHw({place}, l4_type=CTRexVmInsFixHwCs.L4_TYPE_{kind})")
            }
        }
    }

    pub fn json(&self) -> Json {
        match self {
            Self::Variable { name, size, series, next } => {
                let mut variable = json!({ "type": "flow_var", "name": name, "size": size, "split_to_cores": false });
                for (key, value) in series.arguments() {
                    variable[key] = value;
                }
                if let Some(next) = next {
                    variable["next_var"] = json!(next);
                }
                variable
            }
            Self::Write { name, offset, add } => json!({
                "type": "write_flow_var", "name": name, "pkt_offset": offset, "add_value": add, "is_big_endian": true,
            }),
            Self::WriteMasked { name, offset, size, mask, shift } => json!({
                "type": "write_mask_flow_var", "name": name, "pkt_offset": offset, "pkt_cast_size": size,
                "mask": mask, "shift": shift, "add_value": 0, "is_big_endian": true,
            }),
            Self::Trim { name } => json!({ "type": "trim_pkt_size", "name": name }),
            Self::FixIpv4 { offset } => json!({ "type": "fix_checksum_ipv4", "pkt_offset": offset }),
            Self::Offload { ip, transport, protocol } => {
                let kind = if *protocol == Protocol::Udp { 11 } else { 13 };
                json!({ "type": "fix_checksum_hw", "l2_len": ip, "l3_len": transport - ip, "l4_type": kind })
            }
        }
    }

    /// At least as many bytes as it takes in a request of the client library, which puts a space after each comma.
    pub fn request_bytes(&self) -> usize {
        const WITHOUT_A_LIST: usize = 256;
        let Self::Variable { series: Series::List(values), .. } = self else { return WITHOUT_A_LIST };
        let digits = |value: &u64| value.checked_ilog10().unwrap_or(0) as usize + 1;
        WITHOUT_A_LIST + values.iter().map(|value| digits(value) + 2).sum::<usize>()
    }
}
