//! Agents and their caches.

use std::ffi::c_void;

use hip_rt::raw::hsa::{self, MachineGpu};
use hip_rt::raw::prelude::*;
use kfd_ioctl::topology::NodeDetails;

use super::isa;
use crate::abi::agent_info as info;
use crate::abi::{
    FBARRIER_MAX_SIZE, GRID_MAX_DIM, LARGE_MODEL, NO_EXTENSIONS, TIMESTAMP_FREQUENCY,
    WORKGROUP_MAX_SIZE, cache_info,
};
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{Out, Value, Visitor, unknown_attribute, visit};
use crate::state::Kind;
use crate::state::agent::Agent;
use crate::state::system::System;

/// The bytes of each name.
const NAME_SIZE: usize = 64;
/// `HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR`
const ROUNDS_TO_NEAREST: u32 = 2;

#[export]
fn hsa_iterate_agents(system: &'static System, visitor: Visitor, data: usize) -> Result {
    visit(system.agents().map(Agent::handle), visitor, data)
}

#[export]
fn hsa_agent_get_info(
    system: &'static System,
    agent: u64,
    attribute: u32,
    value: Out<c_void>,
) -> Result {
    let value = value.required()?;
    let agent = system.agent(agent)?;
    let (details, is_gpu) = (agent.details(), agent.gpu().is_some());
    match attribute {
        info::NAME => value.put_text(&agent.name(), NAME_SIZE),
        info::FEATURE | info::DEVICE => value.put(u32::from(is_gpu)),
        info::PROFILE => value.put(u32::from(!is_gpu)),
        info::FAST_F16_OPERATION => value.put(is_gpu),
        info::MACHINE_MODEL => value.put(LARGE_MODEL),
        info::ROUNDING_MODE | info::BASE_PROFILE_ROUNDING_MODES => value.put(ROUNDS_TO_NEAREST),
        info::NODE | info::DRIVER_NODE_ID => value.put(details.index),
        info::CACHE_SIZE => value.put(cache_sizes(system, agent)),
        info::EXTENSIONS => value.put(NO_EXTENSIONS),
        info::VERSION_MAJOR | info::VERSION_MINOR => value.put(1u16),
        info::MAX_ADDRESS_WATCH_POINTS => value.put(details.watch_points),
        info::NUM_SHADER_ARRAYS_PER_SE => value.put(details.arrays_per_engine),
        // ROCr keeps ten bits of each, and programs compare with what it gives.
        info::UCODE_VERSION => value.put(details.firmware & 0x3ff),
        info::SDMA_UCODE_VERSION => value.put(details.sdma_firmware & 0x3ff),
        info::NUM_SDMA_ENG => value.put(details.sdma_engines),

        // These describe what HSA's queues and images can do, and we have neither.
        info::QUEUES_MAX | info::QUEUE_MIN_SIZE | info::QUEUE_MAX_SIZE | info::QUEUE_TYPE => {
            value.put(0u32)
        }
        info::AQL_EXTENSIONS | info::SCRATCH_LIMIT_MAX | info::SCRATCH_LIMIT_CURRENT => {
            value.put(0u64)
        }
        info::HDP_FLUSH => value.put([0usize; 2]),
        info::IMAGE_1D_MAX_ELEMENTS..=info::IMAGE_1DB_MAX_ELEMENTS
        | info::IMAGE_ARRAY_MAX_LAYERS..=info::MAX_SAMPLER_HANDLERS => value.put(0u32),
        info::IMAGE_2D_MAX_ELEMENTS..=info::IMAGE_2DADEPTH_MAX_ELEMENTS => value.put([0u32; 2]),
        info::IMAGE_3D_MAX_ELEMENTS => value.put([0u32; 3]),

        // No driver that we support uses the IOMMU for addresses, or exports host memory for us.
        info::IOMMU_SUPPORT => value.put(0u32),
        info::HOST_ALLOC_DMABUF_SUPPORTED => value.put(false),
        _ => match agent {
            Agent::Cpu(cpu) => describe_cpu(cpu, attribute, &value),
            Agent::Gpu(gpu) => describe_gpu(system, gpu, attribute, &value),
        },
    }
}

