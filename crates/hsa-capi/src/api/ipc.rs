//! Memory and signals for other processes, and dma-bufs for other drivers.

use std::os::fd::{BorrowedFd, IntoRawFd};

use hip_rt::raw::hsa::{self, ShortHandle};
use hip_rt::{ErrorKind, Runtime};

use super::memory::{allow_access, release};
use crate::abi::Status;
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{List, Out, nonzero, required};
use crate::state::agent::{Agent, any_runtime};
use crate::state::memory::{Found, around, around_pages, find};
use crate::state::signal::Signal;
use crate::state::system::System;

/// The handle is for the whole allocation, and is the same each time, so that others may cache by it.
#[export]
fn hsa_amd_ipc_memory_create(
    _: &System,
    address: u64,
    size: usize,
    handle: Out<ShortHandle>,
) -> Result {
    let (address, handle) = (nonzero(address, "the address")?, handle.required()?);
    let found = around(address, size as u64)
        .ok()
        .filter(|it| it.allocation.address == address);
    let found = found.ok_or_else(|| {
        failure!(
            INVALID_ARGUMENT,
            "{size} bytes at {address:#x} are not the start of one allocation"
        )
    })?;
    handle.set(hsa::share(found.runtime, address)?)
}

/// Imports in HIP's runtime. If no GPU of that has a link to the memory, it may be a hidden GPU's own.
/// Each of `users` gets access, or with none, every GPU that can.
fn import(
    system: &'static System,
    users: &[Agent],
    open: impl Fn(&Runtime, bool) -> hip_rt::Result<u64>,
) -> Result<Found> {
    let first = any_runtime()?;
    let address = open(first, true).or_else(|error| match error.kind() {
        ErrorKind::PeerAccessUnsupported => (hsa::open_hidden()
            .and_then(|hidden| open(&hidden, true)))
        .or_else(|_| open(first, false)),
        _ => Err(error),
    })?;
    let found = around(address, 0)?;
    if users.is_empty() {
        system
            .agents()
            .for_each(|user| drop(allow_access(&found, &[user])));
    } else if let Err(failure) = allow_access(&found, users) {
        release(system, &found)?;
        return Err(failure);
    }
    Ok(found)
}

#[export]
fn hsa_amd_ipc_memory_attach(
    system: &'static System,
    handle: Option<&ShortHandle>,
    size: usize,
    count: u32,
    agents: List<u64>,
    address: Out<u64>,
) -> Result {
    let (address, handle) = (address.required()?, required(handle, "the handle")?);
    let users = system.agents_in(agents.items(count as usize, "the list of agents")?)?;
    let found = import(system, &users, |runtime, needs_link| {
        hsa::attach(runtime, handle, needs_link)
    })?;
    let whole = found.allocation.size;
    if size as u64 > whole.next_multiple_of(kfd_ioctl::PAGE_SIZE as u64) {
        release(system, &found)?;
        return Err(failure!(
            INVALID_ARGUMENT,
            "the handle is for {whole} bytes, not {size}"
        ));
    }
    address.set(found.allocation.address)
}

fn detach(system: &System, address: u64) -> Result {
    match find(address).filter(|it| it.allocation.address == address && it.is_import()) {
        Some(found) => release(system, &found),
        None => Err(failure!(
            INVALID_ARGUMENT,
            "{address:#x} is not the start of attached memory"
        )),
    }
}

#[export]
fn hsa_amd_ipc_memory_detach(system: &System, address: u64) -> Result {
    detach(system, address)
}

#[export]
fn hsa_amd_ipc_signal_create(system: &System, signal: u64, handle: Out<ShortHandle>) -> Result {
    let (handle, signal) = (handle.required()?, system.signals.get(signal)?);
    let Some((page, file)) = &signal.page else {
        return Err(failure!(
            INVALID_ARGUMENT,
            "make the signal with HSA_AMD_SIGNAL_IPC"
        ));
    };
    handle.set(hsa::share_page(
        any_runtime()?,
        page.as_ptr().addr() as u64,
        file.clone(),
    )?)
}

