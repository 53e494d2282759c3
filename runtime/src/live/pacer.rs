//! Sends one port's frames on time, and keeps the account of how far it fell short.

use std::io::{self, IoSliceMut};
use std::ops::Range;

use trafspec_ir::lab::Tolerance;
use trafspec_ir::{Burst, Departure, Nanos, Picos, PortId, Sender, Time, Trial};
use trafspec_wire::FRAME_OVERHEAD;

use super::device::{BURST, Transmit};

/// How much idle time on the link a late sender may make up at once. With none, every delay at full load would last.
const CREDIT: Picos = Picos(250_000_000);

struct Buffers<'a, 'b> {
    buffers: &'a mut [IoSliceMut<'b>],
    lengths: &'a mut [u16; BURST],
    count: usize,
    now: Nanos,
}

impl Burst for Buffers<'_, '_> {
    #[inline]
    fn departure_time(&self, _: Picos) -> Nanos {
        self.now
    }

    #[inline]
    fn push(&mut self, _: Departure, len: usize) -> &mut [u8] {
        let at = self.count;
        self.count += 1;
        self.lengths[at % BURST] = len as u16;
        &mut self.buffers[at]
    }
}

pub(super) struct Pacer {
    pub sender: Sender,
    lengths: [u16; BURST],
    /// The frames of the last burst that the device has not taken yet.
    waiting: Range<usize>,
    /// The planned start of the last burst, until the next clock reading has shown how late it left.
    unchecked: Option<Picos>,
    /// When a link of the port's speed would have finished what was sent.
    link_free: Picos,
    picos_per_byte: f64,
    largest_frames_per_pico: f64,
    end: Picos,
    grace: Picos,
    stopped: bool,
    /// No frame left longer after its planned start than this.
    pub lateness: Nanos,
    pub frames: u64,
}

impl Pacer {
    pub fn new(sender: Sender, trial: &Trial, port: PortId, tolerance: Tolerance) -> Self {
        let streams = || trial.streams_from(port).map(|(_, stream)| stream);
        let end = streams().map(|stream| stream.end()).max().unwrap_or(Time::ZERO);
        let largest = streams().map(|stream| stream.sizes.max()).max().unwrap_or_default() + FRAME_OVERHEAD as u32;
        let picos_per_byte = 8e12 / trial.port(port).speed.0.to_f64();
        Self {
            sender,
            lengths: [0; BURST],
            waiting: 0..0,
            unchecked: None,
            link_free: Picos(0),
            picos_per_byte,
            largest_frames_per_pico: 1.0 / (picos_per_byte * f64::from(largest)),
            end: end.picos(),
            grace: (end * tolerance.rate + tolerance.lateness).picos(),
            stopped: false,
            lateness: Nanos(0),
            frames: 0,
        }
    }

    /// Whether the device holds buffers of ours, which no other frame may be written in.
    pub fn is_blocked(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Sends at most one burst, and returns when to call again: [`Picos::NEVER`] once it has finished.
    #[inline]
    pub fn step(&mut self, now: Nanos, device: &mut dyn Transmit) -> io::Result<Picos> {
        let time = now.picos();
        let planned = self.unchecked.filter(|_| self.is_blocked()).unwrap_or(self.sender.next_start());
        // A stall inside the last call delayed its frames, which only this later reading can show.
        if let Some(start) = self.unchecked.take() {
            self.lateness = self.lateness.max(Nanos(now.0.saturating_sub(start.nanos().0)));
        }
        if self.stopped || planned == Picos::NEVER {
            return Ok(Picos::NEVER);
        }
        if time.0 > self.end.max(planned).0.saturating_add(self.grace.0) {
            self.stop();
            return Ok(Picos::NEVER);
        }
        if self.is_blocked() {
            for (position, buffer) in self.waiting.clone().zip(device.buffers()) {
                self.sender.restamp(position, &mut buffer[..self.lengths[position].into()], now);
            }
        } else if planned.max(self.link_free) > time {
            return Ok(planned.max(self.link_free));
        } else {
            self.fill(now, device);
        }
        if self.is_blocked() {
            self.unchecked = Some(planned);
            let taken = device.send(&self.lengths[self.waiting.clone()])?;
            self.waiting.start += taken;
            self.frames += taken as u64;
        }
        Ok(time)
    }

    #[inline]
    fn fill(&mut self, now: Nanos, device: &mut dyn Transmit) {
        let time = now.picos();
        let link_free = self.link_free.0.max(time.0.saturating_sub(CREDIT.0));
        let fit = 1 + ((time.0 - link_free) as f64 * self.largest_frames_per_pico) as usize;
        let buffers = device.buffers();
        let most = fit.min(buffers.len());
        let filled = self.sender.fill(time, most, &mut Buffers { buffers, lengths: &mut self.lengths, count: 0, now });
        self.waiting = 0..filled.frames;
        self.link_free = Picos(link_free + (filled.wire_bytes as f64 * self.picos_per_byte) as u64);
    }

    /// Sends no more, and leaves the frames that the device has not taken out of the count.
    pub fn stop(&mut self) {
        if self.is_blocked() {
            self.sender.give_up(self.waiting.start);
        }
        (self.waiting, self.stopped) = (0..0, true);
    }
}
