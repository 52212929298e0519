//! A build's options, and what it tells Cargo.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::job::{Compiled, Job, write};
use crate::targets::{self, Targets};
use crate::{Error, Headers, VARIABLES, bindings, clang, rustc};

/// The name of a source that was given as text.
const UNNAMED: &str = "source.hip";

/// One source, and how to compile it. The defaults are `-O3` and C++17, with line tables if Cargo's
/// profile has debug information.
#[derive(Debug, Clone)]
#[must_use = "nothing is built until `compile` or `to_bundle` is called"]
pub struct Build {
    source: PathBuf,
    text: Option<String>,
    output: Option<PathBuf>,
    compiler: Option<PathBuf>,
    headers: Option<Headers>,
    targets: Vec<String>,
    flags: Vec<OsString>,
}

impl Build {
    /// A build of `source`, which is relative to the package's root. It is Rust if its name ends in
    /// `.rs`, and else HIP.
    pub fn new(source: impl AsRef<Path>) -> Self {
        Self {
            source: source.as_ref().into(),
            text: None,
            output: None,
            compiler: None,
            headers: None,
            targets: Vec::new(),
            flags: Vec::new(),
        }
    }

    /// A build of HIP text, as if it were the file `source.hip`.
    pub fn from_source(text: impl Into<String>) -> Self {
        Self {
            text: Some(text.into()),
            ..Self::new(UNNAMED)
        }
    }

    /// Adds a target, such as `gfx90a` or `gfx942:xnack-`, in place of the default ones.
    pub fn target(mut self, target: &str) -> Self {
        self.targets.push(target.into());
        self
    }

    /// Adds an argument for the compiler, such as `-DTILE=16` or `-Iinclude`, after the default ones.
    pub fn flag(mut self, flag: impl Into<OsString>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Names the compiler. For HIP, `HIP_BUILD_COMPILER` overrides it.
    pub fn compiler(mut self, compiler: impl AsRef<Path>) -> Self {
        self.compiler = Some(compiler.as_ref().into());
        self
    }

    /// Chooses the headers, whatever the compiler.
    pub fn headers(mut self, headers: Headers) -> Self {
        self.headers = Some(headers);
        self
    }

    /// Names the bundle. A relative path is in `$OUT_DIR`.
    pub fn output(mut self, file: impl AsRef<Path>) -> Self {
        self.output = Some(file.as_ref().into());
        self
    }

    /// For `build.rs`: writes the bundle, and its typed functions under the same name with `.rs` added.
    /// It tells Cargo what they depend on, and returns the bundle's path.
    pub fn compile(&self) -> Result<PathBuf, Error> {
        for name in VARIABLES {
            println!("cargo::rerun-if-env-changed={name}");
        }
        self.check_source()?;
        let output = self.output_path()?;
        // The bundle's own, so that builds can run side by side.
        let folder = output.with_added_extension("parts");
        let targets = targets::choose([targets::listed(), self.targets.clone()])?;
        let mut compiled = self.run(&folder, targets, true)?;
        let name = output.file_name().unwrap_or_default().to_string_lossy();
        let functions = bindings::generate(&name, &compiled.descriptions, &mut compiled.warnings);
        write(&output, &compiled.bundle)?;
        write(&output.with_added_extension("rs"), functions.as_bytes())?;

        for warning in &compiled.warnings {
            println!("cargo::warning={warning}");
        }
        // What we wrote is newer than the build's start, so it would make every build run again.
        for file in (compiled.files.iter()).filter(|file| !Path::new(file).starts_with(&folder)) {
            println!("cargo::rerun-if-changed={file}");
        }
        Ok(output)
    }

    /// For run time: returns the bundle. It needs none of Cargo's variables, prints nothing and leaves no
    /// file. A [`target`](Self::target) overrides `HIP_BUILD_TARGETS` here.
    pub fn to_bundle(&self) -> Result<Vec<u8>, Error> {
        self.check_source()?;
        let targets = targets::choose([self.targets.clone(), targets::listed()])?;
        let folder = tempfile::tempdir().map_err(|why| {
            Error(format!(
                "cannot make a folder for the compiler's files: {why}; set TMPDIR"
            ))
        })?;
        Ok(self
            .run(&folder.path().join("parts"), targets, false)?
            .bundle)
    }

    fn check_source(&self) -> Result<(), Error> {
        match self.text.is_some() || self.source.is_file() {
            true => Ok(()),
            false => Err(Error(format!(
                "{:?} is not a file; in build.rs, paths start at the package's root",
                self.source
            ))),
        }
    }

    fn output_path(&self) -> Result<PathBuf, Error> {
        let usual = Path::new(self.source.file_name().unwrap_or_default()).with_extension("bundle");
        let name = self.output.clone().unwrap_or(usual);
        match env::var_os("OUT_DIR") {
            _ if name.is_absolute() => Ok(name),
            Some(folder) => Ok(Path::new(&folder).join(name)),
            None => Err(Error(
                "OUT_DIR is not set; call this from build.rs, give `output` an absolute path, or use `to_bundle`"
                    .into(),
            )),
        }
    }

    fn run(&self, folder: &Path, targets: Targets, is_for_cargo: bool) -> Result<Compiled, Error> {
        // The dot keeps a name that starts with a dash from being a flag.
        let mut source = Path::new(".").join(&self.source);
        if let Some(text) = &self.text {
            source = folder.join(UNNAMED);
            write(&source, text.as_bytes())?;
        }
        let job = Job {
            source: &source,
            folder,
            targets,
            compiler: self.compiler.as_deref(),
            flags: &self.flags,
            // Cargo says whether the profile has debug information.
            wants_lines: is_for_cargo && env::var_os("DEBUG").is_some_and(|it| it == "true"),
            wants_types: is_for_cargo,
        };
        match source.extension().is_some_and(|it| it == "rs") {
            true => rustc::compile(&job),
            false => clang::compile(&job, self.headers),
        }
    }
}
