//! What makes a piece of traffic a flow: many two-way conversations.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trafspec_wire::{Protocol, tcp_flags};

use super::{Expected, Generator, Layer, Packet, Traffic};
use crate::source::{Span, Spanned};
use crate::units::Time;

/// The rest of a flow is in its [`Traffic`], where `rate` and `count` are of conversations, `to` is one port, and a
/// `size` replaces that of every step that carries a payload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Flow {
    /// With every `repeat` and `wait` worked out, in order of time.
    pub steps: Vec<FlowStep>,
    pub step_delay: Time,
    /// Unset, the reverse of the packet.
    pub reply: Option<Spanned<Packet>>,
    /// The server answers the tuple and the sequence numbers that arrive, and `reply` gives only its other headers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reflect: bool,
    pub reply_arrives: Option<Spanned<Packet<Expected>>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FlowStep {
    pub side: Side,
    /// From the start of the conversation.
    pub offset: Time,
    /// As sent: a TCP step written without flags has `ack`. For UDP, 0.
    pub flags: u8,
    /// Without one, a TCP step has no payload, and a UDP step the least that holds the signature.
    pub size: Option<Spanned<Generator>>,
    /// A TCP header that has only options, which replace those of the packet in this step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<Box<Layer>>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Client,
    Server,
}

impl FlowStep {
    /// Gives the step's own options, if it has any, to a packet that ends in TCP.
    pub(crate) fn put_options_in(&self, packet: &mut Packet) {
        let (Some(options), Some(tcp)) = (&self.options, packet.layers.last_mut()) else { return };
        tcp.fields.retain(|field| Protocol::Tcp.optional_fields().iter().all(|option| option.name != field.name));
        tcp.fields.extend(options.fields.iter().cloned());
        tcp.layout.options.clone_from(&options.layout.options);
        tcp.span = options.span;
    }

    pub fn closes(&self) -> bool {
        self.flags & (tcp_flags::FIN | tcp_flags::RST) != 0
    }
}

impl Flow {
    /// From a conversation's first step to its last.
    pub fn length(&self) -> Time {
        self.steps.last().map_or(Time::ZERO, |step| step.offset)
    }

    /// Whether a device can tell from the frames that a conversation is over. That takes a RST, or a FIN from each
    /// side and then an ACK.
    pub fn closes(&self) -> bool {
        let mut has_finished = [false; 2];
        for step in &self.steps {
            let is_last_ack = step.flags & tcp_flags::ACK != 0 && has_finished == [true; 2];
            if is_last_ack || step.flags & tcp_flags::RST != 0 {
                return true;
            }
            has_finished[usize::from(step.side == Side::Server)] |= step.flags & tcp_flags::FIN != 0;
        }
        false
    }
}

impl Traffic {
    pub(crate) fn is_tcp_flow(&self) -> bool {
        self.flow.is_some() && self.packet.value.innermost() == Some(Protocol::Tcp)
    }
}

impl Side {
    pub fn name(self) -> &'static str {
        if self == Self::Client { "client" } else { "server" }
    }

    pub fn other(self) -> Self {
        if self == Self::Client { Self::Server } else { Self::Client }
    }
}
