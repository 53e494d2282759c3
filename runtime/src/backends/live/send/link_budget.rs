//! Holds a port's senders to its speed, however late they are.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use trafspec_ir::units::Picos;

/// How much idle time on the link a late sender may make up at once. With none, every delay at full load would last.
const CREDIT: u64 = 250_000_000;
/// The part of the credit that a port's queues may hold between them, booked and not yet used.
const BOOKED: u64 = CREDIT / 4;

/// One queue's use of the time on its port's link.
pub(crate) struct LinkBudget {
    /// The queue may send from then on. Alone, it is when the link would have finished what was sent.
    free: Picos,
    share: Option<Share>,
}

/// Queues book the link in turn, for hundreds of frames at once on a fast port, so they seldom write `booked_until`.
struct Share {
    booked_until: Arc<AtomicU64>,
    booking: u64,
    /// Of this queue's last booking.
    left: u64,
}

impl LinkBudget {
    /// One for each of the queues that send.
    pub fn shared_by(queues: usize) -> impl Iterator<Item = Self> {
        let booked_until = Arc::new(AtomicU64::new(0));
        let share = move || Share { booked_until: booked_until.clone(), booking: BOOKED / queues as u64, left: 0 };
        (0..queues).map(move |_| Self { free: Picos(0), share: (queues > 1).then(&share) })
    }

    #[inline]
    pub fn free(&self) -> Picos {
        self.free
    }

    /// The picoseconds of the link that may be filled now, which must not be before `free`. A frame may overrun them.
    #[inline]
    pub fn room(&self, now: Picos) -> u64 {
        self.share.as_ref().map_or((now.0 - self.free.0).min(CREDIT), |share| share.left)
    }

    #[inline]
    pub fn spend(&mut self, now: Picos, picos: u64) {
        match &mut self.share {
            None => self.free = Picos(self.free.0.max(now.0.saturating_sub(CREDIT)) + picos),
            Some(share) if picos < share.left => share.left -= picos,
            Some(share) => {
                let overrun = picos - share.left;
                let start = |until: u64| until.max(now.0.saturating_sub(CREDIT - BOOKED)) + overrun;
                let book = |until| Some(start(until) + share.booking);
                let (Ok(until) | Err(until)) = share.booked_until.fetch_update(Relaxed, Relaxed, book);
                (self.free, share.left) = (Picos(start(until).saturating_sub(BOOKED)), share.booking);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_queues_fill_the_link_between_them_and_no_more() {
        const MS: u64 = 1_000_000_000;
        for (queues, frame) in [(1, 672_000), (2, 672_000), (5, 672_000), (3, 120_000_000)] {
            let (mut links, mut sent) = (Vec::from_iter(LinkBudget::shared_by(queues)), vec![0; queues]);
            for now in (50 * MS..70 * MS).step_by(1_000_000).map(Picos) {
                for (link, sent) in links.iter_mut().zip(&mut sent).filter(|(link, _)| link.free() <= now) {
                    let picos = (1 + link.room(now) / frame).min(64) * frame;
                    link.spend(now, picos);
                    *sent += picos;
                }
            }
            let most = 20 * MS + CREDIT + queues as u64 * frame + BOOKED;
            assert!((20 * MS..=most).contains(&sent.iter().sum()), "{sent:?}");
            assert!(sent.iter().all(|&sent| sent > 19 * MS / queues as u64), "{sent:?}");
        }
    }
}
