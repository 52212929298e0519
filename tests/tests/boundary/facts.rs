//! What a record says, by name and with no addresses in it, and how two such accounts differ.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

type Fields = BTreeMap<String, BTreeSet<String>>;

/// Every value that each field of each subject was seen to have.
#[derive(Default)]
pub(crate) struct Facts(BTreeMap<String, Fields>);

impl Facts {
    /// Notes that `subject` exists, even if it has no fields.
    pub(crate) fn mention(&mut self, subject: &str) -> &mut Fields {
        self.0.entry(subject.into()).or_default()
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|subject, _| keep(subject));
    }

    pub(crate) fn add(&mut self, subject: &str, field: &str, value: impl Into<String>) {
        let values = self.mention(subject).entry(field.into()).or_default();
        values.insert(value.into());
    }
}

pub(crate) struct Difference {
    /// `subject/field`, or the subject alone if only one side has it.
    pub(crate) place: String,
    pub(crate) amd: String,
    pub(crate) ours: String,
}

pub(crate) fn compare(amd: &Facts, ours: &Facts) -> Vec<Difference> {
    let mut differences = Vec::new();
    let mut check = |place: String, [amd, ours]: [String; 2]| {
        if amd != ours {
            differences.push(Difference { place, amd, ours });
        }
    };
    for subject in BTreeSet::from_iter(amd.0.keys().chain(ours.0.keys())) {
        match [amd, ours].map(|facts| facts.0.get(subject)) {
            [Some(amd), Some(ours)] => {
                for field in BTreeSet::from_iter(amd.keys().chain(ours.keys())) {
                    // Packets of two types have different fields, and what one lacks is reserved as zero.
                    let values = [amd, ours].map(|fields| match fields.get(field) {
                        Some(values) => Vec::from_iter(values.iter().cloned()).join(" "),
                        None => show(0),
                    });
                    check(format!("{subject}/{field}"), values);
                }
            }
            sides => check(subject.clone(), sides.map(|side| yes(side.is_some()))),
        }
    }
    differences
}

pub(crate) fn show(number: u64) -> String {
    match number {
        0..10_000 => number.to_string(),
        _ => format!("{number:#x}"),
    }
}

pub(crate) fn yes(holds: bool) -> String {
    if holds { "yes" } else { "no" }.into()
}

/// A member that the record must have.
#[track_caller]
pub(crate) fn number(object: &Value, member: &str) -> u64 {
    let number = object[member].as_u64();
    number.unwrap_or_else(|| panic!("the record has no number {member} in {object}"))
}

#[track_caller]
pub(crate) fn text<'a>(object: &'a Value, member: &str) -> &'a str {
    let text = object[member].as_str();
    text.unwrap_or_else(|| panic!("the record has no text {member} in {object}"))
}

/// The fields of a struct that the record must have.
#[track_caller]
pub(crate) fn numbers<'a>(object: &'a Value, member: &str) -> Vec<(&'a str, u64)> {
    let Some(fields) = object[member].as_object() else {
        panic!("the record has no struct {member} in {object}");
    };
    let field = |name: &'a String| (name.as_str(), number(&object[member], name));
    fields.keys().map(field).collect()
}
