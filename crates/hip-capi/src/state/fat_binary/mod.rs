//! The device code that programs register as they start, and its kernels and variables.
//!
//! Registering stores pointers and no more. An image is read when one of its kernels or variables
//! is first used on a device.

mod functions;
mod managed;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Choice, Import, Unpacked, archives_at, image_at};
use hip_rt::{Device, Function, Global, Module};
use parking_lot::Mutex;

use crate::abi::HipError;
use crate::failure::{Failure, Result, failure, invalid_value};
use crate::foreign::Text;
use crate::log::{remedy, trace};
use crate::state::address_map::AddressMap;
pub(crate) use functions::*;
use managed::Managed;
pub(crate) use managed::{is_managed, map_managed, register_managed};

struct Image {
    /// Its bundle, or its reference to archives.
    start: NonNull<u8>,
    /// If its code lies in archives, the index of its translation unit there.
    split_unit: Option<u32>,
    unpacked: Unpacked,
    /// By device.
    modules: Mutex<BTreeMap<usize, Module>>,
    managed: Mutex<Vec<Managed>>,
}

// SAFETY: the image is constant data of the program's, and is only read.
unsafe impl Send for Image {}
// SAFETY: the image is constant data, and the other fields have locks.
unsafe impl Sync for Image {}

/// What a program registered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SymbolKind {
    Kernel,
    Variable,
    /// A variable that its image only declares. A definition replaces it.
    External,
    /// A `__managed__` variable. The host and the devices share its memory, and its address.
    Managed,
}

/// A device symbol. A program names a kernel by the address of its host stub, and a variable by that
/// of its shadow, a host variable that holds nothing.
struct Symbol {
    /// By device.
    functions: OnceLock<Box<[OnceLock<Function>]>>,
    host_address: usize,
    name: Text,
    kind: SymbolKind,
    image: Arc<Image>,
}

// SAFETY: the name is constant data of the program's, and is only read.
unsafe impl Send for Symbol {}
// SAFETY: the name is constant data, and the other fields are `Sync`.
unsafe impl Sync for Symbol {}

struct FatBinary {
    image: Arc<Image>,
    symbols: Vec<Arc<Symbol>>,
}

struct Registry {
    /// By the key that the program was given.
    binaries: BTreeMap<usize, FatBinary>,
    /// Symbols that may get their host address when its present holder is unregistered: template
    /// instances that several images have, and external variables.
    shadowed: Vec<Arc<Symbol>>,
    /// Unregistered binaries. Unregistering also happens at exit, while other threads may still launch, so it
    /// frees nothing. The next registration frees these, and none comes at exit.
    retired: Vec<FatBinary>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    binaries: BTreeMap::new(),
    shadowed: Vec::new(),
    retired: Vec::new(),
});
static SYMBOLS: AddressMap<Symbol> = AddressMap::new();

/// Returns the key under which the program registers the image's symbols.
pub(crate) fn register(start: NonNull<u8>, split_unit: Option<u32>) -> usize {
    let image = Arc::new(Image {
        start,
        split_unit,
        unpacked: Unpacked::default(),
        modules: Mutex::default(),
        managed: Mutex::default(),
    });
    let key = Arc::as_ptr(&image).addr();
    let mut registry = REGISTRY.lock();
    let symbols = Vec::new();
    registry.binaries.insert(key, FatBinary { image, symbols });
    let retired = std::mem::take(&mut registry.retired);
    // Unloading a module can wait for the GPU.
    drop(registry);
    drop(retired);
    key
}

/// Registers a variable, of any type.
pub(crate) fn register_symbol(key: usize, host_address: usize, name: Text) -> Result {
    register_as(SymbolKind::Variable, key, host_address, name)
}

pub(crate) fn register_as(kind: SymbolKind, key: usize, host_address: usize, name: Text) -> Result {
    let registry = &mut *REGISTRY.lock();
    let (Some(binary), 1..) = (registry.binaries.get_mut(&key), host_address) else {
        return invalid_value!("the symbol is null, or its image is not registered");
    };
    let symbol = Arc::new(Symbol {
        functions: OnceLock::new(),
        host_address,
        name,
        kind,
        image: binary.image.clone(),
    });
    if !publish(&symbol) || kind == SymbolKind::External {
        registry.shadowed.push(symbol.clone());
    }
    binary.symbols.push(symbol);
    Ok(())
}

