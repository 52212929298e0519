//! Virtual memory management: address ranges and physical memory are allocated apart, and then mapped.
//!
//! The compute driver fixes a buffer's address when it is made. So each mapping is a further buffer,
//! made by exporting the memory as a dma-buf and importing that at the address.

mod abandon;
mod access;
mod physical;

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;

use kfd_ioctl::{AddressRange, Buffer, DmaBuf, Gpu, PAGE_SIZE};

use super::activity::Moment;
use super::table::{Allocation, MemoryKind};
use super::{Allocator, DeviceAllocator};
use crate::base::{Error, Mutex, Result, error, rank};
use crate::queue::SyncPoint;
pub use access::Access;
pub(crate) use physical::PhysicalPages;

/// What divides the address and size of every reservation and mapping.
pub const MAPPING_GRANULE: usize = PAGE_SIZE;

#[derive(Default)]
pub(super) struct Reservations(Mutex<BTreeMap<u64, Reservation>, { rank::MAPPINGS }>);

struct Reservation {
    mappings: BTreeMap<u64, Mapping>,
    range: AddressRange,
    /// Devices on which all of `mappings` are known to be mapped, so that a copy need not check each.
    known_to: Vec<usize>,
    /// Whether the host has ever been given access to a part of it.
    is_used_by_host: bool,
}

struct Mapping {
    buffer: Buffer,
    pages: Arc<PhysicalPages>,
    /// By device.
    access: Box<[Access]>,
    host_access: Access,
    born: Moment,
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

impl Allocator {
    /// Reserves `size` bytes of addresses, a multiple of `MAPPING_GRANULE`.
    pub(crate) fn reserve(&self, size: usize, alignment: usize, wish: u64) -> Result<u64> {
        self.context.check()?;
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
            is_used_by_host: false,
        };
        self.reservations.0.lock().insert(address, reservation);
        Ok(address)
    }

    /// Ends a reservation in which nothing is mapped.
    pub(crate) fn unreserve(&self, address: u64, size: usize) -> Result<()> {
        self.context.check()?;
        let mut all = self.reservations.0.lock();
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

    /// Undoes the whole mappings that make up a range, after the work that can reach them. If that
    /// work stands still, the call returns first.
    ///
    /// # Safety
    ///
    /// No later work uses the range, until something is mapped there again.
    pub(crate) unsafe fn unmap(&self, address: u64, size: usize) -> Result<()> {
        self.context.check()?;
        let users = self.users_of_mappings(address, size, |_| true)?;
        self.wait_patiently(&users)?;
        self.reservations.with(address, size, |reservation, range| {
            reservation.check_is_tiled(&range)?;
            let run = self
                .run_at(reservation, address)
                .ok_or_else(|| not_mapped(&range))?;
            let rest = [run.start..range.start, range.end..run.end];
            self.list_runs(reservation, run, rest);
            for (start, mapping) in reservation.mappings.extract_if(range, |_, _| true) {
                self.linger(start..mapping.end(), mapping, &users);
            }
            Ok(())
        })
    }

    /// The unfinished work that could be using a range of whole mappings, on the GPUs that `is_meant` picks.
    fn users_of_mappings(
        &self,
        address: u64,
        size: usize,
        is_meant: impl Fn(&Arc<Gpu>) -> bool,
    ) -> Result<SyncPoint> {
        let oldest = self
            .reservations
            .with(address, size, |reservation, range| {
                reservation.check_is_tiled(&range)?;
                let gpus = self.context.gpus().iter().filter(|gpu| is_meant(gpu));
                Ok(Vec::from_iter(gpus.filter_map(|gpu| {
                    let within = reservation.mappings.range(range.clone()).map(|it| it.1);
                    let mapped = within.filter(|it| it.buffer.is_shared_with(gpu));
                    Some((gpu, mapped.map(|it| it.born).min()?))
                })))
            })?;
        let mut users = SyncPoint::default();
        for (gpu, born) in oldest {
            users.include(&self.work_since(born, |other| Arc::ptr_eq(other, gpu)));
        }
        Ok(users)
    }

    /// The addresses and the memory of the one mapping that `address` lies in.
    pub(crate) fn mapping_at(
        &self,
        address: u64,
    ) -> Result<Option<(Range<u64>, Arc<PhysicalPages>)>> {
        self.check_not_forked()?;
        let found = self.reservations.find(address, |reservation| {
            let mapping = reservation.mapping_at(address)?;
            Some((
                mapping.buffer.address()..mapping.end(),
                mapping.pages.clone(),
            ))
        });
        Ok(found.flatten())
    }

    /// The reserved range that `address` lies in.
    pub(crate) fn reservation_at(&self, address: u64) -> Option<Range<u64>> {
        self.check_not_forked().ok()?;
        (self.reservations).find(address, |it| it.range.address()..it.end())
    }

    /// Whether [`unmap`](Self::unmap) would take this range.
    pub(crate) fn is_whole_mappings(&self, address: u64, size: usize) -> bool {
        let check = |it: &mut Reservation, range| it.check_is_tiled(&range);
        self.context.check().is_ok() && self.reservations.with(address, size, check).is_ok()
    }

    /// The adjacent mappings around `address`.
    fn run_at(&self, reservation: &Reservation, address: u64) -> Option<Range<u64>> {
        reservation.mapping_at(address)?;
        let run = self.table.find(address)?;
        Some(run.address..run.address + run.size)
    }

    /// Puts `runs` in the address table, in the place of all that `old` touches.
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
                    is_synchronous: reservation.is_used_by_host,
                    ..plain
                })
            });
        self.table.replace(old, runs);
    }
}

impl DeviceAllocator<'_> {
    /// Maps the first `size` bytes of `pages`, which are this device's, at a reserved address. It waits
    /// for any work that could still be using an earlier mapping there.
    pub(crate) fn map(&self, address: u64, size: usize, pages: &Arc<PhysicalPages>) -> Result<()> {
        check_size(size)?;
        let (gpu, fd) = (self.gpu(), self.export_physical(pages)?);
        let exported = DmaBuf::new(gpu.kfd(), fd.as_fd())?;
        let whole = exported.size();
        if size > whole {
            return Err(error!(
                InvalidValue,
                "{size} bytes cannot be mapped of memory that has {whole}"
            ));
        }
        let (allocator, reservations) = (self.allocator, &self.allocator.reservations);
        allocator.await_lingering(address..address.saturating_add(size as u64))?;
        let born = allocator.now();
        reservations.with(address, size, |reservation, range| {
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
                buffer: Buffer::import_part_at(gpu, exported, 0..size, &reservation.range, offset)?,
                pages: pages.clone(),
                access: vec![Access::None; self.allocator.devices.len()].into(),
                host_access: Access::None,
                born,
            };
            let before = allocator.run_at(reservation, address - 1);
            let after = allocator.run_at(reservation, range.end);
            let run = before.map_or(address, |it| it.start)..after.map_or(range.end, |it| it.end);
            reservation.mappings.insert(address, mapping);
            reservation.known_to.clear();
            self.allocator.list_runs(reservation, range, [run]);
            Ok(())
        })
    }
}
