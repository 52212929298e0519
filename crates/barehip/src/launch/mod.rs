//! `barehip launch`: one kernel, on data from the command line and from files.
//!
//! `--json` prints these fields, after anything that the kernel prints:
//!
//! | Field | Meaning |
//! |---|---|
//! | `kernel`, `target` | The kernel's symbol, and the GPU's target |
//! | `software` | Whether it is a software GPU |
//! | `grid`, `block` | The three sides of each |
//! | `milliseconds` | The GPU's time from just before the kernel to its end |
//! | `outputs` | The files that were written |
//!
//! If `--sanitize` finds a bug, it prints only `kernel` and `findings`, whose fields kfd-sim's documentation
//! describes.

mod declared;
mod format;
mod lookup;
mod npy;
mod number;
mod signature;
mod value;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hip_rt::raw::prelude::*;
use hip_rt::{DeviceBuffer, Dim3, Event, Function, LaunchConfig, Runtime, Stream, raw};
use kfd_sim::{Sanitize, SoftwareGpu};
use serde_json::json;

use crate::output::{plain, print_json, table, with_progress};
use crate::{CHECK_MEMORY, images, sanitize, sim};
use signature::Signature;
use value::{Content, Output, Value};

const HELP: &str = "\
Each ARGUMENT is one of:
  7  -0.5  -0x10  true   A number of the parameter's type. If the file does not say which that is,
                         2 is an integer and 2.0 a float.
  f32:2  i16:1,2,3,4     A number of this type, or a vector or struct of them
  bytes:00ff0102         Any value, as its bytes
  in:FILE                A buffer, read from a .npy or raw file
  inout:FILE             The same, written back afterwards
  out:TYPE:SHAPE:FILE    A buffer of zeros, written to a .npy or raw file afterwards
  zeros:TYPE:SHAPE       A buffer of zeros
  null                   A null pointer
TYPE is bool, i8 to i64, u8 to u64, f16, bf16, f32, f64, c64 or c128. SHAPE is like 1024 or 32x32.
A raw FILE ends in .bin, .raw or .dat, or has no extension. Write raw:FILE for any other.

Examples:
  barehip launch axpy.co axpy --grid 4 --block 256 2.0 in:x.npy inout:y.npy 1024
  barehip launch ./app 'blur<float>' --sim gfx90a --grid 2,2 --block 16,16 in:a.npy out:f32:32x32:b.npy

Exit status: 0 if the kernel ran, 1 if not or if --sanitize found a bug (no file is then changed), 2 for a wrong option.";

#[derive(clap::Args)]
#[command(after_help = HELP, allow_negative_numbers = true)]
pub(crate) struct Arguments {
    /// A code object, offload bundle, program or shared library.
    file: PathBuf,
    /// The kernel's symbol, or its name in C++.
    kernel: String,
    /// One for each of the kernel's parameters.
    #[arg(value_name = "ARGUMENT")]
    values: Vec<OsString>,
    /// Blocks in the grid.
    #[arg(long, value_name = "X[,Y[,Z]]", default_value = "1", value_parser = dimensions)]
    grid: Dim3,
    /// Work-items in each block.
    #[arg(long, value_name = "X[,Y[,Z]]", default_value = "1", value_parser = dimensions)]
    block: Dim3,
    /// LDS (shared memory) for each block, beyond what the kernel declares.
    #[arg(long, value_name = "BYTES", default_value_t = 0, value_parser = |text: &str| raw::tidy(text).parse::<usize>())]
    lds: usize,
    /// Use this software GPU, such as gfx90a, in place of the first real one.
    #[arg(long, value_name = "GPU", value_parser = sim::names)]
    sim: Option<String>,
    /// Catch a kernel that goes past the end of a buffer.
    #[arg(long)]
    check_memory: bool,
    /// With --sim, report races, unwritten values, stray accesses and divergent barriers.
    #[arg(long, requires = "sim")]
    sanitize: bool,
    /// Report as JSON.
    #[arg(long)]
    json: bool,
}

