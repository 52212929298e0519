//! `cargo xtask dist`: builds the folder that users run, which may then be moved anywhere.
//!
//! Cargo cannot build `libamdhip64.so` itself: a cdylib always gets rustc's own version script, and
//! so cannot carry AMD's symbol versions. hip-capi is built as an archive, and `cc` links each ABI.
//! `libhsa-runtime64.so.1` is one more link of the same archive, so the runtime is compiled only once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use hip_capi_link::hsa;
use hip_capi_link::trampolines::{Archive, INITIALISER};

use crate::abi::{ABIS, Abi};
use crate::{cargo, output_of, run, target_dir};

const AUDITOR: &str = "libbarehip_audit.so";
const UNVERSIONED: &str = "libamdhip64.so";
/// What that name points to.
pub(crate) const DEFAULT_ABI: Abi = Abi::HIP_6;

/// The Cargo profile to build with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// Quick to build, with debug assertions. Goes to `target/debug/dist`.
    Dev,
    /// What users run. Goes to `target/dist`.
    Release,
}

/// A built distribution folder.
#[derive(Clone, Debug)]
pub struct Dist {
    root: PathBuf,
    /// What hip-capi defines.
    defined: Archive,
}

/// Keeps other threads and processes from changing any distribution, until the result is dropped.
pub(crate) fn take_turn() -> Result<File> {
    let turn = File::create(target_dir().join("dist.lock"))?;
    turn.lock()?;
    Ok(turn)
}

impl Dist {
    /// Builds the launcher, the HIP libraries and the software GPU.
    pub fn build(profile: Profile) -> Result<Self> {
        let target = target_dir();
        let (built, root) = match profile {
            Profile::Dev => (target.join("debug"), target.join("debug/dist")),
            Profile::Release => (target.join("release"), target.join("dist")),
        };
        let mut dist = Self {
            root,
            defined: Archive::default(),
        };
        for abi in ABIS {
            fs::create_dir_all(dist.lib().join(alias_folder(abi)))?;
        }
        fs::create_dir_all(dist.root.join("bin"))?;

        // Test processes may build side by side, and others may be running the files meanwhile.
        // So builders take turns, and each file is finished elsewhere and then renamed into place.
        let _turn = take_turn()?;
        let staging = tempfile::tempdir_in(&target)?;
        let staged = staging.path().join("file");

        compile(profile)?;
        for (from, to) in [
            (built.join("barehip"), dist.launcher()),
            (built.join("libkfd_sim_preload.so"), dist.software_gpu()),
            (compile_auditor()?, dist.auditor()),
        ] {
            fs::copy(&from, &staged)
                .with_context(|| format!("cargo did not build {}", from.display()))?;
            fs::rename(&staged, to)?;
        }
        let archive = built.join("libhip_capi.a");
        dist.defined = symbols_in(&archive)?;
        // Linking takes longer than a short test, and every test process comes here.
        let made = |file: &Path| fs::metadata(file).and_then(|file| file.modified()).ok();
        let newest_input = made(&archive).max(made(&std::env::current_exe()?));
        let mut libraries =
            (ABIS.iter().map(|&abi| dist.hip_library(abi))).chain([dist.hsa_library()]);
        if libraries.any(|library| made(&library) <= newest_input) {
            let bodies = staging.path().join("bodies.a");
            let renames = dist.defined.renames();
            let renames = renames.map(|(old, new)| format!("--redefine-sym={old}={new}"));
            output_of(
                Command::new("objcopy")
                    .arg("--strip-debug")
                    .args(renames)
                    .args([&archive, &bodies]),
            )?;
            let link = |abi: Option<Abi>| {
                let library = abi.map_or_else(|| dist.hsa_library(), |abi| dist.hip_library(abi));
                let folder = tempfile::tempdir_in(&staging)?;
                let staged = folder.path().join("file");
                match abi {
                    Some(abi) => link_hip(&bodies, &dist.defined, abi, &staged),
                    None => link_hsa(&bodies, &dist.defined, &staged),
                }?;
                anyhow::Ok(fs::rename(staged, library)?)
            };
            std::thread::scope(|scope| {
                let all = ABIS.into_iter().map(Some).chain([None]);
                let links = Vec::from_iter(all.map(|abi| scope.spawn(move || link(abi))));
                (links.into_iter()).try_for_each(|it| it.join().expect("linking does not panic"))
            })?;
        }
        for (link, library) in links() {
            std::os::unix::fs::symlink(library, &staged)?;
            fs::rename(&staged, dist.lib().join(link))?;
        }
        Ok(dist)
    }

    /// Whether the function of this name is more than a stub.
    pub fn implements(&self, name: &str) -> bool {
        self.defined.implements(name)
    }

