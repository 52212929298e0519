//! Addresses and memory that are allocated apart, and then joined.
//!
//! The compute driver fixes a buffer's address when it is made. So each mapping is a further buffer,
//! made by exporting the memory as a dma-buf and importing that at the address.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use kfd_ioctl::{AddressRange, Buffer, DmaBuf, PAGE_SIZE};
use parking_lot::Mutex;

use super::heap::as_visible_as_can_be;
use super::peer::map_if_linked;
use super::{Allocation, MemoryKind, Placement};
use crate::error::error;
use crate::{Device, Error, Result, Runtime};

/// What divides the address and size of every reservation and mapping.
pub const MAPPING_GRANULE: usize = PAGE_SIZE;

/// What a device may do with mapped memory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Access {
    /// Nothing: its kernels fault.
    #[default]
    None,
    /// Read it: a kernel that writes faults, and a copy to it is refused.
    Read,
    /// Read and write it.
    ReadWrite,
}

/// Device memory with no address. Clones refer to the same memory, which lasts until they and its
/// mappings are gone.
#[derive(Clone)]
pub struct PhysicalMemory {
    pages: Arc<Pages>,
    device: Device,
}

struct Pages {
    buffer: Buffer,
    device: usize,
    tag: u32,
}

#[derive(Default)]
pub(super) struct Reservations(Mutex<BTreeMap<u64, Reservation>>);

struct Reservation {
    mappings: BTreeMap<u64, Mapping>,
    range: AddressRange,
    /// Devices that are known to have all of `mappings`, which spares copies a look at each.
    known_to: Vec<usize>,
}

struct Mapping {
    buffer: Buffer,
    pages: Arc<Pages>,
    /// By device.
    access: Box<[Access]>,
}

impl Mapping {
    fn end(&self) -> u64 {
        self.buffer.address() + self.buffer.size() as u64
    }
}

impl Reservation {
    fn end(&self) -> u64 {
        self.range.address() + self.range.size() as u64
    }

    fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.mappings.range(..=address).next_back()?;
        (address < mapping.end()).then_some(mapping)
    }

    /// Fails unless `range` is made of whole mappings, with no gap.
    fn check_is_tiled(&self, range: &Range<u64>) -> Result<()> {
        let mut within = self.mappings.range(range.clone());
        let end = within.try_fold(range.start, |at, (&start, it)| {
            (start == at).then(|| it.end())
        });
        (end == Some(range.end))
            .then_some(())
            .ok_or_else(|| not_mapped(range))
    }
}

fn not_mapped(range: &Range<u64>) -> Error {
    error!(InvalidValue, "{range:#x?} is not made of whole mappings")
}

fn check_size(size: usize) -> Result<()> {
    (size != 0 && size.is_multiple_of(MAPPING_GRANULE))
        .then_some(())
        .ok_or_else(|| {
            error!(
                InvalidValue,
                "a size of {size} is no positive multiple of {MAPPING_GRANULE}"
            )
        })
}

impl Reservations {
    pub(super) fn contain(&self, address: u64) -> bool {
        self.find(address, |_| ()).is_some()
    }

    fn find<T>(&self, address: u64, work: impl FnOnce(&mut Reservation) -> T) -> Option<T> {
        let mut all = self.0.lock();
        let (_, reservation) = all.range_mut(..=address).next_back()?;
        (address < reservation.end()).then(|| work(reservation))
    }

    /// Runs `work` on the reservation that holds `size` bytes at `address`, and on their range.
    fn with<T>(
        &self,
        address: u64,
        size: usize,
        work: impl FnOnce(&mut Reservation, Range<u64>) -> Result<T>,
    ) -> Result<T> {
        let done = self.find(address, |reservation| {
            let fits = (1..=reservation.end() - address).contains(&(size as u64));
            fits.then(|| work(reservation, address..address + size as u64))
        });
        done.flatten().unwrap_or_else(|| {
            Err(error!(
                InvalidValue,
                "{size} bytes at {address:#x} are not in one reservation"
            ))
        })
    }
}

impl PhysicalMemory {
    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.pages.buffer.size()
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The note that it was made with.
    pub fn tag(&self) -> u32 {
        self.pages.tag
    }

    /// A number that no other living `PhysicalMemory` has, but for its clones.
    pub fn id(&self) -> u64 {
        self.pages.buffer.address()
    }

    /// A dma-buf for [`Device::import_physical`], in this process or another.
    pub fn export(&self) -> Result<OwnedFd> {
        self.device.check_sharing()?;
        Ok(self.pages.buffer.export()?)
    }
}

impl fmt::Debug for PhysicalMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PhysicalMemory({} on {:?})", self.size(), self.device)
    }
}

