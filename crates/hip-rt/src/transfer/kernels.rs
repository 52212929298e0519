//! Launches the runtime's own copy and fill kernels.

use super::shape::copy_on_host;
use super::{Extent, Pitched};
use crate::error::error;
use crate::launch::Plan;
use crate::{Device, LaunchConfig, Result, Stream};

/// One code object for each supported processor.
const IMAGE: &[u8] = include_bytes!("../../kernels/transfer.bundle");

/// Bytes that a work-item moves at a time.
const PIECE: usize = 16;
const WIDE_GROUP: u32 = 256;
/// Enough groups to keep a compute unit's memory path busy. Beyond that, each one loops.
const GROUPS_PER_UNIT: u32 = 8;

pub(crate) struct Kernels {
    copy: Plan,
    fill: Plan,
}

impl Device {
    fn transfer_kernels(&self) -> Result<&Kernels> {
        if let Some(kernels) = self.state.transfer_kernels.get() {
            return Ok(kernels);
        }
        let loaded = self.load_code_directly(IMAGE)?;
        let plan = |name| match loaded.kernel(name) {
            Some(kernel) => Plan::new(kernel, self),
            None => Err(error!(NotFound, "this build lacks its own {name} kernel")),
        };
        let (copy, fill) = (plan("copy")?, plan("fill")?);
        // Of two threads that get here, the loser's code is freed.
        Ok(self.state.transfer_kernels.get_or_init(|| {
            loaded.into_segment().keep();
            Kernels { copy, fill }
        }))
    }
}

impl Stream {
    /// # Safety
    ///
    /// The device can reach both ranges.
    pub(super) unsafe fn run_copy(
        &self,
        target: Pitched,
        source: Pitched,
        extent: Extent,
    ) -> Result<()> {
        let plan = &self.device().transfer_kernels()?.copy;
        // SAFETY: the caller vouches for the ranges.
        unsafe { self.run(plan, target, extent, 0, |_| source) }
    }

    /// Copies a little host data, which travels with the kernel's arguments.
    ///
    /// # Safety
    ///
    /// The device can reach `target`, and the host can read `source`.
    pub(super) unsafe fn run_inline_copy(
        &self,
        target: Pitched,
        source: Pitched,
        extent: Extent,
    ) -> Result<()> {
        let plan = &self.device().transfer_kernels()?.copy;
        let size = u32::try_from(extent.bytes()).unwrap_or(u32::MAX);
        // SAFETY: the caller vouches for the ranges, and the payload has room for the rows.
        unsafe {
            self.run(plan, target, extent, size, |payload| {
                let carried = extent.packed_at(payload);
                copy_on_host(carried, source, extent);
                carried
            })
        }
    }

    /// # Safety
    ///
    /// The device can reach the range.
    pub(crate) unsafe fn run_fill(
        &self,
        target: Pitched,
        pattern: u32,
        extent: Extent,
    ) -> Result<()> {
        let plan = &self.device().transfer_kernels()?.fill;
        // SAFETY: the caller vouches for the range. The pattern takes the source's place.
        unsafe { self.run(plan, target, extent, 0, |_| Pitched::linear(pattern.into())) }
    }

    /// # Safety
    ///
    /// The kernel may write `target`, and read what `source` returns for the payload's address.
    unsafe fn run(
        &self,
        plan: &Plan,
        target: Pitched,
        extent: Extent,
        payload: u32,
        source: impl FnOnce(u64) -> Pitched,
    ) -> Result<()> {
        let properties = self.device().properties();
        let pieces = extent.width.div_ceil(PIECE);
        let group = if pieces <= properties.wave_size as usize {
            properties.wave_size
        } else {
            WIDE_GROUP
        };
        let most_groups = (properties.compute_units * GROUPS_PER_UNIT) as usize;
        let across = pieces.div_ceil(group as usize).clamp(1, most_groups);
        let down = extent.rows.clamp(1, most_groups / across);
        let config = LaunchConfig::new((across as u32, down as u32), group);

        let write = |kernarg: *mut u8, payload: *mut u8| {
            let source = source(payload.expose_provenance() as u64);
            // Both kernels' parameters, ending with their `Shape`.
            let words = [
                target.address,
                target.pitch as u64,
                source.address,
                source.pitch as u64,
                extent.width as u64,
                extent.rows as u64,
                u64::from(group) | (across as u64) << 32,
                down as u64,
            ];
            // SAFETY: the arguments are aligned, and of this size.
            unsafe { kernarg.cast::<[u64; 8]>().write(words) };
            Ok(())
        };
        // SAFETY: the kernels stay within the extent.
        unsafe { self.dispatch_with_payload(plan, &config, payload, write) }
    }
}
