//! Environment variables, read in one way. `docs/commands.md` lists them.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use kfd_ioctl::GpuOptions;

use super::error::{Error, Result, error};
use super::gfx_override::parse_gfx_version;

const DEFAULT_QUEUES: usize = 4;
const MOST_QUEUES: usize = 128;

/// What a variable holds.
#[derive(Clone, Copy)]
enum Form {
    Switch,
    Number,
    /// One of those in [`Settings`].
    Setting,
    /// Text that can be checked only against the GPUs or the file system.
    Text,
}

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";
const KNOWN: &[(&str, Form)] = &[
    ("AMD_LOG_LEVEL", Form::Number),
    ("AMD_LOG_LEVEL_FILE", Form::Text),
    ("AMD_LOG_MASK", Form::Number),
    ("BAREHIP_ABORT_ON_FAULT", Form::Setting),
    ("BAREHIP_CHECK_MEMORY", Form::Setting),
    ("BAREHIP_GRAPH_PM4", Form::Setting),
    ("BAREHIP_SMALL_SAVE_AREA", Form::Setting),
    ("CUDA_VISIBLE_DEVICES", Form::Text),
    ("GPU_MAX_HW_QUEUES", Form::Setting),
    ("HIP_ENABLE_DEFERRED_LOADING", Form::Switch),
    ("HIP_FORCE_DEV_KERNARG", Form::Setting),
    ("HIP_LAUNCH_BLOCKING", Form::Setting),
    ("HIP_VISIBLE_DEVICES", Form::Text),
    ("HSA_ENABLE_SDMA", Form::Setting),
    ("HSA_HIGH_PRECISION_MODE", Form::Setting),
    ("HSA_NO_SCRATCH_RECLAIM", Form::Setting),
    (OVERRIDE, Form::Text),
    ("HSA_SCRATCH_SINGLE_LIMIT", Form::Setting),
    ("HSA_USE_SVM", Form::Setting),
    ("HSA_XNACK", Form::Setting),
    ("ROCM_KPACK_DEBUG", Form::Text),
    ("ROCM_KPACK_DISABLE", Form::Text),
    ("ROCM_KPACK_PATH", Form::Text),
    ("ROCM_KPACK_PATH_PREFIX", Form::Text),
    ("ROCR_VISIBLE_DEVICES", Form::Text),
];

/// Typed text without what shells, editors and lists leave around it: spaces, a line end, quotes
/// and last commas.
pub fn tidy(text: &str) -> &str {
    let is_padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}');
    text.trim_start_matches(is_padding)
        .trim_end_matches(|c| is_padding(c) || c == ',')
}

/// The process's own variables.
pub(crate) fn from_environment(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().into_owned())
}

/// The file that `barehip run --trace` wants records appended to.
pub(crate) fn trace_records() -> Option<&'static Path> {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let path = std::env::var_os("BAREHIP_TRACE_RECORDS");
        path.filter(|path| !path.is_empty()).map(PathBuf::from)
    });
    PATH.as_deref()
}

/// Whether the process runs under `barehip run --trace`.
pub fn is_traced() -> bool {
    trace_records().is_some()
}

/// The variable's tidied text. Empty is unset.
pub(super) fn text_variable(variables: Variables, name: &str) -> Option<String> {
    Some(tidy(&variables(name)?).to_owned()).filter(|text| !text.is_empty())
}

fn refusal(name: &str, text: &str, wanted: &str) -> Error {
    let shown = String::from_iter(text.chars().take(40));
    error!(
        InvalidValue,
        "{name} is {shown:?}; give {wanted}, or unset it"
    )
}

/// What `parse` makes of the variable's text in lower case.
fn read<T>(
    variables: Variables,
    name: &str,
    wanted: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let value = |text: String| {
        parse(&text.to_ascii_lowercase()).ok_or_else(|| refusal(name, &text, wanted))
    };
    text_variable(variables, name).map(value).transpose()
}

fn as_number(word: &str) -> Option<i64> {
    match (word, word.strip_prefix("0x")) {
        ("true" | "yes" | "on", _) => Some(1),
        ("false" | "no" | "off", _) => Some(0),
        (_, Some(digits)) => i64::from_str_radix(digits, 16).ok(),
        (_, None) => word.parse().ok(),
    }
}

fn number(variables: Variables, name: &str) -> Result<Option<i64>> {
    read(variables, name, "a whole number", as_number)
}

fn switch(variables: Variables, name: &str) -> Result<Option<bool>> {
    read(variables, name, "1 or 0", |word| {
        Some(as_number(word)? != 0)
    })
}

/// The process's variable of this name, as a number.
pub fn number_variable(name: &str) -> Result<Option<i64>> {
    number(&from_environment, name)
}

/// The process's variable of this name, as a switch.
pub fn switch_variable(name: &str) -> Result<Option<bool>> {
    switch(&from_environment, name)
}

/// Which end of each allocation is guarded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Checking {
    Off,
    Start,
    End,
    /// The start, and the end too if the driver checks accesses against the size that it is given.
    Exact,
}

