//! The program's own memory, mapped on every device.
//!
//! Devices get it at the host's address, since programs pass that to kernels. The driver maps whole
//! pages, and no address twice, so a first or last page that neighbours may share is a buffer of its
//! own. If the driver refuses the host's address, the memory gets a second one.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use kfd_ioctl::{Buffer, GpuAddress, Memory, PAGE_SIZE};

use super::table::{Allocation, MemoryKind};
use super::{Allocator, DeviceAllocator};
use crate::base::{Mutex, Result, error, rank};
use crate::queue::SyncPoint;

const PAGE: u64 = PAGE_SIZE as u64;

/// How the program's own memory is registered.
#[derive(Debug, Clone, Copy, Default)]
pub struct RegisterOptions {
    /// It is only read. Without shared virtual memory the driver maps no page that the process cannot
    /// write, so those then stay pageable: copies read them, and kernels cannot.
    pub is_only_read: bool,
    /// Devices use it as they do [`Placement::PinnedUncached`](super::Placement::PinnedUncached).
    pub is_uncached: bool,
    /// Devices may cache it, as they do [`Placement::PinnedCached`](super::Placement::PinnedCached), unless it
    /// is uncached too.
    pub is_coarse_grained: bool,
}

#[derive(Default)]
pub(super) struct Registrations {
    state: Mutex<State, { rank::MAPPINGS }>,
    /// Whether there is any registration, which spares uploads a search. Relaxed: it changes under the
    /// lock, and only matters to calls that the program has ordered after the change.
    is_any: AtomicBool,
}

#[derive(Default)]
struct State {
    /// Each registration's end and mapping, which read-only memory lacks. They never overlap.
    by_start: BTreeMap<u64, (u64, Option<Registration>)>,
    /// The partly registered pages, by address, and whether each is uncached.
    edges: HashMap<u64, (Weak<Buffer>, bool)>,
}

struct Registration {
    device_address: GpuAddress,
    pages: Vec<Arc<Buffer>>,
}

impl State {
    fn overlaps(&self, bytes: &Range<u64>) -> bool {
        let last = self.by_start.range(..bytes.end).next_back();
        last.is_some_and(|(_, &(end, _))| end > bytes.start)
    }

    /// Drops `pages`, and forgets the edges among them that nothing else uses.
    fn unmap(&mut self, pages: Vec<Arc<Buffer>>) {
        for buffer in pages {
            let address = buffer.address();
            drop(buffer);
            if let Entry::Occupied(edge) = self.edges.entry(address)
                && edge.get().0.strong_count() == 0
            {
                edge.remove();
            }
        }
    }
}

/// The pages around `bytes`, each stretch with whether it is a partly covered page.
fn stretches(bytes: &Range<u64>) -> impl Iterator<Item = (Range<u64>, bool)> {
    let (first, end) = (bytes.start / PAGE * PAGE, bytes.end.next_multiple_of(PAGE));
    let inner_start = bytes.start.next_multiple_of(PAGE);
    let inner_end = (bytes.end / PAGE * PAGE).max(inner_start);
    [
        (first..inner_start, true),
        (inner_start..inner_end, false),
        (inner_end..end, true),
    ]
    .into_iter()
    .filter(|(pages, _)| !pages.is_empty())
}

