//! Finds which `libamdhip64.so` a program loads at start, itself or through another library.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use object::elf::FileHeader64;
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};

/// The sonames, when `search_path` is the `LD_LIBRARY_PATH`. There are none for a script, a static
/// program or a file that cannot be read: whether such a file runs is for exec to say.
pub(super) fn hip_libraries(program: &OsStr, search_path: &OsStr) -> Vec<String> {
    let listing = locate(program)
        .and_then(|file| list_libraries(&file, search_path))
        .unwrap_or_default();
    let sonames = listing
        .lines()
        .filter_map(|line| Some(line.split_once(" => ")?.0.trim()));
    sonames
        .filter(|soname| soname.starts_with("libamdhip64.so"))
        .map(String::from)
        .collect()
}

/// The file that exec will choose. Links are resolved, as they are for the program's `$ORIGIN`.
fn locate(program: &OsStr) -> Option<PathBuf> {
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

/// Asks the program's own dynamic loader, as ldd does. No code of the program runs.
fn list_libraries(file: &Path, search_path: &OsStr) -> Option<String> {
    let loader = interpreter(file)?;
    // Only glibc's loader obeys the variable; another would run the program.
    if !loader.file_name()?.as_bytes().starts_with(b"ld-linux") {
        return None;
    }
    let mut list = Command::new(loader);
    list.arg(file)
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .env("LD_LIBRARY_PATH", search_path)
        .stdin(Stdio::null());
    Some(String::from_utf8_lossy(&list.output().ok()?.stdout).into_owned())
}

fn interpreter(file: &Path) -> Option<PathBuf> {
    // Opening a named pipe would wait for a writer.
    let data = &ReadCache::new(file.is_file().then(|| File::open(file))?.ok()?);
    let header = FileHeader64::<object::Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).ok()?;
    let name = segments
        .iter()
        .find_map(|segment| segment.interpreter(endian, data).ok()?)?;
    Some(OsStr::from_bytes(name).into())
}
