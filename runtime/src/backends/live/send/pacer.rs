//! Sends one queue's frames on time, and records how far it fell short.

use std::io::{self, IoSliceMut};
use std::iter::Zip;
use std::ops::Range;
use std::slice::IterMut;

use trafspec_ir::frames::{Burst, Filled, ScheduledFrame};
use trafspec_ir::lab::Tolerance;
use trafspec_ir::program::PortId;
use trafspec_ir::trial::Trial;
use trafspec_ir::units::{Nanos, Picos, Time};
use trafspec_wire::FRAME_OVERHEAD;

use super::backlog::Backlog;
use super::link_budget::LinkBudget;
use super::source::Source;
use crate::backends::burst_timer::BurstTimer;
use crate::backends::live::drivers::device::{BURST, Transmit};
use crate::results::Stalls;

struct Buffers<'a, 'b> {
    /// Each buffer that has no frame yet, with the place for its length.
    unused: Zip<IterMut<'a, IoSliceMut<'b>>, IterMut<'a, u16>>,
    now: Nanos,
}

impl Burst for Buffers<'_, '_> {
    #[inline]
    fn departure_time(&self, _: Picos) -> Nanos {
        self.now
    }

    #[inline]
    fn push(&mut self, _: ScheduledFrame, len: usize) -> &mut [u8] {
        let (buffer, length) = self.unused.next().expect("a burst has no more frames than buffers");
        *length = len as u16;
        buffer
    }
}

#[repr(align(128))]
pub(crate) struct Pacer {
    pub sender: Source,
    lengths: [u16; BURST],
    /// The frames of the last burst that the device has not taken yet.
    waiting: Range<usize>,
    /// The planned start of the last burst, until the next clock reading has shown how late it left.
    unchecked: Option<Picos>,
    link: LinkBudget,
    picos_per_byte: f64,
    largest_frames_per_pico: f64,
    end: Picos,
    grace: Picos,
    stopped: bool,
    /// No frame left longer after its planned start than this.
    pub lateness: Nanos,
    tolerated_lateness: Nanos,
    /// When a frame last left later than the lab allows.
    pub late_until: Option<Nanos>,
    pub frames: u64,
    /// The time written in the frames that the device last took, and their number.
    last_burst: (Nanos, u64),
    /// The frames that were held up after their time was written in them.
    pub stalls: Stalls,
    pub backlog: Backlog,
    /// This is `None` unless a stream of the port has a `burst`, or is short and fast.
    pub burst_timer: Option<Box<BurstTimer>>,
}

impl Pacer {
    pub fn new(sender: Source, link: LinkBudget, trial: &Trial, port: PortId, tolerance: Tolerance) -> Self {
        let streams = || trial.streams_from(port).map(|(_, stream)| stream);
        let end = streams().map(|stream| stream.end()).max().unwrap_or(Time::ZERO);
        let largest = streams().map(|stream| stream.sizes.max()).max().unwrap_or_default() + FRAME_OVERHEAD as u32;
        let picos_per_byte = 8e12 / trial.port(port).speed.0.to_f64();
        Self {
            sender,
            lengths: [0; BURST],
            waiting: 0..0,
            unchecked: None,
            link,
            picos_per_byte,
            largest_frames_per_pico: 1.0 / (picos_per_byte * f64::from(largest)),
            end: end.picos(),
            grace: (end * tolerance.rate + tolerance.lateness).picos(),
            stopped: false,
            lateness: Nanos(0),
            tolerated_lateness: tolerance.lateness.nanos(),
            late_until: None,
            frames: 0,
            last_burst: (Nanos(0), 0),
            stalls: Stalls::default(),
            backlog: Backlog::default(),
            burst_timer: BurstTimer::of(trial, port, tolerance.burst),
        }
    }

