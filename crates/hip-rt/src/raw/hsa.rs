//! What `libhsa-runtime64.so.1` needs beyond HIP's functions.
//!
//! HSA sees the GPUs that `HIP_VISIBLE_DEVICES` hides. They are in [a runtime of their own](open_hidden),
//! which costs a process nothing until HSA puts memory on one.

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;

pub use aql_queue::spawn_helper;
use kfd_ioctl::{Gpu, HdpFlush, PAGE_SIZE};

use crate::base::{Result, error};
use crate::device::{Device, Runtime};
pub use crate::device::{Machine, MachineGpu, open_hidden, open_runtimes};
use crate::ipc::{self, IpcHandle, Subject, Ticket};
pub use crate::memory::LockedPages;
use crate::memory::{Access, Allocation, Placement};
use crate::stream::Stream;

/// HSA's handles have half the size of HIP's.
pub type ShortHandle = [u8; 32];

/// The driver's handle of a device.
pub fn gpu_of(device: &Device) -> &Arc<Gpu> {
    device.gpu()
}

/// A stream that no work of the program's can hold up, and that no capture restricts.
pub fn own_stream(device: &Device) -> Stream {
    device.private_stream()
}

/// Makes kernels that follow a wait see what the host has stored through a BAR, as HSA's users do.
pub fn expect_host_stores() {
    aql_queue::expect_stores_through_bar();
    for context in open_runtimes().map(|runtime| &runtime.0.context) {
        (context.gpus().iter()).for_each(|gpu| context.health(gpu).owe_flush());
    }
}

/// Makes the stream's next work see what the host has stored in the memory of `owners` through their BARs.
/// UCX and Open MPI store small messages and sums that way, and then copy them on.
pub fn show_host_stores<'a>(
    stream: &Stream,
    owners: impl Iterator<Item = &'a Device>,
) -> Result<()> {
    stream.device().check()?;
    owners
        .filter_map(|owner| owner.state.code.flush())
        .for_each(HdpFlush::start);
    stream.begin_work()?.acquire_at_next_dispatch();
    Ok(())
}

/// Allocates memory that starts on a page, and that a reset of the device leaves alone.
pub fn allocate(device: &Device, placement: Placement, size: usize) -> Result<u64> {
    device.memory().allocate_pages(placement, size)
}

/// The start of all that [`allocate`], [`attach`] and [`import`] made, and that is still there.
pub fn allocations(runtime: &Runtime) -> Vec<u64> {
    runtime.0.allocator.made_by_hsa()
}

/// The start of each allocation that a reset of `device` would free.
pub fn lost_in_reset(device: &Device) -> Vec<u64> {
    device.memory().lost_in_reset()
}

/// Whether `address` lies in memory that came from a handle or a dma-buf.
pub fn is_import(runtime: &Runtime, address: u64) -> bool {
    runtime.0.allocator.is_import(address)
}

/// Lets every device of `device`'s runtime reach `size` bytes of the program's own memory.
///
/// # Safety
///
/// The memory stays mapped while the result lives.
pub unsafe fn lock(
    device: &Device,
    start: NonNull<u8>,
    size: usize,
    is_uncached: bool,
) -> Result<LockedPages> {
    // SAFETY: the caller keeps the memory mapped.
    unsafe { device.memory().lock_pages(start, size, is_uncached) }
}

/// Lets `user`, of any runtime, reach one of `runtime`'s allocations for the rest of its life. Returns
/// false where the hardware has no way.
pub fn allow_access(runtime: &Runtime, allocation: &Allocation, user: &Device) -> Result<bool> {
    runtime.0.allocator.lend_to(allocation, user.gpu())
}

/// Whether `user`, of any runtime, has one of `runtime`'s allocations mapped.
pub fn has_access(runtime: &Runtime, allocation: &Allocation, user: &Device) -> bool {
    runtime.0.allocator.is_mapped_on(allocation, user.gpu())
}

/// The reserved range that `address` lies in.
pub fn reservation_at(runtime: &Runtime, address: u64) -> Option<Range<u64>> {
    runtime.0.allocator.reservation_at(address)
}

/// Whether a range is made of whole mappings, as one that is unmapped must be.
pub fn is_whole_mappings(runtime: &Runtime, address: u64, size: usize) -> bool {
    runtime.0.allocator.is_whole_mappings(address, size)
}

/// What the host may do with the mapping that `address` lies in.
pub fn host_access(runtime: &Runtime, address: u64) -> Result<Access> {
    runtime.0.allocator.host_access(address)
}

/// An allocation that `range` touches, and whose pages hold all of it.
pub fn in_pages_of(runtime: &Runtime, range: Range<u64>) -> Option<Allocation> {
    runtime.0.allocator.in_pages_of(range)
}

/// A dma-buf that holds `size` bytes at `address`, which lie in the pages of `allocation`, and their offset in it.
pub fn export(
    runtime: &Runtime,
    allocation: &Allocation,
    address: u64,
    size: u64,
) -> Result<(OwnedFd, u64)> {
    (runtime.0.allocator).export_around(allocation, address, size)
}

/// Maps all of a dma-buf, on the device that holds it or else on one with a link to that. With no such
/// device it fails if it `needs_link`, and otherwise the driver moves the memory to the host.
pub fn import(runtime: &Runtime, dma_buf: BorrowedFd<'_>, needs_link: bool) -> Result<u64> {
    (runtime.0.allocator).import_anywhere(dma_buf, (0, None), needs_link, ())
}

/// As [`share_raw`](super::RuntimeIpcExt::share_raw).
pub fn share(runtime: &Runtime, address: u64) -> Result<ShortHandle> {
    let handle: IpcHandle = runtime.0.allocator.share(address)?;
    Ok(Ticket::from_handle(&handle, Subject::Memory)?.to_short(Subject::Memory))
}

/// As [`import`], for the allocation that [`share`] made `handle` for.
pub fn attach(runtime: &Runtime, handle: &ShortHandle, needs_link: bool) -> Result<u64> {
    runtime.0.context.check()?;
    let ticket = Ticket::from_short(handle, Subject::Memory)?;
    let (fd, [offset, size], receipt) = runtime.0.sharing.connections.open(ticket)?;
    (runtime.0.allocator).import_anywhere(fd.as_fd(), (offset, Some(size)), needs_link, receipt)
}

/// A page of zeros that other processes can map.
pub fn shareable_page() -> Result<File> {
    ipc::shared_file(PAGE_SIZE)
        .map_err(|why| error!(OutOfMemory, "cannot make a page to share: {why}"))
}

/// Offers a [`shareable_page`] that is mapped at `address`, until [`withdraw_page`].
pub fn share_page(runtime: &Runtime, address: u64, page: Arc<File>) -> Result<ShortHandle> {
    let open = move || Some((page.try_clone().ok()?.into(), [0; 2]));
    Ok((runtime.0.sharing.offer(address, open)?).to_short(Subject::Event))
}

/// Makes the handles of the page at `address` stale.
pub fn withdraw_page(runtime: &Runtime, address: u64) {
    runtime.0.sharing.withdraw(address);
}

/// The page that [`share_page`] made `handle` for.
pub fn open_page(runtime: &Runtime, handle: &ShortHandle) -> Result<File> {
    let ticket = Ticket::from_short(handle, Subject::Event)?;
    Ok(runtime.0.sharing.connections.open(ticket)?.0.into())
}
