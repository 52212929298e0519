//! Finds a kernel in a file, by any of the names that a user may know it by.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use amdgpu_loader::{CodeObject, Kernel, KernelKind};
use anyhow::{Result, bail};
use hip_rt::Device;
use hip_rt::raw::Choice;

use crate::images::GpuCode;
use crate::names::{demangled, short, split, template};
use crate::output::plain;

const SUGGESTIONS: usize = 5;

/// The kernel, and the code object for `device` that holds it.
pub(super) fn find<'a>(
    file: &'a [u8],
    path: &Path,
    device: &Device,
    wanted: &str,
) -> Result<(Kernel, Cow<'a, [u8]>)> {
    let (mut symbols, mut matches, mut first, mut unfit) =
        (BTreeSet::new(), BTreeSet::new(), None, None);
    let (mut best, spelled, mut has_code) = (None, normalised(wanted), false);
    for code in GpuCode::of(file, path)?.select(device)? {
        has_code = true;
        let code = match code.and_then(Choice::into_code) {
            Ok(code) => code,
            Err(error) => {
                unfit = Some(error);
                continue;
            }
        };
        let kernels = CodeObject::parse(&code)?.kernels().to_vec();
        for kernel in kernels
            .into_iter()
            .filter(|kernel| kernel.kind == KernelKind::Normal)
        {
            if kernel.name == wanted {
                return Ok((kernel, code));
            }
            symbols.insert(kernel.name.clone());
            let fit = fit(&demangled(&kernel.name), &spelled);
            if fit > best {
                (best, first) = (fit, None);
                matches.clear();
            }
            if fit.is_some() && fit == best {
                matches.insert(kernel.name.clone());
                first.get_or_insert_with(|| (kernel, code.clone()));
            }
        }
    }
    match (first, unfit) {
        (Some(found), _) if matches.len() == 1 => Ok(found),
        (Some(_), _) => bail!(
            "{wanted:?} fits several kernels; name one of them in full:{}",
            list(matches.iter())
        ),
        (None, Some(error)) if symbols.is_empty() => Err(error.into()),
        (None, _) if !has_code => bail!("it holds no GPU code"),
        (None, _) if symbols.is_empty() => bail!("it has no kernels"),
        (None, _) => {
            let mut symbols = Vec::from_iter(symbols);
            symbols.sort_by_cached_key(|symbol| distance(symbol, wanted));
            bail!(
                "it has no kernel {wanted:?} for {}. The nearest are:{}",
                device.properties().target,
                list(symbols.iter())
            )
        }
    }
}

/// How well a user's words name a kernel. The greater is the better.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Fit {
    /// They leave out namespaces or template arguments.
    Partly,
    Wholly,
}

/// `wanted` is [`normalised`].
fn fit(function: &str, wanted: &str) -> Option<Fit> {
    let parameters = split(function).map(|(_, types)| format!("({})", types.join(",")));
    let parameters = normalised(&parameters.unwrap_or_default());
    let wanted = wanted.strip_suffix(&parameters).unwrap_or(wanted);
    let name = normalised(short(function));
    if wanted.strip_prefix("::").unwrap_or(wanted) == name {
        return Some(Fit::Wholly);
    }
    let template = normalised(template(function));
    let scopes = template.match_indices("::").map(|(at, _)| at + 2);
    let mut starts = [0].into_iter().chain(scopes);
    let is_named = |start| name.get(start..) == Some(wanted) || template[start..] == *wanted;
    starts.any(is_named).then_some(Fit::Partly)
}

/// One spelling for what source and demangler spell differently: spaces, `const`, unnamed
/// namespaces, a kernel's `void`, and the types of numbers among template arguments.
fn normalised(name: &str) -> String {
    let name = name
        .trim_start_matches("void ")
        .replace("(anonymous namespace)::", "");
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || !c.is_ascii();
    let mut spelled = String::new();
    for piece in name.split_inclusive(|c| !is_in_word(c)) {
        let (mut word, sign) = piece.split_at(piece.trim_end_matches(|c| !is_in_word(c)).len());
        if word.starts_with(|c: char| c.is_ascii_digit()) {
            word = word.trim_end_matches(['u', 'l', 'U', 'L']);
            let before = spelled.trim_end_matches('-');
            if let Some(cast) = before.rfind('(').filter(|_| before.ends_with(')')) {
                spelled.replace_range(cast..before.len(), "");
            }
        }
        spelled += match word {
            "const" => "",
            "unsigned" => "unsigned ",
            "int" if spelled.ends_with("unsigned ") => "",
            _ => word,
        };
        spelled += sign.trim();
    }
    spelled
}

fn distance(symbol: &str, wanted: &str) -> (bool, usize) {
    let start = |name: &str| String::from_iter(name.to_lowercase().chars().take(100));
    let (name, wanted) = (start(short(&demangled(symbol))), start(wanted));
    (
        !name.contains(&wanted),
        strsim::damerau_levenshtein(&name, &wanted),
    )
}

fn list<'a>(symbols: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = symbols.len().saturating_sub(SUGGESTIONS);
    let lines = symbols
        .take(SUGGESTIONS)
        .map(|symbol| format!("\n    {}", plain(&demangled(symbol))));
    let more = (more > 0).then(|| format!("\n    and {more} more, which `barehip inspect` lists"));
    lines.chain(more).collect()
}

#[cfg(test)]
mod tests {
    use super::Fit::{Partly, Wholly};
    use super::*;

    #[test]
    fn a_kernel_is_found_as_its_source_spells_it() {
        let function = "void image::(anonymous namespace)::größe::blur<unsigned int, (Mode)2, (long)-3>(float const*, int)";
        for (wanted, expected) in [
            (function, Some(Wholly)),
            ("::image::größe::blur<unsigned, 2, -3L>", Some(Wholly)),
            ("blur", Some(Partly)),
            ("größe::blur", Some(Partly)),
            ("blur<unsigned int, 2, -3>", Some(Partly)),
            ("blur(const float *, int)", Some(Partly)),
            ("blur<unsigned, 2, 3>", None),
            ("blur<int, 2, -3>", None),
            ("blur(float*)", None),
            ("ße::blur", None),
            ("image::blur", None),
            ("", None),
        ] {
            assert_eq!(fit(function, &normalised(wanted)), expected, "{wanted}");
        }
    }
}
