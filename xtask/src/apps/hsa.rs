//! The clients that call HSA beside HIP: Open MPI with UCX, RCCL between processes, and `rocminfo`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::App;
use super::process::Transcript;
use super::stage::{Stage, script};
use crate::output_of;
use crate::peer::Runtime;
use crate::root::Root;

const LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu";

/// As [`Stage::finish`], for a command whose processes must load our HSA library and no other.
pub(super) fn finish(stage: &Stage, mut command: Command) -> Result<Transcript> {
    let logs = tempfile::tempdir_in(stage.home())?;
    command.env("LD_DEBUG", "files");
    command.env("LD_DEBUG_OUTPUT", logs.path().join("loader"));
    let transcript = stage.finish(command)?;
    let mut loaded = BTreeSet::new();
    for log in logs.path().read_dir()? {
        let text = fs::read_to_string(log?.path())?;
        let started = text
            .lines()
            .filter_map(|line| line.split_once("calling init: "));
        let files = started.map(|(_, file)| PathBuf::from(file));
        loaded.extend(files.filter(|file| file.to_string_lossy().contains("libhsa-runtime64")));
    }
    let is_meant = |file: &PathBuf| file.starts_with(stage.dist) != stage.options.amd;
    ensure!(
        !loaded.is_empty() && loaded.iter().all(is_meant),
        "the HSA libraries that were loaded are {loaded:?}"
    );
    let complaint = transcript.lines().find(|line| line.contains("barehip:"));
    ensure!(complaint.is_none(), "{}", complaint.unwrap_or_default());
    Ok(transcript)
}

/// Builds one of our C programs against the root's libraries whose names start so. It declares what it needs of them.
fn build<const N: usize>(stage: &Stage, source: &str, libraries: [&str; N]) -> Result<PathBuf> {
    let program = stage.home().join(source).with_extension("");
    let mut cc = Command::new("cc");
    cc.args(["-O1", "-Wall", "-Wl,--allow-shlib-undefined", "-o"]);
    cc.args([&program, &script(source)]);
    let files = stage.outside(LIBRARIES).read_dir()?.flatten();
    let files = Vec::from_iter(files.filter(|file| !file.path().is_symlink()));
    for name in libraries {
        let found = files
            .iter()
            .find(|file| file.file_name().to_string_lossy().starts_with(name));
        cc.arg(
            found
                .with_context(|| format!("the root has no {name}*"))?
                .path(),
        );
    }
    output_of(&mut cc)?;
    Ok(program)
}

/// What the program found, which it prints on a line of its own.
fn summary(transcript: &Transcript) -> Result<String> {
    let found = transcript
        .lines()
        .find_map(|line| line.strip_prefix("ok: "));
    Ok(found.context("it did not finish")?.into())
}

pub(super) const OPEN_MPI: App = App {
    name: "openmpi",
    root: Root::Rocm6,
    packages: &["openmpi-bin", "libucx0", "libamdhip64-6"],
    is_quick: false,
    check: |stage| {
        let program = build(
            stage,
            "mpi_ranks.c",
            ["libmpi.so.", "libopen_mpi.so.", "libamdhip64.so.6"],
        )?;
        // UCX's transports, and the one of them that must be seen to move device memory.
        for (gpus, way, transports, mover, mode) in [
            ("gfx90a,gfx90a", "shared memory", "all", "rocm_ipc", "own"),
            (
                "gfx90a,gfx90a",
                "loopback",
                "tcp,self,rocm_copy",
                "tcp/lo",
                "own",
            ),
            (
                "gfx90a,gfx90a",
                "shared memory, each seeing one GPU",
                "all",
                "rocm_ipc",
                "hidden",
            ),
            (
                "gfx1100",
                "shared memory, HIP first",
                "all",
                "rocm_ipc",
                "early",
            ),
        ] {
            if stage.wants(gpus) {
                let found = run_ranks(stage, gpus, (transports, mover), &program, mode);
                stage.record(&format!("two ranks on {gpus}, over {way}"), found);
            }
        }
        Ok(())
    },
};

