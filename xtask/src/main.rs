//! `cargo xtask`: the workspace's chores.

use anyhow::Result;
use clap::Parser;
use xtask::dist::{Dist, Profile};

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
    /// Build target/dist: the launcher, the HIP libraries and the software GPU.
    Dist {
        /// Build target/debug/dist instead, quickly and with debug assertions.
        #[arg(long)]
        dev: bool,
    },
    /// Rewrite the table of signatures, docs/api-coverage.md and docs/api-differences.md.
    Api {
        /// Write nothing; fail if one is out of date.
        #[arg(long)]
        check: bool,
    },
    /// Measure what HIP calls cost the host, beside AMD's runtime.
    Bench(xtask::bench::Options),
    /// Run the tests that need real toolchains and AMD's libraries.
    Clients {
        /// Passed to the test binaries, such as part of a test's name.
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Kernels { check, filter } => xtask::kernels::rebuild(check, filter.as_deref()),
        Chore::Dist { dev } => {
            let dist = Dist::build(if dev { Profile::Dev } else { Profile::Release })?;
            println!("built {}", dist.root().display());
            Ok(())
        }
        Chore::Api { check } => xtask::api::generate(check),
        Chore::Bench(options) => xtask::bench::run(&options),
        Chore::Clients { arguments } => xtask::clients::run_tests(&arguments),
    }
}