    /// The functions of the HSA library that are more than stubs.
    pub fn hsa_functions(&self) -> Vec<&'static str> {
        self.defined.hsa_functions()
    }

    /// What [`Self::build`] made, from the folder itself.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let libraries = ABIS
            .map(Abi::soname)
            .into_iter()
            .chain([hsa::SONAME.into()]);
        let libraries = libraries.chain(links().map(|(link, _)| link));
        let files = libraries.map(|name| self.lib().join(name));
        let files = files.chain([self.launcher(), self.software_gpu(), self.auditor()]);
        let inside = |file: PathBuf| file.strip_prefix(&self.root).map(Path::to_owned).ok();
        files.filter_map(inside).collect()
    }

    /// The folder itself.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The `barehip` command.
    pub fn launcher(&self) -> PathBuf {
        self.root.join("bin/barehip")
    }

    /// The folder of libraries.
    pub fn lib(&self) -> PathBuf {
        self.root.join("lib")
    }

    /// Our `libamdhip64.so` for one ABI.
    pub fn hip_library(&self, abi: Abi) -> PathBuf {
        self.lib().join(abi.soname())
    }

    /// Our `libhsa-runtime64.so.1`.
    pub fn hsa_library(&self) -> PathBuf {
        self.lib().join(hsa::SONAME)
    }

    /// The library that puts the software GPU under a program.
    pub fn software_gpu(&self) -> PathBuf {
        self.lib().join("libkfd_sim.so")
    }

    /// The library with which `barehip run` makes the loader choose ours.
    pub fn auditor(&self) -> PathBuf {
        self.lib().join(AUDITOR)
    }
}

/// The folder below `lib` in which the unversioned name leads to this release. It is the library's
/// `DT_RPATH`, through which the library claims that name (see hip-capi's `entry::unversioned`).
fn alias_folder(abi: Abi) -> String {
    format!("barehip/hip{}", abi.major)
}

/// The symbolic links below `lib`, each with what it points to.
fn links() -> impl Iterator<Item = (String, String)> {
    let aliases = ABIS.into_iter().map(|abi| {
        let link = format!("{}/{UNVERSIONED}", alias_folder(abi));
        (link, format!("../../{}", abi.soname()))
    });
    aliases.chain([
        (UNVERSIONED.into(), DEFAULT_ABI.soname()),
        // RCCL opens it by this name.
        ("libhsa-runtime64.so".into(), hsa::SONAME.into()),
    ])
}

/// Links barehip-audit with nothing else, not even the C library, and returns the file.
fn compile_auditor() -> Result<PathBuf> {
    let build = "rustc --quiet --profile audit -p barehip-audit --crate-type=cdylib -- \
                 -Clink-arg=-nostdlib -Clink-arg=-Wl,-z,defs,-init,barehip_audit_start";
    run(cargo().args(build.split(' ')))?;
    Ok(target_dir().join("audit").join(AUDITOR))
}

fn compile(profile: Profile) -> Result<()> {
    if profile == Profile::Dev {
        // The whole workspace has the features that `cargo test --workspace` has built already.
        return run(cargo().args(["build", "--workspace"]));
    }
    run(cargo().args("build --release -p barehip -p kfd-sim-preload".split(' ')))?;
    // Cargo skips LTO for a crate that is also an rlib, so ask for the archive alone.
    run(cargo()
        .args("rustc --release -p hip-capi --lib --crate-type=staticlib -- -Clto=fat".split(' ')))
}

fn symbols_in(archive: &Path) -> Result<Archive> {
    let index = output_of(Command::new("readelf").arg("--archive-index").arg(archive))?;
    let defined = index.lines().filter_map(|line| line.strip_prefix('\t'));
    Ok(Archive(defined.map(String::from).collect()))
}

fn link_hip(archive: &Path, defined: &Archive, abi: Abi, output: &Path) -> Result<()> {
    let mut cc = linker(
        archive,
        &[defined.assembly(abi)],
        &abi.version_script(),
        output,
    )?;
    cc.arg(format!(
        "-Wl,-Bsymbolic,-soname,{},-init,{INITIALISER}",
        abi.soname()
    ));
    let aliases = alias_folder(abi);
    cc.arg(format!("-Wl,--disable-new-dtags,-rpath,$ORIGIN/{aliases}"));
    output_of(&mut cc).map(drop)
}

/// It is not `-Bsymbolic`, since it must notice when others hook its functions.
fn link_hsa(archive: &Path, defined: &Archive, output: &Path) -> Result<()> {
    let mut cc = linker(
        archive,
        &defined.hsa_assembly(),
        &hsa::version_script(),
        output,
    )?;
    cc.arg(format!(
        "-Wl,-soname,{},-init,{}",
        hsa::SONAME,
        hsa::INITIALISER
    ));
    output_of(&mut cc).map(drop)
}

fn linker(archive: &Path, assembly: &[String], versions: &str, output: &Path) -> Result<Command> {
    let exports =
        Vec::from_iter((0..assembly.len()).map(|it| output.with_extension(format!("{it}.s"))));
    for (file, text) in exports.iter().zip(assembly) {
        fs::write(file, text)?;
    }
    let script = output.with_extension("map");
    fs::write(&script, versions)?;

    let order = output.with_extension("ld");
    fs::write(&order, include_str!("start_up.ld"))?;

    let mut cc = Command::new("cc");
    // Not every linker can add to its own script. This one comes with `readelf`.
    cc.args(["-fuse-ld=bfd", "-T"]).arg(order);
    cc.args(["-shared", "-static-libgcc", "-o"])
        .arg(output)
        .args(exports);
    cc.arg("-Wl,--whole-archive")
        .arg(archive)
        .arg("-Wl,--no-whole-archive");
    cc.args(["-Xlinker", "--version-script", "-Xlinker"])
        .arg(script);
    cc.arg("-Wl,--gc-sections,-z,defs,-z,relro,-z,now,-z,noexecstack");
    // Threads and thread-local destructors may still point into the library after a dlclose.
    cc.arg("-Wl,-z,nodelete");
    // Before glibc 2.34 these were libraries of their own.
    cc.args(["-Wl,--as-needed", "-lm", "-lpthread", "-ldl", "-lrt"]);
    Ok(cc)
}
