//! Loaded code objects.

mod arg;
mod function;
mod linking;
mod pointer;
mod prepared;
mod unpacked;

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use amdgpu_loader::{KernelKind, LoadedKernel, LoadedVariable};
use bytemuck::Pod;
use easy_ext::ext;

use crate::base::{Error, Mutex, Result, error, rank};
use crate::code::{Code, Resolve};
use crate::device::Device;
use crate::kernel::Plan;
use crate::trace;

use crate::transfer::{self, Completion, Direction, Memcpy};
pub use arg::Arg;
pub(crate) use arg::sealed::Bytes;
pub use function::{Function, FunctionAttributes, FunctionExt};
use linking::Managed;
pub use linking::{Import, ModuleExt};
pub use pointer::{Pointer, PointerArg, PointerMut, Void};
pub(crate) use prepared::typed_fast_path;
pub use unpacked::{Unpacked, UnpackedCode};

/// Kernels and variables, loaded on one device. Clones are cheap.
///
/// It is unloaded when its last clone and [`Function`] are dropped, and its memory is kept until
/// the kernels that are then in flight have finished.
#[derive(Clone)]
#[doc(alias = "hipModule_t")]
pub struct Module(Arc<ModuleState>);

struct ModuleState {
    plans: Mutex<HashMap<String, Arc<Plan>>, { rank::MODULE }>,
    managed: Mutex<HashMap<String, Managed>, { rank::MODULE }>,
    /// Whether the constructors have run, and the destructors have not.
    is_constructed: AtomicBool,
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
}

/// Setting a variable outside any stream.
#[ext(GlobalExt)]
impl Global {
    /// Copies `values`, which have the same size, over it at once: no stream's work comes first.
    pub fn initialise<T: Pod>(&self, values: &[T]) -> Result<()> {
        let source = (
            values.as_ptr().expose_provenance() as u64,
            size_of_val(values),
        );
        let copy = Memcpy::whole((self.address, self.size), source, Direction::HostToDevice)?;
        // SAFETY: `values` is borrowed until the copy has ended.
        unsafe { copy_now(self.module.device(), &copy) }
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

impl Device {
    /// Loads a code object, or the best one for this device from an offload bundle.
    ///
    /// It runs none of that code, and so refuses code whose variables have constructors or destructors.
    #[doc(alias = "hipModuleLoadData")]
    pub fn load_module(&self, image: &[u8]) -> Result<Module> {
        let code = self.load_code(image, &mut |_| None)?;
        if let Some(own) = code.kernels().find(|k| k.kernel.kind != KernelKind::Normal) {
            return Err(error!(
                NotSupported,
                "loading this module would run its kernel {:?}; use the unsafe load_module_raw",
                own.kernel.name
            ));
        }
        self.module_of(code, |_| None)
    }

    /// As [`load_module`](Self::load_module), from a file.
    #[doc(alias = "hipModuleLoad")]
    pub fn load_module_file(&self, path: impl AsRef<Path>) -> Result<Module> {
        self.load_module(&self.state.code.read_image(path.as_ref())?)
    }

    fn module_of(&self, code: Code, find: impl FnMut(&str) -> Option<u64>) -> Result<Module> {
        let (address, size) = with_loaded!(&code, |loaded| (loaded.address(), loaded.size()));
        self.memory().add_module(address, size);
        let module = Module(Arc::new(ModuleState {
            plans: Mutex::default(),
            managed: Mutex::default(),
            is_constructed: AtomicBool::new(false),
            code,
            device: self.clone(),
        }));
        module.place_managed(find)?;
        Ok(module)
    }

    /// As [`load_module`](Self::load_module), but it runs the module's constructors, and its
    /// destructors when it is unloaded.
    ///
    /// # Safety
    ///
    /// Those kernels are safe to run, as for [`Stream::launch`](crate::Stream::launch).
    #[doc(alias = "hipModuleLoadData")]
    pub unsafe fn load_module_raw(&self, image: &[u8]) -> Result<Module> {
        // SAFETY: the constructors and destructors are safe to run, and nothing is imported.
        unsafe { self.link_module_raw(image, |_| None) }
    }

    fn load_code(&self, image: &[u8], resolve: Resolve) -> Result<Code> {
        let start = trace::own_start();
        let code = (self.state.code).load(image, Arc::new(self.private_stream()), resolve)?;
        trace::end_load(start, self, image.len());
        Ok(code)
    }
}

/// Loading a module that imports memory.
#[ext(LinkingExt)]
impl Device {
    /// As [`load_module_raw`](Device::load_module_raw), with `find` to give the address of each
    /// import.
    ///
    /// # Safety
    ///
    /// As for that, and the addresses are valid for all that the module's kernels do with them.
    pub unsafe fn link_module_raw(
        &self,
        image: &[u8],
        find: impl FnMut(Import) -> Option<u64>,
    ) -> Result<Module> {
        // SAFETY: the caller's promises, and no other thread has the module yet.
        unsafe {
            let module = self.place_module_raw(image, find)?;
            module.run_constructors_raw()?;
            Ok(module)
        }
    }

    /// As [`link_module_raw`](LinkingExt::link_module_raw), but it runs none of the module's code.
    ///
    /// # Safety
    ///
    /// As for that, and no kernel is launched before [the constructors](ModuleExt::run_constructors_raw).
    pub unsafe fn place_module_raw(
        &self,
        image: &[u8],
        mut find: impl FnMut(Import) -> Option<u64>,
    ) -> Result<Module> {
        let code = self.load_code(image, &mut |name| find(Import::Undefined(name)))?;
        self.module_of(code, |name| find(Import::Managed(name)))
    }
}

impl Module {
    /// The device that it is loaded on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The names of the kernels that can be launched, in order.
    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        let kernels = self.0.code.kernels_of(KernelKind::Normal);
        kernels.map(|k| k.kernel.name.as_str())
    }

    /// The kernel of this name, which is mangled unless the kernel is `extern "C"`.
    #[doc(alias = "hipModuleGetFunction")]
    pub fn function(&self, name: &str) -> Result<Function> {
        let mut plans = self.0.plans.lock();
        let plan = match plans.get(name) {
            Some(plan) => plan.clone(),
            None => {
                let plan = Arc::new(self.0.plan(self.kernel(name)?)?);
                plans.insert(name.to_owned(), plan.clone());
                plan
            }
        };
        // SAFETY: no plan is ever taken out of `plans`.
        Ok(unsafe { Function::new(&plan, self.clone()) })
    }

    fn kernel(&self, name: &str) -> Result<LoadedKernel<'_>> {
        let kernel = with_loaded!(&self.0.code, |loaded| loaded.kernel(name));
        kernel.ok_or_else(|| not_found("kernel", name, self.function_names()))
    }

