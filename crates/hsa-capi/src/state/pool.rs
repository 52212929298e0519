//! Memory pools. A region is the same thing, under the standard's name and with the same handle.

use hip_rt::{Device, Placement};
use kfd_ioctl::{Generation, PAGE_SIZE};

use super::Kind;
use super::agent::Agent;
use super::system::System;
use crate::abi::{global_flags, pool_access, pool_flags};
use crate::failure::{Result, failure};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grain {
    Coarse,
    Fine,
    /// Fine, with writes ordered across all devices.
    Extended,
    /// Fine, and meant for kernel arguments.
    Kernarg,
    /// LDS, which cannot be allocated.
    Group,
}

#[derive(Clone, Copy)]
pub(crate) struct Pool {
    pub(crate) owner: Agent,
    pub(crate) grain: Grain,
}

impl Agent {
    /// Its pools, in ROCr's order.
    pub(crate) fn pools(self) -> impl Iterator<Item = Pool> {
        use Grain::*;
        let grains = match self {
            Self::Cpu(_) => [Fine, Extended, Kernarg, Coarse],
            Self::Gpu(_) => [Coarse, Extended, Fine, Group],
        };
        let is_offered = move |grain: &Grain| match (self, grain) {
            (Self::Gpu(gpu), Extended) => gpu.chip.family.generation != Generation::Gfx12,
            // Over PCIe, others' writes can wait in the GPU's host data path.
            (Self::Gpu(gpu), Fine) => gpu.node.is_in_hive,
            _ => true,
        };
        (grains.into_iter().filter(is_offered)).map(move |grain| Pool { owner: self, grain })
    }
}

impl Pool {
    fn handle_at(node: u32, grain: Grain) -> u64 {
        Kind::Pool.handle(u64::from(node) << 8 | grain as u64)
    }

    pub(crate) fn handle(self) -> u64 {
        Self::handle_at(self.owner.node(), self.grain)
    }

    /// The handle of the pool of a device's ordinary memory.
    pub(crate) fn handle_for(device: &Device) -> u64 {
        Self::handle_at(device.properties().node, Grain::Coarse)
    }

    pub(crate) fn is_on_host(self) -> bool {
        self.owner.gpu().is_none()
    }

    pub(crate) fn can_allocate(self) -> bool {
        self.grain != Grain::Group
    }

    pub(crate) fn global_flags(self) -> u32 {
        match self.grain {
            Grain::Coarse => global_flags::COARSE_GRAINED,
            Grain::Fine => global_flags::FINE_GRAINED,
            Grain::Extended => global_flags::EXTENDED_SCOPE_FINE_GRAINED,
            Grain::Kernarg => global_flags::FINE_GRAINED | global_flags::KERNARG,
            Grain::Group => 0,
        }
    }

    pub(crate) fn size(self) -> u64 {
        match (self.owner, self.grain) {
            (Agent::Cpu(cpu), _) => cpu.host_memory,
            (Agent::Gpu(gpu), Grain::Group) => gpu.node.lds_size.into(),
            (Agent::Gpu(gpu), _) => gpu.node.vram_size,
        }
    }

    /// The largest allocation. One in host memory may spill over to other nodes.
    pub(crate) fn limit(self, system: &System) -> u64 {
        let bytes = match self.owner {
            Agent::Cpu(_) => system.machine.cpus.iter().map(|cpu| cpu.host_memory).sum(),
            Agent::Gpu(_) => self.size() * u64::from(self.can_allocate()),
        };
        bytes - bytes % PAGE_SIZE as u64
    }

    /// Where an allocation with these `hsa_amd_memory_pool_flag_t` goes.
    pub(crate) fn placement(self, flags: u32) -> Result<Placement> {
        use pool_flags::*;
        // All our memory may hold code, and takes writes over PCIe in order.
        if flags & !(PCIE | CONTIGUOUS | EXECUTABLE | UNCACHED) != 0 {
            return Err(failure!(INVALID_ARGUMENT, "{flags:#x} has unknown flags"));
        }
        let is_uncached = self.grain == Grain::Extended || flags & UNCACHED != 0;
        Ok(match (self.is_on_host(), self.grain) {
            (_, Grain::Group) => {
                return Err(failure!(
                    INVALID_ALLOCATION,
                    "only a launch can allocate group memory"
                ));
            }
            (true, _) if is_uncached => Placement::PinnedUncached,
            (true, Grain::Coarse) => Placement::PinnedCached,
            (true, _) => Placement::Pinned,
            (false, _) if flags & CONTIGUOUS != 0 => Placement::Contiguous,
            (false, _) if is_uncached => Placement::Uncached,
            (false, Grain::Coarse) => Placement::Device,
            (false, _) => Placement::FineGrained,
        })
    }

    /// The `hsa_amd_memory_pool_access_t` of `user`.
    pub(crate) fn access_of(self, user: Agent) -> u32 {
        let is_linked = user.link_to(self.owner).is_some();
        let shares_hive = user.details().hive_id == self.owner.details().hive_id;
        match (user, self.grain) {
            _ if user.node() == self.owner.node() => pool_access::ALLOWED_BY_DEFAULT,
            (Agent::Cpu(_), _) if self.is_on_host() => pool_access::ALLOWED_BY_DEFAULT,
            _ if self.is_on_host() => pool_access::DISALLOWED_BY_DEFAULT,
            (_, Grain::Coarse | Grain::Extended) if is_linked => pool_access::DISALLOWED_BY_DEFAULT,
            (_, Grain::Fine) if is_linked && shares_hive => pool_access::DISALLOWED_BY_DEFAULT,
            _ => pool_access::NEVER_ALLOWED,
        }
    }
}

impl System {
    pub(crate) fn pool(&'static self, handle: u64) -> Result<Pool> {
        let owner = (Kind::Pool.number(handle)).and_then(|number| self.agent_at(number >> 8));
        (owner.and_then(|owner| owner.pools().find(|pool| pool.handle() == handle)))
            .ok_or_else(|| failure!(INVALID_MEMORY_POOL, "{handle:#x} is no pool or region"))
    }
}
