//! `cargo xtask`: the workspace's chores.

use anyhow::Result;
use clap::Parser;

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
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Kernels { check, filter } => xtask::kernels::rebuild(check, filter.as_deref()),
    }
}
