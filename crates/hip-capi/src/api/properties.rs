//! A device's properties in HIP's three forms. What the library does not offer reads as zero.
//!
//! The oracle compares them with ROCm's, field by field. These differ, since they state what holds here:
//!
//! | Property | Here | In ROCm, on the same driver |
//! |---|---|---|
//! | `name` | The product line | libdrm's name for the board |
//! | `sharedMemPerMultiprocessor` | One unit's LDS | The whole GPU's, before HIP 7 |
//! | `maxBlocksPerMultiProcessor` | Of the smallest blocks | Of the largest, before HIP 7 |
//! | `ECCEnabled` | What the driver says | 0 |
//! | `managedMemory`, `concurrentManagedAccess` | 1 | 0 without shared virtual memory |
//! | `unifiedAddressing`, `canUseHostPointerForRegisteredMem` | 1 | 0 on a card that PCIe joins to the host |
//! | `hdpMemFlushCntl`, `hdpRegFlushCntl` | Null | The registers |

use std::sync::OnceLock;

use hip_rt::raw::prelude::*;
use hip_rt::{ArrayShape, Device, TEXTURE_ALIGNMENT};

use crate::abi::{
    DevicePropertiesR0000, DevicePropertiesR0600, Uuid, device_arch, device_attribute,
};
use crate::failure::{Result, invalid_value};
use crate::foreign::int;
use crate::state::release::release;

/// The limits that ROCm reports. A launch is only limited by the packet's 32-bit count of work-items.
const MAX_GRID: [i32; 3] = [i32::MAX, 65_536, 65_536];
/// ROCm states this rate for `clock()` on every GPU, in kHz.
const CLOCK_INSTRUCTION_KHZ: i32 = 1_000_000;

/// Before HIP 7, ROCm counts 256 registers for each lane on every GPU, and programs allow for that.
const REGISTERS_BEFORE_HIP_7: i32 = 65_536;
/// In bytes.
const LARGEST_TEXEL: i32 = 16;
/// ROCm states this on every GPU. Programs ask only whether copies overlap with kernels.
const ASYNC_ENGINES: i32 = 8;

fn text<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0))
}

/// The serial number in hexadecimal, as ROCm gives it.
pub(super) fn uuid(device: &Device) -> Uuid {
    let bytes = text(&format!("{:016x}", device.properties().unique_id));
    Uuid { bytes }
}

struct Cached(DevicePropertiesR0600);
// SAFETY: its pointers are null.
unsafe impl Send for Cached {}
// SAFETY: its pointers are null, and it is never changed.
unsafe impl Sync for Cached {}

/// Libraries ask before every launch, so the answer is worked out once.
fn cached(device: &Device) -> &'static DevicePropertiesR0600 {
    static ALL: OnceLock<Box<[OnceLock<Cached>]>> = OnceLock::new();
    let devices = device.runtime().devices();
    let all = ALL.get_or_init(|| devices.map(|_| OnceLock::new()).collect());
    &all[device.ordinal()]
        .get_or_init(|| Cached(describe(device)))
        .0
}

pub(super) fn new_layout(device: &Device) -> DevicePropertiesR0600 {
    *cached(device)
}

