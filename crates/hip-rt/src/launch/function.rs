use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Plan;
use crate::error::error;
use crate::{Device, Module, Result};

/// A kernel, ready to launch. It keeps its module loaded, and clones are cheap.
#[derive(Clone)]
pub struct Function {
    pub(super) plan: Arc<Plan>,
    module: Module,
}

/// What a kernel uses, and what a launch of it may ask for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionAttributes {
    /// The most work-items in a block.
    pub max_block_size: u32,
    /// Bytes of LDS that the kernel declares.
    pub static_lds: u32,
    /// The most bytes of LDS that a launch may add.
    pub max_dynamic_lds: u32,
    /// Bytes of scratch memory for each work-item, before any dynamic stack.
    pub private_size: u32,
    /// Vector registers for each work-item.
    pub registers: u32,
}

impl Function {
    pub(crate) fn new(plan: Arc<Plan>, module: Module) -> Self {
        Self { plan, module }
    }

    /// Its symbol's name.
    pub fn name(&self) -> &str {
        &self.plan.kernel.name
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        self.module.device()
    }

    /// What it uses, and what a launch may ask for.
    pub fn attributes(&self) -> FunctionAttributes {
        let kernel = &self.plan.kernel;
        FunctionAttributes {
            max_block_size: self.plan.max_block_size,
            static_lds: kernel.lds_size,
            max_dynamic_lds: self.plan.max_dynamic_lds(),
            private_size: kernel.private_size,
            registers: kernel.vgpr_count,
        }
    }

    /// Refuses later launches of this kernel that ask for more dynamic LDS than `bytes`. At first
    /// the limit is all that the kernel's own LDS leaves.
    pub fn set_max_dynamic_lds(&self, bytes: u32) -> Result<()> {
        let (total, declared) = (
            self.device().properties().lds_size,
            self.plan.kernel.lds_size,
        );
        if bytes > total - declared {
            return Err(error!(
                InvalidValue,
                "kernel {:?} cannot have {bytes} bytes of dynamic LDS: the device has {total}, \
                 of which the kernel declares {declared}",
                self.name()
            ));
        }
        // Relaxed: the value stands alone.
        self.plan.max_dynamic_lds.store(bytes, Ordering::Relaxed);
        Ok(())
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.plan, &other.plan)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.plan).hash(state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.name()).finish()
    }
}
