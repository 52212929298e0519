//! Kernel launches. The two that nearly all programs use are here, and are kept short.

pub(crate) mod cooperative;
mod extended;

use std::ffi::c_void;

use hip_rt::raw::Arguments;
use hip_rt::raw::prelude::*;
use hip_rt::{ErrorKind, Function, LaunchConfig, Stream};

use super::module::FUNCTIONS;
use crate::abi::{Dim3, HipError, launch_param};
use crate::entry::{call, export};
use crate::failure::{Failure, Result, failure};
use crate::foreign::Out;
use crate::state::fat_binary;
use crate::state::handles::{Handle, Kind};
use crate::state::release::release;
use crate::state::streams::borrow_stream;
use crate::state::thread::{self, Configuration};

pub(crate) type Pointers = *const *const c_void;

#[inline(always)]
pub(crate) fn config(grid: Dim3, block: Dim3, dynamic_lds: usize) -> LaunchConfig {
    LaunchConfig::new((grid.x, grid.y, grid.z), (block.x, block.y, block.z))
        .with_dynamic_lds(dynamic_lds)
}

/// # Safety
///
/// `'a` ends within the current C call, and no thread destroys the stream during it.
#[inline(always)]
pub(crate) unsafe fn launch_stream<'a>(handle: Handle) -> Result<&'a Stream> {
    #[cold]
    fn recode(failure: Failure) -> Failure {
        failure.recode(
            HipError::CONTEXT_IS_DESTROYED,
            release().stale_launch_stream,
        )
    }
    // SAFETY: `'a` ends within the current C call, and the stream is not destroyed during it.
    unsafe { borrow_stream(handle) }.map_err(recode)
}

/// As [`launch_stream`], for a kernel that is named by its host stub.
///
/// # Safety
///
/// As for [`launch_stream`].
#[inline(always)]
unsafe fn stub_launch_stream<'a>(handle: Handle) -> Result<&'a Stream> {
    #[cold]
    fn recode(failure: Failure) -> Failure {
        let code = release().stale_stub_launch_stream;
        failure.recode(HipError::CONTEXT_IS_DESTROYED, code)
    }
    // SAFETY: the caller promises the same.
    unsafe { borrow_stream(handle) }.map_err(recode)
}

/// The code for a launch that was refused.
#[cold]
pub(crate) fn refusal(error: hip_rt::Error) -> Failure {
    match error.kind() {
        ErrorKind::BlockTooLarge => {
            Failure::new(release().block_too_large, format_args!("{error}"))
        }
        _ => error.into(),
    }
}

#[export(after_fork)]
pub(crate) fn __hipPushCallConfiguration(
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
    call(THIS, || thread::with(|state| state.push(configuration)))
}

#[export(after_fork)]
fn __hipPopCallConfiguration(
    grid: Out<Dim3>,
    block: Out<Dim3>,
    dynamic_lds: Out<usize>,
    stream: Out<Handle>,
) -> Result {
    #[inline(always)]
    fn hand_out(
        all: Configuration,
        places: (Out<Dim3>, Out<Dim3>, Out<usize>, Out<Handle>),
    ) -> Result {
        places.0.set(all.grid)?;
        places.1.set(all.block)?;
        places.2.set(all.dynamic_lds)?;
        places.3.set(all.stream)
    }

    /// The host stub launches whatever this returns, so it gets an empty grid.
    #[cold]
    #[inline(never)]
    fn missing(grid: Out<Dim3>, block: Out<Dim3>, lds: Out<usize>, stream: Out<Handle>) -> Result {
        hand_out(Configuration::EMPTY, (grid, block, lds, stream))?;
        Err(failure!(
            MISSING_CONFIGURATION,
            "a kernel was called without <<<…>>>"
        ))
    }

    thread::with(|state| match state.pop() {
        Some(configuration) => hand_out(configuration, (grid, block, dynamic_lds, stream)),
        None => missing(grid, block, dynamic_lds, stream),
    })
}

#[export]
fn hipLaunchKernel(
    host_stub: usize,
    grid: Dim3,
    block: Dim3,
    arguments: Pointers,
    dynamic_lds: usize,
    stream: Handle,
) -> Result {
    let config = config(grid, block, dynamic_lds);
    // SAFETY: HIP requires that the stream and the kernel outlast the call, and that the arguments suit the
    // kernel.
    unsafe { launch_registered(host_stub, config, Arguments::Pointers(arguments), stream) }
}

