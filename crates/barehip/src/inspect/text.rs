//! The report, for people: the targets, and then the kernels of each.

use std::collections::{BTreeMap, BTreeSet};

use amdgpu_loader::Argument;

use super::report::{Code, Listed, Report, limit_name};
use crate::output::{HEADING, WARNING, plain, table};

pub(super) fn of(report: &Report, with_arguments: bool) -> String {
    // A library has a code object for each target and source file.
    let mut by_target = BTreeMap::<_, Vec<_>>::new();
    for code in &report.code {
        (by_target.entry(code.target.to_string()).or_default()).push(code);
    }
    let titles = [
        "Target",
        ">Objects",
        ">Kernels",
        ">Variables",
        ">Bytes",
        "Version",
        "Stored",
    ];
    let mut text = table(titles, by_target.values().map(|objects| summary(objects)));

    for (target, objects) in &by_target {
        let kernels = Vec::from_iter(objects.iter().flat_map(|code| &code.kernels));
        if kernels.is_empty() {
            continue;
        }
        let note = match objects[0].chip {
            None => " (no occupancy: barehip does not drive this GPU)".into(),
            Some(chip) if chip.name == objects[0].target.processor().name() => String::new(),
            Some(chip) => format!(" (occupancy on {})", chip.name),
        };
        text += &format!("\n{HEADING}{target}{HEADING:#}{note}\n");
        text += &table(
            KERNEL_TITLES,
            kernels.iter().map(|listed| kernel_row(listed)),
        );
        if with_arguments {
            text.extend(kernels.iter().map(|listed| arguments(listed)));
        }
    }
    for unread in &report.unread {
        let label = plain(unread.label.as_deref().unwrap_or("the rest of the file"));
        text += &format!(
            "\n{WARNING}Not read:{WARNING:#} {label}: {}\n",
            unread.error
        );
    }
    text
}

fn summary(objects: &[&Code]) -> [String; 7] {
    let sum = |count: fn(&Code) -> usize| objects.iter().map(|code| count(code)).sum::<usize>();
    let each_once = |word: fn(&Code) -> String| {
        let words = BTreeSet::from_iter(objects.iter().map(|code| word(code)));
        Vec::from_iter(words).join(", ")
    };
    [
        objects[0].target.to_string(),
        objects.len().to_string(),
        sum(|code| code.kernels.len()).to_string(),
        sum(|code| code.variables.len()).to_string(),
        sum(|code| code.size).to_string(),
        each_once(|code| code.version.to_string()),
        each_once(|code| code.compression.unwrap_or("plain").into()),
    ]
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
    let spills = u64::from(kernel.vgpr_spill_count) + u64::from(kernel.sgpr_spill_count);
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
        spills.to_string(),
        kernel.lds_size.to_string(),
        format!("{}{stack}", kernel.private_size),
        kernel.wave_size.to_string(),
        listed.block_size.to_string(),
        waves,
        limit.into(),
        listed.demangled.clone(),
    ]
}

fn arguments(listed: &Listed) -> String {
    let kernel = &listed.kernel;
    let mut text = format!("\n{HEADING}{}{HEADING:#}\n", plain(&listed.demangled));
    if listed.demangled != kernel.name {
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
