//! Finds the libraries that a program may open once it runs, without running it.
//!
//! Whatever it passes to `dlopen` is made of text in its files or of its variables. So the constant
//! text of the program, and of each library that calls `dlopen`, is read for anything that leads to a
//! shared library:
//!
//! | Text | Leads to |
//! |---|---|
//! | `libname.so.1` | That library, wherever the loader or the program would look |
//! | `libname-`, `libname_%s.so` | The libraries that start so, beside the program or the opener |
//! | `/usr/lib/name/plugins` | That file or the libraries in that folder, also under the prefix that the opener was moved to |
//! | `plugins`, `../lib/name` | The same, from the folder of the program or the opener, and for a file from the working folder |
//! | `NAME_PATH` | The files and folders in that variable |
//!
//! Compilers cut long strings into pieces, so a path's last part may be only the start of a name.
//! A folder of libraries for all programs is never taken as a whole.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::needed::{HIP_LIBRARY, HSA_LIBRARY};
use super::symbols::HostFile;

/// The most libraries that are looked at.
const MOST: usize = 1000;
/// The shortest piece that compilers cut a string into: one vector register.
const SHORTEST_PIECE: usize = 16;

struct Finder<'a> {
    program: &'a Path,
    /// Where a library is looked for by its whole name.
    search_path: BTreeSet<PathBuf>,
    found: BTreeSet<PathBuf>,
}

/// `loaded` are the program, and then the libraries that it starts with. They are not in the result.
pub(super) fn find(loaded: &[PathBuf]) -> Vec<PathBuf> {
    let listed = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = loaded.iter().filter_map(|file| Some(file.parent()?.into()));
    let mut finder = Finder {
        program: &loaded[0],
        search_path: env::split_paths(&listed).chain(folders).collect(),
        found: BTreeSet::new(),
    };
    let real = |file: &PathBuf| file.canonicalize().ok();
    let mut seen = BTreeSet::from_iter(loaded.iter().filter_map(real));
    let (mut pending, mut plug_ins) = (Vec::from_iter(seen.iter().cloned()), Vec::new());
    // The program may leave the call itself to a library, such as GModule or libltdl.
    let has_opener =
        (pending.iter()).any(|it| HostFile::open(it).is_ok_and(|it| it.opens_libraries()));
    while let Some(path) = pending.pop() {
        match HostFile::open(&path) {
            Ok(file) if file.opens_libraries() || (has_opener && path == finder.program) => {
                finder.read(&path, &file);
            }
            _ => continue,
        }
        for library in std::mem::take(&mut finder.found).iter().filter_map(real) {
            let is_runtime = [HIP_LIBRARY, HSA_LIBRARY]
                .iter()
                .any(|it| name_of(&library).starts_with(it.as_bytes()));
            if !is_runtime && plug_ins.len() < MOST && seen.insert(library.clone()) {
                pending.push(library.clone());
                plug_ins.push(library);
            }
        }
    }
    plug_ins.sort();
    plug_ins
}

