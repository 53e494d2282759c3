//! Starts a trial's workers, and watches the links and the stop flag while they run.

use std::sync::Barrier;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use trafspec_ir::Nanos;

use super::clock::Clock;
use super::cores::{Cores, Role};
use super::workers::{Receiving, Sending, Shared};

const GLANCE: Duration = Duration::from_millis(10);
const LOOK: Duration = Duration::from_millis(200);

/// Runs the trial to its end. `stopped` is asked often and `look` five times a second; each ends it by saying true.
pub(super) fn supervise(
    cores: &Cores,
    shared: &Shared,
    sending: &mut Sending<'_>,
    receiving: &mut Receiving<'_>,
    stopped: impl Fn() -> bool,
    mut look: impl FnMut(Nanos) -> bool,
) {
    shared.abort.store(stopped(), Relaxed);
    let ready = Barrier::new(if cores.is_single() { 1 } else { 2 });
    let (together, apart) = if cores.is_single() { (Some(sending), None) } else { (None, Some(sending)) };
    thread::scope(|scope| {
        // The receiver starts the clock, so that it is polling before the first frame leaves.
        let mut workers = vec![scope.spawn(|| {
            cores.run_as(Role::Receive, || {
                ready.wait();
                receiving.run(shared.clock.get_or_init(Clock::starting_now), shared, together);
            });
        })];
        if let Some(sending) = apart {
            workers.push(scope.spawn(|| {
                cores.run_as(Role::Send, || {
                    ready.wait();
                    sending.run(shared.clock.wait(), shared);
                });
            }));
        }
        let mut looked = Instant::now();
        // A worker that ends before the trial has settled has panicked, and the other must not wait for it.
        while !workers.iter().any(ScopedJoinHandle::is_finished) {
            thread::sleep(GLANCE);
            let due = shared.clock.get().filter(|_| looked.elapsed() >= LOOK);
            if due.is_some() {
                looked = Instant::now();
            }
            if stopped() || due.is_some_and(|clock| look(clock.now())) {
                break;
            }
        }
        shared.abort.store(true, Relaxed);
    });
}
