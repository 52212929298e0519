//! Compiles Rust, for `amdgcn-amd-amdhsa`. Everything here is unstable in Rust.
//!
//! The target ships no `core`. Cargo's `-Zbuild-std=core` would compile one for each GPU, and needs the
//! registry. So rustc is run directly, and told to leave every function of `core` to the crate that
//! calls it. What remains is the same for all GPUs, and is kept as a sysroot beside the bundles.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::job::{Compiled, Job, Part, Said, cannot, output_of, read, read_text, write};
use crate::{Error, bindings, targets, variable};

const TRIPLE: &str = "amdgcn-amd-amdhsa";
/// The name of the user's crate.
pub(crate) const CRATE: &str = "hip_build_kernels";
const SUPPORT: &str = include_str!("../device/hip_kernel.rs");
/// Every crate needs one of that name. LLVM calls none of its functions on this target.
const BUILTINS: &str = "#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]";
/// rustc wants a processor even where it emits no code.
const ANY_PROCESSOR: &str = "gfx900";

const REMEDY: &str = "put rustc on the PATH, or name it in RUSTC";
const HINT: &str = "Kernels in Rust use unstable features of rustc, as Rust 1.95 has them.";

pub(crate) fn compile(job: &Job) -> Result<Compiled, Error> {
    let usual = || env::var_os("RUSTC").map_or("rustc".into(), PathBuf::from);
    let rustc = Rustc {
        job,
        program: job.compiler.map_or_else(usual, PathBuf::from),
        sysroot: job.folder.with_file_name("amdgcn-sysroot"),
    };
    let library = rustc.library_source()?;
    let known = rustc.known_targets()?;
    rustc.make_sysroot(&library)?;
    job.for_each_target(&known, |target, folder| rustc.part(target, folder))
}

struct Rustc<'a> {
    job: &'a Job<'a>,
    program: PathBuf,
    sysroot: PathBuf,
}

