//! The manual stays true.

mod tables;
mod tutorials;

use std::fs;
use std::path::PathBuf;

use crate::support::{Scratch, project, project_files};

fn pages() -> Vec<PathBuf> {
    [project_files("docs", "md"), project_files("docs/targets", "md"), vec![project("README.md")]].concat()
}

/// The fenced blocks of a page that have this tag.
fn blocks(page: &PathBuf, tag: &str) -> Vec<String> {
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
}

#[test]
fn the_readme_links_every_page() {
    let readme = fs::read_to_string(project("README.md")).unwrap();
    for page in project_files("docs", "md") {
        let link = format!("(docs/{})", page.file_name().unwrap().display());
        assert!(readme.contains(&link), "README.md has no link {link}");
    }
}
