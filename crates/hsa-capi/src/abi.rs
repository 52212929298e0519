//! HSA's numbers and layouts, from `hsa.h` and `hsa_ext_amd.h`. The oracle's programs hold them to AMD's.

use std::ffi::CStr;

/// `hsa_status_t`
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Status(pub(crate) u32);

macro_rules! statuses {
    ($($constant:ident = $number:literal, $name:literal: $text:literal;)*) => {
        #[allow(dead_code, reason = "some are here only for their text")]
        impl Status {
            $(pub(crate) const $constant: Self = Self($number);)*

            /// Its name, a colon, and what it means.
            pub(crate) fn text(self) -> Option<&'static CStr> {
                // One string, so that loading the library relocates no table.
                const LINES: &str = concat!($("HSA_STATUS_", $name, ": ", $text, "\0"),*);
                let index = [$($number),*].iter().position(|&number| number == self.0)?;
                CStr::from_bytes_with_nul(LINES.split_inclusive('\0').nth(index)?.as_bytes()).ok()
            }
        }
    };
}

statuses! {
    SUCCESS = 0, "SUCCESS": "The call succeeded.";
    INFO_BREAK = 1, "INFO_BREAK": "A callback ended the iteration.";
    INVALID_MEMORY_POOL = 40, "ERROR_INVALID_MEMORY_POOL": "That is no memory pool, or the wrong kind.";
    APERTURE_VIOLATION = 41, "ERROR_MEMORY_APERTURE_VIOLATION": "An agent used an address outside its range.";
    ILLEGAL_INSTRUCTION = 42, "ERROR_ILLEGAL_INSTRUCTION": "An agent met an illegal instruction.";
    MEMORY_FAULT = 43, "ERROR_MEMORY_FAULT": "An agent used an address that it cannot reach.";
    CU_MASK_REDUCED = 44, "CU_MASK_REDUCED": "The mask named compute units that the process may not use.";
    OUT_OF_REGISTERS = 45, "ERROR_OUT_OF_REGISTERS": "A kernel needs more registers than there are.";
    RESOURCE_BUSY = 46, "ERROR_RESOURCE_BUSY": "The resource is in use.";
    NOT_SUPPORTED = 47, "ERROR_NOT_SUPPORTED": "barehip, or this machine, does not support that.";
    ERROR = 0x1000, "ERROR": "The call failed. AMD_LOG_LEVEL=1 shows why.";
    INVALID_ARGUMENT = 0x1001, "ERROR_INVALID_ARGUMENT": "An argument is not one that the call takes.";
    INVALID_QUEUE_CREATION = 0x1002, "ERROR_INVALID_QUEUE_CREATION": "The agent has no such queues.";
    INVALID_ALLOCATION = 0x1003, "ERROR_INVALID_ALLOCATION": "That is no allocation, or cannot become one.";
    INVALID_AGENT = 0x1004, "ERROR_INVALID_AGENT": "That is no agent, or the wrong kind.";
    INVALID_REGION = 0x1005, "ERROR_INVALID_REGION": "That is no region.";
    INVALID_SIGNAL = 0x1006, "ERROR_INVALID_SIGNAL": "That is no signal, or the wrong kind.";
    INVALID_QUEUE = 0x1007, "ERROR_INVALID_QUEUE": "That is no queue.";
    OUT_OF_RESOURCES = 0x1008, "ERROR_OUT_OF_RESOURCES": "Memory, the driver or another resource could not be had. AMD_LOG_LEVEL=1 shows which.";
    INVALID_PACKET_FORMAT = 0x1009, "ERROR_INVALID_PACKET_FORMAT": "A packet is malformed.";
    RESOURCE_FREE = 0x100a, "ERROR_RESOURCE_FREE": "A resource could not be given back.";
    NOT_INITIALIZED = 0x100b, "ERROR_NOT_INITIALIZED": "Neither hsa_init nor HIP has started the runtime.";
    REFCOUNT_OVERFLOW = 0x100c, "ERROR_REFCOUNT_OVERFLOW": "There are too many references to count.";
    INCOMPATIBLE_ARGUMENTS = 0x100d, "ERROR_INCOMPATIBLE_ARGUMENTS": "The arguments do not go together.";
    INVALID_INDEX = 0x100e, "ERROR_INVALID_INDEX": "The index is out of range.";
    INVALID_ISA = 0x100f, "ERROR_INVALID_ISA": "That is no instruction set.";
    INVALID_CODE_OBJECT = 0x1010, "ERROR_INVALID_CODE_OBJECT": "That is no code object.";
    INVALID_EXECUTABLE = 0x1011, "ERROR_INVALID_EXECUTABLE": "That is no executable.";
    FROZEN_EXECUTABLE = 0x1012, "ERROR_FROZEN_EXECUTABLE": "The executable can no longer change.";
    INVALID_SYMBOL_NAME = 0x1013, "ERROR_INVALID_SYMBOL_NAME": "No symbol has that name.";
    VARIABLE_ALREADY_DEFINED = 0x1014, "ERROR_VARIABLE_ALREADY_DEFINED": "The variable has a definition already.";
    VARIABLE_UNDEFINED = 0x1015, "ERROR_VARIABLE_UNDEFINED": "The variable has no definition.";
    EXCEPTION = 0x1016, "ERROR_EXCEPTION": "A kernel raised an exception.";
    INVALID_ISA_NAME = 0x1017, "ERROR_INVALID_ISA_NAME": "No instruction set has that name.";
    INVALID_CODE_SYMBOL = 0x1018, "ERROR_INVALID_CODE_SYMBOL": "That is no symbol of a code object.";
    INVALID_EXECUTABLE_SYMBOL = 0x1019, "ERROR_INVALID_EXECUTABLE_SYMBOL": "That is no symbol of an executable.";
    INVALID_FILE = 0x1020, "ERROR_INVALID_FILE": "That is no open file.";
    INVALID_CODE_OBJECT_READER = 0x1021, "ERROR_INVALID_CODE_OBJECT_READER": "That is no reader of code objects.";
    INVALID_CACHE = 0x1022, "ERROR_INVALID_CACHE": "That is no cache.";
    INVALID_WAVEFRONT = 0x1023, "ERROR_INVALID_WAVEFRONT": "That is no wavefront.";
    INVALID_SIGNAL_GROUP = 0x1024, "ERROR_INVALID_SIGNAL_GROUP": "That is no group of signals.";
    INVALID_RUNTIME_STATE = 0x1025, "ERROR_INVALID_RUNTIME_STATE": "The runtime is not in a state for that.";
    FATAL = 0x1026, "ERROR_FATAL": "The GPU has failed, and the process cannot use it again.";
}

