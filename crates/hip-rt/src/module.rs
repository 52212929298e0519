//! Loaded code objects.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;

use amdgpu_loader::{KernelKind, LoadedKernel, LoadedVariable};
use parking_lot::Mutex;

use crate::error::error;
use crate::launch::Plan;
use crate::memory::{Backing, MemoryKind};
use crate::segment::Code;
use crate::{Device, Error, Function, LaunchConfig, Pod, Result};

pub(crate) mod raw {
    pub use super::{image_at, read_image};
}

/// Kernels and variables, loaded on one device. Clones are cheap.
///
/// It is unloaded when its last clone and [`Function`] are dropped, and its memory is kept until
/// the kernels that are then in flight have finished.
#[derive(Clone)]
pub struct Module(Arc<ModuleState>);

struct ModuleState {
    plans: Mutex<HashMap<String, Arc<Plan>>>,
    code: Code,
    device: Device,
}

/// A `__device__` or `__constant__` variable. It keeps its module loaded.
#[derive(Debug, Clone)]
pub struct Global {
    address: u64,
    size: usize,
    pub(crate) module: Module,
}

impl Global {
    /// Its address on the device.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Copies `values`, which have the same size, over it at once: no stream's work comes first.
    pub fn initialise<T: Pod>(&self, values: &[T]) -> Result<()> {
        self.module
            .device()
            .private_stream()
            .write_global(self, values)
    }
}

/// Applies `$body` to whichever kind of loaded image `$code` holds.
macro_rules! with_loaded {
    ($code:expr, |$loaded:ident| $body:expr) => {
        match $code {
            Code::Direct($loaded) => $body,
            Code::Staged($loaded) => $body,
        }
    };
}

/// The code object or bundle that starts at `start`, measured from its own headers.
///
/// # Safety
///
/// The memory is readable for as far as those headers say, and unchanged during `'a`.
pub unsafe fn image_at<'a>(start: NonNull<u8>) -> Result<&'a [u8]> {
    let read = |offset: u64, length| {
        // SAFETY: the loader asks only for what the bytes before have promised.
        unsafe { std::slice::from_raw_parts(start.as_ptr().wrapping_add(offset as usize), length) }
    };
    Ok(read(0, amdgpu_loader::image_size(read)?))
}

/// The contents of a file that should hold a code object or bundle.
pub fn read_image(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |why: &dyn fmt::Display| error!(FileNotFound, "cannot read {path:?}: {why}");
    let facts = path.metadata().map_err(|why| unreadable(&why))?;
    // A pipe or a device might never end.
    if !facts.is_file() {
        return Err(unreadable(&"it is not a regular file"));
    }
    let (size, limit) = (facts.len(), amdgpu_loader::limits::IMAGE_SIZE);
    if size > limit {
        return Err(error!(
            InvalidImage,
            "{path:?} has {size} bytes, and the most that a GPU code image may have is {limit}"
        ));
    }
    std::fs::read(path).map_err(|why| unreadable(&why))
}

impl Device {
    /// Loads a code object, or the best one for this device from an offload bundle.
    ///
    /// It runs nothing, and so refuses code whose variables have constructors or destructors.
    pub fn load_module(&self, image: &[u8]) -> Result<Module> {
        let code = self.load_code(image)?;
        if let Some(own) = code
            .kernels()
            .iter()
            .find(|k| k.kernel.kind != KernelKind::Normal)
        {
            return Err(error!(
                NotSupported,
                "loading this module would run its kernel {:?}; use the unsafe load_module_raw",
                own.kernel.name
            ));
        }
        Ok(self.module_of(code))
    }

    /// As [`load_module`](Self::load_module), from a file.
    pub fn load_module_file(&self, path: impl AsRef<Path>) -> Result<Module> {
        self.load_module(&read_image(path.as_ref())?)
    }

    /// As [`load_module`](Self::load_module), but it runs the module's constructors, and its
    /// destructors when it is unloaded.
    ///
    /// # Safety
    ///
    /// Those kernels are safe to run, as for [`Stream::launch`](crate::Stream::launch).
    pub unsafe fn load_module_raw(&self, image: &[u8]) -> Result<Module> {
        let module = self.module_of(self.load_code(image)?);
        module.0.run_all(KernelKind::Init)?;
        Ok(module)
    }

