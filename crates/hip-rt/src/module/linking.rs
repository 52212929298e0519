//! Loading a module that refers to memory outside it, or has kernels of its own to run.

use std::ops::Range;
use std::sync::atomic::Ordering;

use amdgpu_loader::KernelKind;
use easy_ext::ext;

use super::{GlobalExt, Module, ModuleState, copy_now};
use crate::base::{Result, error};
use crate::device::Runtime;
use crate::kernel::LaunchConfig;
use crate::launch;
use crate::memory::Placement;
use crate::transfer::{Direction, Memcpy};

/// The compiler turns `__managed__ T x` into a pointer `x`, and an initial value with this suffix.
const MANAGED_SUFFIX: &str = ".managed";

/// Memory that a module needs, and that its loader may already have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Import<'a> {
    /// A symbol that it uses and does not define. Unless that is weak, it must be found.
    Undefined(&'a str),
    /// A `__managed__` variable. If it is not found, the module allocates and initialises it.
    Managed(&'a str),
}

/// Where a managed variable lies.
pub(super) struct Managed {
    pub(super) address: u64,
    pub(super) size: u64,
    _storage: Option<ManagedStorage>,
}

/// The address of managed memory that ends with its module.
struct ManagedStorage(u64, Runtime);

impl Drop for ManagedStorage {
    fn drop(&mut self) {
        self.1.0.allocator.release(self.0);
    }
}

impl Module {
    /// Gives each managed variable its memory.
    pub(super) fn place_managed(&self, mut find: impl FnMut(&str) -> Option<u64>) -> Result<()> {
        let variables = self.0.code.variables();
        for name in variables.filter_map(|variable| variable.name.strip_suffix(MANAGED_SUFFIX)) {
            match find(name) {
                Some(address) => self.point_at(name, address, None)?,
                None => self.allocate_managed(name)?,
            }
        }
        Ok(())
    }

    fn allocate_managed(&self, name: &str) -> Result<()> {
        let initial = self.variable(&format!("{name}{MANAGED_SUFFIX}"))?;
        let device = self.device();
        let address = device
            .memory()
            .allocate(Placement::Managed, initial.size.max(1), 0)?;
        let storage = ManagedStorage(address, device.runtime.clone());
        // From the device, where any addresses in it have been relocated.
        let copy = Memcpy::linear(address, initial.address, initial.size);
        // SAFETY: the target lies in `storage`, which nothing else knows yet.
        unsafe { copy_now(device, &copy.going(Direction::DeviceToHost)) }?;
        self.point_at(name, address, Some(storage))
    }

    fn point_at(&self, name: &str, address: u64, storage: Option<ManagedStorage>) -> Result<()> {
        let size = self.variable(&format!("{name}{MANAGED_SUFFIX}"))?.size as u64;
        let pointer = self.variable(name)?;
        if pointer.size != size_of_val(&address) {
            return Err(error!(
                InvalidImage,
                "the managed variable {name:?} has no pointer"
            ));
        }
        pointer.initialise(&[address])?;
        let managed = Managed {
            address,
            size,
            _storage: storage,
        };
        self.0.managed.lock().insert(name.to_owned(), managed);
        Ok(())
    }
}

/// A module's managed variables, destructors and parameters.
#[ext(ModuleExt)]
impl Module {
    /// Makes kernels use the memory at `address` for the managed variable `name`.
    ///
    /// # Safety
    ///
    /// That memory is valid for the variable, and no kernel of the module has been launched.
    pub unsafe fn move_managed_raw(&self, name: &str, address: u64) -> Result<()> {
        self.point_at(name, address, None)
    }

    /// Whether the variable of this name is `__managed__`, and so within the host's reach.
    pub fn is_managed(&self, name: &str) -> bool {
        self.0.managed.lock().contains_key(name)
    }

    /// Runs its constructors. From then on, unloading it runs its destructors.
    ///
    /// # Safety
    ///
    /// They have not run yet, and no other thread has the module.
    pub unsafe fn run_constructors_raw(&self) -> Result<()> {
        self.0.run_all(KernelKind::Init)?;
        // Relaxed: no other thread has the module yet.
        self.0.is_constructed.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Whether destructors will run when it is unloaded.
    pub fn has_destructors(&self) -> bool {
        self.0.code.kernels_of(KernelKind::Fini).next().is_some()
    }

    /// Waits for the work that can reach the module, and runs its destructors now, and not when it is unloaded.
    ///
    /// # Safety
    ///
    /// Its kernels can bear that, or are not launched again.
    pub unsafe fn run_destructors_raw(&self) -> Result<()> {
        self.0.run_destructors()
    }

    /// The bytes that each parameter of this kernel takes among its packed arguments.
    pub fn parameters(&self, kernel: &str) -> Result<Vec<Range<usize>>> {
        let arguments = self.kernel(kernel)?.kernel.explicit_arguments();
        Ok(Vec::from_iter(arguments.map(|argument| {
            argument.offset as usize..(argument.offset + argument.size) as usize
        })))
    }
}

impl ModuleState {
    pub(super) fn run_destructors(&self) -> Result<()> {
        // Relaxed: the flag only picks the one thread that runs them.
        match self.is_constructed.swap(false, Ordering::Relaxed) {
            true => self.run_all(KernelKind::Fini),
            false => Ok(()),
        }
    }

    /// Runs the constructors or the destructors of the module's variables.
    fn run_all(&self, kind: KernelKind) -> Result<()> {
        for kernel in self.code.kernels_of(kind) {
            if kind == KernelKind::Fini {
                let allocator = self.device.allocator();
                let image = allocator.find(kernel.descriptor_address);
                image.map_or(Ok(()), |image| allocator.users_of(&image).wait())?;
            }
            let (plan, stream) = (self.plan(kernel)?, self.device.private_stream());
            // SAFETY: only `place_module_raw` lets such a kernel in, and it requires the kernel to be
            // safe to run.
            let run = || unsafe {
                launch::dispatch(&stream, &plan, &LaunchConfig::new(1, 1), |_| {
                    plan.check_packed_size(0)
                })
            };
            match plan.has_printf_buffer() {
                true => launch::launch_and_print(&stream, run)?,
                false => run().and_then(|()| stream.synchronize())?,
            }
        }
        Ok(())
    }
}
