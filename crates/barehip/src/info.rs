//! `barehip info`: the GPUs, as a HIP program would find them.

use anyhow::{Result, anyhow};
use hip_rt::{Device, Runtime};

use crate::sim;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// List one software GPU for each name, such as gfx90a, in place of the real ones.
    #[arg(long, value_name = "GPU[,GPU...]")]
    sim: Option<String>,
}

pub(crate) fn print(arguments: &Arguments) -> Result<()> {
    let runtime = match &arguments.sim {
        Some(names) => sim::runtime(sim::config(names)?)?,
        None => Runtime::open()
            .map_err(|error| anyhow!("{error}\nFor a software GPU, add `--sim gfx90a`."))?,
    };
    let kind = if arguments.sim.is_some() || sim::is_preloaded() {
        " (software GPU)"
    } else {
        ""
    };
    for device in runtime.devices() {
        println!(
            "GPU {}: {}{kind}",
            device.ordinal(),
            device.properties().name
        );
        for (label, value) in facts(&device)? {
            println!("  {label:<15}{value}");
        }
    }
    for reason in runtime.left_out() {
        println!("Left out: {reason}");
    }
    Ok(())
}

fn facts(device: &Device) -> Result<[(&'static str, String); 8]> {
    let gpu = device.properties();
    let [domain, bus, slot, function] = gpu.pci_address;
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
        (
            "PCI address",
            format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}"),
        ),
    ])
}
