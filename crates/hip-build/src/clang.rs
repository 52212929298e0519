//! Compiles HIP, with clang or with hipcc, which runs one.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::compiler::{self, Compiler, REMEDY};
use crate::job::{Compiled, Job, Part, Said, output_of, read, read_text};
use crate::{Error, Headers, headers, variable};

const VERSION_FLAG: &str = "-mcode-object-version=";

/// Uses the compiler that knows the most targets. If it fails, another may have what it lacks.
pub(crate) fn compile(job: &Job, headers: Option<Headers>) -> Result<Compiled, Error> {
    let headers = headers::named()?.or(headers);
    let named = variable("HIP_BUILD_COMPILER").map(PathBuf::from);
    let named = named.or(job.compiler.map(PathBuf::from));
    let paths = named.map_or_else(compiler::installed, |path| vec![path]);
    let mut untried = Vec::from_iter(paths.into_iter().map(|path| Compiler::new(path, headers)));
    let mut first_failure = None;
    loop {
        let (compiler, mut known) = match compiler::take_best(&mut untried, &job.targets.names) {
            Ok(best) => best,
            Err(none_left) => return Err(first_failure.unwrap_or(none_left)),
        };
        // The compiler then says what it has against the others.
        if known.is_empty() || !job.targets.are_defaults {
            known = job.targets.names.clone();
        }
        let error = match (Pass {
            job,
            compiler: &compiler,
        })
        .compile(&known)
        {
            Ok(mut compiled) => {
                let lost_targets = known.len() < job.targets.names.len();
                if let Some(Error(failure)) = first_failure.filter(|_| lost_targets) {
                    let cause = failure.lines().find(|line| line.contains("error:"));
                    compiled.warnings.insert(format!(
                        "used {:?}, since a compiler that knows more targets said: {}",
                        compiler.path,
                        cause.unwrap_or("nothing, and failed")
                    ));
                }
                return Ok(compiled);
            }
            Err(error) => error,
        };
        // With the same headers, a mistake in the source would only be found again.
        if !error.0.contains("unable to execute command") {
            untried.retain(|other| other.headers != compiler.headers);
        }
        first_failure.get_or_insert(error);
    }
}

/// One compiler's try at a job.
struct Pass<'a> {
    job: &'a Job<'a>,
    compiler: &'a Compiler,
}

impl Pass<'_> {
    fn compile(&self, targets: &[String]) -> Result<Compiled, Error> {
        if self.compiler.headers == Headers::Builtin {
            headers::write_builtin(&self.include_folder(), self.job.flags)?;
        }
        let part = |target: &str, folder: &Path| self.part(target, folder);
        let mut compiled = self.job.for_each_target(targets, part)?;
        // Only clang's own bundler compresses.
        if self.job.flags.iter().any(|it| it == "--offload-compress") {
            let file = self.job.folder.join("compressed.bundle");
            self.run(self.command(targets).args(["-c", "-o"]).arg(&file))?;
            compiled.bundle = read(&file)?;
        }
        Ok(compiled)
    }

    fn part(&self, target: &str, folder: &Path) -> Result<Part, Error> {
        let file = folder.join("kernels.co");
        let mut command = self.command(&[target]);
        // Straight to the front end, since clang 22 drops `-MD` when it compiles for the device alone.
        for word in [
            "-dependency-file",
            "-",
            "-MT",
            "kernels",
            "-sys-header-deps",
        ] {
            command.args(["-Xclang", word]);
        }
        command.args(["--no-gpu-bundle-output", "-c", "-o"]);
        let said = self.run(command.arg(&file))?;
        Ok(Part {
            code_object: read(&file)?,
            description: match self.job.wants_types {
                true => self.describe(target, folder),
                false => Ok(String::new()),
            },
            dependencies: said.stdout,
            diagnostics: said.stderr,
        })
    }

    /// A second pass, of the front end alone.
    fn describe(&self, target: &str, folder: &Path) -> Result<String, Error> {
        let file = folder.join("kernels.ll");
        let mut command = self.command(&[target]);
        command.args(["--no-gpu-bundle-output", "-S", "-emit-llvm", "-w"]);
        command.args([
            "-g",
            "-fstandalone-debug",
            "-Xclang",
            "-disable-llvm-passes",
        ]);
        self.run(command.arg("-o").arg(&file))?;
        read_text(&file)
    }

    fn include_folder(&self) -> PathBuf {
        self.job.folder.join("include")
    }

    fn command(&self, targets: &[impl AsRef<str>]) -> Command {
        let mut command = self.compiler.command(targets);
        command.args(["-O3", "-std=c++17"]);
        command.args(self.job.wants_lines.then_some("-gline-tables-only"));
        if self.compiler.headers == Headers::Builtin {
            // `printf` must know the version, and no macro of clang's gives it.
            let version = self.code_object_version();
            command.arg(format!("{VERSION_FLAG}{version}"));
            command.arg(format!("-DBAREHIP_CODE_OBJECT_VERSION={version}"));
            command.arg("-I").arg(self.include_folder());
            command.args(["-include", headers::PRELUDE]);
        } else {
            command.args(["-include", "hip/hip_runtime.h"]);
        }
        command.args(self.job.flags).arg(self.job.source);
        command
    }

    fn code_object_version(&self) -> &str {
        let mut flags = self.job.flags.iter().rev();
        let named = flags.find_map(|flag| flag.to_str()?.strip_prefix(VERSION_FLAG));
        let is_generic = (self.job.targets.names.iter()).any(|name| name.contains("generic"));
        named.unwrap_or(if is_generic { "6" } else { "5" })
    }

    fn run(&self, command: &mut Command) -> Result<Said, Error> {
        let hint = match self.compiler.headers {
            Headers::Builtin => {
                "The built-in headers have only a part of HIP, and clang needs lld. For all of HIP, install hipcc."
            }
            Headers::Rocm => {
                "If ROCm's headers or device libraries are missing, HIP_BUILD_HEADERS=builtin does without."
            }
        };
        output_of(command, REMEDY)?.checked(self.job.source, command, hint)
    }
}
