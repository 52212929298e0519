//! Whose headers a HIP source gets.

use std::ffi::OsString;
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
    "cmath",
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

/// What is read before the source, when the headers are the built-in ones.
pub(crate) const PRELUDE: &str = "barehip/prelude.h";

/// The headers' parameters and locals have plain names, so a flag such as `-Dwidth=64` is hidden from them.
fn prelude(flags: &[OsString]) -> String {
    let (mut hide, mut restore, mut previous) = (String::new(), String::new(), "");
    for flag in flags.iter().filter_map(|flag| flag.to_str()) {
        let definition = flag
            .strip_prefix("-D")
            .or((previous == "-D").then_some(flag));
        let name = definition.and_then(|it| it.split(['=', '(']).next());
        if let Some(name) = name.filter(|it| it.starts_with(char::is_lowercase)) {
            hide += &format!("#pragma push_macro({name:?})\n#undef {name}\n");
            restore += &format!("#pragma pop_macro({name:?})\n");
        }
        previous = flag;
    }
    format!("{hide}#include <hip/hip_runtime.h>\n{restore}")
}

pub(crate) fn write_builtin(folder: &Path, flags: &[OsString]) -> Result<(), Error> {
    write(&folder.join(PRELUDE), prelude(flags).as_bytes())?;
    (BUILTIN.iter()).try_for_each(|(name, text)| write(&folder.join(name), text.as_bytes()))
}
