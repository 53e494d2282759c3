//! The manual stays true.

mod rooms;
mod tables;
mod tester_codes;
mod tutorials;
mod why_codes;

use std::fs;
use std::path::PathBuf;

use crate::support::{Scratch, project, project_files};

fn pages() -> Vec<PathBuf> {
    let mut pages = vec![project("README.md")];
    for folder in ["docs", "docs/targets", "docs/internals"] {
        pages.extend(project_files(folder, "md"));
    }
    pages
}

/// The fenced blocks of a page that have this tag.
pub fn blocks(page: &PathBuf, tag: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let fenced = text.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.filter(|(found, _)| *found == tag).map(|(_, block)| format!("{block}\n")).collect()
}

#[test]
fn every_spec_in_the_manual_checks() {
    let specs: Vec<_> = pages().iter().flat_map(|page| blocks(page, "traf")).collect();
    assert!(specs.len() > 1);
    let call = crate::captures::replay::conversations();
    for spec in specs {
        let scratch = Scratch::with_spec(&spec);
        scratch.write("call.pcap", &call);
        scratch.trafspec("check spec.traf").exits(0);
    }
}

#[test]
fn the_readme_shows_what_its_spec_prints() {
    let readme = project("README.md");
    let ran = Scratch::with_spec(&blocks(&readme, "traf")[0]).trafspec("run spec.traf").exits(0);
    assert_eq!(ran.stdout, blocks(&readme, "text")[0]);
    let failed = Scratch::with_spec(&blocks(&readme, "traf").concat()).trafspec("run spec.traf").exits(1);
    assert_eq!(failed.stdout, blocks(&readme, "text")[1]);
}

#[test]
fn the_index_links_every_page() {
    let index = fs::read_to_string(project("docs/README.md")).unwrap();
    for page in pages().iter().filter(|page| !page.ends_with("README.md")) {
        let link = format!("({})", page.strip_prefix(project("docs")).unwrap().display());
        assert!(index.contains(&link), "docs/README.md has no link {link}");
    }
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link} leads to no file", page.display());
            if !heading.is_empty() {
                let linked = fs::read_to_string(&target).unwrap();
                let is_there = linked.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
                assert!(is_there, "{}: {link} leads to no heading", page.display());
            }
        }
    }
}
