//! All that differs between HIP 5, 6 and 7. One archive is linked as each of them.
//!
//! Which functions a release exports stands in `link/src/symbol_versions.txt`.

use std::sync::atomic::{AtomicPtr, Ordering};

use crate::abi::launches::event_use_flags::WAIT_EXTERNAL;
use crate::abi::memory::hip7_flags::HOST_REGISTER_UNCACHED;
use crate::abi::{HipError, limit};

/// Defines [`Release`] with a field for each row, and a constant for each column.
macro_rules! releases {
    ($($(#[$doc:meta])* $field:ident: $type:ty = $hip_5:expr, $hip_6:expr, $hip_7:expr;)*) => {
        /// How one major release of AMD's library behaves.
        pub(crate) struct Release {
            $($(#[$doc])* pub(crate) $field: $type,)*
        }
        static HIP_5: Release = Release { $($field: $hip_5,)* };
        static HIP_6: Release = Release { $($field: $hip_6,)* };
        static HIP_7: Release = Release { $($field: $hip_7,)* };
    };
}

const BAD_VALUE: HipError = HipError::INVALID_VALUE;
const BAD_SHAPE: HipError = HipError::INVALID_CONFIGURATION;
const DESTROYED: HipError = HipError::CONTEXT_IS_DESTROYED;

// The columns are HIP 5, HIP 6 and HIP 7.
releases! {
    major: usize = 5, 6, 7;
    /// `HIP_VERSION` of the newest release that it stands in for.
    version: i32 = 50_221_153, 60_443_484, 71_526_333;

    // Numbers, layouts and flags.
    /// Memory types and node types have HIP 5's numbers.
    has_old_numbers: bool = true, false, false;
    /// `HIP_MEMCPY3D` and `hipMemAllocationProp` have HIP 5's layouts, and pools no largest size.
    has_old_structs: bool = true, false, false;
    /// The driver's fill nodes take a struct of their own, and not `hipMemsetParams`.
    has_driver_fill_struct: bool = true, true, false;
    /// The codes in `HipError::SINCE_HIP_7` and `AFTER_HIP_7_2` have names.
    has_later_codes: bool = false, false, true;
    /// Devices, pointers and kernels have the attributes that HIP 7 added, and devices its limits.
    has_later_attributes: bool = false, false, true;
    /// Pointers can be of the types "managed" and "unregistered".
    has_later_memory_types: bool = false, true, true;
    /// Virtual memory can be on the host and for the host, and a pool can be of the type "managed".
    has_later_memory_choices: bool = false, false, true;
    /// `hipGetProcAddress` finds `hipAmdFileRead` and `hipAmdFileWrite`.
    has_file_transfers: bool = false, false, true;
    /// One past the last `hipLimit_t` that is "unsupported". Those from here on are invalid values.
    limit_end: i32 = 0, 0, limit::END_IN_HIP_7;
    /// The flags of `hipStreamWaitEvent`.
    wait_event_flags: u32 = 0, 0, WAIT_EXTERNAL;
    /// The flags of `hipHostRegister` that not all releases have.
    later_register_flags: u32 = 0, 0, HOST_REGISTER_UNCACHED;
    /// `hipStreamWriteValue32` and its like obey their flags, which were documented as ignored.
    write_value_has_flags: bool = false, false, true;
    /// `hipHostAlloc` is another name for `hipHostMalloc`, and takes all its flags.
    host_alloc_is_host_malloc: bool = true, false, false;
    /// `hipIpcMemLazyEnablePeerAccess` may be 0, as it was in the first releases.
    ipc_flag_may_be_zero: bool = true, false, false;
    /// `hipDeviceLmemResizeToMax` has two of the schedule's bits, by mistake.
    lmem_flag_overlaps_schedule: bool = true, false, false;

    // Order and waiting.
    /// Copies and fills that take no stream have always finished when they return.
    blocking_transfers_finish: bool = true, false, false;
    /// A blocking stream has not finished until the null stream has.
    streams_await_null_stream: bool = true, false, false;
    /// Unregistering the first fat binary, as a rule at exit, waits for the work in flight.
    waits_at_exit: bool = false, true, true;
    /// `hipFree` does not wait for the device if the memory is a pool's.
    frees_pool_memory_later: bool = false, false, true;
    /// A capture also forbids the functions that are declared `ImmediateIfStrict`.
    capture_forbids_more: bool = false, false, true;

    // Answers.
    /// An error stays until it is read. Otherwise a call that succeeds hides it.
    errors_stay: bool = false, false, true;
    /// `hipGetErrorString` gives the name, and not a description.
    error_string_is_name: bool = true, false, false;
    /// A device's properties give its true number of registers, and its limits for pitched textures.
    reports_true_limits: bool = false, false, true;
    /// A device's L2 size is the sum over its XCCs, each of which has a cache of its own.
    sums_l2_caches: bool = false, false, true;
    /// `HIP_POINTER_ATTRIBUTE_MEMORY_TYPE` has an answer for arrays and for the program's own memory.
    types_every_pointer: bool = false, false, true;
    /// `hipMemPtrGetInfo` takes the null pointer that an allocation of no bytes gives.
    null_has_size_zero: bool = false, false, true;
    /// The stack's size is rounded up to a multiple of this.
    stack_alignment: usize = 1, 1, 16;
    /// Tools know a device by its KFD node, and not by its ordinal.
    tools_number_by_node: bool = false, true, true;

    // Arguments.
    /// `hipStreamEndCapture` takes a null pointer, and discards the graph.
    end_capture_may_discard: bool = false, false, true;
    /// `hipFreeAsync` takes a null pointer.
    frees_null_async: bool = false, false, true;
    /// `hipPointerGetAttributes` takes a null pointer, as unregistered memory.
    null_is_unregistered: bool = false, false, true;
    /// In `hip_Memcpy2D`, rows with no pitch end where the copied part does, as in CUDA.
    default_pitch_has_offset: bool = false, false, true;
    /// `hipDeviceSetCacheConfig` checks its value. AMD's own tests of HIP 6 pass bad ones.
    checks_cache_config: bool = false, false, true;
    /// `hipMemCreate` checks the device first, and calls an unknown one an invalid device.
    checks_create_device: bool = false, false, true;
    /// Null texture references and misplaced memory have codes of their own, and a texture may be empty.
    checks_textures: bool = false, false, true;

    // Codes. Each field names the mistake that gets the code.
    block_too_large: HipError = BAD_VALUE, BAD_VALUE, BAD_SHAPE;
    bad_module_launch_shape: HipError = BAD_SHAPE, BAD_SHAPE, BAD_VALUE;
    stale_launch_stream: HipError = BAD_VALUE, BAD_VALUE, DESTROYED;
    /// The same mistake, where the kernel is named by its host stub.
    stale_stub_launch_stream: HipError = DESTROYED, DESTROYED, BAD_VALUE;
    more_kernels_than_devices: HipError = BAD_VALUE, BAD_VALUE, HipError::INVALID_DEVICE;
    stale_mipmap: HipError = BAD_VALUE, BAD_VALUE, HipError::INVALID_HANDLE;
    null_texture_description: HipError = BAD_VALUE, BAD_VALUE, HipError::INVALID_CHANNEL_DESCRIPTOR;
    bad_reservation: HipError = HipError::OUT_OF_MEMORY, HipError::OUT_OF_MEMORY, BAD_VALUE;
}

/// A Rust program that links this crate stays at HIP 6. Relaxed: the three values never change, and
/// the loader orders a library's initialiser before its calls.
static CURRENT: AtomicPtr<Release> = AtomicPtr::new((&raw const HIP_6).cast_mut());

/// The release that this library was linked as.
#[inline]
pub(crate) fn release() -> &'static Release {
    // SAFETY: the pointer always leads to one of the three statics.
    unsafe { &*CURRENT.load(Ordering::Relaxed) }
}

pub(crate) fn select(major: usize) {
    let mut all = [&HIP_5, &HIP_6, &HIP_7].into_iter();
    if let Some(release) = all.find(|release| release.major == major) {
        CURRENT.store(std::ptr::from_ref(release).cast_mut(), Ordering::Relaxed);
    }
}
