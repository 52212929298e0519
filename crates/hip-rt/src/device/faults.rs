//! What a fault means for a device: its message, the other devices that fail with it, and recovery.

use std::fmt::Write;
use std::sync::{Arc, Weak};

use aql_queue::{Fault, FaultHandler, Queue};
use kfd_ioctl::PAGE_SIZE;

use super::runtime::{Runtime, RuntimeState};
use super::{Device, DeviceState};
use crate::base::Result;
use crate::ipc::Sharing;
use crate::memory::{MemoryKind, Neighbour};

/// The driver maps nothing below this.
const NULL_PAGES: u64 = 64 << 10;
/// The most kernels that a message names.
const KERNELS_SHOWN: usize = 6;

/// The hook that aql-queue calls at a fault. It is weak, since the runtime owns it.
pub(super) struct DeviceFaultHandler(pub(super) Weak<RuntimeState>);

impl DeviceFaultHandler {
    fn device(&self, ordinal: usize) -> Option<Device> {
        Runtime(self.0.upgrade()?).device(ordinal).ok()
    }
}

impl FaultHandler for DeviceFaultHandler {
    fn on_fault(&self, gpu: usize, fault: &Fault, pc: Option<u64>) -> String {
        let Some(device) = self.device(gpu) else {
            return fault.to_string();
        };
        device.state.give_up_work(&device.runtime.0.sharing);
        let message = device.explain(fault, pc);
        if device.state.agent.settings.aborts_on_fault {
            // There is nobody to tell if this fails.
            let line = format!("barehip: {message}\n");
            let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
            std::process::abort();
        }
        message
    }

    fn depends(&self, gpu: usize, failed: usize, is_new: bool) -> bool {
        let (Some(device), Some(failed)) = (self.device(gpu), self.device(failed)) else {
            return false;
        };
        device.waits_for(&failed) || is_new && device.may_poll(&failed)
    }
}

impl DeviceState {
    /// Ends what would wait for ever once the device's queues are stopped: its copy engines, and every
    /// process's waits for its IPC events.
    pub(super) fn give_up_work(&self, sharing: &Sharing) {
        self.engines.discard();
        sharing.pending_records.abandon(self.agent.ordinal);
    }
}

fn runs_kernels(queue: &Arc<Queue>) -> bool {
    queue.has_unfinished_kernels()
}

impl Device {
    fn queues(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.state.queue_pool.queues()
    }

    fn explain(&self, fault: &Fault, pc: Option<u64>) -> String {
        let mut text = format!("device {}: {fault}", self.ordinal());
        let mut add = |clause: &str| write!(text, "; {clause}").unwrap_or_default();
        if let Fault::Memory {
            page: Some(page), ..
        } = *fault
        {
            add(&self.describe_page(page));
        }
        if let Some(offset) = pc.and_then(|pc| self.state.code.catalogue.offset_of(pc)) {
            add(&format!("a wave stopped at {offset:#x} in its code object"));
        }
        add(&self.kernels_in_flight());
        add(match fault {
            Fault::Reset => "the driver has taken every GPU from this process, so restart it",
            _ if fault.is_unrecoverable() => {
                "the driver has taken the GPU from this process, so restart it"
            }
            _ => "reset the device to use it again",
        });
        let gpu = &self.state.agent.gpu;
        if let Some(more) = gpu.kfd().driver().explain_fault(gpu.node().gpu_id) {
            text = format!("{text}\n{more}");
        }
        text
    }

    fn describe_page(&self, page: u64) -> String {
        if page < NULL_PAGES {
            return "as through a null pointer".into();
        }
        let end = page.saturating_add(PAGE_SIZE as u64);
        let Some(Neighbour {
            allocation,
            is_live,
        }) = self.allocator().nearest(page..end)
        else {
            return "no allocation is near it".into();
        };
        let (start, size) = (allocation.device_address.0, allocation.size);
        let place = match () {
            () if end <= start => format!("ends {} bytes before", start - end),
            () if page >= start + size => format!("starts {} bytes after", page - start - size),
            () => "is part of".into(),
        };
        let state = if is_live { "live" } else { "freed" };
        let owner = match allocation.kind {
            MemoryKind::Device => format!("device {}", allocation.device),
            _ => "the host".into(),
        };
        format!("that page {place} a {state} allocation of {size} bytes at {start:#x} on {owner}")
    }