/// What the variables say of how a runtime behaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Settings {
    /// Hardware queues for a device's streams of one priority.
    pub(crate) queues: usize,
    pub(crate) launches_block: bool,
    /// `None` leaves it to the chip.
    pub(crate) arguments_on_device: Option<bool>,
    pub(crate) gpu: GpuOptions,
    pub(crate) uses_copy_engines: bool,
    /// The most bytes of scratch memory that a queue keeps, in place of the default.
    pub(crate) kept_scratch: Option<u64>,
    /// `None` if the variable is not set.
    pub(crate) checking: Option<Checking>,
    pub(crate) aborts_on_fault: bool,
    pub(crate) graphs_use_pm4: bool,
    pub(crate) uses_svm: bool,
    /// Whether GPUs are to retry page faults, if that is not left to the driver.
    pub(crate) xnack: Option<bool>,
}

impl Settings {
    pub(crate) fn read(variables: Variables) -> Result<Self> {
        let wanted = "a whole number of at least 1";
        let queues = read(variables, "GPU_MAX_HW_QUEUES", wanted, |word| {
            word.parse::<usize>().ok().filter(|&count| count > 0)
        })?;
        let wanted = "1, underruns, exact or 0";
        let checking = read(
            variables,
            "BAREHIP_CHECK_MEMORY",
            wanted,
            |word| match word {
                "underruns" => Some(Checking::Start),
                "exact" => Some(Checking::Exact),
                _ if as_number(word)? == 0 => Some(Checking::Off),
                _ => Some(Checking::End),
            },
        )?;
        let limit = read(
            variables,
            "HSA_SCRATCH_SINGLE_LIMIT",
            "a number of bytes",
            |word| word.parse().ok(),
        )?;
        let keeps_all = switch(variables, "HSA_NO_SCRATCH_RECLAIM")?.unwrap_or(false);
        Ok(Self {
            kept_scratch: keeps_all.then_some(u64::MAX).or(limit),
            queues: queues.unwrap_or(DEFAULT_QUEUES).min(MOST_QUEUES),
            launches_block: switch(variables, "HIP_LAUNCH_BLOCKING")?.unwrap_or(false),
            arguments_on_device: switch(variables, "HIP_FORCE_DEV_KERNARG")?,
            gpu: GpuOptions {
                high_precision: switch(variables, "HSA_HIGH_PRECISION_MODE")?.unwrap_or(false),
                small_save_area: switch(variables, "BAREHIP_SMALL_SAVE_AREA")?.unwrap_or(false),
            },
            uses_copy_engines: switch(variables, "HSA_ENABLE_SDMA")?.unwrap_or(true),
            checking,
            graphs_use_pm4: switch(variables, "BAREHIP_GRAPH_PM4")?.unwrap_or(false),
            uses_svm: switch(variables, "HSA_USE_SVM")?.unwrap_or(true),
            xnack: switch(variables, "HSA_XNACK")?,
            aborts_on_fault: switch(variables, "BAREHIP_ABORT_ON_FAULT")?.unwrap_or(false),
        })
    }
}

/// One of the runtime's variables that is set, or one that was meant as such.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variable {
    /// The name, as it was set.
    pub name: String,
    /// The value, as it was set.
    pub value: String,
    /// What is wrong, with the remedy. What depends on the GPUs shows only when they are opened.
    pub problem: Option<String>,
}

/// The process's variables that concern the runtime, by name.
pub fn variables_in_force() -> Vec<Variable> {
    let all = std::env::vars_os();
    let known =
        all.filter_map(|(name, value)| check_variable(name.to_str()?, &value.to_string_lossy()));
    let mut known = Vec::from_iter(known);
    known.sort_by(|a, b| a.name.cmp(&b.name));
    known
}

fn check_variable(name: &str, value: &str) -> Option<Variable> {
    let proper = name.trim().to_ascii_uppercase();
    let general = if proper.starts_with(OVERRIDE) {
        OVERRIDE
    } else {
        &proper
    };
    let &(_, form) = KNOWN.iter().find(|(known, _)| *known == general)?;
    let alone: Variables = &|asked| (asked == name).then(|| value.to_owned());
    let checked = match form {
        _ if name != proper => Err(error!(
            InvalidValue,
            "{name:?} has no effect; spell it {}",
            proper.escape_debug()
        )),
        Form::Switch => switch(alone, name).map(drop),
        Form::Number => number(alone, name).map(drop),
        Form::Setting => Settings::read(alone).map(drop),
        Form::Text if general == OVERRIDE => text_variable(alone, name)
            .map_or(Ok(()), |text| parse_gfx_version(name, &text).map(drop)),
        Form::Text => Ok(()),
    };
    Some(Variable {
        name: name.into(),
        value: value.into(),
        problem: checked.err().map(|error| error.to_string()),
    })
}

/// Gives an environment variable's text.
pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[cfg(test)]
mod tests;
