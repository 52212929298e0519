//! The two layouts of `hipDeviceProp_t`.

use super::Uuid;
use super::declare::c_struct;

c_struct! {
    /// HIP 5's `hipDeviceProp_t`, which the symbol `hipGetDeviceProperties` fills in HIP 6 too.
    struct DevicePropertiesR0000 = hipDeviceProp_tR0000 {
        name: [u8; 256] = name,
        total_global_mem: usize = totalGlobalMem,
        shared_mem_per_block: usize = sharedMemPerBlock,
        regs_per_block: i32 = regsPerBlock,
        warp_size: i32 = warpSize,
        max_threads_per_block: i32 = maxThreadsPerBlock,
        max_threads_dim: [i32; 3] = maxThreadsDim,
        max_grid_size: [i32; 3] = maxGridSize,
        clock_rate: i32 = clockRate,
        memory_clock_rate: i32 = memoryClockRate,
        memory_bus_width: i32 = memoryBusWidth,
        total_const_mem: usize = totalConstMem,
        major: i32 = major,
        minor: i32 = minor,
        multiprocessor_count: i32 = multiProcessorCount,
        l2_cache_size: i32 = l2CacheSize,
        max_threads_per_multiprocessor: i32 = maxThreadsPerMultiProcessor,
        compute_mode: i32 = computeMode,
        clock_instruction_rate: i32 = clockInstructionRate,
        /// Bits from [`device_arch`].
        arch: u32 = arch,
        concurrent_kernels: i32 = concurrentKernels,
        pci_domain_id: i32 = pciDomainID,
        pci_bus_id: i32 = pciBusID,
        pci_device_id: i32 = pciDeviceID,
        max_shared_memory_per_multiprocessor: usize = maxSharedMemoryPerMultiProcessor,
        is_multi_gpu_board: i32 = isMultiGpuBoard,
        can_map_host_memory: i32 = canMapHostMemory,
        gcn_arch: i32 = gcnArch,
        gcn_arch_name: [u8; 256] = gcnArchName,
        integrated: i32 = integrated,
        cooperative_launch: i32 = cooperativeLaunch,
        cooperative_multi_device_launch: i32 = cooperativeMultiDeviceLaunch,
        max_texture_1d_linear: i32 = maxTexture1DLinear,
        max_texture_1d: i32 = maxTexture1D,
        max_texture_2d: [i32; 2] = maxTexture2D,
        max_texture_3d: [i32; 3] = maxTexture3D,
        hdp_mem_flush_cntl: *mut u32 = hdpMemFlushCntl,
        hdp_reg_flush_cntl: *mut u32 = hdpRegFlushCntl,
        mem_pitch: usize = memPitch,
        texture_alignment: usize = textureAlignment,
        texture_pitch_alignment: usize = texturePitchAlignment,
        kernel_exec_timeout_enabled: i32 = kernelExecTimeoutEnabled,
        ecc_enabled: i32 = ECCEnabled,
        tcc_driver: i32 = tccDriver,
        cooperative_multi_device_unmatched_func: i32 = cooperativeMultiDeviceUnmatchedFunc,
        cooperative_multi_device_unmatched_grid_dim: i32 = cooperativeMultiDeviceUnmatchedGridDim,
        cooperative_multi_device_unmatched_block_dim: i32 = cooperativeMultiDeviceUnmatchedBlockDim,
        cooperative_multi_device_unmatched_shared_mem: i32 = cooperativeMultiDeviceUnmatchedSharedMem,
        is_large_bar: i32 = isLargeBar,
        asic_revision: i32 = asicRevision,
        managed_memory: i32 = managedMemory,
        direct_managed_mem_access_from_host: i32 = directManagedMemAccessFromHost,
        concurrent_managed_access: i32 = concurrentManagedAccess,
        pageable_memory_access: i32 = pageableMemoryAccess,
        pageable_memory_access_uses_host_page_tables: i32 = pageableMemoryAccessUsesHostPageTables,
    }
}

