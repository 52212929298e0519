//! What the driver is told about memory that it can migrate: managed memory where it has shared
//! virtual memory, and all of the program's own once GPUs retry their faults.
//!
//! | | Without shared virtual memory | With it | With retried faults too |
//! |---|---|---|---|
//! | A kernel uses pages that are on the host | Over the bus | Over the bus | They move to its device, 2 MiB at a time |
//! | A prefetch | Moves nothing | Moves them in the stream's order | The same |
//! | A preferred location, or a device that will use the pages | No effect | No effect | A fault leaves the pages there, or where they are |
//! | Coarse-grained advice | No effect | Devices cache the pages | The same |
//! | Memory from `malloc`, stacks and mapped files | Kernels fault | Kernels fault | Kernels use it, and it takes advice and prefetches |
//!
//! Linux leaves pages on the host if the device has no room or is an APU. Without retried faults, it also
//! does so unless xGMI joins all visible devices.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use kfd_ioctl::uapi::{SVM_FLAG_COHERENT, SVM_FLAG_GPU_READ_MOSTLY};
use kfd_ioctl::{Attribute, Buffer, Gpu, Kfd, Location, PAGE_SIZE};

use super::Allocator;
use super::advice::{Advice, Advised, Processor};
use super::heap::LARGEST_SHARED;
use super::table::Allocation;
use crate::base::{Error, Result, error};

/// A prefetch that waits for its turn in a stream.
pub(crate) struct Migration {
    kfd: Arc<Kfd>,
    pages: Range<u64>,
    to: Location,
}

impl Migration {
    /// A prefetch is a hint, and the pages stay usable wherever a failure leaves them.
    pub(crate) fn run(self) {
        // SAFETY: this changes no GPU's access.
        let _ = unsafe { (self.kfd).set_attributes(self.pages, &[Attribute::Prefetch(self.to)]) };
    }
}

fn whole_pages(address: u64, size: u64) -> Range<u64> {
    const PAGE: u64 = PAGE_SIZE as u64;
    address / PAGE * PAGE..(address + size).saturating_add(PAGE - 1) / PAGE * PAGE
}

fn refusal(address: u64, size: usize, error: kfd_ioctl::Error) -> Error {
    match error.errno() {
        Some(libc::EFAULT | libc::EADDRINUSE | libc::EINVAL) => error!(
            InvalidValue,
            "{size} bytes at {address:#x} are neither in one allocation nor all the program's own memory"
        ),
        _ => error.into(),
    }
}