    fn kernels_in_flight(&self) -> String {
        // Nothing says which kernel of an indirect buffer's layer is the likeliest, so all are shown.
        let mut kernels = self.state.agent.health.traced_kernels();
        kernels.sort_unstable();
        kernels.dedup();
        let most = kernels.len() + KERNELS_SHOWN;
        let queues = Vec::from_iter(self.queues().map(|it| it.unfinished_kernels()));
        // Each queue lists its most likely culprit first, so the queues take turns.
        let ranks = 0..queues.iter().map(Vec::len).max().unwrap_or(0);
        for kernel in ranks.flat_map(|rank| queues.iter().filter_map(move |it| it.get(rank))) {
            if kernels.len() <= most && !kernels.contains(kernel) {
                kernels.push(*kernel);
            }
        }
        let shown = kernels.iter().take(most);
        let names = Vec::from_iter(shown.map(|&kernel| self.state.code.catalogue.name_of(kernel)));
        match kernels.len() {
            0 => "no kernel was in flight".to_owned(),
            count if count <= most => format!("kernels in flight: {}", names.join(", ")),
            _ => format!("kernels in flight: {} and more", names.join(", ")),
        }
    }

    /// Whether one of its streams waits for work that `other` has not finished.
    fn waits_for(&self, other: &Self) -> bool {
        (self.queues()).any(|own| other.queues().any(|its| own.waits_for(its)))
    }

    /// Whether its kernels in flight may spin on memory that those of `other` were to write.
    fn may_poll(&self, other: &Self) -> bool {
        let cooperates = |it: &Self| {
            let cooperative = it.state.queue_pool.cooperative();
            cooperative.queue().is_some_and(runs_kernels)
        };
        let (own, its) = (self.memory(), other.memory());
        let are_peers = own.has_peer_access_to(&its) || its.has_peer_access_to(&own);
        are_peers && self.queues().any(runs_kernels) || cooperates(self) && cooperates(other)
    }

    /// Waits for the device. If it has failed, this gives up its unfinished work instead, and makes
    /// it usable again. Buffers, streams, events, modules and graphs all stay valid; what that work
    /// was to write is unspecified, and its events count as reached.
    ///
    /// After a bad address or a reset of the GPU, the driver allows no more work from this process,
    /// and the fault is returned again.
    ///
    /// Waits that are under way get the fault. No other thread should submit work meanwhile.
    #[doc(alias = "hipDeviceReset")]
    pub fn reset(&self) -> Result<()> {
        let outcome = self.synchronize();
        let (state, sharing) = (&*self.state, &self.runtime.0.sharing);
        if !matches!(state.agent.health.check(), Err(aql_queue::Error::Fault(_))) {
            return outcome;
        }
        // Host functions finish first, so that they see the fault and not a false completion.
        state.queue_pool.finish_host_work();
        self.runtime.0.context.recover(&state.agent.health, || {
            state.engines.discard();
            let queues = Vec::from_iter(state.queue_pool.queues().map(|it| &**it));
            // SAFETY: only the device's own copy engines serve its queues. They were just discarded, and
            // a failed GPU's queues take no new copy.
            unsafe { Queue::restart(&queues) }?;
            sharing.pending_records.resume(self.ordinal());
            state.services.forget_requests();
            Ok(())
        })?;
        // What the stopped kernels left in the caches must land before their memory is reused.
        for queue in state.queue_pool.queues() {
            queue.wait(&queue.mark()?)?;
        }
        sharing.watch.forget_device(self.ordinal());
        self.memory().reclaim_memory();
        Ok(())
    }
}
