//! The numbers and layouts of allocation.

use std::ffi::c_void;

use super::declare::{c_structs, constants};

c_structs! {
    struct Location = hipMemLocation {
        kind: i32 = type,
        id: i32 = id,
    }

    struct AccessDescription = hipMemAccessDesc {
        location: Location = location,
        flags: u32 = flags,
    }

    /// In HIP 5, `max_size` is part of `reserved`.
    struct PoolProperties = hipMemPoolProps, HIP [6] {
        allocation_type: i32 = allocType,
        handle_types: u32 = handleTypes,
        location: Location = location,
        security_attributes: *mut c_void = win32SecurityAttributes,
        max_size: usize = maxSize,
        reserved: [u8; 56] = reserved,
    }

    struct AllocationProperties = hipMemAllocationProp, HIP [6] {
        allocation_type: i32 = type,
        handle_type: u32 = requestedHandleType,
        location: Location = location,
        handle_metadata: *mut c_void = win32HandleMetaData,
        flags: [u8; 4] = allocFlags,
    }

    struct AllocationPropertiesHip5 = hipMemAllocationProp, HIP [5] {
        compression: u8 = compressionType,
        location: Location = location,
        handle_type: u32 = requestedHandleType,
        allocation_type: i32 = type,
        usage: [u8; 2] = usage,
        handle_metadata: *mut c_void = win32HandleMetaData,
    }

    /// `hipIpcEventHandle_t` and `hipMemPoolPtrExportData` are the same.
    struct SharedHandle = hipIpcMemHandle_t {
        bytes: [u8; 64] = reserved,
    }

    /// Later releases add a reserved tail.
    struct ExternalMemory = hipExternalMemoryHandleDesc, HIP [5] {
        kind: i32 = type,
        /// A union, whose first 32 bits are the file descriptor.
        handle: [usize; 2] = handle,
        size: usize = size,
        flags: u32 = flags,
    }

    /// Later releases add a reserved tail.
    struct ExternalBuffer = hipExternalMemoryBufferDesc, HIP [5] {
        offset: usize = offset,
        size: usize = size,
        flags: u32 = flags,
    }
}

constants! {
    /// Numbers that stand where a device's would.
    mod device_id: i32 {
        HOST = -1, hipCpuDeviceId;
        INVALID = -2, hipInvalidDeviceId;
    }

    /// `hipMemLocationType`, `hipMemAllocationType`, and other choices that have one value here.
    mod only_choice: i32 {
        LOCATION_DEVICE = 1, hipMemLocationTypeDevice;
        ALLOCATION_PINNED = 1, hipMemAllocationTypePinned;
        EXTERNAL_FD = 1, hipExternalMemoryHandleTypeOpaqueFd;
        LAZY_PEER_ACCESS = 1, hipIpcMemLazyEnablePeerAccess, HIP 6;
    }
}

constants! {
    /// What HIP 7 adds.
    mod hip7: i32 {
        LOCATION_HOST = 2, hipMemLocationTypeHost, HIP 7;
        LOCATION_NODE = 3, hipMemLocationTypeHostNuma, HIP 7;
        LOCATION_CURRENT_NODE = 4, hipMemLocationTypeHostNumaCurrent, HIP 7;
        ALLOCATION_MANAGED = 2, hipMemAllocationTypeManaged, HIP LATER;
        ALLOCATION_UNCACHED = 0x4000_0000, hipMemAllocationTypeUncached, HIP 7;
        RANGE_AS_DMA_BUF = 1, hipMemRangeHandleTypeDmaBufFd, HIP 7;
    }

    /// The flags that HIP 7 adds.
    mod hip7_flags: u32 {
        HOST_MALLOC_UNCACHED = 0x1000_0000, hipHostMallocUncached, HIP 7;
        HOST_REGISTER_UNCACHED = 0x8000_0000, hipExtHostRegisterUncached, HIP 7;
    }
}

