//! What the compilers of both languages are given and give back, and how they are run.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io, thread};

use crate::targets::Targets;
use crate::{Error, bundle, dependencies};

pub(crate) struct Job<'a> {
    pub(crate) source: &'a Path,
    /// For the files on the way. It may not exist yet.
    pub(crate) folder: &'a Path,
    pub(crate) targets: Targets,
    pub(crate) compiler: Option<&'a Path>,
    pub(crate) flags: &'a [OsString],
    /// Source lines, for the software GPU's reports.
    pub(crate) wants_lines: bool,
    pub(crate) wants_types: bool,
}

/// What a compiler made for one target.
pub(crate) struct Part {
    pub(crate) code_object: Vec<u8>,
    /// LLVM's text, with debug information. The error is why there is none.
    pub(crate) description: Result<String, Error>,
    /// A rule for `make`.
    pub(crate) dependencies: String,
    pub(crate) diagnostics: String,
}

pub(crate) struct Compiled {
    pub(crate) bundle: Vec<u8>,
    pub(crate) descriptions: Vec<Result<String, Error>>,
    /// A set, since each target's pass repeats them.
    pub(crate) warnings: BTreeSet<String>,
    pub(crate) files: BTreeSet<String>,
}

impl Job<'_> {
    /// Makes the parts side by side, and bundles them. `make` gets a target, and a folder of its own.
    /// `known` is the job's targets, less any default ones that the compiler does not know.
    pub(crate) fn for_each_target(
        &self,
        known: &[String],
        make: impl Fn(&str, &Path) -> Result<Part, Error> + Sync,
    ) -> Result<Compiled, Error> {
        let make = |target: &String| make(target, &self.subfolder(&target.replace(':', "_"))?);
        let mut parts = Vec::new();
        for group in known.chunks(thread::available_parallelism().map_or(1, usize::from)) {
            thread::scope(|scope| {
                let threads = Vec::from_iter(group.iter().map(|it| scope.spawn(|| make(it))));
                for thread in threads {
                    parts.push(thread.join().expect("running a compiler does not panic")?);
                }
                Ok(())
            })?;
        }
        let unknown = self.targets.names.iter().filter(|it| !known.contains(it));
        let left_out =
            |name| format!("the compiler does not know {name}, so the kernels will not run there");
        let said = parts.iter().flat_map(|part| part.diagnostics.lines());
        let said = said.filter(|line| line.contains("warning:"));
        let objects = parts.iter().map(|part| &*part.code_object);
        let rules = parts.iter().map(|part| &*part.dependencies);
        Ok(Compiled {
            bundle: bundle::of(&Vec::from_iter(known.iter().map(|it| &**it).zip(objects))),
            warnings: (said.map(String::from).chain(unknown.map(left_out))).collect(),
            files: rules.flat_map(dependencies::listed_in).collect(),
            descriptions: parts.into_iter().map(|part| part.description).collect(),
        })
    }

    pub(crate) fn subfolder(&self, name: &str) -> Result<PathBuf, Error> {
        let folder = self.folder.join(name);
        fs::create_dir_all(&folder).map_err(|why| cannot("make", &folder, why))?;
        Ok(folder)
    }
}

/// What a compiler printed.
pub(crate) struct Said {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) succeeded: bool,
}

pub(crate) fn output_of(command: &mut Command, remedy: &str) -> Result<Said, Error> {
    let ran = command.stdin(Stdio::null()).output().map_err(|why| {
        let compiler = command.get_program();
        Error(format!(
            "cannot start the compiler {compiler:?}: {why}; {remedy}"
        ))
    })?;
    let mut stderr = String::from_utf8_lossy(&ran.stderr).into_owned();
    if ran.status.code().is_none() {
        stderr += &format!("It ended with {}\n", ran.status);
    }
    Ok(Said {
        stdout: String::from_utf8_lossy(&ran.stdout).into_owned(),
        stderr,
        succeeded: ran.status.success(),
    })
}

impl Said {
    pub(crate) fn checked(
        self,
        source: &Path,
        command: &Command,
        hint: &str,
    ) -> Result<Self, Error> {
        match self.succeeded {
            true => Ok(self),
            false => Err(Error(format!(
                "cannot compile {source:?}:\n\n{}\nThe command was {command:?}\n{hint}",
                self.stderr
            ))),
        }
    }
}

pub(crate) fn cannot(verb: &str, path: &Path, why: io::Error) -> Error {
    Error(format!("cannot {verb} {path:?}: {why}"))
}

pub(crate) fn read(file: &Path) -> Result<Vec<u8>, Error> {
    fs::read(file).map_err(|why| cannot("read", file, why))
}

pub(crate) fn read_text(file: &Path) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(&read(file)?).into_owned())
}

pub(crate) fn write(file: &Path, bytes: &[u8]) -> Result<(), Error> {
    (file.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(file, bytes))
        .map_err(|why| cannot("write", file, why))
}