impl DeviceAllocator<'_> {
    /// # Safety
    ///
    /// The memory stays mapped until it is unregistered.
    pub(crate) unsafe fn register(
        &self,
        start: NonNull<u8>,
        size: usize,
        tag: u32,
        options: RegisterOptions,
    ) -> Result<u64> {
        let RegisterOptions {
            is_only_read,
            is_uncached,
            is_coarse_grained,
        } = options;
        let memory = match (is_uncached, is_coarse_grained) {
            (true, _) => Memory::HostPagesUncached,
            (false, true) => Memory::HostPagesCached,
            (false, false) => Memory::HostPages,
        };
        let allocator = self.allocator;
        allocator.context.check()?;
        let address = start.as_ptr().expose_provenance() as u64;
        let refuse = |why: &dyn std::fmt::Display| {
            error!(
                InvalidValue,
                "cannot register {size} bytes at {address:#x}: {why}"
            )
        };
        let end = address.checked_add(size as u64);
        let Some(end) = end.filter(|&end| size != 0 && end < u64::MAX - PAGE) else {
            return Err(refuse(&"the range is empty, or wraps around"));
        };

        let (registrations, born) = (&allocator.registrations, allocator.now());
        let mut state = registrations.state.lock();
        if state.overlaps(&(address..end)) || allocator.table.touches(address..end) {
            return Err(error!(
                AlreadyRegistered,
                "{size} bytes at {address:#x} overlap memory that is registered or allocated already; use that as it is, or unregister it first"
            ));
        }
        allocator.evict_lingering(address / PAGE * PAGE..end.next_multiple_of(PAGE));
        // SAFETY: the caller keeps the pages mapped.
        let in_place = unsafe { self.map_in_place(&mut state, address..end, memory) };
        // SAFETY: the caller keeps the pages mapped.
        let registration = match in_place
            .map_or_else(|| unsafe { self.map_apart(start, size, is_uncached) }, Ok)
        {
            Err(error) if is_only_read && error.errno() == Some(libc::EPERM) => None,
            Err(error) if !error.is_out_of_memory() => return Err(refuse(&error)),
            other => Some(other?),
        };
        let device_address =
            (registration.as_ref()).map_or(GpuAddress(address), |it| it.device_address);
        if let Some(Registration { pages, .. }) = &registration {
            allocator.table.register(Allocation {
                device_address,
                tag,
                born,
                is_coherent: memory != Memory::HostPagesCached,
                has_read_only_pages: pages.iter().any(|it| it.has_read_only_pages()),
                ..Allocation::new(MemoryKind::Registered, address, size as u64, self.ordinal())
            });
        }
        state.by_start.insert(address, (end, registration));
        registrations.is_any.store(true, Ordering::Relaxed);
        Ok(device_address.0)
    }

    /// # Safety
    ///
    /// The memory stays mapped until it is unregistered.
    unsafe fn map_in_place(
        &self,
        state: &mut State,
        bytes: Range<u64>,
        memory: Memory,
    ) -> Option<Registration> {
        let is_uncached = memory == Memory::HostPagesUncached;
        let map = |pages: &Range<u64>, is_edge: bool| {
            // A neighbour may come to share the page, and need it coherent.
            let memory = if is_edge && !is_uncached {
                Memory::HostPages
            } else {
                memory
            };
            let first = NonNull::new(std::ptr::with_exposed_provenance_mut(pages.start as usize))?;
            let size = (pages.end - pages.start) as usize;
            // SAFETY: the caller keeps the pages mapped.
            let buffer = unsafe { Buffer::in_place(self.gpu(), first, size, memory) };
            buffer.and_then(|it| self.allocator.map_everywhere(it)).ok()
        };
        let mut mapped = Vec::new();
        for (pages, is_edge) in stretches(&bytes) {
            let edge = state.edges.get(&pages.start).filter(|_| is_edge);
            let buffer = match edge.and_then(|(page, is_it)| Some((page.upgrade()?, *is_it))) {
                // A neighbour's cached page cannot serve, so the memory gets a second address.
                Some((_, false)) if is_uncached => None,
                Some((shared, _)) => Some(shared),
                None => map(&pages, is_edge).map(Arc::new).inspect(|new| {
                    if is_edge {
                        (state.edges).insert(pages.start, (Arc::downgrade(new), is_uncached));
                    }
                }),
            };
            let Some(buffer) = buffer else {
                state.unmap(mapped);
                return None;
            };
            mapped.push(buffer);
        }
        Some(Registration {
            device_address: GpuAddress(bytes.start),
            pages: mapped,
        })
    }

    /// # Safety
    ///
    /// The memory stays mapped until it is unregistered.
    unsafe fn map_apart(
        &self,
        start: NonNull<u8>,
        size: usize,
        is_uncached: bool,
    ) -> kfd_ioctl::Result<Registration> {
        // SAFETY: the caller keeps the pages mapped.
        let pages = unsafe { Buffer::from_user_pages(self.gpu(), start, size, is_uncached) }?;
        Ok(Registration {
            device_address: GpuAddress(pages.address()) + start.addr().get() as u64 % PAGE,
            pages: vec![Arc::new(self.allocator.map_everywhere(pages)?)],
        })
    }
}

impl Allocator {
    pub(crate) fn map_everywhere(&self, mut buffer: Buffer) -> kfd_ioctl::Result<Buffer> {
        (self.context.gpus().iter()).try_for_each(|gpu| buffer.share_with(gpu))?;
        Ok(buffer)
    }

    /// Whether `bytes`, which start in pageable memory, run on into some that devices can write.
    #[inline]
    pub(crate) fn runs_into_registered(&self, bytes: Range<u64>) -> bool {
        let is_any = &self.registrations.is_any;
        is_any.load(Ordering::Relaxed) && self.table.touches(bytes)
    }

    /// Whether `address` is in read-only memory that stayed pageable when it was registered.
    pub(crate) fn is_registered_as_pageable(&self, address: u64) -> bool {
        let Registrations { state, is_any } = &self.registrations;
        is_any.load(Ordering::Relaxed) && !self.has_svm() && {
            let state = state.lock();
            let last = state.by_start.range(..=address).next_back();
            last.is_some_and(|(_, (end, mapping))| address < *end && mapping.is_none())
        }
    }

    /// Ends the registration at `address`, after the work that can reach it. The call waits for that work
    /// on the registration's device, as ROCm does, and on others unless it stands still.
    pub(crate) fn unregister(&self, address: u64) -> Result<()> {
        self.context.check()?;
        let mut users = SyncPoint::default();
        let is_meant = |it: &Allocation| (it.kind, it.address) == (MemoryKind::Registered, address);
        if let Some(found) = self.table.find(address).filter(is_meant) {
            let own = self.device(found.device).gpu();
            users = self.users_of(&found);
            (self.work_since(found.born, |gpu| Arc::ptr_eq(gpu, own))).wait()?;
            self.wait_patiently(&users)?;
            self.forget_advice(&found);
        }
        let Registrations { state, is_any } = &self.registrations;
        let mut state = state.lock();
        let Some((_, registration)) = state.by_start.remove(&address) else {
            return Err(error!(
                NotRegistered,
                "{address:#x} is not the start of registered memory"
            ));
        };
        is_any.store(!state.by_start.is_empty(), Ordering::Relaxed);
        if let Some(ended) = registration {
            self.table.unregister(address, ended.device_address);
            for pages in &ended.pages {
                let range = pages.address()..pages.address() + pages.size() as u64;
                self.linger(range, pages.clone(), &users);
            }
            state.unmap(ended.pages);
        }
        Ok(())
    }
}
