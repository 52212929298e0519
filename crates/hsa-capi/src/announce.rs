//! What HIP tells those who watch HSA's allocations.
//!
//! AMD's HIP gets its memory from `hsa_amd_memory_pool_allocate`, and libraries count on that. UCX patches
//! the function's entry in every loaded library. It takes an address that it has not seen there for the host's,
//! and keeps an allocation's IPC handle until it sees the free. So where the entry in our HSA library has been
//! patched or interposed, HIP calls through it for memory that it already has. The call comes back to our own
//! function, which finds it noted for the thread and does nothing more.
//!
//! The hooks are the program's code, so HIP calls these with no lock held. Without the HSA library,
//! each costs one load.

use std::cell::Cell;
use std::mem::transmute;
use std::sync::OnceLock;

use hip_rt::Device;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{MemoryKind, PhysicalMemory, hsa};

use crate::abi::Status;
use crate::state::memory::{Found, find};
use crate::state::pool::Pool;
use crate::state::system::System;

/// The functions that others hook.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs, reason = "the names say all")]
pub enum Hook {
    Allocate,
    Free,
    Map,
    Unmap,
}

/// Gives the address that has taken a function's place in the HSA library, or zero.
pub type Hooked = extern "C" fn(Hook) -> usize;

pub(crate) static HOOKED: OnceLock<Hooked> = OnceLock::new();

/// A call that HIP is making through a hook: the function, its first argument, and the memory's address.
type Call = (Hook, u64, u64);

thread_local!(static UNDER_WAY: Cell<Option<Call>> = const { Cell::new(None) });

/// If this call is only HIP's announcement, the address of its memory.
pub(crate) fn echo(hook: Hook, first_argument: u64) -> Option<u64> {
    let is_meant = |call: &Call| (call.0, call.1) == (hook, first_argument);
    UNDER_WAY.get().filter(is_meant)?;
    UNDER_WAY.take().map(|(.., address)| address)
}

/// The function in the place of `hook`'s. None has more than five parameters, all of them words.
fn replacement(hook: Hook) -> Option<extern "C" fn(u64, u64, u64, u64, u64) -> Status> {
    // SAFETY: the address is zero or such a function's. One with fewer parameters ignores the rest.
    unsafe { transmute(HOOKED.get()?(hook)) }
}

fn call_through(hook: Hook, address: u64, [first, second, third, fourth]: [u64; 4]) {
    if let Some(function) = replacement(hook) {
        let outer = UNDER_WAY.replace(Some((hook, first, address)));
        function(first, second, third, fourth, 0);
        UNDER_WAY.set(outer);
    }
}

#[inline(always)]
fn is_hsa_loaded() -> bool {
    HOOKED.get().is_some()
}

/// HIP has allocated `size` bytes at `address`, or has given a graph's node that address.
#[inline(always)]
pub fn allocated(device: &Device, address: u64, size: usize) {
    #[cold]
    #[inline(never)]
    fn tell(device: &Device, address: u64, size: u64) {
        if size == 0 || replacement(Hook::Allocate).is_none() {
            return;
        }
        let found = device.runtime().allocation_at(address).ok().flatten();
        if found.is_none_or(|it| it.kind == MemoryKind::Device) {
            let (pool, mut result) = (Pool::handle_for(device), 0u64);
            let result = (&raw mut result).expose_provenance() as u64;
            call_through(Hook::Allocate, address, [pool, size, 0, result]);
        }
    }
    if is_hsa_loaded() {
        tell(device, address, size as u64);
    }
}

/// HIP is about to free the allocation at `address`, if there is one.
#[inline(always)]
pub fn freeing(address: u64) {
    #[cold]
    #[inline(never)]
    fn tell(address: u64) {
        let notes = System::existing().map(|system| &system.notes);
        let notes = notes.filter(|notes| notes.is_any());
        if notes.is_none() && replacement(Hook::Free).is_none() {
            return;
        }
        let Some(found) = find(address).filter(|it| it.allocation.address == address) else {
            return;
        };
        let Found { allocation, .. } = &found;
        if allocation.kind == MemoryKind::Device && !allocation.is_mapped && !found.is_import() {
            call_through(Hook::Free, address, [address, 0, 0, 0]);
        }
        notes.inspect(|notes| notes.end(allocation));
    }
    if is_hsa_loaded() {
        tell(address);
    }
}

/// HIP is about to free all that a reset of `device` frees.
pub fn resetting(device: &Device) {
    if is_hsa_loaded() {
        hsa::lost_in_reset(device).into_iter().for_each(freeing);
    }
}

/// HIP has mapped `size` bytes of `memory` at `address`.
pub fn mapped(address: u64, size: usize, memory: &PhysicalMemory) {
    call_through(Hook::Map, address, [address, size as u64, 0, memory.id()]);
}

/// HIP is about to unmap a range, unless it refuses that.
pub fn unmapping(address: u64, size: usize) {
    let will_end = |runtime| hsa::is_whole_mappings(runtime, address, size);
    if replacement(Hook::Unmap).is_some() && hsa::open_runtimes().any(will_end) {
        call_through(Hook::Unmap, address, [address, size as u64, 0, 0]);
    }
}