/// Defines a module of `u32` constants.
macro_rules! numbers {
    ($($(#[$doc:meta])* $module:ident { $($name:ident = $value:expr),* $(,)? })*) => {$(
        $(#[$doc])*
        pub(crate) mod $module {
            $(pub(crate) const $name: u32 = $value;)*
        }
    )*};
}

numbers! {
    /// `hsa_system_info_t`
    system_info {
        VERSION_MAJOR = 0, VERSION_MINOR = 1, TIMESTAMP = 2, TIMESTAMP_FREQUENCY = 3, SIGNAL_MAX_WAIT = 4,
        ENDIANNESS = 5, MACHINE_MODEL = 6, EXTENSIONS = 7, BUILD_VERSION = 0x200, SVM_SUPPORTED = 0x201,
        SVM_ACCESSIBLE_BY_DEFAULT = 0x202, MWAITX_ENABLED = 0x203, DMABUF_SUPPORTED = 0x204,
        VIRTUAL_MEM_API_SUPPORTED = 0x205, XNACK_ENABLED = 0x206, EXT_VERSION_MAJOR = 0x207,
        EXT_VERSION_MINOR = 0x208, FABRIC_HANDLES_SUPPORTED = 0x209,
    }
    /// `hsa_agent_info_t` and `hsa_amd_agent_info_t`, with the attributes of images
    agent_info {
        NAME = 0, VENDOR_NAME = 1, FEATURE = 2, MACHINE_MODEL = 3, PROFILE = 4, ROUNDING_MODE = 5,
        WAVEFRONT_SIZE = 6, WORKGROUP_MAX_DIM = 7, WORKGROUP_MAX_SIZE = 8, GRID_MAX_DIM = 9, GRID_MAX_SIZE = 10,
        FBARRIER_MAX_SIZE = 11, QUEUES_MAX = 12, QUEUE_MIN_SIZE = 13, QUEUE_MAX_SIZE = 14, QUEUE_TYPE = 15,
        NODE = 16, DEVICE = 17, CACHE_SIZE = 18, ISA = 19, EXTENSIONS = 20, VERSION_MAJOR = 21,
        VERSION_MINOR = 22, BASE_PROFILE_ROUNDING_MODES = 23, FAST_F16_OPERATION = 24,
        IMAGE_1D_MAX_ELEMENTS = 0x3000, IMAGE_1DB_MAX_ELEMENTS = 0x3002, IMAGE_2D_MAX_ELEMENTS = 0x3003,
        IMAGE_2DADEPTH_MAX_ELEMENTS = 0x3006, IMAGE_3D_MAX_ELEMENTS = 0x3007, IMAGE_ARRAY_MAX_LAYERS = 0x3008,
        MAX_SAMPLER_HANDLERS = 0x300b,
        CHIP_ID = 0xa000, CACHELINE_SIZE = 0xa001, COMPUTE_UNIT_COUNT = 0xa002, MAX_CLOCK_FREQUENCY = 0xa003,
        DRIVER_NODE_ID = 0xa004, MAX_ADDRESS_WATCH_POINTS = 0xa005, BDFID = 0xa006, MEMORY_WIDTH = 0xa007,
        MEMORY_MAX_FREQUENCY = 0xa008, PRODUCT_NAME = 0xa009, MAX_WAVES_PER_CU = 0xa00a,
        NUM_SIMDS_PER_CU = 0xa00b, NUM_SHADER_ENGINES = 0xa00c, NUM_SHADER_ARRAYS_PER_SE = 0xa00d,
        HDP_FLUSH = 0xa00e, DOMAIN = 0xa00f, COOPERATIVE_QUEUES = 0xa010, UUID = 0xa011, ASIC_REVISION = 0xa012,
        SVM_DIRECT_HOST_ACCESS = 0xa013, COOPERATIVE_COMPUTE_UNIT_COUNT = 0xa014, MEMORY_AVAIL = 0xa015,
        TIMESTAMP_FREQUENCY = 0xa016, ASIC_FAMILY_ID = 0xa107, UCODE_VERSION = 0xa108,
        SDMA_UCODE_VERSION = 0xa109, NUM_SDMA_ENG = 0xa10a, NUM_SDMA_XGMI_ENG = 0xa10b, IOMMU_SUPPORT = 0xa110,
        NUM_XCC = 0xa111, DRIVER_UID = 0xa112, NEAREST_CPU = 0xa113, MEMORY_PROPERTIES = 0xa114,
        AQL_EXTENSIONS = 0xa115, SCRATCH_LIMIT_MAX = 0xa116, SCRATCH_LIMIT_CURRENT = 0xa117,
        CLOCK_COUNTERS = 0xa118, PM4_EMULATION = 0xa119, HOST_ALLOC_DMABUF_SUPPORTED = 0xa124,
    }
    /// `hsa_cache_info_t`
    cache_info { NAME_LENGTH = 0, NAME = 1, LEVEL = 2, SIZE = 3 }
    /// `hsa_isa_info_t`
    isa_info {
        NAME_LENGTH = 0, NAME = 1, CALL_CONVENTION_COUNT = 2, WAVEFRONT_SIZE = 3, WAVEFRONTS_PER_COMPUTE_UNIT = 4,
        MACHINE_MODELS = 5, PROFILES = 6, ROUNDING_MODES = 7, BASE_PROFILE_ROUNDING_MODES = 8,
        FAST_F16_OPERATION = 9, WORKGROUP_MAX_DIM = 12, WORKGROUP_MAX_SIZE = 13, GRID_MAX_DIM = 14,
        GRID_MAX_SIZE = 16, FBARRIER_MAX_SIZE = 17,
    }
    /// What `hsa_region_info_t` and `hsa_amd_memory_pool_info_t` have in common
    memory_info {
        SEGMENT = 0, GLOBAL_FLAGS = 1, SIZE = 2, ALLOC_ALLOWED = 5, ALLOC_GRANULE = 6, ALLOC_ALIGNMENT = 7,
    }
    /// The rest of `hsa_region_info_t`, and `hsa_amd_region_info_t`
    region_info {
        ALLOC_MAX_SIZE = 4, HOST_ACCESSIBLE = 0xa000, BASE = 0xa001, BUS_WIDTH = 0xa002, MAX_CLOCK_FREQUENCY = 0xa003,
    }
    /// The rest of `hsa_amd_memory_pool_info_t`
    pool_info { ACCESSIBLE_BY_ALL = 15, ALLOC_MAX_SIZE = 16, LOCATION = 17, ALLOC_REC_GRANULE = 18 }
    /// `hsa_amd_agent_memory_pool_info_t`
    agent_pool_info { ACCESS = 0, NUM_LINK_HOPS = 1, LINK_INFO = 2 }
    /// `hsa_amd_memory_pool_access_t`
    pool_access { NEVER_ALLOWED = 0, ALLOWED_BY_DEFAULT = 1, DISALLOWED_BY_DEFAULT = 2 }
    /// `hsa_amd_memory_pool_global_flag_t`
    global_flags { KERNARG = 1, FINE_GRAINED = 2, COARSE_GRAINED = 4, EXTENDED_SCOPE_FINE_GRAINED = 8 }
    /// `hsa_amd_memory_pool_flag_t`
    pool_flags { PCIE = 1, CONTIGUOUS = 2, EXECUTABLE = 4, UNCACHED = 8 }
    /// `hsa_amd_pointer_type_t`
    pointer_type { HSA = 1, LOCKED = 2, GRAPHICS = 3, RESERVED_ADDR = 5, VMEM = 6 }
    /// `hsa_amd_signal_attribute_t`
    signal_flags { GPU_ONLY = 1, IPC = 2 }
    /// `hsa_access_permission_t`
    permission { NONE = 0, READ = 1, WRITE = 2, READ_WRITE = 3 }
}

/// `HSA_MACHINE_MODEL_LARGE`
pub(crate) const LARGE_MODEL: u32 = 1;
/// The system's clock counts nanoseconds.
pub(crate) const TIMESTAMP_FREQUENCY: u64 = 1_000_000_000;
/// A bit for each extension, of which we have none.
pub(crate) const NO_EXTENSIONS: [u8; 128] = [0; 128];

// The limits of a dispatch, which agents and ISAs both report.
pub(crate) const WORKGROUP_MAX_SIZE: u32 = 1024;
pub(crate) const GRID_MAX_DIM: [u32; 3] = [i32::MAX as u32, u16::MAX as u32, u16::MAX as u32];
pub(crate) const FBARRIER_MAX_SIZE: u32 = 32;

/// `hsa_amd_memory_pool_link_info_t`
#[derive(Default)]
#[repr(C)]
pub(crate) struct LinkInfo {
    pub(crate) latency: [u32; 2],
    pub(crate) bandwidth: [u32; 2],
    pub(crate) has_atomics: [bool; 2],
    pub(crate) is_coherent: bool,
    pub(crate) _padding: u8,
    pub(crate) kind: u32,
    pub(crate) numa_distance: u32,
}

/// `hsa_amd_pointer_info_t`, which has grown from release to release.
#[derive(Default)]
#[repr(C)]
pub(crate) struct PointerInfo {
    pub(crate) size: u32,
    pub(crate) kind: u32,
    pub(crate) agent_base: u64,
    pub(crate) host_base: u64,
    pub(crate) size_in_bytes: u64,
    pub(crate) user_data: u64,
    pub(crate) owner: u64,
    pub(crate) global_flags: u32,
    pub(crate) is_registered: bool,
    pub(crate) _padding: [u8; 3],
}

/// `hsa_pitched_ptr_t`
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct PitchedPointer {
    pub(crate) base: u64,
    pub(crate) pitch: usize,
    pub(crate) slice: usize,
}

/// `hsa_amd_memory_access_desc_t`
#[repr(C)]
pub(crate) struct AccessDescriptor {
    pub(crate) permissions: u32,
    pub(crate) agent: u64,
}
