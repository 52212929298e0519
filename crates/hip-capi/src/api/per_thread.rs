//! The `_spt` variants, whose null stream is the thread's own.
//!
//! Where a function takes a stream, its variant's gate replaces that argument. The rest come here.

use super::stream::borrow_stream;
use crate::abi::{HipError, stream_handle};
use crate::call::call;
use crate::handles::Handle;
use crate::process::gates::{self, Gate};
use crate::process::with_null_stream;

pub(super) const SUFFIX: &str = "_spt";

/// The function of which `variant` is the variant, if it is one.
pub(super) fn plain_function(variant: &Gate) -> Option<&'static Gate> {
    gates::named(variant.name.strip_suffix(SUFFIX)?)
}

/// Runs `work` with the thread's own stream in the null stream's place.
pub(super) fn on_own_stream(name: &str, work: impl FnOnce() -> u64) -> u64 {
    // SAFETY: only the thread's exit destroys this stream.
    match unsafe { borrow_stream(Handle(stream_handle::PER_THREAD as u64)) } {
        Ok(stream) => with_null_stream(stream, work),
        Err(failure) => {
            let HipError(code) = call(name, || Err(failure));
            code as u64
        }
    }
}
