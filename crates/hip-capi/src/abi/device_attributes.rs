//! The values of `hipDeviceAttribute_t` that have an answer. No value changed its meaning between releases.

use super::DevicePropertiesR0600;
use super::declare::{constants, facts};

constants! {
    /// The attributes that are no field of a device's properties.
    mod device_attribute: i32 {
        VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED = 89, hipDeviceAttributeVirtualMemoryManagementSupported, HIP 6;
        HOST_NUMA_ID = 92, hipDeviceAttributeHostNumaId, HIP 7;
        DMA_BUF_SUPPORTED = 93, hipDeviceAttributeDmaBufSupported, HIP LATER;
        RDMA_WITH_VIRTUAL_MEMORY = 94, hipDeviceAttributeGPUDirectRDMAWithHipVMMSupported, HIP LATER;
        FABRIC_HANDLES_SUPPORTED = 95, hipDeviceAttributeHandleTypeFabricSupported, HIP LATER;
        HDP_MEM_FLUSH_CNTL = 10005, hipDeviceAttributeHdpMemFlushCntl;
        HDP_REG_FLUSH_CNTL = 10006, hipDeviceAttributeHdpRegFlushCntl;
        CAN_USE_STREAM_WAIT_VALUE = 10013, hipDeviceAttributeCanUseStreamWaitValue;
        IMAGE_SUPPORT = 10014, hipDeviceAttributeImageSupport;
        FINE_GRAIN_SUPPORT = 10016, hipDeviceAttributeFineGrainSupport;
        WALL_CLOCK_RATE = 10017, hipDeviceAttributeWallClockRate, HIP 6;
        NUMBER_OF_XCCS = 10018, hipDeviceAttributeNumberOfXccs, HIP 7;
        MAX_AVAILABLE_VGPRS_PER_THREAD = 10019, hipDeviceAttributeMaxAvailableVgprsPerThread, HIP 7;
        PCI_CHIP_ID = 10020, hipDeviceAttributePciChipId, HIP 7;
        EXPERT_SCHEDULING = 10021, hipDeviceAttributeExpertSchedMode, HIP LATER;
        MAX_PREFETCH_REGIONS = 10022, hipDeviceAttributeMaxDynDataPrefetchRegions, HIP LATER;
    }
}

/// Declares the other attributes, each as `cName = value => field;`.
macro_rules! fields {
    ($($c:ident = $value:literal $(, HIP $major:literal)? => $field:ident $([$index:literal])?;)*) => {
        impl DevicePropertiesR0600 {
            /// The field that the attribute `which` names, if it names one.
            pub fn attribute(&self, which: i32) -> Option<i64> {
                match which {
                    $($value => Some(self.$field $([$index])? as i64),)*
                    _ => None,
                }
            }
        }
        $(facts! { [$($major)?] stringify!($c) => $value; })*
    };
}