/// Maps the symbol's host address to it, and returns whether it did. The first symbol keeps an address,
/// except that a definition replaces an external variable. The caller locks the registry.
fn publish(symbol: &Symbol) -> bool {
    let gives_way =
        |known: &Symbol| known.kind == SymbolKind::External && symbol.kind != known.kind;
    let is_first = with_symbol(symbol.host_address, gives_way).unwrap_or(true);
    if is_first {
        SYMBOLS.set(symbol.host_address, Some(symbol.into()));
    }
    is_first
}

/// Returns the modules that were loaded from the image.
pub(crate) fn unregister(key: usize) -> Vec<Module> {
    let mut guard = REGISTRY.lock();
    let registry = &mut *guard;
    let Some(binary) = registry.binaries.remove(&key) else {
        return Vec::new();
    };
    for symbol in &binary.symbols {
        if SYMBOLS.get(symbol.host_address) == Some(NonNull::from(&**symbol)) {
            SYMBOLS.set(symbol.host_address, None);
        }
    }
    registry.shadowed.retain(|symbol| {
        !Arc::ptr_eq(&symbol.image, &binary.image)
            && (!publish(symbol) || symbol.kind == SymbolKind::External)
    });
    let image = binary.image.clone();
    registry.retired.push(binary);
    // A first launch holds the next lock while it loads, which can wait for the GPU.
    drop(guard);
    image.modules.lock().values().cloned().collect()
}

/// Lends `work` the symbol that is registered at `host_address`, if there is one.
#[inline(always)]
fn with_symbol<T>(host_address: usize, work: impl FnOnce(&Symbol) -> T) -> Option<T> {
    let symbol = SYMBOLS.get(host_address)?;
    // SAFETY: a symbol is freed only after its library was unloaded, and by HIP's contract no call
    // still names an address in that library.
    Some(work(unsafe { symbol.as_ref() }))
}

fn with_kernel<T>(host_stub: usize, work: impl FnOnce(&Symbol) -> T) -> Option<T> {
    let if_kernel = |symbol: &Symbol| (symbol.kind == SymbolKind::Kernel).then(|| work(symbol));
    with_symbol(host_stub, if_kernel)?
}

/// The name of the kernel with this host stub. Nothing is loaded.
pub(crate) fn name_of(host_stub: usize) -> Option<*const c_char> {
    with_kernel(host_stub, |it| it.name.get("name").ok().map(CStr::as_ptr))?
}

/// The kernel with this host stub, loaded on `device`.
pub(crate) fn function(host_stub: usize, device: &Device) -> Result<Function> {
    // SAFETY: by HIP's contract, the kernel's library stays loaded during a call that names the kernel.
    unsafe { borrow_function(host_stub, device) }.cloned()
}

/// As [`function`], with no count changed: launches use this.
///
/// # Safety
///
/// The library that registered the kernel stays loaded during `'a`.
#[inline]
pub(crate) unsafe fn borrow_function<'a>(
    host_stub: usize,
    device: &Device,
) -> Result<&'a Function> {
    let loaded = with_symbol(host_stub, |symbol| {
        let function = symbol.functions.get()?.get(device.ordinal())?.get();
        function.map(NonNull::from)
    });
    let function = (loaded.flatten()).map_or_else(|| load_function(host_stub, device), Ok)?;
    // SAFETY: the symbol owns the function, and is freed only after its library was unloaded.
    Ok(unsafe { function.as_ref() })
}

#[cold]
fn load_function(host_stub: usize, device: &Device) -> Result<NonNull<Function>> {
    let load = |symbol: &Symbol| load_kernel(symbol, device).map(NonNull::from);
    with_kernel(host_stub, load).ok_or_else(|| {
        failure!(
            INVALID_DEVICE_FUNCTION,
            "{host_stub:#x} is not the address of a kernel"
        )
    })?
}

fn load_kernel<'a>(symbol: &'a Symbol, device: &Device) -> Result<&'a Function> {
    let function = symbol.look_up(device, Module::function);
    let function =
        function.map_err(|f| f.recode(HipError::NOT_FOUND, HipError::INVALID_DEVICE_FUNCTION))?;
    let one_for_each_device = || {
        device
            .runtime()
            .devices()
            .map(|_| OnceLock::new())
            .collect()
    };
    let functions = symbol.functions.get_or_init(one_for_each_device);
    note_host_stub(&function, symbol.host_address);
    Ok(functions[device.ordinal()].get_or_init(|| function))
}