c_struct! {
    /// HIP 6's `hipDeviceProp_t`.
    struct DevicePropertiesR0600 = hipDeviceProp_tR0600, HIP [6] {
        name: [u8; 256] = name,
        uuid: Uuid = uuid,
        luid: [u8; 8] = luid,
        luid_device_node_mask: u32 = luidDeviceNodeMask,
        total_global_mem: usize = totalGlobalMem,
        shared_mem_per_block: usize = sharedMemPerBlock,
        regs_per_block: i32 = regsPerBlock,
        warp_size: i32 = warpSize,
        mem_pitch: usize = memPitch,
        max_threads_per_block: i32 = maxThreadsPerBlock,
        max_threads_dim: [i32; 3] = maxThreadsDim,
        max_grid_size: [i32; 3] = maxGridSize,
        clock_rate: i32 = clockRate,
        total_const_mem: usize = totalConstMem,
        major: i32 = major,
        minor: i32 = minor,
        texture_alignment: usize = textureAlignment,
        texture_pitch_alignment: usize = texturePitchAlignment,
        device_overlap: i32 = deviceOverlap,
        multiprocessor_count: i32 = multiProcessorCount,
        kernel_exec_timeout_enabled: i32 = kernelExecTimeoutEnabled,
        integrated: i32 = integrated,
        can_map_host_memory: i32 = canMapHostMemory,
        compute_mode: i32 = computeMode,
        max_texture_1d: i32 = maxTexture1D,
        max_texture_1d_mipmap: i32 = maxTexture1DMipmap,
        max_texture_1d_linear: i32 = maxTexture1DLinear,
        max_texture_2d: [i32; 2] = maxTexture2D,
        max_texture_2d_mipmap: [i32; 2] = maxTexture2DMipmap,
        max_texture_2d_linear: [i32; 3] = maxTexture2DLinear,
        max_texture_2d_gather: [i32; 2] = maxTexture2DGather,
        max_texture_3d: [i32; 3] = maxTexture3D,
        max_texture_3d_alt: [i32; 3] = maxTexture3DAlt,
        max_texture_cubemap: i32 = maxTextureCubemap,
        max_texture_1d_layered: [i32; 2] = maxTexture1DLayered,
        max_texture_2d_layered: [i32; 3] = maxTexture2DLayered,
        max_texture_cubemap_layered: [i32; 2] = maxTextureCubemapLayered,
        max_surface_1d: i32 = maxSurface1D,
        max_surface_2d: [i32; 2] = maxSurface2D,
        max_surface_3d: [i32; 3] = maxSurface3D,
        max_surface_1d_layered: [i32; 2] = maxSurface1DLayered,
        max_surface_2d_layered: [i32; 3] = maxSurface2DLayered,
        max_surface_cubemap: i32 = maxSurfaceCubemap,
        max_surface_cubemap_layered: [i32; 2] = maxSurfaceCubemapLayered,
        surface_alignment: usize = surfaceAlignment,
        concurrent_kernels: i32 = concurrentKernels,
        ecc_enabled: i32 = ECCEnabled,
        pci_bus_id: i32 = pciBusID,
        pci_device_id: i32 = pciDeviceID,
        pci_domain_id: i32 = pciDomainID,
        tcc_driver: i32 = tccDriver,
        async_engine_count: i32 = asyncEngineCount,
        unified_addressing: i32 = unifiedAddressing,
        memory_clock_rate: i32 = memoryClockRate,
        memory_bus_width: i32 = memoryBusWidth,
        l2_cache_size: i32 = l2CacheSize,
        persisting_l2_cache_max_size: i32 = persistingL2CacheMaxSize,
        max_threads_per_multiprocessor: i32 = maxThreadsPerMultiProcessor,
        stream_priorities_supported: i32 = streamPrioritiesSupported,
        global_l1_cache_supported: i32 = globalL1CacheSupported,
        local_l1_cache_supported: i32 = localL1CacheSupported,
        shared_mem_per_multiprocessor: usize = sharedMemPerMultiprocessor,
        regs_per_multiprocessor: i32 = regsPerMultiprocessor,
        managed_memory: i32 = managedMemory,
        is_multi_gpu_board: i32 = isMultiGpuBoard,
        multi_gpu_board_group_id: i32 = multiGpuBoardGroupID,
        host_native_atomic_supported: i32 = hostNativeAtomicSupported,
        single_to_double_precision_perf_ratio: i32 = singleToDoublePrecisionPerfRatio,
        pageable_memory_access: i32 = pageableMemoryAccess,
        concurrent_managed_access: i32 = concurrentManagedAccess,
        compute_preemption_supported: i32 = computePreemptionSupported,
        can_use_host_pointer_for_registered_mem: i32 = canUseHostPointerForRegisteredMem,
        cooperative_launch: i32 = cooperativeLaunch,
        cooperative_multi_device_launch: i32 = cooperativeMultiDeviceLaunch,
        shared_mem_per_block_optin: usize = sharedMemPerBlockOptin,
        pageable_memory_access_uses_host_page_tables: i32 = pageableMemoryAccessUsesHostPageTables,
        direct_managed_mem_access_from_host: i32 = directManagedMemAccessFromHost,
        max_blocks_per_multiprocessor: i32 = maxBlocksPerMultiProcessor,
        access_policy_max_window_size: i32 = accessPolicyMaxWindowSize,
        reserved_shared_mem_per_block: usize = reservedSharedMemPerBlock,
        host_register_supported: i32 = hostRegisterSupported,
        sparse_hip_array_supported: i32 = sparseHipArraySupported,
        host_register_read_only_supported: i32 = hostRegisterReadOnlySupported,
        timeline_semaphore_interop_supported: i32 = timelineSemaphoreInteropSupported,
        memory_pools_supported: i32 = memoryPoolsSupported,
        gpu_direct_rdma_supported: i32 = gpuDirectRDMASupported,
        gpu_direct_rdma_flush_writes_options: u32 = gpuDirectRDMAFlushWritesOptions,
        gpu_direct_rdma_writes_ordering: i32 = gpuDirectRDMAWritesOrdering,
        memory_pool_supported_handle_types: u32 = memoryPoolSupportedHandleTypes,
        deferred_mapping_hip_array_supported: i32 = deferredMappingHipArraySupported,
        ipc_event_supported: i32 = ipcEventSupported,
        cluster_launch: i32 = clusterLaunch,
        unified_function_pointers: i32 = unifiedFunctionPointers,
        reserved: [i32; 63] = reserved,
        hip_reserved: [i32; 32] = hipReserved,
        gcn_arch_name: [u8; 256] = gcnArchName,
        max_shared_memory_per_multiprocessor: usize = maxSharedMemoryPerMultiProcessor,
        clock_instruction_rate: i32 = clockInstructionRate,
        /// Bits from [`device_arch`].
        arch: u32 = arch,
        hdp_mem_flush_cntl: *mut u32 = hdpMemFlushCntl,
        hdp_reg_flush_cntl: *mut u32 = hdpRegFlushCntl,
        cooperative_multi_device_unmatched_func: i32 = cooperativeMultiDeviceUnmatchedFunc,
        cooperative_multi_device_unmatched_grid_dim: i32 = cooperativeMultiDeviceUnmatchedGridDim,
        cooperative_multi_device_unmatched_block_dim: i32 = cooperativeMultiDeviceUnmatchedBlockDim,
        cooperative_multi_device_unmatched_shared_mem: i32 = cooperativeMultiDeviceUnmatchedSharedMem,
        is_large_bar: i32 = isLargeBar,
        asic_revision: i32 = asicRevision,
    }
}

