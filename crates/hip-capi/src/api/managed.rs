//! Managed memory. It stays in the host's memory, where every device reaches it, as ROCm's does on
//! a system that cannot migrate pages.

use super::memory::{allocate, find};
use super::stream::with_stream;
use crate::abi::{HipError, mem_attach_flags};
use crate::call::{Result, call, failure};
use crate::foreign::Out;
use crate::handles::Handle;
use crate::process::device;

/// Marks managed memory among the pinned. No host-malloc flag has this bit.
pub(super) const MANAGED_TAG: u32 = 1 << 16;
/// `hipCpuDeviceId`
const HOST: i32 = -1;

#[unsafe(no_mangle)]
extern "C" fn hipMallocManaged(address: Out<u64>, size: usize, flags: u32) -> HipError {
    call("hipMallocManaged", || {
        if !matches!(flags, mem_attach_flags::GLOBAL | mem_attach_flags::HOST) {
            return Err(failure!(
                INVALID_VALUE,
                "{flags:#x} is not hipMemAttachGlobal or Host"
            ));
        }
        allocate(address, size, |device| {
            device.allocate_pinned_raw(size, MANAGED_TAG)
        })
    })
}

/// A wish about where pages should live. They cannot move, so checking it is all there is to do.
fn check_wish(address: u64, size: usize, place: i32) -> Result {
    let allocation = find(address)?;
    if size == 0 || size as u64 > allocation.size - allocation.offset_of(address) {
        return Err(failure!(
            INVALID_VALUE,
            "{size} bytes at {address:#x} are not in one allocation"
        ));
    }
    if place == HOST {
        Ok(())
    } else {
        device(place).map(drop)
    }
}

#[unsafe(no_mangle)]
extern "C" fn hipMemPrefetchAsync(
    address: u64,
    size: usize,
    place: i32,
    stream: Handle,
) -> HipError {
    call("hipMemPrefetchAsync", || {
        with_stream(stream, |_| check_wish(address, size, place))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemAdvise(address: u64, size: usize, advice: i32, place: i32) -> HipError {
    call("hipMemAdvise", || match advice {
        // Set and unset: read-mostly and coarse grain, which name no place.
        1 | 2 | 100 | 101 => check_wish(address, size, HOST),
        // Set and unset: a preferred place, and a user.
        3..=6 => check_wish(address, size, place),
        _ => Err(failure!(INVALID_VALUE, "{advice} is no hipMemoryAdvise")),
    })
}
