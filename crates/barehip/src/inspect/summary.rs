//! The totals of a file, which take little memory however many kernels it has.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use super::report::Code;
use crate::names;
use crate::output::{plain, table};

/// Rows of kernels in a summary.
const MOST_NAMES: usize = 50;

#[derive(Default)]
pub(super) struct Summary {
    targets: BTreeMap<String, Totals>,
    archives: BTreeSet<PathBuf>,
    /// By name, without template arguments.
    templates: BTreeMap<String, Extremes>,
}

/// A library has a code object for each target and source file.
#[derive(Default)]
struct Totals {
    objects: usize,
    kernels: usize,
    variables: usize,
    bytes: usize,
    versions: BTreeSet<u32>,
    storage: BTreeSet<&'static str>,
}

/// The most that any instance of a template takes, on any target.
#[derive(Default)]
struct Extremes {
    instances: BTreeSet<Rc<str>>,
    vgprs: u32,
    spills: u64,
    lds: u32,
    scratch: u32,
}

impl Summary {
    pub(super) fn add(&mut self, code: &Code) {
        let totals = self.targets.entry(code.target.to_string()).or_default();
        totals.objects += 1;
        totals.kernels += code.kernels.len();
        totals.variables += code.variables.len();
        totals.bytes += code.size;
        totals.versions.insert(code.version);
        totals.storage.insert(code.compression.unwrap_or("plain"));
        self.archives.extend(code.archive.clone());
        for listed in &code.kernels {
            let name = names::template(&listed.demangled);
            let (most, kernel) = (
                self.templates.entry(name.into()).or_default(),
                &listed.kernel,
            );
            most.instances.insert(listed.demangled.clone());
            most.vgprs = most.vgprs.max(kernel.vgpr_count);
            most.spills = most.spills.max(listed.spills());
            most.lds = most.lds.max(kernel.lds_size);
            most.scratch = most.scratch.max(kernel.private_size);
        }
    }

    /// How many lines it would take to list each kernel.
    pub(super) fn lines_in_full(&self) -> usize {
        self.targets.values().map(|it| it.kernels + 4).sum()
    }

    /// A row for each target, and where the code lies if that is not the file itself.
    pub(super) fn targets(&self) -> String {
        let titles = [
            "Target",
            ">Objects",
            ">Kernels",
            ">Variables",
            ">Bytes",
            "Version",
            "Stored",
        ];
        let rows = self.targets.iter().map(|(target, totals)| {
            [
                target.clone(),
                totals.objects.to_string(),
                totals.kernels.to_string(),
                totals.variables.to_string(),
                totals.bytes.to_string(),
                Vec::from_iter(totals.versions.iter().map(u32::to_string)).join(", "),
                Vec::from_iter(totals.storage.iter().copied()).join(", "),
            ]
        });
        let mut text = table(titles, rows);
        for path in &self.archives {
            text += &format!("Archive: {}\n", plain(&path.to_string_lossy()));
        }
        text
    }

    /// A row for each of the templates with the most instances, and how to see more.
    pub(super) fn kernels(&self) -> String {
        let mut templates = Vec::from_iter(&self.templates);
        templates.sort_by_key(|(_, most)| Reverse(most.instances.len()));
        let rows = templates.iter().take(MOST_NAMES).map(|(name, most)| {
            [
                most.instances.len().to_string(),
                most.vgprs.to_string(),
                most.spills.to_string(),
                most.lds.to_string(),
                most.scratch.to_string(),
                name.to_string(),
            ]
        });
        let titles = [
            ">Instances",
            ">VGPRs",
            ">Spills",
            ">LDS",
            ">Scratch",
            "Kernel",
        ];
        let more = match templates.len().saturating_sub(MOST_NAMES) {
            0 => String::new(),
            count => format!("and {count} more\n"),
        };
        format!(
            "\nThe most that any instance of each kernel takes:\n{}{more}\n\
             For each instance and its occupancy, add --kernel TEXT or --all. --gpu keeps to one GPU.\n",
            table(titles, rows)
        )
    }
}
