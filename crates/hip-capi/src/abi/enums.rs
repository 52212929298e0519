//! HIP's enumerations, as the `int` that C passes: a caller can pass any value.

use super::declare::{constants, facts};

constants! {
    /// `hipMemcpyKind`.
    mod memcpy_kind: i32 {
        HOST_TO_HOST = 0, hipMemcpyHostToHost;
        HOST_TO_DEVICE = 1, hipMemcpyHostToDevice;
        DEVICE_TO_HOST = 2, hipMemcpyDeviceToHost;
        DEVICE_TO_DEVICE = 3, hipMemcpyDeviceToDevice;
        DEFAULT = 4, hipMemcpyDefault;
        DEVICE_TO_DEVICE_NO_CU = 1024, hipMemcpyDeviceToDeviceNoCU, HIP 6;
    }

    /// `hipFunction_attribute`, whose values from 8 on are also those of `hipFuncAttribute`.
    mod function_attribute: i32 {
        MAX_THREADS_PER_BLOCK = 0, HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        SHARED_SIZE_BYTES = 1, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;
        CONST_SIZE_BYTES = 2, HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES;
        LOCAL_SIZE_BYTES = 3, HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
        NUM_REGS = 4, HIP_FUNC_ATTRIBUTE_NUM_REGS;
        PTX_VERSION = 5, HIP_FUNC_ATTRIBUTE_PTX_VERSION;
        BINARY_VERSION = 6, HIP_FUNC_ATTRIBUTE_BINARY_VERSION;
        CACHE_MODE_CA = 7, HIP_FUNC_ATTRIBUTE_CACHE_MODE_CA;
        MAX_DYNAMIC_SHARED_SIZE_BYTES = 8, HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        PREFERRED_SHARED_MEMORY_CARVEOUT = 9, HIP_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
        CLUSTER_MUST_BE_SET = 10, HIP_FUNC_ATTRIBUTE_CLUSTER_DIM_MUST_BE_SET, HIP LATER;
        CLUSTER_WIDTH = 11, HIP_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, HIP LATER;
        CLUSTER_DEPTH = 13, HIP_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH, HIP LATER;
        LARGE_CLUSTERS_ALLOWED = 14, HIP_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, HIP LATER;
        CLUSTER_POLICY = 15, HIP_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, HIP LATER;
    }

    /// `hipFuncCache_t`.
    mod func_cache: i32 {
        PREFER_NONE = 0, hipFuncCachePreferNone;
        PREFER_EQUAL = 3, hipFuncCachePreferEqual;
    }

    /// `hipSharedMemConfig`.
    mod shared_mem_config: i32 {
        BANK_SIZE_DEFAULT = 0, hipSharedMemBankSizeDefault;
        BANK_SIZE_FOUR_BYTE = 1, hipSharedMemBankSizeFourByte;
        BANK_SIZE_EIGHT_BYTE = 2, hipSharedMemBankSizeEightByte;
    }

    /// `hipLimit_t`.
    mod limit: i32 {
        STACK_SIZE = 0, hipLimitStackSize, HIP 6;
        PRINTF_FIFO_SIZE = 1, hipLimitPrintfFifoSize;
        MALLOC_HEAP_SIZE = 2, hipLimitMallocHeapSize;
        SCRATCH_MIN = 0x1000, hipExtLimitScratchMin, HIP 7;
        SCRATCH_MAX = 0x1001, hipExtLimitScratchMax, HIP 7;
        SCRATCH_CURRENT = 0x1002, hipExtLimitScratchCurrent, HIP 7;
        END_IN_HIP_7 = 0x1003, hipLimitRange, HIP 7;
    }

    /// `hipJitOption`.
    mod jit_option: i32 {
        WALL_TIME = 2, hipJitOptionWallTime;
        INFO_LOG_BUFFER = 3, hipJitOptionInfoLogBuffer;
        INFO_LOG_BUFFER_SIZE_BYTES = 4, hipJitOptionInfoLogBufferSizeBytes;
        ERROR_LOG_BUFFER = 5, hipJitOptionErrorLogBuffer;
        ERROR_LOG_BUFFER_SIZE_BYTES = 6, hipJitOptionErrorLogBufferSizeBytes;
        NUM_OPTIONS = 17, hipJitOptionNumOptions;
        COMPILER_OPTIONS = 10000, hipJitOptionIRtoISAOptExt, HIP 7;
        COMPILER_OPTION_COUNT = 10001, hipJitOptionIRtoISAOptCountExt, HIP 7;
    }

    /// `hipJitInputType`.
    mod jit_input: i32 {
        BITCODE = 100, hipJitInputLLVMBitcode, HIP 7;
        SPIRV = 103, hipJitInputSpirv, HIP 7;
    }

    /// `hipLibraryOption`.
    mod library_option: i32 {
        UNIVERSAL_TABLE = 0, hipLibraryHostUniversalFunctionAndDataTable, HIP 7;
        BINARY_IS_PRESERVED = 1, hipLibraryBinaryIsPreserved, HIP 7;
    }

    /// `hipMemoryType` of HIP 6, which renumbered every value.
    mod memory_type: i32 {
        UNREGISTERED = 0, hipMemoryTypeUnregistered, HIP 6;
        HOST = 1, hipMemoryTypeHost, HIP 6;
        DEVICE = 2, hipMemoryTypeDevice, HIP 6;
        MANAGED = 3, hipMemoryTypeManaged, HIP 6;
        ARRAY = 10, hipMemoryTypeArray, HIP 6;
        UNIFIED = 11, hipMemoryTypeUnified, HIP 6;
    }

    /// `hipMemoryType` of HIP 5.
    mod memory_type_hip5: i32 {
        HOST = 0, hipMemoryTypeHost, HIP 5;
        DEVICE = 1, hipMemoryTypeDevice, HIP 5;
        ARRAY = 2, hipMemoryTypeArray, HIP 5;
        UNIFIED = 3, hipMemoryTypeUnified, HIP 5;
    }
}

// HIP 7 has more options, which a library does not take.
facts! { [7] "hipJitOptionNumOptions" => 29; }

facts! { []
    "hipFuncAttributeMaxDynamicSharedMemorySize" => function_attribute::MAX_DYNAMIC_SHARED_SIZE_BYTES;
    "hipFuncAttributePreferredSharedMemoryCarveout" => function_attribute::PREFERRED_SHARED_MEMORY_CARVEOUT;
}
