//! Stream-ordered allocation, and its pools.

use std::collections::BTreeMap;
use std::os::fd::IntoRawFd;
use std::sync::Arc;

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Access, IpcHandle, MemoryPool, PoolSettings};
use hip_rt::{Device, Stream};
use parking_lot::Mutex;

use super::memory::arguments::{Untyped, access_of, device_at};
use crate::abi::HipError;
use crate::abi::memory::{
    AccessDescription, Location, PoolProperties, SharedHandle, access, handle_type, hip7,
    only_choice, pool_attribute,
};
use crate::entry::export;
use crate::failure::{Failure, Result, failure};
use crate::foreign::{List, Out, check_flags, check_no_flags, required};
use crate::state::handles::{Handle, Kind, Object, Table};
use crate::state::process::{current_device, device, process};
use crate::state::release::release;
use crate::state::reset::Resettable;
use crate::state::streams::with_stream;

impl Object for MemoryPool {
    const KIND: Kind = Kind::Pool;
}

static POOLS: Table<MemoryPool> = Table::new();
/// Each pool's handle, so that every call gives the same one for it. A reset spares only the default pool.
static HANDLES: Resettable<Mutex<Vec<(MemoryPool, Handle)>>> =
    Resettable::new(Mutex::new(Vec::new()), |handles, device| {
        let default = device.default_pool();
        let is_chosen = |pool: &MemoryPool| pool.device() == device && *pool != default;
        handles.lock().retain(|(pool, _)| !is_chosen(pool));
        POOLS.remove_where(is_chosen);
    });

/// Marks a pool's tag, whose other bits are its types of handle. As in ROCm, a pool of the type "managed" holds
/// device memory like any other, and differs only in which calls choose it.
const MANAGED: u32 = 1 << 31;

/// By device: its own managed pool, and the one that the program has chosen in that one's place.
type ManagedPools = BTreeMap<usize, (MemoryPool, Option<MemoryPool>)>;

static MANAGED_POOLS: Resettable<Mutex<ManagedPools>> =
    Resettable::new(Mutex::new(BTreeMap::new()), |all, device| {
        drop(all.lock().remove(&device.ordinal()))
    });

fn with_managed<T>(
    device: &Device,
    work: impl FnOnce(&MemoryPool, &mut Option<MemoryPool>) -> T,
) -> T {
    let mut all = MANAGED_POOLS.lock();
    let (own, chosen) = all.entry(device.ordinal()).or_insert_with(|| {
        let mut settings = PoolSettings::default();
        settings.tag = MANAGED;
        (device.create_pool(settings), None)
    });
    work(own, chosen)
}

/// The device for a pool of this type and location, and the type's part of its tag.
fn owner_and_mark(allocation_type: i32, location: Location) -> Result<(&'static Device, u32)> {
    match allocation_type {
        hip7::ALLOCATION_MANAGED if release().has_later_memory_choices => {
            Ok((device_at(location)?, MANAGED))
        }
        _ => Ok((owner_of(allocation_type, location)?, 0)),
    }
}

fn handle_of(pool: MemoryPool) -> Result<Handle> {
    let mut handles = HANDLES.lock();
    if let Some(&(_, handle)) = handles.iter().find(|(known, _)| *known == pool) {
        return Ok(handle);
    }
    let handle = POOLS.insert(pool.clone())?;
    handles.push((pool, handle));
    Ok(handle)
}

fn pool_of(handle: Handle) -> Result<Arc<MemoryPool>> {
    (POOLS.get(handle)).map_err(|f| f.recode(HipError::INVALID_HANDLE, HipError::INVALID_VALUE))
}

/// The device for memory of this type and location.
fn owner_of(allocation_type: i32, location: Location) -> Result<&'static Device> {
    match allocation_type {
        only_choice::ALLOCATION_PINNED => device_at(location),
        other => Err(failure!(
            INVALID_VALUE,
            "{other} is not hipMemAllocationTypePinned"
        )),
    }
}

/// A type of handle that Linux lacks is refused when an export asks for it, as in ROCm.
pub(super) fn owner_of_pool(properties: &PoolProperties) -> Result<&'static Device> {
    check_flags(properties.handle_types, handle_type::ALL)?;
    owner_of(properties.allocation_type, properties.location)
}

fn any_device(id: i32) -> Result<&'static Device> {
    let kind = only_choice::LOCATION_DEVICE;
    device_at(Location { kind, id })
}

/// Runs `work` on the stream. For these calls, ROCm calls an unknown stream an invalid handle.
fn in_order(stream: Handle, work: impl FnOnce(&Stream) -> Result) -> Result {
    with_stream(stream, work)
        .map_err(|f| f.recode(HipError::CONTEXT_IS_DESTROYED, HipError::INVALID_HANDLE))
}

fn allocate(address: Out<u64>, size: usize, pool: &MemoryPool, stream: &Stream) -> Result {
    let address = address.required()?;
    address.write(0);
    match size {
        0 => Ok(()),
        _ => {
            let start = stream.allocate_raw(pool, size)?;
            hsa_capi::announce::allocated(pool.device(), start, size);
            address.set(start)
        }
    }
}