    /// Whether the device holds buffers of ours, which no other frame may be written in.
    pub fn is_blocked(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// The planned start of the first frame that has not left, and still may.
    pub fn unsent(&self) -> Picos {
        match self.stopped {
            true => Picos::NEVER,
            false => self.unchecked.filter(|_| self.is_blocked()).unwrap_or(self.sender.next_start()),
        }
    }

    /// Sends at most one burst, of frames planned up to `horizon`.
    /// Returns when to call again: [`Picos::NEVER`] once it has finished.
    #[inline]
    pub fn step(&mut self, now: Nanos, horizon: Picos, device: &mut dyn Transmit) -> io::Result<Picos> {
        let time = now.picos();
        let planned = self.unsent();
        self.sender.note_progress(time, planned);
        // A stall inside the last call delayed its frames, which only this later reading can show.
        if let Some(start) = self.unchecked.take() {
            let lateness = Nanos(now.0.saturating_sub(start.nanos().0));
            self.lateness = self.lateness.max(lateness);
            if lateness > self.tolerated_lateness {
                self.late_until = Some(now);
            }
            if let Some(timer) = &mut self.burst_timer
                && self.waiting.is_empty()
            {
                timer.note_taken(now);
            }
            let (stamped, frames) = self.last_burst;
            let took = Nanos(now.0.saturating_sub(stamped.0));
            if took > Stalls::SHORTEST {
                self.stalls.add(took, frames);
            }
            if self.is_blocked() {
                self.backlog.note_refusal(start, took);
            }
        }
        if planned == Picos::NEVER {
            return Ok(Picos::NEVER);
        }
        if time.0 > self.end.max(planned).0.saturating_add(self.grace.0) {
            self.stop();
            return Ok(Picos::NEVER);
        }
        if self.is_blocked() {
            let frames = device.buffers().iter_mut().zip(&self.lengths[self.waiting.clone()]);
            self.sender.restamp(self.waiting.start, frames.map(|(buffer, &len)| &mut buffer[..len.into()]), now);
        } else if self.sender.plan_ahead(time) {
            // That took a while, so the next burst needs a new reading of the clock.
            return Ok(time);
        } else if planned.max(self.link.free()) > time {
            return Ok(planned.max(self.link.free()));
        } else if planned <= horizon {
            self.fill(now, horizon, device);
        }
        if self.is_blocked() {
            self.unchecked = Some(planned);
            let taken = device.send(&self.lengths[self.waiting.clone()])?;
            self.waiting.start += taken;
            self.frames += taken as u64;
            self.last_burst = (now, taken as u64);
        }
        Ok(time)
    }

    #[inline]
    fn fill(&mut self, now: Nanos, horizon: Picos, device: &mut dyn Transmit) {
        let time = now.picos();
        let fit = 1 + (self.link.room(time) as f64 * self.largest_frames_per_pico) as usize;
        let buffers = device.buffers();
        let most = fit.min(buffers.len());
        let unused = buffers.iter_mut().zip(&mut self.lengths);
        let until = time.min(horizon);
        let filled = match &mut self.burst_timer {
            None => self.sender.fill(now, until, most, &mut Buffers { unused, now }),
            Some(timer) => fill_timed(&mut self.sender, until, most, Buffers { unused, now }, timer),
        };
        self.waiting = 0..filled.frames;
        self.link.spend(time, (filled.wire_bytes as f64 * self.picos_per_byte) as u64);
    }

    /// Sends no more, and leaves the frames that the device has not taken out of the count.
    pub fn stop(&mut self) {
        if self.is_blocked() {
            self.sender.give_up(self.waiting.start);
        }
        (self.waiting, self.stopped) = (0..0, true);
    }
}

/// This is kept out of line, so that a trial without bursts does not pay for it.
#[inline(never)]
fn fill_timed(
    sender: &mut Source,
    until: Picos,
    most: usize,
    buffers: Buffers<'_, '_>,
    timer: &mut BurstTimer,
) -> Filled {
    sender.fill(buffers.now, until, most, &mut TimedBuffers { buffers, timer })
}

/// Shows a timer each frame that is written in some buffers.
struct TimedBuffers<'a, B> {
    buffers: B,
    timer: &'a mut BurstTimer,
}

impl<B: Burst> Burst for TimedBuffers<'_, B> {
    #[inline]
    fn departure_time(&self, planned: Picos) -> Nanos {
        self.buffers.departure_time(planned)
    }

    #[inline]
    fn push(&mut self, frame: ScheduledFrame, len: usize) -> &mut [u8] {
        self.timer.note_written(frame.stream, frame.index, frame.start, self.buffers.departure_time(frame.start));
        self.buffers.push(frame, len)
    }
}

#[cfg(test)]
mod tests {
    use trafspec_compiler::{Input, compile};
    use trafspec_ir::frames::Sender;
    use trafspec_wire::signature::{Signature, TrialTag};

    use super::*;

    const MS: u64 = 1_000_000;

    /// Takes at most `appetite` frames a call, and keeps their signatures.
    struct Recorder {
        buffers: Vec<Vec<u8>>,
        appetite: usize,
        sent: Vec<Signature>,
    }

    impl Transmit for Recorder {
        fn buffers(&mut self) -> &mut [IoSliceMut<'_>] {
            Vec::from_iter(self.buffers.iter_mut().map(|buffer| IoSliceMut::new(buffer))).leak()
        }