impl Device {
    /// Allocates `size` bytes of device memory, a multiple of [`MAPPING_GRANULE`], to be mapped with
    /// [`Runtime::map_raw`]. `tag` is kept with it.
    pub fn create_physical(
        &self,
        placement: Placement,
        size: usize,
        tag: u32,
    ) -> Result<PhysicalMemory> {
        self.check_sharing()?;
        check_size(size)?;
        if placement.is_on_host() {
            return Err(error!(
                NotSupported,
                "only device memory can be mapped at a chosen address"
            ));
        }
        let gpu = &self.state.gpu;
        let memory = as_visible_as_can_be(placement.memory(), gpu);
        let allocate = || Buffer::unmapped(gpu, memory, size).map_err(Error::from);
        let buffer = self.making_room(placement, size as u64, allocate);
        Ok(self.physical(buffer?, tag))
    }

    /// The memory behind a dma-buf. It counts as this device's if the runtime does not have the GPU
    /// that holds it. `tag` is kept with it.
    pub fn import_physical(&self, dma_buf: BorrowedFd<'_>, tag: u32) -> Result<PhysicalMemory> {
        self.check_sharing()?;
        let (memory, holder) = self.examine(dma_buf)?;
        Ok(holder.physical(Buffer::import(&holder.state.gpu, memory)?, tag))
    }

    fn physical(&self, buffer: Buffer, tag: u32) -> PhysicalMemory {
        let device = self.ordinal();
        PhysicalMemory {
            pages: Arc::new(Pages {
                buffer,
                device,
                tag,
            }),
            device: self.clone(),
        }
    }

    /// Sets what this device may do with a range of whole mappings. Unless that only gives access
    /// where there was none, it waits for the device.
    pub fn set_access_raw(&self, address: u64, size: usize, access: Access) -> Result<()> {
        self.runtime.0.context.check()?;
        let range = address..address.saturating_add(size as u64);
        // A mapping is gone for a moment while its rights change.
        if access != Access::ReadWrite || self.may_only_read(range) {
            self.synchronize()?;
        }
        let (gpu, reservations) = (&self.state.gpu, &self.runtime.0.memory.reservations);
        reservations.with(address, size, |reservation, range| {
            reservation.check_is_tiled(&range)?;
            reservation.known_to.clear();
            for (_, mapping) in reservation.mappings.range_mut(range) {
                let (own, holder) = (self.ordinal(), mapping.pages.device);
                if access != Access::None && own != holder {
                    self.check_link(&self.runtime.device(holder)?)?;
                }
                let before = std::mem::take(&mut mapping.access[own]);
                match access {
                    Access::None => mapping.buffer.unshare(gpu)?,
                    _ if access == before => {}
                    // A copy may have mapped it already, and kernels may be using that.
                    Access::ReadWrite if before == Access::None => {
                        mapping.buffer.share_with(gpu)?
                    }
                    _ => mapping
                        .buffer
                        .share_import_with(gpu, access == Access::ReadWrite)?,
                }
                mapping.access[own] = access;
            }
            Ok(())
        })
    }

    /// What this device may do with the mapping that `address` lies in.
    pub fn access_raw(&self, address: u64) -> Result<Access> {
        self.runtime.check_not_forked()?;
        let access = |it: &mut Reservation| Some(it.mapping_at(address)?.access[self.ordinal()]);
        (self
            .runtime
            .0
            .memory
            .reservations
            .find(address, access)
            .flatten())
        .ok_or_else(|| error!(InvalidValue, "nothing is mapped at {address:#x}"))
    }

    /// Whether it has read-only access to any part of `range`.
    pub(crate) fn may_only_read(&self, range: Range<u64>) -> bool {
        let found = self
            .runtime
            .0
            .memory
            .reservations
            .find(range.start, |reservation| {
                let below = reservation.mappings.range(..range.end).rev();
                let mut within = below.take_while(|(_, mapping)| mapping.end() > range.start);
                within.any(|(_, mapping)| mapping.access[self.ordinal()] == Access::Read)
            });
        found == Some(true)
    }

    /// Maps all of `run` for a copy, which needs no access to have been given.
    pub(super) fn reach_run(&self, run: &Allocation) -> Result<bool> {
        let reservations = &self.runtime.0.memory.reservations;
        reservations.with(run.address, run.size as usize, |reservation, range| {
            if reservation.known_to.contains(&self.ordinal()) {
                return Ok(true);
            }
            for (_, mapping) in reservation.mappings.range_mut(range) {
                if !map_if_linked(&mut mapping.buffer, &self.state.gpu)? {
                    return Ok(false);
                }
            }
            let mut all = reservation.mappings.values();
            if all.all(|mapping| mapping.buffer.is_shared_with(&self.state.gpu)) {
                reservation.known_to.push(self.ordinal());
            }
            Ok(true)
        })
    }
}

impl Runtime {
    /// Reserves `size` bytes of addresses, a multiple of [`MAPPING_GRANULE`]. They start at a
    /// multiple of `alignment`, which is zero or a power of two, and at `wish` if that is free.
    pub fn reserve_raw(&self, size: usize, alignment: usize, wish: u64) -> Result<u64> {
        self.0.context.check()?;
        check_size(size)?;
        if alignment.count_ones() > 1 {
            return Err(error!(
                InvalidValue,
                "an alignment of {alignment} is no power of two"
            ));
        }
        let range = AddressRange::reserve(size, alignment, wish)?;
        let address = range.address();
        let reservation = Reservation {
            mappings: BTreeMap::new(),
            range,
            known_to: Vec::new(),
        };
        self.0
            .memory
            .reservations
            .0
            .lock()
            .insert(address, reservation);
        Ok(address)
    }

