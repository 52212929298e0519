//! The device code that programs register as they start, and its kernels and variables.
//!
//! Registering stores pointers and no more. An image is read when one of its kernels or variables
//! is first used on a device.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use hip_rt::{Device, Function, Global, Module};
use parking_lot::Mutex;

use crate::abi::HipError;
use crate::address_map::AddressMap;
use crate::call::{Failure, Result, failure};
use crate::foreign::Text;

struct Image {
    start: NonNull<u8>,
    /// By device.
    modules: Mutex<BTreeMap<usize, Module>>,
    /// The name and address of each managed variable.
    managed: Mutex<Vec<(String, u64)>>,
}

// SAFETY: the image is constant data of the program's, and is only read.
unsafe impl Send for Image {}
// SAFETY: as above.
unsafe impl Sync for Image {}

/// A kernel or variable, which the host knows by the address of its stand-in.
struct Symbol {
    /// By device.
    functions: OnceLock<Box<[OnceLock<Function>]>>,
    host_address: usize,
    name: Text,
    image: Arc<Image>,
}

// SAFETY: the name is constant data of the program's, and is only read.
unsafe impl Send for Symbol {}
// SAFETY: as above.
unsafe impl Sync for Symbol {}

struct FatBinary {
    image: Arc<Image>,
    symbols: Vec<Arc<Symbol>>,
}

struct Registry {
    /// By the key that the program was given.
    binaries: BTreeMap<usize, FatBinary>,
    /// Symbols whose address an earlier one has, as a template's instances do.
    shadowed: Vec<Arc<Symbol>>,
    /// Unregistering also happens at exit, while other threads may still launch. So it frees
    /// nothing: the next registration does, which never comes at exit.
    retired: Vec<FatBinary>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    binaries: BTreeMap::new(),
    shadowed: Vec::new(),
    retired: Vec::new(),
});
static SYMBOLS: AddressMap<Symbol> = AddressMap::new();

/// Returns the key under which the program registers the image's symbols.
pub(crate) fn register(start: NonNull<u8>) -> usize {
    let image = Arc::new(Image {
        start,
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

pub(crate) fn register_symbol(key: usize, host_address: usize, name: Text) -> Result {
    let registry = &mut *REGISTRY.lock();
    let (Some(binary), 1..) = (registry.binaries.get_mut(&key), host_address) else {
        return Err(failure!(
            INVALID_VALUE,
            "the symbol is null, or its image is not registered"
        ));
    };
    let symbol = Arc::new(Symbol {
        functions: OnceLock::new(),
        host_address,
        name,
        image: binary.image.clone(),
    });
    if !publish(&symbol) {
        registry.shadowed.push(symbol.clone());
    }
    binary.symbols.push(symbol);
    Ok(())
}

pub(crate) fn register_managed(key: usize, name: Text, address: u64) -> Result {
    let name = name.get("registered name")?.to_string_lossy().into_owned();
    let registry = REGISTRY.lock();
    let binary = registry.binaries.get(&key);
    let binary = binary.ok_or_else(|| failure!(INVALID_VALUE, "the image is not registered"))?;
    binary.image.managed.lock().push((name, address));
    Ok(())
}

/// Makes `symbol` the one for its address, unless there is one. The registry is locked.
fn publish(symbol: &Symbol) -> bool {
    let is_first = SYMBOLS.get(symbol.host_address).is_none();
    if is_first {
        SYMBOLS.set(symbol.host_address, Some(symbol.into()));
    }
    is_first
}

pub(crate) fn unregister(key: usize) {
    let registry = &mut *REGISTRY.lock();
    let Some(binary) = registry.binaries.remove(&key) else {
        return;
    };
    for symbol in &binary.symbols {
        if SYMBOLS.get(symbol.host_address) == Some(NonNull::from(&**symbol)) {
            SYMBOLS.set(symbol.host_address, None);
        }
    }
    let stays_shadowed = |s: &Arc<Symbol>| !Arc::ptr_eq(&s.image, &binary.image) && !publish(s);
    registry.shadowed.retain(stays_shadowed);
    registry.retired.push(binary);
}

#[inline]
fn find<'a>(host_address: usize) -> Option<&'a Symbol> {
    // SAFETY: a symbol is freed only after its library was unloaded, when no call can name it.
    SYMBOLS
        .get(host_address)
        .map(|symbol| unsafe { symbol.as_ref() })
}

/// The kernel whose stand-in is at `host_address`, loaded on `device`.
#[inline]
pub(crate) fn function<'a>(host_address: usize, device: &Device) -> Result<&'a Function> {
    let loaded = find(host_address).and_then(|s| s.functions.get()?.get(device.ordinal())?.get());
    loaded.map_or_else(|| load_function(host_address, device), Ok)
}

#[cold]
fn load_function<'a>(host_address: usize, device: &Device) -> Result<&'a Function> {
    let symbol = find(host_address).ok_or_else(|| {
        failure!(
            INVALID_DEVICE_FUNCTION,
            "{host_address:#x} is not the address of a kernel"
        )
    })?;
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
    Ok(functions[device.ordinal()].get_or_init(|| function))
}

/// The variable whose stand-in is at `host_address`, loaded on `device`.
pub(crate) fn variable(host_address: usize, device: &Device) -> Result<Global> {
    let symbol = find(host_address).ok_or_else(|| {
        failure!(
            INVALID_SYMBOL,
            "{host_address:#x} is not the address of a __device__ or __constant__ variable"
        )
    })?;
    let variable = symbol.look_up(device, Module::global);
    variable.map_err(|failure| failure.recode(HipError::NOT_FOUND, HipError::INVALID_SYMBOL))
}

impl Image {
    fn load(&self, device: &Device) -> Result<Module> {
        // SAFETY: the program keeps its image until it unregisters it, and answers for its code.
        let module = unsafe { device.load_module_raw(hip_rt::raw::image_at(self.start)?) }?;
        for (name, address) in &*self.managed.lock() {
            module.global(name)?.initialise(&[*address])?;
        }
        Ok(module)
    }
}

impl Symbol {
    fn look_up<T>(
        &self,
        device: &Device,
        look_up: impl FnOnce(&Module, &str) -> hip_rt::Result<T>,
    ) -> Result<T> {
        let name = self.name.get("registered name")?.to_string_lossy();
        // Held while loading, so that the image's variables exist once on each device.
        let mut modules = self.image.modules.lock();
        let module = match modules.entry(device.ordinal()) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(place) => place.insert(self.image.load(device)?),
        };
        look_up(module, &name).map_err(Failure::from)
    }
}