/// HIP 7 takes a kernel's handle in place of its host stub. No address looks like a handle.
///
/// # Safety
///
/// The kernel's module or library is not unloaded during `'a`.
#[inline(always)]
unsafe fn borrow_kernel<'a>(host_stub: usize, stream: &Stream) -> Result<&'a Function> {
    let handle = Handle(host_stub as u64);
    // SAFETY: the handle or the symbol ends with the kernel's code, which stays loaded during `'a`.
    unsafe {
        match handle.number(Kind::Function) {
            None => fat_binary::borrow_function(host_stub, stream.device()),
            Some(_) => FUNCTIONS.borrow(handle),
        }
    }
}

/// # Safety
///
/// During the call, the stream is not destroyed and the kernel is not unloaded. The arguments suit the
/// kernel, and the memory that it uses lasts until it has run.
#[inline(always)]
pub(crate) unsafe fn launch_registered(
    host_stub: usize,
    config: LaunchConfig,
    arguments: Arguments<'_>,
    stream: Handle,
) -> Result {
    // SAFETY: the stream and the kernel outlast this call, and the arguments suit the kernel.
    unsafe {
        let stream = stub_launch_stream(stream)?;
        let function = borrow_kernel(host_stub, stream)?;
        stream
            .launch_raw(function, config, arguments)
            .map_err(refusal)
    }
}

/// # Safety
///
/// During the call, the stream is not destroyed and the module is not unloaded. `parameters` or `extra`
/// holds arguments that suit the kernel, and the memory that it uses lasts until it has run.
#[inline(never)]
pub(crate) unsafe fn launch_loaded(
    function: Handle,
    config: LaunchConfig,
    parameters: Pointers,
    extra: *const usize,
    stream: Handle,
) -> Result {
    // SAFETY: the stream and the kernel outlast this call, and the arguments suit the kernel.
    unsafe {
        let (stream, function) = (launch_stream(stream)?, FUNCTIONS.borrow(function)?);
        stream
            .launch_raw(function, config, arguments(parameters, extra)?)
            .map_err(refusal)
    }
}

/// HIP 7's launches of a module's kernel in whole blocks call every bad shape an invalid value.
#[cold]
pub(crate) fn module_refusal(failure: impl Into<Failure>) -> Failure {
    (failure.into()).recode(
        HipError::INVALID_CONFIGURATION,
        release().bad_module_launch_shape,
    )
}

#[export]
fn hipModuleLaunchKernel(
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
    // Out of line, so that the usual form keeps its values in registers.
    #[inline(never)]
    fn packed(
        function: Handle,
        config: LaunchConfig,
        parameters: Pointers,
        extra: *const usize,
        stream: Handle,
    ) -> HipError {
        call(THIS, || {
            // SAFETY: HIP requires that the stream and the module outlast the call, and that the arguments suit
            // the kernel.
            unsafe { launch_loaded(function, config, parameters, extra, stream) }
                .map_err(module_refusal)
        })
    }

    // The configuration is made anew for each use: one whose address is passed on could not stay in registers.
    let config = || {
        LaunchConfig::new((grid_x, grid_y, grid_z), (block_x, block_y, block_z))
            .with_dynamic_lds(dynamic_lds as usize)
    };
    if !extra.is_null() {
        return packed(function, config(), parameters, extra, stream);
    }
    call(THIS, || {
        // SAFETY: HIP requires that the stream and the module outlast the call, and that the arguments suit the
        // kernel.
        unsafe {
            let (stream, function) = (launch_stream(stream)?, FUNCTIONS.borrow(function)?);
            stream
                .launch_raw(function, config(), Arguments::Pointers(parameters))
                .map_err(module_refusal)
        }
    })
}

/// # Safety
///
/// `extra` is null, or a list that is readable during `'a` with all that it points to.
#[inline(always)]
pub(crate) unsafe fn arguments<'a>(
    parameters: Pointers,
    extra: *const usize,
) -> Result<Arguments<'a>> {
    match (parameters.is_null(), extra.is_null()) {
        (_, true) => Ok(Arguments::Pointers(parameters)),
        // SAFETY: the list is not null, and so is readable during `'a`.
        (true, false) => unsafe { packed_arguments(extra) }.map(Arguments::Leading),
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
