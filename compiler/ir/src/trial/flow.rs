//! Lowers a flow to one stream for each step.
//!
//! A TCP conversation's number is in its initial sequence numbers: the client's rises with it and the server's falls.
//! So `seq + ack` is the same in every frame of a step and differs between steps, and either number then gives the
//! conversation. That is how a frame with no payload is recognised.

use trafspec_wire::tcp_flags::{ACK, FIN, SYN};
use trafspec_wire::{FCS_LEN, TCP_FLAGS};

use super::instantiate::{lower, shuffle_round};
use super::reflection::fill_in_tuple;
use super::{Stream, StreamStep};
use crate::program::{Destination, Expected, Flow, FlowStep, Generator, Packet, Port, Send, Side, Traffic};
use crate::source::{Problem, Spanned};
use crate::validate::check_size;

/// Which of a trial's TCP flows this is, so that no two use the same sequence numbers.
#[derive(Clone, Copy)]
pub(super) struct Ordinal {
    pub number: u32,
    pub of: u32,
}

impl Ordinal {
    /// A side's sequence number, `sent` bytes into each conversation.
    fn sequence(self, side: Side, sent: u32) -> Generator {
        let stride = self.of.next_power_of_two();
        let (first, step) = match side {
            Side::Client => (0x0100_0000 + self.number, stride),
            Side::Server => (0xf000_0000 - self.number * ((1 << 30) / stride), stride.wrapping_neg()),
        };
        Generator::Sequence { start: first.wrapping_add(sent), step, side }
    }
}

/// Seeds a reply as its reverse would be seeded, so that both sides draw the same addresses.
fn mirrored<V>(mut reply: Packet<V>, seed: impl FnOnce(&mut Packet<V>)) -> Packet<V> {
    reply.reverse();
    seed(&mut reply);
    reply.reverse();
    reply
}

fn server_side(traffic: &Traffic, flow: &Flow, client: &Traffic) -> Traffic {
    let mut reversed = client.packet.clone();
    reversed.value.reverse();
    let Spanned { value: mut reply, span } = flow.reply.clone().unwrap_or_else(|| reversed.clone());
    if flow.reflect {
        fill_in_tuple(&mut reply, &reversed.value);
    }
    let arrives = flow.reply_arrives.clone().map(|Spanned { value, span }| Spanned {
        value: mirrored(value, |packet: &mut Packet<Expected>| packet.seed_randoms(&traffic.name)),
        span,
    });
    Traffic {
        from: traffic.to.value.ports().first().copied().unwrap_or(traffic.from),
        to: Spanned { value: Destination::Each(vec![traffic.from]), span: traffic.to.span },
        packet: Spanned { value: mirrored(reply, |packet: &mut Packet| packet.seed_randoms(&traffic.name)), span },
        arrives,
        ..client.clone()
    }
}

pub(super) fn lower_flow(
    traffic: &Traffic,
    flow: &Flow,
    send: &Send,
    ports: &[Port],
    ordinal: Ordinal,
) -> Result<Vec<Stream>, Problem> {
    // Each step is lowered as a stream, so it need not carry the others with it.
    let stepless =
        Flow { steps: Vec::new(), step_delay: flow.step_delay, reply: None, reflect: false, reply_arrives: None };
    let client = Traffic { flow: Some(stepless), ..traffic.clone() };
    let server = server_side(traffic, flow, &client);
    let of_steps =
        flow.steps.iter().flat_map(|step| &step.options).flat_map(|tcp| &tcp.fields).map(|field| &field.value);
    let generators = client.packet.value.generators().chain(server.packet.value.generators()).chain(of_steps);
    let shuffle = shuffle_round(traffic, generators);
    let is_tcp = traffic.is_tcp_flow();
    // The sequence space that the client and the server have used.
    let mut used = [0u32; 2];
    let mut streams = Vec::new();
    for (number, step) in flow.steps.iter().enumerate() {
        let (own, other) = if step.side == Side::Client { (0, 1) } else { (1, 0) };
        let mut part = [&client, &server][own].clone();
        let empty_tcp = is_tcp && step.size.is_none();
        (part.size, part.signature) = (traffic.size.clone().filter(|_| !empty_tcp).or(step.size.clone()), !empty_tcp);
        if empty_tcp {
            part.payload = crate::program::Payload::Zeros;
        }
        step.put_options_in(&mut part.packet.value);
        check_size(&part)?;
        let head_len = part.packet.value.header_len();
        if let (true, Some(tcp)) = (is_tcp, part.packet.value.layers.last_mut()) {
            let sides = [Side::Client, Side::Server];
            tcp.set("flags", Generator::Constant(step.flags.into()));
            tcp.set("seq", ordinal.sequence(sides[own], used[own]));
            if step.flags & ACK != 0 {
                tcp.set("ack", ordinal.sequence(sides[other], used[other]));
            }
            let payload = part.size.as_ref().map_or(Ok(0), |size| tcp_payload(size, head_len))?;
            used[own] = used[own].wrapping_add(payload + (step.flags & (SYN | FIN)).count_ones());
        }
        let mut stream = lower(&part, &Send { after: send.after + step.offset, ..send.clone() }, ports, [].iter())?;
        let label = label(step, empty_tcp);
        stream.name = format!("{} {} {label}", traffic.name, number + 1);
        stream.shuffle = shuffle;
        stream.step = Some(StreamStep {
            number,
            label,
            side: step.side,
            flags: step.flags,
            empty_tcp,
            is_reflected: flow.reflect,
        });
        streams.push(stream);
    }
    Ok(streams)
}

fn tcp_payload(size: &Spanned<Generator>, head_len: usize) -> Result<u32, Problem> {
    size.value.constant().map(|size| (size as usize - head_len - FCS_LEN) as u32).ok_or_else(|| {
        Problem::error("a TCP step needs one fixed size, because the sequence numbers after it depend on it")
            .at(size.span, "this varies")
            .help("declare a flow for each size")
    })
}

/// As in `server syn+ack`.
fn label(step: &FlowStep, empty_tcp: bool) -> String {
    let flags = TCP_FLAGS.iter().filter(|&&(_, bit)| step.flags & bit != 0 && (empty_tcp || bit != ACK));
    let words: Vec<&str> = flags.map(|&(name, _)| name).chain((!empty_tcp).then_some("data")).collect();
    format!("{} {}", step.side.name(), words.join("+"))
}
