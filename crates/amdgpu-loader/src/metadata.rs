//! Reads and checks the `NT_AMDGPU_METADATA` note. Unknown keys are skipped.

use crate::error::invalid;
use crate::msgpack::Cursor;
use crate::{Argument, ArgumentKind, Error, Kernel, KernelKind, Result, limits};

/// What the hardware allows, for a kernel that does not say.
const DEFAULT_MAX_WORKGROUP_SIZE: u32 = 1024;

/// Adds one note's kernels, without their descriptors, and its entries for `printf`.
pub(crate) fn read_note(
    note: &[u8],
    kernels: &mut Vec<Kernel>,
    printf: &mut Vec<Box<[u8]>>,
) -> Result<()> {
    Cursor(note).map(|cursor, key| {
        if key == b"amdhsa.printf" {
            let mut entries = 0..cursor.array_length()?;
            return entries.try_for_each(|_| cursor.raw_str().map(|text| printf.push(text.into())));
        }
        if key != b"amdhsa.kernels" {
            return cursor.skip();
        }
        let count = cursor.array_length()?;
        let total = kernels.len() as u64 + u64::from(count);
        limits::check("number of kernels", total, limits::KERNELS)?;
        for _ in 0..count {
            let kernel = read_kernel(cursor)?;
            check_kernel(&kernel)?;
            kernels.push(kernel);
        }
        Ok(())
    })
}

fn read_kernel(cursor: &mut Cursor) -> Result<Kernel> {
    let mut kernel = Kernel {
        max_workgroup_size: DEFAULT_MAX_WORKGROUP_SIZE,
        ..Kernel::default()
    };
    cursor.map(|cursor, key| {
        match key {
            b".name" => kernel.name = cursor.str()?.into(),
            b".symbol" => kernel.symbol = cursor.str()?.into(),
            b".kind" => kernel.kind = read_kernel_kind(cursor)?,
            b".args" => kernel.arguments = read_arguments(cursor)?,
            b".kernarg_segment_size" => kernel.kernarg_size = cursor.u32()?,
            b".kernarg_segment_align" => kernel.kernarg_alignment = cursor.u32()?,
            b".group_segment_fixed_size" => kernel.lds_size = cursor.u32()?,
            b".private_segment_fixed_size" => kernel.private_size = cursor.u32()?,
            b".uses_dynamic_stack" => kernel.uses_dynamic_stack = cursor.flag()?,
            b".sgpr_count" => kernel.sgpr_count = cursor.u32()?,
            b".vgpr_count" => kernel.vgpr_count = cursor.u32()?,
            b".agpr_count" => kernel.agpr_count = cursor.u32()?,
            b".sgpr_spill_count" => kernel.sgpr_spill_count = cursor.u32()?,
            b".vgpr_spill_count" => kernel.vgpr_spill_count = cursor.u32()?,
            b".max_flat_workgroup_size" => kernel.max_workgroup_size = cursor.u32()?,
            b".reqd_workgroup_size" => kernel.required_workgroup_size = read_shape(cursor)?,
            b".uniform_work_group_size" => kernel.uniform_workgroups = cursor.flag()?,
            _ => cursor.skip()?,
        }
        Ok(())
    })?;
    Ok(kernel)
}

fn read_kernel_kind(cursor: &mut Cursor) -> Result<KernelKind> {
    match cursor.str()? {
        "normal" => Ok(KernelKind::Normal),
        "init" => Ok(KernelKind::Init),
        "fini" => Ok(KernelKind::Fini),
        other => Err(invalid!("a kernel is of the unknown kind {other:?}")),
    }
}

/// All zeros stands for no requirement.
fn read_shape(cursor: &mut Cursor) -> Result<Option<[u32; 3]>> {
    if cursor.array_length()? != 3 {
        return Err(invalid!("a required work-group size is not three numbers"));
    }
    let shape = [cursor.u32()?, cursor.u32()?, cursor.u32()?];
    Ok((shape != [0; 3]).then_some(shape))
}

fn read_arguments(cursor: &mut Cursor) -> Result<Vec<Argument>> {
    let count = cursor.array_length()?;
    limits::check("number of arguments", count.into(), limits::ARGUMENTS)?;
    let mut arguments = Vec::with_capacity(count as usize);
    for _ in 0..count {
        arguments.push(read_argument(cursor)?);
    }
    Ok(arguments)
}

fn read_argument(cursor: &mut Cursor) -> Result<Argument> {
    let (mut name, mut type_name, mut pointee_alignment) = (None, None, None);
    let (mut offset, mut size, mut kind) = (None, None, None);
    cursor.map(|cursor, key| {
        match key {
            b".offset" => offset = Some(cursor.u32()?),
            b".size" => size = Some(cursor.u32()?),
            b".value_kind" => kind = Some(cursor.raw_str()?),
            b".name" => name = Some(cursor.str()?.into()),
            b".type_name" => type_name = Some(cursor.str()?.into()),
            b".pointee_align" => pointee_alignment = Some(cursor.u32()?),
            _ => cursor.skip()?,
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
