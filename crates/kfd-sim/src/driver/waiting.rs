//! The ioctls on events.

use std::io;
use std::time::Duration;

use kfd_ioctl::uapi::*;

use super::{Context, mmap, user};
use crate::engine::Queue;
use crate::events::PAGE_BYTES;
use crate::host::{errno, lock, require};

/// As many as the kernel could allocate waiters for.
const MAX_WAITED_EVENTS: u32 = 1 << 16;

impl Context {
    fn adopt_event_page(&self, handle: u64) -> io::Result<()> {
        let mut state = lock(&self.state);
        require(!self.machine.events.has_page(), libc::EINVAL)?;
        let buffer = state.buffers.get(handle);
        let buffer = buffer
            .filter(|buffer| buffer.flags.contains(AllocFlags::GTT) && buffer.size >= PAGE_BYTES);
        let page = buffer
            .and_then(|buffer| buffer.region())
            .ok_or(errno(libc::EINVAL))?;
        self.machine.events.set_page(page.clone());
        state.event_page = Some(handle);
        Ok(())
    }

    pub(super) fn create_event(&self, arguments: &mut CreateEvent) -> io::Result<()> {
        if arguments.event_page_offset != 0 {
            self.adopt_event_page(arguments.event_page_offset)?;
        }
        let machine = &self.machine;
        let (id, has_slot) = machine.events.create(
            arguments.event_type,
            arguments.auto_reset != 0,
            &machine.store,
        )?;
        (arguments.event_id, arguments.event_trigger_data) = (id, id);
        arguments.event_page_offset = if has_slot {
            mmap::kfd_offset(mmap::EVENTS, 0)
        } else {
            0
        };
        if has_slot {
            arguments.event_slot_index = id;
        }
        machine.counters.live_events.add(1);
        Ok(())
    }

    pub(super) fn destroy_event(&self, arguments: &mut DestroyEvent) -> io::Result<()> {
        self.machine.events.destroy(arguments.event_id)?;
        self.machine.counters.live_events.subtract(1);
        Ok(())
    }

    pub(super) fn set_event(&self, arguments: &mut SetEvent) -> io::Result<()> {
        self.machine.events.set(arguments.event_id)
    }

    pub(super) fn reset_event(&self, arguments: &mut ResetEvent) -> io::Result<()> {
        self.machine.events.reset(arguments.event_id)
    }

    /// Linux ends a wait so only when a signal's handler runs. tinygrad does not try again, and works on
    /// hardware in programs that handle no signal, so its kind of queue is spared unless `strict-ring` is set.
    fn is_interrupted(&self) -> bool {
        let (machine, is_drawn) = (&self.machine, lock(&self.interruptions).one_in(16));
        is_drawn && (machine.config.strict_ring || !machine.queues.lock().iter().any(Queue::is_pm4))
    }

    pub(super) fn wait_events(&self, arguments: &mut WaitEvents) -> io::Result<()> {
        arguments.wait_result = WAIT_RESULT_FAIL;
        require(arguments.num_events <= MAX_WAITED_EVENTS, libc::ENOMEM)?;
        let mut list =
            user::read::<EventData>(arguments.events_ptr, arguments.num_events as usize)?;
        require(
            arguments.timeout == 0 || !self.is_interrupted(),
            libc::EINTR,
        )?;
        let timeout = match arguments.timeout {
            u32::MAX => Duration::MAX,
            milliseconds => Duration::from_millis(milliseconds.into()),
        };
        let all = arguments.wait_for_all != 0;
        if self
            .machine
            .events
            .wait(&mut list, all, timeout, !self.is_linux_6_1())?
        {
            user::write(arguments.events_ptr, &list)?;
            arguments.wait_result = WAIT_RESULT_COMPLETE;
        } else {
            arguments.wait_result = WAIT_RESULT_TIMEOUT;
        }
        Ok(())
    }
}
