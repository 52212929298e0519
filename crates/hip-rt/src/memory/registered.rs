//! The program's own memory, mapped on every device.
//!
//! Devices get it at the host's address, since programs pass that to kernels. The driver maps whole
//! pages, and no address twice, so a first or last page that neighbours may share is a buffer of its
//! own. Memory that overlaps what devices already have gets a second address.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use kfd_ioctl::{Buffer, PAGE_SIZE};
use parking_lot::Mutex;

use super::{Allocation, MemoryKind};
use crate::error::error;
use crate::{Device, Result, Runtime};

const PAGE: u64 = PAGE_SIZE as u64;

#[derive(Default)]
pub(super) struct Registrations(Mutex<State>);

#[derive(Default)]
struct State {
    /// Those that start at each address, and how many of them are not yet undone.
    by_start: HashMap<u64, (Vec<Registration>, usize)>,
    /// The partly registered pages, by address.
    edges: HashMap<u64, Arc<Buffer>>,
}

struct Registration {
    device_address: u64,
    pages: Vec<Arc<Buffer>>,
}

impl State {
    /// Drops `pages`, and the edges among them that nothing else uses.
    fn let_go(&mut self, pages: Vec<Arc<Buffer>>) {
        for buffer in pages {
            let address = buffer.address();
            drop(buffer);
            if let Entry::Occupied(edge) = self.edges.entry(address)
                && Arc::strong_count(edge.get()) == 1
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

impl Device {
    /// Lets every device reach `size` bytes of the program's own memory, until
    /// [`Runtime::unregister_raw`]. Returns their address in kernels, which is the host's unless
    /// they overlap other registered or pinned memory. `tag` is kept with them.
    ///
    /// # Safety
    ///
    /// The memory stays mapped and writable until then.
    #[doc(hidden)]
    pub unsafe fn register_raw(&self, start: NonNull<u8>, size: usize, tag: u32) -> Result<u64> {
        let runtime = &self.runtime.0;
        runtime.context.check()?;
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

        let mut state = runtime.memory.registrations.0.lock();
        // SAFETY: the caller keeps the pages mapped.
        let in_place = unsafe { self.map_in_place(&mut state, address..end) };
        // SAFETY: as above.
        let registration = match in_place.map_or_else(|| unsafe { self.map_apart(start, size) }, Ok)
        {
            Err(error) if !error.is_out_of_memory() => return Err(refuse(&error)),
            other => other?,
        };
        let device_address = registration.device_address;
        runtime.registry.register(Allocation {
            device_address,
            ..self.describe(MemoryKind::Registered, address, size as u64, tag)
        });
        let (all, live) = state.by_start.entry(address).or_default();
        all.push(registration);
        *live += 1;
        Ok(device_address)
    }

    /// # Safety
    ///
    /// As for [`register_raw`](Self::register_raw).
    unsafe fn map_in_place(&self, state: &mut State, bytes: Range<u64>) -> Option<Registration> {
        if self.runtime.0.registry.touches(bytes.clone()) {
            return None;
        }
        let map = |pages: &Range<u64>| {
            let first = NonNull::new(std::ptr::with_exposed_provenance_mut(pages.start as usize))?;
            let size = (pages.end - pages.start) as usize;
            // SAFETY: the caller keeps the pages mapped.
            let buffer = unsafe { Buffer::in_place(&self.state.gpu, first, size) };
            buffer.and_then(|it| self.runtime.map_everywhere(it)).ok()
        };
        let mut mapped = Vec::new();
        for (pages, is_edge) in stretches(&bytes) {
            let shared = state.edges.get(&pages.start).filter(|_| is_edge).cloned();
            let Some(buffer) = shared.or_else(|| map(&pages).map(Arc::new)) else {
                state.let_go(mapped);
                return None;
            };
            if is_edge {
                state.edges.insert(pages.start, buffer.clone());
            }
            mapped.push(buffer);
        }
        Some(Registration {
            device_address: bytes.start,
            pages: mapped,
        })
    }

    /// # Safety
    ///
    /// As for [`register_raw`](Self::register_raw).
    unsafe fn map_apart(&self, start: NonNull<u8>, size: usize) -> kfd_ioctl::Result<Registration> {
        // SAFETY: the caller keeps the pages mapped.
        let pages = unsafe { Buffer::from_user_pages(&self.state.gpu, start, size) }?;
        Ok(Registration {
            device_address: pages.address() + start.addr().get() as u64 % PAGE,
            pages: vec![Arc::new(self.runtime.map_everywhere(pages)?)],
        })
    }
}

impl Runtime {
    pub(crate) fn map_everywhere(&self, mut buffer: Buffer) -> kfd_ioctl::Result<Buffer> {
        (self.0.context.gpus().iter()).try_for_each(|gpu| buffer.share_with(gpu))?;
        Ok(buffer)
    }

    /// Undoes one [`Device::register_raw`] at `address`, after waiting for all work in flight. If
    /// there are several, nothing says which, so all stay until the last is undone.
    #[doc(hidden)]
    pub fn unregister_raw(&self, address: u64) -> Result<()> {
        self.0.context.check()?;
        self.work_in_flight().wait()?;
        let mut state = self.0.memory.registrations.0.lock();
        let Entry::Occupied(mut entry) = state.by_start.entry(address) else {
            return Err(error!(
                NotRegistered,
                "{address:#x} is not the start of registered memory"
            ));
        };
        entry.get_mut().1 -= 1;
        if entry.get().1 == 0 {
            for ended in entry.remove().0 {
                self.0.registry.unregister(address, ended.device_address);
                state.let_go(ended.pages);
            }
        }
        Ok(())
    }
}
