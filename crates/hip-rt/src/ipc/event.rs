//! Events in a page of host memory that every sharing process maps on its GPUs.
//!
//! Each record takes the next number, and its stream writes that number into a slot. A wait is for
//! the slot of the latest record. With one word for all, a record that an older one outlasted would
//! be undone by it.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, io};

use kfd_ioctl::{Buffer, PAGE_SIZE};

use super::socket::{retrying, shared_file};
use super::{IpcHandle, Subject, Ticket};
use crate::error::error;
use crate::{Comparison, Device, Result, Runtime, Stream};

/// Records that can be unfinished at once. A further one waits in its stream for the oldest.
const SLOTS: usize = 255;
/// No interrupt reaches another process, so the host polls: without a pause for this long, and then
/// with pauses that grow to the longest.
const SPIN: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);
const BETWEEN_CHECKS_FOR_LIFE: Duration = Duration::from_millis(100);

#[repr(C)]
struct Board {
    /// The last number that was taken. Relaxed: it only keeps numbers apart.
    taken: AtomicU64,
    /// The highest number whose write is in a queue.
    latest: AtomicU64,
    slots: [Slot; SLOTS],
}

const _: () = assert!(size_of::<Board>() == PAGE_SIZE);

#[repr(C)]
struct Slot {
    reached: AtomicU64,
    /// The recording process and its namespace of ids. Relaxed: `latest` publishes them.
    process: AtomicU32,
    namespace: AtomicU32,
}

struct HostPage(NonNull<Board>);

// SAFETY: the page holds only atomics.
unsafe impl Send for HostPage {}
// SAFETY: as above.
unsafe impl Sync for HostPage {}

