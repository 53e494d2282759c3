//! Back ends, the analyser, verdicts and reports.
