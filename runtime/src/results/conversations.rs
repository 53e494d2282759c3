//! Which conversations of a flow completed, from what each of its steps is missing.

use std::collections::BTreeMap;
use std::ops::Range;

use trafspec_ir::program::Side;
use trafspec_ir::trial::Stream;
use trafspec_wire::tcp_flags::SYN;

use super::StreamResults;

const WORDS: usize = 16;
const PAGE: u64 = 64 * WORDS as u64;

/// The frames of a stream that have not arrived, which for a step of a flow are conversations. It takes memory only where some are lost.
#[derive(Clone, Debug, Default)]
pub(crate) struct Missing {
    /// Nothing from here on has arrived.
    next: u64,
    pages: BTreeMap<u64, [u64; WORDS]>,
    /// These conversations do not count as whole, though the step may have arrived.
    spoilt: BTreeMap<u64, [u64; WORDS]>,
}

/// Returns which word of its page holds the bit of a frame.
fn word(index: u64) -> usize {
    (index % PAGE / 64) as usize
}

impl Missing {
    #[inline]
    pub fn arrived(&mut self, index: u64) {
        if index != self.next {
            self.out_of_turn(index);
        }
        self.next = self.next.max(index + 1);
    }

    #[inline]
    pub fn arrived_in_turn(&mut self, indices: Range<u64>) {
        if indices.start == self.next {
            self.next = indices.end;
        } else {
            indices.for_each(|index| self.arrived(index));
        }
    }

    pub fn spoil(&mut self, index: u64) {
        self.spoilt.entry(index / PAGE).or_default()[word(index)] |= 1 << (index % 64);
    }

    /// Returns the index from which on nothing has arrived.
    pub fn silent_from(&self) -> u64 {
        self.next
    }

    /// Gives the frames from `first` on that are missing although a later one has arrived, in rising order.
    pub fn skipped_from(&self, first: u64) -> impl Iterator<Item = u64> {
        let words = self.pages.range(first / PAGE..).flat_map(|(number, page)| (number * PAGE..).step_by(64).zip(page));
        let indices = words
            .filter(|&(_, &word)| word != 0)
            .flat_map(|(start, word)| (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| start + bit));
        indices.filter(move |&index| index >= first)
    }

    fn out_of_turn(&mut self, index: u64) {
        let mut skipped = self.next;
        while skipped < index {
            let count = (64 - skipped % 64).min(index - skipped);
            self.pages.entry(skipped / PAGE).or_default()[word(skipped)] |=
                (u64::MAX >> (64 - count)) << (skipped % 64);
            skipped += count;
        }
        if let Some(page) = self.pages.get_mut(&(index / PAGE)) {
            page[word(index)] &= !(1 << (index % 64));
            if *page == [0; WORDS] {
                self.pages.remove(&(index / PAGE));
            }
        }
    }

    /// How many conversations none of these is missing.
    fn whole_in<'a>(steps: impl IntoIterator<Item = &'a Self>) -> u64 {
        let steps: Vec<&Self> = steps.into_iter().collect();
        let end = steps.iter().map(|step| step.next).min().unwrap_or(0);
        let mut union: BTreeMap<u64, [u64; WORDS]> = BTreeMap::new();
        for (number, page) in steps.iter().flat_map(|step| step.pages.iter().chain(&step.spoilt)) {
            union.entry(*number).or_default().iter_mut().zip(page).for_each(|(all, word)| *all |= word);
        }
        let words = union.into_iter().flat_map(|(number, page)| (number * PAGE..).step_by(64).zip(page));
        let below_end =
            |(first, word): (u64, u64)| word & !u64::MAX.unbounded_shl(end.saturating_sub(first).min(64) as u32);
        end - words.map(below_end).map(|word| u64::from(word.count_ones())).sum::<u64>()
    }
}

/// Gives each flow's first step its count of completed conversations, and each request its count of transactions.
pub(crate) fn count_conversations(streams: &[Stream], missing: &[Missing], results: &mut [StreamResults]) {
    let carries_data =
        |stream: &Stream, side| stream.step.as_ref().is_some_and(|step| !step.empty_tcp && step.side == side);
    for (first, _) in streams.iter().enumerate().filter(|(_, s)| s.step.as_ref().is_some_and(|step| step.number == 0)) {
        let later = streams[first + 1..].iter().take_while(|s| s.step.as_ref().is_some_and(|step| step.number > 0));
        let end = first + 1 + later.count();
        results[first].completed = Some(Missing::whole_in(&missing[first..end]));
        // No host takes a request on a connection that it has not opened.
        let opens = |at: &usize| streams[*at].step.as_ref().is_some_and(|step| step.flags & SYN != 0);
        let openings: Vec<&Missing> = (first..end).filter(opens).map(|at| &missing[at]).collect();
        // A transaction runs from the client's first data after a response, to the server's last before the next request.
        let (mut request, mut response): (Option<usize>, _) = (None, None);
        for (at, step) in (first..).zip(streams[first..end].iter().map(Some).chain([None])) {
            let asks = step.is_none_or(|step| carries_data(step, Side::Client));
            if let (true, Some(from), Some(to)) = (asks, request, response) {
                results[from].transactions =
                    Some(Missing::whole_in(missing[from..=to].iter().chain(openings.iter().copied())));
                (request, response) = (None, None);
            }
            if asks {
                request.get_or_insert(at);
            } else if request.is_some() && step.is_some_and(|step| carries_data(step, Side::Server)) {
                response = Some(at);
            }
        }
    }
}
