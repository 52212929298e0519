//! The record of what the model is given, as JSON lines.
//!
//! Each line is one object, in the order in which the model acted. An ioctl's line is written when it returns. Numbers are
//! unsigned and decimal, and what cannot be read is `null`. `gpu` counts from 0, and `queue` is the `queue_id` from
//! CREATE_QUEUE, which is reused after DESTROY_QUEUE. The member `kind` says what the other members are:
//!
//! - `ioctl`: `name` (such as `ALLOC_MEMORY_OF_GPU`), the `size` of the caller's struct, and `errno`, which is 0 for
//!   success. `in` and `out` are the struct before and after, by the field names of `kfd_ioctl.h`. A call with no handler
//!   has only `errno`, and its number as `name` (`0x26`). `SVM` adds `attrs`, its pairs of type and value, and `range`, the
//!   attributes that then hold at its first page.
//! - `drm_ioctl`: `gpu` and `command`.
//! - `mmap`, of a call that succeeded: `device` (`kfd` or `render`), the resulting `address`, `length`, `protection`,
//!   `flags` and `offset`.
//! - `amd_queue`, whenever the firmware takes its copy, and so for each set-up of scratch: `gpu`, `queue`,
//!   `inactive_signal`, and `fields`, by the names of `amd_hsa_queue.h`. The scratch descriptor is there as
//!   `scratch_resource_descriptor_0` to `_3`. `save_area` and `last_save_area` are the `kfd_context_save_area_header` of
//!   the first and last XCC. `scratch_bytes` and `scratch_bytes_per_xcc` are the memory that the registers describe.
//! - `packet`: `gpu`, `queue`, `index`, `type` (`dispatch`, `barrier_and`, `barrier_or`, `barrier_value` or `pm4`),
//!   `barrier`, `acquire` and `release` (0 for none, 1 for agent and 2 for system scope), `completion_signal`, its contents
//!   beforehand as `signal`, and `fields`, by the names of `hsa.h`. A dispatch adds `descriptor`, by LLVM's names, and
//!   `kernarg`, which is `kernarg_size` bytes in hexadecimal. A `pm4` packet adds `commands`, the words of its buffer.
//! - `pm4_dispatch`: `gpu`, `queue`, and the `index` of the vendor packet, which is `null` in a PM4 queue. `registers` has
//!   every register that is set, by Linux's names (`COMPUTE_PGM_LO`). `kernel`, `descriptor` and `kernarg` are `null` if the
//!   code was loaded with no ELF header. `costs` counts from the previous dispatch, and includes this one's command.
//! - `pm4_costs`: `gpu`, `queue`, `index`, and `costs` in total. It is written when a vendor packet with a dispatch ends,
//!   before its signal, or when a PM4 queue has run all that it was given.
//! - `sdma`: `gpu`, `queue`, `words`, and `type` (`copy`, `copy_rectangle`, `fill`, `fence`, `poll`, `add`, `trap`,
//!   `timestamp` or `caches`).
//!
//! A signal's contents are `kind`, `value`, `event_mailbox_ptr` and `event_id`.
//!
//! `costs` has the counts `commands`, `words`, `dispatches`, `register_writes`, `waits` and `cache_actions`. A wait is a
//! partial flush or a WAIT_REG_MEM on memory. A cache action is an ACQUIRE_MEM or RELEASE_MEM that acts on any cache, and
//! `caches` counts them by `instruction`, `scalar`, `vector`, `gl1`, `l2_invalidate` and `l2_write_back`.
//!
//! To tell what an address points to, look it up among the `va_addr`, `size` and `flags` of earlier allocations. With
//! `no-execute`, a runtime that uploads code with a kernel leaves `kernel`, `descriptor` and `kernarg` meaningless.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use kfd_ioctl::uapi::LAYOUTS;
use serde_json::{Map, Value};

pub(crate) struct Recorder(Option<File>);

impl Recorder {
    pub(crate) fn new(path: Option<&Path>) -> io::Result<Self> {
        let open = |path: &Path| {
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .map_err(|error| {
                    io::Error::new(
                        error.kind(),
                        format!("cannot record to {}: {error}", path.display()),
                    )
                })
        };
        path.map(open).transpose().map(Self)
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// One write to a line, so that threads and processes do not interleave.
    pub(crate) fn write(&self, entry: impl FnOnce() -> Value) {
        if let Some(mut file) = self.0.as_ref()
            && let Err(error) = file.write_all(format!("{}\n", entry()).as_bytes())
        {
            crate::host::write_stderr(&format!("kfd-sim: the record lost a line: {error}\n"));
        }
    }
}

/// Fields given by name, offset and size, as numbers.
pub(crate) fn fields(layout: &[(&str, usize, usize)], bytes: &[u8]) -> Value {
    let field = |&(name, offset, size): &(&str, usize, usize)| {
        let mut number = [0; 8];
        number
            .get_mut(..size)?
            .copy_from_slice(bytes.get(offset..offset + size)?);
        Some((name.to_owned(), Value::from(u64::from_le_bytes(number))))
    };
    layout
        .iter()
        .filter_map(field)
        .collect::<Map<_, _>>()
        .into()
}

/// The fields of one of the driver's structs, by its name in C.
pub(crate) fn c_struct(c_name: &str, bytes: &[u8]) -> Value {
    let layout = LAYOUTS.iter().find(|layout| layout.c_name == c_name);
    layout.map_or(Value::Null, |layout| fields(layout.fields, bytes))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