#[export]
fn hsa_amd_ipc_signal_attach(
    system: &System,
    handle: Option<&ShortHandle>,
    signal: Out<u64>,
) -> Result {
    let (handle, signal) = (required(handle, "the handle")?, signal.required()?);
    signal.set(
        system
            .signals
            .add(Signal::in_page(hsa::open_page(any_runtime()?, handle)?)?),
    )
}

fn export_range(address: u64, size: usize, fd: Out<i32>, offset: Out<u64>, flags: u64) -> Result {
    /// `HSA_AMD_DMABUF_MAPPING_TYPE_PCIE`
    const OVER_PCIE: u64 = 1;

    let (fd, offset) = (fd.required()?, offset.required()?);
    let found = around_pages(
        nonzero(address, "the address")?,
        nonzero(size, "the size")? as u64,
    )?;
    if flags > OVER_PCIE {
        return Err(failure!(
            INVALID_ARGUMENT,
            "{flags:#x} is no type of mapping"
        ));
    } else if !found.is_on_device() {
        return Err(failure!(
            INVALID_AGENT,
            "only a GPU's memory can be exported"
        ));
    } else if flags == OVER_PCIE && !found.device().properties().large_bar {
        return Err(failure!(
            NOT_SUPPORTED,
            "other devices cannot reach it over PCIe; turn on resizable BAR"
        ));
    }
    let (dma_buf, at) = hsa::export(found.runtime, &found.allocation, address, size as u64)?;
    fd.write(dma_buf.into_raw_fd());
    offset.set(at)
}

#[export]
fn hsa_amd_portable_export_dmabuf(
    _: &System,
    address: u64,
    size: usize,
    fd: Out<i32>,
    offset: Out<u64>,
) -> Result {
    export_range(address, size, fd, offset, 0)
}

#[export]
fn hsa_amd_portable_export_dmabuf_v2(
    _: &System,
    address: u64,
    size: usize,
    fd: Out<i32>,
    offset: Out<u64>,
    flags: u64,
) -> Result {
    export_range(address, size, fd, offset, flags)
}

#[export]
fn hsa_amd_portable_close_dmabuf(fd: i32) -> Status {
    // SAFETY: in HSA the caller gives the descriptor up.
    match unsafe { libc::close(fd) } {
        0 => Status::SUCCESS,
        _ => Status::RESOURCE_FREE,
    }
}

pub(super) fn borrowed<'a>(fd: i32) -> Result<BorrowedFd<'a>> {
    match fd {
        // SAFETY: by HSA's contract it stays open throughout the call, and the driver checks what it is.
        0.. => Ok(unsafe { BorrowedFd::borrow_raw(fd) }),
        _ => Err(failure!(INVALID_ARGUMENT, "{fd} is no descriptor")),
    }
}

/// The buffer's metadata describes the tiling of images, which we do not have, and so it is empty.
#[export]
fn hsa_amd_interop_map_buffer(
    system: &'static System,
    count: u32,
    agents: List<u64>,
    fd: i32,
    flags: u32,
    size: Out<u64>,
    address: Out<u64>,
    metadata_size: Out<usize>,
    metadata: Out<u64>,
) -> Result {
    let (size, address, fd) = (size.required()?, address.required()?, borrowed(fd)?);
    let agents = agents.items(
        nonzero(count, "the count of agents")? as usize,
        "the list of agents",
    )?;
    if flags != 0 {
        return Err(failure!(INVALID_ARGUMENT, "{flags:#x} has unknown flags"));
    }
    let found = import(system, &system.agents_in(agents)?, |runtime, needs_link| {
        hsa::import(runtime, fd, needs_link)
    })?;
    metadata_size.set_if_wanted(0);
    metadata.set_if_wanted(0);
    size.write(found.allocation.size);
    address.set(found.allocation.address)
}

#[export]
fn hsa_amd_interop_unmap_buffer(system: &System, address: u64) -> Result {
    detach(system, address)
}