    /// Undoes [`reserve_raw`](Self::reserve_raw), once nothing is mapped there.
    pub fn unreserve_raw(&self, address: u64, size: usize) -> Result<()> {
        self.0.context.check()?;
        let mut all = self.0.memory.reservations.0.lock();
        match all.get(&address).filter(|found| found.range.size() == size) {
            None => Err(error!(
                InvalidValue,
                "{size} bytes at {address:#x} are not one whole reservation"
            )),
            Some(found) if !found.mappings.is_empty() => Err(error!(
                InvalidValue,
                "the reservation at {address:#x} still has mappings; unmap them first"
            )),
            Some(_) => {
                all.remove(&address);
                Ok(())
            }
        }
    }

    /// Maps all of `memory` at a reserved address. No device has access until it is
    /// [given](Device::set_access_raw). Adjacent mappings count as one [`Allocation`].
    pub fn map_raw(&self, address: u64, memory: &PhysicalMemory) -> Result<()> {
        if !Arc::ptr_eq(&self.0, &memory.device.runtime.0) {
            return Err(error!(
                InvalidDevice,
                "the memory belongs to another runtime"
            ));
        }
        let (gpu, fd) = (&memory.device.state.gpu, memory.export()?);
        let exported = DmaBuf::new(gpu.kfd(), fd.as_fd())?;
        self.0
            .memory
            .reservations
            .with(address, exported.size(), |reservation, range| {
                let below = reservation.mappings.range(..range.end).next_back();
                if below.is_some_and(|(_, other)| other.end() > address) {
                    return Err(error!(
                        InvalidValue,
                        "part of {range:#x?} is mapped already"
                    ));
                }
                let offset = (address - reservation.range.address()) as usize;
                if !offset.is_multiple_of(MAPPING_GRANULE) {
                    return Err(error!(
                        InvalidValue,
                        "{address:#x} is no multiple of {MAPPING_GRANULE}"
                    ));
                }
                let mapping = Mapping {
                    buffer: Buffer::import_at(gpu, exported, &reservation.range, offset)?,
                    pages: memory.pages.clone(),
                    access: vec![Access::None; self.0.devices.len()].into(),
                };
                let run = self
                    .run_at(reservation, address - 1)
                    .map_or(address, |run| run.start)
                    ..self
                        .run_at(reservation, range.end)
                        .map_or(range.end, |run| run.end);
                reservation.mappings.insert(address, mapping);
                reservation.known_to.clear();
                self.list_runs(reservation, range, [run]);
                Ok(())
            })
    }

    /// Undoes the whole mappings that make up a range, after waiting for all work in flight.
    ///
    /// # Safety
    ///
    /// No later work uses the range, until something is mapped there again.
    pub unsafe fn unmap_raw(&self, address: u64, size: usize) -> Result<()> {
        self.0.context.check()?;
        self.work_in_flight().wait()?;
        self.0
            .memory
            .reservations
            .with(address, size, |reservation, range| {
                reservation.check_is_tiled(&range)?;
                let run = self
                    .run_at(reservation, address)
                    .ok_or_else(|| not_mapped(&range))?;
                let rest = [run.start..range.start, range.end..run.end];
                self.list_runs(reservation, run, rest);
                (reservation.mappings.extract_if(range, |_, _| true)).for_each(drop);
                Ok(())
            })
    }

    /// The start and the memory of the one mapping that `address` lies in.
    pub fn mapping_at(&self, address: u64) -> Result<Option<(u64, PhysicalMemory)>> {
        self.check_not_forked()?;
        let found = self.0.memory.reservations.find(address, |reservation| {
            let mapping = reservation.mapping_at(address)?;
            Some((mapping.buffer.address(), mapping.pages.clone()))
        });
        let Some((start, pages)) = found.flatten() else {
            return Ok(None);
        };
        let device = self.device(pages.device)?;
        Ok(Some((start, PhysicalMemory { pages, device })))
    }

    /// The adjacent mappings around `address`.
    fn run_at(&self, reservation: &Reservation, address: u64) -> Option<Range<u64>> {
        reservation.mapping_at(address)?;
        let run = self.0.registry.find(address)?;
        Some(run.address..run.address + run.size)
    }

    /// Puts `runs` in the registry, in the place of all that `old` touches.
    fn list_runs<const N: usize>(
        &self,
        reservation: &Reservation,
        old: Range<u64>,
        runs: [Range<u64>; N],
    ) {
        let runs = runs
            .into_iter()
            .filter(|run| !run.is_empty())
            .filter_map(|run| {
                let device = reservation.mapping_at(run.start)?.pages.device;
                let plain =
                    Allocation::new(MemoryKind::Device, run.start, run.end - run.start, device);
                Some(Allocation {
                    is_mapped: true,
                    ..plain
                })
            });
        self.0.registry.replace(old, runs);
    }
}
