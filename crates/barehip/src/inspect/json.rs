//! The report, for programs.
//!
//! It has `code_objects`, and `unread` for the parts that could not be read. Each of those has a `reason`,
//! and an `entry` that is the part's label, or null if the rest of the file is lost.
//!
//! | A code object's field | Meaning |
//! |---|---|
//! | `target`, `version` | What it was compiled for, and its code object version |
//! | `bytes` | Its size, unpacked |
//! | `compression` | `zlib`, `zstd` or null |
//! | `archive` | The path of the archive in which a split binary has it, or null |
//! | `occupancy_gpu` | The chip that occupancy is for, or null if the runtime drives no such chip |
//! | `kernels` | The kernels that `--kernel` leaves |
//! | `variables` | Each variable's `name` and `bytes` |
//!
//! | A kernel's field | Meaning |
//! |---|---|
//! | `name`, `demangled` | Its symbol, and the name as its source spells it |
//! | `kind` | `normal`, or `init` or `fini` for a constructor or a destructor |
//! | `arguments` | Each argument's `name` and `type`, which are null unless the compiler kept them, its `kind` as the metadata spells it, whether it is `hidden`, its `offset` and its `bytes` |
//! | `argument_bytes` | The size of all arguments, hidden ones included |
//! | `wave_size`, `max_block_size` | The work-items in a wave, and the most in a block |
//! | `required_block` | The three sides that a block must have, or null |
//! | `vgprs`, `agprs`, `sgprs` | The vector, accumulation and scalar registers that it uses |
//! | `spilled_vgprs`, `spilled_sgprs` | The registers that it spills |
//! | `lds_bytes`, `scratch_bytes` | Its LDS for a block, and its scratch memory for a work-item |
//! | `dynamic_stack` | Whether it needs stack beyond that |
//! | `occupancy` | Null if there is no such chip. Otherwise it has the `block_size` that it is for, the `blocks_per_unit` and `waves_per_simd` that are resident, the `max_waves_per_simd`, and `limited_by`. |
//!
//! `limited_by` is `wave slots` if every slot is taken. It is `VGPRs`, `SGPRs` or `LDS` if using fewer would
//! let more blocks be resident, `block size` if whole blocks leave slots over or the kernel refuses such a
//! block, and `scratch` if a wave needs more than it can have.

use std::io::{self, Write};

use amdgpu_loader::{Argument, ArgumentKind, Variable};
use serde_json::{Value, json};

use super::Printer;
use super::report::{Code, Listed, Unread, kernel_kind, limit_name};

/// Prints each code object as it is read.
#[derive(Default)]
pub(super) struct Json {
    has_begun: bool,
    failure: Option<io::Error>,
}

impl Printer for Json {
    fn add(&mut self, object: Code) {
        let before = match std::mem::replace(&mut self.has_begun, true) {
            false => "{\n  \"code_objects\": [",
            true => ",",
        };
        let text = format!("\n{:#}", code(&object)).replace('\n', "\n    ");
        self.failure =
            (self.failure.take()).or_else(|| write!(io::stdout(), "{before}{text}").err());
    }

    fn end(self, unread: &[Unread]) -> io::Result<()> {
        self.failure.map_or(Ok(()), Err)?;
        let entry = |it: &Unread| json!({ "entry": it.label, "reason": it.error.to_string() });
        let unread = Value::from_iter(unread.iter().map(entry));
        let unread = format!("{unread:#}").replace('\n', "\n  ");
        writeln!(io::stdout(), "\n  ],\n  \"unread\": {unread}\n}}")
    }
}

fn code(code: &Code) -> Value {
    let variable = |it: &Variable| json!({ "name": it.name, "bytes": it.size });
    json!({
        "target": code.target.to_string(),
        "version": code.version,
        "bytes": code.size,
        "compression": code.compression,
        "archive": code.archive.as_deref().map(|path| path.to_string_lossy()),
        "occupancy_gpu": code.chip.map(|chip| chip.name),
        "kernels": Vec::from_iter(code.kernels.iter().map(kernel)),
        "variables": Vec::from_iter(code.variables.iter().map(variable)),
    })
}

fn kernel(listed: &Listed) -> Value {
    let kernel = &listed.kernel;
    let occupancy = listed.occupancy.map(|occupancy| {
        json!({
            "block_size": listed.block_size,
            "blocks_per_unit": occupancy.blocks_per_unit,
            "waves_per_simd": occupancy.waves_per_simd,
            "max_waves_per_simd": occupancy.most_waves_per_simd,
            "limited_by": limit_name(occupancy.limit),
        })
    });
    json!({
        "name": kernel.name,
        "demangled": &*listed.demangled,
        "kind": kernel_kind(kernel),
        "arguments": Vec::from_iter(kernel.arguments.iter().map(argument)),
        "argument_bytes": kernel.kernarg_size,
        "wave_size": kernel.wave_size,
        "max_block_size": kernel.max_workgroup_size,
        "required_block": kernel.required_workgroup_size,
        "vgprs": kernel.vgpr_count,
        "agprs": kernel.agpr_count,
        "sgprs": kernel.sgpr_count,
        "spilled_vgprs": kernel.vgpr_spill_count,
        "spilled_sgprs": kernel.sgpr_spill_count,
        "lds_bytes": kernel.lds_size,
        "scratch_bytes": kernel.private_size,
        "dynamic_stack": kernel.uses_dynamic_stack,
        "occupancy": occupancy,
    })
}

fn argument(argument: &Argument) -> Value {
    json!({
        "name": argument.name,
        "type": argument.type_name,
        "kind": argument.kind.name(),
        "hidden": matches!(argument.kind, ArgumentKind::Hidden(_)),
        "offset": argument.offset,
        "bytes": argument.size,
    })
}
