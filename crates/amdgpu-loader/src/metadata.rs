//! Reads and checks the `NT_AMDGPU_METADATA` note. Unknown keys are skipped.
//!
//! All of it is read at load, which takes about 28,000 instructions for each kernel of a rocBLAS library. An
//! unknown kind of argument is an error, since a launch could not fill it in.

use std::sync::Arc;

use crate::error::invalid;
use crate::msgpack::Decoder;
use crate::{Argument, ArgumentKind, Error, Kernel, KernelKind, Result, limits};

/// What the hardware allows, for a kernel that does not say.
const DEFAULT_MAX_WORKGROUP_SIZE: u32 = 1024;

/// The content of a code object's notes. The kernels have no descriptors yet.
#[derive(Default)]
pub(crate) struct Metadata<'a> {
    pub kernels: Vec<Kernel>,
    pub printf: Vec<Box<[u8]>>,
    /// The last list of arguments that was decoded, with its bytes. A library's kernels come in runs with
    /// one signature, and each run decodes and stores its list once.
    last_arguments: Option<(&'a [u8], Arc<[Argument]>)>,
}

impl<'a> Metadata<'a> {
    pub(crate) fn add_note(&mut self, note: &'a [u8]) -> Result<()> {
        let mut decoder = Decoder::new(note, "metadata");
        decoder.map(|decoder, key| match key {
            b"amdhsa.printf" => (0..decoder.array_length()?)
                .try_for_each(|_| decoder.bytes().map(|text| self.printf.push(text.into()))),
            b"amdhsa.kernels" => {
                let count = decoder.array_length()?;
                let total = self.kernels.len() as u64 + u64::from(count);
                limits::check("number of kernels", total, limits::KERNELS)?;
                (0..count).try_for_each(|_| self.add_kernel(decoder))
            }
            _ => decoder.skip(),
        })
    }

    fn add_kernel(&mut self, decoder: &mut Decoder<'a>) -> Result<()> {
        let mut kernel = Kernel {
            max_workgroup_size: DEFAULT_MAX_WORKGROUP_SIZE,
            ..Kernel::default()
        };
        decoder.map(|decoder, key| {
            match key {
                b".name" => kernel.name = decoder.str()?.into(),
                b".symbol" => kernel.symbol = decoder.str()?.into(),
                b".kind" => kernel.kind = read_kernel_kind(decoder)?,
                b".args" => kernel.arguments = self.read_arguments(decoder)?,
                b".kernarg_segment_size" => kernel.kernarg_size = decoder.u32()?,
                b".kernarg_segment_align" => kernel.kernarg_alignment = decoder.u32()?,
                b".group_segment_fixed_size" => kernel.lds_size = decoder.u32()?,
                b".private_segment_fixed_size" => kernel.private_size = decoder.u32()?,
                b".uses_dynamic_stack" => kernel.uses_dynamic_stack = decoder.flag()?,
                b".sgpr_count" => kernel.sgpr_count = decoder.u32()?,
                b".vgpr_count" => kernel.vgpr_count = decoder.u32()?,
                b".agpr_count" => kernel.agpr_count = decoder.u32()?,
                b".sgpr_spill_count" => kernel.sgpr_spill_count = decoder.u32()?,
                b".vgpr_spill_count" => kernel.vgpr_spill_count = decoder.u32()?,
                b".max_flat_workgroup_size" => kernel.max_workgroup_size = decoder.u32()?,
                b".reqd_workgroup_size" => kernel.required_workgroup_size = read_shape(decoder)?,
                b".uniform_work_group_size" => kernel.uniform_workgroups = decoder.flag()?,
                _ => decoder.skip()?,
            }
            Ok(())
        })?;
        check_kernel(&kernel)?;
        self.kernels.push(kernel);
        Ok(())
    }