impl HostPage {
    fn map(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() != PAGE_SIZE as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let (anywhere, access) = (std::ptr::null_mut(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: without `MAP_FIXED`, this replaces nothing.
        let page = unsafe {
            libc::mmap(
                anywhere,
                PAGE_SIZE,
                access,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        };
        let page = NonNull::new(page.cast()).filter(|_| page != libc::MAP_FAILED);
        page.map(Self).ok_or_else(io::Error::last_os_error)
    }
}

impl Drop for HostPage {
    fn drop(&mut self) {
        // SAFETY: this value owns the page.
        unsafe { libc::munmap(self.0.as_ptr().cast(), PAGE_SIZE) };
    }
}

struct Page {
    /// First, so that the GPUs let go before the host.
    on_devices: Buffer,
    on_host: HostPage,
}

/// An untimed event that several processes can record and wait for.
pub struct SharedEvent {
    page: Arc<Page>,
    file: Arc<File>,
    namespace: u32,
    runtime: Runtime,
}

impl Device {
    /// An event that is not yet recorded.
    pub fn create_shared_event(&self) -> Result<SharedEvent> {
        self.runtime.0.context.check()?;
        self.shared_event(shared_file(PAGE_SIZE))
    }

    /// The event that [`SharedEvent::share`] made `handle` for. It outlives its maker's.
    pub fn open_shared_event(&self, handle: &IpcHandle) -> Result<SharedEvent> {
        self.runtime.0.context.check()?;
        let ticket = Ticket::from_handle(handle, Subject::Event)?;
        let (fd, ..) = self.runtime.0.memory.sharing.connections.open(ticket)?;
        self.shared_event(Ok(fd.into()))
    }

    fn shared_event(&self, file: io::Result<File>) -> Result<SharedEvent> {
        let mapped = file.and_then(|file| Ok((HostPage::map(&file)?, file)));
        let (on_host, file) =
            mapped.map_err(|why| error!(OutOfMemory, "cannot map a page for the event: {why}"))?;
        // SAFETY: `Page` keeps the memory mapped for as long as the buffer.
        let buffer =
            unsafe { Buffer::from_user_pages(&self.state.gpu, on_host.0.cast(), PAGE_SIZE) }?;
        let on_devices = self.runtime.map_everywhere(buffer)?;
        Ok(SharedEvent {
            page: Arc::new(Page {
                on_devices,
                on_host,
            }),
            file: Arc::new(file),
            namespace: std::fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino() as u32),
            runtime: self.runtime.clone(),
        })
    }
}

impl SharedEvent {
    /// A handle for [`Device::open_shared_event`], good while this value lives.
    pub fn share(&self) -> Result<IpcHandle> {
        self.runtime.0.context.check()?;
        let file = self.file.clone();
        let open = move || Some((file.try_clone().ok()?.into(), [0; 2]));
        let ticket = (self.runtime.0.memory.sharing).offer(self.page.on_devices.address(), open)?;
        Ok(ticket.to_handle(Subject::Event))
    }

    fn board(&self) -> &Board {
        // SAFETY: the page is mapped, and any bytes are valid atomics.
        unsafe { self.page.on_host.0.as_ref() }
    }

    fn slot(&self, number: u64) -> &Slot {
        &self.board().slots[number as usize % SLOTS]
    }

    fn address_of_slot(&self, number: u64) -> u64 {
        let offset = std::ptr::from_ref(self.slot(number)).addr() % PAGE_SIZE;
        self.page.on_devices.address() + offset as u64
    }

    fn latest(&self) -> u64 {
        // Acquire: pairs with the update in `record`.
        self.board().latest.load(Ordering::Acquire)
    }

    fn has_reached(&self, number: u64) -> bool {
        // Acquire: pairs with the GPU's release ahead of its write.
        self.slot(number).reached.load(Ordering::Acquire) >= number
    }

    /// Stands in for a write that no GPU will make.
    fn give_up(&self, number: u64) {
        // Relaxed: it publishes nothing.
        self.slot(number)
            .reached
            .fetch_max(number, Ordering::Relaxed);
    }

    fn check_stream(&self, stream: &Stream) -> Result<()> {
        self.runtime.0.context.check()?;
        stream.check_runtime(&self.runtime.device(0)?, "event")?;
        stream.check_is_live()
    }

    fn hold_until(&self, stream: &Stream, number: u64) -> Result<()> {
        if self.has_reached(number) {
            return Ok(());
        }
        let slot = self.address_of_slot(number);
        // SAFETY: the page outlives all work in flight.
        unsafe { stream.wait_for_value(slot, Comparison::AtLeast, number, u64::MAX) }
    }

    /// Moves it to the end of `stream`. Waits that were already begun keep its old place.
    pub fn record(&self, stream: &Stream) -> Result<()> {
        self.check_stream(stream)?;
        let number = self
            .board()
            .taken
            .fetch_add(1, Ordering::Relaxed)
            .wrapping_add(1);
        let slot = self.slot(number);
        slot.process.store(std::process::id(), Ordering::Relaxed);
        slot.namespace.store(self.namespace, Ordering::Relaxed);
        (self.hold_until(stream, number.saturating_sub(SLOTS as u64)))
            // SAFETY: the page outlives all work in flight.
            .and_then(|()| unsafe { stream.write_value(self.address_of_slot(number), number) })
            .inspect_err(|_| self.give_up(number))?;
        // Release: pairs with the load in `latest`, so that a wait in this queue follows the write.
        self.board().latest.fetch_max(number, Ordering::Release);
        Ok(())
    }

    /// Makes `stream`'s later work wait for its latest record. The host does not wait.
    pub fn wait_in(&self, stream: &Stream) -> Result<()> {
        self.check_stream(stream)?;
        self.hold_until(stream, self.latest())
    }

    /// Whether its latest record was reached. It never waits.
    pub fn is_reached(&self) -> Result<bool> {
        self.runtime.0.context.poll()?;
        Ok(self.has_reached(self.latest()))
    }

    /// Waits until its latest record is reached. If the recording process ends first, this fails,
    /// and the streams that wait for that record go on.
    pub fn synchronize(&self) -> Result<()> {
        let (number, start) = (self.latest(), Instant::now());
        let mut next_check = BETWEEN_CHECKS_FOR_LIFE;
        loop {
            self.runtime.0.context.poll()?;
            let waited = start.elapsed();
            let is_orphaned = waited > next_check && {
                next_check = waited + BETWEEN_CHECKS_FOR_LIFE;
                self.has_recorder_ended(self.slot(number))
            };
            if self.has_reached(number) {
                return Ok(());
            } else if is_orphaned {
                self.give_up(number);
                return Err(error!(
                    InvalidHandle,
                    "the process that recorded the event ended before reaching it"
                ));
            } else if waited > SPIN {
                std::thread::sleep((waited / 8).min(LONGEST_PAUSE));
            }
        }
    }

    /// False where that cannot be known.
    fn has_recorder_ended(&self, slot: &Slot) -> bool {
        if self.namespace == 0 || slot.namespace.load(Ordering::Relaxed) != self.namespace {
            return false;
        }
        let process = slot.process.load(Ordering::Relaxed);
        // SAFETY: the call takes no address.
        match retrying(|| unsafe { libc::syscall(libc::SYS_pidfd_open, process, 0) } as isize) {
            Err(error) => error.raw_os_error() == Some(libc::ESRCH),
            Ok(fd) => {
                // SAFETY: Linux just opened it for us.
                let fd = unsafe { OwnedFd::from_raw_fd(fd as i32) };
                let mut ended = libc::pollfd {
                    fd: fd.as_raw_fd(),
                    events: libc::POLLIN,
                    revents: 0,
                };
                // SAFETY: there is one entry.
                unsafe { libc::poll(&raw mut ended, 1, 0) == 1 }
            }
        }
    }
}

impl Drop for SharedEvent {
    fn drop(&mut self) {
        let runtime = &self.runtime;
        if !runtime.0.context.is_forked() {
            runtime
                .0
                .memory
                .sharing
                .withdraw(self.page.on_devices.address());
            runtime.retire(self.page.clone(), runtime.work_in_flight());
        }
    }
}

impl fmt::Debug for SharedEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedEvent({} records)", self.latest())
    }
}
