//! Joins what two analysers counted of one stream.

use super::Tracker;

impl Tracker<'_> {
    /// Takes in the damaged frames that another analyser counted. It counts no others of a stream that it does not own.
    pub fn add_damaged(&mut self, other: &Self) {
        if let Some(theirs) = &other.harmed {
            self.harmed.get_or_insert_default().add_damaged(theirs);
        }
        for path in &other.paths {
            let number = self.path_number(path.port);
            for (ours, theirs) in self.paths[number].tallies.iter_mut().zip(&path.tallies) {
                ours.merge(theirs);
            }
        }
        if let (Some(ours), Some(theirs)) = (&mut self.parts, &other.parts) {
            ours.add_damaged(theirs);
        }
    }
}
