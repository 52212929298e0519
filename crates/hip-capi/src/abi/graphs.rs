//! The numbers and layouts of graphs.

use super::Dim3;
use super::declare::{c_structs, constants, facts};
use super::launches::MemoryOperation;
use super::memory::{AccessDescription, PoolProperties};

constants! {
    /// `hipGraphNodeType`.
    mod node_type: i32 {
        KERNEL = 0, hipGraphNodeTypeKernel, HIP 6;
        MEMCPY = 1, hipGraphNodeTypeMemcpy, HIP 6;
        MEMSET = 2, hipGraphNodeTypeMemset, HIP 6;
        HOST = 3, hipGraphNodeTypeHost, HIP 6;
        GRAPH = 4, hipGraphNodeTypeGraph, HIP 6;
        EMPTY = 5, hipGraphNodeTypeEmpty, HIP 6;
        WAIT_EVENT = 6, hipGraphNodeTypeWaitEvent, HIP 6;
        EVENT_RECORD = 7, hipGraphNodeTypeEventRecord, HIP 6;
        SEMAPHORE_SIGNAL = 8, hipGraphNodeTypeExtSemaphoreSignal, HIP 6;
        SEMAPHORE_WAIT = 9, hipGraphNodeTypeExtSemaphoreWait, HIP 6;
        MEM_ALLOC = 10, hipGraphNodeTypeMemAlloc, HIP 6;
        MEM_FREE = 11, hipGraphNodeTypeMemFree, HIP 6;
        BATCH_MEM_OP = 14, hipGraphNodeTypeBatchMemOp, HIP 7;
    }

    /// `hipGraphNodeType`.
    mod node_type_hip5: i32 {
        KERNEL = 1, hipGraphNodeTypeKernel, HIP 5;
    }

    /// `hipStreamCaptureMode`.
    mod capture_mode: i32 {
        GLOBAL = 0, hipStreamCaptureModeGlobal;
        THREAD_LOCAL = 1, hipStreamCaptureModeThreadLocal;
        RELAXED = 2, hipStreamCaptureModeRelaxed;
    }

    /// `hipStreamCaptureStatus`.
    mod capture_status: i32 {
        NONE = 0, hipStreamCaptureStatusNone;
        ACTIVE = 1, hipStreamCaptureStatusActive;
        INVALIDATED = 2, hipStreamCaptureStatusInvalidated;
    }

    /// `hipStreamUpdateCaptureDependenciesFlags`.
    mod dependency_flags: u32 {
        SET = 1, hipStreamSetCaptureDependencies;
    }

    /// `hipGraphExecUpdateResult`.
    mod update_result: i32 {
        SUCCESS = 0, hipGraphExecUpdateSuccess;
        ERROR = 1, hipGraphExecUpdateError;
        TOPOLOGY_CHANGED = 2, hipGraphExecUpdateErrorTopologyChanged;
        NODE_TYPE_CHANGED = 3, hipGraphExecUpdateErrorNodeTypeChanged;
        PARAMETERS_CHANGED = 5, hipGraphExecUpdateErrorParametersChanged;
        UNSUPPORTED_FUNCTION_CHANGE = 7, hipGraphExecUpdateErrorUnsupportedFunctionChange;
    }

    /// `hipGraphInstantiateFlags`.
    mod instantiate_flags: u64 {
        AUTO_FREE_ON_LAUNCH = 1, hipGraphInstantiateFlagAutoFreeOnLaunch, HIP 6;
        UPLOAD = 2, hipGraphInstantiateFlagUpload, HIP 6;
        DEVICE_LAUNCH = 4, hipGraphInstantiateFlagDeviceLaunch, HIP 6;
        USE_NODE_PRIORITY = 8, hipGraphInstantiateFlagUseNodePriority, HIP 6;
    }

    /// `hipGraphInstantiateResult`.
    mod instantiate_result: i32 {
        SUCCESS = 0, hipGraphInstantiateSuccess, HIP 6;
        ERROR = 1, hipGraphInstantiateError, HIP 6;
    }

    /// `hipKernelNodeAttrID`.
    mod kernel_attribute: i32 {
        ACCESS_POLICY_WINDOW = 1, hipKernelNodeAttributeAccessPolicyWindow, HIP 6;
        COOPERATIVE = 2, hipKernelNodeAttributeCooperative, HIP 6;
        CLUSTER_DIMENSION = 4, hipLaunchAttributeClusterDimension, HIP LATER;
        PRIORITY = 8, hipKernelNodeAttributePriority, HIP 6;
    }

    /// `hipAccessProperty`.
    mod access_property: i32 {
        PERSISTING = 2, hipAccessPropertyPersisting, HIP 6;
    }

    /// `hipGraphMemAttributeType`.
    mod memory_attribute: i32 {
        USED = 0, hipGraphMemAttrUsedMemCurrent, HIP 6;
        PEAK_USED = 1, hipGraphMemAttrUsedMemHigh, HIP 6;
        RESERVED = 2, hipGraphMemAttrReservedMemCurrent, HIP 6;
        PEAK_RESERVED = 3, hipGraphMemAttrReservedMemHigh, HIP 6;
    }

    /// `hipUserObjectFlags` and `hipUserObjectRetainFlags`.
    mod user_object_flags: u32 {
        NO_DESTRUCTOR_SYNC = 1, hipUserObjectNoDestructorSync, HIP 6;
        MOVE = 1, hipGraphUserObjectMove, HIP 6;
    }
}

