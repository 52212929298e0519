//! What one dispatch asks of its queue's scratch memory, and what the queue has.

use crate::Dispatch;

/// The scratch memory that a queue keeps, as its firmware was told of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct InstalledScratch {
    pub(crate) per_wave: u32,
    pub(crate) ring_size: u32,
    pub(crate) descriptor: [u32; 4],
    pub(crate) address: u64,
}

/// The scratch memory that a dispatch needs to run with all the waves that it can have at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ScratchDemand {
    /// Bytes for each wave.
    pub(crate) per_wave: u64,
    pub(crate) groups: u64,
    pub(crate) items_per_group: u32,
    /// The lanes of a wave, if they are known.
    pub(crate) lanes: Option<u32>,
}

impl ScratchDemand {
    pub(crate) fn of(dispatch: &Dispatch, per_wave: u64) -> Self {
        let sides = std::iter::zip(dispatch.grid, dispatch.group.map(u32::from));
        let groups = sides.map(|(items, side)| u64::from(items.div_ceil(side.max(1))));
        let lanes = per_wave.checked_div(dispatch.private_size.into());
        Self {
            per_wave,
            groups: groups.fold(1, u64::saturating_mul),
            items_per_group: (dispatch.group.map(u32::from).into_iter())
                .fold(1, u32::saturating_mul),
            lanes: lanes.and_then(|lanes| u32::try_from(lanes).ok().filter(|&lanes| lanes > 0)),
        }
    }

    /// For a dispatch whose shape is not known.
    pub(crate) fn of_any_grid(per_wave: u64) -> Self {
        Self {
            per_wave,
            groups: u64::MAX,
            items_per_group: u32::MAX,
            lanes: None,
        }
    }
}
