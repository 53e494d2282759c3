//! Starts a trial's workers, and watches the links and the stop flag while they run.

use std::sync::Barrier;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use trafspec_ir::units::Nanos;

use super::clock::Clock;
use super::cores::Cores;
use super::workers::{Receiving, Sending, Shared};

const STOP_POLL: Duration = Duration::from_millis(10);
const LINK_POLL: Duration = Duration::from_millis(200);

/// Runs the trial to its end. `stopped` is called often and `check_links` five times a second.
/// Either ends the trial by returning true. `pause` lets the time between those calls pass.
pub(super) fn supervise(
    cores: &Cores,
    shared: &Shared,
    senders: &mut [Sending<'_>],
    receivers: &mut [Receiving<'_, '_>],
    stopped: impl Fn() -> bool,
    mut check_links: impl FnMut(Nanos) -> bool,
    mut pause: impl FnMut(Duration),
) {
    shared.abort.store(stopped(), Relaxed);
    let mut receivers = receivers.iter_mut();
    let mut jobs = Vec::new();
    for sending in senders {
        match cores.run_to_completion {
            true => jobs.push((Some(sending), receivers.next())),
            false => {
                jobs.extend([(Some(sending), None)].into_iter().chain(receivers.next().map(|it| (None, Some(it)))))
            }
        }
    }
    let (ready, first_receiver) = (&Barrier::new(jobs.len()), usize::from(!cores.run_to_completion));
    thread::scope(|scope| {
        let start = |(number, job): (usize, (Option<_>, Option<_>))| {
            scope.spawn(move || {
                cores.run_as(number, || {
                    ready.wait();
                    // A receiver starts the clock, so that it is polling before the first frame leaves.
                    let clock = match number == first_receiver {
                        true => shared.clock.get_or_init(Clock::starting_now),
                        false => shared.clock.wait(),
                    };
                    match job {
                        (sending, Some(receiving)) => Receiving::run(receiving, clock, shared, sending),
                        (sending, None) => sending.into_iter().for_each(|sending| Sending::run(sending, clock, shared)),
                    }
                });
            })
        };
        let workers: Vec<_> = jobs.into_iter().enumerate().map(start).collect();
        let mut last_check = Instant::now();
        // A worker that ends before the trial has settled has panicked, and the others must not wait for it.
        while !workers.iter().any(ScopedJoinHandle::is_finished) {
            pause(STOP_POLL);
            let due = shared.clock.get().filter(|_| last_check.elapsed() >= LINK_POLL);
            if due.is_some() {
                last_check = Instant::now();
            }
            if stopped() || due.is_some_and(|clock| check_links(clock.now())) {
                break;
            }
        }
        shared.abort.store(true, Relaxed);
    });
}
