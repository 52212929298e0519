//! The launch of an ordinary kernel on a queue that is ready for it.
//!
//! It calls nothing, and gives up before it has changed anything. The compiler can therefore keep
//! its values in registers, which the general path's many rare calls prevent.

use std::sync::atomic::Ordering;

use aql_queue::Needs;

use super::Plan;
use super::arguments::copy_word;
use crate::{LaunchConfig, Stream};

/// With sides up to these, no product can pass a packet's 32 bits.
const GRID_SIDE_BITS: u32 = 21;
const BLOCK_SIDE_BITS: u32 = 10;

/// What a plan has if its kernel is ordinary: its arguments have 4 or 8 bytes, its hidden ones are
/// the grid's shape and constants, and it has no dynamic stack or demands of shape or alignment.
pub(super) struct Shortcut {
    scratch_per_wave: u64,
    /// Hidden arguments of 8 bytes, by offset.
    constants: Box<[(u32, u64)]>,
}

impl Shortcut {
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let kernel = &plan.kernel;
        let is_ordinary = plan.parameters.iter().all(|p| matches!(p.size, 4 | 8))
            && plan.kernarg_slack == 0
            && !kernel.uses_dynamic_stack
            && kernel.required_workgroup_size.is_none();
        Some(Self {
            scratch_per_wave: u64::from(kernel.private_size) * u64::from(kernel.wave_size),
            constants: plan.hidden.constants().filter(|_| is_ordinary)?,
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
        let (shortcut, device) = (plan.shortcut.as_ref()?, self.device());
        // Subtracting one makes zero the largest value, so one test covers both ends.
        let beyond = |[x, y, z]: [u32; 3], bits: u32| {
            (x.wrapping_sub(1) | y.wrapping_sub(1) | z.wrapping_sub(1)) >> bits
        };
        let block = config.block;
        let is_valid = beyond(config.grid.sides(), GRID_SIDE_BITS) == 0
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
        // SAFETY: the loader found every argument to lie within the size that the slot has, and the
        // caller vouches for the sources and the kernel.
        unsafe {
            for (index, parameter) in plan.parameters.iter().enumerate() {
                let from = Some(source(index)).filter(|from| !from.is_null())?;
                copy_word(kernarg.add(parameter.offset as usize), from, parameter.size);
            }
            for &(offset, value) in &shortcut.constants {
                kernarg
                    .add(offset as usize)
                    .cast::<u64>()
                    .write_unaligned(value);
            }
            plan.hidden.write_geometry(kernarg, config);
            self.submit(slot, plan, config, plan.kernel.private_size);
        }
        Some(())
    }
}
