//! Events: how a thread sleeps until the GPU interrupts, and how the driver reports faults.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::{Buffer, Gpu, Kfd, Memory, Result, uapi};

const MAILBOX_SIZE: u64 = 8;

/// The mailboxes of a process's signal events. The driver takes one such page, once.
pub struct EventPage {
    kfd: Arc<Kfd>,
    address: u64,
    page: Mutex<Buffer>,
}

impl EventPage {
    /// Allocates the page on `gpu`, maps it on `others` too, and gives it to the driver.
    pub fn new(gpu: &Arc<Gpu>, others: &[Arc<Gpu>]) -> Result<Arc<Self>> {
        let size = uapi::SIGNAL_EVENT_LIMIT as usize * MAILBOX_SIZE as usize;
        let mut page = Buffer::new(gpu, Memory::Host, size)?;
        for other in others {
            page.share_with(other)?;
        }
        let handle = page.handle().unwrap_or_default();
        let this = Arc::new(Self {
            kfd: gpu.kfd().clone(),
            address: page.address(),
            page: Mutex::new(page),
        });
        // The page travels with the first event.
        Event::create(&this, EventKind::Signal, handle)?;
        Ok(this)
    }

    /// Maps it on one more GPU.
    pub fn share_with(&self, gpu: &Arc<Gpu>) -> Result<()> {
        self.page.lock().share_with(gpu)
    }

    /// Returns whether one of the events was set before `timeout` had passed.
    fn wait(&self, entries: &mut [uapi::EventData], timeout: Duration) -> Result<bool> {
        let wait = uapi::WaitEvents {
            events_ptr: entries.as_mut_ptr().expose_provenance() as u64,
            num_events: entries.len() as u32,
            // All ones would mean no limit.
            timeout: timeout.as_millis().min(u128::from(u32::MAX - 1)) as u32,
            ..Default::default()
        };
        // SAFETY: `entries` holds that many entries, and outlives the call.
        let answer = unsafe { self.kfd.file.request(wait) }?;
        Ok(answer.wait_result == uapi::WAIT_RESULT_COMPLETE)
    }
}

/// What sets an [`Event`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// The GPU, through the event's mailbox. The wait that sees it clears it.
    Signal,
    /// A bad access by any GPU of the process. It stays set, and tells of the latest.
    MemoryFault,
    /// A reset of any GPU of the process. It stays set.
    Reset,
}

/// What the driver says of an event that is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Report {
    /// A GPU made a bad access, and its queues have stopped.
    MemoryFault(uapi::MemoryException),
    /// A GPU was reset. Older drivers leave all the details zero.
    Reset(uapi::HardwareException),
}

/// An event of the driver's.
pub struct Event {
    page: Arc<EventPage>,
    kind: EventKind,
    id: u32,
    slot: u32,
}

impl Event {
    /// Makes an event. A process can have 4,095 of the kinds that have a mailbox.
    pub fn new(page: &Arc<EventPage>, kind: EventKind) -> Result<Self> {
        Self::create(page, kind, 0)
    }

    fn create(page: &Arc<EventPage>, kind: EventKind, new_page: u64) -> Result<Self> {
        let request = uapi::CreateEvent {
            event_page_offset: new_page,
            event_type: match kind {
                EventKind::Signal => uapi::EVENT_SIGNAL,
                EventKind::MemoryFault => uapi::EVENT_MEMORY,
                EventKind::Reset => uapi::EVENT_HW_EXCEPTION,
            },
            auto_reset: u32::from(kind == EventKind::Signal),
            ..Default::default()
        };
        // SAFETY: the request holds no address.
        let answer = unsafe { page.kfd.file.request(request) }?;
        Ok(Self {
            page: page.clone(),
            kind,
            id: answer.event_id,
            slot: answer.event_slot_index,
        })
    }

    /// The number by which an interrupt names it.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The address that the GPU writes to before it interrupts.
    pub fn mailbox(&self) -> u64 {
        self.page.address + u64::from(self.slot) * MAILBOX_SIZE
    }

    /// Sets a signal event from the host.
    pub fn set(&self) -> Result<()> {
        let set = uapi::SetEvent {
            event_id: self.id,
            pad: 0,
        };
        // SAFETY: the request holds no address.
        unsafe { self.page.kfd.file.request(set) }.map(drop)
    }

    /// Sleeps until this event is set or `timeout` has passed, and returns whether it was set.
    pub fn wait(&self, timeout: Duration) -> Result<bool> {
        self.page.wait(&mut [self.entry()], timeout)
    }

    fn entry(&self) -> uapi::EventData {
        uapi::EventData {
            event_id: self.id,
            ..Default::default()
        }
    }

    /// Sleeps until one of `events` is set or `timeout` has passed, and returns the first fault
    /// among them. The driver does not say which signal event woke it: look at the signals.
    pub fn wait_any<const N: usize>(
        events: [&Self; N],
        timeout: Duration,
    ) -> Result<Option<Report>> {
        let Some(first) = events.first() else {
            return Ok(None);
        };
        let mut entries = events.map(Self::entry);
        let is_any_set = first.page.wait(&mut entries, timeout)?;
        let mut reports = std::iter::zip(events, entries);
        let report = reports.find_map(|(event, entry)| event.report(entry.payload));
        // Linux 6.1 gives a reset no payload. It shows only when nothing else can have ended the
        // wait.
        let may_be = |kind| events.iter().any(|event| event.kind == kind);
        let is_bare_reset = is_any_set && may_be(EventKind::Reset) && !may_be(EventKind::Signal);
        Ok(report.or(is_bare_reset.then(|| Report::Reset(Default::default()))))
    }

    /// The driver fills a payload only for an event that is set, and no GPU's id is zero.
    fn report(&self, payload: [u64; 4]) -> Option<Report> {
        match self.kind {
            EventKind::Signal => None,
            EventKind::MemoryFault => {
                // SAFETY: the struct is 32 bytes of plain integers.
                let fault: uapi::MemoryException = unsafe { std::mem::transmute(payload) };
                (fault.gpu_id != 0).then_some(Report::MemoryFault(fault))
            }
            EventKind::Reset => {
                // SAFETY: the struct is 16 bytes of plain integers.
                let reset: uapi::HardwareException = unsafe { std::mem::transmute_copy(&payload) };
                (reset.gpu_id != 0).then_some(Report::Reset(reset))
            }
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let destroy = uapi::DestroyEvent {
            event_id: self.id,
            pad: 0,
        };
        // SAFETY: the request holds no address. If it fails, the event goes with the process.
        let _ = unsafe { self.page.kfd.file.request(destroy) };
    }
}