/// clap takes `-1e-3`, `-.5`, `-0x10` and `-inf` for options. Behind a space they are values, and the space does not count.
pub(crate) fn shield_number(word: OsString) -> OsString {
    let is_number = |text: &str| text.parse::<f64>().is_ok() || number::integer(text).is_some();
    match word.to_str() {
        Some(text) if text.starts_with('-') && is_number(raw::tidy(text)) => {
            format!(" {text}").into()
        }
        _ => word,
    }
}

fn dimensions(text: &str) -> Result<Dim3, &'static str> {
    let side = |side: usize| u32::try_from(side).ok().filter(|&side| side > 0);
    let sides: Option<Vec<_>> =
        value::sides(text).and_then(|sides| sides.into_iter().map(side).collect());
    match sides.as_deref() {
        Some(&[x]) => Ok(x.into()),
        Some(&[x, y]) => Ok((x, y).into()),
        Some(&[x, y, z]) => Ok((x, y, z).into()),
        _ => Err("write one to three numbers from 1 to 4294967295, such as 256 or 16,16"),
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    if arguments.check_memory {
        let (name, value) = CHECK_MEMORY;
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var(name, value) };
    }
    let file = images::read_image(&arguments.file)?;
    let sanitized = (arguments.sim.as_deref().filter(|_| arguments.sanitize))
        .map(|names| sim::start(sim::config(names)?.sanitize(Sanitize::Report)))
        .transpose()?;
    let runtime = match &sanitized {
        Some(gpu) => Runtime::with_driver(gpu.clone())?,
        None => sim::open(arguments.sim.as_deref())?,
    };
    let device = runtime.device(0)?;
    let found = lookup::find(
        &file,
        &arguments.file,
        &device,
        raw::tidy(&arguments.kernel),
    );
    let (kernel, code) = found.with_context(|| format!("{:?}", arguments.file))?;
    let signature = Signature::of(&kernel);
    let values = with_progress("Reading the arguments", || {
        parse(&arguments.values, &signature)
    })?;

    // SAFETY: loading runs the code's constructors. The user who names the file must trust them, as with
    // any program.
    let function = unsafe { device.load_module_raw(&code) }?.function(&kernel.name)?;
    let stream = device.default_stream();
    let (packed, buffers) = with_progress("Copying to the GPU", || {
        upload(&stream, &values, &signature)
    })?;
    let config = LaunchConfig::new(arguments.grid, arguments.block).with_dynamic_lds(arguments.lds);
    let milliseconds = with_progress(format!("Running {}", signature.name), || {
        time(&stream, &function, config, &packed)
    });
    if let Some(gpu) = &sanitized {
        check_findings(gpu, &kernel.name, arguments.json)?;
    }
    let milliseconds = milliseconds?;
    with_progress("Writing the results", || save(&stream, &buffers))?;

    let (target, is_software) = (
        &device.properties().target,
        sim::is_in_use(arguments.sim.as_deref()),
    );
    let sides = |Dim3 { x, y, z }| [x, y, z];
    if arguments.json {
        return print_json(&json!({
            "kernel": kernel.name, "target": target, "software": is_software,
            "grid": sides(config.grid), "block": sides(config.block), "milliseconds": milliseconds,
            "outputs": Vec::from_iter(outputs(&values).map(|output| output.file.to_string_lossy())),
        }));
    }
    if !values.is_empty() {
        let rows = signature.parameters.iter().zip(&values);
        let rows =
            rows.map(|(parameter, value)| [parameter.to_string(), value.description.clone()]);
        anstream::print!("{}", table(["Parameter", "Argument"], rows));
    }
    let caveat = if is_software {
        " (a software GPU, whose times say nothing of hardware)"
    } else {
        ""
    };
    let name = plain(&signature.name);
    println!(
        "{name}, grid {}, block {}: {milliseconds:.3} ms on {target}{caveat}",
        config.grid, config.block
    );
    Ok(())
}