fields! {
    hipDeviceAttributeEccEnabled = 0 => ecc_enabled;
    hipDeviceAttributeAccessPolicyMaxWindowSize = 1 => access_policy_max_window_size;
    hipDeviceAttributeAsyncEngineCount = 2 => async_engine_count;
    hipDeviceAttributeCanMapHostMemory = 3 => can_map_host_memory;
    hipDeviceAttributeCanUseHostPointerForRegisteredMem = 4 => can_use_host_pointer_for_registered_mem;
    hipDeviceAttributeClockRate = 5 => clock_rate;
    hipDeviceAttributeComputeMode = 6 => compute_mode;
    hipDeviceAttributeComputePreemptionSupported = 7 => compute_preemption_supported;
    hipDeviceAttributeConcurrentKernels = 8 => concurrent_kernels;
    hipDeviceAttributeConcurrentManagedAccess = 9 => concurrent_managed_access;
    hipDeviceAttributeCooperativeLaunch = 10 => cooperative_launch;
    hipDeviceAttributeCooperativeMultiDeviceLaunch = 11 => cooperative_multi_device_launch;
    hipDeviceAttributeDeviceOverlap = 12 => device_overlap;
    hipDeviceAttributeDirectManagedMemAccessFromHost = 13 => direct_managed_mem_access_from_host;
    hipDeviceAttributeGlobalL1CacheSupported = 14 => global_l1_cache_supported;
    hipDeviceAttributeHostNativeAtomicSupported = 15 => host_native_atomic_supported;
    hipDeviceAttributeIntegrated = 16 => integrated;
    hipDeviceAttributeIsMultiGpuBoard = 17 => is_multi_gpu_board;
    hipDeviceAttributeKernelExecTimeout = 18 => kernel_exec_timeout_enabled;
    hipDeviceAttributeL2CacheSize = 19 => l2_cache_size;
    hipDeviceAttributeLocalL1CacheSupported = 20 => local_l1_cache_supported;
    hipDeviceAttributeLuidDeviceNodeMask = 22 => luid_device_node_mask;
    hipDeviceAttributeComputeCapabilityMajor = 23 => major;
    hipDeviceAttributeManagedMemory = 24 => managed_memory;
    hipDeviceAttributeMaxBlocksPerMultiProcessor = 25 => max_blocks_per_multiprocessor;
    hipDeviceAttributeMaxBlockDimX = 26 => max_threads_dim[0];
    hipDeviceAttributeMaxBlockDimY = 27 => max_threads_dim[1];
    hipDeviceAttributeMaxBlockDimZ = 28 => max_threads_dim[2];
    hipDeviceAttributeMaxGridDimX = 29 => max_grid_size[0];
    hipDeviceAttributeMaxGridDimY = 30 => max_grid_size[1];
    hipDeviceAttributeMaxGridDimZ = 31 => max_grid_size[2];
    hipDeviceAttributeMaxSurface1D = 32 => max_surface_1d;
    hipDeviceAttributeMaxTexture1DWidth = 39 => max_texture_1d;
    hipDeviceAttributeMaxTexture1DLinear = 41 => max_texture_1d_linear;
    hipDeviceAttributeMaxTexture1DMipmap = 42 => max_texture_1d_mipmap;
    hipDeviceAttributeMaxTexture2DWidth = 43 => max_texture_2d[0];
    hipDeviceAttributeMaxTexture2DHeight = 44 => max_texture_2d[1];
    hipDeviceAttributeMaxTexture3DWidth = 49 => max_texture_3d[0];
    hipDeviceAttributeMaxTexture3DHeight = 50 => max_texture_3d[1];
    hipDeviceAttributeMaxTexture3DDepth = 51 => max_texture_3d[2];
    hipDeviceAttributeMaxTextureCubemap = 53 => max_texture_cubemap;
    hipDeviceAttributeMaxThreadsPerBlock = 56 => max_threads_per_block;
    hipDeviceAttributeMaxThreadsPerMultiProcessor = 57 => max_threads_per_multiprocessor;
    hipDeviceAttributeMaxPitch = 58 => mem_pitch;
    hipDeviceAttributeMemoryBusWidth = 59 => memory_bus_width;
    hipDeviceAttributeMemoryClockRate = 60 => memory_clock_rate;
    hipDeviceAttributeComputeCapabilityMinor = 61 => minor;
    hipDeviceAttributeMultiGpuBoardGroupID = 62 => multi_gpu_board_group_id;
    hipDeviceAttributeMultiprocessorCount = 63 => multiprocessor_count;
    hipDeviceAttributePageableMemoryAccess = 65 => pageable_memory_access;
    hipDeviceAttributePageableMemoryAccessUsesHostPageTables = 66 => pageable_memory_access_uses_host_page_tables;
    hipDeviceAttributePciBusId = 67 => pci_bus_id;
    hipDeviceAttributePciDeviceId = 68 => pci_device_id;
    hipDeviceAttributePciDomainID = 69 => pci_domain_id;
    hipDeviceAttributePersistingL2CacheMaxSize = 70 => persisting_l2_cache_max_size;
    hipDeviceAttributeMaxRegistersPerBlock = 71 => regs_per_block;
    hipDeviceAttributeMaxRegistersPerMultiprocessor = 72 => regs_per_multiprocessor;
    hipDeviceAttributeReservedSharedMemPerBlock = 73 => reserved_shared_mem_per_block;
    hipDeviceAttributeMaxSharedMemoryPerBlock = 74 => shared_mem_per_block;
    hipDeviceAttributeSharedMemPerBlockOptin = 75 => shared_mem_per_block_optin;
    hipDeviceAttributeSharedMemPerMultiprocessor = 76 => shared_mem_per_multiprocessor;
    hipDeviceAttributeStreamPrioritiesSupported = 78 => stream_priorities_supported;
    hipDeviceAttributeSurfaceAlignment = 79 => surface_alignment;
    hipDeviceAttributeTextureAlignment = 81 => texture_alignment;
    hipDeviceAttributeTexturePitchAlignment = 82 => texture_pitch_alignment;
    hipDeviceAttributeTotalConstantMemory = 83 => total_const_mem;
    hipDeviceAttributeTotalGlobalMem = 84 => total_global_mem;
    hipDeviceAttributeUnifiedAddressing = 85 => unified_addressing;
    hipDeviceAttributeWarpSize = 87 => warp_size;
    hipDeviceAttributeMemoryPoolsSupported = 88 => memory_pools_supported;
    hipDeviceAttributeHostRegisterSupported = 90, HIP 6 => host_register_supported;
    hipDeviceAttributeMemoryPoolSupportedHandleTypes = 91, HIP 6 => memory_pool_supported_handle_types;
    hipDeviceAttributeClockInstructionRate = 10000 => clock_instruction_rate;
    hipDeviceAttributeMaxSharedMemoryPerMultiprocessor = 10002 => max_shared_memory_per_multiprocessor;
    hipDeviceAttributeCooperativeMultiDeviceUnmatchedFunc = 10007 => cooperative_multi_device_unmatched_func;
    hipDeviceAttributeCooperativeMultiDeviceUnmatchedGridDim = 10008 => cooperative_multi_device_unmatched_grid_dim;
    hipDeviceAttributeCooperativeMultiDeviceUnmatchedBlockDim = 10009 => cooperative_multi_device_unmatched_block_dim;
    hipDeviceAttributeCooperativeMultiDeviceUnmatchedSharedMem = 10010 => cooperative_multi_device_unmatched_shared_mem;
    hipDeviceAttributeIsLargeBar = 10011 => is_large_bar;
    hipDeviceAttributeAsicRevision = 10012 => asic_revision;
    hipDeviceAttributePhysicalMultiProcessorCount = 10015 => multiprocessor_count;
}
