//! The machine as HSA sees it: its CPUs too, and the GPUs that only HIP's variables hide.

use std::sync::Arc;

use amdgpu_loader::Target;
use kfd_ioctl::topology::{self, GpuNode, NodeDetails};
use kfd_ioctl::{Chip, Kfd};

use super::opening::{with_opening, without_hips_lists};
use crate::base::{self, Result, Settings, from_environment};

/// The machine's processors. Reading it acquires no GPU, so a program may still set
/// `HIP_VISIBLE_DEVICES` afterwards, as many do once MPI has told them their rank.
#[derive(Debug)]
#[non_exhaustive]
pub struct Machine {
    /// The driver.
    pub kfd: Arc<Kfd>,
    /// The host's NUMA nodes.
    pub cpus: Vec<NodeDetails>,
    /// The GPUs that `ROCR_VISIBLE_DEVICES` leaves, and that can be used.
    pub gpus: Vec<MachineGpu>,
    /// Whether GPUs retry their page faults.
    pub xnack: bool,
    /// Whether the driver's shared virtual memory is in use.
    pub has_svm: bool,
}

/// A GPU, which may be in no runtime yet.
#[derive(Debug)]
#[non_exhaustive]
pub struct MachineGpu {
    /// What the topology says of it.
    pub node: GpuNode,
    /// The rest of that.
    pub details: NodeDetails,
    /// The chip that it reports itself as.
    pub chip: &'static Chip,
    /// What code must be compiled for.
    pub target: Target,
    /// The node of the CPU that it is attached to.
    pub cpu_node: u32,
}

impl Machine {
    /// Reads the real machine.
    pub fn read() -> Result<Self> {
        let settings = Settings::read(&from_environment)?;
        let (kfd, xnack) = with_opening(|opening| {
            let kfd = opening.kfd()?;
            let xnack = opening.xnack(&kfd, &settings)?;
            Ok((kfd, xnack))
        })?;
        let (driver, variables) = (kfd.driver(), without_hips_lists(&from_environment));
        let (nodes, _) = base::visible_gpus(topology::gpus(driver)?, driver, &variables);
        let mut gpus = Vec::new();
        for mut node in nodes.into_iter().filter(|node| node.can_open(driver)) {
            let stated = base::apply_gfx_override(&mut node, &variables);
            let (Ok(stated), Ok(own)) = (stated, Chip::of(&node)) else {
                continue;
            };
            let chip = stated.unwrap_or(own);
            let target: Target = chip.name.parse()?;
            gpus.push(MachineGpu {
                details: NodeDetails::read(driver, node.index)?,
                chip,
                target: target.with_sramecc(node.sram_ecc).with_xnack(xnack),
                cpu_node: node.read_cpu_node(driver),
                node,
            });
        }
        Ok(Self {
            cpus: topology::cpus(driver)?,
            has_svm: settings.uses_svm && gpus.iter().all(|gpu| gpu.node.has_svm),
            gpus,
            xnack,
            kfd,
        })
    }
}
