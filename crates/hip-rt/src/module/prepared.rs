//! A launch's typed arguments, reduced to what the fast path needs.
//!
//! Preparing them is inlined at each launch, where the compiler knows their types and so makes no virtual
//! call. That saves about as much as ordering by buffers costs.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::arg::Arg;
use crate::base::Result;
use crate::kernel::{LaunchConfig, Plan};
use crate::launch;
use crate::resource::LogPlace;
use crate::stream::Stream;

/// A kernel with more takes the slow path.
const MOST_ARGUMENTS: usize = 64;

/// Launches if that takes nothing but stores. `None` leaves it, or its error, to the slow path.
///
/// # Safety
///
/// The kernel is safe to run with `arguments`.
#[inline(always)]
pub(crate) unsafe fn typed_fast_path(
    stream: &Stream,
    plan: &Plan,
    config: &LaunchConfig,
    arguments: &[&dyn Arg],
) -> Option<Result<()>> {
    let count = arguments.len();
    if count != plan.parameters.len() || count > MOST_ARGUMENTS {
        return None;
    }
    let mut sources = [const { MaybeUninit::uninit() }; MOST_ARGUMENTS];
    let mut places = [const { MaybeUninit::uninit() }; MOST_ARGUMENTS];
    for index in 0..count {
        let (size, place) = (plan.parameters[index].size, &mut places[index]);
        sources[index].write(arguments[index].prepare(size, stream.device(), place)?);
    }
    // SAFETY: the loop has written both for each parameter, with sources of their sizes.
    unsafe {
        let (sources, places) = (
            sources[..count].assume_init_ref(),
            places[..count].assume_init_ref(),
        );
        launch_prepared(stream, plan, config, sources, places)
    }
}

/// # Safety
///
/// The kernel is safe to run. There is a source for each parameter, which is readable for its size.
#[inline(never)]
unsafe fn launch_prepared(
    stream: &Stream,
    plan: &Plan,
    config: &LaunchConfig,
    sources: &[NonNull<u8>],
    places: &[Option<LogPlace<'_>>],
) -> Option<Result<()>> {
    // SAFETY: each parameter has its source, and the kernel is safe to run.
    unsafe {
        let source = |index: usize| sources.get_unchecked(index).as_ptr().cast_const();
        launch::fast_path_on_buffers(
            stream,
            plan,
            config,
            (
                #[inline(always)]
                |queue| {
                    places
                        .iter()
                        .all(|it| it.as_ref().is_none_or(|it| it.is_owned_by(queue)))
                },
                #[inline(always)]
                |sequence| {
                    for place in places.iter().flatten() {
                        place.log(sequence);
                    }
                },
            ),
            source,
        )
    }
}
