//! What every report says of a criterion.

use super::stored::StoredCheck;
use super::{parts, title};

impl StoredCheck {
    pub fn title(&self) -> String {
        title(&self.source, self.binding.as_deref())
    }

    /// The lines that explain a criterion that did not pass.
    pub fn explanation(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.place());
        lines.extend(self.parts.as_ref().map(parts::tally));
        lines.extend(self.comparison());
        lines.extend(self.readings.iter().cloned());
        lines.extend(self.reason.iter().flat_map(|reason| reason.lines()).map(str::to_owned));
        lines.extend(self.parts.iter().flat_map(parts::next_worst));
        lines
    }

    pub fn comparison(&self) -> Option<String> {
        let observed = self.observed_text.as_ref().map(|observed| format!("observed {observed}"));
        let bound = self.bound.as_ref().map(|bound| format!("expected {bound}"));
        observed.into_iter().chain(bound).reduce(|observed, bound| format!("{observed}, {bound}"))
    }

    /// `file:line`, and that line.
    fn place(&self) -> Option<String> {
        let text = self.line_text.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        Some(format!("{}:{}{text}", self.file.as_ref()?, self.line?))
    }
}
