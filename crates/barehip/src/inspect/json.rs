//! The report, for programs.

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
