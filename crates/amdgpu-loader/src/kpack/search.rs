//! From a reference and a GPU to an archive, and the code in it.
//!
//! The order is AMD's: the most exact target first, and for each the archives in the order of their
//! paths. Where AMD's reader gives up at an archive that has the target but not the binary, this one
//! goes on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use super::archive::unreadable;
use super::{Archive, Member, Reference};
use crate::error::invalid;
use crate::{Error, Processor, Target, elf};

const PLACEHOLDER: &str = "@GFXARCH@";
/// The most paths that an error lists.
const MOST_LISTED: usize = 4;

/// Where a user wants archives looked for. Relative paths start from the working folder.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// Unless it is empty, the only archives: `ROCM_KPACK_PATH`.
    pub only: Vec<PathBuf>,
    /// Archives that come before the binary's own: `ROCM_KPACK_PATH_PREFIX`.
    pub first: Vec<PathBuf>,
}

/// Why a split binary's code cannot be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SearchError {
    /// None of the archives exists.
    #[error(
        "the archive with this code for {wanted} is missing: there is no {}; install the device \
         package for {}, or name the archive in ROCM_KPACK_PATH",
        list(paths),
        wanted.processor()
    )]
    NoArchive {
        /// The device.
        wanted: Target,
        /// Where they were looked for, with the device's bare processor as the target.
        paths: Vec<PathBuf>,
    },
    /// No archive that exists has the code.
    #[error(
        "no archive has code of {key:?} for {wanted}: it is not in {}; install the device package \
         for {} that was built with this binary",
        list(paths),
        wanted.processor()
    )]
    NoCode {
        /// The device.
        wanted: Target,
        /// The binary's name, and the index of the translation unit.
        key: String,
        /// The archives.
        paths: Vec<PathBuf>,
    },
    /// An archive that might have had the code cannot be read.
    #[error("the archive {path:?}: {error}")]
    Unreadable {
        /// The archive.
        path: PathBuf,
        /// What is wrong with it.
        error: Error,
    },
}

fn list(paths: &[PathBuf]) -> String {
    let shown = paths.iter().take(MOST_LISTED);
    Vec::from_iter(shown.map(|path| format!("{path:?}"))).join(" or ")
}

/// The archives of one binary. Each is opened when it is first needed, and stays open.
#[derive(Debug)]
pub struct Search {
    name: String,
    /// Each with the folder that it starts from, in which the placeholder means nothing.
    patterns: Vec<(PathBuf, PathBuf)>,
    /// `None` where there is no such file.
    tried: BTreeMap<PathBuf, Option<crate::Result<Archive<File>>>>,
}

impl Search {
    /// `folder` holds the binary, and has no symbolic link in its path. If it is not known, the
    /// working folder stands in.
    pub fn new(reference: Reference, folder: Option<&Path>, overrides: Overrides) -> Self {
        let given = |path| (PathBuf::new(), path);
        let own = (reference.search_paths.into_iter())
            .map(|path| (folder.unwrap_or(Path::new("")).into(), path.into()));
        let patterns = match overrides.only.is_empty() {
            true => overrides.first.into_iter().map(given).chain(own).collect(),
            false => overrides.only.into_iter().map(given).collect(),
        };
        Self {
            name: reference.name,
            patterns,
            tried: BTreeMap::new(),
        }
    }

    /// The code object of a translation unit that best suits `device`, and its archive.
    pub fn find(&mut self, unit: u32, device: &Target) -> Result<(PathBuf, Vec<u8>), SearchError> {
        let targets = device.suitable();
        let paths = self.open_all(&targets);
        for target in &targets {
            for path in &paths {
                let Some(Some(Ok(archive))) = self.tried.get_mut(path) else {
                    continue;
                };
                let is_wanted = |member: &&Member| {
                    member.origin() == (&self.name, Some(unit)) && member.target() == Some(*target)
                };
                let Some(member) = archive.members().iter().find(is_wanted).cloned() else {
                    continue;
                };
                let damaged = |error| SearchError::Unreadable {
                    path: path.clone(),
                    error,
                };
                let code = archive.read(&member).map_err(damaged)?;
                // The ELF header decides the target, whatever the table calls it.
                let own = elf::target_of(&code).map_err(damaged)?;
                if own.runs_on(device) {
                    return Ok((path.clone(), code));
                }
            }
        }
        Err(self.why_not(unit, *device, paths))
    }

