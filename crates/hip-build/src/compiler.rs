//! Finding the compilers for HIP, and asking them which targets they know.

use std::cmp::Reverse;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::job::output_of;
use crate::{Error, Headers, targets, variable};

pub(crate) const REMEDY: &str = "install clang and lld 15 or later (apt install clang lld) or ROCm's hipcc, \
                                 or name one in HIP_BUILD_COMPILER";

pub(crate) struct Compiler {
    pub(crate) path: PathBuf,
    pub(crate) headers: Headers,
}

/// Every compiler on this machine, in the order that settles a tie.
pub(crate) fn installed() -> Vec<PathBuf> {
    let rocm = variable("ROCM_PATH").map(|root| Path::new(&root).join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = rocm.into_iter().chain(env::split_paths(&path));
    all_in(&Vec::from_iter(folders.chain(["/opt/rocm/bin".into()])))
}

fn all_in(folders: &[PathBuf]) -> Vec<PathBuf> {
    let named = |names: [&'static str; 2]| {
        (folders.iter()).flat_map(move |folder| names.map(|name| folder.join(name)))
    };
    // Debian installs each clang with its version in its name.
    let entries = folders.iter().flat_map(|folder| folder.read_dir());
    let mut versioned = Vec::from_iter(entries.flatten().flatten().filter_map(|entry| {
        let name = entry.file_name();
        let version = name.to_str()?.strip_prefix("clang-")?.parse::<u32>();
        Some((version.ok()?, entry.path()))
    }));
    versioned.sort_by_key(|(version, _)| Reverse(*version));

    let all = named(["hipcc", "amdclang++"])
        .chain(versioned.into_iter().map(|(_, path)| path))
        .chain(named(["clang++", "clang"]));
    let mut seen = Vec::new();
    let is_new = |path: &PathBuf| match path.canonicalize() {
        Ok(file) if file.is_file() && !seen.contains(&file) => {
            seen.push(file);
            true
        }
        _ => false,
    };
    all.filter(is_new).collect()
}

impl Compiler {
    pub(crate) fn new(path: PathBuf, headers: Option<Headers>) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let usual = match name.starts_with("hipcc") || name.starts_with("amdclang") {
            true => Headers::Rocm,
            false => Headers::Builtin,
        };
        let headers = headers.unwrap_or(usual);
        Self { path, headers }
    }

    /// The start of every command.
    pub(crate) fn command(&self, targets: &[impl AsRef<str>]) -> Command {
        let mut command = Command::new(&self.path);
        command.args(["-x", "hip", "--cuda-device-only"]);
        for target in targets {
            command.arg(format!("--offload-arch={}", target.as_ref()));
        }
        if self.headers == Headers::Builtin {
            command.args(["-nogpuinc", "-nogpulib"]);
        }
        command
    }

    /// Those of `targets` that it can build for.
    pub(crate) fn known(&self, targets: &[String]) -> Result<Vec<String>, Error> {
        let mut known = targets.to_vec();
        // It stops at the first that it refuses.
        while !known.is_empty() {
            let mut dry_run = self.command(&known);
            let said = output_of(dry_run.args(["-c", "-###", "/dev/null"]), REMEDY)?;
            let before = known.len();
            known.retain(|target| !refuses(&said.stderr, target));
            if known.len() == before {
                break;
            }
        }
        Ok(known)
    }
}

fn refuses(said: &str, target: &str) -> bool {
    let refusals = [
        "invalid target ID",
        "gpu architecture",
        "ROCm device library for",
    ];
    let is_refusal = |line: &&str| refusals.iter().any(|words| line.contains(words));
    // What follows a semicolon is advice, whose example is a target too.
    let causes = (said.lines().filter(is_refusal)).filter_map(|line| line.split(';').next());
    let mut words = causes.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '-'));
    words.any(|word| word == targets::parts(target).0)
}

/// Takes out the first of those that know the most targets, and says which those are.
pub(crate) fn take_best(
    compilers: &mut Vec<Compiler>,
    targets: &[String],
) -> Result<(Compiler, Vec<String>), Error> {
    let mut best: Option<(usize, Vec<String>)> = None;
    let mut failure = format!(
        "found no compiler for HIP kernels: there is no hipcc, amdclang++ or clang in \
         $ROCM_PATH/bin, on PATH or in /opt/rocm/bin; {REMEDY}"
    );
    for (index, compiler) in compilers.iter().enumerate() {
        match compiler.known(targets) {
            Ok(known) if known.len() == targets.len() => {
                best = Some((index, known));
                break;
            }
            Ok(known) if best.as_ref().is_none_or(|best| known.len() > best.1.len()) => {
                best = Some((index, known));
            }
            Ok(_) => {}
            Err(error) => failure = error.0,
        }
    }
    let (index, known) = best.ok_or(Error(failure))?;
    Ok((compilers.remove(index), known))
}

#[test]
fn amds_compilers_come_first_and_then_the_newest_clang() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["hipcc", "amdclang++", "clang-19", "clang-9", "clang"];
    for name in names.iter().chain(&["clang-format"]) {
        std::fs::write(folder.path().join(name), "").unwrap();
    }
    let folders = [
        "/no such folder".into(),
        folder.path().into(),
        folder.path().into(),
    ];
    assert_eq!(all_in(&folders), names.map(|name| folder.path().join(name)));
    let none = take_best(&mut Vec::new(), &[]).err().unwrap();
    assert!(none.0.contains("apt install clang lld"));
}
