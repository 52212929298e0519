//! Agents, and the device behind each GPU's.

use hip_rt::raw::PhysicalMemory;
use hip_rt::raw::hsa::{self, MachineGpu};
use hip_rt::{Device, Runtime};
use kfd_ioctl::topology::{Cache, LinkDetails, NodeDetails};

use super::system::System;
use super::{Kind, host};
use crate::failure::{Result, failure};

/// A processor. Its handle has the number of its node.
#[derive(Clone, Copy)]
pub(crate) enum Agent {
    Cpu(&'static NodeDetails),
    Gpu(&'static MachineGpu),
}

impl Agent {
    pub(crate) fn details(self) -> &'static NodeDetails {
        match self {
            Self::Cpu(details) => details,
            Self::Gpu(gpu) => &gpu.details,
        }
    }

    pub(crate) fn node(self) -> u32 {
        self.details().index
    }

    pub(crate) fn handle(self) -> u64 {
        Kind::Agent.handle(self.node().into())
    }

    pub(crate) fn gpu(self) -> Option<&'static MachineGpu> {
        match self {
            Self::Cpu(_) => None,
            Self::Gpu(gpu) => Some(gpu),
        }
    }

    pub(crate) fn name(self) -> String {
        (self.gpu()).map_or_else(host::cpu_name, |gpu| gpu.chip.name.into())
    }

    pub(crate) fn link_to(self, other: Self) -> Option<&'static LinkDetails> {
        (self.details().links.iter()).find(|link| link.to == other.node())
    }

    /// A GPU's device, or for a CPU the device through which its memory is allocated. It may open the runtime.
    pub(crate) fn device(self) -> Result<Device> {
        let first = any_runtime()?;
        let Self::Gpu(gpu) = self else {
            let is_near = |device: &Device| hsa::gpu_of(device).numa_node() == self.node();
            return Ok(first
                .devices()
                .find(is_near)
                .map_or_else(|| first.device(0), Ok)?);
        };
        if let Some(device) = device_in(first, gpu) {
            return Ok(device);
        }
        let hidden = hsa::open_hidden()?;
        device_in(&hidden, gpu).ok_or_else(|| {
            let why = hidden.left_out().join("; ");
            failure!(
                OUT_OF_RESOURCES,
                "the GPU of node {} cannot be used: {why}",
                self.node()
            )
        })
    }

    /// The device on which the program's kernels can run, if HIP has this GPU.
    pub(crate) fn device_of_hip(self) -> Option<Device> {
        device_in(hsa::open_runtimes().next()?, self.gpu()?)
    }
}

pub(crate) fn device_in(runtime: &Runtime, gpu: &MachineGpu) -> Option<Device> {
    (runtime.devices()).find(|device| device.properties().node == gpu.node.index)
}

/// HIP's runtime, which holds host memory and all else that is no one GPU's. If HIP's variables hide every
/// GPU, the other one does.
pub(crate) fn any_runtime() -> Result<&'static Runtime> {
    if hsa::open_runtimes().next().is_none() && Runtime::open().is_err() {
        hsa::open_hidden()?;
    }
    Ok(hsa::open_runtimes().next().expect("one was just opened"))
}

impl System {
    /// The CPUs, and then the GPUs.
    pub(crate) fn agents(&'static self) -> impl Iterator<Item = Agent> {
        (self.machine.cpus.iter().map(Agent::Cpu)).chain(self.machine.gpus.iter().map(Agent::Gpu))
    }

    pub(crate) fn agent_at(&'static self, node: u64) -> Option<Agent> {
        self.agents().find(|agent| u64::from(agent.node()) == node)
    }

    pub(crate) fn agent(&'static self, handle: u64) -> Result<Agent> {
        (Kind::Agent
            .number(handle)
            .and_then(|node| self.agent_at(node)))
        .ok_or_else(|| failure!(INVALID_AGENT, "{handle:#x} is no agent"))
    }

    pub(crate) fn agents_in(&'static self, handles: &[u64]) -> Result<Vec<Agent>> {
        handles.iter().map(|&handle| self.agent(handle)).collect()
    }

    pub(crate) fn agent_of(&'static self, device: &Device) -> Option<Agent> {
        self.agent_at(device.properties().node.into())
    }

    pub(crate) fn owner_of(&'static self, memory: &PhysicalMemory) -> Option<Agent> {
        match memory.is_on_host() {
            true => self.cpu_at(hsa::gpu_of(memory.device()).numa_node()),
            false => self.agent_of(memory.device()),
        }
    }

    /// The CPU of a NUMA node, or the first if that node has no processors.
    pub(crate) fn cpu_at(&'static self, node: u32) -> Option<Agent> {
        let first = self.machine.cpus.first().map(Agent::Cpu);
        self.agent_at(node.into())
            .filter(|it| it.gpu().is_none())
            .or(first)
    }

    /// An agent's caches, each with its name and a zero after that.
    pub(crate) fn caches_of(&'static self, agent: Agent) -> &'static [(Cache, String)] {
        let place = self.agents().position(|it| it.node() == agent.node());
        self.caches[place.expect("the agent is the system's")].get_or_init(|| {
            let caches = match agent {
                Agent::Cpu(cpu) => host::cpu_caches(cpu.index),
                Agent::Gpu(gpu) => gpu.details.read_caches(self.machine.kfd.driver()),
            };
            let name = agent.name();
            Vec::from_iter(
                caches
                    .into_iter()
                    .map(|it| (it, format!("{name} L{}\0", it.level))),
            )
        })
    }
}
