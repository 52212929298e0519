//! The page that holds a GPU's trap handler, and what that has to tell.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use kfd_ioctl::{Buffer, Event, Gpu};

use crate::{Fault, Result};

/// Where the handler starts. It is aligned as a kernel's entry is.
const CODE_OFFSET: usize = 256;
/// Waves fetch instructions ahead, which must not take them off the buffer.
const PREFETCH_BYTES: usize = 1024;

/// The bits of the driver's exception codes 3 to 6. Codes 1 and 2 are traps.
const ARITHMETIC: u32 = 1 << 2;
const ILLEGAL_INSTRUCTION: u32 = 1 << 3;
const PAGE_FAULT: u32 = 1 << 4;
const APERTURE: u32 = 1 << 5;

/// The handler writes `cause`, and then sets the event as a signal would.
#[repr(C)]
struct TrapReport {
    cause: AtomicU32,
    /// Under 1,024, being one of the first. The driver takes higher bits of a trap handler's
    /// interrupt for a queue's error.
    event_id: u32,
    mailbox: u64,
}

pub(super) struct TrapPage {
    report: NonNull<TrapReport>,
    gpu_id: u32,
    _buffer: Buffer,
}

// SAFETY: the pointer is into the buffer, and all that changes there is atomic.
unsafe impl Send for TrapPage {}

impl TrapPage {
    /// # Safety
    ///
    /// `code` is a handler for `gpu`, and the result outlives all waves.
    pub(super) unsafe fn install(gpu: &Arc<Gpu>, code: &[u8], event: &Event) -> Result<Self> {
        let (buffer, start) = super::host_buffer(gpu, CODE_OFFSET + code.len() + PREFETCH_BYTES)?;
        let report = start.cast();
        // SAFETY: the buffer is new, aligned and large enough. The caller vouches for the rest.
        unsafe {
            report.write(TrapReport {
                cause: AtomicU32::new(0),
                event_id: event.id(),
                mailbox: event.mailbox(),
            });
            (start.add(CODE_OFFSET).as_ptr()).copy_from_nonoverlapping(code.as_ptr(), code.len());
            gpu.set_trap_handler(buffer.address() + CODE_OFFSET as u64, buffer.address())?;
        }
        Ok(Self {
            report,
            gpu_id: gpu.node().gpu_id,
            _buffer: buffer,
        })
    }

    /// What halted a wave, if anything has.
    pub(super) fn trap(&self) -> Option<Trap> {
        // SAFETY: the report was initialised with the buffer, which `self` keeps alive.
        let report = unsafe { self.report.as_ref() };
        // Relaxed: the word is the whole report.
        let cause = report.cause.load(Ordering::Relaxed);
        let gpu_id = self.gpu_id;
        (cause != 0).then_some(Trap { gpu_id, cause })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Trap {
    gpu_id: u32,
    cause: u32,
}

impl Trap {
    pub(super) fn is_page_fault(self) -> bool {
        self.cause == PAGE_FAULT
    }

    pub(super) fn fault(self) -> Fault {
        let gpu_id = self.gpu_id;
        let what = match self.cause {
            ILLEGAL_INSTRUCTION => return Fault::IllegalInstruction { gpu_id },
            ARITHMETIC => "a wave's arithmetic exception",
            PAGE_FAULT => "a wave's access to memory that is not mapped for it",
            APERTURE => "a wave's memory violation, such as a misaligned atomic or an LDS overrun",
            _ => return Fault::Trap { gpu_id },
        };
        Fault::Queue { gpu_id, what }
    }
}
