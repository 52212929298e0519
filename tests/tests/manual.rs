//! The manual's links lead somewhere.

use std::fs;
use std::path::PathBuf;

use xtask::workspace_root;

fn pages() -> Vec<PathBuf> {
    let folders = [".", "docs", "reference", "tests/tests/boundary"];
    let entries = folders.map(|it| fs::read_dir(workspace_root().join(it)).unwrap());
    let paths = entries.into_iter().flatten().map(|it| it.unwrap().path());
    Vec::from_iter(paths.filter(|it| it.extension().is_some_and(|it| it == "md")))
}

/// The anchors that GitHub makes of a page's headings.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    let headings = page.lines().filter(|line| line.starts_with('#'));
    headings.map(|line| {
        let title = line.trim_start_matches(['#', ' ']).to_lowercase();
        let title = title.replace(' ', "-");
        title.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    })
}

#[test]
fn every_link_names_a_file_and_a_heading_that_exist() {
    let (mut count, mut broken) = (0, Vec::new());
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|it| it.split(')').next());
        for link in links.filter(|it| !it.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(file),
            };
            let has_anchor =
                || anchors(&fs::read_to_string(&target).unwrap()).any(|it| it == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", page.display()));
            }
            count += 1;
        }
    }
    assert!(count > 50);
    assert_eq!(broken, [""; 0]);
}