/// Fails if the sanitizer has found a bug.
fn check_findings(gpu: &SoftwareGpu, kernel: &str, as_json: bool) -> Result<()> {
    let findings = gpu.findings();
    if as_json && !findings.is_empty() {
        let parsed = findings.iter().map(|it| it.to_json().parse());
        let parsed = parsed.collect::<Result<Vec<serde_json::Value>, _>>()?;
        print_json(&json!({ "kernel": kernel, "findings": parsed }))?;
    }
    ensure!(findings.is_empty(), sanitize::summary(findings.len()));
    Ok(())
}

fn parse(texts: &[OsString], signature: &Signature) -> Result<Vec<Value>> {
    let (wanted, given) = (signature.parameters.len(), texts.len());
    ensure!(
        wanted == given,
        "the kernel takes {wanted} arguments, not {given}:\n    {signature}"
    );
    let values =
        texts
            .iter()
            .zip(&signature.parameters)
            .zip(1..)
            .map(|((text, parameter), number)| {
                Value::parse(text, parameter)
                    .with_context(|| format!("argument {number} of {signature}, given as {text:?}"))
            });
    let values = values.collect::<Result<Vec<_>>>()?;
    for (index, output) in outputs(&values).enumerate() {
        let is_repeated = outputs(&values)
            .take(index)
            .any(|earlier| earlier.destination.clashes_with(&output.destination));
        ensure!(
            !is_repeated,
            "two buffers would be written to {:?}; give each a file of its own",
            output.file
        );
    }
    Ok(values)
}

fn outputs(values: &[Value]) -> impl Iterator<Item = &Output> {
    values.iter().filter_map(|value| match &value.content {
        Content::Buffer(buffer) => buffer.output.as_ref(),
        Content::Bytes(_) => None,
    })
}

/// A buffer on the GPU, and where it goes afterwards.
type Placed<'a> = (DeviceBuffer<u8>, Option<&'a Output>);

/// Makes the buffers, and lays the arguments out as the kernel takes them.
fn upload<'a>(
    stream: &Stream,
    values: &'a [Value],
    signature: &Signature,
) -> Result<(Vec<u8>, Vec<Placed<'a>>)> {
    let (mut packed, mut buffers) = (Vec::new(), Vec::new());
    for (value, parameter) in values.iter().zip(&signature.parameters) {
        let end = parameter.offset + parameter.size;
        packed.resize(packed.len().max(end), 0);
        let place = &mut packed[parameter.offset..end];
        match &value.content {
            Content::Bytes(bytes) => place.copy_from_slice(bytes),
            Content::Buffer(buffer) => {
                let memory = match &buffer.data {
                    Some(data) => stream.upload(data),
                    None => stream
                        .device()
                        .allocate::<u8>(buffer.size)
                        .and_then(|mut memory| stream.clear(&mut memory).map(|()| memory)),
                };
                let memory = memory.with_context(|| value.description.clone())?;
                place.copy_from_slice(&memory.address().to_le_bytes());
                buffers.push((memory, buffer.output.as_ref()));
            }
        }
    }
    stream.synchronize()?;
    Ok((packed, buffers))
}

/// Runs the kernel, and returns its milliseconds by the GPU's clock.
fn time(stream: &Stream, function: &Function, config: LaunchConfig, packed: &[u8]) -> Result<f64> {
    let (start, stop) = (Event::new(), Event::new());
    let arguments = raw::Arguments::Packed(packed);
    // SAFETY: the arguments match the kernel's metadata, and its buffers outlive the wait. The user must
    // choose sizes that keep the kernel within them.
    unsafe { stream.launch_raw_between(function, config, arguments, Some(&start), Some(&stop)) }?;
    stream.synchronize()?;
    Ok(stop.milliseconds_since(&start)?)
}

/// No file is replaced until all have been written.
fn save(stream: &Stream, buffers: &[Placed]) -> Result<()> {
    let mut staged = Vec::new();
    for (memory, output) in buffers {
        if let Some(Output {
            destination,
            header,
            ..
        }) = output
        {
            let data = stream.download(memory)?;
            staged.push(
                destination
                    .stage(|file| file.write_all(header).and_then(|()| file.write_all(&data)))?,
            );
        }
    }
    staged.into_iter().try_for_each(|file| file.commit())
}
