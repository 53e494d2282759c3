//! The trial's clock, which starts at one instant on every server.

use std::time::{Duration, Instant};

use trafspec_ir::source::Problem;
use trafspec_ir::units::{Nanos, Time};

use super::ports::Ports;
use crate::backends::remote::Moment;

pub(super) struct StartClock {
    pub start: Instant,
    /// By server: the start in seconds on its own clock.
    pub server_starts: Vec<f64>,
    /// How far a server's start may be from ours.
    pub uncertainty: Duration,
}

fn time(duration: Duration) -> Time {
    Nanos(duration.as_nanos() as u64).time()
}

impl StartClock {
    pub fn starting_in(lead: Duration, ports: &mut Ports) -> Result<Self, Problem> {
        let readings: Vec<_> = ports.servers.iter_mut().map(|server| server.read_clock()).collect::<Result<_, _>>()?;
        let start = Instant::now() + lead;
        Ok(Self {
            start,
            server_starts: readings.iter().map(|it| it.seconds + (start - it.at).as_secs_f64()).collect(),
            uncertainty: readings.iter().map(|it| it.uncertainty).max().unwrap_or_default(),
        })
    }

    /// `None` until the trial starts.
    pub fn elapsed(&self) -> Option<Nanos> {
        Instant::now().checked_duration_since(self.start).map(|elapsed| Nanos(elapsed.as_nanos() as u64))
    }

    /// Zero until the trial starts.
    pub fn now(&self) -> Time {
        time(self.start.elapsed())
    }

    /// A poll that was asked then and has just been answered. Its times count from the earliest that a server started.
    pub fn moment_since(&self, asked: Instant) -> Moment {
        let origin = self.start - self.uncertainty;
        let started = time(2 * self.uncertainty);
        let since_origin = |instant: Instant| time(instant.saturating_duration_since(origin)).max(started);
        Moment { started, asked: since_origin(asked), answered: since_origin(Instant::now()) }
    }
}
