//! Whose headers a HIP source gets.

use std::path::Path;

use crate::job::write;
use crate::{Error, variable};

/// Where `<hip/hip_runtime.h>` comes from. A source need not include it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Headers {
    /// ROCm's, with its device libraries: all of HIP.
    Rocm,
    /// [This crate's](crate#the-built-in-headers), which need only clang and lld.
    Builtin,
}

macro_rules! with_text {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../include/", $name)))),*] };
}

const BUILTIN: &[(&str, &str)] = with_text![
    "barehip/angles.h",
    "barehip/atomics.h",
    "barehip/block.h",
    "barehip/exponentials.h",
    "barehip/hostcall.h",
    "barehip/integers.h",
    "barehip/language.h",
    "barehip/math.h",
    "barehip/pair.h",
    "barehip/printf.h",
    "barehip/short_float.h",
    "barehip/wave.h",
    "hip/hip_bf16.h",
    "hip/hip_fp16.h",
    "hip/hip_runtime.h",
    "hip/hip_vector_types.h",
];

/// Those that `HIP_BUILD_HEADERS` names.
pub(crate) fn named() -> Result<Option<Headers>, Error> {
    match variable("HIP_BUILD_HEADERS") {
        None => Ok(None),
        Some(name) if name == "rocm" => Ok(Some(Headers::Rocm)),
        Some(name) if name == "builtin" => Ok(Some(Headers::Builtin)),
        Some(other) => Err(Error(format!(
            "HIP_BUILD_HEADERS is {other:?}, and must be rocm or builtin"
        ))),
    }
}

pub(crate) fn write_builtin(folder: &Path) -> Result<(), Error> {
    (BUILTIN.iter()).try_for_each(|(name, text)| write(&folder.join(name), text.as_bytes()))
}