    /// The variable of this name.
    #[doc(alias = "hipModuleGetGlobal")]
    pub fn global(&self, name: &str) -> Result<Global> {
        match self.0.managed.lock().get(name) {
            Some(managed) => Ok(Global {
                address: managed.address,
                size: managed.size as usize,
                module: self.clone(),
            }),
            None => self.variable(name),
        }
    }

    /// The symbol of this name: for a managed variable, that is the pointer to it.
    fn variable(&self, name: &str) -> Result<Global> {
        let code = &self.0.code;
        let variable = with_loaded!(code, |loaded| loaded.variable(name));
        let LoadedVariable { address, size, .. } = variable
            .ok_or_else(|| not_found("variable", name, code.variables().map(|v| v.name)))?;
        if size > 0 {
            self.device().memory().add_variable(address, size);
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
    fn kernels(&self) -> Box<dyn Iterator<Item = LoadedKernel<'_>> + '_> {
        with_loaded!(self, |loaded| Box::new(loaded.kernels()))
    }

    fn kernels_of(&self, kind: KernelKind) -> impl Iterator<Item = LoadedKernel<'_>> {
        self.kernels().filter(move |k| k.kernel.kind == kind)
    }

    fn variables(&self) -> Box<dyn Iterator<Item = LoadedVariable<'_>> + '_> {
        with_loaded!(self, |loaded| Box::new(loaded.variables()))
    }
}

impl ModuleState {
    fn plan(&self, kernel: LoadedKernel<'_>) -> Result<Plan> {
        let state = &self.device.state;
        let heap = || {
            state
                .code
                .heap_records(Arc::new(self.device.private_stream()))
        };
        Plan::new(kernel, &state.queue_pool, &heap)
    }
}

/// Runs `copy` ahead of all streams' work, and waits for it.
///
/// # Safety
///
/// Its host memory is valid for the copy.
unsafe fn copy_now(device: &Device, copy: &Memcpy) -> Result<()> {
    device.check()?;
    // SAFETY: the host's memory is valid until the copy has finished.
    unsafe { transfer::run_copy(&device.private_stream(), copy, Completion::Finished) }
}

impl Drop for ModuleState {
    fn drop(&mut self) {
        if !self.device.runtime.0.context.is_forked() {
            // It fails only if the GPU has, which every later call reports.
            let _ = self.run_destructors();
            let address = with_loaded!(&self.code, |loaded| loaded.address());
            self.device.allocator().remove_module(address);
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