fn run_ranks(
    stage: &Stage,
    gpus: &str,
    (transports, mover): (&str, &str),
    program: &Path,
    mode: &str,
) -> Result<String> {
    let mut mpirun = stage.on_gpu(gpus, "mpirun");
    mpirun.args("--allow-run-as-root --oversubscribe --timeout 600 -np 2".split(' '));
    // Open MPI leaves UCX out unless it finds InfiniBand.
    mpirun.args("--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any".split(' '));
    mpirun.envs([
        ("UCX_TLS", transports),
        ("UCX_NET_DEVICES", "lo"),
        ("UCX_PROTO_INFO", "y"),
    ]);
    mpirun.arg(program).arg(mode);
    let transcript = finish(stage, mpirun)?;
    let is_complaint = |line: &&str| line.contains("UCX  ERROR") || line.contains("UCX  WARN");
    let complaint = transcript.lines().find(is_complaint);
    ensure!(complaint.is_none(), "{}", complaint.unwrap_or_default());
    // With a large BAR the data would arrive even if UCX took the memory for the host's.
    ensure!(
        transcript.lines().any(|line| line.contains("into rocm/")),
        "UCX did not know the buffers for device memory"
    );
    ensure!(
        transcript.lines().any(|line| line.contains(mover)),
        "UCX did not choose {mover}"
    );
    summary(&transcript)
}

pub(super) const RCCL_RANKS: App = App {
    name: "rccl-ranks",
    root: Root::Rocm7,
    packages: &["librccl1"],
    is_quick: false,
    check: |stage| {
        const GPUS: &str = "gfx90a,gfx90a";
        let program = build(stage, "rccl_ranks.c", ["librccl.so.1", "libamdhip64.so.7"])?;
        if stage.wants(GPUS) {
            stage.record(
                &format!("two processes on {GPUS}"),
                run_rccl(stage, GPUS, &program),
            );
        }
        Ok(())
    },
};

fn run_rccl(stage: &Stage, gpus: &str, program: &Path) -> Result<String> {
    let mut ranks = stage.on_gpu(gpus, program);
    ranks.envs([
        ("NCCL_SOCKET_IFNAME", "lo"),
        ("NCCL_IB_DISABLE", "1"),
        ("NCCL_DEBUG", "INFO"),
        // Each channel is a work-group that spins until the other rank's answers.
        ("NCCL_MAX_NCHANNELS", "2"),
    ]);
    let transcript = finish(stage, ranks)?;
    let is_about_hsa = |line: &&str| {
        line.contains("WARN")
            && ["hsa_", "ROCr", "ROCm runtime"]
                .iter()
                .any(|word| line.contains(word))
    };
    let warning = transcript.lines().find(is_about_hsa);
    ensure!(warning.is_none(), "{}", warning.unwrap_or_default());
    ensure!(
        transcript
            .lines()
            .any(|line| line.contains("ROCr version 1.1")),
        "RCCL did not get HSA's version"
    );
    summary(&transcript)
}

pub(super) const ROCMINFO: App = App {
    name: "rocminfo",
    root: Root::Rocm7,
    packages: &["rocminfo"],
    is_quick: false,
    check: |stage| {
        for gpus in [
            "gfx90a,gfx90a",
            "gfx942",
            "gfx1030,gfx1100",
            "gfx1151",
            "gfx1201",
        ] {
            if stage.wants(gpus) {
                stage.record(&format!("rocminfo on {gpus}"), compare_reports(stage, gpus));
            }
        }
        Ok(())
    },
};

fn compare_reports(stage: &Stage, gpus: &str) -> Result<String> {
    /// We have no queues, and name a GPU by its product line where AMD asks libdrm.
    const DIFFERENT: [&str; 4] = [
        "Max Queue Number",
        "Queue Min Size",
        "Queue Max Size",
        "Marketing Name",
    ];
    let ours = finish(stage, stage.on_gpu(gpus, "rocminfo"))?.stdout();
    let amds = stage
        .finish(stage.on_runtime(Runtime::Amd, gpus, "rocminfo"))?
        .stdout();
    let [ours, amds] = [&ours, &amds].map(|text| {
        // ROCr gives the CPU's cache 1,024 times its size.
        let (cpu, gpus) = text.split_at(text.find("gfx").unwrap_or(0));
        let lines = (cpu.lines().filter(|line| !line.contains("L1:"))).chain(gpus.lines());
        Vec::from_iter(lines.filter(|line| !DIFFERENT.iter().any(|label| line.contains(label))))
    });
    let first = ours.iter().zip(&amds).find(|(ours, amds)| ours != amds);
    ensure!(ours == amds, "ours, and then AMD's: {first:?}");
    Ok(format!("{} lines, as on AMD's runtime", ours.len()))
}