    fn read_arguments(&mut self, decoder: &mut Decoder<'a>) -> Result<Arc<[Argument]>> {
        let start = *decoder.rest();
        if let Some((bytes, arguments)) = &self.last_arguments
            && let Some(after) = start.strip_prefix(*bytes)
        {
            *decoder.rest() = after;
            return Ok(Arc::clone(arguments));
        }
        let count = decoder.array_length()?;
        limits::check("number of arguments", count.into(), limits::ARGUMENTS)?;
        let mut arguments = Vec::with_capacity(count as usize);
        for _ in 0..count {
            arguments.push(read_argument(decoder)?);
        }
        let bytes = &start[..start.len() - decoder.rest().len()];
        Ok(Arc::clone(
            &self.last_arguments.insert((bytes, arguments.into())).1,
        ))
    }
}

fn read_kernel_kind(decoder: &mut Decoder) -> Result<KernelKind> {
    match decoder.str()? {
        "normal" => Ok(KernelKind::Normal),
        "init" => Ok(KernelKind::Init),
        "fini" => Ok(KernelKind::Fini),
        other => Err(invalid!("a kernel is of the unknown kind {other:?}")),
    }
}

/// All zeros stands for no requirement.
fn read_shape(decoder: &mut Decoder) -> Result<Option<[u32; 3]>> {
    if decoder.array_length()? != 3 {
        return Err(invalid!("a required work-group size is not three numbers"));
    }
    let shape = [decoder.u32()?, decoder.u32()?, decoder.u32()?];
    Ok((shape != [0; 3]).then_some(shape))
}

fn read_argument(decoder: &mut Decoder) -> Result<Argument> {
    let (mut name, mut type_name, mut pointee_alignment) = (None, None, None);
    let (mut offset, mut size, mut kind) = (None, None, None);
    decoder.map(|decoder, key| {
        match key {
            b".offset" => offset = Some(decoder.u32()?),
            b".size" => size = Some(decoder.u32()?),
            b".value_kind" => kind = Some(decoder.bytes()?),
            b".name" => name = Some(decoder.str()?.into()),
            b".type_name" => type_name = Some(decoder.str()?.into()),
            b".pointee_align" => pointee_alignment = Some(decoder.u32()?),
            _ => decoder.skip()?,
        }
        Ok(())
    })?;
    let (Some(offset), Some(size), Some(kind)) = (offset, size, kind) else {
        return Err(invalid!("a kernel argument lacks its offset, size or kind"));
    };
    let kind = ArgumentKind::from_name(kind).ok_or_else(|| {
        let kind = String::from_utf8_lossy(kind);
        invalid!("a kernel argument is of the unknown kind {kind:?}")
    })?;
    Ok(Argument {
        name,
        type_name,
        offset,
        size,
        kind,
        pointee_alignment,
    })
}

/// A runtime writes arguments by these offsets and sizes without checking them again.
fn check_kernel(kernel: &Kernel) -> Result<()> {
    let (size, alignment) = (kernel.kernarg_size, kernel.kernarg_alignment);
    if kernel.name.is_empty() || kernel.symbol.is_empty() {
        return Err(invalid!("a kernel lacks its name or symbol"));
    }
    limits::check("kernarg size", size.into(), limits::KERNARG_SIZE)?;
    limits::check("kernarg alignment", alignment.into(), limits::ALIGNMENT)?;
    if !alignment.is_power_of_two() {
        return Err(fault(kernel, "its kernarg alignment is not a power of two"));
    }
    for (index, argument) in kernel.arguments.iter().enumerate() {
        let fixed_size = match argument.kind {
            ArgumentKind::Hidden(hidden) => hidden.size(),
            _ => None,
        };
        let problem = if u64::from(argument.offset) + u64::from(argument.size) > size.into() {
            "lies outside the kernarg segment"
        } else if fixed_size.is_some_and(|fixed| fixed != argument.size) {
            "has the wrong size for its kind"
        } else if !argument.pointee_alignment.is_none_or(u32::is_power_of_two) {
            "has an alignment that is not a power of two"
        } else {
            continue;
        };
        return Err(fault(kernel, &format!("argument {index} {problem}")));
    }
    Ok(())
}

/// An error that names the kernel at fault.
pub(crate) fn fault(kernel: &Kernel, problem: &str) -> Error {
    invalid!("kernel {:?}: {problem}", kernel.name)
}