    fn module_of(&self, code: Code) -> Module {
        let (address, size) = with_loaded!(&code, |loaded| (loaded.address(), loaded.size()));
        let allocation = self.describe(MemoryKind::Device, address, size, 0);
        self.runtime
            .0
            .registry
            .insert(allocation, Backing::Borrowed);
        Module(Arc::new(ModuleState {
            plans: Mutex::default(),
            code,
            device: self.clone(),
        }))
    }
}

impl Module {
    /// The device that it is loaded on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The kernel of this name, which is mangled unless the kernel is `extern "C"`.
    pub fn function(&self, name: &str) -> Result<Function> {
        let mut plans = self.0.plans.lock();
        let plan = match plans.get(name) {
            Some(plan) => plan.clone(),
            None => {
                let kernel = with_loaded!(&self.0.code, |loaded| loaded.kernel(name));
                let kernel = kernel.ok_or_else(|| {
                    let kernels = self.0.code.kernels();
                    not_found(
                        "kernel",
                        name,
                        kernels.iter().map(|k| k.kernel.name.as_str()),
                    )
                })?;
                let plan = Arc::new(Plan::new(kernel, self.device())?);
                plans.insert(name.to_owned(), plan.clone());
                plan
            }
        };
        Ok(Function::new(plan, self.clone()))
    }

    /// The variable of this name.
    pub fn global(&self, name: &str) -> Result<Global> {
        let LoadedVariable { address, size, .. } = with_loaded!(&self.0.code, |loaded| {
            let names = loaded.variables().map(|variable| variable.name);
            loaded
                .variable(name)
                .ok_or_else(|| not_found("variable", name, names))
        })?;
        // From now on, copies through its address are held to its size.
        if size > 0 {
            let variable = self.device().describe(MemoryKind::Device, address, size, 0);
            self.device().runtime.0.registry.insert_variable(variable);
        }
        Ok(Global {
            address,
            size: size as usize,
            module: self.clone(),
        })
    }
}

/// Suggests the names that contain the wanted one, as mangled ones do, or else any.
fn not_found<'a>(what: &str, wanted: &str, names: impl Iterator<Item = &'a str>) -> Error {
    const SHOWN: usize = 5;
    let mut names = Vec::from_iter(names);
    names.sort_by_key(|name| !name.contains(wanted));
    let more = if names.len() > SHOWN { " and more" } else { "" };
    names.truncate(SHOWN);
    error!(
        NotFound,
        "the module has no {what} named {wanted:?}; it has {names:?}{more}"
    )
}

impl Code {
    fn kernels(&self) -> Vec<LoadedKernel<'_>> {
        with_loaded!(self, |loaded| loaded.kernels().collect())
    }
}

impl ModuleState {
    /// Runs the constructors or the destructors of the module's variables.
    fn run_all(&self, kind: KernelKind) -> Result<()> {
        for kernel in self
            .code
            .kernels()
            .into_iter()
            .filter(|k| k.kernel.kind == kind)
        {
            if kind == KernelKind::Fini {
                self.device.synchronize()?;
            }
            let (plan, stream) = (
                Plan::new(kernel, &self.device)?,
                self.device.private_stream(),
            );
            // SAFETY: only `load_module_raw` lets such a kernel in, and its caller vouches for it.
            unsafe {
                stream.dispatch(&plan, &LaunchConfig::new(1, 1), |_| {
                    plan.check_packed_size(0)
                })
            }?;
            stream.synchronize()?;
        }
        Ok(())
    }
}

impl Drop for ModuleState {
    fn drop(&mut self) {
        let runtime = &self.device.runtime.0;
        if !runtime.context.is_forked() {
            // It fails only if the GPU has, which every later call reports.
            let _ = self.run_all(KernelKind::Fini);
            let address = with_loaded!(&self.code, |loaded| loaded.address());
            runtime.registry.remove_module(address);
        }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_loaded!(&self.0.code, |loaded| f
            .debug_tuple("Module")
            .field(loaded)
            .finish())
    }
}