        fn send(&mut self, lengths: &[u16]) -> io::Result<usize> {
            let taken = lengths.len().min(self.appetite);
            let frames = self.buffers.iter().zip(&lengths[..taken]);
            self.sent.extend(frames.map(|(buffer, &length)| Signature::at_end(&buffer[..length.into()]).unwrap()));
            self.buffers.rotate_left(taken);
            Ok(taken)
        }
    }

    fn pacer_of(text: &str) -> (Trial, Pacer) {
        let input = Input { name: "spec", text, sets: &[], load: &|_| Ok(String::new()), real_path: |_| None };
        let program = compile(&input).program.unwrap();
        let trial = Trial::new(&program, &program.ports, program.tests[0].trials().next().unwrap().1).unwrap();
        let sender = Source::Planned(Sender::new(&trial, PortId(0), TrialTag::default(), None));
        let pacer =
            Pacer::new(sender, LinkBudget::shared_by(1).next().unwrap(), &trial, PortId(0), Tolerance::default());
        (trial, pacer)
    }

    /// Sends 2,500 frames, each of which needs 1us of the link. The sender always wakes 2ms late, and `cost` gives the
    /// nanoseconds that it takes for the frame with each index.
    fn has_stretched_bursts(pace: &str, cost: fn(u64) -> u64) -> bool {
        let (trial, mut pacer) = pacer_of(&format!(
            "port a {{ speed = 1Gbps }}
            stream s {{ from = a, to = none, packet = eth() / ipv4() / udp(), size = 105B, count = 2500, {pace} }}
            test t {{ send s }}"
        ));
        let mut device = Recorder { buffers: vec![vec![0; 512]; BURST], appetite: BURST, sent: Vec::new() };
        let mut now = 0;
        loop {
            let before = pacer.frames;
            let next = pacer.step(Nanos(now), Picos::NEVER, &mut device).unwrap();
            if next == Picos::NEVER {
                return pacer.burst_timer.unwrap().remark(&trial).is_some();
            }
            now += 1 + (before..pacer.frames).map(cost).sum::<u64>();
            let due = next.nanos().0;
            now = if due > now + MS { due + 2 * MS } else { now.max(due) };
        }
    }

    #[test]
    fn bursts_are_stretched_by_a_slow_sender_and_not_by_a_late_start_or_one_stall() {
        for pace in ["rate = 5kpps, burst = 500", "rate = 100%"] {
            assert!(has_stretched_bursts(pace, |_| 3_000));
            assert!(!has_stretched_bursts(pace, |_| 500));
            assert!(!has_stretched_bursts(pace, |index| if index == 700 { 5 * MS } else { 500 }));
        }
    }

    /// Sends 1000 frames, 100us apart on a link that needs 10us for each, with the first turn at `start`.
    fn send(start: u64, appetite: usize) -> (Pacer, Vec<Signature>) {
        let text = "port a { speed = 100Mbps }
            stream s { from = a, to = none, packet = eth() / ipv4() / udp(), size = 105B, rate = 10kpps }
            test t { send s for 100ms }";
        let (_, mut pacer) = pacer_of(text);
        let mut device = Recorder { buffers: vec![vec![0; 512]; BURST], appetite, sent: Vec::new() };
        let mut now = start;
        while let next = pacer.step(Nanos(now), Picos::NEVER, &mut device).unwrap()
            && next != Picos::NEVER
        {
            now = next.nanos().0.max(now + if appetite == 0 { MS } else { 1000 });
        }
        assert_eq!(pacer.sender.offered().map(|stream| stream.frames).sum::<u64>(), device.sent.len() as u64);
        (pacer, device.sent)
    }

    #[test]
    fn a_late_sender_catches_up_at_the_ports_speed() {
        let (pacer, sent) = send(45 * MS, BURST);
        assert!((45 * MS..46 * MS).contains(&pacer.lateness.0));
        assert!((48 * MS..50 * MS).contains(&pacer.late_until.unwrap().0));
        assert_eq!(sent.iter().filter(|frame| frame.departure <= 46 * MS).count(), 126, "1ms and the credit");
        assert_eq!((sent.len(), sent[999].departure), (1000, 99_900_000));
    }

    #[test]
    fn it_stops_at_the_planned_end_plus_both_tolerances() {
        let (_, sent) = send(110 * MS, BURST);
        assert_eq!((sent.len(), sent[125].departure), (126, 111 * MS));
    }

    #[test]
    fn frames_that_the_device_left_go_later_in_order_with_new_times() {
        let (_, sent) = send(5 * MS, 1);
        assert!(sent.iter().map(|frame| frame.index).eq(0..1000));
        assert!(sent.is_sorted_by(|earlier, later| earlier.departure < later.departure));
        assert!(send(0, 0).1.is_empty());
    }
}
