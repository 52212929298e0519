//! The records of the profiler extension, in version 0.1 of `hip_profiler_ext.h`.

#[cfg(test)]
use super::declare::LATER;
use super::declare::c_structs;

/// How many records a chunk has.
pub const CHUNK_SIZE: usize = 10_000;

c_structs! {
    struct GpuActivity = hipGpuActivityExt, HIP [LATER] {
        /// Bit fields: see [`Self::flags_of`].
        flags: u64 = _flags_u64,
        begin: u64 = begin_ns,
        end: u64 = end_ns,
        bytes_or_name: u64 = bytes,
        count: u32 = gpu_op_count,
        spare: u32 = _reserved_u32,
        next: usize = next,
        /// A union: a launch's grid and block, or the addresses of a copy's source and target.
        details: [u32; 6] = grid_x,
        arguments: [usize; 2] = kernel_args,
        padding: [u8; 40] = _pad1,
    }

    struct CallRecord = hipApiRecordExt, HIP [LATER] {
        name: usize = api_name,
        has_activity: u64 = _flags_u64,
        thread: u64 = thread_id,
        begin: u64 = start_ns,
        end: u64 = end_ns,
        stream: u64 = stream,
        last_activity: usize = _spill_tail,
        target: u64 = memory1,
        source: u64 = memory2,
        size: u64 = size,
        number: u32 = chunk_id,
        padding: [u8; 44] = _pad1,
        activity: GpuActivity = gpu,
    }
}

const _: () = assert!(size_of::<GpuActivity>() == 128 && size_of::<CallRecord>() == 256);

impl GpuActivity {
    /// Packs `op`, `is_graph`, `copy_kind`, `device_id` and `queue_id`.
    pub fn flags_of(
        operation: u32,
        command: super::tools::Command,
        device: u16,
        queue: u16,
    ) -> u64 {
        use super::tools::Command::*;
        let copy_kind = match command {
            Kernel | Task => 0,
            HostToDevice => 1,
            HostToDevice2d => 2,
            DeviceToHost => 4,
            DeviceToHost2d => 5,
            DeviceToDevice => 7,
            DeviceToDevice2d => 8,
            Fill => 12,
        };
        u64::from(operation)
            | u64::from(command == Task) << 3
            | copy_kind << 4
            | u64::from(device) << 16
            | u64::from(queue) << 32
    }
}