constants! {
    /// `hipMemAllocationHandleType`
    mod handle_type: u32 {
        NONE = 0, hipMemHandleTypeNone;
        FILE_DESCRIPTOR = 1, hipMemHandleTypePosixFileDescriptor;
        ALL = 0xf, hipMemHandleTypePosixFileDescriptor | hipMemHandleTypeWin32 | hipMemHandleTypeWin32Kmt
            | hipMemHandleTypeFabric, HIP LATER;
    }

    /// `hipMemAccessFlags`
    mod access: u32 {
        NONE = 0, hipMemAccessFlagsProtNone;
        READ = 1, hipMemAccessFlagsProtRead;
        READ_WRITE = 3, hipMemAccessFlagsProtReadWrite;
    }

    /// `hipMemAllocationGranularity_flags`
    mod granularity: u32 {
        MINIMUM = 0, hipMemAllocationGranularityMinimum;
        RECOMMENDED = 1, hipMemAllocationGranularityRecommended;
    }

    /// `hipMemPoolAttr`
    mod pool_attribute: u32 {
        FOLLOW_EVENTS = 1, hipMemPoolReuseFollowEventDependencies;
        OPPORTUNISTIC = 2, hipMemPoolReuseAllowOpportunistic;
        INTERNAL_DEPENDENCIES = 3, hipMemPoolReuseAllowInternalDependencies;
        RELEASE_THRESHOLD = 4, hipMemPoolAttrReleaseThreshold;
        RESERVED = 5, hipMemPoolAttrReservedMemCurrent;
        PEAK_RESERVED = 6, hipMemPoolAttrReservedMemHigh;
        USED = 7, hipMemPoolAttrUsedMemCurrent;
        PEAK_USED = 8, hipMemPoolAttrUsedMemHigh;
    }

    /// `hipPointer_attribute`
    mod pointer_attribute: u32 {
        CONTEXT = 1, HIP_POINTER_ATTRIBUTE_CONTEXT;
        MEMORY_TYPE = 2, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE;
        DEVICE_POINTER = 3, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER;
        HOST_POINTER = 4, HIP_POINTER_ATTRIBUTE_HOST_POINTER;
        SYNC_MEMOPS = 6, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS;
        BUFFER_ID = 7, HIP_POINTER_ATTRIBUTE_BUFFER_ID;
        IS_MANAGED = 8, HIP_POINTER_ATTRIBUTE_IS_MANAGED;
        DEVICE_ORDINAL = 9, HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
        IS_IPC_CAPABLE = 10, HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE;
        RANGE_START = 11, HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR;
        RANGE_SIZE = 12, HIP_POINTER_ATTRIBUTE_RANGE_SIZE;
        MAPPED = 13, HIP_POINTER_ATTRIBUTE_MAPPED;
        ACCESS_FLAGS = 16, HIP_POINTER_ATTRIBUTE_ACCESS_FLAGS;
        POOL = 17, HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
    }

    /// `hipMemoryAdvise`
    mod advice: u32 {
        SET_READ_MOSTLY = 1, hipMemAdviseSetReadMostly;
        UNSET_READ_MOSTLY = 2, hipMemAdviseUnsetReadMostly;
        SET_PREFERRED_LOCATION = 3, hipMemAdviseSetPreferredLocation;
        UNSET_PREFERRED_LOCATION = 4, hipMemAdviseUnsetPreferredLocation;
        SET_ACCESSED_BY = 5, hipMemAdviseSetAccessedBy;
        UNSET_ACCESSED_BY = 6, hipMemAdviseUnsetAccessedBy;
        SET_COARSE_GRAIN = 100, hipMemAdviseSetCoarseGrain;
        UNSET_COARSE_GRAIN = 101, hipMemAdviseUnsetCoarseGrain;
    }

    /// `hipMemRangeAttribute`
    mod range_attribute: u32 {
        READ_MOSTLY = 1, hipMemRangeAttributeReadMostly;
        PREFERRED_LOCATION = 2, hipMemRangeAttributePreferredLocation;
        ACCESSED_BY = 3, hipMemRangeAttributeAccessedBy;
        LAST_PREFETCH_LOCATION = 4, hipMemRangeAttributeLastPrefetchLocation;
        COHERENCY_MODE = 100, hipMemRangeAttributeCoherencyMode;
    }

    /// `hipMemRangeCoherencyMode`
    mod coherency: i32 {
        FINE_GRAIN = 0, hipMemRangeCoherencyModeFineGrain;
        COARSE_GRAIN = 1, hipMemRangeCoherencyModeCoarseGrain;
        INDETERMINATE = 2, hipMemRangeCoherencyModeIndeterminate;
    }

    /// `hipDeviceP2PAttr`
    mod peer_attribute: u32 {
        PERFORMANCE_RANK = 0, hipDevP2PAttrPerformanceRank;
        ACCESS = 1, hipDevP2PAttrAccessSupported;
        NATIVE_ATOMICS = 2, hipDevP2PAttrNativeAtomicSupported;
        ARRAY_ACCESS = 3, hipDevP2PAttrHipArrayAccessSupported;
    }
}
