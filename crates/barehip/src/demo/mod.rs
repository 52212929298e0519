//! `barehip demo`: real kernels from the checked-in `kernels/demo.hip`, each checked against the CPU.

mod arithmetic;
mod launch_cost;
mod mandelbrot;

use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use hip_rt::{Module, Runtime};
use kfd_sim::Config;

use crate::sim;

const KERNELS: &[u8] = include_bytes!("../../kernels/demo.bundle");
const DEFAULT_SOFTWARE_GPU: &str = "gfx90a";

/// The side of a work-group in the two-dimensional kernels.
const TILE: u32 = 16;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Use this software GPU, such as gfx90a, even if there is a real one.
    #[arg(long, value_name = "GPU")]
    sim: Option<String>,
    /// Where to save the Mandelbrot picture.
    #[arg(long, value_name = "FILE", default_value = "mandelbrot.png")]
    picture: PathBuf,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let (module, software) = choose_gpu(arguments)?;
    let gpu = module.device().properties();
    println!(
        "GPU: {}, {}, {} compute units\n",
        gpu.name, gpu.target, gpu.compute_units
    );

    report("Matrix product", || arithmetic::matrix_product(&module))?;
    report("Reduction", || arithmetic::reduction(&module))?;
    report("Mandelbrot", || {
        mandelbrot::draw(&module, &arguments.picture)
    })?;

    let (timed, device) = match software {
        Some(config) => (
            load(&sim::runtime(config.execute(false))?)?,
            "a software GPU that retires packets without running them",
        ),
        None => (module, "the same GPU"),
    };
    launch_cost::print(&timed, device)
}

/// Loads the kernels on the GPU to use, and says why it is that one. A software GPU comes with its settings.
fn choose_gpu(arguments: &Arguments) -> Result<(Module, Option<Config>)> {
    let reason = match &arguments.sim {
        Some(_) => "--sim asks for it".into(),
        None if sim::is_preloaded() => "it is preloaded in place of /dev/kfd".into(),
        None => match Runtime::open().and_then(|runtime| load(&runtime)) {
            Ok(module) => {
                println!("Using a real GPU, through /dev/kfd.");
                return Ok((module, None));
            }
            Err(error) => format!("no real one can be used: {error}"),
        },
    };
    let config = sim::config(arguments.sim.as_deref().unwrap_or(DEFAULT_SOFTWARE_GPU))?;
    println!("Using the software GPU, because {reason}");
    println!(
        "It runs real GPU machine code on the CPU, so the kernels' times say nothing of hardware."
    );
    Ok((load(&sim::runtime(config.clone())?)?, Some(config)))
}

fn load(runtime: &Runtime) -> hip_rt::Result<Module> {
    runtime.device(0)?.load_module(KERNELS)
}

/// Runs one part, which checks itself and describes what it did.
fn report(title: &'static str, part: impl FnOnce() -> Result<String>) -> Result<()> {
    let start = Instant::now();
    let description = part().context(title)?;
    println!(
        "{title:<16}matches the CPU {:>6} ms   {description}",
        start.elapsed().as_millis()
    );
    Ok(())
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
