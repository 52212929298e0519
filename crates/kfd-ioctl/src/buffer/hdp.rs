//! Making the host's stores to device memory arrive before a doorbell, which could overtake them.

use std::arch::x86_64::_mm_mfence;
use std::sync::Arc;

use super::Buffer;
use crate::doorbell::store_fence;
use crate::mapping::Mapping;
use crate::uapi::AllocFlags;
use crate::{Gpu, PAGE_SIZE, Result};

/// Stores `value` at `byte`, and returns once the GPU can see that and this thread's earlier stores.
///
/// # Safety
///
/// `byte` is device memory that the host has mapped, and that nobody else writes meanwhile.
#[inline(always)]
pub unsafe fn read_back(byte: *mut u8, value: u8) {
    // This store is the last to leave, and a read cannot overtake it on the bus.
    store_fence();
    // SAFETY: the caller may write the byte, and every x86-64 processor has the fence.
    unsafe {
        byte.write_volatile(value);
        _mm_mfence();
        byte.read_volatile();
    }
}

/// Pushes the host's writes to device memory out of the GPU's host data path.
pub struct HdpFlush {
    /// A virtual function has none, and an APU needs none.
    register: Option<Buffer>,
}

impl HdpFlush {
    /// Maps the register for that, where there is one.
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        if gpu.is_integrated() {
            return Ok(Self { register: None });
        }
        let flags = AllocFlags::MMIO_REMAP
            | AllocFlags::WRITABLE
            | AllocFlags::COHERENT
            | AllocFlags::NO_SUBSTITUTE;
        let range = Mapping::reserve(PAGE_SIZE)?;
        let (page, offset) = match Buffer::allocate(gpu, flags, "GPU registers", (range, None), 0) {
            Err(error) if error.is_out_of_memory() => return Ok(Self { register: None }),
            allocated => allocated?,
        };
        gpu.kfd().file.map_over(&page.range, offset)?;
        let register = Some(page);
        Ok(Self { register })
    }

    /// Writes the register as Linux does, and then [reads back](read_back) as ROCm does. Reading the
    /// register itself breaks some machines.
    ///
    /// # Safety
    ///
    /// As for [`read_back`].
    pub unsafe fn flush(&self, byte: *mut u8, value: u8) {
        self.start();
        // SAFETY: the caller's promise is the same.
        unsafe { read_back(byte, value) };
    }

    /// Only writes the register, which is enough before a doorbell, since that follows it on the bus.
    pub fn start(&self) {
        if let Some(page) = &self.register {
            store_fence();
            // SAFETY: the page is mapped, and its first word is the register.
            unsafe { page.range.start().cast::<u32>().write_volatile(1) };
        }
    }
}
