//! Copies in one and two dimensions, between addresses.

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Completion, Direction, Extent, Memcpy, Place};

use crate::abi::HipError;
use crate::abi::memcpy_kind::*;
use crate::entry::export;
use crate::failure::{Failure, Result, failure};
use crate::state::handles::Handle;
use crate::state::process::device;
use crate::state::release::release;
use crate::state::streams::borrow_stream;

/// The stream for a copy or fill, and what the call waits for before it returns.
#[derive(Clone, Copy)]
pub(crate) struct Submission(pub(crate) Handle, pub(crate) Completion);

impl Submission {
    /// For a call that takes no stream.
    pub(crate) fn blocking() -> Self {
        match release().blocking_transfers_finish {
            true => Self::finished(Handle::NULL),
            false => Self(Handle::NULL, Completion::Blocking),
        }
    }

    pub(crate) fn finished(stream: Handle) -> Self {
        Self(stream, Completion::Finished)
    }

    #[inline]
    pub(crate) fn of(stream: Handle) -> Self {
        Self(stream, Completion::InStream)
    }

    /// Out of line, for all the calls that need no fast path of their own.
    #[inline(never)]
    pub(crate) fn copy(self, copy: &Memcpy) -> Result {
        self.copy_inline(copy)
    }

    /// A copy between two addresses, of the `hipMemcpyKind` `kind`.
    #[inline(never)]
    pub(crate) fn copy_bytes(self, target: u64, source: u64, size: usize, kind: i32) -> Result {
        self.copy_inline(&linear_copy(target, source, size, kind)?)
    }

    #[inline(always)]
    fn copy_inline(self, copy: &Memcpy) -> Result {
        // SAFETY: HIP requires that the stream outlasts the call, and host memory the copy.
        unsafe { Ok(borrow_stream(self.0)?.memcpy_raw(copy, self.1)?) }
    }
}

/// Defines pairs of functions: one that takes no stream, and one whose last argument is a stream.
/// `waits` is the first one's property.
macro_rules! blocking_and_async {
    (waits = $waits:literal; $(
        $blocking:ident $in_stream:ident ($($name:ident: $type:ty),*) |$submission:ident| $body:expr;
    )*) => {$(
        #[export(capture = BlockingTransfer, waits = $waits)]
        fn $blocking($($name: $type),*) -> Result {
            let $submission = Submission::blocking();
            $body
        }

        #[export]
        fn $in_stream($($name: $type,)* stream: $crate::state::handles::Handle) -> Result {
            let submit = |$submission: Submission| -> Result { $body };
            submit(Submission::of(stream)).map_err(|failure| $crate::state::streams::unless_detached(stream, failure))
        }
    )*};
}
pub(crate) use blocking_and_async;

#[inline]
pub(crate) fn direction(kind: i32) -> Result<Direction> {
    Ok(match kind {
        HOST_TO_HOST => Direction::HostToHost,
        HOST_TO_DEVICE => Direction::HostToDevice,
        DEVICE_TO_HOST => Direction::DeviceToHost,
        DEVICE_TO_DEVICE => Direction::DeviceToDevice,
        DEVICE_TO_DEVICE_NO_CU => Direction::DeviceToDeviceByEngine,
        DEFAULT => Direction::Any,
        _ => {
            return Err(failure!(
                INVALID_MEMCPY_DIRECTION,
                "{kind} is no hipMemcpyKind"
            ));
        }
    })
}

pub(crate) fn kind(direction: Direction) -> i32 {
    match direction {
        Direction::HostToHost => HOST_TO_HOST,
        Direction::HostToDevice => HOST_TO_DEVICE,
        Direction::DeviceToHost => DEVICE_TO_HOST,
        Direction::DeviceToDevice => DEVICE_TO_DEVICE,
        Direction::DeviceToDeviceByEngine => DEVICE_TO_DEVICE_NO_CU,
        Direction::Any => DEFAULT,
    }
}

#[inline(always)]
pub(crate) fn linear_copy(target: u64, source: u64, size: usize, kind: i32) -> Result<Memcpy> {
    Ok(Memcpy::linear(target, source, size).going(direction(kind)?))
}

/// The failure for a pitch that is too short. Its code differs between calls.
pub(crate) fn short_pitch(code: HipError, pitch: usize, width: usize) -> Failure {
    Failure::new(
        code,
        format_args!("a pitch of {pitch} is less than the width, {width}"),
    )
}

/// Rows of `width` bytes, as the calls with a `2D` in their name take them.
pub(crate) fn rows_at(address: u64, pitch: usize, width: usize) -> Result<Place> {
    if pitch < width {
        return Err(short_pitch(HipError::INVALID_PITCH_VALUE, pitch, width));
    }
    Ok(Place::pitched(address, pitch, 0))
}

blocking_and_async! {
    waits = true;

    hipMemcpy hipMemcpyAsync (target: u64, source: u64, size: usize, kind: i32)
        |submission| submission.copy_bytes(target, source, size, kind);

    hipMemcpyHtoD hipMemcpyHtoDAsync (target: u64, source: u64, size: usize)
        |submission| submission.copy_bytes(target, source, size, HOST_TO_DEVICE);

    hipMemcpyDtoH hipMemcpyDtoHAsync (target: u64, source: u64, size: usize)
        |submission| submission.copy_bytes(target, source, size, DEVICE_TO_HOST);

    hipMemcpyDtoD hipMemcpyDtoDAsync (target: u64, source: u64, size: usize)
        |submission| submission.copy_bytes(target, source, size, DEVICE_TO_DEVICE);

    hipMemcpyPeer hipMemcpyPeerAsync (target: u64, to: i32, source: u64, from: i32, size: usize)
        |submission| {
            device(to).and(device(from))?;
            submission.copy_bytes(target, source, size, DEVICE_TO_DEVICE)
        };

    hipMemcpy2D hipMemcpy2DAsync
        (to: u64, to_pitch: usize, from: u64, from_pitch: usize, width: usize, rows: usize, kind: i32)
        |submission| {
            let (direction, extent) = (direction(kind)?, Extent::plane(width, rows));
            let needed = if extent.is_empty() { 0 } else { width };
            let (to, from) = (rows_at(to, to_pitch, needed)?, rows_at(from, from_pitch, needed)?);
            submission.copy(&Memcpy::new(to, from, extent).going(direction))
        };
}

#[export(capture = ImmediateIfStrict, waits)]
fn hipMemcpyWithStream(target: u64, source: u64, size: usize, kind: i32, stream: Handle) -> Result {
    Submission::finished(stream).copy_bytes(target, source, size, kind)
}