impl Allocator {
    fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.devices.iter().map(|device| &*device.agent.gpu)
    }

    fn kfd(&self) -> &Arc<Kfd> {
        self.devices[0].agent.gpu.kfd()
    }

    /// Whether the driver has shared virtual memory, which all devices agree on.
    pub(super) fn has_svm(&self) -> bool {
        self.devices[0].agent.gpu.node().has_svm
    }

    /// Whether an allocation can migrate, or with `None` the program's own memory.
    pub(super) fn can_migrate(&self, allocation: Option<&Allocation>) -> bool {
        self.has_svm() && allocation.map_or(self.reaches_pageable, |it| it.is_managed)
    }

    fn gpu_id(&self, ordinal: usize) -> u32 {
        self.devices[ordinal].agent.gpu.node().gpu_id
    }

    fn location(&self, processor: Processor) -> Location {
        match processor {
            Processor::Device(ordinal) => Location::Gpu(self.gpu_id(ordinal)),
            Processor::Host => Location::Host,
        }
    }

    fn processor(&self, location: Location) -> Option<Processor> {
        match location {
            Location::Gpu(id) => {
                (self.gpus().position(|gpu| gpu.node().gpu_id == id)).map(Processor::Device)
            }
            Location::Host => Some(Processor::Host),
        }
    }

    /// Passes on advice for a range that can migrate, as ROCm does.
    pub(super) fn tell_driver(&self, address: u64, size: usize, advice: Advice) -> Result<()> {
        let attribute = match advice {
            Advice::ReadMostly(is) => Attribute::Flags(SVM_FLAG_GPU_READ_MOSTLY, is),
            Advice::CoarseGrained(is) => Attribute::Flags(SVM_FLAG_COHERENT, !is),
            Advice::PreferredPlace(place) => {
                Attribute::Preferred(place.map(|it| self.location(it)))
            }
            Advice::UsedBy(Processor::Device(user), true) => {
                Attribute::AccessInPlace(self.gpu_id(user))
            }
            Advice::UsedBy(Processor::Device(user), false) => Attribute::Access(self.gpu_id(user)),
            Advice::UsedBy(Processor::Host, _) => return Ok(()),
        };
        let pages = whole_pages(address, size as u64);
        // SAFETY: every device has access to such memory already, and keeps it.
        unsafe { self.kfd().set_attributes(pages, &[attribute]) }
            .map_err(|error| refusal(address, size, error))
    }

    /// The advice on the program's own memory. Only the driver keeps that, since only it learns when the
    /// memory is unmapped.
    pub(super) fn ask_driver(&self, address: u64, size: usize) -> Result<Advised> {
        let known = (self.kfd()).attributes(whole_pages(address, size as u64), self.gpus());
        let known = known.map_err(|error| refusal(address, size, error))?;
        let in_place = known.in_place.iter().map(|&id| Location::Gpu(id));
        let is_uniform = (known.set_flags | known.clear_flags) & SVM_FLAG_COHERENT != 0;
        Ok(Advised {
            is_read_mostly: known.set_flags & SVM_FLAG_GPU_READ_MOSTLY != 0,
            preferred_place: known.preferred.and_then(|it| self.processor(it)),
            last_prefetch: known.prefetch.and_then(|it| self.processor(it)),
            users: in_place.filter_map(|it| self.processor(it)).collect(),
            is_coarse_grained: is_uniform.then_some(known.set_flags & SVM_FLAG_COHERENT == 0),
        })
    }

    /// The move of a range that can migrate. With only APUs there is nowhere to move it to.
    pub(super) fn migration(&self, address: u64, size: usize, to: Processor) -> Option<Migration> {
        (!self.gpus().all(Gpu::is_integrated)).then(|| Migration {
            kfd: self.kfd().clone(),
            pages: whole_pages(address, size as u64),
            to: self.location(to),
        })
    }

    /// Rids a new managed allocation's pages of what their last owner left, and says whether that zeroed
    /// them. A free is too early for this: that owner's kernels and prefetches may still be queued.
    ///
    /// # Safety
    ///
    /// The pages around the range are a managed heap's, and nothing else has them.
    #[cold]
    pub(super) unsafe fn recycle_pages(&self, address: u64, size: u64) -> bool {
        if !self.has_svm() || size > LARGEST_SHARED {
            return false;
        }
        let pages = whole_pages(address, size.max(1));
        // A GPU that still has the pages mapped would never fault, and so never get them. Linux 6 does not
        // unmap them when their access ends, so they are replaced.
        let is_renewed = self.reaches_pageable
            && NonNull::new(std::ptr::with_exposed_provenance_mut(pages.start as usize))
                .is_some_and(|first| {
                    // SAFETY: the caller has the pages to itself, and GPUs retry their faults.
                    unsafe { Buffer::renew_managed(first, (pages.end - pages.start) as usize) }
                        .is_ok()
                });
        if is_renewed {
            // This makes them a range of their own, so that a fault moves none of their neighbours.
            self.give_access(pages, &[]);
        } else if self.advice.has_left_any() {
            self.reset_advice(address, size);
        }
        is_renewed
    }

    /// Brings managed pages back to the host in one move, with no advice.
    pub(super) fn reset_advice(&self, address: u64, size: u64) {
        let defaults = [
            Attribute::Preferred(None),
            Attribute::Prefetch(Location::Host),
            Attribute::Flags(SVM_FLAG_GPU_READ_MOSTLY, false),
            Attribute::Flags(SVM_FLAG_COHERENT, true),
        ];
        self.give_access(whole_pages(address, size.max(1)), &defaults);
    }

    fn give_access(&self, pages: Range<u64>, with: &[Attribute]) {
        let users = self.gpus().map(|gpu| Attribute::Access(gpu.node().gpu_id));
        let attributes = Vec::from_iter(with.iter().copied().chain(users));
        // SAFETY: every device has access to managed memory already, and has it afterwards. The driver
        // fails only if it has no memory for its list of ranges.
        let _ = unsafe { self.kfd().set_attributes(pages, &attributes) };
    }
}
