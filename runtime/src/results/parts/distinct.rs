//! The different values that some fields had in the frames that arrived.

use foldhash::HashSet;
use trafspec_ir::limits;
use trafspec_ir::matching::FieldReader;

/// Each entry is a part's number followed by the values, all big-endian.
#[derive(Clone, Debug, Default)]
pub(crate) struct DistinctValues {
    seen: HashSet<Box<[u8]>>,
    /// The entries move here, in rising order, once the last frame has arrived.
    sorted: Vec<Box<[u8]>>,
    /// An entry is put together here, so that one that is known needs no allocation.
    entry: Vec<u8>,
    /// More values arrived than are remembered, so any count of them is only a lower bound.
    pub is_full: bool,
}

impl DistinctValues {
    /// A frame that lacks one of the fields has no value.
    pub fn record(&mut self, part: u32, fields: &[FieldReader], frame: &[u8]) {
        self.entry.clear();
        self.entry.extend(part.to_be_bytes());
        for field in fields {
            let Some(value) = field.read(frame) else { return };
            // Leading zeros are left out to save memory, so the length must say where the value ends.
            let zeros = value.leading_zeros() as usize / 8;
            self.entry.push(zeros as u8);
            self.entry.extend(&value.to_be_bytes()[zeros..]);
        }
        self.keep_entry();
    }

    /// Takes in the values that another analyser saw. Neither may be finished.
    pub fn add(&mut self, other: &Self) {
        self.is_full |= other.is_full;
        for entry in &other.seen {
            self.entry.clear();
            self.entry.extend_from_slice(entry);
            self.keep_entry();
        }
    }

    fn keep_entry(&mut self) {
        if self.seen.contains(&self.entry[..]) {
            return;
        }
        if self.seen.len() < limits::DISTINCT_VALUES {
            self.seen.insert(self.entry[..].into());
        } else {
            self.is_full = true;
        }
    }

    /// Call this after the last frame, and before [`Self::of_part`].
    pub fn finish(&mut self) {
        self.sorted.extend(std::mem::take(&mut self.seen));
        self.sorted.sort_unstable();
    }

    /// Returns the values of one part, in a form that is the same for the same values in any stream.
    pub fn of_part(&self, part: u32) -> impl Iterator<Item = &[u8]> {
        let number = part.to_be_bytes();
        let first = self.sorted.partition_point(|entry| entry[..number.len()] < number[..]);
        self.sorted[first..].iter().map_while(move |entry| entry.strip_prefix(&number))
    }
}