c_structs! {
    struct KernelNodeParameters = hipKernelNodeParams {
        block: Dim3 = blockDim,
        extra: *mut usize = extra,
        function: usize = func,
        grid: Dim3 = gridDim,
        arguments: *mut usize = kernelParams,
        dynamic_lds: u32 = sharedMemBytes,
    }

    struct HostNodeParameters = hipHostNodeParams {
        function: usize = fn,
        data: usize = userData,
    }

    struct DriverFillParameters = HIP_MEMSET_NODE_PARAMS, HIP [6] {
        target: usize = dst,
        pitch: usize = pitch,
        value: u32 = value,
        element_size: u32 = elementSize,
        width: usize = width,
        rows: usize = height,
    }

    struct AllocationNodeParameters = hipMemAllocNodeParams, HIP [6] {
        pool: PoolProperties = poolProps,
        access: *mut AccessDescription = accessDescs,
        access_count: usize = accessDescCount,
        size: usize = bytesize,
        address: u64 = dptr,
    }

    struct BatchNodeParameters = hipBatchMemOpNodeParams, HIP [7] {
        context: u64 = ctx,
        count: u32 = count,
        operations: *mut MemoryOperation = paramArray,
        flags: u32 = flags,
    }

    struct AccessPolicyWindow = hipAccessPolicyWindow, HIP [6] {
        start: usize = base_ptr,
        on_hit: i32 = hitProp,
        /// A float's bits.
        hit_ratio: u32 = hitRatio,
        on_miss: i32 = missProp,
        size: usize = num_bytes,
    }

    struct InstantiateParameters = hipGraphInstantiateParams, HIP [6] {
        error_node: u64 = errNode_out,
        flags: u64 = flags,
        result: i32 = result_out,
        upload_stream: u64 = uploadStream,
    }

    struct NodeParameters = hipGraphNodeParams, HIP [6] {
        kind: i32 = type,
        spare: [i32; 3] = reserved0,
        /// A union of each kind's parameters.
        words: [u64; 29] = reserved1,
        last_spare: u64 = reserved2,
    }
}

// HIP 5 has only the first eight types of node, and numbers each one higher.
facts! { [5] "hipGraphNodeTypeEventRecord" => node_type::EVENT_RECORD + node_type_hip5::KERNEL; }
