//! The numbers and layouts of execution contexts.

#[cfg(test)]
use super::declare::LATER;
use super::declare::{c_structs, constants};

constants! {
    /// `hipDevResourceType`.
    mod resource_type: i32 {
        UNITS = 1, hipDevResourceTypeSm, HIP LATER;
    }

    /// The flags of splits, and of their groups.
    mod split_flags: u32 {
        IGNORE_COSCHEDULING = 1, hipDevSmResourceSplitIgnoreSmCoscheduling, HIP LATER;
        LARGEST_CLUSTERS = 2, hipDevSmResourceSplitMaxPotentialClusterSize, HIP LATER;
        BACKFILL = 1, hipDevSmResourceGroupBackfill, HIP LATER;
    }
}

c_structs! {
    struct UnitsResource = hipDevSmResource, HIP [LATER] {
        count: u32 = smCount,
        least: u32 = minSmPartitionSize,
        alignment: u32 = smCoscheduledAlignment,
        flags: u32 = flags,
    }

    struct GroupParameters = hipDevSmResourceGroupParams, HIP [LATER] {
        count: u32 = smCount,
        alignment: u32 = coscheduledSmCount,
        preferred_alignment: u32 = preferredCoscheduledSmCount,
        flags: u32 = flags,
        reserved: [u32; 12] = reserved,
    }
}

/// `hipDevResource`. The three fields after its type fill the 92 bytes that HIP leaves to the runtime.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct DeviceResource {
    /// One of [`resource_type`], or 0 for none.
    pub kind: i32,
    /// One more than the device's number, so that a struct of zeros has no device.
    pub device: i32,
    /// The number of the split that made it, or 0.
    pub split: u32,
    /// Its compute units, as `hipExtStreamCreateWithCUMask` takes them.
    pub mask: [u32; 21],
    /// The start of the union.
    pub units: UnitsResource,
    /// The union's rest, and `nextResource`.
    pub rest: [usize; 4],
}

const _: () = assert!(
    size_of::<DeviceResource>() == 144 && std::mem::offset_of!(DeviceResource, units) == 96
);
