//! `barehip info`: the GPUs, as a HIP program would find them.
//!
//! `--json` prints `software`, which says whether they are software GPUs, `left_out`, which has a sentence
//! for each GPU that a program would not get, and `gpus`. Each of those has these fields:
//!
//! | Field | Meaning |
//! |---|---|
//! | `name`, `target` | The product line, and what code must be compiled for |
//! | `compute_units`, `clock_mhz` | The number of compute units, and their peak clock |
//! | `wave_size`, `max_block_size` | The work-items in a wave, and the most in a block |
//! | `lds_bytes` | The most LDS that a block can have |
//! | `memory_bytes`, `free_bytes` | All device memory, and what could be allocated now |
//! | `large_bar` | Whether the host can map all device memory |
//! | `l2_cache_bytes` | The size of the level 2 cache, or 0 if the driver does not say |
//! | `pci_address` | The address as Linux writes it, such as `0000:03:00.0` |

use anyhow::Result;
use hip_rt::Device;
use hip_rt::raw::prelude::*;
use serde_json::{Value, json};

use crate::output::{HEADING, plain, print_json};
use crate::sim;

const HELP: &str = "\
Examples:
  barehip info
  barehip info --sim gfx90a,gfx1100 --json

Exit status: 0 if a GPU can be used, 1 if none can, 2 for a wrong option.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// List one software GPU for each name, such as gfx90a, in place of the real ones.
    #[arg(long, value_name = "GPU[,GPU...]", value_parser = sim::names)]
    sim: Option<String>,
    /// Report as JSON.
    #[arg(long)]
    json: bool,
}

pub(crate) fn print(arguments: &Arguments) -> Result<()> {
    let runtime = sim::open(arguments.sim.as_deref())?;
    let is_software = sim::is_in_use(arguments.sim.as_deref());
    if arguments.json {
        let gpus: Result<Vec<_>> = runtime.devices().map(|device| as_json(&device)).collect();
        return print_json(
            &json!({"software": is_software, "gpus": gpus?, "left_out": runtime.left_out()}),
        );
    }
    let kind = if is_software { " (software GPU)" } else { "" };
    for device in runtime.devices() {
        let (ordinal, name) = (device.ordinal(), device.properties().name);
        anstream::println!("{HEADING}GPU {ordinal}: {name}{HEADING:#}{kind}");
        for (label, value) in facts(&device)? {
            println!("  {label:<15}{value}");
        }
    }
    for reason in runtime.left_out() {
        println!("Left out: {}", plain(reason));
    }
    Ok(())
}

fn as_json(device: &Device) -> Result<Value> {
    let gpu = device.properties();
    Ok(json!({
        "name": gpu.name,
        "target": gpu.target,
        "compute_units": gpu.compute_units,
        "clock_mhz": gpu.clock_mhz,
        "wave_size": gpu.wave_size,
        "max_block_size": gpu.max_block_size,
        "lds_bytes": gpu.lds_size,
        "memory_bytes": gpu.total_memory,
        "free_bytes": device.free_memory()?,
        "large_bar": gpu.large_bar,
        "l2_cache_bytes": device.l2_cache_size(),
        "pci_address": gpu.pci_bus_id(),
    }))
}

fn facts(device: &Device) -> Result<[(&'static str, String); 8]> {
    let gpu = device.properties();
    let bar = if gpu.large_bar {
        "all (large BAR)"
    } else {
        "none (small BAR)"
    };
    Ok([
        ("Target", gpu.target.clone()),
        (
            "Compute units",
            format!("{}, at up to {} MHz", gpu.compute_units, gpu.clock_mhz),
        ),
        ("Wave size", gpu.wave_size.to_string()),
        (
            "Block limits",
            format!(
                "{} work-items, {} KiB of LDS",
                gpu.max_block_size,
                gpu.lds_size >> 10
            ),
        ),
        (
            "Memory",
            format!(
                "{} MiB, {} MiB free",
                gpu.total_memory >> 20,
                device.free_memory()? >> 20
            ),
        ),
        ("Host can map", bar.into()),
        ("L2 cache", format!("{} KiB", device.l2_cache_size() >> 10)),
        ("PCI address", gpu.pci_bus_id()),
    ])
}
