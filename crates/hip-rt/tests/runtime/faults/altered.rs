//! The software GPU, with some things that the runtime cannot bring about itself.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::RawFd;

use kfd_ioctl::Driver;
use kfd_ioctl::uapi::{AllocFlags, AllocMemoryOfGpu, EventData, Request, WaitEvents};
use kfd_sim::SoftwareGpu;

/// Buffers of this size are read-only. It is large enough for an allocation to have its own.
pub(super) const READ_ONLY_SIZE: usize = 74 << 20;

type Delay = (u32, Box<dyn FnOnce()>);

thread_local!(static DELAY: RefCell<Option<Delay>> = const { RefCell::new(None) });

/// Holds this thread up on its way into its next such request, as a scheduler might.
pub(super) fn delay_next<R: Request>(delay: impl FnOnce() + 'static) {
    DELAY.set(Some((R::NUMBER, Box::new(delay))));
}

thread_local! {
    /// Whether this thread is told that a reset was for an ECC error.
    pub(super) static RESETS_ARE_FOR_ECC: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Altered(pub(super) SoftwareGpu);

// SAFETY: every call is passed on to a driver, on the same terms.
#[allow(
    clippy::undocumented_unsafe_blocks,
    reason = "the line above covers all"
)]
unsafe impl Driver for Altered {
    fn read_to_string(&self, path: &str) -> io::Result<String> {
        self.0.read_to_string(path)
    }

    fn open(&self, path: &str) -> io::Result<RawFd> {
        self.0.open(path)
    }

    unsafe fn close(&self, fd: RawFd) {
        unsafe { self.0.close(fd) }
    }

    unsafe fn ioctl(&self, fd: RawFd, request: u32, argument: *mut c_void) -> io::Result<()> {
        if request == AllocMemoryOfGpu::NUMBER {
            let allocation = unsafe { &mut *argument.cast::<AllocMemoryOfGpu>() };
            if allocation.size == READ_ONLY_SIZE as u64 {
                allocation.flags &= !AllocFlags::WRITABLE.bits();
            }
        }
        let is_due = |slot: &mut Option<Delay>| slot.take_if(|delay| delay.0 == request);
        if let Ok(Some((_, delay))) = DELAY.try_with(|slot| is_due(&mut slot.borrow_mut())) {
            delay();
        }
        unsafe { self.0.ioctl(fd, request, argument) }?;
        if request == WaitEvents::NUMBER && RESETS_ARE_FOR_ECC.get() {
            let wait = unsafe { &*argument.cast::<WaitEvents>() };
            let events =
                std::ptr::with_exposed_provenance_mut::<EventData>(wait.events_ptr as usize);
            for event in unsafe { std::slice::from_raw_parts_mut(events, wait.num_events as usize) }
            {
                // As in `kfd_signal_reset_event`: `memory_lost` is 1, and `reset_cause` becomes 1.
                event.payload[0] |= u64::from(event.payload[1] as u32 == 1) << 32;
            }
        }
        Ok(())
    }

    unsafe fn mmap(
        &self,
        address: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        fd: RawFd,
        offset: u64,
    ) -> io::Result<*mut c_void> {
        unsafe { self.0.mmap(address, length, protection, flags, fd, offset) }
    }
}
