//! The `dut` as a whole, and its state from one trial of a test to the next.

use trafspec_ir::frames::ScheduledFrame;
use trafspec_ir::program::{Dut, Port, PortId};
use trafspec_ir::units::{Exact, FinePicos, Time};

use super::egress::{Egress, Sink};
use super::failover::Downtimes;
use super::memory::Held;
use super::nat::Nat;
use super::switching::Switch;
use super::table::Table;

/// Its times count from the start of the current trial or wait.
pub(super) struct Device {
    pub dut: Dut,
    /// Unused unless the `dut` has one or a trial watches it.
    pub table: Table,
    pub nat: Option<Nat>,
    pub switch: Option<Switch>,
    pub downtimes: Downtimes,
    egresses: Vec<Egress>,
    /// What a frame costs the forwarding engine, and a byte the fabric. Zero where there is no limit.
    frame_time: FinePicos,
    fabric_byte_time: FinePicos,
    engine_free: FinePicos,
    fabric_free: FinePicos,
}

impl Device {
    pub fn new(dut: &Dut, ports: &[Port]) -> Self {
        Self {
            dut: dut.clone(),
            table: Table::new(dut.connections.as_ref()),
            nat: dut.translation.map(|model| Nat::new(model, dut.aging())),
            switch: Switch::new(&dut.switching, ports.len()),
            downtimes: Downtimes::new(dut.failover, ports.len()),
            egresses: ports.iter().enumerate().map(|(at, port)| Egress::new(dut, PortId(at), port.speed)).collect(),
            frame_time: dut.forwarding.map_or(0, |rate| Time(Exact::ONE / rate.0).fine()),
            fabric_byte_time: dut.fabric.map_or(0, |rate| (rate.byte_time() * 2.into()).fine()),
            engine_free: 0,
            fabric_free: 0,
        }
    }

    /// Takes a frame that is wholly in at `now`. Returns false if a copy is dropped.
    #[inline]
    pub fn offer(
        &mut self,
        frame: ScheduledFrame,
        queue: usize,
        to: &[PortId],
        now: FinePicos,
        sink: &mut impl Sink,
    ) -> bool {
        // Both stages keep frames in order, so a frame's way through them is known as soon as it comes in.
        let forwarded = self.engine_free.max(now);
        let through =
            self.fabric_free.max(forwarded).saturating_add(self.fabric_byte_time * FinePicos::from(frame.size));
        let mut copies = 0;
        for port in to {
            let egress = &mut self.egresses[port.0];
            egress.send_until(now, sink);
            if !egress.polices(queue, frame.size, now) && egress.admit(frame, queue, [now, through], sink) {
                copies += 1;
            }
        }
        if copies > 0 {
            (self.engine_free, self.fabric_free) = (forwarded.saturating_add(self.frame_time), through);
        }
        copies == to.len()
    }

    pub fn held(&self) -> Held {
        let connections = self.table.entries() + self.nat.as_ref().map_or(0, Nat::mappings);
        let addresses = self.switch.as_ref().map_or(0, Switch::entries);
        Held { frames: self.egresses.iter().map(Egress::held_frames).sum(), connections, addresses }
    }

    pub fn send_until(&mut self, now: FinePicos, sink: &mut impl Sink) {
        self.egresses.iter_mut().for_each(|egress| egress.send_until(now, sink));
    }

    /// Runs on until `end`, which becomes the new zero of time, so that no test is too long for the clock.
    pub fn finish(&mut self, end: FinePicos, sink: &mut impl Sink) {
        self.send_until(end, sink);
        self.egresses.iter_mut().for_each(|egress| egress.restart_clock(end));
        self.table.restart_clock(end);
        self.nat.iter_mut().for_each(|nat| nat.restart_clock(end));
        self.switch.iter_mut().for_each(|switch| switch.restart_clock(end));
        self.downtimes.restart_clock(end);
        self.engine_free = self.engine_free.saturating_sub(end);
        self.fabric_free = self.fabric_free.saturating_sub(end);
    }
}
