//! Finds the libraries that a program loads at start, itself or through another library.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use super::symbols::HostFile;

pub(super) const HIP_LIBRARY: &str = "libamdhip64.so";
pub(super) const HSA_LIBRARY: &str = "libhsa-runtime64.so";

/// A library's soname, and its file unless none was found.
pub(super) type Needed = (String, Option<PathBuf>);

/// The file that exec will choose. Links are resolved, as they are for the program's `$ORIGIN`.
pub(super) fn locate(program: &OsStr) -> Option<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Path::new(program).canonicalize().ok();
    }
    let is_executable = |file: &PathBuf| {
        file.metadata()
            .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
    };
    let path = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    env::split_paths(&path)
        .map(|folder| folder.join(program))
        .find(is_executable)?
        .canonicalize()
        .ok()
}

/// Asks the dynamic loader what `file` loads, as ldd does. No code of the file runs.
pub(super) fn libraries(file: &Path, search_path: &OsStr) -> Option<Vec<Needed>> {
    /// This program's loader is used, since a library names none.
    static LOADER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        HostFile::open(&env::current_exe().ok()?)
            .ok()?
            .interpreter()
    });

    let loader = LOADER.as_ref()?;
    // Only glibc's loader obeys the variable; another would run the program.
    if !loader.file_name()?.as_bytes().starts_with(b"ld-linux") {
        return None;
    }
    let mut list = Command::new(loader);
    list.arg(file)
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .env("LD_LIBRARY_PATH", search_path)
        .stdin(Stdio::null());
    let listing = list.output().ok()?.stdout;
    let needed = |line: &str| {
        let found = line.rsplit_once(" (0x").map(|(found, _)| found);
        match found.unwrap_or(line).trim().split_once(" => ") {
            Some((soname, path)) => Some((soname.into(), found.map(|_| path.into()))),
            // A library that is named by its path.
            None => found
                .map(str::trim)
                .filter(|path| path.contains('/'))
                .map(|path| (path.into(), Some(path.into()))),
        }
    };
    Some(
        String::from_utf8_lossy(&listing)
            .lines()
            .filter_map(needed)
            .collect(),
    )
}
