//! The launch path: check, copy the arguments, write the packet, ring the doorbell.
//!
//! Once warm, it does not allocate, make a system call or take any lock but its queue's.

mod arguments;
mod config;
mod function;
mod hidden;
mod occupancy;
mod plan;
mod recording;
mod shortcut;

use std::sync::atomic::Ordering;

use aql_queue::{Dispatch, Needs, Queue, Scope, Slot};

pub use arguments::Arg;
use arguments::Arguments;
pub use config::{Dim3, LaunchConfig};
pub use function::{Function, FunctionAttributes};
pub(crate) use plan::Plan;

use crate::{Result, Stream};

pub(crate) mod raw {
    pub use super::arguments::Arguments;
}

impl Stream {
    /// Starts a kernel after the stream's earlier work, and returns without waiting for it.
    ///
    /// The number and sizes of `arguments` are checked against the kernel's metadata. Buffers and
    /// the function may be dropped at once: their memory is kept until the kernel has finished.
    ///
    /// # Safety
    ///
    /// Nothing can check what the kernel does. It must stay within the memory that it is given,
    /// take the arguments as the types that they are, and not race with the host on pinned memory.
    #[inline]
    pub unsafe fn launch(
        &self,
        function: &Function,
        config: LaunchConfig,
        arguments: &[&dyn Arg],
    ) -> Result<()> {
        let plan = &*function.plan;
        plan.check_typed(arguments, self.device())?;
        let source = |index: usize| arguments[index].bytes().0.as_ptr();
        // SAFETY: each argument has its parameter's size, and the caller vouches for the kernel.
        unsafe {
            match self.launch_by_shortcut(plan, &config, source) {
                Some(()) => Ok(()),
                None if self.is_capturing() => {
                    self.capture_launch(function, config, plan.pack(source)?)
                }
                None => self.dispatch(plan, &config, |kernarg| plan.gather(kernarg, source)),
            }
        }
    }

    /// As [`launch`](Self::launch), with the arguments as C passes them.
    ///
    /// # Safety
    ///
    /// As for `launch`. Also, [`Arguments::Pointers`] has an entry for each of the kernel's
    /// arguments, which points to as many bytes as that takes.
    #[inline(always)]
    pub unsafe fn launch_raw(
        &self,
        function: &Function,
        config: LaunchConfig,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        let plan = &*function.plan;
        // SAFETY: the caller's terms are the same.
        unsafe {
            if let Arguments::Pointers(pointers) = arguments
                && (!pointers.is_null() || plan.parameters.is_empty())
                && (self.launch_by_shortcut(plan, &config, |at| pointers.add(at).read().cast()))
                    .is_some()
            {
                return Ok(());
            }
            self.launch_in_general(function, config, arguments)
        }
    }

    /// # Safety
    ///
    /// As for [`launch_raw`](Self::launch_raw).
    #[inline(never)]
    unsafe fn launch_in_general(
        &self,
        function: &Function,
        config: LaunchConfig,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        if self.is_capturing() {
            // SAFETY: the caller vouches for the pointers and the kernel.
            return unsafe { self.capture_launch(function, config, function.pack_raw(arguments)?) };
        }
        let plan = &*function.plan;
        // SAFETY: the caller vouches for the pointers and the kernel, and packed arguments are
        // cut to the size of the kernel's.
        unsafe {
            self.dispatch(plan, &config, |kernarg| match arguments {
                Arguments::Pointers(none) if none.is_null() && !plan.parameters.is_empty() => {
                    Err(plan.wrong_count(0))
                }
                Arguments::Pointers(pointers) => {
                    plan.gather(kernarg, |index| pointers.add(index).read().cast())
                }
                Arguments::Packed(bytes) => {
                    plan.check_packed_size(bytes.len())?;
                    let size = bytes.len().min(plan.kernarg_size as usize);
                    kernarg.copy_from_nonoverlapping(bytes.as_ptr(), size);
                    Ok(())
                }
            })
        }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch). `bytes` are the arguments, at the kernel's offsets.
    pub(crate) unsafe fn dispatch_packed(
        &self,
        plan: &Plan,
        config: &LaunchConfig,
        bytes: &[u8],
    ) -> Result<()> {
        plan.check_packed_size(bytes.len())?;
        // SAFETY: the caller vouches for the kernel, and only its parameters are copied.
        unsafe {
            self.dispatch(plan, config, |kernarg| {
                kernarg.copy_from_nonoverlapping(bytes.as_ptr(), plan.parameters_end as usize);
                Ok(())
            })
        }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch). `write` fills the parameters, within the kernel's size.
    #[inline]
    pub(crate) unsafe fn dispatch(
        &self,
        plan: &Plan,
        config: &LaunchConfig,
        write: impl FnOnce(*mut u8) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's terms are the same.
        unsafe { self.dispatch_with_payload(plan, config, 0, |kernarg, _| write(kernarg)) }
    }

