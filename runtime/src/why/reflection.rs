//! Lines about the steps of a flow with `reply = reflect` that were withheld, or that their host could not use.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use trafspec_ir::frames::Endpoints;
use trafspec_ir::trial::StreamId;
use trafspec_wire::Protocol;

use super::Explainer;
use super::words::{self, count};
use crate::results::{Misaddressed, Refusal, RefusedSteps, WhyCode};

/// As in `from 198.18.0.2:1024 to 198.18.1.2:80`.
fn tuple(ip: Protocol, Endpoints { addresses, ports }: Endpoints) -> String {
    let [source, destination] = [0, 1].map(|end| {
        let address = match ip {
            Protocol::Ipv4 => IpAddr::from(Ipv4Addr::from_bits(addresses[end] as u32)),
            _ => Ipv6Addr::from_bits(addresses[end]).into(),
        };
        SocketAddr::new(address, ports[end])
    });
    format!("from {source} to {destination}")
}

impl Explainer<'_> {
    /// Returns how many of a stream's corrupted frames were whole, and refused by their host.
    pub(super) fn refused_frames(&self, id: StreamId) -> u64 {
        self.results.reflected.get(id.index()).map_or(0, |step| step.refused.iter().map(|it| it.frames).sum())
    }

    pub(super) fn explain_reflection(&mut self) {
        let results = self.results;
        // The steps after a flow's first that was withheld are not listed, unless more of them were.
        let mut withheld_before = 0;
        for ((id, stream), reflected) in self.trial.numbered().zip(&results.reflected) {
            let Some(step) = &stream.step else { continue };
            if step.number == 0 {
                withheld_before = 0;
            }
            for refused in &reflected.refused {
                self.explain_refused(id, refused);
            }
            if reflected.withheld > withheld_before {
                let earlier = self.trial.streams[..id.index()].iter().rev().filter_map(|stream| stream.step.as_ref());
                let request = earlier.take(step.number).find(|earlier| earlier.side != step.side);
                let text = format!(
                    "{} withheld, as were the answers after them, because {} had not been received",
                    count(reflected.withheld - withheld_before),
                    request.map(words::step).unwrap_or_default()
                );
                self.add(&self.stream_subject(id), WhyCode::Withheld, text);
                withheld_before = reflected.withheld;
            }
        }
    }

    fn explain_refused(&mut self, id: StreamId, refused: &RefusedSteps) {
        let (code, what) = match refused.refusal {
            Refusal::SharedTuple => (WhyCode::SharedTuple, "with the tuple of another client's open conversation"),
            Refusal::WrongClient => (WhyCode::WrongTuple, "with another tuple than their client's"),
            Refusal::TupleChanged => (WhyCode::WrongTuple, "with another tuple than their conversation began with"),
            Refusal::OtherIpVersion => (WhyCode::WrongTuple, "with another IP version than their host sends"),
            Refusal::Misaddressed(Misaddressed::Mac) => (WhyCode::Misaddressed, "for another MAC than their host's"),
            Refusal::Misaddressed(Misaddressed::Vlan) => (WhyCode::Misaddressed, "on another VLAN than their host's"),
            Refusal::Misaddressed(Misaddressed::Tunnel) => (WhyCode::Misaddressed, "in a tunnel that their host lacks"),
            Refusal::Misaddressed(Misaddressed::NoTunnel) => (WhyCode::Misaddressed, "outside their host's tunnel"),
            Refusal::WrongNumbers => (WhyCode::WrongSequence, "with TCP numbers that do not follow from earlier steps"),
        };
        let frames = count(refused.frames);
        let arrived = tuple(refused.ip, refused.arrived);
        let mut text = format!("{frames} arrived {what}, and count as corrupted; the first was {arrived}");
        if let Some(expected) = refused.expected {
            text += &format!(", not {}", tuple(refused.ip, expected));
        }
        self.add(&self.stream_subject(id), code, text);
    }
}
