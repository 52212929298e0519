//! The list of deliberate differences, read from its table in `differences.md`.

use crate::facts::Difference;

const HEADING: &str = "| Where | GPUs | AMD | barehip | Why |";

/// In each text, `*` stands for anything.
struct Entry {
    place: String,
    amd: String,
    ours: String,
}

pub(crate) struct List(Vec<Entry>);

impl List {
    pub(crate) fn of(gpu: &str) -> Self {
        let page = include_str!("differences.md");
        Self::parse(page, gpu)
    }

    /// The entries that apply to `gpu`: one for each place that a row names.
    fn parse(page: &str, gpu: &str) -> Self {
        let table = page.lines().skip_while(|line| *line != HEADING).skip(2);
        let mut entries = Vec::new();
        for row in table.take_while(|line| line.starts_with('|')) {
            let cells = Vec::from_iter(row.split('|').map(str::trim));
            let ["", places, gpus, amd, ours, reason, ""] = cells[..] else {
                panic!("a row needs five cells: {row}");
            };
            let (places, amd, ours) = (code_spans(places), code_spans(amd), code_spans(ours));
            let ([_, ..], [amd], [ours]) = (&places[..], &amd[..], &ours[..]) else {
                panic!("a row needs a place, and one value for each runtime: {row}");
            };
            assert!(!reason.is_empty(), "a row needs a reason: {row}");
            if gpus == "All" || code_spans(gpus).iter().any(|gpus| matches(gpus, gpu)) {
                entries.extend(places.into_iter().map(|place| Entry {
                    place,
                    amd: amd.clone(),
                    ours: ours.clone(),
                }));
            }
        }
        assert!(!entries.is_empty(), "no rows under {HEADING}");
        Self(entries)
    }

    /// A line for each difference that is not listed.
    pub(crate) fn unlisted(&self, differences: &[Difference]) -> Vec<String> {
        (differences.iter())
            .filter(|found| !self.0.iter().any(|entry| entry.covers(found)))
            .map(|Difference { place, amd, ours }| {
                format!("not listed: {place}: AMD has {amd}, barehip {ours}")
            })
            .collect()
    }

    /// Those, and a line for each entry that is not needed.
    pub(crate) fn check(&self, differences: &[Difference]) -> Vec<String> {
        let unused = (self.0.iter())
            .filter(|entry| !differences.iter().any(|found| entry.covers(found)))
            .map(|Entry { place, amd, ours }| {
                format!("no longer occurs: {place}: AMD has {amd}, barehip {ours}")
            });
        self.unlisted(differences)
            .into_iter()
            .chain(unused)
            .collect()
    }
}

impl Entry {
    fn covers(&self, difference: &Difference) -> bool {
        matches(&self.place, &difference.place)
            && matches(&self.amd, &difference.amd)
            && matches(&self.ours, &difference.ours)
    }
}

fn code_spans(cell: &str) -> Vec<String> {
    cell.split('`').skip(1).step_by(2).map(Into::into).collect()
}

fn matches(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == text,
        Some((start, end)) => (text.strip_prefix(start)).is_some_and(|rest| rest.ends_with(end)),
    }
}

#[test]
fn a_row_covers_only_its_places_values_and_gpus() {
    let page = format!(
        "{HEADING}\n|-|\n| `a/*/x`, `b` | `gfx9*` | `1` | `2` | Why. |\n| `d` | All | `*` | `0` | Why. |\n\
         | `c` | `gfx942`, `gfx1*` | `1` | `0` | Why. |"
    );
    let found = [
        ("a/k/x", "1", "2"),
        ("a/k/y", "1", "2"),
        ("b", "1", "3"),
        ("c", "1", "0"),
    ];
    let found = found.map(|(place, amd, ours)| Difference {
        place: place.into(),
        amd: amd.into(),
        ours: ours.into(),
    });
    assert_eq!(
        List::parse(&page, "gfx90a").check(&found),
        [
            "not listed: a/k/y: AMD has 1, barehip 2",
            "not listed: b: AMD has 1, barehip 3",
            "not listed: c: AMD has 1, barehip 0",
            "no longer occurs: b: AMD has 1, barehip 2",
            "no longer occurs: d: AMD has *, barehip 0",
        ]
    );
}
