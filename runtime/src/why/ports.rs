//! Lines about the tester's own ports: the frames that they dropped, and those that were too many for them.

use std::collections::{BTreeMap, HashMap};

use trafspec_ir::program::{Destination, PortId};
use trafspec_ir::units::{BitRate, Exact, Time};

use super::words::counted;
use super::{Explainer, Subject};
use crate::results::{Remark, WhyCode};

/// A port is called oversubscribed only by more than the rounding of the rates.
const ROUNDING: f64 = 1.0001;

impl Explainer<'_> {
    pub(super) fn explain_tester(&mut self) {
        if self.lossy.is_empty() {
            return;
        }
        let subject = Subject { traffic: None, name: "the tester".to_owned() };
        for remark in &self.results.tester.remarks {
            let (frames, what, port) = match remark {
                Remark::RxDropped { frames, port } => (frames, "dropped after they arrived on", port),
                Remark::RxOversize { frames, port } => (frames, "discarded for their length on", port),
                Remark::RxErrors { frames, port } => (frames, "discarded with a bad FCS or length on", port),
                Remark::TrexRxErrors { frames, port } => (frames, "dropped or found damaged on", port),
                Remark::TxDropped { frames, port } => (frames, "dropped before they left", port),
                Remark::QdiscDropped { frames, port, .. } => (frames, "dropped by a qdisc of", port),
                Remark::QdiscHeld { frames, port, .. } => (frames, "still held by a qdisc of", port),
                _ => continue,
            };
            self.add(&subject, WhyCode::TesterDropped, format!("{} {what} {port}", counted(*frames, "frame")));
        }
    }

    pub(super) fn explain_oversubscription(&mut self) {
        let mut first_losses: BTreeMap<PortId, Time> = BTreeMap::new();
        for &id in &self.lossy {
            let stream = self.trial.stream(id);
            let Destination::Each(ports) = &stream.to else { continue };
            // The sizes of a host's answers are not in the spec.
            if stream.answer.is_some() {
                continue;
            }
            for (&port, lost) in ports.iter().zip(self.lost_frames(id).unwrap_or_default()) {
                if let Some(span) = lost.span() {
                    let time = stream.due(span.start);
                    first_losses.entry(port).and_modify(|first| *first = time.min(*first)).or_insert(time);
                }
            }
        }
        let mut offered: HashMap<PortId, f64> = HashMap::new();
        // A replay has only a mean rate, and the device chooses among the ports of `any`.
        for stream in self.trial.streams.iter().filter(|stream| stream.replay.is_none()) {
            let Destination::Each(ports) = &stream.to else { continue };
            for &port in ports {
                if first_losses.get(&port).is_some_and(|time| (stream.start..stream.end()).contains(time)) {
                    *offered.entry(port).or_default() += stream.bit_rate().0.to_f64();
                }
            }
        }
        for (id, time) in first_losses {
            let port = self.trial.port(id);
            let bits = offered.get(&id).copied().unwrap_or_default();
            if bits > port.speed.0.to_f64() * ROUNDING {
                let subject = Subject { traffic: None, name: format!("port {}", port.name) };
                let rate = BitRate(Exact::from(bits.round() as u64));
                let text = format!(
                    "its `speed` is {}, and {rate} was being sent to it at {time}, when a frame for it was first lost",
                    port.speed
                );
                self.add(&subject, WhyCode::Oversubscribed, text);
            }
        }
    }
}
