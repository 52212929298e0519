//! Launches with events, flags or attributes, and grids that are counted in work-items.

use hip_rt::raw::Arguments;
use hip_rt::raw::prelude::*;
use hip_rt::{Function, LaunchConfig, Stream};

use super::{
    Pointers, arguments, borrow_kernel, config, launch_loaded, launch_registered, launch_stream,
    refusal,
};
use crate::abi::launches::{FunctionConfig, KernelConfig, LaunchAttribute, launch_attribute};
use crate::abi::{Dim3, HipError, launch_flags};
use crate::api::cluster::check_cluster;
use crate::api::event::EVENTS;
use crate::api::module::FUNCTIONS;
use crate::entry::export;
use crate::failure::{Failure, Result, failure};
use crate::foreign::check_flags;
use crate::state::handles::Handle;
use crate::state::streams::borrow_stream;

/// A limit on a launch's attributes, far above the number of their kinds.
const MAX_ATTRIBUTES: u32 = 1024;

/// # Safety
///
/// The arguments suit the kernel, and the memory that it uses lasts until it has run.
unsafe fn launch_between(
    stream: &Stream,
    function: &Function,
    mut config: LaunchConfig,
    arguments: Arguments<'_>,
    events: [Handle; 2],
    flags: u32,
) -> Result {
    check_flags(flags, launch_flags::ANY_ORDER_LAUNCH)?;
    config.any_order = flags & launch_flags::ANY_ORDER_LAUNCH != 0;
    let [start, stop] = events.map(|handle| {
        let event = (handle != Handle::NULL)
            .then(|| EVENTS.get(handle))
            .transpose();
        event.map_err(|stale| stale.recode(HipError::INVALID_HANDLE, HipError::INVALID_VALUE))
    });
    let (start, stop) = (start?, stop?);
    let [start, stop] = [&start, &stop].map(|event| event.as_ref().map(|event| &event.event));
    // SAFETY: the arguments suit the kernel, and its memory lasts until it has run.
    unsafe { stream.launch_raw_between(function, config, arguments, start, stop) }.map_err(refusal)
}

#[export]
fn hipExtLaunchKernel(
    host_stub: usize,
    grid: Dim3,
    block: Dim3,
    arguments: Pointers,
    dynamic_lds: usize,
    stream: Handle,
    start: Handle,
    stop: Handle,
    flags: u32,
) -> Result {
    let (config, arguments) = (
        config(grid, block, dynamic_lds),
        Arguments::Pointers(arguments),
    );
    // SAFETY: HIP requires that the stream and the kernel outlast the call, and that the arguments suit the
    // kernel.
    unsafe {
        let stream = borrow_stream(stream)
            .map_err(|f| f.recode(HipError::CONTEXT_IS_DESTROYED, HipError::INVALID_VALUE))?;
        let function = borrow_kernel(host_stub, stream)?;
        launch_between(stream, function, config, arguments, [start, stop], flags)
    }
}

/// Defines three functions for the same launch. Only the first takes flags.
macro_rules! launch_in_work_items {
    ($($name:ident $($flags:ident)?;)*) => {$(
        #[export]
        fn $name(
            function: Handle,
            items_x: u32,
            items_y: u32,
            items_z: u32,
            block_x: u32,
            block_y: u32,
            block_z: u32,
            dynamic_lds: usize,
            stream: Handle,
            parameters: Pointers,
            extra: *const usize,
            start: Handle,
            stop: Handle,
            $($flags: u32,)?
        ) -> Result {
            let config = LaunchConfig::covering_raw((items_x, items_y, items_z), (block_x, block_y, block_z))
                .with_dynamic_lds(dynamic_lds);
            // SAFETY: HIP requires that the stream and the module outlast the call, and that the arguments suit
            // the kernel.
            unsafe {
                let (stream, function) = (launch_stream(stream)?, FUNCTIONS.borrow(function)?);
                let arguments = arguments(parameters, extra)?;
                launch_between(stream, function, config, arguments, [start, stop], 0 $(| $flags)?)
            }
        }
    )*};
}

