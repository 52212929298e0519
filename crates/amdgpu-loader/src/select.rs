//! Picks the code object for a device.

use std::borrow::Cow;
use std::ops::Range;

use crate::bundle::{Directory, MAGIC};
use crate::format::{Format, identify};
use crate::target::Fit;
use crate::{Bundle, Entry, Error, Result, Target, bundles, elf};

/// The most targets that an error lists.
const MAX_LISTED: usize = 256;

/// The code object in `image` that best suits `device`.
///
/// `image` is a code object, or one or more bundles joined. Code for the device's own processor
/// beats generic code; then code that names more features wins; then the first. Plain bundles are
/// borrowed from, and entries for other processors are not read. Of compressed bundles, only the
/// one with that code is unpacked, as a stream that ends with the code.
pub fn select<'a>(mut image: &'a [u8], device: &Target) -> Result<Cow<'a, [u8]>> {
    let chosen = match identify(&mut image)? {
        Format::Elf => Cow::Borrowed(image),
        Format::Bundle | Format::CompressedBundle => best_entry(image, device)?,
    };
    // The ELF header decides the target, whatever the bundle's entry is called.
    let target = elf::target_of(&chosen)?;
    if !target.runs_on(device) {
        return Err(Error::NoCodeForTarget {
            wanted: *device,
            found: vec![target.to_string()],
        });
    }
    Ok(chosen)
}

/// The parts of an image that [`select`] may read for any of `devices`, judged from its first
/// bytes. Of a plain bundle whose directory lies within those, it leaves out the other entries.
/// The last part has no end.
pub fn parts_to_read(mut head: &[u8], devices: &[Target]) -> Vec<Range<u64>> {
    let directory = head.starts_with(MAGIC).then(|| Directory::read(&mut head));
    let Some(Ok(directory)) = directory else {
        return vec![Range {
            start: 0,
            end: u64::MAX,
        }];
    };
    let fits = |id: &str| {
        let target = Entry { id, size: 0 }.target();
        // SPIR-V can be compiled for any device.
        id.ends_with("-amdgcnspirv")
            || target.is_some_and(|target| devices.iter().any(|device| target.runs_on(device)))
    };
    let entries = directory.entries.into_iter().filter(|(id, _)| fits(id));
    (std::iter::once(0..head.len() as u64).chain(entries.map(|(_, range)| range)))
        .chain(std::iter::once(directory.size..u64::MAX))
        .collect()
}

fn best_entry<'a>(image: &'a [u8], device: &Target) -> Result<Cow<'a, [u8]>> {
    let mut best: Option<(Fit, Bundle, usize)> = None;
    let mut found = Vec::new();
    for bundle in bundles(image) {
        let bundle = bundle?;
        if let Some((fit, index)) = best_in(&bundle, device, &mut found)
            && best.as_ref().is_none_or(|(best, ..)| fit > *best)
        {
            best = Some((fit, bundle, index));
            if Some(fit) == device.fit(device) {
                break;
            }
        }
    }
    let wanted = *device;
    let (_, bundle, index) = best.ok_or(Error::NoCodeForTarget { wanted, found })?;
    bundle.code_object(index)
}

/// The fit and index of the bundle's best entry. Adds those that do not fit to `found`.
fn best_in(bundle: &Bundle, device: &Target, found: &mut Vec<String>) -> Option<(Fit, usize)> {
    let mut best = None;
    for (index, entry) in bundle.entries().enumerate() {
        if entry.size == 0 {
            continue;
        }
        let target = target_of(entry, device, || bundle.target_in_code(index));
        if let Some(fit) = target.and_then(|target| target.fit(device)) {
            if best.is_none_or(|(best, _)| fit > best) {
                best = Some((fit, index));
            }
        } else if found.len() < MAX_LISTED && !entry.id.starts_with("host-") {
            let spelling = || entry.target_id().unwrap_or(entry.id).to_owned();
            let name = target.map_or_else(spelling, |target| target.to_string());
            if !found.contains(&name) {
                found.push(name);
            }
        }
    }
    best
}

/// Only `hipv4` identifiers are sure to name every feature; for other kinds, ask the code. Compilers
/// that can compress a bundle name every feature in any kind.
fn target_of(
    entry: Entry,
    device: &Target,
    in_code: impl FnOnce() -> Option<Target>,
) -> Option<Target> {
    let named = entry.target()?;
    if entry.id.starts_with("hipv4-") || !named.runs_on(device) {
        return Some(named);
    }
    Some(in_code().unwrap_or(named))
}
