//! `cargo xtask`: the workspace's chores.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use xtask::dist::{Dist, Profile};
use xtask::package::Package;
use xtask::root::{PEER_PACKAGES, Root};

/// barehip's chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Rebuild the checked-in GPU kernels from their sources.
    Kernels {
        /// Write nothing; fail if a checked-in binary differs from its source.
        #[arg(long)]
        check: bool,
        /// Only the sources whose path contains this text.
        filter: Option<String>,
    },
    /// Build target/dist, and a tarball of it: the command, the HIP libraries and the software GPU.
    Dist(Build),
    /// Build the same files, and copy them under a prefix. A prefix that holds ROCm is refused.
    Install {
        /// The folder that gets bin/, lib/, include/ and share/, such as ~/.local.
        #[arg(long, value_name = "DIR")]
        prefix: PathBuf,
        #[command(flatten)]
        build: Build,
    },
    /// Build barehip and the client programs, and run `barehip test-gpu` with them. --dev takes the debug build.
    #[command(disable_help_flag = true)]
    TestGpu {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Rewrite the table of signatures, reference/api-coverage.md and reference/api-differences.md.
    Api {
        /// Write nothing; fail if one is out of date.
        #[arg(long)]
        check: bool,
    },
    /// Rewrite each library's surface.txt, the list of its items that the manual shows.
    Surface {
        /// Write nothing; fail if a listed item is gone or altered, or rustdoc warns.
        #[arg(long)]
        check: bool,
    },
    /// Measure what HIP calls cost the host, beside AMD's runtime.
    Bench(xtask::bench::Options),
    /// Measure how much faster the software GPU runs kernels than that of an earlier commit.
    BenchSim(xtask::apps::sim_speed::Options),
    /// Install real applications in Debian roots, and check them on the software GPU.
    Apps(xtask::apps::Options),
    /// Make the Debian root that holds ROCm 7.2's runtime, for `clients` and `bench`.
    Roots,
    /// Run the tests that need real toolchains and AMD's libraries.
    Clients {
        /// Passed to the test binaries, such as part of a test's name.
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

#[derive(clap::Args)]
struct Build {
    /// Build in target/debug instead, quickly and with debug assertions.
    #[arg(long)]
    dev: bool,
}

impl Build {
    fn dist(&self) -> Result<Dist> {
        Dist::build(if self.dev {
            Profile::Dev
        } else {
            Profile::Release
        })
    }
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Kernels { check, filter } => xtask::kernels::rebuild(check, filter.as_deref()),
        Chore::Dist(build) => {
            let dist = build.dist()?;
            let tarball = Package::complete(&dist)?.tarball()?;
            println!("built {} and {}", dist.root().display(), tarball.display());
            Ok(())
        }
        Chore::Install { prefix, build } => {
            Package::complete(&build.dist()?)?.install(&prefix)?;
            println!("installed {}", prefix.join("bin/barehip").display());
            Ok(())
        }
        Chore::TestGpu { arguments } => {
            // It is part of the system tests' crate, whose harness needs this one.
            let mut cargo = xtask::cargo();
            cargo.current_dir(std::env::current_dir()?);
            cargo.args([
                "run",
                "-p",
                "system-tests",
                "--bin",
                "test-gpu",
                "--manifest-path",
            ]);
            cargo.arg(xtask::workspace_root().join("Cargo.toml"));
            Err(cargo.arg("--").args(arguments).exec()).context("cannot start cargo")
        }
        Chore::Api { check } => xtask::api::generate(check),
        Chore::Surface { check } => xtask::surface::list(check),
        Chore::Bench(options) => xtask::bench::run(&options),
        Chore::BenchSim(options) => xtask::apps::sim_speed::run(&options),
        Chore::Apps(options) => xtask::apps::run(&options),
        Chore::Roots => Root::Rocm7.install(&PEER_PACKAGES),
        Chore::Clients { arguments } => xtask::clients::run_tests(&arguments),
    }
}