launch_in_work_items! {
    hipExtModuleLaunchKernel flags;
    hipHccModuleLaunchKernel;
    hipModuleLaunchKernelExt;
}

fn no_configuration() -> Failure {
    failure!(INVALID_VALUE, "the configuration is null")
}

/// # Safety
///
/// `list` is 0, or the address of `count` attributes.
unsafe fn with_attributes(
    mut config: LaunchConfig,
    list: usize,
    count: u32,
) -> Result<LaunchConfig> {
    use launch_attribute::*;
    if count > MAX_ATTRIBUTES || list == 0 && count > 0 {
        return Err(failure!(
            INVALID_VALUE,
            "there cannot be {count} attributes at {list:#x}"
        ));
    }
    let list = std::ptr::with_exposed_provenance::<LaunchAttribute>(list);
    for index in 0..count as usize {
        // SAFETY: the list has `count` attributes. Each attribute's value begins with an `int`, and
        // the rest of it may never have been written.
        let (id, value) = unsafe {
            let attribute = list.add(index);
            (
                (*attribute).id,
                (&raw const (*attribute).value).cast::<i32>(),
            )
        };
        match id {
            // SAFETY: this attribute's value is an `int`.
            COOPERATIVE => config.cooperative = unsafe { value.read() } != 0,
            // SAFETY: this attribute's value is three `int`s.
            CLUSTER_DIMENSION => check_cluster(unsafe { value.cast::<Dim3>().read() })?,
            PREFETCH => {
                return Err(failure!(
                    NOT_SUPPORTED,
                    "the GPU cannot prefetch for a launch; leave attribute {id} out"
                ));
            }
            // Hints, for which a dispatch has no field.
            ACCESS_POLICY_WINDOW
            | CLUSTER_SCHEDULING_POLICY
            | PRIORITY
            | SYNC_DOMAIN_MAP
            | SYNC_DOMAIN
            | IGNORE => {}
            _ => {
                return Err(failure!(
                    INVALID_VALUE,
                    "{id} is no attribute of a launch; leave it out"
                ));
            }
        }
    }
    Ok(config)
}

#[export]
fn hipLaunchKernelExC(all: Option<&KernelConfig>, host_stub: usize, arguments: Pointers) -> Result {
    let all = all.ok_or_else(|| {
        no_configuration().recode(HipError::INVALID_VALUE, HipError::INVALID_CONFIGURATION)
    })?;
    let (config, stream) = (
        config(all.grid, all.block, all.dynamic_lds),
        Handle(all.stream as u64),
    );
    // SAFETY: HIP requires that the attributes are as many as stated, that the stream and the kernel outlast the
    // call, and that the arguments suit the kernel.
    unsafe {
        let config = with_attributes(config, all.attributes, all.attribute_count)?;
        launch_registered(host_stub, config, Arguments::Pointers(arguments), stream)
    }
}

#[export]
fn hipDrvLaunchKernelEx(
    all: Option<&FunctionConfig>,
    function: Handle,
    parameters: Pointers,
    extra: *const usize,
) -> Result {
    let all = all.ok_or_else(no_configuration)?;
    let config = LaunchConfig::new(
        (all.grid_x, all.grid_y, all.grid_z),
        (all.block_x, all.block_y, all.block_z),
    )
    .with_dynamic_lds(all.dynamic_lds as usize);
    // SAFETY: HIP requires that the attributes are as many as stated, that the stream and the kernel outlast the
    // call, and that the arguments suit the kernel.
    unsafe {
        let config = with_attributes(config, all.attributes, all.attribute_count)?;
        launch_loaded(
            function,
            config,
            parameters,
            extra,
            Handle(all.stream as u64),
        )
    }
}