/// The variable whose shadow is at `host_address`, loaded on `device`.
pub(crate) fn variable(host_address: usize, device: &Device) -> Result<Global> {
    let variable = with_symbol(host_address, |symbol| {
        symbol.look_up(device, Module::global)
    });
    let variable = variable.ok_or_else(|| {
        failure!(
            INVALID_SYMBOL,
            "{host_address:#x} is not the address of a __device__, __constant__ or __managed__ variable"
        )
    })?;
    variable.map_err(|failure| failure.recode(HipError::NOT_FOUND, HipError::INVALID_SYMBOL))
}

/// The address on `device` of the registered variable with this name.
pub(crate) fn variable_named(name: &str, device: &Device) -> Option<u64> {
    let is_wanted = |symbol: &&Arc<Symbol>| {
        let has_name = |own: &CStr| own.to_bytes() == name.as_bytes();
        symbol.kind == SymbolKind::Variable && symbol.name.get("name").is_ok_and(has_name)
    };
    let registry = REGISTRY.lock();
    let mut symbols = (registry.binaries.values()).flat_map(|binary| &binary.symbols);
    let symbol = symbols.find(is_wanted)?.clone();
    drop(registry);
    Some(symbol.look_up(device, Module::global).ok()?.address())
}

impl Image {
    /// Its module on `device`, which the first call loads.
    ///
    /// The lock is held while unpacking and loading, so that racing threads do that once, and the image's
    /// variables exist once on each device. Compiling takes the dynamic loader's lock, which constructors hold
    /// while they take this one. So this one is released for that, and the search then starts again.
    fn module(&self, device: &Device) -> Result<Module> {
        let (start, mut compiled) = (trace::Start::now(), None);
        loop {
            let mut modules = self.modules.lock();
            if let Some(loaded) = modules.get(&device.ordinal()) {
                return Ok(loaded.clone());
            }
            let select = || match compiled.take() {
                Some(code) => Ok(Choice::Code(Cow::Owned(code))),
                None => self.select(device),
            };
            match self.unpacked.code_for(device, select)? {
                Choice::Code(code) => {
                    let module = self.link(device, &code)?;
                    trace::end_load(start, device, code.len());
                    modules.insert(device.ordinal(), module.clone());
                    return Ok(module);
                }
                Choice::Spirv(spirv) => {
                    drop(modules);
                    compiled = Some(spirv.compile()?);
                }
            }
        }
    }

    fn select(&self, device: &Device) -> hip_rt::Result<Choice<Cow<'_, [u8]>>> {
        let Some(unit) = self.split_unit else {
            // SAFETY: the program keeps its image until it unregisters it.
            return device.select(unsafe { image_at(self.start) }?);
        };
        // SAFETY: it keeps its reference likewise.
        let mut archives = unsafe { archives_at(self.start) }?;
        Ok(Choice::Code(
            device.select_split(&mut archives, unit)?.into(),
        ))
    }

    fn link(&self, device: &Device, code: &[u8]) -> Result<Module> {
        self.map_managed(device.runtime())?;
        let import = |import: Import| match import {
            Import::Managed(name) => self.managed_named(name),
            Import::Undefined(_) => None,
        };
        // SAFETY: by HIP's contract, a program's own GPU code and its constructors are sound to run.
        Ok(unsafe { device.link_module_raw(code, import) }?)
    }

    /// Prints a failure that only another build or package can mend, with the file that needs it.
    /// The caller holds no lock, since naming the file takes the dynamic loader's.
    fn tell_user(&self, failure: &Failure) {
        if ![HipError::NO_BINARY_FOR_GPU, HipError::INVALID_IMAGE].contains(&failure.code) {
            return;
        }
        // SAFETY: all zeros is a valid `Dl_info`, and the file's name lasts as long as its image.
        let file = unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(self.start.as_ptr().cast(), &mut found);
            (!found.dli_fname.is_null()).then(|| CStr::from_ptr(found.dli_fname))
        };
        let file = file.unwrap_or(c"a registered image").to_string_lossy();
        remedy::NO_CODE.tell(format_args!("{file}: {}", failure.message()));
    }
}

impl Symbol {
    fn look_up<T>(
        &self,
        device: &Device,
        look_up: impl FnOnce(&Module, &str) -> hip_rt::Result<T>,
    ) -> Result<T> {
        let name = self.name.get("registered name")?.to_string_lossy();
        let module = self.image.module(device);
        let module = module.inspect_err(|failure| self.image.tell_user(failure))?;
        look_up(&module, &name).map_err(Failure::from)
    }
}

impl Drop for Symbol {
    fn drop(&mut self) {
        let places = self.functions.get().into_iter().flatten();
        places.filter_map(OnceLock::get).for_each(forget);
    }
}
