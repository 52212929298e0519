//! Cooperative launches on several devices, which form one multi-grid.
//!
//! These are never put off. So one in a blocked stream holds up the later cooperative launches of its
//! devices. While a blocked stream has a launch on one device pending, the call waits for its streams
//! instead.

use std::sync::Arc;

use kfd_ioctl::GpuAddress;

use super::cooperative::{GridInfo, Turn, cooperate, prepare_cooperative, take_turn};
use crate::base::Result;
use crate::kernel::{Arguments, LaunchConfig, PackedArguments, Plan};
use crate::queue::SyncPoint;
use crate::stream::Stream;

/// One device's part of a launch on several, which was checked.
pub(crate) struct Grid<'a> {
    pub(crate) stream: &'a Stream,
    pub(crate) plan: &'a Plan,
    pub(crate) config: LaunchConfig,
    /// At the kernel's offsets.
    pub(crate) arguments: PackedArguments,
}

/// # Safety
///
/// As for [`Stream::launch`]. There is at least one launch.
pub(crate) unsafe fn launch_multi_grid(launches: &[Grid<'_>]) -> Result<()> {
    for launch in launches {
        prepare_cooperative(launch.stream, launch.plan, &launch.config)?;
    }
    // It starts as zero, and like all memory is kept until the work in flight has finished.
    let counter = launches[0].stream.device().allocate_pinned::<u64>(1)?;
    let items = |launch: &Grid<'_>| {
        let (blocks, size) = launch.config.counts();
        blocks * u64::from(size)
    };
    let mut info = GridInfo {
        shared_counter: GpuAddress(counter.as_ptr().expose_provenance() as u64),
        grids: launches.len() as u32,
        items_in_all: launches.iter().map(items).sum(),
        ..GridInfo::default()
    };

    // Two multi-grids must have the same order on every device, or each would wait for the other.
    let mut devices = Vec::from_iter(launches.iter().map(|launch| launch.stream.device()));
    devices.sort_by_key(|device| device.ordinal());
    let (_together, turns) = loop {
        let together = Vec::from_iter(devices.iter().map(|device| device.state.cooperating.lock()));
        // All take their places before any grid starts. A later place could lie behind another thread's
        // wait for a grid that has started, and that cannot end without the others.
        let turns = launches.iter().map(|launch| take_turn(launch.stream));
        let turns = turns.collect::<Result<Vec<_>>>()?;
        // A blocked stream may wait for a launch that was put off, which would land behind these grids.
        let is_any_deferred = Arc::strong_count(&devices[0].runtime.0.deferred_grids) > 1;
        if !is_any_deferred || !turns.iter().any(Turn::is_held_up) {
            break (together, turns);
        }
        drop(together);
        let earlier = Vec::from_iter(turns.into_iter().map(Turn::give_up));
        earlier.iter().try_for_each(SyncPoint::wait)?;
    };
    for (launch, turn) in launches.iter().zip(turns) {
        let plan = launch.plan;
        // SAFETY: the launch was checked, the lock is held, and the kernel is safe to run.
        unsafe {
            let write =
                |kernarg| plan.write_arguments(kernarg, Arguments::Packed(&launch.arguments));
            cooperate(launch.stream, turn, plan, &launch.config, info, write)?;
        }
        info.rank += 1;
        info.items_before += items(launch);
    }
    Ok(())
}
