//! HIP's small structs.

use std::ffi::c_void;

use super::declare::c_structs;

c_structs! {
    struct Position = hipPos {
        x: usize = x,
        y: usize = y,
        z: usize = z,
    }

    struct Extent3 = hipExtent {
        width: usize = width,
        height: usize = height,
        depth: usize = depth,
    }

    struct PitchedPointer = hipPitchedPtr {
        address: usize = ptr,
        pitch: usize = pitch,
        width: usize = xsize,
        rows: usize = ysize,
    }

    struct Memcpy3dParameters = hipMemcpy3DParms {
        source_array: usize = srcArray,
        source_position: Position = srcPos,
        source: PitchedPointer = srcPtr,
        target_array: usize = dstArray,
        target_position: Position = dstPos,
        target: PitchedPointer = dstPtr,
        extent: Extent3 = extent,
        kind: i32 = kind,
    }

    /// A grid or block size, passed by value.
    struct Dim3 = dim3 {
        x: u32 = x,
        y: u32 = y,
        z: u32 = z,
    }

    struct Uuid = hipUUID {
        bytes: [u8; 16] = bytes,
    }

    struct FuncAttributes = hipFuncAttributes {
        binary_version: i32 = binaryVersion,
        cache_mode_ca: i32 = cacheModeCA,
        const_size_bytes: usize = constSizeBytes,
        local_size_bytes: usize = localSizeBytes,
        max_dynamic_shared_size_bytes: i32 = maxDynamicSharedSizeBytes,
        max_threads_per_block: i32 = maxThreadsPerBlock,
        num_regs: i32 = numRegs,
        preferred_shmem_carveout: i32 = preferredShmemCarveout,
        ptx_version: i32 = ptxVersion,
        shared_size_bytes: usize = sharedSizeBytes,
    }

    struct PointerAttributes = hipPointerAttribute_t {
        /// HIP 5 calls it `memoryType`, and numbers it differently.
        memory_type: i32 = type,
        device: i32 = device,
        device_pointer: *mut c_void = devicePointer,
        host_pointer: *mut c_void = hostPointer,
        is_managed: i32 = isManaged,
        allocation_flags: u32 = allocationFlags,
    }
}

impl Extent3 {
    /// Its width, height and depth.
    pub fn sides(self) -> [usize; 3] {
        [self.width, self.height, self.depth]
    }
}

/// What the compiler passes to `__hipRegisterFatBinary`. No header declares it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct FatBinaryWrapper {
    /// [`Self::MAGIC`] or [`Self::SPLIT_MAGIC`].
    pub magic: u32,
    /// [`Self::VERSION`].
    pub version: u32,
    /// The offload bundle, or the reference to split code. Its size is not given.
    pub binary: *const c_void,
    /// For split code, the index of the translation unit.
    pub unit: u32,
}

impl FatBinaryWrapper {
    /// "HIPF", read from the high byte down.
    pub const MAGIC: u32 = 0x4849_5046;
    /// "HIPK", read from the low byte up: the code was moved into archives.
    pub const SPLIT_MAGIC: u32 = 0x4b50_4948;
    /// The only version.
    pub const VERSION: u32 = 1;
}
