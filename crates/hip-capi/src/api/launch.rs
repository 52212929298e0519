use std::ffi::c_void;

use hip_rt::LaunchConfig;
use hip_rt::raw::Arguments;

use super::event::EVENTS;
use super::module::FUNCTIONS;
use super::stream::{borrow_stream, with_stream};
use crate::abi::{Dim3, HipError, launch_flags, launch_param};
use crate::call::{Result, call, failure};
use crate::fat_binary;
use crate::foreign::{Out, check_flags};
use crate::handles::Handle;
use crate::thread::{self, Configuration};

type Pointers = *const *const c_void;

#[inline(always)]
fn config(grid: Dim3, block: Dim3, dynamic_lds: usize) -> LaunchConfig {
    LaunchConfig::new((grid.x, grid.y, grid.z), (block.x, block.y, block.z))
        .with_dynamic_lds(dynamic_lds)
}

#[unsafe(no_mangle)]
extern "C" fn __hipPushCallConfiguration(
    grid: Dim3,
    block: Dim3,
    dynamic_lds: usize,
    stream: Handle,
) -> HipError {
    let configuration = Configuration {
        grid,
        block,
        dynamic_lds,
        stream,
    };
    call("__hipPushCallConfiguration", || {
        thread::with(|state| state.push(configuration))
    })
}

#[unsafe(no_mangle)]
extern "C" fn __hipPopCallConfiguration(
    grid: Out<Dim3>,
    block: Out<Dim3>,
    dynamic_lds: Out<usize>,
    stream: Out<Handle>,
) -> HipError {
    call("__hipPopCallConfiguration", || {
        let popped = thread::with(thread::ThreadState::pop);
        // The compiler's stub launches whatever we return, so without one it gets an empty grid.
        let configuration = popped.unwrap_or(Configuration::EMPTY);
        grid.set(configuration.grid)?;
        block.set(configuration.block)?;
        dynamic_lds.set(configuration.dynamic_lds)?;
        stream.set(configuration.stream)?;
        popped
            .map(drop)
            .ok_or_else(|| failure!(MISSING_CONFIGURATION, "a kernel was called without <<<…>>>"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipLaunchKernel(
    stand_in: usize,
    grid: Dim3,
    block: Dim3,
    arguments: Pointers,
    dynamic_lds: usize,
    stream: Handle,
) -> HipError {
    call("hipLaunchKernel", || {
        // SAFETY: in HIP a stream must not be destroyed during a launch on it.
        let stream = unsafe { borrow_stream(stream) }?;
        let function = fat_binary::function(stand_in, stream.device())?;
        let config = config(grid, block, dynamic_lds);
        // SAFETY: in HIP the caller answers for its kernel and for the arguments.
        Ok(unsafe { stream.launch_raw(function, config, Arguments::Pointers(arguments)) }?)
    })
}

/// Its one flag allows the kernel to overlap others, and does not demand that.
#[unsafe(no_mangle)]
extern "C" fn hipExtLaunchKernel(
    stand_in: usize,
    grid: Dim3,
    block: Dim3,
    arguments: Pointers,
    dynamic_lds: usize,
    stream: Handle,
    start: Handle,
    stop: Handle,
    flags: u32,
) -> HipError {
    call("hipExtLaunchKernel", || {
        check_flags(flags, launch_flags::ANY_ORDER_LAUNCH)?;
        let event = |handle| {
            (handle != Handle::NULL)
                .then(|| EVENTS.get(handle))
                .transpose()
        };
        let (start, stop) = (event(start)?, event(stop)?);
        with_stream(stream, |stream| {
            let function = fat_binary::function(stand_in, stream.device())?;
            let config = config(grid, block, dynamic_lds);
            start.map_or(Ok(()), |start| stream.record(&start.event))?;
            // SAFETY: in HIP the caller answers for its kernel and for the arguments.
            unsafe { stream.launch_raw(function, config, Arguments::Pointers(arguments)) }?;
            Ok(stop.map_or(Ok(()), |stop| stream.record(&stop.event))?)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipModuleLaunchKernel(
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
    extra: *const usize,
) -> HipError {
    call("hipModuleLaunchKernel", || {
        // SAFETY: in HIP neither handle may be destroyed during a launch with it.
        let (stream, function) = unsafe { (borrow_stream(stream)?, FUNCTIONS.borrow(function)?) };
        // SAFETY: `extra` is the caller's list.
        let arguments = unsafe { arguments(parameters, extra) }?;
        let config = LaunchConfig::new((grid_x, grid_y, grid_z), (block_x, block_y, block_z))
            .with_dynamic_lds(dynamic_lds as usize);
        // SAFETY: in HIP the caller answers for its kernel and for the arguments.
        Ok(unsafe { stream.launch_raw(function, config, arguments) }?)
    })
}

/// # Safety
///
/// `extra` is null, or as [`packed_arguments`] needs it.
#[inline(always)]
pub(super) unsafe fn arguments<'a>(
    parameters: Pointers,
    extra: *const usize,
) -> Result<Arguments<'a>> {
    match (parameters.is_null(), extra.is_null()) {
        (_, true) => Ok(Arguments::Pointers(parameters)),
        // SAFETY: the caller's terms are the same.
        (true, false) => unsafe { packed_arguments(extra) }.map(Arguments::Packed),
        (false, false) => Err(failure!(
            INVALID_VALUE,
            "give kernelParams or extra, not both"
        )),
    }
}

/// Reads `extra`: a buffer's address and a pointer to its size, each after its key, then the end.
///
/// # Safety
///
/// The list and what it points to are readable during `'a`.
#[inline]
unsafe fn packed_arguments<'a>(extra: *const usize) -> Result<&'a [u8]> {
    let (mut buffer, mut size) = (0, 0);
    // SAFETY: the list goes on until its end mark, or until a key that stops us.
    let word = |index| unsafe { extra.add(index).read() };
    for index in [0, 2, 4] {
        match word(index) {
            launch_param::END if index == 0 => return Ok(&[]),
            launch_param::END if size != 0 => {
                // SAFETY: the caller gave us the address of the size.
                let size =
                    unsafe { std::ptr::with_exposed_provenance::<usize>(size).read_unaligned() };
                // Only the kernel's own arguments are read, whatever the size claims.
                let size = size.min(i32::MAX as usize);
                return Ok(match std::ptr::with_exposed_provenance::<u8>(buffer) {
                    start if start.is_null() => &[],
                    // SAFETY: the caller gave us a buffer of that size.
                    start => unsafe { std::slice::from_raw_parts(start, size) },
                });
            }
            launch_param::BUFFER_POINTER if index < 4 => buffer = word(index + 1),
            launch_param::BUFFER_SIZE if index < 4 => size = word(index + 1),
            _ => break,
        }
    }
    Err(failure!(
        INVALID_VALUE,
        "extra must be {{HIP_LAUNCH_PARAM_BUFFER_POINTER, buffer, HIP_LAUNCH_PARAM_BUFFER_SIZE, \
         &size, HIP_LAUNCH_PARAM_END}}"
    ))
}
