//! The trials of `connection_capacity`, in which every conversation stays open until the last has begun.

use trafspec_wire::tcp_flags;

use super::MeasureTraffic;
use crate::limits;
use crate::program::{Flow, FlowStep, Generator, Side, Traffic};
use crate::source::{Problem, Spanned};
use crate::trial::Trial;
use crate::units::{Exact, Time};

impl MeasureTraffic<'_> {
    /// As many as have tuples of their own, and as the flow's `count` and `rate * duration` allow.
    pub fn most_connections(&self) -> u64 {
        let member = &self.members[0];
        let counted = self.program.traffic(member.id).count.map_or(u64::MAX, |count| count.value);
        (member.written * self.measure.duration().0).floor_u64().min(counted).min(member.tuples).max(1)
    }

    /// The flow's opening steps; an exchange often enough to outlast `aging`, and once all are open; its closing steps.
    pub fn holding_trial(&self, count: u64, aging: Option<Time>) -> Result<Trial, Vec<Problem>> {
        let traffic = &self.members[0].traffic;
        let Some(flow) = &traffic.flow else { return self.trial(&[]) };
        let opening = flow
            .steps
            .windows(2)
            .take_while(|pair| !pair[1].closes() && pair[1].offset - pair[0].offset <= flow.step_delay);
        let mut steps = flow.steps[..1 + opening.count()].to_vec();
        let opened = steps[steps.len() - 1].offset;
        let hold = Time(Exact::from(count) / self.members[0].written) + Time::millis(100) + flow.step_delay;
        let exchanges = aging.map_or(1, |aging| (hold.0 / (aging.0 * Exact::ratio(9, 10))).ceil().floor_u64());
        let exchanges = exchanges.clamp(1, limits::STREAMS as u64);

        let reply = flow.reply.as_ref().unwrap_or(&traffic.packet);
        let flags = if traffic.is_tcp_flow() { tcp_flags::ACK } else { 0 };
        let mut now = opened;
        for exchange in 1..=exchanges {
            now = now.max(opened + hold * (Exact::from(exchange) / exchanges.into()));
            // The server goes first: a client's frame could open a lost entry again.
            for (side, packet) in [(Side::Server, reply), (Side::Client, &traffic.packet)] {
                let size =
                    Spanned { value: Generator::Constant(packet.value.default_size(true) as u128), span: traffic.span };
                steps.push(FlowStep { side, offset: now, flags, size: Some(size), options: None, span: traffic.span });
                now = now + flow.step_delay;
            }
        }
        for step in flow.steps.iter().skip_while(|step| !step.closes()) {
            steps.push(FlowStep { offset: now, ..step.clone() });
            now = now + flow.step_delay;
        }
        let count = Some(Spanned { value: count, span: self.measure.span });
        let held = Traffic { count, flow: Some(Flow { steps, ..flow.clone() }), ..traffic.clone() };
        let trial =
            self.assemble(vec![(self.send(self.members[0].id, self.measure.warmup, None), held)], now + hold)?;
        let overloads = trial.overloads();
        if overloads.is_empty() { Ok(trial) } else { Err(overloads) }
    }
}
