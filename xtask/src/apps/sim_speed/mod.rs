//! `cargo xtask bench-sim`: how much faster the software GPU runs kernels than that of an earlier commit.
//!
//! `docs/performance.md` has the method.
//!
//! Both models run under today's runtime. Two cores are compared with one in wall time, and only the median of those ratios
//! is judged.
//!
//! In profiles on a host with AVX2, the rows that miss their targets spend their time as follows:
//!
//! - llama.cpp's kernels mostly compute addresses and reduce across lanes. No kind of step takes much over a tenth of the
//!   time, and a plain one is about 50 host instructions, of which 12 to 24 do its arithmetic.
//! - rocBLAS in f32 with no matrix instructions spends a third in `v_fma_f32`, and half in loads from LDS and memory. In f16
//!   with f32 sums, most goes to `v_dot2_f32_f16`, whose sum is rounded once and so is made in double precision.
//! - Ordinary kernels spend up to two fifths in loads, much of it in the host's cache misses.

mod baseline;
mod report;
mod runner;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::stage::Stage;
use super::{distribution, llama};
use crate::figures;
use crate::root::Root;
use report::{Measured, Report};
use runner::{Runner, Setting};

/// What to measure. Markdown goes to standard output.
#[derive(clap::Args)]
pub struct Options {
    /// The commit to compare with. The targets are set against this one.
    #[arg(default_value = "c2974d0")]
    baseline: String,
    /// Only the rows whose key or GPU has one of these texts, such as `llama`, `gemm` or `gfx1100`.
    #[arg(long, value_delimiter = ',', value_name = "TEXTS")]
    only: Vec<String>,
    /// How often each process repeats its work, after once to warm up. A token is repeated only once.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// Leave out the runs on two cores, which need an otherwise idle machine.
    #[arg(long)]
    one_core: bool,
    /// Put the table in reference/software-gpu-speed.md.
    #[arg(long, conflicts_with = "only")]
    publish: bool,
    /// Use the distribution in this folder, and build none.
    #[arg(long, value_name = "DIR")]
    dist: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Kind {
    /// A token of the model that this gives.
    Llama(fn(&Stage) -> Result<PathBuf>),
    Blas,
    /// With its bundle.
    Kernel(&'static str),
}

/// A row of the table. Its key is also its name in `sim_work.c`.
struct Work {
    key: &'static str,
    gpu: &'static str,
    title: &'static str,
    kind: Kind,
}

const fn work(key: &'static str, gpu: &'static str, title: &'static str, kind: Kind) -> Work {
    Work {
        key,
        gpu,
        title,
        kind,
    }
}

const DEMO: Kind = Kind::Kernel("crates/barehip/kernels/demo.bundle");
const ORDINARY: Kind = Kind::Kernel("xtask/bench/kernels/ordinary.bundle");

#[rustfmt::skip]
const WORKS: [Work; 20] = [
    work("llama_f16", "gfx90a", "A llama.cpp token, f16", Kind::Llama(llama::f16)),
    work("llama_f16", "gfx1100", "A llama.cpp token, f16", Kind::Llama(llama::f16)),
    work("llama_q4", "gfx90a", "A llama.cpp token, Q4_K_M", Kind::Llama(llama::q4_k_m)),
    work("llama_q4", "gfx1100", "A llama.cpp token, Q4_K_M", Kind::Llama(llama::q4_k_m)),
    work("sgemm", "gfx90a", "rocBLAS, f32, with MFMA", Kind::Blas),
    work("mixed_gemm", "gfx90a", "rocBLAS, f16 with f32 sums, with MFMA", Kind::Blas),
    work("mixed_gemm", "gfx1100", "rocBLAS, f16 with f32 sums, with WMMA", Kind::Blas),
    work("sgemm", "gfx1030", "rocBLAS, f32", Kind::Blas),
    work("hgemm", "gfx1030", "rocBLAS, f16", Kind::Blas),
    work("mixed_gemm", "gfx1030", "rocBLAS, f16 with f32 sums", Kind::Blas),
    work("tiled_product", "gfx90a", "The demo's matrix product", DEMO),
    work("tiled_product", "gfx1100", "The demo's matrix product", DEMO),
    work("reduction", "gfx90a", "The demo's reduction", DEMO),
    work("reduction", "gfx1100", "The demo's reduction", DEMO),
    work("mandelbrot", "gfx90a", "The demo's Mandelbrot set", DEMO),
    work("mandelbrot", "gfx1100", "The demo's Mandelbrot set", DEMO),
    work("stencil", "gfx90a", "A stencil", ORDINARY),
    work("stencil", "gfx1100", "A stencil", ORDINARY),
    work("n_body", "gfx90a", "An n-body step", ORDINARY),
    work("n_body", "gfx1100", "An n-body step", ORDINARY),
];

impl Options {
    fn wants(&self, work: &Work) -> bool {
        let names = |text: &String| work.key.contains(&**text) || work.gpu.contains(&**text);
        self.only.is_empty() || self.only.iter().any(names)
    }
}

fn measure(runner: &Runner, work: &'static Work, one_core: bool) -> Result<Measured> {
    eprintln!("{} on {}", work.title, work.gpu);
    let today = |cores| {
        let run = |is_fast| runner.run(work, Setting::Today { is_fast, cores });
        anyhow::Ok([run(true)?, run(false)?])
    };
    Ok(Measured {
        work,
        baseline: runner.run(work, Setting::Baseline)?,
        one_core: today(1)?,
        sanitized: runner.run(work, Setting::Sanitized)?,
        two_cores: (!one_core).then(|| today(2)).transpose()?,
    })
}

/// Measures, and writes the results. It fails after that if any target was missed.
pub fn run(options: &Options) -> Result<()> {
    let works = Vec::from_iter(WORKS.iter().filter(|work| options.wants(work)));
    ensure!(
        !works.is_empty(),
        "no row has such a key or GPU; try llama, gemm, stencil or gfx90a"
    );
    let baseline = baseline::software_gpu(&options.baseline)?;
    let dist = distribution(options.dist.as_deref())?;
    // llama.cpp's back end brings rocBLAS.
    Root::Rocm6.install(llama::PACKAGES)?;
    let defaults = super::Options::default();
    let stage = Stage::new("bench-sim", Root::Rocm6, &defaults, &dist)?;
    let runner = Runner::new(&stage, &dist, baseline, options.rounds as usize)?;
    let rows = works.into_iter().map(|work| {
        let measured = measure(&runner, work, options.one_core);
        measured.with_context(|| {
            format!(
                "{} on {} failed; see {}",
                work.key,
                work.gpu,
                stage.log().display()
            )
        })
    });
    let report = Report(rows.collect::<Result<_>>()?);
    let markdown = format!(
        "Against commit {}, on a host with {}.\n\n{}",
        options.baseline,
        figures::host()?,
        report.table()
    );
    print!("{markdown}");
    if options.publish {
        figures::publish("reference/software-gpu-speed.md", &markdown)?;
    }
    let misses = report.misses();
    ensure!(misses.is_empty(), "targets missed: {}", misses.join(", "));
    Ok(())
}