/// The bit fields of `hipDeviceArch_t`, as masks.
pub mod device_arch {
    crate::abi::declare::constants! { u32:
        HAS_GLOBAL_INT32_ATOMICS = 0x1, hipDeviceArch_t::hasGlobalInt32Atomics;
        HAS_GLOBAL_FLOAT_ATOMIC_EXCH = 0x2, hipDeviceArch_t::hasGlobalFloatAtomicExch;
        HAS_SHARED_INT32_ATOMICS = 0x4, hipDeviceArch_t::hasSharedInt32Atomics;
        HAS_SHARED_FLOAT_ATOMIC_EXCH = 0x8, hipDeviceArch_t::hasSharedFloatAtomicExch;
        HAS_FLOAT_ATOMIC_ADD = 0x10, hipDeviceArch_t::hasFloatAtomicAdd;
        HAS_GLOBAL_INT64_ATOMICS = 0x20, hipDeviceArch_t::hasGlobalInt64Atomics;
        HAS_SHARED_INT64_ATOMICS = 0x40, hipDeviceArch_t::hasSharedInt64Atomics;
        HAS_DOUBLES = 0x80, hipDeviceArch_t::hasDoubles;
        HAS_WARP_VOTE = 0x100, hipDeviceArch_t::hasWarpVote;
        HAS_WARP_BALLOT = 0x200, hipDeviceArch_t::hasWarpBallot;
        HAS_WARP_SHUFFLE = 0x400, hipDeviceArch_t::hasWarpShuffle;
        HAS_FUNNEL_SHIFT = 0x800, hipDeviceArch_t::hasFunnelShift;
        HAS_THREAD_FENCE_SYSTEM = 0x1000, hipDeviceArch_t::hasThreadFenceSystem;
        HAS_SYNC_THREADS_EXT = 0x2000, hipDeviceArch_t::hasSyncThreadsExt;
        HAS_SURFACE_FUNCS = 0x4000, hipDeviceArch_t::hasSurfaceFuncs;
        HAS_3D_GRID = 0x8000, hipDeviceArch_t::has3dGrid;
        HAS_DYNAMIC_PARALLELISM = 0x10000, hipDeviceArch_t::hasDynamicParallelism;
    }
}
