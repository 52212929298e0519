//! The numbers and layouts of launches, streams and events.

use super::Dim3;
use super::declare::{c_structs, constants, facts};

constants! {
    /// For the launches on several devices.
    mod multi_device_flags: u32 {
        NO_PRE_SYNC = 0x1, hipCooperativeLaunchMultiDeviceNoPreSync;
        NO_POST_SYNC = 0x2, hipCooperativeLaunchMultiDeviceNoPostSync;
    }

    /// For `hipStreamWaitValue32` and `hipStreamWaitValue64`.
    mod wait_value_flags: u32 {
        AT_LEAST = 0x0, hipStreamWaitValueGte;
        EQUAL = 0x1, hipStreamWaitValueEq;
        AND = 0x2, hipStreamWaitValueAnd;
        NOR = 0x3, hipStreamWaitValueNor;
    }

    /// For `hipStreamWriteValue32` and `hipStreamWriteValue64`.
    mod write_value_flags: u32 {
        DEFAULT = 0, hipStreamWriteValueDefault, HIP LATER;
        INCREMENT = 0x1000, hipExtStreamWriteValueIncrement, HIP LATER;
        DECREMENT = 0x1001, hipExtStreamWriteValueDecrement, HIP LATER;
    }

    /// For `hipEventRecordWithFlags` and `hipStreamWaitEvent`.
    mod event_use_flags: u32 {
        RECORD_EXTERNAL = 0x1, hipEventRecordExternal, HIP 7;
        WAIT_EXTERNAL = 0x1, hipEventWaitExternal, HIP 7;
    }

    /// `hipStreamBatchMemOpType`
    mod memory_operation: u32 {
        WAIT_32 = 0x1, hipStreamMemOpWaitValue32, HIP 7;
        WRITE_32 = 0x2, hipStreamMemOpWriteValue32, HIP 7;
        WAIT_64 = 0x4, hipStreamMemOpWaitValue64, HIP 7;
        WRITE_64 = 0x5, hipStreamMemOpWriteValue64, HIP 7;
    }

    /// `hipLaunchAttributeID`
    mod launch_attribute: i32 {
        ACCESS_POLICY_WINDOW = 1, hipLaunchAttributeAccessPolicyWindow, HIP 7;
        COOPERATIVE = 2, hipLaunchAttributeCooperative, HIP 7;
        SYNCHRONIZATION_POLICY = 3, hipLaunchAttributeSynchronizationPolicy, HIP 7;
        PRIORITY = 8, hipLaunchAttributePriority, HIP 7;
        SYNC_DOMAIN_MAP = 9, hipLaunchAttributeMemSyncDomainMap, HIP 7;
        SYNC_DOMAIN = 10, hipLaunchAttributeMemSyncDomain, HIP 7;
        IGNORE = 0, hipLaunchAttributeIgnore, HIP LATER;
        CLUSTER_DIMENSION = 4, hipLaunchAttributeClusterDimension, HIP LATER;
        CLUSTER_SCHEDULING_POLICY = 5, hipLaunchAttributeClusterSchedulingPolicyPreference, HIP LATER;
        PREFETCH = 1024, hipLaunchAttributeExtDynDataPrefetch, HIP LATER;
    }

    /// `hipSynchronizationPolicy`
    mod sync_policy: i32 {
        AUTO = 1, hipSyncPolicyAuto, HIP 7;
        SPIN = 2, hipSyncPolicySpin, HIP 7;
        YIELD = 3, hipSyncPolicyYield, HIP 7;
        BLOCKING_SYNC = 4, hipSyncPolicyBlockingSync, HIP 7;
    }
}

c_structs! {
    struct KernelLaunch = hipLaunchParams {
        host_stub: usize = func,
        grid: Dim3 = gridDim,
        block: Dim3 = blockDim,
        arguments: usize = args,
        dynamic_lds: usize = sharedMem,
        stream: usize = stream,
    }

    struct FunctionLaunch = hipFunctionLaunchParams, HIP [6, 7] {
        function: usize = function,
        grid_x: u32 = gridDimX,
        grid_y: u32 = gridDimY,
        grid_z: u32 = gridDimZ,
        block_x: u32 = blockDimX,
        block_y: u32 = blockDimY,
        block_z: u32 = blockDimZ,
        dynamic_lds: u32 = sharedMemBytes,
        stream: usize = hStream,
        arguments: usize = kernelParams,
    }

    struct LaunchAttribute = hipLaunchAttribute, HIP [7] {
        id: i32 = id,
        value: [usize; 8] = val,
    }

    struct KernelConfig = hipLaunchConfig_t, HIP [7] {
        grid: Dim3 = gridDim,
        block: Dim3 = blockDim,
        dynamic_lds: usize = dynamicSmemBytes,
        stream: usize = stream,
        attributes: usize = attrs,
        attribute_count: u32 = numAttrs,
    }

    struct FunctionConfig = HIP_LAUNCH_CONFIG, HIP [7] {
        grid_x: u32 = gridDimX,
        grid_y: u32 = gridDimY,
        grid_z: u32 = gridDimZ,
        block_x: u32 = blockDimX,
        block_y: u32 = blockDimY,
        block_z: u32 = blockDimZ,
        dynamic_lds: u32 = sharedMemBytes,
        stream: usize = hStream,
        attributes: usize = attrs,
        attribute_count: u32 = numAttrs,
    }
}

/// `hipStreamBatchMemOpParams`: a union, whose waits and writes share this layout.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MemoryOperation {
    /// One of [`memory_operation`].
    pub operation: u32,
    /// The word's address.
    pub address: u64,
    /// The value, of which 32-bit operations set only the low half.
    pub value: [u32; 2],
    /// One of [`wait_value_flags`] or of [`write_value_flags`].
    pub flags: u32,
    _rest: [u64; 2],
}

impl MemoryOperation {
    /// One with these members.
    pub fn new(operation: u32, address: u64, value: u64, flags: u32) -> Self {
        let value = [value as u32, (value >> 32) as u32];
        Self {
            operation,
            address,
            value,
            flags,
            _rest: [0; 2],
        }
    }
}

// What `c_structs!` cannot say, since it lies inside a union.
facts! { [7]
    "sizeof(hipStreamBatchMemOpParams)" => size_of::<MemoryOperation>();
    "offsetof(hipStreamBatchMemOpParams, waitValue.address)" => std::mem::offset_of!(MemoryOperation, address);
    "offsetof(hipStreamBatchMemOpParams, writeValue.value)" => std::mem::offset_of!(MemoryOperation, value);
    "offsetof(hipStreamBatchMemOpParams, waitValue.flags)" => std::mem::offset_of!(MemoryOperation, flags);
}