    /// As [`dispatch`](Self::dispatch), with `payload` more bytes that live as long as the
    /// arguments do. `write` gets the address of both.
    ///
    /// # Safety
    ///
    /// As for `dispatch`.
    #[inline]
    pub(crate) unsafe fn dispatch_with_payload(
        &self,
        plan: &Plan,
        config: &LaunchConfig,
        payload: u32,
        write: impl FnOnce(*mut u8, *mut u8) -> Result<()>,
    ) -> Result<()> {
        let (device, kernel) = (self.device(), &plan.kernel);
        plan.check(config, device)?;
        let private_size = if kernel.uses_dynamic_stack {
            kernel.private_size.max(device.stack_size())
        } else {
            kernel.private_size
        };
        if self.is_recording() {
            return self.record_dispatch(plan, config, private_size, payload, write);
        }
        let queue = self.begin_work()?;
        let needs = Needs {
            kernarg_size: (plan.kernarg_size + plan.kernarg_slack).saturating_add(payload),
            scratch_per_wave: u64::from(private_size) * u64::from(kernel.wave_size),
            // Acquire: pairs with the update in `Segment::freeze`.
            code_version: device.state.code_version.load(Ordering::Acquire),
        };
        let mut slot = match queue.reserve(needs) {
            Ok(slot) => slot,
            Err(error) => self.reserve_with_spare_memory(queue, needs, error)?,
        };

        if plan.kernarg_slack != 0 {
            slot.align_kernarg(kernel.kernarg_alignment);
        }
        let kernarg = slot.kernarg().as_ptr();
        write(kernarg, kernarg.wrapping_add(plan.kernarg_size as usize))?;
        // SAFETY: the slot has room for all of the kernel's arguments.
        unsafe { plan.hidden.write(kernarg, config, device, &**queue) }?;
        // SAFETY: the launch was checked, and the caller vouches for the kernel.
        unsafe { self.submit(slot, plan, config, private_size) };
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch). `config` is valid for the kernel, and the arguments are written.
    #[inline(always)]
    unsafe fn submit(&self, slot: Slot<'_>, plan: &Plan, config: &LaunchConfig, private_size: u32) {
        let dispatch = plan.dispatch(config, private_size);
        // SAFETY: the caller vouches for the kernel, and memory is only reused behind a fence.
        unsafe { slot.dispatch(&dispatch, |position| self.end_dispatch(position)) };
    }

    /// Scratch memory may fit once the heap has given its empty blocks back.
    #[cold]
    fn reserve_with_spare_memory<'a>(
        &self,
        queue: &'a Queue,
        needs: Needs,
        error: aql_queue::Error,
    ) -> Result<Slot<'a>> {
        match error {
            aql_queue::Error::Driver(error) if error.is_out_of_memory() => {
                self.device().state.heap.trim();
                Ok(queue.reserve(needs)?)
            }
            error => Err(error.into()),
        }
    }
}

impl Plan {
    /// The packet of a launch that was checked.
    #[inline(always)]
    fn dispatch(&self, config: &LaunchConfig, private_size: u32) -> Dispatch {
        let (grid, block) = (config.grid, config.block);
        Dispatch {
            kernel: self.descriptor,
            grid: [grid.x * block.x, grid.y * block.y, grid.z * block.z],
            group: block.sides().map(|side| side as u16),
            lds_size: self.kernel.lds_size + config.dynamic_lds as u32,
            private_size,
            // Host memory is not cached by the GPU, and all else arrives behind a system fence.
            acquire: Scope::Agent,
        }
    }
}