impl Finder<'_> {
    fn read(&mut self, path: &Path, file: &HostFile) {
        let homes = BTreeSet::from_iter([self.program, path].into_iter().filter_map(Path::parent));
        for folder in file.run_path() {
            let origin = path.parent().unwrap_or(path).to_string_lossy();
            let folder = folder.replace("${ORIGIN}", &origin);
            self.search_path
                .insert(folder.replace("$ORIGIN", &origin).into());
        }
        let neighbours = Vec::from_iter(homes.iter().flat_map(|home| entries(home)));
        let near_names = BTreeSet::from_iter(neighbours.iter().map(|it| name_of(it)));
        for text in texts(file.section(".rodata").unwrap_or_default()) {
            // After a folder that is filled in, a format's fixed start is all that is known of it.
            let fixed = text.trim_start_matches("%s").trim_start_matches("ORIGIN");
            let (start, is_format) = fixed
                .split_once('%')
                .map_or((fixed, false), |it| (it.0, true));
            let relative = start.trim_start_matches('/');
            let first = relative.split('/').next().unwrap_or(relative);
            if matches!(first, "." | "..") || near_names.contains(first.as_bytes()) {
                (homes.iter()).for_each(|home| self.follow(home, relative, is_format));
            }
            if start.starts_with('/') && relative.contains('/') {
                let prefixes = path.ancestors().skip(1);
                prefixes.for_each(|prefix| self.follow(prefix, relative, is_format));
            }
            if text.contains('/') && is_library(text.as_bytes()) {
                self.take(Path::new(text));
            }
            self.follow_name(text.rsplit('/').next().unwrap_or(text), &neighbours);
            self.follow_variable(text);
        }
    }

    /// Takes a library's name, or the start of one.
    fn follow_name(&mut self, name: &str, neighbours: &[PathBuf]) {
        let start = name.split('%').next().unwrap_or(name);
        if start == name && is_library(name.as_bytes()) {
            let places = self.search_path.iter().map(|folder| folder.join(name));
            self.found
                .extend(places.into_iter().find(|place| place.is_file()));
        } else if start.len() > 5
            && start.starts_with("lib")
            && (start != name || start.ends_with(['-', '_']))
        {
            let starts_so = |path: &&PathBuf| name_of(path).starts_with(start.as_bytes());
            (neighbours.iter().filter(starts_so)).for_each(|path| self.take(path));
        }
    }

    fn follow_variable(&mut self, name: &str) {
        let is_name = name.contains('_') && !name.contains(char::is_lowercase);
        // The loader's and the desktop's variables name folders for all programs.
        let is_own = is_name && !name.starts_with("LD_") && !name.starts_with("XDG_");
        if let Some(value) = is_own.then(|| env::var_os(name)).flatten() {
            env::split_paths(&value).for_each(|path| self.take(&path));
        }
    }

    /// Takes `path` from `folder`, or else all that it may be the start of.
    fn follow(&mut self, folder: &Path, path: &str, is_format: bool) {
        let whole = folder.join(path);
        if whole.exists() && (!is_format || path.ends_with('/')) {
            // The program's own folder is full of what has nothing to do with it.
            if path.contains(|c| !matches!(c, '.' | '/')) {
                self.take(&whole);
            }
        } else if let Some(parent) = whole
            .parent()
            .filter(|_| is_format || path.len() + 1 >= SHORTEST_PIECE)
        {
            let starts_so = |other: &PathBuf| name_of(other).starts_with(name_of(&whole));
            (entries(parent).filter(starts_so)).for_each(|other| self.take(&other));
        }
    }

    /// Takes a library, or those in a folder.
    fn take(&mut self, path: &Path) {
        let inside = is_private(path)
            .then(|| entries(path))
            .into_iter()
            .flatten();
        let files = inside.chain([path.into()]);
        (self.found).extend(files.filter(|file| is_library(name_of(file)) && file.is_file()));
    }
}

/// Whether a folder may be one program's own.
fn is_private(folder: &Path) -> bool {
    let Ok(folder) = folder.canonicalize() else {
        return false;
    };
    let name = name_of(&folder);
    let is_common =
        matches!(name, b"lib" | b"lib64" | b"bin" | b"tmp") || name.ends_with(b"-linux-gnu");
    !is_common && folder.components().count() > 2
}

fn name_of(path: &Path) -> &[u8] {
    path.file_name().map_or(&[], OsStr::as_bytes)
}

fn is_library(name: &[u8]) -> bool {
    let is_version = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let version = name
        .iter()
        .rev()
        .take_while(|byte| is_version(byte))
        .count();
    let stem = &name[..name.len() - version];
    stem.len() > 3 && stem.ends_with(b".so")
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// Each run of bytes that could be a path or a variable's name, once.
fn texts(data: &[u8]) -> BTreeSet<&str> {
    let is_in_path =
        |byte: &u8| !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"/._-+%".contains(byte);
    let runs = data.split(|byte| !is_in_path(byte));
    let runs = runs.flat_map(|run| run.utf8_chunks().map(|chunk| chunk.valid()));
    let runs = runs.filter(|run| run.len() >= 3);
    let texts = runs.flat_map(|run| names_within(run).chain([run]));
    texts.filter(|text| text.len() <= 256).collect()
}

/// The libraries' names in a run of text. Rust and Go put no zero between their strings.
fn names_within(run: &str) -> impl Iterator<Item = &str> {
    run.match_indices(".so").filter_map(move |(at, _)| {
        let after = run[at + 3..].trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let start = run[..at].rfind("lib")?;
        // A name with its folder is followed as a path.
        let is_bare = !run[..start].ends_with('/') && !run[start..at].contains('/');
        is_bare.then(|| run[start..run.len() - after.len()].trim_end_matches('.'))
    })
}
