//! `barehip demo`: real kernels from the checked-in `kernels/demo.hip`, each checked against the CPU.
//!
//! `--json` prints these fields:
//!
//! | Field | Meaning |
//! |---|---|
//! | `target` | The GPU's target, such as `gfx90a:sramecc+:xnack-` |
//! | `software` | Whether it is a software GPU |
//! | `checks` | Each part of the demo, with its `name` and the `milliseconds` that it took |
//! | `launch_nanoseconds` | The median time that a launch costs the host |

mod arithmetic;
mod launch_cost;
mod mandelbrot;

use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use hip_rt::{Module, Runtime};
use kfd_sim::Config;
use serde_json::json;

use crate::output::{GOOD, plain, print_json, with_progress};
use crate::sim;

const KERNELS: &[u8] = include_bytes!("../../kernels/demo.bundle");
const DEFAULT_SOFTWARE_GPU: &str = "gfx90a";

/// The side of a work-group in the two-dimensional kernels.
const TILE: u32 = 16;

const HELP: &str = "\
Examples:
  barehip demo
  barehip demo --sim gfx1100 --picture /tmp/mandelbrot.png

Exit status: 0 if every result matches the CPU's, 1 if not, 2 for a wrong option.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// Use this software GPU, such as gfx90a, even if there is a real one.
    #[arg(long, value_name = "GPU", value_parser = sim::names)]
    sim: Option<String>,
    /// Where to save the Mandelbrot picture.
    #[arg(long, value_name = "FILE", default_value = "mandelbrot.png")]
    picture: PathBuf,
    /// Report as JSON.
    #[arg(long)]
    json: bool,
}

/// A part of the demo, which checks itself and describes what it did.
type Part<'a> = &'a dyn Fn(&Module) -> Result<String>;

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let say = |line: String| {
        if !arguments.json {
            anstream::println!("{line}");
        }
    };
    let (module, software) = choose_gpu(arguments)?;
    let gpu = module.device().properties();
    say(match &software {
        None => "Using a real GPU, through /dev/kfd.".into(),
        Some((_, reason)) => format!(
            "Using the software GPU, because {reason}\n\
             It runs real GPU machine code on the CPU, so the kernels' times say nothing of hardware."
        ),
    });
    say(format!(
        "GPU: {}, {}, {} compute units\n",
        gpu.name, gpu.target, gpu.compute_units
    ));

    let parts: [(_, Part); 3] = [
        ("Matrix product", &arithmetic::matrix_product),
        ("Reduction", &arithmetic::reduction),
        ("Mandelbrot", &|module| {
            mandelbrot::draw(module, &arguments.picture)
        }),
    ];
    let mut checks = Vec::new();
    for (title, part) in parts {
        let start = Instant::now();
        let description = with_progress(title, || part(&module)).context(title)?;
        let milliseconds = start.elapsed().as_millis() as u64;
        say(format!(
            "{title:<16}{GOOD}matches the CPU{GOOD:#} {milliseconds:>6} ms   {}",
            plain(&description)
        ));
        checks.push(json!({"name": title, "milliseconds": milliseconds}));
    }

    let (timed, device) = match &software {
        Some((config, _)) => (
            load(&sim::runtime(config.clone().execute(false))?)?,
            "a software GPU that retires packets without running them",
        ),
        None => (module.clone(), "the same GPU"),
    };
    let costs = with_progress("Timing launches", || launch_cost::measure(&timed))?;
    say(launch_cost::describe(costs, device));
    if arguments.json {
        print_json(&json!({
            "target": gpu.target, "software": software.is_some(), "checks": checks, "launch_nanoseconds": costs[1],
        }))?;
    }
    Ok(())
}

/// Loads the kernels on the GPU to use. A software GPU comes with its settings, and the reason for it.
fn choose_gpu(arguments: &Arguments) -> Result<(Module, Option<(Config, String)>)> {
    let reason = match &arguments.sim {
        Some(_) => "--sim asks for it".into(),
        None if sim::is_preloaded() => "it is preloaded in place of /dev/kfd".into(),
        None => match Runtime::open().and_then(|runtime| load(&runtime)) {
            Ok(module) => return Ok((module, None)),
            Err(error) => format!("no real one can be used: {error}"),
        },
    };
    let config = sim::config(arguments.sim.as_deref().unwrap_or(DEFAULT_SOFTWARE_GPU))?;
    Ok((
        load(&sim::runtime(config.clone())?)?,
        Some((config, reason)),
    ))
}

fn load(runtime: &Runtime) -> hip_rt::Result<Module> {
    runtime.device(0)?.load_module(KERNELS)
}

fn compare<T: PartialEq + Debug>(from_gpu: &[T], on_cpu: impl Fn(usize) -> T) -> Result<()> {
    for (index, got) in from_gpu.iter().enumerate() {
        let wanted = on_cpu(index);
        if *got != wanted {
            bail!("result {index} is {got:?} on the GPU, but {wanted:?} on the CPU");
        }
    }
    Ok(())
}