/// Bytes at each level: of one instance at the first, and of all together beyond that on a GPU.
fn cache_sizes(system: &'static System, agent: Agent) -> [u32; 4] {
    [1, 2, 3, 4].map(|level| {
        let caches = system
            .caches_of(agent)
            .iter()
            .filter(|(it, _)| it.level == level);
        let count = if level > 1 && agent.gpu().is_some() {
            usize::MAX
        } else {
            1
        };
        (caches.take(count)).fold(0, |sum: u32, (it, _)| {
            sum.saturating_add(it.kib.saturating_mul(1024))
        })
    })
}

fn describe_cpu(cpu: &'static NodeDetails, attribute: u32, value: &Value) -> Result {
    match attribute {
        info::PRODUCT_NAME => value.put_text(&Agent::Cpu(cpu).name(), NAME_SIZE),
        info::VENDOR_NAME => value.put_text("CPU", NAME_SIZE),
        info::UUID => value.put(*b"CPU-XX\0"),
        info::CACHELINE_SIZE => value.put(64u32),
        info::COMPUTE_UNIT_COUNT => value.put(cpu.cpu_cores),
        info::MAX_CLOCK_FREQUENCY => value.put(cpu.cpu_clock_mhz),
        info::TIMESTAMP_FREQUENCY => value.put(TIMESTAMP_FREQUENCY),
        info::SVM_DIRECT_HOST_ACCESS => value.put(true),
        info::WORKGROUP_MAX_DIM => value.put([0u16; 3]),
        info::GRID_MAX_DIM => value.put([0u32; 3]),
        info::ISA | info::NEAREST_CPU | info::MEMORY_PROPERTIES => value.put(0u64),
        info::CLOCK_COUNTERS => value.put([0u64; 4]),
        info::WAVEFRONT_SIZE
        | info::WORKGROUP_MAX_SIZE
        | info::GRID_MAX_SIZE
        | info::FBARRIER_MAX_SIZE
        | info::CHIP_ID
        | info::BDFID
        | info::MAX_WAVES_PER_CU
        | info::NUM_SIMDS_PER_CU
        | info::NUM_SHADER_ENGINES
        | info::DOMAIN
        | info::ASIC_REVISION
        | info::ASIC_FAMILY_ID
        | info::NUM_SDMA_XGMI_ENG
        | info::NUM_XCC
        | info::DRIVER_UID => value.put(0u32),
        _ => unknown_attribute(attribute),
    }
}