fn describe(device: &Device) -> DevicePropertiesR0600 {
    let gpu = device.properties();
    let (lds, block) = (gpu.lds_size as usize, int(gpu.max_block_size));
    let threads = gpu.max_threads_per_unit * gpu.units_per_processor;
    let [width, height, depth] =
        ArrayShape::LIMITS.map(|side| if gpu.has_images { int(side) } else { 0 });
    let linear_bytes = if gpu.has_images { i32::MAX } else { 0 };
    let (registers, pitched) = match release().reports_true_limits {
        true => (
            int(gpu.registers_per_unit * gpu.units_per_processor),
            [width, height, width * LARGEST_TEXEL],
        ),
        false => (REGISTERS_BEFORE_HIP_7, [0; 3]),
    };
    let caches = if release().sums_l2_caches {
        gpu.xccs
    } else {
        1
    };
    let l2 = int(device.l2_cache_size() * u64::from(caches));
    let cooperates = device.supports_cooperative_launch().into();
    DevicePropertiesR0600 {
        name: text(gpu.name),
        gcn_arch_name: text(&gpu.target),
        uuid: uuid(device),
        major: int(gpu.version[0]),
        minor: int(gpu.version[1]),
        asic_revision: int(gpu.revision),
        arch: device_arch::FEATURES,
        pci_domain_id: int(gpu.pci_address[0]),
        pci_bus_id: int(gpu.pci_address[1]),
        pci_device_id: int(gpu.pci_address[2]),
        multi_gpu_board_group_id: int(gpu.pci_address[2]),

        multiprocessor_count: int(gpu.compute_units / gpu.units_per_processor),
        warp_size: int(gpu.wave_size),
        max_threads_per_block: block,
        max_threads_dim: [block; 3],
        max_grid_size: MAX_GRID,
        max_threads_per_multiprocessor: int(threads),
        max_blocks_per_multiprocessor: int(threads / gpu.wave_size),
        regs_per_block: registers,
        regs_per_multiprocessor: registers,
        clock_rate: int(u64::from(gpu.clock_mhz) * 1000),
        clock_instruction_rate: CLOCK_INSTRUCTION_KHZ,
        concurrent_kernels: 1,
        device_overlap: 1,
        async_engine_count: ASYNC_ENGINES,
        stream_priorities_supported: 1,
        cooperative_launch: cooperates,
        cooperative_multi_device_launch: cooperates,
        cooperative_multi_device_unmatched_func: cooperates,
        cooperative_multi_device_unmatched_grid_dim: cooperates,
        cooperative_multi_device_unmatched_block_dim: cooperates,
        cooperative_multi_device_unmatched_shared_mem: cooperates,

        max_texture_1d: width,
        max_texture_1d_linear: linear_bytes,
        max_texture_1d_mipmap: linear_bytes,
        max_texture_2d: [width, height],
        max_texture_2d_linear: pitched,
        max_texture_3d: [width, height, depth],
        max_texture_1d_layered: [width, depth],
        max_texture_2d_layered: [width, height, depth],
        max_surface_1d: width,
        max_surface_2d: [width, height],
        max_surface_3d: [width, height, depth],
        max_surface_1d_layered: [width, depth],
        max_surface_2d_layered: [width, height, depth],

        total_global_mem: gpu.total_memory as usize,
        total_const_mem: i32::MAX as usize,
        mem_pitch: i32::MAX as usize,
        texture_alignment: TEXTURE_ALIGNMENT,
        texture_pitch_alignment: TEXTURE_ALIGNMENT,
        surface_alignment: TEXTURE_ALIGNMENT,
        shared_mem_per_block: lds,
        shared_mem_per_block_optin: lds,
        shared_mem_per_multiprocessor: lds,
        max_shared_memory_per_multiprocessor: lds,
        memory_clock_rate: int(u64::from(gpu.memory_clock_mhz) * 1000),
        memory_bus_width: int(gpu.memory_bus_width),
        l2_cache_size: l2,
        persisting_l2_cache_max_size: l2,
        global_l1_cache_supported: 1,
        local_l1_cache_supported: 1,
        ecc_enabled: gpu.ecc.into(),
        is_large_bar: gpu.large_bar.into(),
        can_map_host_memory: 1,
        host_register_supported: 1,
        host_native_atomic_supported: device.has_host_atomics().into(),
        integrated: gpu.is_integrated.into(),
        can_use_host_pointer_for_registered_mem: 1,
        memory_pools_supported: 1,
        // The one type is a file descriptor, which is bit 0.
        memory_pool_supported_handle_types: device.supports_sharing().into(),
        ipc_event_supported: 1,
        managed_memory: 1,
        concurrent_managed_access: 1,
        direct_managed_mem_access_from_host: gpu.host_reaches_managed_memory.into(),
        pageable_memory_access: gpu.reaches_pageable_memory.into(),
        unified_addressing: 1,
        ..DevicePropertiesR0600::default()
    }
}

pub(super) fn old_layout(device: &Device) -> DevicePropertiesR0000 {
    let (new, [major, minor, stepping]) = (new_layout(device), device.properties().version);
    macro_rules! same_fields {
        ($($field:ident)*) => {
            DevicePropertiesR0000 {
                $($field: new.$field,)*
                gcn_arch: int(major * 100 + minor * 10 + stepping),
            }
        };
    }
    same_fields!(
        name total_global_mem shared_mem_per_block regs_per_block warp_size max_threads_per_block
        max_threads_dim max_grid_size clock_rate memory_clock_rate memory_bus_width total_const_mem
        major minor multiprocessor_count l2_cache_size max_threads_per_multiprocessor compute_mode
        clock_instruction_rate arch concurrent_kernels pci_domain_id pci_bus_id pci_device_id
        max_shared_memory_per_multiprocessor is_multi_gpu_board can_map_host_memory gcn_arch_name
        integrated cooperative_launch cooperative_multi_device_launch max_texture_1d_linear
        max_texture_1d max_texture_2d max_texture_3d hdp_mem_flush_cntl hdp_reg_flush_cntl
        mem_pitch texture_alignment texture_pitch_alignment kernel_exec_timeout_enabled ecc_enabled
        tcc_driver cooperative_multi_device_unmatched_func
        cooperative_multi_device_unmatched_grid_dim cooperative_multi_device_unmatched_block_dim
        cooperative_multi_device_unmatched_shared_mem is_large_bar asic_revision managed_memory
        direct_managed_mem_access_from_host concurrent_managed_access pageable_memory_access
        pageable_memory_access_uses_host_page_tables
    )
}

pub(super) fn attribute(device: &Device, which: i32) -> Result<i32> {
    use device_attribute::*;
    if let Some(field) = cached(device).attribute(which) {
        return Ok(int(field));
    }
    let gpu = device.properties();
    let has_later = release().has_later_attributes;
    Ok(match which {
        WALL_CLOCK_RATE => int(device.timestamp_khz()?),
        CAN_USE_STREAM_WAIT_VALUE => 1,
        FINE_GRAIN_SUPPORT => gpu.has_fine_grained_memory.into(),
        VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED => device.supports_sharing().into(),
        IMAGE_SUPPORT => gpu.has_images.into(),
        HOST_NUMA_ID if has_later => int(device.numa_node()),
        NUMBER_OF_XCCS if has_later => int(gpu.xccs),
        MAX_AVAILABLE_VGPRS_PER_THREAD if has_later => int(gpu.max_registers_per_thread),
        PCI_CHIP_ID if has_later => int(gpu.chip_id),
        DMA_BUF_SUPPORTED | RDMA_WITH_VIRTUAL_MEMORY if has_later => {
            device.supports_sharing().into()
        }
        EXPERT_SCHEDULING if has_later => device.has_expert_scheduling().into(),
        // Only gfx1250 has these.
        FABRIC_HANDLES_SUPPORTED | MAX_PREFETCH_REGIONS if has_later => 0,
        _ => {
            return invalid_value!("device attribute {which} is not known");
        }
    })
}
