//! The xena export.

use crate::tester::{Document, Findings, Job};

pub(crate) const TEMPLATES: &[(&str, &str)] = &[];

pub(crate) fn export(job: &Job<'_>, findings: &mut Findings) -> Vec<Document> {
    findings.refuse(job.spec.span, "is not a target yet", "export to pcap");
    Vec::new()
}
