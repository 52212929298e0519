//! The launch of an ordinary kernel on a queue that is ready for it.
//!
//! It calls nothing, and gives up before it has changed anything. The compiler can therefore keep
//! its values in registers, which the general path's many rare calls prevent.

use std::sync::atomic::Ordering;

use aql_queue::Needs;

use super::Plan;
use super::arguments::copy_argument;
use super::hidden::Constant;
use crate::{LaunchConfig, Stream};

/// With sides up to these, no product can pass a packet's 32 bits.
const GRID_SIDE_BITS: u32 = 21;
const BLOCK_SIDE_BITS: u32 = 10;

/// What a plan has if its kernel is ordinary: its hidden arguments are the launch's shape and
/// constants, and it has no dynamic stack or demands of shape or alignment.
pub(super) struct Shortcut {
    scratch_per_wave: u64,
    constants: Box<[Constant]>,
    /// Where the kernel reads the size of its dynamic LDS, if it does.
    dynamic_lds: Option<u32>,
}

impl Shortcut {
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let kernel = &plan.kernel;
        let is_ordinary = plan.kernarg_slack == 0
            && !kernel.uses_dynamic_stack
            && kernel.required_workgroup_size.is_none();
        let (constants, dynamic_lds) = plan.hidden.constants().filter(|_| is_ordinary)?;
        Some(Self {
            scratch_per_wave: u64::from(kernel.private_size) * u64::from(kernel.wave_size),
            constants,
            dynamic_lds,
        })
    }
}

impl Stream {
    /// Launches if that takes nothing but stores. `None` leaves it, or its error, to the general path.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch). Each source is null, or readable for its parameter's size.
    #[inline(always)]
    pub(super) unsafe fn launch_by_shortcut(
        &self,
        plan: &Plan,
        config: &LaunchConfig,
        source: impl Fn(usize) -> *const u8,
    ) -> Option<()> {
        // SAFETY: the loader found every parameter to lie within the kernel's size, and the caller
        // vouches for the sources and the kernel.
        unsafe {
            self.shortcut(plan, config, |kernarg| {
                for (index, parameter) in plan.parameters.iter().enumerate() {
                    let from = Some(source(index)).filter(|from| !from.is_null())?;
                    let to = kernarg.add(parameter.offset as usize);
                    copy_argument(to, from, parameter.size as usize);
                }
                Some(())
            })
        }
    }

    /// As [`launch_by_shortcut`](Self::launch_by_shortcut), with the arguments at their offsets.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline(always)]
    pub(super) unsafe fn launch_packed_by_shortcut(
        &self,
        plan: &Plan,
        config: &LaunchConfig,
        bytes: &[u8],
    ) -> Option<()> {
        let size = bytes.len().min(plan.kernarg_size as usize);
        // SAFETY: the bytes are cut to the kernel's size, and the caller vouches for the kernel.
        unsafe {
            self.shortcut(plan, config, |kernarg| {
                (size >= plan.parameters_end as usize)
                    .then(|| copy_argument(kernarg, bytes.as_ptr(), size))
            })
        }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch). `write` fills the parameters, within the kernel's size.
    #[inline(always)]
    unsafe fn shortcut(
        &self,
        plan: &Plan,
        config: &LaunchConfig,
        write: impl FnOnce(*mut u8) -> Option<()>,
    ) -> Option<()> {
        let (shortcut, device) = (plan.shortcut.as_ref()?, self.device());
        // Subtracting one makes zero the largest value, so one test covers both ends.
        let beyond = |[x, y, z]: [u32; 3], bits: u32| {
            (x.wrapping_sub(1) | y.wrapping_sub(1) | z.wrapping_sub(1)) >> bits
        };
        let block = config.block;
        let is_valid = config.is_plain()
            && beyond(config.grid.sides(), GRID_SIDE_BITS) == 0
            && beyond(block.sides(), BLOCK_SIDE_BITS) == 0
            && block.x * block.y * block.z <= plan.max_block_size
            && config.dynamic_lds <= plan.max_dynamic_lds() as usize
            && plan.is_for(device);
        let slot = self
            .ready_queue()
            .filter(|_| is_valid)?
            .try_reserve(Needs {
                kernarg_size: plan.kernarg_size,
                scratch_per_wave: shortcut.scratch_per_wave,
                // Acquire: pairs with the update in `Segment::freeze`.
                code_version: device.state.code_version.load(Ordering::Acquire),
            })?;

        let kernarg = slot.kernarg().as_ptr();
        write(kernarg)?;
        // SAFETY: the loader found every argument to lie within the size that the slot has, and the
        // caller vouches for the kernel, whose memory is only reused behind a fence.
        unsafe {
            if let Some(offset) = shortcut.dynamic_lds {
                let place = kernarg.add(offset as usize).cast::<u32>();
                place.write_unaligned(config.dynamic_lds as u32);
            }
            for &(offset, value) in &shortcut.constants {
                kernarg
                    .add(offset as usize)
                    .cast::<u64>()
                    .write_unaligned(value);
            }
            plan.hidden.write_geometry(kernarg, config);
            let dispatch = plan.dispatch(config, plan.kernel.private_size);
            slot.dispatch(&dispatch, |position| self.end_dispatch(position));
        }
        Some(())
    }
}
