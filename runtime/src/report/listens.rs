//! What each `listen` heard in a trial, in words.

use trafspec_ir::program::Metric;

use super::stored::{StoredListen, StoredTrial};
use super::{cell, count};

impl StoredTrial {
    pub fn listen_lines(&self) -> Vec<String> {
        self.listens.iter().map(|(name, listen)| listen_words(name, listen)).collect()
    }
}

fn listen_words(name: &str, listen: &StoredListen) -> String {
    let figures = &listen.figures;
    let mut words = format!("{name}: {} received", cell(figures.get(Metric::Received)));
    if let Some((first, last)) = figures.get(Metric::FirstArrival).zip(figures.get(Metric::LastArrival)) {
        words += &format!(", from {first} to {last}");
    }
    for (frames, what) in [(listen.damaged, "damaged"), (listen.in_doubt, "in doubt")] {
        if frames > 0 {
            words += &format!("; {} more {what}", count(frames));
        }
    }
    words
}
