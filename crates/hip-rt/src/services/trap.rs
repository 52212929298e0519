//! Gives each GPU the trap handler of its generation.
//!
//! It runs behind the driver's own handler, which needs `amdgpu.cwsr_enable=1`, the default. It steps over
//! `__builtin_debugtrap`, and does not support a debugger.

use amdgpu_loader::{CodeObject, HostAllocator};
use kfd_ioctl::Generation;

use super::Services;
use crate::base::{Result, error};

fn image(generation: Generation) -> &'static [u8] {
    match generation {
        Generation::Gfx9 => include_bytes!("../../kernels/trap_handler.gfx9.co"),
        Generation::Gfx9_4 => include_bytes!("../../kernels/trap_handler.gfx9_4.co"),
        Generation::Gfx10_1 => include_bytes!("../../kernels/trap_handler.gfx10_1.co"),
        Generation::Gfx10_3 => include_bytes!("../../kernels/trap_handler.gfx10_3.co"),
        Generation::Gfx11 => include_bytes!("../../kernels/trap_handler.gfx11.co"),
        Generation::Gfx12 => include_bytes!("../../kernels/trap_handler.gfx12.co"),
    }
}

impl Services {
    /// Installs the trap handler, unless that is done.
    pub(crate) fn install_trap_handler(&self) -> Result<()> {
        // A forked child may have inherited the lock from a thread that it does not have.
        self.agent.check()?;
        let mut installed = self.has_trap_handler.lock();
        if *installed {
            return Ok(());
        }
        let object = CodeObject::parse(image(self.agent.gpu.chip().family.generation))?;
        let loaded = object.load(&mut HostAllocator, |_| None)?;
        let handler = (loaded.variable("trap_handler"))
            .ok_or_else(|| error!(NotFound, "this build lacks its own trap handler"))?;
        let start = (handler.address - loaded.address()) as usize;
        let code = &loaded.segment().bytes()[start..][..handler.size as usize];
        // SAFETY: the handler is written for this generation, and for aql-queue's report.
        unsafe { self.agent.health.set_trap_handler(code) }?;
        *installed = true;
        Ok(())
    }
}
