//! Cooperative launches, and launches on several devices.

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Arguments, DeviceLaunch, HostWaits};
use hip_rt::{ErrorKind, Function, LaunchConfig, Stream};

use super::{
    Pointers, borrow_kernel, config, launch_loaded, module_refusal, refusal, stub_launch_stream,
};
use crate::abi::launches::{FunctionLaunch, KernelLaunch, multi_device_flags};
use crate::abi::{Dim3, HipError, stream_handle};
use crate::api::function::as_unknown_symbol;
use crate::api::module::FUNCTIONS;
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::check_flags;
use crate::state::handles::Handle;
use crate::state::process::process;
use crate::state::release::release;
use crate::state::streams::borrow_stream;

fn cooperative(mut config: LaunchConfig) -> LaunchConfig {
    config.cooperative = true;
    config
}

#[export]
pub(crate) fn hipLaunchCooperativeKernel(
    host_stub: usize,
    grid: Dim3,
    block: Dim3,
    arguments: Pointers,
    dynamic_lds: u32,
    stream: Handle,
) -> Result {
    // SAFETY: in HIP a stream must not be destroyed during a launch on it.
    let stream = unsafe { stub_launch_stream(stream) }?;
    // SAFETY: in HIP a kernel's library must not be unloaded during its launch.
    let function = unsafe { borrow_kernel(host_stub, stream) }?;
    let config = cooperative(config(grid, block, dynamic_lds as usize));
    // SAFETY: HIP requires that the arguments suit the kernel, and that its memory lasts until it has run.
    let launched = unsafe { stream.launch_raw(function, config, Arguments::Pointers(arguments)) };
    launched.map_err(|error| match error.kind() {
        ErrorKind::BlockTooLarge => failure!(INVALID_CONFIGURATION, "{error}"),
        ErrorKind::InvalidValue if dynamic_lds > stream.device().properties().lds_size => {
            failure!(COOPERATIVE_LAUNCH_TOO_LARGE, "{error}")
        }
        _ => error.into(),
    })
}

#[export]
fn hipModuleLaunchCooperativeKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_lds: u32,
    stream: Handle,
    parameters: Pointers,
) -> Result {
    let config = LaunchConfig::new((grid_x, grid_y, grid_z), (block_x, block_y, block_z))
        .with_dynamic_lds(dynamic_lds as usize);
    // SAFETY: HIP requires that the stream and the module outlast the call, and that the arguments suit the
    // kernel.
    unsafe {
        launch_loaded(
            function,
            cooperative(config),
            parameters,
            std::ptr::null(),
            stream,
        )
    }
    .map_err(module_refusal)
}

/// One entry of a list of launches.
trait Entry {
    /// The code for more entries than devices.
    fn too_many() -> HipError;

    /// Its stream's handle, its shape, and the address of the pointers to its arguments.
    fn parts(&self) -> (usize, LaunchConfig, usize);

    /// # Safety
    ///
    /// Its code is not unloaded while the result is in use.
    unsafe fn function<'a>(&self, stream: &Stream) -> Result<&'a Function>;
}

impl Entry for KernelLaunch {
    fn too_many() -> HipError {
        release().more_kernels_than_devices
    }

    fn parts(&self) -> (usize, LaunchConfig, usize) {
        (
            self.stream,
            config(self.grid, self.block, self.dynamic_lds),
            self.arguments,
        )
    }

    unsafe fn function<'a>(&self, stream: &Stream) -> Result<&'a Function> {
        // SAFETY: the kernel's library stays loaded during `'a`.
        unsafe { borrow_kernel(self.host_stub, stream) }.map_err(as_unknown_symbol)
    }
}

impl Entry for FunctionLaunch {
    fn too_many() -> HipError {
        HipError::INVALID_VALUE
    }

    fn parts(&self) -> (usize, LaunchConfig, usize) {
        let config = LaunchConfig::new(
            (self.grid_x, self.grid_y, self.grid_z),
            (self.block_x, self.block_y, self.block_z),
        );
        (
            self.stream,
            config.with_dynamic_lds(self.dynamic_lds as usize),
            self.arguments,
        )
    }

    unsafe fn function<'a>(&self, _: &Stream) -> Result<&'a Function> {
        // SAFETY: the handle ends with its module, which stays loaded during `'a`.
        unsafe { FUNCTIONS.borrow(Handle(self.function as u64)) }
    }
}

/// # Safety
///
/// `list` is null or has `count` entries, whose streams and kernels outlast the call, and whose
/// arguments suit their kernels.
unsafe fn launch_on_devices<E: Entry>(
    list: *const E,
    count: u32,
    flags: u32,
    is_cooperative: bool,
) -> Result {
    use multi_device_flags::*;
    let runtime = &process()?.runtime;
    let devices = runtime.devices().len();
    if list.is_null() || !(1..=devices).contains(&(count as usize)) {
        let failure = failure!(
            INVALID_VALUE,
            "give a list of 1 to {devices} launches, one for each device"
        );
        return Err(match !list.is_null() && count != 0 {
            true => failure.recode(HipError::INVALID_VALUE, E::too_many()),
            false => failure,
        });
    }
    check_flags(flags, NO_PRE_SYNC | NO_POST_SYNC)?;
    // SAFETY: the list is not null, and so has `count` entries.
    let launches = unsafe { std::slice::from_raw_parts(list, count as usize) }
        .iter()
        .map(|entry| {
            let (stream, mut config, arguments) = entry.parts();
            if matches!(stream, 0 | stream_handle::LEGACY) {
                return Err(failure!(
                    INVALID_HANDLE,
                    "each launch needs a stream that was created on its device"
                ));
            }
            config.cooperative = is_cooperative;
            // SAFETY: HIP requires that the stream and the kernel outlast the call.
            let (stream, function) = unsafe {
                let stream = borrow_stream(Handle(stream as u64)).map_err(|failure| {
                    failure.recode(HipError::CONTEXT_IS_DESTROYED, HipError::INVALID_VALUE)
                })?;
                (stream, entry.function(stream)?)
            };
            let arguments = Arguments::Pointers(std::ptr::with_exposed_provenance(arguments));
            Ok(DeviceLaunch {
                stream,
                function,
                config,
                arguments,
            })
        });
    let launches = launches.collect::<Result<Vec<_>>>()?;
    let waits = HostWaits {
        before: flags & NO_PRE_SYNC == 0,
        after: flags & NO_POST_SYNC == 0,
    };
    // SAFETY: each entry's arguments suit its kernel.
    unsafe { runtime.launch_on_devices(&launches, waits) }.map_err(refusal)
}

macro_rules! on_devices {
    ($($name:ident: $entry:ty, cooperative: $is_cooperative:literal;)*) => {$(
        #[export]
        fn $name(list: *const $entry, count: u32, flags: u32) -> Result {
            // SAFETY: HIP requires `count` entries, each with a live stream and kernel, and arguments that suit
            // it.
            unsafe { launch_on_devices(list, count, flags, $is_cooperative) }
        }
    )*};
}

on_devices! {
    hipExtLaunchMultiKernelMultiDevice: KernelLaunch, cooperative: false;
    hipLaunchCooperativeKernelMultiDevice: KernelLaunch, cooperative: true;
    hipModuleLaunchCooperativeKernelMultiDevice: FunctionLaunch, cooperative: true;
}
