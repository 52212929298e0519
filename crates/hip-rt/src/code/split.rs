//! Code that a binary keeps in kpack archives, and the variables that say where those are.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use amdgpu_loader::kpack::{Overrides, Reference, Search, SearchError};

use super::image::bytes_at;
use super::store::CodeStore;
use crate::base::{Result, error, gfx_override_advice, switch_variable, tidy};

/// As in ROCm, any other word is on.
fn is_on(name: &str) -> bool {
    switch_variable(name).map_or(true, |value| value == Some(true))
}

fn paths_in(name: &str) -> Vec<PathBuf> {
    let tidied = |path: PathBuf| path.to_str().map(|text| tidy(text).into()).unwrap_or(path);
    let list = env::var_os(name).unwrap_or_default();
    let paths = env::split_paths(&list).map(tidied);
    paths.filter(|path| *path != Path::new("")).collect()
}

/// The archives of the binary with this `reference`, as the `ROCM_KPACK_*` variables have them.
/// `binary` has no symbolic link in its path.
pub fn archives_of(reference: Reference, binary: Option<&Path>) -> Search {
    let overrides = Overrides {
        only: paths_in("ROCM_KPACK_PATH"),
        first: paths_in("ROCM_KPACK_PATH_PREFIX"),
    };
    Search::new(reference, binary.and_then(Path::parent), overrides)
}

/// The archives of the loaded binary whose reference lies at `start`.
///
/// # Safety
///
/// The memory is readable for as far as the MessagePack value there says.
pub unsafe fn archives_at(start: NonNull<u8>) -> Result<Search> {
    // SAFETY: the loader asks only for bytes that those before them have promised.
    let reference = Reference::read(|offset, length| unsafe { bytes_at(start, offset, length) })?;
    let binary = file_mapped_at(start.addr().get());
    Ok(archives_of(reference, binary.as_deref()))
}

/// The kernel's name for the file is absolute and has no links, however the file was opened. Asking
/// the dynamic loader instead would take its lock, which constructors hold while they call us.
fn file_mapped_at(address: usize) -> Option<PathBuf> {
    let maps = BufReader::new(File::open("/proc/self/maps").ok()?);
    maps.split(b'\n')
        .map_while(io::Result::ok)
        .find_map(|line| {
            let range = line.split(|&byte| byte == b' ').next()?;
            let range = str::from_utf8(range).ok()?.split_once('-')?;
            let [start, end] = [range.0, range.1].map(|it| usize::from_str_radix(it, 16).ok());
            let path = &line[line.iter().position(|&byte| byte == b'/')?..];
            ((start?..end?).contains(&address)).then(|| OsString::from_vec(path.into()).into())
        })
}

impl CodeStore {
    /// One translation unit's code for the target from `HSA_OVERRIDE_GFX_VERSION`, or else for the
    /// chip's own.
    pub(crate) fn select_split(&self, archives: &mut Search, unit: u32) -> Result<Vec<u8>> {
        if is_on("ROCM_KPACK_DISABLE") {
            return Err(error!(
                InvalidImage,
                "its GPU code lies in archives, which ROCM_KPACK_DISABLE turns off; unset that"
            ));
        }
        let preferred = self.agent.override_target;
        let found = match preferred.map(|other| archives.find(unit, &other)) {
            Some(Err(_)) | None => archives.find(unit, &self.agent.target),
            Some(found) => found,
        };
        if is_on("ROCM_KPACK_DEBUG") {
            let (name, target) = (archives.name(), self.agent.target);
            let outcome = match &found {
                Ok((path, code)) => format!("{} bytes from {path:?}", code.len()),
                Err(error) => error.to_string(),
            };
            let line = format!("kpack: unit {unit} of {name:?} for {target}: {outcome}\n");
            let _ = io::stderr().write_all(line.as_bytes());
        }
        found.map(|(_, code)| code).map_err(|why| match why {
            SearchError::Unreadable { .. } => error!(InvalidImage, "{why}"),
            _ => error!(NoCodeForGpu, "{why}{}", self.override_advice(archives)),
        })
    }

    /// The override that would let this GPU use the archives that are installed.
    fn override_advice(&self, archives: &Search) -> String {
        let installed = archives.installed().map(|processor| processor.to_string());
        gfx_override_advice(self.agent.gpu.chip(), &Vec::from_iter(installed))
    }
}