    fn why_not(&self, unit: u32, wanted: Target, paths: Vec<PathBuf>) -> SearchError {
        for path in &paths {
            if let Some(Some(Err(error))) = self.tried.get(path) {
                let (path, error) = (path.clone(), error.clone());
                return SearchError::Unreadable { path, error };
            }
        }
        if paths.is_empty() {
            let paths = self.paths(&[Target::new(wanted.processor())]);
            return SearchError::NoArchive { wanted, paths };
        }
        let key = format!("{}#{unit}", self.name);
        SearchError::NoCode { wanted, key, paths }
    }

    /// The binary's name in the archives.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The paths that are searched, with their placeholders.
    pub fn patterns(&self) -> impl Iterator<Item = PathBuf> {
        (self.patterns.iter()).map(|(folder, path)| join(folder, path))
    }

    /// The processors that have an archive of their own name. None is opened.
    pub fn installed(&self) -> impl Iterator<Item = Processor> {
        let unnamed = Vec::from_iter(self.patterns());
        Processor::all().filter(move |&processor| {
            let paths = self.paths(&[Target::new(processor)]);
            (paths.iter()).any(|path| !unnamed.contains(path) && path.exists())
        })
    }

    /// Every archive that exists, for any known target.
    pub fn archives(&mut self) -> impl Iterator<Item = (&Path, &mut crate::Result<Archive<File>>)> {
        let settings = [(false, false), (false, true), (true, false), (true, true)];
        let devices = Processor::all().flat_map(|processor| {
            let bare = Target::new(processor);
            settings.map(|(xnack, sramecc)| bare.with_xnack(xnack).with_sramecc(sramecc))
        });
        self.open_all(&Vec::from_iter(devices.flat_map(Target::suitable)));
        (self.tried.iter_mut()).filter_map(|(path, archive)| Some((&**path, archive.as_mut()?)))
    }

    /// Each path once, in the order of the search.
    fn paths(&self, targets: &[Target]) -> Vec<PathBuf> {
        let (mut paths, mut seen) = (Vec::new(), BTreeSet::new());
        for (folder, pattern) in &self.patterns {
            for target in targets {
                let text = pattern.to_str();
                let text = text.map(|text| text.replace(PLACEHOLDER, &target.to_string()));
                let path = join(folder, text.as_ref().map_or(pattern, Path::new));
                if seen.insert(path.clone()) {
                    paths.push(path);
                }
            }
        }
        paths
    }

    /// The paths at which there is a file.
    fn open_all(&mut self, targets: &[Target]) -> Vec<PathBuf> {
        let mut paths = self.paths(targets);
        paths.retain(|path| {
            (self.tried.entry(path.clone()).or_insert_with(|| open(path))).is_some()
        });
        paths
    }
}

fn open(path: &Path) -> Option<crate::Result<Archive<File>>> {
    Some(match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return None;
        }
        Err(error) => Err(unreadable(error)),
        // Opening a pipe would wait for a writer.
        Ok(facts) if !facts.is_file() => Err(invalid!("it is not a regular file")),
        Ok(_) => File::open(path).map_err(unreadable).and_then(Archive::open),
    })
}

/// Without the `..` that lead out of `folder`, for the sake of messages.
fn join(folder: &Path, path: &Path) -> PathBuf {
    let (mut joined, mut parts) = (folder.to_owned(), path.components().peekable());
    while parts.peek() == Some(&Component::ParentDir) && joined.pop() {
        parts.next();
    }
    joined.extend(parts);
    joined
}