fn describe_gpu(
    system: &'static System,
    gpu: &'static MachineGpu,
    attribute: u32,
    value: &Value,
) -> Result {
    let (agent, node) = (Agent::Gpu(gpu), &gpu.node);
    match attribute {
        info::PRODUCT_NAME => value.put_text(gpu.chip.product, NAME_SIZE),
        info::VENDOR_NAME => value.put_text("AMD", NAME_SIZE),
        info::UUID if node.unique_id == 0 => value.put(*b"GPU-XX\0"),
        info::UUID => value.put_text(&format!("GPU-{:016x}", node.unique_id), 21),
        info::ISA => value.put(isa::handle_of(gpu.target)),
        info::WAVEFRONT_SIZE => value.put(node.wave_size),
        info::WORKGROUP_MAX_DIM => value.put([WORKGROUP_MAX_SIZE as u16; 3]),
        info::WORKGROUP_MAX_SIZE => value.put(WORKGROUP_MAX_SIZE),
        info::GRID_MAX_DIM => value.put(GRID_MAX_DIM),
        info::GRID_MAX_SIZE => value.put(u32::MAX),
        info::FBARRIER_MAX_SIZE => value.put(FBARRIER_MAX_SIZE),
        info::CHIP_ID => value.put(node.device_id),
        info::CACHELINE_SIZE => {
            let mut stated = system.caches_of(agent).iter().map(|(cache, _)| cache);
            let second = stated.find(|cache| cache.level == 2 && cache.line_size != 0);
            value.put(second.map_or(64, |cache| cache.line_size))
        }
        info::COMPUTE_UNIT_COUNT | info::COOPERATIVE_COMPUTE_UNIT_COUNT => {
            value.put(node.compute_units)
        }
        info::MAX_CLOCK_FREQUENCY => value.put(node.engine_clock_mhz),
        info::BDFID => value.put(node.pci_location),
        info::DOMAIN => value.put(node.pci_domain),
        info::MEMORY_WIDTH => value.put(node.memory_bus_width),
        info::MEMORY_MAX_FREQUENCY => value.put(node.memory_clock_mhz),
        info::MAX_WAVES_PER_CU => value.put(node.simds_per_unit * node.waves_per_simd),
        info::NUM_SIMDS_PER_CU => value.put(node.simds_per_unit),
        info::NUM_SHADER_ENGINES => value.put(node.shader_engines),
        info::COOPERATIVE_QUEUES => value.put(node.gws_count > 0),
        info::ASIC_REVISION => value.put(node.asic_revision),
        info::SVM_DIRECT_HOST_ACCESS => value.put(node.is_coherent_with_host),
        info::NUM_SDMA_XGMI_ENG => value.put(node.xgmi_engines),
        info::NUM_XCC => value.put(node.xccs),
        info::DRIVER_UID => value.put(node.gpu_id),
        info::NEAREST_CPU => value.put(system.cpu_at(gpu.cpu_node).map_or(0, Agent::handle)),
        info::PM4_EMULATION => value.put(false),

        // Only the render node knows these, so they open the device.
        info::MEMORY_PROPERTIES => {
            let may_be_apu = gpu.chip.is_integrated || node.is_coherent_with_host;
            let is_apu = may_be_apu && agent.device()?.properties().is_integrated;
            // The flag's value, 1, is taken for the number of its bit.
            value.put(u64::from(is_apu) << 1)
        }
        info::MEMORY_AVAIL => value.put(agent.device()?.free_memory()?),
        info::TIMESTAMP_FREQUENCY => value.put(u64::from(agent.device()?.timestamp_khz()?) * 1000),
        info::ASIC_FAMILY_ID => value.put(hsa::gpu_of(&agent.device()?).read_family()?),
        info::CLOCK_COUNTERS => {
            let (on_gpu, on_system) = hsa::gpu_of(&agent.device()?).read_clocks()?;
            value.put([on_gpu, super::system::now(), on_system, TIMESTAMP_FREQUENCY])
        }
        _ => unknown_attribute(attribute),
    }
}

/// GPUs have no mode that raises exceptions.
pub(super) fn exception_policies(profile: u32, mask: Out<u16>) -> Result {
    match profile {
        0 | 1 => mask.set(0),
        _ => Err(failure!(INVALID_ARGUMENT, "{profile} is no profile")),
    }
}

#[export]
fn hsa_agent_get_exception_policies(
    system: &'static System,
    agent: u64,
    profile: u32,
    mask: Out<u16>,
) -> Result {
    exception_policies(profile, mask)?;
    system.agent(agent).map(drop)
}

#[export]
fn hsa_agent_iterate_caches(
    system: &'static System,
    agent: u64,
    visitor: Visitor,
    data: usize,
) -> Result {
    let agent = system.agent(agent)?;
    let numbers =
        (0..system.caches_of(agent).len() as u64).map(|it| u64::from(agent.node()) << 16 | it);
    visit(
        numbers.map(|number| Kind::Cache.handle(number)),
        visitor,
        data,
    )
}

#[export]
fn hsa_cache_get_info(
    system: &'static System,
    cache: u64,
    attribute: u32,
    value: Out<c_void>,
) -> Result {
    let find = |number: u64| {
        system
            .caches_of(system.agent_at(number >> 16)?)
            .get(usize::from(number as u16))
    };
    let found = Kind::Cache.number(cache).and_then(find);
    let (cache, name) = found.ok_or_else(|| failure!(INVALID_CACHE, "{cache:#x} is no cache"))?;
    let value = value.required()?;
    // ROCr gives a pointer to the name and a size in KiB, though the headers say otherwise.
    match attribute {
        cache_info::NAME_LENGTH => value.put(name.len() as u32 - 1),
        cache_info::NAME => value.put(name.as_ptr()),
        cache_info::LEVEL => value.put(cache.level as u8),
        cache_info::SIZE => value.put(cache.kib),
        _ => unknown_attribute(attribute),
    }
}
