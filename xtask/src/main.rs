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
        Chore::Clients { arguments } => xtask::clients::run_tests(&arguments),
    }
}
