use hip_rt::raw::{Completion, Extent, Pitched};

use super::copy::blocking;
use super::stream::with_stream;
use crate::abi::HipError;
use crate::call::{Result, call};
use crate::handles::Handle;

/// With no stream, it is the kind of call that waits.
pub(super) fn fill(
    target: Pitched,
    pattern: u32,
    extent: Extent,
    stream: Option<Handle>,
) -> Result {
    let completion = stream.map_or(blocking(), |_| Completion::InStream);
    with_stream(stream.unwrap_or(Handle::NULL), |stream| {
        // SAFETY: in HIP the caller answers for its own use of the memory.
        Ok(unsafe { stream.fill_raw(target, pattern.to_le_bytes(), extent, completion) }?)
    })
}

/// The low `size` bytes of `value`, repeated to fill a word.
pub(super) fn repeat(value: u32, size: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|byte| value.to_le_bytes()[byte % size]))
}

/// The fills of `count` elements of a fixed size.
macro_rules! linear_fills {
    ($($waiting:ident $in_stream:ident $value:ident $size:literal;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $waiting(target: u64, value: $value, count: usize) -> HipError {
            call(stringify!($waiting), || fill_elements(target, value.into(), $size, count, None))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $in_stream(target: u64, value: $value, count: usize, stream: Handle) -> HipError {
            call(stringify!($in_stream), || {
                fill_elements(target, value.into(), $size, count, Some(stream))
            })
        }
    )*};
}

linear_fills! {
    hipMemset hipMemsetAsync u32 1;
    hipMemsetD8 hipMemsetD8Async u8 1;
    hipMemsetD16 hipMemsetD16Async u16 2;
    hipMemsetD32 hipMemsetD32Async u32 4;
}

fn fill_elements(target: u64, value: u32, size: usize, count: usize, on: Option<Handle>) -> Result {
    let extent = Extent::linear(count.saturating_mul(size));
    fill(Pitched::linear(target), repeat(value, size), extent, on)
}

#[unsafe(no_mangle)]
extern "C" fn hipMemset2D(
    address: u64,
    pitch: usize,
    value: u32,
    width: usize,
    rows: usize,
) -> HipError {
    let (target, extent) = (Pitched { address, pitch }, Extent { width, rows });
    call("hipMemset2D", || {
        fill(target, repeat(value, 1), extent, None)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemset2DAsync(
    address: u64,
    pitch: usize,
    value: u32,
    width: usize,
    rows: usize,
    stream: Handle,
) -> HipError {
    let (target, extent) = (Pitched { address, pitch }, Extent { width, rows });
    call("hipMemset2DAsync", || {
        fill(target, repeat(value, 1), extent, Some(stream))
    })
}
