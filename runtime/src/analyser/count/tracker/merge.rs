//! Joins what two analysers counted of one stream.

use super::Tracker;

impl Tracker<'_> {
    /// Takes in the frames with damaged signatures, which are all that an analyser counts of a stream not its own.
    pub fn add_damaged(&mut self, other: &Self) {
        for path in &other.paths {
            let number = self.path(path.port);
            self.paths[number].tallies.iter_mut().zip(&path.tallies).for_each(|(ours, theirs)| ours.merge(theirs));
        }
    }
}