impl Rustc<'_> {
    fn ask(&self, question: &[&str]) -> Result<String, Error> {
        let mut command = Command::new(&self.program);
        Ok(self.run(self.job.source, command.args(question))?.stdout)
    }

    fn run(&self, source: &Path, command: &mut Command) -> Result<Said, Error> {
        output_of(command, REMEDY)?.checked(source, command, HINT)
    }

    fn library_source(&self) -> Result<PathBuf, Error> {
        let library = match variable("RUST_SRC_PATH") {
            Some(folder) => folder.into(),
            None => Path::new(self.ask(&["--print", "sysroot"])?.trim())
                .join("lib/rustlib/src/rust/library"),
        };
        match library.join("core/src/lib.rs").is_file() {
            true => Ok(library),
            false => Err(Error(format!(
                "kernels in Rust need the source of `core`, and {library:?} does not have it; run \
                 `rustup component add rust-src`, or set RUST_SRC_PATH to the `library` folder of \
                 this release's rust-src"
            ))),
        }
    }

    /// rustc would only warn of another, and compile for no GPU at all.
    fn known_targets(&self) -> Result<Vec<String>, Error> {
        let list = self.ask(&["--target", TRIPLE, "--print", "target-cpus"])?;
        let is_known =
            |it: &String| (list.split_whitespace()).any(|cpu| cpu == targets::parts(it).0);
        let (known, unknown): (Vec<_>, Vec<_>) =
            self.job.targets.names.iter().cloned().partition(is_known);
        match unknown.first() {
            Some(target) if !self.job.targets.are_defaults || known.is_empty() => {
                Err(Error(format!(
                    "rustc does not know {target}; `rustc --target {TRIPLE} --print target-cpus` lists those that it does"
                )))
            }
            _ => Ok(known),
        }
    }

    fn command(&self, target: &str, source: &Path) -> Command {
        let (processor, features) = targets::parts(target);
        let mut command = Command::new(&self.program);
        command.env("RUSTC_BOOTSTRAP", "1").arg(source);
        command.arg("--sysroot").arg(&self.sysroot);
        command.args(["--edition", "2024", "--target", TRIPLE, "-Copt-level=3"]);
        command.args(["-Zunstable-options", "-Cpanic=abort"]);
        // It would copy a barrier into both arms of a branch.
        command.arg("-Zmir-enable-passes=-JumpThreading");
        // `hip_kernel` says why this must be the only trap. rustc ignores `inline(never)` on this target.
        command.arg("-Ztrap-unreachable=no");
        command.arg("-Cllvm-args=-force-attribute=hip_kernel_trap:noinline");
        // Or else a kernel that can panic would ask for a stack of unknown size.
        command.arg("-Cllvm-args=-force-attribute=hip_kernel_trap:norecurse");
        command.arg(format!("-Ctarget-cpu={processor}"));
        for feature in features {
            let (name, sign) = feature.split_at(feature.len().saturating_sub(1));
            command.arg(format!("-Ctarget-feature={sign}{name}"));
        }
        command
    }

    fn library(&self, name: &str, source: &Path, target: &str, folder: &Path) -> Result<(), Error> {
        let mut command = self.command(target, source);
        command.args(["--crate-name", name, "--crate-type", "rlib"]);
        command.args(["--cap-lints", "allow"]);
        if name == "core" {
            command.args([
                "-Zcross-crate-inline-threshold=always",
                "-Zforce-unstable-if-unmarked",
            ]);
        }
        self.run(source, command.arg("--out-dir").arg(folder))
            .map(drop)
    }

    /// Does nothing if this release of rustc has made it already.
    fn make_sysroot(&self, library: &Path) -> Result<(), Error> {
        let (lock, stamp) = (self.sysroot.join("lock"), self.sysroot.join("made-by"));
        write(&lock, b"")?;
        let turn = File::open(&lock).and_then(|file| file.lock().map(|()| file));
        let _turn = turn.map_err(|why| cannot("lock", &lock, why))?;
        let recipe = self.command(ANY_PROCESSOR, library);
        let maker = format!("{}{recipe:?}", self.ask(&["-vV"])?);
        if read_text(&stamp).is_ok_and(|text| text == maker) {
            return Ok(());
        }
        write(&stamp, b"")?;
        let folder = self.sysroot.join(format!("lib/rustlib/{TRIPLE}/lib"));
        let builtins = folder.join("compiler_builtins.rs");
        write(&builtins, BUILTINS.as_bytes())?;
        self.library(
            "core",
            &library.join("core/src/lib.rs"),
            ANY_PROCESSOR,
            &folder,
        )?;
        self.library("compiler_builtins", &builtins, ANY_PROCESSOR, &folder)?;
        write(&stamp, maker.as_bytes())
    }

    fn part(&self, target: &str, folder: &Path) -> Result<Part, Error> {
        let support = folder.join("hip_kernel.rs");
        write(&support, SUPPORT.as_bytes())?;
        self.library("hip_kernel", &support, target, folder)?;

        let mut command = self.command(target, self.job.source);
        command.args(["--crate-name", CRATE, "--crate-type", "cdylib"]);
        command.args([
            "-Zcrate-attr=no_std",
            "-Zcrate-attr=feature(abi_gpu_kernel)",
        ]);
        // It warns of every reference and enum. What is really passed amiss is refused below.
        command.arg("-Aimproper_gpu_kernel_arg");
        command
            .args(["--extern", "force:hip_kernel", "-L"])
            .arg(folder);
        command.args(["-Clto", "-Ccodegen-units=1", "-Clink-arg=--no-undefined"]);
        // The parameters' types are in the debug information.
        command.args(["-Cdebuginfo=2", "--emit", "link,llvm-ir,dep-info"]);
        command.args((!self.job.wants_lines).then_some("-Cstrip=debuginfo"));
        command.arg("--out-dir").arg(folder).args(self.job.flags);
        let said = self.run(self.job.source, &mut command)?;

        let made = |extension| folder.join(CRATE).with_extension(extension);
        let description = read_text(&made("ll"))?;
        bindings::check_rust_kernels(&description)?;
        Ok(Part {
            code_object: read(&made("elf"))?,
            description: Ok(description),
            dependencies: read_text(&made("d"))?,
            diagnostics: said.stderr,
        })
    }
}
