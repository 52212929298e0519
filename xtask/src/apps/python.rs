//! CuPy and JAX, as PyPI has them, over Debian's ROCm libraries.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::stage::{Stage, script};
use super::{App, hsa};
use crate::output_of;
use crate::root::Root;

pub(super) const CUPY: App = App {
    name: "cupy",
    root: Root::Rocm7,
    packages: &[
        "libhiprtc7",
        "hipcc",
        "librocthrust-dev",
        "libhipblas3",
        "libhipfft0",
        "libhiprand1",
        "libhipsparse4",
        "librocsolver0",
        "librccl1",
        "libroctx64-4",
        "python3-pip",
    ],
    is_quick: false,
    check: |stage| {
        let client = Client {
            wheels: &["cupy-rocm-7-0"],
            missing: &[("libroctracer64.so.4", &["roctracer_"])],
            script: "with_cupy.py",
            variables: &[("ROCM_HOME", "/usr")],
            uses_hsa: false,
        };
        client.check(stage)
    },
};

pub(super) const JAX: App = App {
    name: "jax",
    root: Root::Rocm7,
    packages: &[
        "libhipblaslt1",
        "libhipblas3",
        "libhipfft0",
        "libhipsolver1",
        "libhipsparse4",
        "libmiopen1",
        "librccl1",
        "python3-pip",
    ],
    is_quick: false,
    check: |stage| {
        let client = Client {
            // The plug-in works only with the JAX of its own version.
            wheels: &["jax-rocm7-plugin==0.12.0", "jax==0.12.0"],
            missing: &[
                ("librocprofiler-sdk.so.1", &["rocprofiler_"]),
                ("libamd_smi.so.26", &["amdsmi_"]),
                ("librocm_sysdeps_drm.so.2", &["drm"]),
                ("librocm_sysdeps_drm_amdgpu.so.1", &["amdgpu_"]),
                ("librocm_sysdeps_numa.so.1", &["numa_", "mbind"]),
            ],
            script: "with_jax.py",
            // Tuning times many kernels, which tells nothing on a software GPU.
            variables: &[("XLA_FLAGS", "--xla_gpu_autotune_level=0")],
            uses_hsa: true,
        };
        client.check(stage)
    },
};

/// One chip of each wave size.
const CHIPS: [&str; 2] = ["gfx90a", "gfx1100"];

struct Client {
    wheels: &'static [&'static str],
    /// Libraries that the wheels link and no registry has, with how their functions' names begin.
    missing: &'static [(&'static str, &'static [&'static str])],
    script: &'static str,
    variables: &'static [(&'static str, &'static str)],
    uses_hsa: bool,
}

impl Client {
    fn check(&self, stage: &Stage) -> Result<()> {
        let packages = stage.wheels(self.wheels)?;
        let stubs = self.stubs(stage, &packages)?;
        for chip in CHIPS.into_iter().filter(|chip| stage.wants(chip)) {
            let mut python = stage.on_gpu(chip, "python3");
            python.arg("-B").arg(script(self.script));
            python.envs([("PYTHONPATH", &packages), ("LD_LIBRARY_PATH", &stubs)]);
            python.envs(self.variables.iter().copied());
            let run = match self.uses_hsa {
                true => hsa::finish(stage, python),
                false => stage.finish(python),
            };
            let found = run.map(|run| run.stdout());
            stage.record(&format!("{} on {chip}", self.script), found);
        }
        Ok(())
    }

    /// A folder with each missing library, whose functions all fail.
    fn stubs(&self, stage: &Stage, packages: &Path) -> Result<PathBuf> {
        let mut nm = Command::new("find");
        nm.arg(packages).args("-name *.so -exec nm".split(' '));
        nm.args("--dynamic --undefined-only --just-symbols {} +".split(' '));
        let imports = output_of(&mut nm)?;
        let mut imports = Vec::from_iter(imports.lines());
        imports.sort();
        imports.dedup();

        let folder = stage.home().join("stubs");
        fs::create_dir(&folder)?;
        for (soname, prefixes) in self.missing {
            let is_its = |name: &&&str| prefixes.iter().any(|prefix| name.starts_with(prefix));
            stub(&folder.join(soname), imports.iter().filter(is_its).copied())
                .with_context(|| format!("cannot make a stub of {soname}"))?;
        }
        Ok(folder)
    }
}

/// Each symbol reads as `name` or `name@version`.
fn stub<'a>(library: &Path, symbols: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut source = String::new();
    let mut versions = std::collections::BTreeMap::<_, String>::new();
    for symbol in symbols {
        let (name, version) = symbol.split_once('@').unwrap_or((symbol, "STUB"));
        source += &format!("int {name}(void) {{ return -1; }}\n");
        *versions.entry(version).or_default() += &format!("{name}; ");
    }
    let node = |(version, names)| format!("{version} {{ global: {names}}};\n");
    let (source_file, map) = (library.with_extension("c"), library.with_extension("map"));
    fs::write(&source_file, source)?;
    fs::write(&map, String::from_iter(versions.into_iter().map(node)))?;
    let mut cc = Command::new("cc");
    cc.args([
        "-shared",
        "-fPIC",
        "-Xlinker",
        "--version-script",
        "-Xlinker",
    ]);
    output_of(cc.arg(map).arg(source_file).arg("-o").arg(library)).map(drop)
}
