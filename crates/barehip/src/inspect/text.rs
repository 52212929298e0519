//! The report, for people: the targets, and then the kernels of each or a summary of them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use amdgpu_loader::Argument;

use super::report::{Code, Listed, Unread, limit_name};
use super::summary::Summary;
use super::{Arguments, Printer};
use crate::output::{HEADING, WARNING, plain, table};

/// The longest list of kernels that is shown unasked.
const MOST_LINES: usize = 120;
/// The most reasons that are given for parts that were not read.
const MOST_UNREAD: usize = 10;

pub(super) struct Text {
    summary: Summary,
    /// By target. `None` once there are too many kernels to list.
    listed: Option<BTreeMap<String, Vec<Code>>>,
    lists_all: bool,
    with_arguments: bool,
}

impl Text {
    pub(super) fn new(arguments: &Arguments) -> Self {
        Self {
            summary: Summary::default(),
            listed: Some(BTreeMap::new()),
            lists_all: arguments.all || arguments.arguments || arguments.kernel.is_some(),
            with_arguments: arguments.arguments,
        }
    }
}

impl Printer for Text {
    fn add(&mut self, code: Code) {
        self.summary.add(&code);
        if !self.lists_all && self.summary.lines_in_full() > MOST_LINES {
            self.listed = None;
        }
        if let Some(listed) = &mut self.listed {
            (listed.entry(code.target.to_string()).or_default()).push(code);
        }
    }

    fn end(self, unread: &[Unread]) -> io::Result<()> {
        let mut out = anstream::stdout();
        write!(out, "{}", self.summary.targets())?;
        match &self.listed {
            Some(listed) => list(&mut out, listed, self.with_arguments)?,
            None => write!(out, "{}", self.summary.kernels())?,
        }
        write!(out, "{}", not_read(unread))
    }
}

fn list(
    out: &mut impl Write,
    by_target: &BTreeMap<String, Vec<Code>>,
    with_arguments: bool,
) -> io::Result<()> {
    for (target, objects) in by_target {
        let kernels = Vec::from_iter(objects.iter().flat_map(|code| &code.kernels));
        if kernels.is_empty() {
            continue;
        }
        let note = match objects[0].chip {
            None => " (no occupancy: barehip does not drive this GPU)".into(),
            Some(chip) if chip.name == objects[0].target.processor().name() => String::new(),
            Some(chip) => format!(" (occupancy on {})", chip.name),
        };
        let rows = table(KERNEL_TITLES, kernels.iter().map(|it| kernel_row(it)));
        write!(out, "\n{HEADING}{target}{HEADING:#}{note}\n{rows}")?;
        for listed in kernels.iter().filter(|_| with_arguments) {
            write!(out, "{}", arguments(listed))?;
        }
    }
    Ok(())
}

/// A library fails in the same way in each of its source files.
fn not_read(unread: &[Unread]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for Unread { label, error } in unread {
        let label = plain(label.as_deref().unwrap_or("the rest of the file"));
        *counts.entry(format!("{label}: {error}")).or_default() += 1;
    }
    let mut text = String::new();
    for (reason, &count) in counts.iter().take(MOST_UNREAD) {
        let times = (count > 1).then(|| format!(" ({count} times)"));
        let times = times.unwrap_or_default();
        text += &format!("\n{WARNING}Not read:{WARNING:#} {reason}{times}\n");
    }
    if counts.len() > MOST_UNREAD {
        text += "\n--json has the other parts that were not read.\n";
    }
    text
}

/// The name comes last, since a template's may fill a line.
const KERNEL_TITLES: [&str; 12] = [
    ">Args",
    ">VGPRs",
    ">AGPRs",
    ">SGPRs",
    ">Spills",
    ">LDS",
    ">Scratch",
    ">Wave",
    ">Block",
    ">Occupancy",
    "Limited by",
    "Kernel",
];

fn kernel_row(listed: &Listed) -> [String; 12] {
    let kernel = &listed.kernel;
    let stack = if kernel.uses_dynamic_stack { "+" } else { "" };
    let (waves, limit) = listed.occupancy.map_or(("-".into(), "-"), |it| {
        let waves = format!("{}/{}", it.waves_per_simd, it.most_waves_per_simd);
        (waves, limit_name(it.limit))
    });
    [
        kernel.explicit_arguments().count().to_string(),
        kernel.vgpr_count.to_string(),
        kernel.agpr_count.to_string(),
        kernel.sgpr_count.to_string(),
        listed.spills().to_string(),
        kernel.lds_size.to_string(),
        format!("{}{stack}", kernel.private_size),
        kernel.wave_size.to_string(),
        listed.block_size.to_string(),
        waves,
        limit.into(),
        listed.demangled.to_string(),
    ]
}

fn arguments(listed: &Listed) -> String {
    let kernel = &listed.kernel;
    let mut text = format!("\n{HEADING}{}{HEADING:#}\n", plain(&listed.demangled));
    if *listed.demangled != kernel.name {
        text += &format!("Symbol: {}\n", plain(&kernel.name));
    }
    let row = |argument: &Argument| {
        [
            argument.offset.to_string(),
            argument.size.to_string(),
            argument.kind.name().into(),
            argument.type_name.as_deref().unwrap_or_default().into(),
            argument.name.as_deref().unwrap_or_default().into(),
        ]
    };
    let titles = [">Offset", ">Bytes", "Kind", "Type", "Name"];
    text + &table(titles, kernel.arguments.iter().map(row))
}