#[export]
fn hipMallocAsync(address: Out<u64>, size: usize, stream: Handle) -> Result {
    in_order(stream, |on| {
        allocate(address, size, &on.device().current_pool(), on)
    })
}

#[export]
fn hipMallocFromPoolAsync(address: Out<u64>, size: usize, pool: Handle, stream: Handle) -> Result {
    in_order(stream, |on| allocate(address, size, &*pool_of(pool)?, on))
}

#[export]
fn hipFreeAsync(address: u64, stream: Handle) -> Result {
    in_order(stream, |on| match address {
        0 if release().frees_null_async => Ok(()),
        0 => Err(failure!(INVALID_VALUE, "the memory is null")),
        _ => {
            hsa_capi::announce::freeing(address);
            // SAFETY: in HIP the caller owns what it frees, and orders its users before the free.
            Ok(unsafe { on.free_raw(address) }?)
        }
    })
}

#[export]
fn hipDeviceGetDefaultMemPool(pool: Out<Handle>, ordinal: i32) -> Result {
    pool.required()?
        .set(handle_of(device(ordinal)?.default_pool())?)
}

#[export]
fn hipDeviceGetMemPool(pool: Out<Handle>, ordinal: i32) -> Result {
    pool.set(handle_of(any_device(ordinal)?.current_pool())?)
}

#[export]
fn hipMemGetMemPool(pool: Out<Handle>, location: Option<&Location>, kind: i32) -> Result {
    let (device, mark) = owner_and_mark(kind, *required(location, "the location")?)?;
    pool.set(handle_of(match mark {
        MANAGED => with_managed(device, |own, chosen| chosen.as_ref().unwrap_or(own).clone()),
        _ => device.current_pool(),
    })?)
}

fn choose(device: &Device, pool: Handle, mark: u32) -> Result {
    let pool = pool_of(pool)?;
    if pool.device() != device {
        let (own, other) = (pool.device().ordinal(), device.ordinal());
        return Err(failure!(
            INVALID_DEVICE,
            "the pool is of device {own}, not {other}"
        ));
    }
    match mark {
        _ if pool.settings().tag & MANAGED != mark => {
            return Err(failure!(
                INVALID_VALUE,
                "the pool was made for another type of allocation"
            ));
        }
        MANAGED => with_managed(device, |_, chosen| *chosen = Some(MemoryPool::clone(&pool))),
        _ => pool.make_current(),
    }
    Ok(())
}

#[export(capture = ImmediateIfStrict)]
fn hipDeviceSetMemPool(ordinal: i32, pool: Handle) -> Result {
    choose(any_device(ordinal)?, pool, 0)
}

#[export(capture = Immediate)]
fn hipMemSetMemPool(location: Option<&Location>, kind: i32, pool: Handle) -> Result {
    let (device, mark) = owner_and_mark(kind, *required(location, "the location")?)?;
    choose(device, pool, mark)
        .map_err(|f| f.recode(HipError::INVALID_DEVICE, HipError::INVALID_VALUE))
}

#[export(capture = ImmediateIfStrict)]
fn hipMemPoolCreate(pool: Out<Handle>, properties: Option<&PoolProperties>) -> Result {
    let (pool, wanted) = (
        pool.required()?,
        required(properties, "the description of the pool")?,
    );
    check_flags(wanted.handle_types, handle_type::ALL)?;
    let (device, mark) = owner_and_mark(wanted.allocation_type, wanted.location)?;
    let mut settings = PoolSettings::default();
    settings.tag = wanted.handle_types | mark;
    if wanted.max_size != 0 && !release().has_old_structs {
        settings.max_size = wanted.max_size as u64;
    }
    pool.set(handle_of(device.create_pool(settings))?)
}

#[export(capture = ImmediateIfStrict)]
fn hipMemPoolDestroy(handle: Handle) -> Result {
    let pool = pool_of(handle)?;
    if pool.settings().tag & MANAGED != 0 {
        with_managed(pool.device(), |own, chosen| {
            chosen.take_if(|chosen| *chosen == *pool);
            match *own == *pool {
                true => Err(failure!(
                    INVALID_VALUE,
                    "a device's default pool cannot be destroyed"
                )),
                false => Ok(()),
            }
        })?;
    }
    pool.retire()?;
    HANDLES.lock().retain(|&(_, known)| known != handle);
    POOLS.remove(handle).map(drop)
}

#[export]
fn hipMemPoolTrimTo(pool: Handle, keep: u64) -> Result {
    Ok(pool_of(pool)?.trim(keep)?)
}

