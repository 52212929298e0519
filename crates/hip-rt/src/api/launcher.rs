//! Where a kernel's typed function sends its launch.

use super::Batch;
use crate::base::Result;
use crate::graph::Work;
use crate::kernel::LaunchConfig;
use crate::module::{Arg, Function};
use crate::stream::Stream;

/// What takes a launch: a `&`[`Stream`], which may be capturing, a `&mut` [`Batch`], or [`AsWork`].
///
/// The functions that `hip-build` generates have one as their first argument.
pub trait Launcher {
    /// What a launch gives back.
    type Output;

    /// Launches `function`, or keeps the launch for later.
    ///
    /// # Safety
    ///
    /// As for [`Stream::launch`].
    unsafe fn launch(
        this: Self,
        function: &Function,
        config: LaunchConfig,
        arguments: &[&dyn Arg],
    ) -> Result<Self::Output>;
}

/// The [`Launcher`] that runs nothing, and gives the [`Work`] for a graph's node.
#[derive(Debug, Clone, Copy)]
pub struct AsWork;

impl Launcher for &Stream {
    type Output = ();

    #[inline(always)]
    unsafe fn launch(
        stream: Self,
        function: &Function,
        config: LaunchConfig,
        arguments: &[&dyn Arg],
    ) -> Result<()> {
        // SAFETY: the kernel is safe to run with these arguments.
        unsafe { stream.launch(function, config, arguments) }
    }
}

impl Launcher for &mut Batch<'_> {
    type Output = ();

    #[inline]
    unsafe fn launch(
        batch: Self,
        function: &Function,
        config: LaunchConfig,
        arguments: &[&dyn Arg],
    ) -> Result<()> {
        // SAFETY: the kernel is safe to run with these arguments.
        unsafe { batch.launch(function, config, arguments) }
    }
}

impl Launcher for AsWork {
    type Output = Work;

    unsafe fn launch(
        _: Self,
        function: &Function,
        config: LaunchConfig,
        arguments: &[&dyn Arg],
    ) -> Result<Work> {
        Work::kernel(function, config, arguments)
    }
}
