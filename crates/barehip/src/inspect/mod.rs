//! `barehip inspect`: the GPU code in a file, read with no device.

mod file;
mod json;
mod report;
mod summary;
mod text;

use std::path::PathBuf;

use amdgpu_loader::Target;
use anyhow::{Context, Result};

use crate::{images, output};
use report::{Code, Unread};

const AFTER_HELP: &str = "\
A file with many kernels gets a summary, unless --kernel, --arguments, --all or --json asks for each one.

Examples:
  barehip inspect ./program
  barehip inspect librocrand.so --gpu gfx1030 --all
  barehip inspect librocrand.so --gpu gfx1030 --kernel philox --arguments
  barehip inspect kernels.co --block 1024 --lds 16384 --json

Exit status: 0 if code was listed, 1 if none was or a part is corrupt, 2 for a wrong command line.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Arguments {
    /// A code object, offload bundle, kpack archive, program or shared library.
    file: PathBuf,
    /// Only the code that runs on this GPU, such as gfx1100 or gfx90a:xnack-.
    #[arg(long, value_parser = target)]
    gpu: Option<Target>,
    /// Only the kernels whose name contains this, in any letter case.
    #[arg(long, value_name = "TEXT", value_parser = name_part)]
    kernel: Option<String>,
    /// List each kernel, however many there are.
    #[arg(long)]
    all: bool,
    /// List each kernel's symbol and arguments.
    #[arg(long)]
    arguments: bool,
    /// The block size for occupancy [default: 256, or what the kernel demands].
    #[arg(long, value_name = "WORK-ITEMS", value_parser = number::<1>)]
    block: Option<u32>,
    /// The dynamic LDS of a block, for occupancy.
    #[arg(long, value_name = "BYTES", default_value_t = 0, value_parser = number::<0>)]
    lds: u32,
    /// Print JSON, which always has the arguments.
    #[arg(long)]
    json: bool,
}

fn target(text: &str) -> Result<Target> {
    Ok(hip_rt::raw::tidy(text).to_ascii_lowercase().parse()?)
}

fn name_part(text: &str) -> Result<String> {
    Ok(hip_rt::raw::tidy(text).to_lowercase())
}

fn number<const LEAST: u32>(text: &str) -> Result<u32> {
    let number = hip_rt::raw::tidy(text).parse().ok();
    let number = number.filter(|&number| number >= LEAST);
    number.with_context(|| format!("give a whole number of at least {LEAST}"))
}

/// One form of the report. A large library's code objects do not fit in memory together.
trait Printer {
    fn add(&mut self, code: Code);

    /// Follows at least one code object.
    fn end(self, unread: &[Unread]) -> std::io::Result<()>;
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    match arguments.json {
        true => print(arguments, json::Json::default()),
        false => print(arguments, text::Text::new(arguments)),
    }
}

fn print(arguments: &Arguments, mut printer: impl Printer) -> Result<()> {
    let in_file = || format!("{:?}", arguments.file);
    let file = images::read_image(&arguments.file)?;
    let unread = output::with_progress("Reading", || {
        report::read(&file, arguments, |code| printer.add(code)).with_context(in_file)
    })?;
    (printer.end(&unread)).context("cannot write to standard output")?;
    report::check_is_whole(&unread).with_context(in_file)
}