#[export]
fn hipMemPoolSetAttribute(pool: Handle, attribute: u32, value: Untyped) -> Result {
    use pool_attribute::*;
    let pool = pool_of(pool)?;
    match attribute {
        FOLLOW_EVENTS | OPPORTUNISTIC | INTERNAL_DEPENDENCIES => {
            let is_on = value.get::<i32>()? != 0;
            pool.configure(|settings| match attribute {
                FOLLOW_EVENTS => settings.follows_events = is_on,
                OPPORTUNISTIC => settings.is_opportunistic = is_on,
                _ => settings.may_add_waits = is_on,
            });
        }
        RELEASE_THRESHOLD => {
            let bytes = value.get()?;
            pool.configure(|settings| settings.release_threshold = bytes);
        }
        PEAK_RESERVED if value.get::<u64>()? == 0 => pool.reset_peak_reserved(),
        PEAK_USED if value.get::<u64>()? == 0 => pool.reset_peak_used(),
        _ => {
            return Err(failure!(
                INVALID_VALUE,
                "pool attribute {attribute} is unknown, is only read, or can only be set to 0"
            ));
        }
    }
    Ok(())
}

#[export]
fn hipMemPoolGetAttribute(pool: Handle, attribute: u32, value: Untyped) -> Result {
    use pool_attribute::*;
    let pool = pool_of(pool)?;
    let (settings, usage) = (pool.settings(), pool.usage());
    match attribute {
        OPPORTUNISTIC => value.set(i32::from(settings.is_opportunistic)),
        FOLLOW_EVENTS => value.set(i32::from(settings.follows_events)),
        INTERNAL_DEPENDENCIES => value.set(i32::from(settings.may_add_waits)),
        RELEASE_THRESHOLD => value.set(settings.release_threshold),
        RESERVED => value.set(usage.reserved),
        PEAK_RESERVED => value.set(usage.peak_reserved),
        USED => value.set(usage.used),
        PEAK_USED => value.set(usage.peak_used),
        _ => Err(failure!(INVALID_VALUE, "{attribute} is no hipMemPoolAttr")),
    }
}

/// As in ROCm, access cannot be taken away, and read access includes write access.
#[export]
fn hipMemPoolSetAccess(pool: Handle, wishes: List<AccessDescription>, count: usize) -> Result {
    let (pool, wishes) = (pool_of(pool)?, wishes.get(count, "devices")?);
    if count > process()?.device_count() {
        return Err(failure!(
            INVALID_DEVICE,
            "there are fewer than {count} devices"
        ));
    }
    wishes.iter().try_for_each(|wish| {
        let peer = match wish.location.kind {
            only_choice::LOCATION_DEVICE => device(wish.location.id)?,
            _ => device_at(wish.location)?,
        };
        match access_of(wish.flags)? {
            Access::Read | Access::ReadWrite => pool.grant_access(peer).map_err(|error| {
                Failure::from(error)
                    .recode(HipError::PEER_ACCESS_UNSUPPORTED, HipError::INVALID_DEVICE)
            }),
            Access::None => Err(failure!(
                INVALID_DEVICE,
                "access to a pool cannot be taken away"
            )),
        }
    })
}

#[export]
fn hipMemPoolGetAccess(flags: Out<u32>, pool: Handle, location: Option<&Location>) -> Result {
    let device = device_at(*required(location, "the location")?)?;
    flags.set(match pool_of(pool)?.is_accessible_by(device) {
        true => access::READ_WRITE,
        false => access::NONE,
    })
}

/// Refuses an export unless both the caller and the object's maker asked for a file descriptor.
pub(super) fn check_is_descriptor(wanted: u32, made_for: u32) -> Result {
    match (wanted, made_for) {
        (handle_type::FILE_DESCRIPTOR, handle_type::FILE_DESCRIPTOR) => Ok(()),
        _ => Err(failure!(
            INVALID_VALUE,
            "the type of handle must be hipMemHandleTypePosixFileDescriptor, here and at creation"
        )),
    }
}

#[export]
fn hipMemPoolExportToShareableHandle(fd: Out<i32>, pool: Handle, kind: u32, flags: u32) -> Result {
    let (fd, pool) = (fd.required()?, pool_of(pool)?);
    check_no_flags(flags.into())?;
    check_is_descriptor(kind, pool.settings().tag & !MANAGED)?;
    fd.set(pool.export()?.into_raw_fd())
}

#[export]
fn hipMemPoolImportFromShareableHandle(
    pool: Out<Handle>,
    fd: Untyped,
    kind: u32,
    flags: u32,
) -> Result {
    check_no_flags(flags.into())?;
    check_is_descriptor(kind, kind)?;
    pool.required()?
        .set(handle_of(current_device()?.import_pool(fd.descriptor()?)?)?)
}

#[export]
fn hipMemPoolExportPointer(handle: Out<SharedHandle>, address: u64) -> Result {
    super::ipc::share(handle, address)
}

#[export]
fn hipMemPoolImportPointer(
    address: Out<u64>,
    pool: Handle,
    handle: Option<&SharedHandle>,
) -> Result {
    let handle = IpcHandle(required(handle, "the exported pointer")?.bytes);
    address.required()?.set(pool_of(pool)?.open_raw(&handle)?)
}
